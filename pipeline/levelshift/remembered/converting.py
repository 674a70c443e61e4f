"""Taking over a reports folder of an earlier release. No other code allows for an earlier schema.

First each run gets the newest tables and columns. Each file is replaced whole, and one that has every column
is left alone, so a conversion that was killed simply goes on. Then the known problems and `current/`, which
earlier releases did not keep, are worked out from those runs.
"""

import fcntl
import math
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from datetime import datetime
from glob import escape, glob
from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct
from msgspec.structs import asdict, replace

from levelshift.catalogue.selection import with_raw_bytes
from levelshift.catalogue.stamps import digest_of_upload
from levelshift.disk import operations
from levelshift.errors import RunError
from levelshift.log import log
from levelshift.remembered.cache import forget_all
from levelshift.remembered.known import KnownProblems
from levelshift.remembered.standing import is_hidden_problem
from levelshift.report.catalogues import (
    CatalogueEntry,
    read_catalogue_entry,
    register_catalogue,
    write_catalogue_entry,
)
from levelshift.report.current import generations_in, revise
from levelshift.report.digests import DigestSet
from levelshift.report.files import CURRENT_TABLES, note_converted, own_file, table_file, unconverted_run_ids
from levelshift.report.parquet import (
    TableFile,
    UnreadableReportError,
    completed,
    open_table,
    read_rows,
    rows_of,
    with_column,
)
from levelshift.report.reading.past import RUN_FIELDS, PastRun, run_in
from levelshift.report.retention import RETIRED_AFTER
from levelshift.report.revision import Coverage, Revision, Takes
from levelshift.report.schemas import SCHEMA_VERSION, SCHEMAS
from levelshift.results import KNOWN, NEEDS_A_PERSON, Note, Outcome, Stamps
from levelshift.stages.discover import discover_package, found_named
from levelshift.stages.run_setup import RunSetup
from levelshift.state.folder import local
from levelshift.summary import Mode, RunStatus

_Dates: TypeAlias = dict[tuple[str, str], datetime]
"""When each problem began, by its `key`."""

_BATCH_ROWS = 4096
_STEPS_THROUGH_A_GROUP = 16_384
"""A row group whose values can be huge is read in up to this many batches, and so a few rows at a time."""


class _EarlierProblem(Struct, frozen=True):
    """A row of `packages` in which an earlier release reported a problem."""

    outcome: str
    path: str
    reason: str
    stamp: str | None
    preflight: str | None

    @property
    def key(self) -> tuple[str, str]:
        """What stays the same for as long as it is the same problem."""
        return self.path, self.reason


def convert_reports(reports: str) -> None:
    """Convert whatever has an earlier schema. The caller holds the reports."""
    runs = []
    for run_id in unconverted_run_ids(reports):
        try:
            runs.append(_read_earlier_run(reports, run_id))
        except RunError as error:
            log.warning("passing over the report of run %s: %s", run_id, error)
    by_catalogue = defaultdict(list)
    for run in runs:
        if run.options.package_name:
            _convert_run(reports, run, None)
        else:
            by_catalogue[run.summary.catalogue].append(run)
    # In this order a catalogue that has moved is met at its old path first, and is then known at the new.
    for own in sorted(by_catalogue.values(), key=lambda own: own[-1].summary.run_id):
        entry = _entry_for(reports, own)
        for run in own:
            _convert_run(reports, run, entry.id)
        # If all runs have a catalogue's id already, this is needed only after a conversion was killed.
        if entry.full_run is None or not all(run.summary.catalogue_id for run in own):
            with suppress(UnreadableReportError):  # `_convert_run` has already warned of that file
                _take_over(
                    reports, entry, own, is_retired=own[-1].started_at < runs[-1].started_at - RETIRED_AFTER
                )
    _remove_strays(reports)
    if not all(run.summary.catalogue_id for run in runs):
        forget_all(reports)  # earlier releases filed their caches by path, so nothing would evict those
    operations.sync_folders([reports, *(f"{reports}/{table}" for table in SCHEMAS)])
    note_converted(reports, (run.summary.run_id for run in runs))


def _entry_for(reports: str, runs: Sequence[PastRun]) -> CatalogueEntry:
    def real(path: str) -> str:
        return os.path.realpath(with_raw_bytes(path))

    last = runs[-1].summary
    if entry := read_catalogue_entry(reports, last.catalogue_id) if last.catalogue_id else None:
        return entry
    upgrades = [run.summary for run in runs if run.summary.source or run.summary.mode is Mode.UPGRADE]
    source = upgrades[-1].source if upgrades else None
    return register_catalogue(reports, real(last.catalogue), source and real(source), is_tree=bool(source))


