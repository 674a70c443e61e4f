"""Each kind of change that the format has had, as a generation's author would write it."""

import json
import struct

import pytest

from levelshift.encoding import BLOB, JSON
from levelshift.encoding.records import members_of, models_in
from levelshift.encoding.values import Item, Opaque
from levelshift.problems import DamagedError, FailedError
from levelshift.versions import v1
from tests.engine.engine import Values, compare, future, migrate, target
from tests.support.catalogue import code_blocks
from tests.support.files import vector

OBJECTS = "DOMAINS = ['GameLevel', 'Prefab']\n"
EVENTS = "DOMAINS = ['GameEvents']\n"
KEYFRAMES = "DOMAINS = 'GameLevel GameEvents AudioLevel CameraEvents PlayerEvents Prefab'.split()\n"
VECTORS = "DOMAINS = 'GameLevel GameEvents CameraEvents PostProcessingEvents PlayerEvents'.split()\n"
VECTORS += "DOMAINS += ['EffectData', 'Prefab']\n"


def both(to, value):
    """The new payload and the losses, which JSON and blob must agree on. The result must be sound."""
    domain = type(value).__name__
    text, binary = (migrate(codec.encode(value), codec, domain, to) for codec in (JSON, BLOB))
    assert compare(text.data, JSON, binary.data, BLOB, domain, to) == []
    assert text.losses == binary.losses
    for codec, upgraded in ((JSON, text), (BLOB, binary)):
        assert migrate(upgraded.data, codec, domain, to, deep=True).data is None
    return json.loads(text.data)["v"], {loss.location: loss.old_value for loss in text.losses}


def placement(*overrides):
    mod = [
        v1.Modification(key=v1.ModificationKey(id=number, f=field, i=index), v=Opaque(text.encode()))
        for number, (field, index, text) in enumerate(overrides)
    ]
    return v1.Prefab(objs=(v1.PrefabObject(mod=tuple(mod)),))


def overrides_in(prefab):
    return [override["v"] for override in prefab["objs"][0][1]["mod"]]


def test_a_member_inserted(tmp_path):
    to = future(
        tmp_path,
        EVENTS + "class Marker(v1.Marker):\n"
        "  lane: Annotated[I16, After('f')] = 3\n  first: Annotated[bool, After(None)] = True",
    )
    events, losses = both(to, v1.GameEvents(markers=(v1.Marker(name="a"),)))
    assert list(events["markers"][0].items())[:4] == [("first", True), ("f", 1), ("lane", 3), ("name", "a")]
    assert losses == {}


def test_a_new_form(tmp_path):
    to = future(tmp_path, VECTORS + "class Vector2Ring(Record, tag=6, joins=v1.Vector2):\n  rad: F32 = 1.0")
    for codec in (JSON, BLOB):
        old = vector(f"content/full.g1.{codec.name}")
        changes = compare(old, codec, migrate(old, codec, "Level", to).data, codec, "Level", to)
        assert {(location[-2:], before, after) for location, before, after in changes} == {("/g", "1", "4")}
    ring = b'{"g":%d,"v":{"pos":[{"v":[6,{"rad":2.0}]}]}}'
    assert migrate(ring % 4, JSON, "CameraEvents", to, deep=True).data is None
    with pytest.raises(DamagedError, match="/pos/0/v is"):
        migrate(ring % 1, JSON, "CameraEvents", to)


def test_a_new_kind_of_object_inherits_the_same_generations_base(tmp_path):
    to = future(
        tmp_path,
        OBJECTS + "class RectObject(v1.RectObject):\n  n: I32 = 7\n"
        "class SoundObject(v1.RectObject, tag=5, joins=v1.Object):\n  auid: I32 = 0",
    )
    sound = b'{"g":4,"v":{"objs":[[5,{"auid":-1,"n":"x"}]]}}'
    with pytest.raises(DamagedError, match="/objs/0/1/n is"):
        migrate(sound, JSON, "Prefab", to, deep=True)
    assert both(to, v1.Prefab())[0]["root"][1]["n"] == 7


