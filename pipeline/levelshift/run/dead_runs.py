"""Closing the runs that were killed: their leftovers go, and what they changed is reported."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack

from msgspec.structs import replace

from levelshift.destinations.into.intents import results_in
from levelshift.engine import Registry
from levelshift.log import log
from levelshift.report.files import ReportInUseError, is_published
from levelshift.report.writing.oldest import Releases
from levelshift.report.writing.tally import Tally
from levelshift.report.writing.writer import ReportWriter
from levelshift.results import NEEDS_A_PERSON, Outcome, Result, path_text
from levelshift.run.tidying import tidy_after
from levelshift.state import journal
from levelshift.state.files import local
from levelshift.state.journal import Damage, Position
from levelshift.state.recovery import settle
from levelshift.state.runs import RunFolder, finish_discarding, run_folders
from levelshift.state.undo import record_restored, runs_to_undo
from levelshift.summary import Mode, RunInfo, Status


def recover_dead_runs(root: str, reports: str, registry: Registry) -> None:
    """For the holder of the lock, before its own work. Any run that is not closed then is dead."""
    finish_discarding(root)
    dead = [folder for folder in run_folders(root) if folder.closing() is None]
    tidied = tidy_after(dead)
    for folder in dead:
        written, unwritten = _report(folder, reports, registry)
        if folder in tidied:
            folder.close(Status.INTERRUPTED, written, unwritten)


def _report(folder: RunFolder, reports: str, registry: Registry) -> tuple[int, list[str]]:
    """Publish what a dead run did. Returns how many packages it wrote, and which it certainly did not."""
    info = _info(folder)
    tally = Tally(info, registry.releases)
    releases = Releases(registry)
    unwritten = []
    restored = set()
    with ExitStack() as resources:
        writer = _open_report(folder, info, reports)
        if writer:
            resources.callback(writer.abandon)
        for result in _results(folder):
            result = replace(releases.with_oldest_gv(result), needs_a_person=result.outcome in NEEDS_A_PERSON)
            tally.add([result])
            if writer:
                writer.add([result])
            if result.outcome is Outcome.PENDING:
                unwritten.append(result.path)
            elif result.outcome is Outcome.RESTORED:
                restored.add(result.path)
        if writer:
            writer.publish(tally.summary(Status.INTERRUPTED, None, reports=reports), None, full_scan=False)
            log.warning("run %s was interrupted; what it did is now in the report", info.run_id)
    if info.mode is Mode.ROLLBACK and restored:
        options = folder.options()
        for run in runs_to_undo(folder.root, options.get("run"), options.get("since")):
            record_restored(run, restored)
    return tally.written, unwritten


def _info(folder: RunFolder) -> RunInfo:
    """A catalogue that was moved keeps its runs as they were. In a copy, they become the copy's."""
    info = folder.info()
    if os.path.isdir(RunFolder(local(info.catalogue), folder.run_id).path):
        return replace(info, catalogue=path_text(folder.root))
    return info


def _open_report(folder: RunFolder, info: RunInfo, reports: str) -> ReportWriter | None:
    """None if the run got as far as its own report, or if that is another catalogue's to publish."""
    if is_published(reports, folder.run_id):
        return None
    is_copy = info.catalogue != folder.info().catalogue
    if is_copy and folder.options().get("reports") == reports:
        return None
    try:
        return ReportWriter(reports, info)
    except ReportInUseError:  # the original is on another machine, at the same path
        return None


def _results(folder: RunFolder) -> Iterator[Result]:
    """One for each package, however many attempts it took."""
    if folder.info().source:
        # The last attempt at an item stands for all of them.
        yield from dict(results_in(folder.root, folder.segments())).values()
        return
    positions: defaultdict[str, list[Position]] = defaultdict(list)
    for item in folder.read():
        if isinstance(item, Damage):
            log.warning("the journal is damaged: %s", item.message)
        else:
            positions[item.entry.path].append(item.position)
    for attempts in positions.values():
        yield settle(folder.root, [journal.read_entry(position) for position in attempts])
