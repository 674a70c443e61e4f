"""Functions that look beyond their own record: into the domains inside it, and at the values around it."""

import pytest

from levelshift.encoding import BLOB, JSON
from levelshift.encoding.values import Item
from levelshift.engine import upgrade_document
from levelshift.errors import RegistryError
from levelshift.results import Outcome
from levelshift.versions import v1
from tests.engine.engine import by_value, future, migrate, target
from tests.engine.prefabs import as_json, guid, level_of

both_codecs = pytest.mark.parametrize("codec", [JSON, BLOB], ids=["json", "blob"])

MARKERS = v1.GameEvents(markers=(v1.Marker(f=1, desc="a"), v1.Marker(f=2)))
LEVEL_STEP = """
class Level(v1.Level, generation=4{0}): pass
@step
def change(old: v1.Level, losses: Losses) -> Level:
"""


def migrated(to, codec, level):
    upgrade = migrate(codec.encode(level), codec, "Level", to)
    return as_json(upgrade.data, codec, to)["v"], {loss.envelope + loss.location for loss in upgrade.losses}


@both_codecs
def test_a_step_rebuilds_a_domain_two_levels_down_and_cannot_forget_a_loss(tmp_path, codec):
    source = LEVEL_STEP.format("") + (
        "  events = old.game.events\n"
        "  events = rebuild(events, losses.at('/game/events'), markers=events.markers[:1])\n"
        "  settings = rebuild(old.settings, losses.at('/settings'), fps=30.0)\n"
        "  game = rebuild(old.game, losses.at('/game'), events=events)\n"
        "  return carry(old, Level, losses, game=game, settings=settings)"
    )
    level, losses = migrated(future(tmp_path, source), codec, level_of([], events=MARKERS))
    assert len(level["game"]["v"]["events"]["v"]["markers"]) == 1
    assert (level["settings"]["g"], repr(level["settings"]["v"]["fps"])) == (1, "30")
    assert losses == {"/game/events/markers/1", "/settings/fps"}


NEW_DOMAIN = """
class Marker(v1.Marker):
    n: I32 = 5
class GameEvents(v1.GameEvents, generation=4, without="markers"): pass
class Notes(Snapshot, generation=4):
    markers: Many[v1.Marker] = ()
class Level(v1.Level, generation=4):
    notes: Annotated[Slot, Child("Notes")] = None
@step
def take_markers(old: v1.Level, losses: Losses) -> Level:
    losses.moved("/game/events/markers")
    return carry(old, Level, losses, notes=Notes(markers=old.game.events.markers))
"""


@both_codecs
def test_a_list_moves_into_a_new_domain_and_its_items_are_migrated(tmp_path, codec):
    level, losses = migrated(future(tmp_path, NEW_DOMAIN), codec, level_of([], events=MARKERS))
    assert ([marker["n"] for marker in level["notes"]["v"]["markers"]], losses) == ([5, 5], set())


@both_codecs
def test_what_a_step_does_not_take_from_a_dropped_domain_is_a_loss(tmp_path, codec):
    source = LEVEL_STEP.format(", without='settings'") + (
        "  losses.moved('/settings/fps')\n  return carry(old, Level, losses)"
    )
    level = level_of([], settings=v1.LevelSettings(fps=1, seed=2))
    assert migrated(future(tmp_path, source), codec, level)[1] == {"/settings/seed"}


@both_codecs
def test_a_step_drops_one_domain_of_a_dictionary_and_rebuilds_another(tmp_path, codec):
    to = future(
        tmp_path,
        "class LevelResources(v1.LevelResources, generation=4): pass\n"
        "@step\ndef keep_last(old: v1.LevelResources, losses: Losses) -> LevelResources:\n"
        "  last = old.themes[-1]\n  losses.moved('/themes/1/name')\n"
        "  theme = rebuild(last.value, losses.at('/themes/1'), name=last.key)\n"
        "  return carry(old, LevelResources, losses, themes=[Item(last.key, theme)])",
    )
    themes = tuple(Item(guid(n), v1.ThemeData(thid=guid(n))) for n in (1, 2))
    level, losses = migrated(to, codec, level_of([], resources=v1.LevelResources(themes=themes)))
    assert [theme["v"]["name"] for theme in level["resources"]["v"]["themes"]] == [guid(2)]
    assert losses == {"/resources/themes/0"}


SECONDS = """
class EffectData(v1.EffectData, generation=4):
    seconds: F32 = 0.0
@computes(EffectData, "seconds")
def seconds(slf, fps: Annotated[int, Around("LevelSettings", "fps")]{0}): return slf / fps
"""


@both_codecs
def test_a_library_file_gets_the_parameters_default(tmp_path, codec):
    effect = codec.encode(v1.EffectData(slf=10))
    to = future(tmp_path, SECONDS.format(" = 20"))
    new = migrate(effect, codec, "EffectData", to).data
    assert codec.decode(codec.open(new, "EffectData"), to.shapes["EffectData"]).seconds == 0.5


