"""A catalogue's undo data: a folder of journal segments for each run, and how far each has been undone."""

import json
import os
from collections.abc import Callable, Collection, Iterable, Iterator
from datetime import UTC, datetime
from typing import Any

from msgspec import Struct

from levelshift.catalogue.roots import STATE
from levelshift.catalogue.selection import Selection
from levelshift.disk import operations
from levelshift.disk.swap import status_of
from levelshift.engine import label
from levelshift.run_ids import run_time
from levelshift.state import journal
from levelshift.state.folder import read_state, write_state
from levelshift.state.journal import Damage, Entry, Frame
from levelshift.state.target import catalogue_target, raises_of
from levelshift.summary import Mode, RunInfo, RunStatus

_DISCARDED = ".discarded"


class _Version(Struct):
    """What `run.json` has in any version."""

    version: int


class _RunOpening(Struct):
    """`run.json`."""

    version: int
    run: RunInfo
    began_ns: int | None = None
    """The ctime of the empty file `began`. No copy or restore of the catalogue can keep it."""
    inode: int | None = None
    """Of that file, for the file systems that give the mtime as the ctime."""


class RunClosing(Struct):
    """`closed.json`, written once a run's temporary files are gone and its report is out."""

    status: RunStatus
    packages: int
    segments: dict[str, int]
    unwritten: frozenset[str] = frozenset()
    """Packages, by their path in the report, whose entries are known to have had no effect."""


class RestoredPackages(Struct):
    """`restored.json`: how far rollbacks have undone a run."""

    paths: frozenset[str]
    """As in the report."""
    standing: int
    is_whole: bool = True
    """Whether a finished rollback took in all of the run, so that what stands could not be restored."""


class RunFolder(Struct, frozen=True):
    """One run's undo data."""

    root: str
    run_id: str

    @property
    def path(self) -> str:
        """The folder's path."""
        return f"{self.root}/{STATE}/runs/{self.run_id}"

    def segment(self, batch: int) -> str:
        """The path of a batch's segment."""
        return f"{self.path}/{batch:06}{journal.SUFFIX}"

    def begin(self, info: RunInfo) -> None:
        """Make the folder durably, so that a run which has changed anything is always found and recovered."""
        operations.ensure_folder(self.path)
        operations.close(operations.create_like_folder(f"{self.path}/began"))
        began = os.lstat(f"{self.path}/began")
        opening = _RunOpening(journal.VERSION, info, began.st_ctime_ns, began.st_ino)
        write_state(f"{self.path}/run.json", opening, durably=True)
        operations.sync_folders([self.path, os.path.dirname(self.path), f"{self.root}/{STATE}", self.root])

    def info(self) -> RunInfo:
        """What the run said of itself. Without that, its entries can still be restored."""
        if opening := self._opening():
            return opening.run
        started_at = run_time(self.run_id) or datetime.now(UTC)
        return RunInfo(run_id=self.run_id, started_at=started_at, mode=Mode.UPGRADE, catalogue=self.root)

    def options(self) -> dict[str, Any]:
        """The options that the run was given."""
        try:
            return dict(json.loads(self.info().options))
        except (ValueError, TypeError):
            return {}

    def selection(self) -> Selection:
        """The part of the catalogue that the run could write to."""
        options = self.options()
        return Selection(options.get("only", ()), options.get("exclude", ()))

    def is_original(self) -> bool:
        """Whether this is the folder that the run wrote. A copy of it may lack the latest entries."""
        opening = self._opening()
        began = status_of(f"{self.path}/began")
        if opening is None or began is None:
            return False
        return (opening.began_ns, opening.inode) == (began.st_ctime_ns, began.st_ino)

    def closing(self) -> RunClosing | None:
        """How the run was closed. None while it goes on, or awaits recovery."""
        return read_state(f"{self.path}/closed.json", RunClosing)

    def read(self) -> Iterator[Frame | Damage]:
        """Every entry that may have taken effect, in the order of writing, and any damage."""
        closing = self.closing()
        lengths = closing.segments if closing else {}
        unwritten = closing.unwritten if closing else frozenset()
        paths = set()
        is_damaged = False
        for name in sorted({*self._segments(), *lengths}, key=_by_number):
            for item in journal.read_segment(f"{self.path}/{name}", lengths.get(name, 0)):
                if isinstance(item, Damage):
                    is_damaged = True
                    yield item
                elif item.entry.result.path not in unwritten:
                    paths.add(item.entry.path)
                    yield item
        # A segment that was lost together with `closed.json` shows only in the count.
        if closing and len(paths) < closing.packages and not is_damaged:
            yield Damage(f"run {self.run_id} wrote {closing.packages:,} packages, and it has {len(paths):,}")

    def entries(self) -> Iterator[Entry]:
        """The entries that `read` gives, without their positions and the damage."""
        return (item.entry for item in self.read() if not isinstance(item, Damage))

    def close(self, status: RunStatus, packages: int, unwritten: Iterable[str]) -> None:
        """Mark the run as closed, and keep its folder only if it can be undone.

        Losing this mark only makes the next run recover once more.
        """
        written = [name for name in self._segments() if os.path.getsize(f"{self.path}/{name}")]
        # A run that only raised the catalogue's target can be rolled back too.
        if not self.info().is_undoable or not (packages or written or self.raised_target()):
            self.discard()
            return
        lengths = {name: journal.whole_length(f"{self.path}/{name}") for name in written}
        write_state(f"{self.path}/closed.json", RunClosing(status, packages, lengths, frozenset(unwritten)))

    def raised_target(self) -> bool:
        """Whether the run raised the catalogue's target, and no rollback has lowered it since."""
        return any(raised.run_id == self.run_id for raised in raises_of(self.root))

    def restored(self) -> RestoredPackages | None:
        """Which packages rollbacks have restored. None if they have restored none."""
        return read_state(f"{self.path}/restored.json", RestoredPackages)

    def is_undone(self) -> bool:
        """Whether rollbacks have restored all of it."""
        return bool(read_state(f"{self.path}/undone.json", bool))

    def is_given_up(self) -> bool:
        """Whether a rollback has taken back as much of it as can be."""
        restored = self.restored()
        return self.is_undone() or (restored is not None and restored.is_whole)

    def was_restored(self) -> Callable[[str], bool]:
        """Tells whether a rollback has restored a package, by its path in the report."""
        is_undone = self.is_undone()
        restored = self.restored()
        return lambda path: is_undone or (restored is not None and path in restored.paths)

    def mark_restored(self, restored: RestoredPackages) -> None:
        """Record how far the run is undone."""
        write_state(f"{self.path}/restored.json", restored)
        if not restored.standing:
            write_state(f"{self.path}/undone.json", True)

    def segments(self) -> list[str]:
        """The paths of its segments, in the order of writing."""
        return [f"{self.path}/{name}" for name in sorted(self._segments(), key=_by_number)]

    def size(self) -> int:
        """Its bytes on the disk."""
        with os.scandir(self.path) as entries:
            return sum(entry.stat().st_size for entry in entries)

    def discard(self) -> None:
        """Delete the folder. It is renamed first, so that a half-deleted run never passes for a whole one."""
        finish_discarding(self.root)  # a mirror may have this run under both names
        operations.rename(self.path, self.path + _DISCARDED)
        finish_discarding(self.root)

    def _segments(self) -> list[str]:
        return [name for name in os.listdir(self.path) if name.endswith(journal.SUFFIX)]

    def _opening(self) -> _RunOpening | None:
        path = f"{self.path}/run.json"
        found = read_state(path, _Version)
        if found and found.version > journal.VERSION:
            raise journal.newer_journal(self.path, found.version)
        opening = read_state(path, _RunOpening)
        if opening is None or opening.run.run_id != self.run_id:
            return None
        return opening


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


