"""One run's packages by problem and by note, and how they differ from the last run's."""

from bisect import insort
from collections import Counter, defaultdict
from collections.abc import Iterator
from enum import StrEnum
from itertools import starmap
from operator import attrgetter

from msgspec import Struct

from levelshift.errors import RunError
from levelshift.log import log
from levelshift.report.digests import DigestSet
from levelshift.report.reading.past import PastRun
from levelshift.report.reading.rows import read_rows
from levelshift.results import KNOWN, NEEDS_A_PERSON, WRITTEN, Note, Outcome
from levelshift.summary import Mode, ProblemPackage, Summary

EXAMPLES = 20
"""Packages listed per group. The rest are a query away."""

_NOTE_EXAMPLES = 3
_LEFT_ALONE = NEEDS_A_PERSON | {Outcome.CHANGED}
_SOUND = (Outcome.CURRENT, Outcome.MIGRATED)
_LONGEST_MESSAGE = 300
_LONGEST_PATH = 1024


class Age(StrEnum):
    """A problem, against the last run like this one."""

    NEW = "new"
    STANDING = "standing"
    AWAITING_RELEASE = "awaiting_release"
    """A canary's package, which is no problem of its own."""


class ProblemGroup(Struct, frozen=True):
    """The packages that were left alone for one reason."""

    needs_a_person: bool
    age: Age | None
    """None where the report does not say, and there is no run to compare with."""
    outcome: Outcome
    reason: str | None
    packages: int
    examples: tuple[ProblemPackage, ...]


class NoteGroup(Struct, frozen=True):
    """The packages that have one note."""

    note: str
    packages: int
    examples: tuple[str, ...]


class RunDifference(Struct, frozen=True):
    """A run against the last full run like it."""

    previous: Summary
    added: int
    removed: int | None
    """Unknown unless this run saw the whole catalogue."""
    new_problems: tuple[ProblemGroup, ...]
    solved: int


class PackageGroups(Struct, frozen=True):
    """What a run's rows of `packages` come to."""

    problems: tuple[ProblemGroup, ...]
    notes: tuple[NoteGroup, ...]
    written: tuple[str, ...]
    difference: RunDifference | None


class _Row(Struct, frozen=True, gc=False):
    """The columns of `packages` that are needed here."""

    path: str
    outcome: str
    reason: str | None
    notes: list[str]
    needs_a_person: bool | None
    is_new: bool | None
    saved_by: str | None
    message: str | None

    @property
    def awaits_release(self) -> bool:
        return Note.AWAITING_RELEASE in self.notes

    @property
    def is_problem(self) -> bool:
        """Whether it was left alone, or needs a person as even a pending package does under `--check`."""
        return self.outcome in _LEFT_ALONE or bool(self.needs_a_person)


def packages_of(reports: str, run: PastRun, previous: PastRun | None) -> PackageGroups:
    """Go through the run's packages once. Raises RunError if they cannot be read."""
    comparison = _comparison_with(reports, previous) if previous else None
    problems = _ProblemGrouper()
    notes = _NoteGrouper()
    written: list[str] = []
    for row in _rows(reports, run):
        notes.add(row)
        if comparison:
            comparison.see(row)
        if row.outcome in WRITTEN:
            _keep_first(written, row.path, EXAMPLES)
        if row.is_problem or (row.outcome == Outcome.PENDING and run.options.check):
            problems.add(row, _needs_a_person(row, run, comparison), _age(row, run, comparison))
    groups = problems.most_urgent_first()
    difference = comparison.difference(groups, run.is_full) if comparison else None
    return PackageGroups(groups, notes.largest_first(), tuple(written), difference)


def _rows(reports: str, run: PastRun) -> Iterator[_Row]:
    longest = {"message": _LONGEST_MESSAGE}
    return starmap(
        _Row, read_rows(reports, "packages", run.summary.run_id, _Row.__struct_fields__, longest=longest)
    )


class _RunComparison:
    """Digests of the earlier run's rows, and counts of how this run's differ."""

    def __init__(self, reports: str, previous: PastRun) -> None:
        self._previous = previous.summary
        self._paths = DigestSet()
        self._problems = DigestSet()
        self._added = 0
        self._stayed = 0
        self._solved = 0
        for row in _rows(reports, previous):
            self._paths.add(row.path)
            if row.is_problem and not row.awaits_release:
                self._problems.add(row.path)

    def see(self, row: _Row) -> None:
        if row.path not in self._paths:
            self._added += 1
            return
        self._stayed += 1
        if row.outcome in _SOUND and row.path in self._problems:
            self._solved += 1

    def had_problem(self, path: str) -> bool:
        return path in self._problems

    def difference(self, groups: tuple[ProblemGroup, ...], is_full: bool) -> RunDifference:
        return RunDifference(
            previous=self._previous,
            added=self._added,
            removed=self._previous.packages - self._stayed if is_full else None,
            new_problems=tuple(group for group in groups if group.age is Age.NEW),
            solved=self._solved,
        )


def _comparison_with(reports: str, previous: PastRun) -> _RunComparison | None:
    try:
        return _RunComparison(reports, previous)
    except RunError as error:
        log.warning("there is no comparison with the run before: %s", error)
        return None


def _age(row: _Row, run: PastRun, comparison: _RunComparison | None) -> Age | None:
    if row.awaits_release:
        return Age.AWAITING_RELEASE
    if row.is_new is not None:
        return Age.NEW if row.is_new else Age.STANDING
    # The run did not record it, as none did before schema 3. `new_since_last_night.sql` does the same.
    if comparison is None:
        return None
    was_unknown = run.is_scheduled and row.needs_a_person
    return Age.NEW if was_unknown or not comparison.had_problem(row.path) else Age.STANDING


def _needs_a_person(row: _Row, run: PastRun, comparison: _RunComparison | None) -> bool:
    """The run's own verdict. A report of schema 1 lacks it, so there it follows from the options."""
    if row.needs_a_person is not None:
        return row.needs_a_person
    options = run.options
    if not run.summary.needs_a_person or row.outcome in options.tolerate:
        return False
    if (
        KNOWN in options.tolerate
        and run.summary.tolerated
        and comparison
        and comparison.had_problem(row.path)
    ):
        return False
    return row.outcome in NEEDS_A_PERSON or options.check or run.summary.mode is Mode.ROLLBACK


class _GroupKey(Struct, frozen=True):
    needs_a_person: bool
    age: Age | None
    outcome: Outcome
    reason: str | None


class _ProblemGrouper:
    """Counts problems by their kind, and keeps the first few paths of each."""

    def __init__(self) -> None:
        self._counts: Counter[_GroupKey] = Counter()
        self._examples: defaultdict[_GroupKey, list[ProblemPackage]] = defaultdict(list)

    def add(self, row: _Row, needs_a_person: bool, age: Age | None) -> None:
        key = _GroupKey(needs_a_person, age, Outcome(row.outcome), row.reason)
        self._counts[key] += 1
        examples = self._examples[key]
        if len(examples) < EXAMPLES or row.path < examples[-1].path:
            problem = ProblemPackage(_shortened(row.path), key.outcome, row.reason, row.message, row.saved_by)
            insort(examples, problem, key=attrgetter("path"))
            del examples[EXAMPLES:]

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
        insort(paths, _shortened(path))
        del paths[most:]


def _shortened(path: str) -> str:
    if len(path) <= _LONGEST_PATH:
        return path
    return path[:_LONGEST_PATH] + "…"
