import json
import re
import shutil
import subprocess
import sys
import sysconfig
import venv

import click
import pytest

import levelshift
from levelshift.cli.commands import group
from levelshift.problems import Reason
from levelshift.results import Note
from levelshift.run.status import CatalogueStatus
from tests.support.catalogue import ENVIRONMENT, REPOSITORY, code_blocks, shell

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").rglob("*.md"))]


def test_every_reason_and_note_is_documented():
    listed = re.findall(r"^\| `(\w+)` \|", (REPOSITORY / "docs/reference/reasons.md").read_text(), re.M)
    assert sorted(listed) == sorted([*Reason, *Note])


def table_under(heading, page="commands.md"):
    """The cells of the first table after a heading, without its head."""
    text = (REPOSITORY / "docs/reference" / page).read_text().partition(f"# {heading}\n")[2]
    rows = re.search(r"(^\|.*\n)+", text, re.M)[0].splitlines()[2:]
    return [row.strip("| ").split(" | ") for row in rows]


def names_in(cell):
    """The first word of each piece of code."""
    return re.findall(r"`([^ `(]+)[^`]*`", cell)


def test_every_command_is_documented():
    listed = [name for row in table_under("Commands and options") for name in names_in(row[0])]
    assert sorted(listed) == sorted(group.commands)


def test_the_table_of_options_says_exactly_which_command_has_which():
    documented = [
        (*names_in(option), command)
        for option, commands, _ in table_under("Options")
        for command in names_in(commands)
    ]
    real = [
        (parameter.opts[0], name)
        for name, command in group.commands.items()
        for parameter in command.params
        if isinstance(parameter, click.Option)
    ]
    assert sorted(documented) == sorted(real)


@pytest.mark.parametrize(
    ("result", "heading", "page"),
    [(levelshift.Summary, "Summary", "python.md"), (CatalogueStatus, "Status", "commands.md")],
)
def test_every_field_of_a_result_is_documented(result, heading, page):
    listed = [name for row in table_under(heading, page) for name in names_in(row[0])]
    assert sorted(listed) == sorted(result.__struct_fields__)


def test_the_readme_leads_to_every_page():
    readme = PAGES[0].read_text()
    assert [page for page in PAGES[1:] if f"]({page.relative_to(REPOSITORY)})" not in readme] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            assert anchor in (
                re.sub(r"[^\w -]", "", title).lower().replace(" ", "-")
                for title in re.findall(r"^#+ (.*)", target.read_text(), re.M)
            )


def test_the_python_example(catalogue, monkeypatch, capsys):
    monkeypatch.chdir(catalogue.base)
    exec(code_blocks("docs/reference/python.md", "python")[0], {})
    assert re.fullmatch(r"[1-9]\d 0\n", capsys.readouterr().out)
    assert levelshift.history("catalogue")[0].status == "rolled back"


@pytest.mark.slow
def test_adding_a_generation_word_for_word_from_an_installed_wheel(real, tmp_path):
    """Its environment borrows our dependencies."""
    source, environment = tmp_path / "source", tmp_path / "environment"
    source.mkdir()
    for name in ("pyproject.toml", "README.md", "pipeline", "jobs"):
        (shutil.copytree if (REPOSITORY / name).is_dir() else shutil.copy)(REPOSITORY / name, source / name)
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel"],
        cwd=source,
        check=True,
        capture_output=True,
    )
    venv.create(environment)
    python = environment / "bin/python"
    install = ["install", "--quiet", "--no-deps", "--no-index", *source.glob("dist/*.whl")]
    subprocess.run(
        [sys.executable, "-m", "pip", "--python", python, *install], check=True, capture_output=True
    )
    (packages,) = environment.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    shutil.rmtree(source)
    variables = ENVIRONMENT | {"PATH": f"{python.parent}:/usr/bin:/bin"}
    assert (
        str(packages)
        in shell("python -c 'import levelshift; print(levelshift.__file__)'", tmp_path, variables).stdout
    )

    output = shell("".join(code_blocks("docs/adding-a-generation.md", "sh")), tmp_path, variables).stdout

    assert "At gv 1.4.0b1, sv 1.4.0, mg 4, the required generation is 4." in output and "/desc" in output
    _, upgrade, older, rollback = (
        json.loads(real.rows("runs", run)[0].summary)["counts"] for run in real.run_ids()
    )
    assert upgrade["migrated"] == rollback["restored"] > 40 < older["refused"]
    shell("levelshift report --html page.html", tmp_path, variables)
    shell("levelshift init etc --catalogue catalogue --in-place", tmp_path, variables)
    assert (
        f'ExecStart="{python.parent}/levelshift"'
        in (tmp_path / "etc/systemd/levelshift-nightly.service").read_text()
    )
