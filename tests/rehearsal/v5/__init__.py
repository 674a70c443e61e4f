"""Generation 5, which is made up: the kinds of change that need more than one record at a time."""

from levelshift.versions import v1
from levelshift.versions.authoring import (
    F32,
    I32,
    Annotated,
    Around,
    Field,
    Many,
    Release,
    Was,
    computes,
    computes_each,
    migrates_overrides,
    overrides_stay,
    rebuild,
    replace,
)

from .. import v4

RELEASES = [Release(gv="1.5.0", sv="1.5.0", mg=5)]
DOMAINS = ["GameEvents", "EffectData", "Prefab"]


class EffectShapeTorus(v4.EffectShapeTorus):
    """The keys of a torus's two radii trade names."""

    mjrad: Annotated[v1.Number, Was("mnrad")] = v1.FloatValue(v=0.4)
    mnrad: Annotated[v1.Number, Was("mjrad")] = v1.ONE


class RectObject(v4.RectObject, without="pv"):
    pass


class ShapeObject(v4.ShapeObject):
    """Only a shape keeps its pivot."""

    pv: Annotated[Many[v4.AlignmentKey], Field(268)] = ()


@computes_each(RectObject, "pos", "f")
def count_from_level_start(f, sp):
    """The frames of an object's positions no longer count from its own start."""
    return f + sp.start - 1


def shifted(key, sp):
    return key and replace(key, f=count_from_level_start(key.f, sp))


@migrates_overrides(259, 262)
def shift_overridden_positions(overrides):
    """An override of `pos` moves only if its placement also overrides the `sp` of that object."""
    spans = {each.object: each.value for each in overrides if each.field == 259}
    for each in overrides:
        if each.field == 259 or not (sp := spans.get(each.object)):
            yield each
        elif each.index < 0:
            yield each.replace(value=[shifted(key, sp) for key in each.value])
        else:
            yield each.replace(value=shifted(each.value, sp))


overrides_stay(1282)  # a placement's length


class Marker(v4.Marker):
    sec: F32 = 0.0


@computes(Marker, "sec")
def time_markers(f, fps: Annotated[int, Around("LevelSettings", "fps")]):
    """A marker knows its time in seconds."""
    return (f - 1) / fps if fps > 0 else 0.0


class LevelSettings(v4.LevelSettings, generation=5, without="seed"):
    pass


class GameLevel(v4.GameLevel, generation=5):
    seed: I32 = 0


class Level(v4.Level, generation=5):
    pass


@computes(Level, "game")
def move_seed(game, settings, losses):
    """The seed moves from the settings to the game."""
    if not game or not settings:
        return game
    losses.moved("/settings/seed")
    return rebuild(game, losses.at("/game"), seed=settings.seed)
