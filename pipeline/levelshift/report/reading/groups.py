"""A table's rows in groups, each with a count and a few examples: problems, notes and losses.

A file is read a row group at a time, so memory does not grow with the catalogue. Each function raises
RunError if its file cannot be read.
"""

import re
import statistics
from bisect import insort
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from enum import StrEnum
from functools import lru_cache
from heapq import nsmallest
from itertools import starmap
from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from levelshift.report.parquet import Row, read_groups, read_rows, rows_of
from levelshift.results import NEEDS_A_PERSON, WRITTEN, Note, Outcome
from levelshift.summary import ProblemPackage

_EXAMPLES = 20
"""Packages listed per group. The rest are a query away."""

_NOTE_EXAMPLES = 3
_LEFT_ALONE = NEEDS_A_PERSON | {Outcome.CHANGED}
_LONGEST_OF_PACKAGES = {"message": 300, "path": 1024}
"""How many characters of these columns are kept, since strangers choose their length."""

_LossKey: TypeAlias = tuple[str, str, str]
"""Domain, kind and location."""

_SHOWN_LOSSES = 30
_MOST_LOCATIONS = 10_000
_LONGEST_OF_LOSSES = {"location": 300, "old_value": 80}
_LIST_INDEX = re.compile(r"/[0-9]+(?=/|\Z)")


class Age(StrEnum):
    """A problem, as the run that last looked at it found it."""

    NEW = "new"
    KNOWN = "known"
    AWAITING_RELEASE = "awaiting_release"
    """A canary's package, which is no problem of its own."""


class ProblemGroup(Struct, frozen=True):
    """The packages that were left alone for one reason."""

    needs_a_person: bool
    age: Age | None
    """None for a package that only waits for the next run."""
    outcome: Outcome
    reason: str | None
    packages: int
    examples: tuple[ProblemPackage, ...]
    """The most recent problems first."""


class NoteGroup(Struct, frozen=True):
    """The packages that have one note."""

    note: str
    packages: int
    examples: tuple[str, ...]


class _Row(Struct, frozen=True, gc=False):
    """The columns of `packages` that describe a problem."""

    path: str
    outcome: str
    reason: str | None
    notes: list[str]
    needs_a_person: bool
    is_new: bool | None
    problem_since: datetime | None
    saved_by: str | None
    message: str | None

    @property
    def age(self) -> Age | None:
        if Note.AWAITING_RELEASE in self.notes:
            return Age.AWAITING_RELEASE
        if self.is_new is None:
            return None
        return Age.NEW if self.is_new else Age.KNOWN


class _GroupKey(Struct, frozen=True):
    """What the problems of one group have in common."""

    needs_a_person: bool
    age: Age | None
    outcome: Outcome
    reason: str | None


def problems_in(file: str) -> tuple[ProblemGroup, ...]:
    """The problems in a file of `packages`, with the most urgent group first."""
    counts: Counter[_GroupKey] = Counter()
    examples: defaultdict[_GroupKey, list[ProblemPackage]] = defaultdict(list)
    for row in starmap(_Row, _rows_where(file, _Row.__struct_fields__, _has_a_problem)):
        key = _GroupKey(row.needs_a_person, row.age, Outcome(row.outcome), row.reason)
        counts[key] += 1
        problem = ProblemPackage(
            row.path, key.outcome, row.reason, row.message, row.saved_by, row.problem_since
        )
        insort(examples[key], problem, key=_most_recent_first)
        del examples[key][_EXAMPLES:]
    groups = [
        ProblemGroup(key.needs_a_person, key.age, key.outcome, key.reason, count, tuple(examples[key]))
        for key, count in counts.items()
    ]
    return tuple(sorted(groups, key=_urgency))


def open_examples(groups: Iterable[ProblemGroup]) -> list[ProblemPackage]:
    """Those of the groups' examples that are open problems, with the most recent first."""
    problems = (problem for group in groups for problem in group.examples if problem.problem_since)
    return sorted(problems, key=_most_recent_first)


