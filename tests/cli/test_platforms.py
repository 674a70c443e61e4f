"""Other systems, and other builds of Python."""

import subprocess
import sys

import pytest

# Click is imported first, since on Windows it loads modules that Linux lacks.
ELSEWHERE = """
import click, os, sys
sys.platform = {!r}
sys.modules.update(fcntl=None, resource=None, pwd=None, grp=None)
del os.sched_getaffinity
"""


def python(script, *arguments):
    return subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)


@pytest.mark.parametrize(("platform", "command"), [("darwin", "--version"), ("win32", "check upload.zip")])
def test_elsewhere_than_linux_the_command_says_what_it_needs(platform, command):
    done = python(ELSEWHERE.format(platform) + "from levelshift.cli import main; main()", *command.split())
    (line,) = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (1, "")
    assert line.startswith(f"levelshift: this needs Linux, and the system is {platform}")


def test_elsewhere_than_linux_the_api_raises_its_own_error():
    script = """
import levelshift
try:
    levelshift.preflight("catalogue")
except levelshift.LevelshiftError as error:
    print(error)
"""
    assert "needs Linux" in python(ELSEWHERE.format("darwin") + script).stdout


def test_sqlite3_is_loaded_before_pyarrow_as_condas_python_needs():
    loaded = python("import sys, levelshift.report.schemas; print(*sys.modules)").stdout.split()
    assert loaded.index("_sqlite3") < loaded.index("pyarrow.lib")


def test_the_package_can_be_imported_where_sqlite3_cannot():
    assert python("import sys; sys.modules['sqlite3'] = None; import levelshift").returncode == 0
