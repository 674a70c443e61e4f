"""The exit code stays true when the machine misbehaves."""

import errno
import os
import shutil
import subprocess
import tempfile
import threading

import pytest

import levelshift
from levelshift.destinations import lots
from levelshift.disk import spool
from levelshift.workers import supervisor
from tests.support.catalogue import Catalogue
from tests.support.users import needs_root


def fill(catalogue, count=30):
    for number in range(count):
        catalogue.add(str(number))


def once_writing_has_begun(action):
    pending = [action]

    def progress(event):
        if event.stage == "upgrade" and event.done and pending:
            pending.pop()()

    return progress


@pytest.mark.parametrize("into", [True, False])
def test_a_catalogue_that_is_unmounted_during_the_run_is_exit_1(catalogue, share, into):
    mounted = Catalogue(share.path)
    mounted.reports = catalogue.reports
    fill(mounted)
    tree = catalogue.beside().root if into else None
    try:
        summary = mounted.upgrade(into=tree, progress=once_writing_has_begun(share.unmount))
    finally:
        left = list(share.path.iterdir())
        share.mount()
    assert (summary.exit_code, "went away" in summary.error, left) == (1, True, [])
    assert levelshift.catalogue_target(tree or mounted.root) is None
    assert mounted.upgrade(into=tree).exit_code == 0


@pytest.mark.parametrize("into", [True, False])
def test_so_is_one_of_which_a_large_part_goes_away(catalogue, into):
    catalogue.add("steady")
    for number in range(60):
        catalogue.add(f"volume/{number}")
    tree = catalogue.beside().root if into else None
    go_away = once_writing_has_begun(lambda: shutil.rmtree(catalogue.root / "volume"))
    summary = catalogue.upgrade(into=tree, progress=go_away)
    assert (summary.exit_code, "went away" in summary.error) == (1, True)
    assert levelshift.catalogue_target(tree or catalogue.root) is None


def refuse_threads(*_):
    raise RuntimeError("can't start new thread")


@pytest.mark.parametrize("into", [True, False])
def test_a_worker_that_can_start_no_thread_writes_each_lot_once(catalogue, monkeypatch, into):
    fill(catalogue)
    monkeypatch.setattr(lots, "_PACKAGES_PER_LOT", 2)
    monkeypatch.setattr(threading.Thread, "start", refuse_threads)
    assert catalogue.upgrade(into=catalogue.beside().root if into else None).counts == {"migrated": 30}


def test_a_run_goes_on_with_the_workers_that_it_can_start(real, monkeypatch):
    fill(real)
    launches = [supervisor.launch]

    def only_one():
        if not launches:
            raise BlockingIOError(errno.EAGAIN, os.strerror(errno.EAGAIN))
        return launches.pop()()

    monkeypatch.setattr(supervisor, "launch", only_one)
    assert real.upgrade(workers=3).counts == {"migrated": 30}


@needs_root
@pytest.mark.parametrize("tasks", [1, 2, 3, 4, 6])
def test_under_a_real_limit_on_tasks_a_run_finishes_or_names_the_limit(real, tasks):
    """The limit counts a user's tasks and spares root, so the run is another user with root's rights."""
    fill(real)
    user = 61_000 + tasks
    capabilities = "+dac_override,+chown,+fowner"
    as_user = ["setpriv", f"--reuid={user}", f"--inh-caps={capabilities}", f"--ambient-caps={capabilities}"]
    for path in (real.base, real.root, *real.paths()):
        os.chown(path, user, 0)
    command = [*as_user, "prlimit", f"--nproc={tasks}", *real.command("upgrade", "--to", 3, "--workers", 2)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode or tasks == 1:
        (line,) = done.stderr.splitlines()
        assert (done.returncode, tasks < 6) == (1, True)
        assert line.endswith(f"the limit of {tasks} tasks is reached; raise ulimit -u")
    else:
        assert real.preflight(check=True).exit_code == 0


def test_a_full_folder_for_temporary_files_is_named(catalogue, monkeypatch):
    fill(catalogue)
    monkeypatch.setattr(spool, "_SPOOLED_BYTES", 1)
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda mode, **_: open("/dev/full", mode))  # noqa: SIM115
    summary = catalogue.upgrade()
    assert summary.exit_code == 1
    assert tempfile.gettempdir() in summary.error and "TMPDIR" in summary.error
