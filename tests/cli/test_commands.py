import fcntl
import json
import os
import pty
import shlex
import struct
import subprocess
import sys
import termios
from contextlib import suppress

import pytest

import levelshift
from levelshift.cli import progress
from levelshift.cli.commands import group
from tests.engine.engine import REHEARSAL, future
from tests.support.catalogue import BIN, command_line
from tests.support.files import level_files, metadata_with, scaffold_files, vector

ESCAPES = "\x1b]0;owned\x07\x9b2J\r\u202e"


def test_version():
    assert (
        command_line("--version").stdout
        == f"levelshift {levelshift.__version__} (gv 1.3.0, sv 1.3.0, mg 3)\n"
    )


@pytest.mark.parametrize("name", ["", *group.commands])
def test_every_help_has_examples_that_parse(name):
    examples = command_line(*name.split(), "--help").stdout.partition("Examples:")[2].strip().splitlines()
    assert examples
    for _, command, *arguments in (shlex.split(line) for line in examples if "--config" not in line):
        group.commands[command].make_context(command, arguments)


@pytest.mark.parametrize(
    ("module", "absent"),
    [
        ("levelshift.cli", ["pyarrow", "msgspec", "tqdm"]),
        ("levelshift.run.upgrade", ["pyarrow", "click", "jinja2"]),
    ],
)
def test_help_and_workers_load_nothing_heavy(module, absent):
    loaded = subprocess.check_output(
        [sys.executable, "-c", f"import sys, {module}; print(*sys.modules)"], text=True
    )
    assert not set(absent) & set(loaded.split())


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("upgrade nowhere --to 3", "'nowhere' is not a folder"),
        ("upgrade catalogue", "add --to (1.0.0, "),
        ("upgrade catalogue --to 1.3", "1.0.0, 1.1.0, 1.2.0, 1.3.0"),
        ("upgrade catalogue --to 3 --dryrun", "--dry-run"),
        ("upgrade catalogue --to 3 --workers 0", "give 1 or more"),
        ("upgrade catalogue --to 3 --limit many", "levelshift upgrade --help"),
        ("upgrade catalogue --to 3 --tolerate refsued", "refused"),
        ("upgrade catalogue --to 3 --metrics no/such.prom", "a folder that exists"),
        ("upgrade catalogue --to 3 --migrations nowhere", "v4/__init__.py"),
        ("upgrade --config nowhere.toml", "cannot read nowhere.toml"),
        ("upgarde catalogue", "upgrade"),
        ("preflight", "CATALOGUE"),
        ("preflight catalogue/a.zip", "levelshift inspect"),
        ("rollback catalogue --run 17", "levelshift history"),
        ("prune catalogue", "--undo-older-than"),
        ("prune catalogue --reports-older-than 5", "give --reports"),
        ("inspect nowhere", "does not exist"),
        ("inspect catalogue", "levelshift preflight"),
        ("report", "give --reports"),
        ("report catalogue", "give --reports"),
        ("status nowhere", "'nowhere' is not a folder"),
        ("status catalogue --reports nowhere", "give --reports"),
        ("sample catalogue", "new or empty folder"),
    ],
)
def test_a_mistake_gets_one_line_that_says_what_to_type(real, command, words):
    real.add("a.zip")
    done = command_line(*command.split(), cwd=real.base)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert words in done.stderr
    assert os.listdir(real.base) == ["catalogue"]


def test_a_night_in_a_log(real):
    real.add("a", scaffold_files())
    real.add(
        f"evil{ESCAPES}",
        level_files() | {"metadata.json": metadata_with(name=[0, {"v": ESCAPES}], tags=ESCAPES)},
    )
    upgrade = command_line("upgrade", "catalogue", "--to", "1.3.0", cwd=real.base)
    assert (upgrade.returncode, upgrade.stderr) == (3, "")
    for words in (
        "gv 1.3.0, sv 1.3.0, mg 3",
        "2 packages: 1 migrated, 1 damaged",
        "up to 1.2.0 can no longer open 1 upgraded package",
        "evil\\x1b",
        str(real.reports),
    ):
        assert words in upgrade.stdout
    listing = command_line("rollback", "catalogue", cwd=real.base)
    assert (listing.returncode, real.run_ids()[0] in listing.stdout) == (2, True)
    shown = [
        upgrade,
        command_line("report", cwd=real.base),
        command_line("status", real.root),
        command_line("inspect", real.root / f"evil{ESCAPES}"),
    ]
    assert not set("".join(done.stdout for done in shown)) & set("\x1b\x07\x9b\r\u202e")
    (undo,) = (line for line in upgrade.stdout.splitlines() if line.startswith("To undo: levelshift"))
    rollback = command_line(*shlex.split(undo)[3:])
    assert (rollback.returncode, real.files("a")) == (0, scaffold_files())
    assert "The catalogue's target is now unset" in rollback.stdout


def test_a_log_gets_a_plain_progress_line_now_and_then(catalogue, capsys, monkeypatch):
    catalogue.add("a")
    monkeypatch.setattr(progress, "_LOG_SECONDS", 0)
    with progress.showing_progress() as show:
        catalogue.upgrade(progress=show)
    assert capsys.readouterr().err.endswith(
        "preflight: 1 packages\nupgrade: 0 of 1 packages\nupgrade: 1 of 1 packages\n"
    )


def test_a_terminal_gets_a_bar(real):
    real.add("a")
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 24, 100, 0, 0))
    done = subprocess.run(real.command("upgrade", "--to", 3, "--json"), stdout=subprocess.PIPE, stderr=theirs)
    os.close(theirs)
    screen = b""
    with suppress(OSError), open(ours, "rb", buffering=0) as terminal:
        while chunk := terminal.read(4096):
            screen += chunk
    assert b"\rupgrade:   0%|" in screen
    assert json.loads(done.stdout)["counts"] == {"migrated": 1}


