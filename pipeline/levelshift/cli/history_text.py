"""What `history`, `prune` and `init` print. The caller makes other people's text safe to print."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from levelshift.cli.tables import count_of, size, table

if TYPE_CHECKING:
    from levelshift.run.prune import PruneResult
    from levelshift.site.writing import Installation
    from levelshift.state.runs import UndoableRun
    from levelshift.state.target import TargetMove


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
        yield f"Kept run {run_id}: it was interrupted, its release is half done, or an earlier run is kept."


def installation_lines(done: "Installation") -> Iterator[str]:
    site = done.site
    yield f"Wrote {count_of(len(done.written), 'file')} to {site.folder}."
    for name in done.edited:
        offered = f"; today's version is in {name}.new" if f"{name}.new" in done.offered else ""
        yield f"  Kept {name}, which you have edited{offered}"
    yield f"The jobs run as {site.user}, and report to {site.reports}."
    yield f"They upgrade {site.catalogue} {f'into trees in {site.trees}' if site.trees else 'in place'}."
