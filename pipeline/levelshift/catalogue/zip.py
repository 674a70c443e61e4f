"""Zip archives. Rewriting copies every other entry's bytes, so nothing is recompressed or renamed."""

import os
import stat
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property

from msgspec.structs import replace
from xxhash import xxh3_64
from zlib_ng import zlib_ng

from levelshift.allowance import reserve_memory
from levelshift.catalogue import zip_format
from levelshift.catalogue.store import (
    PACKAGE_LIMITS,
    ArchiveLimits,
    EntryFingerprint,
    bad_archive,
    check_name,
    short_entry_name,
    too_large,
    unsafe_entry,
)
from levelshift.catalogue.zip_format import DEFLATED, ENCRYPTED, STORED, ZipEntry
from levelshift.disk import operations
from levelshift.disk.reading import CHUNK, read_at
from levelshift.problems import DamagedError, LockedError, Reason
from levelshift.results import Container

_NEWEST_VERSION = 51
"""The newest version of the zip format that an entry may need, times ten."""
_DESCRIPTOR_BYTES = 24


class Zip:
    """An open zip, of which only the directory has been read. It owns the descriptor."""

    container = Container.ZIP

    def __init__(self, path: str, fd: int, status: os.stat_result) -> None:
        self.path = path
        self.seen = {path: status}
        self.limits = PACKAGE_LIMITS
        self._fd = fd
        self._directory = zip_format.read_directory(fd, status.st_size)
        self._files = {entry.name: entry for entry in self._directory.entries if entry.is_file}
        self.names = list(self._files)
        self._verified: dict[int, int] = {}
        """By offset, a hash of the packed bytes of each entry that was unpacked without fault."""
        self._verified_in_original: set[tuple[int, int, int, int]] = set()
        """The method, checksum, size and that hash of each such entry of the zip that this was made from."""

    def accept(self, limits: ArchiveLimits) -> None:
        """Raise unless the game would open this archive, as far as its directory tells."""
        self.limits = limits
        total = 0
        earlier: set[str] = set()
        if any(entry.flags & ENCRYPTED for entry in self._directory.entries):
            raise LockedError(Reason.ENCRYPTED, "the zip is encrypted with a password")
        for count, entry in enumerate(self._directory.entries, 1):
            total += entry.size
            limits.check(short_entry_name(entry.name), entry.size, count, total)
            if entry.offset + entry.packed > self._directory.start:
                raise bad_archive(f"'{short_entry_name(entry.name)}' reaches past the end of the data")
            if entry.method not in (STORED, DEFLATED) or entry.needs > _NEWEST_VERSION:
                message = (
                    f"'{short_entry_name(entry.name)}' needs zip method {entry.method}, version {entry.needs}"
                )
                raise DamagedError(
                    Reason.UNSUPPORTED_ARCHIVE, f"{message}; the game reads stored and deflate"
                )
            if entry.is_file:
                check_name(entry.name, earlier)
                if stat.S_IFMT(entry.mode) not in (0, stat.S_IFREG):
                    raise unsafe_entry(entry.name, "is a link or a special file")

    def read(self, name: str, limit: int) -> bytes:
        """Read a file's content, and check it against its checksum."""
        if self._files[name].size > limit:
            raise too_large(limit)
        reserve_memory(self._files[name].size)
        return b"".join(self._pieces(name))

    def stream(self, names: Collection[str]) -> Iterator[tuple[str, Iterator[bytes]]]:
        """Yield some files' content in bounded pieces."""
        return ((name, self._pieces(name)) for name in self.names if name in names)

    def _pieces(self, name: str) -> Iterator[bytes]:
        """A file's content, in bounded pieces. A wrong checksum raises after the last of them."""
        entry = self._files[name]
        return self._unpack(entry, len(zip_format.read_local_header(self._fd, entry)))

    def check(self) -> None:
        """Unpack every entry, and raise unless each matches its checksum."""
        self.fingerprints()

    def fingerprints(self) -> list[EntryFingerprint]:
        """Check the archive, and return the fingerprint of every entry in order."""
        return self._fingerprints

    def rewrite(self, documents: Mapping[str, bytes], fd: int) -> None:
        """Write this archive with some entries replaced, and all others as they are."""
        moved: dict[int, ZipEntry] = {}
        position = self._spans[0][0].offset
        self._copy(0, position, fd)
        for entry, end in self._spans:
            new = replace(entry, offset=position)
            if entry.name in documents:
                new, packed = _repack(new, documents[entry.name])
                header = zip_format.read_local_header(self._fd, entry)
                trailer = zip_format.patch_descriptor(self._trailer(entry, header, end), entry, new)
                operations.write(fd, zip_format.patch_local_header(header, new) + packed + trailer)
                self._copy(entry.offset + len(header) + entry.packed + len(trailer), end, fd)
            else:
                self._copy(entry.offset, end, fd)
            moved[entry.offset] = new
            position += end - entry.offset + new.packed - entry.packed
        records = b"".join(zip_format.patch_central(moved[entry.offset]) for entry in self._directory.entries)
        operations.write(fd, records + zip_format.patch_end(self._directory, position, len(records)))

    def reopen(self, fd: int, documents: Mapping[str, bytes]) -> "Zip":
        """Read back what `rewrite` wrote."""
        copy = Zip(self.path, fd, os.fstat(fd))
        copy.accept(self.limits)
        # The same packed bytes unpack to the same checksum, so they need no second inflating.
        copy._verified_in_original = {
            (entry.method, entry.crc, entry.size, self._verified[entry.offset]) for entry, _ in self._spans
        }
        return copy

    def close(self) -> None:
        """Close the file."""
        os.close(self._fd)

    @cached_property
    def _spans(self) -> list[tuple[ZipEntry, int]]:
        """Entries in file order, each with the offset of whatever comes next."""
        entries = sorted(self._directory.entries, key=lambda entry: entry.offset)
        ends = [entry.offset for entry in entries[1:]] + [self._directory.start]
        return list(zip(entries, ends, strict=False))

    @cached_property
    def _fingerprints(self) -> list[EntryFingerprint]:
        headers = {}
        for entry, end in self._spans:
            header = zip_format.read_local_header(self._fd, entry)
            headers[entry.offset] = header
            # Patched only to see that it can be: this raises unless the descriptor agrees.
            zip_format.patch_descriptor(self._trailer(entry, header, end), entry, entry)
            if entry.offset not in self._verified and not self._is_copy_of_verified(entry, len(header)):
                for _ in self._unpack(entry, len(header)):
                    pass
        return [EntryFingerprint(e.name, headers[e.offset], e.size, e.crc) for e in self._directory.entries]

    def _is_copy_of_verified(self, entry: ZipEntry, header_length: int) -> bool:
        if not self._verified_in_original:
            return False
        digest = xxh3_64()
        start = entry.offset + header_length
        for chunk in self._chunks(start, start + entry.packed):
            digest.update(chunk)
        return (entry.method, entry.crc, entry.size, digest.intdigest()) in self._verified_in_original

    def _trailer(self, entry: ZipEntry, header: bytes, end: int) -> bytes:
        """The bytes after an entry's data, as far as a descriptor could reach."""
        start = entry.offset + len(header) + entry.packed
        if start > end:
            raise bad_archive(f"'{short_entry_name(entry.name)}' overlaps the next entry")
        return read_at(self._fd, start, min(end - start, _DESCRIPTOR_BYTES))

    def _unpack(self, entry: ZipEntry, header_length: int) -> Iterator[bytes]:
        """An entry's content, never much more of it than the directory declares."""
        inflater = zlib_ng.decompressobj(-15) if entry.method == DEFLATED and entry.packed else None
        start = entry.offset + header_length
        digest = xxh3_64()
        crc = 0
        size = 0
        for packed in self._chunks(start, start + entry.packed):
            digest.update(packed)
            pieces = _inflate(inflater, packed, entry.name) if inflater else [packed]
            for piece in pieces:
                crc = zlib_ng.crc32(piece, crc)
                size += len(piece)
                if size > entry.size:
                    raise bad_archive(
                        f"'{short_entry_name(entry.name)}' unpacks to more than the size that it declares"
                    )
                yield piece
        if (crc, size) != (entry.crc, entry.size) or (inflater and not inflater.eof):
            raise bad_archive(f"'{short_entry_name(entry.name)}' does not match its checksum")
        self._verified[entry.offset] = digest.intdigest()

    def _chunks(self, start: int, end: int) -> Iterator[bytes]:
        return (read_at(self._fd, at, min(CHUNK, end - at)) for at in range(start, end, CHUNK))

    def _copy(self, start: int, end: int, fd: int) -> None:
        if start < end:
            operations.copy(fd, self._fd, start, end)


def _inflate(inflater: "zlib_ng._Decompress", packed: bytes, name: str) -> Iterator[bytes]:
    try:
        while not inflater.eof and (piece := inflater.decompress(packed, 2 * CHUNK)):
            yield piece
            packed = inflater.unconsumed_tail
    except zlib_ng.error:  # type: ignore[misc]
        raise bad_archive(f"'{short_entry_name(name)}' cannot be inflated") from None


def _repack(entry: ZipEntry, content: bytes) -> tuple[ZipEntry, bytes]:
    packed = zlib_ng.compress(content, 6, -15) if entry.method == DEFLATED else content
    return replace(entry, crc=zlib_ng.crc32(content), packed=len(packed), size=len(content)), packed
