"""Comparing two documents by value, whatever their encodings and generations. Every key counts."""

import json
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import zip_longest
from typing import Any

from msgspec import Raw, Struct
from msgspec.structs import replace

from levelshift.encoding import BLOB, JSON, Codec
from levelshift.encoding.json import scalars as json_scalars
from levelshift.encoding.json import text as json_text
from levelshift.encoding.json import writer as json_writer
from levelshift.encoding.json.reader import NULL, JsonReader, text_of
from levelshift.encoding.members import MemberRole
from levelshift.encoding.records import (
    Record,
    Snapshot,
    fields_in,
    id_member_of,
    in_role,
    json_members_of,
    members_of,
)
from levelshift.encoding.values import ABSENT, Envelope, Item, Opaque, Span, Undeclared
from levelshift.encoding.wire import Child, Children, Integer, ListOf, Scalar, Wire, canonical_version
from levelshift.engine.census import readable_shape
from levelshift.engine.losses import cut_json
from levelshift.engine.nesting import slots_of
from levelshift.engine.printing import as_json_value, override_json
from levelshift.engine.registry import Registry
from levelshift.engine.target import Target
from levelshift.problems import DamagedError, PackageError, Reason

LONGEST_VALUE = 200
"""Bytes of each value in a difference, unless the caller asks for another length."""

_READER = JsonReader()
_AS_IT_IS = JsonReader(fills_in_defaults=False)


class Difference(Struct, frozen=True, gc=False):
    """One value that two documents do not share."""

    location: str
    """A JSON Pointer into the new document, or into the old one for what only that has."""
    old: str | None
    """JSON text, perhaps cut short. None where only the new document has the value."""
    new: str | None
    misfit: str | None = None
    """Instead of two values: how a blob's envelope departs from levelshift's layout of it."""


def differences(
    old: bytes,
    old_codec: Codec,
    new: bytes,
    new_codec: Codec,
    domain: str,
    registry: Registry,
    longest: int = LONGEST_VALUE,
) -> Iterator[Difference]:
    """Yield the values that differ, in the order of the JSON. An unreadable document raises its problem.

    A blob that levelshift's layout does not give back is not compared, since its values would be in doubt.
    """
    target = Target(registry, None)
    comparison = _DocumentComparer(target, longest, is_mixed=old_codec is not new_codec)
    try:
        first, second = _root(old, old_codec, domain), _root(new, new_codec, domain)
        misfits = [*_misfits(first.value, "", "first", target), *_misfits(second.value, "", "second", target)]
        yield from misfits or comparison.compare(first, second, "")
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
    root = codec.open(data, domain)
    if codec is JSON:
        json_text.check_text(text_of(data, root))
    return _Operand(Child(domain), root)


def _misfits(envelope: Envelope, at: str, side: str, target: Target) -> Iterator[Difference]:
    """The envelopes of a blob that are not the same bytes once they are read and written."""
    if not envelope.binary:
        return
    try:
        value = BLOB.decode(envelope, readable_shape(envelope, target, nested=bool(at)))
    except PackageError as problem:
        if problem.reason is not Reason.BAD_BLOB:
            raise problem.in_envelope(at) from None
        yield Difference(at, None, None, f"the {side} is {problem.problem.detail}")
        return
    written = BLOB.open(BLOB.encode(value), envelope.domain).payload
    if bytes(written) != bytes(envelope.payload):
        offset = next(
            n for n, (one, other) in enumerate(zip_longest(written, envelope.payload)) if one != other
        )
        misfit = f"in the {side}, byte {offset:,} of {envelope.domain} is not what levelshift writes there"
        yield Difference(at, None, None, misfit)
    for place, slot in slots_of(value):
        if slot:
            yield from _misfits(slot, f"{at}/v{place}", side, target)


