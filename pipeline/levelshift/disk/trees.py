"""Moving and removing whole folders."""

import errno
import os
import stat

from levelshift.disk import operations


def move_without_replacing(source: str, target: str) -> None:
    """Rename a file or folder, or raise FileExistsError."""
    if operations.rename_without_replacing(source, target):
        return
    if not stat.S_ISDIR(os.lstat(source).st_mode):
        operations.link(source, target)
        operations.remove(source)
        return
    try:
        operations.rename(source, target)  # a folder can replace only an empty folder
    except OSError as error:
        if error.errno in (errno.ENOTEMPTY, errno.ENOTDIR):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), target) from None
        raise


def remove_tree(path: str) -> None:
    """Remove a file or folder of ours, if it is there, to any depth. No link is followed."""
    if os.path.islink(path) or not os.path.isdir(path):
        operations.remove(path)
        return
    folders = [path]
    for folder in folders:  # which grows meanwhile
        with os.scandir(folder) as entries:
            children = [(entry.path, entry.is_dir(follow_symlinks=False)) for entry in entries]
        for child, is_folder in children:
            if is_folder:
                folders.append(child)
            else:
                operations.remove(child)
    for folder in reversed(folders):
        operations.remove_folder(folder)


def remove_if_empty(path: str) -> None:
    """Remove a folder, unless something is in it."""
    try:
        operations.remove_folder(path)
    except OSError as error:
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST, errno.ENOENT, errno.ENOTDIR):
            raise
