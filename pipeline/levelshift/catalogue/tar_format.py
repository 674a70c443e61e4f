"""The header blocks of a tar: ustar, GNU and PAX. Parsed, and patched, but never rebuilt."""

import re
from collections.abc import Callable

from msgspec import Struct

from levelshift.catalogue.store import bad_archive, entry_name, short_entry_name, unsafe_entry
from levelshift.problems import DamagedError, Reason

BLOCK = 512
RECORD = 10240

_END = bytes(BLOCK)
_ASCII = bytes(range(128))
_MAX_EXTENSIONS = 1 << 20
_SIZE = slice(124, 136)
_CHECKSUM = slice(148, 156)
_KIND = slice(156, 157)

_LONG_NAME = b"L"
_LONG_LINK = b"K"
_PAX = b"x"
_PAX_GLOBAL = b"g"
_DIRECTORY = b"5"
_SPARSE = b"S"
_EXTENSIONS = (_LONG_NAME, _LONG_LINK, _PAX, _PAX_GLOBAL)
_ALLOWED = (b"0", b"\0", _DIRECTORY)

_OCTAL = re.compile(rb" *([0-7]*)[ \0]*")
_PAX_RECORD = re.compile(rb"(\d{1,7}) ([^=]*)=")


class TarHeader(Struct, frozen=True):
    """All that stands before one entry's content."""

    name: str
    size: int
    is_file: bool
    blocks: bytes
    """Any extension blocks, then the entry's own."""
    has_pax_size: bool
    extensions: bytes
    """The kind of each extension header, in order."""


def padded(size: int, unit: int = BLOCK) -> int:
    """The size, rounded up to whole units."""
    return size + -size % unit


def is_header(block: bytes) -> bool:
    """Whether the block matches its own checksum, in either way that tars have summed it."""
    return len(block) == BLOCK and _stored_checksum(block) in (_checksum(block), _signed_checksum(block))


def read_header(block: bytes, read: Callable[[int], bytes]) -> TarHeader | None:
    """The entry that starts with `block`, or None at the end of the archive."""
    if block == _END:
        return None
    blocks = b""
    extensions = b""
    overrides: dict[bytes, bytes] = {}
    while True:
        _check_checksum(block)
        blocks += block
        kind = block[_KIND]
        size = _size(block[_SIZE])
        if kind not in _EXTENSIONS:
            break
        if len(blocks) + size > _MAX_EXTENSIONS:
            raise DamagedError(Reason.OVER_LIMIT, "a tar entry has more than 1 MiB of headers")
        data = read(padded(size))
        if kind == _LONG_NAME:
            overrides[b"path"] = data[:size].partition(b"\0")[0]
        elif kind == _PAX:
            overrides |= _pax_records(data[:size])
        extensions += kind
        blocks += data
        block = read(BLOCK)
    raw_name = overrides.get(b"path") or _ustar_name(block)
    name = entry_name(raw_name)
    if kind == _SPARSE or any(key.startswith(b"GNU.sparse") for key in overrides):
        # In PAX the entry itself has a made-up name.
        raise _sparse(entry_name(overrides.get(b"GNU.sparse.name", raw_name)))
    if kind not in _ALLOWED:
        raise unsafe_entry(name, "is a link or a special file")
    has_pax_size = b"size" in overrides
    if has_pax_size and overrides[b"size"] != b"%d" % size:
        raise bad_archive(f"the headers of '{short_entry_name(name)}' disagree on its size")
    if kind == _DIRECTORY:
        size = 0  # no content follows, whatever the header says
    is_file = kind != _DIRECTORY and not raw_name.endswith(b"/")
    return TarHeader(name, size, is_file, blocks, has_pax_size, extensions)


def check_extensions(header: TarHeader) -> None:
    """Raise if the game would refuse the archive for this entry's extension headers."""
    if _PAX_GLOBAL + _PAX in header.extensions:
        raise DamagedError(
            Reason.UNSUPPORTED_ARCHIVE,
            f"a PAX global header stands before the PAX header of '{short_entry_name(header.name)}', "
            "which the game refuses",
        )


def resize(header: TarHeader, size: int) -> bytes:
    """The same blocks, for content of another size."""
    if header.has_pax_size:
        message = f"'{short_entry_name(header.name)}' has its size in a PAX header, which the game ignores"
        raise DamagedError(Reason.UNSUPPORTED_ARCHIVE, message)
    block = bytearray(header.blocks[-BLOCK:])
    terminator = b" " if block[_SIZE].endswith(b" ") else b"\0"
    block[_SIZE] = b"%011o" % size + terminator
    block[_CHECKSUM] = b"%06o\0 " % _checksum(bytes(block))
    return header.blocks[:-BLOCK] + block


def _sparse(name: str) -> DamagedError:
    """The error for a sparse entry.

    The game refuses GNU's form. Of PAX's it would unpack the stored pieces as if they were the file.
    """
    message = f"'{short_entry_name(name)}' is stored as a sparse file, which the game cannot unpack"
    return DamagedError(Reason.UNSUPPORTED_ARCHIVE, message)


def _check_checksum(block: bytes) -> None:
    stored = _stored_checksum(block)
    if stored == _checksum(block):
        return
    if stored == _signed_checksum(block):
        message = "a tar header has the signed checksum of some old tar programs, which the game refuses"
        raise DamagedError(Reason.UNSUPPORTED_ARCHIVE, message)
    raise bad_archive("a tar header does not match its checksum")


def _stored_checksum(block: bytes) -> int | None:
    digits = _OCTAL.fullmatch(block[_CHECKSUM])
    return int(digits[1] or b"0", 8) if digits else None


def _signed_checksum(block: bytes) -> int:
    return _checksum(block) - 256 * len(block.translate(None, _ASCII))


def _checksum(block: bytes) -> int:
    # The checksum's own field counts as spaces. Dropping the zeros first only makes the sum quicker.
    return sum(block.translate(None, b"\0")) - sum(block[_CHECKSUM]) + 8 * 0x20


def _size(field: bytes) -> int:
    if field[0] == 0x80:  # GNU's binary form
        return int.from_bytes(field[1:])
    if not (digits := _OCTAL.fullmatch(field)):
        raise bad_archive("a tar header has no valid size")
    return int(digits[1] or b"0", 8)


def _ustar_name(block: bytes) -> bytes:
    name = block[:100].partition(b"\0")[0]
    prefix = block[345:500].partition(b"\0")[0] if block[257:263] == b"ustar\0" else b""
    return prefix + b"/" + name if prefix else name


def _pax_records(data: bytes) -> dict[bytes, bytes]:
    """Parse a PAX header. Each record is `<its own length> <key>=<value>` and a line break."""
    records = {}
    at = 0
    while at < len(data) and data[at]:
        match = _PAX_RECORD.match(data, at)
        if not match or not match.end() < at + int(match[1]) <= len(data):
            raise bad_archive("a PAX header cannot be parsed")
        at += int(match[1])
        records[match[2]] = data[match.end() : at - 1]
    return records
