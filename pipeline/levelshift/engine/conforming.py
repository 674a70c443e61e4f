"""Making what a function gave into exactly what a reader would give for it.

JSON, a blob and the next generation then all see one value, whether the function wrote `2`, `2.0` or `True`.
"""

from typing import Any

from msgspec import Raw
from msgspec.structs import replace

from levelshift.encoding.json.scalars import canonical_guid
from levelshift.encoding.members import Member
from levelshift.encoding.records import Record, Snapshot, members_of, per_record
from levelshift.encoding.values import ABSENT, Item, Opaque, Span, Timestamp, VerbatimNumber, VerbatimText
from levelshift.encoding.wire import Child, Children, Integer, ListOf, Model, Scalar, Wire, records_in, to_f32
from levelshift.engine.nesting import DomainNode, NestedDomain
from levelshift.problems import FailedError, Reason

_CLASSES: dict[Scalar, Any] = {
    Scalar.TEXT: str | None,
    Scalar.GUID: str,
    Scalar.VERSION: str | None,
    Scalar.TIMESTAMP: Timestamp,
    Scalar.OPAQUE: object,
    Scalar.JSON_ONLY: object,
    Scalar.OVERRIDE: Opaque | None,
}
_PLAIN: dict[Wire, type] = {Scalar.BOOL: bool, Scalar.TEXT: str, Scalar.GUID: str}


def conformed(wire: Wire, value: object, name: str) -> Any:
    """The value as the member `name`, of this type, holds it. If it cannot, the package fails."""
    if value is ABSENT or type(value) is Raw:
        return value
    try:
        return _conformed(wire, value, name)
    except (TypeError, ValueError, OverflowError):
        shown = repr(value)[:40] if isinstance(value, int | float | str | None) else type(value).__name__
        if isinstance(value, Span):
            shown = f"a span of {value.length} frames from {value.start}"
        message = f"the migrated {name} is not sound: its type in this generation cannot hold {shown}"
        raise FailedError(Reason.VERIFY_FAILED, message) from None


def conformed_record(record: Record) -> Any:
    """The same record, with every member conformed."""
    changed = {}
    for name, member, plain, models in _members_with_classes(type(record)):
        value = getattr(record, name)
        # Most members were only carried, and their class alone shows that there is nothing to do.
        if type(value) is plain or value is member.default:
            continue
        if type(value) in models:
            new = conformed_record(value)
        else:
            new = conformed(member.wire, value, f"{type(record).__name__}.{name}")
        if new is not value:
            changed[name] = new
    return replace(record, **changed) if changed else record


@per_record
def _members_with_classes(model: type[Record]) -> list[tuple[str, Member, type | None, tuple[type, ...]]]:
    """Each member by name, with the class whose values it holds as they are, and the models that it holds."""
    return [
        (name, m, _PLAIN.get(m.wire), () if isinstance(m.wire, ListOf) else records_in(m.wire))
        for name, m in members_of(model).items()
    ]


def null_in_dictionary() -> FailedError:
    """The failure of a generation that leaves a null item in a keyed list, where it would have no key."""
    return FailedError(
        Reason.VERIFY_FAILED,
        "the migration leaves a null item in a dictionary, which cannot hold one; "
        "compute that list, and leave out each item that is null or that retires to None",
    )


def _conformed(wire: Wire, value: Any, name: str) -> Any:
    # This is asked of every member, and `match` is slower.
    if type(wire) is Scalar or type(wire) is Integer:
        return _scalar(wire, value)
    if value is None:
        return None
    if type(wire) is ListOf:
        return _items(wire, value, name)
    if type(value) in records_in(wire):
        return conformed_record(value)
    match wire:
        case Model(or_opaque=True) if type(value) is Opaque:
            return value
        case Child(domain) if _domain_of(value) == domain:
            return value
        case Children(domain) if type(value) in (tuple, list) and all(type(each) is Item for each in value):
            return tuple(replace(each, value=conformed(Child(domain), each.value, name)) for each in value)
    raise TypeError


def _items(wire: ListOf, value: Any, name: str) -> tuple[Any, ...]:
    if type(value) not in (tuple, list):
        raise TypeError
    if wire.key and any(each is None for each in value):
        raise null_in_dictionary()
    items = []
    for each in value:
        if wire.key and type(each) is Item:
            items.append(replace(each, value=conformed(wire.item, each.value, name)))
        else:
            items.append(conformed(wire.item, each, name))
    return tuple(items)


def _scalar(wire: Scalar | Integer, value: object) -> Any:
    if isinstance(wire, Integer):
        if isinstance(value, (int, float)) and int(value) == value and int(value) in wire.bounds:
            return int(value)
    elif wire is Scalar.BOOL:
        if value in (False, True):
            return bool(value)
    elif wire is Scalar.FLOAT:
        if isinstance(value, int | float):
            return value if type(value) is VerbatimNumber else to_f32(value)
    elif wire is Scalar.SPAN:
        if isinstance(value, Span):
            span = Span(*[_scalar(Integer("q"), number) for number in value])
            if span == span.clamped():  # the game would move or cut any other
                return span if type(value) is Span else value
    elif wire is Scalar.GUID and type(value) is str:
        if guid := canonical_guid(value):
            return guid
    elif wire is Scalar.TEXT and type(value) is VerbatimText:
        return str(value)  # it was a guid or a version, whose own spelling need not be a string
    elif isinstance(value, _CLASSES[wire]):
        return value
    raise ValueError


def _domain_of(slot: object) -> str | None:
    if isinstance(slot, NestedDomain):
        slot = slot.domain_node
    if isinstance(slot, DomainNode):
        return slot.shape.__name__
    return type(slot).__name__ if isinstance(slot, Snapshot) else None
