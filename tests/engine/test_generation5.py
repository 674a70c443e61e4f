"""The second made-up generation, against the same changes written out by hand on plain JSON."""

from random import Random

import pytest

from levelshift.encoding import BLOB, JSON
from levelshift.encoding.values import ABSENT, Span
from levelshift.encoding.wire import to_f32
from levelshift.engine.walk import Walk
from levelshift.problems import FailedError
from levelshift.sample.catalogue import Recipe, package_files
from levelshift.versions import v1
from tests.engine.copies import ROOT, as_json, copies, guid, level_of, override, placed
from tests.engine.engine import REHEARSAL, by_value, migrate, target

both_codecs = pytest.mark.parametrize("codec", [JSON, BLOB], ids=["json", "blob"])

TRACK = (v1.PosKey(f=1), v1.PosKey(f=20, e=1))
PIVOT = (v1.AlignmentKey(f=5),)
INNER = v1.Prefab(
    pfid=guid(1),
    root=v1.RectObject(id=ROOT, sp=Span(1, 300), pos=TRACK[:1]),
    objs=(
        v1.ShapeObject(id=1, sp=Span(101, 50), pos=TRACK),
        v1.TextObject(id=2, sp=Span(11, 50), pos=TRACK),
    ),
)
OUTER = v1.Prefab(pfid=guid(2), objs=(placed(INNER, override(1, 259, Span(201, 9)), id=3, sp=Span(41, 300)),))


def object_by_hand(tag, members):
    start = abs(members["sp"][0])
    members = members | {"pos": [key | {"f": key["f"] + start - 1} for key in members["pos"]]}
    return [
        tag,
        {name: value for name, value in members.items() if name not in ("mod", "pv" if tag != 1 else "")},
    ]


def at_four_and_five(data, codec):
    four, five = (migrate(data, codec, "Level", target(number)) for number in (4, 5))
    losses = {
        (loss.envelope, loss.location): loss.old_value for loss in five.losses if loss.to_generation == 5
    }
    return as_json(four.data, codec, target(4)), as_json(five.data, codec, target(5)), losses


def assert_copies_are_right(four, five):
    before = copies(four, target(4).shapes["GameLevel"])
    after = copies(five, target(5).shapes["GameLevel"])
    for _, members in after.values():
        members.pop("mod", None)
    assert before and after == {address: object_by_hand(*copy) for address, copy in before.items()}


def test_it_is_short():
    assert len((REHEARSAL / "v5/__init__.py").read_text().splitlines()) < 100


@both_codecs
def test_a_sample_level(codec):
    data = package_files(Recipe(level=codec), Random(0))[f"level.{codec.name}"]
    four, five, losses = at_four_and_five(data, codec)
    assert_copies_are_right(four, five)
    old, new = four["v"], five["v"]
    moved = [five, new["settings"], new["game"], new["game"]["v"]["events"]]
    moved += [*new["resources"]["v"]["eff"], *new["resources"]["v"]["prefabs"]]
    assert ({each["g"] for each in moved}, new["resources"]["g"], target(5).required) == ({5}, 4, 5)
    objects = [[tag, {k: v for k, v in each.items() if k != "mod"}] for tag, each in new["game"]["v"]["objs"]]
    assert objects == [object_by_hand(*each) for each in old["game"]["v"]["objs"]]
    (before,), (after,) = (
        [each["v"]["shp"][1] for each in level["resources"]["v"]["eff"] if each["v"]["shp"][0] == 5]
        for level in (old, new)
    )
    assert (list(after)[:2], list(after.values())) == (["mjrad", "mnrad"], list(before.values()))
    assert before["mnrad"] != before["mjrad"]
    assert {location for _, location in losses} == {"/objs/0/1/pv", "/objs/3/1/pv", "/objs/4/1/mod/5/v"}


@both_codecs
@pytest.mark.parametrize(
    ("overrides", "addresses"),
    [
        ([override(1, 262, TRACK[1:])], [(1, 262, -1)]),
        ([override(1, 262, v1.PosKey(f=7), index=1)], [(1, 262, 1)]),
        ([override(2, 259, Span(31, 5))], [(2, 259, -1), (2, 262, -1)]),
        ([override(2, 259, Span(11, 5))], [(2, 259, -1)]),
        ([override(2, 262, TRACK), override(2, 259, Span(31, 5, 3))], [(2, 262, -1), (2, 259, -1)]),
        ([override(1, 262, TRACK)], [(1, 262, -1)]),
        ([override(1, 262, TRACK[:1]), override(1, 262, TRACK[1], index=0)], [(1, 262, -1)]),
        ([override(1, 262, TRACK[:1]), override(1, 262, None)], [(1, 262, -1)]),
        ([override(2, 262, None), override(2, 259, Span(31, 5))], [(2, 259, -1), (2, 262, -1)]),
        ([override(1, 268, PIVOT)], [(1, 268, -1)]),
        ([override(ROOT, 262, TRACK), override(ROOT, 1282, 9)], [(ROOT, 262, -1), (ROOT, 1282, -1)]),
        ([override(ROOT, 259, Span(9, 9)), override(77, 259, Span(9, 9))], [(ROOT, 259, -1), (77, 259, -1)]),
    ],
    ids=[
        "track",
        "one key",
        "span alone",
        "same start",
        "both",
        "equal to the template",
        "track and key",
        "hidden by a null",
        "null in the way",
        "pivot of a shape",
        "root",
        "never applied",
    ],
)
def test_overrides_are_judged_by_their_copies(codec, overrides, addresses):
    four, five, _ = at_four_and_five(codec.encode(level_of([placed(INNER, *overrides)], [INNER])), codec)
    assert_copies_are_right(four, five)
    assert [tuple(each["key"].values()) for each in five["v"]["game"]["v"]["objs"][0][1]["mod"]] == addresses


