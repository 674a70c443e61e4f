"""The crash test can fail: it does, without any one of the syncs."""

import os

import pytest

from levelshift.disk import operations as real_disk
from levelshift.disk.swap import Swap
from tests.support.faulty_disk import FaultyDisk
from tests.support.files import metadata_with
from tests.support.scenes import PACKAGES
from tests.support.stride import STRIDE

UPLOAD = metadata_with(tags=["a new upload"])


def sync_sites(scenes, phase):
    _, disk, run = scenes.prepare(phase, watch=False)
    with disk.installed():
        run()
    disk.release()
    return disk.sync_sites


def test_the_crash_test_fails_without_any_one_sync(scenes, monkeypatch):
    # Only a catalogue's first run writes its id, and the sync of that would stand in for another.
    monkeypatch.setattr("levelshift.run.reports_folder.remember", lambda *_: None)
    upgrade = sync_sites(scenes, "upgrade")
    recovery = sync_sites(scenes, "recovery") - upgrade
    assert sync_sites(scenes, "rollback") <= upgrade
    assert len(upgrade) > 10 and recovery
    for phase, sites in (("upgrade", upgrade), ("recovery", recovery)):
        for site in sorted(sites)[::STRIDE]:
            with pytest.raises(AssertionError, match=r"crash after|of a finished run"):
                scenes.crash_everywhere(phase, without_sync=site)
                pytest.fail(f"nothing is lost without the sync in {site}")
    print(f"\nthe crash test fails without any one of {len(upgrade | recovery)} syncs")


def crash_around_an_upload(scenes, monkeypatch, exchanges, without_sync=None):
    """An upload lands in the instant before our rename. It must survive a crash at any later operation."""
    catalogue = scenes.new_catalogue()
    package = catalogue.add("a", PACKAGES["both"] | {"level.json": scenes.new["both"]["level.json"]})
    disk = FaultyDisk(catalogue.base, without_sync=without_sync, watch=False, exchanges=exchanges)
    apply = Swap.apply

    def upload_then_apply(swap, *arguments):
        with open(package / "upload", "wb", buffering=0) as upload:
            upload.write(UPLOAD)
            real_disk.sync(upload.fileno())
        os.rename(package / "upload", package / swap.name)
        real_disk.sync_folders([str(package)])
        disk.watch = True
        apply(swap, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Swap, "apply", upload_then_apply)
        with disk.installed():
            assert catalogue.upgrade().counts == {"changed": 1}
    disk.release()
    for when, image in disk.images.values():
        crashed = scenes.from_image(image)
        crashed.upgrade(limit=0)
        assert crashed.files("a").get("metadata.json") == UPLOAD, f"crash after {when}"
        assert not crashed.temporaries(), f"crash after {when}"
    return disk.sync_sites


@pytest.mark.parametrize(
    ("exchanges", "function", "count"), [(True, "take_back", 1), (False, "_exchange_in_steps", 2)]
)
def test_a_displaced_upload_survives_any_crash_but_not_without_its_syncs(
    scenes, monkeypatch, exchanges, function, count
):
    sites = [site for site in crash_around_an_upload(scenes, monkeypatch, exchanges) if function in site]
    assert len(sites) == count
    for site in sites:
        with pytest.raises(AssertionError, match="crash after"):
            crash_around_an_upload(scenes, monkeypatch, exchanges, without_sync=site)


@pytest.mark.parametrize("exchanges", [False])
def test_without_an_exchange_a_target_needs_the_sync_of_its_new_name(scenes):
    (site,) = (site for site in sync_sites(scenes, "recovery") if site.startswith("place:"))
    with pytest.raises(AssertionError, match="crash after"):
        scenes.crash_everywhere("recovery", without_sync=site)
