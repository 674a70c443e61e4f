"""Whether another program has a file open for writing, as an uploader does in mid-upload."""

import ctypes
import fcntl
import os
import signal

from levelshift.disk.reading import open_to_read

# NFS, SMB 1 and SMB 2 refuse a lease for reasons of their own, so there a refusal says nothing.
_NETWORK_FILE_SYSTEMS = (0x6969, 0xFF534D42, 0xFE534D42)

_libc = ctypes.CDLL(None)


def is_open_for_writing(name: str, folder: int | None = None) -> bool:
    """Whether a program has the file open for writing, as an uploader does. False where we cannot tell.

    The kernel refuses a read lease on such a file, so this asks for one.
    """
    try:
        fd = open_to_read(name, folder)
    except OSError:
        return False
    try:
        # A broken lease sends SIGIO, which kills. SIGURG is ignored.
        fcntl.fcntl(fd, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except BlockingIOError:
        return _file_system_of(fd) not in _NETWORK_FILE_SYSTEMS
    except OSError:
        return False
    finally:
        os.close(fd)  # which ends the lease
    return False


def _file_system_of(fd: int) -> int:
    """`f_type`, the first member of `struct statfs`. Python has no call for it."""
    statfs = (ctypes.c_ulong * 64)()
    _libc.fstatfs(fd, statfs)
    return int(statfs[0]) & 0xFFFFFFFF
