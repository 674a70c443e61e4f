"""Reading a placement's overrides, and finding the objects of the template to which they apply."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

from msgspec import Raw, Struct
from msgspec.structs import replace

from levelshift.encoding.json import text as json_text
from levelshift.encoding.json.reader import NULL, JsonReader
from levelshift.encoding.json.strict import JsonChecker
from levelshift.encoding.records import (
    MemberRole,
    Record,
    children_of,
    in_role,
    members_of,
    models_in,
    per_record,
)
from levelshift.encoding.values import ZERO_GUID, Item, Opaque
from levelshift.encoding.wire import ListOf, Scalar, Wire
from levelshift.engine.changes import GenerationChanges
from levelshift.engine.fields import ROOT_ID, AddressedMember, field_table, fields_of, overrides_member
from levelshift.engine.nesting import DomainNode, Surroundings, domains_in, read_member
from levelshift.problems import DamagedError

_READER = JsonReader()
_DEEPEST_NESTING = 64
"""How many prefabs inside each other are followed. The game itself gives up far sooner."""
_ROLES_OF_A_TEMPLATE = {
    MemberRole.OBJECTS,
    MemberRole.OBJECT_ID,
    MemberRole.COPIES,
    MemberRole.ORIGINAL_ID,
    MemberRole.COPY_ID,
}


class StoredOverride(Struct, eq=False):
    """One override of a placement, as the file has it."""

    item: Any
    """What its list holds: the record, or an `Item` around it."""
    location: str
    """Of its value, from the placement."""
    target: Any
    number: int
    index: int
    value: Opaque | None
    is_shadowed: bool = False
    """Whether a later one has the same address. The game keeps only the last."""

    @property
    def record(self) -> Any:
        return unwrapped(self.item)

    def text_for(self, field: AddressedMember | None) -> Raw | None:
        """Its JSON, if the game can make of it a value for this field. It never applies null."""
        wire = field.wire_at(self.index) if field else None
        if wire is None or self.value is None:
            return None
        try:
            raw = Raw(json_text.strict_text(self.value.json))
            JsonChecker(self.value.json).value(wire, raw, "")
        except DamagedError:
            return None
        return None if raw == NULL else raw


def unwrapped(item: Any) -> Any:
    """An item of a dictionary, without the key that a blob may have beside it."""
    return item.value if type(item) is Item else item


@per_record
def value_member(override: type[Record]) -> str:
    """The name of the member that holds an override's JSON."""
    return next(name for name, member in members_of(override).items() if member.wire is Scalar.OVERRIDE)


def stored_overrides(items: Iterable[Any], name: str) -> list[StoredOverride]:
    """The overrides in the member `name`, which is read whole. One with no address is left out."""
    overrides = []
    last: dict[tuple[Any, int, int], StoredOverride] = {}
    for position, item in enumerate(items):
        record = unwrapped(item)
        if key := in_role(record, MemberRole.OVERRIDE_KEY):
            # The game finds the object by the dictionary's key, and the member by the override's own.
            target = in_role(item.key if type(item) is Item else key, MemberRole.OVERRIDE_OBJECT)
            address = (
                target,
                in_role(key, MemberRole.OVERRIDE_FIELD),
                in_role(key, MemberRole.OVERRIDE_INDEX),
            )
            value = value_member(type(record))
            override = StoredOverride(item, f"/{name}/{position}/{value}", *address, getattr(record, value))
            if address in last:
                last[address].is_shadowed = True
            last[address] = override
            overrides.append(override)
    return overrides


