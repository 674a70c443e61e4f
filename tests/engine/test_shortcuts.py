"""The shortcuts give what the walk gives, take the usual value, and hide no bug of their own."""

import inspect
import shutil
import subprocess
import sys
import traceback
from pathlib import Path
from random import Random

import pytest

import levelshift
from levelshift.encoding import BLOB, JSON, wire
from levelshift.encoding.records import members_of
from levelshift.encoding.values import Span
from levelshift.engine.compiled import compiler, runs, shortcuts
from levelshift.engine.compiled.shortcuts import shortcuts_for
from levelshift.engine.walk import Walk
from levelshift.problems import FailedError
from levelshift.sample.catalogue import Recipe, package_files
from levelshift.versions import v1
from tests.engine.engine import (
    REHEARSAL,
    Values,
    compare,
    decoded,
    future,
    level,
    migrate,
    rewritten,
    spoilt,
    target,
)
from tests.engine.made_up import made_up_level

both_codecs = pytest.mark.parametrize("codec", [JSON, BLOB], ids=["json", "blob"])


@both_codecs
def test_shortcuts_agree_with_the_walk(codec):
    for seed in range(20):
        data = codec.encode(level(seed, nulls=seed % 2 / 10))
        assert rewritten(data, codec, "Level", True) == rewritten(data, codec, "Level", False)


def test_shortcuts_agree_with_the_walk_on_odd_json():
    kinds = set()
    for seed in range(500):
        domain = ("Prefab", "GameEvents", "EffectData", "PostProcessingEvents")[seed % 4]
        data = spoilt(JSON.encode(Values(seed, nulls=0).record(target(3).shapes[domain])), Random(seed))
        quick = rewritten(data, JSON, domain, True)
        assert quick == rewritten(data, JSON, domain, False), data
        kinds.add(type(quick and quick[0]).__name__)
    assert {"bytes", "Reason"} <= kinds


@pytest.fixture
def short_runs(monkeypatch):
    """Cut even a short list, before nearly every item."""
    monkeypatch.setattr(shortcuts, "LONGEST_TRIED_WHOLE", 1500)
    monkeypatch.setattr(runs, "RUN_BYTES", 300)


def game_of(objects):
    return b'{"g":1,"v":{"objs":[%s]}}' % b",".join(objects)


def test_runs_agree_with_the_walk(short_runs):
    kinds = set()
    for seed in range(60):
        values = Values(seed, nulls=0)
        objects = [JSON.encode(v1.RectObject(id=n, pos=(values.record(v1.PosKey),))) for n in range(20)]
        objects[seed % 20] = spoilt(objects[seed % 20], Random(seed))
        objects[-seed % 7] = objects[0].replace(b'"l":', b'"name":"twice","l":')
        quick = rewritten(game_of(objects), JSON, "GameLevel", True)
        assert quick == rewritten(game_of(objects), JSON, "GameLevel", False), seed
        kinds.add(type(quick and quick[0]).__name__)
    assert {"bytes", "Reason"} <= kinds


@pytest.mark.parametrize("case", ["a cut inside an item", "a null", "too many", "no list"])
def test_runs_leave_an_odd_list_to_the_walk(short_runs, monkeypatch, case):
    usual = JSON.encode(v1.RectObject())
    holder = usual.replace(b'"l":', b'"extra":[%s],"l":' % b",".join([usual] * 5))
    odd = {"a cut inside an item": holder, "a null": b"null"}.get(case, usual)
    data = game_of([*[usual] * 20, odd, usual])
    if case == "too many":
        monkeypatch.setattr(wire, "MAX_KEYED_ITEMS", 21)
    if case == "no list":
        data = b'{"g":1,"v":{"objs":"%s"}}' % (b"1," * 1000 + b"1")
    quick = rewritten(data, JSON, "GameLevel", True)
    assert quick == rewritten(data, JSON, "GameLevel", False)
    assert isinstance(quick[0], bytes) == (odd is holder)


def test_runs_take_the_usual_objects_of_a_long_list():
    (hop,) = target(4).hops("GameLevel", 1)
    data = package_files(Recipe(every_model=False, objects=200), Random(0))["level.json"]
    objects = dict(JSON.nested(JSON.open(data, "Level"), v1.Level))["/game"].members["objs"]
    objs = members_of(hop.source)["objs"].wire
    assert len(list(runs.guessed_runs(objs, objects))) > 10
    (migrated,) = shortcuts_for(hop.changes, binary=False).items(objs, objects)
    assert migrated.count(b'"tags":[]') == 200


