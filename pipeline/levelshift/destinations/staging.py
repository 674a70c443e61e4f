"""Staging: writing a package's new files under temporary names, and reading them back."""

import errno
import os
import resource
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from msgspec.structs import replace

from levelshift.allowance import already_reserved
from levelshift.catalogue.baseline import is_unchanged
from levelshift.catalogue.store import Archive, Store, file_of
from levelshift.catalogue.tar import Tar
from levelshift.catalogue.zip import Zip
from levelshift.disk import operations
from levelshift.disk.access import NOT_PERMITTED
from levelshift.disk.file_systems import can_be_synced_whole
from levelshift.disk.reading import digest_of_bytes, digest_of_file, open_to_read, read_at, sha256_and_digest
from levelshift.disk.swap import FileVersion, Swap, modified, new_temporary
from levelshift.overlap import MOST_THREADS
from levelshift.problems import DamagedError, FailedError, Reason
from levelshift.stages.plan import Edit, Rewrite

_OPEN_FILES = 16
_MANY_FILES = 100
_FATAL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO)


class SyncError(OSError):
    """Something written may not be on the disk, and syncing again would prove nothing."""


class Staging:
    """One package's new files and folders, until they are synced."""

    def __init__(self) -> None:
        self.files: list[int] = []
        self.folders: list[str] = []
        self._most_files = min(_OPEN_FILES, share_of_open_files(8 * MOST_THREADS))

    def create(self, path: str) -> int:
        """Create a file, which stays open until it is synced."""
        if len(self.files) >= self._most_files:
            _sync_files([self])
        self.files.append(operations.create(path))
        return self.files[-1]

    def make_folder(self, path: str) -> None:
        operations.make_folder(path)
        self.folders.append(path)

    def close(self) -> None:
        """Close what was not synced."""
        while self.files:
            with suppress(OSError):
                operations.close(self.files.pop())


def share_of_open_files(parts: int) -> int:
    """Staged files stay open until they are synced: those of two lots, and of each package in hand."""
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0] // parts


def sync_staged(stagings: Sequence[Staging], folder: int | None = None) -> None:
    """Make all that these have made durable. That costs a third of what it would one package at a time.

    If all of it lies beneath one `folder`, which was opened before any of it was written, one call may do.
    """
    # That call also waits for what other programs have written, so it pays only for many files.
    is_many = sum(len(staging.files) for staging in stagings) >= _MANY_FILES
    if folder is not None and is_many and can_be_synced_whole(folder):
        operations.sync_file_system(folder)
        for staging in stagings:
            staging.close()
    else:
        _sync_files(stagings)
        operations.sync_folders([path for staging in stagings for path in staging.folders])


def stage_beside(staging: Staging, root: str, rewrite: Rewrite) -> list[tuple[Swap, str]]:
    """Write and verify the files that replace a package's, each beside its target. Each has its hash."""
    created = []
    swaps = []
    try:
        for target, edits in edits_by_file(rewrite).items():
            temporary = f"{os.path.dirname(target)}/{new_temporary()}"
            fd = _create_beside(staging, temporary)
            created.append(temporary)
            old = rewrite.store.seen[target]
            old_digest = original_digest(rewrite, edits)
            sha256, new_digest = write_edits(fd, rewrite.store, edits)
            with keeping_attributes(target, old):
                attributes = operations.extended_attributes(target)
                status = operations.set_attributes(fd, old, attributes)
            rewrite.baseline.attributes[os.path.normpath(target)] = attributes
            swap = Swap(
                os.path.relpath(target, root),
                os.path.basename(temporary),
                replace(FileVersion.of(old), digest=old_digest),
                replace(FileVersion.of(status), digest=new_digest),
            )
            swaps.append((swap, sha256))
    except BaseException:
        for temporary in created:
            with suppress(OSError):  # the driver clears what stays
                operations.remove(temporary)
        raise
    return swaps


def is_fatal(error: Exception) -> bool:
    """Whether an error in writing is the disk's and not one package's, so that the run must stop."""
    return isinstance(error, SyncError) or (isinstance(error, OSError) and error.errno in _FATAL)


