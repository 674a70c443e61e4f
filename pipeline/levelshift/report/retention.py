"""Deleting old reports, and what killed runs left. Several catalogues may share the folder."""

import json
import os
from contextlib import suppress
from datetime import datetime
from itertools import takewhile

from levelshift.disk import operations
from levelshift.report.files import ReportStaging, is_published, stagings, table_file
from levelshift.report.reading.past import past_runs
from levelshift.report.schemas import SCHEMAS
from levelshift.results import KNOWN
from levelshift.summary import Mode, RunInfo

_JOURNALLED = (Mode.UPGRADE, Mode.ROLLBACK)


def old_reports(reports: str, catalogue: str, before: datetime) -> list[str]:
    """This catalogue's and its trees' runs from before that time, published or killed, oldest first."""
    own = [run for run in past_runs(reports) if catalogue in (run.summary.catalogue, run.summary.source)]
    own.sort(key=lambda run: run.summary.run_id)
    # A run that came after a recent one is recent too, whatever its clock said.
    old = {run.summary.run_id for run in takewhile(lambda run: run.started_at < before, own)}
    for staging in stagings(reports):
        info = staging.info()
        if info is None or info.started_at >= before or staging.is_held():
            continue
        if info.source == catalogue or not staging.is_foreign(catalogue):
            old.add(staging.run_id)
    return sorted(old)


def knows_tree(reports: str, tree: str) -> bool:
    """Whether any report is of a run that built this tree."""
    return any(run.summary.catalogue == tree and run.summary.source for run in past_runs(reports))


def report_size(reports: str, run_id: str) -> int:
    """The bytes of a run's tables, published or staged."""
    size = 0
    for table in SCHEMAS:
        for path in (table_file(reports, table, run_id), ReportStaging(reports, run_id).file(table)):
            with suppress(FileNotFoundError):
                size += os.path.getsize(path)
    return size


def delete_report(reports: str, run_id: str) -> None:
    """Delete one of the runs that `old_reports` gave."""
    if is_published(reports, run_id):
        _remove_tables(reports, run_id)
    staging = ReportStaging(reports, run_id)
    if os.path.isdir(staging.folder):
        _clear(staging)


def clear_killed_runs(reports: str, info: RunInfo, *, dry_run: bool) -> None:
    """Remove what killed runs of this run's catalogue left."""
    has_recovered = info.mode in _JOURNALLED and not dry_run
    for staging in stagings(reports):
        if staging.run_id == info.run_id or staging.is_foreign(info.catalogue):
            continue
        if _awaits_its_next_run(staging, info):
            continue
        if has_recovered or not _awaits_recovery(staging):
            with suppress(PermissionError):  # another user's
                _clear(staging)


def _awaits_its_next_run(staging: ReportStaging, ending: RunInfo) -> bool:
    """Whether it is a killed scheduled check that no later one has made up for.

    Such a check has no journal to be reported from, so it stays listed until then.
    """
    info = staging.info()
    if info is None or info.mode is not Mode.PREFLIGHT or is_published(staging.reports, staging.run_id):
        return False
    is_made_up_for = ending.mode is Mode.PREFLIGHT and _tolerates_known(ending)
    return _tolerates_known(info) and not is_made_up_for


def _tolerates_known(info: RunInfo) -> bool:
    return KNOWN in json.loads(info.options).get("tolerate", ())


def _awaits_recovery(staging: ReportStaging) -> bool:
    """Whether the run may have changed packages, and no later one has been through its journal."""
    info = staging.info()
    return info is not None and info.mode in _JOURNALLED and not is_published(staging.reports, staging.run_id)


def _clear(staging: ReportStaging) -> None:
    """Remove a staging, unless its writer is alive."""
    if not staging.try_lock():
        return
    try:
        if not is_published(staging.reports, staging.run_id):
            _remove_tables(staging.reports, staging.run_id)  # it may have died halfway through publishing
        staging.remove()
    finally:
        staging.release()


def _remove_tables(reports: str, run_id: str) -> None:
    # `runs` goes last. Only it says whose the tables are, which the next prune must know if this one dies.
    for table in SCHEMAS:
        operations.remove(table_file(reports, table, run_id))
