"""The gzip and zstd streams around a tar: bounded reading that notices a cut, and rewriting."""

import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol, TypeAlias

import zstandard
from zlib_ng import zlib_ng

from levelshift.allowance import reserve_memory
from levelshift.catalogue.store import MIB, bad_archive
from levelshift.disk.reading import read_at
from levelshift.problems import DamagedError, Reason

Write: TypeAlias = Callable[[bytes], None]

_FIRST_READ = 4 << 10
_LARGEST_READ = 128 << 10
# zlib's `wbits` for a stream with a gzip header, and for one with none.
_GZIP = 31
_RAW_DEFLATE = -15
_STORED_BLOCK = 0xFFFF
_HARDEST = 2
"""The gzip header's mark for level 9, which zlib-ng matches in size at 7."""
_HAS_NAME = 0x08

_USUAL_WINDOW = 2 * MIB
"""The window of zstd's default level. Like any other buffer, it is not taken from a package's allowance."""
_LARGEST_WINDOW = 64 * MIB
"""The most that a frame may fill. A rewrite holds the window twice, to unpack and to pack."""
_LARGEST_DECLARED_WINDOW = 128 * MIB
"""What `zstd --long` declares however little it packs. Memory is taken only as the window fills."""
_LARGEST_AT_LEVEL_19 = 16 * MIB
"""The most that we pack at level 19, which does about a megabyte a second. A package has a time limit."""
_LONGEST_FRAME_HEADER = 18
_SKIPPABLE_FRAME = 0x184D2A50
_REPEATED_BYTE = 1
"""The kind of zstd block whose header gives the size that it unpacks to. It stores a single byte."""


class Packer(Protocol):
    """Writes one compressed stream."""

    def write(self, data: bytes | memoryview, *, incompressible: bool = False) -> None: ...

    def finish(self) -> None: ...


class Unpacker(Protocol):
    """Reads one compressed stream, from the start of its file."""

    incompressible: bool
    """Whether the last piece took as much room packed as it does plain."""

    def __init__(self, fd: int) -> None: ...

    def read(self, size: int) -> bytes:
        """At most `size` bytes. Empty only once the stream has ended as it should."""

    def levels(self) -> Sequence[int]:
        """The compression levels at which this stream may have been made, quickest first."""

    def packer(self, write: Write, level: int) -> Packer:
        """A writer of streams like this one, once it has been read to its end."""


class GzipUnpacker:
    """Reads every member of a gzip file."""

    def __init__(self, fd: int) -> None:
        self.incompressible = False
        self._fd = fd
        self._at = 0
        self._packed = b""
        self._inflater = zlib_ng.decompressobj(_GZIP)
        self.members = 1

    def read(self, size: int) -> bytes:
        while True:
            if not self._packed:
                # Reads start small and double, since a preflight often needs only the first entry.
                self._packed = read_at(self._fd, self._at, min(_FIRST_READ + self._at, _LARGEST_READ))
                self._at += len(self._packed)
            if self._inflater.eof:
                if not self._packed:
                    return b""
                self._packed = self._packed.lstrip(b"\0")  # padding, as gzip itself allows
                if not self._packed:
                    continue
                self._inflater = zlib_ng.decompressobj(_GZIP)
                self.members += 1
            offered = len(self._packed)
            inflater = self._inflater
            try:
                piece = inflater.decompress(self._packed, size)
            except zlib_ng.error as error:  # type: ignore[misc]
                raise _corrupt("gzip", error) from None
            self._packed = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
            if piece:
                self.incompressible = offered - len(self._packed) >= len(piece) * 0.999
                return piece
            if not offered and not inflater.eof:
                raise bad_archive("the gzip stream is cut short")

    def levels(self) -> Sequence[int]:
        if read_at(self._fd, 8, 1)[0] == _HARDEST:
            return [7]
        return [6]

    def packer(self, write: Write, level: int) -> Packer:
        # The header keeps its time, system and file name. Its other optional fields are left out.
        start = read_at(self._fd, 0, 1024)
        name = b""
        if start[3] == _HAS_NAME:
            name = start[10 : start.find(b"\0", 10) + 1]
        flags = _HAS_NAME if name else 0
        write(start[:3] + bytes([flags]) + start[4:10] + name)
        return _GzipPacker(write, level)


class _GzipPacker:
    """Writes one gzip member, since the game reads no more. Media that did not compress is only stored."""

    def __init__(self, write: Write, level: int) -> None:
        self._write = write
        self._deflater = zlib_ng.compressobj(level, wbits=_RAW_DEFLATE)
        self._deflating = False
        self._crc = 0
        self._size = 0

    def write(self, data: bytes | memoryview, *, incompressible: bool = False) -> None:
        self._crc = zlib_ng.crc32(data, self._crc)
        self._size += len(data)
        if not incompressible or len(data) < _FIRST_READ:
            self._deflating = True
            self._write(self._deflater.compress(data))
            return
        parts: list[bytes | memoryview] = []
        if self._deflating:
            # A full flush ends on a byte and forgets the window, so stored blocks can stand between.
            parts.append(self._deflater.flush(zlib_ng.Z_FULL_FLUSH))
            self._deflating = False
        for at in range(0, len(data), _STORED_BLOCK):
            block = memoryview(data)[at : at + _STORED_BLOCK]
            parts.append(struct.pack("<BHH", 0, len(block), len(block) ^ 0xFFFF))
            parts.append(block)
        self._write(b"".join(parts))

    def finish(self) -> None:
        self._write(self._deflater.flush() + struct.pack("<II", self._crc, self._size & 0xFFFFFFFF))


