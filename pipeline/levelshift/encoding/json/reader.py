"""JSON to records, as leniently as the game reads it. Whatever is not asked for stays text, as a `Raw`."""

import re
from collections.abc import Callable, Iterator
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct
from msgspec.structs import replace

from levelshift.encoding.json import scalars as json_scalars
from levelshift.encoding.json import text as json_text
from levelshift.encoding.json.repair import repair
from levelshift.encoding.json.structs import UNUSUAL
from levelshift.encoding.json.text import check_count, excerpt, pointer, split_array, split_object
from levelshift.encoding.json.usual import usual_value
from levelshift.encoding.members import MemberRole
from levelshift.encoding.records import Record, Snapshot, children_of, members_of
from levelshift.encoding.values import ABSENT, Buffer, Envelope, Item, Opaque
from levelshift.encoding.wire import (
    MAX_ITEMS,
    Child,
    Children,
    Family,
    Integer,
    ListOf,
    Model,
    Scalar,
    Wire,
)
from levelshift.problems import DamagedError, Reason
from levelshift.results import LossKind

NULL = Raw(b"null")

_GENERATION = re.compile(rb"-?\d{1,9}")
_USUAL_START = re.compile(rb'\{"g":(0|[1-9]\d{0,8}),"v":(?=\{)')
_STARTS_WITH_AN_ENVELOPE = re.compile(rb'\{"[^"]*+":\{"g":')


class _UsualEnvelope(Struct, forbid_unknown_fields=True):
    """An envelope with nothing but an integer `g` and an object `v`."""

    g: Annotated[int, Meta(ge=0, lt=10**9)]
    v: dict[str, Raw]


_split_envelopes = msgspec.json.Decoder(dict[str, _UsualEnvelope]).decode
_split_form = msgspec.json.Decoder(tuple[Raw, Raw]).decode


class ReadingLoss(Struct, frozen=True):
    """Text that the game reads past or reads as something else. Writing the value back loses it."""

    kind: LossKind
    model: type[Record] | None
    key: str
    location: str
    old: Raw
    new: object = None


def open_document(data: bytes, domain: str) -> Envelope:
    """Open a document's outermost envelope. The syntax of all of its text is checked."""
    text: Buffer = json_text.without_bom(data)
    try:
        envelope = _open_envelope(text, domain)
    except json_text.SYNTAX_ERRORS:
        text = repair(data, is_document=True).text
        try:
            envelope = replace(_open_envelope(text, domain), unrepaired=data)
        except json_text.SYNTAX_ERRORS as other:
            raise json_text.diagnose(text, other) from None
    if envelope.generation is None and not envelope.duplicates:
        raise _no_generation(bytes(text))
    return envelope


def text_of(data: bytes, root: Envelope) -> bytes:
    """A document's text as the game reads it, given its outermost envelope."""
    return bytes(root.source) if root.unrepaired else data


def decode(envelope: Envelope, snapshot: type[Snapshot]) -> Any:
    """Read every member of one envelope. Those nested in it stay closed."""
    return JsonReader().snapshot(envelope, snapshot, whole=True)


def nested_envelopes(
    envelope: Envelope, snapshot: type[Snapshot]
) -> Iterator[tuple[str, Envelope | DamagedError]]:
    """The envelopes directly inside this one, with their locations. One bad slot does not hide the next."""
    members = envelope.members or {}
    for name, wire in children_of(snapshot):
        if name in members:
            yield from _slots(wire, members[name], f"/{name}", envelope.opened)


def shadowed_envelopes(envelope: Envelope, snapshot: type[Snapshot]) -> Iterator[Envelope]:
    """The envelopes behind a key that stands again later. The game reads these too, and then drops them."""
    wires = dict(children_of(snapshot))
    for key, text in json_text.shadowed_members(envelope.payload, envelope.members or {}):
        if key in wires:
            yield from (slot for _, slot in _slots(wires[key], text, "", {}) if isinstance(slot, Envelope))


def _slots(
    wire: Child | Children, raw: Raw, at: str, opened: dict[str, Envelope]
) -> Iterator[tuple[str, Envelope | DamagedError]]:
    """The envelopes in one member, each with its location, or what is wrong in its place."""
    if raw == NULL:
        return
    slots = [(at, raw)]
    if isinstance(wire, Children):
        try:
            slots = [(f"{at}/{index}", item) for index, item in enumerate(_items(raw, MAX_ITEMS, at))]
        except DamagedError as problem:
            yield at, problem
            return
    for location, text in slots:
        try:
            yield location, _nested(wire.domain, text, location, opened)
        except DamagedError as problem:
            yield location, problem


def _nested(domain: str, raw: Raw, at: str, opened: dict[str, Envelope]) -> Envelope:
    """Open the envelope at a location, unless `opened` has it already."""
    if at not in opened:
        try:
            opened[at] = _open_envelope(memoryview(raw), domain)
        except msgspec.ValidationError:
            raise _expected(f"an envelope of {domain}", raw, at) from None
    elif opened[at].domain != domain:  # it was opened with its holder, when its domain was not known
        opened[at] = replace(opened[at], domain=domain)
    return opened[at]


