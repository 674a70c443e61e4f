"""The commands around the runs: their undo data, their reports, and a catalogue to try them on."""

import os
from typing import TYPE_CHECKING

from msgspec.structs import replace

from levelshift.api.arguments import Path, command, real, root_of
from levelshift.catalogue.roots import catalogue_around
from levelshift.errors import UsageError
from levelshift.log import collecting_warnings
from levelshift.reasons import stopping_on_io_error
from levelshift.run import prune as pruning
from levelshift.run.options import check_wait
from levelshift.run.reports_folder import bring_up_to_date, entry_of, reports_folder
from levelshift.state import target as targets
from levelshift.state.runs import UndoableRun, describe_run, upgrade_folders

if TYPE_CHECKING:
    from levelshift.report.reading.overview import Overview
    from levelshift.run.status import CatalogueStatus
    from levelshift.site.writing import Installation

_LONGEST_RETENTION_DAYS = 100_000


@command
def status(catalogue: Path = ".", *, reports: Path | None = None) -> "CatalogueStatus":
    """Say how a catalogue or a tree is doing. `catalogue` may be any folder in it."""
    from levelshift.run.status import status_of_catalogue

    with stopping_on_io_error("cannot read the catalogue's state"):
        return status_of_catalogue(_root_around(catalogue), _existing_folder(reports))


@command
def history(catalogue: Path) -> list[UndoableRun]:
    """The runs that have undo data, oldest first."""
    with stopping_on_io_error("cannot read the undo data"):
        return [describe_run(folder) for folder in upgrade_folders(root_of(catalogue))]


@command
def catalogue_target(catalogue: Path) -> targets.TargetMove | None:
    """The release that the catalogue is at, and the run that raised it to that. None if it has none."""
    with stopping_on_io_error("cannot read the undo data"):
        root = root_of(catalogue)
        targets.check_target(root)
        return targets.catalogue_target(root)


@command
def prune(
    catalogue: Path,
    *,
    undo_older_than: float | None = None,
    reports_older_than: float | None = None,
    reports: Path | None = None,
    dry_run: bool = False,
    wait: float = 0,
) -> pruning.PruneResult:
    """Delete this catalogue's undo data and reports that are older than so many days.

    The reports of its trees go too. `catalogue` may be a tree, and its folder may be gone.
    """
    ages = [days for days in (undo_older_than, reports_older_than) if days is not None]
    if not ages:
        raise UsageError("say what to delete: --undo-older-than DAYS, --reports-older-than DAYS, or both")
    if not all(0 <= days <= _LONGEST_RETENTION_DAYS for days in ages):
        raise UsageError(f"give an age of 0 to {_LONGEST_RETENTION_DAYS} days")
    check_wait(wait)
    with stopping_on_io_error("cannot prune"):
        root = os.path.realpath(catalogue)
        folder = reports_folder(real(reports), root)
        if reports_older_than is not None:
            _existing_folder(folder)
        # If only reports are left of it, it may be gone. Any other path that does not exist is a mistake.
        if os.path.lexists(root) or not entry_of(folder, root):
            root = root_of(catalogue)
        return pruning.prune(root, folder, undo_older_than, reports_older_than, dry_run, wait)


@command
def summarise(
    reports: Path | None = None,
    *,
    catalogue: Path | None = None,
    run: str | None = None,
    html: Path | None = None,
) -> "Overview":
    """The `report` command: how a catalogue stands, or else the run `run`.

    Given a `catalogue`, it needs no `reports`.
    """
    from levelshift.report.reading.overview import overview_of

    if html is not None and not _can_be_a_file(html):
        raise UsageError(f"cannot write {html}; give --html a file in a folder that exists")
    with stopping_on_io_error("cannot make the report"):
        root = _root_around(catalogue) if catalogue else None
        folder = reports_folder(real(reports), root)
        with collecting_warnings() as warnings:
            bring_up_to_date(folder)
            entry = entry_of(folder, root) if root else None
            if root and not (entry or run):
                raise UsageError(
                    f"found no report of a run on {root}; give --reports the folder that it wrote"
                )
            overview = overview_of(folder, run, entry)
        overview = replace(overview, warnings=tuple(warnings))
        if html is not None:
            from levelshift.report.reading.html import write_page

            write_page(overview, os.fspath(html))
    return overview


@command
def init(
    folder: Path,
    *,
    catalogue: Path | None = None,
    trees: Path | None = None,
    in_place: bool = False,
    reports: Path | None = None,
    user: str | None = None,
) -> "Installation":
    """Write the config, the schedulers' files, the alerts and the queries. What was edited stays as it is."""
    from levelshift.site.settings import site_settings
    from levelshift.site.writing import write_jobs

    with stopping_on_io_error("cannot write the jobs"):
        paths = {"catalogue": catalogue, "trees": trees, "reports": reports}
        given = {name: os.path.abspath(path) for name, path in paths.items() if path}
        return write_jobs(site_settings(os.path.abspath(folder), given, user, in_place=in_place))


@command
def write_sample(folder: Path, *, packages: int = 200, seed: int = 0) -> int:
    """The `sample` command: write a synthetic catalogue into a new or empty folder. Returns its bytes."""
    from levelshift.sample.catalogue import write_catalogue

    with stopping_on_io_error("cannot write the sample"):
        if os.path.lexists(folder) and (not os.path.isdir(folder) or os.listdir(folder)):
            raise UsageError(f"{folder} exists already; give a new or empty folder")
        return write_catalogue(os.fspath(folder), packages, seed)


def _root_around(path: Path) -> str:
    around = catalogue_around(os.path.realpath(path)) if os.path.isdir(path) else None
    return around or root_of(path)


def _existing_folder(reports: Path | None) -> str | None:
    if reports is not None and not os.path.isdir(reports):
        raise UsageError(f"{reports} is not a folder; give --reports the folder that the runs wrote")
    return real(reports)


def _can_be_a_file(path: Path) -> bool:
    return os.path.isdir(os.path.dirname(os.path.abspath(path))) and not os.path.isdir(path)
