"""The journal of a run on a tree, and bringing the record up to date from it.

A worker journals its intent before it puts anything in place, and a receipt once that is durable. Where
there is no receipt, the tree's content says what happened.
"""

import os
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from itertools import chain

from msgspec import Struct
from msgspec.structs import replace

from levelshift.catalogue.listing import ROOT
from levelshift.catalogue.roots import STATE
from levelshift.destinations.into.contents import file_at, list_files, moved, parents_of
from levelshift.destinations.into.record import RecordUpdate, update_record
from levelshift.disk import operations
from levelshift.disk.operations import move_without_replacing, remove_tree
from levelshift.problems import PackageError, Problem, Reason
from levelshift.results import Action, FileRow, Outcome, Result, raw_path
from levelshift.state import journal
from levelshift.state.leftovers import keep
from levelshift.state.runs import RunFolder

ASIDE = ".aside"
"""The ending under which what is being replaced waits, where it cannot be exchanged."""


class Intent(Struct, frozen=True):
    """An item that is about to be put in place, or removed."""

    staged: str
    """The name in `.levelshift/staging/` of its new files, and after an exchange, of the old."""
    path: bytes
    old: tuple[tuple[bytes, str | None], ...]
    """What the tree has of it, each with its digest if that is proved to be ours."""
    update: RecordUpdate
    result: Result

    def __post_init__(self) -> None:
        paths = [self.path, *(path for path, _ in self.old), *(copy.path for copy in self.update.copies)]
        if any(path.startswith(b"/") or b".." in path.split(b"/") for path in paths) or "/" in self.staged:
            raise ValueError("a path leaves the tree")

    def changed_paths(self) -> list[bytes]:
        """The item, and each file of it that comes or goes."""
        return [self.path, *map(_path_of, self.result.files)]


class Receipt(Struct, frozen=True):
    """A change of the record: for an intent that is carried out, or for an item that needed none."""

    done: str
    """The intent's staged name, or nothing."""
    update: RecordUpdate


class Receipts(Struct, frozen=True):
    """Those of one lot, or of a batch's items that did not move. They share a frame."""

    receipts: list[Receipt]


class _AnyFrame(Struct, frozen=True):
    """Of an intent only its name, since nearly all of them have a receipt and need not be read."""

    staged: str | None = None
    receipts: list[Receipt] = []


def staging_folder(root: str) -> str:
    return f"{root}/{STATE}/staging"


def sync_folders_above(root: str, paths: Iterable[bytes]) -> None:
    """Make it durable that these paths have come or gone.

    A folder may have become a link, which is not followed.
    """
    folders = {ROOT}
    for path in paths:
        folders.update(parents_of(os.fsdecode(path)))
    real = (file_at(root, folder) for folder in folders)
    operations.sync_folders([f"{root}/{folder.path}" for folder in real if folder and folder.is_folder])


def effect_of(root: str, intent: Intent) -> tuple[RecordUpdate, Result | None]:
    """What has become of an intent, by the tree's content. There is no result if nothing has."""
    new = {copy.path: copy for copy in intent.update.copies}
    old = dict(intent.old)
    now = {path: _digest_at(root, path) for path in old | new}
    placed = tuple(copy for path, copy in new.items() if now[path] == copy.content)
    update = RecordUpdate(tuple(path for path in now if now[path] is None), placed)
    arrived = {copy.path for copy in placed}

    def has_happened(row: FileRow) -> bool:
        if row.action is Action.REMOVED:
            return now.get(_path_of(row)) is None
        return _path_of(row) in arrived

    files = tuple(filter(has_happened, intent.result.files))
    if len(files) == len(intent.result.files):
        return replace(intent.update, copies=placed), intent.result
    if not files:
        return update, None
    problem = Problem(Reason.PARTLY_WRITTEN, "partly written (its writer was stopped); run it again")
    return update, replace(intent.result.unwritten(Outcome.FAILED, problem), files=files)


def results_in(
    root: str, segments: Iterable[str], only: Container[str] | None = None
) -> Iterator[tuple[str, Result]]:
    """What these batches put in place, by path. It is durable once this returns it."""
    for segment in segments:
        done = {
            receipt.done for frame in journal.kept_entries_in(segment, Receipts) for receipt in frame.receipts
        }
        for intent in journal.kept_entries_in(segment, Intent):
            path = os.fsdecode(intent.path)
            if only is None or path in only:
                result = intent.result if intent.staged in done else _recover_intent(root, intent)[1]
                if result:
                    yield path, result


def record_run(run: RunFolder) -> None:
    """Add what a run did to the record, and empty the staging folder. Only the holder of the lock may."""
    updates = _updates_of(run)
    if first := next(updates, None):
        update_record(run.root, chain([first], updates))
    remove_tree(staging_folder(run.root))


def keep_what_is_not_ours(root: str, intent: Intent, why: str) -> None:
    """Move to `kept/` whatever an intent has left in the staging folder that is not proved to be ours."""
    staging = staging_folder(root)
    ours = {digest for _, digest in intent.old} | {copy.content for copy in intent.update.copies}
    for name in (intent.staged, intent.staged + ASIDE):
        try:
            files = list_files(staging, name)
            others = [file.path for file in files if not file.is_folder and file.digest(staging) not in ours]
        except (PermissionError, PackageError):
            others = [name]
        for path in others:
            was = moved(path, name, os.fsdecode(intent.path))
            keep(root, f"{staging}/{path}", os.path.basename(was), f"{was} in the tree {why}")


def _updates_of(run: RunFolder) -> Iterator[RecordUpdate]:
    for segment in run.segments():
        unconcluded = set()
        for frame in journal.entries_in(segment, _AnyFrame):
            if frame.staged:
                unconcluded.add(frame.staged)
            for receipt in frame.receipts:
                unconcluded.discard(receipt.done)
                yield receipt.update
        for intent in journal.entries_in(segment, Intent) if unconcluded else ():
            if intent.staged in unconcluded:
                yield _recover_intent(run.root, intent)[0]
                keep_what_is_not_ours(run.root, intent, "was changed as an interrupted run replaced it")


def _recover_intent(root: str, intent: Intent) -> tuple[RecordUpdate, Result | None]:
    """The same as `effect_of`, where the writer may have died between any two of its steps."""
    with suppress(PermissionError):  # the next look at the item meets that too, and gives it a row
        _put_back_unreplaced(root, intent)
        sync_folders_above(root, intent.changed_paths())
    return effect_of(root, intent)


def _put_back_unreplaced(root: str, intent: Intent) -> None:
    """Put back a file that was moved aside, and whose replacement never came.

    Without an exchange, what is replaced is moved aside first, so its name is free for a moment.
    """
    for path in sorted(os.fsdecode(copy.path) for copy in intent.update.copies):
        aside = file_at(staging_folder(root), moved(path, os.fsdecode(intent.path), intent.staged + ASIDE))
        folder = file_at(root, os.path.dirname(path) or ROOT)
        if aside and folder and folder.is_folder and file_at(root, path) is None:
            move_without_replacing(f"{staging_folder(root)}/{aside.path}", f"{root}/{path}")


def _path_of(row: FileRow) -> bytes:
    return raw_path(row.file, row.file_bytes)


def _digest_at(root: str, path: bytes) -> str | None:
    with suppress(PermissionError):
        file = file_at(root, os.fsdecode(path))
        return file.digest(root) if file else None
    return "unreadable"
