"""Staging: building an item's new files under another name, and reading them back."""

import errno
import os
from collections.abc import Collection, Iterable
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from levelshift.catalogue.baseline import is_unchanged
from levelshift.catalogue.store import is_loose
from levelshift.destinations.into.access import access_of, set_access
from levelshift.destinations.into.contents import ListedFile, at_path, moved
from levelshift.destinations.staging import Staging, edits_by_file, write_edits
from levelshift.disk import operations
from levelshift.disk.access import Access, give_access
from levelshift.disk.reading import digest_of_bytes, digest_of_file, extents, open_to_read, read_at
from levelshift.disk.swap import modified
from levelshift.problems import FailedError, Reason
from levelshift.results import Action, FileRow, Outcome, Result, file_row
from levelshift.stages.plan import Edit, Rewrite

# Linux lets a user link only to files that they own or may write, and a file has a limit of links.
_CANNOT_LINK = (errno.EPERM, errno.EMLINK, errno.EXDEV, errno.EOPNOTSUPP, errno.ENOSYS)
_SMALL_FILE = 16 << 10
"""Such a file must be read for its digest anyway, and has too few blocks for a clone or a hole to matter."""


class StagedFile(Struct, frozen=True):
    """A file that is written and verified, but not yet synced."""

    source: ListedFile
    status: os.stat_result
    original: str
    content: str
    sha256: str | None = None
    """Set if it was migrated."""
    is_linked: bool = False

    def row(self, package: str | None, path: str) -> FileRow:
        action = Action.WRITTEN if self.sha256 else Action.COPIED
        return file_row(package, path, action, self.status.st_size, self.sha256)


class Copier:
    """Builds the item at `path` under the name `at`."""

    def __init__(self, staging: Staging, path: str, at: str) -> None:
        self._staging = staging
        self._path = path
        self._at = at

    def make_folders(self, root: str, files: Iterable[ListedFile]) -> None:
        """Make the folders among these, with their access. Nobody else can reach them yet."""
        for file in files:
            if file.is_folder:
                folder = self._place_of(file)
                self._staging.make_folder(folder)
                set_access(*os.path.split(folder), access_of(root, file))

    def stage(
        self, root: str, files: Iterable[ListedFile], rewrite: Rewrite | None, *, link: bool
    ) -> list[StagedFile]:
        """Stage these files of the source, with the plan's edits made.

        With `link`, the others are hard links.
        """
        edits = edits_by_path(root, rewrite)
        return [
            self._migrate(root, file, rewrite, edits[file.path])
            if rewrite and file.path in edits
            else self.copy(root, file, link=link)
            for file in files
            if not file.is_folder
        ]

    def copy(self, root: str, file: ListedFile, *, link: bool) -> StagedFile:
        """Stage one file as it is. A symbolic link is copied itself, and never what it leads to."""
        target = self._place_of(file)
        is_linked = False
        if not file.is_regular:
            operations.symlink(file.link_text(root), target)
        elif not (is_linked := link and at_path(root, file.path, partial(_try_link, target))):
            source = at_path(root, file.path, open_to_read)
            try:
                return self._copy_content(file, source, target)
            finally:
                os.close(source)
        staged = ListedFile(os.path.basename(target), os.lstat(target))
        digest = staged.digest(os.path.dirname(target))
        return StagedFile(file, staged.status, digest, digest, is_linked=is_linked)

    def _copy_content(self, file: ListedFile, source: int, target: str) -> StagedFile:
        status = os.fstat(source)
        if not is_unchanged(file.status, status):
            raise modified(file.path)
        fd = self._staging.create(target)
        digest = _copy_bytes(fd, source, status)
        if digest_of_file(fd) != digest:
            if not is_unchanged(status, os.fstat(source)):
                raise modified(file.path)
            message = f"the copy of {os.path.basename(file.path)} does not read back as its original"
            raise FailedError(Reason.VERIFY_FAILED, message)
        operations.set_mtime(fd, status.st_mtime_ns)
        return StagedFile(file, give_access(fd, Access.of(source, status), file.path), digest, digest)

    def _migrate(self, root: str, file: ListedFile, rewrite: Rewrite, edits: list[Edit]) -> StagedFile:
        fd = self._staging.create(self._place_of(file))
        sha256, digest = write_edits(fd, rewrite.store, edits)
        status = give_access(fd, access_of(root, file), file.path)
        is_document = is_loose(rewrite.store.container)
        original = digest_of_bytes(edits[0].old) if is_document else file.digest(root)
        return StagedFile(file, status, original, digest, sha256)

    def _place_of(self, file: ListedFile) -> str:
        return moved(file.path, self._path, self._at)


def edits_by_path(root: str, rewrite: Rewrite | None) -> dict[str, list[Edit]]:
    """The edits to each file of the source."""
    by_file = edits_by_file(rewrite) if rewrite else {}
    return {os.path.relpath(file, root): edits for file, edits in by_file.items()}


def check_unchanged(
    then: Collection[ListedFile], now: Collection[ListedFile], rewrite: Rewrite | None
) -> None:
    """Raise ChangedError if the source has changed since it was listed, so that the copy may be mixed."""
    statuses = {file.path: file.status for file in now}
    for file in then:
        status = statuses.pop(file.path, None)
        if status is None or not (file.is_folder or is_unchanged(file.status, status)):
            raise modified(file.path)
    if statuses:
        raise modified(min(statuses))
    if rewrite:
        rewrite.baseline.check()


def written_result(result: Result, rewrite: Rewrite | None, files: Iterable[FileRow]) -> Result:
    """The result that a package has once its copy is in place."""
    if rewrite:
        result = result.written(Outcome.MIGRATED, rewrite.claim)
    return replace(result, files=tuple(files))


def _copy_bytes(fd: int, source: int, status: os.stat_result) -> str:
    """Give a new file the content of another, and return the digest of that other."""
    if status.st_size <= _SMALL_FILE:
        content = read_at(source, 0, status.st_size)
        operations.write(fd, content)
        return digest_of_bytes(content)
    if not operations.clone(fd, source):
        for start, end in extents(source, status):
            os.lseek(fd, start, os.SEEK_SET)
            operations.copy(fd, source, start, end)
        if os.lseek(fd, 0, os.SEEK_CUR) != status.st_size:  # it ends in a hole
            operations.truncate(fd, status.st_size)
        operations.start_writeback(fd)
    return digest_of_file(source)


def _try_link(target: str, name: str, dir_fd: int | None) -> bool:
    try:
        operations.link(name, target, dir_fd)
    except OSError as error:
        if error.errno not in _CANNOT_LINK:
            raise
        return False
    return True
