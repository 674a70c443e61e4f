"""Records to blobs, by functions that are generated from the declarations.

Each function takes a record and appends it to `out`.
"""

import struct
from collections.abc import Callable
from functools import cache
from itertools import groupby
from types import NoneType
from typing import Any, TypeAlias

from levelshift.encoding.blob.format import NULL_TAG, fixed_code, guid_bytes, key_wire, wrap
from levelshift.encoding.records import NewEnvelope, Record, Snapshot, members_of
from levelshift.encoding.source import FunctionSource, LazyFunctions, attribute, listed, type_name
from levelshift.encoding.values import Envelope, Item, Opaque
from levelshift.encoding.wire import Child, Children, Family, ListOf, Model, Scalar, Wire, records_in

_Write: TypeAlias = Callable[[Any, bytearray], None]

_pack_length = struct.Struct("<i").pack
_NULL_LENGTH = _pack_length(-1)


def encode(root: NewEnvelope | Snapshot) -> bytes:
    """Write a whole document."""
    payload = bytearray()
    _write_envelope(root, payload)
    return wrap(payload)


def _write_envelope(envelope: Envelope | NewEnvelope | Snapshot, out: bytearray) -> None:
    if isinstance(envelope, Envelope):
        out += envelope.source
        return
    snapshot = envelope.value if isinstance(envelope, NewEnvelope) else envelope
    _write_text(type(snapshot).__name__, out)
    out += struct.pack("<ii", snapshot.__generation__, 0)
    start = len(out)
    _record_writer(type(snapshot), None)(snapshot, out)
    struct.pack_into("<i", out, start - 4, len(out) - start)


def _write_child(slot: Envelope | NewEnvelope | Snapshot | None, out: bytearray) -> None:
    if slot is None:
        out.append(0)
    else:
        out.append(1)
        _write_envelope(slot, out)


def _write_text(text: str | None, out: bytearray) -> None:
    if text is None:
        out += _NULL_LENGTH
    else:
        data = text.encode("utf-8", "surrogateescape")
        out += _pack_length(len(data))
        out += data


def _write_override(value: Opaque | None, out: bytearray) -> None:
    if value is None:
        out += _NULL_LENGTH
    else:
        out += _pack_length(len(value.json))
        out += value.json


def _add_fixed(source: FunctionSource, run: list[tuple[str, Wire]], first_byte: int | None = None) -> None:
    """Add one call that writes a run of values of fixed size, after `first_byte` if there is one."""
    codes = "<"
    values = []
    if first_byte is not None:
        codes += "B"
        values.append(str(first_byte))
    for expression, wire in run:
        codes += str(fixed_code(wire))
        if wire is Scalar.SPAN:
            values.append(f"*{expression}")
        elif wire is Scalar.GUID:
            values.append(f"{source.constant(guid_bytes)}({expression})")
        elif wire is Scalar.TIMESTAMP:
            values.append(f"{expression}.ticks")
        else:
            values.append(expression)
    if values:
        name = "pack_from_" + run[0][0].rpartition(".")[2] if run else "pack_first_byte"
        source.add(f"out += {source.constant(struct.Struct(codes).pack, name)}{listed(values)}")


def _add_value(source: FunctionSource, expression: str, wire: Wire) -> None:
    """Add the statements that write one value."""
    match wire:
        case Scalar.TEXT | Scalar.VERSION:
            source.add(f"{source.constant(_write_text)}({expression}, out)")
        case Scalar.OVERRIDE:
            source.add(f"{source.constant(_write_override)}({expression}, out)")
        case Child():
            source.add(f"{source.constant(_write_child)}({expression}, out)")
        case Model() | Family():
            writers = source.constant(_writers(wire), f"writers_of_{type_name(wire)}")
            source.add(f"{writers}[type({expression})]({expression}, out)")
        case ListOf() | Children():
            with source.block(f"if {expression} is None"):
                source.add(f"out += {source.constant(_NULL_LENGTH, 'NULL_LENGTH')}")
            with source.block("else"):
                source.add(f"out += {source.constant(_pack_length, 'pack_length')}(len({expression}))")
                item = source.variable(expression.rpartition(".")[2] + "_item")
                with source.block(f"for {item} in {expression}"):
                    _add_item(source, item, wire)
        case _:
            _add_fixed(source, [(expression, wire)])


def _add_item(source: FunctionSource, item: str, wire: ListOf | Children) -> None:
    """Add the statements that write one item of a list, after its key if the list is a dictionary."""
    if isinstance(wire, Children):
        _add_value(source, f"{item}.key", wire.key)
        _add_value(source, f"{item}.value", Child(wire.domain))
        return
    if wire.key:
        with source.block(f"if type({item}) is {source.constant(Item)}"):
            source.add(f"key = {item}.key", f"{item} = {item}.value")
        with source.block("else"):
            source.add(f"key = {attribute(item, wire.key)}")
        _add_value(source, "key", key_wire(wire))
    _add_value(source, item, wire.item)


@cache
def _record_writer(record: Any, first_byte: int | None) -> _Write:
    """Generate a model's writer. `first_byte` is the presence byte or the tag, where there is one."""
    members = [member for member in members_of(record).values() if member.wire is not Scalar.JSON_ONLY]
    values = [(attribute("value", member.name), member.wire) for member in members]
    source = FunctionSource(f"write_{record.__name__}", ("value", "out"), ("key",))
    if not values and first_byte is None:
        source.add("pass")
    if not values or fixed_code(values[0][1]) is None:
        _add_fixed(source, [], first_byte)
        first_byte = None
    for is_fixed, run in groupby(values, lambda value: fixed_code(value[1]) is not None):
        if is_fixed:
            _add_fixed(source, list(run), first_byte)
            first_byte = None
        else:
            for expression, wire in run:
                _add_value(source, expression, wire)
    return source.compile()


@cache
def _writers(wire: Model | Family) -> LazyFunctions[type[Record]]:
    """A member's writers, by the class of its value.

    A model of another generation has none, so it cannot be written as if it were of this one.
    """

    def writer(record: Any) -> _Write:
        if record is NoneType:
            null = NULL_TAG if isinstance(wire, Family) else 0
            return lambda _, out: out.append(null)
        if record not in records_in(wire):
            expected = " or ".join(form.__name__ for form in records_in(wire))
            raise TypeError(f"{record.__name__} stands in the place of this generation's {expected}")
        if isinstance(wire, Family):
            return _record_writer(record, record.__tag__)
        return _record_writer(record, None if record.__declaration__.bare else 1)

    return LazyFunctions(writer)
