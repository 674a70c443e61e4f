"""`current/` says how a catalogue stands, after every kind of run."""

import contextlib
import itertools
import shutil
from random import Random

import pandas as pd
import pytest

import levelshift
from tests.support.faulty_disk import FaultyDisk, Killed
from tests.support.files import BROKEN, level_files, metadata_with, scaffold_files

FROM_THE_BETA = level_files("typical.g3.json")
TRUNCATED = level_files("typical.g2.json") | {"level.json": level_files()["level.json"][:-50]}
"""Only a check in full finds its damage."""


def night(catalogue, **options):
    return catalogue.upgrade(**{"to": None, "tolerate": "known", "deep_changed": True} | options)


def files_of_current(catalogue):
    return {file: file.read_bytes() for file in catalogue.reports.glob("current/*/*")}


def facts(packages, outcomes):
    """What does not depend on which run looked last."""
    problems = {row.path: (row.problem_since and row.reason, row.oldest_gv) for row in packages}
    return problems, {(row.path, row.domain, row.generation) for row in outcomes}


def assert_is_true(catalogue):
    """It says what a check in full of the catalogue finds at this moment."""
    look = levelshift.preflight(catalogue.root, deep=True, reports=catalogue.base / "oracle")
    oracle = catalogue.beside()
    oracle.reports = catalogue.base / "oracle"
    outcomes = [row for row in catalogue.current("outcomes") if row.catalogue == str(catalogue.root)]
    found = facts(oracle.rows("packages", look), oracle.rows("outcomes", look))
    problems, generations = facts(catalogue.standing().values(), outcomes)
    assert (problems, generations ^ found[1]) == (found[0], set())


@pytest.fixture
def site(catalogue):
    packages = {"a": None, "b.zip": None, "scaffold": scaffold_files(), "wreck": BROKEN, "cut": TRUNCATED}
    for name, files in (packages | {"beta": FROM_THE_BETA}).items():
        catalogue.add(name, files)
    for _ in range(2):  # the second finds the envelopes that the first has added to the scaffold
        night(catalogue, to="1.2.0")
    return catalogue


@pytest.mark.parametrize("seed", range(6))
def test_it_is_true_after_any_history(site, seed):
    random = Random(seed)

    def upload():
        name = random.choice(["a", "b.zip", "wreck", "new/one", "new/two.zip"])
        site.add(name, random.choice([level_files(), BROKEN, TRUNCATED, FROM_THE_BETA]))
        night(site, only=name)

    def takedown():
        shutil.rmtree(site.root / "new", ignore_errors=True)
        site.preflight()

    steps = [
        upload,
        takedown,
        lambda: night(site),
        lambda: night(site, min_packages=99),
        lambda: night(site, exclude="new"),
        lambda: night(site, to="1.3.0", limit=1),
        lambda: night(site, to="1.3.0"),
        lambda: night(site, to="1.3.0", dry_run=True),
        lambda: night(site, to="1.3.0", into=site.base / "tree", max_removals=9),
        lambda: site.rollback(to="1.2.0"),
        lambda: site.preflight(),
        lambda: site.preflight(to="1.0.0", deep=True),
    ]
    for _ in range(12):
        random.choice(steps)()
        expected = levelshift.preflight(site.root, deep=True, reports=site.base / "oracle")
        assert levelshift.status(site.root).standing.opened_by == expected.opened_by
        assert site.standing().keys() == {path.name for path in site.root.glob("[!.n]*")} | {
            f"new/{path.name}" for path in site.root.glob("new/*")
        }
        outcomes = pd.read_parquet(site.base / f"oracle/packages/{expected.run_id}.parquet")
        assert site.open_problems().keys() == set(outcomes[outcomes.problem_since.notna()].path)


def test_it_is_true_through_a_release_and_its_slip(site):
    assert_is_true(site)
    for run in (
        lambda: night(site, to="1.3.0", limit=1),
        lambda: site.preflight(deep=True),
        lambda: night(site, to="1.3.0"),
        site.preflight,
        lambda: site.rollback(to="1.2.0"),
    ):
        run()
        assert_is_true(site)
    beta = site.standing()["beta"]
    assert (beta.outcome, beta.is_new, beta.saved_by, "1.3.0" in beta.for_author) == (
        "refused",
        False,
        "1.3.0",
        True,
    )
    (row,) = (row for row in site.current("outcomes") if (row.path, row.domain) == ("beta", "LevelMeta"))
    assert (row.from_generation, row.to_generation, row.domain_outcome) == (3, 2, "refused")


