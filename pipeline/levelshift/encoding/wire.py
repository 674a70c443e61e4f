"""Wire types: what a member's annotation says about its JSON and its blob."""

import re
import struct
from collections.abc import Sequence
from enum import Enum, auto
from functools import cache
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias, TypeVar, Union, get_args, get_origin

from msgspec import Struct

from levelshift.encoding.values import Absent, Opaque, Span, Timestamp
from levelshift.errors import RegistryError
from levelshift.problems import DamagedError, Reason

if TYPE_CHECKING:
    from levelshift.encoding.records import Record

_T = TypeVar("_T")

MAX_ITEMS = 100_000
"""The most items in one list, or keys in one JSON object."""
MAX_KEYED_ITEMS = 1_000_000
"""The most items in one dictionary of records, such as a level's objects."""


class Scalar(Enum):
    """A value with no members, other than an integer."""

    BOOL = auto()
    FLOAT = auto()
    TEXT = auto()
    GUID = auto()
    VERSION = auto()
    TIMESTAMP = auto()
    SPAN = auto()
    OPAQUE = auto()
    """Any JSON. It has no form in a blob, so only a partial snapshot holds one."""
    JSON_ONLY = auto()
    """The game writes it to JSON and ignores it on reading. A blob has no bytes for it."""
    OVERRIDE = auto()
    """The JSON of the member that its record's key addresses. A blob holds that text as a string."""

    __hash__ = object.__hash__  # Enum's own is written in Python, and the codecs look these up often


class Integer(Struct, frozen=True):
    """An integer or an enum. `code` is as in the `struct` module."""

    code: str

    @property
    def bounds(self) -> range:
        """Every number that fits."""
        return _bounds(self.code)


