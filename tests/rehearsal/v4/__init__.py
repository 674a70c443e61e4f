"""Generation 4, which is made up: one change of each kind that the format has had."""

from levelshift.versions import v1
from levelshift.versions.authoring import F32, Many, Release, computes

RELEASES = [Release(gv="1.4.0", sv="1.4.0", mg=4)]

# TextureAlpha gains a value. That changes no shape, but it moves the two domains that hold textures.
DOMAINS = [
    "GameLevel",
    "GameEvents",
    "CameraEvents",
    "PostProcessingEvents",
    "PlayerEvents",
    "AudioLevel",
    "EffectData",
    "Prefab",
    "LevelResources",
    "ResourceCollection",
]


class Keyframe(v1.Keyframe):
    hold: bool = False


@computes(Keyframe, "hold")
def hold_constant_keys(e: int) -> bool:
    """A keyframe holds its value where its easing is the constant one."""
    return e == 1


class RectObject(v1.RectObject):
    """Every object gains tags."""

    tags: Many[str] = ()


class Checkpoint(v1.Checkpoint):
    """A checkpoint can revive allies."""

    revive: bool = False


class Marker(v1.Marker, without="desc"):
    """A marker loses its description."""


class Vector2Circle(v1.Vector2Circle, without="rad"):
    dia: F32 = 2.0


@computes(Vector2Circle, "dia", replaces="rad")
def double_radius(rad: float) -> float:
    """A circle is given by its diameter."""
    return 2 * rad
