"""Reading what a class statement says about a model's members, and applying that to the members it had."""

import inspect
import keyword
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, get_args, get_origin

from msgspec import Struct
from msgspec.structs import replace

from levelshift.encoding.members import After, Field, Member, MemberRole, Was
from levelshift.encoding.wire import to_f32, wire_of
from levelshift.errors import RegistryError

_MARKERS = (After, Field, MemberRole, Was)


class ClassBody(dict[str, Any]):
    """The names in a class statement. Python itself would let the second of two replace the first."""

    def __setitem__(self, name: str, value: object) -> None:
        if name in self and not name.startswith("__"):
            raise RegistryError(f"the class declares {name} twice; rename one, or delete it")
        super().__setitem__(name, value)


class StatedMember(Struct, frozen=True):
    """One line of a class statement."""

    member: Member
    markers: Mapping[type, Any]


class Statement(Struct, frozen=True, eq=False):
    """What one class statement says. It can be applied to any shape of its model."""

    members: Mapping[str, StatedMember]
    without: tuple[str, ...]
    options: Mapping[str, Any]
    """Its other keywords."""

    def applied_to(self, own: Sequence[Member]) -> tuple[Member, ...]:
        """The own members of a model that had these before."""
        members = [replace(member, was=None, is_fresh=False) for member in own]
        old = {member.name: member for member in members}
        for key in self.without:
            _index(members, key, ": ")
        # Every rename takes effect at once, so that two keys can trade names.
        vacated = {each.markers[Was].member for each in self.members.values() if Was in each.markers}
        vacated.update(self.without)
        for key, stated in self.members.items():
            markers = stated.markers
            if key in old and key in vacated:
                markers = {Was: Was(None), **markers}
            elif key in old and Was in markers and markers[Was].member not in (key, None):
                raise RegistryError(
                    f".{key}: an old member has this key too; rename it, or add without={key!r}"
                )
            _declare(members, old, stated.member, markers)
        # They go last, so that `After` can still name one.
        dropped = {*self.without, *(each.name for each in members if each.is_fresh)}
        return tuple(each for each in members if not (each.name in dropped and each is old.get(each.name)))


def key_of_name(name: str) -> str:
    """The key for which a Python name stands. One that is a keyword is written as `in_`."""
    return name[:-1] if name.endswith("_") and keyword.iskeyword(name[:-1]) else name


def read_statement(
    namespace: Mapping[str, Any], without: str | Iterable[str], options: Mapping[str, Any]
) -> Statement:
    """Read a class's body. An error's text follows the name of the class."""
    annotations = _annotations(namespace)
    for name in namespace.keys() - annotations.keys():
        if not name.startswith("__"):
            raise RegistryError(
                f".{name} has no type, and a class holds only members; write `{name}: TYPE = ...`"
            )
    members = {}
    for name, annotation in annotations.items():
        try:
            members[key_of_name(name)] = _read_member(name, annotation, namespace)
        except (RegistryError, NameError) as error:
            raise RegistryError(f".{name}: {error}") from None
    dropped = [without] if isinstance(without, str) else without
    return Statement(members, tuple(map(key_of_name, dropped)), options)


def _annotations(namespace: Mapping[str, Any]) -> dict[str, Any]:
    """A class body's annotations. Their place depends on the Python version, so a plain class is asked."""
    if "__annotations__" in namespace:
        return dict(namespace["__annotations__"])
    return inspect.get_annotations(type("Plain", (), dict(namespace)))


def _read_member(name: str, annotation: object, namespace: Mapping[str, Any]) -> StatedMember:
    if name not in namespace:
        raise RegistryError("give it the default that the game uses for a missing key, or ABSENT")
    if not name.isidentifier() or name == "undeclared":
        raise RegistryError("levelshift cannot hold a member of this name")
    if isinstance(annotation, str):
        annotation = eval(annotation, vars(sys.modules[namespace["__module__"]]))
    held, *extras = get_args(annotation) if get_origin(annotation) is Annotated else [annotation]
    markers: dict[type, Any] = {}
    of_the_type = []
    for extra in extras:
        if type(extra) not in _MARKERS:
            of_the_type.append(extra)
        elif markers.setdefault(type(extra), extra) is not extra:
            raise RegistryError(f"it has {markers[type(extra)]!r} and {extra!r}; keep one")
    if Field in markers and type(markers[Field].number) is not int:
        raise RegistryError("Field takes the number by which an override addresses the member")
    member = Member(key_of_name(name), wire_of(held, of_the_type), _as_read(namespace[name]))
    return StatedMember(member, markers)


def _as_read(default: Any) -> Any:
    """Round the floats in a default, so that it equals what a reader gives for it. 0.1 is no f32."""
    if isinstance(default, float):
        return to_f32(default)
    if type(default) in (tuple, list):
        return tuple(map(_as_read, default))
    if hasattr(type(default), "__declaration__"):
        return replace(
            default, **{name: _as_read(getattr(default, name)) for name in default.__struct_fields__}
        )
    return default


def _declare(
    members: list[Member], old: dict[str, Member], member: Member, markers: Mapping[type, Any]
) -> None:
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
        place = 0 if before is None else _index(members, before, f".{member.name}: ") + 1
    members.insert(place, member)


def _take_role(members: list[Member], old: dict[str, Member], role: MemberRole) -> None:
    """Take a role from the member that has it. If that is an old one, it stays known as such."""
    for index, member in enumerate(members):
        if member.role is role:
            members[index] = replace(member, role=None)
            if old.get(member.name) is member:
                old[member.name] = members[index]


def _index(members: list[Member], name: str, prefix: str) -> int:
    names = [member.name for member in members]
    if name not in names:
        raise RegistryError(
            f"{prefix}{name!r} is none of the model's own members ({', '.join(names)}); "
            "name a member in the class that has it, and start from the generation just before yours"
        )
    return names.index(name)
