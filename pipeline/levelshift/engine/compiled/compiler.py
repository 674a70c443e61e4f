"""Generating the functions that take the usual value through a generation's changes.

A generated function takes an old value and returns the new one, or raises `UnusualValueError`. To read one,
use `inspect.getsource`.
"""

from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from typing import Any

import msgspec
from msgspec import Raw

from levelshift.encoding.json import writer as json_writer
from levelshift.encoding.json.structs import StructFields, StructTypes
from levelshift.encoding.records import Member, Record, json_members_of, members_of
from levelshift.encoding.source import FunctionSource, LazyFunctions, listed, type_name
from levelshift.encoding.values import ABSENT, LAST_FRAME, Span
from levelshift.encoding.wire import Family, Integer, ListOf, Model, Scalar, Wire, records_in, to_f32
from levelshift.engine.changes import GenerationChanges, ModelChange, holds_override
from levelshift.engine.conforming import conformed_record
from levelshift.engine.fields import field_table
from levelshift.engine.losses import Losses, LossLedger, LossOrigin
from levelshift.engine.nesting import Surroundings
from levelshift.engine.steps import Computation

_MOST_MEMOISED = 1 << 14


class UnusualValueError(Exception):
    """A shortcut cannot be sure of this value, so the walk must take it."""


def give_up(*_: object) -> None:
    """Leave a value to the walk."""
    raise UnusualValueError


