"""Writing a batch into a tree: stage, sync, journal, rename, sync."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import ClassVar

from msgspec import Struct
from msgspec.structs import replace

from levelshift import overlap
from levelshift.catalogue.baseline import true_cause
from levelshift.destinations.into.access import follow_access, set_access
from levelshift.destinations.into.bookkeeping import intent_of, update_of, with_hints
from levelshift.destinations.into.contents import TreeItem
from levelshift.destinations.into.copying import Copier, check_unchanged
from levelshift.destinations.into.intents import (
    ASIDE,
    Intent,
    Receipt,
    Receipts,
    effect_of,
    keep_what_is_not_ours,
    results_in,
    staging_folder,
    sync_folders_above,
)
from levelshift.destinations.into.moving import Mover
from levelshift.destinations.into.planning import ItemChanges, Place, Remove, until_placed
from levelshift.destinations.into.record import RecordUpdate
from levelshift.destinations.into.tree import Tree, not_followed, stamp_of
from levelshift.destinations.lots import Lots
from levelshift.destinations.protocol import Attempt, CommitResult
from levelshift.destinations.staging import Staging, is_fatal, sync_staged
from levelshift.disk import operations
from levelshift.disk.operations import remove_tree
from levelshift.problems import PackageError
from levelshift.reasons import problem_of, stopping_on_io_error
from levelshift.results import FileRow, Outcome, Result
from levelshift.stages.job import Job
from levelshift.stages.plan import Plan
from levelshift.state import journal
from levelshift.state.lock import FencedError, FenceWatch, check_admitted, past_the_fence
from levelshift.state.runs import RunFolder

_MOST_LISTED_FILES = 10_000
"""A batch keeps its items' listings until it ends, however little in them has changed."""


class TreeWriter(Struct, frozen=True):
    """Puts each package in place by one rename, and replaces only what its content proves to be ours."""

    needs_lock: ClassVar[bool] = True
    link: bool

    def open(self, job: Job, attempt: Attempt) -> "_TreeGroup":
        """Begin a batch, by finding out what any earlier attempt at its items had done."""
        check_admitted(job.home, job.run_id)
        with stopping_on_io_error(f"cannot write to {job.home}"):
            return _TreeGroup(job, attempt, self.link)

    def salvage(self, job: Job, attempt: Attempt, unreached: Mapping[str, Result]) -> CommitResult:
        """Find out from the journal what the batch had begun, and from the tree how far it got."""
        return CommitResult(list({**unreached, **_placed_by(job, attempt)}.values()), untidy=True)


class _StagedItem(Struct):
    """An item whose new files are written and verified."""

    item: TreeItem
    changes: ItemChanges
    intent: Intent
    afterwards: Result | None
    staging: Staging
    size: int
    is_placed: bool = False
    moved_as_one: bool = False
    receipt: Receipt | None = None

    def renamed_paths(self) -> list[bytes]:
        """What was in a folder that moved as one was synced before it moved."""
        return [self.intent.path] if self.moved_as_one else self.intent.changed_paths()


