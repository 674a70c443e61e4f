"""Reading earlier runs back from a reports folder, in bounded memory, whichever version wrote them."""

import math
import os
from collections.abc import Container, Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from itertools import repeat
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from levelshift.errors import RunError
from levelshift.report.files import table_file

_IN_EVERY_REPORT = ("runs", "packages")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_BATCH_ROWS = 65_536
_LARGE_GROUP = 12 << 20
"""Bytes of the wanted columns. Our row groups are smaller, but those of 0.1.0 had no bound."""
_STEPS_THROUGH_A_LARGE_GROUP = 16_384


def read_rows(
    reports: str,
    table: str,
    run_id: str,
    columns: Sequence[str],
    *,
    longest: Mapping[str, int] | None = None,
    dispensable: Container[str] = (),
) -> Iterator[tuple[Any, ...]]:
    """One run's rows of a table, as tuples of these columns. Raises RunError if the file cannot be read.

    A column that the report lacks reads as None, and a table that it lacks as empty. `longest` gives the
    characters to keep of some columns. A `dispensable` column reads as None where it is very large, since
    Parquet can only unpack a page whole.
    """
    path = table_file(reports, table, run_id)
    try:
        # Not a Python file: Arrow's I/O threads would need the interpreter, and abort one that is exiting.
        with pa.OSFile(os.fsencode(path)) as file:
            for batch in _batches(file, columns, dispensable):
                values = [_values(batch, name, (longest or {}).get(name)) for name in columns]
                yield from zip(*values, strict=True)
    except (OSError, ValueError, pa.ArrowException) as error:
        if isinstance(error, FileNotFoundError) and table not in _IN_EVERY_REPORT:
            return
        code = getattr(error, "errno", None)
        raise RunError(f"cannot read {path}: {os.strerror(code) if code else error}") from None


def _batches(
    file: pa.OSFile, columns: Sequence[str], dispensable: Container[str]
) -> Iterator[pa.RecordBatch]:
    plain = pq.ParquetFile(file, pre_buffer=False, buffer_size=1 << 20)
    leaves = [column.path for column in plain.schema]  # a list's is such as `notes.list.element`
    stored = [leaf.partition(".")[0] for leaf in leaves]
    present = [name for name in columns if name in stored]
    flat = [name for name in present if name in leaves]
    # A long value that repeats is stored once, so a group's size says how much memory it takes only
    # as long as its text is read as a dictionary.
    compact = pq.ParquetFile(file, metadata=plain.metadata, pre_buffer=False, read_dictionary=flat)
    for number in range(plain.num_row_groups):
        group = plain.metadata.row_group(number)
        sizes = {}
        for name in present:
            size = group.column(stored.index(name)).total_uncompressed_size
            if size <= _LARGE_GROUP or name not in dispensable:
                sizes[name] = size
        if sum(sizes.values()) <= _LARGE_GROUP:
            yield from compact.iter_batches(_BATCH_ROWS, [number], list(sizes), use_threads=False)
        else:
            rows = math.ceil(group.num_rows / _STEPS_THROUGH_A_LARGE_GROUP)
            yield from plain.iter_batches(rows, [number], list(sizes), use_threads=False)


def _values(batch: pa.RecordBatch, name: str, longest: int | None) -> Iterator[Any]:
    if name not in batch.schema.names:
        return repeat(None, batch.num_rows)
    array = batch.column(name)
    if pa.types.is_dictionary(array.type):
        distinct = dict(enumerate(_as_list(array.dictionary, longest)))
        return map(distinct.get, array.indices.to_pylist())
    return iter(_as_list(array, longest))


def _as_list(array: pa.Array, longest: int | None) -> list[Any]:
    if pa.types.is_timestamp(array.type):
        # Arrow's own conversion imports pandas where that is installed, which takes 50 MB.
        return [_EPOCH + timedelta(microseconds=moment.value) for moment in array]
    if longest is not None and pa.types.is_string(array.type):
        return [_start_of(text, longest) if text.is_valid else None for text in array]
    return list(array.to_pylist())


def _start_of(text: pa.StringScalar, characters: int) -> str:
    """The first characters of a text.

    It is cut before it is decoded, as Python may take four times the bytes for the whole.
    """
    start = memoryview(text.as_buffer())[: 4 * characters]
    return bytes(start).decode(errors="ignore")[:characters]
