"""A run and `current/`: what it learns from the rows that are there, and how it renews them."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct
from msgspec.structs import replace

from levelshift.log import log
from levelshift.reasons import took_effect
from levelshift.report.catalogues import CatalogueEntry, holding_reports, read_entry, write_entry
from levelshift.report.current import revise
from levelshift.report.digests import DigestSet
from levelshift.report.files import current_file, published_run_ids
from levelshift.report.parquet import UnreadableReportError, read_groups, rows_of, where
from levelshift.report.revision import Revision
from levelshift.results import WRITTEN, Outcome, PackageRow
from levelshift.summary import Mode, RunInfo

_CARD = ("level_id", "title", "authors")


class OpenProblem(Struct, frozen=True, gc=False):
    """As much of a row with a problem as a later run needs."""

    outcome: str
    reason: str
    stamp: str | None
    """None if only a check in full can tell whether the upload is still the same."""
    problem_since: datetime
    checked_in_full: bool


class CurrentRows:
    """One catalogue's rows of `current/`. They are read only as far as a run has a question for them."""

    def __init__(self, reports: str, entry: CatalogueEntry, info: RunInfo, revision: Revision) -> None:
        self.revision = revision
        self.unseen_damage = 0
        """The packages that a check in full has found damaged, and that this run takes for sound."""
        self._reports = reports
        self._entry = entry
        self._info = info
        self._has_same_target = entry.generation == info.target_generation
        self._may_know_more = entry.has_checked_rows and not revision.sight.is_deep
        self._nameless = DigestSet()
        self._runs_before = set(published_run_ids(reports))

    def open_since(self, row: PackageRow, *, for_any_upload: bool) -> datetime | None:
        """The date of the package's open problem, if that is the one that this row has."""
        earlier = self._problems.get(row.path)
        is_same = earlier and earlier.reason == row.reason
        return (
            earlier.problem_since if earlier and is_same and (for_any_upload or not earlier.stamp) else None
        )

    def see(self, rows: Sequence[PackageRow]) -> None:
        """Take in the run's rows, once they are judged."""
        for row in rows:
            if row.reason and not row.authors:
                self._nameless.add(row.path)
            if self._may_know_more and self._knows_more_than(row):
                self.revision.kept.add(row.path)

    def renew(self, run_files: dict[str, str], *, is_full: bool, generation: int | None) -> None:
        """Revise the rows by the run's. `generation` is the one by which they are judged from now on."""
        with holding_reports(self._reports):
            entry = read_entry(self._reports, self._entry.id) or self._entry
            if self._info.mode is Mode.PREFLIGHT:
                self._keep_what_overtook_it()
            self._carry_names_over()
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
                has_checked_rows=entry.has_checked_rows or self.revision.sight.is_deep,
            )
            write_entry(self._reports, entry)

    def _revised(self, run_files: dict[str, str]) -> bool:
        """False if there are no earlier rows, or if they cannot be read."""
        if os.path.exists(current_file(self._reports, "outcomes", self._entry.id)):
            with suppress(UnreadableReportError):
                revise(self._reports, self._entry.id, run_files, self.revision, has_earlier=True)
                return True
        return False

    def _knows_more_than(self, row: PackageRow) -> bool:
        """Whether a check in full has seen this upload, so that a run which did not must leave its rows."""
        earlier = self._problems.get(row.path)
        if earlier is None:
            is_left_as_it_is = row.reason is None and not took_effect(row)
            return is_left_as_it_is and self._has_same_target and (row.path, row.stamp) in self._checked
        holds_for_target = self._has_same_target or earlier.outcome != Outcome.REFUSED
        if not (earlier.checked_in_full and earlier.stamp in (None, row.stamp) and holds_for_target):
            return False
        if row.reason == earlier.reason:
            self.revision.amendments[row.path] = {"is_new": row.is_new, "needs_a_person": row.needs_a_person}
        elif row.reason:
            return False
        elif took_effect(row):  # its metadata was rewritten, so its stamp is another from now on
            self.revision.amendments[row.path] = {"stamp": None}
        self.unseen_damage += row.reason is None and earlier.outcome == Outcome.DAMAGED
        return True

    def _keep_what_overtook_it(self) -> None:
        """A preflight takes no lock, so an upgrade or a rollback may have ended while it looked."""
        meanwhile = set(published_run_ids(self._reports)) - self._runs_before
        columns = ["path", "run_id", "mode", "outcome"]
        for rows in self._groups(columns) if meanwhile else ():
            for path, run_id, mode, outcome in rows_of(rows, columns):
                is_more_recent = run_id > self._info.run_id or outcome in WRITTEN
                if run_id in meanwhile and mode != Mode.PREFLIGHT and is_more_recent:
                    self.revision.kept.add(path)

    def _carry_names_over(self) -> None:
        """Where the metadata cannot be read, the last upload that could says whom to write to."""
        for rows in self._groups(["path", *_CARD]) if self._nameless else ():
            for path, *card in rows_of(where(rows, self._nameless.__contains__), ["path", *_CARD]):
                if card[-1]:
                    self.revision.amendments[path].update(zip(_CARD, card, strict=True))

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
        with suppress(UnreadableReportError):  # which `renew` meets too
            for rows in read_groups(current_file(self._reports, "packages", self._entry.id), columns):
                yield where(rows, self.revision.sight.selection.may_want)
