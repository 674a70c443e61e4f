import json

import pytest

import levelshift
from levelshift.encoding import BLOB, JSON
from levelshift.encoding.blob.format import wrap
from levelshift.versions import v1
from tests.engine.engine import compare, envelope_bytes, future, migrate, target
from tests.engine.prefabs import level_of
from tests.support.catalogue import REPOSITORY
from tests.support.files import (
    BROKEN,
    GUID,
    NEWER,
    VECTORS,
    edited,
    level_files,
    metadata_with,
    scaffold_files,
    vector,
)

REHEARSAL = REPOSITORY / "tests/rehearsal"


def test_encodings_containers_and_wrapping_play_no_part(catalogue, cli):
    blobs = {f"x/{name}": data for name, data in level_files("typical.g1.blob", "small.g1.blob").items()}
    done = cli("diff", catalogue.add("a"), catalogue.add("b.tar.zst", blobs))
    assert (done.code, done.out) == (0, "No difference in 2 documents.\n")


def test_a_file_that_an_editor_reformatted_is_the_same(catalogue):
    text = json.dumps(json.loads(vector("metadata/typical.g1.json")), indent="\t", sort_keys=True)
    saved = catalogue.add("copy.txt", text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert levelshift.diff(saved, catalogue.add("a.zip")).is_same
    assert levelshift.diff(VECTORS / "metadata/typical.g1.blob", saved).is_same


def test_differences_as_text_and_as_json(catalogue, cli):
    old = catalogue.add("a", level_files() | {"metadata.json": metadata_with(tags=["x", "y"])})
    new = catalogue.add("b.zip", level_files() | {"metadata.json": metadata_with(tags=["\x9b"])})
    done = cli("diff", old, new)
    assert done.code == 3
    assert done.out.splitlines() == [
        "metadata.json",
        '  ~ /v/tags/0: "x" -> "\\x9b"',
        '  - /v/tags/1: "y"',
        "Differences in 1 of 2 documents.",
    ]
    (document,) = json.loads(cli("diff", old, new, "--json").out)["documents"]
    assert document["differences"][1] == {"location": "/v/tags/1", "old": '"y"', "new": None, "misfit": None}


def test_the_output_is_bounded(catalogue, cli):
    old = catalogue.add("a.json", metadata_with(tags=[]))
    new = catalogue.add("b.json", metadata_with(tags=["x" * 1000] * 500))
    assert len(cli("diff", old, new).out) < 15_000
    assert "and more; raise --limit" in cli("diff", old, new, "--limit", 499).out
    assert not levelshift.diff(old, new, limit=500).documents[0].has_more


def test_a_document_that_only_one_side_has(catalogue, cli):
    manifest = {"collection.json": vector("content/collection.g2.json")}
    larger = catalogue.add("b", manifest | {f"themes/{GUID}.json": vector("content/theme.g1.json")})
    done = cli("diff", catalogue.add("a.zip", manifest), larger)
    assert (done.code, done.out.splitlines()[0]) == (3, f"themes/{GUID}.json: only in the second")


def test_to_migrates_both_first_as_an_upgrade_would(catalogue):
    upgraded = catalogue.add("new", scaffold_files("blob"))
    catalogue.upgrade()
    old = catalogue.add("old.zip", scaffold_files())
    bare = VECTORS / "metadata/minimal.g1.json"
    before = catalogue.state()
    assert [levelshift.diff(each, upgraded).exit_code for each in (old, bare)] == [3, 3]
    assert [levelshift.diff(each, upgraded, to="1.3.0").exit_code for each in (old, bare)] == [0, 0]
    assert catalogue.state() == before


def test_a_step_is_checked_against_a_file_of_the_next_generation(cli):
    files = (VECTORS / "content/full.g1.json", VECTORS / "content/full.g4.blob")
    assert cli("diff", *files, "--migrations", REHEARSAL, "--to", 4).code == 0
    assert "/checkpoints/0/revive: false" in cli("diff", *files, "--migrations", REHEARSAL).out


def test_a_beats_anchors_are_dropped_as_the_game_drops_them(catalogue):
    def with_beat(name, span):
        def edit(level):
            level["v"]["game"]["v"]["events"]["v"]["beats"] = [{"sp": span}]

        return catalogue.add(name, edited(vector("level/small.g1.json"), edit))

    plain = with_beat("plain.json", [5, 9])
    assert levelshift.diff(plain, with_beat("anchored.json", [-5, -9])).is_same
    (difference,) = levelshift.diff(plain, with_beat("longer.json", [-5, 10])).documents[0].differences
    assert (difference.old, difference.new) == ("[5,9]", "[5,10]")


@pytest.mark.parametrize(
    ("files", "options", "code", "words"),
    [
        (BROKEN, [], 1, "cannot read metadata.json of {}: not valid JSON"),
        (NEWER, [], 1, "cannot read level.json of {}: refused"),
        (level_files("typical.g3.json"), ["--to", 2], 1, "cannot migrate {} to gv 1.2.0"),
        ({"level.json.gpg": b"x"}, [], 1, "without the password"),
        ({"collection.json": b"{}"}, [], 2, "give two of one kind"),
        ({"audio.ogg": b""}, [], 2, "is not a package or a document"),
        (b"a note", [], 2, "cannot tell which document"),
    ],
)
def test_what_cannot_be_compared_is_neither_same_nor_different(catalogue, cli, files, options, code, words):
    other = catalogue.add("b", files)
    done = cli("diff", catalogue.add("a"), other, *options)
    assert (done.code, done.out) == (code, "")
    assert words.format(other) in done.err


def theme_blob(payload):
    return wrap(bytearray(envelope_bytes("ThemeData", 1, payload)))


@pytest.mark.parametrize("options", [(), ("--to", 3)])
@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda payload: payload + b"\1", "ThemeData has 1 bytes after its last member"),
        (
            lambda payload: payload[:24] + b"\2" + payload[25:],
            "byte 24 of ThemeData is not what levelshift writes",
        ),
    ],
    ids=["a member more", "another value for a flag"],
)
def test_a_blob_that_the_layout_does_not_give_back_differs_even_from_itself(
    catalogue, cli, spoil, words, options
):
    payload = bytes(BLOB.open(BLOB.encode(v1.ThemeData()), "ThemeData").payload)
    sound = catalogue.add("sound.blob", theme_blob(payload))
    assert cli("diff", sound, sound, *options).code == 0
    odd = catalogue.add("odd.blob", theme_blob(spoil(payload)))
    done = cli("diff", odd, odd, *options)
    assert (done.code, words in done.out) == (3, True)


