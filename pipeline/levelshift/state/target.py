"""The catalogue's target: the release that it was last upgraded to, as a whole."""

import os
from collections.abc import Collection

from msgspec import Struct

from levelshift.catalogue.roots import STATE
from levelshift.engine import Release
from levelshift.errors import RunError
from levelshift.state.folder import TARGET, read_state, replace_state


class TargetMove(Struct, frozen=True):
    """One move of the target, and the run that made it."""

    run_id: str
    gv: str
    sv: str
    mg: int
    since: str | None = None
    """The release's first run, which may be a canary. None in a tree, and where 0.2.0 made the move."""
    is_rollback: bool = False
    """Whether `rollback --to` chose a release at which the catalogue had never been."""

    @property
    def release(self) -> Release:
        """The target from then on."""
        return Release(self.gv, self.sv, self.mg)


def raises_of(root: str) -> list[TargetMove]:
    """The moves of the target that no rollback has undone, oldest first.

    They outlive their runs' undo data.
    """
    return read_state(_path(root), list[TargetMove]) or []


def catalogue_target(root: str) -> TargetMove | None:
    """The move that stands, if any."""
    raises = raises_of(root)
    return raises[-1] if raises else None


def check_target(root: str) -> None:
    """Raise if the file is there and cannot be read, so that this never passes for having no target."""
    if read_state(_path(root), list[TargetMove]) is None and os.path.lexists(_path(root)):
        raise RunError(f"{_path(root)} is damaged; set the target again by a whole upgrade with --to")


def raise_target(root: str, run_id: str, release: Release, since: str) -> bool:
    """Raise the target to a release. False if it is as high already."""
    raises = raises_of(root)
    if raises and not raises[-1].release < release:
        return False
    _write(root, [*raises, TargetMove(run_id, release.gv, release.sv, release.mg, since)])
    return True


def set_target(root: str, run_id: str, release: Release) -> bool:
    """Give a tree the release of its latest build, even a lower one. False if it has that already."""
    current = catalogue_target(root)
    if current and current.release == release:
        return False
    _write(root, [TargetMove(run_id, release.gv, release.sv, release.mg)])
    return True


def lower_target(root: str, undone: Collection[str]) -> bool:
    """Take back the moves of these runs. False if the target stays what it was."""
    raises = raises_of(root)
    standing = [raised for raised in raises if raised.run_id not in undone]
    if standing != raises:
        _write(root, standing)
    return standing[-1:] != raises[-1:]


def return_to(root: str, run_id: str, release: Release) -> bool:
    """Take back every move above a release, and make that the target. False if it is so already."""
    raises = raises_of(root)
    standing = [raised for raised in raises if not release < raised.release]
    if not standing or standing[-1].release < release:
        standing.append(TargetMove(run_id, release.gv, release.sv, release.mg, is_rollback=True))
    if standing != raises:
        _write(root, standing)
    return standing != raises


def _write(root: str, raises: list[TargetMove]) -> None:
    replace_state(_path(root), raises, for_readers=True)


def _path(root: str) -> str:
    return f"{root}/{STATE}/{TARGET}"
