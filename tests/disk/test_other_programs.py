"""Uploaders and file servers that use the catalogue during a run."""

import fcntl
import os
import shutil
import signal
import subprocess
import sys
import threading

import pytest

import levelshift
from levelshift.state.lock import CatalogueLock
from tests.support.files import level_files

LEASE_HOLDER = """
import fcntl, os, signal, sys
fd = os.open(sys.argv[1], os.O_RDONLY)
signal.signal(signal.SIGIO, lambda *_: fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_UNLCK))
fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_WRLCK)
print(flush=True)
sys.stdin.read()
"""


@pytest.fixture
def upload(catalogue):
    """The shared lock, as an uploader holds it."""
    catalogue.add("a")
    catalogue.upgrade(to=2)
    with open(catalogue.root / ".levelshift/lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        yield lock


COMMANDS = {
    "upgrade": lambda catalogue, **wait: catalogue.upgrade(**wait).counts,
    "rollback": lambda catalogue, **wait: catalogue.rollback(run=catalogue.run_ids()[0], **wait).counts,
    "prune": lambda catalogue, **wait: levelshift.prune(catalogue.root, undo_older_than=0, **wait).undo,
}


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_waits_for_an_upload_but_only_as_long_as_it_is_told(catalogue, upload, command):
    for wait in ({}, {"wait": 0.05}):
        with pytest.raises(levelshift.BusyError):
            COMMANDS[command](catalogue, **wait)
    threading.Timer(0.2, upload.close).start()
    assert len(COMMANDS[command](catalogue, wait=60)) == 1


def test_a_signal_ends_the_wait(catalogue, upload):
    threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(levelshift.StoppedError) as stopped:
        catalogue.upgrade(wait=86_400)
    assert stopped.value.exit_code == 130


def test_an_uploaders_lock_is_not_blamed_on_a_run_that_died(catalogue, upload):
    (catalogue.root / ".levelshift/holder").write_text("run 1 (pid 1 on a host)")
    with pytest.raises(levelshift.BusyError, match="held by another program"):
        catalogue.upgrade()


def test_a_run_that_waited_looks_again_whose_tree_it_is(catalogue, monkeypatch):
    other, tree = catalogue.beside("other"), catalogue.beside("tree")
    catalogue.add("a")
    other.add("b")

    def after_the_other_run(*arguments):
        monkeypatch.setattr("levelshift.run.driver.CatalogueLock", CatalogueLock)
        other.upgrade(into=tree.root)
        return CatalogueLock(*arguments)

    monkeypatch.setattr("levelshift.run.driver.CatalogueLock", after_the_other_run)
    with pytest.raises(levelshift.UsageError, match="was built from"):
        catalogue.upgrade(into=tree.root, wait=60, max_removals=1)
    assert list(tree.contents()) == ["b"]


@pytest.mark.parametrize(
    ("package", "file", "into"),
    [("a", "a/metadata.json", None), ("a.zip", "a.zip", None), ("a", "a/audio.ogg", "tree")],
)
def test_a_file_under_a_lease_is_read_once_its_holder_lets_go(catalogue, package, file, into):
    catalogue.add(package)
    command = [sys.executable, "-c", LEASE_HOLDER, catalogue.root / file]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline()
        assert catalogue.upgrade(into=into and catalogue.base / into).counts == {"migrated": 1}


@pytest.mark.parametrize("options", [{}, {"deep_changed": True}, {"into": "tree"}], ids=str)
@pytest.mark.parametrize("file", ["a.zip", "a/metadata.json", "a/audio.ogg"])
def test_an_upload_that_is_still_being_written_is_not_damaged(catalogue, monkeypatch, file, options):
    monkeypatch.chdir(catalogue.base)
    catalogue.add("steady")
    if file == "a/audio.ogg":  # the level is still to come
        catalogue.add("a/metadata.json", level_files()["metadata.json"])
    with catalogue.add(file, b"half").open("ab"):
        summary = catalogue.upgrade(**options)
    assert (summary.exit_code, summary.counts) == (0, {"migrated": 1, "changed": 1})
    assert catalogue.upgrade(**options).counts == {"current": 1, "damaged": 1}


@pytest.mark.parametrize(("meanwhile", "outcome"), [("the upload ends", "changed"), ("a backup", "damaged")])
def test_only_an_upload_makes_a_damaged_package_changed(catalogue, monkeypatch, meanwhile, outcome):
    path = catalogue.add("a.zip", b"half")

    def after_the_verdict(*_):
        if meanwhile == "a backup":
            os.link(path, catalogue.base / "backup")
        else:
            catalogue.add("a.zip")

    monkeypatch.setattr("levelshift.stages.preflight.file_in_upload", after_the_verdict)
    assert catalogue.upgrade().counts == {outcome: 1}


def test_a_run_that_waited_does_not_go_on_in_a_catalogue_that_was_put_in_its_place(catalogue, upload):
    def replace_the_catalogue():
        old = catalogue.root.rename(catalogue.base / "old")
        shutil.copytree(old, catalogue.root)
        upload.close()

    threading.Timer(0.5, replace_the_catalogue).start()
    with pytest.raises(levelshift.BusyError, match="was replaced"):
        catalogue.upgrade(wait=60)
