"""Where two of a generation's functions have a say in one record, both count or the generation is refused."""

import pytest

from levelshift.encoding import BLOB, JSON
from levelshift.encoding.values import Span
from levelshift.errors import RegistryError
from levelshift.problems import FailedError
from levelshift.versions import v1
from tests.engine.engine import decoded, future, migrate, proven, rewritten

OBJECTS = "DOMAINS = ['GameLevel', 'Prefab']\n"
KEYFRAMES = "DOMAINS = 'GameLevel Prefab GameEvents CameraEvents PlayerEvents AudioLevel'.split()\n"
SHIFT = """
class RectObject(v1.RectObject): pass
class ShapeObject(v1.ShapeObject): pass
@computes_each(RectObject, 'pos', 'f')
def shift(f, sp): return f + sp.start - 1
overrides_stay(259, 262, 1282)
"""
HOLD = """
class Keyframe(v1.Keyframe):
    frame: Annotated[I32, Was('f')] = 1
    hold: bool = False
@computes(Keyframe, 'hold')
def hold(e): return e == 1
"""
SHAPE = v1.ShapeObject(id=1, l=3, sp=Span(11, 50), pos=(v1.PosKey(f=1, e=1), v1.PosKey(f=5, e=0)))


def migrated(to):
    """The shape and the locations of the losses, on which both encodings and both paths must agree."""
    results = []
    for codec in (JSON, BLOB):
        old = codec.encode(v1.Prefab(objs=(SHAPE,), idctr=2))
        upgrade = migrate(old, codec, "Prefab", to)
        assert rewritten(old, codec, "Prefab", False, to) == (upgrade.data, upgrade.losses)
        (shape,) = decoded(upgrade.data, codec, "Prefab", to).objs
        results.append((shape, [loss.location for loss in upgrade.losses]))
    assert results[0] == results[1]
    return results[0]


def test_an_items_own_computation_sees_the_value_from_before_its_owners(tmp_path):
    source = """
class Keyframe(v1.Keyframe):
    frame: Annotated[I32, Was('f')] = 1
    local: I32 = 0
@computes(Keyframe, 'local')
def keep(f): return f
"""
    shape, losses = migrated(proven(tmp_path, KEYFRAMES + SHIFT + source))
    assert ([(key.frame, key.local) for key in shape.pos], losses) == ([(11, 1), (15, 5)], [])


def test_an_heir_can_compute_the_same_member_of_the_items_in_its_own_way(tmp_path):
    source = "@computes_each(ShapeObject, 'pos', 'f')\ndef double(f): return 2 * f"
    shape, _ = migrated(proven(tmp_path, OBJECTS + SHIFT + source))
    assert [key.f for key in shape.pos] == [2, 10]


BUILT = """
class PosKey(v1.PosKey): pass
class ShapeObject(v1.ShapeObject): pass
STILL = PosKey(f=9, e=1)
@computes(ShapeObject, 'pos', replaces='pos')
def build(pos, losses): return [%s for key in pos]
overrides_stay(262)
"""


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        ("v1.PosKey(f=key.f, e=1)", [(1, True), (5, True)]),
        ("carry(key, v1.PosKey, losses)", [(1, True), (5, False)]),
        ("PosKey(frame=key.f, e=1)", [(1, False), (5, False)]),
        ("carry(key, PosKey, losses, hold=key.f == 5)", [(1, False), (5, True)]),
        ("STILL", [(9, False), (9, False)]),
    ],
)
def test_functions_run_on_the_old_records_in_a_result_and_never_on_the_new(tmp_path, key, expected):
    shape, _ = migrated(proven(tmp_path, KEYFRAMES + HOLD + BUILT % key))
    assert [(key.frame, key.hold) for key in shape.pos] == expected


def test_a_retired_form_that_is_carried_into_an_old_class_is_computed(tmp_path):
    source = """
@retires
def flatten(old: v1.ShapeObject, losses: Losses) -> RectObject: return carry(old, v1.RectObject, losses)
overrides_stay()
overrides_dropped(513, 514, 515, 516, 517, 518)
"""
    shift = SHIFT.replace("class ShapeObject(v1.ShapeObject): pass", "")
    shape, losses = migrated(proven(tmp_path, OBJECTS + shift + source))
    assert ([key.f for key in shape.pos], losses) == ([11, 15], [])


def step_of(model):
    return f"@step\ndef whole(old: v1.{model}, losses) -> {model}: return carry(old, {model}, losses)\n"


REFUSED = {
    "would skip hold; carry into v3.PosKey": KEYFRAMES + HOLD + BUILT % "carry(key, PosKey, losses)",
    "would skip whole": f"{OBJECTS}DOMAINS += ['CameraEvents']{BUILT % 'carry(key, PosKey, losses)'}"
    + f"{step_of('PosKey')}",
    "cannot have a step, since": f"{KEYFRAMES}class Keyframe(v1.Keyframe): pass\n{step_of('Keyframe')}",
    "ShapeObject has the step whole, and shift too": OBJECTS + SHIFT + step_of("ShapeObject"),
    "Marker has the step whole, and early too": "DOMAINS = ['GameEvents']\nclass Marker(v1.Marker): pass\n"
    + f"{step_of('Marker')}@computes(Marker, 'f')\ndef early(f): return f",
    "ease and shift both compute ShapeObject.pos": OBJECTS
    + SHIFT
    + "@computes_each(ShapeObject, 'pos', 'e')\ndef ease(e, l): return l",
    "PosKey itself does not simply carry that member": KEYFRAMES
    + SHIFT
    + "class Keyframe(v1.Keyframe): pass\n@computes(Keyframe, 'f')\ndef early(f): return f",
}


@pytest.mark.parametrize("complaint", REFUSED)
def test_a_combination_that_needs_another_rule_is_refused(tmp_path, complaint):
    with pytest.raises(RegistryError, match=complaint):
        proven(tmp_path, REFUSED[complaint])


NULL_ITEMS = {
    "retired": "@retires\ndef drop(old: v1.ShapeObject, losses: Losses) -> None: return None\n"
    "overrides_dropped(513, 514, 515, 516, 517, 518)",
    "computed": """
class Prefab(v1.Prefab, generation=4): pass
@computes(Prefab, 'objs')
def drop(): return [None]""",
    "newly keyed": "class RectObject(v1.RectObject):\n    pos: Annotated[Many[v1.PosKey], KeyedBy('f')] = ()",
}


@pytest.mark.parametrize("source", NULL_ITEMS.values(), ids=NULL_ITEMS)
def test_a_null_that_ends_up_in_a_dictionary_is_the_fault_of_the_generation(tmp_path, source):
    to = future(tmp_path, f"{OBJECTS}{source}\noverrides_stay()")
    prefab = v1.Prefab(objs=(v1.ShapeObject(id=1, pos=(None,)),), idctr=2)
    for codec in (JSON, BLOB):
        with pytest.raises(FailedError, match="leaves a null item in a dictionary"):
            migrate(codec.encode(prefab), codec, "Prefab", to)
