"""Random things happen to a source, to its tree and to the runs. A quiet run then gives a first build.

What an intruder wrote must by then be in `kept/`, under the id of a run that exited 3, and every file that
changed must be in a report. `make histories` runs this for long.
"""

import itertools
import os
import shutil
import subprocess
from collections import Counter
from contextlib import suppress
from random import Random

import pytest

import levelshift
from levelshift import overlap
from levelshift.disk import operations
from tests.support.catalogue import Catalogue, wait_until
from tests.support.faulty_disk import OPERATIONS, Killed, one_by_one
from tests.support.files import (
    BROKEN,
    COLLECTION,
    NEWER,
    level_files,
    metadata_with,
    packed,
    scaffold_files,
    vector,
)
from tests.support.trees import differences, first_build, picture

HISTORIES = int(os.environ.get("HISTORIES", "4"))
SEED = int(os.environ.get("HISTORY_SEED", "0"))
RUNS = 8

FOLDERS = ["", "", "ann/", "ann/old/", "ann/themes/", "bob/", "a/", ".hidden/", "10 years.old/", "é/"]
NAMES = ["a", "b", "c.zip", "d.tar.gz", "ann", "bob", "themes"]
LOOSE = ["notes.txt", ".htaccess", "x.part", "level.json", "metadata.json", "a", "ann"]
TOLERATED = ["refused", "locked", "damaged"]


