"""levelshift owns its tree. What someone else wrote there is kept, and makes one run exit 3."""

import shutil

import pytest

import levelshift
from levelshift.disk import operations
from tests.support.catalogue import command_line
from tests.support.faulty_disk import Killed
from tests.support.files import level_files, metadata_with, scaffold_files
from tests.support.trees import first_build, picture, upload

NIGHT = {"deep_changed": True, "tolerate": ["known"]}
THEIRS = metadata_with(3, tags=["theirs"])


def is_a_first_build(catalogue, tree):
    return picture(tree.root) == first_build(catalogue.root, catalogue.base, to=3)


@pytest.mark.parametrize("file", ["a/metadata.json", "a/theirs.txt"], ids=["edited", "added"])
@pytest.mark.parametrize("source", ["stays", "is uploaded", "goes"])
def test_a_change_to_a_package_is_kept_and_the_package_follows(catalogue, new, build, file, source):
    catalogue.add("steady")
    package = catalogue.add("a")
    build()
    new.add(file, THEIRS)
    if source == "goes":
        shutil.rmtree(package)
    elif source == "is uploaded":
        upload(catalogue, "a", scaffold_files())
    before = new.tree()
    foreseen = build(dry_run=True, max_removals=1)
    assert (foreseen.exit_code, foreseen.kept, new.tree()) == (3, 1, before)
    summary = build(max_removals=1)
    assert (summary.exit_code, summary.kept, new.kept()) == (3, 1, [THEIRS])
    assert (new.root / ".levelshift/kept" / summary.run_id / file).exists()
    assert file in {row.file for row in catalogue.rows("files", summary)}
    assert is_a_first_build(catalogue, new)
    assert (build().exit_code, new.kept()) == (0, [THEIRS])


@pytest.mark.parametrize("path", ["theirs.txt", "a/theirs.txt", "more/deep/theirs.txt", ".theirs.tmp"])
def test_a_stray_file_pages_once_whatever_is_tolerated_and_holds_no_target(catalogue, new, build, path):
    catalogue.add("a")
    build(to="1.2.0", **NIGHT)
    new.add(path, b"theirs")
    summary = build(deep_changed=True, tolerate=["known", "changed", "failed"], max_removals=1)
    assert (summary.exit_code, new.kept()) == (3, [b"theirs"])
    assert levelshift.catalogue_target(new.root).gv == "1.3.0"
    assert build(**NIGHT).exit_code == 0


def test_the_screen_says_where_it_is_kept(real):
    tree = real.beside()
    real.add("a")
    real.upgrade(into=tree.root)
    tree.add("a/theirs.txt", b"theirs")
    done = command_line(
        "upgrade", real.root, "--into", tree.root, "--reports", real.reports, "--max-removals", 1
    )
    (folder,) = (tree.root / ".levelshift/kept").iterdir()
    assert done.returncode == 3
    assert f"someone else wrote a/theirs.txt; it is kept in {folder}" in done.stderr
    status = command_line("status", tree.root).stdout
    assert "1 file of someone else's moved" in status and "No package needs a person" not in status


@pytest.mark.parametrize("path", ["theirs.txt", "a/theirs.txt", "more/deep/theirs.txt"])
def test_exclude_protects_a_name(catalogue, new, build, path):
    catalogue.add("a")
    build()
    theirs = new.add(path, b"theirs")
    upload(catalogue, "a", scaffold_files())
    assert (build(exclude=[path]).exit_code, theirs.read_bytes(), new.kept()) == (0, b"theirs", [])


def test_a_file_that_someone_took_out_is_put_back(catalogue, new, build):
    catalogue.add("a")
    build()
    (new.root / "a/audio.ogg").unlink()
    assert build().exit_code == 0
    assert is_a_first_build(catalogue, new)


def test_what_has_the_name_of_a_new_upload_makes_way_for_it(catalogue, new, build):
    catalogue.add("a")
    build()
    new.add("b", {"metadata.json": THEIRS})
    new.add("c.zip", b"theirs")
    new.add("d", b"a file")
    for name in ("b", "c.zip", "d/e"):
        catalogue.add(name)
    summary = build(max_removals=3)
    assert (summary.exit_code, new.kept()) == (3, sorted([THEIRS, b"theirs", b"a file"]))
    assert is_a_first_build(catalogue, new)


def test_many_strays_stay_but_hold_back_no_takedown(catalogue, new, build):
    """As when someone has copied another catalogue over the tree."""
    for number in range(20):
        catalogue.add(str(number))
    build()
    for number in range(5):
        new.add(f"other/{number}", level_files() | {"metadata.json": THEIRS})
    shutil.rmtree(catalogue.root / "0")
    summary = build()
    assert (summary.exit_code, summary.gone, new.kept()) == (3, 6, [])
    assert ((new.root / "other/4").exists(), (new.root / "0").exists()) == (True, False)
    assert build(max_removals=5).kept == 15
    assert is_a_first_build(catalogue, new)


