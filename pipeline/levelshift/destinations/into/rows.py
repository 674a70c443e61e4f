"""What the report and the record say of an item, once the tree has its files."""

import os
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from levelshift.catalogue.files import FOLDER, ListedFile
from levelshift.destinations.into.copying import StagedFile, placed_row, written_result
from levelshift.destinations.into.planning import Place, unchanged_result
from levelshift.destinations.into.tree import Tree
from levelshift.results import Action, FileRow, Result, file_row
from levelshift.spelling import path_text
from levelshift.state.record import Content, ItemRecord, RecordUpdate, content_stamp


def result_of(tree: Tree, place: Place, files: list[StagedFile]) -> Result:
    rows = list(_changed_files(tree, place, files))
    is_unchanged = place.right and not rows
    result = unchanged_result(place) if is_unchanged else written_result(place.result, place.rewrite, rows)
    size = sum(file.status.st_size for file in files if not file.source.is_folder)
    result = replace(result, package_size=size)
    return result.with_stamp(content_stamp(contents_of(files))) if tree.setup.deep else result


def note_of(tree: Tree, place: Place, files: list[StagedFile], staged: str) -> ItemRecord:
    """The row that stands if the run is killed. It names all that may change, with what is ours there."""
    spelt = {key: content.path for row in place.rows for key, content in tree.contents_of(place.item, row)}
    pairs = [*place.ours, *((key, "") for key in place.tree if not place.is_ours(key))]
    contents = [
        Content(spelt.get(key) or os.fsencode(key), digest) for key, digest in pairs if digest != FOLDER
    ]
    path = os.fsencode(place.path)
    is_package = place.result.is_package or any(row.is_package and row.path == path for row in place.rows)
    return ItemRecord(path, is_package, contents + contents_of(files) + _beside(tree, place), staged=staged)


def update_of(tree: Tree, place: Place, files: list[StagedFile]) -> RecordUpdate:
    """The row of an item whose files have these numbers."""
    path = os.fsencode(place.path)
    forgotten = [row.path for row in place.rows if row.path != path]
    contents = contents_of(files) + _beside(tree, place)
    if not (files or contents):
        return RecordUpdate([*forgotten, path], None)
    in_tree = {tree.key(file.source.path): ListedFile(file.source.path, file.status) for file in files}
    # Linking a file has changed the numbers of the source's file too.
    in_source = (ListedFile(f.source.path, f.status) if f.is_linked else f.source for f in files)
    # With no stamp, the next run looks again, and needs a person again.
    tree_stamp = "" if any(file.lacks_readers for file in files) else tree.tree_stamp(place.item, in_tree)
    stamps = (place.item.stamp(in_source), tree_stamp)
    return RecordUpdate(
        forgotten, ItemRecord(path, place.result.is_package, contents, place.made_for, *stamps)
    )


def contents_of(files: Iterable[StagedFile]) -> list[Content]:
    return [
        Content(os.fsencode(f.source.path), f.content, f.original) for f in files if not f.source.is_folder
    ]


def _beside(tree: Tree, place: Place) -> list[Content]:
    """The files of its old rows that are now excluded, or are items of their own. They stay ours."""
    contents = ((os.fsdecode(content.path), content) for row in place.rows for content in row.contents)
    return [
        Content(content.path, content.digest)
        for path, content in contents
        if not tree.covers(place.item, path) and os.path.lexists(f"{tree.setup.home}/{path}")
    ]


def _changed_files(tree: Tree, place: Place, files: list[StagedFile]) -> Iterator[FileRow]:
    """A row for each file that has another content than it had, or than the reports last gave it."""
    package = place.result.path if place.result.is_package else None
    rows = place.rows or tree.rows_above(place.item)
    last = {key: (row, content) for row in rows for key, content in tree.contents_of(place.item, row)}
    is_unreported = any(row.staged for row in rows)
    for file in files:
        path = file.source.path
        _, was = last.get(tree.key(path), (None, None))
        is_news = was and (was.path != os.fsencode(path) or (was.original and was.digest != file.content))
        is_changed = is_unreported or is_news or place.digests.get(tree.key(path)) != file.content
        if is_changed and not file.source.is_folder:
            yield placed_row(package, path, file.status.st_size, file.sha256)
    staying = {file.source.path for file in files if not file.source.is_folder}
    sizes = {key: file.status.st_size for key, file in place.tree.items() if not file.is_folder}
    for key in sorted(last.keys() | sizes.keys() if is_unreported else sizes):
        row, was = last.get(key, (None, None))
        path = os.fsdecode(was.path) if was else place.source.get(key, place.tree[key]).path
        if path not in staying:
            of = path_text(os.fsdecode(row.path)) if row and row.is_package else package
            yield file_row(of, path, Action.REMOVED, sizes.get(key, 0))
