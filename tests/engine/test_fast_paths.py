"""A fast path may be quicker than the general one, and never gives another answer. All of it is seeded."""

from random import Random

import pytest
from msgspec import Raw
from msgspec.structs import replace

from levelshift.encoding import BLOB, JSON
from levelshift.encoding.json import at_once
from levelshift.encoding.json import reader as json_reader
from levelshift.encoding.json import writer as json_writer
from levelshift.encoding.json.reader import JsonReader
from levelshift.encoding.json.structs import UNUSUAL
from levelshift.encoding.json.text import SYNTAX_ERRORS
from levelshift.encoding.json.usual import usual_value
from levelshift.encoding.records import children_of, members_of, models_in
from levelshift.encoding.wire import Model
from levelshift.engine import metadata, read_back
from levelshift.engine.deep import check_at_once
from levelshift.engine.documents import upgrade_document
from levelshift.engine.metadata import quick_card, read_metadata
from levelshift.engine.printing import to_json
from levelshift.problems import DamagedError
from levelshift.versions import v1
from tests.engine.engine import (
    Values,
    compare,
    in_parts,
    level,
    migrate,
    said,
    spoilt,
    target,
    without_strict_types,
)
from tests.support.files import blob


@pytest.mark.parametrize("seed", range(25))
def test_json_and_blob_migrate_to_the_same_value_with_the_same_losses(seed):
    text, binary = (migrate(codec.encode(level(seed)), codec, "Level", target(4)) for codec in (JSON, BLOB))
    assert compare(text.data, JSON, binary.data, BLOB, "Level", target(4)) == []
    assert to_json(binary.data, BLOB, "Level", target(4).registry) == text.data
    assert text.losses == binary.losses


@pytest.mark.parametrize("codec", [JSON, BLOB], ids=["json", "blob"])
def test_one_upgrade_of_metadata_equals_two(codec):
    for seed in range(30):
        meta = Values(seed).record(v1.LevelMeta)
        old = codec.encode(replace(meta, resources_meta=meta.resources_meta or ()))
        first = migrate(old, codec, "LevelMeta", target(2))
        second = migrate(first.data, codec, "LevelMeta", target(3))
        at_once = migrate(old, codec, "LevelMeta", target(3))
        assert (at_once.data, at_once.losses) == (second.data, first.losses + second.losses)


def test_the_verdict_on_metadata_does_not_depend_on_the_decoder(monkeypatch):
    shapes = list(target(3).metadata_shapes.values())
    clean = [JSON.encode(Values(seed).record(shapes[seed % 3])) for seed in range(60)]
    assert all(quick_card(data, target(3)) for data in clean)
    texts = clean + [spoilt(clean[seed % 60], Random(seed)) for seed in range(1500)]
    texts.append(b'{"g":3,"v":{"level_id":"b7a69584-7362-4150-8f9e-adbccbdae9f8","tags":5}}')

    def answers():
        found = [read_metadata(data, JSON, target(3)) for data in texts]
        return [(each.generation, each.card, said(each.problem)) for each in found]

    quick = answers()
    monkeypatch.setattr(metadata, "quick_card", lambda *_: None)
    assert quick == answers()
    assert quick[-1][2] == ("bad_value", "/tags is 5, but the game expects an array")


def without_usual_values(monkeypatch):
    for module in (json_reader, read_back):
        monkeypatch.setattr(module, "usual_value", lambda *_: UNUSUAL)


def test_usual_values_are_those_of_the_general_reader(monkeypatch):
    models = {name: m for shape in target(3).shapes.values() for name, m in models_in(shape).items()}
    models = [
        model for model in models.values() if members_of(model) and model.__name__ not in target(3).shapes
    ]
    clean = [(Model(m), json_writer.encode(Values(seed).record(m))) for seed, m in enumerate(models)]
    assert all(usual_value(wire, Raw(text)) is not UNUSUAL for wire, text in clean)
    odd = [(wire, spoilt(text, Random(seed))) for seed, (wire, text) in enumerate(clean * 20)]

    def answer(wire, text):
        losses = []
        try:
            value = JsonReader(losses.append).value(wire, Raw(text), "", whole=True)
        except DamagedError as problem:
            return said(problem)
        except SYNTAX_ERRORS:
            return "not UTF-8"
        # Equal values may differ in the spelling that they keep, and a NaN equals nothing.
        return repr(value), json_writer.encode(value), [(x.kind, x.location, bytes(x.old)) for x in losses]

    quick = [answer(*each) for each in clean + odd]
    without_usual_values(monkeypatch)
    assert quick == [answer(*each) for each in clean + odd]


