"""The catalogue that fault injection works on, and the invariants that must hold whatever happens to it."""

import itertools
import shutil
from contextlib import contextmanager

import pytest

import levelshift
from levelshift.disk.swap import FileVersion, aside_of
from levelshift.state import journal
from levelshift.state.runs import RunFolder, run_folders
from levelshift.state.target import catalogue_target
from tests.support.catalogue import Catalogue
from tests.support.faulty_disk import FaultyDisk, Killed, materialise
from tests.support.files import level_files, scaffold_files
from tests.support.stride import STRIDE

PACKAGES = {
    "both": scaffold_files(),
    "one": level_files("typical.g1.blob", "empty.g1.blob"),
    "both.zip": scaffold_files("blob"),
    "one.tar.gz": level_files(level="empty.g1.json"),
    "one.tar.zst": level_files(level="empty.g1.json"),
}
LOSSES = 4
PHASES = ["upgrade", "recovery", "rollback"]


class Scenes:
    def __init__(self, tmp_path, monkeypatch, exchanges, seed):
        self.exchanges, self.seed = exchanges, seed
        # Without an exchange each file takes five operations, so there are fewer of them.
        self.packages = {name: files for name, files in PACKAGES.items() if exchanges or "both" in name}
        # One batch, so that the packages are committed as a group.
        monkeypatch.setattr("levelshift.run.queues._BATCHES_PER_WORKER", 1)
        # A power cut keeps inodes, and a tree that is built from an image cannot. So they are translated.
        self._inodes = {}
        monkeypatch.setattr(
            FileVersion,
            "of",
            lambda s: FileVersion(self._inodes.get(s.st_ino, s.st_ino), s.st_size, s.st_mtime_ns),
        )
        monkeypatch.setattr(RunFolder, "is_original", lambda folder: True)
        self._folders = (tmp_path / str(number) for number in itertools.count())
        self._fresh = self.new_catalogue()
        for name, files in self.packages.items():
            self._fresh.add(name, files)
        self.level_mtime = (self._fresh.root / "both/level.json").stat().st_mtime_ns
        self._upgraded = self.copy_of(self._fresh)
        assert self._upgraded.upgrade().counts == {"migrated": len(self.packages)}
        self.new = self._upgraded.contents()

    def new_catalogue(self):
        (base := next(self._folders)).mkdir()
        return Catalogue(base)

    def copy_of(self, catalogue):
        return Catalogue(shutil.copytree(catalogue.base, next(self._folders)))

    def from_image(self, image):
        base = next(self._folders)
        for new, old in materialise(image, base).items():
            self._inodes[new] = self._inodes.get(old, old)
        return Catalogue(base)

    def prepare(self, phase, **faults):
        """A catalogue, its disk, and the run to do on it."""
        catalogue = self.copy_of(self._upgraded if phase == "rollback" else self._fresh)
        disk = FaultyDisk(
            catalogue.base,
            **faults | {"fail_at": None, "watch": False},
            exchanges=self.exchanges,
            seed=self.seed,
        )
        if phase == "recovery":
            kill_between_renames(catalogue, disk)
        disk.count, disk.fail_at, disk.watch = 0, faults.get("fail_at"), faults.get("watch", True)
        if phase == "rollback":
            return catalogue, disk, lambda: catalogue.rollback(run=catalogue.run_ids()[0])
        return catalogue, disk, catalogue.upgrade

    def check_as_left(self, catalogue):
        """Before anything has tidied up."""
        with as_if_named(catalogue):
            found, kept = catalogue.contents(), journalled(catalogue)
        for package, old in self.packages.items():
            new, now = self.new[package], found[package]
            assert now.keys() == old.keys()
            for name, content in now.items():
                assert content in (old[name], new[name]), f"{package}/{name} is neither old nor new"
                assert content == old[name] or (package, old[name]) in kept, (
                    f"{package}/{name} has no original"
                )
            metadata = next(name for name in old if name.startswith("metadata"))
            assert now[metadata] == old[metadata] or now == new, (
                f"{package} has new metadata over an old level"
            )
        reported = {}
        for run_id in catalogue.run_ids():
            for table in levelshift.SCHEMAS:
                catalogue.rows(table, run_id)
            reported |= {path: row.outcome for path, row in catalogue.packages(run_id).items()}
        for table in ("packages", "outcomes"):
            assert {row.path for row in catalogue.current(table)} <= self.packages.keys()
        undoing = len(run_folders(str(catalogue.root))) > 1 and self.is_rolling_back(catalogue)
        for package, outcome in reported.items():
            assert outcome != "restored" or found[package] == self.packages[package], (
                f"{package} is not restored"
            )
            assert outcome != "migrated" or undoing or found[package] == self.new[package], (
                f"{package} was lost"
            )

    def is_rolling_back(self, catalogue):
        return run_folders(str(catalogue.root))[-1].info().mode == "rollback"

    def check_recovery(self, catalogue, phase):
        """A rerun finishes the job and tells the whole story, and a rollback gives back every original."""
        if phase != "rollback":
            rerun = catalogue.upgrade()
            assert rerun.exit_code == 0
            assert catalogue.packages(rerun).keys() == self.packages.keys()
            assert catalogue.contents() == self.new
            assert not catalogue.temporaries() and not catalogue.kept()
            runs = [catalogue.rows("runs", run_id)[0] for run_id in catalogue.run_ids()]
            assert all(run.target_generation == 3 for run in runs if run.packages)
            losses = [loss for run in runs for loss in catalogue.rows("losses", run.run_id) if loss.applied]
            assert len({(loss.path, loss.location) for loss in losses}) == LOSSES
        undo = catalogue.rollback(since=levelshift.history(catalogue.root)[0].run_id)
        assert (undo.exit_code, undo.packages) == (0, len(self.packages))
        assert catalogue.contents() == self.packages
        assert (catalogue.root / "both/level.json").stat().st_mtime_ns == self.level_mtime
        assert not catalogue.temporaries()

    def crash_everywhere(self, phase, **faults):
        """Check every tree that a crash at any operation could leave. Returns the disk."""
        _, disk, run = self.prepare(phase, **faults)
        with disk.installed():
            summary = run()
        try:
            after = self.from_image(disk.after_power_cut())
            assert summary.run_id in after.run_ids(), "the report of a finished run was lost"
            has_target = catalogue_target(str(after.root)) is not None
            assert has_target == (phase != "rollback"), "the target of a finished run was lost"
            status = levelshift.status(after.root)
            assert status.standing and status.full_run, "the standing of a finished run was lost"
            for table in ("packages", "outcomes"):
                run_ids = {row.run_id for row in after.current(table)}
                assert run_ids == {summary.run_id}, "the rows of a finished run were lost"
            # A missing sync may show in only one tree.
            images = list(disk.images.values())[:: 1 if disk.without_sync else STRIDE]
            catalogues = [("the end", after)] + [(when, self.from_image(image)) for when, image in images]
        finally:
            disk.release()
        for check in (self.check_as_left, lambda catalogue: self.check_recovery(catalogue, phase)):
            for when, catalogue in catalogues:
                try:
                    check(catalogue)
                except Exception as error:
                    raise AssertionError(f"crash after {when}: {error!r}") from error
        return disk


def kill_between_renames(catalogue, disk):
    """Leaves renames that nobody has synced."""
    renames = itertools.count(1)
    # Without an exchange, that is in the moment when a target has no name.
    disk.kill_when = lambda name, given: (
        name in ("exchange", "link")
        and not given[1].startswith(".lvs-")
        and next(renames) > (3 if disk.exchanges else 2)
    )
    with disk.installed(), pytest.raises(Killed):
        catalogue.upgrade()
    disk.kill_when, disk.dead = None, False


def journalled(catalogue):
    return {
        (frame.entry.path, original)
        for folder in run_folders(str(catalogue.root))
        for frame in folder.read()
        if not isinstance(frame, journal.Damage)
        for original in journal.read_originals(frame.position)
    }


@contextmanager
def as_if_named(catalogue):
    """Without an exchange, a crash can leave a file that the journal names under its name `aside`."""
    lent = []
    for folder in run_folders(str(catalogue.root)):
        for swap in (swap for entry in folder.entries() for swap in entry.files):
            target = catalogue.root / swap.target
            aside = target.with_name(aside_of(swap.temporary))
            if aside.exists() and not target.exists():
                lent.append((aside.rename(target), aside))
    yield
    for target, aside in lent:
        target.rename(aside)
