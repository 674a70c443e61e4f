"""Sorting out one placement's overrides: which stay, which are dropped, and which a function gets.

No template is read. The walk migrates the values, and `fields` has the plan for each field number.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from msgspec import Raw, Struct
from msgspec.structs import replace

from levelshift.encoding.json.reader import NULL, JsonReader
from levelshift.encoding.json.repair import lone_surrogates, strict_text
from levelshift.encoding.json.strict import JsonChecker
from levelshift.encoding.members import MemberRole
from levelshift.encoding.records import Record, in_role, members_of, override_member
from levelshift.encoding.values import Item, Opaque
from levelshift.encoding.wire import Wire, records_in
from levelshift.engine.accounting import account_for_inner_keys, account_for_lists
from levelshift.engine.calling import blaming, call
from levelshift.engine.fields import AddressedMember, FieldPlan, override_plan
from levelshift.engine.functions import Function
from levelshift.engine.losses import Losses
from levelshift.engine.nesting import Surroundings
from levelshift.problems import DamagedError, FailedError, Reason

_ADDRESS = (MemberRole.OVERRIDE_OBJECT, MemberRole.OVERRIDE_FIELD, MemberRole.OVERRIDE_INDEX)


class PrefabOverride(Struct, frozen=True):
    """One override, as a generation's function gets it and returns it."""

    object: Any
    """The id of the object in the template."""
    field: int
    index: int
    """Of one item of a list, or negative for the whole member."""
    value: Any
    location: str = ""
    """Where the placement had it. One that a function makes of it takes that place."""

    def replace(self, **changes: Any) -> "PrefabOverride":
        """A copy with another `value`, `field`, `index` or `object`."""
        return replace(self, **changes)

    @property
    def address(self) -> tuple[Any, int, int]:
        return self.object, self.field, self.index


class NextOverride(Struct, frozen=True):
    """An override that is to be written, with a value that the walk has yet to migrate."""

    override: PrefabOverride
    wire: Wire
    """The new type of its value."""
    plan: FieldPlan | None = None
    """If the value is the old JSON, the plan by which it follows its member. None if a function gave it."""


