"""Earlier runs, as their rows of `runs` describe them, and which of them are alike."""

import json
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from levelshift.errors import RunError
from levelshift.log import log
from levelshift.report.files import published_run_ids, table_file
from levelshift.report.reading.rows import read_rows
from levelshift.results import KNOWN, Outcome
from levelshift.summary import Mode, RunStatus, Summary

RECENT = timedelta(days=8)
"""How long the last run of a job is worth showing: long enough to reach the last weekly check."""


class PastOptions(Struct, frozen=True):
    """The part of `runs.options` that says what a run looked at, and how it judged."""

    only: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    limit: int | None = None
    tolerate: tuple[str, ...] = ()
    check: bool = False
    player_data: bool = False


class RunKind(Struct, frozen=True):
    """What makes two runs alike. They would find the same in the same catalogue, so they can be compared."""

    catalogue: str
    mode: Mode
    deep: bool
    deep_changed: bool
    is_scheduled: bool
    exclude: tuple[str, ...]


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
    deep: bool
    deep_changed: bool
    target_generation: int | None
    options: PastOptions
    summary: Summary

    @property
    def is_scheduled(self) -> bool:
        """Whether it has a scheduled job's options: `--tolerate known`, on all of the catalogue."""
        options = self.options
        is_partial = bool(options.only) or options.limit is not None or self.summary.mode is Mode.ROLLBACK
        return KNOWN in options.tolerate and not is_partial

    @property
    def is_job(self) -> bool:
        """Whether a scheduler started it. A dry run with the night's config only looks so."""
        return self.is_scheduled and self.summary.mode is not Mode.DRY_RUN

    @property
    def is_full(self) -> bool:
        """Whether it saw the whole catalogue, or all that a job with a standing `--exclude` ever sees."""
        return self.full_scan or (self.is_scheduled and self.summary.status is RunStatus.FINISHED)

    @property
    def kind(self) -> RunKind:
        """What it has in common with the runs that are like it."""
        return RunKind(
            self.summary.catalogue,
            self.summary.mode,
            self.deep,
            self.deep_changed,
            self.is_scheduled,
            self.options.exclude,
        )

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

    def is_baseline_for(self, kind: RunKind) -> bool:
        """Whether a later run of that kind is compared with this one. It may have gained an `--exclude`."""
        return self.is_full and self.kind in (kind, replace(kind, exclude=()))


def read_options(text: str) -> PastOptions:
    """Read the column `runs.options`."""
    # Not by msgspec's own parser, which rejects the lone surrogates of a path that is not UTF-8.
    return msgspec.convert(json.loads(text), PastOptions)


def read_run(reports: str, run_id: str) -> PastRun:
    """Read one run's row. Raises RunError, which names the file, if that cannot be done."""
    columns = [
        "started_at",
        "full_scan",
        "deep",
        "deep_changed",
        "target_generation",
        "target_gv",
        "options",
        "summary",
    ]
    rows = read_rows(reports, "runs", run_id, columns)
    try:
        ((started_at, full_scan, deep, deep_changed, generation, target_gv, options, summary),) = rows
        return PastRun(
            started_at,
            full_scan,
            deep,
            bool(deep_changed),
            generation,
            read_options(options),
            replace(msgspec.json.decode(summary, type=Summary), target_gv=target_gv),  # older ones lack it
        )
    except (ValueError, TypeError, msgspec.DecodeError) as error:
        path = table_file(reports, "runs", run_id)
        raise RunError(f"cannot read {path}: it does not hold one run ({error})") from None


def past_runs(reports: str, wants: Callable[[str], bool] = lambda run_id: True) -> Iterator[PastRun]:
    """The runs whose ids are wanted, newest first. One that cannot be read is a warning."""
    for run_id in filter(wants, published_run_ids(reports)):
        try:
            yield read_run(reports, run_id)
        except RunError as error:
            log.warning("passing over the report of run %s: %s", run_id, error)
