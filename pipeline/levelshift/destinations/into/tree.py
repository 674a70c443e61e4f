"""A tree beside its source: what each has of one item, and what the record says of it."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial

from msgspec import Struct
from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest, xxh3_128_hexdigest

from levelshift.allowance import reserve_memory
from levelshift.catalogue.layout import DOCUMENT_NAMES
from levelshift.catalogue.listing import ROOT, Listing
from levelshift.catalogue.roots import STATE
from levelshift.catalogue.selection import belongs_to_storage, is_left_out
from levelshift.destinations.into.contents import (
    BYTES_PER_FILE,
    FOLDER,
    ListedFile,
    TreeItem,
    has_only,
    list_files,
)
from levelshift.destinations.into.record import CopyRecord, TreeRecord, open_record
from levelshift.destinations.into.version1 import unconverted_record
from levelshift.disk.reading import is_open_for_writing
from levelshift.problems import ChangedError, FailedError, Reason
from levelshift.reasons import explain, problem_of
from levelshift.results import Note, Outcome, Result
from levelshift.stages.job import Job


class TreeChangedError(ChangedError):
    """Someone else has put something in the tree, or changed it there."""

    def __init__(self, path: str, what: str = "is not as levelshift left it") -> None:
        super().__init__(Reason.MODIFIED, f"{path} in the tree {what}, so it stands")


class ItemFiles(Struct, frozen=True):
    """One item in the source, in the tree and in the record. Each goes by `Tree.key`."""

    source: dict[str, ListedFile]
    tree: dict[str, ListedFile]
    copies: dict[str, CopyRecord]
    has_others: bool
    """Whether its folder in the tree holds names that we leave alone."""

    def has_a_writer(self, key: str, path: str) -> bool:
        """Whether a file of the tree is open for writing. The writer of a hard link is an uploader."""
        is_linked = key in self.copies and self.copies[key].linked_inode
        return self.tree[key].is_regular and not is_linked and is_open_for_writing(path)


class Tree:
    """What a run sees of both, for the length of one batch."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.ignores_case = os.path.lexists(f"{job.home}/{STATE}/COPIES.JSON")
        self.key: Callable[[str], str] = str.casefold if self.ignores_case else str
        """The name by which the tree knows a path. It is the same for two paths that name one file there."""
        self._record: TreeRecord | None = None
        self._lock = threading.Lock()

    @property
    def record(self) -> TreeRecord:
        """Opened only once it is needed, and then only by one thread."""
        job = self.job
        with self._lock:
            self._record = self._record or unconverted_record(job.home, job.run_id) or open_record(job.home)
            return self._record

    @cached_property
    def made_for(self) -> str:
        """What a copy that this run migrates is made for."""
        return xxh3_64_hexdigest(f"{self.job.target.release.mg} {self.job.build}".encode())

    def close(self) -> None:
        if self._record:
            self._record.close()

    def follows(self, path: str) -> bool:
        """Whether a path of the source belongs in the tree."""
        return not is_left_out(path.rpartition("/")[2]) and not self._is_excluded(path)

    def leaves_alone(self, path: str) -> bool:
        """Whether a path in the tree is no concern of ours, unless the record has it."""
        return path == STATE or belongs_to_storage(os.path.basename(path)) or self._is_excluded(path)

    def source_files(self, item: TreeItem) -> dict[str, ListedFile]:
        """What the tree should have of an item."""
        files: dict[str, ListedFile] = {}
        for file in list_files(self.job.root, item.path, partial(self._is_due, item)):
            if file.can_be_copied and files.setdefault(self.key(file.path), file) is not file:
                raise name_clash(file.path)
        return files

    def recorded(self, item: TreeItem) -> dict[str, CopyRecord]:
        """What the record says that the tree has of an item."""
        copies = {}
        for path, copy in self._copies_by_path(item):
            reserve_memory(BYTES_PER_FILE)
            copies[self.key(path)] = copy
        return copies

    def is_as_recorded(self, item: TreeItem, copies: dict[str, CopyRecord], listing: Listing | None) -> bool:
        """Whether `sides` would find in both just the files that are `recorded`, with the same numbers.

        `listing` is that of the item's folder in the source, if there is one at hand.
        """

        def is_foreign(path: str, is_folder: bool) -> bool:
            return item.has(path, is_folder) and not self.leaves_alone(path)

        is_due = partial(self._is_due, item)
        paths = [os.fsdecode(copy.path) for copy in copies.values()] if self.ignores_case else copies
        in_source = {path: copy.source_hint for path, copy in zip(paths, copies.values(), strict=True)}
        in_tree = {key: copy.tree_hint for key, copy in copies.items()}
        return (
            all(map(self.follows, in_source))
            and has_only(
                self.job.root, item.path, in_source, is_due, listed=listing.entries if listing else None
            )
            and has_only(self.job.home, item.path, in_tree, is_foreign, key=self.key)
        )

    def sides(self, item: TreeItem, copies: dict[str, CopyRecord], *, is_gone: bool = False) -> ItemFiles:
        """List an item in both, beside what is `recorded`. This reads no file."""
        others = []

        def takes(path: str, is_folder: bool) -> bool:
            if item.has(path, is_folder) and (self.key(path) in copies or not self.leaves_alone(path)):
                return True
            others.append(path)
            return False

        source = {} if is_gone else self.source_files(item)
        tree = {self.key(file.path): file for file in list_files(self.job.home, item.path, takes)}
        return ItemFiles(source, tree, copies, item.only_documents or bool(others))

    def copies_of(self, item: TreeItem) -> Iterable[CopyRecord]:
        """The record's rows of an item."""
        return (copy for _, copy in self._copies_by_path(item))

    def is_ours(self, file: ListedFile) -> bool:
        """Whether a single file in the tree has the content that we gave it."""
        return file.digest(self.job.home) in (copy.content for copy in self.copies_of(TreeItem(file.path)))

    def _copies_by_path(self, item: TreeItem) -> Iterator[tuple[str, CopyRecord]]:
        start = self.key(item.path)
        for copy in self.record.beneath(item.path):
            path = os.fsdecode(copy.path)
            is_inside = item.path == ROOT or self.key(path).startswith(start)  # it may differ in letter case
            if is_inside and item.has(path, copy.content == FOLDER) and not self._is_excluded(path):
                yield path, copy

    def _is_due(self, item: TreeItem, path: str, is_folder: bool) -> bool:
        """Whether a path of the source belongs in the tree, as a part of this item."""
        return item.has(path, is_folder) and self.follows(path)

    def _is_excluded(self, path: str) -> bool:
        """Whether `--exclude` names a path.

        A glob that was meant for packages must not take a document out of one.
        """
        if not self.job.selection.has_excludes:
            return False
        folder, _, name = path.rpartition("/")
        return self.job.selection.excludes(folder if name.lower() in DOCUMENT_NAMES else path)


