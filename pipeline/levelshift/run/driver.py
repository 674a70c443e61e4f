"""The driver: the frame around every run. It has the lock, the signals, the workers and the exit code."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, TypeAlias

from msgspec.structs import replace

from levelshift.catalogue.roots import STATE, WatchedRoot
from levelshift.destinations.into.destination import IntoTree
from levelshift.destinations.protocol import AnyTask, Attempt, CommitResult, Planner, commit
from levelshift.engine import Registry
from levelshift.errors import RunError
from levelshift.log import collecting_warnings
from levelshift.reasons import left_alone, stopping_on_io_error
from levelshift.report.catalogues import CatalogueEntry
from levelshift.results import Result
from levelshift.run.gates import verdict_of
from levelshift.run.measuring import note_start
from levelshift.run.options import Options
from levelshift.run.queues import CommitQueue
from levelshift.run.reports_folder import enter_run, remember_folder
from levelshift.run.setup import describe_new_run, describe_setup, prepare_destination, target_of
from levelshift.run.targets import own_target
from levelshift.spelling import readable
from levelshift.stages.run_setup import RunSetup
from levelshift.state.displaced import compare_displaced
from levelshift.state.kept import mark_as_told, tell_of_kept
from levelshift.state.lock import CatalogueLock
from levelshift.state.record import is_tree
from levelshift.state.runs import RunFolder
from levelshift.summary import Mode, Progress, RunStatus, Summary
from levelshift.workers.batches import LostBatch
from levelshift.workers.pool import LocalPool, Pool, Workers
from levelshift.workers.stop import RunEnding, StopRequest

if TYPE_CHECKING:
    from levelshift.run.reporting import Report

OnProgress: TypeAlias = Callable[[Progress], None] | None

NEEDS_ATTENTION = 3


def drive(
    path: str,
    mode: Mode,
    options: Options,
    progress: OnProgress,
    check: Callable[[], None],
    work: Callable[["Driver"], None],
) -> Summary:
    """Do the work inside the frame, and say how it ended. `check` raises if the command is wrong."""
    with ExitStack() as resources:
        driver = Driver(path, mode, options, progress, check, resources)
        try:
            with stopping_on_io_error("cannot go on"):
                driver.begin()
                work(driver)
        except RunError as error:
            driver.stop.fail(error)
        return driver.finish()


class Driver:
    """What the work is given: its setup, its destination, its workers and its report."""

    def __init__(
        self,
        path: str,
        mode: Mode,
        options: Options,
        progress: OnProgress,
        check: Callable[[], None],
        resources: ExitStack,
    ) -> None:
        self._started = time.monotonic()
        self._progress = progress
        self._resources = resources
        self._home = options.into or path
        self._cannot_use_state = f"cannot use {self._home}/{STATE}"
        self._warnings = resources.enter_context(collecting_warnings())
        self._incomplete: str | None = None
        self._unwritten: list[str] = []
        self._untidy = False
        self._is_committing = False
        self._stage = Progress(mode, 0, None)
        self._segment_numbers = count(1)
        self.moved_target = False
        self.options = options
        self.stop = StopRequest()
        resources.enter_context(self.stop.on_signals())

        # The command is checked first, so that a mistake leaves no state behind.
        check()
        target = target_of(path, mode, options)
        self.destination = prepare_destination(path, mode, options)
        self.tree = self.destination if isinstance(self.destination, IntoTree) else None
        """The destination again, if it is a tree."""
        if self.tree:
            resources.callback(self.tree.close)
        self._lock = self._take_lock(mode) if self.destination.writer.needs_lock else None
        if self._lock:
            # The run that held the lock before may have changed the catalogue or its target.
            check()
            target = target_of(path, mode, options)

        # The run gets its id under the lock, so that no run which held that before can have a later id.
        entry = enter_run(path, options, holds_lock=self.holds_lock)
        self.info = describe_new_run(path, mode, options, target, entry, holds_lock=self.holds_lock)
        self.setup = describe_setup(path, self.info, options, target, entry, holds_lock=self.holds_lock)
        self._folder = RunFolder(self._home, self.info.run_id)
        self._roots = self._watch_roots()
        self._open_fence()
        self.workers = self._start_workers()
        if options.metrics:  # before recovery, which can take so long that the run is killed meanwhile
            note_start(options.metrics, self._home, mode)
        self._recover_dead_runs(entry, target.registry)
        self.report = self._open_report(entry)

    def _take_lock(self, mode: Mode) -> CatalogueLock:
        wait = self.options.wait
        with stopping_on_io_error(self._cannot_use_state):
            lock = CatalogueLock(self._home, f"a starting {mode}", wait, self.stop.raise_if_requested)
            return self._resources.enter_context(lock)

    def _watch_roots(self) -> list[WatchedRoot]:
        """The folders that the run reads and writes, for `check_catalogue`."""
        roots = {self.setup.root, self._home} if self._lock else {self.setup.root}
        return [self._resources.enter_context(closing(WatchedRoot(root))) for root in roots]

    def _open_fence(self) -> None:
        """Put the run's id on the lock, and let its workers commit."""
        if self._lock:
            self._lock.name_holder(f"run {self.info.run_id}")
            with stopping_on_io_error(self._cannot_use_state):
                self._lock.admit(self.info.run_id)

    def _start_workers(self) -> Workers:
        pool = open_pool(self.setup, self.options, self.stop)
        self._resources.callback(pool.close)
        return Workers(pool, self.stop, before_stopping=self._close_fence)

    def _recover_dead_runs(self, entry: CatalogueEntry | None, registry: Registry) -> None:
        # This and the report need pyarrow, which is slow to load. So it loads now, while the workers start.
        from levelshift.run.dead_runs import recover_dead_runs

        if self._lock and entry:
            with stopping_on_io_error("cannot recover from an earlier run"):
                recover_dead_runs(self._home, self.options.reports, entry, registry)

    def _open_report(self, entry: CatalogueEntry | None) -> "Report":
        from levelshift.run.reporting import Report

        on_rows = self.tree.note_rows if self.tree else None
        return Report(self.setup, self.info, entry, self.options, self.stop, self._resources, on_rows)

    @property
    def holds_lock(self) -> bool:
        """Whether this run may change a catalogue."""
        return self._lock is not None

    @property
    def limit(self) -> int | None:
        """How many more packages may be migrated. `--limit` counts commits, so a dry run has no limit."""
        if self.options.limit is None or not self.holds_lock:
            return None
        return max(self.options.limit - self.report.tally.written, 0)

    @property
    def has_upgraded_all(self) -> bool:
        """Whether the work, now that it is done, was an upgrade of the whole catalogue."""
        return self.holds_lock and self._is_whole_upgrade and not self.stop.requested

    @property
    def _is_whole_upgrade(self) -> bool:
        return self.info.mode is Mode.UPGRADE and not self.options.only and self.options.limit is None

    def begin(self) -> None:
        """Open the run's journal, and have the catalogue remember where the report will be."""
        if self._lock and self.info.catalogue_id:
            with stopping_on_io_error(self._cannot_use_state):
                self._folder.begin(self.info)
                remember_folder(
                    self.setup.home,
                    self.info.catalogue_id,
                    self.options.reports,
                    is_whole_upgrade=self._is_whole_upgrade,
                )
                if not self.options.only:  # a run with --only must be quick
                    compare_displaced(self.setup.home)

    def commit(
        self,
        planner: Planner[AnyTask],
        queue: CommitQueue[AnyTask],
        on_results: Callable[[Sequence[Result]], None] = lambda results: None,
    ) -> None:
        """Have the workers plan a queue's tasks and commit the plans, and report each batch."""
        self._is_committing = True
        work = partial(commit, planner, self.destination.writer)
        for arrived in self.workers.map(work, queue.next_batch, self._segment_numbers):
            committed = self._salvage(arrived) if isinstance(arrived, LostBatch) else arrived
            self._unwritten += committed.unwritten
            self._untidy |= committed.untidy
            if committed.fatal:
                self.stop.fail(RunError(committed.fatal))
            queue.note(committed.results)
            self.report.add(committed.results, committed.to_remember)
            if self.tree:
                self.tree.note_for_record(committed.for_record)
            on_results(committed.results)
            self.check_catalogue()
            self._stage = replace(self._stage, done=self._stage.done + len(committed.results))
            self.tell(self._stage.stage, self._stage.done, self._stage.total)
        self._is_committing = False

    def report_unreached(self, queue: CommitQueue[AnyTask]) -> None:
        """Report what is left in a queue, so that every package that was discovered has its row."""
        for packages in queue.rest():
            self.report.add([package.result for package in packages])

    def begin_stage(self, stage: str, total: int) -> None:
        """Name what `commit` is about to count."""
        self._stage = Progress(stage, 0, total)
        self.tell(stage, 0, total)

    def tell(self, stage: str, done: int, total: int | None) -> None:
        """Pass progress on to the caller."""
        if self._progress:
            self._progress(Progress(stage, done, total))

    def check_catalogue(self) -> None:
        """Stop the run if its catalogue or its tree has gone away, as a share does when it is unmounted."""
        for root in self._roots:
            if root.has_gone():
                self.stop.fail(RunError(f"{root.path} went away during the run; is it still mounted?"))

    def note_incomplete(self, message: str) -> None:
        """Go on with the rest, and end with exit 1."""
        self._incomplete = readable(message)

    def finish(self) -> Summary:
        """Tidy up, publish the report, and close the journal. Each of these vouches for the one before."""
        # If the work broke off between two batches, only the journal knows what became of some packages.
        self._untidy |= self._is_committing
        advice = "; the next run reports what this one did" if self._lock else ""
        is_tidy = self._tidy_up()
        if self.report.is_broken or self._is_committing:
            raise RunError(f"{self._ending().error}{advice}")
        status = RunStatus.STOPPED if self.stop.requested else RunStatus.FINISHED
        if status is RunStatus.FINISHED:
            self.report.conclude()
        # A new problem, or what was kept, makes one run exit 3. A run that ends worse leaves that to the
        # next, and so does a gate, which must give the same answer twice.
        is_told = self._ending().exit_code in (0, NEEDS_ATTENTION) and not self.report.is_gate
        if self._lock:
            self.report.kept = tell_of_kept(self.setup.home, self.info.run_id if is_told else None)
        elif self.info.mode is Mode.DRY_RUN:  # the real run would exit 3 for what waits in kept/new/ too
            self.report.kept += tell_of_kept(self.setup.home, None)
        summary = self.report.publish(self._summary(status), advice)
        with stopping_on_io_error(f"run {self.info.run_id} is reported, but its journal cannot be closed"):
            if is_tidy:
                if self.tree:
                    self.tree.finish_record(self.setup)
                self._folder.close(status, self.report.tally.written, self._unwritten)
        if self.report.memory:
            with stopping_on_io_error(f"run {self.info.run_id} is reported, but its problems stay new"):
                self.report.memory.remember_problems(summary, is_told=is_told)
        if self._lock and summary.kept and is_told:
            mark_as_told(self.setup.home, self.info.run_id)
        return summary

    def _summary(self, status: RunStatus) -> Summary:
        ending = self._ending()
        summary = self.report.tally.summary(
            status,
            ending.exit_code,
            error=ending.error,
            reports=self.options.reports,
            seconds=time.monotonic() - self._started,
            warnings=self._warnings,
            dry_run=self.options.dry_run,
        )
        raised = own_target(self.setup.home)
        is_in_place = self.info.mode is not Mode.ROLLBACK and not self.setup.into
        summary = replace(
            summary,
            catalogue_target=str(raised.release) if raised else None,
            moved_target=self.moved_target,
            doubts_a_layout=bool(self.report.layouts.doubted),
            is_tree=is_tree(self.setup.home),
            release_since=raised.since if raised and raised.run_id == self.info.run_id else None,
            gone=self.report.gone,
            held_back=self.report.has_held_back,
            kept=self.report.kept,
            excluded={readable(glob): self.report.tally.excluded[glob] for glob in self.options.exclude},
            is_behind=is_in_place and raised is not None and self.setup.target.release.mg < raised.mg,
        )
        if not self.report.is_gate:
            return summary
        verdict = verdict_of(summary, self.options, self.report.wrecked, self.report.tally.waiting)
        is_safe = ending.exit_code == 0
        return replace(
            summary, safe_to_release=None if is_safe and self.options.only else is_safe, verdict=verdict
        )

    def _ending(self) -> RunEnding:
        if self.stop.ending:
            return self.stop.ending
        if self._incomplete:
            return RunEnding(RunError.exit_code, self._incomplete)
        report = self.report
        if report.tally.needs_a_person or report.gone or report.kept or report.wrecked:
            return RunEnding(NEEDS_ATTENTION)
        return RunEnding(0)

    def _salvage(self, lost: LostBatch[AnyTask]) -> CommitResult:
        if lost.cause is None:
            self._dismiss_workers()
        unreached = {package.path: package.result for package in lost.batch.items}
        if lost.cause:
            unreached = {path: left_alone(result, lost.cause) for path, result in unreached.items()}
        return self.destination.writer.salvage(self.setup, Attempt.at(lost.batch), unreached)

    def _close_fence(self) -> None:
        """Keep the workers from beginning another commit."""
        try:
            with stopping_on_io_error(self._cannot_use_state):
                if self._lock:
                    self._lock.admit(None)
        except RunError as error:
            self.stop.fail(error)

    def _dismiss_workers(self) -> None:
        """End the workers. After this, nothing but this process changes the catalogue."""
        self._close_fence()
        self.workers.pool.close()
        if self._lock and not self._lock.wait_for_commits():
            self._lock = None  # so that nothing else here touches the catalogue, or waits again
            raise RunError("a worker is stuck in the middle of a commit")

    def _tidy_up(self) -> bool:
        """Clear what the workers left. False if the journal must stay open, for the next run to recover."""
        if not self._lock or not os.path.isdir(self._folder.path):
            return False
        try:
            with stopping_on_io_error("cannot remove temporary files"):
                self._dismiss_workers()
                return not self._untidy or bool(self.destination.tidy([self._folder]))
        except RunError as error:
            self.stop.fail(error)
            return False


def open_pool(setup: RunSetup, options: Options, stop: StopRequest) -> Pool:
    """Start this machine's workers, or connect to a cluster's."""
    if options.scheduler:
        from levelshift.workers.cluster import ClusterPool

        return ClusterPool(setup, options.timeout, options.scheduler, stop)
    return LocalPool(setup, options.timeout, options.workers)
