"""Reading the record of a tree that 0.2.0 built.

It has one digest for each item, of its files' names, inodes, sizes and mtimes. Where that still holds, the
files are ours, and the next run that looks at them records their content. Where it does not, as after a
restore, they are ours if they are what that run would write.
"""

import os
from collections.abc import Container, Iterable, Iterator
from contextlib import closing, suppress
from functools import lru_cache

from msgspec import Struct, convert
from xxhash import xxh3_128_hexdigest

from levelshift.destinations.into.contents import FOLDER, ListedFile, file_at, list_files
from levelshift.destinations.into.intents import ASIDE, Intent, Receipt, Receipts, staging_folder
from levelshift.destinations.into.record import (
    VERSION,
    CopyRecord,
    RecordUpdate,
    TreeMarker,
    TreeRecord,
    mark_as_tree,
    read_marker,
    record_in_memory,
    update_record,
)
from levelshift.problems import PackageError
from levelshift.results import Result
from levelshift.state import journal
from levelshift.state.folder import local
from levelshift.state.leftovers import keep
from levelshift.state.runs import RunFolder, run_folders


class _OldCopy(Struct, frozen=True, array_like=True):
    source: str
    placed: str
    unlinked: str | None
    """With `--link`, the same digest without the numbers of the files that are the source's own."""
    migrated_for: str | None
    is_package: bool


class _OldIntent(Struct, frozen=True):
    path: str
    staged: str
    old: str | None
    copy: _OldCopy | None
    result: Result

    def __post_init__(self) -> None:
        if self.path.startswith("/") or ".." in self.path.split("/") or not self.staged.isalnum():
            raise ValueError("a path leaves the tree")


def convert_record(root: str) -> None:
    """Give such a tree today's record, and today's journal to a run that died in it. It needs the lock."""
    marker = read_marker(root)
    if marker is None or marker.version == VERSION:
        return
    for run in run_folders(root):
        frames = []
        for intent in _intents_of(run):
            _keep_what_was_displaced(root, intent)
            files = _files_at(root, intent.path)
            if _digest(files, intent.path) == (intent.copy.placed if intent.copy else _digest([], "")):
                name = f"{intent.staged}old"
                frames.append(Intent(name, os.fsencode(intent.path), (), RecordUpdate(), intent.result))
        if frames:
            with closing(journal.Segment(run.segment(0))) as segment:
                receipts = [Receipt(frame.staged, RecordUpdate()) for frame in frames]
                segment.append([*map(journal.encode_frame, frames), journal.encode_frame(Receipts(receipts))])
    update_record(root, _updates(root, marker))
    mark_as_tree(root, local(marker.source))


def unconverted_record(root: str, run_id: str) -> TreeRecord | None:
    """The record of such a tree in memory, for a dry run. None for any other tree."""
    updates = _updates_during(root, run_id)
    return None if updates is None else record_in_memory(root, updates)


@lru_cache(maxsize=1)
def _updates_during(root: str, run_id: str) -> list[RecordUpdate] | None:
    marker = read_marker(root)
    return list(_updates(root, marker)) if marker and marker.version != VERSION else None


def _updates(root: str, marker: TreeMarker) -> Iterator[RecordUpdate]:
    items = list(convert(marker.copies, dict[str, _OldCopy]).items())
    for run in run_folders(root):
        items += [(intent.path, intent.copy) for intent in _intents_of(run) if intent.copy]
    for path, old in items:
        files = _files_at(root, path)
        linked = {file.path for file in files if old.unlinked and _is_in_source(marker.source, file)}
        if old.placed == _digest(files, path) or old.unlinked == _digest(files, path, linked):
            package = os.fsencode(path) if old.is_package else None
            yield RecordUpdate(copies=tuple(_copy(file, package, file.path in linked) for file in files))


def _copy(file: ListedFile, package: bytes | None, is_linked: bool) -> CopyRecord:
    content = FOLDER if file.is_folder else None
    inode = str(file.status.st_ino) if is_linked else None
    return CopyRecord(os.fsencode(file.path), package, content, content, None, "", file.identity, inode)


def _is_in_source(source: str, file: ListedFile) -> bool:
    original = file_at(source, file.path)
    return original is not None and file.is_regular and os.path.samestat(original.status, file.status)


def _intents_of(run: RunFolder) -> Iterator[_OldIntent]:
    for segment in run.segments() if run.info().source else ():
        yield from journal.entries_in(segment, _OldIntent)


def _keep_what_was_displaced(root: str, intent: _OldIntent) -> None:
    ours = (intent.old, intent.copy and intent.copy.placed, _digest([], ""))
    for name in (intent.staged, intent.staged + ASIDE):
        if _digest(_files_at(staging_folder(root), name), name) not in ours:
            keep(root, f"{staging_folder(root)}/{name}", os.path.basename(intent.path))


def _files_at(root: str, path: str) -> list[ListedFile]:
    with suppress(OSError, PackageError):
        return [file for file in list_files(root, path) if file.can_be_copied]
    return []


def _digest(files: Iterable[ListedFile], path: str, linked: Container[str] = ()) -> str:
    items = []
    for file in files:
        status = file.status
        numbers = () if file.path in linked else (status.st_ino, status.st_size, status.st_mtime_ns)
        if not file.is_folder:
            items.append((file.path[len(path) + 1 :], *numbers))
    return xxh3_128_hexdigest(ascii(sorted(items)).encode())
