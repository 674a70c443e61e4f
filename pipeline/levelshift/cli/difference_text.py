"""Differences, as `diff` and `inspect` print them. The caller makes other people's text safe to print."""

from collections.abc import Iterator, Sequence

from levelshift.cli.tables import count_of
from levelshift.engine import Difference
from levelshift.single.comparison import Comparison, DocumentDifferences

_MOST_DOCUMENTS = 20


def comparison_lines(comparison: Comparison) -> Iterator[str]:
    """All that `diff` prints."""
    migrated = f", once migrated to {comparison.target}" if comparison.target else ""
    compared = count_of(comparison.compared, "document")
    if comparison.is_same:
        yield f"No difference in {compared}{migrated}."
        return
    yield from difference_lines(comparison.documents, "raise --limit to see them")
    yield f"Differences in {len(comparison.documents):,} of {compared}{migrated}."


def difference_lines(documents: Sequence[DocumentDifferences], advice: str) -> Iterator[str]:
    """Each document with its differences. `advice` says how to see those that are left out."""
    for document in documents[:_MOST_DOCUMENTS]:
        yield _heading(document)
        for difference in document.differences:
            yield f"  {_line(difference)}"
        if document.has_more:
            yield f"  and more; {advice}"
    if len(documents) > _MOST_DOCUMENTS:
        yield f"and {count_of(len(documents) - _MOST_DOCUMENTS, 'more document')}; see --json"


def _heading(document: DocumentDifferences) -> str:
    if document.new is None:
        return f"{document.old}: only in the first"
    if document.old is None:
        return f"{document.new}: only in the second"
    if document.old == document.new:
        return document.old
    return f"{document.old} -> {document.new}"


def _line(difference: Difference) -> str:
    if difference.old is None:
        return f"+ {difference.location}: {difference.new}"
    if difference.new is None:
        return f"- {difference.location}: {difference.old}"
    return f"~ {difference.location}: {difference.old} -> {difference.new}"
