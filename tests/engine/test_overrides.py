"""Overrides under the generations that the rehearsals and the made-up ones leave out."""

import pytest

from levelshift.encoding import BLOB, JSON
from levelshift.encoding.values import Opaque, Span
from levelshift.engine import templates
from levelshift.engine.footprint import Footprint, footprint_of
from levelshift.problems import FailedError
from levelshift.versions import v1
from levelshift.versions.authoring import carry
from tests.engine.copies import ROOT, as_json, assert_copies_are_migrated, guid, level_of, override, placed
from tests.engine.engine import by_value, future, migrate, target

both_codecs = pytest.mark.parametrize("codec", [JSON, BLOB], ids=["json", "blob"])

OBJECTS = "DOMAINS = ['GameLevel', 'Prefab']\n"
TRACK = (v1.PosKey(f=1), v1.PosKey(f=20))
PREFAB = v1.Prefab(
    pfid=guid(1),
    objs=(v1.ShapeObject(id=1, l=3, sp=Span(101, 50), pos=TRACK), v1.EffectObject(id=2, l=4)),
    idctr=3,
)


def level(*overrides):
    return level_of([placed(PREFAB, *overrides)], [PREFAB])


def outcome(upgrade, codec, to):
    """The placement's overrides, and the losses."""
    overrides = as_json(upgrade.data, codec, to)["v"]["game"]["v"]["objs"][0][1]["mod"]
    losses = {loss.location: loss.old_value for loss in upgrade.losses if loss.envelope == "/game"}
    return [(*each["key"].values(), each["v"]) for each in overrides], losses


def judged(to, codec, *overrides):
    return outcome(assert_copies_are_migrated(level(*overrides), to, codec), codec, to)


def in_a_library(to, *overrides):
    prefab = v1.Prefab(pfid=guid(2), objs=(placed(PREFAB, *overrides),))
    new = by_value(migrate(JSON.encode(prefab), JSON, "Prefab", to).data)
    return [(each["key"]["f"], each["v"]) for each in new["v"]["objs"][0][1]["mod"]]


SHIFT_IN_A_STEP = """
class RectObject(v1.RectObject): pass
@step
def shift(old: v1.RectObject, losses: Losses) -> RectObject:
    def moved(index, key):
        losses.moved(f"/pos/{index}/f")
        return carry(key, v1.PosKey, losses.at(f"/pos/{index}"), f=key.f + old.sp.start - 1)
    return carry(old, RectObject, losses, pos=tuple(moved(*each) for each in enumerate(old.pos)))
"""


@both_codecs
def test_a_step_sees_the_other_members_of_the_template(tmp_path, codec):
    to = future(tmp_path, OBJECTS + SHIFT_IN_A_STEP)
    ((*_, track),), losses = judged(to, codec, override(1, 262, TRACK[:1]))
    assert (track[0]["f"], losses) == (101, {})


def test_without_the_template_a_step_lets_through_what_it_only_carries(tmp_path):
    to = future(tmp_path, OBJECTS + SHIFT_IN_A_STEP)
    assert in_a_library(to, override(1, 260, 7), override(1, 257, "x")) == [(260, 7), (257, "x")]
    with pytest.raises(FailedError, match="needs the object's sp"):
        in_a_library(to, override(1, 262, TRACK))


def test_a_steps_footprint_is_everything_unless_its_source_shows_less():
    def plain(old, losses):
        if old.a:
            return carry(old, v1.RectObject, losses, l=old.pid, name="")
        return carry(old, v1.RectObject, losses, l=1)

    def handed_on(old, losses):
        return carry(old, v1.RectObject, losses, l=len(repr(old)))

    def unpacked(old, losses):
        return carry(old, v1.RectObject, losses, **vars(losses))

    def rebound(old, losses):
        old = v1.RectObject()
        return carry(old, v1.RectObject, losses)

    def built(old, losses):
        return v1.RectObject(l=old.l)

    assert footprint_of(plain, carry) == Footprint({"a", "pid"}, {"l", "name"}, {"l"})
    assert footprint_of(handed_on, carry) == Footprint(None, {"l"}, {"l"})
    assert {footprint_of(each, carry) for each in (unpacked, rebound, built)} == {Footprint()}
    assert footprint_of(plain, print) == Footprint()


