"""`upgrade CATALOGUE --into DIR`."""

import errno
import hashlib
import os
import shutil
from pathlib import Path

import pytest

import levelshift
from levelshift import UsageError
from levelshift.destinations.into.copying import Copier
from levelshift.disk import operations
from tests.support.catalogue import Catalogue
from tests.support.files import (
    BROKEN,
    COLLECTION,
    CONTAINERS,
    level_files,
    metadata_with,
    packed,
    scaffold_files,
)
from tests.support.trees import picture, upload
from tests.support.users import NOBODY, as_nobody, needs_root

MEDIA = {"song.ogg": b"la" * 5000, "art/cover.png": b"png"}
CURRENT = level_files("typical.g3.json")


def actions(catalogue, run):
    return {row.file: row.action for row in catalogue.rows("files", run)}


@pytest.mark.parametrize("link", [False, True])
def test_the_folder_is_what_an_upgrade_in_place_would_leave(catalogue, new, tmp_path, link):
    shutil.rmtree(catalogue.root)
    levelshift.write_sample(catalogue.root, packages=40)
    catalogue.add("index.html", b"<html>")
    catalogue.add("authors/ann/notes.txt", b"hers")
    (catalogue.root / "empty/too").mkdir(parents=True)
    in_place = catalogue.beside("in place")
    shutil.copytree(catalogue.root, in_place.root, symlinks=True)
    before = catalogue.state()

    summary = catalogue.upgrade(into=new.root, link=link)
    expected = in_place.upgrade()

    assert catalogue.state() == before
    assert not (catalogue.root / ".levelshift").exists()
    assert new.tree() == in_place.tree()
    assert (new.root / "empty/too").is_dir()
    assert (summary.exit_code, summary.counts, summary.losses) == (3, expected.counts, expected.losses)
    assert catalogue.verdicts(summary) == in_place.verdicts(expected)
    assert summary.domains == expected.domains
    assert actions(catalogue, summary).keys() == new.tree().keys()
    assert (summary.source, summary.catalogue) == (str(catalogue.root), str(new.root))


def test_files_that_do_not_change_are_linked_only_if_asked(catalogue):
    package = catalogue.add("a", level_files() | MEDIA)
    copied = catalogue.beside("copied")
    linked = catalogue.beside("linked")
    catalogue.upgrade(into=copied.root)
    catalogue.upgrade(into=linked.root, link=True)
    assert not (copied.root / "a/song.ogg").samefile(package / "song.ogg")
    assert (copied.root / "a/song.ogg").stat().st_mtime_ns == (package / "song.ogg").stat().st_mtime_ns
    assert (linked.root / "a/song.ogg").samefile(package / "song.ogg")
    assert not (linked.root / "a/metadata.json").samefile(package / "metadata.json")


def test_an_upgrade_of_the_linked_folder_leaves_the_source_alone(catalogue, new):
    catalogue.add("a", level_files() | MEDIA)
    catalogue.add("b.zip")
    original = catalogue.tree()
    catalogue.upgrade(to=1, into=new.root, link=True)
    upgraded = new.upgrade()
    assert upgraded.counts == {"migrated": 2}
    assert new.rollback(run=upgraded.run_id).counts == {"restored": 2}
    assert catalogue.tree() == original


def test_the_folder_is_a_catalogue_with_its_own_target(catalogue, new, build):
    catalogue.add("a")
    build(to="1.2.0")
    assert levelshift.catalogue_target(new.root).gv == "1.2.0"
    assert levelshift.catalogue_target(catalogue.root) is None
    assert new.upgrade(to=None, dry_run=True).counts == build(to=None).counts == {"current": 1}
    assert levelshift.history(new.root) == []


@pytest.mark.parametrize("to", ["1.2.0", "1.3.0"])
def test_an_upgrade_in_place_makes_the_tree_a_catalogue_of_its_own(catalogue, new, build, to):
    catalogue.add("a")
    build(to="1.2.0")
    (warning,) = new.upgrade(to=to).warnings
    assert "is now a catalogue of its own" in warning
    with pytest.raises(UsageError, match="catalogue of its own"):
        build()


def test_a_rerun_with_nothing_to_do_writes_nothing(catalogue, new, build):
    for name in CONTAINERS:
        catalogue.add(f"old{name}", level_files() | MEDIA)
    catalogue.add("current", CURRENT)
    catalogue.add("broken", BROKEN)
    catalogue.add("readme.txt", b"text")
    build()
    before = new.state()
    again = build(to=None)
    assert new.state() == before
    assert again.counts == {"current": len(CONTAINERS) + 1, "damaged": 1}
    assert not catalogue.rows("files", again)