class PlacementOverrides:
    """The overrides in the member `name` of one placement, which is read whole."""

    def __init__(self, placement: Record, name: str, losses: Losses) -> None:
        self._placement = placement
        self._name = name
        self._losses = losses
        self._plan = override_plan(losses.changes)
        (self._model,) = records_in(members_of(type(placement))[name].wire)
        self._value_member = str(override_member(self._model))
        self._items = {f"/{name}/{n}/{self._value_member}": x for n, x in enumerate(getattr(placement, name))}
        """As the list has them, by the locations of their values."""
        self._stored = {at: stored for at, item in self._items.items() if (stored := self._read(item, at))}
        self._ignored: list[PrefabOverride] = []
        """Those that the game has not applied."""

    def _read(self, item: Any, location: str) -> PrefabOverride | None:
        """An item with its value as an `Opaque`. None if it has no address."""
        record = item.value if type(item) is Item else item
        if record is not None and type(record) is not self._model:
            raise overrides_in_a_new_value(type(record))
        key = in_role(record, MemberRole.OVERRIDE_KEY)
        if key is None:
            return None
        # The game finds the object by the dictionary's key, and the member by the override's own.
        target = in_role(item.key if type(item) is Item else key, MemberRole.OVERRIDE_OBJECT)
        field, index = (in_role(key, role) for role in _ADDRESS[1:])
        return PrefabOverride(target, field, index, getattr(record, self._value_member), location)

    def successors(self, reader: JsonReader, surroundings: Surroundings) -> Iterator[NextOverride]:
        """What becomes of those that the game has applied. It records the dropped ones as losses."""
        last = {override.address: override for override in self._stored.values()}
        by_function: dict[Function, list[PrefabOverride]] = {}
        for override in self._stored.values():
            plan = self._plan.by_field.get(override.field)
            text = _text_for(override, plan.old if plan else None)
            if plan is None or text is None:
                self._ignored.append(override)
                continue
            # Of two with one address the game applies the last. The first must not come out from behind it.
            is_shadowed = last[override.address] is not override
            if plan.new and not (is_shadowed and plan.new.number != override.field):
                self._note_lone_surrogates(override, plan)
                wire = plan.new.wire_at(override.index)
                assert wire is not None
                yield NextOverride(replace(override, field=plan.new.number, value=text), wire, plan)
            elif plan.function and not is_shadowed:
                self._note_lone_surrogates(override, plan)
                wire = plan.old.wire_at(override.index)
                assert wire is not None
                value = reader.value(wire, text, self._losses.prefix + override.location, whole=True)
                by_function.setdefault(plan.function, []).append(replace(override, value=value))
            else:
                self._lose(override)
        for function, overrides in by_function.items():
            yield from self._from_function(function, overrides, surroundings)

    def _from_function(
        self, function: Function, given: list[PrefabOverride], surroundings: Surroundings
    ) -> Iterator[NextOverride]:
        result = call(function, self._placement, self._losses, surroundings, tuple(given))
        with blaming(function):  # it may be a generator, which runs only now
            made = [NextOverride(override, self._new_wire_of(override)) for override in result]
            addresses = Counter(each.override.address for each in made)
            for _, field, _ in (address for address, count in addresses.items() if count > 1):
                raise ValueError(
                    f"it gave one object two overrides of field {field}; it can get several that lead there, "
                    "such as a list and one of its items, and must make one of them"
                )
        values = defaultdict(list)
        for each in (each.override for each in made):
            values[each.location].append(each.value if each.index < 0 else [each.value])
        for override in given:
            if override.location in values:
                account_for_lists(
                    {override.location: override.value}, values[override.location], self._losses
                )
            elif not self._losses.accounts_for(override.location):
                self._lose(self._stored[override.location])
        olds = {override.location: override.value for override in given}
        account_for_inner_keys(olds, [each.override.value for each in made], self._losses)
        yield from made

    def _new_wire_of(self, override: PrefabOverride) -> Wire:
        if type(override) is not PrefabOverride:
            raise TypeError(f"it must return overrides, and gave {type(override).__name__}")
        field = self._plan.fields_after.get(override.field)
        wire = field.wire_at(override.index) if field else None
        if wire is None:
            raise TypeError(f"no new member has the field {override.field} and the index {override.index}")
        return wire

    def items_with(self, migrated: Sequence[PrefabOverride]) -> tuple[Any, ...]:
        """The list, still of the old class, in which these overrides stand in for those that were applied.

        One that the game ignored stays, unless the game would begin to apply it, or it would hide another.
        """
        for override in migrated:
            if override.value is None and override.location in self._stored:  # the game applies no null
                self._lose(self._stored[override.location])
        migrated = [each for each in migrated if each.value is not None]
        staying = {each.address for each in migrated if self._keeps_its_address(each)}
        moved = [each.address for each in migrated if not self._keeps_its_address(each)]
        taken = set(moved)
        for _, field, _ in (
            address for address, count in Counter(moved).items() if count + (address in staying) > 1
        ):
            message = (
                f"one object gets two overrides of field {field}; name all that lead there in one function"
            )
            raise FailedError(Reason.STEP_FAILED, message)
        places: dict[str, list[Any]] = {
            at: [] if at in self._stored else [x] for at, x in self._items.items()
        }
        for override in self._ignored:
            if override.address in taken or _text_for(override, self._plan.fields_after.get(override.field)):
                self._lose(override)
            else:
                places[override.location].append(self._items[override.location])
        for override in migrated:
            places.setdefault(override.location, []).append(self._item_for(override))
        return tuple(item for items in places.values() for item in items)

    def _keeps_its_address(self, override: PrefabOverride) -> bool:
        stored = self._stored.get(override.location)
        return stored is not None and stored.address == override.address

    def _item_for(self, override: PrefabOverride) -> Any:
        stored = self._stored.get(override.location)
        item = self._items[stored.location] if stored else self._model()
        record = item.value if type(item) is Item else item
        value = override.value
        # The text that a blob had stays, down to its white space, unless the walk has made another.
        members = {self._value_member: stored.value if stored and type(value) is Raw else Opaque(value)}
        if self._keeps_its_address(override):
            record = replace(record, **members)
            return Item(item.key, record) if type(item) is Item else record
        key = in_role(record, MemberRole.OVERRIDE_KEY)
        address = dict(zip((key.__roles__[role] for role in _ADDRESS), override.address, strict=True))
        return replace(
            record, **members, **{record.__roles__[MemberRole.OVERRIDE_KEY]: replace(key, **address)}
        )

    def _lose(self, stored: PrefabOverride) -> None:
        if stored.value and stored.value.json != b"null":
            self._losses.dropped(stored.location, stored.value)

    def _note_lone_surrogates(self, stored: PrefabOverride, plan: FieldPlan) -> None:
        """Record what reading a value has replaced. In a JSON document that was done for the whole."""
        is_rewritten = plan.function or plan.computation or self._losses.changes.reaches(plan.old.wire)
        pairs: Iterable[Any] = lone_surrogates(stored.value.json) if is_rewritten else ()
        for old, new in pairs:
            self._losses.substituted(stored.location, old, new)


def _text_for(stored: PrefabOverride, field: AddressedMember | None) -> Raw | None:
    """An override's JSON, if the game can make of it a value for this field. It never applies null."""
    wire = field.wire_at(stored.index) if field else None
    if wire is None or stored.value is None:
        return None
    try:
        raw = Raw(strict_text(stored.value.json))
        JsonChecker(bytes(raw)).value(wire, raw, "")
    except DamagedError:
        return None
    return None if raw == NULL else raw


def overrides_in_a_new_value(model: type[Record]) -> FailedError:
    """The problem of a function's result whose overrides would never be migrated."""
    return FailedError(
        Reason.STEP_FAILED,
        f"a function has made a new {model.__name__}, and so its overrides would keep their old JSON; "
        "leave the value in its old class, and say what becomes of overrides with @migrates_overrides",
    )
