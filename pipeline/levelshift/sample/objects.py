"""The objects of a synthetic level. Most are shapes with some ten keyframes, as in a real one."""

from collections.abc import Callable
from functools import cache
from random import Random
from typing import Any, TypeVar

from msgspec import Raw
from msgspec.structs import replace

from levelshift.encoding import JSON, Codec
from levelshift.encoding.json import writer as json_writer
from levelshift.encoding.values import Opaque, Span
from levelshift.encoding.wire import to_f32
from levelshift.sample.specimens import SpecimenFactory
from levelshift.versions import v1

_Key = TypeVar("_Key")

_SHAPES = (v1.SQUARE, "00000000-0000-0000-0000-000000002000")
_NAMES = ("bullet", "laser", "ring", "spark", "wall", "пуля", "弾幕")
_EASINGS = (0, 0, 1, 3, 6, 18)
_STOCK = 600
_ROOT_ID = -3


def shapes(random: Random, ids: range, codec: Codec) -> tuple[Any, ...]:
    """A shape for each id, drawn from a stock, since making each afresh would take most of the time.

    For JSON they are encoded already, and stand in for the objects that a level declares.
    """
    chosen = zip(ids, random.choices(range(_STOCK), k=len(ids)), strict=True)
    if codec is JSON:
        return tuple(Raw(_shape_json(index) % number) for number, index in chosen)
    return tuple(replace(_shape(index), id=number) for number, index in chosen)


def one_of_each_kind(specimens: SpecimenFactory, effect: str, prefab: str) -> tuple[v1.RectObject, ...]:
    """An object of each kind, with the ids 1 to 5. The copies of `template_objects` have 6 to 8."""
    track = (specimens.make(v1.PosKey, v=v1.Vector2Circle(rad=1.5), e=1),)
    pivot = (v1.AlignmentKey(f=10),)
    overrides = (
        _override(1, 262, track),
        _override(1, 262, track[0], index=0),
        _override(1, 260, 7),
        _override(2, 259, Span(31, 90)),
        _override(2, 268, pivot),
        _override(3, 268, pivot),
        _override(_ROOT_ID, 262, track),
        _override(_ROOT_ID, 1282, 240),
    )
    words = v1.StringLocalized(strs=(v1.StringLanguage(v="Get ready"),))
    return (
        specimens.make(v1.RectObject, id=1, name="group", sp=Span(1, 600, anchors=3)),
        v1.ShapeObject(
            id=2,
            pid=1,
            name="banner",
            clr=specimens.make(v1.ShapeObject).clr,
            uv=(specimens.make(v1.UVKey),),
            txid=-1,
        ),
        v1.EffectObject(id=3, name="sparks", eid=effect),
        specimens.make(v1.TextObject, id=4, name="title", text=words, pos=(), rot=(), sca=(), sz=()),
        v1.PrefabObject(
            id=5,
            name="burst",
            sp=Span(121, 240),
            pos=track,
            pfid=prefab,
            ids=(v1.IdPair(k=1, v=6), v1.IdPair(k=2, v=7), v1.IdPair(k=3, v=8)),
            mod=overrides,
        ),
    )


def template_objects(random: Random, codec: Codec) -> tuple[Any, ...]:
    """The objects of a prefab: two shapes and a text, with the ids 1 to 3."""
    return (*shapes(random, range(1, 3), codec), v1.TextObject(id=3, name="caption", sp=Span(1, 60)))


def _override(target: int, field: int, value: object, index: int = -1) -> v1.Modification:
    address = v1.ModificationKey(id=target, f=field, i=index)
    return v1.Modification(key=address, v=Opaque(json_writer.encode(value)))


@cache
def _shape_json(index: int) -> bytes:
    """A shape of the stock as JSON, with `%d` in the place of its id."""
    return json_writer.encode(_shape(index)).replace(b'"id":0,', b'"id":%d,')


@cache
def _shape(index: int) -> v1.ShapeObject:
    random = Random(index)
    shape = random.choice(_SHAPES)
    length = random.randrange(30, 300)

    def track(
        key: Callable[..., _Key], count: int, make_value: Callable[[Random], object]
    ) -> tuple[_Key, ...]:
        frames = sorted(random.sample(range(1, length), count))
        return tuple(key(f=frame, e=random.choice(_EASINGS), v=make_value(random)) for frame in frames)

    return v1.ShapeObject(
        name=f"{random.choice(_NAMES)} {random.randrange(1000)}",
        sp=Span(random.randrange(1, 2400), length),
        l=random.randrange(-50, 50),
        pos=track(v1.PosKey, random.randrange(2, 9), _vector),
        rot=track(v1.AngleKey, random.randrange(3), _number),
        sca=track(v1.ScaKey, random.randrange(3), _vector),
        sz=track(v1.ScaKey, 2, _vector),
        shid=shape,
        cid=shape,
        clr=(v1.Color4Key(clr=v1.Color4ThemeRef(tidx=random.randrange(64))),),
    )


def _vector(random: Random) -> v1.Vector2:
    if random.random() < 0.02:
        return v1.Vector2Circle(x=_float(random), y=_float(random), rad=abs(_float(random)))
    return v1.Vector2Value(x=_float(random), y=_float(random))


def _number(random: Random) -> v1.Number:
    return v1.FloatValue(v=_float(random))


def _float(random: Random) -> float:
    """A number as an author types it in, or as a drag in the editor leaves it."""
    return to_f32(round(random.uniform(-20, 20), random.choice((1, 9))))
