"""Real drivers and workers, with real signals."""

import json
import os
import resource
import shlex
import signal
import subprocess
import sys
import time
from contextlib import suppress
from random import Random

import pytest

import levelshift
from levelshift.api import target
from levelshift.problems import FailedError
from levelshift.stages.run_setup import RunSetup, build_of
from levelshift.workers.batches import Batch
from levelshift.workers.supervisor import Supervisor
from tests.support.catalogue import children_of, command_line, is_alive, wait_until
from tests.support.files import CONTAINERS, level_files, metadata_with, packed, scaffold_files
from tests.support.steps import obedient_migrations, titled

PACKAGES = 240


@pytest.fixture
def large(real):
    for number in range(PACKAGES):
        real.add(f"{number}{CONTAINERS[number % 4]}", scaffold_files("json" if number % 3 else "blob"))
    return real


@pytest.fixture
def stuck(real):
    """An upgrade with one worker that waits in a step until `go` exists."""
    migrations = obedient_migrations(real.base)
    for title in ("wait", *"abcdefgh"):
        real.add(title, titled(title))
    process = real.start("upgrade", "--to", 4, "--migrations", migrations, "--workers", 2, "--json")
    wait_until((migrations / "waiting").exists, "a worker waits")
    yield process, migrations
    process.kill()
    process.communicate()


def applied_losses(catalogue):
    return sorted(
        (x.path, x.location)
        for run in catalogue.run_ids()
        for x in catalogue.rows("losses", run)
        if x.applied
    )


def test_a_package_that_kills_or_hangs_its_worker_fails_alone(real):
    for title in ("die", "wait", *"abcdefghijklmnop"):
        real.add(title, titled(title))
    summary = real.upgrade(to=4, migrations=obedient_migrations(real.base), timeout=2, workers=2)
    assert real.verdicts(summary) == dict.fromkeys("abcdefghijklmnop", "migrated") | {
        "die": "worker_died",
        "wait": "timeout",
    }
    assert (summary.exit_code, len(applied_losses(real)), real.temporaries()) == (3, 16, [])


def test_a_second_run_exits_75_and_names_the_holder(real, stuck):
    process, migrations = stuck
    (metrics := real.base / "night.prom").write_text("as it was")
    second = command_line("upgrade", real.root, "--to", 3, "--reports", real.reports, "--metrics", metrics)
    assert (second.returncode, metrics.read_text()) == (75, "as it was")
    assert f"pid {process.pid}" in second.stderr
    (migrations / "go").touch()
    assert json.loads(process.communicate()[0])["counts"] == {"migrated": 9}


@pytest.mark.parametrize(
    ("number", "code"), [(signal.SIGHUP, 129), (signal.SIGINT, 130), (signal.SIGTERM, 143)]
)
def test_a_signal_stops_the_run_after_its_report(real, stuck, number, code):
    process, _ = stuck
    workers = children_of(process.pid)
    process.send_signal(number)
    summary = json.loads(process.communicate()[0])
    assert (process.returncode, summary["status"], summary["exit_code"]) == (code, "stopped", code)
    verdicts = real.verdicts(summary["run_id"])
    assert len(verdicts) == 9 and verdicts["wait"] == "pending"
    for name, verdict in verdicts.items():
        assert verdict == {1: "pending", 4: "migrated"}[json.loads(real.files(name)["metadata.json"])["g"]]
    assert (real.temporaries(), any(map(is_alive, workers))) == ([], False)


def test_workers_end_with_a_killed_parent_and_the_lock_is_free(real, stuck):
    process, migrations = stuck
    workers = children_of(process.pid)
    assert int((migrations / "waiting").read_text()) in workers
    process.kill()
    wait_until(lambda: not any(map(is_alive, workers)), "the workers are gone")
    (migrations / "go").touch()
    assert real.upgrade(to=4, migrations=migrations).exit_code == 0
    assert [real.rows("runs", run)[0].status for run in real.run_ids()] == ["interrupted", "finished"]


def kill_soon(process, started, random):
    wait_until(lambda: started() or process.poll() is not None, "the run writes")
    time.sleep(random.uniform(0, 0.05))
    process.kill()
    process.communicate()


def journal_grows(catalogue):
    before = catalogue.journal_bytes()
    return lambda: catalogue.journal_bytes() > before


@pytest.mark.slow
def test_killing_the_parent_at_random_moments(large):
    original, random = large.contents(), Random(1)
    for _ in range(3):
        kill_soon(large.start("upgrade", "--to", 3), journal_grows(large), random)
    assert large.upgrade().exit_code == 0
    assert (large.preflight(deep=True).counts, large.temporaries()) == ({"current": PACKAGES}, [])
    assert "interrupted" in {large.rows("runs", run)[0].status for run in large.run_ids()}
    assert len(applied_losses(large)) == len(set(applied_losses(large))) == 2 * PACKAGES
    first = levelshift.history(large.root)[0].run_id
    for _ in range(2):
        kill_soon(large.start("rollback", "--since", first), journal_grows(large), random)
    assert large.rollback(since=first).exit_code == 0
    assert (large.contents(), large.temporaries()) == (original, [])