def test_a_rerun_follows_the_source(catalogue, new, build):
    for number in range(10):
        catalogue.add(f"steady/{number}")
    for name in ("uploaded", "uploaded.zip", "gone/deep/a"):
        catalogue.add(name, level_files() | MEDIA)
    catalogue.add("index.html", b"one")
    catalogue.add("old.txt", b"old")
    build()
    steady = {path: state for path, state in new.state().items() if "steady" in path.parts}

    tagged = level_files() | {"metadata.json": metadata_with(tags=["new"])}
    upload(catalogue, "uploaded", tagged)
    upload(catalogue, "uploaded.zip", tagged)
    upload(catalogue, "index.html", b"two")
    shutil.rmtree(catalogue.root / "gone")
    (catalogue.root / "old.txt").unlink()
    catalogue.add("fresh")
    summary = build()

    fresh = catalogue.beside("fresh")
    catalogue.upgrade(into=fresh.root)
    assert new.tree() == fresh.tree()
    assert not (new.root / "gone").exists()
    assert steady.items() <= new.state().items()
    assert (summary.exit_code, summary.counts) == (0, {"migrated": 3, "current": 10})
    done = actions(catalogue, summary)
    assert done["uploaded/metadata.json"] == done["uploaded.zip"] == "written"
    assert done["fresh/level.json"] == done["index.html"] == "copied"
    assert "uploaded/level.json" not in done, "its content is the same"
    assert done["uploaded/song.ogg"] == done["gone/deep/a/level.json"] == done["old.txt"] == "removed"


@pytest.mark.parametrize("file", ["song.ogg", "metadata.json"])
def test_an_overwrite_that_keeps_size_and_mtime_arrives(catalogue, new, build, file):
    files = level_files() | MEDIA | {"metadata.json": metadata_with(tags=["la"])}
    path = catalogue.add("a", files) / file
    build()
    status = path.stat()
    path.write_bytes(files[file].replace(b'"la"', b'"do"').replace(b"lala", b"dodo"))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert build().exit_code == 0
    assert b"do" in (new.root / "a" / file).read_bytes()


def test_a_name_can_change_from_file_to_folder_to_package_and_back(catalogue, new, build):
    catalogue.add("steady")
    forms = [b"a file", {"inner/notes.txt": b"a folder"}, CURRENT, {"inner.zip": b"PK"}, b"a file again"]
    catalogue.add("x", b"")
    for form in forms:
        upload(catalogue, "x", form)
        summary = build(max_removals=1)
        assert "changed" not in summary.counts
        tree = {name: content for name, content in new.tree().items() if name.startswith("x")}
        assert tree == {name: content for name, content in catalogue.tree().items() if name.startswith("x")}


@pytest.mark.parametrize("form", [{"notes.txt": b"a folder"}, CURRENT], ids=["folder", "package"])
def test_a_link_that_leads_nowhere_can_become_a_folder(catalogue, new, build, form):
    catalogue.add("steady")
    (catalogue.root / "x").symlink_to("nowhere")
    build()
    upload(catalogue, "x", form)
    assert (build(check=True).exit_code, new.files("x")) == (0, form)


def test_a_name_that_is_missed_in_the_tree_is_not_taken_for_an_upload(catalogue, new, build, monkeypatch):
    catalogue.add("a")

    def missing(source, target):
        raise FileNotFoundError(errno.ENOENT, "No such file or directory", target)

    monkeypatch.setattr(operations, "rename_without_replacing", missing)
    assert build().exit_code == 3


def test_an_upload_that_was_half_there_becomes_a_package_and_back(catalogue, new, build):
    catalogue.add("steady")
    package = catalogue.add("a", MEDIA)
    build()
    for step in (
        lambda: catalogue.add("a", CURRENT),
        lambda: [path.unlink() for path in package.glob("*.json")],
    ):
        step()
        build(max_removals=1)
        settled = new.state()
        again = build(check=True)
        assert (again.exit_code, again.files, new.state()) == (0, {}, settled)
        assert new.files("a") == catalogue.files("a")


def test_a_package_that_is_closed_in_the_source_is_closed_in_the_folder(catalogue, new, build):
    package = catalogue.add("a")
    build()
    package.chmod(0o700)
    build()
    assert (new.root / "a").stat().st_mode & 0o777 == 0o700


