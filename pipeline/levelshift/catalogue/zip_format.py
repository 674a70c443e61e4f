"""The records of a zip file: parsing them, and patching sizes and offsets while all else stays."""

import struct

from msgspec import Struct

from levelshift.allowance import reserve_memory
from levelshift.catalogue.store import MIB, PROFILE_LIMITS, bad_archive, entry_name, short_entry_name
from levelshift.disk.reading import read_at
from levelshift.problems import DamagedError, Reason

# Flags
ENCRYPTED = 0x01
HAS_DESCRIPTOR = 0x08
# Methods
STORED = 0
DEFLATED = 8

_LOCAL = struct.Struct("<4sHHH4xIIIHH")
_CENTRAL = struct.Struct("<4s2xHHH4xIIIHHH4xII")
_END = struct.Struct("<4sHHHHIIH")
_END64 = struct.Struct("<4sQHHIIQQQQ")
_LOCATOR = struct.Struct("<4sIQI")
_WIDE = 0xFFFFFFFF
"""In a 32-bit field, it says that the value is in the zip64 extra field."""
# Where the fields that we patch are, in a local header and in a directory record.
_LOCAL_CRC = 14
_LOCAL_PACKED = 18
_LOCAL_SIZE = 22
_CENTRAL_CRC = 16
_CENTRAL_PACKED = 20
_CENTRAL_SIZE = 24
_CENTRAL_EXTRA_LENGTH = 30
_CENTRAL_OFFSET = 42
# A descriptor's sizes have 64 or 32 bits, and its signature is optional.
_DESCRIPTORS = [(mark, struct.Struct(code)) for code in ("<IQQ", "<III") for mark in (b"PK\x07\x08", b"")]
_BYTES_PER_ENTRY = 500
"""Roughly what an entry takes in memory, besides its name."""
_MAX_DIRECTORY = 64 * MIB


class ZipEntry(Struct, frozen=True):
    """One entry, as the directory describes it."""

    name: str
    raw_name: bytes
    needs: int
    """The version of the format that it needs, times ten."""
    flags: int
    method: int
    crc: int
    packed: int
    """Its size in the archive. `size` is what it unpacks to."""
    size: int
    offset: int
    mode: int
    central: bytes
    """Its whole record in the directory."""

    @property
    def is_file(self) -> bool:
        """Whether the entry is a file, and not a folder."""
        return not self.raw_name.endswith(b"/")


class ZipDirectory(Struct, frozen=True):
    """The central directory, and the records after it."""

    entries: list[ZipEntry]
    start: int
    end64: bytes
    """The zip64 end record, or nothing."""
    end: bytes
    """The end record with the archive's comment."""


def read_directory(fd: int, size: int) -> ZipDirectory:
    """The directory of the zip that is open as `fd` and has `size` bytes."""
    try:
        end_at, end = _find_end(fd, size)
        locator = _find_locator(fd, end_at)
        if _has_earlier_parts(end, locator):
            raise split_zip()
        *_, count, length, start, _ = _END.unpack_from(end)
        end64 = b""
        if locator:
            end_at = min(_LOCATOR.unpack(locator)[2], size)
            end64 = read_at(fd, end_at, _END64.size)
            mark, *_, count, length, start = _END64.unpack(end64)
            if mark != b"PK\x06\x06":
                raise bad_archive("its zip64 end record is missing")
        if start + length != end_at:
            raise bad_archive("its directory is not where its end record says")
        PROFILE_LIMITS.check("", 0, count, 0)
        if length > _MAX_DIRECTORY:
            raise DamagedError(Reason.OVER_LIMIT, f"its directory is over {_MAX_DIRECTORY // MIB} MiB")
        reserve_memory(length + count * _BYTES_PER_ENTRY)
        return ZipDirectory(_parse_entries(read_at(fd, start, length), count), start, end64, end)
    except struct.error:
        raise bad_archive("its directory is cut short") from None


def is_last_part(fd: int, size: int) -> bool:
    """Whether the file ends as a split zip does. Such a part starts in the middle of an entry."""
    try:
        end_at, end = _find_end(fd, size)
    except DamagedError:
        return False
    return _has_earlier_parts(end, _find_locator(fd, end_at))


