"""A level file, and the domains in it that are neither events, audio nor resources."""

from levelshift.versions.authoring import (
    ABSENT,
    I32,
    U8,
    Annotated,
    Child,
    KeyedBy,
    Many,
    MemberRole,
    Record,
    Slot,
    Snapshot,
)
from levelshift.versions.v1.metadata import StringValue, Text
from levelshift.versions.v1.objects import Objects


class Level(Snapshot, generation=1):
    settings: Annotated[Slot, Child("LevelSettings"), MemberRole.ESSENTIAL] = ABSENT
    game: Annotated[Slot, Child("GameLevel"), MemberRole.ESSENTIAL] = ABSENT
    audio: Annotated[Slot, Child("AudioLevel")] = ABSENT
    resources: Annotated[Slot, Child("LevelResources")] = ABSENT
    hints: Annotated[Slot, Child("LevelHints")] = ABSENT


class LevelSettings(Snapshot, generation=1):
    fps: I32 = 60
    fdur: I32 = 600
    idctr: Annotated[I32, MemberRole.OBJECT_COUNTER] = 1
    aidctr: Annotated[I32, MemberRole.TRACK_COUNTER] = 1
    seed: I32 = 0
    orientation: U8 = 1


class GameLevel(Snapshot, generation=1):
    events: Annotated[Slot, Child("GameEvents")] = ABSENT
    camera_events: Annotated[Slot, Child("CameraEvents")] = ABSENT
    postprocessing_events: Annotated[Slot, Child("PostProcessingEvents")] = ABSENT
    player_events: Annotated[Slot, Child("PlayerEvents")] = ABSENT
    objs: Annotated[Objects, MemberRole.OBJECTS] = ()


class LimitHints(Record):
    instances: I32 = 0
    shapes_opaque: I32 = 0
    shapes_transparent: I32 = 0
    eff: I32 = 0
    texts: I32 = 0
    tracks: I32 = 0


class CachedFontText(Record):
    fnid: Annotated[I32, MemberRole.FONT_REFERENCE] = 1
    chrs: Text = StringValue()


class LevelHints(Snapshot, generation=1):
    limits: LimitHints | None = LimitHints()
    fontchrs: Annotated[Many[CachedFontText], KeyedBy("fnid")] = ()