@cache
def _bounds(code: str) -> range:
    size = 1 << 8 * struct.calcsize("<" + code)
    if code.isupper():
        return range(size)
    return range(-size // 2, size // 2)


class Model(Struct, frozen=True):
    """One kind of record, or null. With `or_opaque`, JSON that is no object is carried as it is."""

    record: "type[Record]"
    or_opaque: bool = False


class Family(Struct, frozen=True):
    """Any of several records, told apart by their tags, or null."""

    forms: "tuple[type[Record], ...]"


class ListOf(Struct, frozen=True):
    """A list. With `key` it is a dictionary, and a blob repeats that member before each item."""

    item: "Wire"
    key: str | None = None
    null_in_blob: bool = True

    @property
    def limit(self) -> int:
        """The most items that levelshift reads."""
        return MAX_KEYED_ITEMS if self.key else MAX_ITEMS


class Child(Struct, frozen=True):
    """A nested envelope. It names a domain, never a generation."""

    domain: str
    null_in_blob: bool = True


class Children(Struct, frozen=True, repr_omit_defaults=True):
    """A dictionary of nested envelopes, keyed by each one's id."""

    domain: str
    key: "Wire" = Scalar.GUID
    """The type of that id, which a blob repeats before each envelope. It follows the domain by itself."""


class KeyedBy(Struct, frozen=True):
    """Marks a list as a dictionary whose records hold their own key, in the member of this name."""

    member: str
    null_in_blob: bool = True


Wire: TypeAlias = Scalar | Integer | ListOf | Model | Family | Child | Children

U8: TypeAlias = Annotated[int, Integer("B")]
I8: TypeAlias = Annotated[int, Integer("b")]
U16: TypeAlias = Annotated[int, Integer("H")]
I16: TypeAlias = Annotated[int, Integer("h")]
U32: TypeAlias = Annotated[int, Integer("I")]
I32: TypeAlias = Annotated[int, Integer("i")]
I64: TypeAlias = Annotated[int, Integer("q")]
F32: TypeAlias = Annotated[float, Scalar.FLOAT]
Guid: TypeAlias = Annotated[str, Scalar.GUID]
Version: TypeAlias = Annotated[str, Scalar.VERSION]
JsonOnly: TypeAlias = Annotated[Opaque, Scalar.JSON_ONLY]
Override: TypeAlias = Annotated[Opaque, Scalar.OVERRIDE]
Many: TypeAlias = tuple[_T | None, ...] | None

_PLAIN: dict[object, Wire] = {
    bool: Scalar.BOOL,
    str: Scalar.TEXT,
    Timestamp: Scalar.TIMESTAMP,
    Span: Scalar.SPAN,
    Opaque: Scalar.OPAQUE,
}
_F32 = struct.Struct("<f")
_VERSION = re.compile(r"\s*+\+?\d{1,64}\s*+(\.\s*+\+?\d{1,64}\s*+){1,3}", re.ASCII)


def wire_of(annotation: Any, markers: Sequence[Any] = ()) -> Wire:
    """The wire type that an annotation stands for, with `markers` as in `Annotated`."""
    if markers:
        return _marked(annotation, markers)
    origin = get_origin(annotation)
    arguments = get_args(annotation)
    if origin is Annotated:
        return _marked(arguments[0], arguments[1:])
    if origin is tuple:
        return ListOf(wire_of(arguments[0]))
    if origin in (Union, UnionType):
        options = [option for option in arguments if option not in (NoneType, Absent)]
        if len(options) == 1:
            return wire_of(options[0])
        if len(options) == 2 and options[1] is Opaque:
            return Model(options[0], or_opaque=True)
        if all(getattr(option, "__tag__", None) is not None for option in options):
            return Family(tuple(options))
    if hasattr(annotation, "__declaration__"):
        return Model(annotation)
    if annotation in _PLAIN:
        return _PLAIN[annotation]
    raise RegistryError(f"{annotation!r} is no wire type; a number needs its width, such as I32 or F32")


def _marked(inner: object, markers: Sequence[Any]) -> Wire:
    match markers:
        case [KeyedBy(member, null_in_blob)]:
            wire = wire_of(inner)
            if not isinstance(wire, ListOf) or not records_in(wire):
                raise RegistryError("KeyedBy marks a list of records")
            return ListOf(wire.item, member, null_in_blob)
        case [marker] if isinstance(marker, Wire):
            return marker
    raise RegistryError(
        f"{markers[-1]!r} has no effect there; write the markers around the member's whole type, "
        'as in Annotated[Many[I32], Field(519), Was("old")]'
    )


def records_in(wire: Wire) -> "tuple[type[Record], ...]":
    """The models that a member of this type holds itself, or as its items."""
    # The walk asks this of every member, and `match` is slower.
    if type(wire) is Model:
        return (wire.record,)
    if type(wire) is Family:
        return wire.forms
    return records_in(wire.item) if type(wire) is ListOf else ()


def fits(old: Wire, new: Wire) -> bool:
    """Whether every old value, once its models are migrated, is a value of the new type."""
    match old, new:
        case Integer(), Integer():
            return old.bounds[0] in new.bounds and old.bounds[-1] in new.bounds
        case ListOf(), ListOf():
            return fits(old.item, new.item)
        case Model() | Family(), Model() | Family():
            return {model.__name__ for model in records_in(old)} <= {m.__name__ for m in records_in(new)}
        case (Child(before), Child(after)) | (Children(before), Children(after)):
            return before == after
    return old == new


def to_f32(number: float) -> float:
    """Round as the game does when it reads a number into an f32."""
    try:
        rounded: float = _F32.unpack(_F32.pack(number))[0]
    except OverflowError:
        return float("inf") if number > 0 else float("-inf")
    return rounded


def canonical_version(text: str) -> str | None:
    """A version as the game prints it, or None where the game cannot parse it."""
    if not _VERSION.fullmatch(text):
        return None
    parts = [int(part) for part in text.split(".")]
    if max(parts) >= 2**31:
        return None
    return ".".join(map(str, parts))


def too_many_items(limit: int) -> DamagedError:
    """The problem of a list, or of an object's keys, past its limit."""
    return DamagedError(Reason.OVER_LIMIT, f"more than {limit:,} items in one list or object")
