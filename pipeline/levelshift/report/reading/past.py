"""Earlier runs, as their rows of `runs` describe them, and which of them are alike."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import msgspec
from msgspec import Struct

from levelshift.errors import RunError
from levelshift.log import log
from levelshift.report.files import published_run_ids, table_file
from levelshift.report.reading.rows import read_rows
from levelshift.results import KNOWN
from levelshift.summary import Mode, Status, Summary


class PastOptions(Struct, frozen=True):
    """The part of `runs.options` that says what a run looked at, and how it judged."""

    only: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    limit: int | None = None
    tolerate: tuple[str, ...] = ()
    check: bool = False
    player_data: bool = False


class Likeness(NamedTuple):
    """Runs that agree in all of this would find the same in the same catalogue, so they can be compared."""

    catalogue: str
    mode: Mode
    deep: bool
    deep_changed: bool
    is_scheduled: bool
    exclude: tuple[str, ...]


@dataclass(frozen=True)
class PastRun:
    """A run's row of `runs`."""

    started_at: datetime
    full_scan: bool
    deep: bool
    deep_changed: bool
    options: PastOptions
    summary: Summary

    @property
    def is_scheduled(self) -> bool:
        """Whether it is of a job that pages once for each problem."""
        options = self.options
        is_partial = bool(options.only) or options.limit is not None or self.summary.mode is Mode.ROLLBACK
        return KNOWN in options.tolerate and not is_partial

    @property
    def is_full(self) -> bool:
        """A job that always excludes the same folders is as full as it ever gets."""
        return self.full_scan or (self.is_scheduled and self.summary.status is Status.FINISHED)

    @property
    def likeness(self) -> Likeness:
        """Equal for the runs that are like this one."""
        return Likeness(
            self.summary.catalogue,
            self.summary.mode,
            self.deep,
            self.deep_changed,
            self.is_scheduled,
            self.options.exclude,
        )


def read_options(text: str) -> PastOptions:
    """Not by msgspec's own parser, which rejects the lone surrogates of a path that is not UTF-8."""
    return msgspec.convert(json.loads(text), PastOptions)


def read_run(reports: str, run_id: str) -> PastRun:
    """Raises RunError, which names the file, if it cannot be read."""
    columns = ["started_at", "full_scan", "deep", "deep_changed", "options", "summary"]
    rows = read_rows(reports, "runs", run_id, columns)
    try:
        ((started_at, full_scan, deep, deep_changed, options, summary),) = rows
        return PastRun(
            started_at,
            full_scan,
            deep,
            bool(deep_changed),
            read_options(options),
            msgspec.json.decode(summary, type=Summary),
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
