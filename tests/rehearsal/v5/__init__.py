"""Generation 5, which is made up: the kinds of change that need more than one record at a time."""

from levelshift.versions import v1
from levelshift.versions.authoring import (
    F32,
    I32,
    Annotated,
    Around,
    Field,
    Losses,
    Many,
    NestedDomain,
    Release,
    Span,
    Was,
    carry,
    computes,
    computes_each,
    rebuild,
    step,
)

from .. import v4

RELEASES = [Release(gv="1.5.0", sv="1.5.0", mg=5)]

DOMAINS = ["GameEvents", "EffectData", "Prefab"]


class EffectShapeTorus(v1.EffectShapeTorus):
    """The keys of a torus's two radii trade names."""

    mjrad: Annotated[v1.Number, Was("mnrad")] = v1.FloatValue(v=0.4)
    mnrad: Annotated[v1.Number, Was("mjrad")] = v1.ONE


class RectObject(v4.RectObject, without="pv"):
    pass


class ShapeObject(v1.ShapeObject):
    """Only a shape keeps its pivot."""

    pv: Annotated[Many[v1.AlignmentKey], Field(268)] = ()


@computes_each(RectObject, "pos", "f")
def count_from_level_start(f: int, sp: Span) -> int:
    """The frames of an object's positions no longer count from its own start."""
    return f + sp.start - 1


class Marker(v4.Marker):
    sec: F32 = 0.0


@computes(Marker, "sec")
def time_markers(f: int, fps: Annotated[int, Around("LevelSettings", "fps")]) -> float:
    """A marker knows its time in seconds."""
    return (f - 1) / fps if fps > 0 else 0.0


class LevelSettings(v1.LevelSettings, generation=5, without="seed"):
    pass


class GameLevel(v1.GameLevel, generation=5):
    seed: I32 = 0


class Level(v1.Level, generation=5):
    pass


@step
def move_seed(old: v1.Level, losses: Losses) -> Level:
    """The seed moves from the settings to the game."""
    if not isinstance(old.settings, NestedDomain) or not isinstance(old.game, NestedDomain):
        return carry(old, Level, losses)
    losses.moved("/settings/seed")
    game = rebuild(old.game, losses.at("/game"), seed=old.settings.seed)
    return carry(old, Level, losses, game=game)