def test_nothing_is_written_through_a_link_in_the_tree(catalogue, new, build, tmp_path):
    catalogue.add("a")
    build()
    (outside := tmp_path / "outside").mkdir()
    (new.root / "more").symlink_to(outside)
    catalogue.add("more/b")
    build(max_removals=0)
    assert not list(outside.iterdir())
    assert (build(max_removals=1).kept, list(outside.iterdir())) == (1, [])
    assert is_a_first_build(catalogue, new)


@pytest.mark.parametrize("file", ["a/metadata.json", "a.zip"])
def test_a_file_that_is_open_for_writing_is_kept_with_what_is_written_later(catalogue, new, file):
    name = file.partition("/")[0]
    catalogue.add(name)
    catalogue.upgrade(into=new.root)
    upload(catalogue, name, scaffold_files())
    with (new.root / file).open("r+b") as editor:
        assert catalogue.upgrade(into=new.root).exit_code == 3
        editor.write(b"THEIRS")
    (kept,) = new.kept()
    assert kept.startswith(b"THEIRS") and is_a_first_build(catalogue, new)


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_change_in_the_instant_before_our_rename_is_kept(catalogue, new, build, monkeypatch, is_killed):
    catalogue.add("a")
    build()
    upload(catalogue, "a", scaffold_files())
    exchange = operations.exchange

    def intrude_then_exchange(*names):
        monkeypatch.setattr(operations, "exchange", exchange)
        new.add("a/theirs.txt", b"theirs")
        exchange(*names)
        if is_killed:
            raise Killed
        return True

    monkeypatch.setattr(operations, "exchange", intrude_then_exchange)
    if is_killed:
        with pytest.raises(Killed):
            build()
    assert (build().exit_code, new.kept(), build().exit_code) == (3, [b"theirs"], 0)


def test_a_run_that_ends_worse_leaves_the_telling_to_the_next(catalogue, new, build):
    catalogue.add("a")
    build()
    new.add("a/theirs.txt", b"theirs")

    def die_after_the_removal(progress):
        if progress.stage == "remove" and progress.done:
            raise Killed

    with pytest.raises(Killed):
        build(max_removals=1, progress=die_after_the_removal)
    assert new.kept() == [b"theirs"]
    assert [build().exit_code for _ in range(2)] == [3, 0]


def test_two_files_that_had_one_name_are_both_kept(catalogue, new, build, monkeypatch):
    catalogue.add("a")
    build()
    monkeypatch.setattr("levelshift.run.driver.mark_as_told", lambda *_: None)
    for content in (b"first", b"second"):
        new.add("a/theirs.txt", content)
        build(max_removals=1)
    assert new.kept() == [b"first", b"second"]


def kill_after_the_exchange(build, monkeypatch):
    def die(*_):
        raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr("levelshift.destinations.into.placing.clear_displaced", die)
        build(max_removals=1)


@pytest.mark.parametrize("lost", ["runs", "runs/*/*.journal"])
def test_what_a_killed_run_had_displaced_is_kept_though_its_journal_is_lost(
    catalogue, new, build, monkeypatch, lost
):
    catalogue.add("a")
    build()
    new.add("a/theirs.txt", b"theirs")
    kill_after_the_exchange(build, monkeypatch)
    for path in new.root.glob(f".levelshift/{lost}"):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    assert 3 in [build().exit_code for _ in range(2)]
    assert b"theirs" in new.kept() and is_a_first_build(catalogue, new)


def test_a_dry_run_knows_what_a_killed_run_put_in_the_tree(catalogue, new, build, monkeypatch):
    catalogue.add("a")
    build()
    upload(catalogue, "a", level_files() | {"audio.ogg": b"second"})
    kill_after_the_exchange(build, monkeypatch)
    upload(catalogue, "a", level_files() | {"audio.ogg": b"third"})
    assert [build(dry_run=dry_run).exit_code for dry_run in (True, False)] == [0, 0]


def test_a_stray_document_at_the_root_of_the_source_is_ours_in_the_tree(catalogue, new, build):
    catalogue.add("a")
    for content in (b"first", b"second"):
        (catalogue.root / "metadata.json").unlink(missing_ok=True)
        catalogue.add("metadata.json", content)
        assert build(tolerate=["damaged"]).exit_code == 0
    assert (new.tree()["metadata.json"], new.kept()) == (b"second", [])
