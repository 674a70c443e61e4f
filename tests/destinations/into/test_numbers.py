"""The quick look at an item's numbers agrees with a full listing of it."""

import shutil
from contextlib import closing

import pytest

from levelshift.catalogue.listing import list_folder
from levelshift.destinations.into.contents import TreeItem
from levelshift.destinations.into.tree import Tree
from levelshift.stages.job import Job
from tests.support.files import level_files

CHANGES = {
    "nothing": lambda package: None,
    "a new file": lambda package: (package / "art/new.png").touch(),
    "a new folder": lambda package: (package / "art/deep/new").mkdir(),
    "a file less": lambda package: (package / "art/deep/b.png").unlink(),
    "an overwrite": lambda package: (package / "art/a.png").write_bytes(b"other"),
    "a mode": lambda package: (package / "audio.ogg").chmod(0o600),
    "a link": lambda package: (shutil.rmtree(package / "art"), (package / "art").symlink_to(".")),
    "a snapshot": lambda package: (package / "art/.snapshot").mkdir(),
    "an upload in progress": lambda package: (package / "song.part").touch(),
    "all of it gone": shutil.rmtree,
}


def by_listing(tree, item, copies):
    sides = tree.sides(item, copies)
    if not sides.source.keys() == sides.tree.keys() == copies.keys():
        return False
    return all(
        (copy.source_hint, copy.tree_hint) == (sides.source[key].hint, sides.tree[key].hint)
        for key, copy in copies.items()
    )


@pytest.mark.parametrize("folders_keep_their_times", [False, True])
def test_the_quick_look_agrees_with_a_listing(catalogue, new, monkeypatch, folders_keep_their_times):
    if folders_keep_their_times:  # as on some shares, where only the names can show a change
        monkeypatch.setattr(
            "levelshift.destinations.into.contents.hint_of",
            lambda s: "folder" if s.st_mode & 0o40000 else f"{s.st_ino:016}{s.st_size} {s.st_mode}",
        )
    cases = [(side, change) for side in (catalogue, new) for change in CHANGES.values()]
    for number in range(len(cases)):
        catalogue.add(str(number), level_files() | {"art/a.png": b"a", "art/deep/b.png": b"b"})
    assert catalogue.upgrade(into=new.root).exit_code == 0
    answers = []
    with closing(Tree(Job(root=str(catalogue.root), into=str(new.root)))) as tree:
        for number, (side, change) in enumerate(cases):
            change(side.root / str(number))
            item = TreeItem(str(number))
            copies = tree.recorded(item)
            answers.append(tree.is_as_recorded(item, copies, None))
            if (source := catalogue.root / item.path).exists():
                listing = list_folder(str(source), keeps_entries=True)
                assert tree.is_as_recorded(item, copies, listing) == answers[-1]
            assert answers[-1] == by_listing(tree, item, copies), (side.root.name, list(CHANGES)[number % 10])
    assert answers[0] and not any(answers[1:7])
