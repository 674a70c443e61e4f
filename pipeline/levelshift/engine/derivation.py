"""From the models that a generation declares to every model that holds or inherits one of them."""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from levelshift.encoding.members import Member
from levelshift.encoding.records import (
    Declaration,
    Record,
    Snapshot,
    define,
    id_member_of,
    lineage,
    members_holding_records,
    members_of,
    models_in,
    override_member,
    sources_of,
)
from levelshift.encoding.values import Item
from levelshift.encoding.wire import Children, Family, Integer, ListOf, Model, Scalar, Wire, fits, records_in
from levelshift.engine.changes import GenerationChanges, ModelChange, in_shape
from levelshift.engine.conforming import conformed
from levelshift.engine.fields import fields_of
from levelshift.engine.functions import BuiltInIds, Computation, ModelFunction, OverrideRule, Retirement, Step
from levelshift.engine.registry import Registry
from levelshift.engine.releases import Release
from levelshift.engine.walk import walk_outside_a_document
from levelshift.errors import RegistryError
from levelshift.problems import PackageError


class Generation(Struct, frozen=True):
    """All that one folder declares."""

    number: int
    models: tuple[type[Record], ...]
    functions: tuple[ModelFunction, ...]
    override_rules: tuple[OverrideRule, ...]
    built_in_ids: tuple[BuiltInIds, ...]
    domains: tuple[str, ...]
    releases: tuple[Release, ...]

    @property
    def snapshots(self) -> list[type[Snapshot]]:
        """The models that are domains."""
        return [model for model in self.models if issubclass(model, Snapshot)]

    @property
    def moving(self) -> list[str]:
        """The domains that get a snapshot at this generation."""
        return list(dict.fromkeys([*self.domains, *(snapshot.__name__ for snapshot in self.snapshots)]))


def derive(generation: Generation, registry: Registry) -> GenerationChanges:
    """Work out every model's class at a generation that follows those in the registry."""
    derivation = _Derivation(generation, registry)
    for name in (*registry.snapshots, *derivation.changes.declared):
        derivation.model(name)
    return derivation.changes


