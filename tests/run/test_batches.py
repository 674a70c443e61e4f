from contextlib import suppress

import pytest

import pipeline.run.session
from pipeline.run.batches import run_batch
from pipeline.stages.commit import Committer
from pipeline.storage import disk
from tests.support.files import CONTAINERS, scaffold_files
from tests.support.inline import InlinePool


def writing_batches_through(monkeypatch, attempt):
    class Pool(InlinePool):
        def submit(self, batch):
            if batch.segment is not None:
                attempt(lambda: run_batch(self.job, self.scope, batch, lambda: None))
            return super().submit(batch)

    monkeypatch.setattr(pipeline.run.session, "open_pool", Pool)


@pytest.mark.parametrize("dies_at_rename", [1, 2, None])
@pytest.mark.parametrize("container", CONTAINERS)
def test_a_batch_that_runs_twice_reports_its_package_once_with_its_losses(
    catalogue, monkeypatch, container, dies_at_rename
):
    def first_attempt(run):
        renames, exchange = iter(range(1, 9)), disk.exchange

        def dying_exchange(*paths):
            if next(renames) == dies_at_rename:
                patch.setattr(disk, "remove", lambda path: None)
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
    before, flush = catalogue.contents(), Committer.flush

    def overtaken(committer):
        (catalogue.root / ".levelshift/fence").write_text("a later run")
        flush(committer)

    monkeypatch.setattr(Committer, "flush", overtaken)
    assert catalogue.upgrade().counts == {"pending": 1}
    assert (catalogue.contents(), catalogue.temporaries()) == (before, [])
