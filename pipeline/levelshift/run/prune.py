"""Deleting old undo data and old reports."""

import os
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from itertools import takewhile

from msgspec import Struct

from levelshift.catalogue.roots import has_state
from levelshift.report.catalogues import catalogue_entries, forget_standing, holding_reports, is_at
from levelshift.run.reports_folder import entry_of
from levelshift.run_ids import run_time
from levelshift.spelling import path_text
from levelshift.state.folder import local
from levelshift.state.lock import CatalogueLock
from levelshift.state.runs import finish_discarding, runs_ahead, upgrade_folders
from levelshift.state.target import catalogue_target
from levelshift.summary import is_about


class PruneResult(Struct, frozen=True):
    """The ids of the runs whose undo data or report was deleted."""

    undo: list[str]
    reports: list[str]
    bytes: int
    dry_run: bool
    kept: list[str]
    """Old runs whose undo data stays, since they await recovery, are part of a half-done release, or came
    after a run that stays."""


def prune(
    root: str, reports: str, undo_days: float | None, report_days: float | None, dry_run: bool, wait: float
) -> PruneResult:
    """Delete what is older than so many days."""
    now = datetime.now(UTC)
    undo: list[str] = []
    kept: list[str] = []
    old_reports: list[str] = []
    undo_bytes = 0
    report_bytes = 0
    if undo_days is not None and has_state(root):
        undo, kept, undo_bytes = _prune_undo_data(root, now - timedelta(days=undo_days), dry_run, wait)
    if report_days is not None:
        old_reports, report_bytes = _prune_reports(root, reports, now - timedelta(days=report_days), dry_run)
    return PruneResult(undo, old_reports, undo_bytes + report_bytes, dry_run, kept)


def _prune_undo_data(
    root: str, before: datetime, dry_run: bool, wait: float
) -> tuple[list[str], list[str], int]:
    with nullcontext() if dry_run else CatalogueLock(root, "prune", wait):
        runs = upgrade_folders(root)
        old = [folder for folder in runs if folder.info().started_at < before]
        # Without its journal, recovery could not tell a dead run's temporary files from displaced uploads.
        unrecovered = [folder for folder in old if folder.closing() is None]
        # Without a canary's, a slip would leave its packages too new, and nothing would know of them.
        half_done = runs_ahead(root) if catalogue_target(root) else []
        due = set(old) - {*unrecovered, *half_done}
        # A run can be undone only after all later ones. The ids have their order, whatever a clock did.
        closed = list(takewhile(due.__contains__, runs))
        kept = old[len(closed) :]
        size = sum(folder.size() for folder in closed)
        if not dry_run:
            finish_discarding(root)
            for folder in closed:
                folder.discard()
    return [folder.run_id for folder in closed], [folder.run_id for folder in kept], size


def _prune_reports(root: str, reports: str, before: datetime, dry_run: bool) -> tuple[list[str], int]:
    from levelshift.report import retention
    from levelshift.report.reading.past import past_runs

    entry = entry_of(reports, root)
    entries = catalogue_entries(reports)
    # A folder that was built anew, or replaced by another, has had several ids.
    own = [each for each in entries if each == entry or is_at(each, root)]
    ids = {each.id for each in own}
    trees = [each for each in entries if each.source_id in ids]
    ids |= {tree.id for tree in trees}

    every_run = list(past_runs(reports))
    runs = [run for run in every_run if is_about(run.summary, ids, path_text(root))]
    killed = retention.old_stagings(reports, ids, path_text(root), before)
    old = sorted({*retention.old_reports(runs, before), *killed})
    size = sum(retention.report_size(reports, run_id) for run_id in old)
    if not dry_run:
        for run_id in old:
            retention.delete_report(reports, run_id)
        a_month_ago = datetime.now(UTC) - retention.RETIRED_AFTER
        active = {run.summary.catalogue_id for run in every_run if run.started_at > a_month_ago}
        with holding_reports(reports):
            for each in catalogue_entries(reports):
                is_gone = not os.path.lexists(root if each in own else local(each.path))
                # Its reports may have been pruned sooner than that.
                is_idle = (
                    each.id not in active and (run_time(each.full_run or "") or a_month_ago) <= a_month_ago
                )
                is_retired = (is_gone and each in own) or (is_idle and (is_gone or each in trees))
                if is_retired and each.generation:
                    forget_standing(reports, each)
    return old, size
