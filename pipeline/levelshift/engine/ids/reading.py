"""Reading only the marked members of a value. In JSON, all the others stay text."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from levelshift.encoding.json.reader import JsonReader
from levelshift.encoding.json.strict import JsonChecker, strict_model_of
from levelshift.encoding.json.structs import StructFields, StructTypes
from levelshift.encoding.json.text import LONGEST_UNCOUNTED, SYNTAX_ERRORS
from levelshift.encoding.records import Record, members_of, models_in, override_member
from levelshift.encoding.source import LazyFunctions
from levelshift.encoding.values import Item
from levelshift.encoding.wire import ListOf, Scalar, Wire
from levelshift.engine.ids.marks import marked_members

_READER = JsonReader()
_UNUSUAL = object()
_LONGEST_TRIED_WHOLE = 1 << 20
"""A longer list goes item by item, so that a level of any size is never in memory as records."""


def _fields_of(record: type[Record]) -> StructFields:
    marked = marked_members(record)
    return [
        (name, _TYPES.of_value(member.wire) if name in marked else Raw, member.default)
        for name, member in members_of(record).items()
    ]


_TYPES = StructTypes({Scalar.GUID: str, Scalar.OVERRIDE: Raw}, _fields_of)


def marked_value(wire: Wire, value: Any, at: str) -> Any:
    """A value with its marked members read, at any depth. One that is not text is returned as it is."""
    if type(value) is not Raw:
        return value
    if (decoded := _quickly(wire, value)) is not _UNUSUAL:
        return decoded
    value = _READER.value(wire, value, at, whole=False)
    if isinstance(wire, ListOf) and value:
        return tuple(marked_value(wire.item, item, f"{at}/{index}") for index, item in enumerate(value))
    if not isinstance(value, Record):
        return value
    inside = at if value.__tag__ is None else at + "/1"
    members = {
        name: marked_value(member.wire, getattr(value, name), f"{inside}/{name}")
        for name, member in marked_members(type(value)).items()
    }
    return replace(value, **members)


def marked_items(wire: ListOf, value: Any, at: str, checker: JsonChecker | None = None) -> Iterator[Any]:
    """The items of a list, each with at least its marked members read. A null list has none.

    With a `checker`, every member is checked on the way, which spares the deep check a second reading.
    """
    if type(value) is Raw and checker:
        return _checked_items(wire, value, at, checker)
    if type(value) is not Raw or len(value) <= _LONGEST_TRIED_WHOLE:
        return iter(marked_value(wire, value, at) or ())
    return _item_by_item(wire.item, _READER.value(wire, value, at, whole=False), at)


def _checked_items(wire: ListOf, raw: Raw, at: str, checker: JsonChecker) -> Iterator[Any]:
    for index, (text, decoded) in enumerate(checker.items(wire, raw, at)):
        if _serves_as_marked(type(decoded)):  # type: ignore[arg-type]
            yield decoded
        else:
            yield marked_value(wire.item, text, f"{at}/{index}")


@cache
def _serves_as_marked(struct: type) -> bool:
    """Whether a strict struct has all that the inventory needs. It has lost the text of any override."""
    model = strict_model_of(struct)
    return model is not None and not any(map(override_member, models_in(model).values()))


def _item_by_item(wire: Wire, items: tuple[Raw, ...], at: str) -> Iterator[Any]:
    decode = _decoder(wire)
    for index, item in enumerate(items):
        try:
            value = decode(item) if len(item) <= LONGEST_UNCOUNTED else _UNUSUAL
        except SYNTAX_ERRORS:
            value = _UNUSUAL
        yield marked_value(wire, item, f"{at}/{index}") if value is _UNUSUAL else value


def _quickly(wire: Wire, raw: Raw) -> Any:
    """Decode text that is spelt as the game spells it. Anything else is left to the general reader."""
    if len(raw) > LONGEST_UNCOUNTED:  # the decoder builds a list before it looks at its length
        return _UNUSUAL
    try:
        return _decoder(wire)(raw)
    except SYNTAX_ERRORS:
        return _UNUSUAL


@cache
def _decoder(wire: Wire) -> Callable[[Raw], Any]:
    return msgspec.json.Decoder(_TYPES.of_value(wire)).decode


def unwrapped(value: Any) -> tuple[type[Record] | None, Any]:
    """The model of what `marked_value` gave, and the object that has its members. A null has no model."""
    return _UNWRAPPERS[type(value)](value)  # type: ignore[no-any-return]


def _unwrapper(held: type) -> Callable[[Any], tuple[type[Record] | None, Any]]:
    if held is Item:
        return lambda item: unwrapped(item.value)
    if issubclass(held, Record):
        return lambda record: (held, record)
    model = _TYPES.model_of(held) or strict_model_of(held)
    if model and model.__tag__ is not None:
        return lambda tagged: (model, tagged.members)
    return lambda struct: (model, struct)


_UNWRAPPERS: LazyFunctions[type] = LazyFunctions(_unwrapper)
