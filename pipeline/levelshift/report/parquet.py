"""Reading and writing one Parquet file of the report, a row group at a time."""

import io
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from levelshift.disk import operations
from levelshift.errors import RunError
from levelshift.report.schemas import FREE_TEXT, RUN_COLUMNS, SCHEMAS
from levelshift.results import NO_GENERATION, WRITTEN

Row: TypeAlias = tuple[Any, ...]
"""The values of some columns. Their types depend on which columns were asked for."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_GROUP_ROWS = 32_768
_GROUP_BYTES = 4 << 20
_GROUP_PIECES = 256

_HELD_ONCE = pa.dictionary(pa.int32(), pa.string())
_REPEATING = {
    table: [
        column.name
        for column in schema
        if column.type == pa.string() and (column.name in RUN_COLUMNS or table == "outcomes")
    ]
    for table, schema in SCHEMAS.items()
}
"""These texts are most of a row's bytes, and many rows have the same. In memory each is held once."""
_IN_MEMORY = {
    table: pa.schema(
        each.with_type(_HELD_ONCE) if each.name in _REPEATING[table] else each for each in schema
    )
    for table, schema in SCHEMAS.items()
}


class UnreadableReportError(RunError):
    """A file of the reports folder is missing or damaged, or is closed to this user."""


class TableFile:
    """A new file. Its row groups are bounded, so that whoever reads it back needs little memory."""

    def __init__(self, path: str, table: str) -> None:
        self.schema = _IN_MEMORY[table]
        self._waiting: list[pa.Table] = []
        self._rows = 0
        self._bytes = 0
        # Arrow writes into memory, so that the file itself is written through `operations`.
        self._buffer = io.BytesIO()
        # Free text seldom repeats, so a dictionary only costs time. Statistics let a query for one run or
        # one catalogue pass over the other files. Without Arrow's own schema, every text is read as a text.
        short = [column for column in self.schema.names if column not in FREE_TEXT]
        self._writer = pq.ParquetWriter(
            self._buffer,
            self.schema,
            compression="zstd",
            use_dictionary=[*short, *_REPEATING[table]],
            write_statistics=list(RUN_COLUMNS),
            store_schema=False,
        )
        self._writer.add_key_value_metadata(SCHEMAS[table].metadata)
        self.fd = operations.create_like_folder(path)

    def add(self, rows: pa.Table) -> None:
        """Append rows that have the table's columns."""
        rows = pa.Table.from_arrays(rows.columns, schema=self.schema)
        size = rows.get_total_buffer_size()
        is_full = self._rows + len(rows) > _GROUP_ROWS or self._bytes + size > _GROUP_BYTES
        if is_full or len(self._waiting) == _GROUP_PIECES:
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
            self._writer.write_table(pa.concat_tables(self._waiting).unify_dictionaries())
            self._drain()
        self._waiting = []
        self._rows = 0
        self._bytes = 0

    def _drain(self) -> None:
        operations.write(self.fd, self._buffer.getvalue())
        self._buffer.seek(0)
        self._buffer.truncate()


@contextmanager
def open_table(path: str, held_once: Sequence[str] = ()) -> Iterator[pq.ParquetFile]:
    """Open a file for reading. Any failure to read it is an UnreadableReportError, which names the file."""
    try:
        # Arrow opens the file itself. With a Python file, its I/O threads would need the interpreter, and
        # would abort the process if that is exiting.
        with pa.OSFile(os.fsencode(path)) as file:
            yield pq.ParquetFile(file, pre_buffer=False, buffer_size=1 << 20, read_dictionary=held_once)
    except (OSError, ValueError, KeyError, pa.ArrowException) as error:
        code = getattr(error, "errno", None)
        raise UnreadableReportError(f"cannot read {path}: {os.strerror(code) if code else error}") from None


def is_finished_table(path: str) -> bool:
    """Whether a file is there, and was written to its end."""
    with suppress(UnreadableReportError), open_table(path):
        return True
    return False


def read_groups(path: str, columns: Sequence[str]) -> Iterator[pa.Table]:
    """These columns of a file's row groups."""
    with open_table(path) as file:
        for number in range(file.num_row_groups):
            yield file.read_row_group(number, columns, use_threads=False).select(columns)


def read_whole_groups(path: str, table: str) -> Iterator[pa.Table]:
    """A file's row groups, in the form in which a `TableFile` writes them most quickly."""
    with open_table(path, _REPEATING[table]) as file:
        for number in range(file.num_row_groups):
            yield file.read_row_group(number, use_threads=False).select(SCHEMAS[table].names)


def read_rows(
    path: str, columns: Sequence[str], *, longest: Mapping[str, int] | None = None
) -> Iterator[Row]:
    """A file's rows, as tuples of these columns. `longest` gives the characters to keep of some."""
    for group in read_groups(path, columns):
        yield from rows_of(group, columns, longest)


def rows_of(
    rows: pa.Table, columns: Sequence[str], longest: Mapping[str, int] | None = None
) -> Iterator[Row]:
    return zip(*(_as_list(rows[name], (longest or {}).get(name)) for name in columns), strict=True)


def where(rows: pa.Table, wants: Callable[[str], bool]) -> pa.Table:
    """The rows whose path is wanted."""
    column = rows["path"].combine_chunks()
    paths = (column.dictionary if column.type == _HELD_ONCE else column).to_pylist()
    wanted = list(filter(wants, paths))
    if len(wanted) == len(paths):
        return rows
    return rows.filter(pc.is_in(column, pa.array(wanted, pa.string())))


def without(rows: pa.Table, paths: pa.Array) -> pa.Table:
    """The rows that have none of these few paths."""
    column = rows["path"].combine_chunks()
    if pc.any(pc.is_in(column.dictionary if column.type == _HELD_ONCE else column, paths)).as_py():
        return rows.filter(pc.invert(pc.is_in(column, paths)))
    return rows


def repeated(value: object, kind: pa.DataType, rows: int) -> pa.Array:
    """A column with one value."""
    if kind == _HELD_ONCE and value is not None:
        return pa.DictionaryArray.from_arrays(repeated(0, pa.int32(), rows), pa.array([value], pa.string()))
    return pa.nulls(rows, kind) if value is None else pa.repeat(pa.scalar(value, kind), rows)


def completed(table: str, rows: pa.Table, values: Mapping[str, object]) -> pa.Table:
    """The rows with all of the table's columns. One that they lack gets its value from `values`, or null."""
    columns = dict(zip(rows.column_names, rows.columns, strict=True))
    if table == "outcomes":
        is_written = pc.is_in(rows["domain_outcome"], pa.array(WRITTEN))
        generation = pc.if_else(is_written, rows["to_generation"], rows["from_generation"])
        columns["generation"] = pc.if_else(pc.equal(generation, NO_GENERATION), None, generation)
    schema = _IN_MEMORY[table]
    for column in schema:
        if column.name not in columns:
            columns[column.name] = repeated(values.get(column.name), column.type, len(rows))
    return pa.Table.from_arrays([columns[name] for name in schema.names], schema=schema)


def with_column(rows: pa.Table, name: str, values: pa.Array) -> pa.Table:
    return rows.set_column(rows.schema.get_field_index(name), name, values)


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
