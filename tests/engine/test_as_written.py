"""Everything that a generation's file says takes effect, or the folder is refused with what to write."""

import json

import pytest

from levelshift.encoding import BLOB, JSON
from levelshift.encoding.values import Span
from levelshift.engine import load_registry, plan_of
from levelshift.engine.proof import prove_generation
from levelshift.errors import RegistryError
from levelshift.problems import FailedError
from levelshift.versions import v1
from tests.engine.engine import REHEARSAL, future, migrate, proven, target
from tests.engine.prefabs import as_json, level_of
from tests.engine.test_kinds_of_change import EVENTS, KEYFRAMES, OBJECTS, VECTORS, both

MARKER = EVENTS + "class Marker(v1.Marker):\n"
COMPUTED = MARKER + "  n: I32 = 0\n@computes(Marker, 'n')\n"
BOTH = EVENTS + "class Marker(v1.Marker): pass\nclass Checkpoint(v1.Checkpoint): pass\n"
OF_MARKERS = "@computes(Marker, 'f', replaces='f')\n"
OF_CHECKPOINTS = "@computes(Checkpoint, 'f', replaces='f')\n"
EARLY = "def early(f): return f - 1\n"


@pytest.mark.parametrize(
    "source",
    [
        OF_MARKERS + EARLY + OF_CHECKPOINTS + EARLY,
        OF_MARKERS + OF_CHECKPOINTS + EARLY,
        "from ..common import early\n"
        "for model in (Marker, Checkpoint): computes(model, 'f', replaces='f')(early)",
        "from ..common import shift\nshift(Marker)\nshift(Checkpoint)",
    ],
    ids=["one name twice", "two decorators", "from a helper", "marked by a helper"],
)
def test_a_function_counts_once_its_decorator_has_run(tmp_path, source):
    helper = "from levelshift.versions.authoring import *\n" + EARLY
    (tmp_path / "common.py").write_text(
        helper + "def shift(model): computes(model, 'f', replaces='f')(early)"
    )
    old = v1.GameEvents(markers=(v1.Marker(f=5),), checkpoints=(v1.Checkpoint(f=8),))
    events, losses = both(proven(tmp_path, BOTH + source), old)
    assert (events["markers"][0]["f"], events["checkpoints"][0]["f"], losses) == (4, 7, {})


def test_an_edit_of_a_helper_makes_another_build(tmp_path):
    (tmp_path / "common.py").write_text("N = 1")
    first = future(tmp_path, "from ..common import N\n" + MARKER + "  n: I32 = N").registry
    (tmp_path / "common.py").write_text("N = 2")
    second = load_registry(str(tmp_path))
    assert (second.extra_digest != first.extra_digest, second.models["Marker"]().n) == (True, 2)


