"""The hash test. A journal entry is only an intent: a document's hash says what happened.

Retry, recovery and rollback all decide by it.
"""

import hashlib
from contextlib import closing
from enum import Enum, auto

from msgspec.structs import replace

from levelshift.catalogue.opening import open_recorded
from levelshift.catalogue.store import is_loose
from levelshift.disk.swap import modified
from levelshift.problems import PackageError
from levelshift.reasons import left_alone, partly_written
from levelshift.results import Action, FileRow, Outcome, Result, file_row
from levelshift.state.journal import Entry, Original


class Effect(Enum):
    """What became of the intent to replace one document."""

    NOT_APPLIED = auto()
    APPLIED = auto()
    CHANGED = auto()
    """Someone else replaced or removed it, before our swap or after."""


def effect_on(document: Original, sha256: str | None) -> Effect:
    """The test itself, given the hash that the document has now."""
    if sha256 == document.new_sha256:
        return Effect.APPLIED
    if sha256 == document.old_sha256:
        return Effect.NOT_APPLIED
    return Effect.CHANGED


def result_by_hashes(root: str, entry: Entry) -> Result:
    """The true result of an entry whose writer is gone."""
    if not entry.result.files:  # 0.1.0 journalled no rows of `files`
        entry = replace(entry, result=replace(entry.result, files=_file_rows(entry)))
    try:
        hashes = _hashes_now(root, entry)
    except (OSError, PackageError) as error:
        return left_alone(entry.result, error)
    effects = {document.name: effect_on(document, hashes.get(document.name)) for document in entry.documents}
    applied = [name for name, effect in effects.items() if effect is Effect.APPLIED]
    changed = [name for name, effect in effects.items() if effect is Effect.CHANGED]
    if len(applied) == len(effects):
        return entry.result
    if applied and changed:
        return partly_written(entry.result, f"someone changed {changed[0]} meanwhile", applied)
    if applied:
        return partly_written(entry.result, "its writer was stopped between two documents", applied)
    if changed:
        return left_alone(entry.result, modified(changed[0]))
    return entry.result.unwritten(Outcome.PENDING)


def _hashes_now(root: str, entry: Entry) -> dict[str, str]:
    """Of the entry's documents that are still there. They are streamed, since the driver does this too."""
    names = {document.name for document in entry.documents}
    hashes = {}
    with closing(open_recorded(root, entry.path, entry.container, names, in_memory=False)) as store:
        for name, pieces in store.stream(names):
            sha256 = hashlib.sha256()
            for piece in pieces:
                sha256.update(piece)
            hashes[name] = sha256.hexdigest()
    return hashes


def _file_rows(entry: Entry) -> tuple[FileRow, ...]:
    """An archive's own hash is not known."""
    hashes = [document.new_sha256 if is_loose(entry.container) else None for document in entry.documents]
    return tuple(
        file_row(entry.result.path, swap.target, Action.WRITTEN, swap.new.size, sha256)
        for swap, sha256 in zip(entry.files, hashes, strict=False)
    )
