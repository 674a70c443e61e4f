"""The rules that a generation's functions must keep, so that each one runs and no two contend.

Each error says how to mend the folder.
"""

from collections.abc import Mapping

from levelshift.encoding.members import MemberRole
from levelshift.encoding.records import (
    Record,
    Snapshot,
    lineage,
    members_of,
    models_in,
    override_member,
)
from levelshift.encoding.wire import Child, ListOf, records_in
from levelshift.engine.changes import GenerationChanges, ModelChange, domains_in, kinds_of_file
from levelshift.engine.derivation import Generation
from levelshift.engine.fields import OverridePlan, list_of_overrides, override_plan
from levelshift.engine.functions import Computation, Function, Retirement, Step
from levelshift.engine.ids.marks import OBJECT, SPACES
from levelshift.engine.rules import NO_CROSSING
from levelshift.errors import RegistryError

_ADDRESSING = (MemberRole.OVERRIDE_KEY, MemberRole.OVERRIDE_FIELD, MemberRole.OVERRIDE_INDEX)


def check_functions(generation: Generation, before: Mapping[str, type[Record]]) -> None:
    """Check what each function is for and what it asks for, before anything is derived."""
    seen: dict[str, str] = {}
    for function in generation.functions:
        name = function.model.__name__
        if isinstance(function, Retirement):
            if name not in before or list_of_overrides(before[name]):
                raise RegistryError(
                    f"{function.name} retires {name}, which is no old form, or is a placement"
                )
        elif function.model not in generation.models or name not in before:
            raise RegistryError(
                f"{function.name} gives {name}, which is no model that v{generation.number}/ changes; above "
                f"it, write `class {name}(v{generation.number - 1}.{name}): pass`, and name that class"
            )
        if isinstance(function, Step) and function.source.__name__ != name:
            raise RegistryError(
                f"step {function.name} starts from {function.source.__name__}; a step goes from its model's "
                f"previous shape, here v{generation.number - 1}.{name}"
            )
        if isinstance(function, Computation):
            _check_old_members(function, before[name], function.replaces)
            name += f".{function.member}"
        if name in seen:
            raise RegistryError(f"two functions give {name}, {seen[name]} and {function.name}; keep one")
        seen[name] = function.name
    nouns = [OBJECT, *(space.noun for space in SPACES)]
    for convention in generation.built_in_ids:
        if convention.noun not in nouns:
            raise RegistryError(
                f"give the @built_in_ids of {convention.name} one of {', '.join(map(repr, nouns))}"
            )
        nouns.remove(convention.noun)  # so that it is given once


def check_changes(changes: GenerationChanges) -> None:
    """Check the functions against the derived models, and that every override is provided for."""
    for change in changes.by_model.values():
        if change.step:
            _check_step(change, change.step, changes)
        for computation in change.computed.values():
            _check_computation(change, computation, changes)
    for function in changes.functions:
        _check_arounds(function, changes.before[function.model.__name__], changes)
    placements = [model for model in changes.before.values() if list_of_overrides(model)]
    for of_overrides in filter(None, (rule.function for rule in changes.override_rules)):
        for placement in placements:
            _check_old_members(of_overrides, placement, ())
            _check_arounds(of_overrides, placement, changes)
    if any(placement in changes.by_model for placement in placements):
        _check_arounds_in_overrides(override_plan(changes), changes)


def _check_old_members(function: Function, old: type[Record], others: tuple[str, ...]) -> None:
    for name in (*function.members, *others):
        if name not in members_of(old):
            raise RegistryError(
                f"{function.name} asks for {name!r}, which is no member of the old {old.__name__} "
                f"({', '.join(members_of(old))}); to ask for a member of a domain, use Around"
            )


def _check_step(change: ModelChange, step: Step, changes: GenerationChanges) -> None:
    """A step makes a whole value, so no other function can have a say in that value."""
    model = step.model.__name__
    instead = f'write a function with @computes({model}, "member") for each member that {step.name} sets'
    if change.new.__name__ != model:
        raise RegistryError(f"{model} cannot have a step, since {change.new.__name__} inherits it; {instead}")
    for other in changes.functions_of(change.new):
        if other is not step:
            raise RegistryError(f"{model} has the step {step.name}, and {other.name} too; {instead}")
    if list_of_overrides(change.old) or not change.old.__roles__.keys().isdisjoint(_ADDRESSING):
        raise RegistryError(f"{model} cannot have a step, since levelshift rewrites overrides; {instead}")