MERGED = """
class RectObject(v1.RectObject, without=["a", "l"]):
    depth: Annotated[I32, Field(269)] = 0
@computes(RectObject, "depth", replaces=["a", "l"])
def merge(a, l): return l if a else -l
"""


@both_codecs
def test_an_override_of_one_of_two_merged_members(tmp_path, codec):
    to = future(tmp_path, OBJECTS + MERGED)
    assert judged(to, codec, override(1, 258, False), override(2, 260, 4)) == (
        [(1, 269, -1, -3), (2, 269, -1, 4)],
        {},
    )
    assert in_a_library(to, override(1, 258, False), override(1, 260, 5)) == [(269, -5)]


@both_codecs
def test_an_override_that_the_game_ignored_does_not_come_alive(tmp_path, codec):
    to = future(
        tmp_path,
        OBJECTS + "class ShapeObject(v1.ShapeObject, without='txid'):\n  sh: I32 = 0\n"
        "class RectObject(v1.RectObject):\n"
        "  tex: Annotated[I32, Was('txid'), Field(516)] = 0\n  z: Annotated[I32, Field(269)] = 0",
    )
    ignored = [override(2, 516, 8), override(1, 269, 9), override(1, 515, 300)]
    old = codec.encode(level(*ignored, override(1, 516, 7), override(1, 999, 1)))
    overrides, losses = outcome(migrate(old, codec, "Level", to), codec, to)
    assert overrides == [(1, 516, -1, 7), (1, 999, -1, 1)]
    assert losses == {"/objs/0/1/mod/0/v": "8", "/objs/0/1/mod/1/v": "9", "/objs/0/1/mod/2/v": "300"}
    with pytest.raises(FailedError, match="which kind of object"):
        in_a_library(to, override(1, 516, 7))


@both_codecs
def test_an_effect_that_no_override_can_have_is_a_loss(tmp_path, codec):
    to = future(
        tmp_path,
        OBJECTS + "class RectObject(v1.RectObject):\n  high: bool = False\n"
        "@computes(RectObject, 'high')\ndef high(l): return l > 5",
    )
    upgrade = migrate(codec.encode(level(override(1, 260, 4), override(2, 260, 9))), codec, "Level", to)
    assert outcome(upgrade, codec, to) == ([(1, 260, -1, 4), (2, 260, -1, 9)], {"/objs/0/1/mod/1/v": "9"})


@both_codecs
def test_a_copy_that_would_need_a_null_override_fails(tmp_path, codec):
    to = future(
        tmp_path,
        OBJECTS + "class RectObject(v1.RectObject): pass\n"
        "@computes(RectObject, 'name', replaces='name')\ndef hide(name, a): return name if a else None",
    )
    with pytest.raises(FailedError, match="needs a name that no override can give it"):
        migrate(codec.encode(level(override(1, 258, False))), codec, "Level", to)


@both_codecs
def test_a_loss_in_an_override_is_located_in_it(tmp_path, codec):
    to = future(
        tmp_path,
        OBJECTS + "class RectObject(v1.RectObject): pass\n"
        "@computes(RectObject, 'pos', replaces='pos')\ndef first(pos): return pos[:1]",
    )
    overrides, losses = judged(to, codec, override(2, 260, 1), override(1, 262, TRACK[::-1]))
    assert (len(overrides[1][-1]), list(losses)) == (1, ["/objs/0/1/mod/1/v/1"])


@both_codecs
def test_an_object_that_becomes_another_kind(tmp_path, codec):
    to = future(
        tmp_path,
        OBJECTS + "@retires\ndef to_shape(old: v1.EffectObject, losses: Losses) -> v1.ShapeObject:\n"
        "  return carry(old, v1.ShapeObject, losses, sh=old.l)",
    )
    overrides, losses = judged(
        to, codec, override(2, 260, 9), override(2, 1025, guid(5)), override(2, 516, 1)
    )
    assert overrides == [(2, 260, -1, 9), (2, 515, -1, 9)]
    assert losses.keys() == {"/objs/0/1/mod/1/v", "/objs/0/1/mod/2/v"}


