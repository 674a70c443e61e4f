"""What levelshift needs of a model follows its member into later generations."""

import json

import pytest

from levelshift.encoding import BLOB, JSON
from levelshift.encoding.values import Opaque, Span
from levelshift.engine import exported_generation, read_metadata
from levelshift.errors import RegistryError
from levelshift.results import Card
from levelshift.versions import v1, v3
from tests.engine.engine import compare, decoded, future, migrate
from tests.support.files import GUID

both_codecs = pytest.mark.parametrize("codec", [JSON, BLOB], ids=["json", "blob"])

OBJECTS = "DOMAINS = ['GameLevel', 'Prefab']\n"
IN_TWO_LANGUAGES = (v1.StringLanguage(lang="fr", v="Nuit"), v1.StringLanguage(lang="en", v="Night"))
METADATA = v3.LevelMeta(
    level_id=GUID,
    name=v1.StringLocalized(strs=IN_TWO_LANGUAGES),
    desc=v1.StringValue(v="Dark"),
    vrs="2.1",
    authors=(v1.Author(name=v1.StringValue(v="Ann")),),
)
CARD = Card(GUID, "Night", ("Ann",), "2.1", claim=4)


def card_after(to, codec):
    new = migrate(codec.encode(METADATA), codec, "LevelMeta", to, claim=4).data
    return read_metadata(new, codec, to).card


RENAMED_CARD = """
DOMAINS = ["GameLevel", "Prefab", "LevelHints", "ResourceCollection"]
class StringValue(v1.StringValue):
    text: Annotated[str | None, Was("v")] = ""
class StringLanguage(v1.StringLanguage):
    code: Annotated[str | None, Was("lang")] = "en"
    text: Annotated[str | None, Was("v")] = ""
class StringLocalized(v1.StringLocalized):
    texts: Annotated[Many[StringLanguage], Was("strs")] = ()
class Author(v1.Author):
    who: Annotated[v1.Text, Was("name")] = None
class LevelMeta(v3.LevelMeta, generation=4):
    guid: Annotated[Guid, Was("level_id")] = ZERO_GUID
    title: Annotated[v1.Text, Was("name")] = None
    version: Annotated[Version | None, Was("vrs")] = "1.0"
    people: Annotated[Many[v1.Author], Was("authors")] = ()
    needs: Annotated[I32, Was("min_generation")] = -1
"""
DECLARED_AFRESH = """
class LevelMeta(Snapshot, generation=4):
    level_id: Guid = ZERO_GUID
    title: Annotated[v1.Text, Was("name")] = None
    vrs: Version | None = "1.0"
    authors: Many[v1.Author] = ()
    min_generation: I32 = -1
@step
def keep_the_card(old: v3.LevelMeta, losses: Losses) -> LevelMeta:
    return carry(old, LevelMeta, losses)
"""
REPLACED_BY_A_STRING = """
class LevelMeta(v3.LevelMeta, generation=4, without="name"):
    title: str | None = ""
@computes(LevelMeta, "title", replaces="name")
def last_translation(name):
    return name.strs[-1].v
"""
RENAMED_AGAIN = """
from .. import v4
class LevelMeta(v4.LevelMeta, generation=5):
    heading: Annotated[{0}, Was("title")] = None
"""


@both_codecs
@pytest.mark.parametrize(
    "sources",
    [
        [RENAMED_CARD],
        [DECLARED_AFRESH],
        [REPLACED_BY_A_STRING],
        [DECLARED_AFRESH, RENAMED_AGAIN.format("v1.Text")],
        [REPLACED_BY_A_STRING, RENAMED_AGAIN.format("str | None")],
    ],
    ids=["renamed", "afresh", "replaced", "afresh and renamed", "replaced and renamed"],
)
def test_the_card_follows_its_members(tmp_path, codec, sources):
    assert card_after(future(tmp_path, *sources), codec) == CARD


@both_codecs
def test_a_role_can_be_given_to_another_member(tmp_path, codec):
    source = (
        "class LevelMeta(v3.LevelMeta, generation=4):\n  desc: Annotated[v1.Text, MemberRole.TITLE] = None"
    )
    assert card_after(future(tmp_path, source), codec).title == "Dark"


@both_codecs
def test_a_generation_can_drop_what_only_the_report_shows(tmp_path, codec):
    source = (
        "class LevelMeta(v3.LevelMeta, generation=4, without=['level_id', 'name', 'vrs', 'authors']): pass"
    )
    assert card_after(future(tmp_path, source), codec) == Card(authors=(), claim=4)


def test_a_run_reports_the_title_and_sets_the_claim_under_their_new_names(catalogue, tmp_path_factory):
    folder = tmp_path_factory.mktemp("renamed")
    future(folder, RENAMED_CARD)
    catalogue.add("a")
    runs = [catalogue.upgrade(to=4, migrations=str(folder)) for _ in range(2)]
    before, after = (catalogue.rows("packages", run.run_id)[0] for run in runs)
    assert (before.outcome, after.outcome, after.min_generation) == ("migrated", "current", 4)
    assert after.title and (after.title, after.level_id) == (before.title, before.level_id)


