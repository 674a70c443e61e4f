"""Reading files that other programs use at the same time, and hashing their content."""

import errno
import fcntl
import hashlib
import os
import signal
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress

from xxhash import xxh3_128

from levelshift.disk.file_systems import is_local, is_nfs_or_smb

CHUNK = 256 << 10

_ZEROS = bytes(CHUNK)
_BLOCK = 512
_TO_READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
_SECONDS_PER_TRY = 0.01
_LEASE_SECONDS = 60.0
"""How long to wait for a lease. By default the kernel takes one away after 45 seconds."""


def open_to_read(path: str, dir_fd: int | None = None) -> int:
    """Open a file without following a link or waiting on a pipe.

    A file server may hold a lease on it. The first try asks for that back, and the later ones wait for it.
    """
    waited = 0.0
    while True:
        try:
            return os.open(path, _TO_READ, dir_fd=dir_fd)
        except BlockingIOError:
            if waited > _LEASE_SECONDS:
                raise
            time.sleep(_SECONDS_PER_TRY)
            waited += _SECONDS_PER_TRY


def read_at(fd: int, offset: int, size: int) -> bytes:
    """Read `size` bytes at an offset, or as many as there are."""
    data = os.pread(fd, size, offset)
    while len(data) < size and (more := os.pread(fd, size - len(data), offset + len(data))):
        data += more
    return data


def extents(fd: int, status: os.stat_result) -> Iterator[tuple[int, int]]:
    """The start and end of each part of a file that is no hole."""
    size = status.st_size
    if status.st_blocks * _BLOCK >= size:
        yield 0, size
        return
    end = 0
    while end < size:
        try:
            start = os.lseek(fd, end, os.SEEK_DATA)
        except OSError as error:
            if error.errno == errno.ENXIO:  # the rest is a hole
                return
            raise
        end = os.lseek(fd, start, os.SEEK_HOLE)
        yield start, end


def digest_of_file(fd: int) -> str:
    """A hash of a file's content. Holes are not read, and hash like the zeros that they stand for."""
    status = os.fstat(fd)
    size = status.st_size
    if size <= CHUNK:
        return digest_of_bytes(read_at(fd, 0, size))
    offsets = {at for start, end in extents(fd, status) for at in range(start - start % CHUNK, end, CHUNK)}
    return _digest(size, ((at, read_at(fd, at, min(CHUNK, size - at))) for at in sorted(offsets)))


def sha256_and_digest(fd: int) -> tuple[str, str]:
    """A file's SHA-256, and the same as `digest_of_file`, from one reading."""
    size = os.fstat(fd).st_size
    sha256 = hashlib.sha256()

    def chunks() -> Iterator[tuple[int, bytes]]:
        for at in range(0, size, CHUNK):
            chunk = read_at(fd, at, min(CHUNK, size - at))
            sha256.update(chunk)
            yield at, chunk

    digest = _digest(size, chunks())
    return sha256.hexdigest(), digest


def digest_of_bytes(content: bytes) -> str:
    """The hash of a file that would hold these bytes."""
    size = len(content)
    if size <= CHUNK:
        return _digest(size, [(0, content)])
    return _digest(size, ((at, content[at : at + CHUNK]) for at in range(0, size, CHUNK)))


def sha256_at(path: str) -> str | None:
    """None if the file cannot be read."""
    with suppress(OSError), open(open_to_read(path), "rb") as file:
        return sha256_and_digest(file.fileno())[0]
    return None


def digest_at(path: str, dir_fd: int | None = None) -> str:
    """The hash of the file with this name."""
    fd = open_to_read(path, dir_fd)
    try:
        return digest_of_file(fd)
    finally:
        os.close(fd)


def _digest(size: int, chunks: Iterable[tuple[int, bytes]]) -> str:
    digest = xxh3_128(size.to_bytes(8))
    for at, chunk in chunks:
        if not _ZEROS.startswith(chunk):
            digest.update(at.to_bytes(8))
            digest.update(chunk)
    return digest.hexdigest()


def is_open_for_writing(name: str, folder: int | None = None) -> bool | None:
    """Whether a program has the file open for writing, as an uploader does. None where we cannot tell.

    The kernel refuses a read lease on such a file, so this asks for one.
    """
    try:
        fd = open_to_read(name, folder)
    except OSError:
        return None
    try:
        # A broken lease sends SIGIO, which kills. SIGURG is ignored.
        fcntl.fcntl(fd, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        return False if is_local(fd) else None
    except BlockingIOError:
        return None if is_nfs_or_smb(fd) else True  # those refuse a lease for reasons of their own
    except OSError:  # only the file's owner may ask, and root with CAP_LEASE
        return None
    finally:
        os.close(fd)  # which ends the lease