def _take_over(reports: str, entry: CatalogueEntry, runs: Sequence[PastRun], *, is_retired: bool) -> None:
    """Work out a catalogue's known problems and its rows of `current/` from the runs of an earlier release.

    `is_retired` says that nothing has run on it for a long time. It is then left out of `current/` if it is
    a tree, or if its folder has gone.
    """
    full = list(filter(_is_full_run, runs))
    jobs = [run for run in full if KNOWN in run.options.tolerate and not run.options.check]
    standing = _runs_that_count(runs)
    dates: _Dates = {}
    for run in filter(_is_full_run, standing):
        dates = _dates_of_problems(reports, run, full) | dates
    for run in (*standing, *{run.summary.mode: run for run in jobs}.values()):
        known = KnownProblems(reports, entry.known_id)
        for problem in _problems_of(reports, run):
            since = dates.get(problem.key, run.started_at)
            known.see(problem.path, problem.reason, Stamps(None, content=problem.stamp), since)
        known.save(are_reported=run in jobs)
    if standing and not (is_retired and (entry.source_id or not os.path.isdir(local(entry.path)))):
        _fill_current(reports, entry, standing, dates)
        last = next(filter(_is_full_run, reversed(standing)))
        entry = replace(entry, full_run=last.summary.run_id, generation=last.target_generation)
        write_catalogue_entry(reports, replace(entry, has_checked_rows=standing[0].summary.deep))
    if jobs and (counted := read_catalogue_entry(reports, entry.id)):
        write_catalogue_entry(reports, replace(counted, counted_run=jobs[-1].summary.run_id))


def _runs_that_count(runs: Sequence[PastRun]) -> list[PastRun]:
    """The runs that say how a catalogue stands, oldest first.

    Of the full runs at its present target, they are the last one that checked in full and the very last.
    After those come all later runs that wrote files.
    """
    moved = max((index for index, run in enumerate(runs) if run.summary.moved_target), default=0)
    target = runs[-1].summary.catalogue_target
    full = [run for run in runs[moved:] if _is_full_run(run) and target in (None, run.summary.target)]
    # A preflight by hand may have left packages out, or have asked about another version.
    full = [run for run in full if not _is_one_off_preflight(run, has_target=target is not None)] or full
    if not full:
        return []
    deep = [run for run in full if run.summary.deep][-1:]
    later = [run for run in runs[runs.index(full[-1]) + 1 :] if run.summary.files]
    return [*(run for run in deep if run is not full[-1]), full[-1], *later]


def _is_one_off_preflight(run: PastRun, *, has_target: bool) -> bool:
    options = run.options
    is_by_hand = run.summary.mode is Mode.PREFLIGHT and KNOWN not in options.tolerate
    return is_by_hand and bool(options.exclude or (options.to and not has_target))


def _fill_current(reports: str, entry: CatalogueEntry, runs: Sequence[PastRun], dates: _Dates) -> None:
    """Revise `current/` by each of these runs in turn."""
    source = read_catalogue_entry(reports, entry.known_id) or entry
    setup = RunSetup(root=local(source.path))
    hidden = DigestSet()
    for run in runs:
        takes = Takes.ALL if _is_full_run(run) else Takes.WRITTEN
        revision = Revision(local(entry.path), Coverage(is_deep=True, player_data=True), takes)
        if run is not runs[0]:
            revision.kept = hidden
        for problem in _problems_of(reports, run):
            values = revision.amendments[problem.path]
            values["problem_since"] = dates.get(problem.key, run.started_at)
            if run.summary.deep and is_hidden_problem(problem.outcome, problem.preflight):
                values["stamp"] = _stamp_if_unchanged(setup, with_raw_bytes(problem.path), problem.stamp)
                if values["stamp"]:
                    hidden.add(problem.path)
        files = {table: table_file(reports, table, run.summary.run_id) for table in CURRENT_TABLES}
        revise(reports, entry.id, files, revision, has_earlier=run is not runs[0])


def _stamp_if_unchanged(setup: RunSetup, path: str, digest: str | None) -> str | None:
    """Today's stamp of a package, if it is still the upload of which a report has this digest."""
    package = discover_package(setup, found_named(setup, path))
    is_same = digest is not None and digest == digest_of_upload(f"{setup.root}/{path}", package.listing)
    return package.stamp.extent if is_same and package.stamp else None


def _dates_of_problems(reports: str, last: PastRun, full: Sequence[PastRun]) -> _Dates:
    """When each problem of the run `last` began, which is the start of an unbroken series of runs with it.

    If `last` checked in full, the runs that did not are passed over, since they could not see all problems.
    """
    dates: _Dates = {}
    problems = {problem.key for problem in _problems_of(reports, last)}
    with suppress(UnreadableReportError):
        for run in reversed(full[: full.index(last) + 1]):
            if problems and (run.summary.deep or not last.summary.deep):
                problems &= {problem.key for problem in _problems_of(reports, run)}
                dates |= dict.fromkeys(problems, run.started_at)
    return dates