def split_zip() -> DamagedError:
    """The error for any part of a split zip."""
    return DamagedError(Reason.UNSUPPORTED_ARCHIVE, "one part of a split zip, which the game does not open")


def read_local_header(fd: int, entry: ZipEntry) -> bytes:
    """The header before an entry's data, which must agree with the directory."""
    try:
        fixed = read_at(fd, entry.offset, _LOCAL.size)
        mark, _, flags, method, crc, packed, size, name_length, extra_length = _LOCAL.unpack(fixed)
        rest = read_at(fd, entry.offset + _LOCAL.size, name_length + extra_length)
        size, packed = _widen(rest[name_length:], [size, packed])
    except struct.error:
        raise bad_archive(f"the header of '{short_entry_name(entry.name)}' is cut short") from None
    # A header that is followed by a descriptor may leave these at 0.
    pairs = ((crc, entry.crc), (packed, entry.packed), (size, entry.size))
    if (
        (mark, method, rest[:name_length]) != (b"PK\x03\x04", entry.method, entry.raw_name)
        or (flags ^ entry.flags) & (ENCRYPTED | HAS_DESCRIPTOR)
        or not all(local == central or (flags & HAS_DESCRIPTOR and not local) for local, central in pairs)
    ):
        raise bad_archive(f"the header of '{short_entry_name(entry.name)}' disagrees with the directory")
    return fixed + rest


def patch_descriptor(trailer: bytes, old: ZipEntry, new: ZipEntry) -> bytes:
    """What follows an entry's data, with the new checksum and sizes in the form that it had."""
    if not old.flags & HAS_DESCRIPTOR:
        return trailer
    for mark, layout in _DESCRIPTORS:
        end = len(mark) + layout.size
        if not trailer.startswith(mark) or len(trailer) < end:
            continue
        if layout.unpack_from(trailer, len(mark)) == (old.crc, old.packed, old.size):
            return mark + layout.pack(new.crc, new.packed, new.size) + trailer[end:]
    raise bad_archive(f"the descriptor of '{short_entry_name(old.name)}' disagrees with the directory")


def patch_local_header(header: bytes, new: ZipEntry) -> bytes:
    """An entry's local header, with the new checksum and sizes wherever it had the old."""
    patched = bytearray(header)
    fields = [(_LOCAL_CRC, "<I", new.crc), (_LOCAL_PACKED, "<I", new.packed), (_LOCAL_SIZE, "<I", new.size)]
    extra_at = _LOCAL.size + len(new.raw_name)
    at, length = _find_zip64(header[extra_at:])
    if length >= 8:
        fields.append((extra_at + at, "<Q", new.size))
    if length >= 16:
        fields.append((extra_at + at + 8, "<Q", new.packed))
    for offset, code, value in fields:
        (old,) = struct.unpack_from(code, header, offset)
        in_descriptor = old == 0 and new.flags & HAS_DESCRIPTOR
        in_extra = old == _WIDE and offset in (_LOCAL_PACKED, _LOCAL_SIZE)
        if not in_descriptor and not in_extra:
            struct.pack_into(code, patched, offset, value)
    return bytes(patched)


def patch_central(new: ZipEntry) -> bytes:
    """An entry's directory record. A field is in the zip64 extra if it was, or no longer fits."""
    *_, name_length, extra_length, _, _, _ = _CENTRAL.unpack_from(new.central)
    extra_at = _CENTRAL.size + name_length
    head = bytearray(new.central[:extra_at])
    extra = new.central[extra_at : extra_at + extra_length]
    comment = new.central[extra_at + extra_length :]
    struct.pack_into("<I", head, _CENTRAL_CRC, new.crc)
    wide = b""
    replaced_bytes = 0
    # In the order that they have in the extra field.
    for offset, value in (
        (_CENTRAL_SIZE, new.size),
        (_CENTRAL_PACKED, new.packed),
        (_CENTRAL_OFFSET, new.offset),
    ):
        (old,) = struct.unpack_from("<I", head, offset)
        if old == _WIDE:
            replaced_bytes += 8
        if old == _WIDE or value >= _WIDE:
            wide += struct.pack("<Q", value)
            value = _WIDE
        struct.pack_into("<I", head, offset, value)
    if wide:
        at, length = _find_zip64(extra)
        wide += extra[at + replaced_bytes : at + length]
        extra = extra[: max(at - 4, 0)] + struct.pack("<HH", 1, len(wide)) + wide + extra[at + length :]
        struct.pack_into("<H", head, _CENTRAL_EXTRA_LENGTH, len(extra))
    return bytes(head) + extra + comment


