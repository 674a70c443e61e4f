"""Crashes and I/O errors in `--into`: each package is whole or absent, and a rerun finishes the job."""

import errno
import itertools
import os
import shutil
from concurrent.futures import Future
from functools import partial

import pytest

import levelshift
from levelshift import RunError
from levelshift.disk import operations
from levelshift.problems import FailedError, Reason
from levelshift.state.target import catalogue_target
from tests.support.faulty_disk import FaultyDisk, Killed
from tests.support.files import level_files, metadata_with, scaffold_files
from tests.support.inline import InlinePool
from tests.support.stride import STRIDE
from tests.support.trees import first_build, picture, upload


def tagged(tag):
    return level_files(level="empty.g1.json") | {"metadata.json": metadata_with(tags=[tag])}


# A package that has another inside is put in place file by file.
OUTER = {"outer": scaffold_files(), "outer/inner.zip": tagged("inner")}
FIRST = {"deep/a": scaffold_files() | {"art/cover.png": b"png"}, "b.zip": tagged("b"), "gone": tagged("gone")}
SECOND = {"deep/a": tagged("second"), "b.zip": tagged("second")}
LATER = {"b.zip": tagged("later")}
SCENES = {
    "first": ({}, FIRST),
    "rerun": (FIRST, SECOND),
    "nested": ({}, OUTER),
    "recovery": (FIRST, SECOND),
}


class Scene:
    """A source that no crash touches, and the trees that crashes leave."""

    def __init__(self, scenes, name):
        self._scenes = scenes
        self._name = name
        self._source = scenes.new_catalogue()
        before, self._packages = SCENES[name]
        self._start = scenes.new_catalogue().beside("trees/tree")
        self._start.root.parent.mkdir()
        if before:
            self._fill_source(before)
            self.build(self._start, to=2)
        self._before = by_package(self._start)
        self._later = self._first_build_of(LATER)
        self._after = self._first_build_of(self._packages)

    def build(self, tree, to=3):
        options = {"max_removals": 9, "deep_changed": self._name == "nested"}
        return levelshift.upgrade(self._source.root, to=to, into=tree.root, reports=tree.reports, **options)

    def prepare(self, **faults):
        """A tree that is about to be run on, and its disk."""
        disk = FaultyDisk(self._start.base)
        tree = self._tree_from(disk.after_power_cut())
        disk.release()
        disk = FaultyDisk(
            tree.base,
            **faults | {"fail_at": None, "watch": False},
            exchanges=self._scenes.exchanges,
            seed=self._scenes.seed,
        )
        if self._name == "recovery":
            # It leaves renames that nobody has synced.
            renames = itertools.count()
            disk.kill_when = lambda name, _: name == "exchange" and next(renames) > 0
            with disk.installed(), pytest.raises(Killed):
                self.build(tree)
            disk.kill_when, disk.dead, disk.sync_sites = None, False, set()
        disk.count, disk.fail_at, disk.watch = 0, faults.get("fail_at"), faults.get("watch", True)
        return tree, disk

    def crash_everywhere(self, without_sync=None):
        tree, disk = self.prepare(without_sync=without_sync)
        with disk.installed():
            summary = self.build(tree)
        end = disk.after_power_cut()
        disk.release()
        finished = self._tree_from(end)
        assert summary.run_id in finished.run_ids(), "the report of a finished run was lost"
        target = catalogue_target(str(finished.root))
        assert target and target.mg == 3, "the target of a finished run was lost"
        # A missing sync may show in only one tree.
        images = [("the end", end), *reversed(disk.images.values())][:: 1 if without_sync else STRIDE]
        self._check_each(images, self.check_as_left)
        self._fill_source(LATER)
        try:
            self._check_each(images, self.check_following)
        finally:
            self._fill_source(self._packages)
        self._check_each(images, self.check_rerun)
        return disk

    def check_as_left(self, tree):
        found = by_package(tree)
        for name in (*FIRST, "outer/inner.zip"):
            # Without an exchange, a package that is being replaced is absent for a moment.
            absent = [] if self._scenes.exchanges else [{}]
            assert found[name] in (self._before[name], self._after[name], *absent), f"{name} is not whole"
        outer = found["outer"]
        assert outer.items() <= self._after["outer"].items(), "a file of outer is not whole"
        assert "outer/level.json" in outer or "outer/metadata.json" not in outer, "metadata came first"
        files = tree.tree()
        expected = {file: content for package in self._after.values() for file, content in package.items()}
        for row in self._reported(tree):
            assert files.get(row.file) == expected.get(row.file), f"{row.file} was reported, and lost"

    def check_rerun(self, tree):
        self._check_run(tree, self._after)
        was = {file: content for package in self._before.values() for file, content in package.items()}
        changed = {file for file, _ in was.items() ^ tree.tree().items()}
        assert {row.file for row in self._reported(tree)} >= changed, "files has a gap"

    def check_following(self, tree):
        """Once the source has moved on, only the record and the journal can show which files are ours."""
        self._check_run(tree, self._later)

    def _check_run(self, tree, expected):
        assert self.build(tree).exit_code == 0
        assert by_package(tree) == expected
        assert not tree.kept()
        assert not (tree.root / ".levelshift/staging").exists()

    def _check_each(self, images, check):
        for when, image in images:
            tree = self._tree_from(image)
            try:
                check(tree)
            except Exception as error:
                raise AssertionError(f"crash after {when}: {error!r}") from error
            shutil.rmtree(tree.base)

    def _reported(self, tree):
        run_ids = set(tree.run_ids()) - set(self._start.run_ids())
        return [row for run_id in run_ids for row in tree.rows("files", run_id)]

    def _tree_from(self, image):
        return self._scenes.from_image(image).beside("trees/tree")

    def _fill_source(self, packages):
        shutil.rmtree(self._source.root)
        for name, files in packages.items():
            self._source.add(name, files)

    def _first_build_of(self, packages):
        self._fill_source(packages)
        tree = self._scenes.new_catalogue()
        self.build(tree)
        return by_package(tree)


