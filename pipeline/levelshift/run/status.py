"""`status`: how a catalogue is doing, from its state and its reports. It opens no package."""

import heapq
import os
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime

from msgspec import Struct

from levelshift.catalogue.roots import STATE
from levelshift.errors import RunError, UsageError
from levelshift.log import collecting_warnings, log
from levelshift.report.files import UnpublishedRun, run_ids, unpublished_runs
from levelshift.report.reading.past import RECENT, PastRun, RunKind, RunLine, past_runs
from levelshift.results import path_text
from levelshift.run.options import DEFAULT_REPORTS
from levelshift.state.record import source_of
from levelshift.state.reports import reports_folders
from levelshift.state.runs import UndoableRun, describe_run, runs_ahead, upgrade_folders
from levelshift.state.target import TargetMove, catalogue_target, check_target, raises_of
from levelshift.summary import Mode, Summary


class HalfDoneRelease(Struct, frozen=True):
    """Upgrades to a game version that has not become the catalogue's target."""

    gv: str
    since: str
    """The first of those runs. In a tree, the last."""
    packages: int | None
    """How many they have upgraded. A tree does not count them."""


class CatalogueStatus(Struct, frozen=True, kw_only=True):
    """`status --json` prints exactly this."""

    catalogue: str
    source: str | None
    """Set if the catalogue is a tree."""
    target: TargetMove | None
    reports: list[str]
    last_run: RunLine | None
    last_run_age_seconds: float | None
    unfinished: list[UnpublishedRun]
    """The runs that are still going on, or were killed."""
    needs_a_person: int | None
    """How many packages do, according to `full_run`. None if there is no such run."""
    full_run: Summary | None
    """The last whole upgrade at the target, or else the last full run. None if the target has moved since."""
    other_runs: list[RunLine]
    """The runs since then that did not exit 0, and likewise the last run of each other job and tree."""
    half_done: HalfDoneRelease | None
    undoable: list[UndoableRun] | None
    """None if this user may not read the undo data."""
    earlier_target: TargetMove | None
    """The target to which a rollback since `target.since` returns."""
    warnings: list[str]


def status_of_catalogue(root: str, reports: str | None) -> CatalogueStatus:
    """Gather the status. Without `reports`, it looks in the folders that the catalogue remembers."""
    check_target(root)
    target = catalogue_target(root)
    moves = raises_of(root)
    source = None
    half_done = None
    undoable = None
    with collecting_warnings() as warnings:
        folders = _folders_of(root, reports)
        runs = _recent_runs(root, folders, target)
        own = [run for run in runs if run.summary.catalogue == path_text(root)]
        try:
            source = source_of(root)
            half_done = _half_built_tree(own, target) if source else _half_done_release(root)
            undoable = [
                run for run in map(describe_run, upgrade_folders(root)) if run.standing or run.raised_target
            ]
        except PermissionError:
            log.warning("this user may not read %s/%s, so releases and undo data are left out", root, STATE)
    at_this_target = list(_since_the_target_moved(own))
    full_run = _full_run(at_this_target, target)
    oldest = full_run or next(reversed(at_this_target), None)
    return CatalogueStatus(
        catalogue=path_text(root),
        source=source and path_text(source),
        target=target,
        reports=[path_text(folder) for folder in folders],
        last_run=own[0].line() if own else None,
        last_run_age_seconds=(datetime.now(UTC) - own[0].started_at).total_seconds() if own else None,
        unfinished=[run for folder in folders for run in _unfinished_runs(root, folder)],
        needs_a_person=full_run.summary.needs_a_person if full_run else None,
        full_run=full_run.summary if full_run else None,
        other_runs=[run.line() for run in _troubled_runs(runs, oldest) if run is not full_run],
        half_done=half_done,
        undoable=undoable,
        earlier_target=moves[-2] if len(moves) > 1 else None,
        warnings=warnings,
    )


def folder_to_report_from(root: str, reports: str | None, run_id: str | None) -> str:
    """Which of a catalogue's reports folders has this run, or else its latest full run."""
    folders = _folders_of(root, reports)
    if run_id:
        candidates = [(True, run_id, folder) for folder in folders if run_id in run_ids(folder)]
    else:
        with collecting_warnings():  # which the report gives again
            candidates = [candidate for folder in folders for candidate in _latest_in(root, folder)]
    if not candidates:
        what = f"run {run_id}" if run_id else "a run"
        raise UsageError(f"found no report of {what} on {root}; give --reports the folder that it wrote")
    return max(candidates)[2]