def test_a_package_with_too_many_files_fails_and_spends_no_budget(catalogue, build, monkeypatch):
    monkeypatch.setattr("levelshift.catalogue.files._MOST_FILES", 5)
    catalogue.add("at the limit", level_files() | MEDIA)
    catalogue.add("past it", level_files() | MEDIA | {"one more": b""})
    summary = build(tolerate="damaged", max_failures=0)
    verdicts = {"at the limit": "migrated", "past it": "too_many_files"}
    assert (summary.exit_code, catalogue.verdicts(summary)) == (3, verdicts)


@pytest.mark.parametrize("depth", [{}, {"deep": True}, {"deep_changed": True}], ids=str)
def test_a_package_is_migrated_wherever_an_upgrade_in_place_finds_it(catalogue, new, build, depth):
    catalogue.add("a")
    catalogue.add("a/extras/b.zip")
    catalogue.add("a/extras/no ending", packed(".zip", level_files()))
    catalogue.add("a/ai/c")
    catalogue.add("stray/level.json", level_files()["level.json"])
    catalogue.add("stray/d")
    catalogue.add("set", COLLECTION)
    catalogue.add("set/e")
    in_place = catalogue.beside("in place")
    shutil.copytree(catalogue.root, in_place.root, dirs_exist_ok=True)
    expected = in_place.verdicts(in_place.upgrade(**depth))
    assert ("a/extras/b.zip" in expected) == bool(depth)
    assert catalogue.verdicts(build(**depth)) == expected
    assert new.tree() == in_place.tree()
    assert not build(**depth).files


@pytest.mark.parametrize("has_state", [False, True])
@pytest.mark.parametrize("stray", [["level.json"], ["level.json", "metadata.json"]])
def test_what_may_be_a_package_or_a_catalogue_is_refused(catalogue, new, stray, has_state):
    catalogue.add("a.zip")
    if has_state:
        catalogue.upgrade(to=1)
    catalogue.add(".", {name: level_files()[name] for name in stray})
    with pytest.raises(UsageError, match="one or the other"):
        catalogue.upgrade(into=new.root)


def test_a_source_of_which_only_stray_documents_are_left_is_not_written_into_its_tree(catalogue, new, build):
    package = catalogue.add("a.zip")
    build()
    package.unlink()
    catalogue.add(".")
    with pytest.raises(UsageError, match="follows it as a catalogue"):
        build()


def test_an_empty_into_never_means_in_place(catalogue):
    package = catalogue.add("a")
    for path in (catalogue.root, package):
        with pytest.raises(UsageError, match="--into is empty"):
            levelshift.upgrade(path, to=3, into="", reports=catalogue.reports)


def test_another_target_builds_the_migrated_packages_again(catalogue, new, build):
    catalogue.add("a")
    build(to=3)
    assert build(to=2).counts == {"migrated": 1}
    assert b'"g":2' in new.files("a")["metadata.json"]
    assert build(to=1).counts == {"current": 1}
    assert new.tree() == catalogue.tree()


def test_what_a_file_system_keeps_in_the_tree_is_left_alone(catalogue, new, build):
    catalogue.add("a")
    build()
    own = [new.add(path, b"its own") for path in ("lost+found/1", ".snapshot/a/x", "a/@eaDir/thumb.jpg")]
    upload(catalogue, "a", scaffold_files())
    assert (build().exit_code, build(check=True).exit_code) == (0, 0)
    assert all(path.exists() for path in own)
    assert new.preflight(deep=True, check=True).exit_code == 0


def test_an_upload_while_a_package_is_copied_is_taken_by_the_next_run(catalogue, new, build, monkeypatch):
    catalogue.add("a", level_files() | MEDIA)
    stage = Copier.stage

    def upload_meanwhile(*arguments, **options):
        monkeypatch.setattr(Copier, "stage", stage)
        staged = stage(*arguments, **options)
        upload(catalogue, "a", scaffold_files() | MEDIA)
        return staged

    monkeypatch.setattr(Copier, "stage", upload_meanwhile)
    assert build().counts == {"changed": 1}
    assert not new.tree()
    assert build().counts == {"migrated": 1}


def test_a_source_that_lost_more_than_a_tenth_removes_nothing(catalogue, new, build):
    for number in range(20):
        catalogue.add(str(number), CURRENT)
    build()
    for number in range(2):
        shutil.rmtree(catalogue.root / str(number))
    assert (build().exit_code, len(new.contents())) == (0, 18)
    for number in range(2, 4):
        shutil.rmtree(catalogue.root / str(number))
    catalogue.add("fresh")
    guarded = build()
    assert (guarded.exit_code, len(new.contents())) == (3, 19)
    assert "--max-removals 2" in guarded.warnings[0]
    assert (build(max_removals=2).exit_code, len(new.contents())) == (0, 17)


