"""Checking the paths that a run is given, before it does anything."""

import os

from levelshift.catalogue.layout import document_stems
from levelshift.catalogue.listing import list_folder, walk
from levelshift.catalogue.roots import STATE, check_not_beneath_a_catalogue, has_state
from levelshift.catalogue.selection import Selection
from levelshift.destinations.into.one_package import name_is_taken
from levelshift.errors import RunError, UsageError
from levelshift.run.options import Options
from levelshift.stages.discover import discover, found_named
from levelshift.stages.preflight import finds_a_package
from levelshift.stages.run_setup import RunSetup
from levelshift.state.identity import has_moved
from levelshift.state.record import source_of
from levelshift.state.runs import upgrade_folders

_IN_AN_EMPTY_FOLDER = {"lost+found", STATE}
"""A new file system has the first, and a first run that was killed at once leaves the second."""


def catalogue_root(path: str) -> str:
    """The real path of a catalogue's root."""
    if not os.path.isdir(path):
        advice = "give the catalogue's folder"
        if os.path.exists(path):
            advice = "for one package, use 'levelshift inspect', 'levelshift check' or --into"
        raise UsageError(f"{path!r} is not a folder; {advice}")
    root = os.path.realpath(path)
    check_not_beneath_a_catalogue(root)
    return root


def is_one_package(path: str) -> bool:
    """Whether `upgrade --into` was given a package, and not a catalogue."""
    if not os.path.isdir(path):
        return os.path.exists(path)
    listing = list_folder(path)
    stems = document_stems(listing.documents)
    if not stems:
        return False
    if not listing.is_catalogue and not _holds_packages(path):
        return True
    if stems == {"metadata"}:
        return False  # no level, so a stray file
    raise UsageError(
        f"{path} has {' and '.join(sorted(listing.documents))} like one package, and other packages or "
        f"{STATE}/ like a catalogue; --into needs one or the other, so move what is stray"
    )


def _holds_packages(folder: str) -> bool:
    """Whether a check in full would find a package beneath this one."""
    parent, name = os.path.split(os.path.realpath(folder))
    setup = RunSetup(root=parent, deep=True)
    search = discover(setup, found_named(setup, name)).search
    return search is not None and finds_a_package(setup, search)


def check_into_for_catalogue(root: str, into: str, options: Options) -> None:
    """Raise unless `--into` names a folder that is new, empty, or built from this source."""
    _check_apart(root, into, options)
    if _is_inside(into, root) or _is_inside(root, into):
        raise UsageError(
            f"{into} and {root} lie one inside the other; give --into a folder beside the catalogue"
        )
    check_not_beneath_a_catalogue(into)
    if not os.path.exists(into):
        return
    source = source_of(into)
    is_empty = source is None and set(os.listdir(into)) <= _IN_AN_EMPTY_FOLDER
    advice = "give --into a new or empty folder"
    has_undo_data = any(run.closing() for run in upgrade_folders(into))
    if has_undo_data or (source is None and has_state(into) and not is_empty):
        raise UsageError(f"{into} is a catalogue of its own, which was upgraded in place; {advice}")
    if source is None and not is_empty:
        raise UsageError(f"{into} is not empty, and no --into built it; {advice}")
    files = (path for path, _ in walk(into, Selection()))
    if source and root not in (source, os.path.realpath(source)) and not has_moved(source, root, files):
        raise UsageError(f"{into} was built from {source}; {advice}")


def check_into_for_package(path: str, into: str, options: Options) -> None:
    """Raise unless `--into` names a folder in which the package's name is free."""
    _check_apart(path, into, options)
    if _is_inside(into, path):
        raise UsageError(f"{into} lies inside the package; give --into a folder beside it")
    if has_state(into) and source_of(into) == path:
        raise UsageError(
            f"{path} looks like one package, but {into} follows it as a catalogue; move what is stray"
        )
    if options.only or options.exclude or options.limit is not None:
        raise UsageError(
            f"{path} is one package, so --only, --exclude and --limit have nothing to choose from"
        )
    if options.package_name and os.path.lexists(f"{into}/{options.package_name}"):
        raise name_is_taken(into, options.package_name)


def _check_apart(source: str, into: str, options: Options) -> None:
    if os.path.lexists(into) and not os.path.isdir(into):
        raise UsageError(f"{into} is not a folder; give --into a folder")
    for name, path in (("reports", options.reports), ("metrics", options.metrics)):
        if path and _is_inside(os.path.realpath(path), source):
            raise UsageError(f"--into never writes to {source}; give --{name} a place outside it")
    existing = into
    while not os.path.exists(existing):
        existing = os.path.dirname(existing)
    is_writable = os.access(existing, os.W_OK | os.X_OK, effective_ids=True)
    if not is_writable:
        raise RunError(f"cannot write to {existing}: permission denied, or a read-only file system")
    if options.link and os.stat(existing).st_dev != os.stat(source).st_dev:
        raise UsageError(f"{into} is on another file system than {source}; leave out --link")


def _is_inside(path: str, folder: str) -> bool:
    return os.path.commonpath([path, folder]) == folder
