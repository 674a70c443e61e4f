"""The trees that releases stored go on following, with no rebuild.

Each set has a source of `a`, `b.zip` and `index.html`, and the tree that one release built from it.
"""

import json
import os
import shutil
from contextlib import closing

import pytest
from msgspec import defstruct
from msgspec.structs import replace
from xxhash import xxh3_128_hexdigest

import levelshift
from levelshift.results import Action, Outcome, blank_result, file_row
from levelshift.state import journal
from levelshift.state.runs import RunFolder
from tests.support.catalogue import REPOSITORY
from tests.support.files import level_files
from tests.support.trees import first_build, picture, upload

STORED = REPOSITORY / "tests/storage/stored"


def install(name, catalogue, new):
    """A checkout gives every file a new inode and mtime, as a restore from a backup does."""
    shutil.copytree(STORED / name / "source", catalogue.root, dirs_exist_ok=True)
    shutil.copytree(STORED / name / "tree", new.root)
    marker = json.loads((new.root / ".levelshift/copies.json").read_text())
    write_marker(new, marker | {"source": str(catalogue.root)})


def write_marker(new, marker):
    (new.root / ".levelshift/copies.json").write_text(json.dumps(marker))


def digest_of_version_1(path):
    files = {file.name: file for file in path.iterdir()} if path.is_dir() else {"": path}
    numbers = [(name, (s := file.stat()).st_ino, s.st_size, s.st_mtime_ns) for name, file in files.items()]
    return xxh3_128_hexdigest(ascii(sorted(numbers)).encode())


def install_as_built_here(catalogue, new):
    install("0.2.0-tree", catalogue, new)
    marker = json.loads((new.root / ".levelshift/copies.json").read_text())
    for name, copy in marker["copies"].items():
        copy[1] = digest_of_version_1(new.root / name)
    write_marker(new, marker)
    return marker


def move_the_source_on(catalogue):
    upload(catalogue, "a", level_files())
    (catalogue.root / "b.zip").unlink()


@pytest.mark.parametrize("name", sorted(path.name for path in STORED.glob("*-tree")))
def test_a_stored_tree_is_known_by_its_content(catalogue, new, name):
    install(name, catalogue, new)
    before = new.state()
    for dry_run in (True, False):
        summary = catalogue.upgrade(to=None, into=new.root, dry_run=dry_run)
        assert (summary.exit_code, summary.counts, new.state()) == (0, {"current": 2}, before)
    move_the_source_on(catalogue)
    assert catalogue.upgrade(to=None, into=new.root, max_removals=1).exit_code == 0
    assert picture(new.root) == first_build(catalogue.root, catalogue.base, to=3)


def test_a_tree_of_0_2_0_follows_a_source_that_has_moved_on_and_keeps_an_intruders_file(catalogue, new):
    install_as_built_here(catalogue, new)
    move_the_source_on(catalogue)
    (new.root / "index.html").write_bytes(b"theirs")
    for dry_run, outcome in ((True, "pending"), (False, "migrated")):
        summary = catalogue.upgrade(to=None, into=new.root, max_removals=2, dry_run=dry_run)
        assert (catalogue.verdicts(summary), summary.kept) == ({"a": outcome}, 1)
    assert picture(new.root) == first_build(catalogue.root, catalogue.base, to=3)
    assert new.kept() == [b"theirs"]


def test_a_run_of_0_2_0_that_died_is_recovered(catalogue, new):
    marker = install_as_built_here(catalogue, new)
    copy = marker["copies"].pop("b.zip")  # it had put this in place, and had displaced someone's change
    write_marker(new, marker)
    (new.root / ".levelshift/staging").mkdir()
    (new.root / ".levelshift/staging/0123").write_bytes(b"theirs")
    run = RunFolder(str(new.root), "20260101T000000000000Z-abcd")
    os.makedirs(run.path)
    info = {"run_id": run.run_id, "started_at": "2026-01-01T00:00:00Z", "mode": "upgrade"}
    info |= {"catalogue": str(new.root), "source": str(catalogue.root)}
    (new.root / run.path / "run.json").write_text(json.dumps({"version": 1, "run": info}))
    result = blank_result("b.zip").unwritten(Outcome.MIGRATED)
    result = replace(result, files=(file_row("b.zip", "b.zip", Action.WRITTEN, 1),))
    shape = defstruct("Intent", ["path", "staged", "old", "copy", "result"])
    intent = shape("b.zip", "0123", "another", copy, result)
    with closing(journal.Segment(run.segment(1))) as segment:
        segment.append([journal.encode_frame(intent)])

    move_the_source_on(catalogue)
    summary = catalogue.upgrade(to=None, into=new.root, max_removals=1)
    assert (summary.exit_code, new.kept()) == (3, [b"theirs"])
    assert picture(new.root) == first_build(catalogue.root, catalogue.base, to=3)
    assert "b.zip" in {row.file for row in catalogue.rows("files", summary)}


@pytest.mark.parametrize("source", ["stands still", "moves on"])
def test_a_run_of_0_3_0_that_died_is_recovered(catalogue, new, source):
    """It was killed after it had exchanged `a` and before it had cleared the old one, or placed `b.zip`."""
    install("0.3.0-killed", catalogue, new)
    if source == "moves on":
        move_the_source_on(catalogue)
    before = new.state()[new.root / "index.html"]
    summary = catalogue.upgrade(to=None, into=new.root, max_removals=1)
    assert (summary.exit_code, new.kept(), new.state()[new.root / "index.html"]) == (0, [], before)
    assert picture(new.root) == first_build(catalogue.root, catalogue.base, to=3)
    assert {"a/metadata.json", "b.zip"} <= {row.file for row in catalogue.rows("files", summary)}


def test_a_tree_that_0_2_0_upgraded_in_place_is_a_catalogue_of_its_own(catalogue, new):
    install("0.2.0-tree", catalogue, new)
    shutil.copytree(STORED / "0.2.0/catalogue/.levelshift", new.root / ".levelshift", dirs_exist_ok=True)
    with pytest.raises(levelshift.UsageError, match="catalogue of its own"):
        catalogue.upgrade(into=new.root)
