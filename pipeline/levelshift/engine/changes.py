"""What one generation does to each model. `derivation` works it out, and `walk` carries it out."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from levelshift.encoding.records import (
    Record,
    Snapshot,
    children_of,
    lineage,
    members_of,
    per_record,
    renames_in,
    sources_of,
)
from levelshift.encoding.wire import Child, Children, Family, ListOf, Model, Wire, fits, records_in
from levelshift.engine.functions import Computation, ModelFunction, OverrideRule, Retirement, Step


# `dict=True` makes room for the cached properties. With `eq=False` a change is hashed as an object, so that
# it can be the key of a cache.
class ModelChange(Struct, frozen=True, eq=False, dict=True):
    """How a value of one model becomes the next generation's. The changes of its bases are included.

    Either a step makes the whole value, or each member is computed, carried, or given its default.
    """

    old: type[Record]
    new: type[Record]
    generation: int = 0
    step: Step | None = None
    computed: Mapping[str, Computation] = {}

    @cached_property
    def sources(self) -> Mapping[str, str]:
        """For each new member that stands in the place of an old one, that one's name."""
        return sources_of(self.old, self.new, self.generation)

    @cached_property
    def carried(self) -> dict[str, str]:
        """The same, without the computed members."""
        return {name: source for name, source in self.sources.items() if name not in self.computed}

    def carrier_of(self, old: str) -> str | None:
        """The new member that takes an old one's value with no computation in between, if there is one."""
        return next((name for name, source in self.carried.items() if source == old), None)

    def arguments_of(self, computation: Computation) -> tuple[str, ...]:
        """The old members that a computation needs."""
        own_list = [self.sources[computation.member]] if computation.item_member else []
        return (*own_list, *computation.members)

    @cached_property
    def arguments(self) -> set[str]:
        """The old members that any computation needs."""
        return {name for computation in self.computed.values() for name in self.arguments_of(computation)}

    @cached_property
    def replaced(self) -> set[str]:
        """The old members that live on in a computed one."""
        lists = {self.sources[name] for name, computation in self.computed.items() if computation.item_member}
        return lists.union(*(computation.replaces for computation in self.computed.values()))

    @cached_property
    def gone(self) -> list[str]:
        """The old members that no new one carries, stands in for or replaces."""
        kept = {*self.sources.values(), *self.replaced}
        return [name for name in members_of(self.old) if name not in kept]

    @cached_property
    def newly_keyed(self) -> set[str]:
        """The old lists that become dictionaries, and so can no longer hold a null."""
        old, new = members_of(self.old), members_of(self.new)
        return {
            source for name, source in self.sources.items() if gains_a_key(old[source].wire, new[name].wire)
        }

    @cached_property
    def opened(self) -> set[str]:
        """The old members whose JSON must be read: for a function, a check or the account of losses."""
        names = set(members_of(self.old))
        return names if self.step else self.arguments | self.newly_keyed | (names - {*self.carried.values()})


