"""Writing one run's four Parquet files, in bounded memory, so that readers never see a part of one."""

import fcntl
import io
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
from msgspec.structs import asdict, astuple

from pipeline.report.schemas import SCHEMA_VERSION, SCHEMAS
from pipeline.results import Result, RunInfo, Summary
from pipeline.storage import disk
from pipeline.storage.undo import run_time

_GROUP_ROWS = 8192
_GROUP_TEXT = 16 << 20


def table_file(reports: str, table: str, run_id: str) -> str:
    return f"{reports}/{table}/{run_id}.parquet"


class _Table:
    """One file, staged under a name that both pandas and DuckDB pass over."""

    def __init__(self, reports: str, name: str, run_id: str) -> None:
        self.schema, self.folder = SCHEMAS[name], f"{reports}/{name}"
        self.staged, self.final = f"{self.folder}/.{run_id}.tmp", table_file(reports, name, run_id)
        disk.ensure_folder(self.folder)
        _sweep(self.folder)
        self.fd = _create_locked(self.staged)
        self._buffer = io.BytesIO()
        self._writer = pq.ParquetWriter(self._buffer, self.schema, compression="zstd")

    def append(self, arrays: Sequence[pa.Array]) -> None:
        self._writer.write_table(pa.Table.from_arrays(arrays, schema=self.schema))
        self._drain()

    def finish(self) -> None:
        self._writer.close()
        self._drain()

    def _drain(self) -> None:
        disk.write(self.fd, self._buffer.getvalue())
        self._buffer.seek(0)
        self._buffer.truncate()


class ReportWriter:
    def __init__(self, reports: str, info: RunInfo) -> None:
        self._reports, self._info = reports, info
        self._tables: dict[str, _Table] = {}
        self._rows: dict[str, list[tuple[Any, ...]]] = {"packages": [], "outcomes": [], "losses": []}
        self._text = 0
        try:
            for name in SCHEMAS:
                self._tables[name] = _Table(reports, name, info.run_id)
        except BaseException:
            self.abandon()
            raise

    def add(self, results: Sequence[Result]) -> None:
        rows = self._rows
        rows["packages"] += map(astuple, results)
        rows["outcomes"] += [(result.path, *astuple(row)) for result in results for row in result.domains]
        losses = [(result.path, *astuple(loss)) for result in results for loss in result.losses]
        rows["losses"] += losses
        self._text += sum(len(loss[6]) for loss in losses) + sum(len(r.title or "") for r in results)
        if max(len(rows["packages"]), len(rows["losses"])) >= _GROUP_ROWS or self._text > _GROUP_TEXT:
            self._flush()

    def publish(self, summary: Summary, finished_at: datetime | None, *, full_scan: bool) -> None:
        self._flush()
        values = asdict(summary) | asdict(self._info)
        values |= {"finished_at": finished_at, "full_scan": full_scan, "schema_version": SCHEMA_VERSION}
        values["summary"] = msgspec.json.encode(summary).decode()
        self._append("runs", [tuple(values[name] for name in SCHEMAS["runs"].names[3:])])
        *details, runs = tables = list(self._tables.values())
        for table in tables:
            table.finish()
        disk.sync_files([table.fd for table in tables])
        for table in details:
            disk.rename(table.staged, table.final)
        disk.sync_folders(
            [*(table.folder for table in details), self._reports, os.path.dirname(self._reports)]
        )
        disk.rename(runs.staged, runs.final)
        disk.sync_folders([runs.folder])
        self._tables = {}
        for table in tables:
            os.close(table.fd)

    def abandon(self) -> None:
        """Leave nothing of a report that was not published whole."""
        for table in reversed(self._tables.values()):
            for path in (table.staged, table.final):
                with suppress(OSError):
                    disk.remove(path)
            os.close(table.fd)
        self._tables = {}

    def _flush(self) -> None:
        for name, rows in self._rows.items():
            self._append(name, rows)
            rows.clear()
        self._text = 0

    def _append(self, name: str, rows: Sequence[tuple[Any, ...]]) -> None:
        if rows:
            info, types = self._info, SCHEMAS[name].types
            common: Iterable[object] = (info.run_id, info.started_at, info.mode.value)
            arrays = [
                pa.repeat(pa.scalar(value, kind), len(rows))
                for value, kind in zip(common, types, strict=False)
            ]
            arrays += [
                pa.array(column, kind)
                for column, kind in zip(zip(*rows, strict=True), types[3:], strict=False)
            ]
            self._tables[name].append(arrays)


def _create_locked(path: str) -> int:
    """The lock tells a staged file that is in use from one whose writer was killed."""
    while True:
        fd = disk.create_like_folder(path)
        fcntl.flock(fd, fcntl.LOCK_EX)
        if os.fstat(fd).st_nlink:
            return fd
        os.close(fd)  # swept in the instant before we locked it


def _sweep(folder: str) -> None:
    for name in os.listdir(folder):
        if name.startswith(".") and name.endswith(".tmp") and run_time(name[1:-4]):
            with (
                suppress(BlockingIOError, FileNotFoundError, PermissionError),
                open(f"{folder}/{name}", "r+b") as file,
            ):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                disk.remove(f"{folder}/{name}")
