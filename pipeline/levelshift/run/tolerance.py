"""Judging a package's row: whether its problem is new, and whether it needs a person."""

import os
from contextlib import suppress

from msgspec.structs import replace

from levelshift.catalogue.listing import list_folder
from levelshift.remembered.known import KnownProblems
from levelshift.results import (
    KNOWN,
    NEEDS_A_PERSON,
    PACKAGE_AT_FAULT,
    Container,
    Note,
    Outcome,
    PackageRow,
    Stamps,
)
from levelshift.run.options import Options
from levelshift.state.journal import Entry
from levelshift.state.recovery import result_by_hashes
from levelshift.state.runs import runs_ahead
from levelshift.summary import Mode, RunInfo


class Tolerance:
    """Decides, for each package, whether it makes the exit code 3."""

    def __init__(self, root: str, info: RunInfo, options: Options, *, must_write: bool) -> None:
        self.alarming = _alarming_outcomes(info.mode, options, must_write)
        self.known: KnownProblems | None = None
        self._root = root
        self._tolerated = options.tolerate
        self._ahead: dict[str, Entry] = {}
        if options.reports and info.mode is not Mode.ROLLBACK:
            self.known = KnownProblems(options.reports, info, options.selection().wants)
        if KNOWN in options.tolerate:
            with suppress(PermissionError):  # the journal is closed to those who only read the catalogue
                self._ahead = _written_ahead(root, info.target_generation or 0)

    def judged(self, row: PackageRow, stamps: Stamps | None) -> PackageRow:
        """The row with its columns `is_new` and `needs_a_person` filled in."""
        is_alarming = row.outcome in self.alarming
        if not (is_alarming or row.reason):
            return row
        if row.outcome is Outcome.REFUSED and self._is_canary(row.path):
            return replace(row, notes=(*row.notes, Note.AWAITING_RELEASE))
        is_new = self.known.is_new(row, stamps) if self.known else None
        # A failure is ours or the machine's, so no number of nights makes it known.
        is_known = is_new is False and row.outcome in PACKAGE_AT_FAULT
        is_excused = row.outcome in self._tolerated or (is_known and KNOWN in self._tolerated)
        return replace(row, is_new=is_new, needs_a_person=is_alarming and not is_excused)

    def _is_canary(self, path: str) -> bool:
        """Whether it is newer than the target only because we made it so, and has had no upload since."""
        entry = self._ahead.get(path)
        if entry is None or result_by_hashes(self._root, entry).outcome is not Outcome.MIGRATED:
            return False
        with suppress(OSError):
            return not self._has_newer_document(entry)
        return False

    def _has_newer_document(self, entry: Entry) -> bool:
        """Whether an upload has replaced a document that the canary had no need to write."""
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
    """What canaries and unfinished releases wrote for a generation above this one, by path."""
    return {
        entry.result.path: replace(entry, result=replace(entry.result, losses=()))
        for run in runs_ahead(root)
        if (run.info().target_generation or 0) > mg
        for entry in run.entries()
    }
