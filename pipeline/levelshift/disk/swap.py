"""Putting a staged file in its target's place without ever losing someone else's upload.

No check before a rename can rule out an upload in the instant between the two. So a swap overwrites
nothing: it exchanges the two names, looks at what it displaced, and puts that back if it is an upload.
"""

import errno
import os
import re
import stat
from contextlib import suppress
from functools import lru_cache
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from levelshift.disk import operations
from levelshift.disk.reading import digest_at, is_open_for_writing
from levelshift.problems import ChangedError, Reason

_devices_that_place_safely: set[int] = set()

PREFIX = ".lvs-"

_STAGED = ".tmp"
_ASIDE = ".old"
_TEMPORARY = re.compile(r"\.lvs-[0-9a-f]{16}\.(?:tmp|old)")


class FileVersion(Struct, frozen=True):
    """One version of a file, wherever it is renamed to.

    A rename changes a file's ctime, so the tests of `catalogue/baseline.py` cannot follow it through a swap.
    The journal stores this, and recovery may read it on a restored copy, where only the content is the same.
    """

    inode: int
    size: int
    mtime_ns: int
    digest: str | None = None
    """The hash of its content. Journals from before 0.3.0 lack it."""

    @classmethod
    def of(cls, status: os.stat_result) -> Self:
        """The version of the file with this status, without its hash."""
        return cls(status.st_ino, status.st_size, status.st_mtime_ns)

    def is_at(self, name: str, folder: int) -> bool:
        """Whether the file of this name has this content. It may be a copy."""
        status = status_of(name, folder)
        if status is None or not stat.S_ISREG(status.st_mode) or status.st_size != self.size:
            return False
        if self.digest is None:
            return status.st_mtime_ns == self.mtime_ns
        try:
            return _digest_once(name, folder, FileVersion.of(status), status.st_ctime_ns) == self.digest
        except FileNotFoundError:
            return False

    def has_numbers_of(self, status: os.stat_result | None) -> bool:
        """Whether that status is of this very file and not of a copy, by its inode number, size and mtime.

        After a restore, and on some file systems, the answer is always no.
        """
        return status is not None and FileVersion.of(status) == replace(self, digest=None)


class Swap(Struct, frozen=True):
    """A target, relative to the catalogue, and the name of the file that is staged beside it.

    The methods take the target's folder as an open descriptor, which follows a package that is moved.
    """

    target: str
    temporary: str
    old: FileVersion
    new: FileVersion

    @property
    def name(self) -> str:
        """The target's name in its folder."""
        return os.path.basename(self.target)

    def folder_path(self, root: str) -> str:
        """Where the target's folder was when the file was staged."""
        return os.path.dirname(os.path.join(root, self.target))

    def apply(self, root: str, folder: int) -> None:
        """Give our file the target's name. What had that name then waits under the temporary one."""
        # By path, so that a package which has been moved is not written.
        path = self.folder_path(root)
        if not operations.exchange(f"{path}/{self.temporary}", f"{path}/{self.name}"):
            self._exchange_in_steps(folder)

    def is_in_place(self, folder: int) -> bool:
        """Whether our file has the target's name."""
        return self.new.has_numbers_of(status_of(self.name, folder)) or self.new.is_at(self.name, folder)

    def is_old_or_new(self, name: str, folder: int) -> bool:
        """Whether the file of this name holds what we read, or what we wrote."""
        return self.old.is_at(name, folder) or self.new.is_at(name, folder)

    def check(self, folder: int) -> None:
        """After `apply`: raise unless we displaced the file that we read, and ours still has the name."""
        if not self.old.is_at(self.temporary, folder) or not self.is_in_place(folder):
            raise modified(self.name)
        displaced, ours = (os.lstat(name, dir_fd=folder) for name in (self.temporary, self.name))
        if operations.ownership_of(displaced) != operations.ownership_of(ours):
            raise modified(self.name)  # its rights were changed in the last instant
        if is_open_for_writing(self.temporary, folder):
            # Whatever that program writes next would go to the file that we are about to remove.
            raise being_written(self.name)

    def take_back(self, folder: int) -> bool:
        """After `apply`: give the name back to what was displaced. False if that is gone."""
        if not self.is_in_place(folder):
            return True  # an upload has replaced our file already
        if status_of(self.temporary, folder) is None:
            return False
        with suppress(ChangedError):  # an upload took the name, which is as good
            self._exchange(folder)
            if not self.new.is_at(self.temporary, folder):
                # We displaced not our file but a second upload, which landed in that instant.
                self._exchange(folder)
        # Until this is durable, a power cut could leave the upload under the name that is removed next.
        operations.sync_open_folders([folder])
        return True

    def is_to_clear(self, folder: int) -> bool:
        """Whether the temporary file is our own or the original. Anything else is left to recovery."""
        has_aside = status_of(aside_of(self.temporary), folder) is not None
        return not has_aside and self.is_old_or_new(self.temporary, folder)

    def mend(self, folder: int) -> None:
        """Finish or undo an exchange in steps that was cut short, so that the target has its name."""
        aside = aside_of(self.temporary)
        if status_of(aside, folder) is None:
            return
        if place(aside, self.name, folder):
            return
        for name in (self.temporary, aside):
            if _are_alike(name, self.name, folder):
                # `place` had linked it, and not yet removed the first name.
                operations.sync_open_folders([folder])
                operations.remove(name, folder)
        if status_of(self.temporary, folder) is None and status_of(aside, folder) is not None:
            operations.rename(aside, self.temporary, folder)

    def _exchange(self, folder: int) -> None:
        if not operations.exchange(self.temporary, self.name, folder):
            self._exchange_in_steps(folder)

    def _exchange_in_steps(self, folder: int) -> None:
        """Exchange the two names in three renames, none of which can overwrite an upload.

        Between the first two the target has no name. If we are killed just then, recovery calls `mend`.
        """
        _check_safe_placing(folder)
        aside = aside_of(self.temporary)
        operations.rename(self.name, aside, folder)
        try:
            # So that no power cut keeps our file's new name and loses this one, which would overwrite.
            operations.sync_open_folders([folder])
            placed = place(self.temporary, self.name, folder)
        except OSError:
            self.mend(folder)
            raise
        if not placed:
            # An upload has taken the name. Had we not moved that file aside, it would have replaced it.
            operations.remove(aside, folder)
            raise modified(self.name)
        operations.rename(aside, self.temporary, folder)
        # `take_back` would use the name `aside` again, which must by then be free for good.
        operations.sync_open_folders([folder])


