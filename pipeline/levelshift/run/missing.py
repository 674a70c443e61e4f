"""The packages that a rollback does not find. A takedown is no problem, but a move is: it stays too new."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress

from msgspec.structs import replace

from levelshift import overlap
from levelshift.catalogue.listing import walk
from levelshift.catalogue.selection import Selection
from levelshift.disk.reading import sha256_at
from levelshift.problems import Problem, Reason
from levelshift.results import Note, Outcome, path_text
from levelshift.run.driver import Driver
from levelshift.stages.restore import RollbackTask
from levelshift.state import journal
from levelshift.state.runs import upgrade_folders
from levelshift.summary import is_alarming_share

_FEW_MISSING = 10


def split_off_missing(root: str, tasks: list[RollbackTask]) -> tuple[list[RollbackTask], list[RollbackTask]]:
    """The packages that are at their paths, and those that are not."""
    missing = set()

    def look_for(task: RollbackTask) -> None:
        with suppress(OSError):  # any other error is for the worker to report
            try:
                os.lstat(f"{root}/{task.path}")
            except (FileNotFoundError, NotADirectoryError):
                missing.add(task.path)

    overlap.for_each(look_for, tasks)
    return [t for t in tasks if t.path not in missing], [t for t in tasks if t.path in missing]


def report_missing(driver: Driver, missing: Sequence[RollbackTask], others: int) -> None:
    """Give each its row. One was moved if a file that its upgrade wrote is elsewhere in the catalogue."""
    written = {task.path: journal.read_entry(task.positions[0]).result.files for task in missing}
    sizes = {file.size for files in written.values() for file in files}
    places = dict(_search(driver.job.root, Selection(exclude=driver.options.exclude), sizes)) if sizes else {}
    taken_down = 0
    for task in missing:
        files = written[task.path]
        place = next((places[file.sha256] for file in files if file.sha256 in places), None)
        result = task.result
        if place or not files:  # 0.1.0 did not journal its files' hashes
            where = f"is now at {path_text(place)}" if place else "may be elsewhere"
            message = f"it was moved after the upgrade, and {where}; move it back and run the rollback again"
        else:
            message = "it was taken down after the upgrade"
            result = replace(result, notes=(*result.notes, Note.TAKEN_DOWN))
            taken_down += not (task.was_restored or task.was_left)
        driver.report.add([result.unwritten(Outcome.CHANGED, Problem(Reason.REMOVED, message))])
    # So many are more likely a part of the catalogue that is not mounted.
    if is_alarming_share(taken_down, others + len(missing), _FEW_MISSING):
        driver.report.gone = taken_down


def _search(root: str, selection: Selection, sizes: set[int]) -> Iterator[tuple[str | None, str]]:
    """The hash and the path of each file of those sizes, unless an upgrade wrote it where it is."""
    ours = {swap.target for run in upgrade_folders(root) for entry in run.entries() for swap in entry.files}
    for path, entry in walk(root, selection):
        with suppress(OSError):
            is_candidate = entry.is_file(follow_symlinks=False) and entry.stat().st_size in sizes
            if is_candidate and path not in ours and (sha256 := sha256_at(entry.path)):
                yield sha256, path