def test_a_member_that_a_generation_forgets_shows_in_the_games_blob(catalogue, cli, tmp_path):
    (folder := tmp_path / "beta").mkdir()
    future(
        folder,
        (REHEARSAL / "v4/__init__.py")
        .read_text()
        .replace("revive: bool = False", "")
        .replace("RELEASES", "_"),
    )
    for encoding, words in (
        ("json", "+ /v/game/v/events/v/checkpoints/0/revive"),
        ("blob", "! /v/game/v/events"),
    ):
        files = [VECTORS / f"content/full.g{generation}.{encoding}" for generation in (1, 4)]
        done = cli("diff", *files, "--to", 4, "--migrations", folder)
        assert (done.code, words in done.out) == (3, True)


def test_a_generation_on_trial_does_not_get_to_change_the_games_file(cli, tmp_path):
    member = "\nclass Checkpoint(v1.Checkpoint):\n  revive: bool = False"
    for name in ("game", "ours"):
        (tmp_path / name).mkdir()
    game = future(tmp_path / "game", "DOMAINS = ['GameEvents']" + member)
    future(tmp_path / "ours", "DOMAINS = ['GameEvents', 'LevelHints']" + member)
    old = JSON.encode(level_of([]))
    for name, data in {"old": old, "new": migrate(old, JSON, "Level", game).data}.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "level.json").write_bytes(data)
    pair = ("diff", tmp_path / "old/level.json", tmp_path / "new/level.json", "--to", "1.4.0")
    assert cli(*pair, "--migrations", tmp_path / "game").code == 0
    done = cli(*pair, "--migrations", tmp_path / "ours")
    assert (done.code, "/hints/g" in done.out) == (3, True)


@pytest.mark.parametrize(("old", "new"), [(b'"f":2', b'"f":2.4'), (b'"a":true', b'"a":2')])
def test_a_value_that_our_type_would_round_is_a_difference(old, new):
    first, second = (b'{"g":1,"v":{"checkpoints":[{%s}]}}' % each for each in (old, new))
    ((_, *shown),) = compare(first, JSON, second, JSON, "GameEvents", target())
    assert shown == [old[4:].decode(), new[4:].decode()]
