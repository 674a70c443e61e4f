"""A worker with several packages in hand gives the results that it would give one by one."""

import errno
import os
import resource
import subprocess
import threading
import tracemalloc
from collections import Counter
from itertools import count
from random import Random

import pytest

from levelshift import overlap
from levelshift.allowance import ALLOWANCE, OverAllowance, account, reserve_memory
from levelshift.catalogue.store import FolderStore
from levelshift.destinations import lots
from levelshift.destinations.in_place.swapping import DiskErrors
from levelshift.destinations.into import placing
from levelshift.destinations.into.destination import IntoTree
from levelshift.disk import operations
from levelshift.engine import documents
from levelshift.problems import FailedError, Reason
from levelshift.state import journal
from levelshift.workers.batches import Batch, BatchFeed
from levelshift.workers.launching import launching_ahead
from tests.support.catalogue import Catalogue, children_of, is_alive
from tests.support.files import BROKEN, CONTAINERS, NEWER, level_files, scaffold_files
from tests.support.steps import obedient_migrations, titled
from tests.support.trees import picture


@pytest.fixture
def one_batch(monkeypatch):
    monkeypatch.setattr("levelshift.run.queues._BATCHES_PER_WORKER", 1)


@pytest.fixture
def always_on_threads(catalogue, monkeypatch, one_batch):
    """But for each batch's first item."""
    monkeypatch.setattr(overlap, "_SECONDS_PER_LOOK", 0)
    monkeypatch.setattr(overlap._TimeSpent, "threads_wanted", lambda *_: overlap.MOST_THREADS)


def large_files(size=2 * ALLOWANCE):
    files = level_files()
    return files | {"level.json": files["level.json"] + b" " * size}


def fill(catalogue):
    kinds = [level_files(), scaffold_files(), scaffold_files("blob"), BROKEN, NEWER]
    for number in range(40):
        catalogue.add(f"{number % 7}/{number}{CONTAINERS[number % 4]}", kinds[number % 5])
    for container in CONTAINERS:
        catalogue.add(f"large{container}", large_files())


def story_of(catalogue, summary):
    losses = Counter((loss.path, loss.location, loss.applied) for loss in catalogue.rows("losses", summary))
    files = sorted((row.file, row.sha256) for row in catalogue.rows("files", summary))
    return summary.exit_code, catalogue.verdicts(summary), losses, files


@pytest.mark.slow
def test_a_slow_share_gives_what_a_quick_disk_does(real, share):
    slow = Catalogue(share.path)
    fill(real)
    subprocess.run(["cp", "-a", real.root, share.back], check=True)
    original = real.tree()
    share.remount(delay_us=500)
    trees = [catalogue.beside() for catalogue in (real, slow)]
    built = [
        story_of(c, c.upgrade(into=tree.root, workers=1)) for c, tree in zip((real, slow), trees, strict=True)
    ]
    assert built[0] == built[1] and trees[0].tree() == trees[1].tree()
    quickly, slowly = real.upgrade(workers=1), slow.upgrade(workers=1)
    assert story_of(real, quickly) == story_of(slow, slowly)
    assert (slowly.counts["migrated"], slow.tree(), slow.temporaries()) == (28, real.tree(), [])
    assert slow.rollback(run=slowly.run_id, workers=1).counts == {"restored": 28}
    loose = {name: content for name, content in original.items() if not name.endswith(tuple(CONTAINERS[1:]))}
    assert slow.tree().items() >= loose.items()


@pytest.mark.slow
def test_on_a_slow_share_a_package_that_kills_or_hangs_its_worker_fails_alone(share, tmp_path):
    titles = [f"level {number}" for number in range(30)]
    for title in ("die", "wait", *titles):
        Catalogue(share.back).add(title, titled(title))
    share.remount(delay_us=300)
    slow = Catalogue(share.path)
    summary = slow.upgrade(to=4, migrations=obedient_migrations(tmp_path), timeout=3, workers=1)
    assert slow.verdicts(summary) == dict.fromkeys(titles, "migrated") | {
        "die": "worker_died",
        "wait": "timeout",
    }
    assert (summary.losses, slow.temporaries()) == (30, [])


@pytest.mark.parametrize("into", [False, True])
def test_a_lot_is_synced_while_the_next_is_worked_on(catalogue, monkeypatch, one_batch, into):
    for name in "abcde":
        catalogue.add(name)
    append, create, files = journal.Segment.append, operations.create, []
    next_lot_has_begun = threading.Event()

    def counting_create(path, *mode):
        files.append(path.endswith(".tmp" if not into else "metadata.json") and "/reports/" not in path)
        if sum(files) > 2:
            next_lot_has_begun.set()
        return create(path, *mode)

    def slow_append(*arguments, **options):
        assert next_lot_has_begun.wait(30)
        append(*arguments, **options)

    monkeypatch.setattr(lots, "_PACKAGES_PER_LOT", 2)
    monkeypatch.setattr(operations, "create", counting_create)
    monkeypatch.setattr(journal.Segment, "append", slow_append)
    assert catalogue.upgrade(into=catalogue.beside().root if into else None).counts == {"migrated": 5}


