"""Staging: building an item's new files under another name, and reading them back."""

import errno
import os
from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from levelshift.catalogue.baseline import has_same_content, has_same_size_and_rights, is_unchanged
from levelshift.catalogue.files import FOLDER, ListedFile, moved
from levelshift.destinations.into.access import access_of
from levelshift.destinations.staging import Staging, edits_by_file, original_digest, write_edits
from levelshift.disk import operations
from levelshift.disk.access import Access, give_access
from levelshift.disk.operations import ownership_of
from levelshift.disk.paths import at_path, open_folder_fd
from levelshift.disk.reading import digest_of_bytes, digest_of_file, extents, open_to_read, read_at
from levelshift.disk.swap import modified
from levelshift.problems import FailedError, Reason
from levelshift.results import Action, FileRow, Outcome, Result, file_row
from levelshift.stages.plan import Edit, Rewrite

# Linux lets a user link only to files that they own or may write, and a file has a limit of links.
_CANNOT_LINK = (errno.EPERM, errno.EMLINK, errno.EXDEV, errno.EOPNOTSUPP, errno.ENOSYS)
_SMALL_FILE = 16 << 10
"""Such a file must be read for its digest anyway, and has too few blocks for a clone or a hole to matter."""


class StagedFile(Struct, frozen=True, gc=False):
    """A file or folder that is written and verified, but not yet synced."""

    source: ListedFile
    status: os.stat_result
    original: str
    content: str
    sha256: str | None = None
    """Set if it was migrated."""
    is_linked: bool = False
    lacks_readers: bool = False
    """Whether someone may read its original, and not it."""


class Copier:
    """Builds the item at `path` under the name `at`."""

    def __init__(self, staging: Staging, path: str, at: str) -> None:
        self._staging = staging
        self._path = path
        self._at = at

    def stage(
        self, root: str, files: Iterable[ListedFile], rewrite: Rewrite | None, *, link: bool
    ) -> list[StagedFile]:
        """Stage these files and folders, with the plan's edits made. With `link`, the rest are links."""
        edits = edits_by_path(root, rewrite)
        staged = []
        for file in files:
            if file.is_folder:
                staged.append(self._make_folder(root, file))
            elif rewrite and file.path in edits:
                staged.append(self._migrate(root, file, rewrite, edits[file.path]))
            elif file.is_regular and not (link and self._link(root, file)):
                staged.append(self._copy(root, file))
            else:
                staged.append(self._as_link(root, file))
        return staged

    def _link(self, root: str, file: ListedFile) -> bool:
        """Stage a hard link to a file. False where there can be none."""
        try:
            at_path(root, file.path, lambda name, dir_fd: operations.link(name, self._place_of(file), dir_fd))
        except OSError as error:
            if error.errno not in _CANNOT_LINK:
                raise
            return False
        return True

    def _copy(self, root: str, file: ListedFile) -> StagedFile:
        """Stage a regular file as it is."""
        source = at_path(root, file.path, open_to_read)
        try:
            status = os.fstat(source)
            if not has_same_size_and_rights(file.status, status):
                raise modified(file.path)
            fd = self._staging.create(self._place_of(file))
            digest = _copy_bytes(fd, source, status)
            if digest is None:
                if not is_unchanged(status, os.fstat(source)):
                    raise modified(file.path)
                message = f"the copy of {os.path.basename(file.path)} does not read back as its original"
                raise FailedError(Reason.VERIFY_FAILED, message)
            operations.set_mtime(fd, status.st_mtime_ns)
            return with_access(fd, Access.of(source, status), file, digest, digest)
        finally:
            os.close(source)

    def _make_folder(self, root: str, file: ListedFile) -> StagedFile:
        """It gets its access at once, since nobody else can reach it yet."""
        self._staging.make_folder(self._place_of(file))
        fd = open_folder_fd(self._place_of(file))
        try:
            return with_access(fd, access_of(root, file), file, FOLDER, FOLDER)
        finally:
            os.close(fd)

    def _migrate(self, root: str, file: ListedFile, rewrite: Rewrite, edits: list[Edit]) -> StagedFile:
        original = original_digest(rewrite, edits)
        fd = self._staging.create(self._place_of(file))
        sha256, digest = write_edits(fd, rewrite.store, edits)
        return with_access(fd, access_of(root, file), file, original, digest, sha256)

    def _as_link(self, root: str, file: ListedFile) -> StagedFile:
        """A hard link that was just made, or a copy of a symbolic link, and never of what that leads to."""
        target = self._place_of(file)
        if not file.is_regular:
            operations.symlink(file.link_text(root), target)
        staged = ListedFile(os.path.basename(target), os.lstat(target))
        digest = staged.digest(os.path.dirname(target))
        return StagedFile(file, staged.status, digest, digest, is_linked=file.is_regular)

    def _place_of(self, file: ListedFile) -> str:
        return moved(file.path, self._path, self._at)


