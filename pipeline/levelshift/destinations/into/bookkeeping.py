"""What the record and the report will say of an item, once it has moved."""

import os
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from levelshift.destinations.into.contents import FOLDER, ListedFile, file_at
from levelshift.destinations.into.copying import StagedFile, written_result
from levelshift.destinations.into.intents import Intent
from levelshift.destinations.into.planning import ItemChanges, Place, Remove
from levelshift.destinations.into.record import CopyRecord, RecordUpdate
from levelshift.destinations.into.tree import stamp_of
from levelshift.results import Action, FileRow, Result, file_row, path_text
from levelshift.stages.job import Job


def intent_of(
    job: Job, plan: Place | Remove, name: str, files: Sequence[StagedFile], earlier: Result | None
) -> Intent:
    """The intent to move what is staged under `name`. `earlier` is how far another attempt got."""
    changes = plan.changes
    rewrite = plan.rewrite if isinstance(plan, Place) else None
    package = os.fsencode(plan.path) if plan.result.is_package else None
    copies = [*changes.staying.values(), *_new_copies(changes, files, package)]
    rows = [file.row(plan.result.path if package else None, file.source.path) for file in files]
    if earlier:
        rows += earlier.files
    result = written_result(plan.result, rewrite, [*rows, *_removed_rows(changes)])
    if job.deep:
        result = result.with_stamp(stamp_of(copies))
    old = tuple(
        (os.fsencode(file.path), None if key in changes.unproven else changes.digests[key])
        for key, file in changes.sides.tree.items()
    )
    return Intent(name, os.fsencode(plan.path), old, update_of(changes, copies), result)


def update_of(changes: ItemChanges, copies: Iterable[CopyRecord]) -> RecordUpdate:
    """The change that gives an item these rows in place of those that it has."""
    return RecordUpdate(tuple(copy.path for copy in changes.sides.copies.values()), tuple(copies))


def with_hints(job: Job, copy: CopyRecord) -> CopyRecord:
    """The row with the numbers that its file has now, unless someone may have written to it meanwhile."""
    path = os.fsdecode(copy.path)
    file = file_at(job.home, path)
    if file and copy.linked_inode:
        copy = replace(copy, linked_inode=str(file.status.st_ino))
    if file is None or not (file.is_folder or copy.tree_hint.startswith(file.identity)):
        return replace(copy, tree_hint="")
    source = file_at(job.root, path) if copy.linked_inode else None
    if source and source.hint == file.hint:  # linking has changed the numbers of the source's file too
        copy = replace(copy, source_hint=file.hint)
    return replace(copy, tree_hint=file.hint)


def _new_copies(
    changes: ItemChanges, files: Iterable[StagedFile], package: bytes | None
) -> Iterator[CopyRecord]:
    """The record's rows of new files. A file's hint is only begun, since a rename changes the rest."""
    for folder in changes.arriving:
        if folder.is_folder:
            yield CopyRecord(os.fsencode(folder.path), package, FOLDER, FOLDER, None, folder.hint)
    for file in files:
        yield CopyRecord(
            os.fsencode(file.source.path),
            package,
            file.original,
            file.content,
            changes.made_for if file.sha256 else None,
            file.source.hint,
            ListedFile(file.source.path, file.status).identity,
            str(file.status.st_ino) if file.is_linked else None,
        )


def _removed_rows(changes: ItemChanges) -> Iterable[FileRow]:
    arriving = {os.fsencode(file.path) for file in changes.arriving if not file.is_folder}
    for key, file in changes.leaving.items():
        copy = changes.sides.copies.get(key)
        path = copy.path if copy else os.fsencode(file.path)
        if not file.is_folder and path not in arriving:
            package = path_text(os.fsdecode(copy.package)) if copy and copy.package else None
            yield file_row(package, os.fsdecode(path), Action.REMOVED, file.status.st_size)
