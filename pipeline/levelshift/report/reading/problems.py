"""The rows of one file of `packages`, by problem and by note."""

from bisect import insort
from collections import Counter, defaultdict
from datetime import datetime
from enum import StrEnum
from itertools import starmap

from msgspec import Struct

from levelshift.report.parquet import read_rows
from levelshift.results import NEEDS_A_PERSON, WRITTEN, Note, Outcome
from levelshift.summary import ProblemPackage

EXAMPLES = 20
"""Packages listed per group. The rest are a query away."""

_NOTE_EXAMPLES = 3
_LEFT_ALONE = NEEDS_A_PERSON | {Outcome.CHANGED}
_LONGEST = {"message": 300, "path": 1024}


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


class PackageGroups(Struct, frozen=True):
    """What the rows come to."""

    problems: tuple[ProblemGroup, ...]
    notes: tuple[NoteGroup, ...]
    written: tuple[str, ...]


class _Row(Struct, frozen=True, gc=False):
    """The columns of `packages` that are needed here."""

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


def packages_in(file: str) -> PackageGroups:
    """Go through the rows once. Raises RunError if they cannot be read."""
    problems = _ProblemGrouper()
    notes = _NoteGrouper()
    written: list[str] = []
    for row in starmap(_Row, read_rows(file, _Row.__struct_fields__, longest=_LONGEST)):
        notes.add(row)
        if row.outcome in WRITTEN:
            _keep_first(written, row.path, EXAMPLES)
        # Under --check, even a pending package needs a person.
        if row.outcome in _LEFT_ALONE or row.needs_a_person:
            problems.add(row)
    return PackageGroups(problems.most_urgent_first(), notes.largest_first(), tuple(written))


def most_recent_first(problem: ProblemPackage) -> tuple[float, str]:
    return -problem.problem_since.timestamp() if problem.problem_since else 0, problem.path


class _GroupKey(Struct, frozen=True):
    needs_a_person: bool
    age: Age | None
    outcome: Outcome
    reason: str | None


class _ProblemGrouper:
    """Counts problems by their kind, and keeps a few of each."""

    def __init__(self) -> None:
        self._counts: Counter[_GroupKey] = Counter()
        self._examples: defaultdict[_GroupKey, list[ProblemPackage]] = defaultdict(list)

    def add(self, row: _Row) -> None:
        key = _GroupKey(row.needs_a_person, row.age, Outcome(row.outcome), row.reason)
        self._counts[key] += 1
        problem = ProblemPackage(
            row.path, key.outcome, row.reason, row.message, row.saved_by, row.problem_since
        )
        insort(self._examples[key], problem, key=most_recent_first)
        del self._examples[key][EXAMPLES:]

    def most_urgent_first(self) -> tuple[ProblemGroup, ...]:
        groups = [
            ProblemGroup(
                key.needs_a_person, key.age, key.outcome, key.reason, count, tuple(self._examples[key])
            )
            for key, count in self._counts.items()
        ]
        return tuple(sorted(groups, key=_urgency))


def _urgency(group: ProblemGroup) -> tuple[object, ...]:
    return (
        not group.needs_a_person,
        group.age is not Age.NEW,
        group.outcome is not Outcome.FAILED,  # ours to fix
        -group.packages,
        group.examples[0].path,
    )


class _NoteGrouper:
    """Counts packages by note, and keeps the first few paths of each."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._examples: defaultdict[str, list[str]] = defaultdict(list)

    def add(self, row: _Row) -> None:
        for note in row.notes:
            self._counts[note] += 1
            _keep_first(self._examples[note], row.path, _NOTE_EXAMPLES)

    def largest_first(self) -> tuple[NoteGroup, ...]:
        notes = sorted(self._counts, key=lambda note: (-self._counts[note], note))
        return tuple(NoteGroup(note, self._counts[note], tuple(self._examples[note])) for note in notes)


def _keep_first(paths: list[str], path: str, most: int) -> None:
    if len(paths) < most or path < paths[-1]:
        insort(paths, path)
        del paths[most:]
