"""The packages that need a person, with the cause and what to do, for runs, `report` and `status`."""

from collections.abc import Iterator, Sequence

from levelshift.catalogue.roots import STATE
from levelshift.cli.tables import count_of, counts_line
from levelshift.engine import load_registry
from levelshift.problems import Reason
from levelshift.results import Outcome
from levelshift.summary import Mode, ProblemPackage, Standing, Summary

FROM_A_NEWER_GAME = (Reason.NEWER_GENERATION, Reason.NEWER_DOMAIN)
_EXPLAINED = 3
"""How many problems are explained. Each takes three lines, and a summary should fit on a screen of 24."""
_NAMED = 6
_LONGEST_CAUSE = 300

_NEW_UPLOAD = "Ask its author for a new upload; 'levelshift check' words the request."
_NO_PACKAGE = "Remove it from the catalogue, or leave it out with --exclude."
_RUN_AGAIN = "Run the command again."
# docs/reference/reasons.md says more about each.
_ADVICE = {
    Reason.NEWER_GENERATION: "Leave it until that version is released, or ask for an older save.",
    Reason.NEWER_DOMAIN: "Leave it until that version is released, or --exclude it.",
    Reason.NEWER_CODEC: "Update levelshift.",
    Reason.ENCRYPTED: "Players can still open it. To upgrade it, ask for a plain copy.",
    Reason.BAD_JSON: _NEW_UPLOAD,
    Reason.BAD_BLOB: _NEW_UPLOAD,
    Reason.BAD_VALUE: _NEW_UPLOAD,
    Reason.NO_GENERATION: _NEW_UPLOAD,
    Reason.NO_SNAPSHOT: _NEW_UPLOAD,
    Reason.VALUE_BEFORE_GENERATION: _NEW_UPLOAD,
    Reason.OVER_LIMIT: "Ask its author for a smaller package.",
    Reason.BAD_ARCHIVE: _NEW_UPLOAD,
    Reason.UNSAFE_ENTRY: _NEW_UPLOAD,
    Reason.UNSUPPORTED_ARCHIVE: "Repack it as a plain zip, or ask its author to.",
    Reason.NOT_AN_ARCHIVE: _NO_PACKAGE,
    Reason.NO_PACKAGE: _NO_PACKAGE,
    Reason.SEVERAL_PACKAGES: "Split it into one archive for each, or ask its author to.",
    Reason.NO_LEVEL: "Restore its level, or remove the stray metadata.",
    Reason.AMBIGUOUS_NAME: "Remove one of the two files.",
    Reason.SYMBOLIC_LINK: "Put the real file or folder in its place, or --exclude it.",
    Reason.NOT_A_FILE: "Remove what is no ordinary file.",
    Reason.MODIFIED: _RUN_AGAIN,
    Reason.REMOVED: "If it should be there, put it back and run the command again.",
    Reason.LATER_RUN: "Roll that run back first, or use --since.",
    Reason.PERMISSION_DENIED: "Give this user access to it, and run the command again.",
    Reason.ATTRIBUTES_NOT_KEPT: "Run the command as the files' owner, or as root.",
    Reason.DISK_FULL: "Free some space, and run the command again.",
    Reason.IO_ERROR: "Check the disk or the share, and run the command again.",
    Reason.PARTLY_WRITTEN: _RUN_AGAIN,
    Reason.NESTED_CATALOGUE: "Run on that folder separately, and --exclude it here.",
    Reason.TOO_MANY_FILES: "Ask its author for a smaller package, or --exclude it.",
    Reason.NAME_CLASH: "Rename one of the two in the catalogue.",
    Reason.IN_THE_WAY: "Take what is in the way out of the tree, or --exclude it.",
    Reason.STEP_FAILED: "Send this message to whoever wrote that generation's steps.",
    Reason.VERIFY_FAILED: "Suspect a new step, then the hardware; otherwise report a bug.",
    Reason.OUT_OF_MEMORY: "Give the job more memory, or run it with fewer --workers.",
    Reason.WORKER_DIED: "Look for the out-of-memory killer in the system log.",
    Reason.TIMEOUT: "On slow storage raise --timeout; otherwise report a bug.",
    Reason.INTERNAL_ERROR: "Report this as a bug in levelshift.",
}


