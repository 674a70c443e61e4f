"""A tree and its items: which files of an item it and its source each have, and what its record says."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import TypeAlias

from msgspec import Struct
from xxhash import xxh3_64_hexdigest

from levelshift.allowance import reserve_memory
from levelshift.catalogue.files import BYTES_PER_FILE, ListedFile, file_at, list_files
from levelshift.catalogue.layout import DOCUMENT_NAMES, LIBRARY, is_library_entry
from levelshift.catalogue.listing import ROOT
from levelshift.catalogue.roots import STATE
from levelshift.catalogue.selection import belongs_to_storage, is_left_out
from levelshift.catalogue.stamps import stamp_item
from levelshift.disk.paths import parents_of
from levelshift.problems import FailedError, Reason
from levelshift.reasons import explain, problem_of
from levelshift.results import Outcome, Result
from levelshift.stages.run_setup import RunSetup
from levelshift.state.notes import foreseen_record
from levelshift.state.record import Content, ItemRecord, open_record
from levelshift.summary import Mode

Files: TypeAlias = dict[str, ListedFile]
"""The files of one item, by `Tree.key`."""


class TreeItem(Struct, frozen=True, gc=False):
    """What is put in place, or removed, as one. It is a file, or a folder with all that is in it."""

    path: str
    only_documents: bool = False
    """Set for a package with other packages inside. The rest of its folder are items of their own."""
    with_library: bool = False
    """Whether those documents are a collection's."""

    def has(self, path: str, is_folder: bool) -> bool:
        """Whether a path at or beneath its own belongs to it."""
        if not self.only_documents or path == self.path:
            return True
        name = os.path.relpath(path, self.path).lower()
        if is_folder:
            return self.with_library and name in LIBRARY
        return name in DOCUMENT_NAMES or (self.with_library and is_library_entry(name))

    def stamp(self, files: Iterable[ListedFile]) -> str:
        """Its stamp, in the source or in the tree, where it has these files."""
        # A folder that has other items inside is left out, since its ctime changes with them.
        return stamp_item(files, with_folders=not self.only_documents)


def is_named_like_a_document(path: str) -> bool:
    return os.path.basename(path).lower() in DOCUMENT_NAMES


