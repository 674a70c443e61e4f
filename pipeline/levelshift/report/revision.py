"""What one run changes in `current/`: which of its rows are taken, and which earlier rows stay."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from enum import Enum, auto
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct, field

from levelshift.catalogue.selection import Selection, with_raw_bytes
from levelshift.engine import Target
from levelshift.problems import Reason
from levelshift.report.digests import DigestSet
from levelshift.report.for_authors import too_new
from levelshift.report.parquet import repeated, rows_of, with_column
from levelshift.report.schemas import SCHEMAS
from levelshift.results import NEEDS_A_PERSON, WRITTEN, Basis, Kind, Note, Outcome
from levelshift.spelling import path_text, raw_path

_PLAYER_DATA = (Kind.PROFILE, Kind.DOCUMENT)


class Takes(Enum):
    """Which of a run's rows say how the catalogue stands."""

    WRITTEN = auto()
    """Only the packages that it changed count, since it did not judge by the catalogue's own target."""
    PROBLEMS = auto()
    """It was stopped, so its problems count too, but not the packages that it had not finished with."""
    ALL = auto()
    """All its rows count. A package that it would have seen, and has no row for, has gone."""


class Coverage(Struct, frozen=True):
    """Which packages a run would have seen, had they been there. It takes paths as the report spells them."""

    selection: Selection = field(default_factory=Selection)
    is_deep: bool = False
    player_data: bool = False

    def may_want(self, path: str) -> bool:
        return self.selection.may_want(with_raw_bytes(path))

    def wants(self, path: str) -> bool:
        return self.selection.wants(with_raw_bytes(path))

    def takes_in(self, path: str, kind: str, notes: list[str]) -> bool:
        """Whether the run would have given a row to the package that has these values in an earlier row."""
        is_hidden = Note.NESTED in notes and not self.is_deep
        is_left_out = kind in _PLAYER_DATA and not self.player_data
        return self.wants(path) and not (is_hidden or is_left_out)


class Slip(Struct, frozen=True):
    """What `current/` must know of a rollback, as after a release has slipped.

    A rollback does not judge packages. But from now on, those that are too new for the catalogue's target
    count as refused.
    """

    target: Target
    has_lowered: bool
    """Whether it lowered that target. If not, this goes only for the packages that it restored."""
    at: datetime
    known_since: Callable[[str], datetime | None]
    """Given a package's path on the disk, the date of its refusal, if that is known."""


class Revision:
    """One run's changes to `current/`. The run fills it in, and `revise` then gives it each row group."""

    def __init__(self, root: str, coverage: Coverage, takes: Takes = Takes.WRITTEN) -> None:
        self.coverage = coverage
        self.takes = takes
        self.kept = DigestSet()
        """The packages whose earlier rows say more than the run's, or are more recent."""
        self.amendments: defaultdict[str, dict[str, object]] = defaultdict(dict)
        """By path, new values for some columns of the package's row."""
        self.slip: Slip | None = None
        self.has_held_back = False
        """Whether a tree still has packages that have left its source, and so have no row in the run."""
        self.taken_down = DigestSet()
        """The packages that a rollback has found to be gone."""
        self._root = root

    def is_plain(self, rows: pa.Table) -> bool:
        """In a full run, whether `taken` would give all of these rows, and `staying` none.

        Most nights pass this test, which is quicker than either.
        """
        if self.kept or self.has_held_back or self.coverage.selection.has_excludes:
            return False
        kinds = pc.unique(rows["kind"]).to_pylist()
        notes = pc.unique(pc.list_flatten(rows["notes"])).to_pylist()
        sees_all = all(self.coverage.takes_in("", kind, notes) for kind in kinds)
        return sees_all and Reason.REMOVED not in pc.unique(rows["reason"]).to_pylist()

    def taken(self, rows: pa.Table) -> Iterator[str]:
        """The paths whose rows replace the earlier ones, among the run's rows of `packages`."""
        for path, outcome, reason in rows_of(rows, ["path", "outcome", "reason"]):
            if self._counts(outcome, reason) and not (self.kept and path in self.kept):
                yield path

    def staying(self, rows: pa.Table) -> Iterator[str]:
        """The paths that stay, among earlier rows of `packages` that the run's do not replace."""
        for path, path_bytes, kind, notes in rows_of(rows, ["path", "path_bytes", "kind", "notes"]):
            if path in self.kept:
                yield path
            elif self.takes is not Takes.ALL:
                if path not in self.taken_down:
                    yield path
            else:
                is_overlooked = self.has_held_back or not self.coverage.takes_in(path, kind, notes)
                if is_overlooked and self._exists(path, path_bytes):
                    yield path

    def amended(self, table: str, rows: pa.Table, *, are_earlier: bool) -> pa.Table:
        """Rows of either table, as they are to be written."""
        slip = self.slip if self.slip and (self.slip.has_lowered or not are_earlier) else None
        # The rows that stay may be from before the catalogue was moved.
        rows = with_column(
            rows, "catalogue", repeated(path_text(self._root), rows["catalogue"].type, len(rows))
        )
        if table == "outcomes":
            return _under_lower_ceilings(rows, slip.target) if slip else rows
        rows = _with_values(rows, self.amendments)
        return _with_values(rows, dict(_refusals(rows, slip))) if slip else rows

    def _exists(self, path: str, path_bytes: bytes | None) -> bool:
        return os.path.lexists(f"{self._root}/{os.fsdecode(raw_path(path, path_bytes))}")

    def _counts(self, outcome: str, reason: str | None) -> bool:
        if self.takes is Takes.ALL:
            return reason != Reason.REMOVED
        if self.takes is Takes.PROBLEMS and outcome in NEEDS_A_PERSON:
            return True
        return outcome in WRITTEN or reason == Reason.PARTLY_WRITTEN


