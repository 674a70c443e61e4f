"""A rollback, top to bottom: read the journal, restore, commit, report.

It has the shape of an upgrade. The journal stands in for discovery, and `restore` for `migrate`.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from levelshift import overlap
from levelshift.catalogue.listing import walk
from levelshift.catalogue.selection import Selection
from levelshift.destinations.protocol import Attempt
from levelshift.disk.reading import sha256_at
from levelshift.engine import Release, load_registry
from levelshift.errors import RunError, UsageError
from levelshift.log import log
from levelshift.problems import Problem, Reason
from levelshift.results import Note, Outcome, Result
from levelshift.run.driver import Driver
from levelshift.run.options import Options
from levelshift.run.queues import CommitQueue
from levelshift.run.reports_folder import entry_of
from levelshift.run.targets import own_target
from levelshift.spelling import path_text
from levelshift.stages.plan import Plan
from levelshift.stages.restore import RollbackTask, restore
from levelshift.stages.run_setup import RunSetup
from levelshift.state import journal
from levelshift.state.journal import Damage, Entry, Position
from levelshift.state.record import is_tree
from levelshift.state.runs import RunFolder, describe_run, record_restored, runs_to_undo, upgrade_folders
from levelshift.state.target import lower_target, raises_of, return_to
from levelshift.summary import Mode, is_alarming_share

if TYPE_CHECKING:
    from levelshift.report.reading.past import PastRun

_FEW_MISSING = 10


def rollback(driver: Driver) -> None:
    """Give every package that the chosen runs wrote its row, and its originals if it is as they left it."""
    options = driver.options
    runs = runs_to_undo(driver.setup.root, options.run, options.since, options.back_to)
    if pruned := _without_undo_data(driver, runs):
        driver.note_incomplete(
            f"the undo data of run {min(pruned)} is gone, as after a prune, so what that run did stays"
        )
    packages, missing = _split_off_missing(driver.setup.root, _read_journal(driver, runs))
    queue = CommitQueue(packages, len(packages), driver.workers.pool)
    restored: set[str] = set()

    def note_restored(results: Sequence[Result]) -> None:
        restored.update(r.path for r in results if r.outcome in (Outcome.RESTORED, Outcome.CURRENT))

    driver.begin_stage("rollback", len(packages))
    driver.commit(_planner, queue, note_restored)
    driver.report_unreached(queue)
    _report_missing(driver, missing, len(packages))
    driver.check_catalogue()
    if driver.holds_lock:
        wants = driver.setup.selection.wants
        is_finished = not driver.stop.requested
        # After `--to`, what was excluded is given up too, or it would pass for the canary of a release.
        is_slip = options.back_to is not None and not options.only
        tried = (run for run in runs if is_slip or all(wants(entry.path) for entry in run.entries()))
        whole = {run.run_id for run in tried if is_finished}
        for run in runs:
            record_restored(run, restored, is_whole=run.run_id in whole)
        # Even if some packages stay upgraded: the next night must not upgrade the others again.
        if options.back_to is None:
            _lower_target(driver, runs, whole)
        elif is_finished and is_slip and not pruned & _raising(driver):
            driver.moved_target = return_to(driver.setup.root, driver.setup.run_id, _release_of(options))


def check_choice(root: str, options: Options) -> None:
    """Raise unless the options name a release or a run of this catalogue. A rollback never guesses."""
    if sum(choice is not None for choice in (options.to, options.run, options.since)) != 1:
        raise UsageError(
            "say what to undo, with one of these: --to VERSION to go back to that release, "
            "--run ID for one run, or --since ID for it and all later ones"
        )
    if options.back_to is not None:
        _check_release(root, options)
        return
    chosen = options.run or options.since
    if chosen in [folder.run_id for folder in upgrade_folders(root)]:
        return
    if options.run:
        raise UsageError(f"{root} has no undo data of a run {chosen}; 'levelshift history' lists the ids")
    # A run that changed nothing has only its report to tell its id from a mistyped one.
    entry = entry_of(options.reports, root)
    if not (entry and any(_reported_runs(entry.id, options.reports, lambda run_id: run_id == chosen))):
        raise UsageError(
            f"{root} has no undo data of a run {chosen}, and {options.reports} has no report of it on this "
            "catalogue; 'levelshift history' lists the ids"
        )


def _check_release(root: str, options: Options) -> None:
    if is_tree(root):
        raise UsageError(f"{root} is a tree, which has no undo data; serve the tree of that release instead")
    own = own_target(root, is_needed=True)
    release = _release_of(options)
    if runs_to_undo(root, None, None, options.back_to) or (own and not own.release < release):
        return
    at = f"is at {own.gv}" if own else "has no target"
    raise UsageError(
        f"{root} {at}, and no run took it past {release.gv}; to go forward, use 'levelshift upgrade'"
    )


def _release_of(options: Options) -> Release:
    return load_registry().release(options.to)


@contextmanager
def _planner(setup: RunSetup, attempt: Attempt) -> Iterator[Callable[[RollbackTask], Plan]]:
    yield partial(restore, setup)


def _without_undo_data(driver: Driver, runs: Sequence[RunFolder]) -> set[str]:
    """The chosen runs that changed something, and can no longer be undone."""
    options = driver.options
    back_to = options.back_to or 0
    since = options.since
    if options.back_to is not None:
        firsts = (
            raised.since or raised.run_id for raised in raises_of(driver.setup.root) if raised.mg > back_to
        )
        since = min([*firsts, *(run.run_id for run in runs), driver.setup.run_id])

    def is_chosen(run_id: str) -> bool:
        return run_id >= since if since else run_id == options.run

    changed = set(filter(is_chosen, _raising(driver)))
    for run in _reported_runs(driver.info.catalogue_id, options.reports, is_chosen):
        has_changed = run.summary.files or Outcome.MIGRATED in run.summary.counts
        if run.summary.mode is Mode.UPGRADE and has_changed and (run.target_generation or 0) > back_to:
            changed.add(run.summary.run_id)
    return changed - {run.run_id for run in upgrade_folders(driver.setup.root)}


def _raising(driver: Driver) -> set[str]:
    """The upgrades that raised the target, or with `--to`, raised it above that generation."""
    raises = raises_of(driver.setup.root)
    return {
        each.run_id for each in raises if each.mg > (driver.options.back_to or 0) and not each.is_rollback
    }


def _reported_runs(
    catalogue_id: str | None, reports: str, wants: Callable[[str], bool]
) -> Iterator["PastRun"]:
    """The catalogue's runs that have a report. One that built a tree is no run on a catalogue."""
    from levelshift.report.reading.past import past_runs

    runs = past_runs(reports, wants)
    return (run for run in runs if run.summary.catalogue_id == catalogue_id and run.summary.source is None)


