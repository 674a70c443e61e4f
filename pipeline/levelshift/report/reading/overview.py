"""What `report` shows: one run, what is new in it, the runs around it, and the trend."""

from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from levelshift.errors import UsageError
from levelshift.log import collecting_warnings
from levelshift.report.files import UnpublishedRun, published_run_ids, unpublished_runs
from levelshift.report.reading.losses import LossGroup, frequent_losses
from levelshift.report.reading.past import RECENT, PastRun, RunLine, past_runs, read_run
from levelshift.report.reading.problems import NoteGroup, ProblemGroup, RunDifference, packages_of
from levelshift.results import KNOWN, Outcome
from levelshift.summary import Mode, RunStatus, Summary

TREND_RUNS = 45
OTHER_RUNS = 10
"""The most runs that are listed after the chosen one, and the most before it."""


class TrendPoint(Struct, frozen=True):
    """One full run in the trend."""

    run_id: str
    started_at: datetime
    mode: Mode
    counts: dict[Outcome, int]
    opened_by: dict[str, int]
    """How many packages each game version can open. Empty in a report of schema 1."""


class Overview(Struct, frozen=True):
    """What the `report` command shows."""

    summary: Summary | None = None
    """None if the run has no report yet. It is then in `unpublished`."""
    started_at: datetime | None = None
    full_scan: bool = False
    deep: bool = False
    deep_changed: bool = False
    difference: RunDifference | None = None
    problems: tuple[ProblemGroup, ...] = ()
    """Those that need a person first, and among them the new ones."""
    notes: tuple[NoteGroup, ...] = ()
    written: tuple[str, ...] = ()
    """The first few packages that it changed."""
    losses: tuple[LossGroup, ...] = ()
    trend: tuple[TrendPoint, ...] = ()
    later: tuple[RunLine, ...] = ()
    """The newest of the runs that came after the latest full one, newest first."""
    more_later: int = 0
    earlier: tuple[RunLine, ...] = ()
    """What this run would hide: the last run of each other scheduled job, and runs that did not finish."""
    unpublished: tuple[UnpublishedRun, ...] = ()
    """The folder's runs that are still running or were killed, newest first."""
    warnings: tuple[str, ...] = ()
    """The files that could not be read, and what is missing here for that reason."""


def overview_of(reports: str, run_id: str | None = None, catalogue: str | None = None) -> Overview:
    """This run, or else the latest full run, which is this catalogue's if one is given.

    Raises RunError if that run's own files cannot be read.
    """
    unpublished = tuple(unpublished_runs(reports))
    published = published_run_ids(reports)
    with collecting_warnings() as warnings:
        if run_id in published:
            overview = _overview(reports, read_run(reports, run_id))
        elif run_id is None and published:
            overview = _latest_overview(reports, published[0], catalogue)
        else:
            _check_is_unpublished(reports, run_id, unpublished)
            overview = Overview()
    return replace(overview, unpublished=unpublished, warnings=tuple(warnings))


def _check_is_unpublished(reports: str, run_id: str | None, unpublished: Sequence[UnpublishedRun]) -> None:
    if any(run_id in (None, run.info.run_id) for run in unpublished):
        return
    if run_id:
        raise UsageError(f"{reports} has no run {run_id}; leave out --run for the latest")
    raise UsageError(f"{reports} has no report; give --reports the folder that a run wrote")


def _latest_overview(reports: str, latest_id: str, catalogue: str | None) -> Overview:
    later: list[RunLine] = []
    for run in past_runs(reports):
        if catalogue not in (None, run.summary.catalogue):
            continue
        if run.is_full:
            shown = tuple(later[:OTHER_RUNS])
            return replace(_overview(reports, run), later=shown, more_later=len(later) - len(shown))
        later.append(run.line())
    # No run is full. If none can even be read, reading the latest once more raises the reason.
    return _overview(reports, read_run(reports, later[0].run_id if later else latest_id))


def _overview(reports: str, run: PastRun) -> Overview:
    past = _EarlierRuns(run)
    for earlier in past_runs(reports, wants=lambda run_id: run_id < run.summary.run_id):
        past.add(earlier)
        if past.is_complete:
            break
    packages = packages_of(reports, run, past.previous)
    return Overview(
        summary=run.summary,
        started_at=run.started_at,
        full_scan=run.full_scan,
        deep=run.deep,
        deep_changed=run.deep_changed,
        difference=packages.difference,
        problems=packages.problems,
        notes=packages.notes,
        written=packages.written,
        losses=frequent_losses(reports, run.summary.run_id),
        trend=tuple(reversed(past.trend)),
        earlier=tuple(past.worth_a_line[:OTHER_RUNS]),
    )


class _EarlierRuns:
    """What matters to one run among those before it, which are added newest first."""

    def __init__(self, run: PastRun) -> None:
        self._run = run
        self._jobs = {run.kind}
        # A job's config that is run with --only or --limit is compared with that job.
        self._compared_as = replace(run.kind, is_scheduled=KNOWN in run.options.tolerate)
        self.previous: PastRun | None = None
        self.trend = [_trend_point(run)] if run.is_full else []
        self.worth_a_line: list[RunLine] = []

    @property
    def is_complete(self) -> bool:
        return self.previous is not None and len(self.trend) == TREND_RUNS

    def add(self, earlier: PastRun) -> None:
        if self._is_worth_a_line(earlier):
            self.worth_a_line.append(earlier.line())
        if not earlier.is_full:
            return
        self._jobs.add(earlier.kind)
        is_alike = earlier.kind == self._run.kind
        if self.previous is None and earlier.is_baseline_for(self._compared_as):
            self.previous = earlier
        # A run by hand has few runs like it, so its trend is that of the whole catalogue.
        is_same_catalogue = earlier.summary.catalogue == self._run.summary.catalogue
        is_in_trend = is_alike if self._run.is_scheduled else is_same_catalogue
        if is_in_trend and len(self.trend) < TREND_RUNS:
            self.trend.append(_trend_point(earlier))

    def _is_worth_a_line(self, earlier: PastRun) -> bool:
        if self._run.started_at - earlier.started_at > RECENT:
            return False
        if earlier.summary.status is not RunStatus.FINISHED:
            return self.previous is None
        return earlier.is_job and earlier.kind not in self._jobs


def _trend_point(run: PastRun) -> TrendPoint:
    summary = run.summary
    return TrendPoint(summary.run_id, run.started_at, summary.mode, summary.counts, summary.opened_by)
