"""Gathering the ids and references of one envelope after another into an inventory."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Raw, Struct

from levelshift.encoding import Codec
from levelshift.encoding.json.at_once import Payload
from levelshift.encoding.json.reader import NULL, JsonReader
from levelshift.encoding.json.repair import strict_text
from levelshift.encoding.json.scalars import canonical_guid
from levelshift.encoding.json.strict import JsonChecker
from levelshift.encoding.json.text import split_array
from levelshift.encoding.members import Member, MemberRole
from levelshift.encoding.records import (
    Record,
    children_of,
    fields_in,
    in_role,
    members_of,
    override_member,
    per_record,
)
from levelshift.encoding.values import ZERO_GUID, Envelope, Opaque
from levelshift.encoding.wire import MAX_ITEMS, ListOf, Scalar, records_in
from levelshift.engine.ids.inventory import FatalValue, Inventory, Placement, RepeatedKey, Scope
from levelshift.engine.ids.marks import (
    COUNTERS,
    OBJECT,
    PREFABS,
    SPACE_OF_ID,
    SPACE_OF_REFERENCE,
    Id,
    holds_ids,
    is_built_in,
    key_of,
    marked_members,
)
from levelshift.engine.ids.reading import marked_items, marked_value, model_and_members
from levelshift.engine.target import Target
from levelshift.problems import DamagedError

_READER = JsonReader()
_NULL_TRACK = "is null, on which the game's importer fails when it places the prefab"


def gather(
    inventory: Inventory,
    payload: Payload,
    envelope: Envelope | None = None,
    checker: JsonChecker | None = None,
) -> None:
    """Add one envelope's value to the inventory. It may be a record, and may have members as text.

    A document that was read at once has no `envelope`. A `checker` checks the lists that `object_lists`
    names, as they are read.
    """
    _, snapshot, _ = payload
    if marked_members(snapshot) or _needed_members(snapshot):
        _EnvelopeReader(inventory, payload, envelope).read(checker)


def envelopes_in(
    envelope: Envelope, location: str, codec: Codec, target: Target
) -> Iterator[tuple[str, Envelope]]:
    """An envelope and all those inside it, each with its location. The census must have found no problem."""
    yield location, envelope
    snapshot = target.snapshot_for(envelope)
    for place, child in codec.nested(envelope, snapshot) if children_of(snapshot) else ():
        assert isinstance(child, Envelope)
        yield from envelopes_in(child, location + place, codec, target)


@per_record
def object_lists(snapshot: type[Record]) -> tuple[str, ...]:
    """The name of a snapshot's list of objects, if it has one."""
    members = marked_members(snapshot).values()
    return tuple(m.name for m in members if m.role is MemberRole.OBJECTS and isinstance(m.wire, ListOf))


@per_record
def never_null(model: type[Record]) -> tuple[str, ...]:
    """The members in which a null can be damage: an object's tracks, and those that are marked so."""
    marked = tuple(name for name, m in members_of(model).items() if m.role is MemberRole.NEVER_NULL)
    return marked + (_groups_of(model).tracks if MemberRole.OBJECT_ID in model.__roles__ else ())


@per_record
def _needed_members(snapshot: type[Record]) -> tuple[Member, ...]:
    """The members of a snapshot that must be there."""
    members = members_of(snapshot).values()
    return tuple(member for member in members if member.is_section or member.role is MemberRole.NEVER_NULL)


def as_id(value: object) -> Id:
    """An id as the game reads it. The quick decoder leaves a guid as it was spelt."""
    if isinstance(value, str):
        return canonical_guid(str(value)) or ZERO_GUID
    return value if isinstance(value, int) else 0


class _MemberGroups(Struct, frozen=True):
    """A model's marked members, sorted by what the inventory does with them."""

    roles: dict[MemberRole, str]
    references: tuple[tuple[str, MemberRole], ...]
    others: tuple[Member, ...]
    """Ids, counters, and the members that lead to further records."""
    tracks: tuple[str, ...]
    """The lists of keyframes, if the model is an object."""