OTHER_GENERATION = """
DOMAINS = "GameLevel GameEvents AudioLevel CameraEvents PlayerEvents PostProcessingEvents Prefab".split()
DOMAINS += ["EffectData"]

class Keyframe(v1.Keyframe, without="e"):
    frame: Annotated[I64, Was("f")] = 1
    hold: Annotated[bool, After(None)] = False

@computes(Keyframe, "hold")
def is_constant(e):
    return e == 1

class FloatValue(v1.FloatValue):
    sign: I8 = 0

@computes(FloatValue, "sign")
def sign(v):
    return -1 if v < 0 else 1

class Color3ThemeRef(v1.Color3ThemeRef, tag=9): pass
class VignetteKey(v1.VignetteKey, without=["cntr", "rou"]): pass
class Vector2Ring(Record, tag=6, joins=v1.Vector2): pass
"""


def test_shortcuts_agree_with_the_walk_in_another_generation(tmp_path):
    to = future(tmp_path, OTHER_GENERATION)
    for seed in range(12):
        text, binary = (codec.encode(level(seed, nulls=seed % 2 / 10)) for codec in (JSON, BLOB))
        results = []
        for codec, data in ((JSON, text), (BLOB, binary), (JSON, spoilt(text, Random(seed)))):
            results.append(rewritten(data, codec, "Level", True, to))
            assert results[-1] == rewritten(data, codec, "Level", False, to)
        assert compare(results[0][0], JSON, results[1][0], BLOB, "Level", to) == []
        assert results[0][1] == results[1][1]


def test_the_shortcuts_take_a_usual_object():
    (hop,) = target(4).hops("GameLevel", 1)
    data = package_files(Recipe(every_model=False), Random(0))["level.json"]
    game = dict(JSON.nested(JSON.open(data, "Level"), v1.Level))["/game"]
    objects = hop.source.__declaration__.own[-1].wire
    assert b'"hold":' in bytes(shortcuts_for(hop.changes, binary=False).text(objects, game.members["objs"]))
    assert shortcuts_for(hop.changes, binary=True).record(JSON.decode(game, hop.source).objs[0]).tags == ()


@both_codecs
def test_the_walk_takes_only_what_needs_it(codec, monkeypatch):
    """A bug that makes a shortcut misjudge a value raises nothing, so it shows only here."""
    walked = set()
    record = Walk.record

    def watched(self, old, at):
        walked.add(type(old).__name__)
        return record(self, old, at)

    data = package_files(Recipe(level=codec), Random(0))[f"level.{codec.name}"]
    to = target(4)
    monkeypatch.setattr(Walk, "record", watched)
    migrate(data, codec, "Level", to)
    # A marker has a loss, and a placement has overrides.
    assert walked - to.level_domains == {"Marker", "PrefabObject", "Modification"}


COMPUTED = """
DOMAINS = ["GameEvents"]
class Marker(v1.Marker):
    n: {0}
@computes(Marker, "n")
def number(f):
    return {1}
"""


def markers(codec):
    return codec.encode(v1.GameEvents(markers=(v1.Marker(f=3),)))


@both_codecs
@pytest.mark.parametrize(
    ("bug", "error"), [("nothing", NameError), ("old.nothing", AttributeError), ("old()", TypeError)]
)
def test_a_bug_in_generated_code_fails_a_test_and_only_slows_a_run(tmp_path, monkeypatch, codec, bug, error):
    to = future(
        tmp_path, COMPUTED.format("I32 = 0", f"f + 1  # {tmp_path}")
    )  # no other test has its registry
    monkeypatch.setattr(compiler.Compiler, "_add_computation", lambda *_: bug)

    with pytest.raises(RuntimeWarning, match=error.__name__) as raised:
        migrate(markers(codec), codec, "GameEvents", to)
    frame = traceback.extract_tb(raised.value.__context__.__traceback__)[-1]
    assert (frame.name, frame.line) == (
        "migrate_Marker" if codec is BLOB else "migrate_list_of_Marker",
        f"{bug},",
    )

    with pytest.warns(RuntimeWarning, match="a shortcut has a bug"):
        new = migrate(markers(codec), codec, "GameEvents", to).data
    assert decoded(new, codec, "GameEvents", to).markers[0].n == 4


