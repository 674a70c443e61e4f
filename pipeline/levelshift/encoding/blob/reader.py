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
from levelshift.encoding.records import Member, Record, Snapshot, children_of, members_of, per_record
from levelshift.encoding.source import FunctionSource, LazyFunctions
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

_I32 = struct.Struct("<i").unpack_from
_MISREADS = (struct.error, IndexError, ValueError)


class _MisreadError(ValueError):
    """What is wrong, and where: each reader that it passes through puts its own place in front."""

    def __init__(self, cause: str, location: str) -> None:
        self.cause = cause
        self.location = location


def open_document(data: bytes, domain: str) -> Envelope:
    """A document's outermost envelope."""
    envelope: Envelope = _read_all(unwrap(data), partial(_envelope, domain=domain), "the payload")
    return envelope


def domain_of(data: bytes) -> str | None:
    """The name on a document's outermost envelope."""
    try:
        return _text(unwrap(data), 0)[0]
    except _MISREADS:
        return None


def decode(envelope: Envelope, snapshot: type[Snapshot]) -> Any:
    """Every member of one envelope. Those nested in it stay closed."""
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
    if isinstance(error, _MisreadError):
        return _MisreadError(error.cause, place + error.location)
    if isinstance(error, ValueError):
        return _MisreadError(f"has {error}", place)
    return _MisreadError("ends in the middle of a member", place)


def _check_length(length: int, data: Buffer, at: int) -> None:
    """Of a string or a list, before anything is allocated for it. Null is -1."""
    if not -1 <= length <= len(data) - at:
        raise ValueError(f"a length or count of {length}, with {len(data) - at} bytes left")


def _text(data: Buffer, at: int) -> tuple[str | None, int]:
    start = at + 4
    end = start + _I32(data, at)[0]
    if start <= end <= len(data):
        # The game reads bytes that are not UTF-8 as U+FFFD. As surrogates they are written back unchanged.
        return str(data[start:end], "utf-8", "surrogateescape"), end
    _check_length(end - start, data, start)
    return None, start


def _version(data: Buffer, at: int) -> tuple[str | None, int]:
    text, at = _text(data, at)
    if text is not None and canonical_version(text) is None:
        raise ValueError(f"the invalid version {text[:40]!r}")
    return text, at


def _override(data: Buffer, at: int) -> tuple[Opaque | None, int]:
    text, at = _text(data, at)
    if text is None:
        return None, at
    return Opaque(text.encode(errors="surrogateescape")), at


def _envelope(data: Buffer, start: int, domain: str) -> tuple[Envelope, int]:
    name, at = _text(data, start)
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


def _child(data: Buffer, at: int, wire: Child) -> tuple[Envelope | None, int]:
    if data[at]:
        return _envelope(data, at + 1, wire.domain)
    if not wire.null_in_blob:
        raise ValueError(f"null in the place of {wire.domain}")
    return None, at + 1


def _null(data: Buffer, at: int) -> tuple[None, int]:
    return None, at


def _add_fixed(source: FunctionSource, run: list[tuple[str, Wire]]) -> None:
    """Members of fixed size that follow each other take one call between them."""
    layout = struct.Struct("<" + "".join(str(fixed_code(wire)) for _, wire in run))
    targets = []
    conversions = []
    for name, wire in run:
        if wire is Scalar.SPAN:
            parts = f"{name}_start, {name}_length, {name}_anchors"
            targets.append(parts)
            conversions.append(f"{name} = tuple.__new__({source.constant(Span)}, ({parts}))")
            continue
        targets.append(name)
        if wire in (Scalar.GUID, Scalar.TIMESTAMP):
            convert = guid_text if wire is Scalar.GUID else timestamp
            conversions.append(f"{name} = {source.constant(convert)}({name})")
    source.add(f"{', '.join(targets)}, = {source.constant(layout.unpack_from)}(data, at)")
    source.add(f"at += {layout.size}", *conversions)


def _add_text(source: FunctionSource, name: str) -> None:
    """Metadata is mostly strings, so the usual case of `_text` is spelt out in place."""
    source.add("start = at + 4", f"end = start + {source.constant(_I32)}(data, at)[0]")
    with source.block("if start <= end <= len(data)"):
        source.add(f"{name} = data[start:end].decode('utf-8', 'surrogateescape')", "at = end")
    with source.block("else"):
        source.add(f"{name}, at = {source.constant(_text)}(data, at)")


