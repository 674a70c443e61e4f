"""`--tolerate known` pages once for each new problem, and never misses one."""

import os
import shutil

import pytest

from tests.support.files import level_files, metadata_with
from tests.support.steps import obedient_migrations, titled

BROKEN = level_files() | {"metadata.json": b"{"}
CURRENT = level_files("typical.g3.json")


def night(catalogue, **options):
    return catalogue.upgrade(**{"tolerate": "known", "deep_changed": True} | options)


def paged(catalogue, run):
    paths = sorted(path for path, row in catalogue.packages(run).items() if row.needs_a_person)
    assert (run.exit_code, run.needs_a_person) == (3 if paths else 0, len(paths))
    return paths


@pytest.mark.parametrize("name", ["a", "a.zip"])
@pytest.mark.parametrize("deep_changed", [False, True])
def test_each_broken_upload_pages_once(catalogue, name, deep_changed):
    catalogue.add("good")
    for _ in ("the first upload", "the same bytes again"):
        catalogue.add(name, BROKEN)
        assert paged(catalogue, night(catalogue, deep_changed=deep_changed)) == [name]
        assert paged(catalogue, night(catalogue, deep_changed=deep_changed)) == []


OTHER_RUNS = {
    "a dry run": lambda catalogue: night(catalogue, dry_run=True),
    "a check": lambda catalogue: night(catalogue, check=True),
    "a preflight": lambda catalogue: catalogue.preflight(deep=True),
    "a run that tolerates damage": lambda catalogue: night(catalogue, tolerate="damaged"),
    "a run that stopped": lambda catalogue: night(catalogue, min_packages=9),
}


@pytest.mark.parametrize("other", OTHER_RUNS)
def test_other_runs_hide_nothing_from_the_night_and_make_it_forget_nothing(catalogue, other):
    catalogue.add("old", BROKEN)
    night(catalogue)
    catalogue.add("new", BROKEN)
    OTHER_RUNS[other](catalogue)
    assert paged(catalogue, night(catalogue)) == ["new"]


def test_failed_is_never_known(catalogue):
    migrations = obedient_migrations(catalogue.base)
    catalogue.add("a", titled("raise"))
    for _ in range(2):
        assert paged(catalogue, night(catalogue, to=4, migrations=migrations)) == ["a"]


def test_a_backup_by_hard_links_is_no_new_upload(catalogue):
    package = catalogue.add("a", BROKEN)
    night(catalogue)
    backup = shutil.copytree(package, catalogue.base / "backup", copy_function=os.link)
    assert paged(catalogue, night(catalogue)) == []
    shutil.rmtree(backup)
    assert paged(catalogue, night(catalogue)) == []


def test_more_than_a_tenth_gone_pages_once(catalogue):
    for number in range(20):
        catalogue.add(str(number), CURRENT)
    night(catalogue)
    for gone, exit_code in (("01", 0), ("23", 3), ("", 0)):
        for name in gone:
            shutil.rmtree(catalogue.root / name)
            catalogue.add(f"new {name}" if exit_code else f".hidden {name}", CURRENT)
        catalogue.preflight()
        assert night(catalogue, check=True).exit_code == exit_code
        summary = night(catalogue)
        assert summary.exit_code == exit_code
        assert ["2 of the 18 packages" in warning for warning in summary.warnings] == [True] * bool(exit_code)


def test_a_new_exclude_neither_hides_a_loss_nor_is_one(catalogue):
    for name in ("a", "b", "old/c", "old/d"):
        catalogue.add(name, CURRENT)
    night(catalogue)
    shutil.rmtree(catalogue.root / "a")
    (warning,) = night(catalogue, exclude="old").warnings
    assert "1 of the 2 packages of the last run are gone, such as a;" in warning


def test_a_new_level_in_a_canarys_package_pages(catalogue):
    level = catalogue.add("a") / "level.json"
    night(catalogue, to=2)
    catalogue.upgrade(to=3, limit=1)
    assert paged(catalogue, night(catalogue, to=None)) == []
    level.write_bytes(b"{")
    assert paged(catalogue, night(catalogue, to=None)) == ["a"]


def test_a_canary_does_not_page_the_night_but_an_upload_from_a_beta_does(catalogue):
    for name in ("a", "b.zip", "c"):
        catalogue.add(name)
    night(catalogue, to=2)
    catalogue.upgrade(to=3, only=["a", "b.zip"])
    waiting = night(catalogue, to=None)
    assert paged(catalogue, waiting) == []
    catalogue.preflight()
    assert catalogue.open_problems() == {}
    assert "awaiting_release" in catalogue.packages(waiting)["b.zip"].notes
    catalogue.add("a", {"metadata.json": metadata_with(3, tags=["from a beta"])})
    assert paged(catalogue, night(catalogue, to=None)) == ["a"]


def test_after_a_slip_only_what_was_uploaded_since_the_release_is_new(catalogue):
    catalogue.add("from the beta", CURRENT)
    catalogue.add("broken", BROKEN)
    night(catalogue, to=2)
    release = catalogue.upgrade(to=3)
    catalogue.add("from the new game", CURRENT)
    assert paged(catalogue, night(catalogue, to=None)) == []
    catalogue.rollback(since=release.run_id)
    assert paged(catalogue, night(catalogue, to=None)) == ["from the new game"]


def test_a_problem_pages_once_whichever_job_finds_it(catalogue):
    jobs = [
        lambda: night(catalogue),
        lambda: night(catalogue, into=catalogue.base / "tree"),
        lambda: catalogue.preflight(tolerate="known", deep=True),
        lambda: night(catalogue, deep_changed=False, limit=1),
    ]
    for first in range(len(jobs)):
        catalogue.add(f"{first}.zip", BROKEN)
        pages = [paged(catalogue, job()) for job in (*jobs[first:], *jobs[:first])]
        assert pages == [[f"{first}.zip"], [], [], []]
    dates = {(row.path, row.problem_since) for row in catalogue.current()}
    assert len(dates) == len(jobs), "a tree and its source have one date for each problem"


def test_a_problem_keeps_its_date_until_the_next_upload(catalogue):
    catalogue.add("a", BROKEN)
    first = catalogue.rows("runs", catalogue.preflight())[0].started_at
    for run in (lambda: night(catalogue), catalogue.preflight, lambda: night(catalogue)):
        run()
        assert catalogue.standing()["a"].problem_since == first
    catalogue.add("a", BROKEN)
    again = catalogue.rows("runs", night(catalogue))[0].started_at
    assert catalogue.standing()["a"].problem_since == again


def test_if_the_known_problems_are_lost_each_pages_once_more(catalogue):
    catalogue.add("a", BROKEN)
    night(catalogue)
    (file,) = catalogue.reports.glob(".catalogues/*.known")
    file.write_bytes(b"{")
    assert [paged(catalogue, night(catalogue)) for _ in range(2)] == [["a"], []]
