"""What `check` and `--deep` say of a package's content: damage, and what opens with parts missing."""

import json

import pytest
from msgspec.structs import replace

import levelshift
from levelshift.encoding import BLOB, JSON
from levelshift.encoding.values import ZERO_GUID, Item
from levelshift.versions import v1, v2
from tests.cli.test_check import FOR_OPERATORS
from tests.engine.engine import future
from tests.engine.test_ids import computed
from tests.support.files import edited, level_files, scaffold_files, vector
from tests.support.levels import BURST, OTHER, RING, group, level_of, linked_level, placement, prefab, texture

both_codecs = pytest.mark.parametrize("codec", [JSON, BLOB], ids=["json", "blob"])
ONE = prefab(BURST, group(1))
NESTED = (prefab(RING, placement(1, BURST, {1: 2})), ONE)
THEME = Item(OTHER, v1.ThemeData(thid=OTHER))


def package(level, codec=JSON):
    data = level if isinstance(level, bytes) else codec.encode(level)
    return {"metadata.json": level_files()["metadata.json"], f"level.{codec.name}": data, "here.png": b""}


def checked(catalogue, files, name="a"):
    (answer,) = levelshift.check(catalogue.add(name, files)).packages
    words = " ".join(answer.sentences[1:])
    assert not FOR_OPERATORS.search(words)
    return answer.verdict, answer.notes, words


def with_text(old, new):
    data = JSON.encode(linked_level())
    assert old in data
    return data.replace(old, new, 1)


SOUND = {
    "every kind of id": linked_level(),
    "camera and player": level_of(group(1, -1), group(2, -2)),
    "an override that names the root as parent": level_of(
        placement(1, BURST, {1: 2}, (1, 261, b"-3")), prefabs=(ONE,)
    ),
    "no prefab yet": level_of(placement(1, ZERO_GUID, {})),
    "an empty prefab": level_of(placement(1, BURST, {}), prefabs=(prefab(BURST),)),
    "an id that the prefab has lost": level_of(placement(1, BURST, {1: 2, 7: 500}), prefabs=(ONE,)),
    "saved with its copies": level_of(
        placement(5, RING, {1: 6, 2: 7}), placement(6, BURST, {}, pid=5), group(7, 6), prefabs=NESTED
    ),
    "a saved copy with the ids of its own prefab": level_of(
        placement(2, RING, {1: 6, 2: 7}), placement(6, BURST, {1: 2}, pid=2), group(7, 6), prefabs=NESTED
    ),
    "one prefab twice": level_of(placement(1, BURST, {1: 2}), placement(3, BURST, {1: 4}), prefabs=(ONE,)),
    "a null track that nothing copies": level_of(
        group(1, pos=None), prefabs=(prefab(BURST, group(1, pos=None)),)
    ),
    "a second source": level_of(textures=(texture(-1, (1, "gone.png"), (2, "C:\\a.png"), (1, "here.png")),)),
    "a URL": level_of(textures=(texture(-1, (1, "gone.png"), (3, "https://example.org/a.png")),)),
    "the game's own theme": level_of(themes_used=[OTHER]),
}
INCOMPLETE = {
    f'object 1 ("boss") places the prefab {RING}, which is not in the level': (
        "missing_prefab",
        level_of(placement(1, RING, {1: 2}, name="boss"), group(3, 2)),
    ),
    "object 1 places a prefab, but has no id for that prefab's object 1": (
        "incomplete_placement",
        level_of(replace(placement(1, BURST, {}), ids=None), prefabs=(ONE,)),
    ),
    "object 5 places a prefab, but has no id for the copy 2 that a placement inside that prefab makes": (
        "incomplete_placement",
        level_of(placement(5, RING, {1: 6}), prefabs=NESTED),
    ),
    "two objects have the id 1": ("duplicate_id", level_of(group(1, 50), group(1))),
    "two objects have the id 9": (
        "duplicate_id",
        level_of(placement(1, BURST, {1: 9}), placement(2, BURST, {1: 9}), prefabs=(ONE,)),
    ),
    "two objects have the id 3": ("duplicate_id", level_of(placement(3, BURST, {1: 3}), prefabs=(ONE,))),
    "two objects have the id 4": (
        "duplicate_id",
        level_of(placement(3, BURST, {1: 4}), placement(4, BURST, {1: 3}), prefabs=(ONE,)),
    ),
    "two textures have the id -1": ("duplicate_id", level_of(textures=(texture(-1), texture(-1)))),
    f"two themes have the id {OTHER}": ("duplicate_id", level_of(themes=(THEME, THEME))),
    "two audio tracks have the id 0": ("duplicate_id", level_of(tracks=(v1.LevelTrack(),) * 2)),
    "/hints/fontchrs has two entries for 1": ("duplicate_id", level_of(hints=(v1.CachedFontText(),) * 2)),
    "/game/objs/0/1/ids has two entries for 1": (
        "duplicate_id",
        level_of(placement(1, BURST, [(1, 2), (1, 3)]), prefabs=(ONE,)),
    ),
    "/game/objs/0/1/mod has two entries for (1, 260, -1)": (
        "duplicate_id",
        level_of(placement(1, BURST, {1: 2}, *[(1, 260, b"1")] * 2), prefabs=(ONE,)),
    ),
    'the parent of object 1 ("{arm}") is object 7': ("missing_parent", level_of(group(1, 7, name="{arm}"))),
    f'In the prefab {BURST} ("burst") of level.': (
        "missing_parent",
        level_of(group(7), prefabs=(prefab(BURST, group(1, 7), name="burst"),)),
    ),
    "the parent of a copy that is placed by object 1 is object 8": (
        "missing_parent",
        level_of(placement(1, BURST, {1: 2}, (1, 261, b"8")), prefabs=(ONE,)),
    ),
    "the parent of object 1 is object -3": ("missing_parent", level_of(group(1, -3))),
    "the parent of object 1 is object -4": (
        "missing_parent",
        level_of(prefabs=(prefab(BURST, group(1, -4)),)),
    ),
    "object 2 is its own parent": ("parent_cycle", level_of(group(1, 2), group(2, 3), group(3, 2))),
    "object 1 is its own parent": (
        "parent_cycle",
        level_of(placement(1, BURST, {1: 2}, pid=2), prefabs=(ONE,)),
    ),
    f"places the prefab {BURST}, which thereby comes to hold itself": (
        "prefab_cycle",
        level_of(prefabs=(prefab(BURST, placement(1, RING, {1: 2, 2: 3})), NESTED[0])),
    ),
    "not above the id 5, which is in use": ("stale_id_counter", level_of(group(5), counter=5)),
    "Set the counter to 201": ("stale_id_counter", level_of(placement(1, BURST, {1: 200}), prefabs=(ONE,))),
    f"In the prefab {RING} of level.": (
        "stale_id_counter",
        level_of(prefabs=(prefab(RING, group(1), counter=1),)),
    ),
    "/game is null or missing": ("missing_section", replace(level_of(), game=None)),
    "/settings is null or missing": ("missing_section", replace(level_of(group(5)), settings=None)),
    "/game/objs is null": ("missing_section", replace(level_of(), game=replace(level_of().game, objs=None))),
    'such as "gone.png"': (
        "missing_media",
        level_of(textures=(texture(-1, (2, "/a.png"), (1, "gone.png")),)),
    ),
    'The texture "sky.png" is a file on your computer': (
        "missing_media",
        level_of(textures=(texture(-1, (2, "C:\\Users\\kim\\sky.png")),)),
    ),
    "The sound with the id -4 names no file": (
        "missing_media",
        level_of(audios=(v1.AudioResource(auid=-4),)),
    ),
}


