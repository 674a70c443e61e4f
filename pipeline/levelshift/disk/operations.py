"""The calls that change a catalogue, its state or its reports. Fault injection replaces these.

Where a call takes `folder`, an open folder, its names are relative to that, wherever it has been moved.
"""

import ctypes
import errno
import fcntl
import os
import re
import stat
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Protocol

from levelshift import overlap
from levelshift.disk import nfs4_acl
from levelshift.disk.paths import at_path, paths_in
from levelshift.log import log

_COPY_BYTES = 1 << 20
_AT_FDCWD = -100
_RENAME_NOREPLACE = 1
_RENAME_EXCHANGE = 2
_SYNC_FILE_RANGE_WRITE = 2
_FICLONE = 0x40049409
_UNSUPPORTED = (errno.EINVAL, errno.ENOSYS, errno.EOPNOTSUPP)
_OWN_ATTRIBUTE = re.compile(r"user\.|system\.(?:posix_acl_|nfs4_acl$|richacl$)")
_libc = ctypes.CDLL(None, use_errno=True)


class Ownership(Protocol):
    """The part of a file's status that says whose it is."""

    @property
    def st_uid(self) -> int: ...

    @property
    def st_gid(self) -> int: ...

    @property
    def st_mode(self) -> int: ...


def create(path: str, mode: int = 0o600) -> int:
    """Open a new file. An existing name is an error."""
    return os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, mode)


def write(fd: int, data: bytes | memoryview) -> None:
    """Write all of `data`."""
    view = memoryview(data)
    while view:
        view = view[os.write(fd, view) :]


def copy(fd: int, source: int, start: int, end: int) -> None:
    """Append a part of another file, or as much of it as there is."""
    try:
        while start < end and (sent := os.sendfile(fd, source, start, end - start)):
            start += sent
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise
    # Some file systems cannot copy inside the kernel, and some say that there is nothing to copy.
    while start < end and (piece := os.pread(source, min(end - start, _COPY_BYTES), start)):
        write(fd, piece)
        start += len(piece)


def clone(fd: int, source: int) -> bool:
    """Share all of another file's blocks, as Btrfs, XFS and ZFS can. False where that cannot be done."""
    try:
        fcntl.ioctl(fd, _FICLONE, source)
    except OSError:
        return False  # each says so in its own way, and a true fault shows again in the copy
    return True


def symlink(text: str, path: str) -> None:
    """Make a symbolic link."""
    os.symlink(text, path)


def truncate(fd: int, size: int) -> None:
    os.ftruncate(fd, size)


def close(fd: int) -> None:
    os.close(fd)


def sync(fd: int) -> None:
    """Make a file durable. Never retry it: after a failure the kernel drops the data and reports success."""
    os.fsync(fd)


def sync_file_system(fd: int) -> None:
    """Make all files and folders durable that share a file system with this one. Never retry it either.

    It fails if any write to that file system has failed since `fd` was opened.
    """
    if _libc.syncfs(fd):
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))


def rename(source: str, target: str, folder: int | None = None) -> None:
    """Rename a file or folder. This overwrites `target`, so that must be a name of our own."""
    os.rename(source, target, src_dir_fd=folder, dst_dir_fd=folder)


def exchange(first: str, second: str, folder: int | None = None) -> bool:
    """Swap two names atomically. False where the file system cannot, as on NFS and SMB."""
    return _renameat2(first, second, folder, _RENAME_EXCHANGE)


def rename_without_replacing(source: str, target: str, folder: int | None = None) -> bool:
    """Rename, or raise FileExistsError. False where the file system cannot, as on NFS."""
    return _renameat2(source, target, folder, _RENAME_NOREPLACE)


def link(source: str, target: str, folder: int | None = None) -> None:
    """Give a file a second name, or raise FileExistsError."""
    os.link(source, target, src_dir_fd=folder, dst_dir_fd=folder, follow_symlinks=False)


def remove(path: str, folder: int | None = None) -> None:
    """Remove a file, if it is there."""
    with suppress(FileNotFoundError):
        os.unlink(path, dir_fd=folder)


def make_folder(path: str) -> None:
    os.mkdir(path, 0o700)


def remove_folder(path: str, folder: int | None = None) -> None:
    os.rmdir(path, dir_fd=folder)