@pytest.mark.slow
def test_killing_workers_at_random_moments(large):
    original, random, kills = large.contents(), Random(2), 0
    process = large.start("upgrade", "--to", 3, "--workers", 2, "--json")
    for _ in range(4):
        grown = journal_grows(large)
        wait_until(lambda: grown() or process.poll() is not None, "the run writes")  # noqa: B023
        time.sleep(random.uniform(0, 0.02))
        with suppress(IndexError, ProcessLookupError):
            os.kill(random.choice(children_of(process.pid)), signal.SIGKILL)
            kills += 1
    summary = json.loads(process.communicate()[0])
    verdicts = large.verdicts(summary["run_id"])
    # A package whose lone retry was killed too is failed, and must be as it was.
    failed = [name for name, verdict in verdicts.items() if verdict != "migrated"]
    assert kills and len(verdicts) == PACKAGES and len(failed) < kills
    assert {verdicts[name] for name in failed} <= {"worker_died", "partly_written"}
    assert large.temporaries() == []
    large.upgrade()
    assert len(applied_losses(large)) == len(set(applied_losses(large))) == 2 * PACKAGES
    assert large.rollback(since=summary["run_id"]).exit_code == 0
    assert large.contents() == original


def test_a_real_write_error_stops_the_run(real):
    real.add("a.zip", level_files() | {"audio.ogg": Random(0).randbytes(300_000)})
    before = real.state()
    done = subprocess.run(
        real.command("upgrade", "--to", 3, "--json"),
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000)),
    )
    assert (done.returncode, real.verdicts(json.loads(done.stdout)["run_id"])) == (1, {"a.zip": "disk_full"})
    assert real.state() == before


def test_nothing_in_a_catalogue_is_run_as_code(real):
    trap = b"raise SystemExit('loaded from the catalogue')"
    real.add("a")
    real.add(
        ".", {"msgspec.py": trap, "signal.py": trap, "levelshift/__init__.py": trap, "v4/__init__.py": trap}
    )
    done = command_line("upgrade", ".", "--to", 3, "--reports", real.reports, "--json", cwd=real.root)
    assert json.loads(done.stdout)["counts"] == {"migrated": 1}


def test_under_nohup_a_hangup_changes_nothing(real):
    migrations = obedient_migrations(real.base)
    real.add("wait", titled("wait"))
    command = real.command("upgrade", "--to", 4, "--migrations", migrations)
    process = subprocess.Popen(["nohup", *command], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    wait_until((migrations / "waiting").exists, "a worker waits")
    process.send_signal(signal.SIGHUP)
    (migrations / "go").touch()
    assert process.wait() == 0


def test_a_worker_that_cannot_run_any_code_still_ends_with_its_driver(real, stuck):
    process, migrations = stuck
    worker = int((migrations / "waiting").read_text())
    os.kill(worker, signal.SIGSTOP)
    process.kill()
    wait_until(lambda: not is_alive(worker), "the worker is gone")


def test_the_budget_is_checked_at_each_timeout(real):
    for number in range(96):
        real.add(str(number), titled("wait"))
    migrations = obedient_migrations(real.base)
    summary = real.upgrade(to=4, migrations=migrations, timeout=0.5, workers=1, max_failures=0)
    assert (summary.exit_code, summary.packages, summary.counts["failed"] <= 2) == (1, 96, True)


def test_a_worker_that_is_frozen_between_batches_is_timed_out(real):
    """The next batch is more than its socket holds, so even sending must have a deadline."""
    job = RunSetup(root=str(real.root), build=build_of(target().registry))
    earlier = set(children_of(os.getpid()))
    supervisor = Supervisor(job, timeout=0.3, memory=4 << 30)
    try:
        supervisor.check()
        (worker,) = set(children_of(os.getpid())) - earlier
        os.kill(worker, signal.SIGSTOP)
        with pytest.raises(FailedError, match="took longer than"):
            supervisor.run(len, Batch(1, ("x" * 10_000_000,)))
        assert not is_alive(worker)
    finally:
        supervisor.close()


@pytest.mark.parametrize("redirection", ["2>&-", ">&-", "<&- >&- 2>&-", "| true"])
def test_a_closed_stream_costs_only_its_output(real, redirection):
    real.add("a", titled("prints"))
    command = shlex.join(
        map(str, real.command("upgrade", "--to", 4, "--migrations", obedient_migrations(real.base)))
    )
    done = subprocess.run(["bash", "-o", "pipefail", "-c", f"{command} {redirection}"], capture_output=True)
    assert (done.returncode, real.verdicts(real.run_ids()[0])) == (0, {"a": "migrated"})
    assert (real.root / ".levelshift/lock").read_bytes() == b""


def test_the_drivers_memory_does_not_follow_what_packages_hold(real):
    name = [0, {"v": "a" * 1023 + "😀"}]
    upload = packed(".zip", level_files() | {"metadata.json": metadata_with(authors=[{"name": name}] * 64)})
    for number in range(1200):  # 320 MB of names
        real.add(f"{number}.zip", upload)
    measure = (
        "import os, subprocess, sys; print(os.wait4(subprocess.Popen(sys.argv[1:]).pid, 0)[2].ru_maxrss)"
    )
    done = subprocess.run([sys.executable, "-c", measure, *real.command("preflight")], capture_output=True)
    assert b"1,200 packages, by metadata: 1,200 migrate" in done.stdout
    assert int(done.stdout.split()[-1]) * 1024 < 250e6
