"""Blobs to records, one envelope at a time, by functions that are generated from the declarations.

Each function takes the bytes and an offset, and returns a value and the offset after it.
"""

import struct
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import groupby
from typing import Any, TypeAlias

from levelshift.encoding.blob.format import (
    NULL_TAG,
    bad_blob,
    fixed_code,
    guid_text,
    key_wire,
    timestamp,
    unwrap,
)
from levelshift.encoding.records import Record, Snapshot, children_of, members_of, per_record
from levelshift.encoding.source import FunctionSource, LazyFunctions, attribute, listed, type_name
from levelshift.encoding.values import Buffer, Envelope, Item, Opaque, Span
from levelshift.encoding.wire import (
    MAX_ITEMS,
    Child,
    Children,
    Family,
    ListOf,
    Model,
    Scalar,
    Wire,
    canonical_version,
    too_many_items,
)
from levelshift.problems import DamagedError, Reason

_Read: TypeAlias = Callable[..., tuple[Any, int]]

_unpack_length = struct.Struct("<i").unpack_from
_MISREADS = (struct.error, IndexError, ValueError)
_VARIABLES = ("place", "error", "start", "end", "count", "items", "index", "key", "item")
"""The local variables of a generated function, besides those that are named after members."""


class _MisreadError(ValueError):
    """Says what is wrong, and where. Each reader that it passes through puts its own place in front."""

    def __init__(self, cause: str, location: str) -> None:
        self.cause = cause
        self.location = location


def open_document(data: bytes, domain: str) -> Envelope:
    """Open a document's outermost envelope."""
    envelope: Envelope = _read_all(unwrap(data), partial(_read_envelope, domain=domain), "the payload")
    return envelope


def domain_of(data: bytes) -> str | None:
    """The name on a document's outermost envelope."""
    try:
        return _read_text(unwrap(data), 0)[0]
    except _MISREADS:
        return None


def decode(envelope: Envelope, snapshot: type[Snapshot]) -> Any:
    """Read every member of one envelope. Those nested in it stay closed."""
    if snapshot.__declaration__.partial:
        raise DamagedError(Reason.NO_SNAPSHOT, f"levelshift reads {envelope.domain} only as JSON")
    return _read_all(bytes(envelope.payload), _RECORDS[snapshot], envelope.domain)


def nested_envelopes(envelope: Envelope, snapshot: type[Snapshot]) -> Iterator[tuple[str, Envelope]]:
    """The envelopes directly inside this one, with their locations. It reads no further than the last."""
    read, leading = _leading_reader(snapshot)
    # Stepping over envelopes needs no copy of the payload, which may be most of a level.
    data = envelope.payload if leading == len(children_of(snapshot)) else bytes(envelope.payload)
    value = _read_all(data, read, envelope.domain, to_the_end=leading == len(members_of(snapshot)))
    for name, wire in children_of(snapshot):
        member = getattr(value, name)
        if isinstance(wire, Children):
            for index, item in enumerate(member or ()):
                if item.value:
                    yield f"/{name}/{index}", item.value
        elif member:
            yield f"/{name}", member


def _read_all(data: Buffer, read: _Read, what: str, *, to_the_end: bool = True) -> Any:
    """Run a reader from the first byte, and turn a misreading into damage. `what` names the bytes."""
    try:
        value, end = read(data, 0)
    except _MISREADS as error:
        misread = _located(error, "")
        where = f", at {misread.location}" if misread.location else ""
        raise bad_blob(f"{what} {misread.cause}{where}") from None
    if to_the_end and end != len(data):
        raise bad_blob(f"{what} has {len(data) - end} bytes after its last member")
    return value


def _located(error: Exception, place: str) -> _MisreadError:
    """Make a misreading of any error in `_MISREADS`, with `place` in front of its location."""
    if isinstance(error, _MisreadError):
        return _MisreadError(error.cause, place + error.location)
    if isinstance(error, ValueError):
        return _MisreadError(f"has {error}", place)
    return _MisreadError("ends in the middle of a member", place)


def _check_length(length: int, data: Buffer, at: int) -> None:
    """Check the length of a string or a list, before anything is allocated for it. Null is -1."""
    if not -1 <= length <= len(data) - at:
        raise ValueError(f"a length or count of {length}, with {len(data) - at} bytes left")


def _read_text(data: Buffer, at: int) -> tuple[str | None, int]:
    start = at + 4
    end = start + _unpack_length(data, at)[0]
    if start <= end <= len(data):
        # The game reads bytes that are not UTF-8 as U+FFFD. As surrogates they are written back unchanged.
        return str(data[start:end], "utf-8", "surrogateescape"), end
    _check_length(end - start, data, start)
    return None, start


