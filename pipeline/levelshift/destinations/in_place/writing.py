"""Writing a batch into the catalogue itself: stage, sync, journal, swap, sync.

docs/reference/guarantees.md says what this protocol promises.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from time import perf_counter
from typing import ClassVar

from msgspec import Struct
from msgspec.structs import replace

from levelshift.catalogue.baseline import true_cause
from levelshift.catalogue.store import MIB, file_of, is_loose
from levelshift.destinations.in_place.swapping import (
    CANNOT_WRITE,
    DiskErrors,
    StagedPackage,
    Swapper,
    clear_all,
    swap_all,
)
from levelshift.destinations.lots import Lots
from levelshift.destinations.protocol import Attempt, CommitResult
from levelshift.destinations.staging import (
    Staging,
    SyncError,
    stage_beside,
    sync_staged,
)
from levelshift.disk.swap import Swap
from levelshift.reasons import (
    left_alone,
    partly_written,
    problem_of,
    stopping_on_io_error,
    took_effect,
)
from levelshift.results import Action, Outcome, Result, file_row
from levelshift.stages.plan import Plan, Rewrite
from levelshift.stages.run_setup import RunSetup
from levelshift.state import journal
from levelshift.state.journal import Entry, Original
from levelshift.state.lock import FencedError, FenceWatch, check_admitted, past_the_fence
from levelshift.state.recovery import recover_packages
from levelshift.state.runs import RunFolder

_MOST_FRAME_BYTES = 32 * MIB


class InPlaceWriter(Struct, frozen=True):
    """Replaces a package's files, and keeps the originals in the journal."""

    needs_lock: ClassVar[bool] = True
    outcome: Outcome
    """The outcome of a package that is written: `migrated` or `restored`."""

    def open(self, setup: RunSetup, attempt: Attempt) -> "_InPlaceGroup":
        """Begin a batch, by finding out what any earlier attempt at its packages had done."""
        check_admitted(setup.root, setup.run_id)
        with stopping_on_io_error(CANNOT_WRITE):
            return _InPlaceGroup(setup, attempt, self.outcome)

    def salvage(self, setup: RunSetup, attempt: Attempt, unreached: Mapping[str, Result]) -> CommitResult:
        """Find out from the journal what the batch had begun, and by the hash test how far it got."""
        recovered = recover_packages(
            setup.root, _entries(setup, (*attempt.earlier, attempt.number), attempt.paths)
        )
        untouched = [path for path, result in recovered.items() if result.outcome is Outcome.PENDING]
        unwritten = tuple(recovered.pop(path).path for path in untouched)
        return CommitResult(list({**unreached, **recovered}.values()), unwritten, untidy=True)


