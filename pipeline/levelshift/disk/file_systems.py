"""What can be relied on in the file system that a file lies on."""

import ctypes
import os
import re
from contextlib import suppress

_EXT4 = 0xEF53
_XFS = 0x58465342
_BTRFS = 0x9123683E
_TMPFS = 0x1021994
_ZFS = 0x2FC12FC1
_F2FS = 0xF2F52010
_BCACHEFS = 0xCA451A4E
_OVERLAYFS = 0x794C7630
_NFS = 0x6969
_SMB_1 = 0xFF534D42
_SMB_2 = 0xFE534D42

_ESCAPE = re.compile(rb"\\([0-7]{3})")
_libc = ctypes.CDLL(None)


def is_local(fd: int) -> bool:
    """Whether this kernel sees every program that has the file open."""
    return _kind_of(fd) in (_EXT4, _XFS, _BTRFS, _TMPFS, _ZFS, _F2FS, _BCACHEFS, _OVERLAYFS)


def is_nfs_or_smb(fd: int) -> bool:
    return _kind_of(fd) in (_NFS, _SMB_1, _SMB_2)


def can_be_synced_whole(fd: int) -> bool:
    """Whether `syncfs` is as good as syncing each file. Before Linux 5.8 it did not report a failed write."""
    linux = [int(number) for number in re.findall(r"\d+", os.uname().release)[:2]]
    return linux >= [5, 8] and _kind_of(fd) in (_EXT4, _XFS, _BTRFS, _TMPFS)


def mounts_beneath(root: str) -> set[str]:
    """The paths, relative to a folder, at which something is mounted."""
    start = os.fsencode(f"{root}/")
    mounts = set()
    with suppress(FileNotFoundError), open("/proc/self/mountinfo", "rb") as table:
        for line in table:
            path = _ESCAPE.sub(lambda octal: bytes([int(octal[1], 8)]), line.split(b" ")[4])
            if path.startswith(start):
                mounts.add(os.fsdecode(path.removeprefix(start)))
    return mounts


def _kind_of(fd: int) -> int:
    """`f_type`, the first member of `struct statfs`. Python has no call for it."""
    statfs = (ctypes.c_ulong * 64)()
    _libc.fstatfs(fd, statfs)
    return int(statfs[0]) & 0xFFFFFFFF
