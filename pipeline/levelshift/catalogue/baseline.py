"""Whether someone has changed a file during this run, since we looked at it.

The status that the file had then is still in memory, so these functions compare two statuses. `is_unchanged`
is the test, and the others are its weaker forms. `PackageBaseline` applies it to a whole package.

`stamps.py` tells whether something has changed since an earlier run. `FileVersion`, in `disk/swap.py`, knows
a file again after it has been renamed.
"""

import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Self

from msgspec import Struct

from levelshift.catalogue.listing import list_folder, list_library
from levelshift.catalogue.store import FolderStore, Store
from levelshift.disk.operations import extended_attributes, ownership_of
from levelshift.disk.reading import digest_at
from levelshift.disk.swap import modified
from levelshift.problems import ChangedError, Reason


class PackageBaseline(Struct, frozen=True):
    """A package as it was read: the status of its files and, for a folder, which documents it had."""

    files: Mapping[str, os.stat_result]
    digests: dict[str, str] = {}
    """The hash of what was read of each. An archive gets its own once it is staged."""
    folder: str | None = None
    documents: frozenset[str] = frozenset()
    with_library: bool = False
    attributes: dict[str, dict[str, bytes]] = {}
    """The extended attributes of the files that are to be replaced, as their replacements got them."""

    @classmethod
    def of(cls, store: Store) -> Self:
        """What a store has read so far, by the paths that a swap uses."""
        files = {os.path.normpath(path): status for path, status in store.seen.items()}
        digests = store.digests if isinstance(store, FolderStore) else {}
        return cls(files, {os.path.normpath(path): digest for path, digest in digests.items()})

    def check(self, replaced: Collection[str] = ()) -> None:
        """Raise ChangedError unless the package is still the same, apart from the files that we replaced."""
        for path, then in self.files.items():
            if path not in replaced:
                self._check_file(path, then)
        if self.folder is not None:
            self._check_documents(self.folder)

    def _check_file(self, path: str, then: os.stat_result) -> None:
        try:
            now = os.lstat(path)
        except (FileNotFoundError, NotADirectoryError):
            message = f"{os.path.basename(path)} was moved or removed meanwhile"
            raise ChangedError(Reason.REMOVED, message) from None
        if not is_unchanged(then, now) and not has_same_content(path, then, now, self.digests.get(path)):
            raise modified(path)
        may_have_another_acl = now.st_ctime_ns != then.st_ctime_ns and path in self.attributes
        if may_have_another_acl and extended_attributes(path) != self.attributes[path]:
            raise modified(path)

    def _check_documents(self, folder: str) -> None:
        """Raise ChangedError if the folder has gained or lost a document.

        A level.json that arrives beside level.blob changes no file that we read, and yet the game prefers it.
        """
        now = set(list_folder(folder).documents)
        if self.with_library:
            now.update(list_library(folder).documents)
        if different := now ^ self.documents:
            raise modified(min(different))


def true_cause(problem: Exception, files: Mapping[str, os.stat_result]) -> Exception:
    """The problem to report: a ChangedError if one of the files has changed, or else `problem`.

    A file that someone is replacing can look damaged, and the package is then merely `changed`.
    """
    with suppress(OSError):
        try:
            PackageBaseline(files).check()
        except ChangedError as change:
            return change
    return problem


def is_unchanged(then: os.stat_result, now: os.stat_result) -> bool:
    """Whether a file's status shows that nobody has written to it, replaced it or changed its rights.

    It reads nothing. It can say no of a file that nobody has touched, which `has_same_content` then decides.
    """
    if now.st_mtime_ns != then.st_mtime_ns or not has_same_size_and_rights(then, now):
        return False
    if now.st_ctime_ns == then.st_ctime_ns:
        return True  # the inode numbers may differ, since some file systems make them up anew at any time
    # Making or replacing one hard link changes the ctime of the file's other names, but not its bytes.
    is_hard_linked = then.st_nlink > 1 or now.st_nlink > 1
    return is_hard_linked and now.st_ino == then.st_ino


def has_same_content(path: str, then: os.stat_result, now: os.stat_result, digest: str | None) -> bool:
    """Whether a file still has the bytes and the rights that it had. This one reads it.

    It is for a file that has failed `is_unchanged`, since on SMB the times can move with nobody's doing.
    """
    return digest is not None and has_same_size_and_rights(then, now) and digest_at(path) == digest


def has_same_size_and_rights(then: os.stat_result, now: os.stat_result) -> bool:
    """The part of `is_unchanged` that leaves out the times. A file that fails it has certainly changed."""
    return now.st_size == then.st_size and ownership_of(now) == ownership_of(then)


def has_same_size_and_mtime(then: os.stat_result, now: os.stat_result) -> bool:
    """The part of `is_unchanged` that still holds after we ourselves renamed a file or changed its rights."""
    return now.st_size == then.st_size and now.st_mtime_ns == then.st_mtime_ns
