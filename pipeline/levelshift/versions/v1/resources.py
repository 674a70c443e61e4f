"""A level's resources. Shapes, themes, effects and prefabs are also files of their own in a library."""

from typing import TypeAlias

from levelshift.versions.authoring import (
    I32,
    U8,
    ZERO_GUID,
    Annotated,
    Children,
    Guid,
    Items,
    JsonOnly,
    KeyedBy,
    Many,
    MemberRole,
    Opaque,
    Record,
    Snapshot,
    Span,
)
from levelshift.versions.v1.metadata import ResourceKey
from levelshift.versions.v1.objects import Object, Objects, RectObject
from levelshift.versions.v1.values import Color4Value, Vector2Value, Vector4Value


class FileResource(Record):
    """The base of the three below."""

    src: Annotated[Many[ResourceKey], MemberRole.SOURCES] = ()


class TextureResource(FileResource):
    txid: Annotated[I32, MemberRole.TEXTURE_ID] = 0
    txuv: Vector4Value | None = Vector4Value(x=1.0, y=1.0)
    kind: U8 = 0
    alpha: U8 = 0
    sampling: U8 = 0
    compress: U8 = 0
    wrap_u: U8 = 0
    wrap_v: U8 = 0
    type: JsonOnly = Opaque(b"2")


class FontResource(FileResource):
    fnid: Annotated[I32, MemberRole.FONT_ID] = 0
    type: JsonOnly = Opaque(b"4")


class AudioResource(FileResource):
    auid: Annotated[I32, MemberRole.AUDIO_ID] = 0
    type: JsonOnly = Opaque(b"3")


Textures: TypeAlias = Annotated[Many[TextureResource], KeyedBy("txid")]
Fonts: TypeAlias = Annotated[Many[FontResource], KeyedBy("fnid")]
Audios: TypeAlias = Annotated[Many[AudioResource], KeyedBy("auid")]


class CompositeShape(Snapshot, generation=1):
    shid: Annotated[Guid, MemberRole.SHAPE_ID] = ZERO_GUID
    shname: str | None = ""
    vts: Many[Vector2Value] = ()
    idxs: tuple[I32, ...] | None = ()


class ThemeData(Snapshot, generation=1):
    thid: Annotated[Guid, MemberRole.THEME_ID] = ZERO_GUID
    name: str | None = ""
    mtx: Many[Color4Value] = (Color4Value(),) * 64
    clrn: Many[str] = None


class Prefab(Snapshot, generation=1):
    pfid: Annotated[Guid, MemberRole.PREFAB_ID] = ZERO_GUID
    root: Annotated[Object, MemberRole.TEMPLATE_ROOT] = RectObject(id=-3, sp=Span(1, 600))
    objs: Annotated[Objects, MemberRole.OBJECTS] = ()
    idctr: Annotated[I32, MemberRole.OBJECT_COUNTER] = 1


class LevelResources(Snapshot, generation=1):
    textures: Annotated[Textures, MemberRole.NEVER_NULL] = ()
    fonts: Annotated[Fonts, MemberRole.NEVER_NULL] = ()
    audios: Annotated[Audios, MemberRole.NEVER_NULL] = ()
    shapes: Annotated[Items, Children("CompositeShape"), MemberRole.NEVER_NULL] = ()
    themes: Annotated[Items, Children("ThemeData"), MemberRole.NEVER_NULL] = ()
    eff: Annotated[Items, Children("EffectData"), MemberRole.NEVER_NULL] = ()
    prefabs: Annotated[Items, Children("Prefab"), MemberRole.NEVER_NULL] = ()