class TemplateObject:
    """An object to which overrides apply. Each member is read once, however many placements need it."""

    def __init__(
        self, record: Any, surroundings: Surroundings, location: str = "", node: DomainNode | None = None
    ) -> None:
        self.record = record
        self.kind: type[Record] = type(record)
        self.surroundings = surroundings
        self.location = location
        """Of its members, in its envelope."""
        self.node = node or surroundings.enclosing[-1]
        self.migrated: dict[frozenset[str], Any] = {}
        """What has been made of it without any override, by the new members that were asked for."""
        self._members: dict[str, Any] = {}
        self._original: TemplateObject | None = None

    def member(self, name: str) -> Any:
        """Read one member whole."""
        if name not in self._members:
            if self._original:
                return self._original.member(name)
            with self.node.blamed():
                self._members[name] = read_member(self.record, name, self.location)
        return self._members[name]

    def in_role(self, role: MemberRole) -> Any:
        """Read the member in a role, or give None."""
        name = self.kind.__roles__.get(role)
        return name and self.member(name)

    def is_empty_in(self, lists: Iterable[str]) -> bool:
        """Whether it has each of these lists, with nothing in it."""
        return all(name in members_of(self.kind) and self.member(name) == () for name in lists)

    def read(self, names: Iterable[str]) -> Any:
        """The record, with these members read."""
        return replace(self.record, **{name: self.member(name) for name in names})

    def with_members(self, members: Mapping[str, Any]) -> "TemplateObject":
        """A copy that has these values."""
        copy = TemplateObject(self.record, self.surroundings, self.location, self.node)
        copy._members = dict(members)
        copy._original = self
        return copy

    def with_original(self, name: str) -> "TemplateObject":
        """The same copy, with one member as it is in the object that it was copied from."""
        assert self._original is not None
        return self.with_members({name: self._original.member(name)})

    def with_overrides(
        self, overrides: Iterable[StoredOverride], fields: Mapping[int, AddressedMember]
    ) -> tuple["TemplateObject", list[StoredOverride]]:
        """Apply overrides as the game does. It returns the copy, and those of them that took effect."""
        values: dict[int, Any] = {}
        applied = []
        for override in _in_order_of_effect(overrides):
            field = fields.get(override.number)
            text = override.text_for(field)
            if field is None or text is None:
                continue
            outermost = self.member(field.path[0])
            if len(field.path) > 1 and field.value_in(field.set_in(outermost, True)) is None:
                continue  # the record that would hold it is null
            wire = field.wire_at(override.index)
            assert wire is not None
            value = _READER.value(wire, text, "", whole=True)
            if override.index < 0:
                values[field.number] = value
            else:
                items = values.get(field.number, field.value_in(outermost))
                if override.index >= len(items or ()):
                    continue
                # A list is copied once, however many of its items are overridden.
                values[field.number] = items if type(items) is list else list(items)
                values[field.number][override.index] = value
            applied.append(override)
        members: dict[str, Any] = {}
        for number, value in values.items():
            name = fields[number].path[0]
            outermost = members.get(name, self.member(name))
            members[name] = fields[number].set_in(outermost, tuple(value) if type(value) is list else value)
        return self.with_members(members), applied


def _in_order_of_effect(overrides: Iterable[StoredOverride]) -> Iterable[StoredOverride]:
    """The game reads them into a dictionary, where an address has its first place and its last value."""
    return {(override.number, override.index): override for override in overrides}.values()


def objects_in(surroundings: Surroundings, role: MemberRole) -> Iterator[TemplateObject]:
    """The objects in one member of a domain, with their own members still unread."""
    node = surroundings.enclosing[-1]
    name = node.shape.__roles__.get(role)
    if name is None:
        return
    wire = members_of(node.shape)[name].wire
    with node.blamed():
        value = _shallow(wire, getattr(node.value, name), f"/{name}")
        places = {f"/{name}": value}
        if isinstance(wire, ListOf):
            places = {f"/{name}/{index}": unwrapped(item) for index, item in enumerate(value or ())}
            places = {place: _shallow(wire.item, item, place) for place, item in places.items()}
    for place, record in places.items():
        if isinstance(record, Record):
            yield TemplateObject(record, surroundings, place + "/1")


def _shallow(wire: Wire, value: Any, at: str) -> Any:
    return _READER.value(wire, value, at, whole=False) if type(value) is Raw else value


def overrides_by_target(placement: TemplateObject) -> dict[Any, list[StoredOverride]]:
    """A placement's overrides, by the id of the object that they address."""
    found: dict[Any, list[StoredOverride]] = {}
    name = overrides_member(placement.kind)
    for override in stored_overrides((name and placement.member(name)) or (), ""):
        found.setdefault(override.target, []).append(override)
    return found


class Template:
    """One prefab of a document."""

    def __init__(self, surroundings: Surroundings) -> None:
        self.surroundings = surroundings
        self.targets: dict[Any, TemplateObject | None] = {}
        """The objects that have been looked for, as a placement of this prefab finds them."""

    @cached_property
    def root(self) -> TemplateObject | None:
        return next(objects_in(self.surroundings, MemberRole.TEMPLATE_ROOT), None)

    @cached_property
    def objects(self) -> dict[Any, TemplateObject]:
        """Its own objects, by their ids."""
        objects = objects_in(self.surroundings, MemberRole.OBJECTS)
        return {each.in_role(MemberRole.OBJECT_ID): each for each in objects}

    @cached_property
    def copies(self) -> dict[Any, tuple[TemplateObject, Any, list[StoredOverride]]]:
        """What its own placements bring, by id: the placement, the id in its template, and the overrides."""
        found = {}
        for placement in self.objects.values():
            overrides = overrides_by_target(placement)
            for pair in placement.in_role(MemberRole.COPIES) or ():
                original = in_role(pair, MemberRole.ORIGINAL_ID)
                found[in_role(pair, MemberRole.COPY_ID)] = (placement, original, overrides.get(original, []))
        return found


