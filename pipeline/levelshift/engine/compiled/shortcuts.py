"""A generation's changes, compiled for the usual value: one spelt as the game spells it, that loses nothing.

A shortcut gives what the walk would give, or gives up. It gives up on any exception, even one from a
computation: the walk then meets the same value, and says what is wrong and where.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, reduce
from operator import or_
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw

from levelshift.encoding.json import writer as json_writer
from levelshift.encoding.json.strict import form_type, integer_type
from levelshift.encoding.records import Member, Record, json_members_of, members_of
from levelshift.encoding.source import FunctionSource, LazyFunctions
from levelshift.encoding.values import ABSENT
from levelshift.encoding.wire import Family, Integer, ListOf, Model, Scalar, Wire, to_f32
from levelshift.engine.changes import GenerationChanges, ModelChange
from levelshift.engine.compiled.compiler import Compiler, UnusualValueError, made_by_steps

_LONGEST_TRIED_WHOLE = 64 << 10
"""A longer list goes item by item, which needs little memory, and where one odd item slows no other."""

_encode = msgspec.json.Encoder().encode


def _missing() -> None:
    raise UnusualValueError


class Shortcuts:
    """Those of one generation, for one encoding. Each returns None where it gives up."""

    def record(self, value: Record) -> Any:
        """A decoded value, migrated."""
        return None

    def text(self, wire: Wire, raw: Raw) -> Raw | None:
        """A value's JSON, migrated and read back."""
        return None

    def items(self, wire: Wire, raws: Sequence[Raw]) -> Iterable[Raw | None]:
        """The same for each item of a list."""
        return [None] * len(raws)

    def for_json(self) -> "Shortcuts":
        """Those for an override, which is JSON even in a blob."""
        return self


NO_SHORTCUTS = Shortcuts()


@cache
def shortcuts_for(changes: GenerationChanges, binary: bool) -> Shortcuts:
    """Nothing is compiled before a value needs it."""
    return _BlobShortcuts(changes) if binary else _JsonShortcuts(changes)


class _BlobShortcuts(Compiler, Shortcuts):
    """Over records. They are written and read back with their envelope."""

    def record(self, value: Record) -> Any:
        try:
            return self._functions[type(value)](value)
        except Exception:
            return None

    def for_json(self) -> Shortcuts:
        return shortcuts_for(self._changes, False)


