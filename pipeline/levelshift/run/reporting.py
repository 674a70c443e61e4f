"""Report: where every result of a run ends up. It is judged, counted, remembered and written."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime

from levelshift.errors import RunError
from levelshift.log import log
from levelshift.problems import Reason
from levelshift.reasons import stopping_on_io_error
from levelshift.remembered.cache import DeepCache
from levelshift.report.writing.oldest import GameVersions
from levelshift.report.writing.tally import Tally
from levelshift.report.writing.writer import ReportWriter
from levelshift.results import PackageRow, Result
from levelshift.run.layouts import LayoutEvidence
from levelshift.run.options import Options
from levelshift.run.tolerance import Tolerance
from levelshift.stages.job import Job
from levelshift.summary import Mode, RunInfo, RunStatus, Summary, is_alarming_share
from levelshift.workers.stop import StopRequest

_FEW_REMOVED = 10


class Report:
    """One run's report, from before its first result to its publication."""

    def __init__(
        self,
        job: Job,
        info: RunInfo,
        options: Options,
        stop: StopRequest,
        resources: ExitStack,
        on_rows: Callable[[Sequence[PackageRow]], None],
    ) -> None:
        self._on_rows = on_rows
        self._info = info
        self._options = options
        self._stop = stop
        self._releases = GameVersions(job.target.registry)
        self._cannot_write = f"cannot write the report in {options.reports}"
        self._writer: ReportWriter | None = None
        self.is_broken = False
        """Whether some results could not be written, so that there will be no report."""
        self.gone = 0
        """Packages that have gone, where they are so many that a person must look."""
        self.kept = 0
        """Files of someone else's that were moved to `kept/`."""
        self._removed_meanwhile = 0
        self._spares_the_budget = False
        self.layouts = LayoutEvidence()
        self.remembered: DeepCache | None = None
        with stopping_on_io_error(self._cannot_write):
            self._tolerance = Tolerance(job.home, info, options, must_write=options.is_one_package)
            if options.reports:
                self._writer = ReportWriter(options.reports, info)
                resources.callback(self._writer.abandon)
        self.tally = Tally(info, job.target.registry.releases, self._tolerance.alarming)
        if job.deep and not options.is_one_package:
            holds_for = f"{job.target.release}; {job.build}; {job.player_data}; {job.into is None}"
            self.remembered = DeepCache(options.reports, info.catalogue, holds_for, info.run_id)
            resources.callback(self.remembered.close)

    @property
    def is_whole(self) -> bool:
        """Whether the run is meant to see every package."""
        is_selective = self._options.only or self._options.exclude or self._options.is_one_package
        return self._info.mode is not Mode.ROLLBACK and not is_selective

    def add(self, results: Sequence[Result], to_remember: Sequence[Result] = ()) -> None:
        """Take some packages' results. It stops the run once the failure budget is spent."""
        if self.remembered:
            self.remembered.remember([*results, *to_remember])
        self.layouts.see(results)
        rows = [self._row_of(result) for result in results if result.is_package]
        files = [file for result in results for file in result.files]
        if self._tolerance.known:
            self._tolerance.known.see(rows)
        self.tally.add(rows, files)
        self._on_rows(rows)
        self._removed_meanwhile += sum(1 for row in rows if row.reason is Reason.REMOVED)
        self._check_budget()
        try:
            with stopping_on_io_error(self._cannot_write):
                if self._writer and not self.is_broken:
                    self._writer.add(rows, files)
        except RunError as error:
            self.is_broken = True
            self._stop.fail(error)

    @contextmanager
    def sparing_the_budget(self) -> Iterator[None]:
        """Let no number of failures stop the run until this ends."""
        self._spares_the_budget = True
        yield
        self._spares_the_budget = False
        self._check_budget()

    def has_lost_many(self) -> bool:
        """Whether so many packages went away under the run that it cannot have been by takedowns."""
        removed = self._removed_meanwhile if self._info.mode is not Mode.ROLLBACK else 0
        return removed >= _FEW_REMOVED and is_alarming_share(removed, self.tally.counts.total())

    def conclude(self) -> None:
        """Do what must wait until every package has its result: trim the cache, and count what has gone."""
        if self.remembered and self.is_whole and self._options.deep:
            self.remembered.forget_the_rest()
        gone = self._tolerance.known.gone() if self._tolerance.known else None
        if gone and is_alarming_share(gone.packages, gone.out_of) and not self.gone:
            self.gone = gone.packages
            log.warning(
                "%s of the %s packages of the last run are gone, such as %s; is that intended?",
                f"{gone.packages:,}",
                f"{gone.out_of:,}",
                ", ".join(gone.examples),
            )

    def publish(self, summary: Summary, advice: str) -> None:
        """Make the report visible, durably."""
        full_scan = self.is_whole and summary.status is RunStatus.FINISHED
        with stopping_on_io_error(self._cannot_write, advice):
            if self._writer:
                self._writer.publish(summary, datetime.now(UTC), full_scan=full_scan)

    def _check_budget(self) -> None:
        budget = self._options.max_failures
        if self.tally.failures > budget and not self._spares_the_budget:
            message = f"more than {budget} packages failed; see their reasons, or raise --max-failures"
            self._stop.fail(RunError(message))

    def _row_of(self, result: Result) -> PackageRow:
        return self._tolerance.judged(self._releases.row_of(result), result.stamps)
