"""Finding one package's originals in a run's journal."""

import os

from msgspec import Struct

from levelshift.errors import RunError
from levelshift.results import Container
from levelshift.state import journal
from levelshift.state.journal import Damage, Entry, Original, Position
from levelshift.state.runs import RunFolder


class KeptOriginal(Struct, frozen=True):
    """A document as it was before a run, and where the journal keeps its bytes."""

    original: Original
    entry: Entry
    position: Position
    is_named: bool
    """Whether it was asked for by the path of its own file, and not by its package's."""


def originals_in_run(folder: RunFolder, place: str) -> tuple[list[KeptOriginal], list[str]]:
    """Find the originals of the package or file at a real path, and the damage that may hide others."""
    relative = os.path.relpath(place, folder.root)
    kept = {}
    damage = []
    for item in folder.read():
        if isinstance(item, Damage):
            damage.append(item.message)
            continue
        for original in item.entry.documents:
            is_named = _file_of(item.entry, original) == relative
            if is_named or item.entry.path == relative:
                # A batch that was retried has a second entry, which is the one that counts.
                kept[original.name] = KeptOriginal(original, item.entry, item.position, is_named)
    return list(kept.values()), damage


def read_original(kept: KeptOriginal) -> bytes:
    """Read an original's exact bytes, and check them against their hash."""
    data = journal.read_originals(kept.position)[kept.entry.documents.index(kept.original)]
    if journal.digest(data) != kept.original.old_sha256:
        raise RunError(f"the journal's {kept.original.name} fails its hash")
    return data


def _file_of(entry: Entry, original: Original) -> str | None:
    if entry.container is Container.FOLDER:
        return os.path.normpath(f"{entry.path}/{original.name}")
    return None
