"""What a migration keeps, what the deep check sees, and what a hostile document cannot do."""

import json
import struct
import tracemalloc
from random import Random

import pytest
from msgspec.structs import replace

from levelshift.encoding import BLOB, JSON
from levelshift.engine.census import EnvelopeKind
from levelshift.engine.documents import upgrade_document
from levelshift.engine.losses import losses_of_package
from levelshift.engine.metadata import read_metadata
from levelshift.problems import DamagedError, NewerGenerationError
from levelshift.results import Loss, LossKind, Outcome
from levelshift.versions import v1
from tests.engine.engine import compact, envelope_bytes, migrate, target
from tests.support.files import blob, vector

LEVEL = vector("level/small.g1.json")[3:]
NEWER = b'{"g":9,"v":{}}'


def camera(key):
    return migrate(b'{"g":1,"v":{"pos":[%s]}}' % key, JSON, "CameraEvents", target(4))


def metadata(members):
    return migrate(b'{"g":1,"v":{%s}}' % members, JSON, "LevelMeta", target(3))


def test_what_no_change_reaches_keeps_its_text():
    value = b'[0,{"x":0.10000000000000000001,"y":1E-05,"y":"2","mine":[]}]'
    upgraded = camera(b'{"v":%s,"f":"07","e":1,"note":1e999}' % value)
    assert b'{"v":%s,"f":"07","e":1,"hold":true,"note":1e999}' % value in upgraded.data
    assert upgraded.losses == ()


def test_a_missing_key_stands_for_its_old_default():
    events = migrate(b'{"g":1,"v":{"shake":[{}],"pos":[{"v":[3,{}]}]}}', JSON, "CameraEvents", target(4))
    members = json.loads(events.data)["v"]
    assert members["shake"][0]["hold"] is True
    assert members["pos"][0]["v"] == [3, {"x": 0, "y": 0, "dia": 2}]


def test_keys_that_the_game_never_read_are_losses_inside_a_level():
    losses = camera(b'{"v":[0,{"x":1.0,"y":1.0}],"f":1,"f":2,"e":0,"hold":true}').losses
    assert [(loss.kind, loss.location, loss.old_value, loss.member) for loss in losses] == [
        ("duplicate", "/pos/0/f", "1", "PosKey.f"),
        ("undeclared", "/pos/0/hold", "true", "PosKey.*"),
    ]


def test_an_indented_level_gives_the_same_bytes_where_it_is_rewritten():
    prefab = json.loads(vector("content/prefab.g1.json"))
    indented = json.dumps(prefab, indent=2, ensure_ascii=False).encode()
    assert (
        migrate(indented, JSON, "Prefab", target(4)).data
        == migrate(compact(prefab), JSON, "Prefab", target(4)).data
    )


@pytest.mark.parametrize(
    ("name", "domain"),
    [
        ("content/full.g1", "Level"),
        ("metadata/typical.g1", "LevelMeta"),
        ("documents/UserSettings.g1", "UserSettings"),
    ],
)
def test_a_trailing_comma_gives_the_same_result(name, domain):
    clean = vector(f"{name}.json")
    commas = clean.replace(b"}]", b"},]").replace(b"0}", b"0,}")[:-1] + b",}"
    assert commas.count(b",}") > 1
    assert migrate(commas, JSON, domain, target(4), deep=True) == migrate(
        clean, JSON, domain, target(4), deep=True
    )
    if domain == "LevelMeta":
        assert read_metadata(commas, JSON, target(3)) == read_metadata(clean, JSON, target(3))


def test_a_comment_is_damage_and_has_the_files_own_position():
    with pytest.raises(DamagedError, match=r"a comment \(line 1, column 29\)"):
        metadata(b'"tags":[1,],"x":/**/1')