def patch_end(directory: ZipDirectory, start: int, length: int) -> bytes:
    """The records that follow a directory of this start and length."""
    end = bytearray(directory.end)
    for offset, value in ((12, length), (16, start)):
        if not directory.end64 or struct.unpack_from("<I", end, offset)[0] != _WIDE:
            struct.pack_into("<I", end, offset, min(value, _WIDE))
    if not directory.end64 and start < _WIDE:
        return bytes(end)
    versions = (45, 45)  # made by and needs 4.5, the first with zip64
    if directory.end64:
        versions = _END64.unpack(directory.end64)[2:4]
    count = len(directory.entries)
    end64 = _END64.pack(b"PK\x06\x06", _END64.size - 12, *versions, 0, 0, count, count, length, start)
    return end64 + _LOCATOR.pack(b"PK\x06\x07", 0, start + length, 1) + end


def _find_end(fd: int, size: int) -> tuple[int, bytes]:
    """The end record whose comment reaches the end of the file, or failing that the last one."""
    last = None
    # Most zips have no comment, so the last few bytes are tried first.
    for window in (_END.size, 0xFFFF + _END.size):
        start = max(size - window, 0)
        tail = read_at(fd, start, window)
        at = max(len(tail) - _END.size + 4, 0)
        while (at := tail.rfind(b"PK\x05\x06", 0, at)) >= 0:
            spare = len(tail) - at - _END.size - _END.unpack_from(tail, at)[-1]
            if spare == 0:
                return start + at, tail[at:]
            if spare > 0 and last is None:
                last = start + at, tail[at:]
    if last is None:
        raise bad_archive("it has no end record, so it was probably cut short")
    return last


def _find_locator(fd: int, end_at: int) -> bytes | None:
    """The record before the end record that leads to the zip64 one, if there is one."""
    if end_at < _LOCATOR.size:
        return None
    locator = read_at(fd, end_at - _LOCATOR.size, _LOCATOR.size)
    return locator if locator.startswith(b"PK\x06\x07") else None


def _has_earlier_parts(end: bytes, locator: bytes | None) -> bool:
    if locator:
        *_, parts = _LOCATOR.unpack(locator)
        return bool(parts > 1)
    _, earlier_parts, *_ = _END.unpack_from(end)
    return bool(earlier_parts)


def _parse_entries(records: bytes, count: int) -> list[ZipEntry]:
    entries = []
    at = 0
    for _ in range(count):
        mark, needs, flags, method, crc, packed, size, name, extra, comment, attributes, offset = (
            _CENTRAL.unpack_from(records, at)
        )
        if mark != b"PK\x01\x02":
            raise bad_archive("its directory has a record of another kind")
        extra_at = at + _CENTRAL.size + name
        raw_name = records[at + _CENTRAL.size : extra_at]
        end = extra_at + extra + comment
        if _WIDE in (size, packed, offset):
            size, packed, offset = _widen(records[extra_at : extra_at + extra], [size, packed, offset])
        version = needs & 0xFF
        mode = attributes >> 16
        fields = (version, flags, method, crc, packed, size, offset, mode)
        entries.append(ZipEntry(entry_name(raw_name), raw_name, *fields, central=records[at:end]))
        at = end
    if at != len(records):
        raise bad_archive("its directory does not hold the number of entries that it declares")
    return entries


def _find_zip64(extra: bytes) -> tuple[int, int]:
    """Where the values of the zip64 extra field are, and their length."""
    at = 0
    while at + 4 <= len(extra):
        kind, length = struct.unpack_from("<HH", extra, at)
        if kind == 1:
            return at + 4, min(length, len(extra) - at - 4)
        at += 4 + length
    return 0, 0


def _widen(extra: bytes, fields: list[int]) -> list[int]:
    """The fields, with the values that are in the zip64 extra field filled in."""
    if _WIDE not in fields:
        return fields
    at, length = _find_zip64(extra)
    wide = iter(struct.unpack_from(f"<{fields.count(_WIDE)}Q", extra[at : at + length]))
    return [next(wide) if field == _WIDE else field for field in fields]
