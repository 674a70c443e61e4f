"""`status` and `report CATALOGUE`, which are given nothing but the catalogue."""

import json
import shutil
from datetime import UTC, datetime, timedelta

import pytest

import levelshift
from levelshift.cli.report_text import status_lines
from levelshift.report.writing.writer import ReportWriter
from levelshift.state.runs import RunFolder
from tests.report.support import describe, publish
from tests.support.files import BROKEN, level_files, metadata_with
from tests.support.users import as_nobody, needs_root


@pytest.fixture(autouse=True)
def elsewhere(tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path_factory.mktemp("elsewhere"))


def night(catalogue, to=None, **options):
    return catalogue.upgrade(to=to, tolerate=["known"], **options)


def test_it_answers_from_anywhere_and_writes_nothing(catalogue, cli, monkeypatch):
    catalogue.add("levels/fine")
    catalogue.add("levels/wreck", BROKEN)
    run = night(catalogue, "1.2.0")
    before = sorted((path, path.stat().st_mtime_ns) for path in catalogue.base.rglob("*"))

    screen = cli("status", catalogue.root)
    found = json.loads(cli("status", catalogue.root / "levels/fine", "--json").out)
    monkeypatch.chdir(catalogue.root / "levels")

    assert (screen.code, cli("status").out) == (0, screen.out)
    assert screen.out.splitlines()[:6] == [
        f"{catalogue.root} is at game version 1.2.0.",
        f"Last run: upgrade, just now, exit 3 (run {run.run_id})",
        "",
        "2 packages: 1 migrated, 1 damaged",
        "Problems: 1 open, 1 new",
        f"  levels/wreck: damaged (bad_json), since {catalogue.rows('runs', run)[0].started_at:%Y-%m-%d}",
    ]
    assert f"1 run can be undone:\n  {run.run_id}" in screen.out
    assert (found["target"]["gv"], found["needs_a_person"], found["half_done"]) == ("1.2.0", 1, None)
    assert run.run_id in cli("report", catalogue.root).out
    assert before == sorted((path, path.stat().st_mtime_ns) for path in catalogue.base.rglob("*"))


def test_it_gives_the_last_runs_age(catalogue, cli):
    catalogue.add("a")
    then = datetime.now(UTC) - timedelta(hours=75)
    publish(catalogue.reports, catalogue_id=catalogue.upgrade().catalogue_id, started_at=then)
    assert "Last run: upgrade, 3 days ago" in cli("status", catalogue.root).out


def test_a_problem_is_shown_as_open_until_it_is_gone(catalogue, cli):
    catalogue.add("wreck", BROKEN)
    for line in ("1 open, 1 new", "1 open, 0 new"):
        night(catalogue, "1.3.0")
        for command in ("status", "report"):
            screen = cli(command, catalogue.root).out
            assert f"Problems: {line}\n  wreck: damaged" in screen and "No package needs" not in screen
    catalogue.add("wreck")
    night(catalogue, only="wreck")
    assert "Problems: 0 open, 0 new" in cli("status", catalogue.root).out


def test_a_release_is_half_done_from_its_canary_to_its_end_or_its_rollback(catalogue, cli):
    for name in "abc":
        catalogue.add(name)
    night(catalogue, "1.2.0")
    for finishes in (False, True):
        canary = catalogue.upgrade(to="1.3.0", limit=2)
        night(catalogue)
        release = levelshift.status(catalogue.root).half_done
        assert (release.gv, release.since, release.packages) == ("1.3.0", canary.run_id, 2)
        if finishes:
            catalogue.upgrade(to="1.3.0")
        else:
            assert (
                cli(
                    *cli("status", catalogue.root)
                    .out.split("To go back: levelshift")[1]
                    .splitlines()[0]
                    .split()
                ).code
                == 0
            )
        status = levelshift.status(catalogue.root)
        assert (status.half_done, status.target.gv) == (None, "1.3.0" if finishes else "1.2.0")
        assert (canary.run_id in [run.run_id for run in status.undoable]) == finishes


