"""A real `dask scheduler` and two `dask worker` processes, on loopback."""

import json
import os
import platform
import re
import shutil
import signal
import socket
import subprocess
import sys

import pytest
from distributed import Client
from msgspec.structs import replace

import levelshift
from levelshift.workers import cluster as cluster_module
from levelshift.workers import pool as mapping
from tests.support.catalogue import BIN, wait_until
from tests.support.files import CONTAINERS
from tests.support.steps import obedient_migrations, titled

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
# Dask otherwise tries for 30 s to fetch a result from a worker that was killed.
IMPATIENT = os.environ | {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "3s"}

pytestmark = pytest.mark.slow


class Cluster:
    def __init__(self, folder):
        self.processes, self.workers, self._folder = [], [], folder
        file = folder / "scheduler.json"
        self._start("scheduler", "--port", "0", "--scheduler-file", file)
        wait_until(lambda: file.exists() and file.read_text().endswith("}"), "the scheduler listens")
        self.address = json.loads(file.read_text())["address"]

    def staff(self):
        self.workers = [worker for worker in self.workers if worker.poll() is None]
        while len(self.workers) < 2:
            self.workers.append(self._start("worker", self.address, "--nthreads", "1", "--no-nanny"))
        with Client(self.address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=90)

    def dismiss_workers(self):
        for worker in self.workers:
            worker.kill()
            worker.wait()
        with Client(self.address, set_as_default=False) as client:
            wait_until(lambda: not client.nthreads(), "the scheduler has noticed")

    def stop(self):
        for process in self.processes:
            process.kill()
            process.wait()

    def _start(self, *arguments):
        with open(self._folder / "log", "ab") as log:
            self.processes.append(
                subprocess.Popen(
                    [BIN / "dask", *arguments, *LOOPBACK], stderr=log, cwd=self._folder, env=IMPATIENT
                )
            )
        return self.processes[-1]


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("dask"))
    yield cluster
    cluster.stop()


@pytest.fixture
def cluster(running):
    running.staff()
    return running


def parent_of(pid):
    with open(f"/proc/{pid}/stat") as status:
        return int(status.read().rpartition(")")[2].split()[1])


def start_and_wait(real, cluster):
    """An upgrade on the cluster, once one of its workers waits in a step."""
    migrations = obedient_migrations(real.base)
    real.add("wait", titled("wait"))
    for number in range(40):
        real.add(f"{number}{CONTAINERS[number % 4]}", titled("fine"))
    original = real.contents()
    driver = real.start(
        "upgrade", "--to", 4, "--migrations", migrations, "--scheduler", cluster.address, "--json"
    )
    wait_until((migrations / "waiting").exists, "a worker waits")
    wait_until(real.journal_bytes, "the other commits")
    return driver, migrations, original


def test_the_result_is_the_same_as_on_one_machine(real, cluster, tmp_path):
    levelshift.write_sample(real.root, packages=80)
    local = shutil.copytree(real.root, tmp_path / "local")
    expected = levelshift.upgrade(local, to=3, reports=tmp_path / "local-reports")
    assert real.preflight(scheduler=cluster.address).packages == 80
    summary = real.upgrade(scheduler=cluster.address)
    assert (summary.counts, summary.domains, summary.losses) == (
        expected.counts,
        expected.domains,
        expected.losses,
    )
    assert subprocess.run(["diff", "-r", "-x", ".levelshift", local, real.root]).returncode == 0
    assert [run.run_id for run in levelshift.history(real.root)] == [summary.run_id]
    assert real.rollback(run=summary.run_id, scheduler=cluster.address).counts == {
        "restored": summary.counts["migrated"]
    }


def test_a_worker_that_is_killed_in_mid_run_loses_nothing(real, cluster):
    driver, migrations, original = start_and_wait(real, cluster)
    (victim,) = (
        worker for worker in cluster.workers if worker.pid == parent_of((migrations / "waiting").read_text())
    )
    victim.kill()
    victim.wait()
    (migrations / "go").touch()
    summary = json.loads(driver.communicate()[0])
    assert (driver.returncode, summary["counts"], len(real.packages(summary["run_id"]))) == (
        0,
        {"migrated": 41},
        41,
    )
    assert [loss.applied for loss in real.rows("losses", summary["run_id"])] == [True] * 41
    assert real.temporaries() == []
    assert real.rollback(run=summary["run_id"]).counts == {"restored": 41}
    assert real.contents() == original


def test_workers_that_outlive_their_driver_cannot_commit_after_a_rollback(real, cluster):
    driver, migrations, original = start_and_wait(real, cluster)
    driver.kill()
    driver.communicate()
    assert real.rollback(run=levelshift.history(real.root)[0].run_id).exit_code == 0
    (migrations / "go").touch()
    with Client(cluster.address, set_as_default=False) as client:
        busy = lambda dask_worker: len(dask_worker.active_threads)  # noqa: E731
        wait_until(lambda: not any(client.run(busy).values()), "the orphaned batch ends")
    assert (real.contents(), real.temporaries()) == (original, [])


