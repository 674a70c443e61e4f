"""Reading and writing one Parquet file of the report, a row group at a time."""

import io
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from levelshift.disk import operations
from levelshift.errors import RunError
from levelshift.report.schemas import FREE_TEXT, SCHEMAS

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_GROUP_ROWS = 32_768
_GROUP_BYTES = 4 << 20


class UnreadableReportError(RunError):
    """A file of the reports folder is missing or damaged, or is closed to this user."""


class TableFile:
    """A new file. Its row groups are bounded, so that whoever reads it back needs little memory."""

    def __init__(self, path: str, table: str) -> None:
        self.schema = SCHEMAS[table]
        self._waiting: list[pa.Table] = []
        self._rows = 0
        self._bytes = 0
        # Arrow writes into memory, so that the file itself is written through `operations`.
        self._buffer = io.BytesIO()
        # Free text seldom repeats, so a dictionary only costs time. Its statistics can be kilobytes a row
        # group, which stay in memory until the file ends.
        short = [column for column in self.schema.names if column not in FREE_TEXT]
        self._writer = pq.ParquetWriter(
            self._buffer, self.schema, compression="zstd", use_dictionary=short, write_statistics=short
        )
        self.fd = operations.create_like_folder(path)

    def add(self, rows: pa.Table) -> None:
        """Append rows that have the table's schema."""
        size = rows.get_total_buffer_size()
        if self._rows + len(rows) > _GROUP_ROWS or self._bytes + size > _GROUP_BYTES:
            self._write_group()
        self._waiting.append(rows)
        self._rows += len(rows)
        self._bytes += size

    def finish(self) -> None:
        """Write the last rows and the footer."""
        self._write_group()
        self._writer.close()
        self._drain()

    def close(self) -> None:
        os.close(self.fd)

    def _write_group(self) -> None:
        if self._rows:
            self._writer.write_table(pa.concat_tables(self._waiting))
            self._drain()
        self._waiting = []
        self._rows = 0
        self._bytes = 0

    def _drain(self) -> None:
        operations.write(self.fd, self._buffer.getvalue())
        self._buffer.seek(0)
        self._buffer.truncate()


@contextmanager
def open_table(path: str) -> Iterator[pq.ParquetFile]:
    """Raises UnreadableReportError, which names the file."""
    try:
        # Not a Python file: Arrow's I/O threads would need the interpreter, and abort one that is exiting.
        with pa.OSFile(os.fsencode(path)) as file:
            yield pq.ParquetFile(file, pre_buffer=False, buffer_size=1 << 20)
    except (OSError, ValueError, KeyError, pa.ArrowException) as error:
        code = getattr(error, "errno", None)
        raise UnreadableReportError(f"cannot read {path}: {os.strerror(code) if code else error}") from None


def is_whole(path: str) -> bool:
    """Whether a file is there, and was written to its end."""
    with suppress(UnreadableReportError), open_table(path):
        return True
    return False


def read_groups(path: str, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
    """A file's row groups, with these columns or with all."""
    with open_table(path) as file:
        for number in range(file.num_row_groups):
            group = file.read_row_group(number, columns, use_threads=False)
            yield group.select(columns) if columns else group


def read_rows(
    path: str, columns: Sequence[str], *, longest: Mapping[str, int] | None = None
) -> Iterator[tuple[Any, ...]]:
    """A file's rows, as tuples of these columns. `longest` gives the characters to keep of some."""
    for group in read_groups(path, columns):
        yield from rows_of(group, columns, longest)


def rows_of(
    rows: pa.Table, columns: Sequence[str], longest: Mapping[str, int] | None = None
) -> Iterator[tuple[Any, ...]]:
    return zip(*(_as_list(rows[name], (longest or {}).get(name)) for name in columns), strict=True)


def where(rows: pa.Table, wants: Callable[[str], bool]) -> pa.Table:
    """The rows whose path is wanted."""
    paths = pc.unique(rows["path"]).to_pylist()
    wanted = list(filter(wants, paths))
    if len(wanted) == len(paths):
        return rows
    return rows.filter(pc.is_in(rows["path"], pa.array(wanted, pa.string())))


def with_column(rows: pa.Table, name: str, values: pa.Array) -> pa.Table:
    return rows.set_column(rows.schema.get_field_index(name), rows.schema.field(name), values)


def _as_list(column: pa.ChunkedArray, longest: int | None) -> list[Any]:
    if pa.types.is_timestamp(column.type):
        # Arrow's own conversion imports pandas where that is installed, which takes 50 MB.
        return [_EPOCH + timedelta(microseconds=time.value) if time.is_valid else None for time in column]
    if longest is not None:
        return [_start_of(text, longest) if text.is_valid else None for text in column]
    return list(column.to_pylist())


def _start_of(text: pa.StringScalar, characters: int) -> str:
    """The first characters of a text.

    It is cut before it is decoded, as Python may take four times the bytes for the whole.
    """
    start = memoryview(text.as_buffer())[: 4 * characters]
    return bytes(start).decode(errors="ignore")[:characters]
