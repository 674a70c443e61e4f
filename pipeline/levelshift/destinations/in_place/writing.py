"""Writing a batch into the catalogue itself: stage, sync, journal, swap, sync.

docs/reference/guarantees.md says what this protocol promises.
"""

from collections.abc import Collection, Iterable, Mapping
from contextlib import ExitStack, closing
from time import perf_counter
from typing import ClassVar

from msgspec import Struct
from msgspec.structs import replace

from levelshift.catalogue.baseline import true_cause
from levelshift.catalogue.store import MIB, file_of, is_loose
from levelshift.destinations.in_place.swapping import StagedPackage, Swapper
from levelshift.destinations.protocol import Attempt, CommitResult
from levelshift.destinations.staging import Staging, SyncError, is_fatal
from levelshift.disk.swap import Swap
from levelshift.problems import Reason
from levelshift.reasons import (
    left_alone,
    partly_written,
    problem_of,
    stopping_on_io_error,
    took_effect,
)
from levelshift.results import Action, Outcome, Result, file_row
from levelshift.stages.job import Job
from levelshift.stages.plan import Plan, Rewrite
from levelshift.state import journal
from levelshift.state.journal import Entry, Original
from levelshift.state.lock import FencedError, check_admitted, is_admitted, past_the_fence
from levelshift.state.recovery import recover_packages
from levelshift.state.runs import RunFolder

_CANNOT_WRITE = "cannot write to the catalogue"
_MOST_STAGED_BYTES = 256 * MIB
_MOST_FRAME_BYTES = 32 * MIB


class InPlaceWriter(Struct, frozen=True):
    """Replaces a package's files, and keeps the originals in the journal."""

    needs_lock: ClassVar[bool] = True
    outcome: Outcome
    """The outcome of a package that is written: `migrated` or `restored`."""

    def open(self, job: Job, attempt: Attempt) -> "_InPlaceGroup":
        """Begin a batch, by finding out what any earlier attempt at its packages had done."""
        check_admitted(job.root, job.run_id)
        with stopping_on_io_error(_CANNOT_WRITE):
            return _InPlaceGroup(job, attempt, self.outcome)

    def salvage(self, job: Job, attempt: Attempt, unreached: Mapping[str, Result]) -> CommitResult:
        """Find out from the journal what the batch had begun, and by the hash test how far it got."""
        recovered = recover_packages(
            job.root, _entries(job, (*attempt.earlier, attempt.number), attempt.paths)
        )
        untouched = [path for path, result in recovered.items() if result.outcome is Outcome.PENDING]
        unwritten = tuple(recovered.pop(path).path for path in untouched)
        return CommitResult(list({**unreached, **recovered}.values()), unwritten, untidy=True)