def test_a_dry_run_or_a_preflight_for_another_target_changes_nothing(site):
    site.add("upload", BROKEN)
    run = site.upgrade(to="1.3.0", limit=1)
    before = files_of_current(site)
    night(site, dry_run=True)
    night(site, to="1.3.0", dry_run=True)
    site.preflight(to="1.3.0", deep=True)
    site.rollback(run=run.run_id, dry_run=True)
    assert files_of_current(site) == before


def test_without_a_target_another_version_changes_nothing_either(catalogue):
    catalogue.add("beta", FROM_THE_BETA)
    assert catalogue.preflight().standing.open == 0
    assert catalogue.preflight(to="1.2.0").standing is None


@pytest.mark.parametrize("into", [None, "tree"])
def test_a_run_that_opens_no_level_keeps_what_a_check_in_full_found_in_that_upload(site, into):
    home = site.beside(into) if into else site
    options = {"to": "1.2.0", "into": into and home.root}
    night(site, **options)
    domains = {row.domain for row in site.current("outcomes") if row.catalogue == str(home.root)}
    assert site.verdicts(site.upgrade(**options))["cut"] == "current"
    assert home.open_problems()["cut"] == "bad_json"
    assert all(row.checked_in_full for row in home.standing().values())
    assert domains == {row.domain for row in site.current("outcomes") if row.catalogue == str(home.root)}

    site.upgrade(**options | {"to": "1.3.0"})
    site.upgrade(**options | {"to": "1.3.0"})
    assert home.open_problems() == {"cut": "bad_json", "wreck": "bad_json"}


def test_a_rewrite_of_the_metadata_and_its_rollback_keep_the_problem_and_show_the_generation(site):
    def generation():
        return {
            row.generation
            for row in site.current("outcomes")
            if (row.path, row.domain) == ("cut", "LevelMeta")
        }

    level = level_files()["level.json"].replace(b'"fps":60', b'"fps":[]')
    site.add("cut", TRUNCATED | {"level.json": level})
    night(site)
    site.upgrade(only="cut")
    site.upgrade(to=None)
    site.upgrade()
    assert (site.open_problems()["cut"], generation()) == ("bad_value", {3})
    site.rollback(to="1.2.0")
    site.preflight()
    assert (site.open_problems()["cut"], generation()) == ("bad_value", {2})
    site.add("cut")
    site.preflight()
    assert "cut" not in site.open_problems()


def test_a_canarys_rollback_reopens_what_was_too_new_before(site):
    site.add("no-claim", FROM_THE_BETA | {"metadata.json": metadata_with(3, min_generation=-1)})
    night(site)
    before = site.open_problems()
    night(site, to="1.3.0", only=["no-claim", "a"])
    site.rollback(to="1.2.0")
    assert site.open_problems() == before and site.standing()["no-claim"].is_new is False


def test_a_name_that_is_not_utf_8_has_one_row(site):
    name = "odd\udcff"
    site.add(name, BROKEN)
    night(site)
    night(site, exclude="odd?")
    assert "odd\\xff" in site.open_problems()
    site.add(name)
    night(site, only=name)
    assert site.standing()["odd\\xff"].outcome == "migrated"


def test_a_tree_that_is_built_anew_has_none_of_the_old_ones_rows(site):
    tree = site.beside()
    night(site, to="1.3.0", into=tree.root)
    shutil.rmtree(tree.root)
    unmounted = site.root.rename(site.base / "unmounted")
    site.root.mkdir()
    assert (night(site, to="1.3.0", into=tree.root).exit_code, len(tree.standing())) == (1, 6)
    unmounted.replace(site.root)
    night(site, to="1.3.0", into=tree.root, only="a")
    assert (list(tree.standing()), levelshift.status(tree.root).standing) == (["a"], None)


def test_it_forgets_that_with_the_next_upload(site):
    site.add("cut", level_files("typical.g2.json"))
    site.preflight()
    assert ("cut" in site.open_problems(), site.standing()["cut"].checked_in_full) == (False, False)


def test_what_a_run_cannot_see_stays_for_as_long_as_it_is_there(site):
    site.add("a/inner.zip")
    site.add("drafts/one", BROKEN)
    site.preflight(deep=True)
    site.preflight(exclude="drafts")
    assert {"a/inner.zip", "drafts/one"} <= site.standing().keys()
    (site.root / "a/inner.zip").unlink()
    shutil.rmtree(site.root / "drafts")
    site.preflight(exclude="drafts")
    assert {"a/inner.zip", "drafts/one"}.isdisjoint(site.standing())


