"""What each field number of a prefab override addresses, before a generation and after it."""

from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from levelshift.encoding.records import Record, members_of, per_record
from levelshift.encoding.wire import Integer, ListOf, Model, Scalar, Wire, records_in
from levelshift.engine.changes import GenerationChanges, ModelChange, holds_override

LENGTH_FIELD = 1282
"""A placement's length. It is no member, but the second half of the span."""
ROOT_ID = -3
"""The id of a template's root. The copy of the root is the placement itself."""

_FIRST_ROOT_FIELDS = frozenset([257, *range(262, 269), LENGTH_FIELD])
"""The name, the seven tracks and the length. A placement takes these from the root, and can override them."""


class AddressedMember(Struct, frozen=True):
    """The member of an object that one field number addresses."""

    number: int
    path: tuple[str, ...]
    """A member of the object, and then any members of the records nested in it."""
    wire: Wire

    def wire_at(self, index: int) -> Wire | None:
        """The type of an override with this index. None if it addresses an item of what is no list."""
        if index < 0:
            return self.wire
        return self.wire.item if isinstance(self.wire, ListOf) else None

    def value_in(self, outermost: Any) -> Any:
        """Its value, given that of the object's own member. None if a record on the way is null."""
        for name in self.path[1:]:
            outermost = getattr(outermost, name, None)
        return outermost.length if self.number == LENGTH_FIELD else outermost

    def set_in(self, outermost: Any, value: Any, depth: int = 1) -> Any:
        """The object's own member with this value in it. A null record on the way stays null."""
        if self.number == LENGTH_FIELD:
            return outermost._replace(length=value).clamped()
        if depth == len(self.path):
            return value
        name = self.path[depth]
        return outermost and replace(
            outermost, **{name: self.set_in(getattr(outermost, name), value, depth + 1)}
        )


@per_record
def fields_of(kind: type[Record]) -> Mapping[int, AddressedMember]:
    """The members of one kind of object that an override can address, by their numbers."""
    fields = {field.number: field for field in _numbered(kind, ())}
    spans = [field for field in fields.values() if field.wire is Scalar.SPAN and len(field.path) == 1]
    if spans and overrides_member(kind):
        return {LENGTH_FIELD: AddressedMember(LENGTH_FIELD, spans[0].path, Integer("i")), **fields}
    return fields


def _numbered(model: type[Record], path: tuple[str, ...]) -> Iterator[AddressedMember]:
    for name, member in members_of(model).items():
        if member.field is not None:
            yield AddressedMember(member.field, (*path, name), member.wire)
        if isinstance(member.wire, Model):
            yield from _numbered(member.wire.record, (*path, name))


def kinds_among(models: Mapping[str, type[Record]]) -> list[type[Record]]:
    """The kinds of object: the forms that have members for overrides to address."""
    return [model for model in models.values() if model.__tag__ is not None and fields_of(model)]


@per_record
def overrides_member(kind: type[Record]) -> str | None:
    """The member in which a placement has its overrides. None for any other kind of object."""
    members = members_of(kind).values()
    return next((each.name for each in members if any(map(holds_override, records_in(each.wire)))), None)


class FieldChange(Struct, frozen=True):
    """What becomes of one field number."""

    old: AddressedMember
    new: AddressedMember | None
    """Where the value goes, if no function has a say in it and no other member depends on it."""
    is_lost_by_some: bool
    """Whether some kind of object loses the member altogether."""


