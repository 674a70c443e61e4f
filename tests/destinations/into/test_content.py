"""Content decides what a tree needs, and whose a file in it is. Numbers and times only save reading."""

import errno
import json
import os
import shutil
import subprocess
from functools import partial
from types import SimpleNamespace

import pytest

import levelshift
from levelshift.catalogue import files
from levelshift.destinations.into import destination, planning
from levelshift.destinations.into.copying import Copier
from levelshift.destinations.into.tree import TreeItem
from levelshift.disk import operations
from tests.support.catalogue import BIN
from tests.support.files import BROKEN, CONTAINERS, level_files, metadata_with, packed
from tests.support.steps import obedient_migrations
from tests.support.trees import first_build, picture, upload

NIGHT = {"deep_changed": True, "tolerate": ["known"]}


def fill(catalogue):
    for name in CONTAINERS:
        catalogue.add(f"old{name}")
    catalogue.add("current", level_files("typical.g3.json"))
    catalogue.add("broken", BROKEN)
    catalogue.add("index.html", b"<html>")


def restore(root, how="-a"):
    subprocess.run(["cp", how, root, f"{root}.backup"], check=True)
    shutil.rmtree(root)
    os.rename(f"{root}.backup", root)


def overwrite(path, content):
    status = path.stat()
    path.write_bytes(content.ljust(status.st_size))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


UPSETS = {
    "the tree is restored": lambda source, tree: restore(tree),
    "the tree is restored without its times": lambda source, tree: restore(tree, "-r"),
    "the source is restored": lambda source, tree: restore(source),
    "the source gets hard links": lambda source, tree: subprocess.run(["cp", "-al", source, f"{source}.1"]),
    "the tree gets hard links": lambda source, tree: subprocess.run(["cp", "-al", tree, f"{tree}.1"]),
    "the record is lost": lambda source, tree: (tree / ".levelshift/copies.sqlite").unlink(),
}


@pytest.mark.parametrize("upset", UPSETS)
def test_nothing_is_written_or_pages_and_the_tree_goes_on_following(catalogue, new, build, upset):
    fill(catalogue)
    build(**NIGHT)
    UPSETS[upset](catalogue.root, new.root)
    before = new.state()
    foreseen = build(dry_run=True, deep_changed=True)
    summary = build(**NIGHT)
    assert (summary.exit_code, summary.files, new.state()) == (0, {}, before)
    assert summary.counts == foreseen.counts == {"current": 5, "damaged": 1}
    upload(catalogue, "old", level_files() | {"metadata.json": metadata_with(tags=["new"])})
    (catalogue.root / "old.zip").unlink()
    assert build(max_removals=1, **NIGHT).exit_code == 0
    assert picture(new.root) == first_build(catalogue.root, catalogue.base, to=3)


@pytest.mark.parametrize("depth", [{}, {"deep_changed": True}], ids=str)
def test_a_night_with_nothing_new_reads_no_content(catalogue, build, monkeypatch, depth):
    fill(catalogue)
    build(**depth)
    monkeypatch.setattr(files.ListedFile, "digest", None)
    monkeypatch.setattr(destination, "plan_item", None)
    assert build(**depth).counts == {"current": 5, "damaged": 1}


@pytest.mark.parametrize("side", ["source", "tree"])
def test_deep_finds_a_change_that_no_number_shows(catalogue, new, monkeypatch, side):
    monkeypatch.setattr(TreeItem, "stamp", lambda *_: "the same for good")
    catalogue.add("a")
    catalogue.upgrade(into=new.root)
    overwrite((catalogue if side == "source" else new).root / "a/audio.ogg", b"other")
    assert not catalogue.upgrade(into=new.root).files
    summary = catalogue.upgrade(into=new.root, deep=True, max_removals=1)
    assert (summary.exit_code, summary.kept) == ((0, 0) if side == "source" else (3, 1))
    assert new.files("a")["audio.ogg"] == catalogue.files("a")["audio.ogg"]


def test_an_overwrite_arrives_though_a_backup_has_a_link_to_the_file(catalogue, new, build):
    song = catalogue.add("a") / "audio.ogg"
    os.link(song, catalogue.base / "backup")
    build()
    overwrite(song, b"other")
    assert [row.file for row in catalogue.rows("files", build())] == ["a/audio.ogg"]
    assert new.files("a")["audio.ogg"].startswith(b"other")


