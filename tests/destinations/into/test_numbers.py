"""A run that goes by numbers sees every change that a run which reads everything does."""

import shutil

import pytest

from tests.support.files import level_files
from tests.support.trees import first_build, picture

CHANGES = {
    "a new file": lambda package: (package / "art/new.png").touch(),
    "a new folder": lambda package: (package / "art/deep/new").mkdir(),
    "a file less": lambda package: (package / "art/deep/b.png").unlink(),
    "an overwrite": lambda package: (package / "art/a.png").write_bytes(b"other"),
    "a rename": lambda package: (package / "art/a.png").rename(package / "art/c.png"),
    "a mode": lambda package: (package / "audio.ogg").chmod(0o600),
    "a folder's mode": lambda package: (package / "art").chmod(0o700),
    "a link": lambda package: (shutil.rmtree(package / "art"), (package / "art").symlink_to(".")),
    "an upload in progress": lambda package: (package / "song.part").touch(),
    "all of it gone": shutil.rmtree,
}


@pytest.mark.parametrize("side", ["source", "tree"])
def test_each_kind_of_change_shows_in_the_numbers(catalogue, new, side):
    for name in (*CHANGES, "steady"):
        catalogue.add(name, level_files() | {"art/a.png": b"a", "art/deep/b.png": b"b"})
    catalogue.upgrade(into=new.root)
    for name, change in CHANGES.items():
        change((catalogue if side == "source" else new).root / name)
    catalogue.upgrade(into=new.root, max_removals=len(CHANGES))
    assert picture(new.root) == first_build(catalogue.root, catalogue.base, to=3)
    assert not catalogue.upgrade(into=new.root, deep=True).files
