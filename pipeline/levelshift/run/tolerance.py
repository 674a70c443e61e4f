"""Which packages need a person: `--check` and `--tolerate`."""

import os
from contextlib import suppress

from msgspec.structs import replace

from levelshift.catalogue.listing import list_folder
from levelshift.remembered.known import Known
from levelshift.results import KNOWN, NEEDS_A_PERSON, Container, Note, Outcome, Result
from levelshift.run.options import Options
from levelshift.state.hashes import result_by_hashes
from levelshift.state.journal import Entry
from levelshift.state.runs import upgrade_folders
from levelshift.state.target import catalogue_target
from levelshift.summary import Mode, RunInfo


class Tolerance:
    """Decides, for each package, whether it makes the exit code 3."""

    def __init__(self, root: str, info: RunInfo, options: Options, *, must_write: bool) -> None:
        self.alarming = _alarming_outcomes(info.mode, options, must_write)
        self.known: Known | None = None
        self._root = root
        self._tolerated = options.tolerate
        self._ahead: dict[str, Entry] = {}
        if KNOWN in options.tolerate:
            self.known = Known(options.reports, info, options.selection().wants)
            with suppress(PermissionError):  # the journal is closed to those who only read the catalogue
                self._ahead = _written_ahead(root, info.target_generation or 0)

    def judged(self, result: Result) -> Result:
        """The result with its column `needs_a_person` filled in."""
        if not result.is_alarming(self.alarming) or not result.is_package:
            return result
        if result.outcome is Outcome.REFUSED and self._is_canary(result):
            return replace(result, notes=(*result.notes, Note.AWAITING_RELEASE))
        is_excused = result.outcome in self._tolerated or (self.known is not None and self.known.has(result))
        return replace(result, needs_a_person=not is_excused)

    def _is_canary(self, result: Result) -> bool:
        """Whether it is newer than the target only because we made it so, and has had no upload since."""
        entry = self._ahead.get(result.path)
        if entry is None or result_by_hashes(self._root, entry).outcome is not Outcome.MIGRATED:
            return False
        with suppress(OSError):
            return not self._has_newer_document(entry)
        return False

    def _has_newer_document(self, entry: Entry) -> bool:
        """An upload may replace only the documents that the canary had no need to write."""
        if entry.container is not Container.FOLDER:
            return False
        folder = f"{self._root}/{entry.path}"
        others = set(list_folder(folder).documents) - {swap.name for swap in entry.files}
        last = entry.files[-1]
        ours = os.lstat(f"{self._root}/{last.target}")
        for name in others:
            other = os.lstat(f"{folder}/{name}")
            # A ctime shows even an upload that brings an old mtime. But a restore or a hard link sets it too.
            has_own_ctime = last.new.has_numbers_of(ours) and other.st_nlink == 1
            if has_own_ctime:
                is_newer = other.st_ctime_ns > ours.st_ctime_ns
            else:
                is_newer = other.st_mtime_ns > ours.st_mtime_ns
            if is_newer:
                return True
        return False


def _alarming_outcomes(mode: Mode, options: Options, must_write: bool) -> frozenset[Outcome]:
    if options.check:
        return NEEDS_A_PERSON | {Outcome.CHANGED, Outcome.PENDING}
    # No next night makes up for these: the package stays upgraded, or is not written at all.
    if mode is Mode.ROLLBACK or must_write:
        return NEEDS_A_PERSON | {Outcome.CHANGED}
    return NEEDS_A_PERSON


def _written_ahead(root: str, mg: int) -> dict[str, Entry]:
    """What canaries and unfinished releases wrote for a target that the catalogue does not have yet."""
    if raised := catalogue_target(root):
        mg = max(mg, raised.mg)
    ahead = {}
    for run in upgrade_folders(root):
        info = run.info()
        # What a rollback has left behind, of a release or of the nights after it, awaits nothing.
        if info.is_ahead and (info.target_generation or 0) > mg and run.restored() is None:
            for entry in run.entries():
                ahead[entry.result.path] = replace(entry, result=replace(entry.result, losses=()))
    return ahead