class Compiler:
    """Generates the functions for records, as a blob is read into them.

    With `bare_roots` they are only for documents in which no template's root has an item that is at risk.
    """

    def __init__(self, changes: GenerationChanges, bare_roots: bool = False) -> None:
        self._changes = changes
        self._bare_roots = bare_roots
        self.by_class: LazyFunctions[type] = LazyFunctions(self._record_function)
        """The function for the values of each class."""
        self._by_list: LazyFunctions[ListOf] = LazyFunctions(self._list_function)

    def value_function(self, wire: Wire) -> Callable[[Any], Any]:
        """Generate the function for any value of one type."""
        source = FunctionSource(f"migrate_any_{type_name(wire)}", ["old"])
        source.add(f"return {self._migrated(source, 'old', wire)}")
        return source.compile()

    def _record_function(self, held: type) -> Callable[[Any], Any]:
        change = self._change_of(held)
        if change is None:
            return give_up
        source = FunctionSource(f"migrate_{change.old.__name__}", ["old"])
        source.add(f"return {self._add_record(source, change)}")
        return source.compile()

    def _list_function(self, wire: ListOf) -> Callable[[Any], Any]:
        source = FunctionSource(f"migrate_{type_name(wire)}", ["old_items"], ["old", "items"])
        change = self._changes.by_model.get(wire.item.record) if isinstance(wire.item, Model) else None
        source.add("items = []")
        with source.block("for old in old_items"):
            if change and not wire.key and self._can_compile(change):
                # Most values are keyframes in a track, so those are built in the loop itself, without a call.
                with source.block("if old is None"):
                    source.add("items.append(None)", "continue")
                source.add(f"items.append({self._add_record(source, change)})")
            else:
                source.add(f"items.append({self._migrated(source, 'old', wire.item)})")
        source.add("return tuple(items)")
        return source.compile()

    def _can_compile(self, change: ModelChange) -> bool:
        """Whether a change can do without the walk, which alone knows where a value is and records losses."""
        if change.starts_from_new or change.newly_keyed or holds_override(change.old):
            return False
        if change.steps and not _has_a_small_step(change):
            return False
        # Even a placement with no override may need one.
        is_at_risk = change.override_holders and change.old in field_table(self._changes).root_members_at_risk
        if is_at_risk and not (self._bare_roots and self._lists_at_risk(change)):
            return False
        return all(self._can_compute(change, computation) for computation in change.computed.values())

    def _lists_at_risk(self, change: ModelChange) -> list[str]:
        return (
            field_table(self._changes).root_lists_at_risk.get(change.old, [])
            if change.override_holders
            else []
        )

    def _can_compute(self, change: ModelChange, computation: Computation) -> bool:
        """Whether a computation takes only its record's numbers and spans, and gives a number."""
        old_members = members_of(change.old)
        source = change.source_of(computation.member)
        names = [each for each in computation.parameters if isinstance(each, str)]
        if len(names) < len(computation.parameters):
            return False
        if source in old_members and source not in change.replaced:
            return False  # the old value is a loss wherever the new one differs
        results = [members_of(change.new)[computation.member].wire]
        if computation.item_member:
            wire = old_members[source].wire
            if not isinstance(wire, ListOf) or not isinstance(wire.item, Model) or source in change.stepped:
                return False
            results = [members_of(wire.item.record)[computation.item_member].wire]
        else:
            names += computation.replaces
        wires = [old_members[name].wire for name in names]
        return all(map(_is_number, [*results, *(wire for wire in wires if wire is not Scalar.SPAN)]))

    def _add_record(self, source: FunctionSource, change: ModelChange) -> str:
        """Add the statements that prepare the record `old`, and return the expression for its new value."""
        old = self._members(change)
        for name in self._lists_at_risk(change):  # it stands for the root's, if the template is elsewhere
            with source.block(f"if {old}.{name} != ()"):
                source.add(f"raise {source.constant(UnusualValueError)}")
        for name in change.gone:
            if name not in change.stepped:  # unless it is its default, it is a loss
                default = source.constant(self._default(members_of(change.old)[name]), f"old_default_{name}")
                with source.block(f"if {old}.{name} != {default}"):
                    source.add(f"raise {source.constant(UnusualValueError)}")
        stepped = source.variable("stepped")
        for model, _ in change.steps:
            run = source.constant(_memoised_step(change, self._changes), f"run_step_of_{model.__name__}")
            arguments = listed([f"{old}.{name}" for name in members_of(model)])
            source.add(f"{stepped} = {run}{arguments}")
        values = []
        for member in self._in_order(change.new):
            carried = members_of(change.old).get(change.source_of(member.name))
            if member.name in change.computed:
                values.append(self._add_computation(source, change, member))
            elif member.name in _made_by_steps(change):
                values.append(f"{stepped}.{member.name}")
            elif carried and carried.name not in change.stepped:
                values.append(self._migrated(source, f"{old}.{carried.name}", carried.wire))
            else:
                values.append(source.constant(self._default(member), f"default_{member.name}"))
        return self._construction(source, change.new, values)

    def _add_computation(self, source: FunctionSource, change: ModelChange, member: Member) -> str:
        """Add the statements that compute a member, and return the expression for it."""
        computation = change.computed[member.name]
        old = self._members(change)
        arguments = []
        for name in map(str, computation.parameters):
            arguments.append(source.variable(f"old_{name}"))
            value = self._argument(source, f"{old}.{name}", members_of(change.old)[name].wire)
            source.add(f"{arguments[-1]} = {value}")
        if computation.item_member is None:
            return self._add_call(source, computation, member, arguments)
        wire = members_of(change.old)[computation.replaces[0]].wire
        (model,) = records_in(wire)
        part = members_of(model)[computation.item_member]
        items = source.variable(f"old_{member.name}")
        changed = source.variable(f"new_{member.name}")
        item = source.variable("item")
        source.add(f"{items} = {old}.{computation.replaces[0]}")
        with source.block(f"if {items}"):
            source.add(f"{changed} = []")
            with source.block(f"for {item} in {items}"):
                with source.block(f"if {item} is not None"):
                    first = source.variable(f"old_{part.name}")
                    value = f"{self._members(ModelChange(model, model), item)}.{part.name}"
                    source.add(f"{first} = {self._argument(source, value, part.wire)}")
                    result = self._add_call(source, computation, part, [first, *arguments])
                    source.add(self._assignment(source, item, model, part.name, result))
                source.add(f"{changed}.append({item})")
            source.add(f"{items} = tuple({changed})")
        return self._migrated(source, items, wire)

    def _add_call(
        self, source: FunctionSource, computation: Computation, member: Member, arguments: list[str]
    ) -> str:
        """Add the statements that call a computation, and return the variable that then holds its result."""
        call = f"{source.constant(computation.function)}({', '.join(arguments)})"
        if member.wire is Scalar.FLOAT:
            call = f"{source.constant(self._float, 'as_f32')}({call})"
        result = source.variable(member.name)
        # Only the generation's own code is in the `try`. The walk meets its error again, and says where.
        with source.block("try"):
            source.add(f"{result} = {call}")
        with source.block("except Exception"):
            source.add(f"raise {source.constant(UnusualValueError)}")
        if unusual := self._test_of_result(source, result, member.wire):
            with source.block(f"if {unusual}"):
                source.add(f"raise {source.constant(UnusualValueError)}")
        return result

    def _migrated(self, source: FunctionSource, value: str, wire: Wire) -> str:
        """The expression for a carried value. Null and the empty list are false, and so stay as they are."""
        if not self._changes.reaches(wire):
            return value
        if isinstance(wire, ListOf):
            return f"{value} and {source.constant(self._by_list[wire])}({value})"
        if isinstance(wire, Model) and wire.record not in self._changes.by_model:
            return value
        call = f"{value} and {source.constant(self.by_class, 'migrators')}[type({value})]({value})"
        forms = wire.forms if isinstance(wire, Family) else ()
        changed = {*self._changes.by_model, *self._changes.retired}
        if unchanged := frozenset(self._class_of(form) for form in forms if form not in changed):
            name = source.constant(unchanged, f"unchanged_in_{type_name(wire)}")
            return f"({value} if type({value}) in {name}\n else {call})"
        return call

    # The rest says how a value is held. `JsonCompiler` replaces all of it.

    def _change_of(self, held: type) -> ModelChange | None:
        """The change that takes the values of a class, if it can be compiled."""
        change = self._changes.by_model.get(held)
        return change if change and self._can_compile(change) else None

    def _class_of(self, record: type[Record]) -> Any:
        """The class of a model's values."""
        return record

    def _members(self, change: ModelChange, value: str = "old") -> str:
        """The expression whose attributes are the members of an old value."""
        return value

    def _assignment(
        self, source: FunctionSource, item: str, model: type[Record], name: str, value: str
    ) -> str:
        """The statement that gives the record in the variable `item` another value for one member."""
        values = [value if each == name else f"{item}.{each}" for each in members_of(model)]
        return f"{item} = {self._construction(source, model, values)}"

    def _test_of_result(self, source: FunctionSource, result: str, wire: Wire) -> str | None:
        """The condition under which what a computation gave is not yet as a reader would give it."""
        if isinstance(wire, Integer):
            low, high = wire.bounds[0], wire.bounds[-1]
            return f"type({result}) is not {source.constant(int)} or not {low} <= {result} <= {high}"
        return f"{result} is not False and {result} is not True" if wire is Scalar.BOOL else None

    def _in_order(self, record: type[Record]) -> Iterable[Member]:
        """A model's members, as its constructor takes them."""
        return members_of(record).values()

    def _construction(self, source: FunctionSource, record: type[Record], values: list[str]) -> str:
        """The expression that makes a value from the expressions for its members."""
        return source.constant(record) + listed(["()", *values])  # a blob has no undeclared keys

    def _default(self, member: Member) -> object:
        """A member's default."""
        return member.default

    def _argument(self, source: FunctionSource, value: str, wire: Wire) -> str:
        """The expression for a member's value as a computation takes it."""
        return f"{source.constant(_usual_span)}({value})" if wire is Scalar.SPAN else value

    def _float(self, number: float) -> object:
        """What a computation gave for an F32, as a member holds it."""
        return to_f32(number)