class _TreeGroup:
    def __init__(self, job: Job, attempt: Attempt, link: bool) -> None:
        self._job = job
        self._link = link
        self._results: dict[str, Result] = {}
        self._staged: list[_StagedItem] = []
        self._refreshed: list[Receipt] = []
        self._listed: list[int] = []
        self._fence = FenceWatch(job.home, job.run_id)
        self._fatal: str | None = None
        self._can_rename = True
        self._folder = staging_folder(job.home)
        operations.ensure_folder(self._folder, private=True)
        run = RunFolder(job.home, job.run_id)
        with ExitStack() as resources:
            self._tree = resources.enter_context(closing(Tree(job)))
            self._segment = resources.enter_context(closing(journal.Segment(run.segment(attempt.number))))
            resources.callback(self._close_staged_files)
            self._lots = resources.enter_context(closing(Lots(self._write)))
            with ExitStack() as locks:
                for number in attempt.earlier:
                    locks.enter_context(journal.after_its_writer(run.segment(number)))
                self._placed_earlier = _placed_by(job, attempt)
            self._resources = resources.pop_all()

    @property
    def is_full(self) -> bool:
        is_large = self._lots.are_enough or sum(self._listed) > _MOST_LISTED_FILES
        return is_large or self._fatal is not None or self._fence.is_closed()

    def add(self, plan: Plan) -> Result:
        earlier = self._placed_earlier.get(plan.path)
        result = earlier or plan.result
        rewrite = plan.rewrite if isinstance(plan, Place) else None
        staged = None
        if isinstance(plan, Place | Remove):
            self._listed.append(len(plan.changes.sides.source) + len(plan.changes.sides.tree))
        try:
            match plan:
                case Place() | Remove() if not plan.changes.moves_anything:
                    self._refresh(plan.changes)
                case Place():
                    staged = self._stage(plan, earlier)
                case Remove():
                    intent = intent_of(self._job, plan, _new_staged_name(), [], earlier)
                    staged = _StagedItem(plan.item, plan.changes, intent, None, Staging(), size=0)
        except Exception as error:
            # An error of the disk stands, whatever has happened to the package meanwhile.
            seen = rewrite.store.seen if rewrite and not is_fatal(error) else {}
            result = self._failed(result, true_cause(error, seen))
        # Only now, since an item that is broken off for its memory must have no result.
        self._results[plan.path] = until_placed(plan.result) if staged else result
        if staged is None:
            return result
        self._staged.append(staged)
        self._lots.add(staged, len(staged.staging.files), staged.size)
        return staged.intent.result

    def finish(self) -> CommitResult:
        self._lots.finish()
        if self._refreshed and not self._fatal:
            with self._unless_stopped([]), past_the_fence(self._job.home, self._job.run_id):
                self._journal_receipts(self._refreshed)
        to_remember = tuple(
            staged.afterwards
            for staged in self._staged
            if staged.afterwards and self._results[staged.item.path].outcome is Outcome.MIGRATED
        )
        # Always untidy, since only tidying adds what the batch did to the tree's record.
        return CommitResult(
            list(self._results.values()), fatal=self._fatal, untidy=True, to_remember=to_remember
        )

    def close(self) -> None:
        self._resources.close()

    def _refresh(self, changes: ItemChanges) -> None:
        """Give an item whose content is right its access, and the record its new numbers."""
        update = update_of(changes, changes.staying.values())
        if changes.accesses:
            update = self._conclude(changes, update)
        if changes.staying != changes.sides.copies:
            self._refreshed.append(Receipt("", update))

    def _stage(self, plan: Place, earlier: Result | None) -> _StagedItem:
        """Build the item in the staging folder."""
        job = self._job
        changes = plan.changes
        sides = changes.sides
        for key in changes.accesses:
            follow_access(job, sides.source[key].path, only_to_close=True)
        name = _new_staged_name()
        staging = Staging()
        copier = Copier(staging, plan.path, f"{self._folder}/{name}")
        try:
            copier.make_folders(job.root, sides.source.values())
            files = copier.stage(job.root, changes.arriving, plan.rewrite, link=self._link)
            for key in changes.staying if not sides.has_others else ():
                # The folder is replaced as a whole, so it takes along the files that stay.
                if not sides.tree[key].is_folder:
                    copier.copy(job.home, replace(sides.tree[key], path=sides.source[key].path), link=True)
            check_unchanged(sides.source.values(), self._tree.source_files(plan.item).values(), plan.rewrite)
            intent = intent_of(job, plan, name, files, earlier)
        except BaseException:
            staging.close()
            with suppress(OSError):  # the driver clears what stays
                remove_tree(f"{self._folder}/{name}")
            raise
        afterwards = plan.rewrite.afterwards if plan.rewrite else None
        afterwards = afterwards and afterwards.with_stamp(stamp_of(intent.update.copies))
        size = sum(file.status.st_size for file in files if not file.is_linked)
        return _StagedItem(plan.item, changes, intent, afterwards, staging, size)

    def _write(self, lot: Sequence[_StagedItem]) -> None:
        job = self._job
        is_journalled = False
        with self._unless_stopped(lot):
            if not self._fatal:
                sync_staged([staged.staging for staged in lot])
                with past_the_fence(job.home, job.run_id):
                    self._segment.append([journal.encode_frame(staged.intent) for staged in lot])
                    is_journalled = True
                    self._place_all(lot)
        # At once, since on a full disk the driver needs their room before it can tidy up.
        for staged in lot if not is_journalled else ():
            staged.staging.close()
            with suppress(OSError):
                remove_tree(f"{self._folder}/{staged.intent.staged}")

    def _place_all(self, lot: Sequence[_StagedItem]) -> None:
        overlap.together(self._place, lot)
        # Before anything that was displaced goes, or anything is called done.
        sync_folders_above(self._job.home, (path for staged in lot for path in staged.renamed_paths()))
        overlap.together(self._clear_up, [staged for staged in lot if staged.is_placed])
        self._journal_receipts([staged.receipt for staged in lot if staged.receipt])

    @contextmanager
    def _unless_stopped(self, lot: Sequence[_StagedItem]) -> Iterator[None]:
        try:
            yield
        except FencedError:
            pass  # the run is stopping, and these items stay pending
        except OSError as error:
            self._stop_for(error)
            for staged in lot:
                if staged.is_placed:  # but a power cut could still undo that
                    self._fail(staged.item.path, error, staged.intent.result.files)

    def _journal_receipts(self, receipts: list[Receipt]) -> None:
        # A receipt that is lost costs only reading the item again.
        self._segment.append([journal.encode_frame(Receipts(receipts))], durably=False)

    def _close_staged_files(self) -> None:
        for staged in self._staged:
            staged.staging.close()

    def _place(self, staged: _StagedItem) -> None:
        if not self._can_rename:
            return
        try:
            mover = Mover(self._tree, staged.item, staged.changes, f"{self._folder}/{staged.intent.staged}")
            staged.moved_as_one = mover.move()
            staged.is_placed = True
        except (OSError, PackageError) as error:
            if is_fatal(error):
                self._can_rename = False
            partly = effect_of(self._job.home, staged.intent)[1]
            self._fail(staged.item.path, error, partly.files if partly else ())

    def _clear_up(self, staged: _StagedItem) -> None:
        intent = staged.intent
        if staged.changes.unproven:
            keep_what_is_not_ours(self._job.home, intent, "was a hard link that someone overwrote")
        if staged.changes.sides.tree or staged.changes.sides.has_others:
            remove_tree(f"{self._folder}/{intent.staged}")
            remove_tree(f"{self._folder}/{intent.staged}{ASIDE}")
        self._results[staged.item.path] = intent.result
        try:
            staged.receipt = Receipt(intent.staged, self._conclude(staged.changes, intent.update))
        except (PermissionError, PackageError) as error:
            self._fail(staged.item.path, error, intent.result.files)

    def _conclude(self, changes: ItemChanges, update: RecordUpdate) -> RecordUpdate:
        """Give the files that stay their access, and take everything's numbers now that it is in place."""
        for key, access in changes.accesses.items():
            with suppress(FileNotFoundError, NotADirectoryError):
                set_access(self._job.home, changes.sides.source[key].path, access)
        return replace(update, copies=tuple(with_hints(self._job, copy) for copy in update.copies))

    def _fail(self, path: str, error: Exception, files: tuple[FileRow, ...]) -> None:
        self._results[path] = replace(self._failed(self._results[path], error), files=files)

    def _failed(self, result: Result, error: Exception) -> Result:
        if is_fatal(error):
            self._stop_for(error)
        return not_followed(self._job, result, error)

    def _stop_for(self, error: Exception) -> None:
        self._fatal = self._fatal or f"cannot write to {self._job.home}: {problem_of(error).message}"


def _new_staged_name() -> str:
    return os.urandom(8).hex()


def _placed_by(job: Job, attempt: Attempt) -> dict[str, Result]:
    """The results of those of an attempt's items that it, or an earlier one, has put in place."""
    segments = map(RunFolder(job.home, job.run_id).segment, (*attempt.earlier, attempt.number))
    return dict(results_in(job.home, segments, only=attempt.paths))
