"""The four domains of a level's events."""

from levelshift.versions.authoring import F32, I32, U8, Annotated, Many, MemberRole, Record, Snapshot, Span
from levelshift.versions.v1.keyframes import (
    AlignmentKey,
    AngleKey,
    Color3Key,
    FloatKey,
    PosKey,
    ScreenLimitKey,
    ShakeKey,
    ThemeKeyframe,
    Velocity,
    VelocityPoint,
    ZoomKey,
)
from levelshift.versions.v1.values import (
    RED,
    Color3Value,
    Color4Value,
    Colour3,
    Colour4,
    CurveValue,
    Vector2,
    Vector2Value,
)


class Marker(Record):
    f: I32 = 1
    name: str | None = ""
    desc: str | None = ""
    clr: Color4Value | None = RED


class BeatSegment(Record):
    sp: Annotated[Span, MemberRole.UNANCHORED_SPAN] = Span()
    bpm: F32 = 120.0
    off: F32 = 0.0
    bpb: I32 = 4
    name: str | None = ""
    clr: Color4Value | None = Color4Value()


class Checkpoint(Record):
    f: I32 = 1
    name: str | None = ""
    a: bool = True
    clr: Colour4 = Color4Value()
    pos: Vector2 = Vector2Value()
    spc: U8 = 0
    heal: bool = False


class GameEvents(Snapshot, generation=1):
    markers: Many[Marker] = ()
    beats: Many[BeatSegment] = ()
    checkpoints: Many[Checkpoint] = ()
    screen_limits: Many[ScreenLimitKey] = ()
    backgrounds: Many[Color3Key] = ()
    themes: Many[ThemeKeyframe] = ()


class CameraEvents(Snapshot, generation=1):
    pos: Many[PosKey] = ()
    rot: Many[AngleKey] = ()
    zoom: Many[ZoomKey] = ()
    pv: Many[AlignmentKey] = ()
    shake: Many[ShakeKey] = ()


class BoolKey(Record):
    f: I32 = 1
    v: bool = False


class PlayerEvents(Snapshot, generation=1):
    velocity: Many[Velocity] = ()
    velocity_point: Many[VelocityPoint] = ()
    visibles: Many[BoolKey] = ()
    controls: Many[BoolKey] = ()
    collisions: Many[BoolKey] = ()
    sz: Many[FloatKey] = ()
    spd: Many[FloatKey] = ()


class PostProcessingKey(Record):
    """The base of the twelve below, which is not `Keyframe`. In them, null stands for the neutral value."""

    a: bool = True
    f: I32 = 1
    e: U8 = 0


class BloomKey(PostProcessingKey):
    intns: F32 = 0.5
    sctr: F32 = 0.5
    clr: Colour4 = RED


class ChromaticAberrationKey(PostProcessingKey):
    intns: F32 = 1.0


class VignetteKey(PostProcessingKey):
    clr: Colour3 = None
    cntr: Vector2 = None
    intns: F32 = 0.3
    smo: F32 = 0.5
    rou: bool = False


class LensDistortionKey(PostProcessingKey):
    intns: F32 = 0.5
    mult: Vector2 = None
    cntr: Vector2 = None
    sca: F32 = 1.0


class FilmGrainKey(PostProcessingKey):
    tp: U8 = 3
    intns: F32 = 1.0


class MotionBlurKey(PostProcessingKey):
    intns: F32 = 1.0


class ColorCurvesKey(PostProcessingKey):
    crvmstr: CurveValue | None = None
    crvr: CurveValue | None = None
    crvg: CurveValue | None = None
    crvb: CurveValue | None = None
    hvsh: CurveValue | None = None
    hvss: CurveValue | None = None
    svss: CurveValue | None = None
    lvss: CurveValue | None = None


class LiftGammaGainKey(PostProcessingKey):
    lift: bool = False
    liftclr: Colour3 = Color3Value()
    gamma: bool = False
    gammaclr: Colour3 = Color3Value()
    gain: bool = False
    gainclr: Colour3 = Color3Value()


class ShadowsMidtonesHighlightsKey(PostProcessingKey):
    shw: bool = False
    shwclr: Colour3 = None
    mtn: bool = False
    mtnclr: Colour3 = None
    hlt: bool = False
    hltclr: Colour3 = None
    shwlim: Vector2 = None
    hltlim: Vector2 = None


class WhiteBalanceKey(PostProcessingKey):
    tem: F32 = 0.0
    tnt: F32 = 0.0


class AnalogGlitchKey(PostProcessingKey):
    slj: F32 = 0.5
    vj: F32 = 0.0
    hs: F32 = 0.0
    clrdft: F32 = 0.0


class DigitalGlitchKey(PostProcessingKey):
    intns: F32 = 0.1


class PostProcessingEvents(Snapshot, generation=1):
    a: bool = True
    blm: Many[BloomKey] = ()
    chr: Many[ChromaticAberrationKey] = ()
    vgn: Many[VignetteKey] = ()
    lns: Many[LensDistortionKey] = ()
    grn: Many[FilmGrainKey] = ()
    mbr: Many[MotionBlurKey] = ()
    ccv: Many[ColorCurvesKey] = ()
    lgg: Many[LiftGammaGainKey] = ()
    smh: Many[ShadowsMidtonesHighlightsKey] = ()
    wbl: Many[WhiteBalanceKey] = ()
    agl: Many[AnalogGlitchKey] = ()
    dgl: Many[DigitalGlitchKey] = ()
