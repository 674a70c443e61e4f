import re
import shutil
import subprocess
import sys

import pytest

from tests.support.catalogue import BIN, ENVIRONMENT, REPOSITORY


@pytest.fixture
def installed(catalogue):
    """A copy of jobs/ and the runbook, with the paths that they assume moved into the test's folder."""
    jobs = shutil.copytree(REPOSITORY / "jobs", catalogue.base / "etc")
    shutil.copy(REPOSITORY / "docs/guide.md", jobs)
    shutil.copy(REPOSITORY / "docs/reference/jobs.md", jobs)
    places = {
        "/srv/workshop": catalogue.root,
        "/srv/trees": catalogue.base / "trees",
        "/srv/mirror": catalogue.base / "mirror",
        "/var/lib/levelshift": catalogue.base,
        "/etc/levelshift": jobs,
        "/opt/levelshift/bin": BIN,
    }
    for file in (path for path in jobs.rglob("*") if path.is_file()):
        text = file.read_text()
        for assumed, actual in places.items():
            text = text.replace(assumed, str(actual))
        file.write_text(text)
    return jobs


@pytest.fixture
def follow(catalogue, installed):
    """Runs a section of the runbook or of the page on scheduling, each command in a shell of its own."""
    text = (installed / "guide.md").read_text() + (installed / "jobs.md").read_text()
    sections = dict(re.findall(r"^#+ (.*?)\n(.*?)(?=^#|\Z)", text, re.S | re.M))
    # The DuckDB command is no dependency of ours. This one has the same engine.
    duckdb = catalogue.base / "bin/duckdb"
    duckdb.parent.mkdir()
    duckdb.write_text(
        f"#!{sys.executable}\nimport duckdb, sys\nprint(duckdb.execute(sys.stdin.read()).fetchall())\n"
    )
    duckdb.chmod(0o755)
    environment = ENVIRONMENT | {"PATH": f"{ENVIRONMENT['PATH']}:{duckdb.parent}"}

    def follow(heading, replacing=None, exit_codes=None):
        script = "".join(re.findall(r"^```sh\n(.*?)^```", sections[heading], re.S | re.M))
        for placeholder, value in (replacing or {}).items():
            script = script.replace(placeholder, str(value))
        done = [
            subprocess.run(command, shell=True, cwd=catalogue.base, env=environment, capture_output=True)
            for command in re.split(r"\n(?=\S)", script)
        ]
        output = b"".join(each.stdout + each.stderr for each in done).decode(errors="replace")
        assert script and [each.returncode for each in done] == (exit_codes or [0] * len(done)), output
        return output

    return follow
