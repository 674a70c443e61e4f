"""Bringing the reports of earlier releases to the newest schema. No other code allows for an earlier one.

Each file is replaced whole, and one that has every column is left alone. So a conversion that was killed
simply goes on.
"""

import fcntl
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress
from glob import escape, glob

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import asdict

from levelshift.disk import operations
from levelshift.log import log
from levelshift.report.current import generations_in
from levelshift.report.files import own_file, table_file
from levelshift.report.parquet import (
    TableFile,
    UnreadableReportError,
    completed,
    open_table,
    rows_of,
    with_column,
)
from levelshift.report.reading.past import RUN_FIELDS, PastRun, run_in
from levelshift.report.schemas import SCHEMA_VERSION, SCHEMAS
from levelshift.results import NEEDS_A_PERSON, Outcome
from levelshift.summary import Mode, RunStatus

_BATCH_ROWS = 4096
_STEPS_THROUGH_A_GROUP = 16_384


def read_earlier_run(reports: str, run_id: str) -> PastRun:
    """Read a run's row, whichever release wrote it."""
    path = table_file(reports, "runs", run_id)
    rows = (
        row for batch in _batches(path, "runs") for row in rows_of(completed("runs", batch, {}), RUN_FIELDS)
    )
    return run_in(path, next(rows, ()))


def is_full_run(run: PastRun) -> bool:
    """Whether an earlier release's run would have renewed all of `current/`, as far as its row shows."""
    summary = run.summary
    is_partial = run.options.only or run.options.limit is not None or run.options.package_name
    has_judged = summary.mode in (Mode.PREFLIGHT, Mode.UPGRADE) and summary.status is RunStatus.FINISHED
    return has_judged and not is_partial


def convert_run(reports: str, run: PastRun, catalogue_id: str | None) -> None:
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
            if os.path.exists(path):
                if _columns_of(path) != schema.names:
                    _replace(reports, table, (_derived(table, b, run) for b in _batches(path, table)), values)
            else:
                _replace(reports, table, _new_table(reports, table, run), values)
        except UnreadableReportError as error:
            log.warning("a report keeps its earlier schema: %s", error)


def remove_strays(reports: str) -> None:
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


def _derived(table: str, rows: pa.Table, run: PastRun) -> pa.Table:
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
    if table != "generations" or not is_full_run(run):
        return []
    counts = generations_in(table_file(reports, "outcomes", run.summary.run_id))
    return [pa.Table.from_pylist([asdict(count) for count in counts])] if counts else []


def _replace(reports: str, table: str, batches: Iterable[pa.Table], values: Mapping[str, object]) -> None:
    temporary = own_file(reports, "converting")
    operations.remove(temporary)
    with closing(TableFile(temporary, table)) as file:
        for rows in batches:
            file.add(completed(table, rows, values))
        file.finish()
        operations.sync(file.fd)
    operations.ensure_folder(f"{reports}/{table}")
    operations.rename(temporary, table_file(reports, table, str(values["run_id"])))