def placing(template_object):
    return level_of(placement(1, BURST, {1: 2}), prefabs=(prefab(BURST, group(1), template_object),))


DAMAGED = {
    "/resources/prefabs/0/objs/1/1/rot is null": placing(group(1, rot=None)),
    "/resources/prefabs/0/objs/1/1/clr/1 is null": placing(v1.ShapeObject(id=1, clr=(v1.Color4Key(), None))),
    "/resources/prefabs/0/objs/0/1/sz is null": level_of(
        placement(3, BURST, {1: 3}), prefabs=(prefab(BURST, group(1, sz=None)),)
    ),
    "/resources/prefabs/1/objs/0/1/pos/0 is null": level_of(
        prefabs=(NESTED[0], prefab(BURST, group(1, pos=(None,))))
    ),
    **{
        f"/resources/{name} is null": level_of(**{name: None})
        for name in ("textures", "fonts", "audios", "shapes", "themes", "eff", "prefabs")
    },
}
DAMAGED_JSON = {
    "/game/objs/4/1/ids/0 is null": (b'"ids":[', b'"ids":[null,'),
    "/game/objs/3/1/eid is {}": (f'"eid":"{OTHER}"'.encode(), b'"eid":{}'),
    "/game/objs/3/1/eid is []": (f'"eid":"{OTHER}"'.encode(), b'"eid":[]'),
    "/x is 100000000000000000000,": (b'"x":0.0', b'"x":100000000000000000000'),
    "/x is 9223372036854775808,": (b'"x":0.0', b'"x":9223372036854775808'),
    "/a is -100000000000000000000,": (b'"a":true', b'"a":-100000000000000000000'),
    **{
        f'/name is "2026-03-01T12:00:00{zone}"': (
            b'"name":""',
            f'"name":"2026-03-01T12:00:00{zone}"'.encode(),
        )
        for zone in ("+0300", "+03", "z")
    },
    '"g", is missing or is not written as a plain whole number: the one at /settings': (
        b'"settings":{"g":1',
        b'"settings":{"g":"1"',
    ),
    "would misread or reject: /game/objs/0 is [9,": (b'"objs":[[0,', b'"objs":[[9,'),
}


