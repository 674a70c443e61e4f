"""Overrides follow their members where that has one right answer. Otherwise the generation must say."""

import json

import pytest

from levelshift.encoding import BLOB, JSON
from levelshift.encoding.values import Item, Opaque, Span
from levelshift.errors import RegistryError
from levelshift.problems import FailedError
from levelshift.versions import v1
from tests.engine.engine import by_value, future, migrate, proven, target
from tests.engine.prefabs import ROOT, as_json, guid, level_of, override, placed

OBJECTS = "DOMAINS = ['GameLevel', 'Prefab']\n"
RECT = "class RectObject(v1.RectObject): pass\n"
TRACK = (v1.PosKey(f=1), v1.PosKey(f=20))
PREFAB = v1.Prefab(
    pfid=guid(1),
    objs=(v1.ShapeObject(id=1, l=3, sp=Span(101, 50), pos=TRACK), v1.EffectObject(id=2, l=4)),
    idctr=3,
)


def after(to, *overrides):
    """A placement's new overrides and its losses, on which both encodings and a library file must agree."""
    placement = placed(PREFAB, *overrides)
    results = []
    for codec in (JSON, BLOB):
        upgrade = migrate(codec.encode(level_of([placement], [PREFAB])), codec, "Level", to)
        game = as_json(upgrade.data, codec, to)["v"]["game"]["v"]
        results.append((game, [loss for loss in upgrade.losses if loss.envelope == "/game"]))
    alone = migrate(JSON.encode(v1.Prefab(pfid=guid(2), objs=(placement,), idctr=9999)), JSON, "Prefab", to)
    results.append((by_value(alone.data)["v"], alone.losses))
    first, *others = [
        (
            [(*each["key"].values(), each["v"]) for each in holder["objs"][0][1]["mod"]],
            {loss.location.removeprefix("/objs/0/1/mod"): loss.old_value for loss in losses},
        )
        for holder, losses in results
    ]
    assert others == [first] * 2
    return first


def test_an_override_follows_a_member_that_is_renamed_renumbered_computed_or_dropped(tmp_path):
    source = """
class RectObject(v1.RectObject, without=['a', 'rot']):
    hidden: Annotated[bool, Field(269)] = False
    title: Annotated[str | None, Was('name'), Field(270)] = ''
    l: F32 = 0.0
@computes(RectObject, 'hidden', replaces='a')
def hide(a): return not a
@computes(RectObject, 'l', replaces='l')
def halve(l, fps: Annotated[int, Around('LevelSettings', 'fps')] = 60): return 30 * l / fps
"""
    old = [(258, False), (257, "x"), (260, 7), (263, ()), (262, ())]
    assert after(proven(tmp_path, OBJECTS + source), *(override(1, *each) for each in old)) == (
        [(1, 269, -1, True), (1, 270, -1, "x"), (1, 260, -1, 3.5), (1, 262, -1, [])],
        {"/3/v": "[]"},
    )


@pytest.mark.parametrize(
    "function",
    [
        "@computes_each(RectObject, 'pos', 'f')\ndef early(f): return f - 1",
        "@computes(RectObject, 'pos', replaces='pos')\n"
        "def early(pos): return [replace(k, f=k.f - 1) for k in pos]",
    ],
)
def test_an_override_of_one_item_follows_a_computation_of_its_list(tmp_path, function):
    to = proven(tmp_path, OBJECTS + RECT + function)
    (whole, item), losses = after(to, override(1, 262, TRACK), override(2, 262, TRACK[1], index=7))
    assert ([key["f"] for key in whole[3]], item[2], item[3]["f"], losses) == ([0, 19], 7, 19, {})


def test_a_loss_in_a_computed_override_is_located_in_it(tmp_path):
    source = """
@computes(RectObject, 'pos', replaces='pos')
def still(pos, losses):
    return [carry(key, v1.PosKey, losses.at(f'/pos/{n}'), f=1) for n, key in enumerate(pos)]
"""
    to = proven(tmp_path, OBJECTS + RECT + source)
    _, losses = after(to, override(1, 262, TRACK), override(2, 262, TRACK[1], index=7))
    assert losses == {"/0/v/1/f": "20", "/1/v/f": "20"}


