"""Reaching what lies beneath a root without following a link, however long its path is."""

import os
from collections.abc import Iterator
from typing import Protocol, TypeVar

T = TypeVar("T", covariant=True)


class PathCall(Protocol[T]):
    """A function like `os.lstat`, which takes a name in an open folder."""

    def __call__(self, name: str, /, *, dir_fd: int | None) -> T: ...


def open_folder_fd(path: str, dir_fd: int | None = None) -> int:
    """Open a folder, and never a link to one. Returns its descriptor."""
    return os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=dir_fd)


def at_path(root: str, path: str, call: PathCall[T]) -> T:
    """Make a call on a path beneath the root. Raises NotADirectoryError at a link on the way.

    It goes name by name, so that no link leads out of the root, even one that is made meanwhile.
    """
    if "/" not in path:
        return call(f"{root}/{path}", dir_fd=None)
    names = path.split("/")
    names[0] = f"{root}/{names[0]}"
    folder = None
    try:
        for name in names[:-1]:
            parent = folder
            folder = os.open(name, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
            if parent is not None:
                os.close(parent)
        return call(names[-1], dir_fd=folder)
    except OSError as error:
        if error.filename in names:
            error.filename = f"{root}/{path}"  # the full path shows if the source or the tree is at fault
        raise
    finally:
        if folder is not None:
            os.close(folder)


def entries_of(root: str, path: str) -> Iterator[os.DirEntry[str]]:
    """The names in a folder."""
    folder = at_path(root, path, open_folder_fd)
    try:
        with os.scandir(folder) as entries:
            yield from entries
    finally:
        os.close(folder)


def paths_in(root: str, path: str) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """The names in a folder, each with its path relative to the root."""
    prefix = "" if path == "." else f"{path}/"
    return ((prefix + entry.name, entry) for entry in entries_of(root, path))


def parents_of(path: str) -> list[str]:
    """The folders above a path, from the outermost on, without the root."""
    names = path.split("/")
    return ["/".join(names[:count]) for count in range(1, len(names))]
