"""An operator's two weeks with the shipped config, unedited."""

import subprocess
import sys

import pytest

import levelshift
from levelshift.cli.report_text import overview_lines
from levelshift.state.lock import CatalogueLock
from tests.jobs.support import Prometheus, by_hand, job, needs, night, tree_night, week
from tests.support.files import BROKEN, level_files

CURRENT = level_files("typical.g2.json")
TRUNCATED = CURRENT | {"level.json": CURRENT["level.json"][:-50]}
"""Its metadata is sound, and needs no upgrade at 1.2.0."""


class Operator:
    """Day n's night is at hour 24n, and the operator looks at the alerts four hours later."""

    def __init__(self, catalogue, installed):
        self.catalogue = catalogue
        self.installed = installed
        self.prometheus = Prometheus(installed, catalogue.reports)
        self.hour = 0

    def sleeps(self, *, paged_for=(), is_paged=False):
        """A night. Its exit code, `report` and the alerts must agree."""
        summary = night(self.installed)
        is_paged = is_paged or bool(paged_for)
        assert summary.exit_code == (3 if is_paged else 0)
        assert self.needing_a_person() == sorted(paged_for)
        self.wakes(*["NeedsAPerson"] * is_paged)
        return summary

    def wakes(self, *alerts):
        self.hour += 24
        self.prometheus.scrape(self.hour)
        self.prometheus.expect(self.hour + 4, *alerts)

    def works(self, *alerts):
        """After something was run by day."""
        self.prometheus.scrape(self.hour + 13)
        self.prometheus.expect(self.hour + 14, *alerts)

    def needing_a_person(self):
        groups = levelshift.summarise(self.catalogue.reports).problems
        return sorted(problem.path for group in groups if group.needs_a_person for problem in group.examples)

    def reads(self):
        return "\n".join(overview_lines(levelshift.summarise(self.catalogue.reports)))


