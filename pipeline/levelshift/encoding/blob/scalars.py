"""How a blob holds each scalar. The reader and the writer share this."""

import struct
from functools import lru_cache
from typing import Any

from levelshift.encoding.records import members_of
from levelshift.encoding.values import Timestamp
from levelshift.encoding.wire import Integer, ListOf, Scalar, Wire, records_in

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
    """A timestamp from its ticks, if the game would take them."""
    if not 0 <= ticks <= _MAX_TICKS:
        raise ValueError("a timestamp outside the years 1 to 9999")
    return Timestamp(ticks)
