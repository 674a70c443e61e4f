"""Having the tree's modes, owners and ACLs follow the source's. They change in place, unlike content."""

import errno
import os
from contextlib import suppress

from levelshift.destinations.into.contents import (
    ListedFile,
    TreeItem,
    at_path,
    children_of,
    file_at,
    parents_of,
)
from levelshift.destinations.into.tree import Tree
from levelshift.disk import operations
from levelshift.disk.access import Access, follows, give_access
from levelshift.disk.reading import open_to_read
from levelshift.problems import FailedError, PackageError
from levelshift.stages.job import Job


def access_of(root: str, file: ListedFile) -> Access:
    return Access.of(f"{root}/{file.path}", file.status)


def is_followed(job: Job, path: str) -> bool:
    """Whether the tree has this folder of the source, with its access."""
    accesses = _accesses_at(job, path)
    return accesses is not None and follows(*accesses)


def set_access(root: str, path: str, original: Access) -> None:
    """Give a file or folder the access of its original."""
    fd = at_path(root, path, open_to_read)
    try:
        give_access(fd, original, path)
    finally:
        os.close(fd)


def follow_access(job: Job, path: str, *, only_to_close: bool = False) -> None:
    """Give what the tree has at a path the access of what the source has."""
    if accesses := _accesses_at(job, path):
        copy, original = accesses
        if not only_to_close or copy.is_wider_than(original):
            set_access(job.home, path, original)


def close_to_readers(tree: Tree, path: str) -> None:
    """What could not follow the source must still have no reader that the source has not."""
    job = tree.job
    unlinked = {os.fsdecode(copy.path) for copy in tree.copies_of(TreeItem(path)) if not copy.linked_inode}
    waiting = [path]
    while waiting:
        with suppress(OSError, PackageError):  # its row names a problem already
            file = file_at(job.home, waiting.pop())
            if file and file.is_folder:
                waiting += [
                    child for child, _ in children_of(job.home, file.path) if not tree.leaves_alone(child)
                ]
            # Its other hard link may be a file of the source, which must not change.
            if file and (not file.has_other_link or file.path in unlinked):
                follow_access(job, file.path, only_to_close=True)


def make_folder(job: Job, path: str) -> None:
    """Make a folder of the source in the tree, and those above it. A link or file is a FileExistsError."""
    for folder in filter(None, [*parents_of(path), path]):
        target = f"{job.home}/{folder}"
        if not os.path.lexists(target):
            original = access_of(job.root, ListedFile(folder, os.lstat(f"{job.root}/{folder}")))
            with suppress(FileExistsError):  # another worker has just made it
                make_folder_like(target, original)
        if os.path.islink(target) or not os.path.isdir(target):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), target)


def make_folder_like(path: str, original: Access) -> None:
    """A new folder, or none if it would have more readers than its original."""
    operations.make_folder(path)
    try:
        set_access(*os.path.split(path), original)
    except FailedError:
        operations.remove_folder(path)
        raise


def _accesses_at(job: Job, path: str) -> tuple[Access, Access] | None:
    """The tree's and the source's, if both have a folder there, or both a regular file."""
    copy = file_at(job.home, path)
    source = file_at(job.root, path)
    if copy and source and ((copy.is_folder and source.is_folder) or (copy.is_regular and source.is_regular)):
        return access_of(job.home, copy), access_of(job.root, source)
    return None