def notes_in(file: str) -> tuple[NoteGroup, ...]:
    """The notes in a file of `packages`, with the most frequent first."""
    counts: Counter[str] = Counter()
    examples: defaultdict[str, list[str]] = defaultdict(list)
    for path, notes in _rows_where(file, ["path", "notes"], _has_a_note):
        for note in notes:
            counts[note] += 1
            insort(examples[note], path)
            del examples[note][_NOTE_EXAMPLES:]
    in_order = sorted(counts, key=lambda note: (-counts[note], note))
    return tuple(NoteGroup(note, counts[note], tuple(examples[note])) for note in in_order)


def written_in(file: str) -> tuple[str, ...]:
    """The first few paths, in alphabetical order, of the packages that were written."""
    paths = (path for path, _ in _rows_where(file, ["path", "outcome"], _was_written))
    return tuple(nsmallest(_EXAMPLES, paths))


def _rows_where(
    file: str, columns: Sequence[str], test: Callable[[pa.Table], pa.ChunkedArray]
) -> Iterator[Row]:
    """The rows that pass a test. Arrow picks them, so the many others never become Python objects."""
    for rows in read_groups(file, columns):
        yield from rows_of(rows.filter(test(rows)), columns, _LONGEST_OF_PACKAGES)


def _has_a_problem(rows: pa.Table) -> pa.ChunkedArray:
    # Under --check, even a pending package needs a person.
    return pc.or_kleene(pc.is_in(rows["outcome"], pa.array(_LEFT_ALONE)), rows["needs_a_person"])


def _has_a_note(rows: pa.Table) -> pa.ChunkedArray:
    return pc.greater(pc.list_value_length(rows["notes"]), 0)


def _was_written(rows: pa.Table) -> pa.ChunkedArray:
    return pc.is_in(rows["outcome"], pa.array(WRITTEN))


def _most_recent_first(problem: ProblemPackage) -> tuple[float, str]:
    return -problem.problem_since.timestamp() if problem.problem_since else 0, problem.path


def _urgency(group: ProblemGroup) -> tuple[object, ...]:
    return (
        not group.needs_a_person,
        group.age is not Age.NEW,
        group.outcome is not Outcome.FAILED,  # a failure is levelshift's own fault, so it comes first
        -group.packages,
        group.examples[0].path,
    )


class LossGroup(Struct, frozen=True):
    """The losses of one kind at one location, in all packages."""

    domain: str
    kind: str
    location: str
    """With `*` for every list index."""
    losses: int
    packages: int
    example: str


class _LossTotal(Struct):
    losses: int = 0
    packages: int = 0
    last_path: str | None = None
    example: str = ""


def frequent_losses(file: str) -> tuple[LossGroup, ...]:
    """The largest groups in a file of `losses`, in order. One pass finds them, and a second counts them."""
    totals = {key: _LossTotal() for key in _frequent_loss_keys(file)}
    columns = ["domain", "kind", "location", "count", "path", "old_value"]
    rows = read_rows(file, columns, longest=_LONGEST_OF_LOSSES)
    for domain, kind, location, count, path, old_value in rows:
        total = totals.get((domain, kind, _without_indexes(location)))
        if total is None:
            continue
        total.losses += count
        total.example = total.example or old_value or ""
        if path != total.last_path:  # a package's rows are written together
            total.packages += 1
            total.last_path = path
    groups = [LossGroup(*key, total.losses, total.packages, total.example) for key, total in totals.items()]
    return tuple(sorted(groups, key=lambda group: (-group.losses, group.location)))


def _frequent_loss_keys(file: str) -> list[_LossKey]:
    counts: Counter[_LossKey] = Counter()
    rows = read_rows(file, ["domain", "kind", "location", "count"], longest=_LONGEST_OF_LOSSES)
    for domain, kind, location, count in rows:
        # Authors choose the names of undeclared keys, so there is no end to the locations. As in the
        # Misra-Gries summary, all counts are lowered alike, and the rare ones drop out.
        if len(counts) >= _MOST_LOCATIONS:
            median = statistics.median_low(counts.values())
            counts = Counter({key: n - median for key, n in counts.items() if n > median})
        counts[domain, kind, _without_indexes(location)] += count
    return sorted(counts, key=lambda key: (-counts[key], key[2]))[:_SHOWN_LOSSES]


@lru_cache(maxsize=4096)
def _without_indexes(location: str) -> str:
    return _LIST_INDEX.sub("/*", location)
