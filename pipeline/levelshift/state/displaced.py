"""The originals that an upgrade displaced, while an uploader may still be writing to them.

A program that has a file open goes on writing to it after its name has gone to another. On a local disk the
kernel says whether there is such a program. On a share it cannot, and the writer gets no error either. So
there the file waits in `.levelshift/displaced/`, and later runs look whether anything was written to it.
"""

import errno
import os
import time
from contextlib import suppress
from functools import partial
from urllib.parse import unquote

from levelshift import overlap
from levelshift.catalogue.roots import STATE
from levelshift.disk import operations
from levelshift.disk.reading import digest_at, is_open_for_writing
from levelshift.disk.swap import PREFIX, Swap
from levelshift.log import log
from levelshift.state.kept import keep_for_a_person, short_name

_SECONDS_TO_WAIT = 3600
"""A run can follow another at once, as a release does its canary, while the uploader is still paused."""


def discard(root: str, swap: Swap, name: str, folder: int, digest: str | None) -> None:
    """Get rid of a temporary file that holds the swap's original, or its unused replacement.

    `digest` is what an original held when it was found to be one. It may have been written to since.
    """
    if is_open_for_writing(name, folder) is False or swap.new.is_at(name, folder):
        operations.remove(name, folder)
        return
    # The name has all that a later run needs: when, with which content, and as what it was displaced.
    start = f"{int(time.time())}-{digest}-{os.urandom(3).hex()}-"
    waiting = f"{_folder(root)}/{short_name(start, swap.target.replace('%', '%25').replace('/', '%2F'))}"
    os.stat(f"{root}/{STATE}")  # if the share has gone, nothing must be made in its empty mount point
    operations.ensure_folder(_folder(root), private=True)
    try:
        operations.rename(name, waiting, folder)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        # Its package is on another file system, so it waits there, under a name that all runs pass over.
        beside = f"{PREFIX}{os.urandom(8).hex()}.displaced.tmp"
        operations.symlink(f"{swap.folder_path(root)}/{beside}", waiting)
        operations.rename(name, beside, folder)


def compare_displaced(root: str) -> None:
    """Keep each file that was written to, and remove the others once they have waited long enough."""
    with suppress(FileNotFoundError):
        overlap.for_each(partial(_compare, root), os.listdir(_folder(root)))


def _compare(root: str, name: str) -> None:
    waiting = f"{_folder(root)}/{name}"
    try:
        since, digest, _, target = name.split("-", 3)
        is_due = time.time() > int(since) + _SECONDS_TO_WAIT
    except ValueError:  # such as `.nfs0001`, which is the client's to remove
        return
    is_link = os.path.islink(waiting)
    path = os.readlink(waiting) if is_link else waiting
    if is_link and not os.path.basename(path).startswith(PREFIX):
        return
    was = unquote(target)
    try:
        if digest_at(path) != digest:
            log.warning("someone went on writing to %s after a run had replaced it; that upload is kept", was)
            if is_link:
                _copy_over(path, waiting)
            keep_for_a_person(root, waiting, was)
        elif is_due and not is_open_for_writing(path):
            operations.remove(path)
            operations.remove(waiting)
    except FileNotFoundError:
        log.warning(
            "%s has gone with its package, so nobody has compared it; if that moved, look at it", path
        )
        operations.remove(waiting)
    except OSError as error:
        log.warning("cannot compare %s, so it stays: %s", waiting, error.strerror)


def _copy_over(path: str, link: str) -> None:
    """Put a file's bytes in the place of the link to it. The file stays, since its writer may go on."""
    copy = f"{os.path.dirname(link)}/{os.urandom(8).hex()}"
    with open(path, "rb") as source, open(operations.create(copy), "wb") as target:
        operations.copy(target.fileno(), source.fileno(), 0, os.fstat(source.fileno()).st_size)
        operations.sync(target.fileno())
    operations.rename(copy, link)


def _folder(root: str) -> str:
    return f"{root}/{STATE}/displaced"