class Tree:
    """What a run sees of the tree and its source, for the length of one batch.

    `notes` are those of a worker that died in this run, which the record does not have yet.
    """

    def __init__(self, setup: RunSetup, notes: Sequence[ItemRecord] = ()) -> None:
        self.setup = setup
        self.ignores_case = os.path.lexists(f"{setup.home}/{STATE}/COPIES.JSON")
        self.key: Callable[[str], str] = str.casefold if self.ignores_case else str
        """The name by which the tree knows a path. It is the same for two paths that name one file there."""
        self._notes = notes
        self._read_ahead: dict[bytes, ItemRecord] = {}
        self._foreseen = None if setup.mode is Mode.UPGRADE else foreseen_record(setup.home, setup.run_id)
        self.record = self._foreseen or open_record(setup.home)

    @cached_property
    def made_for(self) -> str:
        """What a copy that this run migrates is made for."""
        return xxh3_64_hexdigest(f"{self.setup.target.release.mg} {self.setup.build}".encode())

    def close(self) -> None:
        if not self._foreseen:  # a foreseen record stays open, since the next batch needs it too
            self.record.close()

    def follows(self, path: str) -> bool:
        """Whether a path of the source belongs in the tree."""
        return not is_left_out(path.rpartition("/")[2]) and not self._is_excluded(path)

    def leaves_alone(self, path: str) -> bool:
        """Whether a path in the tree is no concern of ours."""
        return path == STATE or belongs_to_storage(path.rpartition("/")[2]) or self._is_excluded(path)

    def source_has(self, path: str) -> bool:
        """Whether the source has something there that a tree could have too. In doubt, yes."""
        try:
            file = file_at(self.setup.root, path)
        except OSError:
            return True
        return file is not None and file.can_be_copied

    def source_files(self, item: TreeItem, listed: Iterable[os.DirEntry[str]] | None = None) -> Files:
        """What the tree should have of an item. `listed` is what lies directly in it, if that is known."""
        is_whole = self._is_whole(item)

        def is_due(path: str, entry: os.DirEntry[str]) -> bool:
            return not is_left_out(entry.name) and (is_whole or self._has(item, path, entry))

        files: Files = {}
        for file in list_files(self.setup.root, item.path, is_due, is_limited=True, listed=listed):
            if file.can_be_copied and files.setdefault(self.key(file.path), file) is not file:
                raise name_clash(file.path)
        return files

    def tree_files(self, item: TreeItem) -> tuple[Files, bool]:
        """What the tree has of an item, and whether its folder holds anything else, so that it must stay."""
        is_whole = self._is_whole(item)
        others = []

        def takes(path: str, entry: os.DirEntry[str]) -> bool:
            if not belongs_to_storage(entry.name) and (is_whole or self._has(item, path, entry)):
                return True
            others.append(path)
            return False

        files = {self.key(file.path): file for file in list_files(self.setup.home, item.path, takes)}
        return files, item.only_documents or bool(others)

    def tree_stamp(self, item: TreeItem, files: Files) -> str:
        """The stamp of what the tree has. A tree that ignores letter case may list a name in any case."""
        named: Iterable[ListedFile] = files.values()
        if self.ignores_case:
            named = (ListedFile(key, file.status) for key, file in files.items())
        return item.stamp(named)

    def read_rows_ahead(self, paths: Sequence[str]) -> None:
        """Make `row_of` quick for the items of one batch."""
        self._read_ahead = self.record.small_rows(paths)

    def row_of(self, item: TreeItem) -> ItemRecord | None:
        """The item's own row of the record."""
        path = os.fsencode(item.path)
        if row := self._read_ahead.get(path):
            return row
        return next((row for row in chain(self._notes, self.record.at(item.path)) if row.path == path), None)

    def rows_within(self, item: TreeItem) -> Iterator[ItemRecord]:
        """The rows that the item's next one replaces: its own, and those of what were items inside it."""
        start = f"{self.key(item.path)}/"
        rows = self.record.at(item.path) if item.only_documents else self.record.beneath(item.path)
        return (
            row for row in chain(rows, self._notes) if f"{self.key(os.fsdecode(row.path))}/".startswith(start)
        )

    def rows_above(self, item: TreeItem) -> list[ItemRecord]:
        """The rows of the packages of which it may once have been a part."""
        return [row for folder in (ROOT, *parents_of(item.path)) for row in self.record.at(folder)]

    def contents_of(self, item: TreeItem, row: ItemRecord) -> Iterator[tuple[str, Content]]:
        """What a row has of an item, with each file's key."""
        for content in row.contents:
            if self.covers(item, path := os.fsdecode(content.path)):
                reserve_memory(BYTES_PER_FILE)
                yield self.key(path), content

    def covers(self, item: TreeItem, file: str) -> bool:
        """Whether a file at this path would be a part of the item in this run."""
        is_within = item.path == ROOT or f"{self.key(file)}/".startswith(f"{self.key(item.path)}/")
        return is_within and item.has(file, False) and not self._is_excluded(file)

    def _is_whole(self, item: TreeItem) -> bool:
        """Whether all that is beneath it belongs to it, as in nearly every item."""
        return not (item.only_documents or self.setup.selection.has_excludes)

    def _has(self, item: TreeItem, path: str, entry: os.DirEntry[str]) -> bool:
        return item.has(path, entry.is_dir(follow_symlinks=False)) and not self._is_excluded(path)

    def _is_excluded(self, path: str) -> bool:
        """Whether `--exclude` names a path.

        A glob that was meant for packages must not take a document out of one.
        """
        if not self.setup.selection.has_excludes:
            return False
        is_document = is_named_like_a_document(path) and path not in self.setup.selection.mounts
        return self.setup.selection.excludes(os.path.dirname(path) if is_document else path)


def name_clash(path: str) -> FailedError:
    """The problem of a name that the tree's file system cannot tell from another."""
    message = f"{path} differs from another name only in letter case, which the tree's file system ignores"
    return FailedError(Reason.NAME_CLASH, message)


def not_followed(setup: RunSetup, result: Result, error: Exception) -> Result:
    """The result of an item that the tree could not follow. Unless the source changed, it needs a person."""
    is_about_a_name = isinstance(error, FileExistsError) or problem_of(error).reason is Reason.REMOVED
    if (
        is_about_a_name
        and isinstance(error, OSError)
        and not str(error.filename).startswith(f"{setup.root}/")
    ):
        error = FailedError(
            Reason.IN_THE_WAY, "something else has its place in the tree, or has just moved it"
        )
    outcome, problem = explain(error)
    # A damaged package is copied like any other, and can be tolerated. One that is not copied cannot.
    return result.unwritten(Outcome.FAILED if outcome is Outcome.DAMAGED else outcome, problem)
