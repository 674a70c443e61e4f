"""A catalogue's reports folder: finding it, bringing it up to date, and finding the catalogue in it."""

import os

from levelshift.log import log
from levelshift.reasons import stopping_on_io_error
from levelshift.report.catalogues import (
    CatalogueEntry,
    find_entry,
    forget_standing,
    holding_reports,
    register_catalogue,
)
from levelshift.report.files import unconverted_run_ids
from levelshift.run.options import Options
from levelshift.state.identity import remember, reports_of
from levelshift.state.record import is_tree

_DEFAULT = "reports"


def reports_folder(given: str | None, *roots: str | None, must_write: bool = False) -> str:
    """`--reports`, or else the folder that one of these catalogues remembers, or else `./reports`."""
    if given:
        return os.path.realpath(given)
    for folder in filter(None, map(reports_of, filter(None, roots))):
        # Someone who may only read the catalogue can still make a preflight of their own.
        if os.path.isdir(folder) and (not must_write or os.access(folder, os.W_OK, effective_ids=True)):
            return folder
    return os.path.realpath(_DEFAULT)


def bring_up_to_date(reports: str) -> None:
    """Convert the reports that an earlier release has left, if there are any."""
    if unconverted_run_ids(reports):
        from levelshift.remembered.converting import convert_reports

        advice = "; run this once as the folder's owner, or on a copy of the folder"
        with (
            stopping_on_io_error(f"cannot convert the reports in {reports}", advice),
            holding_reports(reports),
        ):
            convert_reports(reports)


def entry_of(reports: str, root: str) -> CatalogueEntry | None:
    """What the folder knows of a catalogue, for a command that makes no run."""
    bring_up_to_date(reports)
    return find_entry(reports, root, is_tree=is_tree(root))


def enter_run(path: str, options: Options, *, holds_lock: bool) -> CatalogueEntry | None:
    """The entry of the catalogue or tree that a run is about. One package has none."""
    if not options.reports:
        return None
    with stopping_on_io_error(f"cannot write the report in {options.reports}"):
        bring_up_to_date(options.reports)
        if options.is_one_package:
            return None
        with holding_reports(options.reports):
            if not options.into:
                return register_catalogue(options.reports, path, None, is_tree=is_tree(path))
            entry = register_catalogue(options.reports, options.into, path, is_tree=True)
            is_built_anew = entry.generation and holds_lock and not is_tree(options.into)
            return forget_standing(options.reports, entry) if is_built_anew else entry


def remember_folder(root: str, catalogue_id: str, reports: str, *, is_whole_upgrade: bool) -> None:
    """Have a catalogue remember its id and its reports. A small run by hand must not lead it elsewhere."""
    earlier = reports_of(root)
    if earlier and earlier != reports:
        if is_whole_upgrade or not os.path.isdir(earlier):
            log.warning("the reports of %s are in %s from now on; they were in %s", root, reports, earlier)
        else:
            log.warning("this run is missing from %s, where the reports of %s are", earlier, root)
            reports = earlier
    remember(root, catalogue_id, reports)