def run_folders(root: str) -> list[RunFolder]:
    """The runs that have a folder, oldest first."""
    return [RunFolder(root, name) for name in _listing(root) if run_time(name)]


def upgrade_folders(root: str) -> list[RunFolder]:
    """The runs that can be undone, oldest first. The others have a folder only until they are reported."""
    return [folder for folder in run_folders(root) if folder.info().is_undoable]


def finish_discarding(root: str) -> None:
    """Delete the folders that were renamed for that."""
    for name in _listing(root):
        path = f"{root}/{STATE}/runs/{name}"
        if name.endswith(_DISCARDED) and run_time(name.removesuffix(_DISCARDED)) and not os.path.islink(path):
            operations.remove_or_leave(path)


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
    elif (progress := folder.restored()) and progress.paths:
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


def runs_to_undo(root: str, run: str | None, since: str | None, back_to: int | None) -> list[RunFolder]:
    """What `--run`, `--since` or the generation of `--to` chooses, oldest first."""
    folders = upgrade_folders(root)
    if back_to is None:
        return [each for each in folders if (each.run_id >= since if since else each.run_id == run)]
    above = [each for each in folders if (each.info().target_generation or 0) > back_to]
    return [each for each in above if each.raised_target() or not each.is_undone()]


def runs_ahead(root: str) -> list[RunFolder]:
    """The canaries and unfinished releases: upgrades to a generation above the catalogue's target."""
    target = catalogue_target(root)
    ahead = []
    for run in upgrade_folders(root):
        info = run.info()
        is_above = (info.target_generation or 0) > (target.mg if target else 0)
        # What a rollback has left behind, of a release or of the nights after it, awaits nothing.
        if info.is_ahead and is_above and not run.is_given_up():
            ahead.append(run)
    return ahead


def record_restored(folder: RunFolder, paths: Collection[str], *, is_whole: bool) -> None:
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
    if restored or not standing or is_whole:
        is_whole = is_whole or folder.is_given_up()
        folder.mark_restored(RestoredPackages(frozenset(restored), standing, is_whole))


def _listing(root: str) -> list[str]:
    try:
        return sorted(os.listdir(f"{root}/{STATE}/runs"))
    except (FileNotFoundError, NotADirectoryError):
        return []


def _by_number(name: str) -> tuple[int, str]:
    return len(name), name