def _open_envelope(text: Buffer, domain: str) -> Envelope:
    if usual := _usual_envelope(text, domain):
        return usual
    keys = split_object(text)
    duplicates = [
        _duplicate(domain, keys, key, earlier) for key, earlier in json_text.shadowed_members(text, keys)
    ]
    value_first = [key for key in keys if key in ("g", "v")] == ["v", "g"]
    generation = _generation(keys.pop("g", NULL))
    payload = memoryview(keys.pop("v", NULL))
    undeclared = tuple((key, bytes(value)) for key, value in keys.items())
    members = _members(payload)
    return Envelope(
        domain, generation, payload, text, False, members, value_first, undeclared, tuple(duplicates)
    )


def _usual_envelope(text: Buffer, domain: str) -> Envelope | None:
    """Open an envelope that is as the game writes it, or return None.

    It takes one scan instead of two, because such a payload runs to the last brace.
    """
    start = _USUAL_START.match(text)
    if not start or text[-1:] != b"}":
        return None
    payload = memoryview(text)[start.end() : -1]
    if inside := _only_envelopes(payload):
        members = {location[1:]: Raw(envelope.source) for location, envelope in inside.items()}
        return Envelope(domain, int(start[1]), payload, text, members=members, opened=inside)
    try:
        return Envelope(domain, int(start[1]), payload, text, members=split_object(payload))
    except msgspec.DecodeError:
        return None


def _only_envelopes(payload: memoryview) -> dict[str, Envelope] | None:
    """Open a compact object that holds nothing but envelopes, as a level does, or return None.

    One scan opens them all, where the general way would scan most of the level again. Their text is found by
    adding up lengths, which must account for every byte.
    """
    if not _STARTS_WITH_AN_ENVELOPE.match(payload):  # it takes the decoder longer to say so
        return None
    try:
        found = _split_envelopes(payload)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None
    envelopes = {}
    at = len("{")
    for key, envelope in found.items():
        name = b'"%s":' % key.encode()
        head = b'{"g":%d,"v":' % envelope.g
        start = at + len(name)
        inside = start + len(head)
        end = inside + json_text.compact_length(envelope.v)
        if payload[at:inside] != name + head or bytes(payload[end - 1 : end + 1]) != b"}}":
            return None
        source = payload[start : end + 1]
        envelopes[f"/{key}"] = Envelope("", envelope.g, payload[inside:end], source, members=envelope.v)
        at = end + len("},")
    return envelopes if at == len(payload) else None


def _duplicate(domain: str, keys: dict[str, Raw], key: str, earlier: Raw) -> Envelope:
    """The envelope as it would be with the earlier value of a key that stands twice."""
    generation = _generation(earlier if key == "g" else keys.get("g", NULL))
    payload = memoryview(earlier if key == "v" else NULL)
    return Envelope(domain, generation, payload, payload, members=_members(payload))


def _generation(raw: Raw) -> int | None:
    found = _GENERATION.fullmatch(memoryview(raw))
    return int(found[0]) if found else None


def _members(payload: Buffer) -> dict[str, Raw] | None:
    return split_object(payload) if payload[:1] == b"{" else None


def _no_generation(text: bytes) -> DamagedError:
    found = split_object(text).get("g")
    if found is None:
        return DamagedError(Reason.NO_GENERATION, 'the outermost object has no "g" (line 1, column 1)')
    key = re.search(rb'"g"\s*+:\s*+' + re.escape(bytes(found)[:40]), text)
    where = json_text.position(text, key.start() if key else 0)
    return DamagedError(Reason.NO_GENERATION, f'"g" is {excerpt(found)}, not an integer generation ({where})')


def _expected(what: object, raw: Raw, at: str) -> DamagedError:
    """The problem of a value that is not `what` the game expects."""
    return DamagedError(Reason.BAD_VALUE, f"is {excerpt(raw)}, but the game expects {what}", at or "v")


def _items(raw: Raw, limit: int, at: str) -> list[Raw]:
    try:
        return split_array(raw, limit)
    except msgspec.ValidationError:
        raise _expected("an array", raw, at) from None
    except DamagedError as error:
        raise DamagedError(error.reason, f"has {error.problem.detail}", at or "v") from None


def _ignore(loss: ReadingLoss) -> None:
    pass


