"""Declaring a model: a class whose annotations are its members, and whose instances are its values."""

import inspect
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from enum import Enum, auto
from functools import cache
from typing import Any, ClassVar, TypeAlias, TypeVar, cast, dataclass_transform

from msgspec import Struct, StructMeta
from msgspec.structs import replace

from levelshift.encoding.values import Absent, Envelope, Item, Undeclared
from levelshift.encoding.wire import Child, Children, Family, Model, Scalar, Wire, records_in, to_f32, wire_of
from levelshift.errors import RegistryError

_F = TypeVar("_F", bound=Callable[..., Any])


class Field(Struct, frozen=True):
    """Gives a member the number by which a prefab override addresses it."""

    number: int


class After(Struct, frozen=True):
    """Puts a new member behind the one of this name, or first for None, rather than last."""

    member: str | None


class Was(Struct, frozen=True):
    """Gives a member's key in the generation before. It keeps that member's value and place.

    With None the member is new, although an old one had its key.
    """

    member: str | None


class MemberRole(Enum):
    """Marks a member that levelshift itself reads or sets, so that it is found under any name.

    A role stays with its member in later generations. A model has each role at most once, unless the role
    `is_repeatable`.
    """

    CLAIM = auto()
    """In a level's metadata or a profile's manifest: the generation that a game needs to open the package."""

    # A level's card.
    LEVEL_ID = auto()
    LEVEL_VERSION = auto()
    TITLE = auto()
    AUTHORS = auto()
    AUTHOR_NAME = auto()

    # A text on the card: either one string, or translations that each have a language and a string.
    STRING = auto()
    TRANSLATIONS = auto()
    LANGUAGE = auto()

    # A texture, font or sound: the places that its file can come from, each with a kind and a path.
    SOURCES = auto()
    SOURCE_KIND = auto()
    SOURCE_PATH = auto()

    # A prefab override: its key, which has the template's object, the field number and the index of an item.
    OVERRIDE_KEY = auto()
    OVERRIDE_OBJECT = auto()
    OVERRIDE_FIELD = auto()
    OVERRIDE_INDEX = auto()

    # The objects of a level or of a prefab. Their ids, and so their parents, are local to it.
    OBJECTS = auto()
    OBJECT_ID = auto()
    OBJECT_NAME = auto()
    PARENT = auto()
    OBJECT_COUNTER = auto()
    TEMPLATE_ROOT = auto()

    # A placement: its overrides, and the pairs that give the copy of each of the template's objects an id.
    OVERRIDES = auto()
    COPIES = auto()
    ORIGINAL_ID = auto()
    COPY_ID = auto()

    # The ids that hold throughout a level or a collection.
    TRACK_ID = auto()
    TRACK_COUNTER = auto()
    TEXTURE_ID = auto()
    FONT_ID = auto()
    AUDIO_ID = auto()
    SHAPE_ID = auto()
    THEME_ID = auto()
    EFFECT_ID = auto()
    PREFAB_ID = auto()

    # The members that name one of those ids.
    TRACK_REFERENCE = auto()
    TEXTURE_REFERENCE = auto()
    FONT_REFERENCE = auto()
    AUDIO_REFERENCE = auto()
    SHAPE_REFERENCE = auto()
    THEME_REFERENCE = auto()
    EFFECT_REFERENCE = auto()
    PREFAB_REFERENCE = auto()

    ESSENTIAL = auto()
    """A section of a level, without which the game opens an empty level or takes default settings."""
    NEVER_NULL = auto()
    """A snapshot's list on which the game's importer fails if it is null."""

    UNANCHORED_SPAN = auto()
    """A span whose anchors the game drops as it reads it, so that `diff` must ignore them."""

    __hash__ = object.__hash__  # Enum's own is written in Python, and each override looks up several roles

    @property
    def is_repeatable(self) -> bool:
        """Whether several members of one model can have this role, as a shape and its collider do."""
        return self.name.endswith("_REFERENCE") or self in (MemberRole.ESSENTIAL, MemberRole.NEVER_NULL)