QUESTIONS = {
    "two members": (
        RECT + "@computes_each(RectObject, 'pos', 'f')\ndef shift(f, sp): return f + sp.start",
        "259, 1282, 262",
    ),
    "merged": (
        "class RectObject(v1.RectObject, without=['a', 'l']):\n  z: Annotated[I32, Field(269)] = 0\n"
        "@computes(RectObject, 'z', replaces=['a', 'l'])\ndef merge(a, l): return l + a",
        "258, 260",
    ),
    "a new member made of it": (
        "class RectObject(v1.RectObject):\n  z: Annotated[I32, Field(269)] = 0\n"
        "@computes(RectObject, 'z')\ndef depth(l): return -l",
        "260",
    ),
    "its successor has no field": (
        "class RectObject(v1.RectObject, without='l'):\n  z: I32 = 0\n"
        "@computes(RectObject, 'z', replaces='l')\ndef depth(l): return -l",
        "260",
    ),
    "one kind only": (
        "class TextObject(v1.TextObject): pass\n@computes(TextObject, 'l')\ndef lift(l): return 5",
        "260",
    ),
    "computed from nothing": (RECT + "@computes(RectObject, 'l')\ndef flat(): return 0", "260"),
    "a track becomes a scalar": (
        "class RectObject(v1.RectObject):\n  rot: I32 = 0\n"
        "@computes(RectObject, 'rot', replaces='rot')\ndef count(rot): return len(rot)",
        "263",
    ),
    "half of a span": (RECT + "@computes(RectObject, 'sp')\ndef same(sp): return sp", "1282"),
    "its number passes on": (
        "class RectObject(v1.RectObject, without='l'):\n  z: Annotated[F32, Field(260)] = 0.0",
        "260",
    ),
}


@pytest.mark.parametrize(("source", "numbers"), QUESTIONS.values(), ids=QUESTIONS)
def test_any_other_change_is_refused_with_a_line_that_mends_it(tmp_path_factory, source, numbers):
    with pytest.raises(RegistryError, match=rf"must say what becomes.*overrides_dropped\({numbers}\)"):
        future(tmp_path_factory.mktemp("silent"), OBJECTS + source)
    to = proven(tmp_path_factory.mktemp("told"), f"{OBJECTS}{source}\noverrides_dropped({numbers})")
    number = int(numbers.split(",")[0])
    value = {258: False, 259: Span(), 263: ()}.get(number, 9)
    assert after(to, override(1, number, value), override(1, 257, "x"))[0] == [(1, 257, -1, "x")]
    assert list(after(to, override(1, number, value))[1]) == ["/0/v"]


def test_overrides_that_stay_are_not_computed_but_their_models_are_migrated(tmp_path):
    source = QUESTIONS["two members"][0] + "\nclass PosKey(v1.PosKey):\n  n: I32 = 7\n"
    to = proven(tmp_path, f"{OBJECTS}DOMAINS += ['CameraEvents']\n{source}overrides_stay(259, 262, 1282)")
    (span, track), losses = after(to, override(1, 259, Span(5, 5)), override(1, 262, TRACK))
    assert (span[3], [(key["f"], key["n"]) for key in track[3]], losses) == ([5, 5], [(1, 7), (20, 7)], {})


MERGE = """
@migrates_overrides(258, 260)
def merge_overrides(overrides, off, losses, fps: Annotated[int, Around('LevelSettings', 'fps')] = 60):
    active = {each.object: each for each in overrides if each.field == 258}
    for each in overrides:
        if each.field == 260 and each.object in active:
            losses.moved(active[each.object].location)
            yield each.replace(field=269, value=each.value + active[each.object].value + off + fps)
            yield PrefabOverride(each.object, 515, -1, 1)
"""


