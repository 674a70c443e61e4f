"""The guide's commands, as written, and the output that it shows for them."""

import re
import shutil
import subprocess

import pytest

import levelshift
from tests.jobs.guide import Example, examples_by_heading
from tests.jobs.support import add_tree, needs, night, run
from tests.support.catalogue import REPOSITORY, code_blocks
from tests.support.files import BROKEN


def are_alike(one, other):
    return subprocess.run(["diff", "-r", "-x", ".levelshift", one, other]).returncode == 0


def files_in_folders(catalogue):
    """All but the archives, whose own bytes a rollback need not give back."""
    return {
        name: data for name, data in catalogue.tree().items() if not re.search(r"\.(zip|tar\.\w+)$", name)
    }


def example_in(heading):
    """The first command under a heading that is not root's, whatever it prints."""
    command = next(example.command for example in examples_by_heading()[heading] if not example.is_for_root)
    return Example(is_for_root=False, command=command, output="…")


@needs("rsync")
def test_the_guide_from_top_to_bottom(catalogue, installed, reader):
    levelshift.write_sample(catalogue.root)
    tree, served, mirror = (catalogue.base / name for name in ("trees/1.3.0", "trees/served", "mirror"))

    reader.follows("Install levelshift", "Try it", "Create the user", "Install the configs")
    reader.follows("Run the jobs once by hand", "Start the timers")
    before = files_in_folders(catalogue)
    configs = {path: path.read_text() for path in installed.glob("*.toml")}
    assert "min-packages = 180" in configs[installed / "nightly.toml"]

    reader.follows("Rehearse")
    assert files_in_folders(catalogue) == before
    reader.follows("Upgrade a few packages first", "Upgrade the rest")
    assert files_in_folders(catalogue) != before
    reader.follows("If the release slips: roll back")
    assert night(installed).exit_code == 0
    assert files_in_folders(catalogue) == before
    assert configs == {path: path.read_text() for path in configs}

    untouched = catalogue.state()
    reader.follows("Release into a tree", "Build the tree")
    assert (served.resolve(), catalogue.state()) == (catalogue.root, untouched)
    shutil.copytree(catalogue.root / "old-json", catalogue.root / "workshop/1234")
    reader.follows("Keep the tree up to date", "Point the new game at the tree")
    reader.follows("If the release slips: point the game back", "To a mirror", "To a CDN")
    assert are_alike(tree, mirror) and not (mirror / ".levelshift").exists()

    shutil.copytree(catalogue.root / "comment", catalogue.root / "workshop/1235")
    night(installed)
    reader.follows("How are we doing?", "Why was this package left alone?", "What do I tell its author?")
    reader.follows("What changed?", "Ask the reports anything else")

    reader.follows("Retire a tree")
    assert not tree.exists()
    assert str(tree) not in {catalogue.rows("runs", run_id)[0].catalogue for run_id in catalogue.run_ids()}
    assert list(reader.unread) == []


@needs("rsync")
def test_a_site_with_only_a_tree_takes_uploads_and_takedowns_through(catalogue, installed, reader):
    for number in range(10):
        catalogue.add(f"workshop/{number}.zip")
    config = add_tree(installed, "1.3.0")
    run(levelshift.upgrade, config, to="1.3.0")
    tree, mirror = catalogue.beside("trees/1.3.0"), catalogue.base / "mirror"
    take_through, publish = example_in("Keep the tree up to date"), example_in("To a mirror")

    upload = catalogue.add("workshop/1234")
    catalogue.add("workshop/by-night")
    reader.runs(take_through)
    reader.runs(publish)
    assert (mirror / "workshop/1234").exists() and not (mirror / "workshop/by-night").exists()
    assert tree.files("workshop/1234") != catalogue.files("workshop/1234")

    shutil.rmtree(upload)
    reader.runs(take_through)
    assert not (tree.root / "workshop/1234").exists()
    assert run(levelshift.upgrade, config).counts["migrated"] == 1
    reader.runs(publish)
    assert are_alike(tree.root, mirror) and not (mirror / "workshop/1234").exists()

    (check_in_full,) = (block for block in code_blocks("docs/reference/jobs.md", "sh") if "--deep" in block)
    reader.runs(Example(is_for_root=False, command=check_in_full, output="…"))
    assert not (catalogue.root / ".levelshift").exists()


def test_a_new_problem_keeps_the_link_from_moving_once(catalogue, installed, reader):
    catalogue.add("a")
    run(levelshift.upgrade, add_tree(installed, "1.3.0"), to="1.3.0")
    reader.follows("Release into a tree")
    served, switch = catalogue.base / "trees/served", example_in("Point the new game at the tree")
    catalogue.add("wreck", BROKEN)

    reader.runs(Example(is_for_root=False, command=switch.command, output="…", exit_code=3))
    assert served.resolve() == catalogue.root
    reader.runs(switch)
    assert served.resolve() == catalogue.base / "trees/1.3.0"


def test_roots_commands_name_files_and_units_that_we_ship():
    examples = (example for section in examples_by_heading().values() for example in section)
    script = "\n".join(example.command for example in examples if example.is_for_root)
    units = re.findall(r"(levelshift-\w+@?)[\d.]*(\.timer|\.service)", script)
    patterns = [*re.findall(r"jobs/\S+", script), *(f"jobs/systemd/{name}{kind}" for name, kind in units)]
    assert units and [pattern for pattern in patterns if not any(REPOSITORY.glob(pattern))] == []


@pytest.mark.parametrize("pasted", ["one\n", "one\n…\nfour\n", "one\ntwo 2 …\nthree\n"])
def test_output_that_has_drifted_is_noticed(reader, pasted):
    command = r"printf 'one\ntwo 1 more\nthree\n'"
    reader.runs(Example(is_for_root=False, command=command, output="…\ntwo 1 …\nthree\n"))
    with pytest.raises(AssertionError, match="The guide shows"):
        reader.runs(Example(is_for_root=False, command=command, output=pasted))
