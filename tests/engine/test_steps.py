"""The corners of the real steps that no vector shows."""

import json

import pytest

from levelshift.encoding import JSON
from levelshift.problems import DamagedError
from tests.engine import engine
from tests.engine.engine import target
from tests.support.files import vector


def migrate(domain, payload, generation=1):
    migrated = engine.migrate(json.dumps({"g": generation, "v": payload}).encode(), JSON, domain, target())
    return json.loads(migrated.data)["v"], {loss.location: loss.old_value for loss in migrated.losses}


@pytest.mark.parametrize(
    ("old", "fps", "fdur"),
    [({"test_fps": 24}, 24, 240), (None, 0, 0), ({"test_fps": 2**30}, 2**30, -(2**31))],
)
def test_scaffold_settings(old, fps, fdur):
    settings = migrate("Level", {"settings": {"g": 0, "v": old}})[0]["settings"]
    assert (settings["g"], settings["v"]["fps"], settings["v"]["fdur"]) == (1, fps, fdur)


def test_a_scaffold_drops_every_other_key_as_a_loss():
    level, losses = migrate("Level", {"a/b": 1, "test_settings": {"g": 0, "v": {"fps": 60}}}, 0)
    assert losses == {"/a~1b": "1", "/fps": "60"}
    assert ("a/b" in level, level["settings"]["v"]["fps"]) == (False, 0)


def test_absent_scaffold_slots_take_defaults_and_null_ones_stay_null():
    assert migrate("Level", {}, 0)[0] == json.loads(vector("level/empty.g1.json"))["v"]
    level = migrate("Level", {"test_settings": None, "test_game": {"g": 0, "v": {"test_objects": None}}}, 0)[
        0
    ]
    assert (level["settings"], level["game"]["v"]["objs"]) == (None, None)


def test_an_envelope_with_nothing_to_migrate_keeps_its_bytes():
    untouched = b'{ "v": {"tracks" : [{"spd": 1.10, "vlm": 1e400}]},\r\n "g": 1 }'
    data = b'{"g":1,"v":{"audio":%s,"settings":{"g":0,"v":{},"by":"me"}}}' % untouched
    new = engine.migrate(data, JSON, "Level", target()).data
    assert untouched in new
    assert json.loads(new)["v"]["settings"]["by"] == "me"


def test_no_id_is_invented():
    assert migrate("LevelMeta", {})[0]["level_id"] == "00000000-0000-0000-0000-000000000000"
    claimed = engine.migrate(b'{"g":3,"v":{}}', JSON, "LevelMeta", target(), claim=1)
    assert "level_id" not in json.loads(claimed.data)["v"]


@pytest.mark.parametrize(
    ("tilt", "sens"), [(1, 3.924241), (10, 1.9696155), (20, 1.0), (30, 0.6840403), (120, 0.34202015)]
)
def test_tilt_becomes_sensitivity(tilt, sens):
    gyro = migrate("UserSettings", {"controls": {"device_gyro": {"max_tilt_ang": tilt, "mode": 0}}})[0]
    assert gyro["controls"]["device_gyro"] == {"mode": 0, "sens": pytest.approx(sens, rel=1e-7)}


def test_missing_settings_groups():
    settings, losses = migrate("UserSettings", {"controls": {"common": {"cursor_return": True}}})
    assert settings["controls"]["touchscreen"] == {"cursor_return": True}
    assert losses == {"/controls/common/cursor_return": "true"}
    assert migrate("UserSettings", {})[1] == {}


def test_statistics_with_odd_records():
    records = [{"K": {"lives": 1, "no_collision": True}, "V": {}}, {"v": {}}, {"k": 7}]
    statistics, losses = migrate("LevelStatistics", {"records": records})
    assert statistics["records"] == [{"K": {"lives": 1, "no_collision": False}, "V": {}}, {"v": {}}, {"k": 7}]
    assert losses == {"/records/0/K/no_collision": "true"}


@pytest.mark.parametrize(
    ("domain", "payload", "place"),
    [
        ("LevelMeta", {"resources_meta": None}, "/resources_meta"),
        ("LevelStatistics", {"records": None}, "/records"),
        ("UserSettings", {"controls": {"gamepad": None}}, "/controls/gamepad"),
        ("UserSettings", {"game_editor": {"iface": None}}, "/game_editor/iface"),
    ],
)
def test_what_the_game_cannot_migrate_is_left_alone(domain, payload, place):
    with pytest.raises(DamagedError, match=f"{place} is null"):
        migrate(domain, payload)
