"""The fast path for reading a value whole: msgspec decodes it, and generated functions make the records.

It takes only compact text that has every key once, so there is never a loss to notice. Any other text is left
to the general reader.
"""

from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Raw

from levelshift.encoding.json import scalars as json_scalars
from levelshift.encoding.json.structs import NO_DATE, UNUSUAL, StructFields, StructTypes
from levelshift.encoding.json.text import LONGEST_TRIED_WHOLE, SYNTAX_ERRORS
from levelshift.encoding.records import Record, members_of
from levelshift.encoding.source import FunctionSource, LazyFunctions, attribute, listed, type_name
from levelshift.encoding.wire import Integer, ListOf, Scalar, Wire

_DECODED: dict[Scalar, Any] = {Scalar.BOOL: bool, Scalar.TEXT: NO_DATE | None}
"""The scalars that msgspec reads as the game does. The others keep their spelling, and so come as text."""

_encode = msgspec.json.Encoder().encode


def usual_value(wire: Wire, raw: Raw) -> Any:
    """What the general reader gives for a record or a list that it reads whole, or else `UNUSUAL`."""
    if len(raw) > LONGEST_TRIED_WHOLE:
        return UNUSUAL
    return _READERS[wire](raw)


def _reader(wire: Wire) -> Callable[[Raw], Any]:
    decode = msgspec.json.Decoder(_TYPES.of_value(wire)).decode
    source = FunctionSource(f"build_any_{type_name(wire)}", ["held"])
    source.add(f"return {_built(source, 'held', wire)}")
    build = source.compile()

    def read(raw: Raw) -> Any:
        try:
            held = decode(raw)
            # The decoder drops a repeated key in silence. If the lengths agree, it dropped nothing.
            return build(held) if len(_encode(held)) == len(raw) else UNUSUAL
        except (*SYNTAX_ERRORS, ValueError):
            return UNUSUAL

    return read


def _fields_of(record: type[Record]) -> StructFields:
    """The fields of a model's struct. Every key must be there, except that of a null model."""
    members = members_of(record).values()
    fields: StructFields = [(m.name, _TYPES.of_value(m.wire)) for m in members if not m.omitted_if_null]
    fields += [(m.name, _TYPES.of_value(m.wire), None) for m in members if m.omitted_if_null]
    return fields


def _builder(struct: type) -> Callable[[Any], Record]:
    """Generate the function that makes a record of one of its model's structs."""
    record = _TYPES.model_of(struct)
    assert record is not None
    source = FunctionSource(f"build_{record.__name__}", ["held"])
    if record.__tag__ is not None:
        source.add("held = held.members")
    values = [
        _built(source, attribute("held", name), member.wire) for name, member in members_of(record).items()
    ]
    source.add(f"return {source.constant(record)}{listed(['()', *values])}")  # it has no undeclared keys
    return source.compile()


def _built(source: FunctionSource, held: str, wire: Wire) -> str:
    """The expression for the value of what msgspec decoded. Null and the empty list are false, and stay."""
    if isinstance(wire, Integer) or wire in _DECODED:
        return held
    if isinstance(wire, Scalar):
        return f"{source.constant(_scalar)}({source.constant(wire, wire.name)}, {held})"
    if not isinstance(wire, ListOf):
        return f"{held} and {source.constant(_BUILDERS, 'builders')}[type({held})]({held})"
    item = source.variable("item")
    built = _built(source, item, wire.item)
    return held if built == item else f"{held} and tuple([{built} for {item} in {held}])"


def _scalar(wire: Scalar, raw: Raw) -> object:
    value, is_substituted = json_scalars.read(wire, bytes(raw))
    if is_substituted:
        raise ValueError("the general reader must notice this")
    return value


_TYPES = StructTypes(dict.fromkeys(Scalar, Raw) | _DECODED, _fields_of)
_READERS: LazyFunctions[Wire] = LazyFunctions(_reader)
_BUILDERS: LazyFunctions[type] = LazyFunctions(_builder)
