"""Generation 0: the SDK's test scaffold. No release wrote it, but the game migrates it."""

from levelshift.versions.authoring import (
    ABSENT,
    I32,
    Annotated,
    Child,
    KeyedBy,
    Many,
    MemberRole,
    Record,
    Slot,
    Snapshot,
)
from levelshift.versions.v1.objects import Object


class Audio(Record):
    """Empty, and not an envelope."""


class Pair(Record, bare=True):
    k: I32 = 0
    v: str | None = None


class Level(Snapshot, generation=0):
    test_settings: Annotated[Slot, Child("LevelSettings", null_in_blob=False), MemberRole.ESSENTIAL] = ABSENT
    test_game: Annotated[Slot, Child("GameLevel", null_in_blob=False), MemberRole.ESSENTIAL] = ABSENT
    test_audio: Audio | None = None
    test_resources: Annotated[Slot, Child("LevelResources", null_in_blob=False)] = ABSENT


class LevelSettings(Snapshot, generation=0):
    test_fps: I32 = 0


class GameLevel(Snapshot, generation=0):
    test_game_events: Annotated[Slot, Child("GameEvents", null_in_blob=False)] = ABSENT
    test_objects: Annotated[Many[Object], KeyedBy("id", null_in_blob=False), MemberRole.OBJECTS] = ()


class GameEvents(Snapshot, generation=0):
    pass


class LevelResources(Snapshot, generation=0):
    test_resources: tuple[Pair, ...] | None = None
