"""What becomes of the prefab overrides that have each field number. It follows from the declarations alone.

An override follows its member by itself where that has one right answer. Otherwise the generation must say.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache

from msgspec import Struct

from levelshift.encoding.members import MemberRole
from levelshift.encoding.records import Record, members_of, override_member, per_record
from levelshift.encoding.wire import Integer, ListOf, Model, Scalar, Wire, records_in
from levelshift.engine.changes import GenerationChanges, ModelChange
from levelshift.engine.functions import Computation, Function, OverrideRule
from levelshift.errors import RegistryError

LENGTH_FIELD = 1282
"""A placement's length. It is no member, but the second half of the span."""


class AddressedMember(Struct, frozen=True):
    """The member of an object that one field number addresses."""

    number: int
    path: tuple[str, ...]
    """A member of the object, and then any members of the records nested in it."""
    wire: Wire

    def __str__(self) -> str:
        name = ".".join(self.path)
        return (
            f"{self.number} (the length in {name})"
            if self.number == LENGTH_FIELD
            else f"{self.number} ({name})"
        )

    def wire_at(self, index: int) -> Wire | None:
        """The type of an override with this index. None if it addresses an item of what is no list."""
        if index < 0:
            return self.wire
        return self.wire.item if isinstance(self.wire, ListOf) else None


class FieldPlan(Struct, frozen=True):
    """What becomes of the overrides that have one field number."""

    old: AddressedMember
    new: AddressedMember | None = None
    """Where their values go. None if they are dropped, or if `rule` has a function that decides."""
    change: ModelChange | None = None
    computation: Computation | None = None
    """The change of the member's model and its computation, if their values are computed."""
    rule: OverrideRule | None = None
    """What the generation says of them, unless they follow by themselves."""

    @property
    def function(self) -> Function | None:
        """The generation's function that gets them, if there is one."""
        return self.rule.function if self.rule else None


class OverridePlan(Struct, frozen=True):
    """What one generation does to overrides."""

    by_field: Mapping[int, FieldPlan]
    fields_after: Mapping[int, AddressedMember]


class _OpenQuestionError(Exception):
    """There is no one right answer for a field's overrides. The text says why."""


@per_record
def fields_of(kind: type[Record]) -> Mapping[int, AddressedMember]:
    """The members of one kind of object that an override can address, by their numbers."""
    fields = {field.number: field for field in _numbered(kind, ())}
    span = members_of(kind).get(kind.__roles__.get(MemberRole.OBJECT_SPAN, ""))
    if span and span.wire is Scalar.SPAN and list_of_overrides(kind):
        fields[LENGTH_FIELD] = AddressedMember(LENGTH_FIELD, (span.name,), Integer("i"))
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
def list_of_overrides(model: type[Record]) -> str | None:
    """The member in which a placement has its overrides. None for any other model."""
    members = members_of(model).values()
    return next((each.name for each in members if any(map(override_member, records_in(each.wire)))), None)


def vouches_for_whole_objects(changes: GenerationChanges) -> bool:
    """Whether the generation has said that no override must change for a function of whole objects."""
    return any(not rule.fields for rule in changes.override_rules)


def whole_objects_question(function: str) -> str:
    """What to tell a generation that has not."""
    return (
        f"{function} is given whole objects, so levelshift cannot tell which overrides must change with "
        "them; write @migrates_overrides(...) for the fields that must, and overrides_stay() for the rest"
    )


def not_item_by_item(computation: Computation, change: ModelChange) -> str:
    """What to tell a generation whose computation of a list cannot be applied to an override of one item."""
    (source,) = change.arguments_of(computation)
    field = members_of(change.old)[source].field
    return (
        f"{computation.name} adds, removes or reorders items of {source}, and an override can be of one "
        f"item; say what becomes of those with @migrates_overrides({field}), overrides_stay({field}) or "
        f"overrides_dropped({field})"
    )


@cache
def override_plan(changes: GenerationChanges) -> OverridePlan:
    """Plan every field. Raises a `RegistryError` that shows what to write, if the generation has not said."""
    kinds = kinds_among(changes.before)
    before = {number: field for kind in kinds for number, field in fields_of(kind).items()}
    after = {n: field for kind in kinds_among(changes.after) for n, field in fields_of(kind).items()}
    plans = {}
    for rule in changes.override_rules:
        for number in rule.fields:
            if number not in before or number in plans:
                known = ", ".join(map(str, before.values()))
                raise RegistryError(
                    f"a rule for overrides names {number} a second time, or it is none of {known}"
                )
            plans[number] = _as_told(changes, rule, before[number], after.get(number))
    questions = defaultdict(list)
    for number in sorted(before.keys() - plans.keys()):
        try:
            plans[number] = _by_itself(changes, [kind for kind in kinds if number in fields_of(kind)], number)
        except _OpenQuestionError as question:
            questions[str(question)].append(before[number])
    if questions:
        raise _unanswered(changes.number, questions)
    return OverridePlan(plans, after)


