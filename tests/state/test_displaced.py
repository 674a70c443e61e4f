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
