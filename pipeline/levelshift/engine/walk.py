"""Taking a generation's changes to every value that they reach: the general way, for any input.

JSON that no change reaches is never opened, and so keeps its text.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from msgspec import Raw
from msgspec.structs import replace

from levelshift.encoding.json import text as json_text
from levelshift.encoding.json import writer as json_writer
from levelshift.encoding.json.reader import NULL, JsonReader, ReadingLoss, choose_form
from levelshift.encoding.json.strict import JsonChecker
from levelshift.encoding.records import Member, MemberRole, Record, Snapshot, in_role, members_of
from levelshift.encoding.values import ABSENT, Item, Opaque, Undeclared
from levelshift.encoding.wire import Family, Integer, ListOf, Scalar, Wire, to_f32
from levelshift.engine.changes import (
    LENGTH_FIELD,
    SPAN_FIELD,
    FieldChange,
    GenerationChanges,
    Hop,
    ModelChange,
    field_changes,
)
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
from levelshift.engine.read_back import read_back_value
from levelshift.engine.steps import Computation, MigrationFunction, Step
from levelshift.problems import DamagedError, FailedError, PackageError, Reason

_LONGEST_MESSAGE = 500
_LENGTH = Integer("i")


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

    def items(self, wire: Wire, raws: Sequence[Raw]) -> Iterable[Raw | None]:
        """Do as `text` does, for each item of a list."""
        return [None] * len(raws)

    def for_json(self) -> "Shortcuts":
        """The shortcuts for an override, which is JSON even in a blob."""
        return self


NO_SHORTCUTS = Shortcuts()


def upgraded_default(default: Any, changes: GenerationChanges) -> Any:
    """Migrate a member's default. Its losses are thrown away, since no package has them."""
    return Walk(changes, LossLedger(), LossOrigin("", -1, -1)).value(None, default, "")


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
        hop: Hop | None = None,
        shortcuts: Shortcuts = NO_SHORTCUTS,
    ) -> None:
        self._changes = changes
        self._ledger = ledger
        self._origin = origin
        self._hop = hop
        self._shortcuts = shortcuts
        self._reader = loss_recording_reader(ledger, origin)
        self._places: dict[int, tuple[object, str]] = {}
        """By `id`, the values that a function was given, and their locations. Holding one keeps its id."""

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
            return tuple([self.value(item, each, f"{at}/{index}") for index, each in enumerate(value)])
        if type(value) is Item:
            return Item(self.value(None, value.key, at), self.value(wire, value.value, at))
        if type(value) not in self._changes.by_model or isinstance(value, Snapshot):
            return value
        if new := self._shortcuts.record(value):
            return new
        return self.record(value, at if value.__tag__ is None else at + "/1")

    def record(self, old: Any, at: str) -> Any:
        """Migrate a value of a model that changes. `at` is the location of its members."""
        change = self._changes.by_model[type(old)]
        losses = Losses(self._ledger, self._origin, type(old), at)
        places_before = len(self._places)
        old = self._opened(old, change, at)
        values, undeclared = self._after_steps(old, change, losses)
        members = {}
        for name in members_of(change.new):
            if name in change.computed:
                members[name] = self._computed(name, old, change, values, losses)
            elif change.source_of(name) in values:
                members[name] = self._carried(change.source_of(name), old, change, values, at)
        for name in change.overrides:
            members |= self._override_and_key(name, old, change, members, losses)
        for name in change.gone:
            if name in values:
                account_for_member(members_of(change.old)[name], values[name], ABSENT, losses)
        # The game never saw an undeclared key, so it must not become a member now.
        account_for_keys((pair for pair in undeclared if pair[0] in members_of(change.new)), losses)
        travelling = tuple(pair for pair in undeclared if pair[0] not in members_of(change.new))
        while len(self._places) > places_before:
            self._places.popitem()
        return change.new(undeclared=travelling, **members)

    def _after_steps(
        self, old: Any, change: ModelChange, losses: Losses
    ) -> tuple[dict[str, Any], Undeclared]:
        """Run the steps, and return the members under their old names, and the undeclared keys."""
        values = {name: getattr(old, name) for name in members_of(change.old)}
        undeclared = old.undeclared
        for source, step in change.steps:
            result = self._run_step(step, source, old, values, losses)
            for name in members_of(source):
                values.pop(name, None)
            values |= {change.source_of(name): getattr(result, name) for name in members_of(type(result))}
            if source is change.old:
                undeclared = result.undeclared
        return values, undeclared

    def _carried(self, name: str, old: Any, change: ModelChange, values: Mapping[str, Any], at: str) -> Any:
        """Migrate a member that passes into the new record, as it was or as a step left it."""
        value = values[name]
        member = members_of(change.old).get(name)
        if member is None or change.starts_from_new or value is not getattr(old, name):
            return self.value(None, value, f"{at}/{name}")
        return self.value(member.wire, value, f"{at}/{name}")

    def _computed(
        self, name: str, old: Any, change: ModelChange, values: Mapping[str, Any], losses: Losses
    ) -> Any:
        """Compute a member, and record what is lost of the old one of its name and of those it replaces."""
        computation = change.computed[name]
        source = change.source_of(name)
        new = self._compute(computation, members_of(change.new)[name], old, losses.prefix)
        if source in members_of(change.old) and source in values and source not in change.replaced:
            account_for_member(members_of(change.old)[source], values[source], new, losses)
        for replaced in computation.replaces:
            before = values.get(replaced)
            if type(before) is tuple and type(new) is tuple and len(new) < len(before):
                account_for_items(f"/{replaced}", before, new, losses)
        return self.value(None, new, f"{losses.prefix}/{source}")

    def _text(self, wire: Wire, raw: Raw, at: str) -> Any:
        """Migrate JSON text. Text that no change reaches is returned unopened."""
        if not self._changes.reaches(wire):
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
            if form not in self._changes.by_model:
                return raw
        return self.value(wire, self._reader.value(wire, raw, at, whole=False), at)

    def _items(self, wire: ListOf, raw: Raw, at: str) -> Any:
        """Migrate the text of a list, item by item."""
        items = self._reader.value(wire, raw, at, whole=False)
        texts = self._shortcuts.items(wire.item, items)
        new_wire = self._changes.wire_after(wire.item)
        out = bytearray(b"[")
        # Each is written and read back at once: as text, a long list takes a fraction of the room.
        for index, text in enumerate(texts):
            new = text or self._open(wire.item, items[index], f"{at}/{index}")
            if index:
                out += b","
            out += new if type(new) is Raw else read_back_value(new_wire, new)
        out += b"]"
        return Raw(out)

    def _opened(self, old: Any, change: ModelChange, at: str) -> Any:
        """The same record, with those members read that a function or the account of losses looks at."""
        opened = {
            name: self._reader.value(member.wire, getattr(old, name), f"{at}/{name}", True, type(old), name)
            for name, member in members_of(type(old)).items()
            if name in change.opened and type(getattr(old, name)) is Raw
        }
        return replace(old, **opened) if opened else old

    def _run_step(
        self, step: Step, source: type[Record], old: Any, values: Mapping[str, Any], losses: Losses
    ) -> Record:
        if source is not type(old):  # the step of a base sees only the base's members
            old = source(**{name: values.get(name, getattr(old, name)) for name in members_of(source)})

        self._remember_places(old, members_of(source), losses.prefix)
        return _guarded(step, lambda: step.run(old, losses))  # type: ignore[no-any-return]

    def _compute(self, computation: Computation, member: Member, old: Any, at: str) -> Any:
        def run() -> Any:
            value = computation.function(*[getattr(old, name) for name in computation.arguments])
            if member.wire is Scalar.FLOAT:
                return to_f32(value)
            return tuple(value) if type(value) is list else value

        self._remember_places(old, computation.arguments, at)
        return _guarded(computation, run)

    def _remember_places(self, old: Record, names: Iterable[str], at: str) -> None:
        """Note where a function's inputs are, so that a loss in one is located there even if it moves."""
        for name in names:
            value = getattr(old, name)
            if self._changes.reaches(members_of(type(old))[name].wire) and value:
                self._places[id(value)] = (value, f"{at}/{name}")
                for index, item in enumerate(value if type(value) is tuple else ()):
                    self._places[id(item)] = (item, f"{at}/{name}/{index}")

    def _override_and_key(
        self, name: str, old: Any, change: ModelChange, members: Mapping[str, Any], losses: Losses
    ) -> dict[str, Any]:
        """The new members for one override: its value, and its key if it gets another field number."""
        source = change.source_of(name)
        if members.get(name) is not getattr(old, source):  # a function has replaced it
            return {}
        old_key = in_role(old, MemberRole.OVERRIDE_KEY)
        number, value = self._override(old_key, members[name], f"/{source}", losses)
        if number in (None, in_role(old_key, MemberRole.OVERRIDE_FIELD)):
            return {name: value}
        key_name = change.new.__roles__[MemberRole.OVERRIDE_KEY]
        key = members[key_name]
        return {name: value, key_name: replace(key, **{key.__roles__[MemberRole.OVERRIDE_FIELD]: number})}

    def _override(
        self, key: Any, override: Opaque | None, location: str, losses: Losses
    ) -> tuple[int | None, Opaque | None]:
        """Migrate an override, and return its new field number, or None to keep the old, and its value.

        One that the game ignores is carried as it is.
        """
        unchanged = (None, override)
        if override is None or key is None or self._hop is None:
            return unchanged
        number = in_role(key, MemberRole.OVERRIDE_FIELD)
        is_length = number == LENGTH_FIELD
        field = field_changes(self._hop).get(SPAN_FIELD if is_length else number)
        is_item = in_role(key, MemberRole.OVERRIDE_INDEX) >= 0
        if field is None or (is_item and not isinstance(field.old.wire, ListOf)):
            return unchanged
        wire = _LENGTH if is_length else _item_or_whole(field.old.wire, is_item)
        if field.new and not (field.by_function or field.heirs or self._changes.reaches(wire)):
            return (None if is_length else field.new.field), override
        at = losses.prefix + location
        raw = _fitting(wire, override, at)
        if raw is None:
            return unchanged
        if field.new is None or (is_length and field.new.wire is not Scalar.SPAN):
            losses.dropped(location, raw)  # the text stays, but the game ignores a retired number
            return unchanged
        walk = Walk(self._changes, self._ledger, self._origin, self._hop, self._shortcuts.for_json())
        if is_length:
            # A length is no member, so it is migrated as that of a span which starts at frame 1.
            span = walk._addressed(field, field.new, Raw(b"[1,%s]" % bytes(raw)), at, is_item)
            length = JsonReader().value(Scalar.SPAN, Raw(span), at, True).length
            return None, Opaque(b"%d" % length)
        return field.new.field, Opaque(walk._addressed(field, field.new, raw, at, is_item))

    def _addressed(self, field: FieldChange, new: Member, raw: Raw, at: str, is_item: bool) -> bytes:
        """Migrate the JSON of an override as the member that it replaces is migrated."""
        if field.heirs:
            self._check_heirs(field, new, raw, at, is_item)
        if field.by_function:
            value = self._through(field.owner, field.old, new, raw, at, is_item)
        else:
            value = self._text(_item_or_whole(field.old.wire, is_item), raw, at)
        return read_back_value(_item_or_whole(new.wire, is_item), value)

    def _check_heirs(self, field: FieldChange, new: Member, raw: Raw, at: str, is_item: bool) -> None:
        """Check that every kind of object gives one result, since an override does not name the kind."""
        trial = Walk(self._changes, LossLedger(), self._origin, self._hop)
        expected = json_writer.encode(trial._through(field.owner, field.old, new, raw, at, is_item))
        for heir in field.heirs:
            if json_writer.encode(trial._through(heir, field.old, new, raw, at, is_item)) != expected:
                raise FailedError(
                    Reason.STEP_FAILED,
                    f"{heir.__name__} migrates {field.old.name} in a way of its own, and the override "
                    f"at {at} does not say which kind of object it addresses",
                )

    def _through(
        self, model: type[Record], old: Member, new: Member, raw: Raw, at: str, is_item: bool
    ) -> Any:
        """Run the functions on an object that has this one member, and defaults for the others."""
        change = self._changes.by_model.get(model)
        computation = change.computed.get(new.name) if change else None
        if computation and set(computation.arguments) - {old.name}:
            raise FailedError(
                Reason.STEP_FAILED,
                f"{computation.name} needs more members than the override at {at} has, which is {old.name}",
            )
        value = self._reader.value(_item_or_whole(old.wire, is_item), raw, at, True)
        members: dict[str, Any] = {old.name: (value,) if is_item else value}
        holder = model(**members)
        result = getattr(self.record(holder, at) if change else holder, new.name)
        if not is_item:
            return result
        if type(result) is not tuple or len(result) != 1:
            raise FailedError(Reason.STEP_FAILED, f"the override of one item at {at} has no one new item")
        return result[0]


def _fitting(wire: Wire, override: Opaque, at: str) -> Raw | None:
    """An override's JSON, if the game applies it. It never applies null."""
    try:
        raw = Raw(json_text.strict_text(override.json))
        JsonChecker(override.json).value(wire, raw, at)
    except DamagedError:
        return None
    return None if raw == NULL else raw


def _item_or_whole(wire: Wire, is_item: bool) -> Wire:
    return wire.item if is_item and isinstance(wire, ListOf) else wire


def _guarded(function: MigrationFunction, run: Callable[[], Any]) -> Any:
    """Run one of a generation's functions, and turn its error into `step_failed`."""
    try:
        return run()
    except (PackageError, MemoryError):
        raise
    except Exception as error:
        message = f"step {function.name} raised {type(error).__name__}: {str(error)[:_LONGEST_MESSAGE]}"
        raise FailedError(Reason.STEP_FAILED, message) from error
