"""Swapping a lot's staged files into place, once their originals are in the journal."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from msgspec import Struct

from levelshift import overlap
from levelshift.catalogue.baseline import PackageBaseline
from levelshift.catalogue.stamps import PackageStamp
from levelshift.destinations.staging import Staging, is_fatal
from levelshift.disk import operations
from levelshift.disk.paths import open_folder_fd
from levelshift.disk.swap import Swap
from levelshift.problems import PackageError, Reason
from levelshift.reasons import problem_of
from levelshift.results import Container, Result
from levelshift.stages.discover import Candidate, FileType, discover_package
from levelshift.stages.preflight import with_stamps
from levelshift.stages.run_setup import RunSetup
from levelshift.state.displaced import discard
from levelshift.state.journal import Entry

CANNOT_WRITE = "cannot write to the catalogue"


class StagedPackage(Struct):
    """A package whose new files are written and verified, and how far its swaps have come."""

    entry: Entry
    frame: bytes
    staging: Staging
    baseline: PackageBaseline
    once_written: Result | None = None
    applied: list[Swap] = []
    error: Exception | None = None
    unsynced: OSError | None = None
    """Set if the swaps of its lot may not be durable."""


class DiskErrors(Struct):
    """What the errors of a group's packages mean for the run."""

    is_untidy: bool
    """Whether temporary files may be left."""
    fatal: str | None = None
    """Set once an error is the disk's and not one package's. No other lot is begun after that."""
    can_rename: bool = True
    """False once a swap has met such an error. One in staging must not leave a lot half swapped."""

    def note(self, error: Exception) -> None:
        # This is noted first, because `problem_of` breaks a package off if it ran out of memory among others.
        if isinstance(error, MemoryError):
            self.is_untidy = True
        problem = problem_of(error)
        # A package that was moved took its temporary files along.
        if problem.reason in (Reason.IO_ERROR, Reason.DISK_FULL, Reason.REMOVED, Reason.OVER_LIMIT):
            self.is_untidy = True
        if is_fatal(error):
            self.fatal = self.fatal or f"{CANNOT_WRITE}: {problem.message}"


class Swapper:
    """Swaps one package's files. It ends wholly new or wholly old, unless the disk fails under it."""

    def __init__(self, setup: RunSetup, staged: StagedPackage, errors: DiskErrors) -> None:
        self._setup = setup
        self._root = setup.root
        self._staged = staged
        self._errors = errors
        self._folders: dict[str, int] = {}

    def swap_all_but_the_last(self) -> None:
        if others := self._staged.entry.files[:-1]:
            self._try(lambda: self._apply(others))

    def swap_the_last(self) -> None:
        """Finish the package, or undo it."""
        self._try(lambda: self._apply(self._staged.entry.files[-1:]))
        self.clear()

    def changed_folders(self) -> list[int]:
        """The open folders in which a file of ours is in place."""
        return [self._folder_of(swap) for swap in self._staged.applied]

    def clear(self) -> None:
        """Remove what waits under the temporary names: the originals, or our files if they went unused."""
        for swap in self._staged.entry.files:
            is_cleared = False
            try:
                folder = self._folder_of(swap)
                if swap.is_to_clear(folder):
                    discard(self._root, swap, swap.temporary, folder, swap.old.digest)
                    is_cleared = True
            except (OSError, PackageError) as error:
                self._errors.note(error)
            if not is_cleared:
                self._errors.is_untidy = True

    def close(self) -> None:
        """Close the package's folders."""
        while self._folders:
            os.close(self._folders.popitem()[1])

    def _try(self, step: Callable[[], None]) -> None:
        """Take a step, unless something has gone wrong. If this one does, undo all."""
        if self._staged.error or not self._errors.can_rename:
            return
        with self._noting_errors():
            step()
        if self._staged.error and self._errors.can_rename:
            with self._noting_errors():
                self._take_back()

    def _apply(self, swaps: Sequence[Swap]) -> None:
        staged = self._staged
        self._check()
        for swap in swaps:
            folder = self._folder_of(swap)
            try:
                swap.apply(self._root, folder)
            except OSError:
                # An exchange in steps can fail after the step that counts.
                if swap.is_in_place(folder):
                    staged.applied.append(swap)
                raise
            staged.applied.append(swap)
            if swap is staged.entry.files[-1]:
                self._take_last_look()
            else:
                swap.check(folder)

    def _take_last_look(self) -> None:
        """Check all of it once more, since the swaps cannot be taken back once the originals are cleared."""
        staged = self._staged
        if staged.once_written:
            # Before the check, which then proves that this is the stamp of our files and not of an upload.
            staged.once_written = with_stamps(
                staged.once_written, self._stamp_of(staged.entry), is_checked=True
            )
        self._check()

    def _stamp_of(self, entry: Entry) -> PackageStamp | None:
        file_type = FileType.FOLDER if entry.container is Container.FOLDER else FileType.FILE
        return discover_package(self._setup, Candidate(entry.path, file_type)).stamp

    def _check(self) -> None:
        """Raise if someone has changed, moved or removed any part of the package since we read it."""
        applied = self._staged.applied
        for swap in applied:
            # Our own file shows whether the package is still where the report will say that it is.
            os.lstat(os.path.join(self._root, swap.target))
            swap.check(self._folder_of(swap))
        self._staged.baseline.check({os.path.join(self._root, swap.target) for swap in applied})

    def _take_back(self) -> None:
        """Undo the swaps, newest first. The open folders reach the package wherever it has been moved."""
        applied = self._staged.applied
        while applied and applied[-1].take_back(self._folder_of(applied[-1])):
            applied.pop()

    def _folder_of(self, swap: Swap) -> int:
        path = swap.folder_path(self._root)
        if path not in self._folders:
            self._folders[path] = open_folder_fd(path)
        return self._folders[path]

    @contextmanager
    def _noting_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, PackageError) as error:
            self._errors.note(error)
            if is_fatal(error):
                self._errors.can_rename = False
            self._staged.error = self._staged.error or error


def swap_all(swappers: Sequence[Swapper]) -> None:
    """Put every staged file in place. Raises OSError if the swaps may not be durable.

    Each package's calls keep their order, and no guarantee depends on the order between packages.
    """
    # Two rounds with a sync between, so that a package's last file is never ahead of the others.
    overlap.for_each(Swapper.swap_all_but_the_last, swappers)
    _sync(swappers)
    overlap.for_each(Swapper.swap_the_last, swappers)
    _sync(swappers)


def clear_all(swappers: Sequence[Swapper]) -> None:
    """Remove the staged files of packages that are not to be swapped after all."""
    overlap.for_each(Swapper.clear, swappers)


def _sync(swappers: Sequence[Swapper]) -> None:
    operations.sync_open_folders([folder for swapper in swappers for folder in swapper.changed_folders()])