def test_a_tree_has_a_status_of_its_own_and_shows_in_its_catalogues(catalogue, cli):
    for name in "ab":
        catalogue.add(name)
    night(catalogue, "1.2.0")
    tree = catalogue.beside()
    catalogue.upgrade(into=tree.root, limit=1)
    assert levelshift.status(tree.root).half_done.gv == "1.3.0"
    night(catalogue, "1.2.0", into=tree.root)
    catalogue.upgrade(into=tree.root, limit=1)
    catalogue.upgrade(to=None, into=tree.root, only="b")
    assert levelshift.status(tree.root).half_done.gv == "1.3.0"
    night(catalogue, "1.3.0", into=tree.root)
    (tree.root / "intruder").write_text("x")
    last = night(catalogue, into=tree.root, max_removals=1)

    status = levelshift.status(tree.root)
    assert (status.source, status.half_done, status.full_run.kept) == (str(catalogue.root), None, 1)
    assert [run.run_id for run in levelshift.status(catalogue.root).other_runs] == [last.run_id]
    assert f"Its tree {tree.root}: 0 open, 0 new" in cli("status", catalogue.root).out
    assert last.run_id not in cli("report", catalogue.root).out
    (config := catalogue.base / "tree.toml").write_text('catalogue = "catalogue"\ninto = "new"\n')
    assert cli("status", "--config", config).out == cli("status", tree.root).out


def test_no_other_run_hides_what_the_night_found(catalogue):
    catalogue.add("a")
    catalogue.add("wreck", BROKEN)
    paged = night(catalogue, "1.3.0")
    catalogue.upgrade(dry_run=True, tolerate=["damaged"])
    by_hand = levelshift.upgrade(catalogue.root, only="a", reports=catalogue.base / "by-hand")
    assert f"this run is missing from {catalogue.reports}" in by_hand.warnings[0]
    status = levelshift.status(catalogue.root)
    assert (status.full_run, status.other_runs, status.standing.open) == (paged, [], 1)
    assert levelshift.summarise(catalogue=catalogue.root).summary == paged

    night(catalogue)
    stopped = night(catalogue, min_packages=9)
    status = levelshift.status(catalogue.root)
    assert ([run.run_id for run in status.other_runs], status.standing.open) == (
        [stopped.run_id, paged.run_id],
        1,
    )


def test_a_run_that_is_going_on_is_listed(catalogue, cli):
    catalogue.add("a")
    info = describe(catalogue.reports, catalogue_id=catalogue.upgrade().catalogue_id)
    writer = ReportWriter(str(catalogue.reports), info)
    assert "is still running" in cli("status", catalogue.root).out
    writer.abandon()


def test_without_its_reports_it_does_not_say_that_all_is_well(catalogue, cli):
    catalogue.add("wreck", BROKEN)
    catalogue.upgrade()
    moved = shutil.move(catalogue.reports, catalogue.base / "moved")
    done = cli("status", catalogue.root)
    assert "No report of a run" in done.out and "No package needs" not in done.out
    assert f"the reports in {catalogue.reports} are gone" in done.err
    assert levelshift.status(catalogue.root).needs_a_person is None
    assert levelshift.status(catalogue.root, reports=moved).needs_a_person == 1


def test_a_slip_takes_the_canary_back_too(catalogue, cli):
    for name in "abc":
        catalogue.add(name)
    catalogue.add("from-the-beta", level_files("typical.g3.json"))
    night(catalogue, "1.2.0")
    before = catalogue.contents()
    for prints_the_command in ("upgrade", "status"):
        last_night = night(catalogue)
        catalogue.upgrade(to="1.3.0", limit=1)
        assert levelshift.status(catalogue.root).full_run == last_night
        screen = cli("upgrade", catalogue.root, "--to", "1.3.0", "--reports", catalogue.reports).out
        if prints_the_command == "status":
            screen = cli("status", catalogue.root).out
        assert cli(*screen.splitlines()[-1].split(": levelshift ")[1].split()).code == 0
        assert catalogue.contents() == before
        assert "Problems: 1 open, 0 new" in cli("status", catalogue.root).out