RENUMBERED_OBJECTS = """
class RectObject(v1.RectObject): pass
class ModificationKey(v1.ModificationKey): pass
class IdPair(v1.IdPair): pass
class Prefab(v1.Prefab, generation=4): pass
def renumbered(number): return number + 10 if 0 < number < 10 else number
@computes(RectObject, "id", replaces="id")
def own(id): return renumbered(id)
@computes(ModificationKey, "id", replaces="id")
def addressed(id): return renumbered(id)
@computes(IdPair, "k", replaces="k")
def paired(k): return renumbered(k)
@computes(Prefab, "idctr", replaces="idctr")
def counter(idctr): return idctr + 10
@computes_each(RectObject, "pos", "f")
def shift(f, sp): return f + sp.start - 1
"""


@both_codecs
def test_a_new_override_follows_its_object_to_a_new_id(tmp_path, codec):
    to = future(tmp_path, OBJECTS + RENUMBERED_OBJECTS)
    upgrade = migrate(codec.encode(level(override(1, 259, Span(5, 5)))), codec, "Level", to)
    assert [each[:2] for each in outcome(upgrade, codec, to)[0]] == [(11, 259), (11, 262)]


@both_codecs
def test_a_function_of_the_prefab_must_not_change_an_overridden_object(tmp_path, codec):
    to = future(
        tmp_path,
        "class Prefab(v1.Prefab, generation=4): pass\n"
        "@computes(Prefab, 'objs', replaces='objs')\ndef lift(objs, losses):\n"
        "  return [carry(objs[0], v1.ShapeObject, losses.at('/objs/0/1'), l=9), *objs[1:]]",
    )
    assert migrate(codec.encode(level(override(2, 260, 1), override(ROOT, 257, ""))), codec, "Level", to).data
    with pytest.raises(FailedError, match="changes the object at /objs/0/1, which a placement overrides"):
        migrate(codec.encode(level(override(1, 260, 1))), codec, "Level", to)


def test_an_override_that_a_domains_function_rebuilds_is_not_left_with_old_json(tmp_path):
    to = future(
        tmp_path,
        "DOMAINS = ['Prefab', 'CameraEvents']\nclass PosKey(v1.PosKey):\n  n: I32 = 0\n"
        "class Modification(v1.Modification): pass\nclass GameLevel(v1.GameLevel, generation=4): pass\n"
        "@computes(GameLevel, 'objs', replaces='objs')\ndef renew(objs, losses):\n"
        "  mod = [carry(each, Modification, losses) for each in objs[0].mod]\n"
        "  return [carry(objs[0], v1.PrefabObject, losses, mod=mod)]",
    )
    with pytest.raises(FailedError, match="has made a new Modification"):
        migrate(JSON.encode(level(override(1, 262, TRACK))), JSON, "Level", to)


@both_codecs
def test_one_kind_of_object_computes_a_member_that_its_base_gains(tmp_path, codec):
    to = future(
        tmp_path,
        OBJECTS + "class RectObject(v1.RectObject):\n  z: Annotated[I32, Field(269)] = 0\n"
        "class ShapeObject(v1.ShapeObject): pass\n@computes(ShapeObject, 'z')\ndef depth(l): return -l",
    )
    overrides, _ = judged(to, codec, override(1, 260, 7), override(2, 260, 8))
    assert overrides == [(1, 260, -1, 7), (2, 260, -1, 8), (1, 269, -1, -7)]


def test_a_template_whose_ids_lost_their_roles_counts_as_missing(tmp_path):
    to = future(
        tmp_path,
        OBJECTS + "class IdPair(v1.IdPair, without='v'): pass",
        OBJECTS + SHIFT_IN_A_STEP,
    )
    with pytest.raises(FailedError, match="only its template can tell"):
        migrate(JSON.encode(level(override(1, 262, TRACK))), JSON, "Level", to)


