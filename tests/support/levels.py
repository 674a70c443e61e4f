"""Small levels whose ids and references a test chooses."""

from levelshift.encoding.values import Item, Opaque
from levelshift.versions import v1

BURST = "aaaaaaaa-0000-4000-8000-000000000001"
RING = "bbbbbbbb-0000-4000-8000-000000000002"
OTHER = "cccccccc-0000-4000-8000-000000000003"


def group(number, parent=0, **members):
    return v1.RectObject(id=number, pid=parent, **members)


def placement(number, prefab, copies, *overrides, **members):
    """`copies` is a dict or a list of pairs. An override is an object, a field number and JSON."""
    pairs = copies.items() if isinstance(copies, dict) else copies
    return v1.PrefabObject(
        id=number,
        pfid=prefab,
        ids=tuple(v1.IdPair(k=original, v=copy) for original, copy in pairs),
        mod=tuple(
            v1.Modification(key=v1.ModificationKey(id=original, f=field), v=Opaque(text))
            for original, field, text in overrides
        ),
        **members,
    )


def prefab(guid, *objects, counter=100, name=""):
    return Item(guid, v1.Prefab(pfid=guid, root=group(-3, name=name), objs=objects, idctr=counter))


def texture(number, *sources):
    """A source is a kind and a path. Without any, the texture comes with the game."""
    keys = tuple(v1.ResourceKey(uri_type=kind, uri=path) for kind, path in sources or [(4, "dot.png")])
    return v1.TextureResource(txid=number, src=keys)


def level_of(*objects, counter=100, themes_used=(), tracks=(), hints=(), **resources):
    events = v1.GameEvents(themes=tuple(v1.ThemeKeyframe(thid=guid) for guid in themes_used))
    return v1.Level(
        settings=v1.LevelSettings(idctr=counter, aidctr=10),
        game=v1.GameLevel(
            events=events,
            camera_events=v1.CameraEvents(),
            postprocessing_events=v1.PostProcessingEvents(),
            player_events=v1.PlayerEvents(),
            objs=objects,
        ),
        audio=v1.AudioLevel(tracks=tracks),
        resources=v1.LevelResources(**resources),
        hints=v1.LevelHints(fontchrs=hints),
    )


def linked_level():
    """A sound level with every kind of id and of reference, and a placement within a prefab."""
    source = (v1.ResourceKey(uri_type=4, uri="shipped"),)
    effect = v1.EffectData(eid=OTHER, core=v1.EffectObjectCore(shid=OTHER, txid=-2))
    return level_of(
        group(1, -1),
        v1.ShapeObject(id=2, pid=1, txid=-1, shid=OTHER, cid=OTHER, pos=(v1.PosKey(),)),
        v1.TextObject(id=3, pid=11, fnid=-1),
        v1.EffectObject(id=4, eid=OTHER),
        placement(5, BURST, {1: 11, 2: 12, 3: 13}, (1, 516, b"-3"), (-3, 257, b'"root"'), (3, 261, b"1")),
        v1.ShapeObject(id=6, txid=7),
        themes_used=[OTHER],
        tracks=(v1.LevelTrack(aid=1, auid=-1), v1.LevelTrack(aid=2, auid=-1)),
        hints=(v1.CachedFontText(fnid=-1), v1.CachedFontText(fnid=1)),
        textures=(texture(-1), texture(-2), texture(-3)),
        fonts=(v1.FontResource(fnid=-1, src=source),),
        audios=(v1.AudioResource(auid=-1, src=source),),
        shapes=(Item(OTHER, v1.CompositeShape(shid=OTHER)),),
        themes=(Item(OTHER, v1.ThemeData(thid=OTHER)),),
        eff=(Item(OTHER, effect),),
        prefabs=(
            prefab(BURST, v1.ShapeObject(id=1, pid=-3), placement(2, RING, {1: 3}, pid=1)),
            prefab(RING, group(1)),
        ),
    )
