"""Moving one staged item into the tree, and what it replaces out of it, into the staging folder.

An item moves by one rename. It moves file by file only where its folder must stay: because other packages
or names that we leave alone are in it, or because the file system will not rename it.
"""

import errno
import os
from contextlib import suppress

from levelshift.catalogue.files import ListedFile, moved
from levelshift.destinations.into.access import make_tree_folder
from levelshift.destinations.into.planning import Place, is_respelt
from levelshift.destinations.into.tree import Tree
from levelshift.disk import operations
from levelshift.disk.operations import move_without_replacing, remove_if_empty
from levelshift.state.tree_staging import ASIDE, MOVING

# Overlayfs says the first of a folder in a lower layer, and SMB the others of one in which a file is open.
_FOLDER_MUST_STAY = (errno.EXDEV, errno.EACCES, errno.EBUSY)


def move(tree: Tree, place: Place, staged: str) -> bool:
    """Move an item that is staged at this path. Returns whether one rename did it."""
    if place.source:
        make_tree_folder(tree.setup, os.path.dirname(place.path))
        if place.tree:
            operations.rename(staged, staged + MOVING)
    if not place.has_others:
        try:
            _replace(tree, place, staged, place.path)
            return True
        except OSError as error:
            if error.errno not in _FOLDER_MUST_STAY or not any(f.is_folder for f in place.tree.values()):
                raise
    _move_file_by_file(tree, place, staged)
    return False


def _move_file_by_file(tree: Tree, place: Place, staged: str) -> None:
    home = tree.setup.home
    arriving = place.source
    for file in place.tree.values():
        operations.unlock_folder(f"{home}/{file.path}", file.status.st_mode)
    deepest_first = reversed(place.tree.items())
    # The metadata goes first and comes last, so that its claim never vouches for a level that is not there.
    for key, file in sorted(deepest_first, key=lambda pair: not _is_metadata(pair[1])):
        if key in arriving and arriving[key].is_folder == file.is_folder:
            continue
        if file.is_folder:
            remove_if_empty(f"{home}/{file.path}")
        else:
            _replace(tree, place, staged, file.path, by_nothing=True)
    for file in sorted(arriving.values(), key=_is_metadata):
        if _is_metadata(file):
            operations.sync_folders([os.path.dirname(f"{home}/{file.path}")])
        if file.is_folder:
            make_tree_folder(tree.setup, file.path)
        else:
            _replace(tree, place, staged, file.path)


def _replace(tree: Tree, place: Place, staged: str, path: str, *, by_nothing: bool = False) -> None:
    key = tree.key(path)
    target = f"{tree.setup.home}/{path}"
    new = moved(path, place.path, staged + MOVING if place.tree else staged)
    has_new = key in place.source and not by_nothing
    if key not in place.tree or not os.path.lexists(target):
        if has_new:
            move_without_replacing(new, target)
        return
    operations.unlock_folder(target, place.tree[key].status.st_mode)
    # An exchange would leave a name in its old letter case.
    if has_new and not is_respelt(tree, place) and operations.exchange(new, target):
        return
    aside = moved(path, place.path, staged + ASIDE)
    operations.ensure_folder(os.path.dirname(aside))
    operations.rename(target, aside)
    try:
        if has_new:
            move_without_replacing(new, target)
    except OSError:
        with suppress(FileExistsError):  # the old is better than nothing, unless someone has taken the name
            move_without_replacing(aside, target)
        raise


def _is_metadata(file: ListedFile) -> bool:
    return not file.is_folder and os.path.basename(file.path).lower().startswith("metadata.")