def test_a_function_gets_the_overrides_that_the_game_applied_and_gives_their_successors(tmp_path):
    to = proven(tmp_path, OBJECTS + QUESTIONS["merged"][0] + MERGE)
    old = [(1, 260, 1), (1, 258, True), (1, 257, "x"), (1, 260, 7), (2, 260, 9), (2, 258, None)]
    assert after(to, *(override(*each) for each in old)) == (
        [(1, 257, -1, "x"), (1, 269, -1, 68), (2, 258, -1, None), (1, 515, -1, 1)],
        {"/0/v": "1", "/4/v": "9"},
    )


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("return None", "not iterable"),
        ("return [each.value for each in overrides]", "must return overrides, and gave int"),
        ("return [each.replace(field=999) for each in overrides]", "no new member has the field 999"),
        ("return [each.replace(value='x') for each in overrides]", "cannot hold 'x'"),
        ("return [*overrides, *overrides]", "two overrides of field 260"),
    ],
)
def test_a_function_of_overrides_that_gives_a_wrong_result_is_refused(tmp_path, body, complaint):
    with pytest.raises(RegistryError, match=complaint):
        proven(tmp_path, f"{OBJECTS}@migrates_overrides(260)\ndef wrong(overrides): {body}")


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("overrides_stay(260)\noverrides_dropped(260)", "names 260 a second time"),
        ("overrides_stay(2600)", r"none of 261 \(pid\)"),
        ("overrides_dropped('l')", "one or more field numbers"),
        ("@migrates_overrides\ndef a(overrides): return 0", "one or more field numbers"),
        (
            "@migrates_overrides(260)\ndef a(sp, overrides): return 0",
            "name the first parameter of a `overrides`",
        ),
        ("@migrates_overrides(260)\ndef a(overrides, uv): return 0", "no member of the old PrefabObject"),
        (QUESTIONS["a track becomes a scalar"][0] + "\noverrides_stay(263)", "cannot stay"),
        (
            "class PrefabObject(v1.PrefabObject): pass\n@computes(PrefabObject, 'mod')\ndef a(mod): return 0",
            "rewrites",
        ),
        (
            "class ModificationKey(v1.ModificationKey): pass\n"
            "@computes(ModificationKey, 'f')\ndef a(f): return f",
            "rewrites",
        ),
        (RECT + "@computes(RectObject, 'pos')\ndef a(pos): return pos[::-1]", "reorders items of pos"),
        (RECT + "@computes(RectObject, 'pos')\ndef a(pos): return pos[:1]", "reorders items of pos"),
        (
            "class UVKey(v1.UVKey): pass\n@computes(UVKey, 'f')\n"
            "def a(idctr: Annotated[int, Around('Prefab', 'idctr')] = 1): return idctr",
            "also runs on overrides",
        ),
    ],
)
def test_a_rule_that_cannot_take_effect_is_refused(tmp_path, source, complaint):
    with pytest.raises(RegistryError, match=complaint):
        proven(tmp_path, OBJECTS + source)


@pytest.mark.parametrize(
    "source",
    [
        RECT + "@computes(RectObject, 'name', replaces='name')\ndef a(name): return None",
        "@migrates_overrides(257)\ndef a(overrides): return [x.replace(value=None) for x in overrides]",
    ],
    ids=["computed", "by a function of overrides"],
)
def test_an_override_that_becomes_null_is_dropped_as_a_loss(tmp_path, source):
    assert after(proven(tmp_path, OBJECTS + source), override(1, 257, "x")) == ([], {"/0/v": '"x"'})


def test_an_item_that_a_function_of_overrides_filters_out_is_a_loss(tmp_path):
    source = """
@migrates_overrides(262)
def early(overrides):
    return [x.replace(value=[k for k in x.value if k.f < 10]) if x.index < 0 else x for x in overrides]
"""
    assert list(after(proven(tmp_path, OBJECTS + source), override(1, 262, TRACK))[1]) == ["/0/v/1"]


def test_a_placements_length_stays_with_its_span_when_objects_get_another(tmp_path):
    fade = "class RectObject(v1.RectObject):\n  fade: Annotated[Span, Field(269), After('id')] = Span()"
    later = "@computes(RectObject, 'sp', replaces='sp')\ndef a(sp): return Span(sp.start, sp.length * 2)"
    with pytest.raises(RegistryError, match=r"v5/.*1282"):
        proven(tmp_path, OBJECTS + fade, OBJECTS + RECT + later)


def test_an_item_that_a_computation_leaves_out_fails_its_package(tmp_path):
    source = "@computes(RectObject, 'pos')\ndef early(pos): return [key for key in pos if key.f < 10]"
    to = proven(tmp_path, OBJECTS + RECT + source)
    assert list(after(to, override(1, 262, TRACK))[1]) == ["/0/v/1"]
    with pytest.raises(FailedError, match=r"say what becomes of those with @migrates_overrides\(262\)"):
        after(to, override(1, 262, TRACK[1], index=0))


WHOLE_OBJECTS = {
    "a step": "class TextObject(v1.TextObject): pass\n"
    "@step\ndef lift(old: v1.TextObject, losses) -> TextObject: return carry(old, TextObject, losses, l=5)",
    "a retirement": "@retires\ndef flat(old: v1.EffectObject, losses) -> v1.ShapeObject:\n"
    "  return carry(old, v1.ShapeObject, losses)\noverrides_dropped(1025)",
    "a prefab's function": "class Prefab(v1.Prefab, generation=4): pass\n"
    "@computes(Prefab, 'objs')\ndef turn(objs): return objs[::-1]",
}


