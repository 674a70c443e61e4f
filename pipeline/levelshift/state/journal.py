"""Segments of the undo journal: one checksummed frame per package. See docs/reference/journal.md.

The driver reads segments too, so nothing here holds an original in memory unless it is asked for.
"""

import fcntl
import hashlib
import io
import os
import struct
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any, Self, TypeVar, cast

import zstandard
from msgspec import Struct, convert
from msgspec.structs import asdict, replace
from zlib_ng.zlib_ng import crc32

from levelshift.allowance import reserve_memory
from levelshift.catalogue.store import is_loose
from levelshift.disk import operations
from levelshift.disk.reading import CHUNK, read_at
from levelshift.disk.swap import Swap, is_temporary, status_of
from levelshift.errors import RunError
from levelshift.problems import Problem
from levelshift.results import Card, Container, PackageRow, Result
from levelshift.state.folder import decode_line, encode_line, local, portable

VERSION = 1
SUFFIX = ".journal"

_Entry = TypeVar("_Entry", bound=Struct)

# A skippable zstd frame of 24 bytes, so that `zstd -d` reads a whole segment.
_MARKER = b"\x5a\x2a\x4d\x18\x18\x00\x00\x00LVSJ"
_FIELDS = struct.Struct("<12sIQI")
_CRC = struct.Struct("<I")
_HEADER_BYTES = _FIELDS.size + _CRC.size


class Original(Struct, frozen=True):
    """A replaced document. Its bytes follow the entry."""

    name: str
    size: int
    mtime_ns: int | None
    """The time that a rollback gives the file, if any."""
    old_sha256: str
    new_sha256: str


class Entry(Struct, frozen=True):
    """An intent to change one package. Only the documents' hashes say what happened."""

    path: str
    container: Container
    documents: tuple[Original, ...]
    files: tuple[Swap, ...]
    result: Result

    def __post_init__(self) -> None:
        # The journal lies in the catalogue, so it must not be able to point outside it.
        if not self.documents or not all(is_temporary(swap.temporary) for swap in self.files):
            raise ValueError("no documents, or a temporary file that is not ours")
        names = [self.path]
        names += [document.name for document in self.documents]
        names += [swap.target for swap in self.files]
        if any(name.startswith("/") or ".." in name.split("/") or "\0" in name for name in names):
            raise ValueError("a path leaves the catalogue")


class _JournalledRow(PackageRow, frozen=True):
    """A result as an entry stores it: the report's row, and what recovery must know besides."""

    is_package: bool = True

    @classmethod
    def of(cls, result: Result) -> Self:
        return cls(**asdict(result.row()), is_package=result.is_package)

    def result(self) -> Result:
        card = None
        if self.min_generation is not None:
            card = Card(self.level_id, self.title, self.authors, self.level_version, self.min_generation)
        return Result(
            path=self.path,
            path_bytes=self.path_bytes,
            kind=self.kind,
            container=self.container,
            card=card,
            claim_after=self.min_generation_after,
            partition=self.preflight,
            outcome=self.outcome,
            problem=Problem(self.reason, self.message or "") if self.reason else None,
            notes=self.notes,
            seconds=self.seconds,
            domains=self.domains,
            losses=self.losses,
            files=self.files,
            is_package=self.is_package,
            package_size=self.size,
        )


class Position(Struct, frozen=True):
    """Where an entry is."""

    segment: str
    offset: int


class Frame(Struct, frozen=True):
    """An entry, and where it is."""

    position: Position
    entry: Entry


class Damage(Struct, frozen=True):
    """A part of a segment that should hold entries, and cannot be read."""

    message: str


def digest(content: bytes) -> str:
    """A document's hash, as an entry has it."""
    return hashlib.sha256(content).hexdigest()


def encode_frame(entry: Struct, originals: Sequence[bytes] = ()) -> bytes:
    """An entry and its original documents, ready to be appended."""
    if isinstance(entry, Entry):
        entry = _respelt(entry, portable)
    keys = asdict(entry)
    if "result" in keys:
        keys["result"] = _JournalledRow.of(keys["result"])
    body = zstandard.ZstdCompressor(write_checksum=True).compress(b"".join([encode_line(keys), *originals]))
    fields = _FIELDS.pack(_MARKER, VERSION, len(body), crc32(body))
    return fields + _CRC.pack(crc32(fields)) + body


def read_segment(path: str, closed_length: int = 0) -> Iterator[Frame | Damage]:
    """Every readable entry, and the damage between them.

    `closed_length` is how much of the segment its run saw to be whole. Past that, a fault with no whole
    frame after it is a torn write, which never took effect.
    """
    name = "/".join(path.split("/")[-2:])
    if status_of(path) is None:
        yield Damage(f"{name} is missing")
        return
    whole = 0
    with open(path, "rb", buffering=0) as file:
        for start, end in _frames(file.fileno(), path):
            if start > whole:
                yield Damage(f"{name}: bytes {whole} to {start} are unreadable")
            whole = end
            try:
                entry = _parse(_body(file, start), Entry)
            except (ValueError, zstandard.ZstdError) as error:
                yield Damage(f"{name}: the entry at byte {start} is not valid: {error}")
            else:
                yield Frame(Position(path, start), entry)
    if whole < closed_length:
        yield Damage(f"{name}: bytes {whole} to {closed_length} are unreadable")


def entries_in(path: str, shape: type[_Entry]) -> Iterator[_Entry]:
    """The readable entries of a segment that its batch may not have got as far as creating."""
    with suppress(FileNotFoundError), open(path, "rb", buffering=0) as file:
        for start, _ in _frames(file.fileno(), path):
            with suppress(ValueError, zstandard.ZstdError):
                yield _parse(_body(file, start), shape)