class _InPlaceGroup:
    def __init__(self, job: Job, attempt: Attempt, outcome: Outcome) -> None:
        self._job = job
        self._outcome = outcome
        self._results: dict[str, Result] = {}
        self._staged: list[StagedPackage] = []
        self._staging = Staging()
        self._fatal: str | None = None
        self._segment = journal.Segment(RunFolder(job.root, job.run_id).segment(attempt.number))
        # An earlier worker may have died with files staged that no journal entry names.
        self._untidy = attempt.is_retry or self._segment.resumed
        try:
            self._earlier_entries, self._earlier = self._recover_earlier_attempts(attempt)
        except BaseException:
            self.close()
            raise

    @property
    def is_full(self) -> bool:
        staged_bytes = sum(staged.entry.result.bytes_written for staged in self._staged)
        frame_bytes = sum(len(staged.frame) for staged in self._staged)
        if self._fatal or staged_bytes > _MOST_STAGED_BYTES or frame_bytes > _MOST_FRAME_BYTES:
            return True
        return not self._is_admitted()

    def add(self, plan: Plan) -> Result:
        result = plan.result
        if isinstance(plan, Rewrite) and self._is_admitted():
            try:
                self._staged.append(self._stage(plan))
            except Exception as error:
                self._note_error(error)
                result = left_alone(result, true_cause(error, plan.store.seen))
        self._results[plan.path] = result
        return result

    def finish(self) -> CommitResult:
        with closing(Swapper(self._job, self._staged, self._note_error)) as swapper:
            unsynced = None
            try:
                self._write(swapper)
            except FencedError:
                swapper.clear()  # the run is stopping, and these packages stay pending
            except OSError as error:
                unsynced = error
                self._note_error(SyncError(error.errno, error.strerror, error.filename))
                swapper.clear()
            return self._committed(unsynced, self._untidy or swapper.left_temporaries)

    def close(self) -> None:
        self._staging.close()
        self._segment.close()

    def _is_admitted(self) -> bool:
        return is_admitted(self._job.root, self._job.run_id)

    def _recover_earlier_attempts(self, attempt: Attempt) -> tuple[list[Entry], dict[str, Result]]:
        """Find out what earlier attempts wrote, and return their entries with each package's result.

        This comes before any package is read again, since it may put back an upload that was displaced.
        """
        job = self._job
        numbers = attempt.earlier
        if self._segment.resumed:
            numbers += (attempt.number,)
        with ExitStack() as locks:
            for number in attempt.earlier:
                locks.enter_context(journal.after_its_writer(RunFolder(job.root, job.run_id).segment(number)))
            entries = _entries(job, numbers, attempt.paths)
            if not entries:
                return [], {}
            with past_the_fence(job.root, job.run_id):
                return entries, recover_packages(job.root, entries)

    def _stage(self, plan: Rewrite) -> StagedPackage:
        started = perf_counter()
        hashed = self._staging.stage(self._job.root, plan)
        swaps = [swap for swap, _ in hashed]
        package = plan.result.path
        result = replace(
            plan.result.written(self._outcome, plan.claim),
            files=tuple(
                file_row(package, s.target, Action.WRITTEN, s.new.size, sha256) for s, sha256 in hashed
            ),
            seconds=plan.result.seconds + perf_counter() - started,
        )
        entry = _entry(plan, swaps, result)
        frame = journal.encode_frame(entry, [edit.old for edit in plan.edits])
        return StagedPackage(entry, frame, plan.baseline, plan.afterwards)

    def _write(self, swapper: Swapper) -> None:
        if self._fatal or not self._staged:
            swapper.clear()
            return
        # Before the journal, so that recovery can trust every temporary file that an entry names.
        self._staging.sync()
        with past_the_fence(self._job.root, self._job.run_id):
            self._segment.append([staged.frame for staged in self._staged])
            swapper.swap()

    def _note_error(self, error: Exception) -> bool:
        """Take note of an error. False if it is the disk's and not one package's, so the run must stop."""
        problem = problem_of(error)
        # A package that was moved took its temporary files along.
        if problem.reason in (Reason.IO_ERROR, Reason.DISK_FULL, Reason.REMOVED, Reason.OVER_LIMIT):
            self._untidy = True
        if is_fatal(error):
            self._fatal = self._fatal or f"{_CANNOT_WRITE}: {problem.message}"
        return self._fatal is None

    def _committed(self, unsynced: OSError | None, untidy: bool) -> CommitResult:
        results = dict(self._results)
        if unsynced and not any(staged.applied for staged in self._staged):
            self._staged[0].error = unsynced  # so that the report names the cause
        for staged in self._staged:
            results[staged.entry.path] = _conclude(staged, unsynced)
        for path in results.keys() & self._earlier.keys():
            results[path] = self._with_earlier_attempts(path, results[path])
        to_remember = tuple(
            staged.afterwards
            for staged in self._staged
            if staged.afterwards and results[staged.entry.path].outcome is self._outcome
        )
        return CommitResult(
            list(results.values()), self._unwritten(results), self._fatal, untidy, to_remember
        )

    def _unwritten(self, results: Mapping[str, Result]) -> tuple[str, ...]:
        """The journalled packages that are certainly as they were.

        One that an earlier attempt may have written is not among them, even if it has since changed.
        """
        journalled = {staged.entry.path for staged in self._staged} | self._earlier.keys()
        uncertain = {path for path, result in self._earlier.items() if result.outcome is not Outcome.PENDING}
        certain = (results[path] for path in (journalled - uncertain) & results.keys())
        return tuple(result.path for result in certain if not took_effect(result))

    def _with_earlier_attempts(self, path: str, result: Result) -> Result:
        """The result with the losses of any earlier attempt that wrote the package, in whole or in part."""
        earlier = self._earlier[path]
        if not took_effect(earlier):
            return result
        if result.outcome is not self._outcome:
            return earlier
        completed = recover_packages(self._job.root, [e for e in self._earlier_entries if e.path == path])[
            path
        ]
        if completed.outcome is self._outcome:
            return completed
        # An upload came between the attempts, so neither entry tells all.
        applied = tuple(loss for loss in earlier.losses if loss.applied)
        return replace(result, losses=applied + result.losses, files=earlier.files + result.files)


def _entries(job: Job, batches: Iterable[int], paths: Collection[str]) -> list[Entry]:
    """What these batches journalled about these packages. A batch that was split had others too."""
    folder = RunFolder(job.root, job.run_id)
    return [
        entry
        for batch in batches
        for entry in journal.entries_in(folder.segment(batch), Entry)
        if entry.path in paths
    ]


def _entry(plan: Rewrite, swaps: list[Swap], result: Result) -> Entry:
    store = plan.store
    originals = []
    for edit in plan.edits:
        # A rollback rewrites an archive around its originals, so that is a new file unless it kept its time.
        gets_time_back = is_loose(store.container) or edit.mtime_ns is not None
        mtime_ns = store.seen[file_of(store, edit.name)].st_mtime_ns if gets_time_back else None
        originals.append(
            Original(edit.name, len(edit.old), mtime_ns, journal.digest(edit.old), edit.new_sha256)
        )
    return Entry(plan.path, store.container, tuple(originals), tuple(swaps), result)


def _conclude(staged: StagedPackage, unsynced: OSError | None) -> Result:
    entry = staged.entry
    is_whole = len(staged.applied) == len(entry.files)
    error = staged.error or unsynced
    if is_whole and error is None:
        return entry.result
    if staged.applied:
        documents = entry.documents if is_whole else entry.documents[: len(staged.applied)]
        cause = problem_of(error).message if error else "the run stopped"
        return partly_written(entry.result, cause, [document.name for document in documents])
    if staged.error:
        return left_alone(entry.result, staged.error)
    return entry.result.unwritten(Outcome.PENDING)