class Member(Struct, frozen=True):
    """One member of a model. Its name is its JSON key, and its default is what a missing key stands for."""

    name: str
    wire: Wire
    default: Any
    field: int | None = None
    was: str | None = None
    role: MemberRole | None = None
    is_fresh: bool = False
    """Whether it is new, and takes nothing from the old member that had its key."""

    @property
    def omitted_if_null(self) -> bool:
        """Whether a null is left out of JSON.

        The game leaves out every null model, but reads a missing one as its default. So the key can go only
        where that default is null.
        """
        return self.default is None and isinstance(self.wire, Model | Family | Child)


class Declaration(Struct, frozen=True):
    """Everything that a model's declaration says."""

    name: str
    base: "type[Record]"
    own: tuple[Member, ...]
    """The members that it adds to its base, and those of the base to which it gives another default."""
    tag: int | None = None
    bare: bool = False
    generation: int | None = None
    partial: bool = False
    revises: "type[Record] | None" = None
    joins: Family | None = None
    stated: frozenset[str] = frozenset()
    """The members that its class statement spells out. The rest of `own` come from the shape before."""


@dataclass_transform(frozen_default=True, kw_only_default=True)
class _RecordMeta(StructMeta):
    """Turns a class statement into a declaration, and the declaration into a msgspec struct.

    A subclass with another name inherits, as in the game. One with its parent's name is that model's next
    shape: it starts as a copy of the parent and is no subclass of it, since it may lose members.
    """

    def __new__(cls, name: str, bases: tuple[type, ...], namespace: dict[str, Any], /, **options: Any) -> Any:
        if namespace.get("__module__") == __name__:
            return super().__new__(cls, name, bases, namespace, **options)
        try:
            declaration = _read_class(name, cast("type[Record]", bases[0]), namespace, **options)
        except RegistryError as error:
            raise RegistryError(f"{name}{error}") from None
        return define(declaration, namespace)


class Record(Struct, metaclass=_RecordMeta, frozen=True, gc=False):
    """A model: members in blob order, named as their JSON keys.

    `tag` makes it one form of a family, and `joins` adds it to a family that exists. `bare` means that a
    blob has no presence byte before it. `without` names the members that a model's next shape loses.
    """

    __declaration__: ClassVar[Declaration]
    __tag__: ClassVar[int | None] = None
    __roles__: ClassVar[Mapping[MemberRole, str]] = {}
    """The name of the member in each role, inherited ones too."""

    undeclared: Undeclared = ()


class Snapshot(Record):
    """The frozen shape of a domain at one generation. The class's name is the domain's.

    `partial` means that only some members are declared, which is enough for a domain that is only JSON.
    """

    __generation__: ClassVar[int]


class NewEnvelope(Struct, frozen=True):
    """An envelope with a new value, and the keys that stood beside its `g` and `v`."""

    value: Snapshot
    undeclared: Undeclared = ()


Slot: TypeAlias = Envelope | NewEnvelope | Snapshot | Absent | None
Items: TypeAlias = tuple[Item, ...] | None


def per_record(function: _F) -> _F:
    """Cache a function of a model. It is `functools.cache`, to which mypy cannot pass such a class."""
    return cast(_F, cache(function))


def define(declaration: Declaration, namespace: Mapping[str, Any]) -> type[Record]:
    """Make the class for a declaration. `namespace` has its module, its docstring and any methods."""
    names = [member.name for member in declaration.own]
    body = {key: value for key, value in namespace.items() if not key.startswith("__annotat")}
    body |= {member.name: member.default for member in declaration.own}
    body |= {
        "__annotations__": dict.fromkeys(names, Any),
        "__declaration__": declaration,
        "__tag__": declaration.tag,
    }
    roles = {member.role: member.name for member in declaration.own if member.role}
    body["__roles__"] = {**declaration.base.__roles__, **roles}
    if declaration.generation is not None:
        body["__generation__"] = declaration.generation
    return cast(type[Record], StructMeta.__new__(_RecordMeta, declaration.name, (declaration.base,), body))


def in_role(value: Any, role: MemberRole) -> Any:
    """The value of a record's member in this role. None if it has none, or if `value` is no record."""
    roles: Any = getattr(value, "__roles__", ())
    return getattr(value, roles[role]) if role in roles else None


