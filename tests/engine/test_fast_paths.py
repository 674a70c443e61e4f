"""A fast path may be quicker than the general one, and never gives another answer. All of it is seeded."""

from random import Random

import pytest
from msgspec.structs import replace

from levelshift.encoding import BLOB, JSON
from levelshift.encoding.json.strict import JsonChecker
from levelshift.engine import metadata
from levelshift.engine.documents import upgrade_document
from levelshift.engine.metadata import quick_card, read_metadata
from levelshift.engine.printing import to_json
from levelshift.versions import v1
from tests.engine.engine import Values, compare, level, migrate, said, spoilt, target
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
    monkeypatch.setattr(JsonChecker, "_is_strict", lambda *_: False)
    monkeypatch.setattr(
        JsonChecker,
        "_items",
        lambda self, wire, items, at: ((x, self.value(wire, x, f"{at}/{n}")) for n, x in enumerate(items)),
    )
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