def test_an_unmounted_source_removes_nothing(catalogue, new, build):
    package = catalogue.add("a")
    build()
    shutil.rmtree(package)
    assert build(max_removals=5).exit_code == 1
    assert list(new.contents()) == ["a"]


def test_nothing_is_copied_through_a_link(catalogue, new, build, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "secret").write_bytes(b"secret")
    package = catalogue.add("a")
    (package / "song.ogg").symlink_to(outside / "secret")
    (package / "art").symlink_to(outside)
    (catalogue.root / "elsewhere").symlink_to(outside)
    os.mkfifo(package / "pipe")
    assert catalogue.verdicts(build())["a"] == "migrated"
    assert b"secret" not in new.tree().values()
    assert new.tree()["a/art"] == new.tree()["elsewhere"] == outside


LEFT_OUT = [
    ".git/a.zip",
    ".snapshot/a/x",
    "lost+found/x",
    "b.zip.part",
    "a/song.ogg.part",
    "a/.svn/x",
    "a/x.psd",
]
UNOPENED = [".htaccess", ".well-known/x", "10 years.old/metadata.json", "b.zip.bak", "a/.DS_Store", "a/ai/x"]


def test_the_tree_has_whatever_the_source_has_but_for_a_few_names(catalogue, new, build):
    catalogue.add("a")
    catalogue.add("incoming/c")
    catalogue.add("bare", {"HEAD": b"", "objects/x": b"", "refs/x": b""})
    for name in LEFT_OUT + UNOPENED:
        catalogue.add(name, level_files()["metadata.json"])
    summary = build(exclude=["incoming", "*.psd", "*level*"])
    assert catalogue.verdicts(summary) == {"a": "migrated"}
    assert new.tree().keys() == {f"a/{name}" for name in level_files()} | set(UNOPENED)
    assert all(new.tree()[name] == level_files()["metadata.json"] for name in UNOPENED)


def test_empty_folders_come_and_go(catalogue, new, build):
    catalogue.add("a")
    for folders in (["empty/too", "a/art"], ["other"]):
        for folder in folders:
            (catalogue.root / folder).mkdir(parents=True)
        assert build().exit_code == 0
        assert picture(new.root).keys() == picture(catalogue.root).keys()
        for folder in folders:
            os.removedirs(catalogue.root / folder)


@pytest.mark.parametrize("path", ["ann/b", "ann/b.zip", "ann/index.html"])
def test_only_takes_one_upload_and_one_takedown_through(catalogue, new, build, path):
    for name in ("a", "taken down too"):
        catalogue.add(name)
    build()
    shutil.rmtree(catalogue.root / "taken down too")
    catalogue.add("uploaded too")
    before = picture(new.root)
    catalogue.add(path, b"<html>" if path.endswith("html") else None)
    assert build(to=None, only=[path]).exit_code == 0
    assert {name for name in new.tree() if name not in before} == {n for n in catalogue.tree() if "ann/" in n}
    shutil.rmtree(catalogue.root / "ann")
    assert build(to=None, only=[catalogue.root / path]).exit_code == 0
    assert picture(new.root) == before
    assert build(to=None, only=[path]).exit_code == 1, "a mistyped takedown must not pass for done"
    assert build(to=None, only=["taken*"]).exit_code == 3, "a glob is no leave to remove half the tree"


def test_a_tree_never_takes_the_target_of_its_source(catalogue, new, build):
    catalogue.add("a")
    catalogue.upgrade(to="1.2.0")
    with pytest.raises(UsageError, match="add --to"):
        build(to=None)
    assert not new.root.exists()


def test_a_folder_of_packages_that_became_a_link_counts_as_so_many_takedowns(catalogue, new, build, tmp_path):
    catalogue.add("steady")
    for name in "abc":
        catalogue.add(f"workshop/{name}")
    build()
    before = new.tree()
    (catalogue.root / "workshop").symlink_to((catalogue.root / "workshop").rename(tmp_path / "moved"))
    summary = build(tolerate=["damaged"])
    assert (summary.exit_code, summary.gone, new.tree()) == (3, 3, before)