def _latest_in(root: str, folder: str) -> Iterator[tuple[bool, str, str]]:
    """The catalogue's runs as far back as a full one, each with whether it is full, and its folder."""
    for run in past_runs(folder):
        if run.summary.catalogue == path_text(root):
            yield run.is_full, run.summary.run_id, folder
            if run.is_full:
                return


def _folders_of(root: str, reports: str | None) -> list[str]:
    """The folders to look in. A preflight or a dry run leaves no mark, so the default one is among them."""
    if reports:
        return [reports]
    try:
        remembered = reports_folders(root)
    except PermissionError:
        raise RunError(
            f"this user may not read where {root}/{STATE} says its reports are; give --reports"
        ) from None
    for folder in remembered:
        if not os.path.isdir(folder):
            log.warning("the reports in %s are gone; if they have moved, give --reports", folder)
    return list(filter(os.path.isdir, dict.fromkeys([*remembered, os.path.realpath(DEFAULT_REPORTS)])))


def _recent_runs(root: str, folders: Sequence[str], target: TargetMove | None) -> list[PastRun]:
    """The catalogue's and its trees' runs, newest first, back to well before the one that speaks for it."""
    runs = []
    oldest = None
    for run in heapq.merge(*map(past_runs, folders), key=lambda run: run.summary.run_id, reverse=True):
        if oldest and run.started_at < oldest:
            break
        if path_text(root) in (run.summary.catalogue, run.summary.source):
            runs.append(run)
        if oldest is None and run.summary.catalogue == path_text(root) and _speaks_for(run, target):
            oldest = run.started_at - RECENT
    return runs


def _speaks_for(run: PastRun, target: TargetMove | None) -> bool:
    """Whether it was a whole upgrade at the catalogue's target.

    A rehearsal, a check by hand, a canary and a release that was rolled back all judged by something else.
    """
    is_at_target = target is None or run.summary.target_gv == target.gv
    return (run.is_full or run.summary.moved_target) and run.summary.mode is Mode.UPGRADE and is_at_target


def _since_the_target_moved(runs: Iterable[PastRun]) -> Iterator[PastRun]:
    """The runs back to the last release or slip. What earlier ones found may no longer hold."""
    for run in runs:
        yield run
        if run.summary.moved_target:
            return


def _full_run(runs: Sequence[PastRun], target: TargetMove | None) -> PastRun | None:
    """The last run that speaks for the catalogue, or else the last that saw all of it."""
    candidates = [*(run for run in runs if _speaks_for(run, target)), *(run for run in runs if run.is_full)]
    return candidates[0] if candidates else None


def _troubled_runs(runs: Iterable[PastRun], oldest: PastRun | None) -> Iterator[PastRun]:
    """The runs that did not exit 0, unless a later one of their kind has looked at the same packages.

    Before `oldest`, only the scheduled jobs count.
    """
    seen: set[tuple[RunKind, tuple[str, ...]]] = set()
    for run in runs:
        is_superseded = (run.kind, ()) in seen or (run.kind, run.options.only) in seen
        seen.add((run.kind, run.options.only))
        is_recent = oldest is None or run.summary.run_id >= oldest.summary.run_id
        if run.summary.exit_code != 0 and not is_superseded and (is_recent or run.is_job):
            yield run


def _unfinished_runs(root: str, folder: str) -> list[UnpublishedRun]:
    return [
        run for run in unpublished_runs(folder) if path_text(root) in (run.info.catalogue, run.info.source)
    ]


def _half_done_release(root: str) -> HalfDoneRelease | None:
    runs = runs_ahead(root)
    if not runs:
        return None
    packages = sum(describe_run(run).standing for run in runs)
    return HalfDoneRelease(runs[-1].info().target_gv or "", runs[0].run_id, packages)


def _half_built_tree(runs: Iterable[PastRun], target: TargetMove | None) -> HalfDoneRelease | None:
    """An upgrade to another version than the tree's target, unless a whole one has come after it."""
    for run in runs:
        summary = run.summary
        if summary.mode is not Mode.UPGRADE or summary.target_gv is None:
            continue
        if target is None or summary.target_gv != target.gv:
            return HalfDoneRelease(summary.target_gv, summary.run_id, None)
        if _speaks_for(run, target):
            break
    return None
