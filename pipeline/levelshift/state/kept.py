"""`.levelshift/kept/`: other people's files that were in the way. Nothing ever removes them.

Those that a person must hear of wait in `kept/new/`, which outlasts a kill. The run that exits 3 for them
gives that folder its own id.
"""

import errno
import os
from collections.abc import Iterator
from contextlib import suppress

from levelshift.catalogue.listing import DEEPEST
from levelshift.catalogue.roots import STATE
from levelshift.disk import operations
from levelshift.disk.paths import parents_of
from levelshift.disk.swap import PREFIX
from levelshift.log import log

UNTOLD = "new"

_MOST_NAMED = 10
_LONGEST_NAME = 143
"""In bytes. Most file systems allow 255, and eCryptfs only this."""


def keep(root: str, path: str, target: str) -> None:
    """Move a temporary file that might be the better copy of `target` to where nothing removes it."""
    kept = f"{kept_folder(root)}/{_unique(target)}"
    operations.ensure_folder(kept_folder(root), private=True)
    try:
        operations.rename(path, kept)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        # Its package is on another file system, so it stays there, under a name that is not temporary.
        kept = f"{os.path.dirname(path)}/{PREFIX}{os.urandom(8).hex()}.kept"
        operations.rename(path, kept)
    operations.sync_folders([os.path.dirname(kept), f"{root}/{STATE}"])
    log.warning(
        "%s was left by an interrupted run or a copy of one, and may be an upload or an only copy; "
        "it is kept as %s",
        os.path.normpath(path),
        kept,
    )


def keep_for_a_person(root: str, path: str, was: str) -> None:
    """Move someone's file or folder into `kept/new/`, under the path that it had if that is free."""
    new = f"{kept_folder(root)}/{UNTOLD}"
    operations.ensure_folder(kept_folder(root), private=True)
    operations.ensure_folder(new)
    above = [f"{new}/{folder}" for folder in parents_of(was)]
    is_free = ".." not in was.split("/") and len(above) <= DEEPEST and not any(map(os.path.islink, above))
    try:
        if not is_free or os.path.lexists(f"{new}/{was}"):
            raise FileExistsError
        operations.ensure_folder(os.path.dirname(f"{new}/{was}"))
        operations.rename(path, f"{new}/{was}")
    except OSError:  # also where a file is in a folder's way, or the path is too long
        above = []
        operations.rename(path, f"{new}/{_unique(os.path.basename(was))}")
    operations.sync_folders([*above, new, kept_folder(root), f"{root}/{STATE}"])


def tell_of_kept(root: str, run_id: str | None) -> int:
    """Warn of the files in `kept/new/`, and count them. With a `run_id`, that run will mark them as told."""
    count = 0
    for count, path in enumerate(_untold(root), 1):
        if count <= _MOST_NAMED:
            folder = f"{kept_folder(root)}/{run_id or UNTOLD}"
            log.warning("someone else wrote %s; it is kept in %s", path, folder)
    return count


def _untold(root: str) -> Iterator[str]:
    """The files in `kept/new/`. A folder that we may not look into counts as one."""
    new = f"{kept_folder(root)}/{UNTOLD}"
    closed: list[OSError] = []
    for folder, folders, files in os.walk(new, onerror=closed.append):
        links = [name for name in folders if os.path.islink(f"{folder}/{name}")]
        yield from (os.path.relpath(f"{folder}/{name}", new) for name in sorted(files + links))
    yield from (os.path.relpath(error.filename, new) for error in closed if error.filename != new)


def mark_as_told(root: str, run_id: str) -> None:
    """Give `kept/new/` the id of the run that has reported it. If that is lost, the next one does too."""
    with suppress(OSError):
        operations.rename(f"{kept_folder(root)}/{UNTOLD}", f"{kept_folder(root)}/{run_id}")


def kept_folder(root: str) -> str:
    return f"{root}/{STATE}/kept"


def short_name(start: str, end: str) -> str:
    """A name that any file system can hold. If need be, it has only the last part of `end`."""
    room = _LONGEST_NAME - len(start)
    is_short = len(os.fsencode(end)) <= room
    return start + (end if is_short else os.fsencode(end)[-room:].decode(errors="ignore"))


def _unique(name: str) -> str:
    return short_name(f"{os.urandom(8).hex()}-", name)
