"""Making up documents that have an old value of every model which a generation changes."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, TypeVar

from msgspec.structs import replace

from levelshift.encoding.json import writer as json_writer
from levelshift.encoding.members import Member, MemberRole
from levelshift.encoding.records import Record, Snapshot, id_member_of, members_of, override_member
from levelshift.encoding.values import ABSENT, NEVER, Item, Opaque, Span
from levelshift.encoding.wire import Child, Children, Family, Integer, ListOf, Model, Scalar, Wire, records_in
from levelshift.engine.changes import GenerationChanges
from levelshift.engine.fields import list_of_overrides, override_plan
from levelshift.engine.functions import BuiltInIds
from levelshift.engine.ids.marks import (
    COUNTERS,
    OBJECT,
    SPACE_OF_ID,
    SPACE_OF_REFERENCE,
    Id,
    holds_ids,
    is_built_in,
    key_of,
    marked_members,
)

T = TypeVar("T")

_SCALARS: dict[Wire, Sequence[Any]] = {
    Scalar.BOOL: (True, False),
    Scalar.FLOAT: (0.75, 0.25, 1.5),
    Scalar.TEXT: ("sample", "Sample text"),
    Scalar.GUID: ("5a5a5a5a-0000-4000-8000-000000000000",),
    Scalar.VERSION: ("1.0",),
    Scalar.TIMESTAMP: (NEVER,),
    Scalar.SPAN: (Span(31, 20), Span(11, 40)),
}
_INTEGERS = (2, 1, 3)
"""They are not in order, so that a function which sorts by them shows it."""
_ABOVE_EVERY_ID = 100


class Samples:
    """Small and sound values. Whatever the generation cannot see has its default.

    With `with_nulls`, a member that is null by default is sometimes null, as it is in many files.
    """

    def __init__(
        self, changes: GenerationChanges, built_in_ids: Mapping[str, BuiltInIds], *, with_nulls: bool = False
    ) -> None:
        self._changes = changes
        self._built_in_ids = built_in_ids
        self._with_nulls = with_nulls
        self.could_have_nulls = False
        """Whether a function has been given a member that is null by default."""
        lists = [m.wire for model in changes.after.values() for m in model.__declaration__.own if key_of(m)]
        self._keys = {
            (item.__name__, wire.key)
            for wire in lists
            for item in records_in(wire)
            if isinstance(wire, ListOf)
        }
        rules = [rule.function for rule in changes.override_rules if rule.function]
        arounds = [around for function in (*changes.functions, *rules) for around in function.arounds]
        self._asked_for = {(around.domain, around.member) for around in arounds}
        self._turns: Counter[object] = Counter()
        self._forms_shown = 0
        self._ids: Counter[str] = Counter()
        self._is_in_a_prefab = False

    def documents(self, domain: str) -> list[Snapshot]:
        """As many as it takes to show each form in each place."""

        def document() -> Any:
            self._ids.clear()
            return self._record(self._changes.before[domain], is_seen=False)

        return self._until_all_are_shown(document)

    def items(self, wire: ListOf) -> tuple[Any, ...]:
        """A few different items for a list."""
        return tuple(self._value(wire.item, ABSENT, wire, is_seen=True) for _ in _INTEGERS)

    def _until_all_are_shown(self, make: Callable[[], T], forms: int = 1) -> list[T]:
        """At least one value, and more for as long as a round through their `forms` shows anything new."""
        values: list[T] = []
        needed = 0
        while len(values) < needed + forms:
            shown = self._forms_shown
            values.append(make())
            if self._forms_shown > shown:
                needed = len(values)
        return values[: needed or 1]

    def _next(self, place: object, options: Sequence[T]) -> T:
        """Each of the options in turn."""
        self._turns[place] += 1
        return options[(self._turns[place] - 1) % len(options)]

    def _record(self, model: type[Record], *, is_seen: bool) -> Any:
        """`is_seen` says that a function is given all of it."""
        was_in_a_prefab = self._is_in_a_prefab
        if MemberRole.OBJECTS in model.__roles__:
            self._is_in_a_prefab = MemberRole.TEMPLATE_ROOT in model.__roles__
            self._ids[OBJECT] = 0
        is_seen = is_seen or model in self._changes.retired
        members = {name: self._member(model, member, is_seen) for name, member in members_of(model).items()}
        self._is_in_a_prefab = was_in_a_prefab
        return model(**members)

    def _member(self, model: type[Record], member: Member, is_seen: bool) -> Any:
        if holds_ids(member):
            return self._id(member)
        if member.name == list_of_overrides(model):
            return tuple(self._overrides(records_in(member.wire)[0]))
        if member.role is MemberRole.TEMPLATE_ROOT and member.default:
            return member.default
        if (model.__name__, self._changes.of(model).carrier_of(member.name)) in self._keys:
            self._turns[model, member.name] += 1
            if key := _distinct(member.wire, self._turns[model, member.name]):
                return key
        is_seen = is_seen or member.name in self._changes.of(model).opened
        is_seen = is_seen or (model.__name__, member.name) in self._asked_for
        holds_more = isinstance(member.wire, Child | Children) or member.name in marked_members(model)
        if is_seen or holds_more or member.default is ABSENT or self._changes.reaches(member.wire):
            return self._value(member.wire, member.default, (model, member.name), is_seen=is_seen)
        return member.default

    def _value(self, wire: Wire, default: object, place: object, *, is_seen: bool) -> Any:
        match wire:
            case Child(domain):
                return self._record(self._changes.before[domain], is_seen=is_seen)
            case Children(domain):
                values = self._until_all_are_shown(
                    lambda: self._value(Child(domain), None, place, is_seen=is_seen)
                )
                return tuple(Item(getattr(each, id_member_of(type(each)).name), each) for each in values)
            case ListOf(item):
                make = partial(self._value, item, ABSENT, place, is_seen=is_seen)
                return tuple(self._until_all_are_shown(make, len(records_in(item)) or 1))
            case Model() | Family():
                return self._form(records_in(wire), default, place, is_seen=is_seen)
            case Integer():
                return self._next(place, _INTEGERS)
        return self._next(place, _SCALARS[wire]) if wire in _SCALARS else default

    def _form(self, forms: Sequence[type[Record]], default: object, place: object, *, is_seen: bool) -> Any:
        options: list[type[Record] | None] = [*forms]
        if default is None and is_seen:
            self.could_have_nulls = True
            options += [None] * self._with_nulls
        if not is_seen and not any(MemberRole.OBJECT_ID in form.__roles__ for form in forms):
            options = [form for form in forms if self._changes.reaches(Model(form))] or options[:1]
        self._forms_shown += self._turns[place] < len(options)
        form = self._next(place, options)
        return form and self._record(form, is_seen=is_seen)

    def _overrides(self, model: type[Record]) -> Iterator[Record]:
        """The overrides of the next placement. Those of a level's first few differ in what they address."""
        combinations = self._addresses
        turn = self._turns[model, self._is_in_a_prefab]
        self._turns[model, self._is_in_a_prefab] += 1
        if turn >= (1 if self._is_in_a_prefab else len(combinations)):
            return
        self._forms_shown += 1
        key_name = model.__roles__[MemberRole.OVERRIDE_KEY]
        owners = {
            m.field: (each, m) for each in self._changes.before.values() for m in each.__declaration__.own
        }
        for number, index in combinations[turn]:
            value: Any = self._member(*owners[number], is_seen=True) if number in owners else _INTEGERS[0]
            key = self._record(records_in(members_of(model)[key_name].wire)[0], is_seen=True)
            address = {MemberRole.OVERRIDE_FIELD: number, MemberRole.OVERRIDE_INDEX: index}
            members: dict[str, Any] = {
                key_name: replace(key, **{key.__roles__[role]: each for role, each in address.items()}),
                str(override_member(model)): Opaque(json_writer.encode(value if index < 0 else value[0])),
            }
            yield model(**members)

    @cached_property
    def _addresses(self) -> list[list[tuple[int, int]]]:
        """Fields and indexes by placement: all that can change, then each alone that a function gets."""
        plans = list(override_plan(self._changes).by_field.values())
        plans = [plan for plan in plans if plan.new != plan.old or plan.rule or plan.computation] or plans[:1]
        by_plan = {
            plan: [(plan.old.number, index) for index in (-1, 0) if plan.old.wire_at(index)] for plan in plans
        }
        alone = [[address] for plan in plans if plan.function for address in by_plan[plan]]
        return [[address for addresses in by_plan.values() for address in addresses], *alone]

    def _id(self, member: Member) -> Any:
        """An id, a counter or a reference, such that most references lead somewhere."""
        role, wire = member.role, member.wire
        if isinstance(wire, ListOf):
            return (self._id(replace(member, wire=wire.item, default=ABSENT)),)
        if role in (MemberRole.OVERRIDE_FIELD, MemberRole.OVERRIDE_INDEX):
            return member.default
        if role in COUNTERS:
            return _ABOVE_EVERY_ID if isinstance(wire, Integer) else member.default
        space = SPACE_OF_ID.get(role) or SPACE_OF_REFERENCE.get(role) if role else None
        noun = space.noun if space else OBJECT
        if role in (*SPACE_OF_ID, MemberRole.OBJECT_ID, MemberRole.COPY_ID):
            self._ids[noun] += 1
            return self._candidates(noun, wire, self._ids[noun])[0]
        own = self._candidates(noun, wire, 1)[0]
        if role is MemberRole.PREFAB_REFERENCE:
            return member.default if self._is_in_a_prefab else own
        if role is MemberRole.PARENT or space:
            others = self._candidates(noun, wire, 2)
            built_in = [each for each in others if is_built_in(each, noun, self._built_in_ids.get(noun))]
            options = [*built_in, own, member.default]
            self._forms_shown += self._turns[member] < len(options)
            return self._next(member, [each for each in options if each is not ABSENT])
        return own

    def _candidates(self, noun: str, wire: Wire, number: int) -> list[Id]:
        """The ids for a number. The first is one that a level can give out."""
        if not isinstance(wire, Integer):
            return [_guid(number)]
        ids: list[Id] = [each for each in (number, -number) if each in wire.bounds]
        return sorted(ids, key=lambda each: is_built_in(each, noun, self._built_in_ids.get(noun)))


def _guid(number: int) -> str:
    return f"{number:08x}-0000-4000-8000-000000000000"


def _distinct(wire: Wire, number: int) -> object:
    """A value for a dictionary's key that no other number gives. None for a type that seldom is one."""
    if isinstance(wire, Integer):
        return number
    return (
        {Scalar.TEXT: f"key {number}", Scalar.GUID: _guid(number)}.get(wire)
        if isinstance(wire, Scalar)
        else None
    )
