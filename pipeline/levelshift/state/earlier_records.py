"""Reading the records of trees that 0.2.0 and 0.3.0 built, and the journals of their killed runs.

Neither has stamps that we can use, so the next run reads the source and the tree once. 0.2.0 kept one digest
for each item, of its files' names, inodes, sizes and mtimes. Where that still holds, the files are ours.
"""

import os
from collections.abc import Container, Iterable, Iterator
from contextlib import closing, suppress
from itertools import groupby

from msgspec import Struct, convert
from xxhash import xxh3_128_hexdigest

from levelshift.catalogue.files import FOLDER, ListedFile, file_at, list_files, moved
from levelshift.catalogue.stamps import stamp_of_early_copy
from levelshift.results import Result
from levelshift.state import journal, record
from levelshift.state.folder import local
from levelshift.state.record import Content, ItemRecord, RecordUpdate, TreeMarker
from levelshift.state.runs import RunFolder
from levelshift.state.tree_staging import ASIDE, staging_folder

# A file that 0.3.0 took over from 0.2.0, and never read, has no content in its row. The column `tree_hint`
# then begins with its `stamp_of_early_copy`.
_FILES_OF_VERSION_2 = """
SELECT coalesce(package, path), package NOT NULL, path, coalesce(content, substr(tree_hint, 1, 16)), original
FROM copies WHERE content IS NOT 'folder' ORDER BY 1, 2"""


class _ItemOfVersion1(Struct, frozen=True, array_like=True):
    source: str
    placed: str
    unlinked: str | None
    """With `--link`, the same digest without the numbers of the files that are the source's own."""
    migrated_for: str | None
    is_package: bool


class _IntentOfVersion1(Struct, frozen=True):
    path: str
    staged: str
    old: str | None
    copy: _ItemOfVersion1 | None
    result: Result


class _FileOfVersion2(Struct, frozen=True, array_like=True):
    path: bytes
    package: bytes | None
    original: str | None
    content: str


class _UpdateOfVersion2(Struct, frozen=True):
    copies: list[_FileOfVersion2]


class _IntentOfVersion2(Struct, frozen=True):
    staged: str
    path: bytes
    old: list[tuple[bytes, str | None]]
    update: _UpdateOfVersion2
    result: Result


def convert_record(root: str) -> None:
    """Give such a tree today's record. Only the holder of the lock may."""
    marker = record.read_marker(root)
    if marker and marker.version < record.VERSION:
        record.update_record(root, converted_rows(root, marker))
        record.mark_as_tree(root, local(marker.source))


def notes_of_earlier_run(run: RunFolder) -> Iterator[ItemRecord]:
    """The intents in a killed run's journal, as the notes that a run would make today."""
    for segment in run.segments():
        for first in journal.entries_in(segment, _IntentOfVersion1):
            contents = _contents_of_version_1(run.root, run.info().source or "", first.path, first.copy)
            for name in (first.staged, first.staged + ASIDE):
                files = _files_at(staging_folder(run.root), name)
                if _digest(files, name) in (first.old, first.copy and first.copy.placed):
                    contents += [
                        Content(os.fsencode(moved(f.path, name, first.path)), stamp_of_early_copy(f))
                        for f in files
                    ]
            yield ItemRecord(os.fsencode(first.path), first.result.is_package, contents, staged=first.staged)
        for second in journal.entries_in(segment, _IntentOfVersion2):
            pairs = [*second.old, *((file.path, file.content) for file in second.update.copies)]
            contents = [Content(path, digest or "") for path, digest in pairs if digest != FOLDER]
            yield ItemRecord(second.path, second.result.is_package, contents, staged=second.staged)


def converted_rows(root: str, marker: TreeMarker) -> Iterator[RecordUpdate]:
    """The rows that today's record has in place of an earlier one."""
    for path, item in convert(marker.copies, dict[str, _ItemOfVersion1]).items():
        contents = _contents_of_version_1(root, marker.source, path, item)
        yield RecordUpdate([], ItemRecord(os.fsencode(path), item.is_package, contents))
    with closing(record.open_record(root)) as old:
        for (item_path, is_package), rows in groupby(old.rows(_FILES_OF_VERSION_2), lambda row: row[:2]):
            yield RecordUpdate(
                [], ItemRecord(item_path, bool(is_package), [Content(*row[2:]) for row in rows])
            )


def _contents_of_version_1(root: str, source: str, path: str, item: _ItemOfVersion1 | None) -> list[Content]:
    """The item's files, if they have the numbers that 0.2.0 recorded."""
    files = _files_at(root, path)
    linked = {file.path for file in files if item and item.unlinked and _is_in_source(source, file)}
    if item and (item.placed == _digest(files, path) or item.unlinked == _digest(files, path, linked)):
        return [Content(os.fsencode(file.path), stamp_of_early_copy(file)) for file in files]
    return []


def _is_in_source(source: str, file: ListedFile) -> bool:
    original = file_at(source, file.path)
    return original is not None and file.is_regular and os.path.samestat(original.status, file.status)


def _files_at(root: str, path: str) -> list[ListedFile]:
    with suppress(OSError):
        return [file for file in list_files(root, path) if file.can_be_copied and not file.is_folder]
    return []


def _digest(files: Iterable[ListedFile], path: str, linked: Container[str] = ()) -> str:
    items = []
    for file in files:
        status = file.status
        numbers = () if file.path in linked else (status.st_ino, status.st_size, status.st_mtime_ns)
        items.append((file.path[len(path) + 1 :], *numbers))
    return xxh3_128_hexdigest(ascii(sorted(items)).encode())