@pytest.mark.parametrize("source", WHOLE_OBJECTS.values(), ids=WHOLE_OBJECTS)
def test_a_function_of_whole_objects_needs_a_word_on_overrides(tmp_path_factory, source):
    with pytest.raises(RegistryError, match=r"is given whole objects.*overrides_stay\(\)"):
        proven(tmp_path_factory.mktemp("silent"), OBJECTS + source)
    to = proven(tmp_path_factory.mktemp("told"), f"{OBJECTS}{source}\noverrides_stay()")
    assert after(to, override(1, 260, 2)) == ([(1, 260, -1, 2)], {})


def test_an_override_that_the_game_ignored_stays_unless_it_would_come_alive_or_hide_another(tmp_path):
    to = proven(
        tmp_path,
        OBJECTS + "class ShapeObject(v1.ShapeObject):\n  sh: I32 = 0\n"
        "class RectObject(v1.RectObject):\n  l: Annotated[I32, Field(269)] = 0",
    )
    old = [(2, 269, 9), (1, 515, 300), (1, 260, 7), (1, 269, "x"), (1, 999, 1), (2, 260, 8), (2, 260, None)]
    assert after(to, *(override(*each) for each in old)) == (
        [(1, 269, -1, 7), (1, 999, -1, 1), (2, 260, -1, None)],
        {"/0/v": "9", "/1/v": "300", "/3/v": '"x"', "/5/v": "8"},
    )


RENUMBERED = """
class RectObject(v1.RectObject): pass
class ModificationKey(v1.ModificationKey): pass
class IdPair(v1.IdPair): pass
class Prefab(v1.Prefab, generation=4): pass
@computes(RectObject, "id", replaces="id")
@computes(ModificationKey, "id", replaces="id")
def renumbered(id): return 2 * id if id > 0 else id
@computes(RectObject, "pid", replaces="pid")
def parent(pid): return renumbered(pid)
@computes(IdPair, "k", replaces="k")
def original(k): return renumbered(k)
@computes(IdPair, "v", replaces="v")
def copy(v): return renumbered(v)
@computes(Prefab, "idctr", replaces="idctr")
def counter(idctr): return 2 * idctr
"""


def test_an_override_follows_its_object_to_a_new_id(tmp_path):
    to = proven(tmp_path, OBJECTS + RENUMBERED)
    assert after(to, override(1, 260, 5), override(ROOT, 257, ""))[0] == [
        (2, 260, -1, 5),
        (ROOT, 257, -1, ""),
    ]
    clean = JSON.encode(level_of([placed(PREFAB, override(1, 260, 5))], [PREFAB]))
    shouted = clean.replace(b'{"k":1,"v":', b'{"K":1,"V":')
    assert (
        shouted != clean
        and migrate(shouted, JSON, "Level", to).data == migrate(clean, JSON, "Level", to).data
    )


def test_a_placement_that_a_function_builds_in_its_new_class_is_not_left_with_old_json(tmp_path):
    source = """
DOMAINS = ['Prefab']
class UVKey(v1.UVKey):
    n: I32 = 0
class PrefabObject(v1.PrefabObject): pass
class GameLevel(v1.GameLevel, generation=4): pass
@computes(GameLevel, 'objs', replaces='objs')
def renew(objs, losses):
    return [carry(each, PrefabObject, losses) if isinstance(each, PrefabObject) else each for each in objs]
"""
    with pytest.raises(RegistryError, match="has made a new PrefabObject"):
        proven(tmp_path, source)


def test_a_blob_keeps_the_key_of_an_override_and_the_text_of_one_that_does_not_change():
    odd = v1.Modification(key=v1.ModificationKey(id=1, f=262), v=Opaque(rb'[{"x":"\ud83d"}]'))
    spaced = v1.Modification(key=v1.ModificationKey(f=259), v=Opaque(b"[ 1, 2 ]"))
    prefab = v1.Prefab(objs=(v1.PrefabObject(mod=(Item(v1.ModificationKey(id=2), odd), spaced)),))
    upgrade = migrate(BLOB.encode(prefab), BLOB, "Prefab", target(4))
    (placement,) = BLOB.decode(BLOB.open(upgrade.data, "Prefab"), target(4).shapes["Prefab"]).objs
    first, second = placement.mod
    assert (first.key.id, first.value.key.id, second.v) == (2, 1, spaced.v)
    assert json.loads(first.value.v.json)[0]["hold"] is False
    assert [(loss.location, loss.old_value) for loss in upgrade.losses] == [
        ("/objs/0/1/mod/0/v", r'"\ud83d"')
    ]
