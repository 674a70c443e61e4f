"""A synthetic level or collection, and the resources in it."""

import math
from functools import cache
from random import Random
from uuid import UUID

from msgspec import Struct
from msgspec.structs import replace

from levelshift.encoding import Codec
from levelshift.encoding.records import Snapshot
from levelshift.encoding.values import Envelope, Item, Span
from levelshift.sample import objects
from levelshift.sample.specimens import SpecimenFactory
from levelshift.versions import v0, v1

AUDIO_FILE = "audio.ogg"
IMAGE_FILE = "logo.png"

_VARIANTS = 16
_EFFECTS = 6
"""How many effects it takes to use every form of the largest family in an effect."""
_FIRST_SHAPE_ID = 9
_IN_THE_PACKAGE = 1
_SHIPPED = 4


class _LevelTemplate(Struct, frozen=True):
    """All of a level but its shapes and settings. The envelopes are encoded already."""

    game: v1.GameLevel
    audio: Envelope
    resources: v1.LevelResources
    hints: Envelope


def guid(random: Random) -> str:
    """A GUID that the seed decides."""
    return str(UUID(int=random.getrandbits(128), version=4))


def level(
    random: Random, shapes: int, codec: Codec, *, every_model: bool, theme: Snapshot | None = None
) -> v1.Level:
    """A level that only this codec can write. `theme` is added to its resources."""
    template = _template(random.randrange(_VARIANTS), codec, every_model)
    ids = range(_FIRST_SHAPE_ID, _FIRST_SHAPE_ID + shapes)
    resources = template.resources
    if theme:
        resources = replace(resources, themes=(*(resources.themes or ()), Item(guid(random), theme)))
    return v1.Level(
        settings=v1.LevelSettings(fdur=60 * random.randrange(45, 240), idctr=ids.stop, aidctr=2),
        game=replace(template.game, objs=(*(template.game.objs or ()), *objects.shapes(random, ids, codec))),
        audio=template.audio,
        resources=resources,
        hints=template.hints,
    )


def scaffold(random: Random, shapes: int, codec: Codec) -> v0.Level:
    """A level at generation 0, which only this codec can write."""
    game = v0.GameLevel(
        test_game_events=v0.GameEvents(), test_objects=objects.shapes(random, range(1, shapes + 1), codec)
    )
    return v0.Level(
        test_settings=v0.LevelSettings(test_fps=random.choice((30, 60))),
        test_game=game,
        test_audio=v0.Audio(),
        test_resources=v0.LevelResources(test_resources=(v0.Pair(k=1, v="placeholder"),)),
    )


def texture() -> v1.TextureResource:
    """The texture resource that names `IMAGE_FILE`."""
    return v1.TextureResource(txid=-1, src=(v1.ResourceKey(uri_type=_IN_THE_PACKAGE, uri=IMAGE_FILE),))


def new_theme(random: Random) -> v1.ThemeData:
    """A palette, at times with names."""
    colours = [[random.randrange(11) / 10 for _ in "rgb"] for _ in range(64)]
    names = tuple(f"slot {slot}" for slot in range(64))
    return v1.ThemeData(
        thid=guid(random),
        name=random.choice(("night", "neon", "dusk")),
        mtx=tuple(v1.Color4Value(r=red, g=green, b=blue) for red, green, blue in colours),
        clrn=names if random.random() < 0.3 else None,
    )


def new_shape(random: Random) -> v1.CompositeShape:
    """A regular polygon."""
    corners = random.randrange(3, 9)
    angles = [math.tau * corner / corners for corner in range(corners)]
    return v1.CompositeShape(
        shid=guid(random),
        shname=f"{corners}-gon",
        vts=tuple(v1.Vector2Value(x=round(math.cos(a) / 2, 4), y=round(math.sin(a) / 2, 4)) for a in angles),
        idxs=tuple(index for corner in range(1, corners - 1) for index in (0, corner, corner + 1)),
    )


def new_effect(random: Random, specimens: SpecimenFactory) -> v1.EffectData:
    """A particle effect with every force."""
    return specimens.make(v1.EffectData, eid=guid(random), name="sparks")


