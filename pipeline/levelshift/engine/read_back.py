"""Proving that new bytes hold the migrated value. The game loads wrong output without a word."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from msgspec import Raw
from msgspec.structs import astuple

from levelshift.encoding import JSON, Codec
from levelshift.encoding.json import writer as json_writer
from levelshift.encoding.json.reader import JsonReader
from levelshift.encoding.json.usual import usual_value
from levelshift.encoding.records import NewEnvelope, Record, members_of
from levelshift.encoding.values import ABSENT, Envelope, Item, Opaque, Span
from levelshift.encoding.wire import Child, Children, ListOf, Scalar, Wire, to_f32
from levelshift.problems import FailedError, Reason

_READER = JsonReader()
_LONGEST_MESSAGE = 500


def read_back_document(root: NewEnvelope, codec: Codec, ceilings: Mapping[str, int]) -> bytes:
    """Write a document, and check that it reads back as this value with every envelope at its ceiling."""
    domain = type(root.value).__name__
    with _verifying(f"the migrated {domain}"):
        data = codec.encode(root)
        _ReadBackComparer(codec, ceilings).envelope(root, codec.open(data, domain))
    return data


def read_back_value(wire: Wire, value: object) -> bytes:
    """Write the JSON of a member or an item, and check that it reads back as this value."""
    with _verifying(f"a migrated {type(value).__name__}"):
        text = json_writer.encode(value)
        if not _ReadBackComparer(JSON, {}).is_same(wire, value, Raw(text)):
            raise ValueError("it reads back as another value")
    return text


@contextmanager
def _verifying(what: str) -> Iterator[None]:
    """Turn any error in writing or reading back into `verify_failed`."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        message = f"{what} is not sound: {str(error)[:_LONGEST_MESSAGE]}"
        raise FailedError(Reason.VERIFY_FAILED, message) from error


def _seems_whole(value: object) -> bool:
    """Whether it is a list or a record that is worth reading back whole. One that holds text is not."""
    if isinstance(value, Record):
        return Raw not in map(type, astuple(value))
    return type(value) is tuple


class _ReadBackComparer:
    """Compares what was written with what is read. JSON is opened as far as the written value was."""

    def __init__(self, codec: Codec, ceilings: Mapping[str, int]) -> None:
        self._codec = codec
        self._ceilings = ceilings

    def envelope(self, written: NewEnvelope | Envelope, read: Envelope) -> None:
        if read.generation != self._ceilings[read.domain]:
            raise ValueError(f"{read.domain} reads back at generation {read.generation}")
        if isinstance(written, Envelope):
            if written.domain != read.domain or bytes(written.source) != bytes(read.source):
                raise ValueError(f"{read.domain} reads back as other bytes")
            return
        snapshot = type(written.value)
        if snapshot.__name__ != read.domain or written.undeclared != read.undeclared or read.duplicates:
            raise ValueError(f"{snapshot.__name__} reads back in another envelope")
        if self._codec is JSON:
            value = _READER.snapshot(read, snapshot, whole=False)
        else:
            value = self._codec.decode(read, snapshot)
        if not self._has_same_members(written.value, value):
            raise ValueError(f"{read.domain} reads back with other keys")

    def is_same(self, wire: Wire, written: Any, read: Any) -> bool:
        if type(read) is Raw and type(written) is not Raw:
            if _seems_whole(written) and usual_value(wire, read) == written:
                return True
            read = _READER.value(wire, read, "", whole=False)
        if written == read:
            return True
        if isinstance(wire, Child | Children):
            return self._is_same_slot(written, read)
        # Equality is too strict for a few values, and those can stand anywhere.
        if wire is Scalar.FLOAT:
            return to_f32(written) == read or (math.isnan(written) and math.isnan(read))
        if wire is Scalar.SPAN:
            return bool(Span.clamped(written) == read)
        if wire is Scalar.OVERRIDE:
            return written is None and read == Opaque(b"null")
        if type(written) is Item:
            return (
                type(read) is Item
                and written.key == read.key
                and self.is_same(wire, written.value, read.value)
            )
        if isinstance(wire, ListOf) and type(written) is type(read) is tuple and len(written) == len(read):
            return all(self.is_same(wire.item, *pair) for pair in zip(written, read, strict=True))
        return isinstance(written, Record) and self._has_same_members(written, read)

    def _is_same_slot(self, written: Any, read: Any) -> bool:
        if written is None or read is None:
            return written is read
        if isinstance(read, tuple):
            return len(written) == len(read) and all(map(self._is_same_slot, written, read))
        if isinstance(read, Item):
            return read.key in (None, written.key) and self._is_same_slot(written.value, read.value)
        self.envelope(written, read)
        return True

    def _has_same_members(self, written: Record, read: object) -> bool:
        if type(written) is not type(read):
            return False
        for name, member in members_of(type(written)).items():
            value = getattr(written, name)
            if value is not ABSENT and not self.is_same(member.wire, value, getattr(read, name)):
                raise ValueError(f"{type(written).__name__}.{name} reads back as another value")
        return bool(written.undeclared == read.undeclared)
