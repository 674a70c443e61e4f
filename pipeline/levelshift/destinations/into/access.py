"""Having the tree's modes, owners and ACLs follow the source's. They change in place, unlike content."""

import errno
import os
from contextlib import suppress

from levelshift.catalogue.files import ListedFile, file_at
from levelshift.disk import operations
from levelshift.disk.access import Access, give_access
from levelshift.disk.paths import at_path, parents_of, paths_in
from levelshift.disk.reading import open_to_read
from levelshift.problems import FailedError, Problem, Reason
from levelshift.spelling import readable
from levelshift.stages.run_setup import RunSetup


def access_of(root: str, file: ListedFile) -> Access:
    return Access.of(f"{root}/{file.path}", file.status)


def accesses_at(setup: RunSetup, path: str) -> tuple[Access, Access] | None:
    """The access of a path in the tree and in the source, if it is a folder in both or a file in both."""
    copy = file_at(setup.home, path)
    source = file_at(setup.root, path)
    if copy and source and ((copy.is_folder and source.is_folder) or (copy.is_regular and source.is_regular)):
        return access_of(setup.home, copy), access_of(setup.root, source)
    return None


def set_access(root: str, path: str, original: Access) -> tuple[os.stat_result, Access]:
    """Give a file or folder the access of its original. Returns its status, and what it got."""
    fd = at_path(root, path, open_to_read)
    try:
        return give_access(fd, original, path)
    finally:
        os.close(fd)


def close_to_readers(setup: RunSetup, path: str, *, with_contents: bool) -> bool:
    """Close a path in the tree to whoever may not read it in the source. False if that cannot be done."""
    waiting = [] if path in setup.selection.mounts else [path]
    for each in waiting:  # the loop adds each folder's contents to this list
        with suppress(OSError):  # it has gone, or lies in a folder of the source that is closed to us
            file = file_at(setup.home, each)
            if file is None:
                continue
            # Someone may have closed it to us, and it may hold a takedown.
            operations.unlock_folder(f"{setup.home}/{each}", file.status.st_mode)
            accesses = accesses_at(setup, each)
            if accesses is None:
                continue
            copy, original = accesses
            if copy.is_wider_than(original) and not _close(setup, file, original):
                return False
            if file.is_folder and with_contents:
                waiting += [
                    child for child, _ in paths_in(setup.home, each) if not setup.selection.excludes(child)
                ]
    return True


def lacks_readers(path: str) -> Problem:
    """The problem of a copy that is served, but not to all who may read its original."""
    detail = f"user {os.geteuid()} cannot give the copy its owner, group and ACL, so it has fewer readers"
    return Problem(Reason.ATTRIBUTES_NOT_KEPT, detail, readable(path))


def make_tree_folder(setup: RunSetup, path: str) -> None:
    """Make a folder of the source in the tree, and those above it. A link or file is a FileExistsError."""
    for folder in filter(None, [*parents_of(path), path]):
        target = f"{setup.home}/{folder}"
        if not os.path.lexists(target):
            original = access_of(setup.root, ListedFile(folder, os.lstat(f"{setup.root}/{folder}")))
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


def _close(setup: RunSetup, file: ListedFile, original: Access) -> bool:
    # Its other hard link may be a file of the source, which must not change.
    if not file.has_other_link:
        with suppress(FailedError, OSError):
            set_access(setup.home, file.path, original)
            return True
    return False
