"""Checking every member of a JSON value: at C speed where it is spelt as the game spells it.

The strict types accept less than the general reader does, and never more. What they reject is left to it.
They skip nothing, so what they accept is also UTF-8 and not nested too deeply.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw

from levelshift.encoding.json.reader import JsonReader, ReadingLoss
from levelshift.encoding.json.structs import NO_DATE, UNUSUAL, StructFields, StructTypes
from levelshift.encoding.json.text import (
    LONGEST_TRIED_WHOLE,
    LONGEST_UNCOUNTED,
    SYNTAX_ERRORS,
    check_text,
    is_compact,
)
from levelshift.encoding.records import Record, Snapshot, children_of, members_of, models_in, per_record
from levelshift.encoding.values import Buffer, Envelope
from levelshift.encoding.wire import Family, Integer, ListOf, Model, Scalar, Wire
from levelshift.results import LossKind

_TIME_OF_DAY = re.compile(rb"T\d\d:\d\d:\d\d")
_I32 = Annotated[int, Meta(ge=-(2**31), lt=2**31)]
_PART = "(0|[1-9][0-9]{0,8})"
_LONGEST_PAYLOAD = 256 << 10
"""The longest payload that is decoded at once. No object in a shorter text has too many keys."""
_DEEPEST_OVERRIDE = 5
"""The nesting up to which the strict types take an override. A deeper one goes to the general reader."""


def _any_json(depth: int) -> Any:
    """The type of any JSON value that is nested at most so deeply."""
    scalar: Any = None | bool | int | float | str
    if depth == 0:
        return scalar
    inner = _any_json(depth - 1)
    return scalar | list[inner] | dict[str, inner]  # type: ignore[valid-type]


_SCALARS: dict[Scalar, Any] = {
    Scalar.BOOL: bool,
    # A larger one may be spelt as an integer, which the game cannot read.
    Scalar.FLOAT: Annotated[float, Meta(gt=-(2.0**63), lt=2.0**63)],
    Scalar.GUID: str,
    Scalar.VERSION: Annotated[str, Meta(pattern=rf"^{_PART}(\.{_PART}){{1,3}}\Z")] | None,
    Scalar.TIMESTAMP: str,
    Scalar.SPAN: tuple[_I32, _I32],
    Scalar.OPAQUE: _any_json(_DEEPEST_OVERRIDE),
    Scalar.JSON_ONLY: int,
    Scalar.OVERRIDE: _any_json(_DEEPEST_OVERRIDE),
}


def may_hold_a_date(data: bytes, time_of_day: re.Pattern[bytes] = _TIME_OF_DAY) -> bool:
    """Whether any string might be just a date, which fails the game's read.

    This one scan spares most documents a test of each string.
    """
    if b"\\" in data and b"\\u00" in data:
        return True
    return time_of_day.search(data) is not None or (b"(" in data and b"Date(" in data)


def strict_payload(snapshot: type[Snapshot], payload: bytes) -> Any:
    """Every member of a snapshot that holds no envelope, or None if the strict types reject any."""
    return _decoded_payload(snapshot, payload, may_hold_a_date(payload, _time_outside_timestamps(snapshot)))


def strict_value(wire: Wire, raw: Raw, dates: bool = False) -> Any:
    """A member or an item with all that is in it, or `UNUSUAL` if the strict types reject it."""
    if isinstance(wire, ListOf) and len(raw) > LONGEST_TRIED_WHOLE:
        return UNUSUAL
    if len(raw) > LONGEST_UNCOUNTED:  # the decoder builds a list before it looks at its length
        return UNUSUAL
    try:
        return _decoder(wire, dates)(raw)
    except SYNTAX_ERRORS:
        return UNUSUAL


def strict_items(wire: Wire, items: Iterable[Raw], dates: bool = False) -> Iterator[Any]:
    """Each item with all that is in it, or its text if the strict types reject it."""
    decode = _decoder(wire, dates)
    for item in items:
        try:
            value = decode(item) if len(item) <= LONGEST_UNCOUNTED else item
        except SYNTAX_ERRORS:
            value = item
        yield value


def _decoded_payload(snapshot: type[Snapshot], payload: Buffer, dates: bool) -> Any:
    if len(payload) > _LONGEST_PAYLOAD:
        return None
    try:
        return _payload_decoder(snapshot, dates)(payload)
    except SYNTAX_ERRORS:
        return None


@per_record
def _time_outside_timestamps(snapshot: type[Snapshot]) -> re.Pattern[bytes]:
    """A pattern that finds a time of day, except behind a key that only timestamps have."""
    members = [member for model in models_in(snapshot).values() for member in members_of(model).values()]
    keys = {member.name for member in members if member.wire is Scalar.TIMESTAMP}
    keys -= {member.name for member in members if member.wire is not Scalar.TIMESTAMP}
    exceptions = [rf'(?<!"{key}":"[-0-9]{{10}}T..:..:..)'.encode() for key in sorted(keys)]
    return re.compile(_TIME_OF_DAY.pattern + b"".join(exceptions))


@cache
def strict_types(dates: bool) -> StructTypes:
    """The types that decode every member. With `dates`, they test each string for being just a date."""

    def fields_of(record: type[Record]) -> StructFields:
        # A missing key gives the member's own default, so a decoded struct can hold records.
        return [(name, types.of_value(m.wire), m.default) for name, m in members_of(record).items()]

    types = StructTypes(_SCALARS | {Scalar.TEXT: (NO_DATE if dates else str) | None}, fields_of)
    return types


@cache
def _decoder(wire: Wire, dates: bool) -> Callable[[Any], Any]:
    return msgspec.json.Decoder(strict_types(dates).of_value(wire)).decode


@per_record
def _payload_decoder(snapshot: type[Snapshot], dates: bool) -> Callable[[Buffer], Any]:
    return msgspec.json.Decoder(strict_types(dates).of_members(snapshot)).decode


def strict_model_of(struct: type) -> type[Record] | None:
    """The model that one of the strict types mirrors."""
    return strict_types(False).model_of(struct) or strict_types(True).model_of(struct)


class JsonChecker:
    """Raises the DamagedError of the first member that the game would misread.

    A value whose key stands again later is checked too, as the game reads it before it replaces it.
    """

    def __init__(self, document: bytes) -> None:
        self._unchecked: bytes | None = document
        self._dates = may_hold_a_date(document)
        self._reader = JsonReader(self._check_shadowed)

    def snapshot(self, envelope: Envelope, snapshot: type[Snapshot], postponed: Collection[str] = ()) -> Any:
        """Check one envelope, without those in it, and return its value.

        Usually that is a strict struct. Otherwise it is a record whose members are still text, and the lists
        named in `postponed` are left for the caller to check with `items`.
        """
        if envelope.undeclared:
            self._check_text()
        if not children_of(snapshot):
            value = _decoded_payload(snapshot, envelope.payload, self._dates)
            if value is not None:
                return value
        value = self._reader.snapshot(envelope, snapshot, whole=False)
        if value.undeclared or not is_compact(envelope.payload, envelope.members or {}):
            self._check_text()
        self._members(value, "", postponed)
        return value

    def value(self, wire: Wire, raw: Raw, at: str) -> None:
        """Check one member or item."""
        if strict_value(wire, raw, self._dates) is not UNUSUAL:
            return
        if not isinstance(wire, ListOf):
            self._check_text()
        value = self._reader.value(wire, raw, at, whole=False)
        if isinstance(value, Record):
            self._members(value, at if value.__tag__ is None else at + "/1")
        elif isinstance(wire, ListOf) and value:
            for _ in self._items(wire.item, value, at):
                pass

    def items(self, wire: ListOf, raw: Raw, at: str) -> Iterator[Any]:
        """Check a list item by item, and give each one as `strict_items` does."""
        return self._items(wire.item, self._reader.value(wire, raw, at, whole=False) or (), at)

    def _check_text(self) -> None:
        """Scan the whole document's encoding and depth, once. The general reader skips text unseen."""
        if self._unchecked is not None:
            check_text(self._unchecked)
            self._unchecked = None

    def _items(self, wire: Wire, items: tuple[Raw, ...], at: str) -> Iterator[Any]:
        for index, item in enumerate(strict_items(wire, items, self._dates)):
            if type(item) is Raw:
                self.value(wire, item, f"{at}/{index}")
            yield item

    def _members(self, record: Record, at: str, postponed: Collection[str] = ()) -> None:
        for name, member in members_of(type(record)).items():
            value = getattr(record, name)
            if isinstance(value, Raw) and name not in postponed:
                self.value(member.wire, value, f"{at}/{name}")

    def _check_shadowed(self, loss: ReadingLoss) -> None:
        if loss.kind is not LossKind.DUPLICATE or loss.model is None:
            return
        self._check_text()
        member = members_of(loss.model).get(loss.key)
        if member and isinstance(member.wire, Scalar | Integer | ListOf | Model | Family):
            self.value(member.wire, loss.old, loss.location)
