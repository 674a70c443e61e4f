"""The copies that the game makes of a level's prefabs, worked out on plain JSON without the engine's help."""

from copy import deepcopy

from levelshift.encoding import BLOB, JSON
from levelshift.encoding.records import members_of, models_in
from levelshift.encoding.values import Item, Opaque
from levelshift.encoding.wire import Model
from levelshift.versions import v1
from tests.engine.engine import by_value, compact, decoded, migrate

ROOT = -3
PLACEMENT = 4
LENGTH = 1282
SPAN = 259
ROOT_FIELDS = {257, 262, 263, 264, 265, 266, 267, 268}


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


def copies(level, shape):
    """By the placement's id and the template's, each placed copy. `shape` is the level's `GameLevel`."""
    resources = level["v"]["resources"]["v"]
    prefabs = {each["v"]["pfid"]: each["v"] for each in resources["prefabs"]}
    paths = {
        model.__tag__: dict(_paths(model))
        for model in models_in(shape).values()
        if "pid" in members_of(model)
    }
    return {
        (members["id"], number): copy
        for tag, members in level["v"]["game"]["v"]["objs"]
        if tag == PLACEMENT
        for number, copy in _expanded(members, prefabs, paths).items()
    }


def _paths(model, path=()):
    for name, member in members_of(model).items():
        if member.field:
            yield member.field, (*path, name)
        if isinstance(member.wire, Model):
            yield from _paths(member.wire.record, (*path, name))


def _expanded(placement, prefabs, paths):
    template = prefabs[placement["pfid"]]
    found = {members["id"]: deepcopy([tag, members]) for tag, members in template["objs"]}
    for tag, inner in template["objs"]:
        if tag == PLACEMENT:
            outer = {pair["k"]: pair["v"] for pair in inner["ids"]} | {ROOT: inner["id"]}
            found |= {outer[number]: copy for number, copy in _expanded(inner, prefabs, paths).items()}
    itself = deepcopy(placement)
    root = template["root"][1]
    for path in [path for number, path in paths[PLACEMENT].items() if number in ROOT_FIELDS]:
        itself[path[0]] = deepcopy(root[path[0]])
    _set_length(itself, abs(root["sp"][1]))
    found[ROOT] = [PLACEMENT, itself]
    by_address = {tuple(each["key"].values()): each["v"] for each in placement["mod"]}
    for (target, number, index), value in by_address.items():
        if target in found and value is not None and (target != ROOT or number in (*ROOT_FIELDS, LENGTH)):
            _apply(*found[target], number, index, deepcopy(value), paths)
    itself["mod"] = []
    return found


def _apply(tag, members, number, index, value, paths):
    if number == LENGTH and tag == PLACEMENT:
        _set_length(members, value)
    if number not in paths[tag]:
        return
    *way, name = paths[tag][number]
    for step in way:
        members = members[step]
    if index < 0:
        members[name] = value
    elif index < len(members[name] or ()):
        members[name][index] = value


def _set_length(members, length):
    members["sp"][1] = -length if members["sp"][1] < 0 else length


def assert_copies_are_migrated(old, to, codec):
    """Each copy must become what the generations make of it when it is an object of the level itself."""
    data = codec.encode(old)
    upgrade = migrate(data, codec, "Level", to)
    flat = by_value(JSON.encode(old))
    before = copies(flat, v1.GameLevel)
    # They are numbered anew, and lose their templates, so that they are plain objects with nothing to share.
    for number, (tag, members) in enumerate(before.values(), 1):
        members |= {"id": number} | ({"pfid": guid(0), "ids": []} if tag == PLACEMENT else {})
    flat["v"]["game"]["v"]["objs"] = list(before.values())
    expected = by_value(migrate(compact(flat), JSON, "Level", to).data)["v"]["game"]["v"]["objs"]
    after = copies(as_json(upgrade.data, codec, to), to.shapes["GameLevel"])
    assert after.keys() == before.keys()
    for address, wanted in zip(before, expected, strict=True):
        assert _content(after[address]) == _content(wanted), address
    return upgrade


def _content(copy):
    tag, members = copy
    return tag, {name: value for name, value in members.items() if name not in ("id", "pfid", "ids", "mod")}
