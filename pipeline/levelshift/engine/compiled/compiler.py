"""Generating the functions that take the usual value through a generation's changes.

A generated function takes an old value and returns the new one, or raises `UnusualValueError`. To read one,
use `inspect.getsource`.
"""

from collections.abc import Callable, Iterable
from typing import Any

import msgspec
from msgspec import Raw

from levelshift.encoding.json import writer as json_writer
from levelshift.encoding.json.structs import StructFields, StructTypes
from levelshift.encoding.members import Member
from levelshift.encoding.records import Record, json_members_of, members_of, override_member
from levelshift.encoding.source import FunctionSource, LazyFunctions, attribute, listed, type_name
from levelshift.encoding.values import ABSENT, LAST_FRAME, Span
from levelshift.encoding.wire import Family, Integer, ListOf, Model, Scalar, Wire, records_in, to_f32
from levelshift.engine.changes import GenerationChanges, ModelChange
from levelshift.engine.functions import Computation


class UnusualValueError(Exception):
    """A shortcut cannot be sure of this value, so the walk must take it."""


def give_up(*_: object) -> None:
    """Leave a value to the walk."""
    raise UnusualValueError


class Compiler:
    """Generates the functions for records, as a blob is read into them."""

    def __init__(self, changes: GenerationChanges) -> None:
        self._changes = changes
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
        if change.step or change.newly_keyed or override_member(change.old):
            return False
        return all(self._can_compute(change, computation) for computation in change.computed.values())

    def _can_compute(self, change: ModelChange, computation: Computation) -> bool:
        """Whether a computation takes only its record's numbers and spans, and gives a number."""
        old_members = members_of(change.old)
        source = change.sources.get(computation.member)
        if computation.members != computation.parameters:
            return False
        if source and source not in change.replaced:
            return False  # the old value is a loss wherever the new one differs
        results = [members_of(change.new)[computation.member].wire]
        if computation.item_member:
            wire = old_members[str(source)].wire
            if not isinstance(wire, ListOf) or not isinstance(wire.item, Model):
                return False
            results = [members_of(wire.item.record)[computation.item_member].wire]
        wires = [old_members[name].wire for name in (*computation.members, *computation.replaces)]
        return all(map(_is_number, [*results, *(wire for wire in wires if wire is not Scalar.SPAN)]))

    def _add_record(self, source: FunctionSource, change: ModelChange) -> str:
        """Add the statements that prepare the record `old`, and return the expression for its new value."""
        old = self._members(change.old, "old")
        for name in change.gone:  # unless it is its default, it is a loss
            default = source.constant(self._default(members_of(change.old)[name]), f"old_default_{name}")
            with source.block(f"if {attribute(old, name)} != {default}"):
                source.add(f"raise {source.constant(UnusualValueError)}")
        values = []
        for member in self._in_order(change.new):
            if member.name in change.computed:
                values.append(self._add_computation(source, change, member))
            elif carried := change.carried.get(member.name):
                wire = members_of(change.old)[carried].wire
                values.append(self._migrated(source, attribute(old, carried), wire))
            else:
                values.append(source.constant(self._default(member), f"default_{member.name}"))
        return self._construction(source, change.new, values)

    def _add_computation(self, source: FunctionSource, change: ModelChange, member: Member) -> str:
        """Add the statements that compute a member, and return the expression for it."""
        computation = change.computed[member.name]
        arguments = [self._add_argument(source, change.old, "old", name) for name in computation.members]
        if computation.item_member is None:
            return self._add_call(source, computation, member, arguments)
        wire = members_of(change.old)[change.sources[member.name]].wire
        assert isinstance(wire, ListOf)
        item_change = self._changes.of(records_in(wire)[0])
        part = members_of(item_change.new)[str(item_change.carrier_of(computation.item_member))]
        items = source.variable(f"old_{member.name}")
        changed = source.variable(f"new_{member.name}")
        item = source.variable("item")
        source.add(f"{items} = {attribute(self._members(change.old, 'old'), change.sources[member.name])}")
        with source.block(f"if {items}"):
            source.add(f"{changed} = []")
            with source.block(f"for {item} in {items}"):
                with source.block(f"if {item} is not None"):
                    first = self._add_argument(source, item_change.old, item, computation.item_member)
                    result = self._add_call(source, computation, part, [first, *arguments])
                    # The item's own computations come first, since they too must see its old value.
                    source.add(f"{item} = {self._migrated(source, item, wire.item)}")
                    source.add(self._assignment(source, item, item_change.new, part.name, result))
                source.add(f"{changed}.append({item})")
            source.add(f"{items} = tuple({changed})")
        return items

    def _add_argument(self, source: FunctionSource, model: type[Record], value: str, name: str) -> str:
        """Add the statement that reads an old member for a computation, and return its variable."""
        variable = source.variable(f"old_{name}")
        member = attribute(self._members(model, value), name)
        source.add(f"{variable} = {self._argument(source, member, members_of(model)[name].wire)}")
        return variable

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

    def _members(self, model: type[Record], value: str) -> str:
        """The expression whose attributes are the members of a value."""
        return value

    def _assignment(
        self, source: FunctionSource, item: str, model: type[Record], name: str, value: str
    ) -> str:
        """The statement that gives the record in the variable `item` another value for one member."""
        values = [value if each == name else attribute(item, each) for each in members_of(model)]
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

    def __init__(self, changes: GenerationChanges) -> None:
        super().__init__(changes)
        compiled = [change for change in changes.by_model.values() if self._can_compile(change)]
        self._item_members = {place for change in compiled for place in _item_members(change)}
        """The members that `computes_each` reads and sets, by their old models."""
        # Such a model needs a struct even if the generation does not change it.
        unchanged = {model for model, _ in self._item_members if model not in changes.by_model}
        compiled += map(changes.of, unchanged)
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
            old = old_members.get(change.sources.get(name, ""))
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
        if member.name in change.computed:
            return self.types.of_value(member.wire)
        carried = members_of(change.old).get(change.carried.get(member.name, ""))
        if carried and self._is_decoded(change, carried):
            return self.types.of_value(self._changes.wire_after(carried.wire))
        return Raw

    def _is_decoded(self, change: ModelChange, old: Member) -> bool:
        """Whether an old member is decoded. One that is only dropped is compared with its default as text."""
        if (change.old, old.name) in self._item_members:
            return True
        if old.name in change.gone:
            return old.name in change.arguments
        return old.name in change.opened or self._changes.reaches(old.wire)

    def _change_of(self, held: type) -> ModelChange | None:
        record = self.types.model_of(held)
        return self._by_old.get(record) if record else None

    def _class_of(self, record: type[Record]) -> Any:
        return self.types.of_model(record)

    def _members(self, model: type[Record], value: str) -> str:
        return value if model.__tag__ is None else f"{value}.members"

    def _assignment(
        self, source: FunctionSource, item: str, model: type[Record], name: str, value: str
    ) -> str:
        # The struct was decoded for this one use, and so can be changed in place.
        return f"{source.constant(setattr)}({self._members(model, item)}, {name!r}, {value})"

    def _test_of_result(self, source: FunctionSource, result: str, wire: Wire) -> str | None:
        return None  # the strict reading back is that test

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
        for model in records_in(members_of(change.old)[change.sources[computation.member]].wire)
    ]


def _is_number(wire: Wire) -> bool:
    """Whether it is an integer, a float or a bool."""
    return isinstance(wire, Integer) or wire in (Scalar.BOOL, Scalar.FLOAT)
