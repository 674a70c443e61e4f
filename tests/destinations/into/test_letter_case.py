"""A tree on a file system that ignores letter case: a real NTFS, which lists every name in lower case."""

import os
import shutil
import subprocess

import pytest

from tests.support.files import level_files

pytestmark = pytest.mark.skipif(
    os.geteuid() != 0 or not shutil.which("lowntfs-3g") or not os.path.exists("/dev/fuse"),
    reason="mounting NTFS takes root, /dev/fuse and ntfs-3g",
)


@pytest.fixture
def new(catalogue, tmp_path):
    image, mount = tmp_path / "image", tmp_path / "ntfs"
    mount.mkdir()
    with image.open("wb") as file:
        file.truncate(20 << 20)
    subprocess.run(["mkntfs", "-qQF", image], check=True, capture_output=True)
    subprocess.run(["lowntfs-3g", "-o", "ignore_case", image, mount], check=True)
    yield catalogue.beside("ntfs/tree")
    subprocess.run(["umount", "--lazy", mount], check=True)


@pytest.mark.parametrize("name", ["Ann/boss.zip", "Ann/boss"])
def test_a_rename_that_changes_only_the_case_leaves_one_package(catalogue, new, name):
    catalogue.add("steady")
    path = catalogue.add(name, level_files() | {"Cover.PNG": b"png"})
    catalogue.upgrade(into=new.root)
    for spelling in (str.title, str.upper):
        old = path.name
        path = path.rename(path.with_name(spelling(path.name)))
        renamed = catalogue.upgrade(into=new.root)
        done = {(row.file.split("/")[1], row.action == "removed") for row in catalogue.rows("files", renamed)}
        assert done == {(old, True), (path.name, False)}
        again = catalogue.upgrade(into=new.root, check=True)
        assert (again.exit_code, again.files) == (0, {})
        assert catalogue.verdicts(again) == {"steady": "current", f"Ann/{path.name}": "current"}
        assert os.listdir(new.root / "ann") == [path.name.lower()]
    shutil.rmtree(catalogue.root / "Ann")
    assert catalogue.upgrade(into=new.root, max_removals=1).exit_code == 0
    assert list(new.contents()) == ["steady"]


@pytest.mark.parametrize(
    ("first", "second"), [("ann/a", "Ann/b"), ("Ann/a", "ann/b"), ("a", "A"), ("A", "a")]
)
def test_a_new_name_does_not_evict_the_one_that_the_tree_has(catalogue, new, first, second):
    catalogue.add(first)
    catalogue.upgrade(into=new.root)
    before = new.tree()
    catalogue.add(second, level_files() | {"audio.ogg": b"another"})
    summary = catalogue.upgrade(into=new.root, max_removals=9)
    assert catalogue.verdicts(summary) == {first: "current", second.partition("/")[0]: "name_clash"}
    assert new.tree() == before


@pytest.mark.parametrize("names", [("a.zip", "A.zip"), ("a/x.png", "a/X.png")])
def test_two_names_that_the_tree_cannot_tell_apart_need_a_person(catalogue, new, names):
    catalogue.add("a")
    for name in names:
        catalogue.add(name, None if name.endswith("zip") else b"png")
    for _ in range(2):
        summary = catalogue.upgrade(into=new.root, tolerate=["known"])
        assert (summary.exit_code, [problem.reason for problem in summary.problems]) == (3, ["name_clash"])