def set_attributes(fd: int, like: Ownership, extended: Mapping[str, bytes]) -> os.stat_result:
    """Give a file this owner, group, mode and extended attributes, read them back, and return its status.

    The owner goes first, since changing it clears set-id bits. The mode goes last, since it may forbid the
    rest.
    """
    status = os.fstat(fd)
    if (status.st_uid, status.st_gid) != (like.st_uid, like.st_gid):
        os.fchown(fd, like.st_uid, like.st_gid)
        status = os.fstat(fd)
    inherited = extended_attributes(fd)
    if inherited or extended:
        _replace_extended_attributes(fd, inherited, extended, like.st_mode)
        status = os.fstat(fd)
    # Only if the ACL has not set it already, since on some servers any change of mode erases the ACL.
    if status.st_mode != like.st_mode:
        os.fchmod(fd, stat.S_IMODE(like.st_mode))
        status = os.fstat(fd)
    is_kept = ownership_of(status) == ownership_of(like)
    if is_kept and (inherited or extended):
        now = extended_attributes(fd)
        is_kept = own_attributes(now, like.st_mode) == own_attributes(extended, like.st_mode)
    if not is_kept:
        raise OSError(errno.EPERM, "the file system did not keep them")
    return status


def ownership_of(file: Ownership) -> tuple[int, int, int]:
    """What a file's status says of who may read it."""
    return file.st_uid, file.st_gid, file.st_mode


def own_attributes(extended: Mapping[str, bytes], mode: int) -> dict[str, bytes]:
    """A file's extended attributes, without those that the file system keeps itself.

    Such are an SELinux label, and the ACL that NFSv4 makes of every file's mode.
    """
    return {
        name: value
        for name, value in extended.items()
        if _OWN_ATTRIBUTE.match(name) and not (name == nfs4_acl.NAME and nfs4_acl.is_only_mode(value, mode))
    }


def _replace_extended_attributes(
    fd: int, inherited: Mapping[str, bytes], extended: Mapping[str, bytes], mode: int
) -> None:
    for name in own_attributes(inherited, mode).keys() - extended.keys():
        if name == nfs4_acl.NAME:  # which cannot be removed
            if nfs4_acl.names_anyone(inherited[name]):
                os.setxattr(fd, name, nfs4_acl.of_mode(mode))
        else:
            os.removexattr(fd, name)
    for name in sorted(extended, reverse=True):  # user.* before an ACL that may forbid writing them
        if inherited.get(name) != extended[name]:
            os.setxattr(fd, name, extended[name])


def set_mtime(fd: int, mtime_ns: int) -> None:
    os.utime(fd, ns=(time.time_ns(), mtime_ns))


def extended_attributes(file: int | str) -> dict[str, bytes]:
    """A file's extended attributes, its ACLs among them."""
    try:
        return {name: os.getxattr(file, name) for name in os.listxattr(file)}
    except OSError as error:
        if error.errno in (errno.EOPNOTSUPP, errno.ENOSYS):
            return {}
        raise


def start_writeback(fd: int) -> None:
    """Start writing a file to the disk, without waiting. Only `sync` makes it durable."""
    _libc.sync_file_range(fd, ctypes.c_int64(0), ctypes.c_int64(0), _SYNC_FILE_RANGE_WRITE)


def sync_files(fds: Collection[int]) -> None:
    """Make the content of these files durable. Syncs that wait together share a commit of the disk."""
    overlap.for_each(start_writeback, fds)  # so that no sync waits for its data alone
    overlap.for_each(sync, fds)


def sync_folders(paths: Collection[str]) -> None:
    """Make the names in these folders durable."""
    overlap.for_each(_sync_folder, sorted(set(paths)))


def sync_open_folders(fds: Collection[int]) -> None:
    """Make the names in these open folders durable, wherever they have been moved since."""
    overlap.for_each(_sync_open_folder, sorted(set(fds)))


def ensure_folder(path: str, *, private: bool = False) -> None:
    """Create a folder of ours like its parent, so that one `sudo` run does not lock the service out.

    A `private` one is for its owner alone, since it holds files whose own folders would have shielded them.
    """
    if os.path.isdir(path):
        return
    parent = os.path.dirname(path)
    ensure_folder(parent)
    try:
        make_folder(path)
    except FileExistsError:
        if not os.path.isdir(path):
            raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), path) from None
        return
    _take_after(path, os.stat(parent), 0o2700 if private else 0o7777)


