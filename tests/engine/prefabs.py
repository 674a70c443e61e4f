"""Small levels with prefabs, placements and overrides."""

from levelshift.encoding import BLOB, JSON
from levelshift.encoding.values import Item, Opaque
from levelshift.versions import v1
from tests.engine.engine import by_value, decoded

ROOT = -3
LENGTH = 1282


def guid(number):
    return f"00000000-0000-0000-0000-{number:012}"


def override(target, field, value, index=-1):
    key = v1.ModificationKey(id=target, f=field, i=index)
    return v1.Modification(key=key, v=Opaque(JSON.encode(value)))


def placed(prefab, *overrides, id=100, **members):
    """A placement of a prefab. The copy of the object n has the id 10 × `id` + n."""
    inside = [each.id for each in prefab.objs] + [pair.v for each in prefab.objs for pair in _ids(each)]
    ids = tuple(v1.IdPair(k=number, v=10 * id + number) for number in inside)
    return v1.PrefabObject(id=id, pfid=prefab.pfid, ids=ids, mod=overrides, **members)


def _ids(record):
    return getattr(record, "ids", ())


def level_of(objects, prefabs=(), **slots):
    resources = v1.LevelResources(prefabs=tuple(Item(prefab.pfid, prefab) for prefab in prefabs))
    usual = {"settings": v1.LevelSettings(), "audio": v1.AudioLevel(), "hints": v1.LevelHints()}
    tracks = {
        "events": slots.pop("events", v1.GameEvents()),
        "camera_events": v1.CameraEvents(),
        "postprocessing_events": v1.PostProcessingEvents(),
        "player_events": v1.PlayerEvents(),
    }
    usual |= {"game": v1.GameLevel(objs=tuple(objects), **tracks), "resources": resources}
    return v1.Level(**usual | slots)


def as_json(data, codec, to):
    return by_value(JSON.encode(decoded(data, codec, "Level", to)) if codec is BLOB else data)