def test_a_new_enum_value_changes_only_the_number(tmp_path):
    to = future(tmp_path, "DOMAINS = ['Prefab']")
    for codec, old_stamp, new_stamp in ((JSON, b'{"g":1', b'{"g":4'), (BLOB, b"Prefab\1", b"Prefab\4")):
        old = vector(f"content/prefab.g1.{codec.name}")
        assert migrate(old, codec, "Prefab", to).data.endswith(
            old[old.index(old_stamp) :].replace(old_stamp, new_stamp, 1)
        )


def test_renamed_keys_keep_their_values_and_field_numbers(tmp_path):
    to = future(
        tmp_path,
        KEYFRAMES + "class Keyframe(v1.Keyframe):\n  frame: Annotated[I32, Was('f')] = 1\n"
        "class RectObject(v1.RectObject):\n"
        "  oid: Annotated[I32, Was('id')] = 0\n  path: Annotated[Many[v1.PosKey], Was('pos')] = ()",
    )
    prefab, losses = both(to, v1.Prefab(objs=(v1.EffectObject(id=9, pos=(v1.PosKey(f=5),)),)))
    members = prefab["objs"][0][1]
    assert (members["oid"], members["path"][0]["frame"], "pos" in members, losses) == (9, 5, False, {})
    assert overrides_in(both(to, placement((262, 0, '{"f":8}')))[0])[0]["frame"] == 8


def test_a_type_changes_and_a_plain_member_becomes_a_family(tmp_path):
    to = future(
        tmp_path,
        "DOMAINS = ['PostProcessingEvents']\n"
        "class BloomKey(v1.BloomKey):\n  intns: v1.Number = v1.FloatValue()\n  clr: v1.Colour3 = None\n"
        "@computes(BloomKey, 'intns', replaces='intns')\ndef wrap(intns): return v1.FloatValue(v=intns)\n"
        "@computes(BloomKey, 'clr')\ndef opaque(clr): return v1.Color3Value(r=clr.r, g=clr.g, b=clr.b)",
    )
    events, losses = both(to, v1.PostProcessingEvents(blm=(v1.BloomKey(intns=0.25),)))
    assert events["blm"][0]["intns"] == [0, {"v": 0.25}]
    assert events["blm"][0]["clr"] == [0, {"r": 1, "g": 0, "b": 0}]
    assert losses == {"/blm/0/clr": '[0,{"r":1.0,"g":0.0,"b":0.0,"a":1.0}]'}


def test_a_model_gains_a_tag_and_a_slot_takes_more_forms(tmp_path):
    to = future(
        tmp_path,
        EVENTS + "class Marker(v1.Marker, tag=0):\n  clr: v1.Colour4 = v1.RED\n"
        "class Region(Record, tag=1):\n  sp: Span = Span()\n"
        "class GameEvents(v1.GameEvents, generation=4):\n  markers: Many[Marker | Region] = ()",
    )
    (marker,) = both(to, v1.GameEvents(markers=(v1.Marker(f=4),)))[0]["markers"]
    assert (marker[0], marker[1]["f"], marker[1]["clr"][0]) == (0, 4, 0)


def test_a_member_becomes_optional_or_stops_being_so(tmp_path):
    to = future(
        tmp_path,
        "DOMAINS = ['PostProcessingEvents']\n"
        "class BloomKey(v1.BloomKey):\n  clr: v1.Colour4 = None\n"
        "class VignetteKey(v1.VignetteKey):\n  cntr: v1.Vector2 = v1.CENTRE",
    )
    events, _ = both(to, v1.PostProcessingEvents(blm=(v1.BloomKey(clr=None),), vgn=(v1.VignetteKey(),)))
    assert events["blm"][0].get("clr") is None
    assert events["vgn"][0]["cntr"] is None
    missing = migrate(b'{"g":1,"v":{"blm":[{}]}}', JSON, "PostProcessingEvents", to).data
    assert b'"clr":[0,{"r":1.0,"g":0.0,"b":0.0,"a":1.0}]' in missing


