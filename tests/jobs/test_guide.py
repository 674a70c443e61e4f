"""The guide's commands, as written, and the output that it shows for them."""

import re
import shutil
import subprocess

import pytest
from msgspec.structs import replace

import levelshift
from tests.jobs.guide import Example, examples_by_heading
from tests.jobs.support import needs, night, tree_night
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
@pytest.mark.slow
def test_the_guide_from_top_to_bottom(catalogue, reader):
    levelshift.write_sample(catalogue.root)
    trees, mirror = catalogue.base / "trees", catalogue.base / "mirror"

    reader.follows("Install levelshift", "Try it", "Create the user", "Write the jobs")
    reader.follows("Build the first tree", "Serve the tree", "Start the timers")
    shutil.copytree(catalogue.root / "old-json", catalogue.root / "workshop/1234")
    untouched = catalogue.state()
    reader.follows("Uploads and takedowns", "Rehearse", "Build the new tree", "Switch the link")
    reader.follows("If the release slips", "To a mirror", "To a CDN")
    assert are_alike(trees / "1.3.0", mirror) and not (mirror / ".levelshift").exists()
    assert catalogue.state() == untouched and not (catalogue.root / ".levelshift").exists()

    shutil.copytree(catalogue.root / "comment", catalogue.root / "workshop/1235")
    tree_night(catalogue.base / "etc", "1.2.0")
    reader.follows("How are we doing?", "Why was this package left alone?", "What do I tell its author?")

    reader.follows("Move the catalogue", "Retire a tree", "Update levelshift")
    assert "min-packages = 180" in (catalogue.base / "etc/levelshift.toml").read_text()
    assert len({row.catalogue for row in catalogue.current()}) == 2
    assert list(reader.unread) == []


@pytest.mark.slow
def test_the_page_on_upgrading_in_place_from_top_to_bottom(catalogue, reader):
    levelshift.write_sample(catalogue.root)
    reader.unread = examples_by_heading("in-place.md")
    reader.follows("Set up the jobs")
    before = files_in_folders(catalogue)
    reader.follows("Rehearse")
    assert files_in_folders(catalogue) == before
    reader.follows("Upgrade a few packages first", "Upgrade the rest")
    assert files_in_folders(catalogue) != before
    reader.follows("If the release slips", "See what an upgrade did to a package")
    assert night(catalogue.base / "etc").exit_code == 0
    assert files_in_folders(catalogue) == before
    assert list(reader.unread) == []


@needs("rsync")
def test_uploads_and_takedowns_reach_the_mirror(catalogue, with_trees, reader):
    for number in range(10):
        catalogue.add(f"workshop/{number}.zip")
    tree_night(with_trees, "1.2.0")
    tree, mirror = catalogue.beside("trees/1.2.0"), catalogue.base / "mirror"
    take_through, publish = example_in("Uploads and takedowns"), example_in("To a mirror")
    publish = replace(publish, command=publish.command.replace("1.3.0", "1.2.0"))

    upload = catalogue.add("workshop/1234")
    catalogue.add("workshop/by-night")
    reader.runs(take_through)
    reader.runs(publish)
    assert (mirror / "workshop/1234").exists() and not (mirror / "workshop/by-night").exists()
    assert tree.files("workshop/1234") != catalogue.files("workshop/1234")

    shutil.rmtree(upload)
    reader.runs(take_through)
    assert not (tree.root / "workshop/1234").exists()
    assert tree_night(with_trees, "1.2.0").counts["migrated"] == 1
    reader.runs(publish)
    assert are_alike(tree.root, mirror) and not (mirror / "workshop/1234").exists()

    (check_in_full,) = (block for block in code_blocks("docs/reference/jobs.md", "sh") if "--deep" in block)
    reader.runs(Example(is_for_root=False, command=check_in_full, output="…"))


def test_a_new_problem_keeps_the_link_from_moving_until_a_night_has_reported_it(
    catalogue, with_trees, reader
):
    catalogue.add("a")
    tree_night(with_trees, "1.3.0")
    reader.follows("Serve the tree")
    served, switch = catalogue.base / "trees/served", example_in("Switch the link")
    catalogue.add("wreck", BROKEN)

    for _ in range(2):
        reader.runs(replace(switch, exit_code=3))
    assert served.readlink().name == "1.2.0"
    assert tree_night(with_trees, "1.3.0").exit_code == 3
    reader.runs(switch)
    assert served.readlink().name == "1.3.0"


def test_roots_commands_name_units_that_we_ship():
    examples = (
        example
        for page in ("guide.md", "in-place.md")
        for section in examples_by_heading(page).values()
        for example in section
    )
    script = "\n".join(example.command for example in examples if example.is_for_root)
    units = re.findall(r"(levelshift-\w+@?)[\d.]*(\.timer|\.service)", script)
    patterns = [f"jobs/systemd/{name}{kind}" for name, kind in units]
    assert units and [pattern for pattern in patterns if not any(REPOSITORY.glob(pattern))] == []


@pytest.mark.parametrize("pasted", ["one\n", "one\n…\nfour\n", "one\ntwo 2 …\nthree\n"])
def test_output_that_has_drifted_is_noticed(reader, pasted):
    command = r"printf 'one\ntwo 1 more\nthree\n'"
    reader.runs(Example(is_for_root=False, command=command, output="…\ntwo 1 …\nthree\n"))
    with pytest.raises(AssertionError, match="The guide shows"):
        reader.runs(Example(is_for_root=False, command=command, output=pasted))
