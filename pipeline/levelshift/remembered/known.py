"""`--tolerate known`: the problems that the night before has already reported, and what is gone since."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from levelshift.errors import RunError
from levelshift.log import log
from levelshift.report.digests import DigestSet
from levelshift.report.files import published_run_ids
from levelshift.report.reading.past import Likeness, PastRun, read_options, read_run
from levelshift.report.reading.rows import read_rows
from levelshift.results import Note, Outcome, Result
from levelshift.summary import RunInfo, Status

_EXAMPLES = 3


class Gone(NamedTuple):
    """The last night's packages that were not seen tonight."""

    packages: int
    out_of: int
    examples: list[str]


class Known:
    """What the last run of this same job reported. If that cannot be read, nothing is known.

    An earlier report would not do in its place: a problem that was solved since, and is back, would go
    unannounced.
    """

    def __init__(self, reports: str, info: RunInfo, wants: Callable[[str], bool]) -> None:
        self._reports = reports
        self._wants = wants
        self._problems = DigestSet()
        self._paths = DigestSet()
        self._last_night: str | None = None
        self._can_compare = False
        try:
            self._load(info)
        except (RunError, OSError) as error:
            log.warning("no problem counts as known in this run: %s", error)
            self._problems = DigestSet()
            self._last_night = None

    def has(self, result: Result) -> bool:
        """Whether this very upload was reported for this reason. Never for `failed` or `changed`."""
        if result.outcome in (Outcome.FAILED, Outcome.CHANGED):
            return False
        stamps = filter(None, (result.upload, result.stamp))
        return any((result.path, result.reason, stamp) in self._problems for stamp in stamps)

    def see(self, results: Iterable[Result]) -> None:
        """Note tonight's packages."""
        if self._can_compare:
            for result in results:
                self._paths.add(result.path)

    def gone(self) -> Gone | None:
        """Among the last night's packages that tonight's selection takes in."""
        if self._last_night is None or not self._can_compare:
            return None
        gone = 0
        total = 0
        examples: list[str] = []
        for (path,) in read_rows(self._reports, "packages", self._last_night, ["path"]):
            if not self._wants(path):
                continue
            total += 1
            if path not in self._paths:
                gone += 1
                examples = [*examples, path][:_EXAMPLES]
        return Gone(gone, total, examples)

    def _load(self, info: RunInfo) -> None:
        options = read_options(info.options)
        then = _last_night(self._reports, info, options.exclude)
        if then is None:
            return
        self._last_night = then.summary.run_id
        sees_the_same = not options.only and (options.player_data or not then.options.player_data)
        self._can_compare = sees_the_same and info.source is None  # a tree has --max-removals for this
        columns = ["path", "reason", "stamp", "notes"]
        for path, reason, stamp, notes in read_rows(self._reports, "packages", self._last_night, columns):
            # A canary's package was excused, not reported. Still refused after the release, it is new.
            if reason and stamp and Note.AWAITING_RELEASE not in notes:
                self._problems.add((path, reason, stamp))


def _last_night(reports: str, info: RunInfo, exclude: tuple[str, ...]) -> PastRun | None:
    """The latest finished, full run of this mode and depth that tolerated `known`."""
    same_job = Likeness(info.catalogue, info.mode, info.deep, info.deep_changed, True, exclude)
    alike = (same_job, same_job._replace(exclude=()))
    # Not `past_runs`, which would pass over a report that cannot be read.
    for run_id in published_run_ids(reports):
        run = read_run(reports, run_id)
        if run.likeness in alike and run.summary.status is Status.FINISHED:
            return run
    return None