def test_a_computation_on_a_base_reaches_every_model_that_inherits_it(tmp_path):
    to = future(
        tmp_path,
        KEYFRAMES + "class Keyframe(v1.Keyframe, without='e'): pass\n"
        "@computes(Keyframe, 'f', replaces='f')\ndef from_zero(f): return f - 1",
    )
    camera, losses = both(
        to, v1.CameraEvents(pos=(v1.PosKey(f=5), v1.PosKey(e=3)), shake=(v1.ShakeKey(e=0),))
    )
    assert [key["f"] for key in camera["pos"]] == [4, 0]
    assert camera["shake"] == [{"intns": 0, "spd": 1, "x": 1, "y": 1, "f": 0}]
    assert losses == {"/pos/1/e": "3", "/shake/0/e": "0"}


def test_filtered_items_are_losses_and_the_rest_are_still_migrated(tmp_path):
    to = future(
        tmp_path,
        "class Marker(v1.Marker, without='desc'): pass\n"
        "class GameEvents(v1.GameEvents, generation=4): pass\n"
        "@computes(GameEvents, 'markers')\ndef prune(markers): return [m for m in markers if m.f > 0]\n"
        "@computes(GameEvents, 'beats', replaces='beats')\ndef first(beats): return beats[:1]",
    )
    markers = (v1.Marker(f=-1), v1.Marker(f=2, desc="kept in part"))
    events, losses = both(to, v1.GameEvents(markers=markers, beats=(v1.BeatSegment(), v1.BeatSegment())))
    assert ([marker["f"] for marker in events["markers"]], len(events["beats"])) == ([2], 1)
    assert losses.keys() == {"/markers/0", "/markers/1/desc", "/beats/1"}


def test_a_step_cannot_lose_a_member_by_forgetting_it(tmp_path):
    to = future(
        tmp_path,
        "class LevelSettings(Snapshot, generation=4):\n  fps: I32 = 60\n"
        "  frames: I32 = 0\n  layers: I32 = 7\n"
        "@step\ndef forget(old: v1.LevelSettings, losses: Losses) -> LevelSettings:\n"
        "  losses.moved('/fdur')\n  return LevelSettings(fps=30, frames=old.fdur)\n"
        "class ThemeData(Snapshot, generation=4):\n  thid: Guid = ZERO_GUID\n  title: str | None = ''\n"
        "@step\ndef rename(old: v1.ThemeData, losses: Losses) -> ThemeData:\n"
        "  return carry(old, ThemeData, losses, title=old.name)",
    )
    assert both(to, v1.LevelSettings(fdur=9, seed=7))[1] == {"/fps": "60", "/seed": "7"}
    assert both(to, v1.ThemeData(name="night", clrn=("a",)))[1] == {"/clrn": '["a"]'}
    (loss,) = migrate(b'{"g":1,"v":{"fps":30,"x":1}}', JSON, "LevelSettings", to).losses
    assert (loss.kind, loss.location, loss.member) == ("undeclared", "/x", "LevelSettings.*")


def test_a_dropped_envelope_is_a_loss(tmp_path):
    to = future(tmp_path, "class Level(v1.Level, generation=4, without='hints'): pass")
    text, binary = (vector(f"level/empty.g1.{name}") for name in ("json", "blob"))
    (loss,) = migrate(text, JSON, "Level", to).losses
    assert loss.old_value.startswith('{"g":1,"v":{"limits"')
    assert migrate(binary, BLOB, "Level", to).losses == (loss,)


def test_two_generations_in_one_upgrade(tmp_path):
    to = future(
        tmp_path,
        KEYFRAMES + "class Keyframe(v1.Keyframe):\n  twice: I32 = 0\n"
        "@computes(Keyframe, 'twice')\ndef double(f): return 2 * f",
        "DOMAINS = ['GameLevel', 'Prefab', 'CameraEvents']\n"
        "class PosKey(v1.PosKey):\n  more: I32 = 0\n"
        "@computes(PosKey, 'more')\ndef add(twice): return twice + 1",
    )
    assert both(to, v1.CameraEvents(pos=(v1.PosKey(f=5),)))[0]["pos"][0]["more"] == 11
    assert overrides_in(both(to, placement((262, -1, '[{"f":3}]')))[0])[0][0]["more"] == 7