@both_codecs
def test_a_placement_that_starts_later_than_its_root_gets_an_override(codec):
    four, five, losses = at_four_and_five(
        codec.encode(level_of([placed(INNER, sp=Span(61, 1))], [INNER])), codec
    )
    assert_copies_are_right(four, five)
    (added,) = five["v"]["game"]["v"]["objs"][0][1]["mod"]
    assert (added["key"], added["v"][0]["f"], losses) == ({"id": ROOT, "f": 262, "i": -1}, 61, {})


@both_codecs
def test_an_override_reaches_into_a_prefab_inside_the_prefab(codec):
    overrides = [override(31, 262, TRACK), override(32, 259, Span(7, 7)), override(3, 259, Span(9, 9))]
    four, five, losses = at_four_and_five(
        codec.encode(level_of([placed(OUTER, *overrides)], [OUTER, INNER])), codec
    )
    assert_copies_are_right(four, five)
    assert (five["v"]["game"]["v"]["objs"][0][1]["mod"][0]["v"][0]["f"], losses) == (201, {})


@both_codecs
def test_an_override_of_the_pivot_of_a_text_is_a_loss(codec):
    level = level_of([placed(INNER, override(1, 268, PIVOT), override(2, 268, PIVOT))], [INNER])
    four, five, losses = at_four_and_five(codec.encode(level), codec)
    assert_copies_are_right(four, five)
    assert list(losses) == [("/game", "/objs/0/1/mod/1/v")]


@both_codecs
def test_a_library_file_has_no_templates(codec):
    def migrated(*overrides):
        prefab = v1.Prefab(pfid=guid(2), objs=(placed(INNER, *overrides),))
        return migrate(codec.encode(prefab), codec, "Prefab", target(5))

    assert b'"f":50,' in migrated(override(1, 262, TRACK), override(1, 259, Span(31, 5))).data
    assert migrated(override(1, 260, 7), override(1, 268, PIVOT)).losses == ()
    for alone, lacking in ((override(1, 262, TRACK), "sp"), (override(1, 259, Span(31, 5)), "pos")):
        with pytest.raises(FailedError, match=f"needs the object's {lacking}, which only") as raised:
            migrated(alone)
        assert raised.value.reason == "step_failed"


@both_codecs
def test_prefabs_that_place_each_other_fail_and_do_not_hang(codec):
    ids = (v1.IdPair(k=2, v=2),)
    cycle = v1.Prefab(pfid=guid(1), objs=(v1.PrefabObject(id=1, pfid=guid(1), ids=ids),))
    level = level_of([placed(cycle, override(2, 262, TRACK))], [cycle])
    with pytest.raises(FailedError, match="only its template can tell"):
        migrate(codec.encode(level), codec, "Level", target(5))


@both_codecs
@pytest.mark.parametrize(("fps", "seconds"), [(24, 61 / 24), (0, 0), (-5, 0), (None, 61 / 60)])
def test_a_marker_gets_its_time_from_the_levels_frame_rate(codec, fps, seconds):
    settings = None if fps is None else v1.LevelSettings(fps=fps)
    level = level_of([], settings=settings, events=v1.GameEvents(markers=(v1.Marker(f=62),)))
    _, five, losses = at_four_and_five(codec.encode(level), codec)
    assert (five["v"]["game"]["v"]["events"]["v"]["markers"][0]["sec"], losses) == (to_f32(seconds), {})


@both_codecs
def test_the_seed_moves_to_the_game(codec):
    _, five, losses = at_four_and_five(codec.encode(level_of([], settings=v1.LevelSettings(seed=7))), codec)
    assert list(five["v"]["game"]["v"].items())[-1] == ("seed", 7)
    assert ("seed" in five["v"]["settings"]["v"], losses) == (False, {})


@pytest.mark.parametrize("game", [None, ABSENT])
def test_the_seed_is_a_loss_in_a_level_with_no_game(game):
    level = level_of([], settings=v1.LevelSettings(seed=7), game=game)
    assert at_four_and_five(JSON.encode(level), JSON)[2] == {("/settings", "/seed"): "7"}


def test_a_domain_that_is_newer_than_its_level_gives_what_it_still_has():
    settings = b'"settings":{"g":5,"v":{"fps":10}}'
    game = b'"game":{"g":%d,"v":{"events":{"g":1,"v":{"markers":[{"f":6}]}}}}'
    new = migrate(b'{"g":5,"v":{%s,%s}}' % (settings, game % 5), JSON, "Level", target(5)).data
    assert by_value(new)["v"]["game"]["v"]["events"]["v"]["markers"][0]["sec"] == 0.5
    with pytest.raises(FailedError, match="LevelSettings is at generation 5, without the old seed"):
        migrate(b'{"g":1,"v":{%s,%s}}' % (settings, game % 1), JSON, "Level", target(5))


@both_codecs
def test_the_shortcuts_take_the_usual_object(codec, monkeypatch):
    walked = []
    record = Walk.record

    def watched(self, old, at):
        walked.append(type(old).__name__)
        return record(self, old, at)

    data = package_files(Recipe(level=codec, every_model=False), Random(0))[f"level.{codec.name}"]
    to = target(5)
    monkeypatch.setattr(Walk, "record", watched)
    migrate(data, codec, "Level", to)
    assert set(walked) == {"Marker"}