def test_a_full_disk_in_the_next_lot_leaves_no_package_of_this_one_half_swapped(
    catalogue, monkeypatch, one_batch
):
    for name in "abc":
        catalogue.add(name, scaffold_files())
    create, sync, note, files = operations.create, operations.sync_open_folders, DiskErrors.note, count(1)
    is_half_swapped, is_full = threading.Event(), threading.Event()

    def create_until_full(path, *mode):
        if ".lvs-" in path and next(files) > 4:
            assert is_half_swapped.wait(30)
            raise OSError(errno.ENOSPC, "No space left on device")
        return create(path, *mode)

    monkeypatch.setattr(lots, "_PACKAGES_PER_LOT", 2)
    monkeypatch.setattr(operations, "create", create_until_full)
    monkeypatch.setattr(DiskErrors, "note", lambda *error: (note(*error), is_full.set()))
    monkeypatch.setattr(
        operations, "sync_open_folders", lambda fds: (is_half_swapped.set(), is_full.wait(30), sync(fds))
    )
    summary = catalogue.upgrade()
    assert (summary.exit_code, sorted(catalogue.verdicts(summary).values())) == (
        1,
        ["disk_full", "migrated", "migrated"],
    )


def test_a_package_is_broken_off_only_beside_others_and_few_in_vain(monkeypatch, always_on_threads):
    begun, beats = [], []

    def needs_much(item):
        begun.append(item)
        reserve_memory(ALLOWANCE + 1)

    feed = BatchFeed(Batch(1, tuple(range(200))), lambda: beats.append(True))
    feed.map(needs_much)
    assert len(beats) == len(begun) == 2 * len(feed.done) - 1  # the first was alone
    assert len(feed.done) < 2 * overlap.MOST_THREADS


def test_a_full_disk_leaves_nothing_staged_for_a_tree(catalogue, monkeypatch, one_batch):
    for name in "abcde":
        catalogue.add(name)
    new, create = catalogue.beside(), operations.create

    def create_while_there_is_room(path, *mode):
        if len(list(new.root.glob(".levelshift/staging/*"))) > 3:
            raise OSError(errno.ENOSPC, "No space left on device")
        return create(path, *mode)

    monkeypatch.setattr(operations, "create", create_while_there_is_room)
    monkeypatch.setattr(IntoTree, "tidy", staticmethod(lambda runs: ()))  # which needs room itself
    assert catalogue.upgrade(into=new.root).exit_code == 1
    assert not list(new.root.glob(".levelshift/staging/*"))


@pytest.mark.parametrize("into", [False, True])
def test_the_retries_of_a_lost_batch_read_its_journal_once(catalogue, monkeypatch, one_batch, into):
    for number in range(30):
        catalogue.add(str(number))
    append, parse, parsed = journal.Segment.append, journal._parse, []

    def die_after_it(*arguments):
        monkeypatch.setattr(journal.Segment, "append", append)
        append(*arguments)
        raise FailedError(Reason.WORKER_DIED, "with a whole lot journalled")

    monkeypatch.setattr(journal.Segment, "append", die_after_it)
    monkeypatch.setattr(journal, "_parse", lambda *arguments: parsed.append(True) or parse(*arguments))
    assert catalogue.upgrade(into=catalogue.beside().root if into else None).counts == {"migrated": 30}
    assert 30 <= len(parsed) < 300


def test_a_batch_that_takes_long_reports_back(catalogue, monkeypatch, one_batch):
    for name in "abc":
        catalogue.add(name)
    monkeypatch.setattr("levelshift.destinations.protocol._SECONDS_PER_BATCH", 0)
    done = []
    catalogue.upgrade(progress=lambda event: done.append((event.stage, event.done)))
    assert [count for stage, count in done if stage == "upgrade"] == [0, 1, 2, 3]


def test_a_batch_of_a_tree_holds_a_bounded_number_of_listed_files(catalogue, monkeypatch, one_batch):
    for name in "abcdef":
        catalogue.add(name)
    monkeypatch.setattr(placing, "_MOST_LISTED_FILES", 7)
    done = []
    catalogue.upgrade(
        into=catalogue.beside().root, progress=lambda event: done.append((event.stage, event.done))
    )
    assert [count for stage, count in done if stage == "upgrade"] == [0, 2, 4, 6]


