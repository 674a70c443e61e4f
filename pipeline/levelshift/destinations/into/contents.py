"""The files of one item, in the source or in the tree."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from msgspec import Struct
from xxhash import xxh3_64_hexdigest

from levelshift.catalogue.layout import DOCUMENT_NAMES, LIBRARY, is_library_entry
from levelshift.catalogue.listing import ROOT
from levelshift.disk.reading import digest_at, digest_of_bytes
from levelshift.problems import FailedError, Reason

FOLDER = "folder"
"""What a folder has in place of a digest."""

_MOST_FILES = 20_000
_MOST_NAME_CHARACTERS = 2_000_000
"""Every file gets a row, which a worker sends back."""


class TreeItem(Struct, frozen=True, gc=False):
    """What is put in place, or removed, as one. It is a file, or a folder with all that is in it."""

    path: str
    only_documents: bool = False
    """Set for a package with other packages inside. The rest of its folder are items of their own."""
    with_library: bool = False
    """Whether those documents are a collection's."""

    def has(self, path: str, is_folder: bool) -> bool:
        """Whether a path at or beneath its own belongs to it."""
        if not self.only_documents or path == self.path:
            return True
        name = os.path.relpath(path, self.path).lower()
        if is_folder:
            return self.with_library and name in LIBRARY
        return name in DOCUMENT_NAMES or (self.with_library and is_library_entry(name))


class ListedFile(Struct, frozen=True, gc=False):
    """A file, link or folder, as a listing found it. Its path is relative to its root."""

    path: str
    status: os.stat_result

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.status.st_mode)

    @property
    def is_regular(self) -> bool:
        return stat.S_ISREG(self.status.st_mode)

    @property
    def has_other_link(self) -> bool:
        """Whether it is a file with a second hard link."""
        return self.is_regular and self.status.st_nlink > 1

    @property
    def can_be_copied(self) -> bool:
        """Pipes, sockets and devices cannot."""
        return self.is_regular or self.is_folder or stat.S_ISLNK(self.status.st_mode)

    @property
    def hint(self) -> str:
        """A hash of its numbers. While that stays the same, so do its content and its access."""
        status = self.status
        numbers = (status.st_ctime_ns, status.st_mode, status.st_uid, status.st_gid)
        return self.identity + xxh3_64_hexdigest(ascii(numbers).encode())

    @property
    def identity(self) -> str:
        """The start of its hint, which a rename or a new hard link leaves as it is."""
        status = self.status
        return xxh3_64_hexdigest(ascii((status.st_ino, status.st_size, status.st_mtime_ns)).encode())

    def digest(self, root: str) -> str:
        """A hash of its content. That of a link is its text."""
        if self.is_folder:
            return FOLDER
        if not self.can_be_copied:
            return "special"
        with parent_of(root, self.path) as (folder, name):
            if self.is_regular:
                return digest_at(name, folder)
            return "link " + digest_of_bytes(os.fsencode(os.readlink(name, dir_fd=folder)))


def file_at(root: str, path: str) -> ListedFile | None:
    """The file or folder at a path. None if there is none, or if a symbolic link lies on the way to it."""
    with suppress(FileNotFoundError, NotADirectoryError), parent_of(root, path) as (folder, name):
        return ListedFile(path, os.lstat(name, dir_fd=folder))
    return None


def list_files(
    root: str, path: str, takes: Callable[[str, bool], bool] = lambda *_: True
) -> list[ListedFile]:
    """What is at a path, and whatever `takes` takes beneath it. Each comes after its folder."""
    files = list(filter(None, [file_at(root, path)]))
    characters = 0
    for folder in files:  # which grows meanwhile
        for child, entry in children_of(root, folder.path) if folder.is_folder else ():
            if takes(child, entry.is_dir(follow_symlinks=False)):
                with suppress(FileNotFoundError):  # it has just gone
                    files.append(ListedFile(child, entry.stat(follow_symlinks=False)))
                characters += len(child)
            if len(files) > _MOST_FILES or characters > _MOST_NAME_CHARACTERS:
                message = f"more than {_MOST_FILES:,} files, or too long names, for --into to copy"
                raise FailedError(Reason.TOO_MANY_FILES, message)
    return files


def children_of(root: str, path: str) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """The names in a folder, each with its path."""
    with opened_folder(root, path) as folder, os.scandir(folder) as entries:
        for entry in entries:
            yield entry.name if path == ROOT else f"{path}/{entry.name}", entry


@contextmanager
def opened_folder(root: str, path: str) -> Iterator[int]:
    """A folder beneath the root, open for reading."""
    with parent_of(root, path) as (parent, name):
        fd = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
    try:
        yield fd
    finally:
        os.close(fd)


@contextmanager
def parent_of(root: str, path: str) -> Iterator[tuple[int, str]]:
    """The open folder that holds a path, and its name there. Raises NotADirectoryError at a link.

    It is opened name by name, so that no link leads out of the root, even one that is made meanwhile.
    """
    *folders, name = path.split("/")
    fd = os.open(root, os.O_PATH | os.O_DIRECTORY)
    try:
        for folder in folders:
            parent = fd
            fd = os.open(folder, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
            os.close(parent)
        yield fd, name
    except OSError as error:
        if error.filename in (*folders, name):
            error.filename = f"{root}/{path}"  # which says whether the source is at fault, or the tree
        raise
    finally:
        os.close(fd)


def parents_of(path: str) -> list[str]:
    """The folders above a path, from the outermost on, without the root."""
    names = path.split("/")
    return ["/".join(names[:count]) for count in range(1, len(names))]


def moved(path: str, old: str, new: str) -> str:
    """Where a path at or beneath `old` is, once that is called `new`."""
    if old == ROOT:
        return os.path.normpath(f"{new}/{path}")
    return new + path[len(old) :]