@per_record
def _groups_of(model: type[Record]) -> _MemberGroups:
    marked = marked_members(model)
    roles = {m.role: name for name, m in members_of(model).items() if m.role and name in marked}
    references = [
        (name, member.role)
        for name, member in marked.items()
        if member.role and member.role in SPACE_OF_REFERENCE and holds_ids(member)
    ]
    of_a_placement = (MemberRole.COPIES, MemberRole.OVERRIDES)
    others = [
        member
        for member in marked.values()
        if member.role in (*SPACE_OF_ID, *COUNTERS)
        or (records_in(member.wire) and member.role not in of_a_placement)
    ]
    tracks = [
        name
        for name, member in members_of(model).items()
        if isinstance(member.wire, ListOf) and records_in(member.wire) and member.role not in of_a_placement
    ]
    if MemberRole.OBJECT_NAME in model.__roles__:
        roles[MemberRole.OBJECT_NAME] = model.__roles__[MemberRole.OBJECT_NAME]
    return _MemberGroups(roles, tuple(references), tuple(others), tuple(tracks))


class _EnvelopeReader:
    """Adds one envelope's ids and references to an inventory."""

    def __init__(self, inventory: Inventory, payload: Payload, envelope: Envelope | None) -> None:
        self._inventory = inventory
        self._location, self._snapshot, self._value = payload
        self._is_blob = envelope is not None and envelope.binary
        self._keys = envelope.members or {} if envelope and not envelope.binary else None
        """Those of its JSON, unless it is sure to have all that it needs."""
        self._built_in_ids = inventory.registry.built_in_ids_at(self._snapshot.__generation__)
        self._references: defaultdict[tuple[MemberRole, Any], int] = defaultdict(int)
        """By role and by the value as it was read."""
        self._counters = inventory.counters

    def read(self, checker: JsonChecker | None) -> None:
        snapshot = self._snapshot
        for member in _needed_members(snapshot):
            self._check_presence(member)
        is_template = PREFABS.id in snapshot.__roles__
        if is_template:
            self._counters = {}
        scope = Scope(self._built_in_ids.get(OBJECT))
        for name, member in marked_members(snapshot).items():
            value = getattr(self._value, name)
            if name in object_lists(snapshot):
                assert isinstance(member.wire, ListOf)
                self._inventory.scopes.append(scope)
                items = marked_items(member.wire, value, f"/{name}", checker)
                self._objects(scope, items, f"/{name}", is_template)
                continue
            if value == ():
                continue
            value = marked_value(member.wire, value, f"/{name}")
            self._member(member, value, f"/{name}")
            if member.role is PREFABS.id:
                scope.prefab = as_id(value)
            elif member.role is MemberRole.TEMPLATE_ROOT:
                scope.name = in_role(model_and_members(value)[1], MemberRole.OBJECT_NAME)
        if is_template:
            scope.counter = self._counters.get(MemberRole.OBJECT_COUNTER)
        for (role, value), count in self._references.items() if self._inventory.with_references else ():
            space = SPACE_OF_REFERENCE[role]
            for named in map(as_id, value if type(value) is tuple else (value,)):
                if not is_built_in(named, space.noun, self._built_in_ids.get(space.noun)):
                    self._inventory.references[space, named] += count

    def _check_presence(self, member: Member) -> None:
        """Note a snapshot's member that must be there, and is null or missing."""
        value = getattr(self._value, member.name)
        is_null = value is None or (type(value) is Raw and value == NULL)
        if member.role is MemberRole.NEVER_NULL and is_null:
            self._damaged("is null, but the game's importer needs a list", f"/{member.name}")
        if member.is_section:
            is_missing = self._keys is not None and member.name not in self._keys
            if is_null or is_missing:
                self._inventory.missing_sections.append(f"{self._location}/{member.name}")

    def _damaged(self, detail: str, pointer: str) -> None:
        if self._inventory.with_references or not self._inventory.damage:
            self._inventory.damage.append(FatalValue(detail, self._location, pointer))

    def _member(self, member: Member, value: object, at: str) -> None:
        """Take in one marked member."""
        role = member.role
        if role and holds_ids(member):
            if role in SPACE_OF_REFERENCE:
                self._references[role, value] += 1
            elif role in SPACE_OF_ID:
                self._inventory.ids[role].append(as_id(value))
            elif role in COUNTERS:
                self._counters[role] = as_id(value)
        else:
            self._record(value, at)
            if key_of(member) and type(value) is tuple:
                self._check_keys(member, value, at)

    def _record(self, value: object, at: str) -> None:
        if type(value) is tuple:
            for index, item in enumerate(value):
                self._record(item, f"{at}/{index}")
            return
        model, record = model_and_members(value)
        if model:
            inside = at if model.__tag__ is None else at + "/1"
            for name, member in marked_members(model).items():
                self._member(member, getattr(record, name), f"{inside}/{name}")

    def _check_keys(self, member: Member, items: tuple[Any, ...], at: str) -> None:
        """Note the repeated keys of a dictionary. Those that are ids are compared with their whole space."""
        name = key_of(member)
        seen = set()
        for index, (model, record) in enumerate(map(model_and_members, items)):
            if model is None or name is None or members_of(model)[name].role in SPACE_OF_ID:
                continue
            wire = members_of(model)[name].wire
            if records_in(wire):  # an override's address, which is compared with its placement
                continue
            key = getattr(record, name)
            if type(key) is Raw:
                key = _READER.value(wire, key, f"{at}/{index}/{name}", whole=True)
            if wire is Scalar.GUID:
                key = as_id(key)
            if key in seen:
                self._repeated(at, str(key))
            seen.add(key)

    def _repeated(self, at: str, key: str) -> None:
        self._inventory.repeated_keys.append(RepeatedKey(self._location + at, key))

    def _objects(self, scope: Scope, items: Iterator[Any], at: str, is_template: bool) -> None:
        """Take in a scope's objects. This loop is most of the work, so it calls little for the usual one."""
        references = self._references
        objects = scope.objects
        last_model = None
        for position, item in enumerate(items):
            model, record = model_and_members(item)
            if model is None:
                continue
            if model is not last_model:
                last_model = model
                groups = _groups_of(model)
                reference_keys = groups.references if self._inventory.with_references else ()
                id_key = groups.roles.get(MemberRole.OBJECT_ID)
                parent_key = groups.roles.get(MemberRole.PARENT)
                name_key = groups.roles.get(MemberRole.OBJECT_NAME)
                is_placement = PREFABS.reference in groups.roles and MemberRole.COPIES in groups.roles
            for name, role in reference_keys:
                references[role, getattr(record, name)] += 1
            for member in groups.others:
                self._member(member, getattr(record, member.name), f"{at}/{position}/1/{member.name}")
            if id_key is None:
                continue
            own = getattr(record, id_key)
            if type(own) is not int:
                own = as_id(own)
            is_repeated = own in objects
            if is_repeated:
                scope.repeated.append(own)
                for table in (scope.parents, scope.placements, scope.null_tracks):
                    table.pop(own, None)
            objects[own] = None
            parent = getattr(record, parent_key) if parent_key else 0
            if parent:
                scope.parents[own] = as_id(parent)
            if name_key and (parent or is_placement or is_repeated):
                scope.names[own] = getattr(record, name_key)
            if is_placement:
                scope.placements[own] = self._placement(record, groups, f"{at}/{position}/1")
            for pointer in _null_tracks(record, groups.tracks) if is_template else ():
                damage = FatalValue(_NULL_TRACK, self._location, f"{at}/{position}/1{pointer}")
                scope.null_tracks.setdefault(own, []).append(damage)

    def _placement(self, record: object, groups: _MemberGroups, at: str) -> Placement:
        placement = Placement(as_id(getattr(record, groups.roles[PREFABS.reference])), {}, [], {})
        pairs = groups.roles[MemberRole.COPIES]
        for index, item in enumerate(getattr(record, pairs) or ()):
            model, pair = model_and_members(item)
            if model is None:
                self._damaged("is null, but the game expects a pair of ids", f"{at}/{pairs}/{index}")
                continue
            original = as_id(in_role(pair, MemberRole.ORIGINAL_ID))
            if original in placement.copies:
                self._repeated(f"{at}/{pairs}", str(original))
            placement.copies[original] = as_id(in_role(pair, MemberRole.COPY_ID))
        if overrides := groups.roles.get(MemberRole.OVERRIDES):
            self._overrides(placement, getattr(record, overrides) or (), f"{at}/{overrides}")
        return placement

    def _overrides(self, placement: Placement, items: tuple[Any, ...], at: str) -> None:
        addresses = set()
        for index, item in enumerate(items):
            model, override = model_and_members(item)
            if model is None or (name := override_member(model)) is None:
                continue
            key = model_and_members(in_role(override, MemberRole.OVERRIDE_KEY))[1]
            original = as_id(in_role(key, MemberRole.OVERRIDE_OBJECT))
            field = in_role(key, MemberRole.OVERRIDE_FIELD)
            item_index = in_role(key, MemberRole.OVERRIDE_INDEX) or 0
            if (original, field, item_index) in addresses:
                self._repeated(at, f"({original}, {field}, {item_index})")
            addresses.add((original, field, item_index))
            placement.overridden.append(original)
            text = self._override_text(getattr(override, name), f"{at}/{index}/{name}")
            _, member = fields_in(self._snapshot).get(field, (None, None))
            if text is not None and member:
                self._overriding_value(placement, original, member, item_index >= 0, text)

    def _override_text(self, value: object, at: str) -> Raw | None:
        """An override's JSON, unless it is null. A blob has it as a string, which may hold anything."""
        # The strict types have decoded it, and only its member says what it means.
        text = value.json if isinstance(value, Opaque) else msgspec.json.encode(value)
        if text and self._is_blob:
            try:
                text = strict_text(text)
            except DamagedError:
                self._damaged("is an override whose text is not JSON", at)
                return None
        return None if text in (b"", b"null") else Raw(text)

    def _overriding_value(
        self, placement: Placement, original: Id, member: Member, is_item: bool, text: Raw
    ) -> None:
        """Take in the references in an override. The game does not apply one that does not fit its member."""
        wire = member.wire
        if not (holds_ids(member) or any(map(marked_members, records_in(wire)))):
            return
        if is_item and not isinstance(wire, ListOf):
            return
        try:
            value = marked_value(wire.item if is_item and isinstance(wire, ListOf) else wire, text, "")
        except DamagedError:
            return
        if member.role is MemberRole.PARENT:
            placement.parents[original] = as_id(value)
        else:
            self._member(member, (value,) if is_item else value, "")


def _null_tracks(record: object, tracks: tuple[str, ...]) -> Iterator[str]:
    """The pointer of the first null in each of an object's tracks that is null or has a null keyframe."""
    for name in tracks:
        track = getattr(record, name)
        if type(track) is Raw:
            text = bytes(track)
            if text == b"null":
                track = None
            else:  # splitting is slow, and few tracks have the word at all
                track = split_array(text, MAX_ITEMS) if b"null" in text and text.startswith(b"[") else ()
        if track is None:
            yield f"/{name}"
            continue
        for index, keyframe in enumerate(track):
            if keyframe is None or (type(keyframe) is Raw and keyframe == NULL):
                yield f"/{name}/{index}"
                break
