"""`current/`: how each catalogue stands. A run's rows replace the earlier ones of the same packages.

Each catalogue has one file in each table. It is written anew and renamed, so a reader finds every package
once at any moment. What a run's rows may replace is decided by its `Revision`.
"""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from levelshift.disk import operations
from levelshift.report.digests import DigestSet
from levelshift.report.files import CURRENT_TABLES, current_file, own_file
from levelshift.report.parquet import (
    Row,
    TableFile,
    is_finished_table,
    read_groups,
    read_whole_groups,
    where,
    without,
)
from levelshift.report.revision import Revision, Takes
from levelshift.report.writing.tally import opened_by
from levelshift.results import Outcome
from levelshift.summary import Standing

_Filter: TypeAlias = Callable[[pa.Table], pa.Table] | None


class GenerationCount(Struct, frozen=True):
    """One row of `generations`."""

    domain: str
    generation: int | None
    packages: int
    envelopes: int


def revise(
    reports: str, catalogue_id: str, run_files: Mapping[str, str], revision: Revision, *, has_earlier: bool
) -> None:
    """Replace a catalogue's files, durably. The caller holds the reports."""
    earlier = {table: current_file(reports, table, catalogue_id) for table in CURRENT_TABLES}
    folders = [os.path.dirname(path) for path in earlier.values()]
    for folder in folders:
        operations.ensure_folder(folder)
    _finish_replacing(reports, catalogue_id)
    takes, stays = _filters(run_files["packages"], earlier["packages"] if has_earlier else None, revision)

    def rows_for(table: str) -> Iterator[pa.Table]:
        for rows in read_whole_groups(run_files[table], table):
            yield revision.amended(table, takes(rows) if takes else rows, are_earlier=False)
        if stays:
            for rows in read_whole_groups(earlier[table], table):
                yield revision.amended(table, stays(rows), are_earlier=True)

    with ExitStack() as resources:
        fds = []
        for table in CURRENT_TABLES:
            new = _new_file(reports, table, catalogue_id)
            if table == "outcomes" and takes is None:  # then these are all the rows, and none is amended
                fds.append(operations.create_like_folder(new))
                resources.callback(os.close, fds[-1])
                with open(run_files[table], "rb") as whole:
                    operations.copy(fds[-1], whole.fileno(), 0, os.path.getsize(run_files[table]))
            else:
                file = resources.enter_context(closing(TableFile(new, table)))
                fds.append(file.fd)
                for rows in filter(len, rows_for(table)):
                    file.add(rows)
                file.finish()
        operations.sync_files(fds)
    for table in CURRENT_TABLES:
        operations.rename(_new_file(reports, table, catalogue_id), earlier[table])
    operations.sync_folders([*folders, os.path.dirname(folders[0])])


def standing_in(path: str, versions: Sequence[str]) -> Standing:
    """Sum up a file of `packages`. `versions` are the game's, oldest first."""
    counts: Counter[str] = Counter()
    oldest: Counter[str | None] = Counter()
    open_problems = 0
    new = 0
    for rows in read_groups(path, ["outcome", "oldest_gv", "problem_since", "is_new"]):
        counts.update(_value_counts(rows["outcome"]))
        oldest.update(_value_counts(rows["oldest_gv"]))
        open_problems += len(rows) - rows["problem_since"].null_count
        new += _value_counts(rows["is_new"].filter(rows["problem_since"].is_valid())).get(True, 0)
    by_outcome = {outcome: counts[outcome] for outcome in Outcome if counts[outcome]}
    return Standing(counts.total(), by_outcome, opened_by(oldest, versions), open_problems, new)


def sum_outcomes(path: str, keys: Sequence[str]) -> Iterator[Row]:
    """Group a file of `outcomes`. Gives each group's keys, its packages and its envelopes."""
    packages: Counter[Row] = Counter()
    envelopes: Counter[Row] = Counter()
    for rows in _whole_packages(read_groups(path, [*keys, "path", "envelopes"])):
        groups = rows.group_by(keys, use_threads=False)
        for group in groups.aggregate([("path", "count_distinct"), ("envelopes", "sum")]).to_pylist():
            key = tuple(group[name] for name in keys)
            packages[key] += group["path_count_distinct"]
            envelopes[key] += group["envelopes_sum"]
    return ((*key, count, envelopes[key]) for key, count in packages.items())


def generations_in(path: str) -> list[GenerationCount]:
    """The rows of `generations` for a file of `outcomes`."""
    return [GenerationCount(*group) for group in sum_outcomes(path, ["domain", "generation"])]


def _filters(run_file: str, earlier: str | None, revision: Revision) -> tuple[_Filter, _Filter]:
    """Two filters of rows: for the run's rows that are taken, and for the earlier rows that stay.

    The first is None if all are taken, and the second is None if none stays.
    """
    files = filter(None, (run_file, earlier))
    if (
        revision.takes is Takes.ALL
        and not revision.coverage.selection.has_only
        and all(
            revision.is_plain(rows)
            for file in files
            for rows in read_groups(file, ["kind", "notes", "reason"])
        )
    ):
        return None, None
    taken = DigestSet()
    for rows in read_groups(run_file, ["path", "outcome", "reason"]):
        taken.update(revision.taken(rows))
    return partial(where, wants=taken.__contains__), _staying(earlier, revision, taken) if earlier else None


def _staying(path: str, revision: Revision, taken: DigestSet) -> _Filter:
    """The filter for the earlier rows that stay, or None if none does."""
    selection = revision.coverage.selection
    staying = DigestSet()
    leaving: set[str] = set()
    for rows in read_groups(path, ["path", "path_bytes", "kind", "notes"]):
        rows = where(rows, revision.coverage.may_want)
        staying.update(revision.staying(where(rows, lambda path: path not in taken)))
        if selection.has_only:  # nearly all rows stay then, so it is quicker to list those that leave
            leaving.update(path for path in rows["path"].to_pylist() if path not in staying)
    if selection.has_only:
        return partial(without, paths=pa.array(leaving, pa.string()))
    return partial(where, wants=staying.__contains__) if staying else None


def _whole_packages(groups: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """The same rows, cut only between packages. A package's rows are written together."""
    last: list[pa.Table] = []
    for group in groups:
        rows = pa.concat_tables([*last, group])
        start = pc.index(rows["path"], rows["path"][-1]).as_py()
        yield rows[:start]
        last = [rows[start:]]
    yield from last


def _value_counts(column: pa.ChunkedArray) -> dict[Any, int]:
    return {each["values"]: each["counts"] for each in pc.value_counts(column).to_pylist()}


def _new_file(reports: str, table: str, catalogue_id: str) -> str:
    return own_file(reports, f"{catalogue_id}.{table}.new")


def _finish_replacing(reports: str, catalogue_id: str) -> None:
    """If a run was killed between renaming the two tables, rename the second. Remove any other leftover."""
    first, second = (_new_file(reports, table, catalogue_id) for table in CURRENT_TABLES)
    if not os.path.exists(first) and is_finished_table(second):
        operations.rename(second, current_file(reports, CURRENT_TABLES[1], catalogue_id))
    operations.remove(second)
    operations.remove(first)
