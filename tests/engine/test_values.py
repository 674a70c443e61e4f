"""One document as JSON, its domain, and the differences between two."""

import json

import pytest

from levelshift.encoding import BLOB, JSON
from levelshift.encoding.values import ZERO_GUID, Opaque
from levelshift.engine.comparing import differences
from levelshift.engine.printing import guess_domain, to_json
from levelshift.problems import DamagedError, NewerGenerationError
from levelshift.versions import v1
from tests.engine.engine import CODECS, by_value, compact, compare, future, target
from tests.support.files import vector

REGISTRY = target(4).registry
PAIRS = {
    "content/full.g1": "Level",
    "content/full.g4": "Level",
    "level/scaffold.g0": "Level",
    "content/prefab.g1": "Prefab",
    "content/effect.g1": "EffectData",
    "content/theme.g1": "ThemeData",
    "content/shape.g1": "CompositeShape",
    "content/collection.g2": "ResourceCollection",
    "metadata/every-form.g1": "LevelMeta",
    "metadata/born-g3.g3": "LevelMeta",
}


def between(domain, old, new):
    return compare(*(compact({"g": 1, "v": old}), JSON, compact({"g": 1, "v": new}), JSON), domain, target(4))


@pytest.mark.parametrize(("name", "domain"), PAIRS.items())
def test_the_two_files_of_a_pair_are_one_value(name, domain):
    text = vector(f"{name}.json")
    binary = vector(f"{name}.blob")
    assert by_value(to_json(binary, BLOB, domain, REGISTRY)) == by_value(text)
    assert to_json(text, JSON, domain, REGISTRY) == text[3:]
    assert guess_domain(text, JSON, REGISTRY) == guess_domain(binary, BLOB, REGISTRY) == domain
    assert compare(text, JSON, binary, BLOB, domain, target(4)) == []


def test_json_prints_at_any_generation_and_a_blob_at_a_known_one():
    assert to_json(b'{"g":9,"v":{"a":[1,],}}\n', JSON, "Level", REGISTRY) == b'{"g":9,"v":{"a":[1]}}'
    with pytest.raises(NewerGenerationError):
        to_json(vector("level/nested-newer.blob"), BLOB, "Level", REGISTRY)
    with pytest.raises(DamagedError, match="ends too early"):
        to_json(b'{"g":', JSON, "Level", REGISTRY)


def test_a_blob_prints_as_json_whatever_its_strings_hold():
    placement = v1.PrefabObject(name="\udcff", mod=(v1.Modification(v=Opaque(b"{no json")),))
    printed = json.loads(to_json(BLOB.encode(v1.Prefab(root=placement)), BLOB, "Prefab", REGISTRY))
    members = printed["v"]["root"][1]
    assert (members["name"], members["mod"][0]["v"]) == ("\ufffd", "{no json")


@pytest.mark.parametrize(
    "name", ["UserSettings.g1", "UserSettings.g2", "LevelStatistics.g1", "ProfileManifest.g2"]
)
def test_player_data_is_known_by_its_keys(name):
    assert guess_domain(vector(f"documents/{name}.json"), JSON, REGISTRY) == name[:-3]


@pytest.mark.parametrize(
    "data", [b"", b"[]", b'{"g":1,"v":{}}', b'{"g":1,"v":{"name":""}}', b'{"g":1,"v":{"z":1}}']
)
@pytest.mark.parametrize("encoding", CODECS)
def test_no_domain_is_guessed_in_doubt(data, encoding):
    assert guess_domain(data, CODECS[encoding], REGISTRY) is None


def override(value, field=262):
    return {"objs": [[4, {"mod": [{"key": {"id": 1, "f": field}, "v": value}]}]]}


@pytest.mark.parametrize(
    ("domain", "old", "new"),
    [
        ("LevelSettings", {"fps": 60, "x": {"a": 1, "b": 2}}, {"x": {"b": 2.0, "a": 1}, "fps": "60"}),
        ("LevelMeta", {"duration": 0.333333343, "vrs": "01.020"}, {"duration": 0.33333334, "vrs": "1.20"}),
        ("LevelMeta", {"duration": "NaN", "tags": []}, {"tags": [], "duration": "NaN"}),
        ("Prefab", {"objs": [[0, {"id": 1}], [0, {"id": 2}]]}, {"objs": [[0, {"id": 2}], [0, {"id": 1}]]}),
        ("Prefab", {"root": [0, {"sp": [0, 0]}]}, {"root": [0, {"sp": "x"}]}),
        ("Prefab", override([{"v": [0, {"x": 0.1}]}]), override([{"v": [0, {"x": 0.100000001}]}])),
        ("Prefab", override({"a": 1, "b": 2}, 999), override({"b": 2.0, "a": 1}, 999)),
    ],
)
def test_the_same_to_the_game(domain, old, new):
    assert between(domain, old, new) == []


