"""The sentences about runs that `report`, its page and `status` share."""

from levelshift.report.files import UnpublishedRun
from levelshift.report.reading.past import RunLine
from levelshift.summary import Mode, RunStatus


def unpublished_sentence(run: UnpublishedRun) -> str:
    """A run that has no report."""
    info = run.info
    state = "is still running" if run.running else "was killed and has no report"
    started = f"{info.started_at:%Y-%m-%d %H:%M} UTC"
    return (
        f"{_name(info.mode).capitalize()} of {info.catalogue}, started {started}, {state} (run {info.run_id})"
    )


def other_run_sentence(run: RunLine, catalogue: str) -> str:
    """A run in one line. Its catalogue is named unless it is this one."""
    what = name_of_run(run)
    if run.catalogue != catalogue:
        what += f" of {run.catalogue}"
    facts = [ending_of(run)]
    if run.needs_a_person:
        facts.append(f"{run.needs_a_person:,} needing a person")
    if run.counts:
        facts.append(", ".join(f"{count:,} {outcome}" for outcome, count in run.counts.items()))
    if run.error:
        facts.append(run.error)
    return f"{run.started_at:%Y-%m-%d %H:%M} UTC, {what}: {'; '.join(facts)} (run {run.run_id})"


def name_of_run(run: RunLine) -> str:
    return "dry run of a rollback" if run.mode is Mode.ROLLBACK and run.dry_run else _name(run.mode)


def ending_of(run: RunLine) -> str:
    return "killed" if run.status is RunStatus.INTERRUPTED else f"exit {run.exit_code}"


def _name(mode: Mode) -> str:
    return mode.replace("_", " ")