class ZstdUnpacker:
    """Reads every frame of a zstd file, one block at a time.

    zstandard's decompressor has no cap on its output, and a kilobyte can hold 32 MiB. A block holds 128 KiB.
    """

    incompressible = False

    def __init__(self, fd: int) -> None:
        self._frames = _ZstdFrames(_FileCursor(fd))
        self._blocks = iter(self._frames)
        self._plain = memoryview(b"")

    def read(self, size: int) -> bytes:
        if not self._plain:
            self._plain = memoryview(next(self._blocks, b""))
        piece = bytes(self._plain[:size])
        self._plain = self._plain[size:]
        return piece

    def levels(self) -> Sequence[int]:
        # A frame does not record its level.
        if self._frames.size <= _LARGEST_AT_LEVEL_19:
            return [3, 9, 19]
        return [3, 9]

    def packer(self, write: Write, level: int) -> Packer:
        # A frame that declared more than the largest window did not fill it, or it would have been refused.
        window = min(max(self._frames.window, _USUAL_WINDOW), _LARGEST_WINDOW)
        parameters = zstandard.ZstdCompressionParameters.from_level(
            level,
            source_size=self._frames.size,
            window_log=(window - 1).bit_length(),
            # Without long-distance matching, the quick levels make little use of a large window.
            enable_ldm=window > _USUAL_WINDOW,
            # Content that had no checksum cannot be checked, so it must not get one now.
            write_checksum=self._frames.checksummed,
        )
        reserve_memory(parameters.estimated_compression_context_size() - _USUAL_WINDOW)
        return _ZstdPacker(write, zstandard.ZstdCompressor(compression_params=parameters))


class _FileCursor:
    """Reads a zstd file front to back, without moving the descriptor's own position."""

    def __init__(self, fd: int) -> None:
        self._fd = fd
        self._at = 0

    def peek(self, size: int) -> bytes:
        return read_at(self._fd, self._at, size)

    def take(self, size: int) -> bytes:
        data = self.peek(size)
        if len(data) < size:
            raise bad_archive("the zstd stream is cut short")
        self._at += size
        return data

    def skip(self, size: int) -> None:
        if size:
            self._at += size - 1
            self.take(1)  # shows that the file is that long


class _ZstdFrames:
    """The content of a zstd file's blocks, and what a rewrite must know of the frames read so far."""

    def __init__(self, file: _FileCursor) -> None:
        self._file = file
        self.window = 0
        self.checksummed = False
        self.size = 0

    def __iter__(self) -> Iterator[bytes]:
        while start := self._file.peek(_LONGEST_FRAME_HEADER):
            if int.from_bytes(start[:4], "little") & ~0xF == _SKIPPABLE_FRAME:
                self._file.skip(int.from_bytes(self._file.take(8)[4:], "little"))
                continue
            try:
                yield from self._frame(start)
            except zstandard.ZstdError as error:
                if "Allocation error" in str(error):
                    raise MemoryError from None
                raise _corrupt("zstd", error) from None

    def _frame(self, start: bytes) -> Iterator[bytes]:
        if not start.startswith(zstandard.FRAME_HEADER):
            raise bad_archive("there is other data after a zstd frame")
        header = self._file.take(zstandard.frame_header_size(start))
        frame = zstandard.get_frame_parameters(header)
        if frame.window_size > _LARGEST_DECLARED_WINDOW:
            raise _window_too_large(frame.window_size)
        reserve_memory(frame.window_size - _USUAL_WINDOW)
        self.window = max(self.window, frame.window_size)
        self.checksummed |= frame.has_checksum
        decompressor = zstandard.ZstdDecompressor().decompressobj()
        decompressor.decompress(header)
        size = 0
        is_last = False
        while not is_last:
            fields = int.from_bytes(self._file.peek(3), "little")
            is_last = bool(fields & 1)
            stored = 1 if (fields >> 1) & 3 == _REPEATED_BYTE else fields >> 3
            checksum = 4 if is_last and frame.has_checksum else 0
            plain = decompressor.decompress(self._file.take(3 + stored + checksum))
            size += len(plain)
            if min(size, frame.window_size) > _LARGEST_WINDOW:
                raise _window_too_large(frame.window_size)
            if plain:
                yield plain
        if not decompressor.eof:
            raise bad_archive("the zstd stream is cut short")
        self.size += size


class _ZstdPacker:
    def __init__(self, write: Write, compressor: zstandard.ZstdCompressor) -> None:
        self._write = write
        self._frame = compressor.compressobj()

    def write(self, data: bytes | memoryview, *, incompressible: bool = False) -> None:
        self._write(self._frame.compress(data))

    def finish(self) -> None:
        self._write(self._frame.flush())


def _corrupt(library: str, error: Exception) -> DamagedError:
    return bad_archive(f"{library} reports: {str(error).rpartition(': ')[2]}")


def _window_too_large(window: int) -> DamagedError:
    return DamagedError(
        Reason.OVER_LIMIT,
        f"its zstd window of {-(-window // MIB):,} MiB is over the limit of {_LARGEST_WINDOW // MIB} MiB; "
        "pack it again with --long=26 or less",
    )
