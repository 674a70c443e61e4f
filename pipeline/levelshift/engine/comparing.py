"""Comparing two documents by value, as the game reads them, whatever their encodings and generations."""

import json
import math
from collections.abc import Iterator, Mapping
from itertools import zip_longest
from typing import Any

from msgspec import Raw, Struct
from msgspec.structs import replace

from levelshift.encoding import BLOB, JSON, Codec
from levelshift.encoding.json import text as json_text
from levelshift.encoding.json import writer as json_writer
from levelshift.encoding.json.reader import JsonReader
from levelshift.encoding.records import (
    MemberRole,
    Record,
    Snapshot,
    fields_in,
    in_role,
    json_members_of,
    members_of,
)
from levelshift.encoding.values import ABSENT, Envelope, Item, Opaque, Span
from levelshift.encoding.wire import Child, Children, ListOf, Scalar, Wire, canonical_version
from levelshift.engine.census import readable_shape
from levelshift.engine.losses import shortened
from levelshift.engine.printing import override_json, printable
from levelshift.engine.registry import Registry
from levelshift.engine.target import Target
from levelshift.problems import DamagedError, PackageError

LONGEST_VALUE = 200
"""Bytes of each value in a difference, unless the caller asks for another length."""

_READER = JsonReader()


class Difference(Struct, frozen=True, gc=False):
    """One value that two documents do not share."""

    location: str
    """A JSON Pointer into the new document, or into the old one for what only that has."""
    old: str | None
    """JSON text, perhaps cut short. None where only the new document has the value."""
    new: str | None


def differences(
    old: bytes,
    old_codec: Codec,
    new: bytes,
    new_codec: Codec,
    domain: str,
    registry: Registry,
    longest: int = LONGEST_VALUE,
) -> Iterator[Difference]:
    """Yield the values that differ, in the order of the JSON. An unreadable document raises its problem."""
    comparison = _DocumentComparer(Target(registry, None), longest)
    try:
        yield from comparison.compare(_root(old, old_codec, domain), _root(new, new_codec, domain), "")
    except RecursionError:
        raise json_text.too_deep() from None


class _Operand(Struct, frozen=True):
    """One document's value at the place that is being compared. Untyped JSON has no wire."""

    wire: Wire | None
    value: Any
    snapshot: type[Snapshot] | None = None
    """The domain around it, which gives an override's field number its meaning."""


_MISSING = _Operand(None, ABSENT)


def _root(data: bytes, codec: Codec, domain: str) -> _Operand:
    if codec is JSON:
        json_text.check_text(data)
    return _Operand(Child(domain), codec.open(data, domain))


class _DocumentComparer:
    """Goes through two documents side by side, and opens only the parts whose text or records differ."""

    def __init__(self, target: Target, longest: int) -> None:
        self._target = target
        self._longest = longest

    def compare(self, old: _Operand, new: _Operand, at: str) -> Iterator[Difference]:
        if (
            old.wire is not None
            and old.wire == new.wire
            and type(old.value) is type(new.value)
            and old.value == new.value
        ):
            return  # the same text, or the same records: most of a level is never opened
        old = self._opened(old, at)
        new = self._opened(new, at)
        old = _or_default(old, new)
        new = _or_default(new, old)
        if isinstance(old.value, Snapshot) and isinstance(new.value, Snapshot):
            if old.value.__generation__ != new.value.__generation__:
                yield Difference(f"{at}/g", str(old.value.__generation__), str(new.value.__generation__))
            yield from self._by_key(self._members(old), self._members(new), f"{at}/v")
        elif (
            isinstance(old.value, Record)
            and isinstance(new.value, Record)
            and _same_form(old.value, new.value)
        ):
            inside = at if new.value.__tag__ is None else f"{at}/1"
            yield from self._by_key(self._members(old), self._members(new), inside)
        elif type(old.value) is type(new.value) is dict:
            yield from self._by_key(_untyped(old.value), _untyped(new.value), at)
        elif type(old.value) is type(new.value) and type(old.value) in (tuple, list):
            yield from self._items(old, new, at)
        elif not _same_scalar(old.value, new.value):
            yield Difference(at, self._text(old), self._text(new))

    def _opened(self, side: _Operand, at: str) -> _Operand:
        """Open a value one level further, into what the game would hold."""
        wire, value, snapshot = side.wire, side.value, side.snapshot
        if isinstance(value, Raw) and wire is not None:
            value = _READER.value(wire, value, at, whole=False)
        if isinstance(value, Item):
            value = value.value
        if isinstance(value, Envelope):
            value = self._decoded(value, at)
        if isinstance(value, Snapshot):
            snapshot = type(value)
        if isinstance(value, Opaque):
            return _Operand(None, json.loads(override_json(value).json, parse_int=_integer))
        if isinstance(value, Span):
            value = value.clamped()
        if wire is Scalar.VERSION and value is not None:
            value = canonical_version(value)
        return _Operand(wire, value, snapshot)

    def _decoded(self, envelope: Envelope, at: str) -> Any:
        try:
            snapshot = readable_shape(envelope, self._target, nested=bool(at))
            if envelope.binary:
                return BLOB.decode(envelope, snapshot)
            return _READER.snapshot(envelope, snapshot, whole=False)
        except PackageError as problem:
            raise problem.in_envelope(at) from None

    def _members(self, side: _Operand) -> dict[str, _Operand]:
        record = side.value
        members = {}
        for member in json_members_of(type(record)):
            value = getattr(record, member.name)
            if member.wire is Scalar.OVERRIDE:
                members[member.name] = _override(record, value, side.snapshot)
            elif member.name == record.__roles__.get(MemberRole.UNANCHORED_SPAN):
                span = self._opened(_Operand(member.wire, value), "")
                members[member.name] = _without_anchors(span)
            elif member.wire is not Scalar.JSON_ONLY:
                members[member.name] = _Operand(member.wire, value, side.snapshot)
        # A partial snapshot leaves out keys that the game does read.
        if side.snapshot and side.snapshot.__declaration__.partial:
            members |= {key: _Operand(Scalar.OPAQUE, Opaque(text)) for key, text in record.undeclared}
        return members

    def _by_key(
        self, old: Mapping[str, _Operand], new: Mapping[str, _Operand], at: str
    ) -> Iterator[Difference]:
        for key in {**new, **old}:
            place = at + json_text.pointer(key)
            yield from self.compare(old.get(key, _MISSING), new.get(key, _MISSING), place)

    def _items(self, old: _Operand, new: _Operand, at: str) -> Iterator[Difference]:
        if _is_dictionary(old.wire) and _is_dictionary(new.wire):
            before = self._by_own_key(old, at)
            after = self._by_own_key(new, at)
            for key, (index, _) in {**before, **after}.items():
                pair = [side[key][1] if key in side else _MISSING for side in (before, after)]
                yield from self.compare(pair[0], pair[1], f"{at}/{index}")
            return
        pairs = zip_longest(_item_operands(old), _item_operands(new), fillvalue=_MISSING)
        for index, (old_item, new_item) in enumerate(pairs):
            yield from self.compare(old_item, new_item, f"{at}/{index}")

    def _by_own_key(self, side: _Operand, at: str) -> dict[object, tuple[int, _Operand]]:
        """A dictionary's items and their indexes, by key. Of two with one key, the game keeps the later."""
        items = {}
        for index, item in enumerate(_item_operands(side)):
            place = f"{at}/{index}"
            key = item.value.key if isinstance(item.value, Item) else None
            if key is None and (record := self._opened(item, place).value) is not None:
                # An envelope in a dictionary is keyed by its first member.
                name = side.wire.key if isinstance(side.wire, ListOf) else None
                name = name or next(iter(members_of(type(record))), "")
                key = _whole(record, name, place)
            items[key] = (index, item)
        return items

    def _text(self, side: _Operand) -> str | None:
        if side.value is ABSENT:
            return None
        if side.wire is None:
            text = json.dumps(side.value, separators=(",", ":"), ensure_ascii=False).encode(errors="replace")
        else:
            text = json_writer.encode(printable(side.value, self._target))
        return shortened(text, self._longest)


