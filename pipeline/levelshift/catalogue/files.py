"""Every file of a package, media included, as a copy or a comparison needs them."""

import os
import stat
from collections.abc import Callable, Iterable

from msgspec import Struct

from levelshift.allowance import reserve_memory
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
    for folder in folders:  # the loop adds each folder that it finds to this list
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
    return (new + path[len(old) :]).removeprefix(f"{ROOT}/")
