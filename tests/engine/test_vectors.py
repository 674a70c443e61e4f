import json
from collections import Counter

import pytest

from levelshift.encoding import BLOB, JSON
from levelshift.engine.census import take_census
from levelshift.problems import NewerGenerationError
from tests.engine import engine
from tests.engine.engine import CODECS, by_value, migrate, target
from tests.support.files import VECTORS, vector

CONTENT = {
    "full.g1": "Level",
    "prefab.g1": "Prefab",
    "effect.g1": "EffectData",
    "theme.g1": "ThemeData",
    "shape.g1": "CompositeShape",
    "collection.g2": "ResourceCollection",
}
PAIRS = [
    (f"{old.parent.name}/{old.name}", generation)
    for old in sorted(VECTORS.glob("*/*.g?.*"))
    for generation in range(int(old.suffixes[0][2]) + 1, 4)
    if old.with_name(f"{old.name.split('.')[0]}.g{generation}{old.suffix}").exists()
]


def decoded(data, codec):
    return engine.decoded(data, codec, "LevelMeta", target())


def losses_of(name, domain):
    migrated = migrate(vector(name), CODECS[name.rsplit(".")[-1]], domain, target())
    return sorted(
        (loss.domain, loss.kind, loss.location, loss.old_value, loss.new_value) for loss in migrated.losses
    )


def test_every_pair_is_found():
    assert len(PAIRS) == 32


@pytest.mark.parametrize(("name", "generation"), PAIRS)
def test_a_vector_migrates_to_its_successor(name, generation):
    case, _, encoding = name.split(".")
    domain = {"metadata": "LevelMeta", "level": "Level"}.get(case.split("/")[0], case.split("/")[1])
    data = migrate(vector(name), CODECS[encoding], domain, target(generation)).data
    expected = vector(f"{case}.g{generation}.{encoding}")
    assert data == expected if encoding == "blob" else by_value(data) == by_value(expected)
    assert not data.startswith(b"\xef\xbb\xbf")


@pytest.mark.parametrize("name", sorted(path.stem for path in VECTORS.glob("metadata/*.blob")))
def test_the_two_files_of_a_pair_convert_into_each_other(name):
    text, binary = vector(f"metadata/{name}.json"), vector(f"metadata/{name}.blob")
    assert BLOB.encode(decoded(text, JSON)) == binary
    assert by_value(JSON.encode(decoded(binary, BLOB))) == by_value(text)


def test_hand_edited_metadata():
    data = migrate(vector("metadata/one-way/hand-edited.g1.json"), JSON, "LevelMeta", target()).data
    assert BLOB.encode(decoded(data, JSON)) == vector("metadata/one-way/hand-edited.g3.blob")
    ours = by_value(data)
    # What the game would drop or respell on its next save, we keep.
    assert ours["v"].pop("Desc") == [0, {"v": "wrong case, so ignored"}]
    assert ours["v"]["name"][1].pop("note") == "unknown key"
    assert ours["v"]["vrs"] == "01.020"
    ours["v"]["vrs"] = "1.20"
    assert ours == by_value(vector("metadata/one-way/hand-edited.g3.json"))
    assert losses_of("metadata/one-way/hand-edited.g1.json", "LevelMeta") == [
        ("LevelMeta", "duplicate", "/tags", '["first"]', None),
        ("LevelMeta", "undeclared", "/ai_generated", "2", None),
        ("LevelMeta", "undeclared", "/difficulty", "9", None),
        ("LevelMeta", "undeclared", "/resources_meta/0/ai_generated", "2", None),
    ]


def test_null_models():
    data = migrate(vector("metadata/one-way/null-models.g1.blob"), BLOB, "LevelMeta", target()).data
    assert data == vector("metadata/one-way/null-models.g3.blob")
    # We write a null model as null, which the game reads as null and leaves out when it saves.
    as_saved = json.loads(
        JSON.encode(decoded(data, BLOB)),
        object_hook=lambda found: {k: v for k, v in found.items() if v is not None},
    )
    assert as_saved == by_value(vector("metadata/one-way/null-models.g3.json"))


@pytest.mark.parametrize("encoding", CODECS)
def test_losses_have_their_place_and_old_value(encoding):
    assert losses_of(f"metadata/nulls.g1.{encoding}", "LevelMeta") == [
        ("LevelMeta", "dropped", "/resources_meta/0", "null", None),
        ("LevelMeta", "dropped", "/resources_meta/2", "null", None),
        ("LevelMeta", "substituted", "/resources_meta/1/hashes", "null", "[]"),
        ("LevelMeta", "substituted", "/resources_meta/1/permissions", "null", "[]"),
    ]
    assert losses_of(f"level/scaffold.g0.{encoding}", "Level") == [
        ("Level", "dropped", "/test_audio", "{}", None),
        ("LevelResources", "dropped", "/test_resources/0", '{"k":1,"v":"dropped"}', None),
    ]


@pytest.mark.parametrize("encoding", CODECS)
def test_census(encoding):
    def counts(name):
        census = take_census(vector(f"level/{name}.{encoding}"), CODECS[encoding], "Level", target())
        return Counter(
            {(seen.domain, seen.generation): n for seen, n in census.counts.items()}
        ), census.problem

    expected = {
        (row["domain"], row["generation"]): row["count"]
        for row in json.loads(vector("level/small.census.json"))
    }
    assert counts("small.g1") == (expected, None)
    assert counts("empty.g1")[0].total() == 10
    found, problem = counts("nested-newer")
    assert (found.total(), found["ThemeData", 4]) == (14, 1)
    assert isinstance(problem, NewerGenerationError)
    assert (problem.domain, problem.file_generation, problem.build_generation) == ("ThemeData", 4, 1)


@pytest.mark.parametrize("name", [*CONTENT, "full.g4", "prefab.g4", "effect.g4", "collection.g4"])
def test_the_two_files_of_a_content_pair_convert_into_each_other(name):
    domain = next(domain for case, domain in CONTENT.items() if case[:-1] == name[:-1])
    text = vector(f"content/{name}.json")
    binary = vector(f"content/{name}.blob")
    assert BLOB.encode(engine.decoded(text, JSON, domain, target(4))) == binary
    assert JSON.encode(engine.decoded(binary, BLOB, domain, target(4))) == text[3:]


@pytest.mark.parametrize("encoding", CODECS)
@pytest.mark.parametrize("name", CONTENT)
def test_content_is_sound_and_takes_the_rehearsal(name, encoding):
    old = vector(f"content/{name}.{encoding}")
    assert migrate(old, CODECS[encoding], CONTENT[name], target(3), deep=True).data is None
    new = migrate(old, CODECS[encoding], CONTENT[name], target(4)).data
    expected = VECTORS / f"content/{name[:-1]}4.{encoding}"
    assert new == (expected.read_bytes().removeprefix(b"\xef\xbb\xbf") if expected.exists() else None)