class History:
    def __init__(self, base, seed, monkeypatch, share=None):
        self.random = Random(seed)
        self.monkeypatch = monkeypatch
        self.share = share
        self.source = Catalogue(base)
        self.tree = self.source.beside("tree")
        self.numbers = itertools.count()
        self.link = seed % 3 == 0
        self.to = "1.3.0"
        self.log = []
        self.readers = []
        self.intrusions = set()
        """What intruders wrote, and nobody but levelshift has moved since."""
        self.explained = set()
        """The files in `kept/` that an earlier quiet run has checked."""
        self.is_unprovable = False
        """Whether the tree may hold a file of ours that nothing shows to be ours."""
        self.has_dead_run = False
        self.cached = {}
        """What a CDN has that purges by the `files` table. None if it may be stale through no run's fault."""
        self.purged_runs = set()
        self.source.add("steady")
        for _ in range(6):
            self.upload()

    def play(self, tally):
        for _ in range(RUNS):
            for event in self.random.choices(list(EVENTS), list(EVENTS.values()), k=self.random.randrange(7)):
                self.log.append(event.__name__)
                tally[event.__name__] += 1
                # Such as an upload into a folder that has become a file.
                with suppress(FileExistsError, NotADirectoryError, IsADirectoryError):
                    event(self)
                if self.share and self.link:
                    self.remount()  # it caches the times of each name of a file apart
            tally[f"exit {self.quiet_run()}"] += 1
        self.stop_reading()
        assert self.run().exit_code == 0
        assert not (self.tree.root / ".levelshift/staging").exists()

    def quiet_run(self):
        depth = self.random.choice([{}, {}, {"deep_changed": True}, {"deep_changed": True}, {"deep": True}])
        before = picture(self.source.root)
        foreseen = self.run(dry_run=True, **depth) if self.random.random() < 0.2 else None
        summary = self.run(**depth)
        assert picture(self.source.root) == before, "the source was written to"
        assert summary.exit_code == (3 if summary.kept else 0), (summary.error, summary.problems)
        assert not {"changed", "pending"} & summary.counts.keys()
        if foreseen:
            # It cannot know of what a killed run had moved out of the tree.
            is_right = foreseen.kept <= summary.kept if self.has_dead_run else foreseen.kept == summary.kept
            assert is_right, "the dry run said otherwise"
        expected = first_build(self.source.root, self.source.base, to=self.to, **depth)
        assert differences(picture(self.tree.root), expected) == []
        assert levelshift.catalogue_target(self.tree.root).gv == self.to
        self.check_kept()
        self.check_files_table()
        if summary.kept or self.random.random() < 0.3:
            again = self.run(**depth)
            assert (again.exit_code, again.files) == (0, {}), "a second run found something to do"
            assert "pending" not in again.counts
        self.intrusions = set()
        self.is_unprovable = self.has_dead_run = False
        return summary.exit_code

    def check_kept(self):
        folder = self.tree.root / ".levelshift/kept"
        kept = {path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir()}
        contents = {path.read_bytes() for path in kept if is_file(path)}
        assert self.intrusions <= contents, "what an intruder wrote is lost"
        assert self.explained <= kept, "something has gone from kept/"
        for path in kept - self.explained:
            assert self.is_unprovable or path.read_bytes() in self.intrusions, f"{path} is ours"
            (run,) = self.source.rows("runs", path.relative_to(folder).parts[0])
            assert run.exit_code == 3
        self.explained = kept

    def check_files_table(self):
        runs = set(self.source.run_ids()) - self.purged_runs
        purged = {row.file for run in runs for row in self.source.rows("files", run)}
        served = self.tree.tree()
        if self.cached is not None:
            assert set(differences(self.cached, served)) <= purged, "a CDN would keep a stale copy"
        self.cached = served
        self.purged_runs |= runs

    def run(self, **options):
        self.log.append(f"run {options}")
        defaults = {"link": self.link, "tolerate": TOLERATED, "max_removals": 1000}
        return self.source.upgrade(to=self.to, into=self.tree.root, **defaults | options)

    def any_path(self, catalogue, condition=lambda path: True):
        paths = [path for path in catalogue.paths() if "steady" not in path.parts and condition(path)]
        return self.random.choice(paths) if paths else None

    def new_place(self, names):
        folder = self.source.root / self.random.choice(FOLDERS)
        if any(path.is_symlink() for path in (folder, *folder.parents)):
            raise NotADirectoryError
        folder.mkdir(parents=True, exist_ok=True)
        return folder / self.random.choice(names)

    def content(self):
        return f"content {next(self.numbers):05}".encode()

    # What happens to the source.

    def upload(self):
        with suppress(FileExistsError, NotADirectoryError):
            tagged = metadata_with(self.random.choice([1, 1, 2, 3]), tags=[self.content().decode()])
            small = level_files(level="empty.g1.json") | {"metadata.json": tagged}
            files = self.random.choice(
                [
                    *[small] * 4,
                    small | {"art/cover.png": self.content()},
                    small | {"extras/inner.zip": packed(".zip", small)},
                    small | {"level.json": vector("level/scaffold.g0.json")},
                    scaffold_files("blob"),
                    COLLECTION,
                    BROKEN,
                    NEWER,
                ]
            )
            path = self.new_place(NAMES)
            remove(path)
            self.source.add(str(path.relative_to(self.source.root)), files)

    def put_a_loose_file(self):
        path = self.new_place(LOOSE)
        if path.parent != self.source.root or path.name != "level.json":  # which would be exit 2
            remove(path)
            path.write_bytes(level_files(level="empty.g1.json").get(path.name) or self.content())

    def overwrite(self):
        """In place, and with the same size and mtime."""
        if path := self.any_path(self.source, lambda path: is_file(path) and path.stat().st_size):
            status = path.stat()
            old = path.read_bytes()
            new = old.replace(b"content 0", b"CONTENT 0")
            path.write_bytes(new if new != old else bytes([old[0] ^ 1]) + old[1:])
            os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
            # Once the source has lost that file, nothing shows who overwrote it.
            self.is_unprovable |= self.link

    def replace_a_file(self):
        if path := self.any_path(self.source, is_file):
            content = self.random.choice([path.read_bytes(), self.content()])
            path.unlink()
            path.write_bytes(content)

    def touch(self):
        if path := self.any_path(self.source, is_file):
            path.touch()

    def rename(self):
        path = self.any_path(self.source)
        place = self.new_place(NAMES)
        if path and not place.is_relative_to(path) and not path.is_relative_to(place):
            remove(place)
            path.rename(place)

    def take_down(self):
        if path := self.any_path(self.source):
            remove(path)

    def change_a_mode(self):
        path = self.any_path(self.source, lambda path: not path.is_symlink())
        path = path if path and self.random.random() < 0.9 else self.source.root
        path.chmod(self.random.choice([0o700, 0o750, 0o755]) & (0o777 if path.is_dir() else 0o666))

    def give_away(self):
        path = self.any_path(self.source, lambda path: not path.is_symlink())
        if path and os.geteuid() == 0:
            os.chown(path, self.random.choice([0, 1001]), self.random.choice([0, 2000]))

    def make_a_symbolic_link(self):
        path = self.new_place(["link", "a", "bob"])
        remove(path)
        path.symlink_to(self.random.choice(["nowhere", "a", self.source.root / "steady"]))

    def make_a_pipe(self):
        path = self.new_place(["a", "bob"])
        if not self.share:
            remove(path)
            os.mkfifo(path)

    def make_an_empty_folder(self):
        self.new_place(["empty", "a"]).mkdir()

    def back_up_by_hard_links(self):
        self.stop_reading()
        original = self.random.choice([self.source.root, self.tree.root])
        remove(self.source.base / f"links to {original.name}")
        if original.exists():
            copy("-al", original, self.source.base / f"links to {original.name}")

    def restore_the_source(self):
        copy("-a", self.source.root, self.source.base / "moving")
        remove(self.source.root)
        (self.source.base / "moving").rename(self.source.root)

    # What happens to the tree.

    def back_up_the_tree(self):
        if self.tree.root.exists():
            self.stop_reading()
            remove(self.source.base / "backup")
            copy("-a", self.tree.root, self.source.base / "backup")
            self.backup = set(self.intrusions), self.explained, self.is_unprovable, self.has_dead_run

    def restore_the_tree(self):
        if not (self.source.base / "backup").exists():
            self.back_up_the_tree()
        if (self.source.base / "backup").exists():
            self.stop_reading()
            remove(self.tree.root)
            copy("-a", self.source.base / "backup", self.tree.root)
            intrusions, self.explained, self.is_unprovable, self.has_dead_run = self.backup
            self.intrusions = set(intrusions)
            self.cached = None

    def intrude(self):
        if not (self.tree.root / ".levelshift/copies.json").exists():
            return
        self.stop_reading()
        folder = self.any_path(self.tree, lambda path: path.is_dir() and not path.is_symlink())
        ours = self.any_path(self.tree, is_file)
        name = self.random.choice(["theirs.txt", "theirs.txt", *NAMES, "level.json"])
        path = self.random.choice([ours, None]) or (folder or self.tree.root) / name
        if os.path.lexists(path) and not is_file(path):
            return
        self.intrusions -= {path.read_bytes()} if path.exists() else set()
        content = self.content()
        # Writing through a hard link would change the source, or a backup.
        if self.link or self.random.random() < 0.5:
            path.unlink(missing_ok=True)
        path.write_bytes(content)
        self.intrusions.add(content)
        self.cached = None

    def take_from_the_tree(self):
        if not self.intrusions and (path := self.any_path(self.tree)):
            self.stop_reading()
            remove(path)
            self.cached = None

    def start_reading(self):
        for _ in range(4):
            if path := self.any_path(self.tree, is_file):
                self.readers.append(path.open("rb"))

    def stop_reading(self):
        while self.readers:
            self.readers.pop().close()
        if self.share:  # which removes a hidden file only a moment after its last reader has let go
            wait_until(lambda: not any(self.share.back.rglob(".fuse_hidden*")), "the readers are gone")

    def open_something_up(self):
        if path := self.any_path(self.tree, lambda path: not path.is_symlink()):
            path.chmod(0o777)

    def lose_the_cache(self):
        remove(self.source.reports / ".remembered")

    def lose_the_record(self):
        remove(self.tree.root / ".levelshift/copies.sqlite")
        self.is_unprovable = True
        self.cached = None

    def remount(self):
        if self.share:
            self.stop_reading()
            self.share.remount()

    # What happens to the runs.

    def kill_a_run(self, within=120):
        left = iter(range(self.random.randrange(within)))

        def mortal(name, real):
            def operation(*arguments):
                if next(left, None) is None and name != "close":
                    raise Killed
                return real(*arguments)

            return operation

        with self.monkeypatch.context() as patch, suppress(Killed):
            for name in OPERATIONS:
                patch.setattr(operations, name, mortal(name, getattr(operations, name)))
            patch.setattr(overlap, "for_each", one_by_one)
            self.has_dead_run = True
            self.run(deep_changed=self.random.random() < 0.5)

    def kill_two_runs(self):
        """The second often dies while it clears up after the first. The source may move on between them."""
        self.kill_a_run()
        self.random.choice([self.upload, self.take_down, self.touch])()
        self.kill_a_run(self.random.choice([40, 120]))

    def run_a_canary(self):
        self.run(limit=self.random.randrange(2), deep_changed=self.random.random() < 0.5)

    def run_on_one_path(self):
        if path := self.any_path(self.random.choice([self.source, self.tree])):
            self.run(only=str(path.relative_to(self.source.base)).partition("/")[2], deep_changed=True)

    def take_another_target(self):
        self.to = self.random.choice(["1.0.0", "1.2.0", "1.3.0"])

    def take_another_build(self):
        self.monkeypatch.setattr("levelshift.stages.run_setup.__version__", f"9.{next(self.numbers)}")


