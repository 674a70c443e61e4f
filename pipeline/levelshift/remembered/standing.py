"""A run and `current/`: what it learns from the rows that are there, and how it renews them."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct
from msgspec.structs import replace

from levelshift.log import log
from levelshift.reasons import took_effect
from levelshift.report.catalogues import (
    CatalogueEntry,
    holding_reports,
    read_catalogue_entry,
    write_catalogue_entry,
)
from levelshift.report.current import revise
from levelshift.report.digests import DigestSet
from levelshift.report.files import current_file, published_run_ids
from levelshift.report.parquet import UnreadableReportError, read_groups, rows_of, where
from levelshift.report.revision import Revision
from levelshift.results import PACKAGE_AT_FAULT, WRITTEN, Note, Outcome, PackageRow, Partition
from levelshift.spelling import raw_path
from levelshift.summary import Mode, RunInfo

_SAMPLE_OF_A_GROUP = 50
_NAMING_COLUMNS = ("level_id", "title", "authors")
_PROBLEM_COLUMNS = (
    *("outcome", "reason", "message", "for_author", "problem_since", "is_new", "needs_a_person"),
    *("oldest_gv", "saved_by", "checked_in_full"),
)


class OpenProblem(Struct, frozen=True, gc=False):
    """As much of a row with a problem as a later run needs."""

    outcome: str
    reason: str
    stamp: str | None
    problem_since: datetime
    checked_in_full: bool
    preflight: str | None

    @property
    def is_hidden(self) -> bool:
        """Whether the package is at fault in a way that only a check in full finds."""
        return self.checked_in_full and is_hidden_problem(self.outcome, self.preflight)


def is_hidden_problem(outcome: str, preflight: str | None) -> bool:
    """Whether the package is at fault, although its metadata shows nothing wrong."""
    return outcome in PACKAGE_AT_FAULT and preflight not in (Partition.REFUSE, Partition.UNREADABLE)


class CurrentRows:
    """One catalogue's rows of `current/`. They are read only as far as a run has a question for them."""

    def __init__(
        self,
        reports: str,
        entry: CatalogueEntry,
        info: RunInfo,
        revision: Revision,
        stamp_of: Callable[[str], str | None],
    ) -> None:
        """`stamp_of` takes the stamp of the package at a path on the disk."""
        self._stamp_of = stamp_of
        self.revision = revision
        self.unseen_damage = 0
        """The packages that a check in full has found damaged, and that this run takes for sound."""
        self._reports = reports
        self._entry = entry
        self._info = info
        self._has_same_target = entry.generation == info.target_generation
        self._may_know_more = entry.has_checked_rows and not revision.coverage.is_deep
        self._without_authors = DigestSet()
        self._still_faulty = DigestSet()
        self._runs_before = set(published_run_ids(reports))

    def packages_still_in(self, root: str) -> int:
        """Roughly how many of its packages this folder has, by a sample. Counting them all takes seconds."""
        present = 0
        with suppress(UnreadableReportError):
            for rows in read_groups(current_file(self._reports, "packages", self._entry.id), ["path"]):
                sample = rows["path"].take(list(range(0, len(rows), len(rows) // _SAMPLE_OF_A_GROUP or 1)))
                found = sum(os.path.lexists(f"{root}/{path}") for path in sample.to_pylist())
                present += len(rows) * found // len(sample)
        return present

    def failing_since(self, row: PackageRow) -> datetime | None:
        """The date of the package's open problem, if that has the same reason."""
        earlier = self._problems.get(row.path)
        return earlier.problem_since if earlier and earlier.reason == row.reason else None

    def see(self, rows: Sequence[PackageRow]) -> None:
        """Take in the run's rows, once they are judged."""
        for row in rows:
            if row.reason and not row.authors:
                self._without_authors.add(row.path)
            if Note.TAKEN_DOWN in row.notes:
                self.revision.taken_down.add(row.path)
            if self._may_know_more:
                self._keep_what_was_found(row)

    def renew(self, run_files: dict[str, str], *, is_full: bool, generation: int | None) -> None:
        """Revise the rows by the run's. `generation` is the one by which they are judged from now on."""
        with holding_reports(self._reports):
            entry = read_catalogue_entry(self._reports, self._entry.id) or self._entry
            if self._info.mode is Mode.PREFLIGHT:
                self._keep_rows_of_later_runs()
            # If the metadata cannot be read now, the row keeps the earlier authors, who can then be told.
            self._carry_over(_NAMING_COLUMNS, self._without_authors)
            self._carry_over(_PROBLEM_COLUMNS, self._still_faulty)
            if not self._revised(run_files):
                if entry.full_run and not is_full:
                    log.warning("%s/current has lost rows, which the next full run gives back", self._reports)
                entry = replace(entry, full_run=None)
                self.revision.kept = DigestSet()
                revise(self._reports, entry.id, run_files, self.revision, has_earlier=False)
            entry = replace(
                entry,
                full_run=self._info.run_id if is_full else entry.full_run,
                generation=generation,
                has_checked_rows=entry.has_checked_rows or self.revision.coverage.is_deep,
            )
            write_catalogue_entry(self._reports, entry)

    def _revised(self, run_files: dict[str, str]) -> bool:
        """Revise the earlier rows. Returns False if there are none, or if they cannot be read."""
        if os.path.exists(current_file(self._reports, "outcomes", self._entry.id)):
            with suppress(UnreadableReportError):
                revise(self._reports, self._entry.id, run_files, self.revision, has_earlier=True)
                return True
        return False

    def _keep_what_was_found(self, row: PackageRow) -> None:
        """Keep what a check in full has found in an upload, when this run has only read its metadata.

        Otherwise a plain night would call a package sound that the weekly check has found damaged.
        """
        earlier = self._problems.get(row.path)
        if earlier is None:
            self._keep_notes(row)
        elif self._holds_still(earlier, row):
            self._keep_problem(earlier, row)

    def _keep_notes(self, row: PackageRow) -> None:
        """Keep the earlier row of a sound package that has not changed, since it has the check's notes."""
        is_left_as_it_is = row.reason is None and not took_effect(row)
        if is_left_as_it_is and self._has_same_target and (row.path, row.stamp) in self._checked:
            self.revision.kept.add(row.path)

    def _holds_still(self, earlier: OpenProblem, row: PackageRow) -> bool:
        """Whether a check in full found that problem, and would find it again."""
        # A rollback takes no stamps, and restores only what is as an upgrade left it.
        is_same_upload = row.outcome is Outcome.RESTORED or bool(row.stamp and row.stamp == earlier.stamp)
        # What was too new for one target may suit another.
        holds_for_target = self._has_same_target or earlier.outcome != Outcome.REFUSED
        return earlier.checked_in_full and is_same_upload and holds_for_target

    def _keep_problem(self, earlier: OpenProblem, row: PackageRow) -> None:
        """Keep a problem that holds still. If this run has found another one, its own row stands."""
        is_taken_for_sound = row.problem_since is None
        if row.reason == earlier.reason:
            # The earlier row says more of the same problem, but only this run knows whether it is still new.
            self.revision.kept.add(row.path)
            self.revision.amendments[row.path] = {"is_new": row.is_new, "needs_a_person": row.needs_a_person}
        elif is_taken_for_sound and earlier.is_hidden:
            self.unseen_damage += earlier.outcome == Outcome.DAMAGED
            if not took_effect(row):
                self.revision.kept.add(row.path)
                return
            # This run has rewritten its other documents. So it needs the new row and a new stamp, and
            # `renew` copies the problem's columns into that row.
            self._still_faulty.add(row.path)
            stamp = self._stamp_of(os.fsdecode(raw_path(row.path, row.path_bytes)))
            self.revision.amendments[row.path] = {"stamp": stamp}

    def _keep_rows_of_later_runs(self) -> None:
        """Keep the rows of any upgrade or rollback that ended during this preflight, which takes no lock."""
        meanwhile = set(published_run_ids(self._reports)) - self._runs_before
        columns = ["path", "run_id", "mode", "outcome"]
        for rows in self._groups(columns) if meanwhile else ():
            for path, run_id, mode, outcome in rows_of(rows, columns):
                is_more_recent = run_id > self._info.run_id or outcome in WRITTEN
                if run_id in meanwhile and mode != Mode.PREFLIGHT and is_more_recent:
                    self.revision.kept.add(path)

    def _carry_over(self, columns: Sequence[str], paths: DigestSet) -> None:
        """Copy some columns from these packages' earlier rows into their new ones.

        An earlier row is passed over if the last of the `columns` is empty or false in it.
        """
        for rows in self._groups(["path", *columns]) if paths else ():
            for path, *values in rows_of(where(rows, paths.__contains__), ["path", *columns]):
                if values[-1]:
                    self.revision.amendments[path].update(zip(columns, values, strict=True))

    @cached_property
    def _problems(self) -> dict[str, OpenProblem]:
        columns = ["path", *OpenProblem.__struct_fields__]
        groups = (rows.filter(rows["problem_since"].is_valid()) for rows in self._groups(columns))
        return {path: OpenProblem(*values) for rows in groups for path, *values in rows_of(rows, columns)}

    @cached_property
    def _checked(self) -> DigestSet:
        """The path and the stamp of each sound package that was checked in full."""
        checked = DigestSet()
        for rows in self._groups(["path", "stamp", "reason", "checked_in_full"]):
            is_sound = pc.and_(rows["checked_in_full"], rows["reason"].is_null())
            checked.update(rows_of(rows.filter(is_sound), ["path", "stamp"]))
        return checked

    def _groups(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        with suppress(UnreadableReportError):  # `renew` meets the same error, and deals with it
            for rows in read_groups(current_file(self._reports, "packages", self._entry.id), columns):
                yield where(rows, self.revision.coverage.may_want)