def test_a_tree_has_a_package_until_its_takedown_gets_through(site):
    tree = site.beside()
    night(site, to="1.3.0", into=tree.root)
    for name in ("a", "wreck"):
        shutil.rmtree(site.root / name)
    assert night(site, into=tree.root).gone == 2
    assert {"a", "wreck"} <= tree.standing().keys()
    night(site, into=tree.root, only="wreck")
    assert {"a", "wreck"} & tree.standing().keys() == {"a"}


def test_a_slow_preflight_does_not_undo_what_an_upgrade_did_meanwhile(site):
    site.add("upload")
    upgrades = []

    def overtake(progress):
        if progress.done == 7 and not upgrades:
            site.add("later")
            upgrades.append(site.upgrade(to=None, only=["upload", "later"]))

    assert site.verdicts(site.preflight(progress=overtake))["upload"] == "pending"
    assert [site.standing()[name].outcome for name in ("upload", "later")] == ["migrated"] * 2


def test_lost_rows_are_never_taken_for_a_catalogue_without_problems(site):
    next(site.reports.glob("current/packages/*")).write_bytes(b"")
    assert levelshift.status(site.root).standing is None
    assert "has lost rows" in night(site, only="a").warnings[0]
    assert levelshift.status(site.root).standing is None
    night(site)
    assert_is_true(site)


def test_a_kill_at_any_moment_leaves_each_package_once_and_the_next_run_mends_the_rest(site):
    for number in itertools.count(1, 7):
        site.add("a")
        site.add("b.zip", BROKEN if number % 2 else None)
        disk = FaultyDisk(site.base, watch=False)
        disk.kill_when = lambda *_, disk=disk, number=number: disk.count == number
        with disk.installed(), contextlib.suppress(Killed):
            night(site)
        disk.release()
        assert len(site.standing()) == 6
        night(site, only="wreck")
        for row in site.current("outcomes"):
            assert row.run_id == site.standing()[row.path].run_id if row.domain == "LevelMeta" else True
        night(site)
        if not disk.dead:
            break
    assert number > 50


def test_the_run_after_a_kill_enters_what_the_killed_run_wrote(site):
    disk = FaultyDisk(site.base, kill_when=lambda _, paths: ".outcomes.new" in str(paths), watch=False)
    with disk.installed(), pytest.raises(Killed):
        night(site, to="1.3.0", limit=2)
    disk.release()
    night(site, only="wreck")
    assert_is_true(site)


def test_a_kill_between_the_two_renames_is_made_up_for(site):
    site.add("upload")
    disk = FaultyDisk(site.base, kill_when=lambda _, paths: "current/packages/" in str(paths), watch=False)
    with disk.installed(), pytest.raises(Killed):
        site.preflight()
    disk.release()
    site.preflight(only="a")
    assert "upload" in site.standing()


def test_prune_takes_a_retired_tree_out_and_leaves_a_living_catalogue_in(site, monkeypatch):
    tree = site.beside()
    night(site, to="1.3.0", into=tree.root)
    for _ in range(2):
        levelshift.prune(site.root, reports_older_than=0)
    assert tree.standing()
    monkeypatch.setattr("levelshift.report.retention.RETIRED_AFTER", pd.Timedelta(0))
    levelshift.prune(site.root, reports_older_than=0)
    assert (tree.standing(), len(site.standing()), levelshift.status(site.root).standing.open) == ({}, 6, 3)


@pytest.mark.parametrize("options", [{"deep": True}, {}, {"exclude": "a"}, {"player_data": True}])
def test_the_quick_way_to_revise_gives_the_same_rows(site, monkeypatch, tmp_path_factory, options):
    site.add("a/inner.zip")
    site.preflight(deep=True)
    shutil.rmtree(site.root / "wreck")
    slow = site.beside("catalogue")
    slow.reports = shutil.copytree(site.reports, tmp_path_factory.mktemp("slow") / "reports")
    site.preflight(**options)
    monkeypatch.setattr("levelshift.report.revision.Revision.is_plain", lambda *_: False)
    slow.preflight(**options)
    assert facts(site.current(), site.current("outcomes")) == facts(slow.current(), slow.current("outcomes"))


def test_with_only_the_rows_stand_in_for_a_count_unless_their_packages_have_gone(catalogue, monkeypatch):
    monkeypatch.setattr("levelshift.run.discovery._FEW_TO_COUNT", 0)
    for number in range(6):
        catalogue.add(f"share/{number}")
    catalogue.add("a")
    catalogue.preflight()
    for folder in (catalogue.root / "share").iterdir():
        (folder / "metadata.json").unlink()
        (folder / "level.json").unlink()
    assert catalogue.preflight(only="a", min_packages=7).exit_code == 0
    shutil.rmtree(catalogue.root / "share")
    assert catalogue.preflight(only="a", min_packages=7).exit_code == 1
