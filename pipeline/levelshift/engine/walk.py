"""Taking a generation's changes to every value that they reach: the general way, for any input.

JSON that no change reaches is never opened, and so keeps its text.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from msgspec import Raw, Struct
from msgspec.structs import replace

from levelshift.encoding.json.reader import NULL, JsonReader, ReadingLoss, choose_form
from levelshift.encoding.records import MemberRole, Record, Snapshot, members_of, sources_of
from levelshift.encoding.values import ABSENT, Item, Opaque, Undeclared
from levelshift.encoding.wire import Child, Children, Family, ListOf, Scalar, Wire, records_in, to_f32
from levelshift.engine.changes import GenerationChanges, ModelChange, StepChange, both_set
from levelshift.engine.conforming import conformed, conformed_record, null_in_dictionary
from levelshift.engine.losses import (
    Losses,
    LossLedger,
    LossOrigin,
    account_for_items,
    account_for_keys,
    account_for_member,
    member_name,
    record_loss,
)
from levelshift.engine.nesting import Surroundings, as_seen, read_member
from levelshift.engine.read_back import read_back_value
from levelshift.engine.steps import Computation, MigrationFunction
from levelshift.engine.templates import unwrapped, value_member
from levelshift.problems import FailedError, PackageError, Reason

_LONGEST_MESSAGE = 500
_EMPTY_LIST = Raw(b"[]")

ListPart: TypeAlias = bytearray | tuple[int, Raw]
"""The text of some migrated items, with the commas between them, or else one old item after its index."""


class Shortcuts:
    """Quicker ways to the walk's result, for one generation and one encoding.

    Each method returns None where it gives up, and those of this class always do. `compiled` has real ones.
    """

    def record(self, value: Record) -> Any:
        """Migrate a decoded value."""
        return None

    def text(self, wire: Wire, raw: Raw) -> Raw | None:
        """Migrate a value's JSON, and read it back."""
        return None

    def items(self, wire: ListOf, raw: Raw) -> list[ListPart] | None:
        """Do as `text` does, for as many of a list's items as it can."""
        return None

    def for_json(self) -> "Shortcuts":
        """The shortcuts for an override, which is JSON even in a blob."""
        return self


NO_SHORTCUTS = Shortcuts()


class NewOverride(Struct, frozen=True):
    """An override after the generation: its field number, its index and its JSON."""

    number: int
    index: int
    value: Opaque


class OverridePlanner:
    """Says what becomes of prefab overrides. This one leaves them alone; `overrides` has the real one."""

    def plan(
        self, walk: "Walk", holder: Any, name: str, items: Sequence[Any], losses: Losses
    ) -> list[tuple[Any, NewOverride | None]]:
        """The items that a list of overrides is to have, in their old shape, each with what it then says."""
        return [(item, None) for item in items]

    def check_rebuilt(self, surroundings: Surroundings, role: MemberRole, value: Any) -> None:
        """Hear of what a function has put in the place of a template's objects or root."""


_NO_PLANNER = OverridePlanner()


def upgraded_default(default: Any, changes: GenerationChanges) -> Any:
    """Migrate a member's default. Its losses are thrown away, since no package has them."""
    origin = LossOrigin("", -1, changes.number)
    return Walk(changes, LossLedger(), origin, Surroundings(changes)).value(None, default, "")


def loss_recording_reader(ledger: LossLedger, origin: LossOrigin) -> JsonReader:
    """A JSON reader that records as a loss whatever it reads past."""

    def notice(loss: ReadingLoss) -> None:
        member = member_name(loss.model, loss.key)
        record_loss(ledger, origin, loss.kind, member, loss.location, loss.old, loss.new)

    return JsonReader(notice)