class _InPlaceGroup:
    def __init__(self, setup: RunSetup, attempt: Attempt, outcome: Outcome) -> None:
        self._setup = setup
        self._outcome = outcome
        self._results: dict[str, Result] = {}
        self._staged: list[StagedPackage] = []
        self._lots = Lots(self._write)
        self._frame_sizes: list[int] = []
        self._fence = FenceWatch(setup.root, setup.run_id)
        self._segment = journal.Segment(RunFolder(setup.root, setup.run_id).segment(attempt.number))
        # An earlier worker may have died with files staged that no journal entry names.
        self._errors = DiskErrors(is_untidy=attempt.is_retry or self._segment.resumed)
        try:
            self._earlier_entries, self._earlier = self._recover_earlier_attempts(attempt)
        except BaseException:
            self.close()
            raise

    @property
    def is_full(self) -> bool:
        is_large = self._lots.are_enough or sum(self._frame_sizes) > _MOST_FRAME_BYTES
        return is_large or self._errors.fatal is not None or self._fence.is_closed()

    def add(self, plan: Plan) -> Result:
        result = plan.result
        if isinstance(plan, Rewrite) and not self._fence.is_closed():
            try:
                staged = self._stage(plan)
            except Exception as error:
                self._errors.note(error)
                result = left_alone(result, true_cause(error, plan.store.seen))
            else:
                self._staged.append(staged)
                self._frame_sizes.append(len(staged.frame))
                self._lots.add(staged, len(staged.staging.files), staged.entry.result.bytes_written)
        self._results[plan.path] = result
        return result

    def finish(self) -> CommitResult:
        self._lots.finish()
        return self._committed()

    def close(self) -> None:
        self._lots.close()
        for staged in self._staged:
            staged.staging.close()
        self._segment.close()

    def _recover_earlier_attempts(self, attempt: Attempt) -> tuple[list[Entry], dict[str, Result]]:
        """Find out what earlier attempts wrote, and return their entries with each package's result.

        This comes before any package is read again, since it may put back an upload that was displaced.
        """
        setup = self._setup
        numbers = attempt.earlier
        if self._segment.resumed:
            numbers += (attempt.number,)
        with ExitStack() as locks:
            for number in attempt.earlier:
                locks.enter_context(
                    journal.after_its_writer(RunFolder(setup.root, setup.run_id).segment(number))
                )
            entries = _entries(setup, numbers, attempt.paths)
            if not entries:
                return [], {}
            with past_the_fence(setup.root, setup.run_id):
                return entries, recover_packages(setup.root, entries)

    def _stage(self, plan: Rewrite) -> StagedPackage:
        started = perf_counter()
        staging = Staging()
        try:
            hashed = stage_beside(staging, self._setup.root, plan)
            package = plan.result.path
            files = (file_row(package, s.target, Action.WRITTEN, s.new.size, sha256) for s, sha256 in hashed)
            result = replace(
                plan.result.written(self._outcome, plan.claim),
                files=tuple(files),
                seconds=plan.result.seconds + perf_counter() - started,
            )
            entry = _entry(plan, [swap for swap, _ in hashed], result)
            frame = journal.encode_frame(entry, [edit.old for edit in plan.edits])
        except BaseException:
            staging.close()
            raise
        return StagedPackage(entry, frame, staging, plan.baseline, plan.once_written)

    def _write(self, lot: Sequence[StagedPackage]) -> None:
        with ExitStack() as open_folders:
            swappers = [
                open_folders.enter_context(closing(Swapper(self._setup, staged, self._errors)))
                for staged in lot
            ]
            try:
                self._journal_and_swap(lot, swappers)
            except FencedError:
                clear_all(swappers)  # the run is stopping, and these packages stay pending
            except OSError as error:
                self._errors.note(SyncError(error.errno, error.strerror, error.filename))
                clear_all(swappers)
                for staged in lot:
                    staged.unsynced = error
                if not any(staged.applied for staged in lot):
                    lot[0].error = error  # so that the report names the cause

    def _journal_and_swap(self, lot: Sequence[StagedPackage], swappers: Sequence[Swapper]) -> None:
        if self._errors.fatal:
            clear_all(swappers)
            return
        # Before the journal, so that recovery can trust every temporary file that an entry names.
        sync_staged([staged.staging for staged in lot])
        with past_the_fence(self._setup.root, self._setup.run_id):
            self._segment.append([staged.frame for staged in lot])
            swap_all(swappers)

    def _committed(self) -> CommitResult:
        results = dict(self._results)
        for staged in self._staged:
            results[staged.entry.path] = _conclude(staged)
        for path in results.keys() & self._earlier.keys():
            results[path] = self._with_earlier_attempts(path, results[path])
        to_remember = tuple(
            staged.once_written
            for staged in self._staged
            if staged.once_written and results[staged.entry.path].outcome is self._outcome
        )
        return CommitResult(
            list(results.values()),
            self._unwritten(results),
            self._errors.fatal,
            self._errors.is_untidy,
            to_remember,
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
        """Join this attempt's result with that of earlier ones, whose workers died on the same package.

        Only an attempt that read a document's original knows that document's losses.
        """
        earlier = self._earlier[path]
        if not took_effect(earlier):  # they died before their first swap
            return result
        if result.outcome is not self._outcome:
            # They wrote all of it, so this attempt found it current. Or they wrote a part, and it got no
            # further.
            return earlier
        # They swapped some documents, and this attempt has swapped the rest. If every document now has the
        # hash that their entry foresaw, that entry describes the whole change.
        entries = [entry for entry in self._earlier_entries if entry.path == path]
        completed = recover_packages(self._setup.root, entries)[path]
        if completed.outcome is self._outcome:
            return completed
        # An upload came between the attempts, so each has changed something that the other does not know.
        applied = tuple(loss for loss in earlier.losses if loss.applied)
        return replace(result, losses=applied + result.losses, files=earlier.files + result.files)


def _entries(setup: RunSetup, batches: Iterable[int], paths: Collection[str]) -> list[Entry]:
    """What these batches journalled about these packages. A batch that was split had others too."""
    folder = RunFolder(setup.root, setup.run_id)
    return [
        entry
        for batch in batches
        for entry in journal.kept_entries_in(folder.segment(batch), Entry)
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


def _conclude(staged: StagedPackage) -> Result:
    entry = staged.entry
    is_whole = len(staged.applied) == len(entry.files)
    error = staged.error or staged.unsynced
    if is_whole and error is None:
        return entry.result
    if staged.applied:
        documents = entry.documents if is_whole else entry.documents[: len(staged.applied)]
        cause = problem_of(error).message if error else "the run stopped"
        return partly_written(entry.result, cause, [document.name for document in documents])
    if staged.error:
        return left_alone(entry.result, staged.error)
    return entry.result.unwritten(Outcome.PENDING)