def _problems_of(reports: str, run: PastRun) -> Iterator[_EarlierProblem]:
    file = table_file(reports, "packages", run.summary.run_id)
    for notes, outcome, *values in read_rows(file, ["notes", *_EarlierProblem.__struct_fields__]):
        if outcome in NEEDS_A_PERSON and Note.AWAITING_RELEASE not in notes:
            yield _EarlierProblem(outcome, *values)


def _read_earlier_run(reports: str, run_id: str) -> PastRun:
    """Read a run's row, whichever release wrote it."""
    path = table_file(reports, "runs", run_id)
    rows = (
        row for batch in _batches(path, "runs") for row in rows_of(completed("runs", batch, {}), RUN_FIELDS)
    )
    return run_in(path, next(rows, ()))


def _is_full_run(run: PastRun) -> bool:
    """Whether an earlier release's run would have renewed all of `current/`, as far as its row shows."""
    summary = run.summary
    is_partial = run.options.only or run.options.limit is not None or run.options.package_name
    has_judged = summary.mode in (Mode.PREFLIGHT, Mode.UPGRADE) and summary.status is RunStatus.FINISHED
    return has_judged and not is_partial


def _convert_run(reports: str, run: PastRun, catalogue_id: str | None) -> None:
    """Give one run every table and every column. The caller holds the reports, and syncs their folders."""
    summary = run.summary
    values = {
        "run_id": summary.run_id,
        "started_at": run.started_at,
        "mode": summary.mode,
        "catalogue": summary.catalogue,
        "catalogue_id": catalogue_id,
        "target_gv": summary.target_gv,
        "checked_in_full": summary.deep,
        "deep_changed": False,
        "count": 1,
    }
    for table, schema in SCHEMAS.items():
        path = table_file(reports, table, summary.run_id)
        try:
            if not os.path.exists(path):
                _replace_table(reports, table, _new_table(reports, table, run), values)
            elif _columns_of(path) != schema.names:
                batches = (_with_derived_columns(table, rows, run) for rows in _batches(path, table))
                _replace_table(reports, table, batches, values)
        except UnreadableReportError as error:
            log.warning("a report keeps its earlier schema: %s", error)


def _remove_strays(reports: str) -> None:
    """Remove what a killed run of 0.1.0 staged in a table's folder, where it stops Polars."""
    for path in (path for table in SCHEMAS for path in glob(f"{escape(reports)}/{table}/.*Z-*.tmp")):
        # A writer that still lives holds the file's lock.
        with suppress(BlockingIOError, FileNotFoundError, PermissionError), open(path, "r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            operations.remove(path)


def _columns_of(path: str) -> list[str]:
    with open_table(path) as file:
        return list(file.schema_arrow.names)


def _batches(path: str, table: str) -> Iterator[pa.Table]:
    with open_table(path) as file:
        # 0.1.0 put no bound on the size of a lost value, or on that of a row group.
        is_unbounded = table == "losses" and "count" not in file.schema_arrow.names
        for number in range(file.num_row_groups):
            rows = file.metadata.row_group(number).num_rows
            size = math.ceil(rows / _STEPS_THROUGH_A_GROUP) if is_unbounded else _BATCH_ROWS
            for batch in file.iter_batches(max(size, 1), [number], use_threads=False):
                yield pa.Table.from_batches([batch])


def _with_derived_columns(table: str, rows: pa.Table, run: PastRun) -> pa.Table:
    """The rows with those new columns whose values differ from row to row."""
    if table == "runs":
        return with_column(
            rows, "schema_version", pa.repeat(pa.scalar(SCHEMA_VERSION, pa.int32()), len(rows))
        )
    if table == "packages" and "needs_a_person" not in rows.column_names:
        alarming = set(NEEDS_A_PERSON)
        if run.options.check or run.summary.mode is Mode.ROLLBACK:
            alarming |= {Outcome.CHANGED, Outcome.PENDING} if run.options.check else {Outcome.CHANGED}
        alarming = alarming.difference(run.options.tolerate) if run.summary.needs_a_person else set()
        return rows.append_column(
            "needs_a_person", pc.is_in(rows["outcome"], pa.array(alarming, pa.string()))
        )
    return rows


def _new_table(reports: str, table: str, run: PastRun) -> list[pa.Table]:
    if table != "generations" or not _is_full_run(run):
        return []
    counts = generations_in(table_file(reports, "outcomes", run.summary.run_id))
    return [pa.Table.from_pylist([asdict(count) for count in counts])] if counts else []


def _replace_table(
    reports: str, table: str, batches: Iterable[pa.Table], values: Mapping[str, object]
) -> None:
    temporary = own_file(reports, "converting")
    operations.remove(temporary)
    with closing(TableFile(temporary, table)) as file:
        for rows in batches:
            file.add(completed(table, rows, values))
        file.finish()
        operations.sync(file.fd)
    operations.ensure_folder(f"{reports}/{table}")
    operations.rename(temporary, table_file(reports, table, str(values["run_id"])))