@pytest.mark.parametrize(
    ("domain", "old", "new", "expected"),
    [
        ("LevelSettings", {"fps": 60}, {"fps": 30}, ("/v/fps", "60", "30")),
        ("LevelSettings", {}, {"fps": 60}, ("/v/fps", None, "60")),
        ("LevelSettings", {"lanes": 2}, {}, ("/v/lanes", "2", None)),
        ("LevelMeta", {"tags": ["a"]}, {"tags": ["a", "b"]}, ("/v/tags/1", None, '"b"')),
        ("LevelMeta", {"name": [0, {}]}, {"name": [1, {}]}, ("/v/name", "[0,{}]", "[1,{}]")),
        ("LevelMeta", {"name": [0, {"x": 1}]}, {"name": [0, None]}, ("/v/name/1/x", "1", None)),
        ("Level", {"hints": {"g": 1, "v": {}}}, {}, ("/v/hints", '{"g":1,"v":{}}', None)),
        (
            "Level",
            {"hints": {"g": 1, "v": {}}},
            {"hints": {"g": 1, "v": {}, "z": 1}},
            ("/v/hints/z", None, "1"),
        ),
        ("LevelResources", {"fonts": [{"type": 4}]}, {"fonts": [{"type": 0}]}, ("/v/fonts/0/type", "4", "0")),
        (
            "Prefab",
            {"objs": [[0, {"l": 5}], [0, {}]]},
            {"objs": [[0, {}]]},
            ("/v/objs/0", '[0,{"l":5}]', None),
        ),
        ("Prefab", override([{}]), override([{"hold": True}]), ("/v/objs/0/1/mod/0/v/0/hold", None, "true")),
        ("Prefab", override([{"f": 2}]), override([{"f": 3}]), ("/v/objs/0/1/mod/0/v/0/f", "2", "3")),
        ("Prefab", override(1, 999), override(True, 999), ("/v/objs/0/1/mod/0/v", "1", "true")),
        ("UserSettings", {"audio": {"a": 1}}, {"audio": {"a": 2}}, ("/v/audio/a", "1", "2")),
        (
            "LevelHints",
            {"fontchrs": [{"fnid": 1}, {"fnid": 2}]},
            {"fontchrs": [{"fnid": 2}]},
            ("/v/fontchrs/0", '{"fnid":1}', None),
        ),
    ],
)
def test_one_difference(domain, old, new, expected):
    assert between(domain, old, new) == [expected]


def test_an_upgrades_changes_are_the_same_in_either_encoding():
    found = [
        compare(
            vector(f"content/full.g1.{old}"),
            CODECS[old],
            vector(f"content/full.g4.{new}"),
            CODECS[new],
            "Level",
            target(4),
        )
        for old, new in (("json", "json"), ("blob", "blob"), ("json", "blob"))
    ]
    assert found[0] == found[1] == found[2]
    assert found[0][0] == ("/v/game/g", "1", "4")
    assert {location.rpartition("/")[2] for location, _, _ in found[0]} == {
        *("g", "hold", "tags", "revive", "desc", "dia", "rad")
    }


def test_the_items_of_a_dictionary_are_told_apart_by_their_ids_wherever_those_stand(tmp_path):
    to = future(tmp_path, "class Prefab(v1.Prefab, generation=4):\n  n: Annotated[I32, After(None)] = 0")
    first = {"g": 4, "v": {"n": 0, "pfid": v1.SQUARE, "idctr": 1}}
    other = {"g": 4, "v": {"n": 0, "pfid": ZERO_GUID}}
    old, new = (compact({"g": 1, "v": {"prefabs": each}}) for each in ([first, other], [other, first]))
    assert compare(old, JSON, new, JSON, "LevelResources", to) == []


def test_differences_are_short_and_found_one_at_a_time():
    new = b'{"g":1,"v":{"name":[0,{"v":"%s"}],"tags":5}}' % (b"x" * 999)
    found = differences(
        b'{"g":1,"v":{"name":[0,{"v":""}]}}', JSON, new, JSON, "LevelMeta", REGISTRY, longest=10
    )
    assert next(found).new == '"xxxxxx...'
    with pytest.raises(DamagedError, match="/v/tags is 5"):
        next(found)