def create_like_folder(path: str) -> int:
    """Create a file of ours for whoever may use its folder."""
    fd = create(path)
    folder = os.stat(os.path.dirname(path))
    # In a sticky folder, such as /tmp, the right to add files is no right to change those of others.
    open_to_all = folder.st_mode & stat.S_IWOTH and not folder.st_mode & stat.S_ISVTX
    _take_after(fd, folder, 0o666 if open_to_all else 0o664)
    return fd


def open_like_folder(path: str) -> int:
    """Open a file of ours, which another process may be creating at this moment."""
    with suppress(FileNotFoundError):
        return os.open(path, os.O_RDWR | os.O_NOFOLLOW)
    with suppress(FileExistsError):
        return create_like_folder(path)
    return os.open(path, os.O_RDWR | os.O_NOFOLLOW)


def _renameat2(first: str, second: str, folder: int | None, flag: int) -> bool:
    if not hasattr(_libc, "renameat2"):  # musl has it only since 1.2.6
        return False
    at = _AT_FDCWD if folder is None else folder
    if _libc.renameat2(at, os.fsencode(first), at, os.fsencode(second), flag) == 0:
        return True
    code = ctypes.get_errno()
    if code in _UNSUPPORTED:
        return False
    raise OSError(code, os.strerror(code), second)


def _take_after(file: int | str, folder: os.stat_result, mask: int) -> None:
    """Give a file its folder's owner and group, and those of its rights that `mask` allows, if we may."""
    # Only root may give a file away, and some shares have no owners or modes at all.
    with suppress(OSError):
        os.chown(file, folder.st_uid if os.geteuid() == 0 else -1, folder.st_gid)
    # Who may only pass through the folder, as readers do through the state, gets nothing in it.
    for read, everything in ((stat.S_IRGRP, stat.S_IRWXG), (stat.S_IROTH, stat.S_IRWXO)):
        if not folder.st_mode & read:
            mask &= ~everything
    with suppress(OSError):
        os.chmod(file, (folder.st_mode | 0o700) & mask)


def _sync_folder(path: str) -> None:
    try:
        fd = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    except (FileNotFoundError, NotADirectoryError):
        return  # someone removed the package, and with it whatever there was to keep
    try:
        _sync_open_folder(fd)
    finally:
        os.close(fd)


def _sync_open_folder(fd: int) -> None:
    try:
        sync(fd)
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
        log.warning("this file system cannot sync folders; a power cut may undo recent renames")


def move_without_replacing(source: str, target: str) -> None:
    """Rename a file or folder, or raise FileExistsError."""
    if rename_without_replacing(source, target):
        return
    if not stat.S_ISDIR(os.lstat(source).st_mode):
        link(source, target)
        remove(source)
        return
    try:
        rename(source, target)  # a folder can replace only an empty folder
    except OSError as error:
        if error.errno in (errno.ENOTEMPTY, errno.ENOTDIR):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), target) from None
        raise


def remove_or_leave(path: str) -> None:
    """Remove a file or folder of ours, to any depth, and follow no link.

    What cannot go yet is left for a later run. NFS and SMB keep a file for as long as anyone reads it.
    """
    root, name = os.path.split(path)
    folders = []
    waiting = [name]
    for each in waiting:  # which grows meanwhile
        with suppress(OSError):
            mode = at_path(root, each, os.lstat).st_mode
            if not stat.S_ISDIR(mode):
                at_path(root, each, lambda name, dir_fd: remove(name, dir_fd))
                continue
            folders.append(each)
            unlock_folder(f"{root}/{each}", mode)
            waiting += [child for child, _ in paths_in(root, each)]
    for folder in reversed(folders):
        with suppress(OSError):
            at_path(root, folder, lambda name, dir_fd: remove_folder(name, dir_fd))


def unlock_folder(path: str, mode: int) -> None:
    """Give a folder the rights that its owner needs to move it, and to change what is in it."""
    if stat.S_ISDIR(mode) and ~mode & stat.S_IRWXU and os.geteuid() != 0:
        with suppress(OSError):
            os.chmod(path, stat.S_IMODE(mode) | stat.S_IRWXU)


def remove_if_empty(path: str) -> None:
    """Remove a folder, unless something is in it."""
    try:
        remove_folder(path)
    except OSError as error:
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST, errno.ENOENT, errno.ENOTDIR):
            raise
