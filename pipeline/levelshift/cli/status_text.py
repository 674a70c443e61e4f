"""What `status` prints. The caller makes other people's text safe to print."""

from collections.abc import Iterator

from levelshift.cli.problem_text import needing_a_person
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
    else:
        yield f"{subject} has no target yet. A finished upgrade of all of it sets one."
    if run := status.last_run:
        age = _age(status.last_run_age_seconds or 0)
        yield f"Last run: {name_of_run(run)}, {age}, {ending_of(run)} (run {run.run_id})"
    else:
        yield "No report of a run on this path was found."
        yield "  If it has had only preflights or dry runs, or only trees follow it, give --reports."
    yield from map(unpublished_sentence, status.unfinished)


def _attention(status: CatalogueStatus) -> Iterator[str]:
    if summary := status.full_run:
        if summary.error:
            yield f"It did not do all its work: {summary.error}"
        yield from needing_a_person(summary, summary.problems, summary.needs_a_person)
        if not (summary.needs_a_look or status.other_runs or status.warnings):
            yield "No package needs a person."
        if summary.tolerated:
            yield f"Tolerated: {count_of(summary.tolerated, 'package')} with a problem"
        yield from unopenable_lines(summary)
        details = ["report", status.catalogue, "--run", summary.run_id]
        is_last = status.last_run and status.last_run.run_id == summary.run_id
        yield f"{'Details' if is_last else 'Details, as of an earlier run'}: {command_line(details)}"
    elif status.last_run:
        yield "No run has seen all of it at this target, so it is not known what needs a person."
        yield "  The next upgrade or preflight will tell."
    if status.other_runs:
        yield "These runs did not exit 0; 'levelshift report' with --run ID shows one:"
    for run in status.other_runs:
        yield f"  {other_run_sentence(run, status.catalogue)}"


def _release(status: CatalogueStatus) -> Iterator[str]:
    release = status.half_done
    if release is None:
        return
    upgraded = "" if release.packages is None else f", with {count_of(release.packages, 'package')} upgraded"
    yield f"The release of {release.gv} is half done{upgraded}."
    yield f"  To finish it, upgrade with --to {release.gv}, and without --limit or --only."
    if not status.source:
        yield f"  To go back: {_rollback(status, release.since)}"


def _undoable(status: CatalogueStatus) -> Iterator[str]:
    if status.source or status.undoable is None:  # a tree replaces no original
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
    # While a release is half done, the way back is that release's, and a second one would mislead.
    target = status.target
    can_go_back = target and target.run_id in [run.run_id for run in status.undoable]
    if target and target.since and status.earlier_target and can_go_back and not status.half_done:
        yield f"To go back to {status.earlier_target.gv}: {_rollback(status, target.since)}"


def _rollback(status: CatalogueStatus, since: str) -> str:
    reports = ["--reports", status.full_run.reports] if status.full_run else []
    return command_line(["rollback", status.catalogue, "--since", since, *reports])


def _age(seconds: float) -> str:
    for unit, length in _UNITS:
        if seconds >= 2 * length:
            return f"{count_of(int(seconds // length), unit)} ago"
    return "just now"