def edits_by_file(rewrite: Rewrite) -> dict[str, list[Edit]]:
    """The files that a plan replaces, in the order of writing. An archive has all of the edits."""
    files: dict[str, list[Edit]] = {}
    for edit in rewrite.edits:
        files.setdefault(file_of(rewrite.store, edit.name), []).append(edit)
    return files


def original_digest(rewrite: Rewrite, edits: Sequence[Edit]) -> str:
    """The hash of the file that these edits replace, as it was read. The plan's baseline keeps it."""
    store = rewrite.store
    path = os.path.normpath(file_of(store, edits[0].name))
    digests = rewrite.baseline.digests
    if isinstance(store, Zip | Tar) and path not in digests:
        fd = open_to_read(path)
        try:
            digest = digest_of_file(fd)
            # It is hashed only now. If its times have moved, its entries must show that it is what was read.
            is_as_read = is_unchanged(store.seen[store.path], os.fstat(fd))
            if not is_as_read and not _holds(fd, store, {edit.name: edit.old for edit in edits}):
                raise modified(path)
        finally:
            os.close(fd)
        digests[path] = digest
    return digests[path]


def write_edits(fd: int, store: Store, edits: Sequence[Edit]) -> tuple[str, str]:
    """Write and verify the new version of one file. Returns its SHA-256, and its digest."""
    first = edits[0]
    if isinstance(store, Zip | Tar):
        _write_archive(fd, store, edits)
        hashes = sha256_and_digest(fd)
    else:
        _write_document(fd, first)
        hashes = first.new_sha256, digest_of_bytes(first.new)
    if first.mtime_ns is not None:
        operations.set_mtime(fd, first.mtime_ns)
    return hashes


@contextmanager
def keeping_attributes(target: str, old: os.stat_result) -> Iterator[None]:
    """Turn a want of rights into `attributes_not_kept`, since the new file would not be like the old."""
    try:
        yield
    except OSError as error:
        if error.errno not in NOT_PERMITTED:
            raise
        raise FailedError(
            Reason.ATTRIBUTES_NOT_KEPT,
            f"{os.path.basename(target)}: user {os.geteuid()} cannot keep its owner "
            f"({old.st_uid}:{old.st_gid}), mode and extended attributes: {error.strerror}",
        ) from None


def _create_beside(staging: Staging, temporary: str) -> int:
    try:
        return staging.create(temporary)
    except PermissionError as error:
        error.filename = os.path.dirname(temporary)  # which is what the operator must mend
        raise


def _sync_files(stagings: Sequence[Staging]) -> None:
    try:
        operations.sync_files([fd for staging in stagings for fd in staging.files])
        for staging in stagings:
            while staging.files:
                operations.close(staging.files.pop())  # NFS reports a failed write only here
    except OSError as error:
        raise SyncError(error.errno, error.strerror) from error


def _write_document(fd: int, edit: Edit) -> None:
    operations.write(fd, edit.new)
    if read_at(fd, 0, len(edit.new) + 1) != edit.new:
        raise FailedError(Reason.VERIFY_FAILED, f"{edit.name} does not read back as it was written")


def _write_archive(fd: int, archive: Archive, edits: Sequence[Edit]) -> None:
    documents = {edit.name: edit.new for edit in edits}
    archive.check()
    archive.rewrite(documents, fd)
    operations.start_writeback(fd)
    try:
        if not _holds(fd, archive, documents):
            raise FailedError(Reason.VERIFY_FAILED, "the rewritten archive holds other content")
    except (DamagedError, KeyError) as error:
        raise FailedError(Reason.VERIFY_FAILED, f"the rewritten archive is not sound: {error}") from error


def _holds(fd: int, archive: Archive, documents: Mapping[str, bytes]) -> bool:
    """Whether a file has these documents, and for the rest the entries of `archive`."""

    def other_entries(of: Archive) -> list[object]:
        """The entries to compare. One of the documents counts only by its place among them."""
        return [entry.name if entry.name in documents else entry for entry in of.fingerprints()]

    expected = other_entries(archive)
    with already_reserved():
        copy = archive.reopen(fd, documents)
        if other_entries(copy) != expected:
            return False
        return all(copy.read(name, len(content)) == content for name, content in documents.items())
