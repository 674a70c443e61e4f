"""Swapping a group's staged files into place, once their originals are in the journal."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from msgspec import Struct

from levelshift.catalogue.baseline import PackageBaseline
from levelshift.catalogue.store import MIB
from levelshift.disk import operations
from levelshift.disk.swap import Swap, open_folder
from levelshift.problems import PackageError
from levelshift.results import Container, Result
from levelshift.stages.discover import Candidate, FileType, discover_package
from levelshift.stages.job import Job
from levelshift.state.journal import Entry


class StagedPackage(Struct):
    """A package whose new files are written and verified, and how far its swaps have come."""

    entry: Entry
    frame: bytes
    baseline: PackageBaseline
    afterwards: Result | None = None
    applied: list[Swap] = []
    error: Exception | None = None


class Swapper:
    """Swaps a group's files. Each package ends wholly new or wholly old, unless the disk fails under it.

    `note_error` hears of every error, and says whether the disk can still be trusted.
    """

    def __init__(
        self, job: Job, group: Sequence[StagedPackage], note_error: Callable[[Exception], bool]
    ) -> None:
        self.left_temporaries = False
        self._job = job
        self._root = job.root
        self._group = group
        self._note_error = note_error
        self._disk_is_sound = True
        self._folders: dict[str, int] = {}

    def swap(self) -> None:
        """Put every staged file in place. Raises OSError if the swaps may not be durable."""
        # Two rounds with a sync between, so that a package's last file is never ahead of the others.
        for staged in self._group:
            self._apply(staged, staged.entry.files[:-1])
        self._sync()
        for staged in self._group:
            self._apply(staged, staged.entry.files[-1:])
        for staged in self._group:
            self._take_last_look(staged)
        self.clear()
        self._sync()

    def clear(self) -> None:
        """Remove what waits under the temporary names: the originals, or our files if they went unused."""
        swaps = [swap for staged in self._group for swap in staged.entry.files]
        # Removing a large file waits for the disk; a small one is quicker than handing it to a thread.
        large = [swap for swap in swaps if swap.old.size > MIB]
        for swap in large:
            with self._noting_errors():
                self._folder_of(swap)  # opened here, since the threads must not race to
        operations.together(self._clear, large)
        for swap in swaps:
            if swap.old.size <= MIB:
                self._clear(swap)

    def close(self) -> None:
        """Close the packages' folders."""
        while self._folders:
            os.close(self._folders.popitem()[1])

    def _apply(self, staged: StagedPackage, swaps: Sequence[Swap]) -> None:
        if staged.error or not self._disk_is_sound or not swaps:
            return
        with self._noting_errors(staged):
            self._check(staged)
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
                swap.check(folder)
        if staged.error:
            self._take_back(staged)

    def _take_last_look(self, staged: StagedPackage) -> None:
        """Check a package once more, since its swaps cannot be taken back once the originals are cleared."""
        if staged.error or not staged.applied:
            return
        if staged.afterwards:
            # Before the check, which then proves that this is the stamp of our files and not of an upload.
            staged.afterwards = staged.afterwards.with_stamp(self._stamp_of(staged.entry))
        with self._noting_errors(staged):
            self._check(staged)
        if staged.error:
            self._take_back(staged)

    def _stamp_of(self, entry: Entry) -> str | None:
        file_type = FileType.FOLDER if entry.container is Container.FOLDER else FileType.FILE
        stamp = discover_package(self._job, Candidate(entry.path, file_type)).stamp
        return stamp.text if stamp else None

    def _check(self, staged: StagedPackage) -> None:
        """Raise if someone has changed, moved or removed any part of the package since we read it."""
        for swap in staged.applied:
            # Our own file shows whether the package is still where the report will say that it is.
            os.lstat(os.path.join(self._root, swap.target))
            swap.check(self._folder_of(swap))
        staged.baseline.check({os.path.join(self._root, swap.target) for swap in staged.applied})

    def _take_back(self, staged: StagedPackage) -> None:
        """Undo a package's swaps, newest first. The open folders reach it wherever it has been moved."""
        if not self._disk_is_sound:
            return
        with self._noting_errors(staged):
            while staged.applied and staged.applied[-1].take_back(self._folder_of(staged.applied[-1])):
                staged.applied.pop()

    def _clear(self, swap: Swap) -> None:
        is_cleared = False
        with self._noting_errors():
            is_cleared = swap.clear(self._folder_of(swap))
        if not is_cleared:
            self.left_temporaries = True

    def _sync(self) -> None:
        swaps = [swap for staged in self._group for swap in staged.applied]
        operations.sync_open_folders([self._folder_of(swap) for swap in swaps])

    def _folder_of(self, swap: Swap) -> int:
        path = swap.folder_path(self._root)
        if path not in self._folders:
            self._folders[path] = open_folder(path)
        return self._folders[path]

    @contextmanager
    def _noting_errors(self, staged: StagedPackage | None = None) -> Iterator[None]:
        try:
            yield
        except (OSError, PackageError) as error:
            if not self._note_error(error):
                self._disk_is_sound = False
            if staged:
                staged.error = staged.error or error
