"""The five kinds of object. A `Field` is the number by which a prefab override addresses a member."""
# ruff: noqa: E741 (a member is named as its JSON key)

from typing import TypeAlias

from levelshift.versions.authoring import (
    ABSENT,
    I32,
    U8,
    ZERO_GUID,
    Absent,
    Annotated,
    Field,
    Guid,
    KeyedBy,
    Many,
    MemberRole,
    Opaque,
    Override,
    Record,
    Span,
)
from levelshift.versions.v1.keyframes import (
    AlignmentKey,
    AngleKey,
    AppearingKey,
    Color4Key,
    CornerKey,
    FillmentKey,
    PosKey,
    ScaKey,
    SizeKey,
    UVKey,
)
from levelshift.versions.v1.metadata import StringValue, Text

SQUARE = "00000000-0000-0000-0000-000000001000"


class RectObject(Record, tag=0):
    """A group, and the base of the other four."""

    id: Annotated[I32, MemberRole.OBJECT_ID] = 0
    pid: Annotated[I32, Field(261), MemberRole.PARENT] = 0
    name: Annotated[str | None, Field(257), MemberRole.OBJECT_NAME] = ""
    a: Annotated[bool, Field(258)] = True
    sp: Annotated[Span, Field(259), MemberRole.OBJECT_SPAN] = Span()
    l: Annotated[I32, Field(260)] = 0
    pos: Annotated[Many[PosKey], Field(262)] = ()
    rot: Annotated[Many[AngleKey], Field(263)] = ()
    sca: Annotated[Many[ScaKey], Field(264)] = ()
    sz: Annotated[Many[ScaKey], Field(265)] = ()
    minanc: Annotated[Many[AlignmentKey], Field(266)] = ()
    maxanc: Annotated[Many[AlignmentKey], Field(267)] = ()
    pv: Annotated[Many[AlignmentKey], Field(268)] = ()


class ShapeObject(RectObject, tag=1):
    shid: Annotated[Guid, Field(513), MemberRole.SHAPE_REFERENCE] = SQUARE
    cid: Annotated[Guid, Field(514), MemberRole.SHAPE_REFERENCE] = ZERO_GUID
    sh: Annotated[U8, Field(515)] = 0
    txid: Annotated[I32, Field(516), MemberRole.TEXTURE_REFERENCE] = 0
    clr: Annotated[Many[CornerKey], Field(517)] = ()
    uv: Annotated[Many[UVKey], Field(518)] = ()


class EffectObject(RectObject, tag=2):
    eid: Annotated[Guid, Field(1025), MemberRole.EFFECT_REFERENCE] = ZERO_GUID


class TextObject(RectObject, tag=3):
    text: Annotated[Text, Field(769)] = StringValue()
    fnid: Annotated[I32, Field(770), MemberRole.FONT_REFERENCE] = 1
    clr: Annotated[Many[Color4Key], Field(771)] = ()
    fsize: Annotated[Many[SizeKey], Field(772)] = ()
    fill: Annotated[Many[FillmentKey], Field(773)] = ()
    appr: Annotated[Many[AppearingKey], Field(774)] = ()
    amsk: Annotated[str | None, Field(775)] = "X"
    wrap: Annotated[bool, Field(776)] = True
    ha: Annotated[U8, Field(777)] = 1
    va: Annotated[U8, Field(778)] = 1


class IdPair(Record, bare=True):
    """An id in a template, and its copy's. The game reads `K` and `V` too, so no default is spelt out."""

    k: Annotated[I32 | Absent, MemberRole.ORIGINAL_ID] = ABSENT
    v: Annotated[I32 | Absent, MemberRole.COPY_ID] = ABSENT


class ModificationKey(Record, bare=True):
    """An object of the template, a field number, and -1 for the whole member or else the index of an item."""

    id: Annotated[I32, MemberRole.OVERRIDE_OBJECT] = 0
    f: Annotated[I32, MemberRole.OVERRIDE_FIELD] = 0
    i: Annotated[I32, MemberRole.OVERRIDE_INDEX] = -1


class Modification(Record):
    key: Annotated[ModificationKey, MemberRole.OVERRIDE_KEY] = ModificationKey()
    v: Override | None = Opaque(b"null")


class PrefabObject(RectObject, tag=4):
    """A placement of a prefab. Field 1282, its length, is half of `sp` and no member of its own."""

    pfid: Annotated[Guid, MemberRole.PREFAB_REFERENCE] = ZERO_GUID
    ids: Annotated[Many[IdPair], MemberRole.COPIES] = ()
    mod: Annotated[Many[Modification], KeyedBy("key"), MemberRole.OVERRIDES] = ()
    off: Annotated[I32, Field(1281)] = 0


Object: TypeAlias = RectObject | ShapeObject | EffectObject | TextObject | PrefabObject | None
Objects: TypeAlias = Annotated[Many[Object], KeyedBy("id")]
