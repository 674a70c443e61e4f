"""JSON that the game reads as it was meant gives what the clean text gives. Any other says what is wrong."""

import json

import pytest

from levelshift.encoding import JSON
from levelshift.engine import read_metadata, to_json
from levelshift.problems import DamagedError
from tests.engine.engine import compare, migrate, target
from tests.support.files import vector

CLEAN = b'{"g":2,"v":{"desc":[0,{"v":"a\\r\\n\\tb /* c */ // d"}],"tags":["x"],"vrs":"1.0"}}'


@pytest.mark.parametrize(
    ("old", "new", "dropped"),
    [
        (b"\\r\\n\\t", b"\r\n\t", []),
        (b'"1.0"}}', b'"1.0"}}ion":1}}\n', ['ion":1}}']),
        (b'"1.0"}}', b'"1.0"}}\0\0', ["\0\0"]),
        (b'"1.0"}}', b'"1.0"}} // "\xff' + b"[" * 99, ['// "\\xff' + "[" * 99]),
        (b',"tags"', b',\n// a "[quote\n"tags"', ['// a "[quote']),
        (b',"tags"', b'/*1*/ /*2*/,"tags"', ["/*1*/", "/*2*/"]),
        (b'{"v"', b'{/* \xe9 */"v"', ["/* \\xe9 */"]),
        (b'"1.0"}', b'"1.0", /* last */ }', ["/* last */"]),
    ],
)
def test_what_the_game_reads_past_is_a_loss_and_changes_nothing_else(old, new, dropped):
    odd = CLEAN.replace(old, new)
    upgrade = migrate(odd, JSON, "LevelMeta", target(), deep=True)
    assert json.loads(upgrade.data) == json.loads(migrate(CLEAN, JSON, "LevelMeta", target()).data)
    assert [json.loads(loss.old_value) for loss in upgrade.losses] == dropped
    assert read_metadata(odd, JSON, target()) == read_metadata(CLEAN, JSON, target())
    assert compare(odd, JSON, CLEAN, JSON, "LevelMeta", target()) == []
    assert json.loads(to_json(odd, JSON, "LevelMeta", target().registry)) == json.loads(CLEAN)


def test_a_level_with_comments_in_its_objects_and_envelopes():
    clean = vector("content/full.g1.json")
    odd = clean.replace(b',"pid":', b',/* ] */"pid":').replace(b'"game":{', b'"game":{// mine\n')
    upgrades = [migrate(data, JSON, "Level", target(4), deep=True) for data in (odd, clean)]
    assert (upgrades[0].data, upgrades[0].findings) == (upgrades[1].data, upgrades[1].findings)


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        (b'{"g":2,', b'{"g":2,/**/', r"a comment \(line 1, column 8\)"),
        (b'{"g"', b'// mine\n{"g"', r"a comment \(line 1, column 1\)"),
        (b'"tags":', b'"tags":/**/', "a comment"),
        (b'"tags":', b'"tags"/**/:', "a comment"),
        (b'["x"]', b'[/**/"x"]', "a comment"),
        (b'["x"]', b'[{"k":1,/**/"v":2}]', "a comment"),
        (b'"tags"', b'/* "tags"', "a comment"),
        (b'["x"],', b'["x],\n', r"a string has no closing quote \(line 1, column 62\)"),
        (b'"tags"', "“tags”".encode(), "in `.*“tags”"),
        (b'"x"', rb'"C:\Music"', r"in `.*C:\\Music"),
        (b'"tags"', b'\n<<<<<<< HEAD\n"tags"', r"in `<<<<<<< HEAD` \(line 2"),
        (CLEAN, b"version https://git-lfs.github.com/spec/v1\noid sha256:1", "in `version https://git-lfs"),
    ],
)
def test_any_other_fault_is_named_at_its_place(old, new, complaint):
    with pytest.raises(DamagedError, match=complaint):
        migrate(CLEAN.replace(old, new), JSON, "LevelMeta", target())