@both_codecs
@pytest.mark.parametrize("case", SOUND)
def test_a_sound_level_gets_no_note(catalogue, codec, case):
    assert checked(catalogue, package(SOUND[case], codec)) == ("passes", (), "")


@pytest.mark.parametrize(
    "change",
    [
        (b'{"k":1,"v":11}', b'{"K":1,"V":11}'),
        (BURST.encode(), BURST.upper().replace("-", "").encode()),
        (b'"pid":11', b'"pid":"11"'),
        (b'"x":0.0', b'"x":1E+20'),
        (b'"x":0.0', b'"x":9223372036854775807'),
        (b'"name":""', b'"name":"2026-03-01T12:00:00 is when"'),
    ],
)
def test_another_spelling_that_the_game_reads_gets_no_note(catalogue, change):
    assert checked(catalogue, package(with_text(*change))) == ("passes", (), "")


@both_codecs
@pytest.mark.parametrize("words", INCOMPLETE)
def test_what_opens_with_parts_missing_has_a_note_and_a_sentence_and_migrates(catalogue, codec, words):
    note, level = INCOMPLETE[words]
    verdict, notes, said = checked(catalogue, package(level, codec))
    assert (verdict, notes) == ("passes", (note,))
    assert words in said and "kim" not in said
    row = catalogue.only_row(catalogue.upgrade(deep=True))
    assert (row.outcome, row.notes) == ("migrated", [note])


@pytest.mark.parametrize("path", [["game"], ["settings"], ["game", "v", "objs"]])
def test_a_missing_key_is_a_missing_section(catalogue, path):
    def remove(document):
        for key in ["v", *path[:-1]]:
            document = document[key]
        del document[path[-1]]

    assert checked(catalogue, package(edited(JSON.encode(level_of()), remove)))[1] == ("missing_section",)


@both_codecs
@pytest.mark.parametrize("words", DAMAGED)
def test_what_the_importer_throws_on_is_damage(catalogue, codec, words):
    verdict, _, said = checked(catalogue, package(DAMAGED[words], codec))
    assert verdict == "fails" and words in said
    run = catalogue.upgrade(deep=True)
    assert catalogue.verdicts(run) == {"a": "bad_value"}
    (blamed,) = [row.domain for row in catalogue.rows("outcomes", run) if row.domain_outcome == "damaged"]
    assert blamed == ("Prefab" if "objs" in words else "LevelResources")


@pytest.mark.parametrize("words", DAMAGED_JSON)
def test_json_that_the_game_misreads_is_damage(catalogue, words):
    verdict, _, said = checked(catalogue, package(with_text(*DAMAGED_JSON[words])))
    assert verdict == "fails" and words in said


def test_an_override_in_a_blob_must_be_json(catalogue):
    level = level_of(placement(1, BURST, {1: 2}, (1, 260, b"7"), (1, 9999, b"{oops")), prefabs=(ONE,))
    verdict, _, said = checked(catalogue, package(level, BLOB))
    assert verdict == "fails" and "/game/objs/0/1/mod/1/v is an override whose text is not JSON" in said


def collection(codec=JSON, name=f"prefabs/{BURST}"):
    manifest = v2.ResourceCollection(collection_id=OTHER, textures=(texture(-1, (1, "media/a.png")),))
    # A collection's prefab may place one that its user has from elsewhere.
    entry = prefab(BURST, v1.ShapeObject(id=1, txid=-1), placement(2, RING, {1: 3})).value
    return {
        f"collection.{codec.name}": codec.encode(manifest),
        f"{name}.{codec.name}": codec.encode(entry),
        "media/a.png": b"",
    }


@pytest.mark.parametrize("container", ["a", "a.zip"])
@pytest.mark.parametrize(
    ("name", "words"),
    [
        (BURST, ""),
        ("{" + BURST.upper() + "}", ""),
        ("{0xaaaaaaaa,0x0,0x4000,{0x80,0x0,0x0,0x0,0x0,0x0,0x0,0x1}}", ""),
        (RING, f"Rename it to {BURST}.json."),
        ("boss", "The game skips prefabs/boss.json"),
    ],
)
def test_a_collections_entry_must_be_named_as_its_id(catalogue, container, name, words):
    verdict, notes, said = checked(catalogue, collection(name=f"prefabs/{name}"), container)
    assert (verdict, notes) == ("passes", ("misnamed_entry",) if words else ())
    assert words in said


