"""Following the guide: running its commands as written, and comparing what they print with the page."""

import re
import shutil
import subprocess
import sys

from msgspec import Struct
from msgspec.structs import replace

from tests.support.catalogue import ENVIRONMENT, REPOSITORY

_RUN_ID = r"\d{8}T\d{12}Z-\w{4}"
_VARYING = r"\d{4}-\d\d-\d\d(?: \d\d:\d\d)?|\d+\.\d (?:s|kB|MB)\b|just now"
"""Times and sizes, which differ from one run to the next."""

# The DuckDB command is no dependency of ours. Where it is missing, this stands in, with the same engine.
_DUCKDB = """
import csv, pathlib, sys
import duckdb

for flag, sql in zip(sys.argv, sys.argv[1:]):
    if flag == "-c":
        result = duckdb.execute(pathlib.Path(sql[6:]).read_text() if sql.startswith(".read ") else sql)
csv.writer(sys.stdout).writerows([[column[0] for column in result.description], *result.fetchall()])
"""


class Example(Struct, frozen=True):
    """One command of the page, with what the page says that it prints and exits with."""

    is_for_root: bool
    command: str
    output: str
    exit_code: int = 0


def examples_by_heading(page="guide.md"):
    """The page's examples, under the headings that have any."""
    sections = {}
    for title, block in re.findall(
        r"^##+ ([^\n]*)|^```console\n(.*?)^```", (REPOSITORY / "docs" / page).read_text(), re.S | re.M
    ):
        if title:
            heading = title
        for prompt, command, output in re.findall(
            r"^([$#]) ((?:.*\\\n)*.*)\n((?:(?![$#] ).*\n)*)", block, re.M
        ):
            examples = sections.setdefault(heading, [])
            if command == "echo $?":
                examples[-1] = replace(examples[-1], exit_code=int(output))
            else:
                examples.append(Example(prompt == "#", command, output))
    return sections


class Reader:
    """Follows the page a section at a time. `places` maps the page's folders to the test's."""

    def __init__(self, places, home):
        self.unread = examples_by_heading()
        self._places = places
        self._home = self._folder = home
        self._run_ids = {}
        """For each run id on the page, the id that the same run got here."""
        self._environment = ENVIRONMENT | {"PATH": f"{ENVIRONMENT['PATH']}:{home}/bin"}
        if not shutil.which("duckdb", path=ENVIRONMENT["PATH"]):
            (home / "bin").mkdir()
            (home / "bin/duckdb").write_text(f"#!{sys.executable}{_DUCKDB}")
            (home / "bin/duckdb").chmod(0o755)

    def follows(self, *headings):
        for heading in headings:
            for example in self.unread.pop(heading):
                self.runs(example)

    def runs(self, example):
        if example.command == "su - levelshift":
            self._folder = self._home
        # Of root's commands, only these can be kept inside the test's folder.
        if example.is_for_root and not example.command.startswith(("sed ", "levelshift ", "mkdir ")):
            return
        command = re.sub(_RUN_ID, lambda match: self._run_ids[match[0]], example.command)
        command = move_paths(command, self._places)
        done = subprocess.run(
            command, shell=True, cwd=self._folder, env=self._environment, capture_output=True, text=True
        )
        assert done.returncode == example.exit_code, command + "\n" + done.stdout + done.stderr
        if folder := re.search(r"\bcd (\S+)$", command):
            self._folder = folder[1]
        self._compare(move_paths(example.output, self._places), done.stdout)

    def _compare(self, pasted, printed):
        match = re.fullmatch("".join(map(_pattern_of, pasted.splitlines())), printed)
        assert match, f"The guide shows:\n{pasted}\nThe command printed:\n{printed}"
        for on_the_page, here in zip(re.findall(_RUN_ID, pasted), match.groups(), strict=True):
            assert self._run_ids.setdefault(on_the_page, here) == here, f"{on_the_page} stands for two runs"


def move_paths(text, places):
    return re.sub("|".join(places), lambda match: str(places[match[0]]), text)


def _pattern_of(line):
    """`…` on a line of its own stands for any lines, and within a line for any part of it."""
    if line.strip() == "…":
        return r"(?:.*\n)*?"
    pattern = ""
    for piece in re.split(f"(…|{_RUN_ID}|{_VARYING})", line):
        if re.fullmatch(_RUN_ID, piece):
            pattern += f"({_RUN_ID})"
        elif re.fullmatch(f"…|{_VARYING}", piece):
            pattern += ".+"
        else:
            pattern += re.escape(piece)
    return pattern + r"\n"
