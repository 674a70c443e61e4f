"""A takedown and a closed door get through, whatever else is wrong."""

import errno
import os
import shutil
import stat
import subprocess
from contextlib import contextmanager
from functools import partial
from itertools import count

import pytest

from levelshift.catalogue.listing import list_folder
from levelshift.disk import operations
from tests.run.test_layouts import extended
from tests.support.catalogue import Catalogue, wait_until
from tests.support.faulty_disk import Killed
from tests.support.files import level_files, scaffold_files
from tests.support.steps import obedient_migrations, titled
from tests.support.trees import first_build, picture, upload
from tests.support.users import NOBODY, as_nobody, needs_root


def fill(catalogue):
    for name in ("taken down", "closed", "steady"):
        catalogue.add(name)


def take_down_and_close(catalogue):
    shutil.rmtree(catalogue.root / "taken down")
    (catalogue.root / "closed").chmod(0o700)


def got_through(tree):
    is_closed = stat.S_IMODE((tree.root / "closed").stat().st_mode) == 0o700
    return is_closed and not (tree.root / "taken down").exists()


def test_beside_a_layout_in_doubt(catalogue, new, build):
    fill(catalogue)
    build()
    take_down_and_close(catalogue)
    for number in range(10):
        catalogue.add(f"one author/{number}", extended())
    catalogue.add("upload")
    summary = build(max_removals=1)
    assert (summary.exit_code, catalogue.verdicts(summary)["upload"], got_through(new)) == (
        1,
        "migrated",
        True,
    )


def test_beside_more_failures_than_the_budget(catalogue, new, build):
    options = {
        "to": 4,
        "migrations": obedient_migrations(catalogue.base),
        "max_removals": 1,
        "max_failures": 0,
    }
    fill(catalogue)
    build(**options)
    take_down_and_close(catalogue)
    for name in "abc":
        catalogue.add(name, titled("raise"))
    assert (build(**options).exit_code, got_through(new)) == (1, True)


def test_beside_as_many_failures_in_the_first_pass(catalogue, new, build, monkeypatch):
    fill(catalogue)
    build()
    take_down_and_close(catalogue)
    catalogue.add("on a bad sector")

    def failing(path, **options):
        if path.endswith("bad sector"):
            raise OSError(errno.EIO, os.strerror(errno.EIO))
        return list_folder(path, **options)

    monkeypatch.setattr("levelshift.stages.discover.list_folder", failing)
    assert (build(max_removals=1, max_failures=0).exit_code, got_through(new)) == (1, True)


def test_beside_a_leftover_that_cannot_be_deleted(catalogue, new, build, monkeypatch):
    fill(catalogue)
    build()
    upload(catalogue, "steady", scaffold_files())

    def busy(remove, name, *folder):
        if name == "audio.ogg":
            raise OSError(errno.EBUSY, os.strerror(errno.EBUSY))
        remove(name, *folder)

    with monkeypatch.context() as patch:
        patch.setattr(operations, "remove", partial(busy, operations.remove))
        assert build().exit_code == 0
        take_down_and_close(catalogue)
        assert (build(max_removals=1).exit_code, got_through(new)) == (0, True)
    assert (build().exit_code, new.kept(), (new.root / ".levelshift/staging").exists()) == (0, [], False)