class JsonCompiler(Compiler):
    """Generates the functions for msgspec structs that mirror the JSON. What no change reaches stays text."""

    def __init__(self, changes: GenerationChanges, bare_roots: bool = False) -> None:
        super().__init__(changes, bare_roots)
        compiled = [change for change in changes.by_model.values() if self._can_compile(change)]
        self._item_members = {place for change in compiled for place in _item_members(change)}
        """The members that `computes_each` reads and sets, by their old models."""
        # Such a model needs a struct even if the generation does not change it.
        unchanged = {model for model, _ in self._item_members if model not in changes.by_model}
        compiled += [ModelChange(model, model) for model in unchanged]
        self._by_old = {change.old: change for change in compiled}
        self._by_new = {change.new: change for change in compiled}
        # A float stays text, to keep its digits.
        self.types = StructTypes(
            {Scalar.BOOL: bool, Scalar.FLOAT: Raw, Scalar.SPAN: tuple[int, int]}, self._fields_of
        )

    def _can_compile(self, change: ModelChange) -> bool:
        """The same, for structs. A missing key is None in those, so it must mean null before and after."""
        old_members = members_of(change.old)
        for name, member in members_of(change.new).items():
            old = old_members.get(change.source_of(name))
            if old and name not in change.computed and old.omitted_if_null != member.omitted_if_null:
                return False
            if old is None and member.default is ABSENT:
                return False
        for model, _ in _item_members(change):
            if model in self._changes.by_model and not self._can_compile(self._changes.by_model[model]):
                return False
        defaults = [old_members[name].default for name in change.gone]
        return ABSENT not in defaults and super()._can_compile(change)

    def _fields_of(self, record: type[Record]) -> StructFields | None:
        """The fields of a model's struct. Every key must be there, except that of a null model."""
        if record in self._by_old:
            type_of = self._old_type
        elif record in self._by_new:
            type_of = self._new_type
        else:
            return None
        fields: StructFields = []
        for member in json_members_of(record):
            held = type_of(record, member)
            if member.omitted_if_null:
                fields.append((member.name, held, None))
            elif fields and len(fields[-1]) == 3:
                # msgspec takes no required field after an optional one. This default gives up in their place.
                fields.append((member.name, held, msgspec.field(default_factory=give_up)))
            else:
                fields.append((member.name, held))
        return fields

    def _old_type(self, record: type[Record], member: Member) -> Any:
        change = self._by_old[record]
        return self.types.of_value(member.wire) if self._is_decoded(change, member) else Raw

    def _new_type(self, record: type[Record], member: Member) -> Any:
        change = self._by_new[record]
        if member.name in change.computed or member.name in _made_by_steps(change):
            return self.types.of_value(member.wire)
        carried = members_of(change.old).get(change.source_of(member.name))
        if carried and self._is_decoded(change, carried):
            return self.types.of_value(self._changes.wire_after(carried.wire))
        return Raw

    def _is_decoded(self, change: ModelChange, old: Member) -> bool:
        """Whether an old member is decoded. One that is only dropped is compared with its default as text."""
        if (change.old, old.name) in self._item_members:
            return True
        if old.name in change.gone:
            return old.name in change.arguments | change.stepped
        return old.name in change.opened or self._changes.reaches(old.wire)

    def _change_of(self, held: type) -> ModelChange | None:
        record = self.types.model_of(held)
        return self._by_old.get(record) if record else None

    def _class_of(self, record: type[Record]) -> Any:
        return self.types.of_model(record)

    def _members(self, change: ModelChange, value: str = "old") -> str:
        return value if change.old.__tag__ is None else f"{value}.members"

    def _assignment(
        self, source: FunctionSource, item: str, model: type[Record], name: str, value: str
    ) -> str:
        # The struct was decoded for this one use, and so can be changed in place.
        return f"{self._members(ModelChange(model, model), item)}.{name} = {value}"

    def _test_of_result(self, source: FunctionSource, result: str, wire: Wire) -> str | None:
        # The strict reading back is that test, unless another computation takes the result first.
        return super()._test_of_result(source, result, wire) if self._item_members else None

    def _in_order(self, record: type[Record]) -> Iterable[Member]:
        return json_members_of(record)

    def _construction(self, source: FunctionSource, record: type[Record], values: list[str]) -> str:
        members = source.constant(self.types.of_members(record)) + listed(values)
        if record.__tag__ is None:
            return members
        return f"{source.constant(self.types.of_model(record))}({members})"

    def _default(self, member: Member) -> object:
        return None if member.omitted_if_null else Raw(json_writer.encode(member.default))

    def _argument(self, source: FunctionSource, value: str, wire: Wire) -> str:
        if wire is Scalar.SPAN:
            return f"{source.constant(_read_span)}(*{value})"
        return f"{source.constant(_read_float)}({value})" if wire is Scalar.FLOAT else value

    def _float(self, number: float) -> object:
        return Raw(json_writer.float_text(number))