@pytest.mark.parametrize("container", ["a", "a.tar.gz"])
def test_a_collections_media_is_looked_for(catalogue, container):
    files = collection()
    del files["media/a.png"]
    _, notes, said = checked(catalogue, files, container)
    assert notes == ("missing_media",)
    assert 'The collection uses files that are not included, such as "media/a.png"' in said


def test_a_folder_or_a_dangling_link_is_no_media_file(catalogue):
    names = ("folder.png", "dangling.png", "linked.png")
    textures = tuple(texture(-number, (1, name)) for number, name in enumerate(names, 1))
    path = catalogue.add("a", package(level_of(textures=textures)))
    (path / "folder.png").mkdir()
    (path / "dangling.png").symlink_to("gone.png")
    (path / "linked.png").symlink_to("here.png")
    (answer,) = levelshift.check(path).packages
    assert answer.notes == ("missing_media",)
    assert 'such as "folder.png", "dangling.png". ' in answer.sentences[1]


# The proof would refuse these outright, so they leave alone what it makes up.
MOVED_TEXTURES = (
    "DOMAINS = ['LevelResources', 'ResourceCollection']\nclass TextureResource(v1.TextureResource): pass\n"
    "@computes(TextureResource, 'txid', replaces='txid')\n"
    "def move(txid, src): return txid - 1 if src[0].uri.endswith('.png') else txid\n"
)
MOVED_REFERENCES = (
    "DOMAINS += ['GameLevel', 'Prefab']\nclass ShapeObject(v1.ShapeObject): pass\n"
    "overrides_stay(259, 516, 1282)\n"
    "@computes(ShapeObject, 'txid', replaces='txid')\ndef follow(txid, sp): return txid - (sp.start == 1)"
)


@both_codecs
@pytest.mark.parametrize("container", ["a", "a.tar.gz"])
@pytest.mark.parametrize(
    ("source", "words"),
    [
        (MOVED_TEXTURES, "names the texture -1, which does not exist"),
        (computed("Prefab", pfid=f"pfid if pfid.startswith('0000') else {OTHER!r}"), f"its id is {OTHER}"),
        (MOVED_TEXTURES + MOVED_REFERENCES, ""),
    ],
    ids=["reference", "name", "sound"],
)
def test_a_migration_keeps_a_collection_together(
    catalogue, tmp_path_factory, codec, container, source, words
):
    folder = tmp_path_factory.mktemp("generations")
    future(folder, source)
    catalogue.add(container, collection(codec))
    before = catalogue.contents()
    row = catalogue.only_row(catalogue.upgrade(to=4, migrations=folder))
    assert (row.outcome, row.reason) == (("failed", "step_failed") if words else ("migrated", None))
    assert words in (row.message or "")
    assert (catalogue.contents() == before) == bool(words)


def test_what_is_remembered_of_a_migrated_level_is_what_a_new_check_says(catalogue):
    catalogue.add("a", scaffold_files())  # the game's own migration leaves its counter at 1
    assert catalogue.only_row(catalogue.upgrade(deep_changed=True)).notes == []
    remembered = catalogue.only_row(catalogue.preflight(deep_changed=True)).notes
    assert remembered == catalogue.only_row(catalogue.preflight(deep=True)).notes == ["stale_id_counter"]


@pytest.mark.parametrize("name", ["small.g1.json", "small.g1.blob", "empty.g1.json", "scaffold.g0.blob"])
def test_the_vectors_have_sound_ids(catalogue, name):
    assert set(checked(catalogue, level_files(level=name))[1]) <= {"missing_media"}


def test_the_full_vector_lacks_ids_for_the_copies_within_its_prefab(catalogue):
    level = json.loads(vector("content/full.g1.json"))
    ids = level["v"]["game"]["v"]["objs"][2][1]["ids"]
    assert "incomplete_placement" in checked(catalogue, package(json.dumps(level).encode()))[1]
    ids += [{"k": original, "v": original + 20} for original in (6, 7, 8, 9)]
    level["v"]["settings"]["v"]["idctr"] = 30
    assert checked(catalogue, package(json.dumps(level).encode()), "b")[1] == ("missing_media",)


def test_the_samples_packages_lack_nothing(catalogue, cli):
    assert cli("sample", catalogue.root, "--packages", 40).code == 0
    notes = {
        note for row in catalogue.packages(catalogue.preflight(deep=True)).values() for note in row.notes
    }
    assert notes <= {"no_metadata", "level_unverified", "wrapped"}
