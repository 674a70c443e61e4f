"""Writing a batch into a tree: stage, sync, note what is ours, rename, sync, clear."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from typing import ClassVar

from msgspec import Struct
from msgspec.structs import replace

from levelshift import overlap
from levelshift.catalogue.baseline import has_same_size_and_mtime, true_cause
from levelshift.catalogue.files import file_at
from levelshift.catalogue.listing import ROOT
from levelshift.destinations.into.access import access_of, lacks_readers, set_access
from levelshift.destinations.into.copying import Copier, StagedFile, check_unchanged
from levelshift.destinations.into.moving import move
from levelshift.destinations.into.planning import Place, until_placed
from levelshift.destinations.into.rows import note_of, result_of, update_of
from levelshift.destinations.into.tree import Tree, not_followed
from levelshift.destinations.lots import Lots
from levelshift.destinations.protocol import Attempt, CommitResult
from levelshift.destinations.staging import Staging, SyncError, is_fatal, sync_staged
from levelshift.disk import operations
from levelshift.disk.operations import ownership_of
from levelshift.disk.paths import at_path, open_folder_fd, parents_of
from levelshift.problems import PackageError
from levelshift.reasons import problem_of, stopping_on_io_error
from levelshift.results import Outcome, Result
from levelshift.stages.plan import Plan
from levelshift.stages.run_setup import RunSetup
from levelshift.state import journal
from levelshift.state.lock import FencedError, FenceWatch, check_admitted, past_the_fence
from levelshift.state.notes import NotesOfLot
from levelshift.state.record import ItemRecord, RecordUpdate
from levelshift.state.runs import RunFolder
from levelshift.state.tree_staging import clear_displaced, staging_folder

_MOST_LISTED_FILES = 10_000
"""A batch holds a row for each file of its items until it ends, however little in them has changed."""


class TreeWriter(Struct, frozen=True):
    """Puts each item in place by one rename, and removes only what its content proves to be ours."""

    needs_lock: ClassVar[bool] = True
    link: bool

    def open(self, setup: RunSetup, attempt: Attempt) -> "_TreeGroup":
        """Begin a batch."""
        check_admitted(setup.home, setup.run_id)
        with stopping_on_io_error(f"cannot write to {setup.home}"):
            return _TreeGroup(setup, attempt, self.link)

    def salvage(self, setup: RunSetup, attempt: Attempt, unreached: Mapping[str, Result]) -> CommitResult:
        """Count a lost batch as unwritten. The next run finds what it did write, and reports that."""
        return CommitResult(list(unreached.values()), untidy=True)


class _StagedItem(Struct):
    """An item whose files are written and verified."""

    place: Place
    files: list[StagedFile]
    note: ItemRecord
    result: Result
    """Once it is in place."""
    staging: Staging
    is_placed: bool = False
    moved_as_one: bool = False


class _TreeGroup:
    def __init__(self, setup: RunSetup, attempt: Attempt, link: bool) -> None:
        self._setup = setup
        self._link = link
        self._results: dict[str, Result] = {}
        self._to_remember: list[Result] = []
        self._updates: list[RecordUpdate] = []
        self._stagings: list[Staging] = []
        self._listed: list[int] = []
        self._fence = FenceWatch(setup.home, setup.run_id)
        self._fatal: str | None = None
        self._is_untidy = attempt.is_retry
        self._folder = staging_folder(setup.home)
        operations.ensure_folder(self._folder, private=True)
        run = RunFolder(setup.home, setup.run_id)
        with ExitStack() as resources:
            self._open_folder = open_folder_fd(self._folder)
            resources.callback(os.close, self._open_folder)
            self._tree = resources.enter_context(closing(Tree(setup)))
            self._segment = resources.enter_context(closing(journal.Segment(run.segment(attempt.number))))
            resources.callback(self._close_staged_files)
            self._lots = resources.enter_context(closing(Lots(self._write)))
            for number in attempt.earlier:
                with journal.after_its_writer(run.segment(number)):
                    pass  # on a cluster, a worker that was given up may still be at these items
            self._resources = resources.pop_all()

    @property
    def is_full(self) -> bool:
        is_large = self._lots.are_enough or sum(self._listed) > _MOST_LISTED_FILES
        return is_large or self._fatal is not None or self._fence.is_closed()

    def add(self, plan: Plan) -> Result:
        if not isinstance(plan, Place):
            self._results[plan.path] = plan.result
            return plan.result
        self._listed.append(len(plan.source) + len(plan.tree))
        try:
            staged = self._stage(plan)
        except Exception as error:
            # An error of the disk stands, whatever has happened to the package meanwhile.
            seen = plan.rewrite.store.seen if plan.rewrite and not is_fatal(error) else {}
            self._fail(plan, true_cause(error, seen))
            return self._results[plan.path]
        # This comes after staging, since an item that is broken off for its memory must leave no result.
        self._results[plan.path] = until_placed(plan.result)
        if plan.right and not staged.result.files:
            self._conclude(staged)
        else:
            self._stagings.append(staged.staging)
            size = sum(file.status.st_size for file in staged.files if not file.is_linked)
            self._lots.add(staged, len(staged.staging.files), size)
        return staged.result

    def finish(self) -> CommitResult:
        self._lots.finish()
        return CommitResult(
            list(self._results.values()),
            fatal=self._fatal,
            untidy=self._is_untidy,
            to_remember=tuple(self._to_remember),
            for_record=self._updates,
        )

    def close(self) -> None:
        self._resources.close()

    def _stage(self, place: Place) -> _StagedItem:
        """Build the item in the staging folder, unless the tree has it right."""
        tree = self._tree
        root = self._setup.root
        name = os.urandom(8).hex()
        staging = Staging()
        try:
            files = place.right or []
            if place.source and not place.right:
                copier = Copier(staging, place.path, f"{self._folder}/{name}")
                files = copier.stage(root, place.source.values(), place.rewrite, link=self._link)
                now = tree.source_files(place.item)
                check_unchanged(root, place.source.values(), now.values(), files, place.rewrite)
            return _StagedItem(
                place, files, note_of(tree, place, files, name), result_of(tree, place, files), staging
            )
        except BaseException:
            staging.close()
            operations.remove_or_leave(f"{self._folder}/{name}")
            raise

    def _write(self, lot: Sequence[_StagedItem]) -> None:
        setup = self._setup
        is_noted = False
        try:
            if not self._fatal:
                sync_staged([staged.staging for staged in lot], self._open_folder)
                with past_the_fence(setup.home, setup.run_id):
                    self._segment.append([journal.encode_frame(NotesOfLot([staged.note for staged in lot]))])
                    is_noted = True
                    overlap.for_each(self._move, lot)
                    # The moves must be durable before what they displaced goes, or any is reported.
                    operations.sync_folders(list(_changed_folders(setup.home, lot)))
                    overlap.for_each(self._conclude, [staged for staged in lot if staged.is_placed])
        except FencedError:
            pass  # the run is stopping, and these items stay pending
        except OSError as error:
            self._fail(lot[0].place, SyncError(error.errno, error.strerror, error.filename))
        # Items that were never journalled are removed at once. On a full disk, the driver needs their room
        # before it can tidy up.
        for staged in lot if not is_noted else ():
            staged.staging.close()
            operations.remove_or_leave(f"{self._folder}/{staged.note.staged}")

    def _move(self, staged: _StagedItem) -> None:
        try:
            if not staged.place.right:
                staged.moved_as_one = move(self._tree, staged.place, f"{self._folder}/{staged.note.staged}")
            staged.is_placed = True
        except (OSError, PackageError) as error:
            self._fail(staged.place, error)

    def _conclude(self, staged: _StagedItem) -> None:
        """Clear what the item displaced, and say that it is done."""
        place = staged.place
        try:
            if not place.right and (place.tree or not staged.moved_as_one):
                clear_displaced(self._setup.home, staged.note)
            files = [self._settled(staged, file) for file in staged.files]
        except (OSError, PackageError) as error:
            self._fail(place, error)
            return
        result = staged.result
        update = update_of(self._tree, place, files)
        self._updates.append(update)
        if closed := next((file for file in files if file.lacks_readers), None):
            failed = result.unwritten(Outcome.FAILED, lacks_readers(closed.source.path))
            result = replace(failed, files=result.files, losses=result.losses)
        elif result.outcome is Outcome.MIGRATED and place.rewrite and place.rewrite.once_written:
            once_written = place.rewrite.once_written
            self._to_remember.append(
                replace(once_written, stamps=result.stamps, package_size=result.package_size)
            )
        self._results[place.path] = result

    def _settled(self, staged: _StagedItem, file: StagedFile) -> StagedFile:
        """A file with its access, and with the numbers that moving it has left."""
        setup = self._setup
        place = staged.place
        path = file.source.path
        is_folder = file.source.is_folder
        has_stayed = is_folder and not (place.right or staged.moved_as_one or place.item.only_documents)
        if has_stayed or self._tree.key(path) in place.to_follow:
            original = access_of(setup.root, file.source)
            now, access = set_access(setup.home, path, original)
            file = replace(file, lacks_readers=original.is_wider_than(access))
        elif place.right or (staged.moved_as_one and not (is_folder or file.is_linked or path == place.path)):
            return file  # nothing has touched it
        else:
            now = at_path(setup.home, path, os.lstat)
            if ownership_of(now) != ownership_of(file.status):
                return file
        # If someone has changed it since, the old numbers make the next run look.
        is_same = is_folder or has_same_size_and_mtime(file.status, now)
        return replace(file, status=now) if is_same else file

    def _fail(self, place: Place, error: Exception) -> None:
        self._is_untidy = True
        if is_fatal(error):
            self._fatal = self._fatal or f"cannot write to {self._setup.home}: {problem_of(error).message}"
        self._results[place.path] = not_followed(self._setup, place.result, error)

    def _close_staged_files(self) -> None:
        for staging in self._stagings:
            staging.close()


def _changed_folders(root: str, lot: Sequence[_StagedItem]) -> Iterator[str]:
    """The folders in which names have come or gone. One may have become a link, which is not followed."""
    folders = {ROOT}
    for staged in lot:
        # What was in a folder that moved as one was synced before it moved.
        inside = (
            () if staged.moved_as_one else (os.fsdecode(content.path) for content in staged.note.contents)
        )
        for path in (staged.place.path, *inside):
            folders.update(parents_of(path))
    real = (file_at(root, folder) for folder in folders)
    return (f"{root}/{folder.path}" for folder in real if folder and folder.is_folder)
