"""Reading the members that hold ids: by the strict types where they can, or else only those members."""

from collections.abc import Callable, Iterator
from typing import Any

from msgspec import Raw
from msgspec.structs import replace

from levelshift.encoding.json.reader import JsonReader
from levelshift.encoding.json.strict import JsonChecker, strict_items, strict_model_of, strict_value
from levelshift.encoding.json.structs import UNUSUAL
from levelshift.encoding.records import Record
from levelshift.encoding.source import LazyFunctions
from levelshift.encoding.values import Item
from levelshift.encoding.wire import ListOf, Wire
from levelshift.engine.ids.marks import marked_members

_READER = JsonReader()


def marked_value(wire: Wire, value: object, at: str) -> Any:
    """A value with its marked members read, at any depth. One that is not text is returned as it is."""
    if type(value) is not Raw:
        return value
    if (decoded := strict_value(wire, value)) is not UNUSUAL:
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
    if type(value) is not Raw:
        return iter(value or ())
    # Item by item, so that a level of any size is never in memory as records.
    if checker:
        items = checker.items(wire, value, at)
    else:
        items = strict_items(wire.item, _READER.value(wire, value, at, whole=False) or ())
    return (
        marked_value(wire.item, item, f"{at}/{index}") if type(item) is Raw else item
        for index, item in enumerate(items)
    )


def model_and_members(value: object) -> tuple[type[Record] | None, Any]:
    """The model of what `marked_value` gave, and the object that has its members. A null has no model."""
    return _OPENERS[type(value)](value)  # type: ignore[no-any-return]


def _opener(held: type) -> Callable[[Any], tuple[type[Record] | None, Any]]:
    if held is Item:
        return lambda item: model_and_members(item.value)
    if issubclass(held, Record):
        return lambda record: (held, record)
    model = strict_model_of(held)
    if model and model.__tag__ is not None:
        return lambda tagged: (model, tagged.members)
    return lambda struct: (model, struct)


_OPENERS: LazyFunctions[type] = LazyFunctions(_opener)
