"""Clearing a tree's staging folder: what is ours is removed, and all else goes to `kept/`."""

import errno
import os
from collections.abc import Iterable

from levelshift.catalogue.files import ListedFile, list_files, moved
from levelshift.catalogue.roots import STATE
from levelshift.catalogue.selection import belongs_to_storage
from levelshift.disk import operations
from levelshift.disk.reading import is_open_for_writing
from levelshift.state.kept import keep_for_a_person
from levelshift.state.record import ItemRecord

ASIDE = ".aside"
"""The ending under which what is being replaced waits, where it cannot be exchanged."""


def staging_folder(root: str) -> str:
    return f"{root}/{STATE}/staging"


def clear_displaced(root: str, note: ItemRecord) -> None:
    """Clear what moving an item has left, be that its old files or its new ones."""
    staging = staging_folder(root)
    ours = {(os.fsdecode(content.path).casefold(), content.digest) for content in note.contents}
    for name in (f"{note.staged}", f"{note.staged}{ASIDE}"):
        try:
            for file in list_files(staging, name):
                was = moved(file.path, name, os.fsdecode(note.path))
                if not file.is_folder and not _is_ours(staging, file, was.casefold(), ours):
                    keep_for_a_person(root, f"{staging}/{file.path}", was)
        except OSError as error:
            # It holds what another user has closed to us, or a path that is too long to move a file by.
            if error.errno not in (errno.EACCES, errno.EPERM, errno.ENAMETOOLONG):
                raise
            keep_for_a_person(root, f"{staging}/{name}", os.fsdecode(note.path))
        operations.remove_or_leave(f"{staging}/{name}")


def clear_staging(root: str, notes: Iterable[ItemRecord]) -> None:
    """Empty the staging folder. What no note names was never moved, or has been gone through before."""
    staging = staging_folder(root)
    if os.path.isdir(staging):
        names = {name.removesuffix(ASIDE) for name in os.listdir(staging)}
        for note in notes if names else ():
            if note.staged in names:
                clear_displaced(root, note)
        operations.remove_or_leave(staging)


def _is_ours(staging: str, file: ListedFile, was: str, ours: set[tuple[str, str]]) -> bool:
    if belongs_to_storage(os.path.basename(was)):  # such as `.nfs0001`, which a reader has open
        return True
    # Whatever it holds now, someone is editing it. But the writer of a hard link is an uploader.
    if file.is_regular and not file.has_other_link and is_open_for_writing(f"{staging}/{file.path}"):
        return False
    try:
        return (was, file.identity) in ours or (was, file.digest(staging)) in ours
    except FileNotFoundError:  # SMB lists a removed file until its last reader has let go
        return True
    except PermissionError:  # we can read all that we put there
        return False
