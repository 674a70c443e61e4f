"""The files of one package: the protocol, the limits, the rules for names, and the store of a folder."""

import errno
import os
import re
import stat
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Protocol

from msgspec import Struct

from levelshift.allowance import reserve_memory
from levelshift.disk.reading import CHUNK, digest_of_bytes, open_to_read, read_at
from levelshift.problems import DamagedError, LockedError, Reason
from levelshift.results import Container

MIB = 1 << 20

_LONGEST_NAME = 200


class ArchiveLimits(Struct, frozen=True):
    """The most that the game unpacks from one archive."""

    entries: int
    entry_bytes: int
    total_bytes: int

    def check(self, name: str, size: int, entries: int, total: int) -> None:
        """Raise if an entry of this size, the count of entries or their total size is too much."""
        if entries > self.entries:
            raise DamagedError(Reason.OVER_LIMIT, f"more than the game's limit of {self.entries:,} entries")
        if size > self.entry_bytes:
            raise too_large(self.entry_bytes).in_document(name)
        if total > self.total_bytes:
            message = f"unpacks to more than the game's limit of {self.total_bytes // MIB:,} MiB"
            raise DamagedError(Reason.OVER_LIMIT, message)


PACKAGE_LIMITS = ArchiveLimits(4096, 512 * MIB, 1024 * MIB)
PROFILE_LIMITS = ArchiveLimits(262_144, 65_536 * MIB, 65_536 * MIB)


class Store(Protocol):
    """The files of one package."""

    container: Container
    path: str
    seen: dict[str, os.stat_result]
    """Each file on disk that was read, as it was then."""

    @property
    def names(self) -> Sequence[str]: ...

    def read(self, name: str, limit: int) -> bytes:
        """Read one file whole. Raises if it has more than `limit` bytes."""

    def stream(self, names: Collection[str]) -> Iterator[tuple[str, Iterator[bytes]]]:
        """Yield those of these files that are there, in pieces. Read each to its end before the next."""

    def check(self) -> None:
        """Read the whole container, and raise unless every checksum holds."""

    def close(self) -> None: ...


class EntryFingerprint(Struct, frozen=True):
    """What shows that an archive's entry came through a rewrite unchanged."""

    name: str
    header: bytes
    size: int
    checksum: int


class Archive(Store, Protocol):
    """A package in one file."""

    limits: ArchiveLimits

    def fingerprints(self) -> list[EntryFingerprint]:
        """Check the archive, and return the fingerprint of every entry in order."""

    def rewrite(self, documents: Mapping[str, bytes], fd: int) -> None:
        """Write this archive with some entries replaced, and all others as they are."""

    def reopen(self, fd: int, documents: Mapping[str, bytes]) -> "Archive":
        """Read back what `rewrite` wrote."""


def is_loose(container: Container) -> bool:
    """Whether a package's documents are files of their own, and not entries of an archive."""
    return container in (Container.FOLDER, Container.FILE)


def file_of(store: Store, name: str) -> str:
    """The file on the disk that holds a document: its own, or its archive."""
    if is_loose(store.container):
        return f"{store.path}/{name}"
    return store.path


def open_regular(path: str) -> tuple[int, os.stat_result]:
    """Open a file without following a link or waiting on a pipe."""
    try:
        fd = open_to_read(path)
    except OSError as error:
        if error.errno == errno.ELOOP:
            raise not_regular(link=True) from None
        raise
    status = os.fstat(fd)
    if not stat.S_ISREG(status.st_mode):
        os.close(fd)
        raise not_regular(link=False)
    return fd, status


def not_regular(*, link: bool) -> DamagedError:
    if link:
        return DamagedError(Reason.SYMBOLIC_LINK, "a symbolic link, which is never followed")
    return DamagedError(Reason.NOT_A_FILE, "a pipe, socket or device, not a regular file")


def encrypted() -> LockedError:
    return LockedError(Reason.ENCRYPTED, "encrypted with OpenPGP")


def too_large(limit: int, *, once_migrated: bool = False) -> DamagedError:
    when = "once migrated: " if once_migrated else ""
    return DamagedError(Reason.OVER_LIMIT, f"{when}larger than the limit of {limit // MIB:,} MiB")


def bad_archive(cause: str) -> DamagedError:
    return DamagedError(Reason.BAD_ARCHIVE, f"the archive is corrupt: {cause}")


def unsafe_entry(name: str, cause: str) -> DamagedError:
    return DamagedError(Reason.UNSAFE_ENTRY, f"the entry '{name[:200]}' {cause}")


def entry_name(raw: bytes) -> str:
    """Decode an entry's name. Bytes that are not UTF-8 are kept, as in a path."""
    return raw.removeprefix(b"./").decode(errors="surrogateescape")


# In Shift JIS the second byte of a character can be a backslash; a byte that is not UTF-8 precedes it.
_UNSAFE = re.compile(r"(?:^|/)\.{0,2}(?:/|\Z)|^.:|(?<![\udc80-\udcff])\\|[\x00-\x1f\x7f]")


def check_name(name: str, earlier: set[str]) -> None:
    """Raise if an entry's name is unsafe or among the `earlier` ones, and add it to those.

    The game refuses a whole archive for one such name.
    """
    if _UNSAFE.search(name):
        raise unsafe_entry(name, "is absolute, or has '..', a backslash or a control character in its name")
    if name in earlier:
        raise unsafe_entry(name, "is in the archive twice")
    earlier.add(name)


def short_entry_name(name: str) -> str:
    """Cut an entry's name to fit a message. An archive can give an entry a name of a megabyte."""
    if len(name) <= _LONGEST_NAME:
        return name
    return name[:_LONGEST_NAME] + "…"


class FolderStore:
    """A folder's documents, or with the container `file`, one document that is a package of its own."""

    def __init__(self, path: str, names: Sequence[str], container: Container = Container.FOLDER) -> None:
        self.container = container
        self.path = path
        self.names = names
        self.seen: dict[str, os.stat_result] = {}
        self.digests: dict[str, str] = {}

    def read(self, name: str, limit: int) -> bytes:
        """Read a whole document, and remember the status and the hash of its file."""
        path = f"{self.path}/{name}"
        fd, status = open_regular(path)
        try:
            self.seen.setdefault(path, status)
            if status.st_size > limit:
                raise too_large(limit)
            reserve_memory(status.st_size)
            content = read_at(fd, 0, status.st_size)
            self.digests.setdefault(path, digest_of_bytes(content))
            return content
        finally:
            os.close(fd)

    def stream(self, names: Collection[str]) -> Iterator[tuple[str, Iterator[bytes]]]:
        """Yield some documents' content in bounded pieces."""
        return ((name, _pieces(f"{self.path}/{name}")) for name in self.names if name in names)

    def check(self) -> None:
        """Do nothing, since loose files have no checksums."""

    def close(self) -> None:
        """Do nothing, since no file stays open."""


def _pieces(path: str) -> Iterator[bytes]:
    fd, _ = open_regular(path)
    with open(fd, "rb", buffering=0) as file:
        while piece := file.read(CHUNK):
            yield piece
