"""What `status` and `report` print. The caller makes other people's text safe to print."""

import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from levelshift.cli.problem_text import needing_a_person, open_problems, troubles_of
from levelshift.cli.summary_text import command_line, count_lines, is_plain_preflight, unopenable_lines
from levelshift.cli.tables import count_of, counts_line, paragraphs, table
from levelshift.report.reading.groups import ProblemGroup, open_examples
from levelshift.report.reading.overview import Overview
from levelshift.report.reading.past import (
    ending_of,
    name_of_run,
    other_run_sentence,
    unpublished_sentence,
)
from levelshift.results import WRITTEN, Basis, Outcome
from levelshift.run.status import CatalogueStatus
from levelshift.spelling import printable
from levelshift.summary import DomainCount, RunStatus, Standing, Summary

_SHOWN_RUNS = 3
_UNITS = (("day", 86_400), ("hour", 3600), ("minute", 60))
_WIDTH = 110
_LOSS_LINES = 10
_DOMAIN_LINES = 32
_FEW_DOMAIN_LINES = 8


def status_lines(status: CatalogueStatus) -> Iterator[str]:
    return paragraphs(_heading(status), _how_it_stands(status), _half_done(status), _undoable(status))


def _heading(status: CatalogueStatus) -> Iterator[str]:
    subject = f"{status.catalogue}, a tree of {status.source}," if status.source else status.catalogue
    if status.target:
        yield f"{subject} is at game version {status.target.gv}."
    elif status.trees:
        yield f"{subject} is the source of {count_of(len(status.trees), 'tree')}."
    else:
        yield f"{subject} has no target yet. A finished upgrade of all of it sets one."
    if run := status.last_run:
        age = _age(status.last_run_age_seconds or 0)
        yield f"Last run: {name_of_run(run)}, {age}, {ending_of(run)} (run {run.run_id})"
    elif not status.trees:
        yield "No report of a run on it was found."
        yield "  If no run has written to it, it does not remember its reports. Give --config or --reports."
    yield from map(unpublished_sentence, status.unfinished)


def _how_it_stands(status: CatalogueStatus) -> Iterator[str]:
    if status.standing:
        yield from open_problems(status.standing, status.full_run, status.problems)
    elif status.last_run:
        yield "No run has seen all of it at this target, so its problems are not known."
        yield "  The next upgrade or preflight will tell."
    if summary := status.full_run:
        if summary.error:
            yield f"Its last full run did not do all its work: {summary.error}"
        yield from troubles_of(summary)
        yield from unopenable_lines(summary)
    for path, standing in status.trees.items():
        yield f"Its tree {path}: {standing.open:,} open, {standing.new:,} new"
    if status.standing and status.last_run:
        yield f"Details: {command_line(['report', status.catalogue, '--reports', *status.reports])}"
    if status.other_runs:
        yield "These runs did not exit 0; 'levelshift report' with --run ID shows one:"
    for run in status.other_runs[:_SHOWN_RUNS]:
        yield f"  {other_run_sentence(run, status.catalogue)}"
    if len(status.other_runs) > _SHOWN_RUNS:
        yield f"  and {len(status.other_runs) - _SHOWN_RUNS:,} more, in the runs table"


def _half_done(status: CatalogueStatus) -> Iterator[str]:
    release = status.half_done
    if release is None:
        return
    upgraded = "" if release.packages is None else f", with {count_of(release.packages, 'package')} upgraded"
    yield f"The release of {release.gv} is half done{upgraded}."
    yield f"  To finish it, upgrade with --to {release.gv}, and without --limit or --only."
    if not status.source:
        choice = ["--to", status.target.gv] if status.target else ["--since", release.since]
        yield f"  To go back: {command_line(['rollback', status.catalogue, *choice])}"


def _undoable(status: CatalogueStatus) -> Iterator[str]:
    # A tree is never rolled back, and neither is a source that only trees are built from.
    if status.source or status.undoable is None or (status.trees and not status.undoable):
        return
    if not status.undoable:
        yield "No run can be undone."
        return
    yield f"{count_of(len(status.undoable), 'run')} can be undone:"
    for run in reversed(status.undoable[-_SHOWN_RUNS:]):
        raised = ", which raised the target" if run.raised_target else ""
        yield f"  {run.run_id}: {count_of(run.standing, 'package')} to {run.target}{raised}"
    if len(status.undoable) > _SHOWN_RUNS:
        yield f"  and {len(status.undoable) - _SHOWN_RUNS:,} more, which 'levelshift history' lists"
    # While a release is half done, `_half_done` says how to go back, and a second command would mislead.
    target = status.target
    can_go_back = target and target.run_id in [run.run_id for run in status.undoable]
    if status.earlier_target and can_go_back and not status.half_done:
        yield f"To go back: {command_line(['rollback', status.catalogue, '--to', status.earlier_target.gv])}"


def _age(seconds: float) -> str:
    for unit, length in _UNITS:
        if seconds >= 2 * length:
            return f"{count_of(int(seconds // length), unit)} ago"
    return "just now"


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