class _JsonShortcuts(Compiler, Shortcuts):
    """Over msgspec structs that mirror the JSON, in which whatever no change reaches is text."""

    def __init__(self, changes: GenerationChanges) -> None:
        super().__init__(changes)
        self._transcoders: LazyFunctions[Wire] = LazyFunctions(self._transcoder)
        self._mirrors: dict[type[Record], tuple[Any, Any]] = {}
        self._mirrored: dict[type, ModelChange] = {}

    def text(self, wire: Wire, raw: Raw) -> Raw | None:
        if len(raw) > _LONGEST_TRIED_WHOLE and isinstance(wire, ListOf):
            return None
        return self._transcoders[wire](raw)  # type: ignore[no-any-return]

    def items(self, wire: Wire, raws: Sequence[Raw]) -> Iterable[Raw | None]:
        return map(self._transcoders[wire], raws)

    def _transcoder(self, wire: Wire) -> Callable[[Raw], Raw | None]:
        old_type, new_type = self._types(wire)
        decode = msgspec.json.Decoder(old_type).decode
        read_back = msgspec.json.Decoder(new_type).decode
        source = FunctionSource("migrate", "old")
        source.add(f"return {self._migrated(source, 'old', wire)}")
        migrate = source.compile()

        def transcode(raw: Raw) -> Raw | None:
            try:
                old = decode(raw)
                # The decoder drops a repeated key in silence. If the lengths agree, it dropped nothing.
                if len(_encode(old)) != len(raw):
                    return None
                new = migrate(old)
                text = _encode(new)
                return Raw(text) if read_back(text) == new else None
            except Exception:
                return None

        return transcode

    def _types(self, wire: Wire) -> tuple[Any, Any]:
        """The msgspec types of a value that a change reaches, before it and after."""
        if isinstance(wire, ListOf):
            limit = Meta(max_length=wire.limit)
            old, new = self._types(wire.item)
            return Annotated[tuple[old, ...], limit], tuple[new, ...]  # type: ignore[valid-type]
        if isinstance(wire, Model):
            return self._mirror(wire.record)
        assert isinstance(wire, Family)
        olds, news = zip(*map(self._mirror, wire.forms), strict=True)
        return reduce(or_, olds), reduce(or_, news)

    def _mirror(self, record: type[Record]) -> tuple[Any, Any]:
        if record not in self._mirrors:
            change = self._changes.by_model.get(record)
            if change and self._can_compile(change):
                self._mirrors[record] = self._structs(change)
                self._mirrored[self._mirrors[record][0]] = change
            else:
                closed = _struct(record, []) if record.__tag__ is None else form_type(record.__tag__, Raw)
                self._mirrors[record] = (closed, closed)
        return self._mirrors[record]

    def _can_compile(self, change: ModelChange) -> bool:
        """A missing key is None here, so it must stand for null both before and after."""
        old_members = members_of(change.old)
        for name, member in members_of(change.new).items():
            old = old_members.get(change.source_of(name))
            if old and name not in change.computed and old.omitted_if_null != member.omitted_if_null:
                return False
            if old is None and member.default is ABSENT:
                return False
        defaults = [old_members[name].default for name in change.gone]
        return ABSENT not in defaults and super()._can_compile(change)

    def _structs(self, change: ModelChange) -> tuple[Any, Any]:
        before = {}
        after = {}
        for name, member in members_of(change.old).items():
            if name in change.gone and name not in change.arguments | change.stepped:
                before[name] = Raw
            elif name in change.opened:
                before[name] = after[name] = _scalar_type(member.wire)
            elif self._changes.reaches(member.wire):
                before[name], after[name] = self._types(member.wire)
            else:
                before[name] = after[name] = Raw
        old_fields = [(member, before[member.name]) for member in json_members_of(change.old)]
        new_fields = []
        for member in json_members_of(change.new):
            if member.name in change.computed or member.name in made_by_steps(change):
                new_fields.append((member, _scalar_type(member.wire)))
            else:
                new_fields.append((member, after.get(change.source_of(member.name), Raw)))
        return _struct(change.old, old_fields), _struct(change.new, new_fields)

    def _change_of(self, held: type) -> ModelChange | None:
        return self._mirrored.get(held)

    def _members(self, old: str, change: ModelChange) -> str:
        return old if change.old.__tag__ is None else f"{old}.members"

    def _order(self, record: type[Record]) -> Iterable[Member]:
        return json_members_of(record)

    def _construct(self, source: FunctionSource, change: ModelChange, values: str) -> str:
        new = self._mirror(change.old)[1]
        if change.new.__tag__ is None:
            return f"{source.constant(new)}({values})"
        return f"{source.constant(new)}({source.constant(new.__annotations__['members'])}({values}))"

    def _unchanged_forms(self, family: Family) -> frozenset[type]:
        return frozenset(self._mirror(form)[0] for form in super()._unchanged_forms(family))

    def _default(self, member: Member) -> object:
        return None if member.omitted_if_null else Raw(json_writer.encode(member.default))

    def _read(self, source: FunctionSource, old: str, member: Member) -> str:
        if member.wire is Scalar.FLOAT:
            return f"{source.constant(to_f32)}(float(bytes({old}.{member.name})))"
        return f"{old}.{member.name}"

    def _float(self, number: float) -> object:
        return Raw(json_writer.float_text(number))


def _scalar_type(wire: Wire) -> Any:
    """A float stays text, to keep its digits."""
    if isinstance(wire, Integer):
        return integer_type(wire)
    return bool if wire is Scalar.BOOL else Raw


def _struct(record: type[Record], members: list[tuple[Member, Any]]) -> Any:
    """Every key must be there, except that of a null model, and no other."""
    fields: list[Any] = []
    for member, held in members:
        if member.omitted_if_null:
            fields.append((member.name, held, None))
        elif fields and len(fields[-1]) == 3:
            # msgspec takes no required field after an optional one. This default fails in their place.
            fields.append((member.name, held, msgspec.field(default_factory=_missing)))
        else:
            fields.append((member.name, held))
    struct = msgspec.defstruct(
        record.__name__, fields, forbid_unknown_fields=True, omit_defaults=True, gc=False
    )
    return struct if record.__tag__ is None else form_type(record.__tag__, struct)
