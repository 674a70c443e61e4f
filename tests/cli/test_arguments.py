"""Arguments as people type them, and what a summary says of them."""

import os
import signal
import stat
import subprocess

import pytest

from levelshift.cli.summary_text import summary_lines
from tests.support.catalogue import BIN
from tests.support.files import level_files
from tests.support.users import needs_root


@pytest.mark.parametrize(
    "arguments",
    [
        "check a --catalogue=",
        "check a --to=",
        "check ''",
        "status ''",
        "preflight . --reports=",
        "preflight . --only=",
        "preflight . --metrics=",
        "rollback . --to=",
        "sample ''",
    ],
)
def test_an_empty_value_is_exit_2(catalogue, cli, monkeypatch, arguments):
    catalogue.add("a")
    monkeypatch.chdir(catalogue.root)
    done = cli(*(word.strip("'") for word in arguments.split()))
    assert (done.code, "is empty" in done.err, os.listdir()) == (2, True, ["a"])


def test_an_empty_path_in_a_config_is_exit_2_too(catalogue, cli):
    (config := catalogue.base / "job.toml").write_text('catalogue = ""\n')
    assert "is empty" in cli("preflight", "--config", config).err


def test_a_tilde_is_the_home(catalogue, cli, monkeypatch):
    catalogue.add("a")
    monkeypatch.setenv("HOME", str(catalogue.base))
    assert cli("upgrade", "~/catalogue", "--to=3", "--into=~/tree", "--reports=~/reports").code == 0
    assert (catalogue.base / "tree/a").is_dir() and catalogue.run_ids()


@pytest.mark.parametrize("command", ["status", "report", "preflight", "history"])
def test_an_absolute_path_works_from_a_folder_that_is_gone(catalogue, command):
    catalogue.add("a")
    catalogue.upgrade()
    script = f"mkdir gone; cd gone; rmdir ../gone; exec {BIN}/levelshift {command} {catalogue.root}"
    done = subprocess.run(["sh", "-c", script], cwd=catalogue.base, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_rollback_takes_no_version_from_a_config(catalogue, cli):
    catalogue.add("a")
    run = catalogue.upgrade()
    (config := catalogue.base / "job.toml").write_text('catalogue = "catalogue"\nto = "1.2.0"\n')
    assert cli("rollback", "--config", config).code == 2
    assert cli("rollback", "--config", config, "--run", run.run_id).code == 0


@pytest.mark.parametrize("into", [None, "tree"])
def test_brackets_are_literal_and_the_summary_says_what_each_exclude_matched(catalogue, into):
    for name in ("Stage [1]", "Stage 1", "Stage [1] again", "[WIP] Kite", "[WIP] Wave", "Winter"):
        catalogue.add(name)
    options = {"into": into and catalogue.base / into}
    assert list(catalogue.packages(catalogue.upgrade(only="Stage [1]", **options))) == ["Stage [1]"]
    summary = catalogue.upgrade(exclude=["[WIP]*", "drafts"], **options)
    assert "Winter" in catalogue.packages(summary) and summary.packages == 4
    assert {"  --exclude '[WIP]*' matched 2 names", "  --exclude 'drafts' matched no package"} <= set(
        summary_lines(summary, [])
    )


def test_a_summary_has_one_set_of_counts(catalogue, cli):
    catalogue.add("a")

    def counts(*arguments):
        screen = cli(*arguments, catalogue.root, "--reports", catalogue.reports).out
        return [line.strip() for line in screen.splitlines() if line.startswith("  1 package")]

    assert counts("preflight") == ["1 package, by metadata: 1 migrate"]
    assert counts("preflight", "--deep") == counts("preflight", "--check") == ["1 package: 1 pending"]
    assert "1 package, by metadata: 1 migrate" in counts("report", "--run", catalogue.run_ids()[-1])


@pytest.mark.parametrize("dry_run", [True, False])
def test_only_what_a_version_opened_can_be_lost_to_it(catalogue, dry_run):
    catalogue.add("a")
    catalogue.add("b.tar.zst")
    catalogue.add("wrapped.zip", {f"folder/{name}": data for name, data in level_files().items()})
    assert catalogue.upgrade(dry_run=dry_run).locked_out["1.2.0"] == 1


def test_after_ctrl_c_it_gives_the_command_that_goes_on(catalogue):
    catalogue.add("a")
    summary = catalogue.upgrade(progress=lambda _: signal.raise_signal(signal.SIGINT))
    screen = "\n".join(summary_lines(summary, ["levels", "--to", "3"]))
    assert "Next: levelshift upgrade levels --to 3" in screen and "Mend the cause" not in screen


def test_help_has_the_options_that_matter_first(cli):
    screen = cli("upgrade", "--help").out
    assert "Main options:\n  --to TARGET" in screen and screen.index("--dry-run") < screen.index("--workers")


def test_metrics_go_through_a_link(catalogue):
    catalogue.add("a")
    (link := catalogue.base / "night.prom").symlink_to("collected.prom")
    for exit_code in (0, 1):
        catalogue.upgrade(metrics=link, min_packages=1 + exit_code)
        (line,) = (
            line for line in link.read_text().splitlines() if line.startswith("levelshift_exit_status")
        )
        assert link.is_symlink() and line.endswith(f" {exit_code}.0")


@needs_root
def test_metrics_do_not_replace_a_device(catalogue):
    catalogue.add("a")
    os.mknod(null := catalogue.base / "null", stat.S_IFCHR | 0o666, os.makedev(1, 3))
    assert catalogue.upgrade(metrics=null).exit_code == 0 and null.is_char_device()
