"""The temporary files that a writer left: each is put back, removed, or kept in `.levelshift/kept/`.

The catalogue may be a copy that was taken during the run, with new inodes and half-copied files. So a
file is removed only with proof that it is the lesser copy, and put back only with proof that it is an
upload which we displaced. Whatever cannot be proved either way is kept.
"""

import os
from contextlib import ExitStack, suppress

from levelshift.disk import operations
from levelshift.disk.paths import open_folder_fd
from levelshift.disk.reading import CHUNK, digest_at, is_open_for_writing, open_to_read, read_at
from levelshift.disk.swap import Swap, aside_of, is_aside, status_of
from levelshift.log import log
from levelshift.state.displaced import discard
from levelshift.state.kept import keep


def clear_swap(root: str, swap: Swap, folder_path: str) -> None:
    """Deal with what is left of a journalled swap, in the folder where its package now is."""
    try:
        folder = open_folder_fd(folder_path)
    except (FileNotFoundError, NotADirectoryError):
        return
    try:
        swap.mend(folder)
        if _displaced_an_upload(swap, folder):
            swap.take_back(folder)
            # Inodes were the proof, and a restored backup can have the same by chance. So ours is kept.
            keep(root, f"{folder_path}/{swap.temporary}", swap.name)
        for name in (swap.temporary, aside_of(swap.temporary)):
            digest = _digest_if_readable(name, folder)  # first, since an uploader may write at any moment
            if _is_lesser_copy(name, swap, folder):
                discard(root, swap, name, folder, digest)
            elif status_of(name, folder) is not None:
                keep(root, f"{folder_path}/{name}", swap.name)
    finally:
        os.close(folder)


def clear_stray(root: str, path: str, *, journal_is_whole: bool) -> None:
    """Deal with a temporary file that no journal entry names.

    An entry is durable before its swap begins. So if the journal is the one that the dead run wrote, and
    no copy of it, such a file was only ever staged.
    """
    status = status_of(path)
    if status is None:
        return
    try:
        if status.st_size == 0 or (journal_is_whole and not is_aside(path)):
            operations.remove(path)
        else:
            keep(root, path, "unknown")
    except PermissionError:
        log.warning("cannot remove the temporary file %s", path)


def _digest_if_readable(name: str, folder: int) -> str | None:
    with suppress(OSError):
        return digest_at(name, folder)
    return None


def _displaced_an_upload(swap: Swap, folder: int) -> bool:
    """Whether the temporary name holds an upload that our swap displaced.

    That is certain only where our very file has the target's name.
    """
    if not swap.new.has_numbers_of(status_of(swap.name, folder)):
        return False
    if status_of(swap.temporary, folder) is None or swap.new.is_at(swap.temporary, folder):
        return False
    if is_open_for_writing(swap.temporary, folder):
        return True
    return not swap.old.is_at(swap.temporary, folder) and not _is_start_of(swap.temporary, swap.name, folder)


def _is_lesser_copy(name: str, swap: Swap, folder: int) -> bool:
    waiting = status_of(name, folder)
    if waiting is None or status_of(swap.name, folder) is None:
        return False
    if swap.is_old_or_new(name, folder):
        # Any other target is a later upload, unless this is a copy of the catalogue and it is half copied.
        is_no_copy = swap.old.has_numbers_of(waiting) or swap.new.has_numbers_of(waiting)
        if is_no_copy or swap.is_old_or_new(swap.name, folder):
            return True
    return _is_start_of(name, swap.name, folder)


def _is_start_of(part: str, whole: str, folder: int) -> bool:
    """Whether one file holds nothing but the first bytes of another, as one that is half copied does."""
    with ExitStack() as files:
        fds = []
        for name in (part, whole):
            try:
                fds.append(open_to_read(name, folder))
            except OSError:
                return False
            files.callback(os.close, fds[-1])
        try:
            for at in range(0, os.fstat(fds[0]).st_size, CHUNK):
                piece = read_at(fds[0], at, CHUNK)
                if piece != read_at(fds[1], at, len(piece)):
                    return False
        except OSError:  # an uploader has made the target a folder or a pipe
            return False
    return True
