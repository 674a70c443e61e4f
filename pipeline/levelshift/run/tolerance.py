"""Judging a package's row: whether its problem is new, and whether it needs a person."""

import os
from contextlib import suppress
from functools import cached_property

from msgspec.structs import replace

from levelshift.catalogue.listing import list_folder
from levelshift.remembered.known import Sighting
from levelshift.results import (
    KNOWN,
    NEEDS_A_PERSON,
    Container,
    Note,
    Outcome,
    PackageRow,
    Stamps,
)
from levelshift.run.memory import Memory
from levelshift.run.options import Options
from levelshift.state.journal import Entry
from levelshift.state.recovery import result_by_hashes
from levelshift.state.runs import runs_ahead
from levelshift.summary import Mode, RunInfo


class Tolerance:
    """Decides, for each package, whether it makes the exit code 3."""

    def __init__(self, root: str, info: RunInfo, options: Options, memory: Memory | None) -> None:
        self.alarming = _alarming_outcomes(info.mode, options)
        self._root = root
        self._info = info
        self._tolerated = options.tolerate
        self._memory = memory

    def judged(self, row: PackageRow, stamps: Stamps | None) -> PackageRow:
        """The row with its columns `problem_since`, `is_new` and `needs_a_person` filled in."""
        if row.outcome not in self.alarming or Note.TAKEN_DOWN in row.notes:
            return row
        is_excusable = False
        if row.outcome is Outcome.REFUSED and self._is_canary(row.path):
            row = replace(row, notes=(*row.notes, Note.AWAITING_RELEASE), for_author=None)
            is_excusable = True
        elif row.outcome in NEEDS_A_PERSON:
            sighting = self._sighting_of(row, stamps)
            row = replace(row, problem_since=sighting.since, is_new=not sighting.is_known)
            is_excusable = sighting.is_known
        is_excused = row.outcome in self._tolerated or (is_excusable and KNOWN in self._tolerated)
        return replace(row, needs_a_person=not is_excused)

    def _sighting_of(self, row: PackageRow, stamps: Stamps | None) -> Sighting:
        now = self._info.started_at
        if self._memory and row.outcome is Outcome.FAILED:
            # That is ours or the machine's. It is about no upload, and no number of nights makes it known.
            return Sighting(self._memory.current.failing_since(row) or now, is_known=False)
        if self._memory and stamps and row.reason:
            return self._memory.known.see(row.path, row.reason, stamps, now)
        return Sighting(now, is_known=False)

    @cached_property
    def _ahead(self) -> dict[str, Entry]:
        with suppress(PermissionError):  # the journal is closed to those who only read the catalogue
            return _written_ahead(self._root, self._info.target_generation or 0)
        return {}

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


def _alarming_outcomes(mode: Mode, options: Options) -> frozenset[Outcome]:
    if options.check:
        return NEEDS_A_PERSON | {Outcome.CHANGED, Outcome.PENDING}
    # No next night makes up for these: the package stays upgraded, or is not written at all.
    if mode is Mode.ROLLBACK or options.is_one_package:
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
