"""What a catalogue or a tree remembers of itself: its id, and where its reports are.

The id lets the reports follow a catalogue that is moved. A copy has the same file, so the file also has the
path at which it was written: while the id is still there too, the copy is another catalogue.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from typing import Annotated

from msgspec import Meta, Struct

from levelshift.catalogue.roots import STATE
from levelshift.disk import operations
from levelshift.state.folder import IDENTITY, local, portable, read_state, replace_state

CatalogueId = Annotated[str, Meta(pattern=r"\A[0-9a-f]{16}\Z")]
"""It becomes part of a file's name."""

_PATHS_TO_TRY = 1000


class Identity(Struct, frozen=True):
    """`catalogue.json`."""

    id: CatalogueId
    path: str
    reports: str


def new_catalogue_id() -> str:
    return os.urandom(8).hex()


def id_in(root: str) -> str | None:
    """The id in a folder's state, which a copy has too."""
    identity = _read(root)
    return identity.id if identity else None


def identity_of(root: str) -> Identity | None:
    """None for a folder that no run has written to, and for a copy beside its original."""
    identity = _read(root)
    if identity and is_elsewhere(identity.id, local(identity.path), root):
        return None
    return identity


def is_elsewhere(catalogue_id: str, path: str, root: str) -> bool:
    """Whether `path` is another folder than `root`, and has this id."""
    return path != root and id_in(path) == catalogue_id and not os.path.samefile(path, root)


def reports_of(root: str) -> str | None:
    """The reports folder that a catalogue remembers, which may no longer exist."""
    if identity := _read(root):
        reports = local(identity.reports)
        beside = came_along(reports, local(identity.path), root)
        is_own = identity_of(root) is not None
        if beside and os.path.isdir(beside) and beside != reports and not (is_own and os.path.isdir(reports)):
            return beside
        return os.path.realpath(reports) if is_own else None
    with suppress(PermissionError):
        return next(map(local, read_state(_earlier_path(root), list[str]) or ()), None)
    return None


def remember(root: str, catalogue_id: str, reports: str) -> None:
    """Only the holder of the lock may."""
    identity = Identity(catalogue_id, portable(root), portable(reports))
    if identity != _read(root):
        replace_state(f"{root}/{STATE}/{IDENTITY}", identity, for_readers=True)
        operations.remove(_earlier_path(root))


def came_along(path: str, old: str, new: str) -> str | None:
    """Where `path` is now, if it was moved or copied together with a folder that went from `old` to `new`."""
    return os.path.normpath(f"{new}/{os.path.relpath(path, old)}") if old != new else None


def has_moved(old: str, new: str, paths: Iterable[str]) -> bool:
    """Whether most of a catalogue's packages or files have left one folder for another."""
    tried = list(islice(paths, _PATHS_TO_TRY))

    def has_most(root: str) -> bool:
        return 2 * sum(os.path.lexists(f"{root}/{path}") for path in tried) > len(tried)

    return has_most(new) and not has_most(old)


def _read(root: str) -> Identity | None:
    with suppress(PermissionError):
        return read_state(f"{root}/{STATE}/{IDENTITY}", Identity)
    return None


def _earlier_path(root: str) -> str:
    """Where 0.3.0 listed a catalogue's reports folders, the newest first."""
    return f"{root}/{STATE}/reports.json"