@both_codecs
@pytest.mark.parametrize(
    ("member", "result", "reason"),
    [
        ("I32 = 0", "nothing", "step_failed"),
        ("I32 = 0", "f.nothing", "step_failed"),
        ("F32 = 0.0", "'text'", "verify_failed"),
        ("I32 = 0", "object()", "verify_failed"),
    ],
)
def test_a_bug_in_a_generation_is_not_taken_for_ours(tmp_path, codec, member, result, reason):
    with pytest.raises(FailedError) as raised:
        migrate(markers(codec), codec, "GameEvents", future(tmp_path, COMPUTED.format(member, result)))
    assert raised.value.reason == reason


def test_a_shortcut_can_be_read():
    (hop,) = target(4).hops("GameLevel", 1)
    text = inspect.getsource(compiler.Compiler(hop.changes).by_class[v1.PosKey])
    lines = [line.strip() for line in text.splitlines()]
    assert lines[0] == "def migrate_PosKey(old):"
    assert {"hold = hold_constant_keys(old_e)", "return PosKey(", "old.f,", "hold,"} <= set(lines)


UPGRADE = """
import sys
from levelshift.encoding import BLOB, JSON
from levelshift import engine

assert engine.__file__.startswith(sys.argv[1])
target = engine.Target(engine.load_registry(sys.argv[2]), 4)
for codec in (JSON, BLOB):
    upgrade = engine.upgrade_document(open(f"level.{codec.name}", "rb").read(), codec, "Level", target)
    open(f"new.{codec.name}", "wb").write(upgrade.data)
    print(upgrade.losses)
"""


def test_the_compiled_folder_can_be_deleted(tmp_path):
    copy = shutil.copytree(Path(levelshift.__file__).parent, tmp_path / "levelshift")
    shutil.rmtree(copy / "engine/compiled")
    (importer,) = [file for file in copy.rglob("*.py") if "engine.compiled" in file.read_text()]
    the_import = "from levelshift.engine.compiled.shortcuts import shortcuts_for"
    instead = "from levelshift.engine.walk import NO_SHORTCUTS\nshortcuts_for = lambda *_, **__: NO_SHORTCUTS"
    importer.write_text(importer.read_text().replace(the_import, instead))
    expected = {}
    for codec in (JSON, BLOB):
        data = package_files(Recipe(level=codec), Random(0))[f"level.{codec.name}"]
        (tmp_path / f"level.{codec.name}").write_bytes(data)
        expected[codec.name] = migrate(data, codec, "Level", target(4))

    command = [sys.executable, "-c", UPGRADE, copy, REHEARSAL]
    losses = subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True).stdout

    assert losses.splitlines() == [str(upgrade.losses) for upgrade in expected.values()]
    for name, upgrade in expected.items():
        assert (tmp_path / f"new.{name}").read_bytes() == upgrade.data


def test_minus_zero_is_an_integer_and_so_has_no_sign():
    old = b'{"g":1,"v":{"pos":[{"v":[3,{"x":0.0,"y":0.0,"rad":-0}],"f":1,"e":0}]}}'
    quick = rewritten(old, JSON, "CameraEvents", True)
    assert quick == rewritten(old, JSON, "CameraEvents", False)
    assert b'"dia":0.0' in quick[0]


@both_codecs
def test_a_computation_gets_a_span_as_the_game_clamps_it(codec):
    spans = (Span(0, 5), Span(2_000_000, 5), Span(7, 5, anchors=3))
    old = codec.encode(v1.Prefab(objs=tuple(v1.RectObject(sp=sp, pos=(v1.PosKey(), None)) for sp in spans)))
    quick = rewritten(old, codec, "Prefab", True, target(5))
    assert quick == rewritten(old, codec, "Prefab", False, target(5))
    assert [each.pos[0].f for each in decoded(quick[0], codec, "Prefab", target(5)).objs] == [1, 1_000_000, 7]


def test_shortcuts_agree_with_the_walk_on_odd_json_in_generation_5():
    for seed in range(60):
        data = spoilt(JSON.encode(made_up_level(seed % 5)), Random(seed))
        assert rewritten(data, JSON, "Level", True, target(5)) == rewritten(
            data, JSON, "Level", False, target(5)
        )
