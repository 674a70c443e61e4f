"""Discovery for a tree: listing a folder in the source and in the tree, for the names that either has."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import Enum, auto

from msgspec.structs import asdict

from levelshift.destinations.into.tree import (
    Tree,
    TreeItem,
)
from levelshift.disk.paths import paths_in
from levelshift.stages.discover import (
    Candidate,
    FileType,
    PassedOverName,
    Search,
    file_type_of,
    found_in,
)


class NameRole(Enum):
    """Why a name is looked at."""

    DISCOVERED = auto()
    UNOPENED = auto()
    """Discovery passes over it, and the tree has it all the same."""
    GONE = auto()
    """Only the tree has it."""
    CLASH = auto()
    """The tree cannot tell it from another."""


class TreeCandidate(Candidate, frozen=True, gc=False):
    """A name in the source, or in the tree."""

    role: NameRole = NameRole.DISCOVERED
    above: TreeItem | None = None
    """The package in whose folder it lies, if that is searched."""


class TreeSearch(Search, frozen=True, gc=False):
    """A folder to search in the source and in the tree."""

    role: NameRole = NameRole.DISCOVERED
    above: TreeItem | None = None


def search_both(
    tree: Tree, has_enough: Callable[[], bool], folder: TreeSearch
) -> Iterator[TreeCandidate | PassedOverName]:
    """The names in a folder of the source, and then those that only the tree has."""
    setup = tree.setup
    in_source = set()
    clashing = (
        _clashing_names(tree, folder.path) if tree.ignores_case and folder.role is not NameRole.GONE else ()
    )

    def is_due(path: str, is_folder: bool) -> bool:
        is_document = not is_folder and folder.above is not None and folder.above.has(path, is_folder)
        return not is_document and (setup.selection.may_want(path) or not has_enough())

    def children(root: str) -> Iterator[tuple[str, os.DirEntry[str]]]:
        # A tree that ignores letter case may list a name that is due under one that is not.
        every = paths_in(root, folder.path)
        return every if tree.ignores_case else setup.selection.due(every, has_enough)

    for path, entry in children(setup.root) if folder.role is not NameRole.GONE else ():
        found = found_in(setup, folder, entry) if folder.role is NameRole.DISCOVERED else None
        if isinstance(found, PassedOverName):
            yield found
        if not tree.follows(path):
            continue
        if isinstance(found, Candidate) and path not in clashing:
            name = TreeCandidate(**asdict(found), above=folder.above)
        else:
            role = NameRole.CLASH if path in clashing else NameRole.UNOPENED
            name = TreeCandidate(path, file_type_of(entry), role=role, above=folder.above)
        if name.file_type is not FileType.IRREGULAR or entry.is_symlink():
            in_source.add(tree.key(path))
        if is_due(path, name.file_type is FileType.FOLDER):
            yield name
    with suppress(FileNotFoundError, NotADirectoryError):
        for path, entry in children(setup.home):
            is_gone = tree.key(path) not in in_source and not tree.leaves_alone(path)
            if is_gone and is_due(path, entry.is_dir(follow_symlinks=False)):
                yield TreeCandidate(path, file_type_of(entry), role=NameRole.GONE)


def _clashing_names(tree: Tree, folder: str) -> set[str]:
    """The names that are left out because the tree cannot tell them from another.

    Of each such group, the one that the tree has already stays.
    """
    spellings = defaultdict(list)
    for path, _ in paths_in(tree.setup.root, folder):
        spellings[tree.key(path)].append(path)

    def is_new(path: str) -> bool:
        return not any(row.path.startswith(os.fsencode(path)) for row in tree.rows_within(TreeItem(path)))

    alike = (sorted(sorted(paths), key=is_new) for paths in spellings.values() if len(paths) > 1)
    return {path for paths in alike for path in paths[1:]}