def _read_version(data: Buffer, at: int) -> tuple[str | None, int]:
    text, at = _read_text(data, at)
    if text is not None and canonical_version(text) is None:
        raise ValueError(f"the invalid version {text[:40]!r}")
    return text, at


def _read_override(data: Buffer, at: int) -> tuple[Opaque | None, int]:
    text, at = _read_text(data, at)
    if text is None:
        return None, at
    return Opaque(text.encode(errors="surrogateescape")), at


def _read_envelope(data: Buffer, start: int, domain: str) -> tuple[Envelope, int]:
    name, at = _read_text(data, start)
    if name != domain:
        raise ValueError(f"an envelope of {str(name)[:40]!r} in the place of {domain!r}")
    generation, length = struct.unpack_from("<ii", data, at)
    at += 8
    _check_length(length, data, at)
    if length < 0:
        raise ValueError("an envelope of negative length")
    view = memoryview(data)
    end = at + length
    return Envelope(domain, generation, view[at:end], view[start:end], binary=True), end


def _read_child(data: Buffer, at: int, wire: Child) -> tuple[Envelope | None, int]:
    if data[at]:
        return _read_envelope(data, at + 1, wire.domain)
    if not wire.null_in_blob:
        raise ValueError(f"null in the place of {wire.domain}")
    return None, at + 1


def _read_null(data: Buffer, at: int) -> tuple[None, int]:
    return None, at


def _record_reader(record: type[Record], count: int | None = None) -> _Read:
    """Generate a model's reader. With `count`, it reads only so many members, and the rest are defaults."""
    name = f"read_{record.__name__}" if count is None else f"read_start_of_{record.__name__}"
    source = FunctionSource(name, ("data", "at"), _VARIABLES)
    with source.block("try"):
        source.add(f"return {_add_record(source, record, count)}, at")
    _add_handler(source, "place")
    return source.compile()


def _list_reader(wire: ListOf | Children) -> _Read:
    """Generate the reader of a list's items. Its caller has read the count, and it is not 0."""
    limit = wire.limit if isinstance(wire, ListOf) else MAX_ITEMS
    source = FunctionSource(f"read_{type_name(wire)}", ("data", "at", "count"), _VARIABLES)
    with source.block(f"if not 0 < count <= {limit} or count > len(data) - at"):
        no_list = source.constant(partial(_no_list, wire, limit), "null_or_damage")
        source.add(f"return {no_list}(data, at, count)")
    source.add("items = []")
    with source.block("try"), source.block("for index in range(count)"):
        source.add("place = ''")
        _add_item(source, wire)
        source.add("items.append(item)")
    _add_handler(source, "'/%d%s' % (index, place)")
    source.add("return tuple(items), at")
    return source.compile()


def _add_handler(source: FunctionSource, place: str) -> None:
    """Add the `except` that says where a misreading happened."""
    with source.block(f"except {source.constant(_MISREADS, 'MISREADS')} as error"):
        source.add(f"raise {source.constant(_located)}(error, {place}) from None")


def _add_record(source: FunctionSource, record: type[Record], count: int | None = None) -> str:
    """Add the statements that read a record's members, and return the expression that builds it."""
    members = list(members_of(record).values())[:count]
    stored = [member for member in members if member.wire is not Scalar.JSON_ONLY]
    names = {member.name: source.variable(member.name) for member in stored}
    prefix = "/" if record.__tag__ is None else "/1/"
    for is_fixed, group in groupby(stored, lambda member: fixed_code(member.wire) is not None):
        run = list(group)
        # `place` is the member's JSON Pointer, for a message. Of a run, it can name only the first.
        if is_fixed:
            source.add(f"place = {prefix + run[0].name!r}")
            _add_fixed(source, [(names[member.name], member.wire) for member in run])
            continue
        for member in run:
            source.add(f"place = {prefix + member.name!r}")
            _add_value(source, names[member.name], member.wire)
    values = [names.get(m.name) or source.constant(m.default, f"default_{m.name}") for m in members]
    return source.constant(record) + listed(["()", *values])  # a blob has no undeclared keys


def _add_fixed(source: FunctionSource, run: list[tuple[str, Wire]]) -> None:
    """Add one call that reads a run of values of fixed size, each into the variable that is named."""
    layout = struct.Struct("<" + "".join(str(fixed_code(wire)) for _, wire in run))
    targets = []
    conversions = []
    for name, wire in run:
        if wire is Scalar.SPAN:
            parts = ", ".join(source.variable(f"{name}_{part}") for part in Span._fields)
            targets.append(parts)
            # Span's own constructor is written in Python, and so is slower.
            conversions.append(f"{name} = tuple.__new__({source.constant(Span)}, ({parts}))")
            continue
        targets.append(name)
        if wire in (Scalar.GUID, Scalar.TIMESTAMP):
            convert = guid_text if wire is Scalar.GUID else timestamp
            conversions.append(f"{name} = {source.constant(convert)}({name})")
    unpack = source.constant(layout.unpack_from, f"unpack_from_{run[0][0]}")
    source.add(f"{listed(targets)} = {unpack}(data, at)", f"at += {layout.size}", *conversions)