def new_prefab(random: Random, codec: Codec) -> v1.Prefab:
    """A template of three objects, which only this codec can write."""
    root = v1.RectObject(id=-3, name="burst", sp=Span(1, 300))
    return v1.Prefab(pfid=guid(random), root=root, objs=objects.template_objects(random, codec), idctr=4)


@cache
def _template(variant: int, codec: Codec, every_model: bool) -> _LevelTemplate:
    """One of a few templates, which levels share because encoding them takes most of the time."""
    random = Random(variant)
    track = v1.LevelTrack(aid=1, auid=-1, sp=Span(1, 7200), name="music")
    song = v1.AudioResource(auid=-1, src=(v1.ResourceKey(uri_type=_IN_THE_PACKAGE, uri=AUDIO_FILE),))
    resources = v1.LevelResources(audios=(song,))
    events = v1.GameEvents(
        markers=(v1.Marker(name="intro"), v1.Marker(f=900, name="boss", desc="the lasers start here")),
        checkpoints=(v1.Checkpoint(f=900, name="half way", heal=True),),
    )
    game = v1.GameLevel(
        events=events,
        camera_events=v1.CameraEvents(zoom=(v1.ZoomKey(),), shake=(v1.ShakeKey(f=900, intns=0.5),)),
        postprocessing_events=v1.PostProcessingEvents(),
        player_events=v1.PlayerEvents(),
    )
    hints = v1.LevelHints()
    if every_model:
        specimens = SpecimenFactory(random)
        resources = _every_resource(resources, random, specimens, codec)
        game = _every_event_and_object(events, resources, specimens)
        track = replace(track, eff=specimens.make(v1.LevelTrackEffects))
        hints = specimens.make(v1.LevelHints)
    slots = ("events", "camera_events", "postprocessing_events", "player_events")
    game = replace(game, **{name: _encoded(getattr(game, name), codec) for name in slots})
    return _LevelTemplate(
        game, _encoded(v1.AudioLevel(tracks=(track,)), codec), resources, _encoded(hints, codec)
    )


def _every_resource(
    resources: v1.LevelResources, random: Random, specimens: SpecimenFactory, codec: Codec
) -> v1.LevelResources:
    shape = new_shape(random)
    theme = new_theme(random)
    prefab = new_prefab(random, codec)
    effects = [new_effect(random, specimens) for _ in range(_EFFECTS)]
    return replace(
        resources,
        textures=(texture(),),
        fonts=(v1.FontResource(fnid=-1, src=(v1.ResourceKey(uri_type=_SHIPPED, uri="fonts/mono.ttf"),)),),
        shapes=(Item(shape.shid, _encoded(shape, codec)),),
        themes=(Item(theme.thid, _encoded(theme, codec)),),
        eff=tuple(Item(effect.eid, _encoded(effect, codec)) for effect in effects),
        prefabs=(Item(prefab.pfid, _encoded(prefab, codec)),),
    )


def _every_event_and_object(
    events: v1.GameEvents, resources: v1.LevelResources, specimens: SpecimenFactory
) -> v1.GameLevel:
    assert resources.themes and resources.eff and resources.prefabs
    events = specimens.make(
        v1.GameEvents,
        markers=events.markers,
        screen_limits=tuple(specimens.make(v1.ScreenLimitKey, f=frame) for frame in (1, 300, 600)),
        themes=(v1.ThemeKeyframe(thid=resources.themes[0].key),),
    )
    return v1.GameLevel(
        events=events,
        camera_events=specimens.make(v1.CameraEvents),
        postprocessing_events=specimens.make(v1.PostProcessingEvents),
        player_events=specimens.make(v1.PlayerEvents),
        objs=objects.one_of_each_kind(specimens, resources.eff[0].key, resources.prefabs[0].key),
    )


def _encoded(value: Snapshot, codec: Codec) -> Envelope:
    """The value as an envelope that is encoded already, and is copied when its level is written."""
    return codec.open(codec.encode(value), type(value).__name__)
