"""JSON scalars, read as leniently as the game reads them. A ValueError says what was expected."""

import math
import re
import struct
from collections.abc import Callable
from datetime import datetime, timedelta

import orjson

from levelshift.encoding.json.text import split_array
from levelshift.encoding.values import (
    ZERO_GUID,
    Opaque,
    Span,
    Timestamp,
    VerbatimNumber,
    VerbatimSpan,
    VerbatimText,
)
from levelshift.encoding.wire import MAX_ITEMS, Integer, Scalar, canonical_version, to_f32

_NUMBER = re.compile(rb"[+-]?(\d++(\.\d*+)?|\.\d++)([eE][+-]?\d+)?|NaN|-?Infinity")
_WORDS = {b"null": 0, b"false": 0, b"true": 1}
_GUID = re.compile(r"[{(]?([0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{32})[})]?", re.IGNORECASE)
_CANONICAL_GUID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}")
_LONG_INTEGER = re.compile(rb"-?\d{19,}")
_INTEGERS_OF_64_BITS = Integer("q").bounds
_SPAN_PART = Integer("i")
_DOTNET_NAN = -math.nan  # its sign bit is set
_TIMESTAMP = re.compile(
    r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.(\d{1,7}))?([Zz]|[+-]\d\d(?::?\d\d)?)?", re.ASCII
)
_MICROSOFT_DATE = re.compile(r"/Date\(-?\d+([+-]\d{4})?\)/")


def read(wire: Scalar | Integer, raw: bytes) -> tuple[object, bool]:
    """The value that the game reads, and whether writing that back would lose what the text says."""
    if isinstance(wire, Scalar):
        return _READERS[wire](raw), raw == b"null" and wire in (Scalar.BOOL, Scalar.FLOAT)
    return _read_integer(wire, raw)


def _read_integer(wire: Integer, raw: bytes) -> tuple[int, bool]:
    number = _read_number(raw)
    if raw.startswith(b'"') and not raw.strip(b'"').strip().lstrip(b"+-").isdigit():
        raise ValueError("only digits in a quoted integer")
    # Ties go to even, as in the game.
    if not math.isfinite(number) or round(number) not in wire.bounds:
        raise ValueError(f"an integer that fits {struct.calcsize('<' + wire.code) * 8} bits")
    return round(number), raw == b"null" or round(number) != number


def canonical_guid(text: str) -> str | None:
    """A guid as the game prints it, or None where the game cannot parse it."""
    if _CANONICAL_GUID.fullmatch(text):
        return text
    if not (match := _GUID.fullmatch(text.strip())):
        return None
    digits = match[1].replace("-", "").lower()
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"


def _read_number(raw: bytes) -> float:
    if raw in _WORDS:
        return _WORDS[raw]
    text = raw.strip(b'"').strip()
    if len(text) < 21 and text.removeprefix(b"-").isdigit():
        return int(text)
    if not _NUMBER.fullmatch(text):
        raise ValueError("a number")
    return float(text)


def _read_castable(raw: bytes) -> float:
    """Read a number for a float or a bool. The game cannot cast an integer beyond 64 bits to either."""
    if _LONG_INTEGER.fullmatch(raw) and (len(raw) > 20 or int(raw) not in _INTEGERS_OF_64_BITS):
        raise ValueError("a number that fits 64 bits, or has a decimal point or an exponent")
    return _read_number(raw)


def _read_float(raw: bytes) -> float:
    number = VerbatimNumber(to_f32(_read_castable(raw)))
    if raw in _WORDS:
        return float(number)
    if math.isnan(number):
        return _DOTNET_NAN
    number.json = raw
    return number


def _read_bool(raw: bytes) -> bool:
    word = raw.strip(b'"').lower()
    if word in (b"true", b"false"):
        return word == b"true"
    if raw.startswith(b'"'):
        raise ValueError("true or false")
    return _read_castable(raw) != 0


def _read_text(raw: bytes) -> str | None:
    if raw == b"null":
        return None
    if not raw.startswith(b'"'):
        raise ValueError("a string")
    text: str = orjson.loads(raw)
    if _parse_timestamp(text) or _MICROSOFT_DATE.fullmatch(text):
        raise ValueError("text that is not just a timestamp, which the game's parser takes for a date")
    return text


def _read_guid(raw: bytes) -> str:
    if raw[0] in b"[{":  # the game takes one token for it, and so loses its place
        raise ValueError("a guid in quotes")
    if raw.startswith(b'"') and (guid := canonical_guid(orjson.loads(raw))):
        return guid
    return _verbatim_text(ZERO_GUID, raw)


def _read_version(raw: bytes) -> str | None:
    if raw == b"null":
        return None
    if raw[0] not in b'"[{':
        return _verbatim_text("", raw)  # the game reads a number or a bool as no version
    if raw[0] in b"[{" or (version := canonical_version(orjson.loads(raw))) is None:
        raise ValueError('a version of two to four numbers, such as "1.0"')
    return _verbatim_text(version, raw)


def _read_timestamp(raw: bytes) -> Timestamp:
    if raw.startswith(b'"') and (timestamp := _parse_timestamp(orjson.loads(raw))):
        return timestamp
    return Timestamp(0, raw)


def _read_span(raw: bytes) -> Span:
    """Read a span. The game converts every item, and takes fewer than two, or no array, as one frame."""
    span = Span()
    parts = split_array(raw, MAX_ITEMS) if raw.startswith(b"[") else []
    try:
        numbers = [_read_integer(_SPAN_PART, bytes(part))[0] for part in parts]
    except ValueError:
        raise ValueError("a span of two 32-bit integers, such as [1,60]") from None
    if len(numbers) >= 2:
        start, length = numbers[:2]
        anchors = sum(bit for bit, number in ((1, start), (2, length)) if number < 0)
        span = Span(abs(start), abs(length), anchors).clamped()
    spelt = VerbatimSpan(*span)
    spelt.json = raw
    return spelt


def _parse_timestamp(text: str) -> Timestamp | None:
    if not (match := _TIMESTAMP.fullmatch(text)):
        return None
    seconds, fraction, zone = match.groups("")
    fraction = fraction.rstrip("0")
    try:
        moment = datetime.fromisoformat(seconds + zone.upper())
    except ValueError:
        return None
    elapsed = moment.replace(tzinfo=None) - datetime.min - (moment.utcoffset() or timedelta())
    ticks = elapsed // timedelta(seconds=1) * 10**7 + int(fraction.ljust(7, "0"))
    decimals = f".{fraction}".rstrip(".")
    return Timestamp(ticks, f'"{seconds}{decimals}{zone}"'.encode())


def _verbatim_text(value: str, raw: bytes) -> VerbatimText:
    text = VerbatimText(value)
    text.json = raw
    return text


_READERS: dict[Scalar, Callable[[bytes], object]] = {
    Scalar.BOOL: _read_bool,
    Scalar.FLOAT: _read_float,
    Scalar.TEXT: _read_text,
    Scalar.GUID: _read_guid,
    Scalar.VERSION: _read_version,
    Scalar.TIMESTAMP: _read_timestamp,
    Scalar.SPAN: _read_span,
    Scalar.OPAQUE: Opaque,
    Scalar.JSON_ONLY: Opaque,
    Scalar.OVERRIDE: Opaque,
}
