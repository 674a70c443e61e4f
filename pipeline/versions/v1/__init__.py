"""Generation 1: the first release."""

from pipeline.versions.authoring import Release
from pipeline.versions.v1.level import (
    AudioLevel,
    CameraEvents,
    GameEvents,
    GameLevel,
    Level,
    LevelHints,
    LevelSettings,
    PlayerEvents,
    PostProcessingEvents,
)
from pipeline.versions.v1.metadata import LevelMeta
from pipeline.versions.v1.player import (
    ClipboardData,
    GameStatistics,
    LevelStatistics,
    PublishProfile,
    UserSettings,
)
from pipeline.versions.v1.resources import (
    Colours,
    CompositeShape,
    EffectData,
    LevelResources,
    Prefab,
    ThemeData,
)

RELEASES = [Release(gv="1.0.0", sv="1.0.0", mg=1)]

__all__ = [
    "AudioLevel",
    "CameraEvents",
    "ClipboardData",
    "Colours",
    "CompositeShape",
    "EffectData",
    "GameEvents",
    "GameLevel",
    "GameStatistics",
    "Level",
    "LevelHints",
    "LevelMeta",
    "LevelResources",
    "LevelSettings",
    "LevelStatistics",
    "PlayerEvents",
    "PostProcessingEvents",
    "Prefab",
    "PublishProfile",
    "ThemeData",
    "UserSettings",
]
