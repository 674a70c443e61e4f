"""Which members are ids and references, or lead to some. All of it follows from their roles."""

from collections.abc import Mapping
from typing import TypeAlias

from msgspec import Struct

from levelshift.encoding.members import Member, MemberRole
from levelshift.encoding.records import Record, members_of, per_record
from levelshift.encoding.values import ZERO_GUID
from levelshift.encoding.wire import Integer, ListOf, Scalar, records_in
from levelshift.engine.functions import BuiltInIds
from levelshift.problems import FailedError, Reason

Id: TypeAlias = int | str

OBJECT = "object"
"""The noun for the ids that are local to a level or a prefab."""

_MEDIA = ("texture", "font", "sound")
_BUILT_IN_GUIDS = ZERO_GUID[:24]
"""How the guids of the game's own shapes begin."""


class IdSpace(Struct, frozen=True):
    """One kind of id that holds throughout a level or a collection."""

    noun: str
    """What has such an id, in a word for a sentence."""
    id: MemberRole
    reference: MemberRole
    counter: MemberRole | None = None


PREFABS = IdSpace("prefab", MemberRole.PREFAB_ID, MemberRole.PREFAB_REFERENCE)
SPACES = (
    IdSpace("audio track", MemberRole.TRACK_ID, MemberRole.TRACK_REFERENCE, MemberRole.TRACK_COUNTER),
    IdSpace("texture", MemberRole.TEXTURE_ID, MemberRole.TEXTURE_REFERENCE),
    IdSpace("font", MemberRole.FONT_ID, MemberRole.FONT_REFERENCE),
    IdSpace("sound", MemberRole.AUDIO_ID, MemberRole.AUDIO_REFERENCE),
    IdSpace("shape", MemberRole.SHAPE_ID, MemberRole.SHAPE_REFERENCE),
    IdSpace("theme", MemberRole.THEME_ID, MemberRole.THEME_REFERENCE),
    IdSpace("effect", MemberRole.EFFECT_ID, MemberRole.EFFECT_REFERENCE),
    PREFABS,
)
SPACE_OF_ID = {space.id: space for space in SPACES}
SPACE_OF_REFERENCE = {space.reference: space for space in SPACES}
COUNTERS = (MemberRole.OBJECT_COUNTER, *(space.counter for space in SPACES if space.counter))

ID_ROLES = {
    *SPACE_OF_ID,
    *SPACE_OF_REFERENCE,
    *COUNTERS,
    MemberRole.OBJECT_ID,
    MemberRole.PARENT,
    MemberRole.ORIGINAL_ID,
    MemberRole.COPY_ID,
    MemberRole.OVERRIDE_OBJECT,
    MemberRole.OVERRIDE_FIELD,
    MemberRole.OVERRIDE_INDEX,
}


def is_built_in(named: Id, noun: str, convention: BuiltInIds | None) -> bool:
    """Whether an id names nothing, or something of the game's own. A generation may have its `convention`."""
    if named in (0, ZERO_GUID):
        return True
    if convention:
        try:
            return bool(convention.function(named))
        except Exception as error:
            raise FailedError(
                Reason.STEP_FAILED,
                f"{convention.name} raised {error!r:.200} for the id {named!r}; if that id is old, compute "
                f"every member that refers to {noun}s",
            ) from error
    if noun == OBJECT:
        return isinstance(named, int) and named < 0  # the camera, the player and a prefab's root
    return named.startswith(_BUILT_IN_GUIDS) if isinstance(named, str) else named > 0 and noun in _MEDIA


def holds_ids(member: Member) -> bool:
    """Whether a member's value is an id, a reference or a counter, or else a list of references.

    A role on a member of any other type is ignored.
    """
    wire = member.wire
    if isinstance(wire, ListOf) and member.role in SPACE_OF_REFERENCE:
        wire = wire.item
    return member.role in ID_ROLES and (isinstance(wire, Integer) or wire is Scalar.GUID)


@per_record
def marked_members(model: type[Record]) -> Mapping[str, Member]:
    """The members that hold ids or are dictionaries, and those with a record inside that has such members."""
    return {
        name: member
        for name, member in members_of(model).items()
        if holds_ids(member)
        or member.wire is Scalar.OVERRIDE
        or (isinstance(member.wire, ListOf) and member.wire.key)
        or any(map(marked_members, records_in(member.wire)))
    }


def key_of(member: Member) -> str | None:
    """The member by which a dictionary's items are keyed. None if this member is no dictionary."""
    return member.wire.key if isinstance(member.wire, ListOf) else None
