import errno
import sys
from contextlib import suppress
from functools import partial

import pytest

import levelshift.run.driver
from levelshift.disk import operations as disk
from levelshift.state import journal
from levelshift.workers.batches import run_batch
from tests.support.files import CONTAINERS, scaffold_files
from tests.support.inline import InlinePool


def writing_batches_through(monkeypatch, attempt):
    class Pool(InlinePool):
        def submit(self, function, batch):
            if isinstance(function, partial):  # a commit, and no preflight
                attempt(lambda: run_batch(function, self.setup, batch, lambda: None))
            return super().submit(function, batch)

    monkeypatch.setattr(levelshift.run.driver, "open_pool", Pool)


@pytest.mark.parametrize("dies_at_rename", [1, 2, None])
@pytest.mark.parametrize("container", CONTAINERS)
def test_a_batch_that_runs_twice_reports_its_package_once_with_its_losses(
    catalogue, monkeypatch, container, dies_at_rename
):
    def first_attempt(run):
        renames, exchange = iter(range(1, 9)), disk.exchange

        def dying_exchange(*paths):
            if next(renames) == dies_at_rename:
                patch.setattr(disk, "remove", lambda *_: None)
                raise SystemExit
            return exchange(*paths)

        with monkeypatch.context() as patch, suppress(SystemExit):
            patch.setattr(disk, "exchange", dying_exchange)
            run()

    writing_batches_through(monkeypatch, first_attempt)
    catalogue.add("a" + container, scaffold_files())
    summary = catalogue.upgrade()
    assert catalogue.only_row(summary).outcome == "migrated"
    assert [loss.applied for loss in catalogue.rows("losses", summary)] == [True, True]
    assert catalogue.rollback(run=summary.run_id).counts == {"restored": 1}
    assert (catalogue.files("a" + container), catalogue.temporaries()) == (scaffold_files(), [])


def test_a_worker_cannot_commit_once_another_run_has_begun(catalogue, monkeypatch):
    catalogue.add("a")
    before, sync = catalogue.contents(), disk.sync_files

    def overtaken(files):
        (catalogue.root / ".levelshift/fence").write_text("a later run")
        sync(files)

    monkeypatch.setattr(disk, "sync_files", overtaken)
    assert catalogue.upgrade().counts == {"pending": 1}
    assert (catalogue.contents(), catalogue.temporaries()) == (before, [])


def test_a_retry_that_fails_still_reports_the_half_that_was_written(catalogue, monkeypatch):
    def first_attempt(run):
        renames, exchange, create = iter(range(9)), disk.exchange, disk.create
        with monkeypatch.context() as patch, suppress(SystemExit):
            patch.setattr(disk, "exchange", lambda *paths: sys.exit() if next(renames) else exchange(*paths))
            run()

        def full(path, *mode):
            if ".lvs-" in path:
                raise OSError(errno.ENOSPC, "No space left on device")
            return create(path, *mode)

        monkeypatch.setattr(disk, "create", full)

    writing_batches_through(monkeypatch, first_attempt)
    catalogue.add("a", scaffold_files())
    summary = catalogue.upgrade()
    assert (summary.exit_code, catalogue.verdicts(summary)) == (1, {"a": "partly_written"})
    assert [loss.applied for loss in catalogue.rows("losses", summary)] == [True, True]


def test_a_rollback_passes_over_what_its_run_journalled_but_never_wrote(catalogue, monkeypatch):
    package, append = catalogue.add("a"), journal.Segment.append
    with monkeypatch.context() as patch:
        patch.setattr(
            journal.Segment, "append", lambda *a: (append(*a), (package / "level.json").chmod(0o600))
        )
        first = catalogue.upgrade()
    assert (first.counts, catalogue.upgrade().counts) == ({"changed": 1}, {"migrated": 1})
    undo = catalogue.rollback(run=first.run_id)
    assert (undo.exit_code, undo.packages, catalogue.preflight().counts) == (0, 0, {"current": 1})


def test_an_error_in_the_callers_progress_function_leaves_the_run_to_be_recovered(catalogue):
    def progress(event):
        if event.stage == "upgrade" and event.done:
            raise BrokenPipeError

    for number in range(20):
        catalogue.add(str(number))
    with pytest.raises(levelshift.RunError, match="the next run reports"):
        catalogue.upgrade(progress=progress)
    catalogue.upgrade()
    outcomes = [row.outcome for run in catalogue.run_ids() for row in catalogue.packages(run).values()]
    assert outcomes.count("migrated") == 20
