"""Having the tree's modes, owners and ACLs follow the source's. They change in place, unlike content."""

import errno
import os
from contextlib import suppress

from levelshift.destinations.into.contents import File, file_at, parent_of, parents_of
from levelshift.disk import operations
from levelshift.disk.access import Access, follows, give_access
from levelshift.disk.reading import open_to_read
from levelshift.errors import FailedError
from levelshift.stages.job import Job


def access_of(root: str, file: File) -> Access:
    return Access.of(f"{root}/{file.path}", file.status)


def is_followed(job: Job, path: str) -> bool:
    """Whether the tree has this folder of the source, with its access."""
    source = file_at(job.root, path)
    copy = file_at(job.home, path)
    if source is None or copy is None or not copy.is_folder:
        return False
    return follows(access_of(job.home, copy), access_of(job.root, source))


def set_access(root: str, path: str, original: Access) -> None:
    """Give a file or folder the access of its original."""
    with parent_of(root, path) as (folder, name):
        fd = open_to_read(name, folder)
    try:
        give_access(fd, original, path)
    finally:
        os.close(fd)


def follow_access(job: Job, path: str, *, only_to_close: bool = False) -> None:
    """Give what the tree has at a path the access of what the source has, if they are of one kind."""
    source = file_at(job.root, path)
    copy = file_at(job.home, path)
    if source and copy and (source.is_folder, source.is_regular) == (copy.is_folder, copy.is_regular):
        original = access_of(job.root, source)
        is_due = not only_to_close or access_of(job.home, copy).is_wider_than(original)
        if is_due and (copy.is_folder or copy.is_regular):
            set_access(job.home, path, original)


def make_folder(job: Job, path: str) -> None:
    """Make a folder of the source in the tree, and those above it. A link or file is a FileExistsError."""
    for folder in filter(None, [*parents_of(path), path]):
        target = f"{job.home}/{folder}"
        if not os.path.lexists(target):
            original = access_of(job.root, File(folder, os.lstat(f"{job.root}/{folder}")))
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
