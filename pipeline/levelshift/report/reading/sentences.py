"""The sentences that the `report` command and its page share. The caller makes them safe to show."""

from levelshift.report.files import UnpublishedRun
from levelshift.report.reading.overview import OtherRun
from levelshift.summary import Mode, Status


def unpublished_sentence(run: UnpublishedRun) -> str:
    """A run that has no report."""
    info = run.info
    state = "is still running" if run.running else "was killed and has no report"
    started = f"{info.started_at:%Y-%m-%d %H:%M} UTC"
    return (
        f"{_name(info.mode).capitalize()} of {info.catalogue}, started {started}, {state} (run {info.run_id})"
    )


def other_run_sentence(run: OtherRun, catalogue: str) -> str:
    """A run in one line. Its catalogue is named unless it is this one."""
    what = _name(run.mode)
    if run.mode is Mode.ROLLBACK and run.dry_run:
        what = "dry run of a rollback"
    if run.catalogue != catalogue:
        what += f" of {run.catalogue}"
    facts = ["killed" if run.status is Status.INTERRUPTED else f"exit {run.exit_code}"]
    if run.needs_a_person:
        facts.append(f"{run.needs_a_person:,} needing a person")
    if run.counts:
        facts.append(", ".join(f"{count:,} {outcome}" for outcome, count in run.counts.items()))
    if run.error:
        facts.append(run.error)
    return f"{run.started_at:%Y-%m-%d %H:%M} UTC, {what}: {'; '.join(facts)} (run {run.run_id})"


def _name(mode: Mode) -> str:
    return mode.replace("_", " ")
