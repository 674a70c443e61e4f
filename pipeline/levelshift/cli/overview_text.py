"""What `report` prints. The caller makes other people's text safe to print."""

import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from levelshift.cli.problem_text import needing_a_person, open_problems, troubles_of
from levelshift.cli.summary_text import count_lines, is_plain_preflight
from levelshift.cli.tables import count_of, counts_line, paragraphs, table
from levelshift.report.reading.overview import Overview
from levelshift.report.reading.problems import ProblemGroup, open_examples
from levelshift.report.reading.sentences import other_run_sentence, unpublished_sentence
from levelshift.results import WRITTEN, Basis, Outcome, printable
from levelshift.summary import DomainCount, RunStatus, Standing, Summary

_WIDTH = 110
_LOSS_LINES = 10
_DOMAIN_LINES = 32
_FEW_DOMAIN_LINES = 8


def overview_lines(overview: Overview) -> Iterator[str]:
    """The report, with what may need a person first and the figures after it."""
    unpublished = [*map(unpublished_sentence, overview.unpublished), *_warnings(overview.warnings)]
    summary = overview.summary
    if summary is None:
        return iter(unpublished)
    return paragraphs(
        unpublished,
        *(
            _of_catalogue(overview, overview.standing, summary)
            if overview.standing
            else _of_run(overview, summary)
        ),
        _notes(overview),
        _written(overview, (overview.standing or summary).counts),
        _losses(overview),
        _domain_table(overview.domains),
    )


def _of_catalogue(overview: Overview, standing: Standing, summary: Summary) -> list[Iterable[str]]:
    last = (
        f"Last full run: {summary.mode}, {overview.started_at:%Y-%m-%d %H:%M} UTC, exit {summary.exit_code}"
    )
    return [
        [
            f"How {summary.catalogue} stands",
            *open_problems(standing, summary, open_examples(overview.problems)),
        ],
        _groups("By reason", overview.problems),
        [f"{last} (run {summary.run_id})", *_errors(summary), *troubles_of(summary), *_partitions(summary)],
        _later_runs(overview, summary),
    ]


def _of_run(overview: Overview, summary: Summary) -> list[Iterable[str]]:
    urgent = [group for group in overview.problems if group.needs_a_person]
    partitions = () if is_plain_preflight(summary) else _partitions(summary)
    return [
        _attention(urgent, summary),
        _groups("By reason", urgent),
        [*count_lines(summary), *partitions, f"  Run {summary.run_id}, in {summary.reports}"],
        [summary.verdict] if summary.verdict else [],
        _groups("Needing no person", [group for group in overview.problems if not group.needs_a_person]),
    ]


def _partitions(summary: Summary) -> Iterator[str]:
    if summary.partitions:
        yield f"  {counts_line(summary.packages, summary.partitions, ', by metadata')}"


def _errors(summary: Summary) -> Iterator[str]:
    if summary.error:
        yield f"Error: {summary.error}"
    yield from _warnings(summary.warnings)


def _warnings(warnings: Sequence[str]) -> list[str]:
    return [f"Warning: {warning}" for warning in warnings]


def _attention(groups: Sequence[ProblemGroup], summary: Summary) -> Iterator[str]:
    yield from _errors(summary)
    problems = [problem for group in groups for problem in group.examples]
    yield from needing_a_person(summary, problems, sum(group.packages for group in groups))
    if summary.status is RunStatus.FINISHED and not (groups or summary.needs_a_look):
        yield "No package needs a person."


def _groups(title: str, groups: Sequence[ProblemGroup]) -> Iterator[str]:
    rows = []
    for group in groups:
        paths = ", ".join(problem.path for problem in group.examples[:3])
        rows.append((group.reason, group.outcome, group.age, group.packages, paths))
    if rows:
        yield from table((title, "outcome", "age", "packages", "such as"), rows)


def _later_runs(overview: Overview, summary: Summary) -> Iterator[str]:
    if overview.later:
        yield "Later runs; --run ID shows one:"
    for run in overview.later:
        yield f"  {other_run_sentence(run, summary.catalogue)}"
    if overview.more_later:
        yield f"  and {overview.more_later:,} more, in the runs table"


def _notes(overview: Overview) -> Iterator[str]:
    rows = [(group.note, group.packages, ", ".join(group.examples)) for group in overview.notes]
    if rows:
        yield from table(("Note", "packages", "such as"), rows)


def _written(overview: Overview, counts: Mapping[Outcome, int]) -> Iterator[str]:
    if not overview.written:
        return
    listing = printable(", ".join(overview.written))
    more = sum(counts.get(outcome, 0) for outcome in WRITTEN) - len(overview.written)
    if more:
        listing += f", and {more:,} more"
    yield from textwrap.wrap(f"Written: {listing}", _WIDTH, subsequent_indent="  ", break_on_hyphens=False)


def _losses(overview: Overview) -> Iterator[str]:
    rows = [(g.domain, g.kind, g.location, g.losses, g.packages) for g in overview.losses[:_LOSS_LINES]]
    if rows:
        yield from table(("Losses in", "kind", "location", "losses", "packages"), rows)


def _domain_table(counts: Sequence[DomainCount]) -> Iterator[str]:
    """One line per domain and generation. The domains in which nothing happened share a line."""
    if not counts:
        return
    lines: defaultdict[tuple[str, int | None, int | None], dict[Outcome, int]] = defaultdict(dict)
    for count in counts:
        name = count.domain + (" (claimed)" if count.basis is Basis.DECLARED else "")
        # What was read and what is remembered share a line.
        line = lines[name, count.from_generation, count.to_generation]
        line[count.outcome] = line.get(count.outcome, 0) + count.packages
    busy = {key[0] for key, outcomes in lines.items() if set(outcomes) != {Outcome.CURRENT}}
    quiet = {key[0] for key in lines} - busy - {"LevelMeta", "Level", "Level (claimed)"}
    quiet = quiet if len(lines) > _FEW_DOMAIN_LINES else set()
    shown = {key: outcomes for key, outcomes in lines.items() if key[0] not in quiet}
    columns = [outcome for outcome in Outcome if any(outcome in outcomes for outcomes in shown.values())]
    rows = [(*key, *(outcomes.get(column, "") for column in columns)) for key, outcomes in shown.items()]
    yield from table(("Packages by domain", "from", "to", *columns), rows[:_DOMAIN_LINES])
    if len(rows) > _DOMAIN_LINES:
        yield f"  and {len(rows) - _DOMAIN_LINES:,} more lines, in the outcomes table"
    if quiet:
        yield f"  {count_of(len(quiet), 'other domain')}: all current"