class FieldTable:
    """What one generation does to the objects that overrides address."""

    def __init__(self, changes: GenerationChanges) -> None:
        self._changes = changes
        self.kinds = {kind: self._change_of(kind) for kind in kinds_among(changes.before)}
        """Each old kind of object with its change, or with None if it leaves its family."""
        self.before = {n: field for kind in self.kinds for n, field in fields_of(kind).items()}
        self.after = {n: field for kind in kinds_among(changes.after) for n, field in fields_of(kind).items()}

    @cached_property
    def by_number(self) -> dict[int, FieldChange]:
        """What becomes of each old field."""
        return {number: self._field_change(field) for number, field in self.before.items()}

    def _change_of(self, kind: type[Record]) -> ModelChange | None:
        if kind in self._changes.retired:
            return None
        change = self._changes.by_model.get(kind)
        return change if change and not change.starts_from_new else ModelChange(kind, kind)

    def _field_change(self, old: AddressedMember) -> FieldChange:
        holders = [change for kind, change in self.kinds.items() if old.number in fields_of(kind)]
        keepers = [change for change in holders if change is None or dependents(change, old.path[0])]
        successors = {self._successor(change, old.number) if change else None for change in keepers}
        new = successors.pop() if len(successors) == 1 else None
        # The game ignored the override on a kind without the member. It must not begin to apply it.
        others = [change for change in self.kinds.values() if change not in keepers]
        if new and any(change is None or new.number in fields_of(change.new) for change in others):
            new = None
        return FieldChange(old, new, len(keepers) < len(holders))

    def _successor(self, change: ModelChange, number: int) -> AddressedMember | None:
        """The field that takes an old one's value as it is, apart from the models inside it."""
        old = fields_of(change.old)[number]
        model = change.new
        path = []
        for name in old.path:
            carrier = change.carrier_of(name)
            if carrier is None or dependents(change, name) != {carrier}:
                return None
            path.append(carrier)
            wire = members_of(change.old)[name].wire
            if isinstance(wire, Model):
                change = self._changes.by_model.get(wire.record) or ModelChange(wire.record, wire.record)
        is_length = number == LENGTH_FIELD
        fields = fields_of(model).values()
        found = (
            new for new in fields if new.path == tuple(path) and (new.number == LENGTH_FIELD) == is_length
        )
        return next(found, None)

    @cached_property
    def root_fields_before(self) -> frozenset[int]:
        """The fields that a placement takes from its template's root."""
        previous = self._changes.previous
        return field_table(previous).root_fields_after if previous else _FIRST_ROOT_FIELDS

    @cached_property
    def root_fields_after(self) -> frozenset[int]:
        """The same after the generation. A new field is one of them if it is made of one of them."""
        numbers = set(self.root_fields_before)
        for change in self._placements:
            taken = self._taken_from_root(change)
            for number, field in fields_of(change.new).items():
                if number not in self.before and change.inputs[field.path[0]] & taken:
                    numbers.add(number)
        return frozenset(numbers)

    @cached_property
    def root_members_at_risk(self) -> dict[type[Record], frozenset[str]]:
        """By kind of placement, the new members that the root's own migration may not get right for it.

        Such a member depends on what the placement keeps for itself, or has a function that the root lacks.
        """
        found = {}
        for change in self._placements:
            if not change.by_function:
                continue
            taken = self._taken_from_root(change)
            names = set()
            for number, field in fields_of(change.new).items():
                name = field.path[0]
                if number in self.root_fields_after and name in change.by_function:
                    alike = (
                        other and _functions(other, name) == _functions(change, name)
                        for other in self.kinds.values()
                    )
                    if not change.inputs[name] <= taken or not all(alike):
                        names.add(name)
            if names:
                found[change.old] = frozenset(names)
        return found

    @cached_property
    def root_lists_at_risk(self) -> dict[type[Record], list[str]]:
        """By kind of placement, the old lists whose items are all that is at risk, if that is so."""
        found = {}
        for kind, names in self.root_members_at_risk.items():
            changes = [change for change in self.kinds.values() if change]
            computations = {change.computed.get(name) for change in changes for name in names}
            if all(computation and computation.item_member for computation in computations):
                found[kind] = sorted({computation.replaces[0] for computation in computations if computation})
        return found

    @property
    def _placements(self) -> list[ModelChange]:
        changes = filter(None, self.kinds.values())
        return [change for change in changes if overrides_member(change.old)]

    def _taken_from_root(self, change: ModelChange) -> set[str]:
        """The old members of a placement that are wholly its root's."""
        numbers = self.root_fields_before - {LENGTH_FIELD}
        return {field.path[0] for number, field in fields_of(change.old).items() if number in numbers}


@cache
def field_table(changes: GenerationChanges) -> FieldTable:
    """One generation's table, which is made when it is first needed."""
    return FieldTable(changes)


@cache
def dependents(change: ModelChange, old: str) -> frozenset[str]:
    """The new members whose values can depend on an old one."""
    return frozenset(name for name, inputs in change.inputs.items() if old in inputs)


def _functions(change: ModelChange, name: str) -> list[object]:
    """The functions that have a say in a new member."""
    if name in change.computed:
        return [change.computed[name]]
    return [step for _, step in change.steps] if name in change.by_step else []