def test_an_override_that_fits_no_member_is_carried():
    odd = [
        (999, -1, '[{"e":1}]'),
        (262, -1, '"text"'),
        (262, -1, '[{"f":"x"}]'),
        (260, 3, "7"),
        (1282, -1, "9"),
    ]
    assert overrides_in(both(target(4), placement(*odd))[0]) == [json.loads(text) for _, _, text in odd]
    blob = BLOB.encode(placement((262, -1, "{no json"), (262, -1, '[{"e":1},]')))
    new = migrate(blob, BLOB, "Prefab", target(4)).data
    assert b"{no json" in new and b'"hold":true' in new


def test_an_override_of_a_dropped_member_is_a_loss(tmp_path):
    to = future(tmp_path, OBJECTS + "class ShapeObject(v1.ShapeObject, without='uv'): pass")
    _, losses = both(to, placement((518, -1, '[{"f":3}]'), (518, -1, "null"), (518, -1, "7"), (516, -1, "7")))
    assert losses == {"/objs/0/1/mod/0/v": '[{"f":3}]'}


def test_any_negative_index_addresses_the_whole_member():
    (track,) = overrides_in(both(target(4), placement((262, -2, '[{"e":1}]')))[0])
    assert track[0]["hold"] is True


def test_a_blob_keeps_what_json_could_not_hold():
    odd = (Item(7, None), Item(8, v1.RectObject(id=1, name="\udcff", pos=(None, v1.PosKey(v=None)))))
    nan = v1.RectObject(rot=(v1.AngleKey(v=v1.FloatValue(v=float("nan"))),))
    new = migrate(BLOB.encode(v1.Prefab(objs=(*odd, nan))), BLOB, "Prefab", target(4)).data
    first, second, third = BLOB.decode(BLOB.open(new, "Prefab"), target(4).shapes["Prefab"]).objs
    assert first == Item(7, None)
    assert (second.key, second.value.name, second.value.tags, second.value.pos[0]) == (8, "\udcff", (), None)
    assert str(third.rot[0].v.v) == "nan"


@pytest.mark.parametrize("codec", [JSON, BLOB], ids=["json", "blob"])
@pytest.mark.parametrize(
    ("result", "reason"),
    [("300", "verify_failed"), ("'x'", "verify_failed"), ("2.5", "verify_failed"), ("1 // 0", "step_failed")],
)
def test_a_wrong_result_is_never_returned(tmp_path, codec, result, reason):
    source = (
        EVENTS + f"class Marker(v1.Marker):\n  n: U8 = 0\n@computes(Marker, 'n')\ndef bad(f): return {result}"
    )
    with pytest.raises(FailedError) as raised:
        migrate(
            codec.encode(v1.GameEvents(markers=(v1.Marker(),))),
            codec,
            "GameEvents",
            future(tmp_path, source),
        )
    assert raised.value.reason == reason


@pytest.mark.parametrize("codec", [JSON, BLOB], ids=["json", "blob"])
def test_old_content_is_never_stamped_as_new(tmp_path, codec):
    to = future(
        tmp_path,
        "class Note(Record):\n  f: I32 = 1\n"
        "class GameEvents(v1.GameEvents, generation=4):\n  markers: Many[Note] = ()\n"
        "@step\ndef lazy(old: v1.GameEvents, losses: Losses) -> GameEvents:\n"
        "  return carry(old, GameEvents, losses)",
    )
    with pytest.raises(FailedError, match="is not sound"):
        migrate(codec.encode(v1.GameEvents(markers=(v1.Marker(),))), codec, "GameEvents", to)


def test_the_manuals_step(tmp_path):
    (source,) = [
        each for each in code_blocks("docs/adding-a-generation.md", "python") if "join_texts" in each
    ]
    markers = (v1.Marker(name="a", desc="b"), v1.Marker(name="c"))
    events, losses = both(future(tmp_path, EVENTS + source), v1.GameEvents(markers=markers))
    assert ([marker["name"] for marker in events["markers"]], losses) == (["a: b", "c"], {})


