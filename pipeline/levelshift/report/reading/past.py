"""Earlier runs: reading their rows of `runs`, and describing each in a line for `report` and `status`."""

import json
from collections.abc import Callable, Iterator
from datetime import datetime

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from levelshift.errors import RunError
from levelshift.log import log
from levelshift.report.files import UnpublishedRun, published_run_ids, table_file
from levelshift.report.parquet import Row, read_rows
from levelshift.results import Outcome
from levelshift.summary import Mode, RunStatus, Summary

RUN_FIELDS = (
    "started_at",
    "full_scan",
    "target_generation",
    "options",
    "summary",
    "catalogue_id",
    "target_gv",
    "deep",
    "deep_changed",
)


class PastOptions(Struct, frozen=True):
    """The part of `runs.options` that says what a run looked at, and how it judged."""

    to: int | str | None = None
    only: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    limit: int | None = None
    tolerate: tuple[str, ...] = ()
    check: bool = False
    player_data: bool = False
    package_name: str | None = None


class RunLine(Struct, frozen=True):
    """As much of a run as one line shows."""

    run_id: str
    started_at: datetime
    mode: Mode
    dry_run: bool
    catalogue: str
    status: RunStatus
    exit_code: int | None
    error: str | None
    counts: dict[Outcome, int]
    needs_a_person: int


class PastRun(Struct, frozen=True):
    """A run's row of `runs`."""

    started_at: datetime
    full_scan: bool
    target_generation: int | None
    options: PastOptions
    summary: Summary

    def line(self) -> RunLine:
        summary = self.summary
        return RunLine(
            run_id=summary.run_id,
            started_at=self.started_at,
            mode=summary.mode,
            dry_run=summary.dry_run,
            catalogue=summary.catalogue,
            status=summary.status,
            exit_code=summary.exit_code,
            error=summary.error,
            counts=summary.counts,
            needs_a_person=summary.needs_a_person,
        )


def read_run(reports: str, run_id: str) -> PastRun:
    """Read one run's row. Raises RunError, which names the file, if that cannot be done."""
    path = table_file(reports, "runs", run_id)
    return run_in(path, next(read_rows(path, RUN_FIELDS), ()))


def run_in(path: str, row: Row) -> PastRun:
    """Make a run of the values of `RUN_FIELDS` that this file has."""
    try:
        started_at, full_scan, generation, options, summary, catalogue_id, target_gv, *depths = row
        summary = msgspec.json.decode(summary, type=Summary)
        # A path that is not UTF-8 has lone surrogates, which `json` reads and msgspec's parser rejects.
        options = msgspec.convert(json.loads(options), PastOptions)
    except (ValueError, TypeError, msgspec.DecodeError) as error:
        raise RunError(f"cannot read {path}: it does not hold one run ({error})") from None
    # A summary that an earlier release wrote lacks these fields, so they are taken from the columns.
    summary = replace(summary, catalogue_id=catalogue_id, target_gv=target_gv, deep=any(depths))
    return PastRun(started_at, full_scan, generation, options, summary)


def past_runs(reports: str, wants: Callable[[str], bool] = lambda run_id: True) -> Iterator[PastRun]:
    """The runs whose ids are wanted, newest first. One that cannot be read is a warning."""
    for run_id in filter(wants, published_run_ids(reports)):
        try:
            yield read_run(reports, run_id)
        except RunError as error:
            log.warning("passing over the report of run %s: %s", run_id, error)


def unpublished_sentence(run: UnpublishedRun) -> str:
    """A run that has no report."""
    info = run.info
    state = "is still running" if run.running else "was killed and has no report"
    started = f"{info.started_at:%Y-%m-%d %H:%M} UTC"
    mode = _name_of_mode(info.mode).capitalize()
    return f"{mode} of {info.catalogue}, started {started}, {state} (run {info.run_id})"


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
    return "dry run of a rollback" if run.mode is Mode.ROLLBACK and run.dry_run else _name_of_mode(run.mode)


def ending_of(run: RunLine) -> str:
    return "killed" if run.status is RunStatus.INTERRUPTED else f"exit {run.exit_code}"


def _name_of_mode(mode: Mode) -> str:
    return mode.replace("_", " ")
