"""What a run, `history` and `prune` print. The caller makes other people's text safe to print."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from levelshift.cli.tables import count_of, size, table
from levelshift.results import Basis, Outcome
from levelshift.summary import DomainCount, Mode, ProblemPackage, Summary

if TYPE_CHECKING:
    from levelshift.run.prune import PruneResult
    from levelshift.state.target import TargetMove
    from levelshift.state.undo import UndoableRun

SHOWN = 5
_DOMAIN_LINES = 16


def summary_lines(summary: Summary) -> Iterator[str]:
    target = f" to {summary.target}" if summary.target else ""
    took = f" in {summary.seconds:.1f} s" if summary.exit_code is not None else ""
    mode = summary.mode.replace("_", " ").capitalize()
    if summary.mode is Mode.ROLLBACK and summary.dry_run:
        mode = "Dry run of a rollback"
    subject = f"{summary.source} into {summary.catalogue}" if summary.source else summary.catalogue
    yield f"{mode} of {subject}{target}"
    yield f"{count_of(summary.packages, 'package')}, {summary.status}{took}"
    if summary.packages:
        yield ""
        yield from table(None, [(outcome, count) for outcome, count in summary.counts.items()])
        if summary.mode is Mode.PREFLIGHT:
            yield "  by metadata: " + ", ".join(f"{n:,} {name}" for name, n in summary.partitions.items())
        yield ""
        yield from _domain_table(summary.domains)
    if summary.needs_a_person:
        yield ""
        yield f"Needing a person: {count_of(summary.needs_a_person, 'package')}"
        yield from problem_lines(summary.problems, summary.needs_a_person)
    yield ""
    yield from _consequences(summary)
    if summary.reports:
        yield f"Report: {summary.reports}, run {summary.run_id}"


def target_line(target: "TargetMove | None") -> str:
    if target is None:
        return "The catalogue has no target yet. A finished upgrade of all of it sets one."
    return f"The catalogue's target is {target.release}, since run {target.run_id}."


def history_lines(runs: Sequence["UndoableRun"]) -> Iterator[str]:
    if not runs:
        yield "No run can be undone."
        return
    rows = [
        (
            r.run_id,
            f"{r.started_at:%Y-%m-%d %H:%M}",
            f"{r.target} (raised)" if r.raised_target else r.target,
            r.status,
            r.packages,
            r.restored,
            r.standing,
            size(r.bytes),
        )
        for r in runs
    ]
    header = ("Run", "started (UTC)", "target", "status", "packages", "restored", "not restored", "undo data")
    yield from table(header, rows)
    yield ""
    yield "These count what upgrades and rollbacks did. Other programs may have replaced packages since."
    yield "To see which are still upgraded: levelshift rollback CATALOGUE --since RUN --dry-run"


def pruned_lines(pruned: "PruneResult") -> Iterator[str]:
    verb = "Would delete" if pruned.dry_run else "Deleted"
    undo, reports = count_of(len(pruned.undo), "run"), count_of(len(pruned.reports), "report")
    yield f"{verb} {reports} and the undo data of {undo}: {size(pruned.bytes)}"
    for run_id in pruned.kept:
        yield f"Kept run {run_id}, which was interrupted; the next upgrade or rollback recovers it."


def _domain_table(counts: Sequence[DomainCount]) -> Iterator[str]:
    """One line per domain and generation. The domains in which nothing happened share a line."""
    lines: defaultdict[tuple[str, int | None, int | None], dict[Outcome, int]] = defaultdict(dict)
    for count in counts:
        name = count.domain + (" (claimed)" if count.basis is Basis.DECLARED else "")
        # What was read and what is remembered share a line.
        line = lines[name, count.from_generation, count.to_generation]
        line[count.outcome] = line.get(count.outcome, 0) + count.packages
    busy = {key[0] for key, outcomes in lines.items() if set(outcomes) != {Outcome.CURRENT}}
    quiet = {key[0] for key in lines} - busy - {"LevelMeta", "Level", "Level (claimed)"}
    quiet = quiet if len(lines) > _DOMAIN_LINES // 2 else set()
    shown = {key: outcomes for key, outcomes in lines.items() if key[0] not in quiet}
    columns = [outcome for outcome in Outcome if any(outcome in outcomes for outcomes in shown.values())]
    rows = [(*key, *(outcomes.get(column, "") for column in columns)) for key, outcomes in shown.items()]
    yield from table(("Packages by domain", "from", "to", *columns), rows[: 2 * _DOMAIN_LINES])
    if len(rows) > 2 * _DOMAIN_LINES:
        yield f"  and {len(rows) - 2 * _DOMAIN_LINES:,} more lines, in the outcomes table"
    if quiet:
        yield f"  {count_of(len(quiet), 'other domain')}: all current"


def problem_lines(problems: Sequence[ProblemPackage], total: int) -> Iterator[str]:
    for problem in problems[:SHOWN]:
        yield f"  {problem.outcome:8} {problem.path}" + (f" ({problem.reason})" if problem.reason else "")
        yield from [f"           {problem.message[:300]}"] if problem.message else ()
    if total > SHOWN:
        yield f"  and {total - SHOWN:,} more, in the packages table"


def _consequences(summary: Summary) -> Iterator[str]:
    written = summary.mode is Mode.UPGRADE and Outcome.MIGRATED in summary.counts
    if summary.passed_over:
        more = ", ..." if summary.passed_over > len(summary.passed_over_examples) else ""
        names = ", ".join(summary.passed_over_examples)
        yield f"Passed over, as no live packages: {summary.passed_over:,} ({names}{more})"
    if summary.tolerated:
        yield f"Tolerated: {count_of(summary.tolerated, 'package')}; 'levelshift report' groups them"
    if summary.losses:
        which = "Losses" if summary.mode is Mode.UPGRADE else "Losses that an upgrade would cause"
        yield f"{which}: {summary.losses:,}; 'levelshift report' groups them"
    if summary.locked_out:
        who = "Can no longer open the upgraded" if written else "Could no longer open the pending"
        yield f"{who} packages: " + ", ".join(f"gv {gv} ({n:,})" for gv, n in summary.locked_out.items())
    if summary.source and summary.files:
        yield "Files: " + ", ".join(f"{count:,} {action}" for action, count in summary.files.items())
    if summary.moved_target:
        yield f"The catalogue's target is now {summary.catalogue_target or 'unset'}."
    if (written or summary.moved_target) and summary.mode is Mode.UPGRADE and not summary.source:
        undo = ["rollback", summary.catalogue, "--run", summary.run_id, "--reports", summary.reports]
        yield f"To undo: levelshift {shlex.join(undo)}"
    if Outcome.RESTORED in summary.counts and summary.catalogue_target and not summary.moved_target:
        yield f"The catalogue's target stays {summary.catalogue_target}; a night upgrades whatever is older."
