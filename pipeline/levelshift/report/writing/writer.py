"""Writing one run's Parquet files, in bounded memory, so that readers never see a part of one."""

import io
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import chain
from operator import attrgetter
from typing import Any, TypeAlias

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
from msgspec.structs import asdict, astuple

from levelshift.disk import operations
from levelshift.report.files import ReportInUseError, ReportStaging, remove_strays, table_file
from levelshift.report.retention import clear_killed_runs
from levelshift.report.schemas import FREE_TEXT, RUN_COLUMNS, SCHEMA_VERSION, SCHEMAS
from levelshift.results import FileRow, PackageRow
from levelshift.summary import RunInfo, RunStatus, Summary

_Columns: TypeAlias = Mapping[str, Sequence[Any]]

_PIECE_ROWS = 2048
"""Rows wait as Python objects only until there are so many. In Arrow they take far less memory."""
_GROUP_ROWS = 16_384
_GROUP_CHARACTERS = 1 << 20
"""Of free text, so at most 4 MiB. Only a single row that is larger makes a larger row group."""


class ReportWriter:
    """One run's report. Raises ReportInUseError if that run id's report is someone else's to write."""

    def __init__(self, reports: str, info: RunInfo) -> None:
        self._reports = reports
        self._info = info
        self._staging = ReportStaging(reports, info.run_id)
        self._tables: dict[str, _Table] = {}
        self._placed: list[str] = []
        self._ended = False
        try:
            self._staging.claim(info)
            for name in SCHEMAS:
                operations.ensure_folder(f"{reports}/{name}")
                remove_strays(reports, name)
                self._tables[name] = _Table(name, self._staging.file(name), info)
        except ReportInUseError:
            raise  # nothing there is ours to remove
        except BaseException:
            self.abandon()
            raise

    def add(self, packages: Sequence[PackageRow], files: Sequence[FileRow]) -> None:
        """Add these packages' rows. `files` has those of the packages, and any between them."""
        self._tables["files"].add(files)
        self._tables["packages"].add(packages)
        self._tables["outcomes"].add(
            [row for package in packages for row in package.domains],
            path=[package.path for package in packages for _ in package.domains],
        )
        lossy = list(filter(attrgetter("losses"), packages))
        self._tables["losses"].add(
            [loss for package in lossy for loss in package.losses],
            path=[package.path for package in lossy for _ in package.losses],
        )

    def publish(self, summary: Summary, finished_at: datetime | None, *, full_scan: bool) -> None:
        """Move the report into the tables' folders, durably. If this raises, call `abandon`."""
        run = asdict(summary) | asdict(self._info)
        run["finished_at"] = finished_at
        run["full_scan"] = full_scan
        run["schema_version"] = SCHEMA_VERSION
        run["summary"] = msgspec.json.encode(summary).decode()
        self._tables["runs"].add([summary], **{name: [value] for name, value in run.items()})
        for table in self._tables.values():
            table.finish()
        # An interrupted run is published by a later one, perhaps from a copy of the catalogue.
        if summary.status is not RunStatus.INTERRUPTED:
            clear_killed_runs(self._reports, self._info, dry_run=summary.dry_run)

        operations.sync_files([table.fd for table in self._tables.values()])
        # A run exists once its row of `runs` does, so all else must be on the disk before that row is.
        details = [name for name in self._tables if name != "runs"]
        folders = [self._place(name) for name in details]
        operations.sync_folders([*folders, self._reports, os.path.dirname(self._reports)])
        operations.sync_folders([self._place("runs")])

        self._close_tables()
        self._staging.remove()
        self._ended = True

    def abandon(self) -> None:
        """Leave nothing of a report that was not published whole. After `publish` it does nothing."""
        if self._ended:
            return
        self._ended = True
        try:
            self._close_tables()
            with suppress(OSError):
                for path in reversed(self._placed):  # `runs` first, so that no run is listed without its rows
                    operations.remove(path)
                self._staging.remove()
        finally:
            self._staging.release()

    def _place(self, table: str) -> str:
        """Move a staged file into its table's folder, and return that folder."""
        path = table_file(self._reports, table, self._info.run_id)
        operations.rename(self._staging.file(table), path)
        self._placed.append(path)
        return os.path.dirname(path)

    def _close_tables(self) -> None:
        while self._tables:
            _, table = self._tables.popitem()
            os.close(table.fd)


