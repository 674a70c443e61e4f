"""Compressed tar archives. They are read front to back, so the caller says what to keep and when to stop."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial

from msgspec import Struct
from zlib_ng import zlib_ng

from levelshift.allowance import reserve_memory
from levelshift.catalogue.compression import GzipUnpacker, Packer, Unpacker, ZstdUnpacker
from levelshift.catalogue.store import (
    MIB,
    PACKAGE_LIMITS,
    EntryFingerprint,
    bad_archive,
    check_name,
    short_entry_name,
    too_large,
)
from levelshift.catalogue.tar_format import (
    BLOCK,
    RECORD,
    TarHeader,
    check_extensions,
    is_header,
    padded,
    read_header,
    resize,
)
from levelshift.disk import operations
from levelshift.disk.reading import CHUNK
from levelshift.problems import DamagedError, Reason
from levelshift.results import Container

_UNPACKERS: dict[Container, type[Unpacker]] = {
    Container.TAR_GZ: GzipUnpacker,
    Container.TAR_ZST: ZstdUnpacker,
}
_MAX_OVERHEAD = 32 * MIB
"""The most that all headers may take together, and likewise the padding after the tar's end."""
_TOLERATED_GROWTH = 1.03
"""A rewrite that comes out larger than this is tried again at a higher level of compression."""


class TarScan(Struct, frozen=True):
    """What to take from the one pass that opens a tar."""

    keep: Callable[[str], int]
    """The most bytes of an entry worth holding in memory: 0 for media."""
    enough: Callable[[str, bytes], bool] = lambda name, content: False
    """Whether to stop after this kept entry."""
    undoing: bool = False
    """Take headers that the game refuses: 0.1.0 upgraded such archives, and that must stay undoable."""