def _add_text(source: FunctionSource, name: str) -> None:
    """Add the usual case of `_read_text` in place. Metadata is mostly strings, and this saves their calls."""
    unpack = source.constant(_unpack_length, "unpack_length")
    source.add("start = at + 4", f"end = start + {unpack}(data, at)[0]")
    with source.block("if start <= end <= len(data)"):
        source.add(f"{name} = data[start:end].decode('utf-8', 'surrogateescape')", "at = end")
    with source.block("else"):
        source.add(f"{name}, at = {source.constant(_read_text)}(data, at)")


def _add_value(source: FunctionSource, name: str, wire: Wire) -> None:
    """Add the statements that read one value into the variable `name`."""
    match wire:
        case Scalar.TEXT:
            _add_text(source, name)
        case Scalar.VERSION:
            source.add(f"{name}, at = {source.constant(_read_version)}(data, at)")
        case Scalar.OVERRIDE:
            source.add(f"{name}, at = {source.constant(_read_override)}(data, at)")
        case Model(record) if record.__declaration__.bare:
            source.add(f"{name}, at = {source.constant(_RECORDS[record])}(data, at)")
        case Model(record):
            # Looked up when it runs, so that a reader is generated only if a document needs it.
            reader = f"{source.constant(_RECORDS, 'readers')}[{source.constant(record)}]"
            with source.block("if data[at]"):
                source.add(f"{name}, at = {reader}(data, at + 1)")
            with source.block("else"):
                source.add(f"{name} = None", "at += 1")
        case Family():
            readers = source.constant(_forms(wire), f"readers_of_{type_name(wire)}")
            source.add(f"{name}, at = {readers}[data[at]](data, at + 1)")
        case Child():
            child = source.constant(wire, type_name(wire))
            source.add(f"{name}, at = {source.constant(_read_child)}(data, at, {child})")
        case ListOf() | Children():
            reader = f"{source.constant(_LISTS, 'list_readers')}[{source.constant(wire, type_name(wire))}]"
            source.add(f"count, = {source.constant(_unpack_length, 'unpack_length')}(data, at)", "at += 4")
            with source.block("if count"):
                source.add(f"{name}, at = {reader}(data, at, count)")
            with source.block("else"):
                source.add(f"{name} = ()")
        case _:
            _add_fixed(source, [(name, wire)])


def _no_list(wire: ListOf | Children, limit: int, data: Buffer, at: int, count: int) -> tuple[None, int]:
    """Deal with a count that no list can have: -1 is null, and any other is damage."""
    _check_length(count, data, at)
    if count > limit:
        raise too_many_items(limit)
    if isinstance(wire, ListOf) and not wire.null_in_blob:
        raise ValueError("null in the place of a list")
    return None, at


def _add_item(source: FunctionSource, wire: ListOf | Children) -> None:
    """Add the statements that read one item of a list into `item`."""
    keep_key = f"item = {source.constant(Item)}(key, item)"
    if isinstance(wire, Children):
        _add_value(source, "key", wire.key)
        _add_value(source, "item", Child(wire.domain))
        source.add(keep_key)
    elif wire.key:
        _add_value(source, "key", key_wire(wire))
        _add_value(source, "item", wire.item)
        with source.block(f"if item is None or {attribute('item', wire.key)} != key"):
            source.add(keep_key)
    elif isinstance(wire.item, Model) and not wire.item.record.__declaration__.bare:
        # Most values are keyframes in a track, so those are read in the loop itself, without a call.
        source.add("at += 1")
        with source.block("if data[at - 1]"):
            source.add(f"item = {_add_record(source, wire.item.record)}")
        with source.block("else"):
            source.add("item = None")
    else:
        _add_value(source, "item", wire.item)


@cache
def _forms(family: Family) -> LazyFunctions[int]:
    """A family's readers by tag."""

    def reader(tag: int) -> _Read:
        for form in family.forms:
            if form.__tag__ == tag:
                return _RECORDS[form]
        if tag != NULL_TAG:
            raise ValueError(f"the unknown tag {tag}")
        return _read_null

    return LazyFunctions(reader)


@per_record
def _leading_reader(snapshot: type[Snapshot]) -> tuple[_Read, int]:
    """A reader of the members up to the last envelope, and how many those are."""
    names = list(members_of(snapshot))
    count = names.index(children_of(snapshot)[-1][0]) + 1
    return _record_reader(snapshot, count), count


_RECORDS: LazyFunctions[type[Record]] = LazyFunctions(_record_reader)
_LISTS: LazyFunctions[ListOf | Children] = LazyFunctions(_list_reader)