@per_record
def members_of(record: type[Record]) -> Mapping[str, Member]:
    """A model's members by name, in the order of a blob and of the constructor: the base's first."""
    if record in (Record, Snapshot):
        return {}
    declaration = record.__declaration__
    return {**members_of(declaration.base), **{member.name: member for member in declaration.own}}


@per_record
def json_members_of(record: type[Record]) -> tuple[Member, ...]:
    """A model's members in the order of JSON: the base's last."""
    members = members_of(record)
    names: list[str] = []
    for model in lineage(record):
        inherited = members_of(model.__declaration__.base)
        names += [member.name for member in model.__declaration__.own if member.name not in inherited]
    return tuple(members[name] for name in names)


@per_record
def children_of(record: type[Record]) -> tuple[tuple[str, Child | Children], ...]:
    """The members that hold envelopes."""
    members = members_of(record).values()
    return tuple(
        (member.name, member.wire) for member in members if isinstance(member.wire, Child | Children)
    )


@per_record
def lineage(record: type[Record]) -> tuple[type[Record], ...]:
    """A model, then its bases."""
    if record in (Record, Snapshot):
        return ()
    return (record, *lineage(record.__declaration__.base))


@per_record
def models_in(record: type[Record]) -> Mapping[str, type[Record]]:
    """A model, its bases, and all that it holds at any depth short of a nested envelope, by name."""
    models = {record.__name__: record}
    for member in record.__declaration__.own:
        for held in records_in(member.wire):
            models |= models_in(held)
    for base in lineage(record)[1:2]:
        models |= models_in(base)
    return models


@per_record
def fields_in(snapshot: type[Record]) -> Mapping[int, tuple[type[Record], Member]]:
    """What each field number of an override addresses in this domain: a model, and one of its members."""
    return {
        member.field: (model, member)
        for model in models_in(snapshot).values()
        for member in model.__declaration__.own
        if member.field is not None
    }


@per_record
def id_member_of(snapshot: type[Record]) -> Member:
    """The member by which a dictionary holds a domain: the one in the role of an id, or else the first."""
    members = list(members_of(snapshot).values())
    return next((m for m in members if m.role and m.role.name.endswith("_ID")), members[0])


@per_record
def generation_of(record: type[Record]) -> int | None:
    """The number of the folder that last declared a model."""
    found = re.search(r"\.v(\d+)(\.|$)", record.__module__)
    return int(found[1]) if found else None


@per_record
def renames_in(record: type[Record], generation: int) -> Mapping[str, str]:
    """The old key of each member that this generation renames. That of a fresh member is no possible key."""
    models = [model for model in reversed(lineage(record)) if generation_of(model) == generation]
    members = [member for model in models for member in model.__declaration__.own]
    return {m.name: m.was or f"no old {m.name}" for m in members if m.was or m.is_fresh}


@per_record
def sources_of(old: type[Record], new: type[Record], generation: int) -> Mapping[str, str]:
    """For each member of `new` that takes its value from one of `old` in this generation, that one's name."""
    had = members_of(old)
    renames = {} if old is new else renames_in(new, generation)
    sources = {}
    for name, member in members_of(new).items():
        if renames.get(name) in had:
            sources[name] = renames[name]
        elif name in had and not (name in renames and member.is_fresh):
            sources[name] = name
    return sources