def test_a_selection_adds_and_removes_only_what_it_names(catalogue, new, build):
    for name in "abc":
        catalogue.add(name)
    assert build(only=["a"]).counts == {"migrated": 1}
    assert list(new.contents()) == ["a"]
    assert levelshift.catalogue_target(new.root) is None
    build()
    shutil.rmtree(catalogue.root / "b")
    build(only=["a"], max_removals=1)
    assert sorted(new.contents()) == ["a", "b", "c"]


def test_past_the_limit_packages_are_copied_as_they_are(catalogue, new, build):
    for name in "abc":
        catalogue.add(name)
    assert build(limit=1).counts == {"migrated": 1, "pending": 2}
    assert new.tree().keys() == catalogue.tree().keys()
    assert build().counts == {"current": 1, "migrated": 2}


def test_a_dry_run_makes_no_folder_and_changes_none(catalogue, new, build):
    for name in "ab":
        catalogue.add(name)
    assert build(dry_run=True).counts == {"pending": 2}
    assert not new.root.exists()
    build()
    shutil.rmtree(catalogue.root / "b")
    catalogue.add("c")
    before = new.state()
    summary = build(dry_run=True, max_removals=1)
    assert catalogue.verdicts(summary) == {"a": "current", "c": "pending"}
    assert summary.warnings == ("what has gone from the source would be removed: 1 (b)",)
    assert new.state() == before


def test_packages_beneath_a_stray_document_are_upgraded(catalogue, new, build):
    catalogue.add("author", {"metadata.json": level_files()["metadata.json"], "notes.txt": b"text"})
    catalogue.add("author/a")
    assert catalogue.verdicts(build()) == {"author": "no_level", "author/a": "migrated"}
    assert new.tree().keys() == catalogue.tree().keys()
    assert catalogue.verdicts(build()) == {"author": "no_level", "author/a": "current"}


def test_deep_changed_and_known_work_as_in_place(catalogue, build):
    catalogue.add("a")
    catalogue.add("cut", CURRENT | {"level.json": CURRENT["level.json"][:-9]})
    night = {"deep_changed": True, "tolerate": ["known"]}
    first = build(**night)
    assert (first.exit_code, first.counts) == (3, {"migrated": 1, "damaged": 1})
    second = build(**night)
    assert (second.exit_code, second.counts) == (0, {"current": 1, "damaged": 1})
    assert {row.basis for row in catalogue.rows("outcomes", second)} == {"remembered"}


def test_written_files_have_their_size_and_hash(catalogue, new, build):
    for name in CONTAINERS:
        catalogue.add(f"a{name}", scaffold_files())
    written = [row for row in catalogue.rows("files", build()) if row.action == "written"]
    assert len(written) == len(CONTAINERS) + 1
    for row in written:
        content = (new.root / row.file).read_bytes()
        assert (row.size, row.sha256) == (len(content), hashlib.sha256(content).hexdigest())


def test_a_name_that_is_not_utf8_is_followed_like_any_other(catalogue, new, build):
    name = os.fsdecode(b"caf\xe9")
    catalogue.add("steady")
    catalogue.add(name)
    assert build().counts == {"migrated": 2}
    assert build().counts == {"current": 2}
    shutil.rmtree(catalogue.root / name)
    removed = catalogue.rows("files", build(max_removals=1))
    assert {row.file_bytes for row in removed} == {b"caf\xe9/" + file.encode() for file in level_files()}


def test_a_folder_that_is_not_ours_is_refused(catalogue, new):
    catalogue.add("a")
    other = catalogue.beside("other source")
    other.add("a")
    built = catalogue.beside("built")
    other.upgrade(into=built.root)
    new.add("theirs.txt", b"theirs")
    (catalogue.base / "link").symlink_to(catalogue.root)
    cases = {
        new.root: "not empty",
        built.root: "was built from",
        catalogue.root: "one inside the other",
        catalogue.root / "inner": "one inside the other",
        catalogue.base / "link/inner": "one inside the other",
        catalogue.base: "one inside the other",
        new.root / "theirs.txt": "not a folder",
    }
    before = catalogue.state()
    for folder, message in cases.items():
        with pytest.raises(UsageError, match=message):
            catalogue.upgrade(into=folder)
    with pytest.raises(UsageError, match="never writes"):
        levelshift.upgrade(catalogue.root, to=3, into=catalogue.base / "x", reports=catalogue.root / "r")
    with pytest.raises(UsageError, match="go with --into"):
        catalogue.upgrade(link=True)
    assert catalogue.state() == before


