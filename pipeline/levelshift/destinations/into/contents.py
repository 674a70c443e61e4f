"""The files of one item, in the source or in the tree."""

import os
import stat
import struct
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from typing import Protocol, TypeVar

from msgspec import Struct
from xxhash import xxh3_64_hexdigest

from levelshift.allowance import reserve_memory
from levelshift.catalogue.layout import DOCUMENT_NAMES, LIBRARY, is_library_entry
from levelshift.catalogue.listing import ROOT
from levelshift.disk.reading import digest_at, digest_of_bytes
from levelshift.disk.swap import open_folder
from levelshift.problems import FailedError, Reason

T = TypeVar("T", covariant=True)

FOLDER = "folder"
"""What a folder has in place of a digest."""

_IDENTITY_DIGITS = 16
_64_BITS = (1 << 64) - 1
_three_numbers = struct.Struct("<3Q").pack
_four_numbers = struct.Struct("<4Q").pack
BYTES_PER_FILE = 1000
"""Roughly what a listed file, or its row of the record, takes in memory."""
_MOST_FILES = 20_000
_MOST_NAME_CHARACTERS = 2_000_000
"""Every file gets a row, which a worker sends back."""


class PathCall(Protocol[T]):
    """A function like `os.lstat`, which takes a name in an open folder."""

    def __call__(self, name: str, /, *, dir_fd: int | None) -> T: ...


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
        return hint_of(self.status)

    @property
    def identity(self) -> str:
        """The start of its hint, which a rename or a new hard link leaves as it is."""
        return self.hint[:_IDENTITY_DIGITS]

    def digest(self, root: str) -> str:
        """A hash of its content. That of a link is its text."""
        if self.is_folder:
            return FOLDER
        if not self.can_be_copied:
            return "special"
        if self.is_regular:
            return at_path(root, self.path, digest_at)
        return "link " + digest_of_bytes(os.fsencode(self.link_text(root)))

    def link_text(self, root: str) -> str:
        """Where a symbolic link leads."""
        text: str = at_path(root, self.path, os.readlink)
        return text


def hint_of(status: os.stat_result) -> str:
    """The `hint` of the file with this status."""
    identity = _three_numbers(status.st_ino, status.st_size, status.st_mtime_ns & _64_BITS)
    rest = _four_numbers(status.st_ctime_ns & _64_BITS, status.st_mode, status.st_uid, status.st_gid)
    return xxh3_64_hexdigest(identity) + xxh3_64_hexdigest(rest)


def has_only(
    root: str,
    path: str,
    hints: Mapping[str, str],
    takes: Callable[[str, bool], bool],
    *,
    key: Callable[[str], str] = str,
    listed: list[os.DirEntry[str]] | None = None,
) -> bool:
    """Whether `list_files` would give just the files in `hints`, each with its hint. They go by `key`.

    A night asks this of every item, so it keeps nothing, and asks `takes` only about names that are new.
    `listed` is what lies directly at the path, if that is known.
    """
    top = file_at(root, path)
    if top is None or top.hint != hints.get(key(path)):
        return False
    found = 1
    folders = [path] if top.is_folder else []
    for folder in folders:  # which grows meanwhile
        prefix = "" if folder == ROOT else f"{folder}/"
        # By its path, since a link that takes the folder's place now cannot lead to the same hints.
        with nullcontext(listed) if listed and folder == path else os.scandir(f"{root}/{folder}") as entries:
            for entry in entries:
                child = prefix + entry.name
                is_folder = entry.is_dir(follow_symlinks=False)
                if (hint := hints.get(key(child))) is not None:
                    if hint_of(entry.stat(follow_symlinks=False)) != hint:
                        return False
                    found += 1
                    if is_folder:
                        folders.append(child)
                elif takes(child, is_folder):
                    return False
    return found == len(hints)


def file_at(root: str, path: str) -> ListedFile | None:
    """The file or folder at a path. None if there is none, or if a symbolic link lies on the way to it."""
    try:
        return ListedFile(path, at_path(root, path, os.lstat))
    except (FileNotFoundError, NotADirectoryError):
        return None


def list_files(
    root: str, path: str, takes: Callable[[str, bool], bool] = lambda *_: True
) -> list[ListedFile]:
    """What is at a path, and whatever `takes` takes beneath it. Each comes after its folder."""
    top = file_at(root, path)
    if top is None:
        return []
    files = [top]
    folders = [path] if top.is_folder else []
    characters = 0
    for folder in folders:  # which grows meanwhile
        for child, entry in children_of(root, folder):
            if not takes(child, entry.is_dir(follow_symlinks=False)):
                continue
            try:
                status = entry.stat(follow_symlinks=False)
            except FileNotFoundError:  # it has just gone
                continue
            files.append(ListedFile(child, status))
            if stat.S_ISDIR(status.st_mode):
                folders.append(child)
            characters += len(child)
            reserve_memory(BYTES_PER_FILE + len(child))
            if len(files) > _MOST_FILES or characters > _MOST_NAME_CHARACTERS:
                message = f"more than {_MOST_FILES:,} files, or too long names, for --into to copy"
                raise FailedError(Reason.TOO_MANY_FILES, message)
    return files


def children_of(root: str, path: str) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """The names in a folder, each with its path."""
    prefix = "" if path == ROOT else f"{path}/"
    folder = at_path(root, path, open_folder)
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                yield prefix + entry.name, entry
    finally:
        os.close(folder)


def at_path(root: str, path: str, call: PathCall[T]) -> T:
    """Make a call on a path beneath the root. Raises NotADirectoryError at a link on the way.

    It goes name by name, so that no link leads out of the root, even one that is made meanwhile.
    """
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
            error.filename = f"{root}/{path}"  # which says whether the source is at fault, or the tree
        raise
    finally:
        if folder is not None:
            os.close(folder)


def parents_of(path: str) -> list[str]:
    """The folders above a path, from the outermost on, without the root."""
    names = path.split("/")
    return ["/".join(names[:count]) for count in range(1, len(names))]


def moved(path: str, old: str, new: str) -> str:
    """Where a path at or beneath `old` is, once that is called `new`."""
    if old == ROOT:
        return os.path.normpath(f"{new}/{path}")
    return new + path[len(old) :]