def by_package(tree):
    packages = {name: {} for name in ("outer/inner.zip", "outer", *FIRST)}
    for file, content in tree.tree().items():
        packages[next(name for name in packages if file.startswith(name))][file] = content
    return packages


CASES = pytest.mark.parametrize(
    ("name", "exchanges", "seed"),
    [
        *((name, True, None) for name in SCENES),
        ("rerun", False, None),
        ("first", True, 1),
        ("rerun", False, 2),
    ],
)


@CASES
def test_a_crash_at_any_disk_operation_leaves_whole_packages(scenes, name, exchanges, seed):
    disk = Scene(scenes, name).crash_everywhere()
    print(f"\n--into, {name}, {exchanges=}, {seed=}: {disk.count} operations, {len(disk.images)} trees")
    assert len(disk.images) > 25


@CASES
def test_failing_any_disk_operation_leaves_whole_packages(scenes, name, exchanges, seed):
    scene = Scene(scenes, name)
    for number in itertools.count(1, STRIDE):
        tree, disk = scene.prepare(fail_at=number, watch=False)
        with disk.installed():
            try:
                summary = scene.build(tree)
                # Only the cache of --deep-changed may fail without stopping the run.
                is_told = summary.exit_code == 1 or "checked again" in "".join(summary.warnings)
                is_told |= disk.is_excused
            except RunError:
                is_told = True
        disk.release()
        if not disk.failed:
            break
        try:
            assert is_told
            scene.check_as_left(tree)
            scene.check_rerun(tree)
        except Exception as error:
            raise AssertionError(f"operation {number} ({disk.failed}) failed: {error!r}") from error
    print(f"\n--into, {name}, {exchanges=}, {seed=}: failed {(number - 1) // STRIDE} disk operations")
    assert number > 50


def test_one_sync_for_a_whole_lot_does_as_well_and_is_needed(scenes, monkeypatch):
    monkeypatch.setattr("levelshift.destinations.staging._MANY_FILES", 1)
    monkeypatch.setattr("levelshift.destinations.staging.can_be_synced_whole", lambda _: True)
    scene = Scene(scenes, "rerun")
    (site,) = (site for site in scene.crash_everywhere().sync_sites if site.startswith("sync_staged"))
    with pytest.raises(AssertionError, match="crash after"):
        scene.crash_everywhere(without_sync=site)
    tree, _ = scene.prepare(watch=False)
    before = tree.tree()

    def failing(_):
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    monkeypatch.setattr(operations, "sync_file_system", failing)
    assert scene.build(tree).exit_code == 1
    assert tree.tree().items() <= before.items()