class _Derivation:
    """Makes each model's class, and the change that leads to it.

    A model is known by its name, whichever generation's class a folder has named for it.
    """

    def __init__(self, generation: Generation, registry: Registry) -> None:
        self._generation = generation
        self._before = before = dict(registry.models)
        self._declared = {model.__name__: model for model in generation.models}
        self._models: dict[str, type[Record]] = {}
        self._open: list[str] = []
        """The models that are being derived, each waiting for the next."""
        self._by_model: dict[type, ModelChange] = {}
        retirements = [each for each in generation.functions if isinstance(each, Retirement)]
        retired: dict[type, Retirement] = {before[each.model.__name__]: each for each in retirements}
        self._after = {name: model for name, model in before.items() if model not in retired}
        self.changes = GenerationChanges(
            number=generation.number,
            by_model=self._by_model,
            retired=retired,
            declared=self._declared,
            before=before,
            after=self._after,
            functions=generation.functions,
            override_rules=generation.override_rules,
        )
        history = [*registry.history, self.changes]
        self._retired = {form.__name__: each for past in history for form, each in past.retired.items()}
        self._joined = [
            model for past in history for model in past.declared.values() if model.__declaration__.joins
        ]
        """The forms that were added to a family, until now."""
        self._overrides_change = bool(generation.override_rules) or self._reaches_a_field()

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
        old = self._before.get(name)
        written = self._declared.get(name) or self._before[name]
        declaration = written.__declaration__
        if old and old is not written and declaration.is_revision:
            # Its statement may have named an older class of the model as its parent.
            try:
                declaration = old.__declaration__.revised(
                    declaration.statement, self.changes.number, is_revision=True
                )
            except RegistryError as error:
                raise RegistryError(f"{name}{error}") from None
        base = declaration.base if not lineage(declaration.base) else self.model(declaration.base.__name__)
        own = self._with_old_roles(name, base, self._own_members(declaration, base))
        declaration = replace(declaration, base=base, own=own)
        if name in self._generation.domains:
            declaration = replace(declaration, generation=self._generation.number)
        new = written
        # An override's own shape may be the same while its JSON changes. A new class brings the walk to it.
        if not _is_same(declaration, written.__declaration__) or (
            self._overrides_change and override_member(written)
        ):
            new = define(declaration, written.__module__, written.__doc__)
        if old is not None and new is not old:
            self._by_model[old] = self._change(old, new)
        return new

    def _own_members(self, declaration: Declaration, base: type[Record]) -> Iterator[Member]:
        """A model's own members, with their types and defaults brought up to this generation."""
        stated = declaration.statement.members if declaration.name in self._declared else {}
        old_base = self._before.get(base.__name__, base)
        inherited = members_of(old_base)
        new_names = {source: name for name, source in sources_of(old_base, base, self.changes.number).items()}
        for member in declaration.own:
            name = member.name
            if type(member.wire) in (Scalar, Integer) and name not in stated and name not in inherited:
                yield member  # as most are, in every model at every generation
                continue
            wire = self._wire(member.wire, is_stated=name in stated)
            if name in inherited:  # it only has another default, and so follows the base's member
                if name not in stated and name not in new_names:
                    continue
                if name not in stated or name not in members_of(base):
                    name = new_names.get(name, name)
                had_its_type = fits(inherited[member.name].wire, wire)
                if name in members_of(base) and had_its_type and fits(wire, members_of(base)[name].wire):
                    wire = members_of(base)[name].wire
            if member.name in stated:
                default = self._stated_default(member, wire)
            else:
                default = member.default if wire == member.wire else self._migrated_default(member, wire)
            yield replace(member, name=name, wire=wire, default=default)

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
            if isinstance(function, Computation) and function.model is self._declared[name]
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

    def _wire(self, wire: Wire, *, is_stated: bool) -> Wire:
        """The same type, with this generation's models in it and any new forms of its families."""
        match wire:
            case Model(record):
                return replace(wire, record=self._held(record))
            case ListOf(item):
                return self._list(wire, self._wire(item, is_stated=is_stated), is_stated)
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

    def _list(self, wire: ListOf, item: Wire, is_stated: bool) -> ListOf:
        """The same list with other items. A dictionary follows its key to a new name."""
        if wire.key is None or (is_stated and wire.key in members_of(records_in(item)[0])):
            return replace(wire, item=item)
        new = records_in(item)[0]
        sources = sources_of(self._before.get(new.__name__, new), new, self.changes.number)
        key = next((name for name, source in sources.items() if source == wire.key), wire.key)
        return replace(wire, item=item, key=key)

    def _held(self, record: type[Record]) -> type[Record]:
        if record.__name__ not in self._declared and record.__name__ not in self._before:
            return record  # the scaffold holds the objects of generation 1, which is yet to be read
        return self.model(record.__name__)

    def _stated_default(self, member: Member, wire: Wire) -> Any:
        """A default that the generation declares. It is new already, so no function runs on it."""
        try:
            return conformed(wire, self._in_new_classes(member.default), member.name)
        except (PackageError, ValueError) as error:
            cause = error if isinstance(error, ValueError) else "write a value of the member's type"
            if type(member.default) is tuple and len(member.default) == 1 and not isinstance(wire, ListOf):
                cause = "take away the comma after it"
            raise RegistryError(
                f"{self._open[-1]}.{member.name} cannot have the default {member.default!r:.60}; {cause}"
            ) from None

    def _in_new_classes(self, value: object) -> Any:
        if type(value) is tuple:
            return tuple(map(self._in_new_classes, value))
        if type(value) is Item:
            return Item(value.key, self._in_new_classes(value.value))
        if not isinstance(value, Record):
            return value
        if self.changes.is_stale(type(value)):
            raise ValueError(
                f"its class is of an earlier generation, so write {self.changes.old_name_of(type(value))}"
            )
        value = in_shape(value, self._held(type(value)), self.changes.number)
        names = members_holding_records(type(value))
        return replace(value, **{name: self._in_new_classes(getattr(value, name)) for name in names})

    def _migrated_default(self, member: Member, wire: Wire) -> Any:
        """A default from before the generation. It keeps its meaning, so it is migrated as any value is."""
        try:
            return conformed(
                wire, walk_outside_a_document(self.changes).value(None, member.default, ""), member.name
            )
        except PackageError as error:
            raise RegistryError(
                f"the default of {self._open[-1]}.{member.name} cannot be migrated: {error}; "
                "mend the function, write one where a type changes, or declare that member's new default"
            ) from error

    def _change(self, old: type[Record], new: type[Record]) -> ModelChange:
        """Gather a model's step, and its computations and those of its bases. An heir's own come first."""
        old_names = {model.__name__ for model in lineage(old)}
        functions = [each for each in self.changes.functions_of(new) if each.model.__name__ in old_names]
        computed: dict[str, Computation] = {}
        for each in functions:
            if isinstance(each, Computation):
                computed.setdefault(each.member, each)
        step = next((each for each in functions if isinstance(each, Step)), None)
        return ModelChange(old, new, self.changes.number, step, computed)

    def _reaches_a_field(self) -> bool:
        """Whether anything changes that a prefab override can hold."""
        changed = {
            name for name, model in self._declared.items() if self._before.get(name, model) is not model
        }
        changed |= {form.__name__ for form in self.changes.retired}
        changed |= self.changes.joined
        for model in self._before.values() if changed else ():
            fields = [member for member in model.__declaration__.own if member.field is not None]
            held = {name for m in fields for record in records_in(m.wire) for name in models_in(record)}
            if (fields or fields_of(model)) and changed & {model.__name__, *held}:
                return True
        return False


def _is_same(one: Declaration, other: Declaration) -> bool:
    """Whether two declarations are equal, and their defaults are spelt alike: `1` equals `1.0` and `True`."""
    return one == other and all(
        type(a.default) is type(b.default) for a, b in zip(one.own, other.own, strict=True)
    )
