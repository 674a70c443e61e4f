"""What `report` prints. The caller makes other people's text safe to print."""

import textwrap
from collections.abc import Iterator, Sequence
from itertools import takewhile

from msgspec.structs import replace

from levelshift.cli.tables import count_of, table
from levelshift.cli.text import SHOWN, problem_lines, summary_lines
from levelshift.report.reading.overview import Overview
from levelshift.report.reading.problems import ProblemGroup
from levelshift.report.reading.sentences import other_run_sentence, unpublished_sentence
from levelshift.results import WRITTEN, Outcome, printable
from levelshift.summary import Summary

_WIDTH = 110


def overview_lines(overview: Overview) -> Iterator[str]:
    """What may need a person comes first, and the figures after it."""
    sections = [[*map(unpublished_sentence, overview.unpublished), *_warnings(overview.warnings)]]
    if overview.summary:
        sections += map(list, _run_sections(overview, overview.summary))
    for number, section in enumerate(filter(None, sections)):
        if number:
            yield ""
        yield from section


def _run_sections(overview: Overview, summary: Summary) -> list[Iterator[str]]:
    # The summary's own lines about problems would repeat the groups.
    figures = summary_lines(replace(summary, needs_a_person=0, tolerated=0))
    heading = list(takewhile(bool, figures))
    if summary.error:
        heading.append(f"Error: {summary.error}")
    heading += _warnings(summary.warnings)
    return [
        iter(heading),
        _needing_a_person([group for group in overview.problems if group.needs_a_person], summary.gone),
        _other_runs(overview, summary),
        _difference(overview, summary),
        _groups("Needing no person", [group for group in overview.problems if not group.needs_a_person]),
        _notes(overview),
        _written(overview, summary),
        _losses(overview),
        figures,
    ]


def _warnings(warnings: Sequence[str]) -> list[str]:
    return [f"Warning: {warning}" for warning in warnings]


def _needing_a_person(groups: Sequence[ProblemGroup], gone: int) -> Iterator[str]:
    total = sum(group.packages for group in groups)
    if not total:
        yield f"Needing a person: {count_of(gone, 'package')} gone" if gone else "No package needs a person."
        return
    yield f"Needing a person: {count_of(total, 'package')}"
    yield from problem_lines([problem for group in groups for problem in group.examples], total)
    yield ""
    yield from _groups("By reason", groups)


def _groups(title: str, groups: Sequence[ProblemGroup]) -> Iterator[str]:
    rows = []
    for group in groups:
        paths = ", ".join(problem.path for problem in group.examples[:3])
        rows.append((group.reason, group.outcome, group.age, group.packages, paths))
    if rows:
        yield from table((title, "outcome", "age", "packages", "such as"), rows)


def _other_runs(overview: Overview, summary: Summary) -> Iterator[str]:
    if overview.later:
        yield "Later runs; --run ID shows one:"
    for run in overview.later:
        yield f"  {other_run_sentence(run, summary.catalogue)}"
    if overview.more_later:
        yield f"  and {overview.more_later:,} more, in the runs table"
    if overview.earlier:
        yield "Earlier runs; --run ID shows one:"
    for run in overview.earlier:
        yield f"  {other_run_sentence(run, summary.catalogue)}"


def _difference(overview: Overview, summary: Summary) -> Iterator[str]:
    difference = overview.difference
    if difference is None:
        yield "There is no earlier run like this one to compare with."
        return
    yield f"Against the last run like it, {difference.previous.run_id}:"
    new = sum(group.packages for group in difference.new_problems)
    yield f"  {count_of(difference.solved, 'problem')} solved, {new:,} new"
    removed = f", {difference.removed:,} removed" if difference.removed is not None else ""
    yield f"  {count_of(difference.added, 'package')} added{removed}"
    counts = [(o, difference.previous.counts.get(o, 0), summary.counts.get(o, 0)) for o in Outcome]
    changed = [(outcome, then, now) for outcome, then, now in counts if then != now]
    if changed and difference.removed is not None:
        yield from table(("Outcome", "then", "now"), changed)


def _notes(overview: Overview) -> Iterator[str]:
    rows = [(group.note, group.packages, ", ".join(group.examples)) for group in overview.notes]
    if rows:
        yield from table(("Note", "packages", "such as"), rows)


def _written(overview: Overview, summary: Summary) -> Iterator[str]:
    if not overview.written:
        return
    listing = printable(", ".join(overview.written))
    more = sum(summary.counts.get(outcome, 0) for outcome in WRITTEN) - len(overview.written)
    if more:
        listing += f", and {more:,} more"
    yield from textwrap.wrap(f"Written: {listing}", _WIDTH, subsequent_indent="  ", break_on_hyphens=False)


def _losses(overview: Overview) -> Iterator[str]:
    rows = [(g.domain, g.kind, g.location, g.losses, g.packages) for g in overview.losses[: 2 * SHOWN]]
    if rows:
        yield from table(("Losses in", "kind", "location", "losses", "packages"), rows)
