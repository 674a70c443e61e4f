import json

import pytest

from levelshift.encoding import JSON
from levelshift.engine.metadata import read_metadata
from levelshift.problems import DamagedError
from tests.engine import engine


def migrate(member):
    """From generation 1, whose step reads every member."""
    return engine.migrate(b'{"g":1,"v":{%s}}' % member.encode(), JSON, "LevelMeta", engine.target())


@pytest.mark.parametrize(
    "member",
    [
        '"big":123456789012345678901234567890',
        '"fine":0.1234567890123456789012345',
        '"huge":[1e999,-0,{"a":1,"a":2}]',
        '"duration":137.533333333333333333',
        '"duration":"NaN"',
        '"level_id":"not a guid"',
        '"vrs":"01.020"',
        '"vrs":1.5',
        '"logo":null',
        '"age_rating":77',
    ],
)
def test_kept_exactly(member):
    migrated = migrate(member)
    assert member.encode() in migrated.data
    assert migrated.losses == ()


@pytest.mark.parametrize(
    ("member", "written", "lost"),
    [
        ('"age_rating":"12"', '"age_rating":12', None),
        ('"age_rating":12.0', '"age_rating":12', None),
        ('"age_rating":2.5', '"age_rating":2', "2.5"),
        ('"min_generation":null', '"min_generation":0', "null"),
        ('"name":["stringvalue",null]', '"name":[0,{"v":""}]', None),
        (
            '"level_id":"{B7A69584736241508F9EADBCCBDAE9F8}"',
            '"level_id":"b7a69584-7362-4150-8f9e-adbccbdae9f8"',
            None,
        ),
        ('"tags":["é"] , "t\\u0061gs":["é","b"]', '"tags":["é","b"]', '["é"]'),
        ('"age_rating":12,"age_rating":1', '"age_rating":1,', "12"),
    ],
)
def test_read_as_the_game_reads(member, written, lost):
    migrated = migrate(member)
    assert written.encode() in migrated.data
    assert [loss.old_value for loss in migrated.losses] == ([lost] if lost else [])


@pytest.mark.parametrize(
    ("member", "complaint"),
    [
        ('"age_rating":256', "/age_rating is 256, but the game expects an integer that fits 8 bits"),
        ('"age_rating":1e999', "/age_rating"),
        ('"age_rating":"12.0"', "/age_rating .* only digits"),
        ('"age_rating":"1e1"', "/age_rating .* only digits"),
        ('"age_rating":"Everyone"', "expects a number"),
        ('"tags":"boss"', "/tags .* an array"),
        ('"tags":[5]', "/tags/0 .* a string"),
        ('"tags":["2026-03-01T12:00:00"]', "takes for a date"),
        ('"name":"Title"', r"/name .* \[0,"),
        ('"license":[9,{}]', "/license"),
        ('"duration":"' + "1" * 500_000 + 'x"', "expects a number"),
        ('"a":1,' * 100_001 + '"a":2', "100,000 items"),
        ('"vrs":"1.0b"', "/vrs"),
        ('"tags":["\\udc00",/**/]', r"a comment \(line 1, column 30\)"),
        ('"tags":[' + '"",' * 100_000 + '""]', "100,000 items"),
    ],
    ids=lambda value: value[:30],
)
def test_left_alone(member, complaint):
    with pytest.raises(DamagedError, match=complaint):
        migrate(member)


@pytest.mark.parametrize(
    ("written", "read"),
    [
        (r"cut \ud83d", "cut \ufffd"),
        (r"\uDC00\ud83d\u0041", "\ufffd\ufffdA"),
        (r"\ud83d\ud83d\ude00\ude00", "\ufffd\U0001f600\ufffd"),
        (r"\\ud83d\\\ud83d", "\\ud83d\\\ufffd"),
    ],
)
@pytest.mark.parametrize("end", ["", ","])
def test_a_lone_surrogate_reads_as_the_replacement_character(written, read, end):
    member = f'"name":[0,{{"v":"{written}"}}]{end}'
    migrated = migrate(member)
    assert json.loads(migrated.data)["v"]["name"] == [0, {"v": read}]
    assert [loss.new_value for loss in migrated.losses] == ['"\ufffd"'] * read.count("\ufffd")
    assert all(loss.old_value.strip('"') in written for loss in migrated.losses)
    assert read_metadata(b'{"g":3,"v":{%s}}' % member.encode(), JSON, engine.target()).card.title == read
    prefab = b'{"g":1,"v":{"root":[0,{"name":"%s"}]%s}}' % (written.encode(), end.encode())
    new = engine.migrate(prefab, JSON, "Prefab", engine.target(4), deep=True).data
    assert json.loads(new)["v"]["root"][1]["name"] == read


def prefab(span):
    return b'{"g":1,"v":{"root":[0,{"sp":%s}]}}' % span.encode()


@pytest.mark.parametrize(
    ("span", "read"),
    [('["5","-9"]', "[5,-9]"), ("[null,7.5,3]", "[1,8]"), ("[5]", "[1,1]"), ('{"a":"x"}', "[1,1]")],
)
def test_a_spans_items_are_converted_as_integers_are(span, read):
    assert engine.compare(prefab(span), JSON, prefab(read), JSON, "Prefab", engine.target()) == []


@pytest.mark.parametrize("span", ['["x",5]', "[1,2147483648]", '[1,2,"x"]', "[[1,2]]"])
def test_a_span_on_which_the_game_fails_is_damage(span):
    with pytest.raises(DamagedError, match=r"/root/1/sp is .* a span"):
        engine.migrate(prefab(span), JSON, "Prefab", engine.target(), deep=True)