def test_both_trees_may_be_named_by_links(catalogue, new):
    """The served name is a link, which the release switches from one to the other."""
    catalogue.add("a")
    served = catalogue.base / "served"
    served.symlink_to(catalogue.root)
    levelshift.upgrade(served, to=3, into=new.root, reports=catalogue.reports)
    assert catalogue.upgrade(into=new.root).counts == {"current": 1}


@needs_root
def test_the_source_may_be_read_only_and_partly_closed(shared):
    new = shared.beside()
    for name in ("a", "b.zip", "closed/c"):
        shared.add(name, level_files() | MEDIA)
    with as_nobody():
        assert shared.upgrade(into=new.root, link=True).counts == {"migrated": 3}
    assert (new.root / "a/song.ogg").stat().st_uid == NOBODY
    (shared.root / "closed").chmod(0o700)
    with as_nobody():
        summary = shared.upgrade(into=new.root, max_removals=9)
    assert shared.verdicts(summary) == {"a": "current", "b.zip": "current", "closed": "permission_denied"}
    assert (new.root / "closed/c/song.ogg").exists()


@needs_root
def test_a_dry_run_predicts_what_cannot_be_read_or_written(shared):
    (shared.add("a") / "audio.ogg").chmod(0o600)
    with as_nobody():
        for dry_run in (True, False):
            summary = shared.upgrade(into=shared.base / "new", dry_run=dry_run)
            assert shared.verdicts(summary) == {"a": "permission_denied"}
            with pytest.raises(levelshift.RunError, match="cannot write"):
                shared.upgrade(into="/usr/new", dry_run=dry_run)


def test_with_worker_processes(tmp_path):
    catalogue = Catalogue(tmp_path)
    for number in range(12):
        catalogue.add(f"{number}{CONTAINERS[number % len(CONTAINERS)]}")
    new = catalogue.beside()
    assert catalogue.upgrade(into=new.root, workers=2).counts == {"migrated": 12}
    assert new.preflight(deep=True, check=True).exit_code == 0


def test_a_package_that_becomes_a_link_to_itself_stops_no_run(catalogue, new, build):
    catalogue.add("steady")
    package = catalogue.add("a")
    build()
    shutil.rmtree(package)
    package.symlink_to("a")
    assert (build(max_removals=1).exit_code, new.tree()["a"]) == (0, Path("a"))


def test_only_takes_in_nothing_that_a_tree_leaves_out(catalogue, new, build):
    catalogue.add("a")
    catalogue.upgrade(to="1.2.0")
    for name in (".htaccess", ".git/config", ".snapshot/x"):
        catalogue.add(name, b"text")
    assert (build(only=[".*"]).exit_code, list(new.tree())) == (0, [".htaccess"])
    assert build().exit_code == 0


@pytest.mark.parametrize("around", [["metadata.json"], ["metadata.json", "level.json"]])
def test_only_takes_down_a_package_inside_another(catalogue, new, build, around):
    catalogue.add("outer", {name: level_files()[name] for name in around})
    inner = catalogue.add("outer/inner")
    build(deep_changed=True)
    shutil.rmtree(inner)
    assert build(deep_changed=True, only=["outer/inner"]).exit_code == 0
    assert new.tree().keys() == catalogue.tree().keys()


def test_a_package_that_was_excluded_once_is_still_known_as_ours(catalogue, build):
    catalogue.add("stray/metadata.json", level_files()["metadata.json"])
    catalogue.add("stray/a")
    build()
    build(exclude=["stray/a"])
    upload(catalogue, "stray/a", scaffold_files())
    assert catalogue.verdicts(build())["stray/a"] == "migrated"


def test_packages_that_were_removed_from_both_do_not_loosen_the_guard(catalogue, new, build):
    for number in range(25):
        catalogue.add(f"{number:02}.zip", CURRENT)
    build()
    for path in (*catalogue.root.glob("[01]*"), *new.root.glob("[01]*")):
        path.unlink()
    for name in ("20.zip", "21.zip"):
        (catalogue.root / name).unlink()
    assert (build().gone, len(new.contents())) == (2, 5)


def test_a_package_that_is_back_before_its_removal_stays(catalogue, new, build):
    catalogue.add("steady")
    package = catalogue.add("a")
    build()
    away = package.rename(catalogue.base / "away")

    def put_back(progress):
        if progress.stage == "remove" and not progress.done:
            away.rename(package)

    assert build(max_removals=1, progress=put_back).files == {}
    assert sorted(new.contents()) == ["a", "steady"]
