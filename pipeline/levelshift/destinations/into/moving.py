"""Moving one staged item into the tree, and what it replaces out of it, without losing anyone's change.

A package moves by one rename. It moves file by file only where its folder must stay: because other packages
or names that we leave alone are in it, or because the file system cannot rename it.
"""

import errno
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from levelshift.catalogue.baseline import is_unchanged
from levelshift.destinations.into.access import make_folder
from levelshift.destinations.into.contents import ListedFile, TreeItem, list_files, moved
from levelshift.destinations.into.intents import ASIDE
from levelshift.destinations.into.planning import ItemChanges
from levelshift.destinations.into.tree import Tree, TreeChangedError
from levelshift.disk import operations
from levelshift.disk.operations import move_without_replacing, remove_if_empty
from levelshift.problems import PackageError


class Mover:
    """Moves one item into the tree.

    `staged` is its path in the staging folder, where what it displaces ends up too.
    """

    def __init__(self, tree: Tree, item: TreeItem, changes: ItemChanges, staged: str) -> None:
        self._tree = tree
        self._job = tree.job
        self._item = item
        self._changes = changes
        self._sides = changes.sides
        self._staged = staged

    def move(self) -> bool:
        """Returns whether one rename did it, so that no folder of the item itself has changed."""
        if self._sides.source:
            make_folder(self._job, os.path.dirname(self._item.path))
        if not self._sides.has_others:
            try:
                self._replace(self._item.path)
                return True
            except OSError as error:
                if error.errno != errno.EXDEV:  # as overlayfs says of a folder in a lower layer
                    raise
        self._move_file_by_file()
        return False

    def _move_file_by_file(self) -> None:
        home = self._job.home
        arriving = {self._tree.key(file.path): file for file in self._changes.arriving}
        for key, file in reversed(self._changes.leaving.items()):
            if file.is_folder:
                remove_if_empty(f"{home}/{file.path}")
            elif key not in arriving or arriving[key].is_folder:
                self._replace(file.path, by_nothing=True)
        # The metadata goes last, so that its claim never vouches for a level that is still to come.
        for file in sorted(arriving.values(), key=_is_metadata):
            if _is_metadata(file):
                operations.sync_folders([os.path.dirname(f"{home}/{file.path}")])
            if file.is_folder:
                make_folder(self._job, file.path)
            else:
                self._replace(file.path)

    def _replace(self, path: str, *, by_nothing: bool = False) -> None:
        key = self._tree.key(path)
        target = f"{self._job.home}/{path}"
        staged = moved(path, self._item.path, self._staged)
        aside = moved(path, self._item.path, self._staged + ASIDE)
        has_new = key in self._sides.source and not by_nothing
        has_old = key in self._sides.tree and os.path.lexists(target)
        # An exchange would leave a name in its old letter case.
        is_respelt = key in self._sides.copies and self._sides.copies[key].path != os.fsencode(path)
        if has_old and has_new and not is_respelt and operations.exchange(staged, target):
            with _undone_on_error(lambda: operations.exchange(staged, target)):
                self._check_displaced(path, staged)
        elif has_old:
            operations.ensure_folder(os.path.dirname(aside))
            operations.rename(target, aside)
            with _undone_on_error(lambda: move_without_replacing(aside, target)):
                self._check_displaced(path, aside)
                if has_new:
                    move_without_replacing(staged, target)
        elif has_new:
            move_without_replacing(staged, target)

    def _check_displaced(self, path: str, displaced: str) -> None:
        """Raise unless what a rename displaced is what we meant to replace.

        No look before the rename can rule out a change in the instant between the two.
        """
        folder, name = os.path.split(displaced)
        for file in list_files(folder, name):
            was = moved(file.path, name, path)
            if not file.is_folder and not self._is_as_it_was(self._tree.key(was), folder, file):
                raise TreeChangedError(was)

    def _is_as_it_was(self, key: str, folder: str, file: ListedFile) -> bool:
        then = self._sides.tree.get(key)
        if then is None or self._sides.has_a_writer(key, f"{folder}/{file.path}"):
            return False
        return is_unchanged(then.status, file.status) or file.digest(folder) == self._changes.digests[key]


@contextmanager
def _undone_on_error(undo: Callable[[], object]) -> Iterator[None]:
    try:
        yield
    except (OSError, PackageError):
        with suppress(FileExistsError):  # what has taken the name stands, and the run's end keeps the other
            undo()
        raise


def _is_metadata(file: ListedFile) -> bool:
    return not file.is_folder and os.path.basename(file.path).lower().startswith("metadata.")
