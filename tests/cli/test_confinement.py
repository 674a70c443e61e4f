"""`cat`, `diff` and `inspect` have the limits of `check`. These tests use real workers."""

import os
import subprocess
import sys
from functools import partial

import pytest

import levelshift
from levelshift.engine.printing import with_controls_escaped
from levelshift.run.options import Options
from levelshift.single.confinement import call_in_worker
from tests.support.catalogue import BIN, command_line
from tests.support.files import level_files, metadata_with
from tests.support.steps import obedient_migrations, titled

MIB = 1 << 20


@pytest.fixture
def small_workers(monkeypatch):
    monkeypatch.setattr("levelshift.workers.pool.memory_per_worker", lambda workers: 256 * MIB)


@pytest.mark.parametrize("command", ["cat", "diff", "inspect"])
def test_a_package_gets_only_a_workers_memory(real, small_workers, command):
    path = real.add("a")
    os.truncate(path / "level.json", 300 * MIB)
    arguments = {"cat": (path, "level"), "diff": (path, path), "inspect": (path,)}[command]
    with pytest.raises(levelshift.RunError, match="it takes more memory than a worker may use"):
        getattr(levelshift, command)(*arguments)


def test_an_answer_that_a_worker_cannot_send_is_an_error_and_no_crash(small_workers, capfd):
    with pytest.raises(levelshift.RunError, match="the answer takes more memory"):
        call_in_worker(partial(bytes, 129 * MIB), Options(), "cannot")
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(("command", "packages"), [("diff", 2), ("inspect", 1)])
def test_a_package_that_hangs_is_given_up(real, command, packages):
    paths = [real.add("a", titled("wait"))] * packages
    options = ["--migrations", obedient_migrations(real.base), "--to", 4, "--timeout", 0.3]
    done = command_line(command, *paths, *options)
    (line,) = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (1, "")
    assert line.endswith(f"{paths[0]}: it took longer than 0.3 s; see --timeout")


def test_cat_has_a_timeout_too(real):
    path = real.add("a.json", b"[%s0]" % (b"[0,]," * 1_000_000))
    with pytest.raises(levelshift.RunError, match="took longer than"):
        levelshift.cat(path, timeout=0.001)


def test_a_redirected_input_is_read_and_not_the_workers_own(real):
    with real.add("a.zip").open("rb") as upload:
        done = subprocess.run([BIN / "levelshift", "diff", "/dev/stdin", real.add("b")], stdin=upload)
    assert done.returncode == 0


def test_metadata_past_its_limit_can_only_be_taken_out(catalogue):
    metadata = metadata_with(tags=["," * 1_000_000])
    path = catalogue.add("a", level_files() | {"metadata.json": metadata})
    with pytest.raises(levelshift.RunError, match="more than 1,000,000 commas; --raw"):
        levelshift.cat(path)
    assert levelshift.cat(path, raw=True) == metadata


def test_controls_are_escaped_without_a_call_for_each():
    calls = []
    text = "\x7fé\x9b\u202e".encode() * 1000
    sys.setprofile(lambda *event: calls.append(event))
    escaped = with_controls_escaped(text)
    sys.setprofile(None)
    assert escaped == r"\u007fé\u009b\u202e".encode() * 1000
    assert len(calls) < 100


@pytest.mark.parametrize("size", [300 * MIB, 140 * MIB], ids=["to read it", "to check it"])
def test_a_lack_of_memory_is_not_the_authors_fault_and_is_not_remembered(real, monkeypatch, size):
    level = real.add("a") / "level.json"
    level.write_bytes(level.read_bytes().ljust(size))
    night = {"into": real.beside().root, "deep_changed": True, "tolerate": ["known"]}
    with monkeypatch.context() as patch:
        patch.setattr("levelshift.workers.pool.memory_per_worker", lambda workers: 256 * MIB)
        (package,) = levelshift.check(level.parent).packages
        row = real.only_row(real.upgrade(**night))
    assert (package.verdict, row.outcome, row.reason) == ("unchecked", "failed", "out_of_memory")
    assert real.upgrade(**night).counts == {"migrated": 1}
