"""The keyframes of objects and of events."""

from typing import TypeAlias

from levelshift.versions.authoring import F32, I32, U8, ZERO_GUID, Annotated, Guid, MemberRole, Record
from levelshift.versions.v1.values import (
    CENTRE,
    ONE,
    UNIT,
    Color3Value,
    Color4Value,
    Colour3,
    Colour4,
    FloatValue,
    Number,
    ScreenLimit,
    ScreenLimitNone,
    Vector2,
    Vector2Value,
)


class Keyframe(Record):
    """The base of every model here: a frame and an easing."""

    f: I32 = 1
    e: U8 = 0


class PosKey(Keyframe):
    v: Vector2 = Vector2Value()


class ScaKey(Keyframe):
    v: Vector2 = Vector2Value()


class AlignmentKey(Keyframe):
    v: Vector2 = CENTRE


class AngleKey(Keyframe):
    v: Number = FloatValue()


class FloatKey(Keyframe):
    v: Number = FloatValue()


class ZoomKey(Keyframe):
    v: Number = FloatValue(v=10.0)


class ShakeKey(Keyframe):
    e: U8 = 1
    intns: F32 = 0.0
    spd: F32 = 1.0
    x: F32 = 1.0
    y: F32 = 1.0


class UVKey(Keyframe):
    til: Vector2Value | None = UNIT
    off: Vector2Value | None = Vector2Value()


class Color3Key(Keyframe):
    clr: Colour3 = Color3Value()


class FillmentKey(Keyframe):
    v: F32 = 1.0
    dir: U8 = 0


class AppearingKey(Keyframe):
    v: F32 = 0.0
    m: U8 = 0


class ScreenLimitKey(Keyframe):
    slim: ScreenLimit = ScreenLimitNone()


class ThemeKeyframe(Keyframe):
    thid: Annotated[Guid, MemberRole.THEME_REFERENCE] = ZERO_GUID


class Velocity(Keyframe):
    frc: Vector2 = Vector2Value()


class VelocityPoint(Keyframe):
    cntr: Vector2 = Vector2Value()
    frc: F32 = 1.0


class Color4Key(Keyframe, tag=0):
    clr: Colour4 = Color4Value()


class ColorHorizontalKey(Keyframe, tag=1):
    clrl: Colour4 = Color4Value()
    clrr: Colour4 = Color4Value()


class ColorVerticalKey(Keyframe, tag=2):
    clrb: Colour4 = Color4Value()
    clrt: Colour4 = Color4Value()


class Color4X4Key(Keyframe, tag=3):
    clrbl: Colour4 = Color4Value()
    clrbr: Colour4 = Color4Value()
    clrtl: Colour4 = Color4Value()
    clrtr: Colour4 = Color4Value()


CornerKey: TypeAlias = Color4Key | ColorHorizontalKey | ColorVerticalKey | Color4X4Key | None


class FontSizeKey(Keyframe, tag=0):
    v: Number = ONE


class AutoFontSizeKey(Keyframe, tag=1):
    min: Number = FloatValue()
    max: Number = ONE


SizeKey: TypeAlias = FontSizeKey | AutoFontSizeKey | None
