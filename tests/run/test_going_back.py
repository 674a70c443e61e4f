"""`rollback --to`, and what a rollback makes of a package that is no longer at its path."""

import shutil

import pytest

import levelshift
from levelshift import UsageError
from levelshift.cli.summary_text import summary_lines
from levelshift.state.runs import RunFolder
from tests.support.faulty_disk import FaultyDisk, Killed
from tests.support.files import level_files, metadata_with, scaffold_files


def target_of(catalogue):
    target = levelshift.catalogue_target(catalogue.root)
    return target and target.gv


@pytest.fixture
def released(catalogue):
    """At 1.3.0, after a canary. `before` is what it held at 1.2.0."""
    for name in ("a", "b.zip", "c"):
        catalogue.add(name, level_files() | {"metadata.json": metadata_with(tags=[name])})
    catalogue.upgrade(to="1.2.0")
    catalogue.canary = catalogue.upgrade(only="a")
    catalogue.add("by-night", scaffold_files())
    catalogue.upgrade(to=None)
    catalogue.before = catalogue.contents() | {"a": None}
    catalogue.release = catalogue.upgrade()
    return catalogue


def test_it_undoes_the_release_and_no_night_at_the_earlier_version(released):
    assert released.rollback(to="1.2.0", dry_run=True).counts == {"pending": 4}
    summary = released.rollback(to="1.2.0")
    assert (summary.exit_code, summary.counts, target_of(released)) == (0, {"restored": 4}, "1.2.0")
    assert released.contents() | {"a": None} == released.before
    assert released.upgrade(to=None).counts == {"current": 4}
    assert (released.rollback(to="1.2.0").exit_code, target_of(released)) == (0, "1.2.0")


def test_it_goes_to_a_release_at_which_the_catalogue_never_was(catalogue):
    catalogue.add("a")
    first = catalogue.upgrade()
    assert (catalogue.rollback(to="1.2.0").counts, target_of(catalogue)) == ({"restored": 1}, "1.2.0")
    assert catalogue.upgrade(to=None).counts == {"migrated": 1}
    assert (catalogue.rollback(since=first.run_id).exit_code, target_of(catalogue)) == (0, None)


def test_it_lowers_a_target_of_the_same_generation(catalogue):
    catalogue.add("a")
    catalogue.upgrade(to="1.2.0")
    assert (catalogue.rollback(to="1.1.0").packages, target_of(catalogue)) == (0, "1.1.0")


def test_a_second_slip_takes_what_the_first_had_to_leave_and_minds_only_what_is_too_new(released):
    released.add("c", level_files("typical.g3.json"))
    (released.root / "a").rename(released.root / "moved")
    assert [released.rollback(to="1.2.0").needs_a_person for _ in range(2)] == [2, 2]
    released.add("c", level_files("typical.g2.json"))
    (released.root / "moved").rename(released.root / "a")
    assert released.rollback(to="1.2.0", dry_run=True).exit_code == 0
    released.upgrade()
    assert released.rollback(to="1.2.0").exit_code == 0
    assert released.preflight().opened_by["1.2.0"] == 4


def test_with_exclude_the_target_goes_back_and_what_stays_too_new_is_an_open_problem(released):
    (released.root / "trash").mkdir()
    (released.root / "c").rename(released.root / "trash/c")
    summary = released.rollback(to="1.2.0", exclude=["a", "trash"])
    assert (summary.exit_code, target_of(released)) == (0, "1.2.0")
    assert (released.open_problems(), "c" in released.standing()) == ({"a": "newer_generation"}, False)


def test_with_only_the_target_stays(released):
    assert (released.rollback(to="1.2.0", only="a").packages, target_of(released)) == (1, "1.3.0")


def test_pruned_undo_data_is_exit_1(released):
    RunFolder(str(released.root), released.canary.run_id).discard()
    summary = released.rollback(to="1.2.0")
    assert (summary.exit_code, released.canary.run_id in summary.error) == (1, True)


def test_without_the_releases_undo_data_the_target_stays(released):
    levelshift.prune(released.root, undo_older_than=0)
    assert (released.rollback(to="1.2.0").exit_code, target_of(released)) == (1, "1.3.0")


def test_the_same_command_finishes_one_that_was_killed(released):
    disk = FaultyDisk(released.base, kill_when=lambda _, paths: "target.json" in str(paths), watch=False)
    with disk.installed(), pytest.raises(Killed):
        released.rollback(to="1.2.0")
    disk.release()
    assert (released.rollback(to="1.2.0").exit_code, target_of(released)) == (0, "1.2.0")
    assert levelshift.status(released.root).standing.opened_by["1.2.0"] == 4


def test_it_never_guesses(released):
    with pytest.raises(UsageError, match="with one of these"):
        released.rollback(to="1.2.0", since=released.canary.run_id)
    released.rollback(to="1.2.0")
    with pytest.raises(UsageError, match="to go forward"):
        released.rollback(to="1.3.0")
    released.upgrade(into=released.base / "tree")
    with pytest.raises(UsageError, match="is a tree"):
        released.beside("tree").rollback(to="1.2.0")


def test_an_upgrade_to_an_earlier_version_points_to_it(released):
    screen = "\n".join(summary_lines(released.upgrade(to="1.2.0"), []))
    assert f"levelshift rollback {released.root} --to 1.2.0" in screen and "older save" not in screen
    assert released.open_problems() == {}


@pytest.mark.parametrize("name", ["c", "b.zip"])
def test_a_takedown_is_no_problem_and_a_move_is(released, name):
    outside = shutil.move(released.root / name, released.base / name)
    summary = released.rollback(to="1.2.0", dry_run=True)
    assert (summary.exit_code, released.packages(summary)[name].notes) == (0, ["taken_down"])
    (released.root / "elsewhere").mkdir()
    shutil.move(outside, released.root / "elsewhere/renamed", copy_function=shutil.copyfile)
    (problem,) = released.rollback(to="1.2.0").problems
    assert (problem.path, "is now at elsewhere/renamed" in problem.message) == (name, True)
    assert released.open_problems() == {name: "newer_generation"}


def test_many_missing_packages_are_no_takedowns(catalogue):
    for number in range(12):
        catalogue.add(f"share/{number}" if number > 1 else str(number))
    catalogue.upgrade()
    shutil.rmtree(catalogue.root / "share")
    summary = catalogue.rollback(to="1.2.0")
    assert (summary.exit_code, summary.gone, summary.counts["restored"]) == (3, 10, 2)


def test_what_a_slip_excluded_is_no_canary(released):
    released.rollback(to="1.2.0", exclude="c")
    assert levelshift.status(released.root).half_done is None
    assert [problem.path for problem in released.upgrade(to=None, tolerate="known").problems] == ["c"]


def test_takedowns_that_an_earlier_slip_has_met_are_no_alarm(catalogue):
    for number in range(12):
        catalogue.add(f"share/{number}" if number > 1 else str(number))
    catalogue.upgrade()
    shutil.rmtree(catalogue.root / "share")
    assert [catalogue.rollback(to="1.2.0").exit_code for _ in range(2)] == [3, 0]