class Tar:
    """An open tar.gz or tar.zst. It owns the descriptor."""

    limits = PACKAGE_LIMITS

    def __init__(
        self, path: str, fd: int, status: os.stat_result, container: Container, scan: TarScan
    ) -> None:
        self.container = container
        self.path = path
        self.seen = {path: status}
        self.names: list[str] = []
        self._fd = fd
        self._undoing = scan.undoing
        self._entries: list[tuple[TarHeader, int]] = []
        """Each header, with the checksum of its content."""
        self._kept: dict[str, bytes] = {}
        stream = self._open_stream()
        self.complete = self._scan(stream, scan)
        # A stream that was left halfway would hold on to its window.
        self._finished_stream = stream if self.complete else None

    @property
    def has_several_members(self) -> bool:
        """Whether a complete scan met more than the one gzip member that the game reads."""
        return isinstance(self._finished_stream, GzipUnpacker) and self._finished_stream.members > 1

    def read(self, name: str, limit: int) -> bytes:
        """The content of an entry that the scan kept."""
        if name not in self._kept or len(self._kept[name]) > limit:
            raise too_large(limit)
        return self._kept[name]

    def stream(self, names: Collection[str]) -> Iterator[tuple[str, Iterator[bytes]]]:
        """Some files' content in bounded pieces, in one more pass over the disk."""
        stream = self._open_stream()
        for header in self._headers(stream):
            if header.is_file and header.name in names:
                yield header.name, _pieces(stream, header.size)
            else:
                _skip(stream, header.size)

    def check(self) -> None:
        """Do nothing, since a complete scan has checked the stream."""
        assert self.complete, "a scan that stopped early checked nothing"

    def fingerprints(self) -> list[EntryFingerprint]:
        """The fingerprint of every entry in order."""
        self.check()
        return [
            EntryFingerprint(header.name, header.blocks, header.size, crc) for header, crc in self._entries
        ]

    def rewrite(self, documents: Mapping[str, bytes], fd: int) -> None:
        """Write this archive with some entries replaced, at the quickest level that about keeps its size."""
        assert self._finished_stream, "only a whole archive can be rewritten"
        old_sizes = sum(header.size for header, _ in self._entries if header.name in documents)
        added = max(sum(map(len, documents.values())) - old_sizes, 0)
        tolerated = self.seen[self.path].st_size * _TOLERATED_GROWTH + added + BLOCK
        for attempt, level in enumerate(self._finished_stream.levels()):
            if attempt:
                operations.truncate(fd, 0)
                os.lseek(fd, 0, os.SEEK_SET)
            self._pack(documents, self._finished_stream.packer(partial(_write, fd), level))
            if os.fstat(fd).st_size <= tolerated:
                return

    def reopen(self, fd: int, documents: Mapping[str, bytes]) -> "Tar":
        """Read back what `rewrite` wrote."""
        scan = TarScan(lambda name: len(documents.get(name, b"")), undoing=self._undoing)
        return Tar(self.path, fd, os.fstat(fd), self.container, scan)

    def close(self) -> None:
        """Close the file."""
        os.close(self._fd)

    def _open_stream(self) -> Unpacker:
        return _UNPACKERS[self.container](self._fd)

    def _pack(self, documents: Mapping[str, bytes], packer: Packer) -> None:
        source = self._open_stream()
        written = 0
        for header, _ in self._entries:
            _skip(source, len(header.blocks))
            if header.is_file and header.name in documents:
                content = documents[header.name]
                size = len(content)
                _skip(source, padded(header.size))
                packer.write(resize(header, size))
                packer.write(content)
                packer.write(bytes(padded(size) - size))
            else:
                size = header.size
                packer.write(header.blocks)
                for piece in _pieces(source, padded(size)):
                    packer.write(piece, incompressible=source.incompressible)
            written += len(header.blocks) + padded(size)
        # A tar ends with two empty blocks, and fills its last record.
        packer.write(bytes(padded(written + 2 * BLOCK, RECORD) - written))
        packer.finish()

    def _scan(self, stream: Unpacker, scan: TarScan) -> bool:
        """Read the entries, keeping those that `scan` asks for. Returns whether it reached the end."""
        earlier: set[str] = set()
        for header in self._headers(stream):
            if not scan.undoing:
                check_extensions(header)
            reserve_memory(len(header.blocks))
            limit = 0
            if header.is_file:
                check_name(header.name, earlier)
                self.names.append(header.name)
                limit = scan.keep(header.name)
            crc = 0
            if limit and header.size <= limit:
                reserve_memory(header.size)
                content = _read_exactly(stream, header.size)
                self._kept[header.name] = content
                if scan.enough(header.name, content):
                    return False
                crc = zlib_ng.crc32(content)
            else:
                for piece in _pieces(stream, header.size):
                    crc = zlib_ng.crc32(piece, crc)
            self._entries.append((header, crc))
        if not _drain(stream):
            raise bad_archive("there is data after the end of the tar")
        return True

    def _headers(self, stream: Unpacker) -> Iterator[TarHeader]:
        """Each entry's header, within the limits. The caller reads its content before asking for the next."""
        entries = 0
        total = 0
        overhead = 0
        block = _first_block(stream)
        while header := read_header(block, partial(_read_exactly, stream)):
            entries += 1
            total += header.size
            overhead += len(header.blocks)
            self.limits.check(short_entry_name(header.name), header.size, entries, total)
            if overhead > _MAX_OVERHEAD:
                raise DamagedError(Reason.OVER_LIMIT, f"its tar headers are over {_MAX_OVERHEAD // MIB} MiB")
            yield header
            padding = padded(header.size) - header.size
            block = _read_exactly(stream, padding + BLOCK)[padding:]


def _write(fd: int, data: bytes) -> None:
    if data:  # a compressor often has nothing to give yet
        operations.write(fd, data)


def _first_block(stream: Unpacker) -> bytes:
    block = b""
    while len(block) < BLOCK and (piece := stream.read(BLOCK - len(block))):
        block += piece
    if not is_header(block) and block != bytes(BLOCK):
        _drain(stream)  # a corrupt stream is the better explanation
        raise DamagedError(Reason.NOT_AN_ARCHIVE, "compressed, but what it holds is not a tar")
    return block


def _drain(stream: Unpacker) -> bool:
    """Read on to the stream's own checksum. True if only padding was left."""
    blank = True
    size = 0
    while piece := stream.read(CHUNK):
        size += len(piece)
        if size > _MAX_OVERHEAD:
            return False
        if piece.strip(b"\0"):
            blank = False
    return blank


def _skip(stream: Unpacker, size: int) -> None:
    for _ in _pieces(stream, size):
        pass


def _pieces(stream: Unpacker, size: int) -> Iterator[bytes]:
    while size:
        piece = stream.read(min(size, CHUNK))
        if not piece:
            raise bad_archive("the tar is cut short")
        size -= len(piece)
        yield piece


def _read_exactly(stream: Unpacker, size: int) -> bytes:
    return b"".join(_pieces(stream, size))
