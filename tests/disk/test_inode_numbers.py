"""An upgrade in place where inode numbers say nothing: on a share that makes them up, and after a restore."""

import os
import shutil
import subprocess

import pytest

from levelshift.disk.swap import Swap
from tests.support.catalogue import Catalogue
from tests.support.faulty_disk import FaultyDisk, Killed
from tests.support.files import BROKEN, CONTAINERS, level_files, metadata_with, scaffold_files

NIGHT = {"deep_changed": True, "tolerate": ["known"]}


@pytest.fixture
def on_share(catalogue, share):
    return Catalogue(share.path)


def restore(catalogue):
    subprocess.run(["cp", "-a", catalogue.root, catalogue.base / "backup"], check=True)
    shutil.rmtree(catalogue.root)
    (catalogue.base / "backup").rename(catalogue.root)


def test_an_upgrade_is_reported_and_can_be_undone_after_a_remount(on_share, share):
    for name in CONTAINERS:
        on_share.add(f"a{name}", scaffold_files())
    original = on_share.contents()
    summary = on_share.upgrade()
    assert (summary.counts, on_share.temporaries()) == ({"migrated": 4}, [])
    share.remount()
    assert on_share.rollback(run=summary.run_id).counts == {"restored": 4}
    assert (on_share.contents(), on_share.temporaries(), on_share.kept()) == (original, [], [])


@pytest.mark.parametrize("operation", ["rename", "link", "remove"])
@pytest.mark.parametrize("name", ["a", "a.zip"])
def test_a_killed_upgrade_is_recovered_after_a_remount(on_share, share, name, operation):
    on_share.add(name)
    original = on_share.contents()
    has_begun = []

    def is_time(called, arguments):
        has_begun.extend(["rename"] if called == "rename" else [])
        return called == operation and has_begun

    disk = FaultyDisk(share.back, kill_when=is_time, watch=False)
    with disk.installed(), pytest.raises(Killed):
        on_share.upgrade()
    disk.release()
    share.remount()
    assert on_share.upgrade(check=True).exit_code == 0
    assert (on_share.temporaries(), on_share.kept()) == ([], [])
    on_share.rollback(since=on_share.run_ids()[0])
    assert on_share.contents() == original


@pytest.mark.parametrize("where", ["on a share", "with a second hard link"])
def test_an_upload_with_the_same_size_and_mtime_survives_the_swap(catalogue, request, monkeypatch, where):
    if where == "on a share":
        catalogue = request.getfixturevalue("on_share")
    path = (
        catalogue.add("a", level_files() | {"metadata.json": metadata_with(tags=["old"])}) / "metadata.json"
    )
    if where != "on a share":
        os.link(path, catalogue.base / "backup")
    apply = Swap.apply

    def upload_then_apply(*arguments):
        status = path.stat()
        path.write_bytes(metadata_with(tags=["new"]))
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
        apply(*arguments)

    monkeypatch.setattr(Swap, "apply", upload_then_apply)
    assert catalogue.upgrade().counts == {"changed": 1}
    assert (path.read_bytes(), catalogue.temporaries()) == (metadata_with(tags=["new"]), [])


@pytest.mark.parametrize("deep_changed", [False, True])
@pytest.mark.parametrize("upset", ["a remount", "a restore", "a new owner"])
def test_standing_problems_and_canaries_do_not_page_again(catalogue, request, upset, deep_changed):
    if upset == "a remount":
        catalogue = request.getfixturevalue("on_share")
    for name in ("broken", "broken.zip"):
        catalogue.add(name, BROKEN)
    for name in ("canary", "canary.zip"):
        catalogue.add(name)
    night = NIGHT | {"deep_changed": deep_changed}
    assert catalogue.upgrade(to=2, **night).needs_a_person == 2
    catalogue.upgrade(to=3, only=["canary*"])
    if upset == "a remount":
        request.getfixturevalue("share").remount()
    elif upset == "a restore":
        restore(catalogue)
    else:
        subprocess.run(["chown", "-R", str(os.geteuid()), *catalogue.root.glob("broken*")], check=True)
    summary = catalogue.upgrade(to=None, **night)
    assert (summary.exit_code, summary.counts) == (0, {"refused": 2, "damaged": 2})


def test_a_broken_overwrite_pages_though_it_keeps_size_and_mtime_and_has_a_hard_link(catalogue):
    path = catalogue.add("a", BROKEN) / "metadata.json"
    os.link(path, catalogue.base / "backup")
    catalogue.upgrade(**NIGHT)
    status = path.stat()
    path.write_bytes(b"[")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert [catalogue.upgrade(**NIGHT).exit_code for _ in range(2)] == [3, 0]


@pytest.mark.parametrize("is_restored", [False, True])
def test_a_restore_that_gets_its_old_inode_numbers_does_not_pass_for_the_original(catalogue, is_restored):
    """Its journal may lack the last entries, so a temporary file that none names may be an only copy."""
    catalogue.add("a")
    disk = FaultyDisk(catalogue.base, kill_when=lambda name, _: name == "set_attributes", watch=False)
    with disk.installed(), pytest.raises(Killed):
        catalogue.upgrade()
    disk.release()
    assert catalogue.temporaries()
    if is_restored:  # which gives every file a new ctime
        for path in catalogue.root.rglob("*"):
            path.chmod(path.stat().st_mode)
    catalogue.upgrade()
    assert (catalogue.temporaries(), len(catalogue.kept())) == ([], int(is_restored))
