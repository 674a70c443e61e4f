"""Writing one run's Parquet files, in bounded memory, so that readers never see a part of one."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import chain
from operator import attrgetter
from typing import Any, TypeAlias

import msgspec
import pyarrow as pa
from msgspec.structs import asdict, astuple

from levelshift.disk import operations
from levelshift.report.catalogues import holding_reports
from levelshift.report.files import ReportInUseError, ReportStaging, note_converted, table_file
from levelshift.report.parquet import TableFile, completed
from levelshift.report.retention import clear_killed_runs
from levelshift.report.schemas import FREE_TEXT, RUN_COLUMNS, SCHEMA_VERSION, SCHEMAS
from levelshift.results import DomainRow, FileRow, PackageRow
from levelshift.summary import RunInfo, RunStatus, Summary

_Columns: TypeAlias = Mapping[str, Sequence[object]]

_DOMAIN_ROWS = pa.list_(
    pa.struct([column for column in SCHEMAS["outcomes"] if column.name in DomainRow.__struct_fields__])
)
_OF_PACKAGES = ("packages", "outcomes")
_PIECE_ROWS = 2048
"""Rows wait as Python objects only until there are so many. In Arrow they take far less memory."""
_PIECE_CHARACTERS = 1 << 19
"""Of free text, so at most 2 MiB. Only a single row that is larger makes a larger piece."""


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
        if packages:
            self._tables["outcomes"].add_piece(_outcomes_of(packages))
        lossy = list(filter(attrgetter("losses"), packages))
        self._tables["losses"].add(
            [loss for package in lossy for loss in package.losses],
            path=[package.path for package in lossy for _ in package.losses],
        )

    def finish_rows(self) -> dict[str, str]:
        """Take no more packages. Returns where each table that has their rows can be read until `publish`."""
        for name in _OF_PACKAGES:
            self._tables[name].finish()
        return {name: self._staging.file(name) for name in _OF_PACKAGES}

    def publish(
        self,
        summary: Summary,
        finished_at: datetime | None,
        *,
        full_scan: bool,
        generations: Sequence[msgspec.Struct] = (),
    ) -> None:
        """Move the report into the tables' folders, durably. If this raises, call `abandon`."""
        run = asdict(summary) | asdict(self._info)
        run["finished_at"] = finished_at
        run["full_scan"] = full_scan
        run["schema_version"] = SCHEMA_VERSION
        run["summary"] = msgspec.json.encode(summary).decode()
        self._tables["runs"].add([summary], **{name: [value] for name, value in run.items()})
        self._tables["generations"].add(generations)
        for table in self._tables.values():
            table.finish()
        # An interrupted run is published by a later one, perhaps from a copy of the catalogue.
        if summary.status is not RunStatus.INTERRUPTED:
            clear_killed_runs(self._reports, self._info, dry_run=summary.dry_run)

        with holding_reports(self._reports):
            note_converted(self._reports, [self._info.run_id])
        operations.sync_files([table.file.fd for table in self._tables.values()])
        # A run exists once its row of `runs` does, so all else must be on the disk before that row is.
        details = [name for name in self._tables if name != "runs"]
        folders = [self._place(name) for name in details]
        operations.sync_folders([*folders, self._reports])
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
            table.file.close()


class _Table:
    """One staged file, and the rows that wait to be turned into columns."""

    def __init__(self, name: str, path: str, info: RunInfo) -> None:
        self.file = TableFile(path, name)
        self._name = name
        self._info = info
        self._waiting: dict[str, list[object]] = {
            column: [] for column in self.file.schema.names if column not in RUN_COLUMNS
        }
        self._rows = 0
        self._characters = 0
        self._is_finished = False

    def add(self, rows: Sequence[msgspec.Struct], **given: Sequence[object]) -> None:
        """Add rows. Each column is their attribute of that name, unless its values are given."""
        if not rows:
            return
        # Transposing whole rows is quicker than fetching one attribute after another.
        fields = zip(*map(astuple, rows), strict=True)
        available = dict(zip(rows[0].__struct_fields__, fields, strict=True)) | given
        columns = {name: available[name] for name in self._waiting}
        self._add_columns(columns, len(rows))

    def add_piece(self, rows: pa.Table) -> None:
        """Add rows that are columns already."""
        self.file.add(completed(self._name, rows, {name: getattr(self._info, name) for name in RUN_COLUMNS}))

    def finish(self) -> None:
        """Write the last rows and the footer, unless that has been done."""
        if not self._is_finished:
            self._is_finished = True
            self._make_piece()
            self.file.finish()

    def _add_columns(self, columns: _Columns, rows: int) -> None:
        characters = _characters(columns)
        if rows > 1 and characters > _PIECE_CHARACTERS:
            half = rows // 2
            self._add_columns({name: values[:half] for name, values in columns.items()}, half)
            self._add_columns({name: values[half:] for name, values in columns.items()}, rows - half)
            return
        if self._rows >= _PIECE_ROWS or self._characters + characters > _PIECE_CHARACTERS:
            self._make_piece()
        for name, values in columns.items():
            self._waiting[name] += values
        self._rows += rows
        self._characters += characters

    def _make_piece(self) -> None:
        if not self._rows:
            return
        schema = self.file.schema
        columns = {name: pa.array(values, schema.field(name).type) for name, values in self._waiting.items()}
        self.add_piece(pa.table(columns))
        self._waiting = {name: [] for name in self._waiting}
        self._rows = 0
        self._characters = 0


def _outcomes_of(packages: Sequence[PackageRow]) -> pa.Table:
    """Their rows of `outcomes`. Nearly all packages have one of a few sets, so each set is converted once."""
    sets: dict[tuple[DomainRow, ...], int] = {}
    numbers = [sets.setdefault(package.domains, len(sets)) for package in packages]
    lists = pa.array([list(map(asdict, rows)) for rows in sets], _DOMAIN_ROWS).take(numbers)
    paths = pa.array([package.path for package in packages], pa.string()).take(lists.value_parent_indices())
    return pa.Table.from_struct_array(lists.flatten()).append_column("path", paths)


def _characters(columns: Mapping[str, Sequence[Any]]) -> int:
    """The length of all the free text in these rows."""
    total = 0
    for name in FREE_TEXT & columns.keys():
        present = filter(None, columns[name])
        texts = chain.from_iterable(present) if name == "authors" else present
        total += sum(map(len, texts))
    return total