def _add_value(source: FunctionSource, name: str, wire: Wire) -> None:
    """Statements that read one value into the variable `name`."""
    match wire:
        case Scalar.TEXT:
            _add_text(source, name)
        case Scalar.VERSION:
            source.add(f"{name}, at = {source.constant(_version)}(data, at)")
        case Scalar.OVERRIDE:
            source.add(f"{name}, at = {source.constant(_override)}(data, at)")
        case Model(record) if record.__declaration__.bare:
            source.add(f"{name}, at = {source.constant(_RECORDS[record])}(data, at)")
        case Model(record):
            with source.block("if data[at]"):
                source.add(
                    f"{name}, at = {source.constant(_RECORDS)}[{source.constant(record)}](data, at + 1)"
                )
            with source.block("else"):
                source.add(f"{name} = None", "at += 1")
        case Family():
            source.add(f"{name}, at = {source.constant(_forms(wire))}[data[at]](data, at + 1)")
        case Child():
            source.add(f"{name}, at = {source.constant(_child)}(data, at, {source.constant(wire)})")
        case ListOf() | Children():
            source.add(f"count, = {source.constant(_I32)}(data, at)", "at += 4")
            with source.block("if count"):
                source.add(
                    f"{name}, at = {source.constant(_LISTS)}[{source.constant(wire)}](data, at, count)"
                )
            with source.block("else"):
                source.add(f"{name} = ()")
        case _:
            _add_fixed(source, [(name, wire)])


def _record_reader(record: type[Record], count: int | None = None) -> _Read:
    """With `count`, it reads only that many members and leaves the others at their defaults."""
    source = FunctionSource(f"read_{record.__name__}", "data, at")
    with source.block("try"):
        source.add(f"return {_add_record(source, record, count)}, at")
    with source.block(f"except {source.constant(_MISREADS)} as error"):
        source.add(f"raise {source.constant(_located)}(error, place) from None")
    return source.compile()


def _add_record(source: FunctionSource, record: type[Record], count: int | None = None) -> str:
    """Statements that read a record's members. The result is the expression that builds it."""
    members = list(members_of(record).values())[:count]
    stored = [member for member in members if member.wire is not Scalar.JSON_ONLY]
    for is_fixed, group in groupby(stored, lambda member: fixed_code(member.wire) is not None):
        _add_members(source, list(group), is_fixed, "/" if record.__tag__ is None else "/1/")
    values = [f"m_{m.name}" if m in stored else source.constant(m.default) for m in members]
    return f"{source.constant(record)}((), {', '.join(values)})"


def _add_members(source: FunctionSource, members: list[Member], is_fixed: bool, prefix: str) -> None:
    """`place` is kept up to date for a message, and is the JSON Pointer of the same member."""
    if is_fixed:
        # One call reads the whole run, so a place can name only its first member.
        source.add(f"place = {prefix + members[0].name!r}")
        _add_fixed(source, [(f"m_{member.name}", member.wire) for member in members])
        return
    for member in members:
        source.add(f"place = {prefix + member.name!r}")
        _add_value(source, f"m_{member.name}", member.wire)


def _list_reader(wire: ListOf | Children) -> _Read:
    """It takes the count as well, which is not 0."""
    limit = wire.limit if isinstance(wire, ListOf) else MAX_ITEMS
    source = FunctionSource("read_list", "data, at, count")
    with source.block(f"if not 0 < count <= {limit} or count > len(data) - at"):
        source.add(f"return {source.constant(partial(_no_list, wire, limit))}(data, at, count)")
    source.add("items = []")
    with source.block("try"), source.block("for index in range(count)"):
        source.add("place = ''")
        _add_item(source, wire)
        source.add("items.append(item)")
    with source.block(f"except {source.constant(_MISREADS)} as error"):
        source.add(f"raise {source.constant(_located)}(error, '/%d%s' % (index, place)) from None")
    source.add("return tuple(items), at")
    return source.compile()


def _no_list(wire: ListOf | Children, limit: int, data: Buffer, at: int, count: int) -> tuple[None, int]:
    """A count of -1 is null, and any other that comes here is damage."""
    _check_length(count, data, at)
    if count > limit:
        raise too_many_items(limit)
    if isinstance(wire, ListOf) and not wire.null_in_blob:
        raise ValueError("null in the place of a list")
    return None, at


def _add_item(source: FunctionSource, wire: ListOf | Children) -> None:
    keep_key = f"item = {source.constant(Item)}(key, item)"
    if isinstance(wire, Children):
        _add_value(source, "key", Scalar.GUID)
        _add_value(source, "item", Child(wire.domain))
        source.add(keep_key)
    elif wire.key:
        _add_value(source, "key", key_wire(wire))
        _add_value(source, "item", wire.item)
        with source.block(f"if item is None or item.{wire.key} != key"):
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
        return _null

    return LazyFunctions(reader)


@per_record
def _leading_reader(snapshot: type[Snapshot]) -> tuple[_Read, int]:
    """A reader of the members up to the last envelope, and how many those are."""
    names = list(members_of(snapshot))
    count = names.index(children_of(snapshot)[-1][0]) + 1
    return _record_reader(snapshot, count), count


_RECORDS: LazyFunctions[type[Record]] = LazyFunctions(_record_reader)
_LISTS: LazyFunctions[ListOf | Children] = LazyFunctions(_list_reader)