def test_the_crash_test_fails_without_any_one_sync(scenes):
    sites = {}
    for name in ("first", "nested", "recovery"):
        scene = Scene(scenes, name)
        tree, disk = scene.prepare(watch=False)
        with disk.installed():
            scene.build(tree)
        disk.release()
        sites = dict.fromkeys(disk.sync_sites, scene) | sites
    # Those of the reports folder, and of a run's start, are the same calls as in place.
    own = sorted(
        site
        for site in sites
        if not site.startswith(("ReportWriter", "RunFolder"))
        and not any(part in site for part in ("(reports", "holding_reports", "catalogue.json"))
    )
    assert len(own) > 10
    for site in own[::STRIDE]:
        with pytest.raises(AssertionError, match=r"crash after|of a finished run"):
            sites[site].crash_everywhere(without_sync=site)
            pytest.fail(f"nothing is lost without the sync in {site}")
    print(f"\n--into: the crash test fails without any one of {len(own)} syncs")


class MortalPool(InlinePool):
    """Its worker dies at the Nth disk operation of the run's batches, and the driver lives on."""

    def __init__(self, disk, number, *arguments):
        super().__init__(*arguments)
        self._disk = disk
        self._countdown = itertools.count(-number)

    def submit(self, function, batch):
        self._disk.kill_when = lambda *_: next(self._countdown) == 0
        try:
            return super().submit(function, batch)
        except Killed:
            self._disk.failed = "a worker"
            future = Future()
            future.set_exception(FailedError(Reason.WORKER_DIED, "killed"))
            return future
        finally:
            self._disk.kill_when, self._disk.dead = None, False


@pytest.mark.parametrize("exchanges", [True, False])
def test_a_worker_that_dies_at_any_disk_operation_is_made_up_for_in_the_same_run(
    scenes, monkeypatch, exchanges
):
    for number in itertools.count(0, STRIDE):
        source = scenes.new_catalogue()
        tree = source.beside()
        for name, files in (FIRST | OUTER | {"only a folder": tagged("x")}).items():
            source.add(name, files)
        (source.root / "deep/a/audio.ogg").chmod(0o600)
        source.upgrade(into=tree.root, deep=True)
        for name in ("deep/a", "b.zip", "outer"):
            upload(source, name, tagged("second"))
        source.add("outer/inner.zip")
        shutil.rmtree(source.root / "gone")
        (source.root / "only a folder/new").mkdir()
        disk = FaultyDisk(source.base, watch=False, exchanges=exchanges)
        with monkeypatch.context() as patch, disk.installed():
            patch.setattr("levelshift.run.driver.open_pool", partial(MortalPool, disk, number))
            summary = source.upgrade(into=tree.root, deep=True, max_removals=1)
        disk.release()
        if not disk.failed:
            break
        assert (summary.exit_code, summary.counts) == (0, {"migrated": 5}), number
        assert picture(tree.root) == first_build(source.root, source.base, to=3, deep=True), number
        files = [row.file for row in source.rows("files", summary)]
        assert len(files) == len(set(files)) >= 10 and not tree.kept(), number
    assert number > 50


@pytest.mark.parametrize("exchanges", [False])
def test_a_package_that_cannot_be_replaced_is_put_back(scenes, monkeypatch):
    source = scenes.new_catalogue()
    tree = source.beside()
    source.add("a")
    source.upgrade(into=tree.root)
    before = tree.tree()
    upload(source, "a", tagged("second"))

    def no_room_for_the_new(staged, target):
        if not staged.endswith(".aside"):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return False

    monkeypatch.setattr(operations, "exchange", lambda *_: False)
    monkeypatch.setattr(operations, "rename_without_replacing", no_room_for_the_new)
    assert (source.upgrade(into=tree.root).exit_code, tree.tree()) == (1, before)


def test_documents_that_are_placed_one_by_one_outlast_a_power_cut(scenes):
    """Nothing else moves in their folder, so no other item's sync makes up for theirs."""
    source = scenes.new_catalogue()
    for name, files in OUTER.items():
        source.add(name, files)
    tree = source.beside()
    source.upgrade(into=tree.root, deep_changed=True)
    (source.root / "outer/metadata.json").write_bytes(metadata_with(tags=["second"]))
    disk = FaultyDisk(source.base, watch=False)
    with disk.installed():
        assert source.upgrade(into=tree.root, deep_changed=True).counts == {"migrated": 1, "current": 1}
    after = disk.after_power_cut()
    disk.release()
    assert b"second" in after["new/outer/metadata.json"][0]
