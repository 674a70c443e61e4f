"""What one generation does to each model. `derivation` works it out, and `walk` carries it out."""

from collections.abc import Mapping
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from levelshift.encoding.records import MemberRole, Record, Snapshot, lineage, members_of, renames_in
from levelshift.encoding.wire import Child, Family, ListOf, Model, Scalar, Wire, records_in
from levelshift.engine.nesting import domains_in
from levelshift.engine.steps import Computation, MigrationFunction, Retirement, Step


class StepChange(Struct, frozen=True):
    """The part that one step has in a model's change. A base's step has a part in each of its heirs."""

    source: type[Record]
    """The old model whose members it takes."""
    step: Step
    gives: Mapping[str, str]
    """For each member of its result that counts, the source whose value it stands for."""
    bypassed: frozenset[str]
    """The old members that it does not answer for, and that reach the new record all the same."""
    contested: Mapping[str, Computation]
    """The members of its result that it may set but must not, each with the computation that gives it."""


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
    generation: int = 0

    def source_of(self, name: str) -> str:
        """The member whose value a new member takes, if there is one of that name."""
        return self.renamed.get(name, name)

    def carrier_of(self, old: str) -> str | None:
        """The new member that takes an old one's value with no function in between, if there is one."""
        names = (name for name in members_of(self.new) if self.source_of(name) == old)
        return next((name for name in names if name not in self.by_function), None)

    @cached_property
    def step_changes(self) -> list[StepChange]:
        """The steps, each with the members that it answers for."""
        kept = {self.source_of(name) for name in members_of(self.new)} | self.replaced
        computed = {self.source_of(name): computation for name, computation in self.computed.items()}
        found = []
        for source, step in self.steps:
            renames = renames_in(step.result, self.generation)
            sources = {name: renames.get(name, name) for name in members_of(step.result)}
            # A base's step does not see a member that moves up from this heir, which so keeps its value.
            unseen = members_of(self.old).keys() - members_of(source).keys()
            gives = {name: old for name, old in sources.items() if old not in unseen}
            bypassed = frozenset(members_of(source).keys() & kept - set(sources.values()))
            contested = {}
            for name, old in sources.items():
                # The footprint comes last, since parsing the step's source takes milliseconds.
                if old in computed and old not in unseen and step.footprint.may_write(name):
                    # The computation answers for it, and for its losses.
                    del gives[name]
                    bypassed |= {old} & members_of(source).keys()
                    if not _takes_over(computed[old], step, old):
                        contested[name] = computed[old]
            found.append(StepChange(source, step, gives, bypassed, contested))
        return found

    @cached_property
    def inputs(self) -> dict[str, frozenset[str]]:
        """For each new member, the old members on which its value can depend."""
        found = {name: frozenset([name]) for name in members_of(self.old)}
        for part in self.step_changes:
            footprint = part.step.footprint
            seen = members_of(part.source).keys()
            # An attribute that is no member may be a method, which can read any of them.
            reads = footprint.reads if footprint.reads is not None and footprint.reads <= seen else seen
            mixed = frozenset().union(*(found[name] for name in reads))
            for name, source in part.gives.items():
                if name in footprint.always_writes:
                    found[source] = mixed
                elif footprint.may_write(name):
                    found[source] = mixed | found.get(source, frozenset())
        inputs = {name: found.get(self.source_of(name), frozenset()) for name in members_of(self.new)}
        return inputs | {
            name: frozenset(self.computed[name].arguments) for name in inputs.keys() & self.computed
        }

    @cached_property
    def by_step(self) -> set[str]:
        """The new members that a step may set."""
        sources = set()
        for part in self.step_changes:
            sources |= {source for name, source in part.gives.items() if part.step.footprint.may_write(name)}
        return {name for name in members_of(self.new) if self.source_of(name) in sources} - set(self.computed)

    @cached_property
    def by_function(self) -> set[str]:
        """The new members in whose values a step or a computation has a say."""
        return self.by_step | set(self.computed)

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
    def copied(self) -> dict[str, str]:
        """The source of each new member that takes an old value as it is, since it can hold no model."""
        old = members_of(self.old)
        sources = {name: self.source_of(name) for name in members_of(self.new) if name not in self.computed}
        return {
            name: source
            for name, source in sources.items()
            if source in old and not self.steps and not records_in(old[source].wire)
        }

    @cached_property
    def newly_keyed(self) -> set[str]:
        """The old lists that become dictionaries, and so can no longer hold a null."""
        old = members_of(self.old)
        wires = {self.source_of(name): member.wire for name, member in members_of(self.new).items()}
        return {name for name, wire in wires.items() if name in old and gains_a_key(old[name].wire, wire)}

    @cached_property
    def override_holders(self) -> list[str]:
        """The old members that hold prefab overrides."""
        members = members_of(self.old).values()
        return [member.name for member in members if any(map(holds_override, records_in(member.wire)))]

    @cached_property
    def override_value(self) -> str | None:
        """The new member that is the JSON of some other member, if this model is an override."""
        members = members_of(self.new).values()
        return next((member.name for member in members if member.wire is Scalar.OVERRIDE), None)

    @cached_property
    def opened(self) -> set[str]:
        """The old members whose JSON must be read: for a function, a check or the account of losses."""
        members = members_of(self.old)
        carried = {self.source_of(name) for name in members_of(self.new) if name not in self.computed}
        return self.arguments | self.stepped | self.newly_keyed | (members.keys() - carried)


