"""Laying out tables, paragraphs, sizes and counts for a terminal."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

from levelshift.spelling import printable

_Name = TypeVar("_Name", bound=str)


def table(header: Sequence[str] | None, rows: Sequence[Sequence[object]]) -> Iterator[str]:
    """The lines of a table, with numbers to the right and text to the left."""
    numeric = [any(isinstance(cell, int) for cell in column) for column in zip(*rows, strict=True)]
    cells = [[_cell(cell) for cell in row] for row in [*filter(None, [header]), *rows]]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = zip(row, widths, numeric, strict=False)
        yield "  " + "  ".join(
            text.rjust(width) if right else text.ljust(width) for text, width, right in padded
        )


def size(count: float) -> str:
    for unit in ("bytes", "kB", "MB"):
        if count < 1000:
            return f"{count:.{0 if unit == 'bytes' else 1}f} {unit}"
        count /= 1000
    return f"{count:.1f} GB"


def _cell(value: object) -> str:
    if value is None:
        return "-"
    return f"{value:,}" if isinstance(value, int) else printable(str(value))


def count_of(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def counts_line(packages: int, counts: Mapping[_Name, int], by: str = "") -> str:
    """Such as "3 packages: 1 current, 2 migrated"."""
    listed = ", ".join(f"{count:,} {name}" for name, count in counts.items())
    return count_of(packages, "package") + (f"{by}: {listed}" if listed else "")


def paragraphs(*sections: Iterable[str]) -> Iterator[str]:
    """The sections that have any lines, with an empty line between them."""
    for number, lines in enumerate(filter(None, map(list, sections))):
        if number:
            yield ""
        yield from lines