def _read_class(
    name: str,
    parent: type[Record],
    namespace: dict[str, Any],
    *,
    without: str | Iterable[str] = (),
    joins: object = None,
    **options: Any,
) -> Declaration:
    """Read a class statement. `options` are those of its keywords that a declaration keeps as they are."""
    if name == parent.__name__:
        own = tuple(replace(member, was=None, is_fresh=False) for member in parent.__declaration__.own)
        declaration = replace(parent.__declaration__, own=own, revises=parent, joins=None)
    else:
        declaration = Declaration(name, parent, ())
    if issubclass(parent, Snapshot) and "generation" not in options:
        raise RegistryError(" is a snapshot, so give it its generation: generation=N")
    if joins is not None:
        options["joins"] = Family(records_in(wire_of(joins)))
    annotations = _annotations(namespace)
    dropped = [without] if isinstance(without, str) else list(without)
    old = {member.name: member for member in declaration.own}
    members = list(declaration.own)
    for key in dropped:
        try:
            _index(members, key)
        except RegistryError as error:
            raise RegistryError(f": {error}") from None
    try:
        markers = {}
        for key, annotation in annotations.items():
            annotations[key] = _evaluated(annotation, namespace)
            markers[key] = {type(each): each for each in getattr(annotations[key], "__metadata__", ())}
        # Every rename takes effect at once, so that two keys can trade names.
        vacated = {each[Was].member for each in markers.values() if Was in each} | set(dropped)
        for key, annotation in annotations.items():
            if (
                key in old
                and key not in vacated
                and markers[key].get(Was, Was(key)).member not in (key, None)
            ):
                raise RegistryError(f"an old member has this key too; rename it, or add without={key!r}")
            if key in old and key in vacated and Was not in markers[key]:
                markers[key][Was] = Was(None)
            _declare(members, old, _member(key, annotation, namespace), markers[key])
    except (RegistryError, NameError) as error:
        raise RegistryError(f".{key}: {error}") from None
    # They go last, so that `After` can still name one.
    dropped += [each.name for each in members if each.is_fresh]
    members = [each for each in members if not (each.name in dropped and each is old.get(each.name))]
    return replace(
        declaration, own=tuple(_with_override_key(members)), stated=frozenset(annotations), **options
    )


def _with_override_key(members: list[Member]) -> list[Member]:
    """Give a member named `key` its role if it stands beside an override, unless another has that role."""
    role = MemberRole.OVERRIDE_KEY
    if all(m.wire is not Scalar.OVERRIDE for m in members) or any(m.role is role for m in members):
        return members
    return [replace(member, role=role) if member.name == "key" else member for member in members]


def _annotations(namespace: dict[str, Any]) -> dict[str, Any]:
    """A class body's annotations. Their place depends on the Python version, so a plain class is asked."""
    if "__annotations__" in namespace:
        return dict(namespace["__annotations__"])
    return inspect.get_annotations(type("Plain", (), dict(namespace)))


def _evaluated(annotation: Any, namespace: dict[str, Any]) -> Any:
    if isinstance(annotation, str):
        return eval(annotation, vars(sys.modules[namespace["__module__"]]))
    return annotation


def _member(name: str, annotation: Any, namespace: dict[str, Any]) -> Member:
    if name not in namespace:
        raise RegistryError("give it the default that the game uses for a missing key, or ABSENT")
    return Member(name, wire_of(annotation), _as_read(namespace[name]))


def _declare(members: list[Member], old: dict[str, Member], member: Member, markers: dict[type, Any]) -> None:
    """Add a member in its place, which is that of the `old` member it replaces unless it says otherwise."""
    source = member.name
    if Was in markers:
        source = markers[Was].member
        member = replace(member, was=source, is_fresh=source is None)
    place = len(members)
    for index, earlier in enumerate(members):
        if earlier is old.get(source):
            member = replace(member, field=earlier.field, role=earlier.role)
            place = index
            del members[index]
            break
    if Field in markers:
        member = replace(member, field=markers[Field].number)
    if MemberRole in markers:
        member = replace(member, role=markers[MemberRole])
        if not markers[MemberRole].is_repeatable:
            _take_role(members, old, markers[MemberRole])
    if After in markers:
        before = markers[After].member
        place = 0 if before is None else _index(members, before) + 1
    members.insert(place, member)


def _take_role(members: list[Member], old: dict[str, Member], role: MemberRole) -> None:
    """Take a role from the member that has it. If that is an old one, it stays known as such."""
    for index, member in enumerate(members):
        if member.role is role:
            members[index] = replace(member, role=None)
            if old.get(member.name) is member:
                old[member.name] = members[index]


def _as_read(default: Any) -> Any:
    """Round the floats in a default, so that it equals what a reader gives for it. 0.1 is no f32."""
    if isinstance(default, float):
        return to_f32(default)
    if type(default) in (tuple, list):
        return tuple(map(_as_read, default))
    if isinstance(default, Record):
        return replace(
            default, **{name: _as_read(getattr(default, name)) for name in members_of(type(default))}
        )
    return default


def _index(members: list[Member], name: str) -> int:
    names = [member.name for member in members]
    if name not in names:
        raise RegistryError(f"{name!r} is none of the model's own members ({', '.join(names)})")
    return names.index(name)
