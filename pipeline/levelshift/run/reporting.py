"""Report: where every result of a run ends up. It is judged, counted, remembered and written."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime

from msgspec.structs import replace

from levelshift.errors import RunError
from levelshift.log import collecting_warnings
from levelshift.problems import Reason
from levelshift.reasons import stopping_on_io_error
from levelshift.report.catalogues import CatalogueEntry
from levelshift.report.for_authors import for_author
from levelshift.report.writing.oldest import GameVersions
from levelshift.report.writing.tally import Tally
from levelshift.report.writing.writer import ReportWriter
from levelshift.results import Outcome, PackageRow, Result
from levelshift.run.gates import is_wrecked
from levelshift.run.layouts import LayoutEvidence
from levelshift.run.memory import Memory
from levelshift.run.options import Options
from levelshift.run.tolerance import Tolerance
from levelshift.stages.run_setup import RunSetup
from levelshift.summary import Mode, RunInfo, RunStatus, Summary, is_alarming_share
from levelshift.workers.stop import StopRequest

_FEW_REMOVED = 10


class Report:
    """One run's report, from before its first result to its publication."""

    def __init__(
        self,
        setup: RunSetup,
        info: RunInfo,
        entry: CatalogueEntry | None,
        options: Options,
        stop: StopRequest,
        resources: ExitStack,
        on_rows: Callable[[Sequence[PackageRow]], None] | None,
    ) -> None:
        self._on_rows = on_rows
        self._setup = setup
        self._info = info
        self._options = options
        self._stop = stop
        self._game_versions = GameVersions(setup.target.registry)
        self._cannot_write = f"cannot write the report in {options.reports}"
        self._writer: ReportWriter | None = None
        self.is_broken = False
        """Whether some results could not be written, so that there will be no report."""
        self.gone = 0
        """Packages that have gone, where they are so many that a person must look."""
        self.has_held_back = False
        """Whether those are removals that a tree has not made."""
        self.kept = 0
        """Files of someone else's that were moved to `kept/`."""
        self._removed_meanwhile = 0
        self._spares_the_budget = False
        self.layouts = LayoutEvidence()
        self.memory: Memory | None = None
        with stopping_on_io_error(self._cannot_write):
            if options.reports:
                self._writer = ReportWriter(options.reports, info)
                resources.callback(self._writer.abandon)
            if entry:
                self.memory = resources.enter_context(closing(Memory(setup, info, entry, options)))
        self.remembered = self.memory.cache if self.memory else None
        self._tolerance = Tolerance(setup.home, info, options, self.memory)
        self.tally = Tally(info, setup.target.registry.releases, self._tolerance.alarming)

    @property
    def is_whole(self) -> bool:
        """Whether the run is meant to see every package."""
        is_selective = self._options.only or self._options.exclude or self._options.is_one_package
        return self._info.mode is not Mode.ROLLBACK and not is_selective

    @property
    def is_gate(self) -> bool:
        return self._options.is_gate and self._info.mode is not Mode.ROLLBACK

    @property
    def wrecked(self) -> int:
        """In a gate, how many packages are damaged, if they are too many."""
        counts = self.tally.counts
        unseen = self.memory.current.unseen_damage if self.memory else 0
        damaged = counts[Outcome.DAMAGED] + unseen
        return damaged if self.is_gate and is_wrecked(damaged, counts.total(), self._options) else 0

    def add(self, results: Sequence[Result], to_remember: Sequence[Result] = ()) -> None:
        """Take some packages' results. It stops the run once the failure budget is spent."""
        if self.remembered:
            self.remembered.remember([*results, *to_remember])
        # A package that was rewritten has another stamp from now on.
        stamps = {result.path: result.stamps for result in to_remember}
        self.repeat([replace(r, stamps=stamps[r.path]) if r.path in stamps else r for r in results])

    def repeat(self, results: Sequence[Result]) -> None:
        """The same, for results that are remembered already."""
        self.layouts.see(results)
        rows = [self._row_of(result) for result in results if result.is_package]
        files = [file for result in results for file in result.files]
        if self.memory:
            self.memory.see(rows)
        self.tally.add(rows, files)
        if self._on_rows:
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
        return is_alarming_share(removed, self.tally.counts.total(), _FEW_REMOVED)

    def conclude(self) -> None:
        """Do what must wait until every package has its result: trim the cache, and count what has gone."""
        if self.remembered and self.is_whole and self._options.deep:
            self.remembered.forget_the_rest()
        if self.memory and not self.gone:
            self.gone = self.memory.count_if_alarming()

    def publish(self, summary: Summary, advice: str) -> Summary:
        """Bring `current/` up to date and make the report visible, durably. Returns the summary as stored."""
        if self._writer is None:
            return summary
        generations = []
        with stopping_on_io_error(self._cannot_write, advice), collecting_warnings() as warnings:
            if self.memory:
                standing = self.memory.renew_current(summary, self._writer.finish_rows(), self.tally.written)
                generations = self.memory.generations() if standing else []
                every_warning = tuple(dict.fromkeys([*summary.warnings, *warnings]))
                summary = replace(summary, standing=standing, warnings=every_warning)
            full_scan = self.is_whole and summary.status is RunStatus.FINISHED
            self._writer.publish(summary, datetime.now(UTC), full_scan=full_scan, generations=generations)
        return summary

    def _check_budget(self) -> None:
        budget = self._options.max_failures
        if self.tally.failures > budget and not self._spares_the_budget:
            message = f"more than {budget} packages failed; see their reasons, or raise --max-failures"
            self._stop.fail(RunError(message))

    def _row_of(self, result: Result) -> PackageRow:
        """A result as a row, with the columns that only the driver can fill in."""
        row = self._game_versions.row_of(result)
        if row.oldest_gv is None or row.reason:
            sentences = for_author(result, self._setup.root, self._setup.target, row.oldest_gv)
            row = replace(row, for_author=sentences)
        return self._tolerance.judged(row, result.stamps)
