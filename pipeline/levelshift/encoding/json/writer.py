"""Records to JSON: compact, `g` first, no byte order mark."""

import math
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from typing import Any, TypeAlias

import msgspec
from msgspec import Raw

from levelshift.encoding.records import NewEnvelope, Record, Snapshot, json_members_of, per_record
from levelshift.encoding.source import LazyFunctions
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

_Write: TypeAlias = Callable[[Any, bytearray], None]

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


def _write(value: object, out: bytearray) -> None:
    _WRITERS[type(value)](value, out)


def _writer(held: type) -> _Write:
    """The function that appends the values of one class."""
    if held in (tuple, list):
        return _write_items
    if issubclass(held, Snapshot):
        return lambda snapshot, out: _write_envelope(NewEnvelope(snapshot), out)
    if issubclass(held, Record):
        return _record_writer(held)
    if held is NewEnvelope:
        return _write_envelope
    if held is Item:
        return lambda item, out: _write(item.value, out)
    if spell := _SPELLINGS.get(held):
        return lambda value, out: out.extend(spell(value))
    if issubclass(held, int):  # such as a step's own enum
        return lambda number, out: out.extend(b"%d" % number)
    raise TypeError(f"JSON cannot hold {held.__name__}")


def _write_envelope(envelope: NewEnvelope, out: bytearray) -> None:
    out += b'{"g":%d,"v":' % envelope.value.__generation__
    _record_writer(type(envelope.value))(envelope.value, out)
    if envelope.undeclared:
        out += b"," + _undeclared(envelope.undeclared)
    out += b"}"


def _write_items(items: Iterable[object], out: bytearray) -> None:
    out += b"["
    separator = b""
    for item in items:
        out += separator
        separator = b","
        _WRITERS[type(item)](item, out)
    out += b"]"


@per_record
def _record_writer(model: type[Record]) -> _Write:
    """A model's writer, which holds all of the text that is the same for every value."""
    members = [(m.name, _encode(m.name) + b":", m.omitted_if_null) for m in json_members_of(model)]
    start = b"{" if model.__tag__ is None else b"[%d,{" % model.__tag__
    end = b"}" if model.__tag__ is None else b"}]"

    def write_record(record: Record, out: bytearray) -> None:
        out += start
        separator = b""
        for name, key, omitted_if_null in members:
            value = getattr(record, name)
            if value is ABSENT or (value is None and omitted_if_null):
                continue
            out += separator + key
            separator = b","
            # Most values are scalars, and this spares each of them a call.
            if spell := _SPELLINGS.get(type(value)):
                out += spell(value)
            else:
                _WRITERS[type(value)](value, out)
        if record.undeclared:
            out += separator + _undeclared(record.undeclared)
        out += end

    return write_record


def _undeclared(undeclared: Undeclared) -> bytes:
    return b",".join(b"%s:%s" % (_encode(key), text) for key, text in undeclared)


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
_WRITERS: LazyFunctions[type] = LazyFunctions(_writer)