@both_codecs
def test_a_value_from_around_is_as_it_was_before_the_generation(tmp_path, codec):
    doubled = (
        "class LevelSettings(v1.LevelSettings, generation={0}): pass\n"
        "@computes(LevelSettings, 'fps', replaces='fps')\ndef double(fps): return 2 * fps\n"
    )
    again = (
        "from .. import v4\n"
        + doubled.format(5).replace("v1.", "v4.")
        + SECONDS.format(" = 60").replace("=4", "=5")
    )
    resources = v1.LevelResources(eff=(Item(guid(0), v1.EffectData(slf=30)),))
    level, _ = migrated(future(tmp_path, doubled.format(4), again), codec, level_of([], resources=resources))
    assert (level["settings"]["v"]["fps"], level["resources"]["v"]["eff"][0]["v"]["seconds"]) == (240, 0.25)


THEME_ID = """
class ThemeData(v1.ThemeData, generation=4):
    thid: {0}
@computes(ThemeData, "thid", replaces="thid")
def new_id(thid): return {1}
"""


@pytest.mark.parametrize(
    ("source", "keys"),
    [
        (THEME_ID.format("Guid = ZERO_GUID", "thid[:-1] + '7'"), [guid(17), guid(99)]),
        ("DOMAINS = ['LevelResources']" + THEME_ID.format("I32 = 0", "int(thid[-2:])"), [10]),
    ],
    ids=["value", "type"],
)
def test_a_blobs_key_follows_the_id_unless_it_differed_before(tmp_path, source, keys):
    to = future(tmp_path, source)
    themes = (Item(guid(10), v1.ThemeData(thid=guid(10))), Item(guid(99), v1.ThemeData(thid=guid(20))))
    new = migrate(BLOB.encode(v1.LevelResources(themes=themes[: len(keys)])), BLOB, "LevelResources", to).data
    resources = BLOB.decode(BLOB.open(new, "LevelResources"), to.shapes["LevelResources"])
    assert [item.key for item in resources.themes] == keys


def test_damage_that_a_migration_meets_is_counted_against_its_own_domain():
    data = b'{"g":1,"v":{"game":{"g":1,"v":{"events":{"g":1,"v":{"markers":7}}}}}}'
    census = upgrade_document(data, JSON, "Level", target(4)).census
    assert {kind.domain for kind in census.counts if kind.outcome is Outcome.DAMAGED} == {"GameEvents"}
    assert str(census.problem).startswith("/game/events: /markers is 7")


def test_damage_in_a_value_from_around_is_counted_against_its_domain():
    game = b'"game":{"g":1,"v":{"events":{"g":1,"v":{"markers":[{}]}}}}'
    census = upgrade_document(
        b'{"g":5,"v":{%s,"settings":{"g":5,"v":{"fps":[]}}}}' % game, JSON, "Level", target(5)
    ).census
    assert {kind.domain for kind in census.counts if kind.outcome is Outcome.DAMAGED} == {"LevelSettings"}


def test_a_domain_that_is_only_read_keeps_its_bytes():
    settings = b'{"g":5, "v":{"fps":1, "fps":10.2}}'
    game = b'{"g":5,"v":{"events":{"g":4,"v":{"markers":[{"f":6}]}}}}'
    upgrade = migrate(b'{"g":5,"v":{"settings":%s,"game":%s}}' % (settings, game), JSON, "Level", target(5))
    assert (settings in upgrade.data, upgrade.losses) == (True, ())
    assert by_value(upgrade.data)["v"]["game"]["v"]["events"]["v"]["markers"][0]["sec"] == 0.5


ASKS = """
class {0}:
    n: I32 = 0
@computes({1}, "n")
def ask(value: Annotated[int, Around({2})]): return 0
"""
MARKER = ("Marker(v1.Marker)", "Marker")
METADATA = ("LevelMeta(v3.LevelMeta, generation=4)", "LevelMeta")
NO_RENAME = "a domain cannot be renamed, and neither can its file"
NO_CROSSING = "cannot move between files, such as a level and its metadata"


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        (ASKS.format(*MARKER, "'LevelSettings', 'rate'"), "LevelSettings.rate, which is no old member"),
        (ASKS.format(*MARKER, "'ThemeData', 'name'"), "has exactly one ThemeData"),
        (ASKS.format(*MARKER, "'LevelMeta', 'difficulty'"), NO_CROSSING),
        (ASKS.format(*METADATA, "'LevelSettings', 'fps'"), NO_CROSSING),
        ("class LevelMeta(v3.LevelMeta, generation=4):\n  fps: Annotated[I32, Was('fps')] = 0", NO_CROSSING),
        (
            "class Level(v1.Level, generation=4):\n  m: Annotated[Slot, Child('LevelMeta')] = None",
            NO_CROSSING,
        ),
        ("class Palette(v1.ThemeData, generation=4): pass", NO_RENAME),
        (
            "class Advice(Snapshot, generation=4): pass\n"
            "class Level(v1.Level, generation=4):\n  hints: Annotated[Slot, Child('Advice')] = None",
            NO_RENAME,
        ),
        (
            "class Palette(Snapshot, generation=4): pass\n"
            "@step\ndef rename(old: v1.ThemeData, losses: Losses) -> Palette: pass",
            NO_RENAME,
        ),
    ],
)
def test_what_the_game_cannot_do_is_refused_at_loading(tmp_path, source, complaint):
    with pytest.raises(RegistryError, match=complaint):
        future(tmp_path, "DOMAINS = ['GameEvents']\n" + source)
