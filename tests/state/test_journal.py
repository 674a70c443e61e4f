import json
import shutil
import struct
import subprocess
import zlib
from pathlib import Path

import pytest

import levelshift
from levelshift.state import journal
from levelshift.state.folder import encode_line
from tests.support.catalogue import Catalogue
from tests.support.files import level_files, scaffold_files

STORED = Path(__file__).parent.parent / "storage/stored"


@pytest.fixture
def upgraded(catalogue, monkeypatch):
    """Three packages in one segment: the run, the segment, and each entry's offset."""
    monkeypatch.setattr("levelshift.run.queues._BATCHES_PER_WORKER", 1)
    for name in "abc":
        catalogue.add(name)
    summary = catalogue.upgrade()
    (segment,) = catalogue.root.glob(".levelshift/runs/*/*.journal")
    return summary.run_id, segment, [frame.position.offset for frame in journal.read_segment(str(segment))]


@pytest.mark.parametrize("closed", [True, False])
@pytest.mark.parametrize("tail", [lambda data: data[:10], lambda data: data[:300], lambda data: bytes(500)])
def test_a_torn_last_frame_is_harmless(catalogue, upgraded, tail, closed):
    run_id, segment, _ = upgraded
    segment.write_bytes(segment.read_bytes() + tail(segment.read_bytes()))
    if not closed:
        segment.with_name("closed.json").unlink()
    summary = catalogue.rollback(run=run_id)
    assert (summary.exit_code, summary.counts, summary.warnings) == (0, {"restored": 3}, ())


@pytest.mark.parametrize("entry", [0, 1, 2])
@pytest.mark.parametrize("byte", [0, 13, 17, 200])
def test_damage_is_named_and_the_rest_is_restored(catalogue, upgraded, entry, byte):
    run_id, segment, offsets = upgraded
    data = bytearray(segment.read_bytes())
    data[offsets[entry] + byte] ^= 0x40
    segment.write_bytes(data)
    summary = catalogue.rollback(run=run_id)
    assert (summary.exit_code, summary.counts) == (1, {"restored": 2})
    assert f"{run_id}/{segment.name}: bytes {offsets[entry]} to " in summary.error
    assert list(catalogue.contents().values()).count(level_files()) == 2
    (run,) = levelshift.history(catalogue.root)
    assert (run.status, run.restored, run.standing) == ("partly rolled back", 2, 1)


def test_a_missing_segment_is_named(catalogue, upgraded):
    run_id, segment, _ = upgraded
    segment.unlink()
    assert f"{segment.name} is missing" in catalogue.rollback(run=run_id).error


def test_entries_outlive_their_runs_description(catalogue, upgraded):
    run_id, segment, _ = upgraded
    segment.with_name("run.json").write_bytes(b"\xff{")
    assert catalogue.rollback(run=run_id).counts == {"restored": 3}


def test_a_newer_version_is_refused(catalogue, upgraded):
    run_id, segment, _ = upgraded
    data = bytearray(segment.read_bytes())
    struct.pack_into("<I", data, 12, 2)
    struct.pack_into("<I", data, 28, zlib.crc32(data[:28]))
    segment.write_bytes(data)
    summary = catalogue.rollback(run=run_id)
    assert (summary.exit_code, summary.packages) == (1, 0)
    assert "journal version 2" in summary.error


def test_an_entry_cannot_point_outside_the_catalogue(catalogue, upgraded, monkeypatch):
    run_id, segment, _ = upgraded
    first = journal.Position(str(segment), 0)
    entry, originals = journal.read_entry(first), journal.read_originals(first)
    outside = shutil.copytree(catalogue.root / entry.path, catalogue.base / "outside")
    with monkeypatch.context() as patch:
        patch.setattr(journal, "encode_line", lambda keys: encode_line(keys | {"path": "../outside"}))
        segment.write_bytes(segment.read_bytes() + journal.encode_frame(entry, originals))
    shutil.rmtree(catalogue.root / entry.path)
    (catalogue.root / entry.path).symlink_to(outside)
    summary = catalogue.rollback(run=run_id)
    assert "leaves the catalogue" in summary.error
    assert summary.counts == {"restored": 2, "changed": 1}
    assert json.loads((outside / "metadata.json").read_bytes())["g"] == 3


@pytest.mark.skipif(not shutil.which("zstd"), reason="needs zstd")
def test_zstd_alone_reads_a_segment_as_documented(upgraded):
    text = subprocess.run(
        ["zstd", "-dc"], input=upgraded[1].read_bytes(), capture_output=True, check=True
    ).stdout
    head, _, rest = text.partition(b"\n")
    (document,) = json.loads(head)["documents"]
    assert rest[: document["size"]] == level_files()["metadata.json"]
    assert level_files()["audio.ogg"] not in text


@pytest.mark.parametrize("release", sorted(STORED.glob("*[0-9]")), ids=lambda path: path.name)
def test_what_a_release_stored_still_opens(catalogue, tmp_path, release):
    """Each folder is a catalogue of `a` and `b.zip` with its reports, after one upgrade by that release."""
    stored = Catalogue(shutil.copytree(release, tmp_path / "stored"))
    assert levelshift.summarise(stored.reports).summary.counts == {"migrated": 2}
    assert sum(group.losses for group in levelshift.summarise(stored.reports).losses) == 4
    (run,) = levelshift.history(stored.root)
    assert run.raised_target == (release.name != "0.1.0")
    assert stored.rollback(run=run.run_id).counts == {"restored": 2}
    assert stored.contents() == {"a": scaffold_files(), "b.zip": scaffold_files("blob")}


def test_an_original_that_fails_its_hash_is_never_restored(catalogue, monkeypatch):
    """The frame's own checksum holds, as it would if the bytes went bad in memory."""
    catalogue.add("a")
    summary = catalogue.upgrade()
    upgraded = catalogue.tree()
    read_originals = journal.read_originals
    monkeypatch.setattr(journal, "read_originals", lambda at: [old + b" " for old in read_originals(at)])
    undo = catalogue.rollback(run=summary.run_id)
    assert (catalogue.verdicts(undo), catalogue.tree()) == ({"a": "verify_failed"}, upgraded)


def test_a_segment_that_is_lost_together_with_the_closing_is_missed(catalogue, upgraded):
    run_id, segment, _ = upgraded
    segment.unlink()
    segment.with_name("closed.json").unlink()
    for _ in range(2):
        summary = catalogue.rollback(run=run_id)
        assert (summary.exit_code, "wrote 3 packages" in summary.error) == (1, True)


def test_a_lost_closing_is_no_damage_if_an_author_has_sent_the_old_files_again(catalogue, upgraded):
    run_id, segment, _ = upgraded
    segment.with_name("closed.json").unlink()
    catalogue.add("a")
    catalogue.upgrade()
    assert (catalogue.rollback(since=run_id).exit_code, catalogue.preflight().counts) == (0, {"pending": 3})


def test_nor_is_the_journal_of_a_copy_that_was_made_during_the_run(catalogue):
    for number in range(20):
        catalogue.add(str(number))
    snapshot = catalogue.base / "snapshot"

    def copy_once(progress):
        if progress.stage == "upgrade" and progress.done and not snapshot.exists():
            shutil.copytree(catalogue.root, snapshot)

    first = catalogue.upgrade(progress=copy_once)
    shutil.rmtree(catalogue.root)
    snapshot.rename(catalogue.root)
    assert 0 < catalogue.upgrade().counts["migrated"] < 20
    undo = catalogue.rollback(since=first.run_id)
    assert (undo.exit_code, undo.counts) == (0, {"restored": 20})