def test_old_values_inside_what_a_function_makes_are_migrated(tmp_path):
    to = future(
        tmp_path,
        VECTORS + "class Vector2Circle(v1.Vector2Circle):\n  n: I32 = 5\n"
        "class Respawn(Record):\n  at: v1.Vector2 = None\n"
        "class Checkpoint(v1.Checkpoint, without='pos'):\n  respawn: Respawn | None = None\n"
        "@computes(Checkpoint, 'respawn', replaces='pos')\ndef nest(pos): return Respawn(at=pos)",
    )
    events, losses = both(to, v1.GameEvents(checkpoints=(v1.Checkpoint(pos=v1.Vector2Circle()),)))
    assert (events["checkpoints"][0]["respawn"]["at"][1]["n"], losses) == (5, {})


def test_a_step_on_an_heir_whose_base_changes_without_a_function(tmp_path):
    to = future(
        tmp_path,
        KEYFRAMES + "class Keyframe(v1.Keyframe):\n  hold: bool = False\n"
        "class ShakeKey(v1.ShakeKey, without='y'): pass\n"
        "@step\ndef flatten(old: v1.ShakeKey, losses: Losses) -> ShakeKey:\n"
        "  return carry(old, ShakeKey, losses, hold=old.e == 1)",
    )
    camera, losses = both(to, v1.CameraEvents(shake=(v1.ShakeKey(y=2.0),)))
    assert (camera["shake"][0]["hold"], losses) == (True, {"/shake/0/y": "2.0"})


def test_a_record_or_an_envelope_that_a_step_replaces_is_a_loss(tmp_path):
    to = future(
        tmp_path,
        EVENTS + "class Marker(v1.Marker): pass\n"
        "@step\ndef whiten(old: v1.Marker, losses: Losses) -> Marker:\n"
        "  return carry(old, Marker, losses, clr=v1.Color4Value())\n"
        "class Level(v1.Level, generation=4): pass\n"
        "@step\ndef reset(old: v1.Level, losses: Losses) -> Level:\n"
        "  return carry(old, Level, losses, hints=v1.LevelHints())",
    )
    markers = (v1.Marker(clr=v1.Color4Value()), v1.Marker(clr=v1.Color4Value(g=0.5)))
    assert both(to, v1.GameEvents(markers=markers))[1].keys() == {"/markers/1/clr"}
    for codec in (JSON, BLOB):
        (loss,) = migrate(vector(f"level/empty.g1.{codec.name}"), codec, "Level", to).losses
        assert (loss.kind, loss.location) == ("substituted", "/hints")


def test_an_heirs_own_default_follows_the_member_of_its_base(tmp_path):
    to = future(
        tmp_path,
        KEYFRAMES + "class Keyframe(v1.Keyframe):\n  ease: Annotated[U16, Was('e')] = 0",
        "class ShakeKey(v1.ShakeKey, without='y'): pass\nDOMAINS = ['CameraEvents']",
    )
    old = BLOB.encode(v1.CameraEvents(shake=(v1.ShakeKey(f=5, e=3),)))
    assert migrate(old, BLOB, "CameraEvents", to).data.endswith(struct.pack("<iHfff", 5, 3, 0, 1, 1))
    missing = migrate(b'{"g":4,"v":{"shake":[{}]}}', JSON, "CameraEvents", to).data
    assert json.loads(missing)["v"]["shake"][0]["ease"] == 1
    assert members_of(models_in(to.shapes["CameraEvents"])["ShakeKey"])["ease"].default == 1


def test_a_bases_member_widens_in_an_heir_that_gives_it_another_default(tmp_path):
    to = future(tmp_path, KEYFRAMES + "class Keyframe(v1.Keyframe):\n  e: U16 = 0")
    old = BLOB.encode(v1.CameraEvents(shake=(v1.ShakeKey(f=5, e=3),)))
    assert migrate(old, BLOB, "CameraEvents", to).data.endswith(struct.pack("<iHffff", 5, 3, 0, 1, 1, 1))


