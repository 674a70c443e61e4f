"""Recovery: finding out what became of journal entries whose writer is gone, and tidying up after it.

An entry is only an intent. The hash test says what happened: a document has its old hash, its new one, or
one that shows someone else's change. Retry, recovery and rollback all decide by it.
"""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from enum import Enum, auto

from msgspec.structs import replace

from levelshift.catalogue.listing import is_ours, walk
from levelshift.catalogue.opening import open_recorded, passes_a_link
from levelshift.catalogue.selection import Selection
from levelshift.catalogue.store import is_loose
from levelshift.disk import operations
from levelshift.disk.swap import aside_of, modified
from levelshift.log import log
from levelshift.problems import PackageError
from levelshift.reasons import left_alone, partly_written, took_effect
from levelshift.results import Action, FileRow, Outcome, Result, file_row
from levelshift.state.journal import Entry, Original
from levelshift.state.leftovers import clear_stray, clear_swap
from levelshift.state.runs import RunFolder


class Effect(Enum):
    """What became of the intent to replace one document."""

    NOT_APPLIED = auto()
    APPLIED = auto()
    CHANGED = auto()
    """Someone else replaced or removed it, before our swap or after."""


def recover_package(root: str, attempts: Sequence[Entry]) -> Result:
    """One package's result, from its entries in one run, oldest first. What it calls written is durable."""
    for entry in attempts:
        _clear_entry(root, entry, {})
    # Its writer may have died between a rename and its sync.
    with suppress(PermissionError):  # the hash test meets that too, and gives it a row
        operations.sync_folders([swap.folder_path(root) for entry in attempts for swap in entry.files])
    for entry in attempts:
        result = result_by_hashes(root, entry)
        # The first attempt that took any effect read the whole original, so only it knows every loss.
        if took_effect(result):
            break
    return result


def recover_packages(root: str, entries: Iterable[Entry]) -> dict[str, Result]:
    """Recover each package of one batch, and return the results by path."""
    attempts = defaultdict(list)
    for entry in entries:
        attempts[entry.path].append(entry)
    return {path: recover_package(root, of_package) for path, of_package in attempts.items()}


def tidy(runs: Sequence[RunFolder]) -> list[RunFolder]:
    """Clear every temporary file that these runs left. Only the holder of the lock may.

    Returns the runs that are done with. The others stay open, so that a later run tries again.
    """
    if not runs:
        return []
    root = runs[0].root
    found = _find_temporaries(root, {run.selection() for run in runs})
    done = []
    for run in runs:
        cleared = [_clear_entry(root, entry, found) for entry in run.entries()]
        if all(cleared):
            done.append(run)
    journal_is_whole = all(run.is_original() for run in runs)
    for name, folders in found.items():
        for folder in folders:
            clear_stray(root, f"{folder}/{name}", journal_is_whole=journal_is_whole)
    return done


def effect_on(document: Original, sha256: str | None) -> Effect:
    """Apply the hash test to a document, given the hash that it has now."""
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


def _find_temporaries(root: str, selections: Iterable[Selection]) -> dict[str, set[str]]:
    """The folders in which each name is found. A package that was moved or copied took its files along."""
    found = defaultdict(set)
    for selection in selections:
        for _, entry in walk(root, selection):
            if is_ours(entry):
                found[entry.name].add(os.path.normpath(os.path.dirname(entry.path)))
    return found


def _clear_entry(root: str, entry: Entry, found: dict[str, set[str]]) -> bool:
    """Clear one entry's temporary files.

    False if we may not look. The entry's names leave `found`, so that they are not taken for strays.
    """
    cleared = True
    for swap in entry.files:
        folders = found.pop(swap.temporary, set()) | found.pop(aside_of(swap.temporary), set())
        if not passes_a_link(root, os.path.dirname(swap.target)):
            folders.add(swap.folder_path(root))
        try:
            for folder in sorted(folders):
                clear_swap(root, swap, folder)
        except PermissionError:
            log.warning("cannot look for temporary files in %s: permission denied", entry.path)
            cleared = False
    return cleared


def _hashes_now(root: str, entry: Entry) -> dict[str, str]:
    """The hashes of the entry's documents that are still there.

    They are streamed, since the driver does this too.
    """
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
    """The rows of `files` for an entry that has none. An archive's own hash is not known."""
    hashes = [document.new_sha256 if is_loose(entry.container) else None for document in entry.documents]
    return tuple(
        file_row(entry.result.path, swap.target, Action.WRITTEN, swap.new.size, sha256)
        for swap, sha256 in zip(entry.files, hashes, strict=False)
    )