def _read_float(raw: Raw) -> float:
    try:
        text = bytes(raw)
        return 0.0 if text == b"-0" else to_f32(float(text))  # the game reads an integer, which has no -0
    except ValueError:  # the game also takes a number in quotes, a bool and null
        raise UnusualValueError from None


def _read_span(start: int, length: int) -> Span:
    return _usual_span(Span(abs(start), abs(length), (start < 0) + 2 * (length < 0)))


def _usual_span(span: Span) -> Span:
    """The span, if the game would not clamp it."""
    start, length, anchors = span
    if start < 1 or length < 1 or start + length > LAST_FRAME or anchors > 3:
        raise UnusualValueError
    return span


def _item_members(change: ModelChange) -> list[tuple[type[Record], str]]:
    """The old models and members of the items that a change computes one by one."""
    return [
        (model, computation.item_member)
        for computation in change.computed.values()
        if computation.item_member
        for model in records_in(members_of(change.old)[computation.replaces[0]].wire)
    ]


def _is_number(wire: Wire) -> bool:
    """Whether it is an integer, a float or a bool."""
    return _is_integer_or_bool(wire) or wire is Scalar.FLOAT


def _is_integer_or_bool(wire: Wire) -> bool:
    return isinstance(wire, Integer) or wire is Scalar.BOOL