def kill_a_night(installed):
    """It is killed as it first tells of progress, before it has written any package."""
    script = (
        "import sys, pathlib, tomllib, levelshift;"
        "config = tomllib.loads(pathlib.Path(sys.argv[1]).read_text()); del config['reports-older-than'];"
        "levelshift.upgrade(progress=input, metrics=config['reports'] + '/nightly.prom', "
        "**{k.replace('-', '_'): v for k, v in config.items()})"
    )
    command = [sys.executable, "-c", script, installed / "levelshift.toml"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.read(1)
        process.kill()


@needs("promtool")
def test_a_person_is_paged_exactly_when_one_is_needed(catalogue, installed):
    for number in range(6):
        catalogue.add(f"level-{number}")
    catalogue.add("old-wreck", BROKEN)
    operator = Operator(catalogue, installed)

    # Installing: there is no target yet.
    with pytest.raises(levelshift.UsageError, match="add --to"):
        night(installed)
    assert (night(installed, to="1.2.0").exit_code, week(installed).exit_code) == (3, 0)
    operator.prometheus.scrape(0)

    catalogue.add("good")
    assert operator.sleeps().counts["migrated"] == 1

    catalogue.add("truncated", TRUNCATED)
    operator.sleeps(paged_for=["truncated"])
    catalogue.add("truncated", TRUNCATED)
    operator.sleeps(paged_for=["truncated"])
    assert "Problems: 2 open, 1 new" in operator.reads()
    operator.sleeps()

    # Runs by hand meet a new problem first. They page nobody, and hide nothing from the night.
    catalogue.add("truncated", CURRENT)
    catalogue.add("seen-by-day", BROKEN)
    assert night(installed, dry_run=True).exit_code == 3
    assert job(levelshift.preflight, installed, "nightly", check=True).exit_code == 3
    operator.works()
    operator.sleeps(paged_for=["seen-by-day"])
    assert "Problems: 2 open, 1 new" in operator.reads()

    catalogue.add("seen-by-day")
    catalogue.add("on-the-killed-night", BROKEN)
    kill_a_night(installed)
    operator.wakes("RunKilled")
    operator.works("RunKilled", "NoFinishedRun")
    assert "was killed" in operator.reads().splitlines()[0]
    operator.sleeps(paged_for=["on-the-killed-night"])
    assert "interrupted" in [run.status for run in levelshift.status(catalogue.root).other_runs]

    # The weekly job runs while someone holds the catalogue.
    catalogue.add("on-the-killed-night", CURRENT)
    with CatalogueLock(str(catalogue.root), "a release"):
        assert by_hand(levelshift.prune, installed).reports == []
        with pytest.raises(levelshift.BusyError):
            by_hand(levelshift.prune, installed, undo_older_than=365, wait=0)
        assert week(installed).exit_code == 0
    operator.works()
    assert "Problems: 1 open, 0 new" in operator.reads()

    by_hand(levelshift.upgrade, installed, to="1.3.0", limit=2)
    assert operator.sleeps().counts["refused"] == 2
    assert "awaiting_release" in operator.reads() and "0 new" in operator.reads()

    assert by_hand(levelshift.upgrade, installed, to="1.3.0").moved_target
    assert by_hand(levelshift.preflight, installed, check=True).exit_code == 0
    catalogue.add("after-the-release")
    released = operator.sleeps()
    assert released.counts == {"current": 10, "migrated": 1, "damaged": 1} and "1.3.0" in released.target

    assert by_hand(levelshift.rollback, installed, to="1.2.0").counts == {"restored": 11}
    slipped = operator.sleeps()
    assert slipped.counts == {"current": 10, "migrated": 1, "damaged": 1} and "1.2.0" in slipped.target

    for number in range(2):
        (catalogue.root / f"level-{number}").rename(catalogue.base / f"moved-{number}")
    operator.sleeps(is_paged=True)
    assert "2 of the 12 packages" in operator.reads()
    operator.sleeps()

    operator.prometheus.check()


@needs("promtool")
def test_a_missed_night_and_a_missed_week_alert(catalogue, installed):
    catalogue.add("a")
    prometheus = Prometheus(installed, catalogue.reports)
    prometheus.expect(1, "NoFinishedRun", "NoWeeklyCheck")
    night(installed, to="1.3.0")
    week(installed)
    prometheus.scrape(2)
    prometheus.expect(37)
    prometheus.expect(39, "NoFinishedRun")
    # Neither is the job that is missing.
    job(levelshift.preflight, installed, "nightly")
    job(levelshift.upgrade, installed, "weekly")
    prometheus.scrape(190)
    prometheus.expect(193, "NoFinishedRun")
    prometheus.expect(195, "NoFinishedRun", "NoWeeklyCheck")
    prometheus.check()


@needs("promtool")
def test_a_failure_alerts_every_night_and_a_bad_week_once(catalogue, installed):
    catalogue.add("a")
    catalogue.add("nested/.levelshift/lock", b"")
    prometheus = Prometheus(installed, catalogue.reports)
    night(installed, to="1.3.0")
    week(installed)
    prometheus.scrape(0)
    prometheus.expect(13, "PackagesFailed")
    assert night(installed).exit_code == 3
    prometheus.scrape(24)
    prometheus.expect(25, "PackagesFailed", "NeedsAPerson")
    assert week(installed).exit_code == 3
    prometheus.scrape(40)
    prometheus.expect(41, "PackagesFailed", "NeedsAPerson")
    prometheus.check()
    metrics = (catalogue.reports / "nightly.prom").read_text()
    subprocess.run(["promtool", "check", "metrics"], input=metrics, text=True, check=True)


@needs("promtool")
def test_a_night_that_waits_for_the_lock_in_vain_pages(catalogue, installed):
    catalogue.add("a")
    prometheus = Prometheus(installed, catalogue.reports)
    night(installed, to="1.3.0")
    week(installed)
    prometheus.scrape(0)
    with CatalogueLock(str(catalogue.root), "an upload"), pytest.raises(levelshift.BusyError):
        night(installed, wait=0.01)
    prometheus.scrape(24)
    prometheus.expect(25, "NeedsAPerson")
    night(installed)
    prometheus.scrape(26)
    prometheus.expect(27)
    prometheus.check()


@needs("promtool")
def test_at_a_site_with_only_trees_each_alert_names_its_tree(catalogue, with_trees):
    installed = with_trees

    def labels(version):
        textfile = catalogue.reports / f"tree-{version}.prom"
        return {
            "catalogue": f"{catalogue.base}/trees/{version}",
            "mode": "upgrade",
            "textfile": str(textfile),
        }

    catalogue.add("a")
    prometheus = Prometheus(installed, catalogue.reports)
    nothing = "No nightly upgrade of any catalogue or tree has finished in 36 hours."
    prometheus.expect_summaries(1, "NoFinishedRun", [({"mode": "upgrade"}, nothing)])
    for version in ("1.2.0", "1.3.0"):
        tree_night(installed, version)
    week(installed)
    prometheus.scrape(2)
    prometheus.expect(3)

    catalogue.add("upload", BROKEN)
    tree_night(installed, "1.3.0")
    prometheus.scrape(26)
    new, old = labels("1.3.0"), labels("1.2.0")
    paged = f"The upgrade of {new['catalogue']} ended with exit 3. Run levelshift status on it."
    prometheus.expect_summaries(27, "NeedsAPerson", [(new, paged)])
    missed = f"No nightly upgrade of {old['catalogue']} has finished in 36 hours."
    prometheus.expect_summaries(40, "NoFinishedRun", [(old, missed)])

    (catalogue.reports / "tree-1.2.0.prom").unlink()
    prometheus.scrape(41)
    prometheus.expect(42)
    prometheus.check()
