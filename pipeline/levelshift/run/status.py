"""`status`: how a catalogue is doing, from its state and its rows of `current/`. It opens no package."""

import os
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from msgspec import Struct

from levelshift.catalogue.roots import STATE
from levelshift.engine import load_registry
from levelshift.errors import RunError
from levelshift.log import collecting_warnings, log
from levelshift.report.catalogues import CatalogueEntry, catalogue_entries
from levelshift.report.current import standing_in
from levelshift.report.files import UnpublishedRun, current_file, unpublished_runs
from levelshift.report.reading.groups import open_examples, problems_in
from levelshift.report.reading.past import PastRun, RunLine, past_runs
from levelshift.report.writing.tally import SHOWN_PROBLEMS
from levelshift.run.reports_folder import entry_of, reports_folder
from levelshift.spelling import path_text
from levelshift.state.folder import local
from levelshift.state.identity import reports_of
from levelshift.state.record import source_of
from levelshift.state.runs import UndoableRun, describe_run, runs_ahead, upgrade_folders
from levelshift.state.target import TargetMove, catalogue_target, check_target, raises_of
from levelshift.summary import Mode, ProblemPackage, Standing, Summary, is_about

_RECENT = timedelta(days=1)
"""A run that did not exit 0 is listed for at least so long, so that whoever was paged for it finds it."""


class HalfDoneRelease(Struct, frozen=True):
    """Upgrades to a game version that has not become the catalogue's target."""

    gv: str
    since: str
    """The id of the first of those upgrades, or for a tree that of the last."""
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
    standing: Standing | None
    """None unless a run has seen all of it."""
    problems: list[ProblemPackage]
    """The most recent of the open problems."""
    needs_a_person: int | None
    """How many packages needed a person when a run last looked at them."""
    trees: dict[str, Standing]
    """How each of its trees stands, by path."""
    full_run: Summary | None
    """The last run that renewed all of its rows."""
    other_runs: list[RunLine]
    """Its own and its trees' other runs that did not exit 0, since that run or within the last day."""
    half_done: HalfDoneRelease | None
    undoable: list[UndoableRun] | None
    """None if this user may not read the undo data."""
    earlier_target: TargetMove | None
    """The target to which a rollback since `target.since` returns."""
    warnings: list[str]


def status_of_catalogue(root: str, given: str | None) -> CatalogueStatus:
    """Gather the status. `given` is `--reports`."""
    check_target(root)
    target = catalogue_target(root)
    moves = raises_of(root)
    reports = reports_folder(given, root)
    source = None
    half_done = None
    undoable = None
    with collecting_warnings() as warnings:
        if not given and reports_of(root) not in (None, reports):
            log.warning("the reports in %s are gone; if they have moved, give --reports", reports_of(root))
        entry = entry_of(reports, root)
        trees = [tree for tree in catalogue_entries(reports) if entry and tree.source_id == entry.id]
        ids = {each.id for each in (entry, *trees) if each}
        runs = _recent_runs(reports, entry, ids) if entry else []
        own = [run for run in runs if entry and run.summary.catalogue_id == entry.id]
        full_run = next((run for run in own if entry and run.summary.run_id == entry.full_run), None)
        standing = _standing_of(reports, entry) if entry else None
        groups = problems_in(current_file(reports, "packages", entry.id)) if entry and standing else ()
        of_trees = {path_text(local(tree.path)): _standing_of(reports, tree) for tree in trees}
        try:
            source = source_of(root)
            half_done = _half_built_tree(own, full_run, target) if source else _half_done_release(root)
            undoable = [
                run for run in map(describe_run, upgrade_folders(root)) if run.standing or run.raised_target
            ]
        except PermissionError:
            log.warning("this user may not read %s/%s, so releases and undo data are left out", root, STATE)
    return CatalogueStatus(
        catalogue=path_text(root),
        source=source and path_text(source),
        target=target,
        reports=[path_text(reports)] if os.path.isdir(reports) else [],
        last_run=own[0].line() if own else None,
        last_run_age_seconds=(datetime.now(UTC) - own[0].started_at).total_seconds() if own else None,
        unfinished=[run for run in unpublished_runs(reports) if is_about(run.info, ids, path_text(root))],
        standing=standing,
        problems=open_examples(groups)[:SHOWN_PROBLEMS],
        needs_a_person=sum(group.packages for group in groups if group.needs_a_person) if standing else None,
        trees={path: each for path, each in sorted(of_trees.items()) if each},
        full_run=full_run.summary if full_run else None,
        other_runs=[run.line() for run in runs if run.summary.exit_code != 0 and run is not full_run],
        half_done=half_done,
        undoable=undoable,
        earlier_target=moves[-2] if len(moves) > 1 else None,
        warnings=warnings,
    )


def _standing_of(reports: str, entry: CatalogueEntry) -> Standing | None:
    versions = [release.gv for release in load_registry().releases]
    try:
        return standing_in(current_file(reports, "packages", entry.id), versions) if entry.full_run else None
    except RunError as error:
        log.warning("%s", error)
        return None


def _recent_runs(reports: str, entry: CatalogueEntry, ids: set[str]) -> list[PastRun]:
    """The runs of these catalogues since the entry's full run, and those of the last day. Newest first."""
    runs = []
    a_day_ago = datetime.now(UTC) - _RECENT
    for run in past_runs(reports):
        if run.summary.run_id < (entry.full_run or "") and run.started_at < a_day_ago:
            break
        if run.summary.catalogue_id in ids:
            runs.append(run)
    return runs


def _half_done_release(root: str) -> HalfDoneRelease | None:
    runs = runs_ahead(root)
    if not runs:
        return None
    packages = sum(describe_run(run).standing for run in runs)
    return HalfDoneRelease(runs[-1].info().target_gv or "", runs[0].run_id, packages)


def _half_built_tree(
    runs: Iterable[PastRun], full_run: PastRun | None, target: TargetMove | None
) -> HalfDoneRelease | None:
    """An upgrade to another version than the tree's target, unless a full run at that has come after it."""
    for run in runs:
        summary = run.summary
        if summary.mode is Mode.UPGRADE and summary.target_gv not in (None, target and target.gv):
            return HalfDoneRelease(summary.target_gv or "", summary.run_id, None)
        if run is full_run:
            break
    return None
