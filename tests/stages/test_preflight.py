import gzip
import os
import zlib

import pytest

from tests.support.files import CONTAINERS, edited, level_files, metadata_with, tarred, vector, zipped

SDK_LINE = (
    "refused: 'Level' is at generation 2, newer than this build's 1 (domain Level, file 2, this SDK 1)"
    " - update the SDK"
)


@pytest.mark.parametrize("container", CONTAINERS)
def test_partitions(catalogue, container):
    cases = {
        "old": (metadata_with(1), "migrate", "pending", 1),
        "current": (metadata_with(3), "current", "current", 1),
        "no-claim": (metadata_with(3, min_generation=-1), "migrate", "pending", -1),
        "absent-claim": (
            edited(metadata_with(3), lambda d: d["v"].pop("min_generation")),
            "migrate",
            "pending",
            -1,
        ),
        "quoted-claim": (metadata_with(3, min_generation="1"), "current", "current", 1),
        "high-claim": (metadata_with(1, min_generation=2), "refuse", "refused", 2),
        "newer": (b'{"g":4,"v":["another shape"]}', "refuse", "refused", None),
        "zero": (b'{"g":0,"v":{}}', "unreadable", "damaged", None),
        "broken": (b"{", "unreadable", "damaged", None),
    }
    for name, (metadata, *_) in cases.items():
        catalogue.add(name + container, level_files() | {"metadata.json": metadata})
    before = catalogue.state()
    rows = catalogue.packages(catalogue.preflight())
    assert {path: (row.preflight, row.outcome, row.min_generation) for path, row in rows.items()} == {
        name + container: tuple(expected) for name, (_, *expected) in cases.items()
    }
    assert rows["high-claim" + container].message == SDK_LINE
    assert catalogue.state() == before
    assert not (catalogue.root / ".levelshift").exists()


def test_it_never_opens_a_level_in_a_folder(catalogue, monkeypatch):
    catalogue.add("old")
    catalogue.add("current", level_files("typical.g3.blob", "small.g1.blob"))
    opened, real_open = [], os.open
    monkeypatch.setattr(
        os, "open", lambda path, *a, **k: opened.append(os.path.basename(path)) or real_open(path, *a, **k)
    )
    assert catalogue.preflight().counts == {"current": 1, "pending": 1}
    assert {name for name in opened if name.startswith(("level", "metadata"))} == {
        "metadata.json",
        "metadata.blob",
    }
    catalogue.preflight(deep=True)
    assert {"level.json", "level.blob"} <= set(opened)


@pytest.mark.parametrize("metadata", ["typical.g3.json", "typical.g3.blob"])
def test_it_never_unpacks_a_level_in_an_archive(catalogue, metadata):
    """These levels cannot be inflated, so reading one would show."""
    files = level_files(metadata)
    archive = bytearray(zipped(files))
    archive[archive.index(b"level.json") + 10] = 0x07  # a block type that deflate does not have
    catalogue.add("a.zip", bytes(archive))
    deflater = zlib.compressobj(wbits=31)
    tar = tarred(files)
    catalogue.add(
        "b.tar.gz", deflater.compress(tar[: tar.index(b"level.json")]) + deflater.flush(2) + b"\x07" * 99
    )
    assert catalogue.preflight().counts == {"current": 2}
    assert set(catalogue.verdicts(catalogue.preflight(deep=True)).values()) == {"bad_archive"}


def test_json_wins_even_late_in_a_tar(catalogue):
    files = level_files("typical.g1.blob") | {"metadata.json": vector("metadata/typical.g3.json")}
    catalogue.add("a.tar.gz", gzip.compress(tarred(files)))
    assert catalogue.preflight().counts == {"current": 1}


@pytest.mark.parametrize("encoding", ["json", "blob"])
def test_the_card(catalogue, encoding):
    catalogue.add("a", level_files(f"every-form.g1.{encoding}"))
    row = catalogue.only_row(catalogue.preflight())
    assert (row.level_id, row.title) == ("f0e1d2c3-b4a5-4697-8879-6a5b4c3d2e1f", "Paper Comet ☄")
    assert (row.authors, row.level_version) == (["Quiet Owl", "Žofka Ørmlund"], "2.10.3.4")


def test_it_judges_as_the_target_build_would(catalogue):
    for generation in (1, 2, 3):
        catalogue.add(str(generation), level_files(f"typical.g{generation}.blob"))
    summary = catalogue.preflight(to="1.1.0b1")
    assert catalogue.verdicts(summary) == {"1": "pending", "2": "current", "3": "newer_generation"}
    assert summary.locked_out == {"1.0.0": 1}


def test_a_card_is_small_whatever_the_metadata_holds(catalogue):
    name = [0, {"v": "x" * 5000}]
    catalogue.add(
        "a", level_files() | {"metadata.json": metadata_with(name=name, authors=[{"name": name}] * 99)}
    )
    for deep in (False, True):
        row = catalogue.only_row(catalogue.preflight(deep=deep))
        assert (row.title, row.authors) == ("x" * 1024, ["x" * 1024] * 64)
