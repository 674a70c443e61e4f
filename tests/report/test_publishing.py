"""Publishing: the guide's rsync, and the list of a run's files for a CDN."""

import os
import shutil
from urllib.parse import unquote_to_bytes

import duckdb
import pytest

import levelshift
from tests.jobs.guide import examples_by_heading
from tests.jobs.support import needs
from tests.report.support import query, rows
from tests.support.catalogue import REPOSITORY, shell
from tests.support.faulty_disk import FaultyDisk, Killed

AWKWARD = ["#comment", ";comment", "line\nbreak", "a b?&%é", os.fsdecode(b"latin-\xe9"), "back\\xe9slash.zip"]


def publish(catalogue, tree):
    """With the guide's own command."""
    (command,) = (each.command for each in examples_by_heading()["To a mirror"] if not each.is_for_root)
    mirror = catalogue.base / "mirror"
    shell(command.replace("/srv/trees/1.3.0", str(tree)).replace("/srv/mirror", str(mirror)), catalogue.base)
    return files_in(mirror)


def files_in(tree):
    return {str(path.relative_to(tree)): path.read_bytes() for path in tree.rglob("*") if path.is_file()}


def to_purge(catalogue, **variables):
    paths = query(catalogue, "changed_files", **variables).url_path
    return {os.fsdecode(unquote_to_bytes(path)) for path in paths}


def differing(before, after):
    return {name for name in before | after if before.get(name) != after.get(name)}


@pytest.fixture
def awkward(catalogue, monkeypatch):
    monkeypatch.chdir(catalogue.base)
    for name in AWKWARD:
        catalogue.add(name)
    return catalogue


@needs("rsync")
def test_an_upgrade_and_its_rollback_reach_the_mirror_and_the_cdn(awkward):
    original = awkward.tree()
    upgrade = awkward.upgrade()
    upgraded = awkward.tree()
    assert publish(awkward, awkward.root) == upgraded
    rollback = awkward.rollback(run=upgrade.run_id)
    assert publish(awkward, awkward.root) == awkward.tree()
    for run in (upgrade, rollback):
        assert to_purge(awkward, run=run.run_id) == differing(original, upgraded)
    assert to_purge(awkward, run=awkward.preflight().run_id) == set()


@needs("rsync")
def test_a_killed_run_is_published_without_its_temporary_files(awkward):
    original = awkward.tree()
    disk = FaultyDisk(
        awkward.base, kill_when=lambda _, arguments: "latin" in str(arguments[1:2]), watch=False
    )
    with disk.installed(), pytest.raises(Killed):
        awkward.upgrade()
    disk.release()
    assert set(publish(awkward, awkward.root)) == set(original) < set(awkward.tree())
    awkward.upgrade()
    killed, _ = awkward.run_ids()
    assert awkward.rows("runs", killed)[0].status == "interrupted" and awkward.rows("files", killed)
    assert to_purge(awkward, since=killed) == differing(original, awkward.tree())


@needs("rsync")
def test_what_into_copied_and_removed_reaches_the_mirror_and_the_cdn(awkward):
    tree = awkward.beside()
    awkward.add("team/deep/level")
    first = awkward.upgrade(into=tree.root)
    built = publish(awkward, tree.root)
    shutil.rmtree(awkward.root / "team")
    shutil.rmtree(awkward.root / AWKWARD[4])
    (awkward.root / "#comment/audio.ogg").unlink()
    second = awkward.upgrade(into=tree.root, max_removals=2)
    assert publish(awkward, tree.root) == tree.tree()
    assert to_purge(awkward, run=second.run_id) >= differing(built, tree.tree())
    frame = query(awkward, "changed_files", since=first.run_id)
    assert rows(frame[frame.file == "#comment/audio.ogg"], "action") == [("removed",)]


@needs("rsync")
def test_a_folder_that_is_not_mounted_does_not_empty_the_mirror(awkward):
    awkward.upgrade()
    published = publish(awkward, awkward.root)
    os.mkdir("mount-point")
    with pytest.raises(AssertionError, match="flock"):
        publish(awkward, awkward.base / "mount-point")
    assert files_in(awkward.base / "mirror") == published


def test_each_url_path_names_its_file_exactly(awkward):
    run = awkward.upgrade()
    levelshift.write_sample("other", packages=25)
    levelshift.upgrade("other", to=3, reports=awkward.reports)
    paths = list(query(awkward, "changed_files", since=run.run_id).url_path)
    assert set(query(awkward, "changed_files").catalogue) == {str(awkward.base / "other")}
    assert len(paths) == len(AWKWARD) and "a%20b%3F%26%25%C3%A9/metadata.json" in paths
    assert all(os.path.isfile(bytes(awkward.root) + b"/" + unquote_to_bytes(path)) for path in paths)


@pytest.mark.parametrize("variables", [{"run": "mistyped"}, {"since": ""}, {"since": "0"}])
def test_a_mistyped_run_is_an_error_and_no_empty_list(awkward, variables):
    awkward.preflight()
    with pytest.raises(duckdb.Error, match="a run's id"):
        query(awkward, "changed_files", **variables)


@pytest.mark.parametrize("has_newer_runs", [False, True])
def test_a_run_that_listed_no_files_is_an_error_too(catalogue, monkeypatch, has_newer_runs):
    monkeypatch.chdir(catalogue.base)
    shutil.copytree(REPOSITORY / "tests/storage/stored/0.1.0/reports", catalogue.reports)
    (old,) = catalogue.run_ids()
    if has_newer_runs:
        catalogue.add("a")
        catalogue.upgrade()
    levelshift.summarise(catalogue.reports)  # which converts them
    with pytest.raises(duckdb.Error, match="listed no files"):
        query(catalogue, "changed_files", since=old)
