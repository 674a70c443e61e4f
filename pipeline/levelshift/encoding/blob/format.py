"""What the blob's reader and writer share: the 24-byte header, and how each scalar is held."""

import struct
from functools import lru_cache
from typing import Any

from xxhash import xxh64_intdigest

from levelshift.encoding.records import members_of
from levelshift.encoding.values import Timestamp
from levelshift.encoding.wire import Integer, ListOf, Scalar, Wire, records_in
from levelshift.problems import DamagedError, Reason, RefusedError

_HEADER = struct.Struct("<4sHHqQ")
_MAGIC = b"BHBO"
_CODEC = 1
_HASHED = 1

NULL_TAG = 0xFF
_MAX_TICKS = 3155378975999999999
_GUID = struct.Struct("<IHH2s6s")
_CODES: dict[Wire, str] = {
    Scalar.BOOL: "?",
    Scalar.FLOAT: "f",
    Scalar.GUID: "16s",
    Scalar.TIMESTAMP: "q",
    Scalar.SPAN: "iiB",
}


def wrap(payload: bytes | bytearray) -> bytes:
    """Put the header before a payload, which makes a whole document."""
    return _HEADER.pack(_MAGIC, _CODEC, _HASHED, len(payload), xxh64_intdigest(payload, _CODEC)) + payload


def unwrap(data: bytes) -> memoryview:
    """Check a document's header as the game does and in the game's order, and return the payload."""
    if len(data) < _HEADER.size:
        raise bad_blob(f"{len(data)} bytes are too few for a header" if data else "the file is empty")
    magic, codec, flags, length, digest = _HEADER.unpack_from(data)
    if magic != _MAGIC:
        raise bad_blob("it does not start with BHBO")
    if codec > _CODEC:
        raise _newer(f"its codec generation is {codec}, newer than this build's {_CODEC}")
    if codec < _CODEC:
        raise bad_blob(f"its codec generation is {codec}")
    if flags & ~_HASHED:
        raise _newer(f"its header has flags 0x{flags:04X}, and this build knows only 0x0001")
    payload = memoryview(data)[_HEADER.size :]
    if length != len(payload):
        raise bad_blob(f"the header declares a length of {length} bytes, but {len(payload)} follow")
    if flags and digest != xxh64_intdigest(payload, _CODEC):
        raise bad_blob("the content does not match the hash in its header")
    return payload


def has_checksum(data: bytes) -> bool:
    """Whether a document's header asks for its hash to be checked, as the game's own files do."""
    return len(data) >= _HEADER.size and bool(_HEADER.unpack_from(data)[2] & _HASHED)


def bad_blob(cause: str) -> DamagedError:
    """The problem of bytes that the game would refuse or misread."""
    return DamagedError(Reason.BAD_BLOB, f"not a valid blob: {cause}")


def _newer(cause: str) -> RefusedError:
    return RefusedError(Reason.NEWER_CODEC, f"a blob from a newer codec: {cause}")


def fixed_code(wire: Wire) -> str | None:
    """The `struct` code of a type that always takes the same number of bytes."""
    if isinstance(wire, Integer):
        return wire.code
    return _CODES.get(wire)


def key_wire(wire: ListOf) -> Wire:
    """The type of the key before each item of a dictionary."""
    assert wire.key is not None
    return members_of(records_in(wire)[0])[wire.key].wire


# Most of a level's guids are the same few shapes.
@lru_cache(maxsize=1024)
def guid_text(data: bytes) -> str:
    """The guid that these 16 bytes hold, in .NET's order."""
    first, second, third, fourth, fifth = _GUID.unpack(data)
    return f"{first:08x}-{second:04x}-{third:04x}-{fourth.hex()}-{fifth.hex()}"


@lru_cache(maxsize=1024)
def guid_bytes(text: str) -> bytes:
    """The reverse of `guid_text`."""
    data = bytes.fromhex(text.replace("-", ""))
    return data[3::-1] + data[5:3:-1] + data[7:5:-1] + data[8:]


def timestamp(ticks: Any) -> Timestamp:
    """Make a timestamp from its ticks, if the game would take them."""
    if not 0 <= ticks <= _MAX_TICKS:
        raise ValueError("a timestamp outside the years 1 to 9999")
    return Timestamp(ticks)