def _check_computation(change: ModelChange, computation: Computation, changes: GenerationChanges) -> None:
    model = change.new.__name__
    member = members_of(change.new).get(computation.member)
    if member is None:
        raise RegistryError(
            f"{computation.name} computes {computation.member!r}, which the new {model} lacks "
            f"({', '.join(members_of(change.new))})"
        )
    if member.role in _ADDRESSING or member.name in (
        list_of_overrides(change.new),
        override_member(change.new),
    ):
        raise RegistryError(
            f"{computation.name} computes {model}.{member.name}, which levelshift rewrites; "
            "change overrides in a function with @migrates_overrides"
        )
    for replaced in computation.replaces if computation.model.__name__ == model else ():
        if change.carrier_of(replaced):
            raise RegistryError(
                f"{computation.name} replaces {replaced}, but the new {model} still carries that member; "
                f"add without={replaced!r} to its class, or leave it out of replaces"
            )
    if computation.item_member:
        _check_items(change, computation, changes)


def _check_items(change: ModelChange, computation: Computation, changes: GenerationChanges) -> None:
    """Check that a `computes_each` has a list to work on, and is alone in doing what it does."""
    model = change.new.__name__
    old = members_of(change.old).get(change.sources.get(computation.member, ""))
    items = records_in(old.wire) if old and isinstance(old.wire, ListOf) and not old.wire.key else ()
    instead = f'in place of {computation.name}, write a @computes({model}, "{computation.member}")'
    if not items or any(computation.item_member not in members_of(item) for item in items):
        raise RegistryError(
            f"{computation.name} computes {computation.item_member!r} of each item, but the old "
            f"{model}.{computation.member} is no plain list of records with such a member"
        )
    for item in items:
        item_change = changes.of(item)
        if (
            item in changes.retired
            or item_change.step
            or not item_change.carrier_of(str(computation.item_member))
        ):
            raise RegistryError(
                f"{computation.name} computes {item.__name__}.{computation.item_member} in {model}."
                f"{computation.member}, but {item.__name__} itself does not simply carry that member; "
                f"{instead}"
            )
    for other in changes.functions_of(change.new):
        is_cancelled = isinstance(other, Computation) and other.member == computation.member
        if is_cancelled and getattr(other, "item_member", None) != computation.item_member:
            raise RegistryError(
                f"{computation.name} and {other.name} both compute {model}.{computation.member}, and only "
                f"one can; {instead} that does the work of both"
            )


def _check_arounds(function: Function, model: type[Record], changes: GenerationChanges) -> None:
    """Check that a function can be given what it asks for, in every kind of file that has its model."""
    if not function.arounds:
        return
    before = changes.before
    domains = [name for name, each in before.items() if issubclass(each, Snapshot)]
    holders = [name for name in domains if model.__name__ in models_in(before[name])]
    files = [name for name in kinds_of_file(before) if domains_in(name, before).intersection(holders)]
    for around in function.arounds:
        asks = f"{function.name} asks for {around.domain}.{around.member}"
        if around.domain not in domains or around.member not in members_of(before[around.domain]):
            raise RegistryError(f"{asks}, which is no old member of a domain")
        lacking = [name for name in files if around.domain not in domains_in(name, before, (Child,))]
        if lacking == files:
            raise RegistryError(
                f"{asks}, but no file that holds {model.__name__} has exactly one {around.domain} around it; "
                f"{NO_CROSSING}"
            )
        # A level has no one prefab, but a value that only prefabs hold has one around it there too.
        is_always_inside = set(holders) <= domains_in(around.domain, before)
        if lacking and not is_always_inside and not around.fallback:
            raise RegistryError(
                f"{asks}, but a file of {lacking[0]} can hold {model.__name__} and has no one "
                f"{around.domain}; give that parameter the default that the game uses there"
            )


def _check_arounds_in_overrides(overrides: OverridePlan, changes: GenerationChanges) -> None:
    """An override stands outside the prefab that it changes, so its functions cannot ask for that."""
    plans = overrides.by_field.values()
    held = [
        model
        for plan in plans
        for record in records_in(plan.old.wire)
        for model in models_in(record).values()
    ]
    names = {base.__name__ for model in held for base in lineage(model)}
    functions = [each for each in changes.functions if each.model.__name__ in names]
    for function in (*functions, *(plan.computation for plan in plans if plan.computation)):
        for around in function.arounds:
            if MemberRole.TEMPLATE_ROOT in changes.before[around.domain].__roles__:
                raise RegistryError(
                    f"{function.name} asks for {around.domain}.{around.member}, "
                    "but it also runs on overrides, "
                    f"which stand outside their prefab; compute the objects in a function of {around.domain}"
                )