def stamp_of(copies: Iterable[CopyRecord]) -> str:
    """What `--deep-changed` knows an item by: its content in the source and in the tree."""
    return xxh3_128_hexdigest(ascii(sorted((c.path, c.original, c.content) for c in copies)).encode())


def name_clash(path: str) -> FailedError:
    """The problem of a name that the tree's file system cannot tell from another."""
    message = f"{path} differs from another name only in letter case, which the tree's file system ignores"
    return FailedError(Reason.NAME_CLASH, message)


def not_followed(job: Job, result: Result, error: Exception) -> Result:
    """The result of an item that the tree could not follow. Unless the source changed, it needs a person."""
    is_about_a_name = isinstance(error, FileExistsError) or problem_of(error).reason is Reason.REMOVED
    if is_about_a_name and isinstance(error, OSError) and not str(error.filename).startswith(f"{job.root}/"):
        error = TreeChangedError(result.path)
    outcome, problem = explain(error)
    if isinstance(error, TreeChangedError):
        result = replace(result, notes=(*result.notes, Note.CHANGED_IN_TREE))
        what = "the documents at its root" if result.path == ROOT else result.path
        advice = f"move {what} out of the tree, and make any change in the catalogue"
        problem = replace(problem, detail=f"{problem.detail}; {advice}")
    # A damaged package is copied like any other, and can be tolerated. One that is not copied cannot.
    return result.unwritten(Outcome.FAILED if outcome is Outcome.DAMAGED else outcome, problem)
