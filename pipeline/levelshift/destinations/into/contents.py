"""The files of one item, in the source or in the tree."""

import marshal
import os
import stat
import struct
from collections.abc import Callable, Iterable

from msgspec import Struct
from xxhash import xxh3_64_hexdigest, xxh3_128_hexdigest

from levelshift.allowance import reserve_memory
from levelshift.catalogue.layout import DOCUMENT_NAMES, LIBRARY, is_library_entry
from levelshift.catalogue.listing import ROOT
from levelshift.disk.paths import at_path, entries_of
from levelshift.disk.reading import digest_at, digest_of_bytes
from levelshift.problems import FailedError, Reason

FOLDER = "folder"
"""What a folder has in place of a digest."""
BYTES_PER_FILE = 1000
"""Roughly what a listed file, or its row of the record, takes in memory."""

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

    def stamp(self, files: Iterable["ListedFile"]) -> str:
        """A hash of its files' names and numbers. While that stays, so do their content and their access."""
        numbers: list[tuple[object, ...]] = []
        for file in files:
            status = file.status
            access = (status.st_ctime_ns, status.st_mode, status.st_uid, status.st_gid)
            if not stat.S_ISDIR(status.st_mode):
                numbers.append((file.path, access, status.st_ino, status.st_size, status.st_mtime_ns))
            elif not self.only_documents:  # or the items inside it would change its numbers
                numbers.append((file.path, access))
        # Version 2 gives equal values equal bytes, and is several times as quick as `repr`.
        return xxh3_128_hexdigest(marshal.dumps(sorted(numbers), 2))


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
        return stat.S_IFMT(self.status.st_mode) in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)

    @property
    def identity(self) -> str:
        """What the record has in place of a digest for a file of 0.2.0, which kept only numbers."""
        status = self.status
        return xxh3_64_hexdigest(struct.pack("<2Qq", status.st_ino, status.st_size, status.st_mtime_ns))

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


def file_at(root: str, path: str) -> ListedFile | None:
    """The file or folder at a path. None if there is none, or if a symbolic link lies on the way to it."""
    try:
        return ListedFile(path, at_path(root, path, os.lstat))
    except (FileNotFoundError, NotADirectoryError):
        return None


def list_files(
    root: str,
    path: str,
    takes: Callable[[str, os.DirEntry[str]], bool] | None = None,
    *,
    is_limited: bool = False,
    listed: Iterable[os.DirEntry[str]] | None = None,
) -> list[ListedFile]:
    """What is at a path, and whatever `takes` takes beneath it. Each comes after its folder.

    `listed` is what lies directly in it, if that is known.
    """
    top = file_at(root, path)
    if top is None:
        return []
    files = [top]
    folders = [path] if top.is_folder else []
    characters = 0
    for folder in folders:  # which grows meanwhile
        prefix = "" if folder == ROOT else f"{folder}/"
        for entry in listed if listed and folder is path else entries_of(root, folder):
            child = prefix + entry.name
            if takes and not takes(child, entry):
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
            if is_limited and (len(files) - len(folders) > _MOST_FILES or characters > _MOST_NAME_CHARACTERS):
                message = f"more than {_MOST_FILES:,} files, or too long names, for --into to copy"
                raise FailedError(Reason.TOO_MANY_FILES, message)
    return files


def moved(path: str, old: str, new: str) -> str:
    """Where a path at or beneath `old` is, once that is called `new`."""
    if old == ROOT:
        return os.path.normpath(f"{new}/{path}")
    return new + path[len(old) :]
