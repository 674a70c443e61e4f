"""Writing the function that takes one model through its change, for the shortcuts."""

from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from typing import Any

from levelshift.encoding.records import Member, Record, members_of
from levelshift.encoding.source import FunctionSource, LazyFunctions
from levelshift.encoding.wire import Family, Integer, ListOf, Model, Scalar, Wire, to_f32
from levelshift.engine.changes import GenerationChanges, ModelChange, holds_override
from levelshift.engine.losses import Losses, LossLedger, LossOrigin

_MOST_REMEMBERED = 1 << 14


class UnusualValueError(Exception):
    """This value is for the walk."""


def _give_up(value: object) -> None:
    raise UnusualValueError


class Compiler:
    """Writes the function of each model. As it stands, its values are records."""

    def __init__(self, changes: GenerationChanges) -> None:
        self._changes = changes
        self._functions: LazyFunctions[type] = LazyFunctions(self._function)

    def _can_compile(self, change: ModelChange) -> bool:
        """Overrides, most steps and whatever may be a loss need the walk's locations."""
        if (
            change.starts_from_new
            or holds_override(change.old)
            or (change.steps and not _has_a_small_step(change))
        ):
            return False
        for name, computation in change.computed.items():
            source = change.source_of(name)
            if source in members_of(change.old) and source not in change.replaced:
                return False
            wires = [members_of(change.old)[argument].wire for argument in computation.arguments]
            wires += [members_of(change.old)[replaced].wire for replaced in computation.replaces]
            wires.append(members_of(change.new)[name].wire)
            if not all(_is_whole(wire) or wire is Scalar.FLOAT for wire in wires):
                return False
        return True

    def _function(self, held: type) -> Callable[[Any], Any]:
        """The function for values of this class."""
        change = self._change_of(held)
        if change is None:
            return _give_up
        source = FunctionSource(f"migrate_{change.old.__name__}", "old")
        source.add(f"return {self._record(source, 'old', change)}")
        return source.compile()

    def _record(self, source: FunctionSource, old: str, change: ModelChange) -> str:
        """An expression for a model's new value. It gives up if a member that is gone is not its default."""
        members = self._members(old, change)
        stepped = source.variable()
        values = [self._member(source, members, stepped, change, m) for m in self._order(change.new)]
        new = self._construct(source, change, ", ".join(values))
        for model, _ in change.steps:
            arguments = ", ".join(f"{members}.{name}" for name in members_of(model))
            new = f"(({stepped} := {source.constant(_memoised_step(change))}({arguments})) and {new})"
        for name in [name for name in change.gone if name not in change.stepped]:
            default = source.constant(self._default(members_of(change.old)[name]))
            new = f"({new} if {members}.{name} == {default} else {source.constant(_give_up)}({old}))"
        return new

    def _member(
        self, source: FunctionSource, old: str, stepped: str, change: ModelChange, member: Member
    ) -> str:
        """`old` and `stepped` are the variables with the old members, and with the result of a step."""
        old_members = members_of(change.old)
        if computation := change.computed.get(member.name):
            arguments = [self._read(source, old, old_members[name]) for name in computation.arguments]
            call = f"{source.constant(computation.function)}({', '.join(arguments)})"
            if member.wire is Scalar.FLOAT:
                return f"{source.constant(self._float)}({call})"
            return call
        if member.name in made_by_steps(change):
            return f"{stepped}.{member.name}"
        carried = old_members.get(change.source_of(member.name))
        if carried and carried.name not in change.stepped:
            return self._migrated(source, f"{old}.{carried.name}", carried.wire)
        return source.constant(self._default(member))

    def _migrated(self, source: FunctionSource, value: str, wire: Wire) -> str:
        """An expression for a carried value. Null and the empty list are false, and stay as they are."""
        if not self._changes.reaches(wire):
            return value
        if isinstance(wire, ListOf):
            item = source.variable()
            return f"({value} and tuple([{self._item(source, item, wire)} for {item} in {value}]))"
        if isinstance(wire, Model) and wire.record not in self._changes.by_model:
            return value
        call = f"{value} and {source.constant(self._functions)}[type({value})]({value})"
        if isinstance(wire, Family) and (unchanged := self._unchanged_forms(wire)):
            return f"({value} if type({value}) in {source.constant(unchanged)} else {call})"
        return f"({call})"

    def _item(self, source: FunctionSource, item: str, wire: ListOf) -> str:
        """Most values are keyframes in a track, so those are built in the loop itself, without a call."""
        if isinstance(wire.item, Model) and not wire.key:
            change = self._changes.by_model.get(wire.item.record)
            if change and self._can_compile(change):
                return f"{item} and {self._record(source, item, change)}"
        return self._migrated(source, item, wire.item)

    def _change_of(self, held: type) -> ModelChange | None:
        change = self._changes.by_model.get(held)
        return change if change and self._can_compile(change) else None

    def _members(self, old: str, change: ModelChange) -> str:
        return old

    def _order(self, record: type[Record]) -> Iterable[Member]:
        return members_of(record).values()

    def _construct(self, source: FunctionSource, change: ModelChange, values: str) -> str:
        return f"{source.constant(change.new)}((), {values})"

    def _unchanged_forms(self, family: Family) -> frozenset[type]:
        return frozenset(form for form in family.forms if form not in self._changes.by_model)

    def _default(self, member: Member) -> object:
        return member.default

    def _read(self, source: FunctionSource, old: str, member: Member) -> str:
        return f"{old}.{member.name}"

    def _float(self, number: float) -> object:
        return to_f32(number)


def _is_whole(wire: Wire) -> bool:
    return isinstance(wire, Integer) or wire is Scalar.BOOL


def made_by_steps(change: ModelChange) -> set[str]:
    """The names of the members that the steps give."""
    return {name for _, step in change.steps for name in members_of(step.result)}


def _has_a_small_step(change: ModelChange) -> bool:
    """One step over integers and bools only, like that of the keyframe base. Its inputs repeat."""
    if len(change.steps) != 1 or not made_by_steps(change) <= members_of(change.new).keys():
        return False
    ((source, step),) = change.steps
    return all(
        _is_whole(member.wire) for model in (source, step.result) for member in members_of(model).values()
    )


@cache
def _memoised_step(change: ModelChange) -> Callable[..., Record]:
    """A small step as a function of its members. A step is pure, so each result is worked out once."""
    ((source, step),) = change.steps
    construct: Any = source

    @lru_cache(maxsize=_MOST_REMEMBERED)
    def run(*members: int) -> Record:
        ledger = LossLedger()
        new = step.run(construct((), *members), Losses(ledger, LossOrigin("", -1, -1), change.old))
        if ledger.rows() or new.undeclared:
            raise UnusualValueError
        return new

    return run
