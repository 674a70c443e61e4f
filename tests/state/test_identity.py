"""A catalogue has an id and one reports folder, and moving it changes nothing."""

import shutil

import pytest

import levelshift
from tests.report.support import query
from tests.support.files import BROKEN


@pytest.fixture(autouse=True)
def elsewhere(tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path_factory.mktemp("elsewhere"))


def night(catalogue, **options):
    return catalogue.upgrade(**{"to": "1.2.0", "tolerate": "known", "deep_changed": True} | options)


@pytest.fixture
def site(catalogue):
    for name, files in {"a": None, "b.zip": None, "wreck": BROKEN}.items():
        catalogue.add(name, files)
    return catalogue


def move_to_another_disk(old, new):
    shutil.copytree(old, new)
    shutil.rmtree(old)


@pytest.mark.parametrize("leaves_a_link", [False, True])
@pytest.mark.parametrize("first_job", ["night", "weekly"])
@pytest.mark.parametrize("is_written_to", [False, True])
def test_moving_a_catalogue_changes_nothing(site, is_written_to, first_job, leaves_a_link):
    tree = site.beside()
    night(site, into=tree.root)
    if is_written_to:
        night(site)
    since = tree.standing()["wreck"].problem_since
    old, site.root = site.root, site.base / "moved"
    move_to_another_disk(old, site.root)
    if leaves_a_link:
        old.symlink_to(site.root)

    jobs = [lambda: night(site, into=tree.root), lambda: site.preflight(deep=True, tolerate="known")]
    assert [job().exit_code for job in jobs[:: 1 if first_job == "night" else -1]] == [0, 0]
    assert {row.catalogue for row in site.current()} == {str(site.root), str(tree.root)}
    assert site.standing()["wreck"].problem_since == since
    assert set(query(site, "opened_by_version").catalogue) == {str(site.root), str(tree.root)}
    assert levelshift.status(tree.root).source == str(site.root)
    assert list(levelshift.status(site.root, reports=site.reports).trees) == [str(tree.root)]
    levelshift.prune(site.root, reports=site.reports, reports_older_than=0)
    assert site.run_ids() == []


def test_the_rows_that_a_small_run_leaves_get_the_new_path_too(site):
    night(site)
    site.root = site.root.rename(site.base / "moved")
    assert levelshift.status(site.root).standing.open == 1
    levelshift.preflight(site.root, only="a")
    assert len(site.standing()) == 3


def test_a_copy_beside_the_original_is_another_catalogue(site):
    original = night(site)
    night(site, into=site.base / "tree")
    copy = site.beside("copy")
    shutil.copytree(site.root, copy.root)
    assert levelshift.preflight(copy.root).reports != str(site.reports)
    for _ in range(2):
        assert night(copy).catalogue_id != original.catalogue_id == night(site).catalogue_id
    assert len(site.standing()) == len(copy.standing()) == 3
    with pytest.raises(levelshift.UsageError, match="was built from"):
        night(copy, into=site.base / "tree")


def test_a_backup_does_not_take_the_id_of_an_original_that_has_moved_since(site):
    night(site)
    backup = site.beside("backup")
    shutil.copytree(site.root, backup.root)
    site.root = site.root.rename(site.base / "moved")
    assert night(site).catalogue_id != night(backup).catalogue_id


def test_a_tree_refuses_other_packages_at_a_new_path(site):
    night(site, into=site.base / "tree")
    shutil.rmtree(site.root)
    other = site.beside("other")
    other.add("unrelated")
    with pytest.raises(levelshift.UsageError, match="was built from"):
        night(other, into=site.base / "tree")


def test_a_catalogue_that_takes_anothers_place_is_counted_alone(site):
    other = site.beside("other")
    other.add("unrelated")
    night(site)
    night(other)
    shutil.rmtree(site.root)
    other.root.rename(site.root)
    night(site)
    assert [row.path for row in site.current()] == ["unrelated"]


@pytest.mark.parametrize("transfer", [shutil.move, shutil.copytree])
def test_a_catalogue_finds_the_reports_that_came_along(site, transfer, tmp_path_factory):
    first = night(site)
    base = tmp_path_factory.mktemp("new") / "site"
    transfer(site.base, base)
    again = levelshift.upgrade(base / "catalogue", tolerate="known")
    assert (again.reports, again.catalogue_id, again.exit_code) == (
        str(base / "reports"),
        first.catalogue_id,
        0,
    )


def test_once_it_has_had_an_upgrade_no_command_needs_reports(site):
    night(site)
    runs = [
        levelshift.preflight(site.root),
        levelshift.upgrade(site.root, to="1.3.0", dry_run=True),
        levelshift.upgrade(site.root, to="1.3.0", into=site.base / "tree"),
        levelshift.upgrade(site.root, to="1.3.0"),
        levelshift.rollback(site.root, to="1.2.0"),
    ]
    assert {run.reports for run in runs} == {str(site.reports)}
    assert len(levelshift.prune(site.root, reports_older_than=0).reports) == 6


def test_a_whole_upgrade_moves_the_reports_and_says_so(site):
    night(site)
    (warning,) = levelshift.upgrade(site.root, reports=site.base / "other").warnings
    assert f"they were in {site.reports}" in warning
    assert levelshift.status(site.root).reports == [str(site.base / "other")]


def test_an_id_cannot_name_a_file_elsewhere(site):
    night(site)
    file = site.root / ".levelshift/catalogue.json"
    file.write_text(file.read_text().replace('"id":"', '"id":"../../'))
    assert len(night(site).catalogue_id) == 16 and len(site.current()) == 3