class _DocumentComparer:
    """Goes through two documents side by side, and opens only the parts whose text or records differ."""

    def __init__(self, target: Target, longest: int, *, is_mixed: bool) -> None:
        self._target = target
        self._is_mixed = is_mixed
        self._longest = longest

    def compare(self, old: _Operand, new: _Operand, at: str) -> Iterator[Difference]:
        if (
            old.wire is not None
            and old.wire == new.wire
            and type(old.value) is type(new.value)
            and old.value == new.value
        ):
            return  # the same text, or the same records: most of a level is never opened
        envelopes = [side.value.value if type(side.value) is Item else side.value for side in (old, new)]
        beside = [each.undeclared if isinstance(each, Envelope) else () for each in envelopes]
        old = self._opened(old, at)
        new = self._opened(new, at)
        if isinstance(old.value, Snapshot) and isinstance(new.value, Snapshot):
            if old.value.__generation__ != new.value.__generation__:
                yield Difference(f"{at}/g", str(old.value.__generation__), str(new.value.__generation__))
            yield from self._by_key(self._members(old), self._members(new), f"{at}/v")
            yield from self._by_key(_undeclared(beside[0]), _undeclared(beside[1]), at)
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
        if isinstance(value, Raw) and _reading_hides_something(wire, value):
            value = Opaque(bytes(value))
        if isinstance(value, Raw) and wire is not None:
            value = _AS_IT_IS.value(wire, value, at, whole=False)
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
        if wire is Scalar.VERSION and isinstance(value, str):
            value = canonical_version(value)
        return _Operand(wire, value, snapshot)

    def _decoded(self, envelope: Envelope, at: str) -> Any:
        try:
            snapshot = readable_shape(envelope, self._target, nested=bool(at))
            if envelope.binary:
                return BLOB.decode(envelope, snapshot)
            return _AS_IT_IS.snapshot(envelope, snapshot, whole=False)
        except PackageError as problem:
            raise problem.in_envelope(at) from None

    def _members(self, side: _Operand) -> dict[str, _Operand]:
        record = side.value
        members = {}
        for member in json_members_of(type(record)):
            value = getattr(record, member.name)
            # Beside JSON, a blob stands for the JSON that the game would write of it.
            is_left_out = member.wire is Scalar.JSON_ONLY or (
                member.omitted_if_null and value in (None, NULL)
            )
            if value is ABSENT or (is_left_out and self._is_mixed):
                continue
            if member.wire is Scalar.OVERRIDE:
                members[member.name] = _override(record, value, side.snapshot)
            elif member.name == record.__roles__.get(MemberRole.UNANCHORED_SPAN):
                span = self._opened(_Operand(member.wire, value), "")
                members[member.name] = _without_anchors(span)
            else:
                members[member.name] = _Operand(member.wire, value, side.snapshot)
        return members | _undeclared(record.undeclared)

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
        """A dictionary's items and their indexes, by key and by how many later items have that key too."""
        keyed = []
        for index, item in enumerate(_item_operands(side)):
            place = f"{at}/{index}"
            key = item.value.key if isinstance(item.value, Item) else None
            if key is None and (record := self._opened(item, place).value) is not None:
                name = side.wire.key if isinstance(side.wire, ListOf) else None
                key = _whole(record, name or id_member_of(type(record)).name, place)
            keyed.append((key, index, item))
        later = Counter(key for key, _, _ in keyed)
        items: dict[object, tuple[int, _Operand]] = {}
        for key, index, item in keyed:
            later[key] -= 1
            items[key, later[key]] = (index, item)
        return items

    def _text(self, side: _Operand) -> str | None:
        if side.value is ABSENT:
            return None
        if side.wire is None:
            text = json.dumps(side.value, separators=(",", ":"), ensure_ascii=False).encode(errors="replace")
        else:
            text = json_writer.encode(as_json_value(side.value, self._target))
        return cut_json(text, self._longest)


def _reading_hides_something(wire: Wire | None, raw: Raw) -> bool:
    """Whether the declared type would ignore or round this text, as an integer does `2.4`."""
    if wire is Scalar.BOOL:
        return bytes(raw) not in (b"true", b"false")
    if isinstance(wire, Integer):
        with suppress(ValueError):  # the reader says what is wrong with it
            return json_scalars.read(wire, bytes(raw))[1]
    return wire is Scalar.JSON_ONLY


def _undeclared(keys: Undeclared) -> dict[str, _Operand]:
    return {key: _Operand(Scalar.OPAQUE, Opaque(text)) for key, text in keys}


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
        if isinstance(wire, ListOf) and in_role(key, MemberRole.OVERRIDE_INDEX) >= 0:
            wire = wire.item
        try:
            _READER.value(wire, Raw(text.json), "", whole=True)
            return _Operand(wire, Raw(text.json), snapshot)
        except DamagedError:
            pass
    return _Operand(Scalar.OPAQUE, text)


def _whole(record: Record, name: str, at: str) -> Any:
    """Read one member fully, and without undeclared keys, so that it can be a dictionary's key."""
    value = getattr(record, name, None)
    if value is ABSENT:
        value = members_of(type(record))[name].default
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


def _same_scalar(old: object, new: object) -> bool:
    if isinstance(old, float) and isinstance(new, float) and math.isnan(old):
        return math.isnan(new)
    if isinstance(old, str) and isinstance(new, str):
        return json_writer.encode(str(old)) == json_writer.encode(str(new))  # bad UTF-8 reads as U+FFFD
    return isinstance(old, bool) == isinstance(new, bool) and bool(old == new)


def _integer(digits: str) -> float:
    """Parse a JSON integer. Python refuses thousands of digits, and the game holds no such integer."""
    return int(digits) if len(digits) < 100 else float(digits)
