"""Taking a generation's changes to every value that they reach: the general way, for any input.

JSON that no change reaches is never opened, and so keeps its text.
"""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, TypeAlias

from msgspec import Raw
from msgspec.structs import replace

from levelshift.encoding.json.reader import NULL, JsonReader, ReadingLoss, choose_form
from levelshift.encoding.members import MemberRole
from levelshift.encoding.records import Record, Snapshot, members_holding_records, members_of
from levelshift.encoding.values import ABSENT, Item
from levelshift.encoding.wire import Child, Children, Family, ListOf, Wire, records_in
from levelshift.engine.accounting import (
    account,
    account_for_computed,
    account_for_inner_keys,
    account_for_keys,
    account_for_member,
    account_for_retired,
)
from levelshift.engine.calling import blaming, call
from levelshift.engine.changes import GenerationChanges, ModelChange, gains_a_key, in_shape
from levelshift.engine.conforming import conformed, conformed_record, null_in_dictionary
from levelshift.engine.fields import (
    list_of_overrides,
    not_item_by_item,
    vouches_for_whole_objects,
    whole_objects_question,
)
from levelshift.engine.functions import Computation, Step
from levelshift.engine.losses import Losses, LossLedger, LossOrigin, member_name, record_loss
from levelshift.engine.nesting import Surroundings, as_seen, read_member
from levelshift.engine.overrides import NextOverride, PlacementOverrides, overrides_in_a_new_value
from levelshift.engine.read_back import read_back_value
from levelshift.problems import FailedError, Reason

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


