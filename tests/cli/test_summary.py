"""The first screen: what needs a person and what to do, then the counts, then the next command."""

import shlex
import subprocess

import pytest

from levelshift.cli.problem_text import _ADVICE
from levelshift.problems import Reason
from tests.support.catalogue import ENVIRONMENT, command_line
from tests.support.files import BROKEN, level_files, metadata_with, packed

CURRENT = level_files("typical.g3.json")
WRAPPED = {f"folder/{name}": content for name, content in level_files().items()}


def next_command(screen):
    (line,) = (line for line in screen.splitlines() if line.startswith("Next: levelshift "))
    return shlex.split(line)[2:]


def test_the_parts_come_in_order_and_fit_a_screen(catalogue, cli):
    for name in ("a", "b", "c", "d", "e"):
        catalogue.add(f"broken-{name}", BROKEN)
    catalogue.add("lossy", level_files() | {"metadata.json": metadata_with(difficulty="hard")})
    catalogue.add("locked.zip.gpg", b"\x8c" + bytes(40))
    catalogue.add("wrapped.zip", WRAPPED)
    catalogue.add("old.bak")
    done = cli(
        "upgrade", catalogue.root, "--to", "1.3.0", "--reports", catalogue.reports, "--tolerate", "locked"
    )
    attention, counts, commands = done.out.split("\n\n")

    assert done.code == 3 and len(done.out.splitlines()) <= 24
    assert attention.splitlines()[:2] == ["5 packages need a person:", "  broken-a: damaged (bad_json)"]
    assert "Ask its author" in attention and all(f"broken-{name}" in attention for name in "abcde")
    assert "8 packages: 2 migrated, 1 locked, 5 damaged" in counts and "LevelMeta" not in done.out
    assert "LevelMeta" in cli(*next_command(commands)).out


def test_it_counts_what_no_game_opens_though_it_needs_no_person(catalogue, cli):
    catalogue.add("a.zip", WRAPPED)
    catalogue.add("b.zip", WRAPPED)
    catalogue.add("c.tar.zst", CURRENT)
    catalogue.add("both.tar.zst", WRAPPED)
    catalogue.add("damaged.tar.zst", packed(".tar.zst", BROKEN))
    catalogue.add("fine.zip")
    assert catalogue.preflight().opened_by_none == {"wrapped": 3, "tar.zst": 1}
    done = cli("upgrade", catalogue.root, "--to", 3, "--reports", catalogue.reports, "--tolerate", "damaged")
    assert done.out.startswith("No package needs a person.")
    assert "No game version opens 4 sound packages: 3 wrapped in a folder, 1 packed as tar.zst" in done.out


@pytest.mark.parametrize(
    ("files", "saved_by", "words"),
    [
        (CURRENT, "1.3.0", "Saved by game version 1.3.0 or later"),
        (level_files("typical.g3.blob"), "1.3.0", "Saved by game version 1.3.0 or later"),
        (CURRENT | {"metadata.json": b'{"g":4,"v":{}}'}, None, "Saved by a game version after 1.3.0"),
        (CURRENT | {"metadata.json": metadata_with(3, min_generation=4)}, None, "a game version after 1.3.0"),
    ],
)
def test_a_refusal_names_game_versions_on_the_screen_and_keeps_the_sdks_sentence(
    catalogue, cli, files, saved_by, words
):
    catalogue.add("a", files)
    run = cli("upgrade", catalogue.root, "--to", "1.2.0", "--reports", catalogue.reports)
    row = catalogue.only_row(catalogue.run_ids()[0])
    assert row.message.endswith(" - update the SDK") and row.saved_by == saved_by
    assert f"{words}, but the catalogue is at 1.2.0." in run.out and "SDK" not in run.out
    for screen in (cli("report", catalogue.root).out, cli("status", catalogue.root).out):
        assert f"{words}, which is newer than the target." in screen and "SDK" not in screen
    other = cli("preflight", catalogue.root, "--to", "1.0.0", "--reports", catalogue.reports)
    assert "but this run's target is 1.0.0." in other.out


def test_the_next_commands_lead_from_a_preflight_to_the_upgrade(catalogue, cli):
    catalogue.add("it's here")
    catalogue.add("left out")
    screen = cli(
        "preflight", catalogue.root, "--check", "--only", "it's here", "--reports", catalogue.reports
    ).out
    screen = cli(*next_command(screen)).out
    upgrade = next_command(screen)
    assert upgrade[-2:] == ["--to", "GAME_VERSION"]
    assert cli(*upgrade[:-1], "1.3.0").code == 0
    assert [catalogue.verdicts(run) for run in catalogue.run_ids()] == [
        {"it's here": outcome} for outcome in ("pending", "pending", "migrated")
    ]


def test_a_run_that_stopped_never_says_that_all_is_well(catalogue, cli):
    catalogue.add("a")
    done = cli(
        "upgrade", catalogue.root, "--to", 3, "--dry-run", "--min-packages", 2, "--reports", catalogue.reports
    )
    assert done.out.startswith("The run left work undone.") and "No package needs" not in done.out
    assert (done.code, next_command(done.out)[0]) == (1, "report")


def test_every_reason_has_advice_that_fits_a_line():
    assert _ADVICE.keys() == set(Reason)
    assert max(map(len, _ADVICE.values())) <= 76


def test_the_rehearsal_of_a_release_leads_to_a_canary(catalogue, cli):
    catalogue.add("a")
    catalogue.upgrade(to="1.2.0")
    rehearsal = ("upgrade", catalogue.root, "--to", "1.3.0", "--reports", catalogue.reports, "--dry-run")
    assert next_command(cli(*rehearsal).out)[-2:] == ["--limit", "20"]
    assert "--limit" not in next_command(cli(*rehearsal, "--into", catalogue.base / "tree").out)


def test_inspect_words_a_refusal_and_a_rejection_as_a_run_does(catalogue, cli):
    files = {f"folder/{name}": content for name, content in CURRENT.items()}
    screen = cli("inspect", catalogue.add("a.zip", files), "--to", "1.0.0").out
    assert "newer_generation: saved by game version 1.3.0 or later" in screen and "SDK" not in screen
    assert "no game version opens a package that is wrapped in a folder" in screen


def test_no_next_command_upgrades_a_tree_in_place(catalogue, cli):
    catalogue.add("a")
    tree = catalogue.beside().root
    catalogue.upgrade(to="1.2.0", into=tree)
    for command in (["preflight"], ["upgrade", "--dry-run"]):
        assert next_command(cli(*command, tree, "--to", 3, "--reports", catalogue.reports).out)[0] == "report"


def test_the_commands_can_be_pasted_whatever_the_catalogue_is_called(real):
    real.add("a")
    name = "-it's caf\udce9"
    real.root.rename(real.base / name)
    screen = command_line("upgrade", "--to", 3, "--dry-run", "--", name, cwd=real.base).stdout
    for label in ("Next: ", "To undo: "):
        (line,) = (line.removeprefix(label) for line in screen.splitlines() if line.startswith(label))
        screen = subprocess.check_output(["bash", "-c", line], cwd=real.base, env=ENVIRONMENT, text=True)
    assert "1 restored" in screen


def test_a_dry_run_below_the_target_points_to_a_rollback_and_not_past_the_gate(catalogue, cli):
    catalogue.add("a", level_files("minimal.g1.json"))
    assert cli("upgrade", catalogue.root, "--to", "1.2.0").code == 0
    done = cli("upgrade", catalogue.root, "--to", "1.0.0", "--dry-run")
    assert (done.code, "Next: levelshift rollback" in done.out, "regardless" in done.out) == (3, True, False)