@pytest.mark.parametrize("first", ["touched", "overwritten"])
@pytest.mark.parametrize("then", ["taken down", "replaced"])
def test_a_linked_file_follows_the_source_and_what_may_be_someones_is_kept(catalogue, new, first, then):
    catalogue.add("steady")
    song = catalogue.add("a") / "audio.ogg"
    catalogue.upgrade(into=new.root, link=True)
    song.touch() if first == "touched" else song.write_bytes(b"overwritten")
    shutil.rmtree(song.parent)
    if then == "replaced":
        catalogue.add("a", level_files() | {"audio.ogg": b"replaced"})
    summary = catalogue.upgrade(into=new.root, link=True, max_removals=1)
    assert summary.exit_code == (3 if first == "overwritten" else 0)
    assert picture(new.root) == first_build(catalogue.root, catalogue.base, to=3)
    assert new.kept() == ([b"overwritten"] if first == "overwritten" else [])


@pytest.mark.parametrize("detour", [{"to": 2}, {"to": 1}, "rebuilt with a limit"], ids=str)
def test_what_is_remembered_of_the_source_says_nothing_of_the_tree(catalogue, new, build, detour):
    for name in ("a", "b.zip"):
        catalogue.add(name)
    build(deep=True)
    if detour == "rebuilt with a limit":
        shutil.rmtree(new.root)
        build(limit=0)
    else:
        build(**detour)
    assert build(deep_changed=True, check=True).counts == {"migrated": 2}
    assert new.preflight(check=True).exit_code == 0


@pytest.mark.parametrize("depth", [{}, {"deep_changed": True}], ids=str)
@pytest.mark.parametrize("fixed_in", ["levelshift", "--migrations"])
def test_a_step_that_was_fixed_is_applied_again_from_the_source(catalogue, new, monkeypatch, fixed_in, depth):
    for name in ("a", "b.zip"):
        catalogue.add(name)
    migrations = obedient_migrations(catalogue.base)
    step = migrations / "v4/__init__.py"
    rating = 'int(os.environ["RATING"])' if fixed_in == "levelshift" else "3"
    step.write_text(
        step.read_text().replace("LevelMeta, losses)", f"LevelMeta, losses, age_rating={rating})")
    )
    monkeypatch.setenv("RATING", "3")
    catalogue.upgrade(to=4, into=new.root, migrations=migrations, **depth)
    if fixed_in == "levelshift":
        monkeypatch.setenv("RATING", "7")
        monkeypatch.setattr("levelshift.stages.run_setup.__version__", "99")
    else:
        migrations = shutil.copytree(migrations, catalogue.base / "fixed")
        (migrations / "v4/__init__.py").write_text(step.read_text().replace("age_rating=3)", "age_rating=7)"))
    assert catalogue.upgrade(to=4, into=new.root, migrations=migrations, **depth).counts == {"migrated": 2}
    assert all(b'"age_rating":7' in new.files(name)["metadata.json"] for name in ("a", "b.zip"))


def test_a_new_levelshift_that_migrates_alike_writes_nothing(catalogue, build, monkeypatch):
    fill(catalogue)
    build()
    monkeypatch.setattr("levelshift.stages.run_setup.__version__", "99")
    summary = build()
    assert (summary.counts, summary.files, summary.losses) == ({"current": 5, "damaged": 1}, {}, 0)
    rows = catalogue.rows("outcomes", summary)
    assert {row.from_generation for row in rows if (row.path, row.domain) == ("old", "LevelMeta")} == {3}


def test_a_file_that_becomes_a_package_between_the_passes_is_migrated(catalogue, new, build):
    catalogue.add("steady")
    late = catalogue.add("late", b"")

    def finish_the_upload(progress):
        if progress.stage == "upgrade" and not progress.done:
            late.write_bytes(packed(".zip", level_files()))

    assert build(progress=finish_the_upload).counts == {"migrated": 2}
    assert new.preflight(check=True).counts == {"current": 2}