def place(source: str, target: str, folder: int) -> bool:
    """Rename a file, durably, with a call that cannot overwrite. False if the name is taken."""
    try:
        is_renamed = operations.rename_without_replacing(source, target, folder)
        if not is_renamed:
            operations.link(source, target, folder)
    except FileExistsError:
        return False
    # Before any other name of this swap goes, so that a power cut never leaves the target without one.
    operations.sync_open_folders([folder])
    if not is_renamed:
        operations.remove(source, folder)
    return True


def status_of(name: str, folder: int | None = None) -> os.stat_result | None:
    """A file's status, or None if it is not there. One that we may not see is an error."""
    try:
        return os.lstat(name, dir_fd=folder)
    except (FileNotFoundError, NotADirectoryError):
        return None


def modified(path: str) -> ChangedError:
    """The problem of a package in which someone else changed this file."""
    name = os.path.basename(path)
    return ChangedError(Reason.MODIFIED, f"someone changed {name} meanwhile; their version stands")


def being_written(name: str) -> ChangedError:
    """The problem of a package in which someone has this file open for writing."""
    return ChangedError(Reason.MODIFIED, f"someone is writing {name}; their version stands")


@lru_cache(maxsize=256)
def _digest_once(name: str, folder: int, version: FileVersion, ctime_ns: int) -> str:
    """Hash a file once for each version and ctime, since a swap looks at what it displaced several times."""
    return digest_at(name, folder)


def _are_alike(first: str, second: str, folder: int) -> bool:
    status = status_of(first, folder)
    if status is None or not stat.S_ISREG(status.st_mode):
        return False
    return replace(FileVersion.of(status), digest=digest_at(first, folder)).is_at(second, folder)


def _check_safe_placing(folder: int) -> None:
    """Try `place` on an empty file, before a target is moved aside that it could then not put back."""
    device = os.fstat(folder).st_dev
    if device in _devices_that_place_safely:
        return
    first = new_temporary()
    second = new_temporary()
    os.close(os.open(first, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder))
    try:
        place(first, second, folder)
    except OSError as error:
        if error.errno not in (errno.EPERM, errno.EOPNOTSUPP, errno.ENOSYS):
            raise
        message = "this file system has no hard links, and no rename that spares an upload"
        raise OSError(errno.EIO, message) from error
    finally:
        operations.remove(first, folder)
        operations.remove(second, folder)
    _devices_that_place_safely.add(device)


def new_temporary() -> str:
    """A name under which to stage a file."""
    return f"{PREFIX}{os.urandom(8).hex()}{_STAGED}"


def is_temporary(name: str) -> bool:
    """Whether a name has exactly the form that we generate."""
    return _TEMPORARY.fullmatch(name) is not None


def aside_of(temporary: str) -> str:
    """The name under which a target waits, where the file system cannot exchange it with the staged file."""
    return temporary.removesuffix(_STAGED) + _ASIDE


def is_aside(name: str) -> bool:
    """Whether a temporary file is a target that was moved aside, and so is not of our making."""
    return name.endswith(_ASIDE)
