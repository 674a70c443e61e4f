"""Declaring a model: a class whose annotations are its members, and whose instances are its values."""

import keyword
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from operator import attrgetter
from typing import Any, ClassVar, TypeAlias, TypeVar, cast, dataclass_transform

from msgspec import Struct, StructMeta
from msgspec.structs import replace

from levelshift.encoding.members import Member, MemberRole
from levelshift.encoding.registration import generation_being_imported, register
from levelshift.encoding.statements import ClassBody, Statement, read_statement
from levelshift.encoding.values import Absent, Envelope, Item, Undeclared
from levelshift.encoding.wire import Child, Children, Family, Scalar, records_in, wire_of
from levelshift.errors import RegistryError

_F = TypeVar("_F", bound=Callable[..., Any])


_KEYWORDS = ("tag", "bare", "generation", "partial", "joins")


class Declaration(Struct, frozen=True):
    """Everything that a model's declaration says."""

    name: str
    base: "type[Record]"
    own: tuple[Member, ...] = ()
    """The members that it adds to its base, and those of the base to which it gives another default."""
    tag: int | None = None
    bare: bool = False
    generation: int | None = None
    partial: bool = False
    joins: Family | None = None

    # The rest is about its last class statement.
    statement: Statement = Statement({}, (), {})
    declared_in: int | None = None
    is_revision: bool = False
    """Whether the statement starts from an earlier shape of the model."""

    def revised(self, statement: Statement, generation: int | None, *, is_revision: bool) -> "Declaration":
        """What a class statement makes of this."""
        return replace(
            self,
            own=statement.applied_to(self.own),
            statement=statement,
            declared_in=generation,
            is_revision=is_revision,
            **{"joins": None, **statement.options},
        )


@dataclass_transform(frozen_default=True, kw_only_default=True)
class _RecordMeta(StructMeta):
    """Turns a class statement into a declaration, and the declaration into a msgspec struct.

    A subclass with another name inherits, as in the game. One with its parent's name is that model's next
    shape: it starts as a copy of the parent and is no subclass of it, since it may lose members.
    """

    @classmethod
    def __prepare__(cls, name: str, bases: tuple[type, ...], /, **options: Any) -> ClassBody:
        return ClassBody()

    def __new__(cls, name: str, bases: tuple[type, ...], namespace: dict[str, Any], /, **options: Any) -> Any:
        if namespace.get("__module__") == __name__:
            return super().__new__(cls, name, bases, dict(namespace), **options)
        try:
            declaration = _read_class(name, cast("tuple[type[Record], ...]", bases), namespace, **options)
        except RegistryError as error:
            raise RegistryError(f"{name}{error}") from None
        model = define(declaration, namespace["__module__"], namespace.get("__doc__"))
        register(model)
        return model


class _ModelMeta(_RecordMeta):
    """The class of every declared model. `Record` and `Snapshot` keep Python's own, quicker `isinstance`."""

    def __instancecheck__(cls, value: object) -> bool:
        """A model has a class for each of its shapes, and any of them stands for the model."""
        return isinstance(value, Record) and any(
            cls.__name__ == each.__name__ for each in lineage(type(value))
        )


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


def define(declaration: Declaration, module: str, docstring: str | None) -> type[Record]:
    """Make the class for a declaration."""
    names = [member.name for member in declaration.own]
    body: dict[str, Any] = {member.name: member.default for member in declaration.own}
    body |= {f"{name}_": property(attrgetter(name)) for name in names if keyword.iskeyword(name)}
    body |= {
        "__module__": module,
        "__doc__": docstring,
        "__annotations__": dict.fromkeys(names, Any),
        "__declaration__": declaration,
        "__tag__": declaration.tag,
    }
    roles = {member.role: member.name for member in declaration.own if member.role}
    body["__roles__"] = {**declaration.base.__roles__, **roles}
    if declaration.generation is not None:
        body["__generation__"] = declaration.generation
    return cast(type[Record], StructMeta.__new__(_ModelMeta, declaration.name, (declaration.base,), body))


def in_role(value: object, role: MemberRole) -> Any:
    """The value of a record's member in this role. None if it has none, or if `value` is no record."""
    roles: Any = getattr(value, "__roles__", ())
    return getattr(value, roles[role]) if role in roles else None


@per_record
def members_of(record: type[Record]) -> Mapping[str, Member]:
    """A model's members by name, in the order of a blob and of the constructor: the base's first."""
    if record in (Record, Snapshot):
        return {}
    members = dict(members_of(record.__declaration__.base))
    for member in record.__declaration__.own:
        # One that only gives an inherited member another default has that member's field number.
        inherited = members.get(member.name)
        members[member.name] = replace(member, field=inherited.field) if inherited else member
    return members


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
def members_holding_records(record: type[Record]) -> list[str]:
    """The members that hold records or envelopes."""
    members = members_of(record).values()
    return [each.name for each in members if records_in(each.wire) or isinstance(each.wire, Child | Children)]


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
def override_member(model: type[Record]) -> str | None:
    """The member that is the JSON of some other member. None unless the model is a prefab override."""
    return next((name for name, each in members_of(model).items() if each.wire is Scalar.OVERRIDE), None)


@per_record
def renames_in(record: type[Record], generation: int) -> Mapping[str, str]:
    """The old key of each member that this generation renames. That of a fresh member is no possible key."""
    models = [model for model in reversed(lineage(record)) if model.__declaration__.declared_in == generation]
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
    parents: tuple[type[Record], ...],
    namespace: dict[str, Any],
    *,
    without: str | Iterable[str] = (),
    **options: Any,
) -> Declaration:
    """Read a class statement. An error's text follows the name of the class."""
    parent, *others = parents
    if others:
        raise RegistryError(" has several parents, and a model has one")
    for unknown in options.keys() - _KEYWORDS:
        raise RegistryError(f" has the keyword {unknown}; a class takes without, {', '.join(_KEYWORDS)}")
    if issubclass(parent, Snapshot) and "generation" not in options:
        raise RegistryError(" is a snapshot, so give it its generation: generation=N")
    if not issubclass(parent, Snapshot) and options.keys() & {"generation", "partial"}:
        raise RegistryError(" is no domain, so it has no generation and cannot be partial; leave that out")
    if "joins" in options:
        options["joins"] = Family(records_in(wire_of(options["joins"])))
    is_revision = name == parent.__name__
    start = parent.__declaration__ if is_revision else Declaration(name, parent)
    statement = read_statement(namespace, without, options)
    return start.revised(statement, generation_being_imported(), is_revision=is_revision)