def test_metadata_migrates_the_same_without_usual_values(monkeypatch):
    clean = [JSON.encode(Values(seed, nulls=seed % 2 / 10).record(v1.LevelMeta)) for seed in range(60)]
    texts = clean + [spoilt(clean[seed % 60], Random(seed)) for seed in range(600)]

    def answers():
        found = [upgrade_document(data, JSON, "LevelMeta", target(3), claim=1) for data in texts]
        return [(each.data, each.losses, said(each.census.problem)) for each in found]

    quick = answers()
    without_usual_values(monkeypatch)
    assert quick == answers()
    assert {"duplicate", "substituted", "dropped"} <= {loss.kind for _, losses, _ in quick for loss in losses}


def test_both_encodings_give_the_same_card():
    for seed in range(40):
        meta = Values(seed).record(target(3).shapes["LevelMeta"])
        text, binary = (read_metadata(codec.encode(meta), codec, target(3)) for codec in (JSON, BLOB))
        assert text == binary and text.card


def test_the_strict_types_agree_with_the_general_reader(monkeypatch):
    clean = [JSON.encode(level(seed, nulls=0)) for seed in range(6)]
    texts = clean + [spoilt(clean[seed % 6], Random(seed)) for seed in range(200)]

    def answers():
        found = [upgrade_document(data, JSON, "Level", target(3), deep=True) for data in texts]
        return [(each.census.counts, each.findings, said(each.census.problem)) for each in found]

    quick = answers()
    assert all(check_at_once(data, "Level", target(3)) for data in clean)
    monkeypatch.setattr(at_once, "LONGEST_AT_ONCE", 0)
    assert quick == answers()
    for slow_down in (in_parts, without_strict_types):
        slow_down(monkeypatch)
        assert quick == answers()


HINTS = b'{"g":1,"v":{"hints":%s,"settings":{"g":1,"v":{}},"game":{"g":1,"v":{"objs":[]}}}}'


@pytest.mark.parametrize(
    ("envelope", "reason"),
    [
        (b'{"g":0,"v":{},"g":1}', "bad_value"),
        (b'{"g":1,"v":{"fontchrs":[]},"v":{}}', "bad_value"),
        (b'{"g":9,"g":1,"v":{}}', "newer_generation"),
        (b'{"g":9,"v":{}},"hints":{"g":1,"v":{}}', "newer_generation"),
        (b'{"g":1.0,"v":{}}', "no_generation"),
        (b'{"g":true,"v":{}}', "no_generation"),
        (b'{"v":{}}', "no_generation"),
        (b'{"g":1,"v":{}},"hints":null', None),
    ],
)
def test_an_odd_envelope_is_not_read_at_once(envelope, reason):
    assert check_at_once(HINTS % b'{"g":1,"v":{}}', "Level", target(3))
    assert check_at_once(HINTS % envelope, "Level", target(3)) is None
    problem = upgrade_document(HINTS % envelope, JSON, "Level", target(3), deep=True).census.problem
    assert (problem and problem.reason) == reason


@pytest.mark.parametrize("to", [3, 5])
def test_every_kind_of_document_reads_at_once_as_it_does_in_parts(monkeypatch, to):
    shapes = [shape for shape in target(to).shapes.values() if not children_of(shape)]
    clean = [(shape.__name__, JSON.encode(Values(1, nulls=0).record(shape))) for shape in shapes]
    texts = clean + [(domain, spoilt(data, Random(n))) for n, (domain, data) in enumerate(clean * 10)]

    def answers():
        found = [upgrade_document(data, JSON, domain, target(to), deep=True) for domain, data in texts]
        return [(each.census.counts, each.findings, said(each.census.problem)) for each in found]

    quick = answers()
    assert sum(bool(check_at_once(data, domain, target(to))) for domain, data in texts) >= len(clean)
    without_strict_types(monkeypatch)
    assert quick == answers()


def test_any_bytes_end_in_an_answer():
    reasons = set()
    clean = {codec: codec.encode(level(1)) for codec in (JSON, BLOB)}
    for seed in range(300):
        random = Random(seed)
        payload = bytearray(clean[BLOB][24:])
        payload[random.randrange(len(payload))] = random.choice((0, 1, 2, 127, 255))
        for codec, data in ((BLOB, blob(bytes(payload))), (JSON, spoilt(clean[JSON], random))):
            problem = upgrade_document(data, codec, "Level", target(4), deep=seed % 2).census.problem
            reasons.add(problem and problem.reason)
    assert {None, "bad_blob", "bad_value"} <= reasons
    assert not reasons & {"verify_failed", "step_failed"}