def test_keys_trade_names_and_a_later_step_does_not_trade_them_back(tmp_path):
    traded = (
        "class Keyframe(v1.Keyframe):\n  n: I32 = 0\n"
        "class ShakeKey(v1.ShakeKey):\n  y: Annotated[F32, Was('x')] = 1.0\n"
        "  x: Annotated[F32, Was('y')] = 1.0"
    )
    carried = (
        "from .. import v4\nclass CameraEvents(v1.CameraEvents, generation=5): pass\n"
        "@computes(CameraEvents, 'shake', replaces='shake')\n"
        "def same(shake, losses): return [carry(key, type(key), losses) for key in shake]"
    )
    to = future(tmp_path, KEYFRAMES + traded, carried)
    camera, losses = both(to, v1.CameraEvents(shake=(v1.ShakeKey(x=2.0, y=3.0),)))
    assert (list(camera["shake"][0].items())[2:4], losses) == ([("y", 2), ("x", 3)], {})


@pytest.mark.parametrize(
    ("source", "members", "lost"),
    [
        ("):\n  title: Annotated[str, Was('name')] = ''\n  name: I32 = 7", {"title": "a", "name": 7}, set()),
        (", without='name'):\n  name: Annotated[str, Was('desc')] = ''", {"name": "b"}, {"/markers/0/name"}),
        ("):\n  name: Annotated[I32, Was(None)] = 7", {"name": 7}, {"/markers/0/name"}),
    ],
    ids=["by a new member", "by a renamed one", "after its member is dropped"],
)
def test_a_key_is_used_again(tmp_path, source, members, lost):
    to = future(tmp_path, EVENTS + "class Marker(v1.Marker" + source)
    events, losses = both(to, v1.GameEvents(markers=(v1.Marker(name="a", desc="b"),)))
    assert (events["markers"][0].items() >= members.items(), losses.keys()) == (True, lost)


HEIR_STEP = (
    "@step\ndef same(old: v1.ShapeObject, losses: Losses) -> ShapeObject:\n"
    "  return carry(old, ShapeObject, losses)\noverrides_stay()"
)


@pytest.mark.parametrize("steps", ["", HEIR_STEP], ids=["declared", "heir's step"])
def test_members_move_between_a_base_and_an_heir(tmp_path, steps):
    to = future(
        tmp_path,
        OBJECTS + "class RectObject(v1.RectObject, without='pv'):\n"
        "  shader: Annotated[U8, Was('sh'), Field(515)] = 9\n"
        "class ShapeObject(v1.ShapeObject, without='sh'):\n"
        "  pv: Annotated[Many[v1.AlignmentKey], Field(268)] = ()\n" + steps,
        "from .. import v4\n" + OBJECTS + "class ShapeObject(v4.ShapeObject):\n  n: I32 = 0",
    )
    pivot = (v1.AlignmentKey(f=4),)
    prefab, losses = both(to, v1.Prefab(objs=(v1.ShapeObject(id=1, sh=2, pv=pivot), v1.TextObject(pv=pivot))))
    (_, shape), (_, text) = prefab["objs"]
    assert (shape["shader"], shape["pv"][0]["f"], "sh" in shape) == (2, 4, False)
    assert (text["shader"], "pv" in text, list(losses)) == (9, False, ["/objs/1/1/pv"])


@pytest.mark.parametrize(
    ("body", "value", "lost"),
    [
        ("return v1.Vector2Value(x=old.x)", [0, {"x": 2, "y": 0}], "/pos/0/v/1"),
        ("return carry(old, v1.Vector2Value, losses)", [0, {"x": 2, "y": 0}], "/pos/0/v/1/rad"),
        ("losses.moved(''); return v1.Vector2Value()", [0, {"x": 0, "y": 0}], None),
        ("return None", None, "/pos/0/v/1"),
    ],
)
def test_a_family_loses_a_form(tmp_path, body, value, lost):
    retirement = f"@retires\ndef point(old: v1.Vector2Circle, losses) -> v1.Vector2Value | None:\n  {body}"
    to = future(tmp_path, VECTORS + retirement, VECTORS + "class PosKey(v1.PosKey):\n  n: I32 = 0")
    camera, losses = both(to, v1.CameraEvents(pos=(v1.PosKey(v=v1.Vector2Circle(x=2.0, rad=3.0)),)))
    assert (camera["pos"][0]["v"], list(losses)) == (value, [lost] if lost else [])
    with pytest.raises(DamagedError, match="/pos/0/v is"):
        migrate(b'{"g":5,"v":{"pos":[{"v":[3,{}]}]}}', JSON, "CameraEvents", to, deep=True)


