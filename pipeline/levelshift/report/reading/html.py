"""One self-contained page: no script, no network, and a size that does not grow with the catalogue."""

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import jinja2
from msgspec import Struct
from msgspec.structs import replace

from levelshift.report.reading.overview import Overview, TrendPoint
from levelshift.report.reading.past import other_run_sentence, unpublished_sentence
from levelshift.results import Basis, Outcome
from levelshift.spelling import printable
from levelshift.summary import DomainCount

_GENERATION_COLUMNS = 10
_DOMAIN_ROWS = 60
_GAME_VERSION_ROWS = 8


class Cell(Struct, frozen=True):
    """The envelopes of one domain at one generation."""

    envelopes: int
    standing: str
    """old, current, newer or unknown, against the ceiling."""
    heat: float


class HeatRow(Struct, frozen=True):
    """One domain, as read or as claimed."""

    domain: str
    declared: bool
    ceiling: int | None
    cells: list[Cell | None]


class GameVersionRow(Struct, frozen=True):
    """How many packages some neighbouring releases can open, in each run of the trend."""

    first: str
    last: str
    counts: list[int | None]
    """None where the run did not know the release."""


def write_page(overview: Overview, path: str) -> None:
    """Write the overview as an HTML file."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("levelshift.report.reading", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "n": "{:,}".format,
        "text": lambda text: printable(text or ""),
        "unpublished_sentence": unpublished_sentence,
        "other_run_sentence": other_run_sentence,
    }
    columns, rows = _heat_map(overview.domains)
    page = templates.get_template("page.html.jinja").render(
        o=overview,
        s=overview.summary,
        outcomes=list(Outcome),
        columns=columns,
        heat_rows=rows[:_DOMAIN_ROWS],
        more_domains=len(rows[_DOMAIN_ROWS:]),
        tallest=max((sum(night.counts.values()) for night in overview.trend), default=0) or 1,
        game_versions=_game_versions(overview.trend),
    )
    Path(path).write_text(page, encoding="utf-8")


def _game_versions(trend: Sequence[TrendPoint]) -> list[GameVersionRow]:
    """The newest releases that the latest run knows. Neighbours that always agree share a row."""
    rows: list[GameVersionRow] = []
    for gv in trend[-1].opened_by if trend else ():
        counts = [night.opened_by.get(gv) for night in trend]
        if rows and rows[-1].counts == counts:
            rows[-1] = replace(rows[-1], last=gv)
        else:
            rows.append(GameVersionRow(gv, gv, counts))
    return rows[-_GAME_VERSION_ROWS:]


def _heat_map(domains: Sequence[DomainCount]) -> tuple[list[str], list[HeatRow]]:
    """The headings of the columns, and the rows."""
    # Generations come from other people's files, so the rare ones share a last column.
    common = Counter(count.from_generation for count in domains if count.from_generation is not None)
    shown = sorted(generation for generation, _ in common.most_common(_GENERATION_COLUMNS))
    columns = ["none" if generation == -1 else str(generation) for generation in shown]
    if any(count.from_generation not in shown for count in domains):
        columns.append("other")
    most = max(map(_weight, domains), default=1)
    rows: dict[tuple[str, bool], HeatRow] = {}
    for count in domains:
        key = (count.domain, count.basis is Basis.DECLARED)
        row = rows.setdefault(key, HeatRow(*key, count.to_generation, [None] * len(columns)))
        column = -1
        standing = "unknown"
        if count.from_generation is not None and count.from_generation in shown:
            column = shown.index(count.from_generation)
            standing = _against_ceiling(count.from_generation, count.to_generation)
        total = _weight(count)
        if earlier := row.cells[column]:
            total += earlier.envelopes
        row.cells[column] = Cell(total, standing, min(math.log1p(total) / math.log1p(most), 1.0))
    return columns, list(rows.values())


def _weight(count: DomainCount) -> int:
    """A level that was not opened has no envelopes to count, so it counts as one."""
    return count.envelopes or count.packages


def _against_ceiling(generation: int, ceiling: int | None) -> str:
    if ceiling is None or generation > ceiling:
        return "newer"
    if generation < ceiling:
        return "old"
    return "current"