class GenerationChanges(Struct, frozen=True, eq=False, dict=True):
    """One generation's changes, by the class of the value that they take."""

    number: int
    by_model: Mapping[type, ModelChange]
    retired: Mapping[type, Retirement]
    """By the old class, the forms that leave their families."""
    declared: Mapping[str, type[Record]]
    """By name, the models that the generation's folder declares."""
    before: Mapping[str, type[Record]]
    after: Mapping[str, type[Record]]
    """By name, every model's class before the generation and after it."""
    previous: "GenerationChanges | None"
    functions: tuple[MigrationFunction, ...]

    def reaches(self, wire: Wire) -> bool:
        """Whether a member of this type can hold anything that changes."""
        for record in records_in(wire):
            if record in self.by_model or record in self.retired or record.__name__ in self._joined:
                return True
        return False

    @cached_property
    def _joined(self) -> set[str]:
        """The forms of families that gain one. An old file must not turn out to have the new tag already."""
        families = [model.__declaration__.joins for model in self.declared.values()]
        return {form.__name__ for family in families if family for form in family.forms}

    @cached_property
    def template_arounds(self) -> set[str]:
        """The domains that a function asks with `Around`, and of which each prefab has its own."""
        templates = [
            name for name, model in self.before.items() if MemberRole.TEMPLATE_ROOT in model.__roles__
        ]
        inside = {domain for name in templates for domain in domains_in(name, self.before, (Child,))}
        return inside & {around.domain for function in self.functions for around in function.arounds}

    def wire_after(self, wire: Wire) -> Wire:
        """A type that holds whatever the values of this one become."""
        match wire:
            case Model(record):
                return replace(wire, record=self._model_after(record))
            case Family(forms):
                kept = [self._model_after(form) for form in forms if form not in self.retired]
                retirements = [self.retired[form] for form in forms if form in self.retired]
                kept += [self.after[form.__name__] for each in retirements for form in each.successors]
                return Family(tuple(dict.fromkeys(kept)))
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


def _takes_over(computation: Computation, step: Step, source: str) -> bool:
    """Whether an heir gives a member afresh, so that it has no use for what the step of its base gives."""
    bases = [base.__name__ for base in lineage(computation.result)[1:]]
    return step.result.__name__ in bases and source not in computation.arguments


def both_set(step: Step, computation: Computation) -> str:
    """The message for a step that sets a computed member."""
    return (
        f"step {step.name} sets {computation.member}, but {computation.name} computes that member from the "
        "old record and would discard what the step gave; do the work of both in one of them"
    )


def gains_a_key(old: Wire, new: Wire) -> bool:
    """Whether a list, or one inside it, becomes a dictionary."""
    if not isinstance(old, ListOf) or not isinstance(new, ListOf):
        return False
    return bool(new.key and not old.key) or gains_a_key(old.item, new.item)


def holds_override(model: type[Record]) -> bool:
    """Whether one of a model's members is the JSON of some other member."""
    return any(member.wire is Scalar.OVERRIDE for member in members_of(model).values())