SLIPS = {
    r"Marker\.n has no type": MARKER + "  n = 0",
    "declares n twice": MARKER + "  n: I32 = 0\n  n: I32 = 1",
    "declares Marker twice": MARKER + "  n: I32 = 0\nclass Marker(v1.Marker):\n  m: I32 = 0",
    "take away the comma": MARKER + "  n: bool = False,",
    r"Marker\.n cannot have the default 300": MARKER + "  n: U8 = 300",
    "cannot have the default None": MARKER + "  n: I32 = None",
    "cannot have the default 'abc'": MARKER + "  n: Many[str] = 'abc'",
    "cannot have the default '12'": MARKER + "  n: Guid = '12'",
    r"cannot have the default \(1, 2\)": MARKER + "  n: Span = (1, 2)",
    "cannot have the default FloatValue": MARKER + "  n: v1.Vector2 = v1.FloatValue()",
    "as JSON and as a blob": MARKER + "  n: I32 | Absent = ABSENT",
    "has no effect there": MARKER + "  n: Annotated[I32, After('f')] | None = 0",
    "257 has no effect": MARKER + "  n: Annotated[I32, 257] = 0",
    "keep one": MARKER + "  n: Annotated[I32, After('f'), After('name')] = 0",
    "is no integer or guid": MARKER + "  n: Annotated[F32, MemberRole.TEXTURE_REFERENCE] = 0.0",
    "has the keyword withuot": EVENTS + "class Marker(v1.Marker, withuot='desc'): pass",
    "is no domain": EVENTS + "class Marker(v1.Marker, generation=4): pass",
    r"write class Marker\(v3.Marker\)": EVENTS + "class Marker(Record):\n  f: I32 = 1",
    "nothing calls early": MARKER + "  pass\n" + EARLY,
    "put @ before it": MARKER + "  pass\ncomputes(Marker, 'f')\ndef f(f): return f",
    "DOMAINS is defined a second time": "DOMAINS = ['Prefab']\n" + MARKER + "  pass",
    "early is defined a second time": COMPUTED + "def a(f): return early(f)\n" + EARLY + EARLY,
    "two functions give Marker.f, early and early": BOTH + (OF_MARKERS + EARLY) * 2,
    "add without='desc'": MARKER
    + "  n: str = ''\n@computes(Marker, 'n', replaces='desc')\ndef a(desc): return 0",
    "among its parameters": COMPUTED + "def a(*f): return 0",
    "would never be used": COMPUTED + "def a(f, name=Around('ThemeData', 'name')): return 0",
    "read a member as old.f": MARKER + "  pass\n@step\ndef a(old: v1.Marker, losses, f) -> Marker: return 0",
    "name the first parameter of a `f`": OBJECTS
    + "class RectObject(v1.RectObject): pass\n@computes_each(RectObject, 'pos', 'f')\ndef a(sp): return 0",
    "names a class and then one member": MARKER + "  pass\n@computes('Marker', 'f')\n" + EARLY,
    "a file of EffectData can hold EffectData": "class EffectData(v1.EffectData, generation=4): pass\n"
    "@computes(EffectData, 'slf')\ndef a(fps: Annotated[int, Around('LevelSettings', 'fps')]): return fps",
    "raised NameError": COMPUTED + "def a(f): return frame",
    "a gives no result": COMPUTED + "def a(f): f + 1",
    "cannot hold None": COMPUTED + "def a(f): return {1: 7}.get(f)",
    "raised KeyError: 2": COMPUTED + "def a(f): return {1: 7}[f]",
    "its members by name": COMPUTED + "def a(f): return v1.Marker(f).f",
    "indent it into its class": MARKER + "  pass\nrevive: bool = False",
    r"write Release\(gv=": MARKER + "  pass\nRELEASES += [('1.4.1', '1.4.1', 4)]",
    "without brackets": MARKER + "  pass\n@step(Marker)\ndef a(old, losses): return old",
    "which its annotation does not name": VECTORS
    + "DOMAINS += ['CompositeShape']\n@retires\ndef a(old: v1.Vector2Circle) -> v1.Vector2Value: return None",
    "compare with v3.Marker": COMPUTED + "def a(f): return int(f == Marker())",
    "PosKey.frame is inherited": KEYFRAMES
    + "class PosKey(v1.PosKey):\n  frame: Annotated[I32, Was('f')] = 1",
    "PosKey.e is inherited": KEYFRAMES + "class PosKey(v1.PosKey):\n  e: Annotated[U8, After('v')] = 0",
    "rebuilds LevelSettings.n, which a computes": "class LevelSettings(v1.LevelSettings, generation=4):\n"
    "  n: I32 = 0\n@computes(LevelSettings, 'n')\ndef a(fdur): return fdur\n"
    "class Level(v1.Level, generation=4): pass\n@computes(Level, 'settings')\n"
    "def b(settings, losses): return settings and rebuild(settings, losses.at('/settings'), n=1)",
    "'int' object has no attribute 'nope'": OBJECTS
    + "class ModificationKey(v1.ModificationKey):\n  n: I32 = 0\n"
    "@computes(ModificationKey, 'n')\ndef a(id): return id and id.nope",
    "'Color4ThemeRef' object has no attribute 'r'": EVENTS
    + "class Checkpoint(v1.Checkpoint): pass\n@computes(Checkpoint, 'f')\ndef a(clr): return int(clr.r)",
    "is migrated twice": "import itertools\nn = itertools.count()\n" + COMPUTED + "def a(): return next(n)",
    "as JSON and as a blob: /v/game/v/events/v/beats/0/bpb": EVENTS
    + "class BeatSegment(v1.BeatSegment): pass\n"
    "@computes(BeatSegment, 'bpb', replaces='bpb')\ndef a(sp, name): return len(type(sp).__name__)",
}


@pytest.mark.parametrize("complaint", SLIPS)
def test_a_slip_is_refused(tmp_path, complaint):
    with pytest.raises(RegistryError, match=complaint):
        proven(tmp_path, SLIPS[complaint])


def test_a_function_may_call_a_made_up_value_damaged(tmp_path):
    to = proven(tmp_path, COMPUTED + "def a(f): return required({1: 7}.get(f), '/f')")
    assert both(to, v1.GameEvents(markers=(v1.Marker(),)))[0]["markers"][0]["n"] == 7