def _unanswered(generation: int, questions: Mapping[str, list[AddressedMember]]) -> RegistryError:
    causes = "; ".join(f"{' and '.join(map(str, fields))}: {why}" for why, fields in questions.items())
    numbers = ", ".join(str(field.number) for fields in questions.values() for field in fields)
    return RegistryError(
        f"v{generation}/ must say what becomes of prefab overrides, as the game's migrator does. Field "
        f"{causes}. Write overrides_stay({numbers}), or overrides_dropped({numbers}), or a function: "
        f"@migrates_overrides({numbers}) def name(overrides): return [each.replace(value=...) for each in "
        "overrides]"
    )


def _as_told(
    changes: GenerationChanges, rule: OverrideRule, old: AddressedMember, new: AddressedMember | None
) -> FieldPlan:
    if rule.function or rule.are_dropped:
        return FieldPlan(old, rule=rule)
    if new is None or not changes.fits(old.wire, new.wire):
        raise RegistryError(
            f"the overrides of field {old} cannot stay, since no new member has that Field and can hold "
            f"their values; write overrides_dropped({old.number}), "
            f"or a function with @migrates_overrides({old.number})"
        )
    return FieldPlan(old, new, rule=rule)


def _by_itself(changes: GenerationChanges, kinds: list[type[Record]], number: int) -> FieldPlan:
    """Plan a field that these kinds of object have. An override does not say which kind it addresses."""
    staying = [kind for kind in kinds if kind not in changes.retired]
    for kind in kinds:
        if kind in changes.retired and not staying:
            raise _OpenQuestionError(f"{changes.retired[kind].name} retires {kind.__name__}")
        if kind in changes.retired and not vouches_for_whole_objects(changes):
            raise RegistryError(whole_objects_question(changes.retired[kind].name))
    plans = [_in_kind(changes, kind, fields_of(kind)[number]) for kind in staying]
    # The game ignores an override on a kind that has lost the member, so those kinds have no say.
    kept = [plan for plan in plans if plan.new]
    if len({(plan.new and plan.new.number, plan.computation) for plan in kept}) > 1:
        raise _OpenQuestionError("the kinds of object do different things with it")
    return (kept or plans)[0]


def _in_kind(changes: GenerationChanges, kind: type[Record], old: AddressedMember) -> FieldPlan:
    """Follow a field's member into the new shape of one kind of object."""
    new_fields = fields_of(changes.of(kind).new)
    model = kind
    path = []
    for name in old.path:
        change = changes.of(model)
        if change.step and not vouches_for_whole_objects(changes):
            raise RegistryError(whole_objects_question(change.step.name))
        successors = _successors(change, name)
        if not successors and not change.step and old.number not in new_fields:
            return FieldPlan(old)
        if len(successors) != 1:
            into = " and ".join(successors)
            raise _OpenQuestionError(
                f"it passes into {into}" if into else "its member is gone, but may live on"
            )
        path += successors
        computation = change.computed.get(path[-1])
        if computation and (len(path) < len(old.path) or old.number == LENGTH_FIELD):
            raise _OpenQuestionError(f"it is only a part of what {computation.name} is given")
        if computation and change.arguments_of(computation) != (name,):
            raise _OpenQuestionError(f"{computation.name} does not compute {path[-1]} from it alone")
        model = (*records_in(members_of(model)[name].wire), model)[0]
    alike = (
        each for each in new_fields.values() if (each.number == LENGTH_FIELD) == (old.number == LENGTH_FIELD)
    )
    new = next((each for each in alike if each.path == tuple(path)), None)
    if new is None:
        raise _OpenQuestionError(f"it passes into {'.'.join(path)}, which has no Field")
    if computation and isinstance(old.wire, ListOf) and not isinstance(new.wire, ListOf):
        raise _OpenQuestionError("an override can be of one item, and it is no list any more")
    if not computation and not changes.fits(old.wire, new.wire):
        raise _OpenQuestionError("a step changes its type")
    return FieldPlan(old, new, change, computation)


def _successors(change: ModelChange, old: str) -> list[str]:
    """The new members that take an old one's place, and those with a field that are computed from it."""
    addressed = {field.path[0] for field in fields_of(change.new).values()}
    found = [name for name, source in change.sources.items() if source == old]
    for name, computation in change.computed.items():
        if old in computation.replaces or (name in addressed and old in change.arguments_of(computation)):
            found.append(name)
    return list(dict.fromkeys(found))
