"""The undo data as ops see it: which runs can be undone, and how far each has been."""

from collections.abc import Collection
from datetime import datetime

from msgspec import Struct

from levelshift.engine import label
from levelshift.state.journal import Damage
from levelshift.state.runs import RestoredPackages, RunFolder, upgrade_folders
from levelshift.state.target import catalogue_target


class UndoableRun(Struct, frozen=True):
    """One line of `levelshift history`."""

    run_id: str
    started_at: datetime
    target: str | None
    status: str
    """As in the report; `unclosed` while it runs or awaits recovery; `rolled back`; `partly rolled back`."""
    packages: int
    bytes: int
    restored: int
    standing: int
    """The packages that no rollback has restored. Another program may have replaced them since."""
    raised_target: bool
    """Whether it raised the catalogue's target to its own, and that stands."""


def describe_run(folder: RunFolder) -> UndoableRun:
    """A run, as its undo data shows it."""
    info = folder.info()
    if closing := folder.closing():
        status = closing.status.value
        packages = closing.packages
    else:
        status = "unclosed"
        packages = len({entry.path for entry in folder.entries()})
    restored = 0
    standing = packages
    if folder.is_undone():
        status = "rolled back"
        restored = packages
        standing = 0
    elif progress := folder.restored():
        status = "partly rolled back"
        restored = len(progress.paths)
        standing = progress.standing
    target = label(info.target_gv, info.target_sv, info.target_generation)
    return UndoableRun(
        info.run_id,
        info.started_at,
        target,
        status,
        packages,
        folder.size(),
        restored,
        standing,
        folder.raised_target(),
    )


def runs_to_undo(root: str, run: str | None, since: str | None) -> list[RunFolder]:
    """What `--run` or `--since` chooses, oldest first."""
    if since:
        return [folder for folder in upgrade_folders(root) if folder.run_id >= since]
    return [folder for folder in upgrade_folders(root) if folder.run_id == run]


def runs_ahead(root: str) -> list[RunFolder]:
    """The canaries and unfinished releases: upgrades to a generation above the catalogue's target."""
    target = catalogue_target(root)
    ahead = []
    for run in upgrade_folders(root):
        info = run.info()
        is_above = (info.target_generation or 0) > (target.mg if target else 0)
        # What a rollback has left behind, of a release or of the nights after it, awaits nothing.
        if info.is_ahead and is_above and run.restored() is None:
            ahead.append(run)
    return ahead


def record_restored(folder: RunFolder, paths: Collection[str]) -> None:
    """Add the packages that a rollback restored, by their path in the report, to one run's account."""
    closing = folder.closing()
    earlier = folder.restored()
    written = set()
    is_damaged = False
    for item in folder.read():
        if isinstance(item, Damage):
            is_damaged = True
        else:
            written.add(item.entry.result.path)
    restored = written.intersection(paths).union(earlier.paths if earlier else ())
    standing = len(written - restored)
    if is_damaged:
        # The journal no longer names these packages, so only the count shows that they were left.
        standing = max(standing, (closing.packages if closing else 0) - len(restored), 1)
    if restored or not standing:
        folder.mark_restored(RestoredPackages(frozenset(restored), standing))