@needs_root
def test_a_user_who_may_only_read_is_told_what_is_left_out(shared):
    shared.add("wreck", BROKEN)
    shared.root.chmod(0o755)
    shared.upgrade()
    levelshift.status(shared.root)  # which loads its modules
    with as_nobody():
        status = levelshift.status(shared.root)
    assert (status.target.gv, status.needs_a_person, status.undoable) == ("1.3.0", 1, None)
    assert "undo data are left out" in status.warnings[0]
    assert "can be undone" not in "".join(status_lines(status))


def test_restoring_one_package_of_a_canary_leaves_the_release_half_done(catalogue):
    for name in "abc":
        catalogue.add(name)
    night(catalogue, "1.2.0")
    canary = catalogue.upgrade(only=["a", "b"])
    catalogue.rollback(run=canary.run_id, only="a")
    assert levelshift.status(catalogue.root).half_done.packages == 1
    assert night(catalogue).exit_code == 0
    assert catalogue.upgrade().release_since == canary.run_id


@pytest.mark.parametrize("uploads", ["a", "ab"])
def test_a_second_try_at_a_release_does_not_reach_back_to_the_first(catalogue, uploads):
    for name in "ab":
        catalogue.add(name)
    night(catalogue, "1.2.0")
    first = catalogue.upgrade()
    for name in uploads:
        catalogue.add(name, {"metadata.json": metadata_with(tags=["uploaded again"])})
    assert catalogue.rollback(since=first.run_id).counts["changed"] == len(uploads)
    assert levelshift.status(catalogue.root).half_done is None
    second = catalogue.upgrade()
    assert second.release_since == second.run_id


def test_the_way_back_says_so_if_the_canarys_undo_data_is_gone(catalogue, cli):
    for name in "ab":
        catalogue.add(name)
    night(catalogue, "1.2.0")
    canary = catalogue.upgrade(limit=1)
    catalogue.upgrade()
    RunFolder(str(catalogue.root), canary.run_id).discard()
    done = cli(*cli("status", catalogue.root).out.splitlines()[-1].split(": levelshift ")[1].split())
    assert (done.code, f"the undo data of run {canary.run_id} is gone" in done.err) == (1, True)


def test_a_narrow_run_does_not_make_up_for_a_wide_one(catalogue):
    catalogue.add("a")
    night(catalogue, "1.3.0")
    catalogue.add("wreck", BROKEN)
    wide = catalogue.preflight()
    catalogue.preflight(only="a")
    status = levelshift.status(catalogue.root)
    assert (status.full_run, [problem.path for problem in status.problems]) == (wide, ["wreck"])


def test_a_release_that_excludes_a_folder_speaks_for_its_target(catalogue):
    catalogue.add("from-the-beta", level_files("typical.g3.json"))
    night(catalogue, "1.2.0")
    release = catalogue.upgrade(exclude="drafts")
    assert levelshift.status(catalogue.root).full_run == release


def test_no_number_of_other_folders_hides_the_nights(catalogue):
    catalogue.add("a")
    night(catalogue, "1.3.0")
    for number in range(9):
        levelshift.upgrade(catalogue.root, only="a", reports=catalogue.base / str(number))
        last = night(catalogue)
    assert levelshift.status(catalogue.root).full_run == last


def test_nothing_gives_the_all_clear_for_a_run_that_stopped_or_cannot_be_read(catalogue, cli):
    catalogue.add("a")
    night(catalogue, "1.3.0")
    stopped = night(catalogue, min_packages=2)
    assert "No package needs" not in cli("report", catalogue.root, "--run", stopped.run_id).out
    (catalogue.reports / f"runs/{stopped.run_id}.parquet").write_bytes(b"")
    assert "No package needs" not in cli("status", catalogue.root).out


def test_prune_keeps_a_canary_until_its_release_is_over(catalogue):
    for name in "ab":
        catalogue.add(name)
    first = night(catalogue, "1.2.0")
    canary = catalogue.upgrade(limit=1)
    pruned = levelshift.prune(catalogue.root, undo_older_than=0)
    assert (pruned.undo, pruned.kept) == ([first.run_id], [canary.run_id])
    release = catalogue.upgrade()
    assert levelshift.prune(catalogue.root, undo_older_than=0).undo == [release.release_since, release.run_id]