def _lower_target(driver: Driver, runs: Sequence[RunFolder], whole: set[str]) -> None:
    """Take back the move of each run that was rolled back as a whole."""
    root = driver.setup.root
    undone = set(whole)
    if whole and driver.options.since:  # and any release to which a rollback has since returned
        undone |= {each.run_id for each in raises_of(root) if each.is_rollback and each.run_id > min(whole)}
    driver.moved_target = lower_target(root, undone)
    if not driver.moved_target:
        return
    later = [describe_run(run) for run in upgrade_folders(root) if run.run_id > runs[-1].run_id]
    if standing := sum(run.standing for run in later):
        log.warning(
            "later runs upgraded packages that no rollback has restored (%s); to undo those, use --since %s",
            f"{standing:,}",
            runs[0].run_id,
        )


def _read_journal(driver: Driver, runs: Sequence[RunFolder]) -> list[RollbackTask]:
    positions: defaultdict[str, list[Position]] = defaultdict(list)
    damage = []
    standing = set()
    untried = set()
    excluded = set()
    generations: dict[str, int] = {}
    for run in runs:
        was_restored = run.was_restored()
        is_left_over = driver.options.back_to is not None and run.is_given_up()
        generation_for = _generation_to_return_to(driver.options.back_to or _generation_before(runs[0]), run)
        for item in run.read():
            if isinstance(item, Damage):
                damage.append(item.message)
            elif driver.setup.selection.wants(item.entry.path):
                positions[item.entry.path].append(item.position)
                generations.setdefault(item.entry.path, generation_for(item.entry))
                if not was_restored(item.entry.result.path):
                    standing.add(item.entry.path)
                if not is_left_over:
                    untried.add(item.entry.path)
                driver.tell("read journal", len(positions), None)
            else:
                excluded.add(item.entry.path)
            if driver.stop.requested:
                return []
    for path in excluded:
        driver.report.tally.excluded.update(driver.setup.selection.excluded_by(path))
    if damage:
        for message in damage[1:]:
            log.warning("the journal is damaged: %s", message)
        driver.note_incomplete(f"the journal is damaged, so some packages stay upgraded: {damage[0]}")
    elif driver.options.only and not positions:
        driver.stop.fail(
            RunError("no package of that run matches --only; give a path relative to the catalogue")
        )
    later = _later_hashes(driver.setup.root, runs, positions)
    return [
        RollbackTask(
            path,
            tuple(reversed(found)),
            generations[path],
            tuple(later[path]),
            path not in standing,
            path not in untried,
        )
        for path, found in positions.items()
    ]