class GenerationChanges(Struct, frozen=True, eq=False, dict=True):
    """One generation's changes, by the old class of the value that they take."""

    number: int
    by_model: Mapping[type, ModelChange]
    retired: Mapping[type, Retirement]
    """The forms that leave their families."""
    declared: Mapping[str, type[Record]]
    """By name, the classes that the statements in the generation's folder have made."""
    before: Mapping[str, type[Record]]
    after: Mapping[str, type[Record]]
    """By name, every model's class before the generation and after it."""
    functions: tuple[ModelFunction, ...]
    override_rules: tuple[OverrideRule, ...]

    def of(self, model: type[Record]) -> ModelChange:
        """A model's change, which may be none at all."""
        return self.by_model.get(model) or _no_change(model)

    def is_new(self, model: type[Record]) -> bool:
        """Whether a class is one that this generation declares or derives."""
        name = model.__name__
        return model is not self.before.get(name) and model in (self.after.get(name), self.declared.get(name))

    def is_stale(self, model: type[Record]) -> bool:
        """Whether an earlier generation has given the model another class than this."""
        return self.before.get(model.__name__, model) is not model and not self.is_new(model)

    def old_name_of(self, model: type[Record]) -> str:
        """How the generation's folder names a model's old class."""
        return f"v{self.number - 1}.{model.__name__}"

    def functions_of(self, model: type[Record]) -> list[Step | Computation]:
        """The step and the computations of a model and of its bases, its own first."""
        names = [each.__name__ for each in lineage(model)] if self.functions else []
        functions = [each for name in names for each in self.functions if each.model.__name__ == name]
        return [each for each in functions if not isinstance(each, Retirement)]

    def reaches(self, wire: Wire) -> bool:
        """Whether a member of this type can hold anything that changes."""
        for record in records_in(wire):
            if record in self.by_model or record in self.retired or record.__name__ in self.joined:
                return True
        return False

    @cached_property
    def joined(self) -> set[str]:
        """The forms of families that gain one. An old file must not turn out to have the new tag already."""
        families = [model.__declaration__.joins for model in self.declared.values()]
        return {form.__name__ for family in families if family for form in family.forms}

    def wire_after(self, wire: Wire) -> Wire:
        """A type that holds whatever the values of this one become."""
        match wire:
            case Model(record):
                return replace(wire, record=self.of(record).new)
            case Family(forms):
                kept = [self.of(form).new for form in forms if form not in self.retired]
                retirements = [self.retired[form] for form in forms if form in self.retired]
                kept += [self.after[form.__name__] for each in retirements for form in each.successors]
                return Family(tuple(dict.fromkeys(kept)))
            case ListOf(item):
                return ListOf(self.wire_after(item))
        return wire

    def fits(self, old: Wire, new: Wire) -> bool:
        """Whether every value of an old type, once it is migrated, is a value of a new one."""
        return fits(self.wire_after(old), new)


class Hop(Struct, frozen=True, eq=False):
    """One domain's way from a snapshot to its next."""

    source: type[Snapshot]
    result: type[Snapshot]
    changes: GenerationChanges


@per_record
def _no_change(model: type[Record]) -> ModelChange:
    return ModelChange(model, model)


def in_shape(record: Record, new: type[Record], generation: int) -> Any:
    """The same value in its model's newest class, with no function run on it.

    It is for a value that a folder writes down as it is imported, when that class does not exist yet.
    """
    if type(record) is new:
        return record
    declarations = [model.__declaration__ for model in lineage(type(record))]
    under_new_keys = {m.name for each in declarations if each.declared_in == generation for m in each.own}
    old_keys = renames_in(new, generation)
    places = {name if name in under_new_keys else old_keys.get(name, name): name for name in members_of(new)}
    values = {}
    for name, member in members_of(type(record)).items():
        value = getattr(record, name)
        place = places.get(name)
        if place and (value != member.default or fits(member.wire, members_of(new)[place].wire)):
            values[place] = value
        elif value != member.default:
            raise ValueError(f"the new {new.__name__} has no {name}; write the value with the new class")
    return new(undeclared=record.undeclared, **values)


def gains_a_key(old: Wire, new: Wire) -> bool:
    """Whether a list, or one inside it, becomes a dictionary."""
    if not isinstance(old, ListOf) or not isinstance(new, ListOf):
        return False
    return bool(new.key and not old.key) or gains_a_key(old.item, new.item)


def domains_in(
    domain: str, models: Mapping[str, type[Record]], kinds: tuple[type, ...] = (Child, Children)
) -> set[str]:
    """A domain, and all that it holds at any depth in members of these kinds."""
    found = {domain}
    unvisited = [domain]
    while unvisited:
        model = models.get(unvisited.pop())
        held = {wire.domain for _, wire in children_of(model) if isinstance(wire, kinds)} if model else set()
        unvisited += held - found
        found |= held
    return found


def kinds_of_file(models: Mapping[str, type[Record]]) -> list[str]:
    """The domains that can be a whole document. One that a level has many of is also a library file."""
    domains = [name for name, model in models.items() if issubclass(model, Snapshot)]
    parts = {
        wire.domain for name in domains for _, wire in children_of(models[name]) if isinstance(wire, Child)
    }
    return [name for name in domains if name not in parts]
