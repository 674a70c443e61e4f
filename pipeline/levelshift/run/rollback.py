"""A rollback, top to bottom: read the journal, restore, commit, report.

It has the shape of an upgrade. The journal stands in for discovery, and `restore` for `migrate`.
"""

from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from levelshift.destinations.protocol import Attempt
from levelshift.errors import RunError, UsageError
from levelshift.log import log
from levelshift.results import Outcome, Result, path_text
from levelshift.run.driver import Driver
from levelshift.run.options import Options
from levelshift.run.queues import CommitQueue
from levelshift.stages.job import Job
from levelshift.stages.plan import Plan
from levelshift.stages.restore import RollbackTask, restore
from levelshift.state.journal import Damage, Entry, Position
from levelshift.state.runs import RunFolder, describe_run, record_restored, runs_to_undo, upgrade_folders
from levelshift.state.target import lower_target, raises_of
from levelshift.summary import Mode, Summary


def rollback(driver: Driver) -> None:
    """Give every package that the chosen runs wrote its row, and its originals if it is as they left it."""
    runs = runs_to_undo(driver.job.root, driver.options.run, driver.options.since)
    if pruned := _without_undo_data(driver.job.root, driver.options, runs):
        driver.note_incomplete(
            f"the undo data of run {min(pruned)} is gone, as after a prune, so what that run did stays"
        )
    packages = _read_journal(driver, runs)
    queue = CommitQueue(packages, len(packages), driver.workers.pool)
    restored: set[str] = set()

    def note_restored(results: Sequence[Result]) -> None:
        restored.update(r.path for r in results if r.outcome in (Outcome.RESTORED, Outcome.CURRENT))

    driver.begin_stage("rollback", len(packages))
    driver.commit(_planner, queue, note_restored)
    driver.report_unreached(queue)
    if driver.holds_lock:
        wants = driver.job.selection.wants
        is_finished = not driver.stop.requested
        whole = {run.run_id for run in runs if is_finished and all(wants(e.path) for e in run.entries())}
        for run in runs:
            record_restored(run, restored, is_whole=run.run_id in whole)
        # Even if some packages stay upgraded: the next night must not upgrade the others again.
        _lower_target(driver, runs, whole)


def check_choice(root: str, options: Options) -> None:
    """Raise unless `--run` or `--since` names a run of this catalogue. A rollback never guesses."""
    if bool(options.run) == bool(options.since):
        raise UsageError(
            "say what to undo: either --run ID for one run, or --since ID for it and all later ones"
        )
    chosen = options.run or options.since
    if chosen in [folder.run_id for folder in upgrade_folders(root)]:
        return
    if options.run:
        raise UsageError(f"{root} has no undo data of a run {chosen}; 'levelshift history' lists the ids")
    # A run that changed nothing has only its report to tell its id from a mistyped one.
    if chosen not in [run.run_id for run in _reported_runs(root, options)]:
        raise UsageError(
            f"{root} has no undo data of a run {chosen}, and {options.reports} has no report of it on this "
            "catalogue; 'levelshift history' lists the ids"
        )


@contextmanager
def _planner(job: Job, attempt: Attempt) -> Iterator[Callable[[RollbackTask], Plan]]:
    yield partial(restore, job)


def _without_undo_data(root: str, options: Options, runs: Sequence[RunFolder]) -> set[str]:
    """The chosen runs that changed something, and can no longer be undone."""
    changed = {raised.run_id for raised in raises_of(root)}
    for run in _reported_runs(root, options):
        if run.mode is Mode.UPGRADE and (run.files or Outcome.MIGRATED in run.counts):
            changed.add(run.run_id)
    return {run_id for run_id in changed if _is_chosen(run_id, options)} - {run.run_id for run in runs}


def _reported_runs(root: str, options: Options) -> Iterator[Summary]:
    """The chosen runs that have a report. One that built a tree is no run on a catalogue."""
    from levelshift.report.reading.past import past_runs

    for run in past_runs(options.reports, wants=lambda run_id: _is_chosen(run_id, options)):
        if run.summary.catalogue == path_text(root) and run.summary.source is None:
            yield run.summary


def _is_chosen(run_id: str, options: Options) -> bool:
    return run_id >= options.since if options.since else run_id == options.run


def _lower_target(driver: Driver, runs: Sequence[RunFolder], whole: set[str]) -> None:
    """Take back the move of each run that was rolled back as a whole."""
    root = driver.job.root
    driver.moved_target = lower_target(root, whole)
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
    generations: dict[str, int] = {}
    for run in runs:
        was_restored = run.was_restored()
        generation_for = _generation_to_return_to(runs[0], run)
        for item in run.read():
            if isinstance(item, Damage):
                damage.append(item.message)
            elif driver.job.selection.wants(item.entry.path):
                positions[item.entry.path].append(item.position)
                generations.setdefault(item.entry.path, generation_for(item.entry))
                if not was_restored(item.entry.result.path):
                    standing.add(item.entry.path)
                driver.tell("read journal", len(positions), None)
            if driver.stop.requested:
                return []
    if damage:
        for message in damage[1:]:
            log.warning("the journal is damaged: %s", message)
        driver.note_incomplete(f"the journal is damaged, so some packages stay upgraded: {damage[0]}")
    elif driver.options.only and not positions:
        driver.stop.fail(
            RunError("no package of that run matches --only; give a path relative to the catalogue")
        )
    later = _later_hashes(driver.job.root, runs, positions)
    return [
        RollbackTask(
            path, tuple(reversed(found)), generations[path], tuple(later[path]), path not in standing
        )
        for path, found in positions.items()
    ]


def _generation_to_return_to(first: RunFolder, run: RunFolder) -> Callable[[Entry], int]:
    """Tells the newest generation that a package may keep, from its oldest entry, which is this run's.

    It is that of the release before the first run. But a package that was newer even then gets its originals
    back, and so does any where the catalogue had no target.
    """
    before = _generation_before(first)
    if before and not (run.info().is_ahead and _generation_before(run) == before):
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