def _generation_to_return_to(before: int | None, run: RunFolder) -> Callable[[Entry], int]:
    """Tells the newest generation that a package may keep, from its oldest entry, which is this run's.

    It is `before`, that of the release to return to. But a package that was newer even then gets its
    originals back, and so does any where the catalogue had no target.
    """
    if before and not (run.info().is_ahead and (_generation_before(run) or 0) <= before):
        return lambda entry: before
    return lambda entry: max(before or 1, _generation_found(entry.result))


def _generation_before(run: RunFolder) -> int | None:
    """The generation of the catalogue's target, leaving out this run and all later ones."""
    return max((raised.mg for raised in raises_of(run.root) if raised.run_id < run.run_id), default=None)


def _generation_found(upgrade: Result) -> int:
    generations = [upgrade.claim, *(row.from_generation for row in upgrade.domains)]
    return max(generation or 0 for generation in generations)


def _later_hashes(
    root: str, runs: Sequence[RunFolder], paths: Container[str]
) -> defaultdict[str, list[tuple[str, str]]]:
    """What later runs did to these packages, so that a row can name the run to undo first."""
    hashes: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
    for run in upgrade_folders(root):
        if runs and run.run_id > runs[-1].run_id:
            for entry in run.entries():
                if entry.path in paths:
                    hashes[entry.path] += [(document.new_sha256, run.run_id) for document in entry.documents]
    return hashes


def _split_off_missing(root: str, tasks: list[RollbackTask]) -> tuple[list[RollbackTask], list[RollbackTask]]:
    """The packages that are at their paths, and those that are not."""
    missing = set()

    def look_for(task: RollbackTask) -> None:
        with suppress(OSError):  # any other error is for the worker to report
            try:
                os.lstat(f"{root}/{task.path}")
            except (FileNotFoundError, NotADirectoryError):
                missing.add(task.path)

    overlap.for_each(look_for, tasks)
    return [t for t in tasks if t.path not in missing], [t for t in tasks if t.path in missing]


def _report_missing(driver: Driver, missing: Sequence[RollbackTask], others: int) -> None:
    """Give a row to each package that is not at its path.

    A takedown is no problem, but a move is, since the package stays too new. A package was moved if a file
    that its upgrade wrote is elsewhere in the catalogue.
    """
    written = {task.path: journal.read_entry(task.positions[0]).result.files for task in missing}
    sizes = {file.size for files in written.values() for file in files}
    selection = Selection(exclude=driver.options.exclude)
    places = dict(_files_elsewhere(driver.setup.root, selection, sizes)) if sizes else {}
    taken_down = 0
    for task in missing:
        files = written[task.path]
        place = next((places[file.sha256] for file in files if file.sha256 in places), None)
        result = task.result
        if place or not files:  # 0.1.0 did not journal its files' hashes
            where = f"is now at {path_text(place)}" if place else "may be elsewhere"
            message = f"it was moved after the upgrade, and {where}; move it back and run the rollback again"
        else:
            message = "it was taken down after the upgrade"
            result = replace(result, notes=(*result.notes, Note.TAKEN_DOWN))
            taken_down += not (task.was_restored or task.was_left)
        driver.report.add([result.unwritten(Outcome.CHANGED, Problem(Reason.REMOVED, message))])
    # So many are more likely a part of the catalogue that is not mounted.
    if is_alarming_share(taken_down, others + len(missing), _FEW_MISSING):
        driver.report.gone = taken_down


def _files_elsewhere(root: str, selection: Selection, sizes: set[int]) -> Iterator[tuple[str | None, str]]:
    """The hash and the path of each file of those sizes, unless an upgrade wrote it where it is."""
    ours = {swap.target for run in upgrade_folders(root) for entry in run.entries() for swap in entry.files}
    for path, entry in walk(root, selection):
        with suppress(OSError):
            is_candidate = entry.is_file(follow_symlinks=False) and entry.stat().st_size in sizes
            if is_candidate and path not in ours and (sha256 := sha256_at(entry.path)):
                yield sha256, path
