"""What `status` prints. The caller makes other people's text safe to print."""

from collections.abc import Iterator

from levelshift.cli.problem_text import open_problems, troubles_of
from levelshift.cli.summary_text import command_line, unopenable_lines
from levelshift.cli.tables import count_of, paragraphs
from levelshift.report.reading.sentences import (
    ending_of,
    name_of_run,
    other_run_sentence,
    unpublished_sentence,
)
from levelshift.run.status import CatalogueStatus

_SHOWN_RUNS = 3
_UNITS = (("day", 86_400), ("hour", 3600), ("minute", 60))


def status_lines(status: CatalogueStatus) -> Iterator[str]:
    return paragraphs(_heading(status), _attention(status), _release(status), _undoable(status))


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


def _attention(status: CatalogueStatus) -> Iterator[str]:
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


def _release(status: CatalogueStatus) -> Iterator[str]:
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
    # While a release is half done, `_release` says how to go back, and a second command would mislead.
    target = status.target
    can_go_back = target and target.run_id in [run.run_id for run in status.undoable]
    if status.earlier_target and can_go_back and not status.half_done:
        yield f"To go back: {command_line(['rollback', status.catalogue, '--to', status.earlier_target.gv])}"


def _age(seconds: float) -> str:
    for unit, length in _UNITS:
        if seconds >= 2 * length:
            return f"{count_of(int(seconds // length), unit)} ago"
    return "just now"
