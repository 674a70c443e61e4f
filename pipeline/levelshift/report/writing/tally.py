"""Counting a run's results as they arrive, in memory that does not grow with the catalogue."""

import heapq
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import accumulate

from msgspec.structs import replace

from levelshift.engine import Release, label
from levelshift.reasons import spends_budget, took_effect
from levelshift.report.writing.oldest import rejected_on_import
from levelshift.results import (
    NEEDS_A_PERSON,
    Action,
    DomainRow,
    FileRow,
    Note,
    Outcome,
    PackageRow,
    Partition,
)
from levelshift.spelling import readable
from levelshift.summary import DomainCount, Mode, ProblemPackage, RunInfo, RunStatus, Summary

SHOWN_PROBLEMS = 10

_SHOWN_PASSED_OVER = 5
_MOST_DOMAIN_LINES = 1000
"""Uploaders choose the generations in their files. Past this many lines, further ones are counted as None."""


class Tally:
    """Counts rows for the summary. One with an `alarming` outcome that needs no person is tolerated."""

    def __init__(
        self,
        info: RunInfo,
        releases: Sequence[Release],
        alarming: Collection[Outcome] = NEEDS_A_PERSON,
    ) -> None:
        self.counts: Counter[Outcome] = Counter()
        self.failures = 0
        """Those that count towards `--max-failures`."""
        self.written = 0
        """The packages that were changed, in whole or in part."""
        self.needs_a_person = 0
        self.waiting = 0
        """Those among them that have no problem, and need only another upgrade."""
        self.excluded: Counter[str] = Counter()
        """By glob, the names that `--exclude` matched."""
        self._info = info
        self._releases = releases
        self._alarming = alarming
        self._partitions: Counter[Partition | None] = Counter()
        self._packages: Counter[DomainRow] = Counter()
        self._envelopes: Counter[DomainRow] = Counter()
        self._locked_out: Counter[tuple[Outcome, str]] = Counter()
        self._problems: list[ProblemPackage] = []
        self._files: Counter[Action] = Counter()
        self._oldest: Counter[str | None] = Counter()
        self._opened_by_none: Counter[str] = Counter()
        self._losses = 0
        self._tolerated = 0
        self._passed_over = 0
        self._passed_over_examples: list[str] = []

    def add(self, packages: Sequence[PackageRow], files: Sequence[FileRow]) -> None:
        """Count some packages, and the files that were written or removed with them or between them."""
        self._files.update([file.action for file in files])
        self._oldest.update([package.oldest_gv for package in packages])
        # Most packages are alike, so each kind is looked at once.
        kinds = Counter(
            [(p.outcome, p.preflight, p.min_generation, p.domains, _was_openable(p)) for p in packages]
        )
        for (outcome, partition, claim, rows, opened), count in kinds.items():
            self.counts[outcome] += count
            self._partitions[partition] += count
            self._add_rows(rows, count)
            if opened:
                self._add_locked_out(outcome, claim, rows, count)
        for package in packages:
            if package.outcome is not Outcome.CURRENT:
                self._add_one(package)
            if package.oldest_gv is None and package.reason is None:
                self._opened_by_none.update(rejected_on_import(package)[:1])
        self._problems = heapq.nsmallest(SHOWN_PROBLEMS, self._problems, key=_urgency)

    def pass_over(self, path: str) -> None:
        """Count something that discovery passed over."""
        self._passed_over += 1
        self._passed_over_examples = sorted([*self._passed_over_examples, readable(path)])[
            :_SHOWN_PASSED_OVER
        ]

    def summary(
        self,
        status: RunStatus,
        exit_code: int | None,
        *,
        reports: str,
        error: str | None = None,
        seconds: float = 0.0,
        warnings: Sequence[str] = (),
        dry_run: bool = False,
    ) -> Summary:
        """The run so far."""
        info = self._info
        moved = Outcome.MIGRATED if self.counts[Outcome.MIGRATED] else Outcome.PENDING
        locked_out = {release.gv: self._locked_out[moved, release.gv] for release in self._releases}
        return Summary(
            run_id=info.run_id,
            mode=info.mode,
            status=status,
            exit_code=exit_code,
            error=error,
            catalogue=info.catalogue,
            target=label(info.target_gv, info.target_sv, info.target_generation),
            reports=readable(reports),
            seconds=round(seconds, 3),
            packages=self.counts.total(),
            counts={outcome: self.counts[outcome] for outcome in Outcome if self.counts[outcome]},
            partitions={part: self._partitions[part] for part in Partition if self._partitions[part]},
            domains=self._domain_counts(),
            losses=self._losses,
            locked_out={gv: count for gv, count in locked_out.items() if count},
            needs_a_person=self.needs_a_person,
            tolerated=self._tolerated,
            problems=tuple(self._problems),
            warnings=tuple(warnings),
            dry_run=dry_run,
            source=info.source,
            files={action: self._files[action] for action in Action if self._files[action]},
            opened_by=opened_by(self._oldest, [release.gv for release in self._releases]),
            opened_by_none={str(cause): count for cause, count in self._opened_by_none.most_common()},
            target_gv=info.target_gv,
            catalogue_id=info.catalogue_id,
            deep=info.deep or info.deep_changed,
            passed_over=self._passed_over,
            passed_over_examples=tuple(self._passed_over_examples),
        )

    def _add_rows(self, rows: Sequence[DomainRow], count: int) -> None:
        keys = set()
        for row in rows:
            key = replace(row, encoding=None, envelopes=0, has_checksum=False)
            if key not in self._envelopes and len(self._envelopes) >= _MOST_DOMAIN_LINES:
                key = replace(key, from_generation=None)
            self._envelopes[key] += row.envelopes * count
            keys.add(key)
        self._packages.update(dict.fromkeys(keys, count))

    def _add_locked_out(
        self, outcome: Outcome, claim: int | None, rows: Sequence[DomainRow], count: int
    ) -> None:
        """Count the releases that could open these packages before, and cannot once they are migrated."""
        if outcome not in (Outcome.MIGRATED, Outcome.PENDING) or self._info.mode is Mode.ROLLBACK:
            return
        before = max([claim or 0, *(row.from_generation or 0 for row in rows)])
        after = max([before, *(row.to_generation or 0 for row in rows if row.domain_outcome is outcome)])
        for release in self._releases:
            if before <= release.mg < after:
                self._locked_out[outcome, release.gv] += count

    def _add_one(self, package: PackageRow) -> None:
        if package.losses:
            # An upgrade tells of what it did. Only a dry run tells of what would be lost.
            is_upgrade = self._info.mode is Mode.UPGRADE
            self._losses += sum(loss.count for loss in package.losses if loss.applied or not is_upgrade)
        if took_effect(package):
            self.written += 1
        if package.outcome not in self._alarming or Note.TAKEN_DOWN in package.notes:
            return
        if spends_budget(package):
            self.failures += 1
        if not package.needs_a_person:
            self._tolerated += 1
        else:
            self.needs_a_person += 1
            self.waiting += package.outcome not in NEEDS_A_PERSON
            self._problems.append(
                ProblemPackage(
                    package.path,
                    package.outcome,
                    package.reason,
                    package.message,
                    package.saved_by,
                    package.problem_since,
                )
            )

    def _domain_counts(self) -> tuple[DomainCount, ...]:
        counts = [
            DomainCount(
                key.domain,
                key.from_generation,
                key.to_generation,
                key.domain_outcome,
                key.basis,
                packages,
                self._envelopes[key],
            )
            for key, packages in self._packages.items()
        ]
        return in_domain_order(counts)


def in_domain_order(counts: Iterable[DomainCount]) -> tuple[DomainCount, ...]:
    return tuple(sorted(counts, key=_domain_order))


def opened_by(oldest: Counter[str | None], versions: Sequence[str]) -> dict[str, int]:
    """How many packages each release opens, which is whatever an older one opens too."""
    return dict(zip(versions, accumulate(oldest[gv] for gv in versions), strict=True))


def _was_openable(package: PackageRow) -> bool:
    """Whether any game version opened it before the run.

    None opens a gzip of several members, which has an `oldest_gv` only because the run rewrote it.
    """
    return package.oldest_gv is not None and Note.SEVERAL_MEMBERS not in package.notes


def _urgency(problem: ProblemPackage) -> tuple[bool, bool, str]:
    """The order of problems: our own failures first, and what is merely pending last."""
    return problem.outcome is not Outcome.FAILED, problem.outcome is Outcome.PENDING, problem.path


def _domain_order(count: DomainCount) -> tuple[object, ...]:
    return (
        count.domain != "LevelMeta",
        count.domain != "Level",
        count.domain,
        count.basis,
        count.from_generation is None,
        count.from_generation,
        count.outcome,
    )