class JsonReader:
    """Opens JSON text. With `whole` it goes all the way; without, members and items stay text.

    `notice` hears of everything that the opened value no longer holds. Unless it `fills_in_defaults`,
    a missing key is `ABSENT`.
    """

    def __init__(
        self, notice: Callable[[ReadingLoss], None] = _ignore, *, fills_in_defaults: bool = True
    ) -> None:
        self._notice = notice
        self._fills_in_defaults = fills_in_defaults

    def snapshot(self, envelope: Envelope, snapshot: type[Snapshot], *, whole: bool) -> Any:
        """Read an envelope's payload. The members that hold envelopes are always opened."""
        members: dict[str, Any] = dict(envelope.members or {})
        self.notice_duplicates(snapshot, envelope.payload, members, "")
        for name, wire in children_of(snapshot):
            if name in members:
                members[name] = self._children(wire, members[name], f"/{name}", envelope.opened)
        return self._build(snapshot, members, "", whole)

    def value(
        self, wire: Wire, raw: Raw, at: str, whole: bool, model: type[Record] | None = None, key: str = ""
    ) -> Any:
        """Read any value but an envelope. `model` and `key` say whose member it is, for `notice`."""
        if type(wire) is Scalar or type(wire) is Integer:
            try:
                value, substituted = json_scalars.read(wire, bytes(raw))
            except ValueError as error:
                raise _expected(error, raw, at) from None
            if substituted:
                self._notice(ReadingLoss(LossKind.SUBSTITUTED, model, key, at, raw, value))
            return value
        if raw == NULL:
            return None
        if whole and (usual := usual_value(wire, raw)) is not UNUSUAL:
            return usual
        if type(wire) is Family:
            return self._form(wire.forms, raw, at, whole)
        if type(wire) is ListOf:
            items = self._list(wire, raw, at)
            if not whole:
                return tuple(items)
            return tuple(
                [self.value(wire.item, x, f"{at}/{n}", True, model, key) for n, x in enumerate(items)]
            )
        assert type(wire) is Model
        if wire.record.__tag__ is not None:
            return self._form((wire.record,), raw, at, whole)
        if wire.or_opaque and memoryview(raw)[0] != ord("{"):
            return Opaque(bytes(raw))
        return self._record(wire.record, raw, at, whole)

    def _list(self, wire: ListOf, raw: Raw, at: str) -> list[Raw]:
        items = _items(raw, wire.limit, at)
        if wire.key and NULL in items:
            raise _expected(f'a value with its "{wire.key}"', NULL, f"{at}/{items.index(NULL)}")
        return items

    def _children(self, wire: Child | Children, raw: Raw, at: str, opened: dict[str, Envelope]) -> Any:
        if raw == NULL:
            return None
        if isinstance(wire, Child):
            return _nested(wire.domain, raw, at, opened)
        items = enumerate(_items(raw, MAX_ITEMS, at))
        return tuple(Item(None, _nested(wire.domain, item, f"{at}/{index}", opened)) for index, item in items)

    def _form(self, forms: tuple[type[Record], ...], raw: Raw, at: str, whole: bool) -> Record:
        form, members = choose_form(forms, raw, at)
        if members == NULL:
            return self._build(form, {}, at, whole)
        return self._record(form, members, at + "/1", whole)

    def _record(self, record: type[Record], raw: Raw, at: str, whole: bool) -> Record:
        check_count(raw, MAX_ITEMS)
        try:
            members = split_object(raw)
        except msgspec.ValidationError:
            raise _expected("an object", raw, at) from None
        self.notice_duplicates(record, raw, members, at)
        return self._build(record, members, at, whole)

    def _build(self, record: type[Record], members: dict[str, Any], at: str, whole: bool) -> Record:
        """Make a record from an object's members."""
        values = []
        if MemberRole.ORIGINAL_ID in record.__roles__:
            # In a pair of ids alone, the game also reads a key in another letter case.
            for key in [key for key in members if key.lower() in members_of(record).keys() - members]:
                members[key.lower()] = members.pop(key)
        for name, member in members_of(record).items():
            value = members.pop(name, member.default if self._fills_in_defaults else ABSENT)
            if whole and type(value) is Raw:
                value = self.value(member.wire, value, f"{at}/{name}", True, record, name)
            values.append(value)
        undeclared = tuple([(key, bytes(value)) for key, value in members.items()]) if members else ()
        construct: Any = record
        return construct(undeclared, *values)  # type: ignore[no-any-return]

    def notice_duplicates(self, record: type[Record], text: Any, members: dict[str, Raw], at: str) -> None:
        """Tell `notice` of each value in an object that a later one with the same key replaces."""
        if not json_text.is_compact(text, members):
            for key, old in json_text.shadowed_members(text, members):
                self._notice(ReadingLoss(LossKind.DUPLICATE, record, key, at + pointer(key), old))


def choose_form(forms: tuple[type[Record], ...], raw: Raw, at: str) -> tuple[type[Record], Raw]:
    """The form that `[tag,{...}]` names, and the text of its members."""
    try:
        tag, members = _split_form(raw)
    except msgspec.ValidationError:
        pass
    else:
        text = bytes(tag)
        for form in forms:
            if text == b"%d" % (form.__tag__ or 0):
                return form, members
        for form in forms:
            if text.lower() == f'"{form.__name__.lower()}"'.encode():
                return form, members
    # The game would read an unknown tag as the family's first form, which is a misreading.
    raise _expected(" or ".join(f"[{form.__tag__},{{...}}]" for form in forms), raw, at)
