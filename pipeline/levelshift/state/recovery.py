"""Recovery: finding out what became of journal entries whose writer is gone, and tidying up after it."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress

from levelshift.catalogue.listing import is_ours, walk
from levelshift.catalogue.opening import passes_a_link
from levelshift.catalogue.selection import Selection
from levelshift.disk import operations
from levelshift.disk.temporaries import aside_of
from levelshift.log import log
from levelshift.reasons import took_effect
from levelshift.results import Result
from levelshift.state.hashes import result_by_hashes
from levelshift.state.journal import Entry
from levelshift.state.leftovers import clear_stray, clear_swap
from levelshift.state.runs import RunFolder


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
    """The same for the packages of one batch, by path."""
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


def _find_temporaries(root: str, selections: Iterable[Selection]) -> dict[str, set[str]]:
    """The folders in which each name is found. A package that was moved or copied took its files along."""
    found = defaultdict(set)
    for selection in selections:
        for _, entry in walk(root, selection):
            if is_ours(entry):
                found[entry.name].add(os.path.normpath(os.path.dirname(entry.path)))
    return found


def _clear_entry(root: str, entry: Entry, found: dict[str, set[str]]) -> bool:
    """False if we may not look. The entry's names leave `found`, so that they are not taken for strays."""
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