@pytest.mark.parametrize("comma", [b",", b", "])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b'"settings":', b'"settings":%s,"settings":' % NEWER),
        (b'"game":', b'"settings":%s,"game":' % NEWER),
        (b'"settings":', b'"s\\u0065ttings":%s,"settings":' % NEWER),
        (b'"game":', b'"game":{"g":1,"v":{"events":%s}},"game":' % NEWER),
        (b'"shapes":', b'"themes":[%s],"shapes":' % NEWER),
        (b'"events":', b'"events":%s,"events":5,"events":' % NEWER),
        (b'"hints":{"g":1', b'"hints":{"g":9,"g":1'),
        (b'"hints":{"g":1', b'"hints":{"g":1,"\\u0067":9'),
        (b'{"g":1,"v":', b'{"g":9,"g":1,"v":'),
        (b'{"g":1,"v":', b'{"g":1,"v":{"hints":%s},"v":' % NEWER),
    ],
)
def test_a_newer_envelope_behind_a_duplicate_key_is_refused(old, new, comma):
    data = LEVEL.replace(old, new, 1).replace(b',"', comma + b'"')
    census = upgrade_document(data, JSON, "Level", target(3)).census
    assert isinstance(census.problem, NewerGenerationError)
    assert any(seen.outcome == "refused" for seen in census.counts)


def test_a_harmless_duplicate_key_changes_no_census():
    twice = LEVEL.replace(b'"settings":', b'"settings":{"g":0,"v":{}},"settings":', 1)
    assert migrate(twice, JSON, "Level", target(3)) == migrate(LEVEL, JSON, "Level", target(3))


def test_a_census_has_few_kinds_of_envelope_whatever_the_generations():
    themes = b",".join(b'{"g":%d,"v":{}}' % number for number in range(2, 100_002))
    level = b'{"g":1,"v":{"resources":{"g":1,"v":{"themes":[%s]}}}}' % themes
    census = upgrade_document(level, JSON, "Level", target(3)).census
    assert (len(census.counts), census.counts.total()) == (19, 100_002)
    assert census.counts[EnvelopeKind("ThemeData", None, Outcome.REFUSED)] == 100_000 - 16


@pytest.mark.parametrize("depth", [70, 900, 1400, 100_000])
@pytest.mark.parametrize(
    "shape", [b'{"g":1,"v":{"x":%s}}', b'{"g":1,"v":{"x":%s,"x":1,}}', b'{"g":%s,"g":1}']
)
def test_deep_nesting_is_over_the_limit_wherever_it_is(depth, shape):
    data = shape % (b"[" * depth + b"]" * depth)
    assert isinstance(read_metadata(data, JSON, target(3)).problem, DamagedError)
    assert isinstance(
        upgrade_document(data, JSON, "Level", target(3), deep=True).census.problem, DamagedError
    )


def deep(data, codec=JSON):
    return upgrade_document(data, codec, "Level", target(3), deep=True)


@pytest.mark.parametrize(
    ("old", "new", "place"),
    [
        (b'"fps":60', b'"fps":"sixty"', '/settings: /fps is "sixty", but the game expects a number'),
        (b'"fps":60', b'"fps":"sixty","fps":60', "/settings: /fps is"),
        (b'"name":"ThemeData"', b'"name":7', "/1/name is 7"),
        (b'"name":"ThemeData"', b'"name":"2026-03-01T12:00:00"', "takes for a date"),
        (b'"objs":[', b'"objs":[null,', "/game: /objs/0 is null"),
        (b'"pos":[{"v":[0,', b'"pos":[{"v":[7,', "/pos/0/v is [7,"),
    ],
)
def test_deep_finds_what_the_game_would_misread(old, new, place):
    data = LEVEL.replace(old, new, 1)
    assert upgrade_document(data, JSON, "Level", target(3)).census.problem is None
    census = deep(data).census
    assert census.problem.reason == "bad_value" and place in str(census.problem)
    assert [seen.outcome for seen in census.counts.elements()].count("damaged") == 1


@pytest.mark.parametrize(
    "new", [b'"fps":"60"', b'"fps":59.5', b'"fps":null', b'"FPS":[]', b'"fps":1,"fps":2', b'"orientation":99']
)
def test_deep_passes_what_the_game_coerces_or_ignores(new):
    data = LEVEL.replace(b'"fps":60', new).replace(b'"sp":[1,', b'"sp":["1",').replace(b'"a":true', b'"a":1')
    assert deep(data).census.problem is None


