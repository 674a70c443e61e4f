"""Known problems: what the last run like this one reported, so what is new tonight, and what has gone.

Only this module decides whether a problem is new. Its answer is the column `is_new`, which
`--tolerate known`, the `report` and `status` commands, and the shipped queries all go by.
"""

import re
from collections.abc import Callable, Iterable

from msgspec import Struct

from levelshift.errors import RunError
from levelshift.log import log
from levelshift.report.digests import DigestSet
from levelshift.report.files import published_run_ids
from levelshift.report.reading.past import PastRun, RunKind, read_options, read_run
from levelshift.report.reading.rows import read_rows
from levelshift.results import KNOWN, PACKAGE_AT_FAULT, Note, Outcome, PackageRow, Stamps
from levelshift.summary import RunInfo

_EXAMPLES = 3
_SEARCHED_BY_HAND = 100
"""A run without `--tolerate known` may be the first of its kind, and must not read years of reports."""


class GonePackages(Struct, frozen=True):
    """The last run's packages that this one has not seen."""

    packages: int
    out_of: int
    examples: list[str]


class KnownProblems:
    """The problems that the last run like this one reported. If that cannot be read, none is known.

    An earlier report would not do in its place: a problem that was solved since, and is back, would go
    unannounced.
    """

    def __init__(self, reports: str, info: RunInfo, wants: Callable[[str], bool]) -> None:
        self._reports = reports
        self._info = info
        self._options = read_options(info.options)
        self._is_job = KNOWN in self._options.tolerate
        self._wants = wants
        self._problems = DigestSet()
        self._paths = DigestSet()
        self._compared_run: str | None = None
        """The run whose packages this one must see again, if there is one."""
        self._can_tell = True
        self._is_loaded = False
        if self._is_job:  # any other run reads the reports only once it meets a problem
            self._load()

    def is_new(self, row: PackageRow, stamps: Stamps | None) -> bool | None:
        """Whether the last run like this one did not report this upload for this reason. None if unknown."""
        if not self._is_loaded:
            self._load()
        if not self._can_tell:
            return None
        if row.outcome not in PACKAGE_AT_FAULT:
            return (row.path, row.reason) not in self._problems
        uploads = filter(None, (stamps.content, stamps.numbers)) if stamps else ()
        return not any((row.path, row.reason, _upload(stamp)) in self._problems for stamp in uploads)

    def see(self, rows: Iterable[PackageRow]) -> None:
        """Note this run's packages."""
        if self._compared_run:
            for row in rows:
                self._paths.add(row.path)

    def gone(self) -> GonePackages | None:
        """Count the last run's packages that this run would have taken in, and did not see."""
        if self._compared_run is None:
            return None
        gone = 0
        total = 0
        examples: list[str] = []
        for (path,) in read_rows(self._reports, "packages", self._compared_run, ["path"]):
            if not self._wants(path):
                continue
            total += 1
            if path not in self._paths:
                gone += 1
                examples = [*examples, path][:_EXAMPLES]
        return GonePackages(gone, total, examples)

    def _load(self) -> None:
        self._is_loaded = True
        try:
            self._read_earlier_runs()
        except (RunError, OSError) as error:
            self._can_tell = False
            self._compared_run = None
            if self._is_job:
                log.warning("no problem counts as known in this run: %s", error)

    def _read_earlier_runs(self) -> None:
        info = self._info
        options = self._options
        kind = RunKind(info.catalogue, info.mode, info.deep, info.deep_changed, self._is_job, options.exclude)
        run_ids = published_run_ids(self._reports)
        searched = run_ids if self._is_job else run_ids[:_SEARCHED_BY_HAND]
        # Not `past_runs`, which would pass over a report that cannot be read.
        runs = (read_run(self._reports, run_id) for run_id in searched)
        earlier = (run for run in runs if run.is_baseline_for(kind))
        last = next(earlier, None)
        if last is None:
            self._can_tell = searched == run_ids
            return
        sees_the_same = not options.only and (options.player_data or not last.options.player_data)
        if self._is_job and sees_the_same and info.source is None:  # a tree has --max-removals for this
            self._compared_run = last.summary.run_id
        self._add_problems_of(last)
        # After a slip, the target refuses again what it refused before the release. That is no news.
        if (last.target_generation or 0) > (info.target_generation or 0):
            at_our_target = (run for run in earlier if run.target_generation == info.target_generation)
            if before_the_release := next(at_our_target, None):
                self._add_problems_of(before_the_release, Outcome.REFUSED)

    def _add_problems_of(self, run: PastRun, only: Outcome | None = None) -> None:
        columns = ["path", "outcome", "reason", "stamp", "notes", "needs_a_person"]
        rows = read_rows(self._reports, "packages", run.summary.run_id, columns)
        for path, outcome, reason, stamp, notes, needs_a_person in rows:
            # A canary's package was excused, not reported. Still refused after the release, it is new.
            is_reported = (reason or needs_a_person) and Note.AWAITING_RELEASE not in notes
            if is_reported and only in (None, outcome):
                self._problems.add((path, reason))
                if stamp:
                    self._problems.add((path, reason, _upload(stamp)))


def _upload(stamp: str) -> str:
    """A stamp without its end, which a backup by hard links changes."""
    return re.split("[+-]", stamp)[0]