@pytest.mark.parametrize(
    "sources",
    [
        [
            EVENTS + "class GameEvents(v1.GameEvents, generation=4):\n"
            "  checkpoints: Annotated[Many[v1.Checkpoint], KeyedBy('f')] = ()"
        ],
        [
            MARKER + "  t: Timestamp | Absent = ABSENT\n@computes(Marker, 't')\ndef a(): return NEVER",
            MARKER + "  n: I32 = 0",
        ],
        [
            OBJECTS
            + "class RectObject(v1.RectObject, without='l'): pass\noverrides_stay(260)\n"
            + "".join(
                f"class {heir}(v1.{heir}):\n  l: Annotated[I32, Field(260)] = 0\n"
                for heir in ("ShapeObject", "TextObject")
            )
        ],
    ],
    ids=["a list gets keys", "a member without a default", "a member moves to two heirs"],
)
def test_a_sound_generation_is_not_refused(tmp_path, sources):
    assert proven(tmp_path, *sources).registry.history[-1].number == 3 + len(sources)


@pytest.mark.parametrize("generation", [2, 3, 4, 5])
def test_the_built_in_generations_and_the_rehearsals_pass_the_proof(generation):
    registry = load_registry(str(REHEARSAL))
    prove_generation(registry.history[generation], registry)
    assert registry.history[generation].number == generation


def test_a_declared_default_is_new_and_an_older_one_is_migrated(tmp_path):
    source = """
DOMAINS += ['CompositeShape']
class Vector2Value(v1.Vector2Value):
    z: Annotated[F32, Was('x')] = 0.0
@computes(Vector2Value, 'y', replaces='y')
def flip(y): return -y
class ShapeObject(v1.ShapeObject):
    shadow: v1.Vector2 = v1.Vector2Value(x=1, y=2)
    glow: v1.Vector2 = Vector2Value(z=3, y=4)
    scale: F32 = 1
"""
    to = proven(tmp_path, VECTORS + source)
    shape = both(to, v1.Prefab(objs=(v1.ShapeObject(),)))[0]["objs"][0][1]
    assert json.dumps([shape["shadow"][1], shape["glow"][1], shape["scale"]]) == json.dumps(
        [{"z": 1.0, "y": 2.0}, {"z": 3.0, "y": 4.0}, 1.0]
    )
    assert to.registry.models["AlignmentKey"]().v.y == -0.5


def test_a_key_can_be_a_keyword(tmp_path):
    to = proven(
        tmp_path,
        MARKER + "  in_: I32 = 1\n@computes(Marker, 'in')\ndef a(f): return f",
        "from .. import v4\nclass Marker(v4.Marker):\n  from_: I32 = 0\n"
        "@computes(Marker, 'from_')\ndef b(in_): return in_ + 1\n"
        "class GameEvents(v4.GameEvents, generation=5):\n"
        "  markers: Annotated[Many[Marker], KeyedBy('in')] = ()\n"
        "@computes(GameEvents, 'markers')\ndef c(markers): return [each for each in markers if each.in_]",
    )
    (marker,) = both(to, v1.GameEvents(markers=(v1.Marker(f=5),)))[0]["markers"]
    assert (marker["in"], marker["from"]) == (5, 6)


HOLD = KEYFRAMES + "class Keyframe(v1.Keyframe):\n  hold: bool = True"
LATER = "from .. import v4\n" + OBJECTS + "class ShapeObject(v1.ShapeObject):\n  n: I32 = 0\n"


@pytest.mark.parametrize("name", ["v1.ColorHorizontalKey", "v4.ColorHorizontalKey", "v1.Keyframe"])
def test_any_class_of_a_model_does_for_isinstance(tmp_path, name):
    source = (
        f"@computes(ShapeObject, 'n')\ndef count(clr): return sum(isinstance(key, {name}) for key in clr)"
    )
    shape = v1.ShapeObject(clr=(v1.ColorHorizontalKey(), None))
    assert both(proven(tmp_path, HOLD, LATER + source), v1.Prefab(objs=(shape,)))[0]["objs"][0][1]["n"] == 1


def test_each_generation_names_every_model(tmp_path):
    source = "@computes(ShapeObject, 'uv')\ndef at_least_one(uv): return uv or [v4.UVKey(f=v3.Marker().f)]"
    to = proven(tmp_path, "from levelshift.versions.v1 import UVKey\n" + HOLD, LATER + source)
    assert both(to, v1.Prefab(objs=(v1.ShapeObject(),)))[0]["objs"][0][1]["uv"][0]["hold"] is True