class Walk:
    """Applies one generation's changes to the values in one envelope. It tries a shortcut first."""

    def __init__(
        self,
        changes: GenerationChanges,
        ledger: LossLedger,
        origin: LossOrigin,
        surroundings: Surroundings,
        shortcuts: Shortcuts = NO_SHORTCUTS,
        planner: OverridePlanner = _NO_PLANNER,
    ) -> None:
        self._changes = changes
        self._ledger = ledger
        self._origin = origin
        self.surroundings = surroundings
        self._shortcuts = shortcuts
        self._planner = planner
        self._reader = loss_recording_reader(ledger, origin)
        self._places: dict[int, tuple[object, str]] = {}
        """By `id`, the values that a function was given, and their locations. Holding one keeps its id."""
        self._new_overrides: dict[int, NewOverride | None] = {}
        """What the planner has said of the overrides in hand, by the `id` of each one's old JSON."""

    def for_overrides(self, surroundings: Surroundings) -> "Walk":
        """The same walk for the values in overrides, which are JSON even in a blob."""
        return Walk(self._changes, self._ledger, self._origin, surroundings, self._shortcuts.for_json())

    def for_copy(self, ledger: LossLedger, surroundings: Surroundings) -> "Walk":
        """The same walk for a placed copy of an object, whose losses are not yet the document's."""
        origin = replace(self._origin, accounted=frozenset())
        return Walk(self._changes, ledger, origin, surroundings, self._shortcuts)

    def value(self, wire: Wire | None, value: Any, at: str) -> Any:
        """Migrate any value. `wire` is its old type, or None for what a function made."""
        if type(value) is Raw:
            assert wire is not None
            return self._text(wire, value, at)
        if wire is not None and not self._changes.reaches(wire):
            return value
        if id(value) in self._places:
            at = self._places[id(value)][1]
        if type(value) in (tuple, list):
            item = wire.item if isinstance(wire, ListOf) else None
            items = tuple([self.value(item, each, f"{at}/{index}") for index, each in enumerate(value)])
            # Only a retirement makes null of a record.
            if self._changes.retired and isinstance(wire, ListOf) and wire.key and None in items:
                raise null_in_dictionary()
            return items
        if type(value) is Item:
            inside = self.value(wire, value.value, at)
            if inside is None and value.value is not None:
                raise null_in_dictionary()
            return Item(self.value(None, value.key, at), inside)
        if type(value) in self._changes.retired:
            return self.retired(value, at + "/1")
        if type(value) not in self._changes.by_model or isinstance(value, Snapshot):
            return value
        if new := self._shortcuts.record(value):
            return new
        return self.record(value, at if value.__tag__ is None else at + "/1")

    def record(self, old: Any, at: str) -> Any:
        """Migrate a value of a model that changes. `at` is the location of its members."""
        return self._record(old, Losses(self._ledger, self._origin, type(old), at), {})

    def snapshot(self, old: Any, given: Mapping[str, Any], *, is_new: bool) -> tuple[Any, set[str]]:
        """Migrate a domain's value, of which an outer step has set the members in `given`.

        It also returns the locations that its functions have spoken for, since some are in nested domains.
        With `is_new`, the value is of this generation already, and only `given` is migrated.
        """
        losses = Losses(self._ledger, self._origin, type(old))
        members = members_of(type(old))
        change = ModelChange(type(old), type(old)) if is_new else self._changes.by_model[type(old)]
        for name in members.keys() & map(change.source_of, given):
            read_member(old, name, "", self._reader)  # for the losses of reading it
        made = {name: self._made(change, name, value, f"/{name}") for name, value in given.items()}
        return replace(old, **made) if is_new else self._record(old, losses, made), losses.spoken

    def retired(self, old: Any, at: str) -> Any:
        """Migrate a value whose form leaves its family. `at` is the location of its members."""
        retirement = self._changes.retired[type(old)]
        names = members_of(type(old))
        old = replace(old, **{name: read_member(old, name, at, self._reader) for name in names})
        losses = Losses(self._ledger, self._origin, type(old), at)
        places_before = len(self._places)
        self._remember_places(old, names, at)
        new = _guarded(retirement, lambda: retirement.run(old, losses, self.surroundings))
        new = self.value(None, new, at.removesuffix("/1"))
        _forget(self._places, places_before)
        return new and conformed_record(new)

    def some_members(
        self, old: Any, change: ModelChange, names: Sequence[str], gone: Iterable[str]
    ) -> dict[str, Any]:
        """Work out only these new members, and account for only these old ones. Their inputs must be read."""
        losses = Losses(self._ledger, self._origin, type(old))
        parts = change.step_changes if change.by_step.intersection(names) else []
        values, _ = self._after_steps(old, change, parts, losses)
        defaults = {name: members_of(change.new)[name].default for name in names}
        return defaults | self._members(old, change, values, names, gone, losses)

    def _record(self, old: Any, losses: Losses, given: Mapping[str, Any]) -> Any:
        change = self._changes.by_model[type(old)]
        places_before = len(self._places)
        overrides_before = len(self._new_overrides)
        old = self._opened(old, change, losses.prefix)
        for name in change.override_holders:
            old = self._with_overrides_planned(old, name, losses)
        values, undeclared = self._after_steps(old, change, change.step_changes, losses)
        names = [name for name in members_of(change.new) if name not in given]
        members = self._members(old, change, values, names, change.gone, losses)
        if change.override_value:
            members |= self._as_planned(change, members)
        if undeclared:
            # The game never saw an undeclared key, so it must not become a member now.
            account_for_keys((pair for pair in undeclared if pair[0] in members_of(change.new)), losses)
            undeclared = tuple(pair for pair in undeclared if pair[0] not in members_of(change.new))
        _forget(self._places, places_before)
        _forget(self._new_overrides, overrides_before)
        return change.new(undeclared=undeclared, **members, **given)

    def _members(
        self,
        old: Any,
        change: ModelChange,
        values: Mapping[str, Any],
        names: Iterable[str],
        gone: Iterable[str],
        losses: Losses,
    ) -> dict[str, Any]:
        """Give new members their values, and account for old ones that are gone. A default is left out."""
        members = {}
        for name in names:
            if name in change.copied:
                members[name] = values[change.copied[name]]
            elif name in change.computed:
                members[name] = self._computed(name, old, change, values, losses)
            elif change.source_of(name) in values:
                members[name] = self._carried(name, old, change, values, losses.prefix)
        for name in gone:
            if name in values:
                account_for_member(members_of(change.old)[name], values[name], ABSENT, losses)
        return members

    def _after_steps(
        self, old: Any, change: ModelChange, parts: Iterable[StepChange], losses: Losses
    ) -> tuple[dict[str, Any], Undeclared]:
        """Run the steps, and return the members under their old names, and the undeclared keys."""
        values = {name: getattr(old, name) for name in members_of(change.old)}
        undeclared = old.undeclared
        for part in parts:
            losses.bypassed = part.bypassed
            result = self._run_step(part, old, values, losses)
            for name in members_of(part.source).keys() - part.bypassed:
                values.pop(name, None)
            values |= {source: getattr(result, name) for name, source in part.gives.items()}
            if part.source is change.old:
                undeclared = result.undeclared
        return values, undeclared

    def _carried(self, name: str, old: Any, change: ModelChange, values: Mapping[str, Any], at: str) -> Any:
        """Migrate a member that passes into the new record, as it was or as a step left it."""
        source = change.source_of(name)
        value = values[source]
        member = members_of(change.old).get(source)
        if change.starts_from_new:  # it is conformed with the rest of what its function gave
            return self.value(None, value, f"{at}/{source}")
        if member is None or value is not getattr(old, source):
            return self._made(change, name, value, f"{at}/{source}")
        value = self.value(member.wire, value, f"{at}/{source}")
        is_retyped = change.steps and member.wire != members_of(change.new)[name].wire
        if (is_retyped and not records_in(member.wire)) or source in change.newly_keyed:
            return conformed(members_of(change.new)[name].wire, value, f"{change.new.__name__}.{name}")
        return value

    def _computed(
        self, name: str, old: Any, change: ModelChange, values: Mapping[str, Any], losses: Losses
    ) -> Any:
        """Compute a member, and record what is lost of the old one of its name and of those it replaces."""
        computation = change.computed[name]
        source = change.source_of(name)
        old_members = members_of(change.old)

        def run() -> Any:
            new = computation.run(old, losses, self.surroundings)
            if members_of(change.new)[name].wire is Scalar.FLOAT:
                new = to_f32(new)
            elif type(new) is list:
                new = tuple(new)
            if source in old_members and source in values and source not in change.replaced:
                account_for_member(old_members[source], values[source], new, losses)
            for replaced in computation.replaces:
                before = values.get(replaced)
                if type(before) is tuple and type(new) is tuple and len(new) < len(before):
                    account_for_items(f"/{replaced}", before, new, losses)
            return new

        self._remember_places(old, computation.arguments, losses.prefix)
        return self._made(change, name, _guarded(computation, run), f"{losses.prefix}/{source}")

    def _made(self, change: ModelChange, name: str, value: Any, at: str) -> Any:
        """Finish what a function gave for a new member: migrate the old values in it, and conform it."""
        member = members_of(change.new)[name]
        is_template = MemberRole.TEMPLATE_ROOT in change.new.__roles__ and self.surroundings.enclosing
        if is_template and member.role in (MemberRole.OBJECTS, MemberRole.TEMPLATE_ROOT):
            self._planner.check_rebuilt(self.surroundings, member.role, value)
        return conformed(member.wire, self.value(None, value, at), f"{change.new.__name__}.{name}")

    def _text(self, wire: Wire, raw: Raw, at: str) -> Any:
        """Migrate JSON text. Text that no change reaches is returned unopened."""
        if not self._changes.reaches(wire) or (raw == _EMPTY_LIST and isinstance(wire, ListOf)):
            return raw
        if new := self._shortcuts.text(wire, raw):
            return new
        return self._open(wire, raw, at)

    def _open(self, wire: Wire, raw: Raw, at: str) -> Any:
        """Migrate JSON text without a shortcut at this level. Its parts may still take one."""
        if isinstance(wire, ListOf) and raw != NULL:
            return self._items(wire, raw, at)
        if isinstance(wire, Family) and raw != NULL:
            form, _ = choose_form(wire.forms, raw, at)
            if form not in self._changes.by_model and form not in self._changes.retired:
                return raw
        return self.value(wire, self._reader.value(wire, raw, at, whole=False), at)

    def _items(self, wire: ListOf, raw: Raw, at: str) -> Any:
        """Migrate the text of a list, part by part."""
        parts: Iterable[ListPart] | None = self._shortcuts.items(wire, raw)
        if parts is None:
            parts = enumerate(self._reader.value(wire, raw, at, whole=False))
        out = bytearray(b"[")
        separator = b""
        for part in parts:
            out += separator
            out += self._item(wire, *part, at) if isinstance(part, tuple) else part
            separator = b","
        out += b"]"
        return Raw(out)

    def _item(self, wire: ListOf, index: int, raw: Raw, at: str) -> Any:
        """Migrate an item's text. It is read back at once: as text, a long list takes far less room."""
        new = self._shortcuts.text(wire.item, raw) or self._open(wire.item, raw, f"{at}/{index}")
        if new is None and wire.key:
            raise null_in_dictionary()
        return new if type(new) is Raw else read_back_value(self._changes.wire_after(wire.item), new)

    def _opened(self, old: Any, change: ModelChange, at: str) -> Any:
        """The same record, with those members read that a function or the account of losses looks at."""
        if not change.opened:
            return old
        opened = {}
        for name, member in members_of(type(old)).items():
            if name in change.opened:
                value = read_member(old, name, at, self._reader)
                is_slot = isinstance(member.wire, Child | Children)
                opened[name] = as_seen(value, self._changes) if is_slot else value
        return replace(old, **opened)

    def _run_step(self, part: StepChange, old: Any, values: Mapping[str, Any], losses: Losses) -> Record:
        source = part.source
        if source is not type(old):  # the step of a base sees only the base's members
            old = source(**{name: values.get(name, getattr(old, name)) for name in members_of(source)})
        self._remember_places(old, members_of(source), losses.prefix)
        result: Record = _guarded(part.step, lambda: part.step.run(old, losses, self.surroundings))
        for name, computation in part.contested.items():
            if self._is_set(name, computation, old, result, losses):
                raise FailedError(Reason.STEP_FAILED, both_set(part.step, computation))
        return result

    def _is_set(
        self, name: str, computation: Computation, old: Record, result: Record, losses: Losses
    ) -> bool:
        """Whether a step has given a computed member a value of its own."""
        value = getattr(result, name)
        default = members_of(type(result))[name].default
        source = sources_of(type(old), type(result), self._changes.number).get(name)
        untouched = [getattr(old, source) if source else default]
        # A step that calls the new class leaves a member to its computation by not naming it.
        if id(old) not in losses.carried and not computation.item_member:
            untouched.append(default)
        return value not in untouched

    def _remember_places(self, old: Record, names: Iterable[str], at: str) -> None:
        """Note where a function's inputs are, so that a loss in one is located there even if it moves."""
        for name in names:
            value = getattr(old, name)
            if self._changes.reaches(members_of(type(old))[name].wire) and value:
                self._places.setdefault(id(value), (value, f"{at}/{name}"))
                for index, item in enumerate(value if type(value) is tuple else ()):
                    self._places.setdefault(id(item), (item, f"{at}/{name}/{index}"))

    def _with_overrides_planned(self, old: Any, name: str, losses: Losses) -> Any:
        """The same record with the overrides that one member is to have. They still have their old shape."""
        wire = members_of(type(old))[name].wire
        if not self._changes.reaches(wire) or getattr(old, name) is ABSENT:
            return old
        value = read_member(old, name, losses.prefix, self._reader)
        old = replace(old, **{name: value})
        items = value if type(value) in (tuple, list) else (value,) if value else ()
        # A function may have moved overrides that are planned already, or have made some of the new shape.
        if not all(item is None or self._is_unplanned(unwrapped(item)) for item in items):
            return old
        self._remember_places(old, [name], losses.prefix)
        planned = self._planner.plan(self, old, name, items, losses)
        for item, new in planned:
            if record := unwrapped(item):
                self._new_overrides[id(getattr(record, value_member(type(record))))] = new
                # This locates an added one, and keeps each alive, so that no other JSON gets its id.
                self._places.setdefault(id(item), (item, f"{losses.prefix}/{name}"))
        items = tuple(item for item, _ in planned)
        if isinstance(wire, ListOf):
            return replace(old, **{name: items if items or value is not None else None})
        if len(items) > 1:
            raise FailedError(Reason.STEP_FAILED, f"{losses.prefix}/{name} has no room for a second override")
        return replace(old, **{name: items[0] if items else None})

    def _is_unplanned(self, override: Any) -> bool:
        """Whether a value is an override of the old shape whose JSON is still old.

        One that a function has rebuilt fails the package, if this generation changes what overrides hold.
        """
        if override is None:
            return True
        name = type(override).__name__
        if self._changes.before.get(name) is not type(override):
            is_written = type(override) is self._changes.declared.get(name)
            if (
                is_written
                and name in self._changes.before
                and self._changes.after[name] is not type(override)
            ):
                raise FailedError(
                    Reason.STEP_FAILED,
                    f"a function of a domain has made a new {name}, whose JSON may be old or new; "
                    f"leave the old one in place, and write the function for {name} itself",
                )
            return False
        return not self._new_overrides.get(id(getattr(override, value_member(type(override)))))

    def _as_planned(self, change: ModelChange, members: Mapping[str, Any]) -> dict[str, Any]:
        """An override's new value and key. If a function has replaced the value, that one stands."""
        name = str(change.override_value)
        new = self._new_overrides.get(id(members.get(name)))
        if new is None:
            return {}
        key_name = change.new.__roles__[MemberRole.OVERRIDE_KEY]
        key = members[key_name]
        address = {MemberRole.OVERRIDE_FIELD: new.number, MemberRole.OVERRIDE_INDEX: new.index}
        return {name: new.value, key_name: replace(key, **{key.__roles__[r]: n for r, n in address.items()})}


def _forget(remembered: dict[int, Any], count: int) -> None:
    """Take out all but the first entries, once the record that needed the others is migrated."""
    while len(remembered) > count:
        remembered.popitem()


def _guarded(function: MigrationFunction, run: Callable[[], Any]) -> Any:
    """Run one of a generation's functions, and turn its error into `step_failed`."""
    try:
        return run()
    except (PackageError, MemoryError):
        raise
    except Exception as error:
        message = f"step {function.name} raised {type(error).__name__}: {str(error)[:_LONGEST_MESSAGE]}"
        raise FailedError(Reason.STEP_FAILED, message) from error