def test_with_a_path_just_short_of_the_longest(catalogue, new):
    fill(catalogue)
    room = 4093 - len(f"{new.root}/.levelshift/staging/0123456789abcdef")
    folders = ("d" * 199 + "/") * ((room - 2) // 200)
    catalogue.add(f"taken down/{folders}{'f' * (room - len(folders) - 1)}", b"deep")
    assert catalogue.upgrade(into=new.root).exit_code == 0
    take_down_and_close(catalogue)
    assert (catalogue.upgrade(into=new.root, max_removals=1).exit_code, got_through(new)) == (0, True)
    assert not (new.root / ".levelshift/staging").exists()


def test_during_downloads_from_a_share_that_hides_a_removed_file(catalogue, share):
    share.hides = True
    share.remount()
    tree = Catalogue(share.path).beside()
    fill(catalogue)
    catalogue.upgrade(into=tree.root)
    expected = catalogue.files("steady")["audio.ogg"]
    with (
        (tree.root / "taken down/audio.ogg").open("rb") as first,
        (tree.root / "steady/audio.ogg").open("rb"),
    ):
        take_down_and_close(catalogue)
        upload(catalogue, "steady", scaffold_files())
        for _ in range(2):
            assert catalogue.upgrade(into=tree.root, max_removals=1).exit_code == 0
        assert any(share.back.rglob(".fuse_hidden*")) and first.read() == expected
        assert picture(tree.root) == first_build(catalogue.root, catalogue.base, to=3)
    wait_until(lambda: not any(share.back.rglob(".fuse_hidden*")), "the readers are gone")
    assert catalogue.upgrade(into=tree.root).exit_code == 0
    assert (tree.kept(), (tree.root / ".levelshift/staging").exists()) == ([], False)


@pytest.mark.parametrize(
    "name", [".nfs0000000000a1b2c300000001", ".fuse_hidden0000000200000001", ".__smb0001"]
)
def test_a_file_that_a_share_hides_is_never_copied(catalogue, new, build, name):
    catalogue.add("a")
    catalogue.add(f"a/{name}", b"removed, and still being read")
    build()
    assert f"a/{name}" not in new.tree()


@pytest.mark.parametrize("beside", [[], ["taken down/@eaDir/x"]], ids=["as a whole", "file by file"])
@pytest.mark.parametrize("then", ["is rerun", "is taken down"])
def test_after_two_kills_between_two_renames(catalogue, new, monkeypatch, beside, then):
    fill(catalogue)
    catalogue.upgrade(into=new.root)
    for name in beside:
        new.add(name, b"its own")
    numbers = count()

    def die(*_):
        raise Killed

    for _ in range(2):
        catalogue.add("taken down/audio.ogg", b"upload %d" % next(numbers))
        with monkeypatch.context() as patch, pytest.raises(Killed):
            patch.setattr(operations, "exchange", lambda *_: False)
            patch.setattr(operations, "rename_without_replacing", die)
            catalogue.upgrade(into=new.root)
    if then == "is taken down":
        shutil.rmtree(catalogue.root / "taken down")
    summary = catalogue.upgrade(into=new.root, max_removals=1)
    assert (summary.exit_code, new.kept()) == (0, [])
    assert new.tree().keys() - set(beside) == catalogue.tree().keys()
    assert "taken down/audio.ogg" in {row.file for row in catalogue.rows("files", summary)}


@pytest.mark.parametrize("then", ["gains a package inside", "loses its documents"])
def test_what_a_killed_run_removed_is_reported_though_its_folder_is_one_item_no_more(catalogue, new, then):
    package = catalogue.add("a", level_files() | {"taken down.png": b"png"})
    catalogue.add("steady")
    run = partial(catalogue.upgrade, into=new.root, deep_changed=True, max_removals=1)
    run()
    (package / "taken down.png").unlink()

    def die(progress):
        if progress.stage == "upgrade" and progress.done:
            raise Killed

    with pytest.raises(Killed):
        run(progress=die)
    if then == "gains a package inside":
        catalogue.add("a/inner")
    else:
        for document in package.glob("*.json"):
            document.unlink()
    summary = run()
    actions = {row.file: row.action for row in catalogue.rows("files", summary)}
    assert (summary.exit_code, actions["a/taken down.png"], run().files) == (0, "removed", {})


@needs_root
def test_though_someone_has_closed_a_folder_in_the_package_to_the_job(shared):
    tree = shared.beside()
    fill(shared)
    for path in (shared.root, *shared.paths()):
        os.chown(path, NOBODY, NOBODY)
    with as_nobody():
        shared.upgrade(into=tree.root)
    tree.add("taken down/theirs/notes.txt", b"theirs").parent.chmod(0o700)
    take_down_and_close(shared)
    with as_nobody():
        assert shared.upgrade(into=tree.root, max_removals=1).exit_code == 3
    assert got_through(tree) and b"theirs" in tree.kept()


@pytest.mark.parametrize("options", [{"deep_changed": True}, {}], ids=str)
@pytest.mark.parametrize("gone", ["inner", "inner/*.json"])
def test_a_package_inside_one_that_cannot_be_copied_goes_all_the_same(catalogue, new, options, gone):
    outer = catalogue.add("outer")
    catalogue.add("outer/inner")
    catalogue.upgrade(into=new.root, deep_changed=True)
    before = (new.root / "outer/audio.ogg").read_bytes()
    for path in outer.glob(gone):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    catalogue.add("outer/audio.ogg", b"of the upload in progress")
    with (outer / "metadata.json").open("wb") as uploader:
        catalogue.upgrade(into=new.root, max_removals=1, **options)
        assert (list(new.root.glob("outer/inner/*.json")), new.files("outer")["audio.ogg"]) == ([], before)
        uploader.write(level_files()["metadata.json"])
    assert catalogue.upgrade(into=new.root, **options).exit_code == 0
    assert picture(new.root) == first_build(catalogue.root, catalogue.base, to=3)


@needs_root
@pytest.mark.parametrize("gone", ["ann/a", "ann/b", "ann"])
def test_from_folders_that_someone_has_made_read_only(shared, gone):
    tree = shared.beside()
    for name in ("ann/a", "ann/b", "steady"):
        shared.add(name)
    for path in (shared.root, *shared.paths()):
        os.chown(path, NOBODY, NOBODY)
    with as_nobody():
        shared.upgrade(into=tree.root)
        tree.add("ann/b/@eaDir/thumbnail", b"which makes its folder stay")
        for folder in ("ann", "ann/a", "ann/b"):
            (tree.root / folder).chmod(0o555)
        shutil.rmtree(shared.root / gone)
        assert shared.upgrade(into=tree.root, max_removals=2).exit_code == 0
    assert tree.tree().keys() - {"ann/b/@eaDir/thumbnail"} == shared.tree().keys()


@contextmanager
def bound(source, target):
    target.mkdir(exist_ok=True)
    if subprocess.run(["mount", "--bind", source, target], capture_output=True).returncode:
        pytest.skip("this user may not mount")
    try:
        yield
    finally:
        subprocess.run(["umount", target], check=True)


@pytest.mark.parametrize("mount", ["steady/media", "steady", "taken down/media", "stray", "ann", "bob"])
def test_beside_a_mount_in_the_tree_through_which_nothing_is_changed(catalogue, new, mount):
    fill(catalogue)
    for name in ("ann/a", "bob/b"):
        catalogue.add(name)
    catalogue.add("steady/media/song.ogg", b"song")
    catalogue.upgrade(into=new.root)
    take_down_and_close(catalogue)
    shutil.rmtree(catalogue.root / "bob")
    catalogue.add("steady/media/new.ogg", b"new")
    elsewhere = catalogue.beside("elsewhere")
    elsewhere.add("song.ogg", b"song").parent.chmod(0o700)
    before = picture(elsewhere.root)
    with bound(elsewhere.root, new.root / mount):
        for _ in range(2):
            summary = catalogue.upgrade(into=new.root, max_removals=3)
            assert (summary.exit_code, [problem.path for problem in summary.problems]) == (3, [mount])
        assert (picture(elsewhere.root), (new.root / "taken down/level.json").exists()) == (before, False)
        assert catalogue.upgrade(into=new.root, exclude=[mount]).exit_code == 0
    assert catalogue.upgrade(into=new.root, max_removals=3).exit_code == 0
    assert picture(new.root) == first_build(catalogue.root, catalogue.base, to=3)