@pytest.mark.parametrize(
    "source",
    [
        "@computes(ShapeObject, 'uv')\ndef a(uv): return uv or [v1.UVKey()]",
        "@computes(ShapeObject, 'n')\ndef a(uv): return sum(type(key) is v1.UVKey for key in uv)",
        "STILL = [v1.UVKey()]\n@computes(ShapeObject, 'n')\ndef a(uv): return list(uv) == STILL",
        "@computes(ShapeObject, 'uv')\ndef a(uv): return [getattr(v1, 'UVKey')() for key in uv]",
        "  more: Many[v1.UVKey] = (v1.UVKey(),)",
    ],
)
def test_a_stale_name_that_would_matter_is_refused_with_the_right_one(tmp_path, source):
    with pytest.raises(RegistryError, match=r"write (it with )?v4\.UVKey"):
        proven(tmp_path, HOLD, LATER + source)


@pytest.mark.parametrize("helper", ["is_still", "common.is_still", "common.all_are_still"])
def test_a_stale_name_in_a_helper_is_refused_too(tmp_path, helper):
    (tmp_path / "common.py").write_text(
        "from levelshift.versions import v1\n"
        "def is_still(key): return key == v1.UVKey()\n"
        "def all_are_still(key): return is_still(key) or not key and all_are_still(1)\n"
    )
    source = (
        "from .. import common\nfrom ..common import is_still\n"
        f"@computes(ShapeObject, 'n')\ndef a(uv): return sum(map({helper}, uv))"
    )
    with pytest.raises(RegistryError, match=r"common\.py, line 2: .*write it with v4\.UVKey"):
        proven(tmp_path, HOLD, LATER + source)


def test_a_class_starts_from_the_newest_shape_whichever_it_names(tmp_path):
    to = proven(tmp_path, MARKER + "  n: I32 = 4", MARKER + "  m: I32 = 5")
    assert list(both(to, v1.GameEvents(markers=(v1.Marker(),)))[0]["markers"][0].items())[-2:] == [
        ("n", 4),
        ("m", 5),
    ]


@pytest.mark.parametrize("codec", [JSON, BLOB], ids=["json", "blob"])
def test_a_span_that_the_game_would_move_is_not_written_but_one_that_a_file_had_is_no_fault(tmp_path, codec):
    source = """
class BeatSegment(v1.BeatSegment): pass
@computes(BeatSegment, 'sp', replaces='sp')
def early(sp): return sp._replace(start=sp.start - 1)
class GameLevel(v1.GameLevel, generation=4): pass
@computes(GameLevel, 'objs')
def turn(objs): return [each for each in objs if each.sp.start]
"""
    to = proven(tmp_path, EVENTS + source)
    with pytest.raises(FailedError, match=r"cannot hold a span of 1 frames from 0") as raised:
        migrate(codec.encode(v1.GameEvents(beats=(v1.BeatSegment(),))), codec, "GameEvents", to)
    assert raised.value.reason == "verify_failed"
    level = codec.encode(level_of([v1.RectObject(id=1, sp=Span(0, 5))]))
    new = as_json(migrate(level, codec, "Level", to).data, codec, to)
    assert new["v"]["game"]["v"]["objs"][0][1]["sp"] in ([0, 5], [1, 5])  # which the game reads alike


SHAPE = "class CompositeShape(v1.CompositeShape, generation=4%s):\n  %s\n@computes(CompositeShape, %s)\n"
CORNERS = tuple(v1.Vector2Value(x=x) for x in (1.0, 2.0, 3.0))


@pytest.mark.parametrize(
    ("source", "lost"),
    [
        (
            SHAPE % (", without='vts'", "tris: Many[v1.Vector2Rect] = ()", "'tris', replaces='vts'")
            + "def a(vts): return [v1.Vector2Rect()]",
            [],
        ),
        (SHAPE % ("", "pass", "'vts', replaces='vts'") + "def a(vts): return vts[1:]", ["/vts/0"]),
        (
            SHAPE % ("", "pass", "'vts', replaces='vts'") + "def a(vts): return [replace(vts[0], y=1)]",
            ["/vts"],
        ),
        (
            SHAPE % ("", "rest: Many[v1.Vector2Value] = ()", "'vts', replaces='vts'")
            + "def a(vts): return vts[:1]\n"
            + "@computes(CompositeShape, 'rest', replaces='vts')\ndef b(vts): return vts[1:]",
            [],
        ),
        (SHAPE % ("", "pass", "'vts', replaces='vts'") + "def a(vts): return None", ["/vts"]),
        (
            SHAPE % (", without='vts'", "x: F32 = 0.0", "'x', replaces='vts'")
            + "def a(vts): return vts[0].x if vts else 0",
            ["/vts"],
        ),
    ],
    ids=["other items", "filtered", "filtered and built anew", "split", "null", "one value"],
)
def test_a_list_that_is_replaced_loses_only_what_is_filtered_out(tmp_path, source, lost):
    assert list(both(proven(tmp_path, source), v1.CompositeShape(vts=CORNERS))[1]) == lost