def test_a_family_becomes_a_scalar_and_the_computation_says_what_is_lost(tmp_path):
    (source,) = [each for each in code_blocks("docs/adding-a-generation.md", "python") if "ZoomKey" in each]
    keys = (v1.ZoomKey(), v1.ZoomKey(v=v1.FloatMinMax(min=2.0, max=4.0)))
    camera, losses = both(
        future(tmp_path, "DOMAINS = ['CameraEvents']\n" + source), v1.CameraEvents(zoom=keys)
    )
    assert ([key["v"] for key in camera["zoom"]], list(losses)) == ([10, 2], ["/zoom/1/v"])


@pytest.mark.parametrize(
    ("members", "lost"),
    [({"shid": v1.SQUARE, "cid": v1.SQUARE}, "cid"), ({"name": "x", "amsk": "x"}, "amsk")],
    ids=["guid", "text"],
)
def test_a_dropped_member_is_a_loss_though_another_is_equal(tmp_path, members, lost):
    kind = "ShapeObject" if lost == "cid" else "TextObject"
    to = future(
        tmp_path,
        OBJECTS + f"class {kind}(v1.{kind}, without='{lost}'): pass\n"
        f"@step\ndef drop(old: v1.{kind}, losses: Losses) -> {kind}:\n  return carry(old, {kind}, losses)\n"
        "overrides_stay()\n" + f"overrides_dropped({514 if lost == 'cid' else 775})",
    )
    assert list(both(to, v1.Prefab(objs=(getattr(v1, kind)(**members),)))[1]) == [f"/objs/0/1/{lost}"]


@pytest.mark.parametrize(
    ("member", "result", "text"),
    [
        ("I32 = 0", "2.0", "2"),
        ("I32 = 0", "True", "1"),
        ("bool = False", "1", "true"),
        ("F32 = 0.0", "True", "1.0"),
        ("v1.ScreenAspect = None", "v1.ScreenAspect(w=2.0, h=True)", '{"w": 2, "h": 1}'),
        ("Span = Span()", "Span(1, 2.0)", "[1, 2]"),
    ],
)
@pytest.mark.parametrize(
    "function",
    [
        "@computes(BoolKey, 'n')\ndef make(f): return {0}",
        "@step\ndef make(old: v1.BoolKey, losses) -> BoolKey: return carry(old, BoolKey, losses, n={0})",
    ],
    ids=["computation", "step"],
)
def test_a_result_is_the_same_value_in_both_encodings(tmp_path, function, member, result, text):
    source = f"DOMAINS = ['PlayerEvents']\nclass BoolKey(v1.BoolKey):\n  n: {member}\n" + function.format(
        result
    )
    events, _ = both(future(tmp_path, source), v1.PlayerEvents(controls=(v1.BoolKey(),)))
    assert json.dumps(events["controls"][0]["n"]) == text


JUNK = ["object()", "[[1]]", "{'a': 1}", "(5,)", "float('nan')", "v1.LevelHints()", "v1.Marker(clr=7)", "b''"]
JUNK += ["v1.LevelResources(themes=(5,))", "[Item(1, 2)]", "[v1.PrefabObject(mod=5)]", "(x for x in ())"]


@pytest.mark.filterwarnings("ignore:a shortcut has a bug")
@pytest.mark.parametrize("junk", JUNK)
def test_a_result_of_any_wrong_type_fails_the_package(tmp_path_factory, junk):
    level = Values(0, nulls=0).record(v1.Level)
    members = [
        ("Level", "resources"),
        ("LevelResources", "themes"),
        ("GameLevel", "objs"),
        ("LevelSettings", "fps"),
    ]
    for model, member in members:
        source = f"class {model}(v1.{model}, generation=4): pass\n"
        source += f"@computes({model}, '{member}')\ndef junk(): return {junk}"
        to = future(tmp_path_factory.mktemp("junk"), source, KEYFRAMES + "class Keyframe(v1.Keyframe): pass")
        for codec in (JSON, BLOB):
            with pytest.raises(FailedError) as raised:
                migrate(codec.encode(level), codec, "Level", to)
            assert raised.value.reason in ("step_failed", "verify_failed")
