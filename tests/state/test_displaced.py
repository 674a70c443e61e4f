"""Where nothing shows that an uploader has a file open, what an upgrade displaces waits for a later run."""

import time
from types import SimpleNamespace

import pytest

from levelshift.state import displaced
from tests.support.catalogue import Catalogue
from tests.support.files import metadata_with

UPLOAD = metadata_with(tags=["a late upload"])


@pytest.fixture
def on_share(catalogue, share):
    return Catalogue(share.path)


def waiting(catalogue):
    return list(catalogue.root.glob(".levelshift/displaced/*"))


def two_hours_later(monkeypatch):
    monkeypatch.setattr(displaced, "time", SimpleNamespace(time=lambda: time.time() + 7200))


@pytest.mark.parametrize("file", ["a/metadata.json", "a.zip"])
def test_what_a_writer_on_the_server_writes_late_is_kept(on_share, share, monkeypatch, file):
    on_share.add(file.partition("/")[0])
    with (Catalogue(share.back).root / file).open("r+b") as writer:
        assert on_share.upgrade().counts == {"migrated": 1}
        assert on_share.upgrade().exit_code == 0, "a run that follows at once must leave it"
        writer.write(UPLOAD)
        writer.truncate()
    share.remount()
    two_hours_later(monkeypatch)
    summary = on_share.upgrade()
    assert (summary.exit_code, on_share.kept(), waiting(on_share)) == (3, [UPLOAD], [])
    assert (on_share.root / ".levelshift/kept" / summary.run_id / file).exists()
    assert on_share.upgrade().exit_code == 0


def test_a_file_that_nobody_wrote_to_goes_after_an_hour(on_share, monkeypatch):
    on_share.add("a")
    on_share.upgrade()
    assert len(waiting(on_share)) == 1
    two_hours_later(monkeypatch)
    assert (on_share.upgrade().exit_code, waiting(on_share), on_share.kept()) == (0, [], [])


def test_on_a_local_disk_nothing_waits(catalogue):
    catalogue.add("a")
    catalogue.upgrade()
    assert waiting(catalogue) == []


def test_a_write_just_after_the_last_look_is_kept(catalogue, monkeypatch):
    metadata = catalogue.add("a") / "metadata.json"
    writer = metadata.open("r+b", buffering=0)

    def write_and_know_nothing(*_):
        writer.truncate()
        writer.write(UPLOAD)
        writer.close()

    with monkeypatch.context() as patch:
        patch.setattr("levelshift.disk.swap.is_open_for_writing", lambda *_: None)
        patch.setattr(displaced, "is_open_for_writing", write_and_know_nothing)
        assert catalogue.upgrade().counts == {"migrated": 1}
    assert (catalogue.upgrade().exit_code, catalogue.kept()) == (3, [UPLOAD])


def test_a_long_path_keeps_its_end(on_share):
    package = "Иванов Иван/" * 5 + "100% Уровень про космос"
    on_share.add(package)
    on_share.upgrade()
    (file,) = waiting(on_share)
    assert len(file.name.encode()) <= 143
    file.write_bytes(UPLOAD)
    on_share.upgrade()
    assert list(on_share.root.glob(".levelshift/kept/**/100% Уровень про космос/metadata.json"))


def test_from_a_share_inside_the_catalogue_the_bytes_are_kept_and_no_link(catalogue, share):
    Catalogue(share.back).add("a")
    catalogue.root = share.path.parent
    catalogue.reports = catalogue.root / ".reports"
    with (share.back / "catalogue/a/metadata.json").open("r+b") as writer:
        assert catalogue.upgrade(only="share").counts == {"migrated": 1}
        writer.write(UPLOAD)
        writer.truncate()
    share.remount()
    assert (catalogue.upgrade(exclude="back").exit_code, catalogue.kept()) == (3, [UPLOAD])