@pytest.mark.parametrize("size", [100, 100_000])
def test_a_copy_that_does_not_read_back_is_thrown_away(catalogue, new, monkeypatch, size):
    song, write, copy = b"s" * size, operations.write, operations.copy

    def spoil_the_song(fd, source, start, end):
        if end - start == size:
            return os.write(fd, b"x" * size)
        return copy(fd, source, start, end)

    catalogue.add("a", level_files() | {"audio.ogg": song})
    monkeypatch.setattr(operations, "clone", lambda *_: False)
    monkeypatch.setattr(operations, "copy", spoil_the_song)
    monkeypatch.setattr(
        operations, "write", lambda fd, data: write(fd, b"x" * size if data == song else data)
    )
    summary = catalogue.upgrade(into=new.root)
    assert (catalogue.verdicts(summary), new.tree()) == ({"a": "verify_failed"}, {})


@pytest.mark.parametrize("change", ["overwritten", "added", "removed"])
def test_media_that_changes_while_its_package_is_copied_keeps_the_copy_out(
    catalogue, new, monkeypatch, change
):
    song = catalogue.add("a") / "audio.ogg"
    stage = Copier.stage

    def change_meanwhile(*arguments, **options):
        staged = stage(*arguments, **options)
        changes = {
            "overwritten": lambda: overwrite(song, b"other"),
            "added": song.with_name("more.ogg").touch,
            "removed": song.unlink,
        }
        changes[change]()
        return staged

    monkeypatch.setattr(Copier, "stage", change_meanwhile)
    summary = catalogue.upgrade(into=new.root)
    assert (summary.exit_code, summary.counts, new.tree()) == (0, {"changed": 1}, {})


def test_a_level_that_changes_between_its_census_and_its_copy_keeps_the_copy_out(catalogue, new, monkeypatch):
    """Its size is the same, and the copy is true to it. But the new metadata would vouch for it unread."""
    level = catalogue.add("a") / "level.json"
    stage = Copier.stage

    def change_first(*arguments, **options):
        level.write_bytes(level.read_bytes().replace(b'{"g":1', b'{"g":9', 1))
        return stage(*arguments, **options)

    monkeypatch.setattr(Copier, "stage", change_first)
    assert (catalogue.upgrade(into=new.root).counts, new.tree()) == ({"changed": 1}, {})


def test_holes_stay_holes(catalogue, new):
    sparse = catalogue.add("a") / "long.wav"
    with sparse.open("wb") as file:
        for at in (5, 300_000, 1 << 33):
            file.seek(at)
            file.write(b"sound")
        file.truncate(1 << 34)
    assert catalogue.upgrade(into=new.root).exit_code == 0
    copy = new.root / "a/long.wav"
    assert (copy.stat().st_size, copy.stat().st_blocks) == (1 << 34, sparse.stat().st_blocks)
    with copy.open("rb") as file:
        file.seek((1 << 33) - 1)
        assert file.read(7) == b"\0sound\0"


def test_a_restore_that_fills_the_holes_changes_nothing(catalogue, new):
    with (catalogue.add("a") / "long.wav").open("wb") as file:
        file.seek(900_000)
        file.write(b"sound")
    catalogue.upgrade(into=new.root)
    copy = new.root / "a/long.wav"
    copy.write_bytes(copy.read_bytes())
    summary = catalogue.upgrade(into=new.root)
    assert (summary.exit_code, summary.files) == (0, {})


def refusing(code):
    def call(*_):
        raise OSError(code, os.strerror(code))

    return call


@pytest.mark.parametrize(
    ("call", "stand_in"),
    [
        ("os.sendfile", lambda *_: 0),
        ("fcntl.ioctl", refusing(errno.EACCES)),
        ("os.listxattr", refusing(errno.ENOSYS)),
    ],
)
def test_a_call_that_a_file_system_lacks_is_done_without(catalogue, new, monkeypatch, call, stand_in):
    fill(catalogue)
    expected = first_build(catalogue.root, catalogue.base, to=3)
    monkeypatch.setattr(call, stand_in)
    assert catalogue.upgrade(into=new.root, tolerate=["damaged"]).exit_code == 0
    assert picture(new.root) == expected


