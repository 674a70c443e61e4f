"""Clearing a tree's staging folder: what is ours is removed, and all else goes to `kept/`.

A name there that has no ending holds only what we built, or have gone through. One with an ending may hold
what was in the tree, so that even with no journal nothing of someone else's is deleted.
"""

import errno
import os
from collections.abc import Iterable
from contextlib import suppress

from levelshift.catalogue.files import ListedFile, list_files, moved
from levelshift.catalogue.roots import STATE
from levelshift.catalogue.selection import belongs_to_storage
from levelshift.catalogue.stamps import stamp_of_early_copy
from levelshift.disk import operations
from levelshift.disk.file_systems import mounts_beneath
from levelshift.disk.reading import is_open_for_writing
from levelshift.log import log
from levelshift.state.kept import keep_for_a_person
from levelshift.state.record import ItemRecord

MOVING = ".moving"
"""The ending that a staged item gets before it is exchanged with the one in the tree."""
ASIDE = ".aside"
"""The ending under which what is being replaced waits, where it cannot be exchanged."""

# It holds what another user has closed to us, another file system, or a path that is too long.
_CANNOT_BE_TAKEN_APART = (errno.EACCES, errno.EPERM, errno.EXDEV, errno.EBUSY, errno.ENAMETOOLONG)


def staging_folder(root: str) -> str:
    return f"{root}/{STATE}/staging"


def clear_displaced(root: str, note: ItemRecord) -> None:
    """Clear what moving an item has left, be that its old files or its new ones."""
    for ending in (MOVING, ASIDE):
        _go_through(root, f"{note.staged}{ending}", note)
    operations.remove_or_leave(f"{staging_folder(root)}/{note.staged}")


def clear_staging(root: str, notes: Iterable[ItemRecord]) -> None:
    """Empty the staging folder, as far as that can be done now. No leftover stops a run."""
    staging = staging_folder(root)
    if not os.path.isdir(staging):
        return
    names = set(os.listdir(staging))
    stems = {name.partition(".")[0] for name in names}
    noted = {note.staged: note for note in (notes if names else ()) if note.staged in stems}
    mounts = {path.partition("/")[0] for path in mounts_beneath(staging)}
    for name in names:
        # 0.2.0 and 0.3.0 exchanged a name that has no ending, so a note counts for that too.
        note = noted.get(name.partition(".")[0])
        try:
            if name in mounts:
                keep_for_a_person(root, f"{staging}/{name}", os.fsdecode(note.path) if note else name)
            elif note or name.endswith((MOVING, ASIDE)):
                _go_through(root, name, note or ItemRecord(os.fsencode(name), False, []))
            else:
                operations.remove_or_leave(f"{staging}/{name}")
        except OSError as error:
            if error.errno not in _CANNOT_BE_TAKEN_APART:
                raise
            log.warning("%s/%s may be someone else's, and cannot be moved: %s", staging, name, error.strerror)
    with suppress(OSError):
        operations.remove_folder(staging)


def _go_through(root: str, name: str, note: ItemRecord) -> None:
    staging = staging_folder(root)
    path = f"{staging}/{name}"
    ours = {(os.fsdecode(content.path).casefold(), content.digest) for content in note.contents}
    try:
        for file in list_files(staging, name):
            was = moved(file.path, name, os.fsdecode(note.path))
            if not file.is_folder and not _is_ours(staging, file, was.casefold(), ours):
                keep_for_a_person(root, f"{staging}/{file.path}", was)
    except OSError as error:
        if error.errno not in _CANNOT_BE_TAKEN_APART:
            raise
        keep_for_a_person(root, path, os.fsdecode(note.path))
    operations.remove_or_leave(path)
    # What cannot be deleted yet loses its ending. SMB refuses that, but shows only files that have gone.
    with suppress(OSError):
        if os.path.lexists(path):
            operations.rename(path, f"{staging}/{os.urandom(8).hex()}")


def _is_ours(staging: str, file: ListedFile, was: str, ours: set[tuple[str, str]]) -> bool:
    if belongs_to_storage(os.path.basename(was)):  # such as `.nfs0001`, which a reader has open
        return True
    # Whatever it holds now, someone is editing it. But the writer of a hard link is an uploader.
    if file.is_regular and not file.has_other_link and is_open_for_writing(f"{staging}/{file.path}"):
        return False
    try:
        return (was, stamp_of_early_copy(file)) in ours or (was, file.digest(staging)) in ours
    except FileNotFoundError:  # SMB lists a removed file until its last reader has let go
        return True
    except PermissionError:  # we can read all that we put there
        return False