def test_config_paths_are_relative_to_it_and_flags_win(real):
    real.add("a")
    real.add("b")
    (config := real.base / "etc/job.toml").parent.mkdir()
    text = (
        'catalogue = "../catalogue"\r\nreports = "../reports"\r\nto = 2\r\ndry_run = true\r\nonly = "a"\r\n'
    )
    config.write_text(text + "undo-older-than = 30\r\n", encoding="utf-8-sig")

    def run(*flags):
        summary = json.loads(command_line("upgrade", "--json", *flags, "--config", config, cwd="/").stdout)
        return summary["target"][-4:], real.verdicts(summary["run_id"])

    assert run() == ("mg 2", {"a": "pending"})
    assert run("--to", "3", "--no-dry-run", "--only", "b") == ("mg 3", {"b": "migrated"})


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('tolerat = "known"', "unknown key 'tolerat'; did you mean 'tolerate'?"),
        ("[upgrade]\nto = 3", "unknown key 'upgrade'"),
        ('deep = "no"', "'deep' takes true or false"),
        ("workers = 1.5", "'workers'"),
        ("to = 1.3.0", "not valid TOML"),
    ],
)
def test_a_wrong_config_names_the_key(real, text, words):
    (real.base / "job.toml").write_text(text)
    done = command_line("preflight", "catalogue", "--config", "job.toml", cwd=real.base)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1) and words in done.stderr


@pytest.mark.parametrize("name", ["a", "a.tar.zst"])
def test_inspect_explains_a_blob_package(real, name):
    path = real.add(name, scaffold_files("blob"))
    before = real.state()
    text, found = (
        command_line("inspect", path).stdout,
        json.loads(command_line("inspect", path, "--json").stdout),
    )
    for words in (
        "level.blob",
        "      GameEvents",
        "LevelMeta 1 -> 2",
        "min_generation -1 -> 1",
        '{"k":1,"v":"dropped"}',
    ):
        assert words in text
    tree = [
        (node["depth"], node["domain"], node["generation"], node["ceiling"])
        for node in found["documents"][1]["tree"]
    ]
    assert tree[:4] == [
        (0, "Level", 0, 1),
        (1, "LevelSettings", 0, 1),
        (1, "GameLevel", 0, 1),
        (2, "GameEvents", 0, 1),
    ]
    assert (found["package"]["outcome"], len(found["changes"]), found["history"], real.state()) == (
        "pending",
        7,
        [],
        before,
    )
    run_id = real.upgrade().run_id
    after = levelshift.inspect(path)
    assert (after.package.outcome, [run.run_id for run in after.history]) == ("current", [run_id])


def test_inspect_gives_the_verdict_and_why(real):
    newer = levelshift.inspect(
        real.add("newer", level_files(level="nested-newer.blob")) / "level.blob"
    ).package
    assert (newer.path, newer.outcome, "'ThemeData' is at generation 4" in newer.message) == (
        "newer",
        "refused",
        True,
    )
    assert levelshift.inspect(real.add("x.zip", b"nothing")).package.reason == "not_an_archive"
    settings = levelshift.inspect(real.add("settings.json", vector("documents/UserSettings.g1.json")))
    assert (settings.changes[0].step, len(settings.package.losses)) == ("rework_controls", 12)


def test_domains_at_a_target():
    lines = command_line("domains", "--to", "1.1.0").stdout.splitlines()
    assert lines[0] == "At gv 1.1.0, sv 1.1.0, mg 2, the required generation is 1."
    rows = {line.split()[0]: " ".join(line.split()[1:]) for line in lines[3 : lines.index("", 2)]}
    assert (len(rows), rows["LevelMeta"]) == (28, "1 2 1 -> 2")
    assert rows["AvatarSkin"] == "3 - refused: not born yet"
    assert len(json.loads(command_line("domains", "--json").stdout)["domains"]) == 28


def test_a_full_log_gets_no_traceback():
    with open("/dev/full", "w") as full:
        done = subprocess.run([BIN / "levelshift", "domains"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode and "cannot print the result" in done.stderr and "Traceback" not in done.stderr


def test_inspect_says_which_run_would_migrate_a_package(real):
    behind_a_claim = real.add("a", level_files("typical.g3.json", "scaffold.g0.json"))
    assert "only an upgrade with --deep would migrate it" in command_line("inspect", behind_a_claim).stdout
    assert not levelshift.inspect(real.add("b")).needs_deep


def test_a_run_with_a_generation_that_fails_its_proof_writes_nothing(catalogue, cli, tmp_path):
    catalogue.add("a")
    before = catalogue.state()
    (folder := tmp_path / "beta").mkdir()
    source = "DOMAINS = ['GameEvents']\nclass Marker(v1.Marker): pass\n"
    future(folder, source + "@computes(Marker, 'f')\ndef early(f):\n  print('stray')\n  return frame")
    for command in (["upgrade", catalogue.root], ["domains"]):
        done = cli(*command, "--to", 4, "--migrations", folder, "--json")
        assert (done.code, done.out, catalogue.state()) == (2, "", before)
        assert (
            "cannot migrate a made-up Level (step_failed): /game/events: step early raised NameError"
            in done.err
        )


def test_domains_prints_the_plan_of_a_generation(cli):
    assert ["Marker", "desc", "lost"] in map(
        str.split, cli("domains", "--migrations", REHEARSAL).out.splitlines()
    )
    plan = json.loads(cli("domains", "--migrations", REHEARSAL, "--to", 4, "--json").out)["plan"]
    assert {
        "generation": 4,
        "model": "RectObject",
        "member": "l",
        "change": "carried",
        "overrides": "260 follow",
    } in plan
