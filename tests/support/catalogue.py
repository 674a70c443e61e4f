import os
import re
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pyarrow.parquet as pq

import levelshift
from tests.support.files import CONTAINERS, level_files, packed, unpacked

REPOSITORY = Path(__file__).parent.parent.parent
BIN = Path(sys.executable).parent
ENVIRONMENT = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"}


class Catalogue:
    def __init__(self, base):
        self.base, self.root, self.reports = base, base / "catalogue", base / "reports"
        self.root.mkdir(exist_ok=True)

    def add(self, name, files=None):
        """A folder; an archive, by its extension; or, given bytes, that file."""
        path, files = self.root / name, level_files() if files is None else files
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(files, bytes):
            path.write_bytes(files)
        elif name.endswith(tuple(CONTAINERS[1:])):
            path.write_bytes(packed(name, files))
        else:
            for file, content in files.items():
                (path / file).parent.mkdir(parents=True, exist_ok=True)
                (path / file).write_bytes(content)
        return path

    def files(self, name):
        return unpacked(self.root / name)

    def preflight(self, **options):
        return levelshift.preflight(self.root, reports=self.reports, **options)

    def upgrade(self, to=3, **options):
        return levelshift.upgrade(self.root, to=to, reports=self.reports, **options)

    def rollback(self, **options):
        return levelshift.rollback(self.root, reports=self.reports, **options)

    def beside(self, name="new"):
        """Another tree, for `--into`, that shares this one's reports."""
        other = Catalogue(self.base)
        other.root = self.base / name
        return other

    def tree(self):
        """Every file's bytes and every link's text, by relative path."""
        return {
            str(path.relative_to(self.root)): path.readlink() if path.is_symlink() else path.read_bytes()
            for path in self.paths()
            if path.is_symlink() or path.is_file()
        }

    def rows(self, table, run):
        run_id = run if isinstance(run, str) else run.run_id
        file = pq.ParquetFile(self.reports / table / f"{run_id}.parquet")
        return [SimpleNamespace(**row) for row in file.read(use_threads=False).to_pylist()]

    def current(self, table="packages"):
        """The rows of all catalogues that share the reports."""
        files = map(pq.ParquetFile, self.reports.glob(f"current/{table}/*"))
        return [SimpleNamespace(**row) for file in files for row in file.read(use_threads=False).to_pylist()]

    def standing(self):
        """By path, the rows of `current/packages` that are this catalogue's."""
        rows = [row for row in self.current() if row.catalogue == str(self.root)]
        assert len({row.path for row in rows}) == len(rows), "each package has exactly one row"
        outcomes = {row.path for row in self.current("outcomes") if row.catalogue == str(self.root)}
        assert outcomes == {row.path for row in rows}
        return {row.path: row for row in rows}

    def open_problems(self):
        return {path: row.reason for path, row in self.standing().items() if row.problem_since}

    def packages(self, run):
        rows = self.rows("packages", run)
        assert len({row.path for row in rows}) == len(rows), "each package has exactly one row"
        assert {row.path for row in self.rows("outcomes", run)} == {row.path for row in rows}
        return {row.path: row for row in rows}

    def verdicts(self, run):
        return {path: row.reason or row.outcome for path, row in self.packages(run).items()}

    def only_row(self, run):
        (row,) = self.packages(run).values()
        return row

    def run_ids(self):
        return sorted(path.stem for path in (self.reports / "runs").glob("*.parquet"))

    def paths(self):
        return sorted(p for p in self.root.rglob("*") if ".levelshift" not in p.relative_to(self.root).parts)

    def state(self):
        """Everything that a write would disturb."""
        return {
            path: (status.st_ino, status.st_mtime_ns, path.read_bytes() if path.is_file() else None)
            for path in self.paths()
            for status in [path.lstat()]
        }

    def contents(self):
        return {path.name: unpacked(path) for path in self.root.iterdir() if not path.name.startswith(".")}

    def temporaries(self):
        return [*self.base.rglob("*.tmp"), *self.base.rglob(".lvs-*.old")]

    def kept(self):
        """The content of each file in `kept/`."""
        files = (path for path in self.root.glob(".levelshift/kept/**/*") if not path.is_dir())
        return sorted(bytes(path.readlink()) if path.is_symlink() else path.read_bytes() for path in files)

    def command(self, name, *arguments):
        return [BIN / "levelshift", name, self.root, "--reports", self.reports, *map(str, arguments)]

    def start(self, name, *arguments):
        return subprocess.Popen(
            self.command(name, *arguments), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )

    def journal_bytes(self):
        with suppress(FileNotFoundError):  # a recovery is discarding a folder
            return sum(path.stat().st_size for path in self.root.glob(".levelshift/runs/*/*.journal"))
        return 0


def command_line(*arguments, cwd=None):
    return subprocess.run([BIN / "levelshift", *map(str, arguments)], capture_output=True, text=True, cwd=cwd)


def shell(script, cwd, environment=ENVIRONMENT):
    done = subprocess.run(["sh", "-ec", script], capture_output=True, text=True, cwd=cwd, env=environment)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (REPOSITORY / page).read_text(), re.S | re.M)


def wait_until(condition, what):
    """The deadline only keeps a broken test from hanging."""
    deadline = time.monotonic() + 90
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.005)
    return value


def children_of(pid):
    found = []
    for status in Path("/proc").glob("[0-9]*/stat"):
        try:
            state, parent = status.read_text().rpartition(")")[2].split()[:2]
        except (OSError, ValueError):
            continue
        if int(parent) == pid and state != "Z":
            found.append(int(status.parent.name))
    return found


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False