def test_a_folder_that_cannot_be_renamed_is_followed_file_by_file(catalogue, new, monkeypatch):
    """As in a lower layer of overlayfs."""
    for name in ("a", "gone"):
        catalogue.add(name, level_files() | {"art/x": b"x", "y": b"y"})
    catalogue.upgrade(into=new.root)
    shutil.rmtree(catalogue.root / "gone")
    upload(catalogue, "a", level_files("typical.g2.json") | {"art": b"a file now", "y/z": b"z"})

    def only_files(real, *paths):
        if any(os.path.isdir(path) and "/.levelshift/" not in path for path in paths[:2]):
            raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))
        return real(*paths)

    for name in ("rename", "exchange"):
        monkeypatch.setattr(operations, name, partial(only_files, getattr(operations, name)))
    assert catalogue.upgrade(into=new.root, max_removals=1).exit_code == 0
    assert picture(new.root) == first_build(catalogue.root, catalogue.base, to=3)


def test_names_are_the_same_under_another_locale(real):
    new = real.beside()
    for name in ("steady", "Привет", "né.zip"):
        real.add(name, level_files() | {"ü.png": b"png"})
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}

    def in_ascii(*arguments):
        command = [BIN / "levelshift", *arguments, "--reports", real.reports]
        return subprocess.run(command, env=ascii_only, capture_output=True).returncode

    real.upgrade(into=new.root)
    (real.root / "né.zip").unlink()
    assert in_ascii("upgrade", real.root, "--into", new.root, "--max-removals", "1") == 0
    assert real.upgrade(into=new.root).files == {}
    assert sorted(new.contents()) == ["steady", "Привет"]

    original = real.tree()
    assert in_ascii("rollback", real.root, "--run", real.upgrade().run_id) == 0
    assert real.tree() == original


def test_a_catalogue_finds_its_own_reports_under_latin_1(real, tmp_path):
    build = ["localedef", "-i", "C", "-f", "ISO-8859-1", tmp_path / "latin-1"]
    if not shutil.which("localedef") or subprocess.run(build, capture_output=True).returncode:
        pytest.skip("this system cannot build a Latin-1 locale")
    latin_1 = os.environ | {"LOCPATH": str(tmp_path), "LC_ALL": "latin-1", "PYTHONUTF8": "0"}
    real.add("steady", level_files())
    root = real.root.rename(real.root.with_name("café"))

    def in_latin_1(command, *options):
        arguments = [BIN / "levelshift", command, root, *options, "--reports", real.reports, "--json"]
        return json.loads(subprocess.run(arguments, env=latin_1, capture_output=True, check=True).stdout)

    run = in_latin_1("preflight")
    assert run["catalogue"] == str(root)
    assert in_latin_1("prune", "--reports-older-than", "0")["reports"] == [run["run_id"]]


def test_a_damaged_record_costs_only_time(catalogue, new, build):
    fill(catalogue)
    build()
    record = new.root / ".levelshift/copies.sqlite"
    record.write_bytes(b"rubbish" * 1000)
    summary = build(tolerate=["damaged"])
    assert (summary.exit_code, summary.files, "is damaged" in summary.warnings[0]) == (0, {}, True)
    (new.root / ".levelshift/copies.json").write_bytes(b"{")
    with pytest.raises(levelshift.RunError, match=r"copies\.json is damaged"):
        build()


def test_a_second_write_within_one_tick_of_a_coarse_clock_is_not_missed(catalogue, new, monkeypatch):
    """The file system has whole seconds and no ctime, so the second write leaves every number as it is."""
    song = catalogue.add("a") / "audio.ogg"
    second = 1_800_000_000 * 10**9
    file = files.ListedFile

    def coarse(path, status):
        return file(path, os.stat_result(status, {"st_mtime_ns": status.st_mtime_ns, "st_ctime_ns": second}))

    def while_waiting(seconds):
        assert seconds == 1.5
        overwrite(song, b"the second write")

    monkeypatch.setattr(files, "ListedFile", coarse)
    monkeypatch.setattr(
        planning, "time", SimpleNamespace(time_ns=lambda: second + 10**9 // 2, sleep=while_waiting)
    )
    monkeypatch.setattr("levelshift.destinations.into.copying.is_unchanged", lambda *_: True)
    catalogue.upgrade(into=new.root)
    assert new.files("a")["audio.ogg"].startswith(b"the second write")