def kept_entries_in(path: str, shape: type[_Entry]) -> Sequence[_Entry]:
    """The same, kept for a while: each package of a lost batch is retried alone, and asks for them again."""
    status = status_of(path)
    if status is None or not status.st_size:
        return ()
    return _entries_once(path, cast(Any, shape), status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=4)
def _entries_once(path: str, shape: Any, size: int, mtime_ns: int) -> list[Any]:
    return list(entries_in(path, shape))


def whole_length(path: str) -> int:
    """Where a segment's last whole frame ends."""
    with open(path, "rb", buffering=0) as file:
        return max((end for _, end in _frames(file.fileno(), path)), default=0)


def read_entry(position: Position) -> Entry:
    """One entry that `read_segment` found."""
    with open(position.segment, "rb", buffering=0) as file:
        return _parse(_body(file, position.offset), Entry)


def read_originals(position: Position) -> list[bytes]:
    """The original documents of that entry, in its order. Their hashes are the caller's to check."""
    with open(position.segment, "rb", buffering=0) as file:
        body = _body(file, position.offset)
        sizes = [document.size for document in _parse(body, Entry).documents]
        reserve_memory(sum(sizes))
        return list(map(body.read, sizes))


def newer_journal(path: str, version: int) -> RunError:
    """The error for undo data that a later levelshift wrote."""
    return RunError(f"{path} has journal version {version}, and this levelshift reads {VERSION}; update it")


class Segment:
    """One batch's segment, open for writing.

    A cluster may run a batch twice. The second attempt waits for the first, and then goes on from it.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        self.resumed = False
        try:
            self._fd = operations.create_like_folder(path)
        except FileExistsError:
            self._fd = os.open(path, os.O_RDWR | os.O_NOFOLLOW)
            self.resumed = True
        fcntl.flock(self._fd, fcntl.LOCK_EX)  # only a worker waits here, and --timeout ends that

    def append(self, frames: Sequence[bytes], *, durably: bool = True) -> None:
        """Add entries after any that are there."""
        if self.resumed:
            self._drop_torn_frame()
        operations.write(self._fd, b"".join(frames))
        if durably:
            operations.sync(self._fd)
            operations.sync_folders([os.path.dirname(self.path)])

    def close(self) -> None:
        """Let the next attempt in."""
        os.close(self._fd)

    def _drop_torn_frame(self) -> None:
        """Cut a torn frame off the end, since with a whole frame after it, it would look like damage."""
        length = whole_length(self.path)
        if os.fstat(self._fd).st_size > length:
            operations.truncate(self._fd, length)
        os.lseek(self._fd, length, os.SEEK_SET)


@contextmanager
def after_its_writer(path: str) -> Iterator[None]:
    """Wait until nobody writes this segment, and keep it so meanwhile. Only a worker may wait so."""
    try:
        fd = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
    except FileNotFoundError:
        yield
        return
    try:
        fcntl.flock(fd, fcntl.LOCK_SH)
        yield
    finally:
        os.close(fd)


def _frames(fd: int, path: str) -> Iterator[tuple[int, int]]:
    """The start and end of each frame whose checksums hold. After a fault, the marker finds the next."""
    size = os.fstat(fd).st_size
    at = 0
    while at + _HEADER_BYTES <= size:
        end = _end_of_frame(fd, at, size, path)
        if end is None:
            at = _next_marker(fd, at + 1, size)
        else:
            yield at, end
            at = end


def _end_of_frame(fd: int, at: int, size: int, path: str) -> int | None:
    header = read_at(fd, at, _HEADER_BYTES)
    if len(header) < _HEADER_BYTES:
        return None
    marker, version, length, body_crc = _FIELDS.unpack_from(header)
    if marker != _MARKER or header[_FIELDS.size :] != _CRC.pack(crc32(header[: _FIELDS.size])):
        return None
    if version > VERSION:
        raise newer_journal(path, version)
    end: int = at + _HEADER_BYTES + length
    if end > size:
        return None
    crc = 0
    for start in range(at + _HEADER_BYTES, end, CHUNK):
        crc = crc32(read_at(fd, start, min(CHUNK, end - start)), crc)
    return end if crc == body_crc else None


def _next_marker(fd: int, at: int, size: int) -> int:
    for start in range(at, size, CHUNK):
        # The pieces overlap, so that a marker across two of them is found.
        found = read_at(fd, start, CHUNK + len(_MARKER)).find(_MARKER)
        if found >= 0:
            return start + found
    return size


def _body(file: io.FileIO, offset: int) -> io.BufferedReader:
    """The unpacked body of the frame at `offset`, as a stream."""
    file.seek(offset + _HEADER_BYTES)
    unpacker = zstandard.ZstdDecompressor().stream_reader(file, read_size=8192, closefd=False)
    return io.BufferedReader(unpacker)


def _parse(body: io.BufferedReader, shape: type[_Entry]) -> _Entry:
    line = body.readline()
    reserve_memory(len(line))
    keys = decode_line(line, dict[str, Any])
    if "result" in keys and "result" in shape.__struct_fields__:
        keys["result"] = convert(keys["result"], _JournalledRow).result()
    entry = convert(keys, shape)
    return cast(_Entry, _respelt(entry, local)) if isinstance(entry, Entry) else entry


def _respelt(entry: Entry, spell: Callable[[str], str]) -> Entry:
    """The same entry, with each path on the disk spelt another way. Names in an archive have only one."""
    if sys.getfilesystemencoding() == "utf-8":
        return entry
    files = tuple(replace(swap, target=spell(swap.target)) for swap in entry.files)
    documents = entry.documents
    if is_loose(entry.container):
        documents = tuple(replace(document, name=spell(document.name)) for document in documents)
    return replace(entry, path=spell(entry.path), files=files, documents=documents)