@both_codecs
def test_a_template_is_read_once_however_often_it_is_placed(codec, monkeypatch):
    reads = []
    read_member = templates.read_member

    def watched(record, name, at):
        reads.append(type(record).__name__)
        return read_member(record, name, at)

    monkeypatch.setattr(templates, "read_member", watched)
    counts = []
    for count in (1, 30):
        reads.clear()
        placements = [placed(PREFAB, override(1, 259, Span(n, 5)), id=n) for n in range(100, 100 + count)]
        migrate(codec.encode(level_of(placements, [PREFAB])), codec, "Level", target(5))
        counts.append(reads.count("ShapeObject"))
    assert counts[0] == counts[1] > 0


def test_a_lone_surrogate_in_a_blobs_override_is_a_loss():
    odd = v1.Modification(key=v1.ModificationKey(f=262), v=Opaque(rb'[{"x":"\ud83d"}]'))
    prefab = v1.Prefab(objs=(v1.PrefabObject(mod=(odd,)),))
    (loss,) = migrate(BLOB.encode(prefab), BLOB, "Prefab", target(4)).losses
    assert (loss.location, loss.old_value) == ("/objs/0/1/mod/0/v", r'"\ud83d"')


AROUND_THE_PREFAB = """
DOMAINS = ['GameLevel', 'Prefab', 'CameraEvents']
class PosKey(v1.PosKey):
    n: I32 = 0
@computes(PosKey, 'n')
def count(idctr: Annotated[int, Around('Prefab', 'idctr')] = -1): return idctr
"""
SAME_TRACK = """
class RectObject(v1.RectObject): pass
@computes(RectObject, 'pos', replaces='pos')
def same(pos): return pos
"""


@pytest.mark.parametrize("more", ["", SAME_TRACK], ids=["alone", "with its template"])
def test_an_override_has_its_templates_prefab_around_it(tmp_path, more):
    to = future(tmp_path, AROUND_THE_PREFAB + more)
    for codec in (JSON, BLOB):
        data = codec.encode(level(override(1, 262, TRACK[:1]), override(ROOT, 262, TRACK[:1])))
        overrides, _ = outcome(migrate(data, codec, "Level", to), codec, to)
        assert [track[0]["n"] for *_, track in overrides] == [PREFAB.idctr] * 2
    with pytest.raises(FailedError, match="needs the idctr of its template's Prefab"):
        in_a_library(to, override(1, 262, TRACK))


TAGS = """
class RectObject(v1.RectObject):
    tags: Many[str] = ()
@step
def tag(old: v1.RectObject, losses: Losses) -> RectObject:
    new = carry(old, RectObject, losses, %s)
    return new
"""


def test_a_step_may_return_its_result_by_way_of_a_variable(tmp_path):
    to = future(tmp_path, OBJECTS + TAGS % "tags=('x',)")
    assert in_a_library(to, override(1, 260, 7)) == [(260, 7)]


def test_a_variable_that_is_read_or_set_in_another_way_widens_the_footprint():
    def read(old, losses):
        new = carry(old, v1.RectObject, losses, l=1)
        if new.a:
            new = carry(old, v1.RectObject, losses)
        return new

    def looped(old, losses):
        new = carry(old, v1.RectObject, losses)
        for new in losses:
            print(new)
        return new

    assert footprint_of(read, carry) == Footprint(None, frozenset("l"))
    assert footprint_of(looped, carry) == Footprint()


def test_a_step_that_counts_as_needing_every_member_is_told_the_remedy(tmp_path):
    to = future(tmp_path, OBJECTS + TAGS % "**{'tags': ('x',)}")
    with pytest.raises(FailedError, match="step tag counts as needing every member, so have it return carry"):
        in_a_library(to, override(1, 260, 7))


def test_only_the_override_that_has_an_effect_on_a_member_without_a_field_is_a_loss(tmp_path):
    to = future(tmp_path, OBJECTS + TAGS % "**{'tags': (old.name,)}")
    for codec in (JSON, BLOB):
        data = codec.encode(level(override(1, 257, "x"), override(1, 260, 4), override(1, 258, False)))
        overrides, losses = outcome(migrate(data, codec, "Level", to), codec, to)
        assert (len(overrides), list(losses)) == (3, ["/objs/0/1/mod/0/v"])