def walk_outside_a_document(changes: GenerationChanges) -> "Walk":
    """A walk for a value that no package has, such as a default. Its losses are thrown away."""
    return Walk(LossLedger(), LossOrigin("", -1, changes.number), Surroundings(changes))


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
        ledger: LossLedger,
        origin: LossOrigin,
        surroundings: Surroundings,
        shortcuts: Shortcuts = NO_SHORTCUTS,
    ) -> None:
        self._changes = surroundings.changes
        self._ledger = ledger
        self._origin = origin
        self._surroundings = surroundings
        self._shortcuts = shortcuts
        self._reader = loss_recording_reader(ledger, origin)
        self._places: dict[int, tuple[object, str]] = {}
        """By `id`, the values that a function was given, and their locations. Holding one keeps its id."""

    def value(self, wire: Wire | None, value: Any, at: str) -> Any:
        """Migrate any value. `wire` is its old type, or None for what a function made.

        Every record of an old class is migrated, wherever it is, and no function runs on one of a new class.
        """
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
        if not isinstance(value, Record):
            return value
        at = at if value.__tag__ is None else at + "/1"
        if type(value) in self._changes.retired:
            return self._retired(value, at)
        if type(value) in self._changes.by_model and not isinstance(value, Snapshot):
            return self._shortcuts.record(value) or self.record(value, at)
        return self._made_record(value, at)

    def record(self, old: Record, at: str, given: Mapping[str, Any] | None = None) -> Any:
        """Migrate a record, except for the members in `given`. `at` is the location of its members."""
        return self._record(old, self._losses_of(old, at), given or {})

    def snapshot(self, old: Snapshot, given: Mapping[str, Any]) -> tuple[Any, set[str]]:
        """Migrate a domain's value, of which an outer function has set the members in `given`.

        It also returns the locations that its functions have accounted for, since some are in nested domains.
        """
        losses = self._losses_of(old, "")
        change = self._changes.of(type(old))
        for name in given.keys() & change.sources:
            read_member(old, change.sources[name], "", self._reader)  # for the losses of reading it
        made = {name: self._made(change, name, value, f"/{name}") for name, value in given.items()}
        new = replace(old, **made) if change.new is change.old else self._record(old, losses, made)
        return new, losses.accounted

    def computed(self, change: ModelChange, name: str, old: Record, at: str) -> Any:
        """Compute one member alone. `old` needs only the members that its computation asks for."""
        return self._computed(old, change, {name: change.computed[name]}, self._losses_of(old, at))[name]

    def _losses_of(self, old: Record, at: str) -> Losses:
        return Losses(self._ledger, self._origin, self._changes, type(old), at)

    # One record.

    def _record(self, old: Record, losses: Losses, given: Mapping[str, Any]) -> Any:
        change = self._changes.of(type(old))
        places_before = len(self._places)
        old = self._opened(old, change.opened, losses.prefix)
        if change.step:
            members, undeclared = self._by_step(old, change, change.step, given, losses)
        else:
            members, undeclared = self._by_member(old, change, given, losses), old.undeclared
        if undeclared:
            # The game never saw an undeclared key, so it must not become a member now.
            account_for_keys((pair for pair in undeclared if pair[0] in members_of(change.new)), losses)
            undeclared = tuple(pair for pair in undeclared if pair[0] not in members_of(change.new))
        self._forget_places(places_before)
        return change.new(undeclared=undeclared, **members, **given)

    def _by_member(
        self, old: Record, change: ModelChange, given: Mapping[str, Any], losses: Losses
    ) -> dict[str, Any]:
        """Carry and compute the new members, and account for those that are gone. A default is left out."""
        members = {}
        for name, source in change.carried.items():
            if name not in given:
                members[name] = self._carried(old, change, name, source, losses)
        if change.computed:
            computed = {name: each for name, each in change.computed.items() if name not in given}
            members |= self._computed(old, change, computed, losses)
        for name in change.gone:
            account_for_member(members_of(change.old)[name], getattr(old, name), ABSENT, losses)
        return members

    def _carried(self, old: Record, change: ModelChange, name: str, source: str, losses: Losses) -> Any:
        wire = members_of(change.old)[source].wire
        value = getattr(old, source)
        if source == list_of_overrides(change.old) and self._changes.reaches(wire):
            value = self._with_new_overrides(old, source, losses)
        value = self.value(wire, value, f"{losses.prefix}/{source}")
        if source in change.newly_keyed:
            return conformed(members_of(change.new)[name].wire, value, f"{change.new.__name__}.{name}")
        return value

    def _computed(
        self, old: Record, change: ModelChange, computations: Mapping[str, Computation], losses: Losses
    ) -> dict[str, Any]:
        members = {}
        results = {}
        for name, computation in computations.items():
            if computation.item_member:
                members[name] = self._computed_items(old, change, computation, losses)
            else:
                self._remember_places(old, computation.members, losses.prefix)
                results[name] = call(computation, old, losses, self._surroundings)
        for name, result in results.items():
            members[name] = self._made(
                change, name, result, f"{losses.prefix}/{change.sources.get(name, name)}"
            )
        if results:
            with blaming(computations[next(iter(results))]):
                account_for_computed(old, change, results, losses)
        return members

    def _computed_items(
        self, old: Record, change: ModelChange, computation: Computation, losses: Losses
    ) -> Any:
        """Migrate a list, each of whose items has one member from its owner's function."""
        source = change.sources[computation.member]
        old_name = str(computation.item_member)
        items = getattr(old, source)
        if not items:
            return items
        migrated: list[Any] = []
        for index, item in enumerate(items):
            if item is None:
                migrated.append(None)
                continue
            if type(item) not in records_in(members_of(change.old)[source].wire):
                message = f"{computation.name} needs old items, and a function has put others into {source}"
                raise FailedError(Reason.STEP_FAILED, message)
            place = f"/{source}/{index}{'' if item.__tag__ is None else '/1'}"
            result = call(computation, old, losses, self._surroundings, read_member(item, old_name, ""))
            account_for_inner_keys({f"{place}/{old_name}": getattr(item, old_name)}, [result], losses)
            item_change = self._changes.of(type(item))
            name = str(item_change.carrier_of(old_name))
            made = self._made(item_change, name, result, f"{losses.prefix}{place}/{old_name}")
            migrated.append(self.record(item, losses.prefix + place, {name: made}))
        return conformed(members_of(change.new)[computation.member].wire, migrated, computation.member)

    def _by_step(
        self, old: Record, change: ModelChange, step: Step, given: Mapping[str, Any], losses: Losses
    ) -> tuple[dict[str, Any], Any]:
        """Run a step, and return the new members and the undeclared keys."""
        self._remember_places(old, members_of(change.old), losses.prefix)
        result = call(step, old, losses, self._surroundings, old)
        with blaming(step):
            if type(result) not in (change.new, step.model):
                raise TypeError(f"it returned {type(result).__name__}, and not the new {change.new.__name__}")
            result = in_shape(result, change.new, self._changes.number)
            account(old, result, losses)
            account_for_inner_keys({"": old}, [result], losses, successor=result)
        fitting = _fitting_sources(change, self._changes)
        members = {}
        for name in members_of(change.new):
            value = getattr(result, name)
            if name in fitting and value is getattr(old, fitting[name]):
                members[name] = self._carried(old, change, name, fitting[name], losses)
            else:
                members[name] = self._made(
                    change, name, value, f"{losses.prefix}/{change.sources.get(name, name)}"
                )
        return {name: value for name, value in members.items() if name not in given}, result.undeclared

    def _retired(self, old: Record, at: str) -> Any:
        """Migrate a value whose form leaves its family. `at` is the location of its members."""
        retirement = self._changes.retired[type(old)]
        old = self._opened(old, members_of(type(old)).keys(), at)
        losses = self._losses_of(old, at)
        places_before = len(self._places)
        self._remember_places(old, members_of(type(old)), at)
        new = call(retirement, old, losses, self._surroundings, old)
        with blaming(retirement):
            is_named = type(new).__name__ in [form.__name__ for form in retirement.successors]
            if not (is_named or (new is None and retirement.may_give_null)):
                raise TypeError(f"it returned {type(new).__name__}, which its annotation does not name")
            account_for_retired(old, new, losses)
        new = self.value(None, new, at.removesuffix("/1"))
        self._forget_places(places_before)
        return new and conformed_record(new)

    def _opened(self, old: Record, names: Iterable[str], at: str) -> Record:
        """The same record, with these members read."""
        opened = {}
        for name, member in members_of(type(old)).items() if names else ():
            if name in names:
                value = read_member(old, name, at, self._reader)
                is_slot = isinstance(member.wire, Child | Children)
                opened[name] = as_seen(value, self._changes) if is_slot else value
        return replace(old, **opened) if opened else old

    # What a function has made.

    def _made(self, change: ModelChange, name: str, value: object, at: str) -> Any:
        """Finish what a function gave for a new member: migrate the old values in it, and conform it."""
        member = members_of(change.new)[name]
        is_of_a_prefab = MemberRole.TEMPLATE_ROOT in change.new.__roles__
        has_objects = member.role in (MemberRole.OBJECTS, MemberRole.TEMPLATE_ROOT)
        if is_of_a_prefab and has_objects and not vouches_for_whole_objects(self._changes):
            question = whole_objects_question(f"the function that sets {change.new.__name__}.{name}")
            raise FailedError(Reason.STEP_FAILED, question)
        return conformed(member.wire, self.value(None, value, at), f"{change.new.__name__}.{name}")

    def _made_record(self, record: Record, at: str) -> Any:
        """Migrate the old values inside a record of a new class. An old snapshot is left to its own walk."""
        model = type(record)
        if not self._changes.is_new(model):
            if self._changes.is_stale(model) and not isinstance(record, Snapshot):
                right_name = self._changes.old_name_of(model)
                message = (
                    f"a function has made a {model.__name__} of an earlier generation; write {right_name}"
                )
                raise FailedError(Reason.STEP_FAILED, message)
            return record
        try:
            record = in_shape(record, self._changes.after[model.__name__], self._changes.number)
        except ValueError as error:
            raise FailedError(Reason.STEP_FAILED, str(error)) from None
        if (overrides := list_of_overrides(model)) and getattr(record, overrides):
            raise overrides_in_a_new_value(model)
        names = members_holding_records(type(record))
        return replace(
            record, **{name: self.value(None, getattr(record, name), f"{at}/{name}") for name in names}
        )

    def _remember_places(self, old: Record, names: Iterable[str], at: str) -> None:
        """Note where a function's inputs are, so that a loss in one is located there even if it moves."""
        for name in names:
            value = getattr(old, name)
            if self._changes.reaches(members_of(type(old))[name].wire) and value:
                self._places.setdefault(id(value), (value, f"{at}/{name}"))
                for index, item in enumerate(value if type(value) is tuple else ()):
                    self._places.setdefault(id(item), (item, f"{at}/{name}/{index}"))

    def _forget_places(self, count: int) -> None:
        """Keep only the first, once the record that needed the others is migrated."""
        while len(self._places) > count:
            self._places.popitem()

    # Prefab overrides.

    def _with_new_overrides(self, placement: Record, name: str, losses: Losses) -> Any:
        """A placement's overrides with their new addresses and JSON, but still in their old class."""
        rules = self._changes.override_rules
        asked_for = {member for rule in rules if rule.function for member in rule.function.members}
        placement = self._opened(placement, {name, *asked_for}, losses.prefix)
        if type(getattr(placement, name)) not in (tuple, list):
            return getattr(placement, name)
        overrides = PlacementOverrides(placement, name, losses)
        in_json = Walk(self._ledger, self._origin, self._surroundings, self._shortcuts.for_json())
        migrated = [
            replace(each.override, value=in_json._override_text(each, losses.prefix + each.override.location))
            for each in overrides.successors(self._reader, self._surroundings)
        ]
        return overrides.items_with(migrated)

    def _override_text(self, pending: NextOverride, at: str) -> Raw | bytes | None:
        """An override's new JSON, its old `Raw` if nothing in it changes, or None if it becomes null."""
        plan, value, index = pending.plan, pending.override.value, pending.override.index
        what = f"override of field {pending.override.field}"
        if plan is None:
            value = conformed(pending.wire, self.value(None, value, at), what)
        else:
            old_wire = plan.old.wire_at(index)
            assert old_wire is not None
            if plan.change and plan.computation:
                old = self._reader.value(old_wire, value, at, whole=True)
                value = self._computed_override(plan.change, plan.computation, old, index >= 0, at)
            elif gains_a_key(old_wire, pending.wire):
                old = self._reader.value(old_wire, value, at, whole=True)
                value = conformed(pending.wire, self.value(old_wire, old, at), what)
            elif self._changes.reaches(old_wire):
                value = self.value(old_wire, value, at)
            else:
                return Raw(value)
        return None if value is None or value is ABSENT else read_back_value(pending.wire, value)

    def _computed_override(
        self, change: ModelChange, computation: Computation, value: object, is_item: bool, at: str
    ) -> Any:
        """Compute an override's value as its member is. One item is computed as a list that has only that."""
        (source,) = change.arguments_of(computation)
        # A loss is in the override, which stands for the member or the item.
        origin = replace(self._origin, relocated=(f"{at}/{source}{'/0' if is_item else ''}", at))
        walk = Walk(self._ledger, origin, self._surroundings, self._shortcuts)
        holder: Any = change.old
        new = walk.computed(
            change, computation.member, holder(**{source: (value,) if is_item else value}), at
        )
        if is_item and len(new or ()) != 1:
            raise FailedError(Reason.STEP_FAILED, not_item_by_item(computation, change))
        return new[0] if is_item else new

    # JSON that is still text.

    def _text(self, wire: Wire, raw: Raw, at: str) -> Any:
        """Migrate JSON text. Text that no change reaches is returned unopened."""
        if not self._changes.reaches(wire) or (raw == _EMPTY_LIST and isinstance(wire, ListOf)):
            return raw
        return self._shortcuts.text(wire, raw) or self._open(wire, raw, at)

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


@cache
def _fitting_sources(change: ModelChange, changes: GenerationChanges) -> dict[str, str]:
    """The source of each new member that can hold any value of that source."""
    old, new = members_of(change.old), members_of(change.new)
    return {
        name: source
        for name, source in change.sources.items()
        if changes.fits(old[source].wire, new[name].wire)
    }
