"""The made-up generation of docs/adding-a-generation.md, end to end."""

import json
from pathlib import Path

import pytest

import levelshift
from tests.engine.engine import REHEARSAL
from tests.support.files import CONTAINERS, GUID, generation_and_claim, level_files, vector

ENCODINGS = ("json", "blob")


def content(name):
    return vector(f"content/{name}").removeprefix(b"\xef\xbb\xbf")


def level(generation, encoding):
    return {f"level.{encoding}": content(f"full.g{generation}.{encoding}")}


def collection(generation, encoding):
    return {
        f"collection.{encoding}": content(f"collection.g{max(generation, 2)}.{encoding}"),
        f"prefabs/{GUID}.{encoding}": content(f"prefab.g{generation}.{encoding}"),
        f"effects/{GUID}.{encoding}": content(f"effect.g{generation}.{encoding}"),
        f"themes/{GUID}.{encoding}": content(f"theme.g1.{encoding}"),
    }


def test_the_page_shows_the_rehearsal_as_it_is(generation4):
    source = (REHEARSAL / "v4/__init__.py").read_text()
    assert Path(generation4, "v4/__init__.py").read_text() == source
    assert len(source.splitlines()) < 80


def test_every_container_and_encoding_in_real_workers(real):
    cases = [(container, encoding) for container in CONTAINERS for encoding in ENCODINGS]
    for container, encoding in cases:
        metadata = {f"metadata.{encoding}": vector(f"metadata/typical.g3.{encoding}")}
        real.add(encoding + container, metadata | level(1, encoding))
        real.add(f"kit-{encoding}{container}", collection(1, encoding))
    real.add("scaffold", level_files(level="scaffold.g0.blob"))
    real.add("protected", {"metadata.json": vector("metadata/typical.g1.json"), "level.json.gpg": b"\x8c"})
    before = real.contents()

    summary = real.upgrade(to="1.4.0", migrations=REHEARSAL)
    assert summary.counts == {"migrated": 18}
    after = real.contents()
    for container, encoding in cases:
        files = after[encoding + container]
        assert generation_and_claim(f".{encoding}", files.pop(f"metadata.{encoding}")) == (3, 4)
        assert files == level(4, encoding)
        assert after[f"kit-{encoding}{container}"] == collection(4, encoding)
    assert b"GameLevel\x04" in after["scaffold"]["level.blob"]
    assert generation_and_claim(".json", after["protected"]["metadata.json"]) == (3, 1)
    lost = [loss for loss in real.rows("losses", summary) if loss.path == "blob.zip"]
    assert {(loss.envelope, loss.location[-5:], loss.to_generation) for loss in lost} == {
        ("/game/events", "/desc", 4)
    }
    steps = json.loads(real.rows("runs", summary)[0].migrations)["steps"]
    assert steps[:2] == ["hold_constant_keys", "double_radius"]

    assert real.upgrade(to=4, migrations=REHEARSAL, deep=True).counts == {"current": 18}
    assert real.upgrade(to=3).counts == {"refused": 17, "current": 1}
    assert real.rollback(run=summary.run_id).counts == {"restored": 18}
    assert real.contents() == before


@pytest.mark.parametrize("generation", [4, 5])
def test_a_sample_catalogue_is_upgraded_and_rolled_back(catalogue, generation):
    levelshift.write_sample(catalogue.root, packages=120)
    at_three = catalogue.preflight(deep=True)
    assert not any("missing_media" in row.notes for row in catalogue.packages(at_three).values())
    before = catalogue.state()
    summary = catalogue.upgrade(to=generation, migrations=REHEARSAL)
    assert "failed" not in summary.counts
    assert summary.counts["damaged"] == at_three.counts["damaged"]
    again = catalogue.preflight(to=generation, migrations=REHEARSAL, deep=True)
    assert again.counts["damaged"] == at_three.counts["damaged"]
    assert "failed" not in again.counts
    assert catalogue.rollback(run=summary.run_id).counts == {"restored": summary.counts["migrated"]}
    assert catalogue.state().keys() == before.keys()
    assert catalogue.preflight(deep=True).counts == at_three.counts
