"""From the models that a generation declares to every model that holds or inherits one of them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from levelshift.encoding.records import (
    Member,
    Record,
    Snapshot,
    define,
    id_member_of,
    lineage,
    members_of,
    models_in,
    renames_in,
)
from levelshift.encoding.wire import Children, Family, Integer, ListOf, Model, Scalar, Wire, fits, records_in
from levelshift.engine.changes import GenerationChanges, ModelChange, holds_override
from levelshift.engine.fields import fields_of
from levelshift.engine.releases import Release
from levelshift.engine.steps import Computation, MigrationFunction, Retirement, Step
from levelshift.engine.walk import upgraded_default
from levelshift.errors import RegistryError
from levelshift.problems import PackageError


class Generation(Struct, frozen=True):
    """One folder: the models and functions declared in it, its list of domains, and its releases."""

    number: int
    models: tuple[type[Record], ...]
    functions: tuple[MigrationFunction, ...]
    domains: tuple[str, ...]
    releases: tuple[Release, ...]

    @property
    def snapshots(self) -> list[type[Snapshot]]:
        """The models that are domains."""
        return [model for model in self.models if issubclass(model, Snapshot)]


class Derivation:
    """Works out every model's class at one generation, and the change that leads to it.

    A model is known by its name, whatever generation's class stands for it. `before` has each model as it
    was. `joined` has the forms that were added to a family, until now.
    """

    def __init__(
        self,
        generation: Generation,
        before: Mapping[str, type[Record]],
        joined: Sequence[type[Record]],
        earlier: Sequence[GenerationChanges],
    ) -> None:
        self._generation = generation
        self._before = dict(before)  # the registry goes on adding to its own
        self._joined = joined
        self._declared = {model.__name__: model for model in generation.models}
        self._models: dict[str, type[Record]] = {}
        self._open: list[str] = []
        """The models that are being derived, each waiting for the next."""
        self._by_model: dict[type, ModelChange] = {}
        self._after = dict(before)
        retirements = [each for each in generation.functions if isinstance(each, Retirement)]
        self.changes = GenerationChanges(
            number=generation.number,
            by_model=self._by_model,
            retired={before[each.result.__name__]: each for each in retirements},
            declared=self._declared,
            before=self._before,
            after=self._after,
            previous=earlier[-1] if earlier else None,
            functions=generation.functions,
        )
        self._history = [*earlier, self.changes]
        self._retired = {form.__name__: each for past in self._history for form, each in past.retired.items()}
        for form in self.changes.retired:
            del self._after[form.__name__]
        self._overrides_change = self._reaches_a_field()

    def model(self, name: str) -> type[Record]:
        """The class of a model at this generation. It is the old one if nothing in it changes."""
        if name in self._open:
            raise RegistryError(f"{name} holds itself, by way of {', '.join(self._open)}")
        if name in self._models:
            return self._models[name]
        if name in self._retired:
            holder = self._open[-1] if self._open else "a folder"
            raise RegistryError(
                f"{self._retired[name].name} retires {name}, but {holder} "
                "still declares it, inherits it, or has a member that can hold nothing else"
            )
        self._open.append(name)
        self._models[name] = self._after[name] = self._derive(name)
        self._open.pop()
        return self._models[name]

    def _derive(self, name: str) -> type[Record]:
        """Make a model's class from its last declaration, with this generation's base and held models."""
        written = self._declared.get(name) or self._before[name]
        declaration = written.__declaration__
        base = declaration.base if len(lineage(written)) == 1 else self.model(declaration.base.__name__)
        own = self._with_old_roles(name, base, self._own_members(written, base))
        current = replace(declaration, base=base, own=own)
        if name in self._generation.domains:
            current = replace(current, generation=self._generation.number)
        new = written
        # An override's own shape may be the same while its JSON changes. A new class brings the walk to it.
        if current != declaration or (self._overrides_change and holds_override(written)):
            new = define(current, {"__module__": written.__module__, "__doc__": written.__doc__})
        old = self._before.get(name)
        if new is not old and (new is not written or self._holds_a_change(new)):
            # A function may build the class as its author wrote it, or leave old values in the new one.
            for made in (written, new):
                self._by_model[made] = ModelChange(made, new, starts_from_new=True)
        if old is not None and new is not old:
            self._by_model[old] = self._change(old, new)
        return new

    def _holds_a_change(self, model: type[Record]) -> bool:
        """Whether a value of this model can hold one that has another shape than before."""
        held = [record for member in members_of(model).values() for record in records_in(member.wire)]
        inside = [(name, each) for record in held for name, each in models_in(record).items()]
        return any(self._before.get(name, each) is not each for name, each in inside)

    def _own_members(self, written: type[Record], base: type[Record]) -> Iterable[Member]:
        """A model's own members, with their types and defaults brought up to this generation."""
        inherited = members_of(written.__declaration__.base)
        members = {}
        for member in written.__declaration__.own:
            name = member.name
            if name not in inherited and type(member.wire) in (Scalar, Integer):
                members[name] = member  # as most are, in every model at every generation
                continue
            wire = self._wire(member.wire)
            default = member.default if wire == member.wire else self._default(member.default)
            # If it only has another default, it follows the base's member.
            if name in inherited and not self._stands_alone(written, member, base):
                name = self._name_now(written.__declaration__.base, name)
                if name not in members_of(base):
                    continue
                if member.wire == inherited[member.name].wire and fits(wire, members_of(base)[name].wire):
                    wire = members_of(base)[name].wire
            members[name] = replace(member, name=name, wire=wire, default=default)
        return members.values()

    def _stands_alone(self, written: type[Record], member: Member, base: type[Record]) -> bool:
        """Whether a member has moved down to this model, although its class statement still inherits it."""
        declaration = written.__declaration__
        if written.__name__ in self._declared and member.name in declaration.stated:
            return self._name_now(declaration.base, member.name) not in members_of(base)
        old = self._before.get(written.__name__, written)
        return member.name in members_of(old).keys() - members_of(old.__declaration__.base).keys()

    def _with_old_roles(self, name: str, base: type[Record], own: Iterable[Member]) -> tuple[Member, ...]:
        """Give each role that a model's new shape lacks to the member that succeeds the old one.

        A class statement passes on the roles of the shape that it starts from. This is for a model that is
        declared afresh, and for a member that a computation replaces or that moves to a base or an heir.
        """
        members = {member.name: member for member in own}
        if name not in self._declared or name not in self._before:
            return tuple(members.values())
        taken = {member.role for member in members.values()}
        replaced = {
            function.member: function.replaces
            for function in self._generation.functions
            if isinstance(function, Computation) and function.result is self._declared[name]
        }
        before = self._before[name]
        # An inherited member passes its role down if it leaves the base, or is declared again here.
        inherited = members_of(before.__declaration__.base).values()
        moving = [each for each in inherited if each.name in members or each.name not in members_of(base)]
        heirs = [model for model in self._before.values() if before in lineage(model)[1:]]
        moving += [each for heir in heirs for each in heir.__declaration__.own]
        for old in (*before.__declaration__.own, *moving):
            if old.role is None or (old.role in taken and not old.role.is_repeatable):
                continue
            successors = [
                member
                for member in members.values()
                if not member.is_fresh or member.name in replaced
                if not member.role and old.name in (member.was or member.name, *replaced.get(member.name, ()))
            ]
            if len(successors) == 1:
                members[successors[0].name] = replace(successors[0], role=old.role)
        return tuple(members.values())

    def _name_now(self, model: type[Record], name: str) -> str:
        """A member's key after every rename since this shape of its model."""
        for changes in self._history:
            if change := changes.by_model.get(model):
                model = change.new
                name = next((new for new, old in change.renamed.items() if old == name), name)
        return name

    def _wire(self, wire: Wire) -> Wire:
        """The same type, with this generation's models in it and any new forms of its families."""
        match wire:
            case Model(record):
                return replace(wire, record=self._held(record))
            case ListOf(item):
                return self._list(wire, self._wire(item))
            case Children(domain) if domain in self._before or domain in self._declared:
                # A domain that holds itself, or has no id, is refused later and in better words.
                is_sound = domain not in self._open and members_of(self.model(domain))
                return replace(wire, key=id_member_of(self.model(domain)).wire) if is_sound else wire
            case Family(forms):
                names = [form.__name__ for form in forms]
                joined = [form for form in self._joined if self._joins(form, names)]
                return self._family([*forms, *joined])
        return wire

    def _joins(self, form: type[Record], names: list[str]) -> bool:
        """Whether a new form belongs in the family that has these forms. A family is known by its first."""
        family = form.__declaration__.joins
        assert family is not None
        known = [each.__name__ for each in family.forms]
        first = next((name for name in known if name not in self._retired), known[0])
        return (first in names or known[0] in names) and form.__name__ not in names

    def _family(self, forms: list[type[Record]]) -> Family:
        """A family without its retired forms. It must have every form that they become."""
        if not self._retired:
            return Family(tuple(map(self._held, forms)))
        kept = {form.__name__: form for form in forms if form.__name__ not in self._retired}
        for form in forms:
            retirement = self.changes.retired.get(self._before.get(form.__name__, form))
            for successor in retirement.successors if retirement else ():
                if successor.__name__ not in kept:
                    raise RegistryError(
                        f"{self._open[-1]} can hold {form.__name__}, but not the {successor.__name__} that "
                        "it becomes; give that member a family that has it"
                    )
        return Family(tuple(map(self._held, kept.values() or forms)))

    def _list(self, wire: ListOf, item: Wire) -> ListOf:
        """The same list with other items. A dictionary follows its key to a new name."""
        if item == wire.item or wire.key is None:
            return replace(wire, item=item)
        members = members_of(records_in(item)[0])
        if (key := self._name_now(records_in(wire)[0], wire.key)) in members:
            return replace(wire, item=item, key=key)
        renamed = {member.was: name for name, member in members.items()}
        return replace(
            wire, item=item, key=wire.key if wire.key in members else renamed.get(wire.key, wire.key)
        )

    def _held(self, record: type[Record]) -> type[Record]:
        if record.__name__ not in self._declared and record.__name__ not in self._before:
            return record  # the scaffold holds the objects of generation 1, which is yet to be read
        return self.model(record.__name__)

    def _default(self, default: Any) -> Any:
        """Migrate a default through every generation, since any of them may have declared it."""
        for changes in self._history:
            try:
                default = upgraded_default(default, changes)
            except PackageError as error:
                raise RegistryError(f"a default of {self._open[-1]} cannot be migrated: {error}") from error
        return default

    def _change(self, old: type[Record], new: type[Record]) -> ModelChange:
        """Gather the steps, computations and renames of a model and of its bases."""
        old_models = {model.__name__: model for model in lineage(old)}
        steps = []
        computed: dict[str, Computation] = {}
        for model in lineage(new):
            name = model.__name__
            if name not in self._declared or name not in old_models:
                continue
            functions = [f for f in self._generation.functions if f.result is self._declared[name]]
            steps += [(old_models[name], f) for f in functions if isinstance(f, Step)]
            computed = {f.member: f for f in functions if isinstance(f, Computation)} | computed
        number = self._generation.number
        renamed = renames_in(new, number) if any(m.__name__ in self._declared for m in lineage(new)) else {}
        return ModelChange(old, new, tuple(steps), computed, renamed, generation=number)

    def _reaches_a_field(self) -> bool:
        """Whether anything changes that a prefab override can hold."""
        changed = {
            name for name, model in self._declared.items() if self._before.get(name, model) is not model
        }
        changed |= {form.__name__ for form in self.changes.retired}
        families = [model.__declaration__.joins for model in self._declared.values()]
        changed |= {form.__name__ for family in families if family for form in family.forms}
        for model in self._before.values() if changed else ():
            fields = [member for member in model.__declaration__.own if member.field is not None]
            held = {name for m in fields for record in records_in(m.wire) for name in models_in(record)}
            if (fields or fields_of(model)) and changed & {model.__name__, *held}:
                return True
        return False
