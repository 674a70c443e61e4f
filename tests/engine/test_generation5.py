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
from tests.engine.engine import REHEARSAL, by_value, migrate, target
from tests.engine.prefabs import ROOT, as_json, guid, level_of, override, placed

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
    if "mod" in members:
        members["mod"] = list(overrides_by_hand(members["mod"]))
    return [tag, {name: value for name, value in members.items() if name != "pv" or tag == 1}]


def assert_objects_are_right(four, five):
    holders = [[each["game"], *each["resources"]["v"]["prefabs"]] for each in (four["v"], five["v"])]
    for old, new in zip(*holders, strict=True):
        assert new["v"]["objs"] == [object_by_hand(*each) for each in old["v"]["objs"]]


def at_four_and_five(data, codec):
    four, five = (migrate(data, codec, "Level", target(number)) for number in (4, 5))
    losses = {
        (loss.envelope, loss.location): loss.old_value for loss in five.losses if loss.to_generation == 5
    }
    return as_json(four.data, codec, target(4)), as_json(five.data, codec, target(5)), losses


def overrides_by_hand(overrides):
    last = {tuple(each["key"].values()): each["v"] for each in overrides}
    starts = {
        number: abs(v[0]) for (number, field, index), v in last.items() if (field, index) == (259, -1) and v
    }
    for each in overrides:
        number, field, index = each["key"].values()
        keys = [each["v"]] if index >= 0 else each["v"]
        if field == 262 and number in starts and each["v"] is not None:
            keys = [key and key | {"f": key["f"] + starts[number] - 1} for key in keys]
        yield each | {"v": keys[0] if index >= 0 else keys}


def test_it_is_short():
    assert len((REHEARSAL / "v5/__init__.py").read_text().splitlines()) < 100


@both_codecs
def test_a_sample_level(codec):
    data = package_files(Recipe(level=codec), Random(0))[f"level.{codec.name}"]
    four, five, losses = at_four_and_five(data, codec)
    assert_objects_are_right(four, five)
    old, new = four["v"], five["v"]
    moved = [five, new["settings"], new["game"], new["game"]["v"]["events"]]
    moved += [*new["resources"]["v"]["eff"], *new["resources"]["v"]["prefabs"]]
    assert ({each["g"] for each in moved}, new["resources"]["g"], target(5).required) == ({5}, 4, 5)
    (before,), (after,) = (
        [each["v"]["shp"][1] for each in level["resources"]["v"]["eff"] if each["v"]["shp"][0] == 5]
        for level in (old, new)
    )
    assert (list(after)[:2], list(after.values())) == (["mjrad", "mnrad"], list(before.values()))
    assert before["mnrad"] != before["mjrad"]
    assert {location for _, location in losses} == {"/objs/0/1/pv", "/objs/3/1/pv"}


OVERRIDES = {
    "a track alone": [override(1, 262, TRACK)],
    "a span alone": [override(2, 259, Span(31, 5))],
    "both": [override(2, 262, (*TRACK, None)), override(2, 259, Span(31, 5, 3))],
    "one key and the span": [override(1, 259, Span(31, 5)), override(1, 262, v1.PosKey(f=7), index=1)],
    "of two objects": [override(1, 259, Span(31, 5)), override(2, 262, TRACK)],
    "a null": [override(2, 262, None), override(2, 259, Span(31, 5))],
    "pivots": [override(1, 268, PIVOT), override(2, 268, PIVOT)],
    "the root": [override(ROOT, 262, TRACK), override(ROOT, 1282, 9), override(ROOT, 259, Span(9, 9))],
    "a copy inside the prefab": [override(31, 262, TRACK), override(31, 259, Span(7, 7))],
}


@both_codecs
@pytest.mark.parametrize("overrides", OVERRIDES.values(), ids=OVERRIDES)
def test_overrides_follow_the_generations_rule_with_their_template_or_without(codec, overrides):
    placement = placed(OUTER, *overrides, sp=Span(101, 9))
    for prefabs in ([OUTER, INNER], [v1.Prefab(pfid=guid(3), objs=(placement,))]):
        four, five, losses = at_four_and_five(codec.encode(level_of([placement], prefabs)), codec)
        assert_objects_are_right(four, five)
        assert losses == {}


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
