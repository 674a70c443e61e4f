"""Taking over a reports folder of an earlier release: its tables, its `current/` and its known problems."""

import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from msgspec.structs import replace

from levelshift.catalogue.selection import Selection, with_raw_bytes
from levelshift.disk import operations
from levelshift.errors import RunError
from levelshift.log import log
from levelshift.remembered.cache import forget_all
from levelshift.remembered.known import KnownProblems
from levelshift.report.catalogues import CatalogueEntry, read_entry, register, write_entry
from levelshift.report.conversion import convert_run, is_full_run, read_earlier_run, remove_strays
from levelshift.report.current import revise
from levelshift.report.files import CURRENT_TABLES, note_converted, table_file, unconverted_run_ids
from levelshift.report.parquet import UnreadableReportError, read_rows
from levelshift.report.reading.past import PastRun
from levelshift.report.retention import RETIRED_AFTER
from levelshift.report.revision import Revision, Sight, Takes
from levelshift.report.schemas import SCHEMAS
from levelshift.results import KNOWN, NEEDS_A_PERSON, PACKAGE_AT_FAULT, Note, Stamps
from levelshift.state.folder import local
from levelshift.summary import Mode, RunStatus


def convert_reports(reports: str) -> None:
    """Convert whatever has an earlier schema. The caller holds the reports."""
    runs = []
    for run_id in unconverted_run_ids(reports):
        try:
            runs.append(read_earlier_run(reports, run_id))
        except RunError as error:
            log.warning("passing over the report of run %s: %s", run_id, error)
    by_catalogue = defaultdict(list)
    for run in runs:
        if run.options.package_name:
            convert_run(reports, run, None)
        else:
            by_catalogue[run.summary.catalogue].append(run)
    # In this order a catalogue that has moved is met at its old path first, and is then known at the new.
    for own in sorted(by_catalogue.values(), key=lambda own: own[-1].summary.run_id):
        entry = _entry_for(reports, own)
        for run in own:
            convert_run(reports, run, entry.id)
        is_retired = entry.source_id and own[-1].started_at < runs[-1].started_at - RETIRED_AFTER
        # Runs that had their id already need this only if their conversion was killed.
        is_due = entry.full_run is None or not all(run.summary.catalogue_id for run in own)
        with suppress(UnreadableReportError):  # which has had its warning
            if is_due and not is_retired:
                _fill_current(reports, entry, own)
    remove_strays(reports)
    if not all(run.summary.catalogue_id for run in runs):
        forget_all(reports)  # earlier releases filed their caches by path, so nothing would evict those
    operations.sync_folders([reports, *(f"{reports}/{table}" for table in SCHEMAS)])
    note_converted(reports, (run.summary.run_id for run in runs))


def _entry_for(reports: str, runs: Sequence[PastRun]) -> CatalogueEntry:
    def real(path: str) -> str:
        return os.path.realpath(with_raw_bytes(path))

    last = runs[-1].summary
    if entry := read_entry(reports, last.catalogue_id) if last.catalogue_id else None:
        return entry
    upgrades = [run.summary for run in runs if run.summary.source or run.summary.mode is Mode.UPGRADE]
    source = upgrades[-1].source if upgrades else None
    return register(reports, real(last.catalogue), source and real(source), is_tree=bool(source))


def _fill_current(reports: str, entry: CatalogueEntry, runs: Sequence[PastRun]) -> None:
    """Go through the runs from the last full one on, as each would have revised `current/`."""
    full = list(filter(is_full_run, runs))
    # The last upgrade had the catalogue's target.
    upgrades = [run for run in full if run.summary.mode is Mode.UPGRADE]
    full = [run for run in full if not upgrades or run.target_generation == upgrades[-1].target_generation]
    if not full:
        return
    # A plain preflight must not make us forget what the jobs have found.
    first = next((run for run in reversed(full) if run.summary.deep or run in upgrades), full[-1])
    dates = _dates_of_problems(
        reports, first, [run for run in full if run.summary.deep >= first.summary.deep]
    )
    later = [run for run in runs[runs.index(first) + 1 :] if _has_written(run)]
    for run in (first, *later):
        is_finished = run.summary.status is RunStatus.FINISHED
        takes = (
            Takes.ALL if is_finished and run.target_generation == first.target_generation else Takes.WRITTEN
        )
        revision = Revision(
            local(entry.path), Sight(Selection(run.options.only), is_deep=True, player_data=True), takes
        )
        for path, reason, _ in _problems_of(reports, run):
            # The stamps had other forms then.
            since = dates.get((path, reason), run.started_at)
            revision.amendments[path] = {"problem_since": since, "stamp": None}
        files = {table: table_file(reports, table, run.summary.run_id) for table in CURRENT_TABLES}
        revise(reports, entry.id, files, revision, has_earlier=run is not first)

    known = KnownProblems(reports, entry.known_id)
    jobs = [
        run for run in runs if is_full_run(run) and KNOWN in run.options.tolerate and not run.options.check
    ]
    for run in {run.summary.mode: run for run in jobs}.values():
        for path, reason, stamp in _problems_of(reports, run, PACKAGE_AT_FAULT):
            known.see(path, reason, Stamps(None, content=stamp), dates.get((path, reason), run.started_at))
    known.save(are_reported=True)
    has_slipped = any(run.summary.moved_target for run in later)
    entry = replace(
        entry,
        full_run=None if has_slipped else first.summary.run_id,
        generation=first.target_generation,
        has_checked_rows=first.summary.deep,
        counted_run=jobs[-1].summary.run_id if jobs else None,
    )
    write_entry(reports, entry)


def _has_written(run: PastRun) -> bool:
    return run.summary.mode in (Mode.UPGRADE, Mode.ROLLBACK) and not run.summary.dry_run


def _dates_of_problems(
    reports: str, last: PastRun, runs: Sequence[PastRun]
) -> dict[tuple[str, str], datetime]:
    """For each problem of the last run, the start of the first run since which every one has had it."""
    standing = {(path, reason) for path, reason, _ in _problems_of(reports, last)}
    dates: dict[tuple[str, str], datetime] = {}
    with suppress(UnreadableReportError):
        for run in reversed(runs[: runs.index(last) + 1]):
            if standing:
                standing &= {(path, reason) for path, reason, _ in _problems_of(reports, run)}
                dates |= dict.fromkeys(standing, run.started_at)
    return dates


def _problems_of(
    reports: str, run: PastRun, outcomes: frozenset[str] = NEEDS_A_PERSON
) -> list[tuple[str, str, str | None]]:
    """Each problem's path, reason and stamp."""
    columns = ["path", "reason", "stamp", "outcome", "notes"]
    rows = read_rows(table_file(reports, "packages", run.summary.run_id), columns)
    return [row[:3] for row in rows if row[3] in outcomes and Note.AWAITING_RELEASE not in row[4]]