def _or_default(side: _Operand, other: _Operand) -> _Operand:
    """Stand a domain's default in for a missing envelope, at the generation of the other document's."""
    if side.value is ABSENT and isinstance(side.wire, Child) and isinstance(other.value, Snapshot):
        return _Operand(side.wire, type(other.value)(), type(other.value))
    return side


def _without_anchors(side: _Operand) -> _Operand:
    if isinstance(side.value, Span):
        return _Operand(side.wire, Span(side.value.start, side.value.length))
    return side


def _override(modification: Any, value: Any, snapshot: type[Snapshot] | None) -> _Operand:
    """Read an override as the member that it replaces, or as any JSON if it fits none."""
    if value is None:
        return _Operand(None, None)
    text = override_json(Opaque(bytes(value)) if isinstance(value, Raw) else value)
    key = _whole(modification, modification.__roles__[MemberRole.OVERRIDE_KEY], "")
    if snapshot and key and (field := fields_in(snapshot).get(in_role(key, MemberRole.OVERRIDE_FIELD))):
        wire = field[1].wire
        if isinstance(wire, ListOf) and in_role(key, MemberRole.OVERRIDE_INDEX) != -1:
            wire = wire.item
        try:
            return _Operand(wire, _READER.value(wire, Raw(text.json), "", whole=True), snapshot)
        except DamagedError:
            pass
    return _Operand(Scalar.OPAQUE, text)


def _whole(record: Record, name: str, at: str) -> Any:
    """Read one member fully, and without undeclared keys, so that it can be a dictionary's key."""
    value = getattr(record, name, None)
    if isinstance(value, Raw):
        value = _READER.value(members_of(type(record))[name].wire, value, f"{at}/{name}", whole=True)
    return replace(value, undeclared=()) if isinstance(value, Record) else value


def _item_operands(side: _Operand) -> Iterator[_Operand]:
    wire: Wire | None = None
    if isinstance(side.wire, ListOf):
        wire = side.wire.item
    elif isinstance(side.wire, Children):
        wire = Child(side.wire.domain)
    return (_Operand(wire, item, side.snapshot) for item in side.value)


def _untyped(members: dict[str, Any]) -> dict[str, _Operand]:
    return {key: _Operand(None, value) for key, value in members.items()}


def _is_dictionary(wire: Wire | None) -> bool:
    return isinstance(wire, Children) or (isinstance(wire, ListOf) and wire.key is not None)


def _same_form(old: Record, new: Record) -> bool:
    return old.__tag__ == new.__tag__


def _same_scalar(old: Any, new: Any) -> bool:
    if isinstance(old, float) and isinstance(new, float) and math.isnan(old):
        return math.isnan(new)
    if isinstance(old, str) and isinstance(new, str):
        return json_writer.encode(str(old)) == json_writer.encode(str(new))  # bad UTF-8 reads as U+FFFD
    return isinstance(old, bool) == isinstance(new, bool) and bool(old == new)


def _integer(digits: str) -> float:
    """Parse a JSON integer. Python refuses thousands of digits, and the game holds no such integer."""
    return int(digits) if len(digits) < 100 else float(digits)
