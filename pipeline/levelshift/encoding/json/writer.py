"""Records to JSON: compact, `g` first, no byte order mark."""

import math
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from typing import Any

import msgspec
from msgspec import Raw

from levelshift.encoding.records import NewEnvelope, Record, Snapshot, json_members_of, per_record
from levelshift.encoding.values import (
    ABSENT,
    Envelope,
    Item,
    Opaque,
    Span,
    Timestamp,
    Undeclared,
    VerbatimNumber,
    VerbatimSpan,
    VerbatimText,
)
from levelshift.encoding.wire import to_f32

_encode = msgspec.json.Encoder().encode


def encode(value: object) -> bytes:
    """Write a whole document, or any value in one."""
    out = bytearray()
    _write(value, out)
    return bytes(out)


def float_text(number: float) -> bytes:
    """An f32 as the game prints it."""
    number = to_f32(number)
    if math.isnan(number):
        return b'"NaN"'
    if math.isinf(number):
        return b'"Infinity"' if number > 0 else b'"-Infinity"'
    text = b"%.7G" % number
    if to_f32(float(text)) != number:
        text = b"%.9G" % number
    if b"." in text or b"E" in text:
        return text
    return text + b".0"


def _write(value: Any, out: bytearray) -> None:
    if spell := _SPELLINGS.get(type(value)):
        out += spell(value)
    elif type(value) in (tuple, list):
        _write_items(value, out)
    elif isinstance(value, Snapshot):
        _write(NewEnvelope(value), out)
    elif isinstance(value, Record):
        _write_record(value, out)
    elif isinstance(value, NewEnvelope):
        out += b'{"g":%d,"v":' % value.value.__generation__
        _write_record(value.value, out)
        out += b","
        _write_undeclared(value.undeclared, out)
        _close(b"}", out)
    elif isinstance(value, Item):
        _write(value.value, out)
    elif isinstance(value, int):  # such as a step's own enum
        out += b"%d" % value
    else:
        raise TypeError(f"JSON cannot hold {type(value).__name__}")


def _write_items(items: Iterable[object], out: bytearray) -> None:
    out += b"["
    for item in items:
        _write(item, out)
        out += b","
    _close(b"]", out)


def _write_record(record: Record, out: bytearray) -> None:
    start, members, end = _frame(type(record))
    out += start
    for name, key, omitted_if_null in members:
        value = getattr(record, name)
        if value is ABSENT or (value is None and omitted_if_null):
            continue
        out += key
        _write(value, out)
        out += b","
    if record.undeclared:
        _write_undeclared(record.undeclared, out)
    _close(end, out)


@per_record
def _frame(record: type[Record]) -> tuple[bytes, list[tuple[str, bytes, bool]], bytes]:
    """All of a model's text that is the same for every value."""
    members = [(m.name, _encode(m.name) + b":", m.omitted_if_null) for m in json_members_of(record)]
    if record.__tag__ is None:
        return b"{", members, b"}"
    return b"[%d,{" % record.__tag__, members, b"}]"


def _write_undeclared(undeclared: Undeclared, out: bytearray) -> None:
    for key, text in undeclared:
        out += b"%s:%s," % (_encode(key), text)


def _close(end: bytes, out: bytearray) -> None:
    """End an array or an object. Every value is followed by a comma, so the last one's is taken back."""
    if out.endswith(b","):
        del out[-1]
    out += end


def _text(text: str) -> bytes:
    try:
        return _encode(text)
    except UnicodeEncodeError:  # a blob's bytes that are not UTF-8, which the game reads as U+FFFD
        return _encode(text.encode(errors="surrogateescape").decode(errors="replace"))


def _span(span: Span) -> bytes:
    start = -span.start if span.anchors & 1 else span.start
    length = -span.length if span.anchors & 2 else span.length
    return b"[%d,%d]" % (start, length)


def _timestamp(timestamp: Timestamp) -> bytes:
    if timestamp.json:
        return timestamp.json
    seconds, fraction = divmod(timestamp.ticks, 10**7)
    moment = datetime.min + timedelta(seconds=seconds)
    decimals = f".{fraction:07}".rstrip(".0")
    return f'"{moment.isoformat()}{decimals}Z"'.encode()


def _verbatim(value: Opaque | VerbatimText | VerbatimNumber) -> bytes:
    return value.json


_SPELLINGS: dict[type, Callable[[Any], Any]] = {
    Raw: memoryview,
    type(None): _encode,
    bool: _encode,
    int: _encode,
    float: float_text,
    str: _text,
    Span: _span,
    Timestamp: _timestamp,
    Envelope: lambda envelope: envelope.source,
    Opaque: _verbatim,
    VerbatimText: _verbatim,
    VerbatimNumber: _verbatim,
    VerbatimSpan: lambda span: span.json or _span(span),
}
