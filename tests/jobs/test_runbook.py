"""The runbook's commands, as written."""

import re
import shutil
import subprocess

import levelshift
from tests.jobs.support import needs, night, run
from tests.support.files import BROKEN

pytestmark = needs("rsync")


def are_alike(one, other):
    return subprocess.run(["diff", "-r", "-x", ".levelshift", one, other]).returncode == 0


def test_a_release_in_place_and_its_slip(catalogue, installed, follow):
    for number in range(22):
        catalogue.add(f"level-{number}")
    catalogue.add("wreck", BROKEN)
    night(installed, to="1.2.0")
    before = shutil.copytree(catalogue.root, catalogue.base / "before")
    mirror = catalogue.base / "mirror"
    configs = {path: path.read_text() for path in installed.glob("*.toml")}

    follow("Rehearse")
    assert "Written: level-" in follow("In place")

    runs = [levelshift.summarise(catalogue.reports, run=run_id).summary for run_id in catalogue.run_ids()[1:]]
    assert [(run.counts.get("migrated"), run.counts.get("pending")) for run in runs] == [
        (None, 22),
        (20, 2),
        (2, None),
        (None, None),
    ]
    canary = runs[1].run_id
    in_place = {"RUN_ID": canary, str(catalogue.base / "trees/1.3.0"): catalogue.root}
    assert "level-21/metadata.json" in follow("Publish", in_place)
    assert are_alike(catalogue.root, mirror) and not are_alike(before, mirror)
    assert night(installed).exit_code == 0

    listed = follow("If the release slips: roll back", in_place)
    follow("Publish", in_place)

    assert re.search(r"(\S+Z-\w{4}) .* gv 1\.3\.0", listed)[1] == canary
    assert night(installed).exit_code == 0
    assert are_alike(before, catalogue.root) and are_alike(before, mirror)
    assert configs == {path: path.read_text() for path in configs}


def test_a_tree_from_its_first_build_to_its_retirement(catalogue, installed, follow):
    for number in range(10):
        catalogue.add(f"levels/{number}.zip")
    catalogue.add("wreck", BROKEN)
    tree = catalogue.beside("trees/1.3.0")
    served = catalogue.base / "trees/served"
    mirror = catalogue.base / "mirror"
    untouched = catalogue.state()

    follow("Trees")
    follow("Build the tree", exit_codes=[3, 0])
    follow("Point the new game at it")

    assert (served.resolve(), catalogue.state()) == (tree.root, untouched)
    first = {"RUN_ID": catalogue.run_ids()[0]}

    upload = catalogue.add("levels/1234")
    catalogue.add("levels/by-night")
    follow("Keep it following")
    follow("Publish", first)

    assert (mirror / "levels/1234").exists() and not (mirror / "levels/by-night").exists()
    assert tree.files("levels/1234") != catalogue.files("levels/1234")

    shutil.rmtree(upload)
    follow("Keep it following")
    assert not (tree.root / "levels/1234").exists()
    tonight = run(levelshift.upgrade, installed / "tree-1.3.0.toml")
    assert (tonight.exit_code, tonight.counts["migrated"]) == (0, 1)
    follow("Publish", first)
    assert are_alike(tree.root, mirror) and not (mirror / "levels/1234").exists()
    follow("Checking a tree in full")

    follow("If the release slips: point it back")
    assert served.resolve() == catalogue.root

    follow("Retiring a tree")
    assert (catalogue.run_ids(), tree.root.exists()) == ([], False)
    assert not (catalogue.root / ".levelshift").exists()
