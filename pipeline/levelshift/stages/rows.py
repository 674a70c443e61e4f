"""The rows of `outcomes` for one document, as preflight and migrate both give them."""

from collections import Counter
from functools import lru_cache

from msgspec.structs import replace

from levelshift.catalogue.layout import Document, LevelDocuments
from levelshift.encoding import BLOB
from levelshift.encoding.blob.format import has_checksum
from levelshift.engine import Census, Target
from levelshift.problems import PackageError
from levelshift.reasons import explain
from levelshift.results import Basis, DomainRow, Outcome

_MOST_ROWS = 200
"""A collection can hold thousands of files, each stamped with a generation of its own."""


def root_row(document: Document, generation: int | None, outcome: Outcome, target: Target) -> DomainRow:
    """The row of a document's outermost envelope."""
    ceiling = target.ceilings.get(document.domain)
    return DomainRow(document.domain, document.codec.name, generation, ceiling, 1, outcome)


def problem_row(
    document: Document, generation: int | None, problem: PackageError, target: Target
) -> DomainRow:
    """The same, where it has a problem."""
    outcome, _ = explain(problem)
    return root_row(document, generation, outcome, target)


def declared_row(level: LevelDocuments, claim: int, target: Target) -> DomainRow:
    """The row of a level that is not opened: its claim stands in for its generation."""
    if claim > target.required:
        outcome = Outcome.REFUSED
    elif level.protected:
        outcome = Outcome.LOCKED
    elif claim < target.required:
        outcome = Outcome.PENDING
    else:
        outcome = Outcome.CURRENT
    encoding = level.level.codec.name if level.level else None
    return DomainRow("Level", encoding, claim, target.required, 1, outcome, Basis.DECLARED)


def census_rows(document: Document, census: Census, target: Target) -> tuple[DomainRow, ...]:
    """One row for each domain and generation in a document."""
    if census.problem and not census.counts:
        return (problem_row(document, None, census.problem, target),)
    encoding = document.codec.name
    return tuple(
        DomainRow(
            kind.domain, encoding, kind.generation, target.ceilings.get(kind.domain), count, kind.outcome
        )
        for kind, count in census.counts.items()
    )


def noting_checksum(rows: tuple[DomainRow, ...], document: Document, data: bytes) -> tuple[DomainRow, ...]:
    """The rows that were read from a document, marked if it is a blob that has a checksum."""
    if document.codec is not BLOB or not has_checksum(data):
        return rows
    return _with_checksum(rows)


@lru_cache(maxsize=256)  # nearly all packages have one of a few sets of rows
def merged(rows: tuple[DomainRow, ...]) -> tuple[DomainRow, ...]:
    """One row for the envelopes that several documents have in common."""
    counts: Counter[DomainRow] = Counter()
    for row in rows:
        key = replace(row, envelopes=0)
        if len(counts) >= _MOST_ROWS and key not in counts and row.domain_outcome is not Outcome.PENDING:
            key = replace(key, from_generation=None)
        counts[key] += row.envelopes
    return tuple(replace(row, envelopes=count) for row, count in counts.items())


@lru_cache(maxsize=256)  # shared rows are also sent to the driver only once for each batch
def _with_checksum(rows: tuple[DomainRow, ...]) -> tuple[DomainRow, ...]:
    return tuple(replace(row, has_checksum=row.basis is Basis.READ) for row in rows)
