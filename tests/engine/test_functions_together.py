"""Where two of a generation's functions have a say in one record, both count or the generation is refused."""

import pytest

from levelshift.encoding import BLOB, JSON
from levelshift.encoding.values import Span
from levelshift.errors import RegistryError
from levelshift.problems import FailedError
from levelshift.versions import v1
from tests.engine.engine import decoded, future, migrate

OBJECTS = "DOMAINS = ['GameLevel', 'Prefab']\n"
KEYFRAMES = """
DOMAINS = ['GameLevel', 'Prefab', 'GameEvents', 'CameraEvents', 'PostProcessingEvents', 'PlayerEvents']
DOMAINS += ['AudioLevel']
"""
SHIFT = """
class RectObject(v1.RectObject): pass
class ShapeObject(v1.ShapeObject): pass
@computes_each(RectObject, 'pos', 'f')
def shift(f, sp): return f + sp.start - 1
"""
SHAPE = v1.ShapeObject(id=1, l=3, sp=Span(11, 50), pos=(v1.PosKey(f=1, e=1), v1.PosKey(f=5, e=0)))


def migrated(to):
    """The shape and the locations of the losses, on which JSON and a blob must agree."""
    results = []
    for codec in (JSON, BLOB):
        upgrade = migrate(codec.encode(v1.Prefab(objs=(SHAPE,), idctr=2)), codec, "Prefab", to)
        (shape,) = decoded(upgrade.data, codec, "Prefab", to).objs
        results.append((shape, [loss.location for loss in upgrade.losses]))
    assert results[0] == results[1]
    return results[0]


def test_a_retired_form_that_is_carried_into_a_new_shape_is_computed(tmp_path):
    source = """
class RectObject(v1.RectObject): pass
@computes_each(RectObject, 'pos', 'f')
def shift(f, sp): return f + sp.start - 1
@retires
def flatten(old: v1.ShapeObject, losses: Losses) -> RectObject: return carry(old, RectObject, losses)
"""
    shape, losses = migrated(future(tmp_path, OBJECTS + source))
    assert ([key.f for key in shape.pos], losses) == ([11, 15], [])


CARRIED_KEYS = """
class PosKey(v1.PosKey):
    z: I32 = 0
class RectObject(v1.RectObject): pass
@step
def deepen(old: v1.RectObject, losses: Losses) -> RectObject:
    keys = [carry(key, PosKey, losses.at(f'/pos/{n}'), z=old.l) for n, key in enumerate(old.pos)]
    return carry(old, RectObject, losses, pos=keys)
"""


def test_a_nested_record_that_is_carried_gets_the_computations_and_renames_of_its_base(tmp_path):
    source = """
class Keyframe(v1.Keyframe, without='e'):
    frame: Annotated[I32, Was('f')] = 1
    hold: bool = False
@computes(Keyframe, 'hold', replaces='e')
def hold(e): return e == 1
"""
    shape, losses = migrated(future(tmp_path, KEYFRAMES + source + CARRIED_KEYS))
    assert ([(key.frame, key.hold, key.z) for key in shape.pos], losses) == (
        [(1, True, 3), (5, False, 3)],
        [],
    )


def test_a_carry_cannot_skip_a_step(tmp_path):
    source = """
class Keyframe(v1.Keyframe):
    hold: bool = False
@step
def hold(old: v1.Keyframe, losses: Losses) -> Keyframe: return carry(old, Keyframe, losses, hold=old.e == 1)
"""
    with pytest.raises(FailedError, match="its hold through hold; carry into the old PosKey"):
        migrated(future(tmp_path, KEYFRAMES + source + CARRIED_KEYS))


@pytest.mark.parametrize("mark", ["computes_each(RectObject, 'pos', 'f')", "computes(RectObject, 'pos')"])
def test_an_heirs_computes_each_cannot_cancel_the_computation_of_its_base(tmp_path, mark):
    source = f"""
class RectObject(v1.RectObject): pass
class ShapeObject(v1.ShapeObject): pass
@{mark}
def first(pos): return pos
@computes_each(ShapeObject, 'pos', 'e')
def ease(e, l): return l
"""
    with pytest.raises(RegistryError, match=r"ease and first both compute ShapeObject\.pos"):
        future(tmp_path, OBJECTS + source)


def test_an_heir_can_compute_the_same_member_of_the_items_in_its_own_way(tmp_path):
    source = "@computes_each(ShapeObject, 'pos', 'f')\ndef double(f): return 2 * f"
    shape, _ = migrated(future(tmp_path, OBJECTS + SHIFT + source))
    assert [key.f for key in shape.pos] == [2, 10]


CUT = """
@step
def cut(old: v1.ShapeObject, losses: Losses) -> ShapeObject:
    return carry(old, ShapeObject, losses, %s)
"""


def test_a_step_that_sets_a_computed_member_is_refused_at_loading(tmp_path):
    with pytest.raises(RegistryError, match="step cut sets pos, but shift computes"):
        future(tmp_path, OBJECTS + SHIFT + CUT % "pos=old.pos[:1]")


def test_a_step_whose_source_hides_that_it_sets_a_computed_member_fails(tmp_path):
    with pytest.raises(FailedError, match="step cut sets pos, but shift computes"):
        migrated(future(tmp_path, OBJECTS + SHIFT + CUT % "**{'pos': ()}"))


def test_a_step_and_a_computation_of_different_members_both_count(tmp_path):
    shape, losses = migrated(future(tmp_path, OBJECTS + SHIFT + CUT % "**{'l': 0}"))
    assert ([key.f for key in shape.pos], shape.l, losses) == ([11, 15], 0, ["/objs/0/1/l"])


NULL_ITEMS = {
    "retired": "@retires\ndef drop(old: v1.ShapeObject, losses: Losses) -> None: return None",
    "computed": """
class Prefab(v1.Prefab, generation=4): pass
@computes(Prefab, 'objs')
def drop(): return [None]""",
    "newly keyed": "class RectObject(v1.RectObject):\n    pos: Annotated[Many[v1.PosKey], KeyedBy('f')] = ()",
}


@pytest.mark.parametrize("source", NULL_ITEMS.values(), ids=NULL_ITEMS)
def test_a_null_that_ends_up_in_a_dictionary_is_the_fault_of_the_generation(tmp_path, source):
    to = future(tmp_path, OBJECTS + source)
    prefab = v1.Prefab(objs=(v1.ShapeObject(id=1, pos=(None,)),), idctr=2)
    for codec in (JSON, BLOB):
        with pytest.raises(FailedError, match="leaves a null item in a dictionary"):
            migrate(codec.encode(prefab), codec, "Prefab", to)