def test_deep_gives_the_place_where_a_blobs_objects_end_early():
    game = BLOB.open(
        BLOB.encode(v1.GameLevel(*((), None, None, None, None), (v1.RectObject(),) * 2)), "GameLevel"
    )
    cut = envelope_bytes("GameLevel", 1, bytes(game.payload[:-6]))
    data = blob(envelope_bytes("Level", 1, b"\0\1" + cut + bytes(3)))
    assert upgrade_document(data, BLOB, "Level", target(3)).census.problem is None
    message = "/game: not a valid blob: GameLevel ends in the middle of a member, at /objs/1/1/maxanc"
    assert str(deep(data, BLOB).census.problem) == message
    assert str(upgrade_document(data, BLOB, "Level", target(4)).census.problem) == message


@pytest.mark.parametrize("codec", [JSON, BLOB], ids=["json", "blob"])
def test_only_the_media_that_needs_the_package_is_listed_up_to_a_limit(codec):
    def sound(number, *kinds):
        return v1.AudioResource(
            auid=number, src=tuple(v1.ResourceKey(uri_type=k, uri=f"{k}.ogg") for k in kinds)
        )

    many = v1.AudioResource(auid=-5, src=tuple(v1.ResourceKey(uri_type=1, uri=str(n)) for n in range(5000)))
    audios = (
        sound(-1, 0, 1, 2, 1),
        sound(-2, 1, 3),
        sound(-3, 2, 4),
        many,
        v1.AudioResource(auid=-4, src=(None,)),
    )
    data = codec.encode(v1.LevelResources(audios=audios))
    media = migrate(data, codec, "LevelResources", target(3), deep=True).findings.media
    assert [(each.id, each.paths, each.path_elsewhere) for each in media] == [
        (-1, ("1.ogg",), "2.ogg"),
        (-4, (), ""),
    ]
    assert migrate(data, codec, "LevelResources", target(3)).findings.media == ()


def test_a_blobs_count_is_checked_before_anything_is_allocated():
    data = blob(envelope_bytes("CameraEvents", 1, struct.pack("<i", 2**31 - 1)))
    with pytest.raises(DamagedError, match="count of 2147483647, with 0 bytes left, at /pos"):
        migrate(data, BLOB, "CameraEvents", target(4))


def test_memory_follows_what_is_read_and_written():
    tracemalloc.start()
    try:
        written = len(metadata(b'"resources_meta":[%s]' % b",".join([b"{}"] * 2000)).data)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 10 * written


def test_a_lost_value_is_cut():
    (loss,) = metadata(b'"x":"%s","x":1' % ("é".encode() * 100_000)).losses
    assert 65_000 < len(loss.old_value.encode()) <= 65_536 and loss.old_value.endswith("é...")


def test_a_member_gets_a_hundred_rows_and_then_one():
    losses = metadata(b'"resources_meta":[%s]' % b",".join([b"null"] * 5000)).losses
    assert [loss.count for loss in losses] == [1] * 100 + [4900]
    assert (losses[-1].location, losses[-1].old_value) == ("/resources_meta/100", "")


def test_keys_of_a_strangers_choosing_share_one_bound():
    keys = [b'"%s%d"' % (b"k" * 3000, number) for number in range(500)]
    losses = metadata(b",".join(b"%s:1,%s:2" % (key, key) for key in keys)).losses
    assert (len(losses), sum(loss.count for loss in losses)) == (101, 500)
    assert max(len(loss.location) for loss in losses) < 300


def random_losses(random, size):
    members = [f"Model.{number}" for number in range(random.choice((3, 50)))]
    loss = Loss("Level", 1, 4, LossKind.DROPPED, "/", "x" * size, None)
    return tuple(replace(loss, member=random.choice(members)) for _ in range(random.randrange(3000)))


@pytest.mark.parametrize("size", [1, 60_000])
def test_a_packages_losses_are_bounded_however_they_are_gathered(size):
    for seed in range(5):
        documents = [random_losses(Random(f"{seed}/{number}"), size) for number in range(3)]
        rows = ()
        for losses in documents:
            rows = losses_of_package(rows + losses_of_package(losses))
        assert sum(row.count for row in rows) == sum(map(len, documents))
        assert len(rows) <= 2050 and sum(len(row.old_value) for row in rows) < 2 << 20
        assert rows == losses_of_package(rows) == losses_of_package(sum(documents, ()))
