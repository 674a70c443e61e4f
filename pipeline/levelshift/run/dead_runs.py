"""Closing the runs that were killed: their leftovers go, and what they changed is reported."""

import os
from contextlib import ExitStack, suppress
from typing import Any

from msgspec.structs import replace

from levelshift.destinations.in_place.destination import InPlace
from levelshift.destinations.into.destination import IntoTree
from levelshift.destinations.protocol import Destination
from levelshift.disk.reading import sha256_at
from levelshift.engine import Registry
from levelshift.errors import RunError
from levelshift.log import log
from levelshift.remembered.standing import CurrentRows
from levelshift.report.catalogues import CatalogueEntry
from levelshift.report.files import ReportInUseError, is_published, table_file
from levelshift.report.parquet import read_rows
from levelshift.report.revision import Coverage, Revision
from levelshift.report.writing.oldest import GameVersions
from levelshift.report.writing.tally import Tally
from levelshift.report.writing.writer import ReportWriter
from levelshift.results import NEEDS_A_PERSON, Outcome
from levelshift.spelling import path_text, raw_path
from levelshift.state.folder import local
from levelshift.state.runs import RunFolder, finish_discarding, record_restored, run_folders, runs_to_undo
from levelshift.summary import Mode, RunInfo, RunStatus

_FILE_COLUMNS = ["path", "file", "file_bytes", "sha256"]


def recover_dead_runs(root: str, reports: str, entry: CatalogueEntry, registry: Registry) -> None:
    """Tidy up after every run that is not closed, and report it. Once we hold the lock, those are dead."""
    finish_discarding(root)
    dead = [folder for folder in run_folders(root) if folder.closing() is None]
    tidied: list[RunFolder] = []
    for destination in (IntoTree, InPlace):
        tidied += destination.tidy([folder for folder in dead if _destination_of(folder) is destination])
    for folder in dead:
        written, unwritten = _report(folder, reports, entry, registry)
        if folder in tidied:
            folder.close(RunStatus.INTERRUPTED, written + _lost_from_journal(folder, reports), unwritten)


def _lost_from_journal(folder: RunFolder, reports: str) -> int:
    """How many packages are as the run's report says that it wrote them, and have no entry in its journal.

    The report alone would not do: a copy that was made during the run lacks both the entries and the writes.
    """
    places = (place for place in (reports, folder.options().get("reports")) if place)
    place = next((place for place in places if is_published(place, folder.run_id)), None)
    if place is None or _destination_of(folder) is not InPlace or folder.info().mode is not Mode.UPGRADE:
        return 0
    journalled = {entry.result.path for entry in folder.entries()}
    lost = set()
    with suppress(RunError):
        for path, *file, sha256 in read_rows(table_file(place, "files", folder.run_id), _FILE_COLUMNS):
            on_disk = f"{folder.root}/{os.fsdecode(raw_path(*file))}"
            if path not in journalled and sha256 == sha256_at(on_disk):
                lost.add(path)
    return len(lost)


def _report(
    folder: RunFolder, reports: str, entry: CatalogueEntry, registry: Registry
) -> tuple[int, list[str]]:
    """Publish what a dead run did. Returns how many packages it wrote, and which it certainly did not."""
    info = replace(_info(folder), catalogue_id=entry.id)
    tally = Tally(info, registry.releases)
    releases = GameVersions(registry)
    unwritten = []
    restored = set()
    with ExitStack() as resources:
        writer = _open_report(folder, info, reports)
        if writer:
            resources.callback(writer.abandon)
        for result in _destination_of(folder).recover(folder):
            row = releases.row_of(result)
            if result.outcome in NEEDS_A_PERSON:
                row = replace(row, needs_a_person=True, is_new=True, problem_since=info.started_at)
            rows = [row] if result.is_package else []
            tally.add(rows, result.files)
            if writer:
                writer.add(rows, result.files)
            if result.outcome is Outcome.PENDING:
                unwritten.append(result.path)
            elif result.outcome is Outcome.RESTORED:
                restored.add(result.path)
        if writer:
            if tally.written:
                current = CurrentRows(
                    reports, entry, info, Revision(folder.root, Coverage()), lambda path: None
                )
                current.renew(writer.finish_rows(), is_full=False, generation=entry.generation)
            writer.publish(tally.summary(RunStatus.INTERRUPTED, None, reports=reports), None, full_scan=False)
            log.warning("run %s was interrupted; what it did is now in the report", info.run_id)
    if info.mode is Mode.ROLLBACK and restored:
        choice = map(folder.options().get, ("run", "since", "back_to"))
        for run in runs_to_undo(folder.root, *choice):
            record_restored(run, restored, is_whole=False)
    return tally.written, unwritten


def _info(folder: RunFolder) -> RunInfo:
    """Whose run it was. A catalogue that was moved keeps its runs as they were; a copy takes them over."""
    info = folder.info()
    if os.path.isdir(RunFolder(local(info.catalogue), folder.run_id).path):
        return replace(info, catalogue=path_text(folder.root))
    return info


def _open_report(folder: RunFolder, info: RunInfo, reports: str) -> ReportWriter | None:
    """Begin a dead run's report, unless it published its own, or that is another catalogue's to publish."""
    if is_published(reports, folder.run_id):
        return None
    is_copy = info.catalogue != folder.info().catalogue
    if is_copy and folder.options().get("reports") == reports:
        return None
    try:
        return ReportWriter(reports, info)
    except ReportInUseError:  # the original is on another machine, at the same path
        return None


def _destination_of(folder: RunFolder) -> type[Destination[Any]]:
    return IntoTree if folder.info().source else InPlace