@pytest.mark.parametrize("container", CONTAINERS)
def test_large_packages_are_held_one_at_a_time(catalogue, always_on_threads, container):
    size = 3 * ALLOWANCE
    for number in range(8):
        catalogue.add(f"{number}{container}", large_files(size))
    catalogue.upgrade(dry_run=True, only=["0*"])  # which loads the code
    descriptors = os.listdir("/proc/self/fd")
    tracemalloc.start()
    try:
        assert catalogue.upgrade().counts == {"migrated": 8}
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 4 * size
    assert len(os.listdir("/proc/self/fd")) <= len(descriptors)


@pytest.mark.parametrize("where", [(documents, "rewrite"), (FolderStore, "read"), (journal, "encode_frame")])
def test_memory_that_another_package_took_is_not_held_against_this_one(
    catalogue, monkeypatch, always_on_threads, where
):
    real, refused = getattr(*where), []

    def short_of_memory_beside_others(*arguments):
        if account.left is not None:
            refused.append(True)
            raise MemoryError
        return real(*arguments)

    monkeypatch.setattr(*where, short_of_memory_beside_others)
    for name in "abcdef":
        catalogue.add(name)
    assert (catalogue.upgrade().counts, catalogue.temporaries()) == ({"migrated": 6}, [])
    assert refused


def test_an_item_that_is_broken_off_in_a_batch_that_ends_early_has_one_true_row(
    catalogue, monkeypatch, one_batch
):
    for name in "abcd":
        catalogue.add(name)
    check, broken_off = placing.check_unchanged, []

    def too_large_once(*arguments):
        if not broken_off:
            broken_off.append(True)
            raise OverAllowance
        check(*arguments)

    monkeypatch.setattr(placing, "check_unchanged", too_large_once)
    monkeypatch.setattr(lots, "_BYTES_PER_BATCH", 0)
    summary = catalogue.upgrade(into=catalogue.beside().root)
    assert catalogue.verdicts(summary) == dict.fromkeys("abcd", "migrated")


def test_only_one_document_is_in_the_engine_at_a_time(catalogue, monkeypatch, always_on_threads):
    rewrite, inside, most = documents.rewrite, [], []

    def watched(*arguments):
        inside.append(True)
        threading.Event().wait(0.01)
        most.append(len(inside))
        inside.pop()
        return rewrite(*arguments)

    monkeypatch.setattr(documents, "rewrite", watched)
    for number in range(8):
        catalogue.add(str(number))
    assert (catalogue.upgrade().counts, set(most)) == ({"migrated": 8}, {1})


@pytest.mark.slow
def test_a_tree_is_built_under_a_low_limit_of_open_files(share):
    real = Catalogue(share.path)
    media = {f"art/{number}.png": b"png" for number in range(12)}
    for number in range(70):
        real.add(str(number), level_files(level="empty.g1.json") | media)
    share.remount(delay_us=200)
    new = real.beside()
    command = real.command("upgrade", "--to", 3, "--into", new.root, "--workers", 1)
    done = subprocess.run(
        command,
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256)),
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert picture(new.root).keys() == picture(real.root).keys()


def test_folders_that_are_listed_ahead_lose_no_package(catalogue, always_on_threads):
    random, paths = Random(0), {f"crowded/{number}.zip" for number in range(300)}
    paths |= {"/".join(random.choices("abcde", k=random.randint(1, 4))) + ".zip" for _ in range(200)}
    for path in paths:
        catalogue.add(path, b"no zip")
    catalogue.add("a/b/upload.part", b"")
    summary = catalogue.preflight()
    assert (catalogue.packages(summary).keys(), summary.passed_over) == (paths, 1)


def test_a_night_with_nothing_new_lists_each_package_once_and_opens_none(catalogue, monkeypatch):
    package = catalogue.add("a")
    catalogue.upgrade(deep_changed=True)
    calls = Counter()
    for name in ("scandir", "open"):
        real = getattr(os, name)
        monkeypatch.setattr(
            os, name, lambda path, *a, n=name, f=real, **k: calls.update([(n, path)]) or f(path, *a, **k)
        )
    assert catalogue.upgrade(deep_changed=True).counts == {"current": 1}
    assert {call: n for call, n in calls.items() if str(call[1]).startswith(str(package))} == {
        ("scandir", str(package)): 1
    }


def test_a_worker_that_was_started_ahead_and_never_used_is_ended():
    before = set(children_of(os.getpid()))
    with launching_ahead("import time; time.sleep(60)"):
        (worker,) = set(children_of(os.getpid())) - before
    assert not is_alive(worker)