@pytest.mark.parametrize(
    ("source", "key"),
    [
        ("model_generation: I32 = -1", "model_generation"),
        ("mg: Annotated[I32, Was('model_generation')] = -1", "mg"),
    ],
)
def test_a_profiles_claim(tmp_path, source, key):
    to = future(tmp_path, f"class ProfileManifest(Snapshot, generation=4, partial=True):\n  {source}")
    new = migrate(b'{"g":3,"v":{"model_generation":3}}', JSON, "ProfileManifest", to, claim=4).data
    assert (json.loads(new)["v"], exported_generation(new, to)) == ({key: 4}, 4)


@both_codecs
def test_the_deep_check_finds_a_levels_files_under_new_names(tmp_path, codec):
    to = future(
        tmp_path,
        "DOMAINS = ['LevelResources', 'ResourceCollection', 'LevelMeta']\n"
        "class ResourceKey(v1.ResourceKey):\n"
        "  kind: Annotated[U8, Was('uri_type')] = 0\n  path: Annotated[str | None, Was('uri')] = ''\n"
        "class FileResource(v1.FileResource):\n  places: Annotated[Many[ResourceKey], Was('src')] = ()",
    )
    sources = (v1.ResourceKey(uri_type=1, uri="song.ogg"), v1.ResourceKey(uri_type=2, uri="elsewhere.ogg"))
    old = codec.encode(v1.LevelResources(audios=(v1.AudioResource(src=sources),)))
    new = migrate(old, codec, "LevelResources", to).data
    (song,) = migrate(new, codec, "LevelResources", to, deep=True).findings.media
    assert (song.paths, song.path_elsewhere) == (("song.ogg",), "elsewhere.ogg")


RENAMED_KEY = """
class ModificationKey(v1.ModificationKey):
    field: Annotated[I32, Was("f")] = 0
    index: Annotated[I32, Was("i")] = -1
class Modification(v1.Modification):
    address: Annotated[ModificationKey, Was("key")] = ModificationKey()
"""
RENUMBERED = """
class RectObject(v1.RectObject):
    l: Annotated[I32, Field(270)] = 0
@computes(RectObject, "l", replaces="l")
def double(l):
    return 2 * l
"""


def placement(field, index, text):
    override = v1.Modification(key=v1.ModificationKey(f=field, i=index), v=Opaque(text))
    return v1.Prefab(objs=(v1.PrefabObject(mod=(override,)),))


@both_codecs
@pytest.mark.parametrize(
    "sources", [[RENAMED_KEY + RENUMBERED], [RENAMED_KEY, RENUMBERED]], ids=["with", "after"]
)
def test_an_override_is_migrated_with_or_after_a_rename_of_its_key(tmp_path, codec, sources):
    to = future(tmp_path, *(OBJECTS + source for source in sources))
    new = migrate(codec.encode(placement(260, -1, b"7")), codec, "Prefab", to).data
    (override,) = decoded(new, codec, "Prefab", to).objs[0].mod
    assert (override.address.field, override.v) == (270, Opaque(b"14"))


@both_codecs
def test_diff_reads_an_override_whose_key_was_renamed(tmp_path, codec):
    to = future(tmp_path, OBJECTS + RENAMED_KEY)
    old, new = (
        migrate(codec.encode(placement(262, 0, text)), codec, "Prefab", to).data
        for text in (b"{}", b'{"f":9}')
    )
    # The old frame is the keyframe's default, which only the override's type can tell.
    assert compare(old, codec, new, codec, "Prefab", to) == [("/v/objs/0/1/mod/0/v/f", None, "9")]


def test_diff_ignores_the_anchors_of_a_renamed_beat(tmp_path):
    to = future(
        tmp_path,
        "DOMAINS = ['GameEvents']\n"
        "class BeatSegment(v1.BeatSegment):\n  span: Annotated[Span, Was('sp')] = Span()",
    )
    beats = [v1.GameEvents(beats=(v1.BeatSegment(sp=Span(2, 5, anchors)),)) for anchors in (0, 3)]
    old, new = (migrate(JSON.encode(each), JSON, "GameEvents", to).data for each in beats)
    assert old != new and compare(old, JSON, new, JSON, "GameEvents", to) == []


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        (
            "class LevelMeta(v3.LevelMeta, generation=4, without='min_generation'): pass",
            r"LevelMeta has no member in the role CLAIM.* with Was, .*Annotated\[\.\.\., MemberRole\.CLAIM\]",
        ),
        ("class ProfileManifest(Snapshot, generation=4, partial=True): pass", "Manifest has no .* CLAIM"),
        (
            "class LevelMeta(v3.LevelMeta, generation=4):\n  needs: Annotated[F32, MemberRole.CLAIM] = 0.0",
            r"LevelMeta\.needs has the role CLAIM, so it must be an integer",
        ),
        (OBJECTS + "class ModificationKey(v1.ModificationKey, without='f'): pass", "role OVERRIDE_FIELD"),
        (OBJECTS + "class ModificationKey(v1.ModificationKey, without='id'): pass", "role OVERRIDE_OBJECT"),
        (OBJECTS + "class ModificationKey(v1.ModificationKey, without='i'): pass", "role OVERRIDE_INDEX"),
        (
            "class Tweak(Record):\n  v: Override | None = None\n"
            "class Prefab(v1.Prefab, generation=4):\n  tweaks: Many[Tweak] = ()",
            "Tweak has no member in the role OVERRIDE_KEY",
        ),
    ],
)
def test_a_generation_that_loses_a_needed_role_is_refused(tmp_path, source, complaint):
    with pytest.raises(RegistryError, match=complaint):
        future(tmp_path, source)