def _made_by_steps(change: ModelChange) -> set[str]:
    """The names of the members that the steps give."""
    return {name for _, step in change.steps for name in members_of(step.result)}


def _has_a_small_step(change: ModelChange) -> bool:
    """Whether it has one step, over integers and bools only, as on the keyframe base. Such inputs repeat."""
    if len(change.steps) != 1 or not _made_by_steps(change) <= members_of(change.new).keys():
        return False
    ((source, step),) = change.steps
    (part,) = change.step_changes
    sources = {name: change.source_of(name) for name in members_of(step.result)}
    if step.arounds or part.bypassed or part.contested or part.gives != sources:
        return False
    members = [*members_of(source).values(), *members_of(step.result).values()]
    return all(_is_integer_or_bool(member.wire) for member in members)


@cache
def _memoised_step(change: ModelChange, changes: GenerationChanges) -> Callable[..., Record]:
    """A small step as a function of its members. A step is pure, so each result is worked out once."""
    ((source, step),) = change.steps
    construct: Any = source

    @lru_cache(maxsize=_MOST_MEMOISED)
    def run(*members: int) -> Record:
        ledger = LossLedger()
        old = construct((), *members)
        losses = Losses(ledger, LossOrigin("", -1, changes.number), change.old)
        try:
            new: Record = conformed_record(step.run(old, losses, Surroundings(changes)))
        except Exception:  # the walk meets it again, and says where
            raise UnusualValueError from None
        if ledger.rows() or new.undeclared:
            raise UnusualValueError
        return new

    return run
