"""Deleting old reports, and what killed runs left. Several catalogues may share the folder."""

import json
import os
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import takewhile

from levelshift.disk import operations
from levelshift.report.files import ReportStaging, is_published, stagings, table_file
from levelshift.report.reading.past import PastRun
from levelshift.report.schemas import SCHEMAS
from levelshift.results import KNOWN
from levelshift.summary import Mode, RunInfo, is_about

_JOURNALLED = (Mode.UPGRADE, Mode.ROLLBACK)
RETIRED_AFTER = timedelta(days=30)
"""`prune` takes a tree out of `current/` once nothing has run on it for so long."""


def old_reports(runs: Iterable[PastRun], before: datetime) -> list[str]:
    """The ids of the runs that started before that time."""
    in_order = sorted(runs, key=lambda run: run.summary.run_id)
    # A run that came after a recent one is recent too, whatever its clock said.
    return [run.summary.run_id for run in takewhile(lambda run: run.started_at < before, in_order)]


def old_stagings(reports: str, ids: Container[str], path: str, before: datetime) -> Iterator[str]:
    """The killed runs from before that time."""
    for staging in stagings(reports):
        info = staging.info()
        if info and info.started_at < before and is_about(info, ids, path) and not staging.is_held():
            yield staging.run_id


def report_size(reports: str, run_id: str) -> int:
    """The bytes of a run's tables, published or staged."""
    size = 0
    for table in SCHEMAS:
        for path in (table_file(reports, table, run_id), ReportStaging(reports, run_id).file(table)):
            with suppress(FileNotFoundError):
                size += os.path.getsize(path)
    return size


def delete_report(reports: str, run_id: str) -> None:
    """Delete a run's tables, published or staged."""
    if is_published(reports, run_id):
        _remove_tables(reports, run_id)
    staging = ReportStaging(reports, run_id)
    if os.path.isdir(staging.folder):
        _clear(staging)


def clear_killed_runs(reports: str, info: RunInfo, *, dry_run: bool) -> None:
    """Remove what killed runs of this run's catalogue left."""
    has_recovered = info.mode in _JOURNALLED and not dry_run
    for staging in stagings(reports):
        if staging.run_id == info.run_id or staging.is_foreign(info):
            continue
        if _awaits_next_check(staging, info):
            continue
        if has_recovered or not _awaits_recovery(staging):
            with suppress(PermissionError):  # another user's
                _clear(staging)


def _awaits_next_check(staging: ReportStaging, ending: RunInfo) -> bool:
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