class UnknownTemplateError(Exception):
    """The template of an object is not in the document."""


class Templates:
    """A document's prefabs, as they were before one generation. Nothing is read until it is needed."""

    def __init__(self, root: DomainNode, changes: GenerationChanges) -> None:
        self._root = root
        self._changes = changes

    def domains_with(self, role: MemberRole) -> Iterator[Surroundings]:
        """Every domain of the document that has a member in this role, and is not yet migrated."""
        before = self._changes.before
        wanted = {name for name, model in before.items() if role in model.__roles__}
        unvisited: list[tuple[DomainNode, ...]] = [(self._root,)]
        for enclosing in unvisited:
            node = enclosing[-1]
            if node.shape.__name__ in wanted and node.shape is before[node.shape.__name__]:
                yield Surroundings(self._changes, enclosing)
            if any(wanted & domains_in(wire.domain, before) for _, wire in children_of(node.shape)):
                unvisited += [(*enclosing, child) for child in node.children.values()]

    @cached_property
    def _by_id(self) -> dict[Any, Template]:
        found = {each.enclosing[-1].id: Template(each) for each in self.domains_with(MemberRole.PREFAB_ID)}
        found.pop(ZERO_GUID, None)  # a placement with that id is empty, and places nothing
        return found

    @cached_property
    def _can_be_searched(self) -> bool:
        """Whether the models still have the roles by which an object is found. A step can have lost one."""
        prefabs = [
            model for model in self._changes.before.values() if MemberRole.PREFAB_ID in model.__roles__
        ]
        roles = {
            role for prefab in prefabs for model in models_in(prefab).values() for role in model.__roles__
        }
        return roles >= _ROLES_OF_A_TEMPLATE

    def of(self, placement: TemplateObject) -> Template:
        """A placement's template."""
        if template := self._by_id.get(placement.in_role(MemberRole.PREFAB_REFERENCE)):
            return template
        raise UnknownTemplateError

    def target(self, placement: TemplateObject, target: Any, depth: int = 0) -> TemplateObject | None:
        """The object of a placement's template that has this id, or None if there is none."""
        template = self.of(placement)
        if depth > _DEEPEST_NESTING or not self._can_be_searched:  # the depth also ends a cycle
            raise UnknownTemplateError
        if target not in template.targets:
            template.targets[target] = self._find(template, target, depth)
        return template.targets[target]

    def _find(self, template: Template, target: Any, depth: int) -> TemplateObject | None:
        if target in template.copies:
            placement, original, overrides = template.copies[target]
            found = self.target(placement, original, depth + 1)
            return found and found.with_overrides(overrides, fields_of(found.kind))[0]
        found = template.objects.get(target)
        if found is None or not overrides_member(found.kind):
            return found
        overrides = overrides_by_target(found).get(ROOT_ID, [])
        return self.with_root(found).with_overrides(overrides, self.root_fields(found.kind))[0]

    def root_fields(self, kind: type[Record]) -> dict[int, AddressedMember]:
        """The fields that one kind of placement takes from the root."""
        numbers = field_table(self._changes).root_fields_before
        return {number: field for number, field in fields_of(kind).items() if number in numbers}

    def root_of(self, placement: TemplateObject) -> TemplateObject | None:
        """The root of a placement's template, if the document has it."""
        template = self._by_id.get(placement.in_role(MemberRole.PREFAB_REFERENCE))
        return template.root if template else None

    def with_root(self, placement: TemplateObject) -> TemplateObject:
        """A placement as the game has it before any override: with its root's name, tracks and length."""
        root = self.root_of(placement)
        return taken_from(root, placement, self.root_fields(placement.kind)) if root else placement


def taken_from(
    giver: TemplateObject, taker: TemplateObject, fields: Mapping[int, AddressedMember]
) -> TemplateObject:
    """A copy of one object that has another's values in these fields."""
    members: dict[str, Any] = {}
    for field in fields.values():
        name = field.path[0]
        if name in members_of(giver.kind) and name in members_of(taker.kind):
            value = field.value_in(giver.member(name))
            is_whole = field.wire == members_of(taker.kind)[name].wire
            members[name] = value if is_whole else field.set_in(members.get(name, taker.member(name)), value)
    return taker.with_members(members)
