"""Where a catalogue's reports are, so that `status` and `report` need only be given the catalogue."""

import os

from levelshift.catalogue.roots import STATE
from levelshift.state.folder import local, portable, read_state, write_state
from levelshift.state.runs import run_folders

_MOST_FOLDERS = 8
"""There is more than one, so that a run by hand with another `--reports` does not hide the night's."""


def reports_folders(root: str) -> list[str]:
    """The folders that the catalogue's upgrades and rollbacks have reported to, the newest first."""
    folders = read_state(_path(root), list[str])
    if folders is None:  # 0.2.0 kept no such file, but its undo data has each run's options
        options = (run.options().get("reports") for run in reversed(run_folders(root)))
        folders = list(dict.fromkeys(filter(None, options)))
    return [local(folder) for folder in folders[:_MOST_FOLDERS]]


def remember_reports(root: str, reports: str) -> None:
    """Put a folder first. Only the holder of the lock may. If a crash loses this, the next run mends it."""
    if (read_state(_path(root), list[str]) or [])[:1] == [portable(reports)]:
        return
    others = [folder for folder in reports_folders(root) if folder != reports and os.path.isdir(folder)]
    write_state(_path(root), [portable(folder) for folder in (reports, *others)][:_MOST_FOLDERS])


def _path(root: str) -> str:
    return f"{root}/{STATE}/reports.json"