@pytest.mark.parametrize("dry_run", [False, True])
@pytest.mark.parametrize("differs", ["catalogue", "registry", "version", "python"])
def test_workers_are_checked_before_any_work(real, cluster, monkeypatch, tmp_path, differs, dry_run):
    """On one machine, the workers are made to differ by telling them something else."""
    real.add("a")
    copy, before = shutil.copytree(real.root, tmp_path / "copy"), real.state()
    told = {"catalogue": {"root": str(copy)}, "registry": {"migrations": str(obedient_migrations(tmp_path))}}
    pool = cluster_module.ClusterPool
    monkeypatch.setattr(
        cluster_module, "ClusterPool", lambda job, *rest: pool(replace(job, **told.get(differs, {})), *rest)
    )
    if differs == "python":
        # The workers are sent the function by name, so they answer with their own version.
        monkeypatch.setattr(platform, "_sys_version", lambda: ("CPython", "3.99.0"))
    if differs == "version":
        monkeypatch.setattr(cluster_module, "__version__", "9.9.9")
    summary = real.upgrade(scheduler=cluster.address, dry_run=dry_run)
    assert (summary.exit_code, summary.packages, real.state()) == (1, 0, before)
    words = {
        "catalogue": "does not see the driver's catalogue",
        "registry": "and migrations",
        "version": "9.9.9",
        "python": "has Python {}.{}.{}, but the driver has Python 3.99.0".format(*sys.version_info),
    }
    assert "Dask worker tcp://127.0.0.1" in summary.error and words[differs] in summary.error


def test_losing_the_scheduler_stops_the_run_with_a_true_report(real, tmp_path):
    own = Cluster(tmp_path)
    try:
        own.staff()
        driver, _, original = start_and_wait(real, own)
        own.processes[0].kill()
        output, errors = driver.communicate()
    finally:
        own.stop()
    verdicts, now = real.verdicts(json.loads(output)["run_id"]), real.contents()
    assert driver.returncode == 1
    assert re.search(r"^levelshift: lost .*Dask .*127\.0\.0\.1", errors, re.M), errors
    assert verdicts == {name: "pending" if now[name] == original[name] else "migrated" for name in original}


def test_without_the_extra_the_message_says_what_to_install(real, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(levelshift.UsageError, match=r"\[dask\]"):
        real.preflight(scheduler="tcp://127.0.0.1:1")


@pytest.mark.parametrize("frozen", ["scheduler", "worker", "scheduler, then a signal"])
def test_a_frozen_cluster_does_not_hang_the_run(real, cluster, monkeypatch, frozen):
    monkeypatch.setattr(cluster_module, "_LEAST_SILENCE_SECONDS", 2)
    monkeypatch.setattr(cluster_module, "_LEAST_WORKER_SILENCE_SECONDS", 2)
    monkeypatch.setattr(cluster_module, "_CLOSE_SECONDS", 0.2)
    monkeypatch.setattr(mapping, "_GRACE_SECONDS", 0.2)
    for number in range(40):
        real.add(str(number))
    original = real.contents()
    victims = cluster.workers if frozen == "worker" else cluster.processes[:1]

    def freeze(progress):
        if progress.stage == "upgrade" and progress.done:
            for victim in victims:
                victim.send_signal(signal.SIGSTOP)
            if "signal" in frozen:
                signal.raise_signal(signal.SIGTERM)

    try:
        summary = real.upgrade(
            scheduler=cluster.address, timeout=300 if "signal" in frozen else 2, progress=freeze
        )
    finally:
        for victim in victims:
            victim.send_signal(signal.SIGCONT)
        cluster.dismiss_workers()  # Dask's own may give up on a scheduler that was silent
    assert summary.exit_code == (143 if "signal" in frozen else 1)
    assert "signal" in frozen or re.search("(does|has) not answer", summary.error)
    now = real.contents()
    assert real.verdicts(summary) == {
        name: "pending" if now[name] == original[name] else "migrated" for name in now
    }


def test_into_is_the_same_as_on_one_machine(real, cluster):
    for number in range(12):
        real.add(f"{number}{CONTAINERS[number % len(CONTAINERS)]}")
    remote = real.beside("remote")
    local = real.beside("local")
    night = {"into": remote.root, "deep_changed": True, "scheduler": cluster.address}
    assert real.upgrade(**night).counts == real.upgrade(into=local.root).counts == {"migrated": 12}
    assert remote.tree() == local.tree()
    assert real.upgrade(**night).counts == {"current": 12}


def test_an_address_that_accepts_and_stays_silent(real, monkeypatch):
    monkeypatch.setattr(cluster_module, "_CONNECT_SECONDS", 0.3)
    monkeypatch.setattr(cluster_module, "_LEAST_SILENCE_SECONDS", 0.3)
    monkeypatch.setattr(cluster_module, "_CLOSE_SECONDS", 0.2)
    real.add("a")
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(levelshift.RunError, match="answer"):
        real.upgrade(scheduler=f"tcp://127.0.0.1:{silent.getsockname()[1]}")