EVENTS = {
    History.upload: 6,
    History.put_a_loose_file: 3,
    History.overwrite: 3,
    History.replace_a_file: 2,
    History.touch: 1,
    History.rename: 2,
    History.take_down: 3,
    History.change_a_mode: 3,
    History.give_away: 1,
    History.make_a_symbolic_link: 1,
    History.make_a_pipe: 0.5,
    History.make_an_empty_folder: 1,
    History.back_up_by_hard_links: 1,
    History.restore_the_source: 0.5,
    History.back_up_the_tree: 1,
    History.restore_the_tree: 1,
    History.intrude: 1.5,
    History.take_from_the_tree: 0.5,
    History.start_reading: 3,
    History.stop_reading: 1,
    History.open_something_up: 1,
    History.lose_the_cache: 0.5,
    History.lose_the_record: 0.3,
    History.remount: 2,
    History.kill_a_run: 2,
    History.kill_two_runs: 2,
    History.run_a_canary: 1,
    History.run_on_one_path: 1,
    History.take_another_target: 2,
    History.take_another_build: 1,
}


def is_file(path):
    return path.is_file() and not path.is_symlink()


def remove(path):
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    elif os.path.lexists(path):
        path.unlink()


def copy(how, source, target):
    subprocess.run(["cp", how, source, target], check=True)


def play(base, seeds, monkeypatch, share=None):
    tally = Counter()
    for seed in seeds:
        (base / str(seed)).mkdir()
        history = History(base / str(seed), seed, monkeypatch, share)
        try:
            history.play(tally)
        except Exception as error:
            raise AssertionError(f"seed {seed}, link={history.link}, after {history.log[-14:]}") from error
        shutil.rmtree(base / str(seed))
    print(f"\n{len(seeds)} histories: {dict(sorted(tally.items()))}")
    assert tally["exit 0"] > tally["exit 3"]


@pytest.mark.usefixtures("catalogue")
def test_on_a_local_disk(tmp_path, monkeypatch):
    play(tmp_path, range(SEED, SEED + HISTORIES), monkeypatch)


@pytest.mark.slow
@pytest.mark.usefixtures("catalogue")
def test_on_a_share_that_makes_its_inode_numbers_up(share, monkeypatch):
    share.hides = True
    share.remount()
    play(share.path, range(SEED + 1, SEED + 1 + max(HISTORIES // 4, 1)), monkeypatch, share)
