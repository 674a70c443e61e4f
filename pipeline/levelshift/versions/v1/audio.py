"""A level's audio tracks and their filters."""

from levelshift.versions.authoring import (
    F32,
    I32,
    Annotated,
    KeyedBy,
    Many,
    MemberRole,
    Record,
    Snapshot,
    Span,
)
from levelshift.versions.v1.keyframes import FloatKey


class AudioFilter(Record):
    """The base of every filter. Their counts, such as `mchn` and `fftz`, are floats too."""

    mixl: F32 = -80.0


class AudioLowpass(AudioFilter):
    cutf: F32 = 5000.0


class AudioHighpass(AudioFilter):
    cutf: F32 = 1000.0


class AudioEcho(AudioFilter):
    dly: F32 = 100.0
    dcy: F32 = 0.8
    mchn: F32 = 0.0
    dmix: F32 = 1.0
    wmix: F32 = 1.0


class AudioReverb(AudioFilter):
    dlvl: F32 = 0.0
    room: F32 = -10000.0
    rmhf: F32 = 0.0
    rmlf: F32 = 0.0
    dcyt: F32 = 1.0
    dchf: F32 = 0.5
    rfls: F32 = -10000.0
    rfld: F32 = 0.02
    rvrb: F32 = 0.0
    rvbd: F32 = 0.04
    dffs: F32 = 1.0
    dnst: F32 = 1.0
    hfrf: F32 = 5000.0
    lfrf: F32 = 250.0


class AudioChorus(AudioFilter):
    dmix: F32 = 0.5
    wmix1: F32 = 0.5
    wmix2: F32 = 0.5
    wmix3: F32 = 0.5
    dly: F32 = 40.0
    rate: F32 = 0.8
    dpth: F32 = 0.03
    fdbk: F32 = 0.0


class AudioPitchShifter(AudioFilter):
    pth: F32 = 1.0
    fftz: F32 = 1024.0
    ovlp: F32 = 4.0
    mchn: F32 = 0.0


class AudioDistortion(AudioFilter):
    lvl: F32 = 0.5


class AudioFlange(AudioFilter):
    dmix: F32 = 0.45
    wmix: F32 = 0.55
    dpth: F32 = 1.0
    rate: F32 = 0.1


class AudioCompressor(AudioFilter):
    thld: F32 = 0.0
    atk: F32 = 50.0
    rls: F32 = 50.0
    mkgn: F32 = 0.0


class AudioNormalize(AudioFilter):
    fint: F32 = 5000.0
    lvlm: F32 = 0.1
    mamp: F32 = 20.0


class AudioParamEQ(AudioFilter):
    cntf: F32 = 5000.0
    octr: F32 = 1.0
    fgn: F32 = 2.0


class LevelTrackEffects(Record):
    """A null filter is not in the chain."""

    vlm: Many[FloatKey] = ()
    stpan: Many[FloatKey] = ()
    a: bool = False
    lpas: AudioLowpass | None = None
    hpas: AudioHighpass | None = None
    echo: AudioEcho | None = None
    rvrb: AudioReverb | None = None
    chrs: AudioChorus | None = None
    ptsh: AudioPitchShifter | None = None
    dist: AudioDistortion | None = None
    flng: AudioFlange | None = None
    cmpr: AudioCompressor | None = None
    nrml: AudioNormalize | None = None
    pmeq: AudioParamEQ | None = None


class LevelTrack(Record):
    aid: Annotated[I32, MemberRole.TRACK_ID] = 0
    auid: Annotated[I32, MemberRole.AUDIO_REFERENCE] = 0
    sp: Span = Span()
    offt: F32 = 0.0
    spd: F32 = 1.0
    vlm: F32 = 1.0
    al: I32 = 0
    name: str | None = ""
    eff: LevelTrackEffects | None = LevelTrackEffects()


class AudioLevel(Snapshot, generation=1):
    tracks: Annotated[Many[LevelTrack], KeyedBy("aid")] = ()