def _refusals(rows: pa.Table, slip: Slip) -> Iterator[tuple[str, dict[str, object]]]:
    """What the next run will say of each package that the lower target does not open."""
    release = slip.target.release
    opened = [None, *(each.gv for each in slip.target.registry.releases if each.mg <= release.mg)]
    columns = ["path", "path_bytes", "outcome", "oldest_gv", "kind"]
    for path, path_bytes, outcome, oldest_gv, kind in rows_of(rows, columns):
        if oldest_gv in opened or outcome == Outcome.REFUSED:
            continue
        known_since = slip.known_since(os.fsdecode(raw_path(path, path_bytes)))
        refusal = {
            "outcome": Outcome.REFUSED,
            "reason": Reason.NEWER_GENERATION,
            "message": f"refused: it needs game version {oldest_gv}, and the target is now {release.gv}",
            "saved_by": oldest_gv,
            "for_author": too_new(Kind(kind), None, slip.target, oldest_gv),
            "problem_since": known_since or slip.at,
            "is_new": known_since is None,
            "needs_a_person": known_since is None,
        }
        yield path, refusal


def _under_lower_ceilings(rows: pa.Table, target: Target) -> pa.Table:
    """Rows of `outcomes`, judged by the ceilings of a lower target."""
    rows = rows.cast(SCHEMAS["outcomes"])
    ceiling = pa.array(target.ceilings.values(), pa.int32()).take(
        pc.index_in(rows["domain"], pa.array(target.ceilings))
    )
    is_declared = pc.equal(rows["basis"], Basis.DECLARED)
    ceiling = pc.if_else(is_declared, pa.scalar(target.required, pa.int32()), ceiling)
    generation = rows["generation"]
    is_refused = pc.greater(generation, ceiling.fill_null(-1)).fill_null(False)
    is_done = pc.and_(pc.equal(rows["domain_outcome"], Outcome.PENDING), pc.equal(generation, ceiling))
    outcome = pc.if_else(is_done.fill_null(False), Outcome.CURRENT, rows["domain_outcome"])
    values = {
        "from_generation": pc.if_else(is_refused, generation, rows["from_generation"]),
        "to_generation": pc.if_else(is_refused, ceiling, pc.min_element_wise(rows["to_generation"], ceiling)),
        "domain_outcome": pc.if_else(is_refused, Outcome.REFUSED, outcome),
    }
    for name, value in values.items():
        rows = with_column(rows, name, value)
    return rows


def _with_values(rows: pa.Table, by_path: Mapping[str, Mapping[str, object]]) -> pa.Table:
    """Rows of `packages`, with these values in place of their own."""
    paths = rows["path"].to_pylist() if by_path else []
    amended = {index: by_path[path] for index, path in enumerate(paths) if path in by_path}
    for name in set(chain.from_iterable(amended.values())):
        values = {index: columns[name] for index, columns in amended.items() if name in columns}
        # The new values are appended, and then picked in place of the old. That works for lists too.
        picks = list(range(len(rows)))
        for position, index in enumerate(values, len(rows)):
            picks[index] = position
        column = pa.chunked_array([*rows[name].chunks, pa.array(values.values(), rows[name].type)])
        rows = with_column(rows, name, column.take(picks))
    return rows
