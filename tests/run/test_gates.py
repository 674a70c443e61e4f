"""A dry run and `--check` say whether it is safe to release, and say the same when they are asked again."""

import shutil

import pytest

from levelshift.cli.summary_text import summary_lines
from tests.support.files import BROKEN, level_files

CURRENT = level_files("typical.g3.json")
TRUNCATED = CURRENT | {"level.json": CURRENT["level.json"][:-50]}

GATES = {
    "a dry run": lambda catalogue, **options: catalogue.upgrade(dry_run=True, **options),
    "a preflight": lambda catalogue, **options: catalogue.preflight(check=True, **options),
    "a tree": lambda catalogue, **options: catalogue.upgrade(
        into=catalogue.base / "t", check=True, **options
    ),
}
gates = pytest.mark.parametrize("gate", GATES.values(), ids=GATES)


def last_line(summary):
    assert summary.safe_to_release in (summary.exit_code == 0, None)
    return list(summary_lines(summary, []))[-1]


def fill(catalogue, sound, damaged, files=BROKEN):
    for number in range(sound + damaged):
        catalogue.add(str(number), CURRENT if number < sound else files)


@gates
def test_a_gate_makes_nothing_known(catalogue, gate):
    fill(catalogue, 1, 1)
    for _ in range(2):
        summary = gate(catalogue, tolerate="known", deep=True)
        assert last_line(summary) == "Not safe to release 1.3.0: 1 package has a new problem."
    assert catalogue.preflight(tolerate="known").exit_code == 3
    summary = gate(catalogue, tolerate="known", deep=True)
    assert last_line(summary) == "Safe to release 1.3.0."
    (run,) = catalogue.rows("runs", summary)
    assert (run.safe_to_release, run.verdict) == (True, summary.verdict)


@gates
@pytest.mark.parametrize("deep", [True, False])
def test_a_wrecked_catalogue_fails_however_well_known_that_is(catalogue, gate, deep):
    fill(catalogue, 1, 20, TRUNCATED)
    catalogue.preflight(tolerate="known", deep=True)
    catalogue.upgrade(tolerate="known", deep=True, into=catalogue.base / "t")
    summary = gate(catalogue, tolerate="known", deep=deep)
    assert (summary.exit_code, "20 of 21 packages are damaged" in last_line(summary)) == (3, True)
    assert "No package needs a person." not in summary_lines(summary, [])
    assert gate(catalogue, tolerate="known,damaged", deep=deep).exit_code == 0


@pytest.mark.parametrize(("sound", "damaged", "exit_code"), [(0, 19, 0), (180, 20, 0), (179, 20, 3)])
def test_wrecked_is_over_a_tenth_and_at_least_twenty(catalogue, sound, damaged, exit_code):
    fill(catalogue, sound, damaged)
    catalogue.preflight(tolerate="known")
    assert catalogue.preflight(tolerate="known").exit_code == 0
    assert catalogue.preflight(tolerate="known", check=True).exit_code == exit_code


def test_it_says_what_is_left_to_do_and_what_it_did_not_look_at(catalogue):
    catalogue.add("old")
    catalogue.add("new", CURRENT)
    assert last_line(catalogue.preflight(check=True)).endswith(": 1 package is not upgraded yet.")
    limits = last_line(catalogue.preflight(check=True, only="new"))
    assert limits.startswith("Safe to release 1.3.0, but") and "--only" in limits and "--deep" in limits
    assert catalogue.preflight(check=True, only="new").safe_to_release is None
    assert "--exclude" in last_line(catalogue.preflight(check=True, exclude="old"))
    assert "fewer than --min-packages" in last_line(catalogue.upgrade(dry_run=True, min_packages=3))
    assert catalogue.upgrade().verdict is None


def test_someone_elses_file_in_a_tree_fails_every_gate_until_a_night_has_reported_it(catalogue):
    catalogue.add("a")
    options = {"into": catalogue.base / "tree", "max_removals": 1}
    catalogue.upgrade(**options)
    (catalogue.base / "tree/stray").write_text("x")
    checks = (True, True, False, True)
    assert [catalogue.upgrade(check=check, **options).exit_code for check in checks] == [3, 3, 3, 0]


def test_a_dry_run_fails_as_the_real_run_would_while_a_kept_file_waits_to_be_reported(catalogue):
    catalogue.add("a")
    options = {"into": catalogue.base / "tree", "max_removals": 1}
    catalogue.upgrade(**options)
    (catalogue.base / "tree/a/stray").write_text("x")
    assert catalogue.upgrade(check=True, **options).exit_code == 3
    assert not (catalogue.base / "tree/a/stray").exists()
    dry_runs = (True, True, False, True)
    assert [catalogue.upgrade(dry_run=each, **options).exit_code for each in dry_runs] == [3, 3, 3, 0]


@gates
@pytest.mark.parametrize("job", ["a tree's night", "the weekly check"])
def test_a_catalogue_that_has_lost_most_of_its_packages_fails(catalogue, gate, job):
    fill(catalogue, 6, 0)
    if job == "the weekly check":
        catalogue.preflight(tolerate="known")
    else:
        catalogue.upgrade(tolerate="known", into=catalogue.base / "served")
    for name in "0123":
        shutil.rmtree(catalogue.root / name)
    if job != "the weekly check":
        assert catalogue.upgrade(tolerate="known", into=catalogue.base / "served").held_back
    for _ in range(2):
        assert last_line(gate(catalogue, tolerate="known")).endswith(": too many packages have gone.")


def test_a_gate_that_is_stopped_does_not_call_known_problems_new(catalogue):
    fill(catalogue, 1, 1)
    catalogue.preflight(tolerate="known", deep=True)
    summary = catalogue.preflight(tolerate="known", deep=True, check=True, min_packages=9)
    assert "new problem" not in last_line(summary) and catalogue.standing()["1"].is_new is False


def test_a_tree_does_not_keep_the_weekly_check_from_reporting_a_loss(catalogue):
    for name in ("a", "mature/b", "mature/c"):
        catalogue.add(name, CURRENT)
    catalogue.preflight(tolerate="known")
    shutil.rmtree(catalogue.root / "mature")
    assert catalogue.upgrade(tolerate="known", into=catalogue.base / "t", exclude="mature").exit_code == 0
    assert catalogue.preflight(check=True).exit_code == 0
    assert catalogue.preflight(tolerate="known").gone == 2