def test_lists_that_are_merged_are_counted_together(tmp_path):
    source = """
class RectObject(v1.RectObject, without='sz'): pass
overrides_dropped(264, 265)
@computes(RectObject, 'sca', replaces=['sca', 'sz'])
def merge(sca, sz): return [key for key in (*sca, *sz) if key.f < 100]
"""
    old = v1.RectObject(id=1, sca=(v1.ScaKey(), v1.ScaKey(f=500)), sz=(v1.ScaKey(f=2),))
    assert list(both(proven(tmp_path, OBJECTS + source), v1.Prefab(objs=(old,)))[1]) == ["/objs/0/1/sca/1"]


def test_a_nan_that_a_computation_keeps_is_no_loss(tmp_path):
    source = "class ShakeKey(v1.ShakeKey): pass\n@computes(ShakeKey, 'x')\ndef a(x): return x"
    to = proven(tmp_path, "DOMAINS = ['CameraEvents']\n" + source)
    old = JSON.encode(v1.CameraEvents(shake=(v1.ShakeKey(x=float("nan")),)))
    assert not migrate(old, JSON, "CameraEvents", to).losses


ZOOM = "DOMAINS = ['CameraEvents']\nclass ZoomKey(v1.ZoomKey): pass\n"


@pytest.mark.parametrize(
    ("source", "lost"),
    [
        (
            ZOOM + "@computes(ZoomKey, 'v', replaces='v')\ndef a(v): return v1.FloatValue(v=2)",
            ["/zoom/0/v/1/note"],
        ),
        (ZOOM + "@computes(ZoomKey, 'v')\ndef a(v): return v1.FloatValue(v=2)", ["/zoom/0/v"]),
        (ZOOM + "@computes(ZoomKey, 'v', replaces='v')\ndef a(v): return replace(v, v=2)", []),
        (
            ZOOM + "@step\ndef a(old: v1.ZoomKey, losses) -> ZoomKey:\n"
            "  losses.moved('/v')\n  return carry(old, ZoomKey, losses, v=v1.FloatValue(v=2))",
            ["/zoom/0/v/1/note"],
        ),
        (
            "class CameraEvents(v1.CameraEvents, generation=4): pass\n"
            "@computes_each(CameraEvents, 'zoom', 'v')\ndef a(v): return v1.FloatValue(v=2)",
            ["/zoom/0/v/1/note"],
        ),
    ],
    ids=["built anew", "lost whole", "copied", "by a step", "for each item"],
)
def test_an_undeclared_key_in_a_value_that_is_rebuilt_stays_or_is_a_loss(tmp_path, source, lost):
    old = b'{"g":1,"v":{"zoom":[{"v":[0,{"v":1.0,"note":"mine"}]}]}}'
    upgrade = migrate(old, JSON, "CameraEvents", future(tmp_path, source))
    assert ([loss.location for loss in upgrade.losses], b"mine" in upgrade.data) == (lost, not lost)


def test_the_plan_says_what_happens_to_each_member():
    plan = {
        (row.generation, row.model, row.member): (row.change, row.overrides) for row in plan_of(target(5))
    }
    expected = {
        (4, "Keyframe", "hold"): ("computed by hold_constant_keys from e", None),
        (4, "RectObject", "tags"): ("defaulted to []", None),
        (4, "Vector2Circle", "rad"): ("replaced by dia", None),
        (4, "Marker", "desc"): ("lost", None),
        (4, "TextObject", "fill"): ("carried, and migrated inside", "773 follow"),
        (5, "EffectShapeTorus", "mjrad"): ("renamed from mnrad", None),
        (5, "RectObject", "sp"): ("carried", "259 by shift_overridden_positions"),
        (5, "PrefabObject", "sp"): ("carried", "1282 stay"),
        (5, "LevelSettings", "seed"): ("lost, unless move_seed moves it", None),
    }
    assert {key: plan[key] for key in expected} == expected
    assert {row.generation for row in plan_of(target(3))} == {3}