def needing_a_person(summary: Summary, problems: Sequence[ProblemPackage], total: int) -> Iterator[str]:
    """The first few of `total` packages of a run, under a heading. Nothing if there are none."""
    yield from troubles_of(summary)
    if total:
        yield f"{count_of(total, 'package')} {'needs' if total == 1 else 'need'} a person:"
        yield from _explained(summary, _varied(problems), total, is_standing=False)


def open_problems(
    standing: Standing, summary: Summary | None, problems: Sequence[ProblemPackage]
) -> Iterator[str]:
    """How a catalogue stands, with the first few of its open problems. `summary` is its last full run's."""
    yield counts_line(standing.packages, standing.counts)
    yield f"Problems: {standing.open:,} open, {standing.new:,} new"
    yield from _explained(summary, problems, standing.open, is_standing=True)


def troubles_of(summary: Summary) -> Iterator[str]:
    """What a person must look at in a run, besides its packages."""
    if summary.kept:
        moved = "would be moved" if summary.mode is Mode.DRY_RUN else "moved"
        folder = f"{summary.catalogue}/{STATE}/kept"
        yield f"{count_of(summary.kept, 'file')} of someone else's {moved} to {folder}."
        yield "  Put what is still wanted into the catalogue. Nothing ever removes it from there."
    if summary.held_back:
        yield f"Removals were held back: if they are intended, run again with --max-removals {summary.gone}."
    elif summary.gone:
        yield f"{count_of(summary.gone, 'package')} gone at once: make sure that this was intended."


def _explained(
    summary: Summary | None, problems: Sequence[ProblemPackage], total: int, *, is_standing: bool
) -> Iterator[str]:
    named = problems[:_NAMED]
    for problem in named[:_EXPLAINED]:
        reason = f" ({problem.reason})" if problem.reason else ""
        date = f", since {problem.problem_since:%Y-%m-%d}" if is_standing else ""
        yield f"  {problem.path}: {problem.outcome}{reason}{date}"
        yield f"    {_cause(problem, summary, is_standing=is_standing)[:_LONGEST_CAUSE]}"
        yield f"    {_advice(problem, summary)}"
    if total > _EXPLAINED:
        others = ", ".join(f"{problem.path} ({problem.outcome})" for problem in named[_EXPLAINED:])
        yield f"  and {total - _EXPLAINED:,} more{', such as' if total > len(named) else ':'} {others}"


def _varied(problems: Sequence[ProblemPackage]) -> list[ProblemPackage]:
    """The first package of each reason, and then the others."""
    first: dict[str | None, ProblemPackage] = {}
    for problem in problems:
        first.setdefault(problem.reason, problem)
    return list(dict.fromkeys([*first.values(), *problems]))


def _cause(problem: ProblemPackage, summary: Summary | None, *, is_standing: bool) -> str:
    """Why it was left alone. The report has the SDK's sentence for a refusal, which names no game version."""
    if problem.outcome is Outcome.PENDING:
        return "It is not upgraded yet."
    if problem.reason not in FROM_A_NEWER_GAME:
        return problem.message or ""
    saved = f"game version {problem.saved_by} or later"
    if not problem.saved_by:
        saved = f"a game version after {load_registry().release(None).gv}"
    if is_standing or summary is None:
        return f"Saved by {saved}, which is newer than the target."
    where = "the catalogue is at" if summary.catalogue_target == summary.target else "this run's target is"
    return f"Saved by {saved}, but {where} {summary.target_gv}."


def _advice(problem: ProblemPackage, summary: Summary | None) -> str:
    if problem.reason is None:
        return "Run the upgrade, and then this check again."
    if summary and summary.doubts_a_layout and problem.reason == Reason.BAD_BLOB:
        return "Leave it, and do not trouble its author: levelshift is probably at fault."
    if summary and summary.is_behind and problem.reason in FROM_A_NEWER_GAME:
        return "If an upgrade made it so, 'levelshift rollback --to' takes it back."
    if summary and summary.mode is Mode.ROLLBACK and problem.reason == Reason.MODIFIED:
        return "Ask its author for a version that the older game opens."
    return _ADVICE[Reason(problem.reason)]