class _Table:
    """One staged file, and the rows that wait to be its next row group."""

    def __init__(self, name: str, path: str, info: RunInfo) -> None:
        self._schema = SCHEMAS[name]
        self._info = info
        self._waiting: dict[str, list[Any]] = {
            column: [] for column in self._schema.names if column not in RUN_COLUMNS
        }
        self._pieces: list[pa.RecordBatch] = []
        self._waiting_rows = 0
        self._rows = 0
        self._characters = 0
        # Arrow writes into memory, so that the file itself is written through `operations`.
        self._buffer = io.BytesIO()
        # Free text seldom repeats, so a dictionary only costs time. Its statistics can be kilobytes a row
        # group, which stay in memory until the file ends.
        short = [column for column in self._schema.names if column not in FREE_TEXT]
        self._writer = pq.ParquetWriter(
            self._buffer, self._schema, compression="zstd", use_dictionary=short, write_statistics=short
        )
        self.fd = operations.create_like_folder(path)

    def add(self, rows: Sequence[msgspec.Struct], **given: Sequence[Any]) -> None:
        """Add rows. Each column is their attribute of that name, unless its values are given."""
        if not rows:
            return
        # Transposing whole rows is quicker than fetching one attribute after another.
        fields = zip(*map(astuple, rows), strict=True)
        available = dict(zip(rows[0].__struct_fields__, fields, strict=True)) | given
        columns = {name: available[name] for name in self._waiting}
        self._add_columns(columns, len(rows))

    def finish(self) -> None:
        """Write the last rows and the footer."""
        self._write_group()
        self._writer.close()
        self._drain()

    def _add_columns(self, columns: _Columns, rows: int) -> None:
        characters = _characters(columns)
        if rows > 1 and not _fits_a_group(rows, characters):
            half = rows // 2
            self._add_columns({name: values[:half] for name, values in columns.items()}, half)
            self._add_columns({name: values[half:] for name, values in columns.items()}, rows - half)
            return
        if not _fits_a_group(self._rows + rows, self._characters + characters):
            self._write_group()
        for name, values in columns.items():
            self._waiting[name] += values
        self._rows += rows
        self._characters += characters
        self._waiting_rows += rows
        if self._waiting_rows >= _PIECE_ROWS:
            self._make_piece()

    def _make_piece(self) -> None:
        arrays = []
        for column in self._schema:
            if column.name in RUN_COLUMNS:
                value = pa.scalar(getattr(self._info, column.name), column.type)
                arrays.append(pa.repeat(value, self._waiting_rows))
            else:
                arrays.append(pa.array(self._waiting[column.name], column.type))
                self._waiting[column.name] = []
        self._waiting_rows = 0
        self._pieces.append(pa.RecordBatch.from_arrays(arrays, schema=self._schema))

    def _write_group(self) -> None:
        if not self._rows:
            return
        self._make_piece()
        self._writer.write_table(pa.Table.from_batches(self._pieces))
        self._pieces = []
        self._rows = 0
        self._characters = 0
        self._drain()

    def _drain(self) -> None:
        operations.write(self.fd, self._buffer.getvalue())
        self._buffer.seek(0)
        self._buffer.truncate()


def _fits_a_group(rows: int, characters: int) -> bool:
    return rows <= _GROUP_ROWS and characters <= _GROUP_CHARACTERS


def _characters(columns: _Columns) -> int:
    """The length of all the free text in these rows."""
    total = 0
    for name in FREE_TEXT & columns.keys():
        present = filter(None, columns[name])
        texts = chain.from_iterable(present) if name == "authors" else present
        total += sum(map(len, texts))
    return total
