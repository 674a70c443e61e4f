"""What one generation does to each model, and to each field number that an override can address.

`derivation` works it out, and `walk` carries it out.
"""

from collections.abc import Mapping
from functools import cache, cached_property

from msgspec import Struct
from msgspec.structs import replace

from levelshift.encoding.records import Member, Record, Snapshot, fields_in, lineage, members_of, models_in
from levelshift.encoding.wire import Family, ListOf, Model, Scalar, Wire, records_in
from levelshift.engine.steps import Computation, Step

LENGTH_FIELD = 1282
"""A placement's length. It is no member, but the second half of the span."""
SPAN_FIELD = 259
"""An object's span."""


# `dict=True` makes room for the cached properties. With `eq=False` a change is hashed as an object, so that
# it can be the key of a cache.
class ModelChange(Struct, frozen=True, eq=False, dict=True):
    """How a value of one model becomes the next generation's. Those of its bases are included.

    The steps run first. Then each member of `new` is computed, or else takes the value of its source,
    or else its default.
    """

    old: type[Record]
    new: type[Record]
    steps: tuple[tuple[type[Record], Step], ...] = ()
    """Each with the old model whose members it takes. The model's own step comes before its base's."""
    computed: Mapping[str, Computation] = {}
    renamed: Mapping[str, str] = {}
    """The old name, by the new."""
    starts_from_new: bool = False
    """`old` is itself new: a function made the value, and may have left old values inside it."""

    def source_of(self, name: str) -> str:
        """The member whose value a new member takes, if there is one of that name."""
        return self.renamed.get(name, name)

    @cached_property
    def replaced(self) -> set[str]:
        """The old members that live on in a computed one."""
        return {name for computation in self.computed.values() for name in computation.replaces}

    @cached_property
    def arguments(self) -> set[str]:
        """The old members that a computation reads."""
        return {name for computation in self.computed.values() for name in computation.arguments}

    @cached_property
    def stepped(self) -> set[str]:
        """The old members that a step takes."""
        return {name for source, _ in self.steps for name in members_of(source)}

    @cached_property
    def gone(self) -> list[str]:
        """The old members that no new one carries, stands in for or replaces."""
        kept = {self.source_of(name) for name in members_of(self.new)} | self.replaced
        return [name for name in members_of(self.old) if name not in kept]

    @cached_property
    def overrides(self) -> list[str]:
        """The members that hold the JSON of some other member, and still do."""
        if self.starts_from_new:
            return []
        names = [name for name, member in members_of(self.old).items() if member.wire is Scalar.OVERRIDE]
        return [name for name in members_of(self.new) if self.source_of(name) in names]

    @cached_property
    def opened(self) -> set[str]:
        """The old members whose JSON must be read: for a function, or for the account of losses."""
        members = members_of(self.old)
        if holds_override(self.old):
            return set(members)
        carried = {self.source_of(name) for name in members_of(self.new) if name not in self.computed}
        return self.arguments | self.stepped | (members.keys() - carried)


class GenerationChanges(Struct, frozen=True, eq=False, dict=True):
    """One generation's changes, by the class of the value that they take."""

    by_model: Mapping[type, ModelChange]
    declared: Mapping[str, type[Record]]
    """By name, the models that the generation's folder declares."""

    def reaches(self, wire: Wire) -> bool:
        """Whether a member of this type can hold anything that changes."""
        records = records_in(wire)
        return bool(records) and any(r in self.by_model or r.__name__ in self._joined for r in records)

    @cached_property
    def _joined(self) -> set[str]:
        """The forms of families that gain one. An old file must not turn out to have the new tag already."""
        families = [model.__declaration__.joins for model in self.declared.values()]
        return {form.__name__ for family in families if family for form in family.forms}

    def wire_after(self, wire: Wire) -> Wire:
        """A type that holds whatever the values of this one become."""
        match wire:
            case Model(record):
                return replace(wire, record=self._model_after(record))
            case Family(forms):
                return Family(tuple(map(self._model_after, forms)))
            case ListOf(item):
                return ListOf(self.wire_after(item))
        return wire

    def _model_after(self, record: type[Record]) -> type[Record]:
        return self.by_model[record].new if record in self.by_model else record


class Hop(Struct, frozen=True, eq=False):
    """One domain's way from a snapshot to its next."""

    source: type[Snapshot]
    result: type[Snapshot]
    changes: GenerationChanges


def holds_override(model: type[Record]) -> bool:
    """Whether one of a model's members is the JSON of some other member."""
    return any(member.wire is Scalar.OVERRIDE for member in members_of(model).values())


class FieldChange(Struct, frozen=True):
    """The member that a field number addresses, before a hop and after it."""

    owner: type[Record]
    old: Member
    new: Member | None
    """None where no override can address what became of the member."""
    by_function: bool = False
    heirs: tuple[type[Record], ...] = ()
    """The models that inherit the member, and have a function of their own that could change it."""


@cache
def field_changes(hop: Hop) -> Mapping[int, FieldChange]:
    """What becomes of each field number in one hop, by the old number."""
    return {number: _field_change(hop, number, *place) for number, place in fields_in(hop.source).items()}


def _field_change(hop: Hop, number: int, owner: type[Record], old: Member) -> FieldChange:
    change = hop.changes.by_model.get(owner)
    after = fields_in(hop.result)
    new = after[number][1] if number in after else _successor(old, change)
    if new is None:
        return FieldChange(owner, old, None)
    functions = _functions(change, old, new)
    heirs = [
        model
        for model in models_in(hop.source).values()
        if owner in lineage(model) and _functions(hop.changes.by_model.get(model), old, new) != functions
    ]
    return FieldChange(owner, old, new, bool(functions), tuple(heirs))


def _successor(old: Member, change: ModelChange | None) -> Member | None:
    """The one member, with another field number, that carries or replaces the old one."""
    if change is None:
        return None
    found = []
    for name, member in members_of(change.new).items():
        replaced = change.computed[name].replaces if name in change.computed else ()
        if member.field is not None and old.name in (change.source_of(name), *replaced):
            found.append(member)
    return found[0] if len(found) == 1 else None


def _functions(change: ModelChange | None, old: Member, new: Member) -> list[object]:
    """The functions that have a say in one member's value."""
    if change is None:
        return []
    functions: list[object] = [step for source, step in change.steps if old.name in members_of(source)]
    if new.name in change.computed:
        functions.append(change.computed[new.name])
    return functions