def with_access(
    fd: int, access: Access, source: ListedFile, original: str, content: str, sha256: str | None = None
) -> StagedFile:
    """Give an open copy the access of its original, as its last change."""
    status, given = give_access(fd, access, source.path)
    return StagedFile(source, status, original, content, sha256, lacks_readers=access.is_wider_than(given))


def edits_by_path(root: str, rewrite: Rewrite | None) -> dict[str, list[Edit]]:
    """The edits to each file of the source."""
    by_file = edits_by_file(rewrite) if rewrite else {}
    return {os.path.normpath(file.removeprefix(f"{root}/")): edits for file, edits in by_file.items()}


def check_unchanged(
    root: str,
    then: Iterable[ListedFile],
    now: Iterable[ListedFile],
    staged: Iterable[StagedFile],
    rewrite: Rewrite | None,
) -> None:
    """Raise ChangedError if the source has changed since it was listed, so that the copy may be mixed."""
    statuses = {file.path: file.status for file in now}
    digests = {copy.source.path: copy.original for copy in staged}
    is_untouched = True
    for file in then:
        status = statuses.pop(file.path, None)
        if status is None or ownership_of(status) != ownership_of(file.status):
            raise modified(file.path)
        if not is_unchanged(file.status, status):
            is_untouched = False
            digest = digests.get(file.path) if file.is_regular else None
            if not (file.is_folder or has_same_content(f"{root}/{file.path}", file.status, status, digest)):
                raise modified(file.path)
    if statuses:
        raise modified(min(statuses))
    # The documents were read between the two listings, and perhaps before they were what was copied.
    if rewrite and not is_untouched:
        rewrite.baseline.check()


def placed_row(package: str | None, path: str, size: int, sha256: str | None) -> FileRow:
    """The row of `files` for a file that is put in place. Only one that is migrated has a SHA-256."""
    return file_row(package, path, Action.WRITTEN if sha256 else Action.COPIED, size, sha256)


def written_result(result: Result, rewrite: Rewrite | None, files: Iterable[FileRow]) -> Result:
    """The result that a package has once its copy is in place."""
    if rewrite:
        result = result.written(Outcome.MIGRATED, rewrite.claim)
    return replace(result, files=tuple(files))


def _copy_bytes(fd: int, source: int, status: os.stat_result) -> str | None:
    """Give a new file the content of another. Returns its digest, or None if it reads back otherwise."""
    if status.st_size <= _SMALL_FILE:
        content = read_at(source, 0, status.st_size)
        operations.write(fd, content)
        return digest_of_bytes(content) if os.pread(fd, len(content) + 1, 0) == content else None
    if not operations.clone(fd, source):
        for start, end in extents(source, status):
            os.lseek(fd, start, os.SEEK_SET)
            operations.copy(fd, source, start, end)
        if os.lseek(fd, 0, os.SEEK_CUR) != status.st_size:  # it ends in a hole
            operations.truncate(fd, status.st_size)
        operations.start_writeback(fd)
    digest = digest_of_file(source)
    return digest if digest_of_file(fd) == digest else None
