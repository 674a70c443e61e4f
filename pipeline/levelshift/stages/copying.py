"""Staging a copy: a package or file of the source, built whole under another name, with its change made."""

import errno
import os
import stat
from collections.abc import Mapping, Sequence

from msgspec import Struct

from levelshift.catalogue.contents import Contents, folder_beneath, list_contents, within
from levelshift.disk import operations
from levelshift.disk.reading import CHUNK, open_to_read, read_at
from levelshift.disk.swap import Stamp, modified, open_folder
from levelshift.disk.trees import take_attributes
from levelshift.errors import FailedError, Reason
from levelshift.results import Action, FileRow, file_row
from levelshift.stages.plan import Change, Edit
from levelshift.stages.staging import Staging, edits_by_file, write_edits

# Linux lets a user link only to files that they own or may write, and a file has a limit of links.
_CANNOT_LINK = (errno.EPERM, errno.EMLINK, errno.EXDEV, errno.EOPNOTSUPP)


class StagedCopy(Struct, frozen=True):
    """A copy that is written and verified, but not yet synced."""

    files: tuple[FileRow, ...]
    folders: tuple[str, ...]
    """Those to sync."""
    linked: frozenset[str]
    source: str
    """The original's digest, now that any links to it are made."""


class Copier:
    """Builds copies of what is in `root`. With `link`, a file that does not change is a hard link."""

    def __init__(self, root: str, staging: Staging, *, link: bool) -> None:
        self._root = root
        self._staging = staging
        self._link = link

    def stage(
        self, path: str, source: Contents, change: Change | None, package: str | None, at: str
    ) -> StagedCopy:
        """Build `path` under the name `at`. Raises ChangedError if the source changes meanwhile."""
        edits = self._edits(change)
        for name in source.folders:
            operations.make_folder(within(at, name))
        files = []
        linked = set()
        for name, status in source.files.items():
            original = within(path, name)
            target = within(at, name)
            if change and original in edits:
                files.append(self._write(original, target, change, edits.pop(original), package))
                continue
            if self._copy(original, status, target):
                linked.add(name)
            files.append(file_row(package, original, Action.COPIED, status.st_size))
        for name, status in source.folders.items():
            self._give_attributes(within(path, name), status, within(at, name))
        now = list_contents(self._root, path)
        if edits or now.as_placed() != source.as_placed():
            raise modified(path)
        if change:
            change.as_read.check()
        folders = tuple(within(at, name) for name in source.folders)
        return StagedCopy(tuple(files), folders, frozenset(linked), now.as_source())

    def _edits(self, change: Change | None) -> dict[str, list[Edit]]:
        by_file: Mapping[str, list[Edit]] = edits_by_file(change) if change else {}
        return {os.path.relpath(file, self._root): edits for file, edits in by_file.items()}

    def _write(
        self, original: str, target: str, change: Change, edits: Sequence[Edit], package: str | None
    ) -> FileRow:
        fd = self._staging.create(target)
        sha256 = write_edits(fd, change.store, edits)
        full = os.path.normpath(f"{self._root}/{original}")
        take_attributes(fd, change.as_read.files[full], operations.extended_attributes(full))
        return file_row(package, original, Action.WRITTEN, os.fstat(fd).st_size, sha256)

    def _copy(self, original: str, status: os.stat_result, target: str) -> bool:
        """True if the copy is a hard link."""
        parent, name = os.path.split(original)
        with folder_beneath(self._root, parent) as folder:
            if stat.S_ISLNK(status.st_mode):
                # The link itself, never what it leads to.
                operations.symlink(os.readlink(name, dir_fd=folder), target)
                return False
            if self._link and _try_link(name, target, folder):
                return True
            source = open_to_read(name, folder)
        try:
            if Stamp.of(os.fstat(source)) != Stamp.of(status):
                raise modified(original)
            fd = self._staging.create(target)
            if not operations.clone(fd, source):
                operations.copy(fd, source, 0, status.st_size)
                operations.start_writeback(fd)
                _verify(fd, source, original)
            operations.set_mtime(fd, status.st_mtime_ns)
            take_attributes(fd, status, operations.extended_attributes(source))
        finally:
            os.close(source)
        return False

    def _give_attributes(self, original: str, status: os.stat_result, target: str) -> None:
        fd = open_folder(target)
        try:
            take_attributes(fd, status, operations.extended_attributes(f"{self._root}/{original}"))
        finally:
            os.close(fd)


def make_folders(source: str, root: str, relative: str) -> None:
    """Make a folder of the source, and those above it, in the other tree. Raises at a link or a file."""
    names = [name for name in relative.split("/") if name]
    for count in range(len(names) + 1):
        path = os.path.join(root, *names[:count])
        if count and os.path.islink(path):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), path)
        if os.path.isdir(path):
            continue
        original = os.path.join(source, *names[:count])
        status = os.stat(original)
        try:
            operations.make_folder(path)
        except FileExistsError:
            if os.path.islink(path) or not os.path.isdir(path):
                raise
            continue  # another worker has just made it
        fd = open_folder(path)
        try:
            take_attributes(fd, status, operations.extended_attributes(original))
        finally:
            os.close(fd)


def _try_link(name: str, target: str, folder: int) -> bool:
    try:
        operations.link(name, target, folder)
    except OSError as error:
        if error.errno not in _CANNOT_LINK:
            raise
        return False
    return True


def _verify(fd: int, source: int, original: str) -> None:
    size = os.fstat(source).st_size
    for at in range(0, size + 1, CHUNK):
        if read_at(fd, at, CHUNK) != read_at(source, at, CHUNK):
            message = f"the copy of {os.path.basename(original)} does not read back as its original"
            raise FailedError(Reason.VERIFY_FAILED, message)
