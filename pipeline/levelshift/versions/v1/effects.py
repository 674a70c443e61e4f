"""Particle effects."""
# ruff: noqa: E741 (a member is named as its JSON key)

import math
from typing import TypeAlias

from levelshift.versions.authoring import I32, U32, ZERO_GUID, Annotated, Guid, MemberRole, Record, Snapshot
from levelshift.versions.v1.objects import SQUARE
from levelshift.versions.v1.values import (
    ONE,
    RED,
    UNIT,
    Alignment,
    Color4Value,
    Colour4,
    CurveKeyframeValue,
    CurveValue,
    FloatValue,
    GradientAlphaKeyValue,
    GradientColorKeyValue,
    GradientValue,
    Number,
    Vector2,
    Vector2Value,
    Vector3,
)

_FULL_TURN = FloatValue(v=math.tau)
_SPEEDS = Vector2Value(y=1.0)
_RAMP = CurveValue(keys=(CurveKeyframeValue(), CurveKeyframeValue(t=1.0, v=1.0)))
_PLAIN = GradientValue(
    clrkeys=(GradientColorKeyValue(), GradientColorKeyValue(t=1.0)),
    alphakeys=(GradientAlphaKeyValue(), GradientAlphaKeyValue(t=1.0)),
)


class EffectObjectCore(Record):
    r: bool = True
    l: bool = True
    pc: U32 = 10
    lt: Vector2 = Vector2Value(x=3.0, y=3.0)
    shid: Annotated[Guid, MemberRole.SHAPE_REFERENCE] = SQUARE
    txid: Annotated[I32, MemberRole.TEXTURE_REFERENCE] = 0
    pp: Alignment | None = Alignment()


class EffectObjectForces(Record):
    mingrv: Number = None
    maxgrv: Number = None
    minvel: Vector2 = None
    maxvel: Vector2 = None
    minavel: Number = None
    maxavel: Number = None
    lvel: Vector2 = None
    ovel: Vector3 = None
    ocoff: Vector3 = None
    vspd: Number = None
    lfrc: Vector2 = None


class EffectShapeSpreadRandom(Record, tag=0):
    spr: Number = FloatValue()


class EffectShapeSpreadLoop(Record, tag=1):
    spr: Number = FloatValue()
    spd: Number = ONE


class EffectShapeSpreadPingPong(Record, tag=2):
    spr: Number = FloatValue()
    spd: Number = ONE


class EffectShapeSpreadSine(Record, tag=3):
    pass


Spread: TypeAlias = (
    EffectShapeSpreadRandom | EffectShapeSpreadLoop | EffectShapeSpreadPingPong | EffectShapeSpreadSine | None
)


class EffectShapePoint(Record, tag=0):
    pass


class EffectShapeCircle(Record, tag=1):
    rad: Number = ONE
    asp: Number = ONE
    thk: Number = ONE
    arc: Number = _FULL_TURN
    spr: Spread = EffectShapeSpreadRandom()


class EffectShapeRectangle(Record, tag=2):
    sz: Vector2 = UNIT


class EffectShapeLine(Record, tag=3):
    s: Vector2 = Vector2Value()
    e: Vector2 = Vector2Value(x=1.0)
    spr: Spread = EffectShapeSpreadRandom()


class EffectShapeCone(Record, tag=4):
    trad: Number = FloatValue(v=0.4)
    brad: Number = ONE
    arc: Number = _FULL_TURN
    h: Number = ONE
    spr: Spread = EffectShapeSpreadRandom()


class EffectShapeTorus(Record, tag=5):
    mnrad: Number = FloatValue(v=0.4)
    mjrad: Number = ONE
    arc: Number = _FULL_TURN
    spr: Spread = EffectShapeSpreadRandom()


Emitter: TypeAlias = (
    EffectShapePoint
    | EffectShapeCircle
    | EffectShapeRectangle
    | EffectShapeLine
    | EffectShapeCone
    | EffectShapeTorus
    | None
)


class EffectAngleValue(Record, tag=0):
    ang: Number = FloatValue()


class EffectAngleCurvesOverLife(Record, tag=1):
    crv: CurveValue | None = _RAMP


class EffectAngleCurvesBySpeed(Record, tag=2):
    crv: CurveValue | None = _RAMP
    sprng: Vector2 = _SPEEDS


class EffectAngleRandomUniform(Record, tag=3):
    anga: Number = FloatValue()
    angb: Number = FloatValue()


class EffectAngleRandomPerComponent(Record, tag=4):
    anga: Number = FloatValue()
    angb: Number = FloatValue()


ParticleAngle: TypeAlias = (
    EffectAngleValue
    | EffectAngleCurvesOverLife
    | EffectAngleCurvesBySpeed
    | EffectAngleRandomUniform
    | EffectAngleRandomPerComponent
    | None
)


class EffectScaleValue(Record, tag=0):
    sca: Vector2 = UNIT


class EffectScaleCurvesOverLife(Record, tag=1):
    crvx: CurveValue | None = _RAMP
    crvy: CurveValue | None = _RAMP


class EffectScaleCurvesBySpeed(Record, tag=2):
    crvx: CurveValue | None = _RAMP
    crvy: CurveValue | None = _RAMP
    sprng: Vector2 = _SPEEDS


class EffectScaleRandomUniform(Record, tag=3):
    scaa: Vector2 = UNIT
    scab: Vector2 = UNIT


class EffectScaleRandomPerComponent(Record, tag=4):
    scaa: Vector2 = UNIT
    scab: Vector2 = UNIT


ParticleScale: TypeAlias = (
    EffectScaleValue
    | EffectScaleCurvesOverLife
    | EffectScaleCurvesBySpeed
    | EffectScaleRandomUniform
    | EffectScaleRandomPerComponent
    | None
)


class EffectColorValue(Record, tag=0):
    clr: Colour4 = RED


class EffectColorGradientOverLife(Record, tag=1):
    grd: GradientValue | None = _PLAIN


class EffectColorGradientBySpeed(Record, tag=2):
    grd: GradientValue | None = _PLAIN
    sprng: Vector2 = Vector2Value(x=1.3, y=2.0)


class EffectColorRandomUniform(Record, tag=3):
    clra: Colour4 = RED
    clrb: Colour4 = Color4Value()


class EffectColorRandomPerComponent(Record, tag=4):
    clra: Colour4 = RED
    clrb: Colour4 = Color4Value()


class EffectColorGradientRandom(Record, tag=5):
    grd: GradientValue | None = _PLAIN


ParticleColour: TypeAlias = (
    EffectColorValue
    | EffectColorGradientOverLife
    | EffectColorGradientBySpeed
    | EffectColorRandomUniform
    | EffectColorRandomPerComponent
    | EffectColorGradientRandom
    | None
)


class EffectData(Snapshot, generation=1):
    eid: Annotated[Guid, MemberRole.EFFECT_ID] = ZERO_GUID
    name: str | None = ""
    hslf: bool = False
    slf: I32 = 10
    core: EffectObjectCore | None = EffectObjectCore()
    frcs: EffectObjectForces | None = EffectObjectForces()
    shp: Emitter = EffectShapePoint()
    ang: ParticleAngle = EffectAngleValue()
    sca: ParticleScale = EffectScaleValue()
    clr: ParticleColour = EffectColorValue()
