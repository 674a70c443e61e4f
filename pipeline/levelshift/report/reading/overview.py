"""What `report` shows: how a catalogue stands, or else one run, and the trend up to then."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from levelshift.errors import UsageError
from levelshift.report.catalogues import CatalogueEntry, catalogue_entries
from levelshift.report.current import standing_in, sum_outcomes
from levelshift.report.files import (
    UnpublishedRun,
    current_file,
    published_run_ids,
    table_file,
    unpublished_runs,
)
from levelshift.report.reading.groups import (
    LossGroup,
    NoteGroup,
    ProblemGroup,
    frequent_losses,
    notes_in,
    problems_in,
    written_in,
)
from levelshift.report.reading.past import PastRun, RunLine, past_runs, read_run
from levelshift.report.writing.tally import in_domain_order
from levelshift.results import Basis, Outcome
from levelshift.summary import DomainCount, Mode, Standing, Summary

TREND_RUNS = 45
LATER_RUNS = 10


class TrendPoint(Struct, frozen=True):
    """How the catalogue stood after one run."""

    run_id: str
    started_at: datetime
    mode: Mode
    counts: dict[Outcome, int]
    opened_by: dict[str, int]
    """How many packages each game version could open."""


class Overview(Struct, frozen=True):
    """What the `report` command shows."""

    summary: Summary | None = None
    """The run that was asked for, or else the last full one. None if it has no report yet."""
    started_at: datetime | None = None
    standing: Standing | None = None
    """If this is set, the problems, notes, written packages and domains are those of `current/`."""
    problems: tuple[ProblemGroup, ...] = ()
    """Those that need a person first, and among them the new ones."""
    notes: tuple[NoteGroup, ...] = ()
    written: tuple[str, ...] = ()
    """The first few packages that were changed."""
    domains: tuple[DomainCount, ...] = ()
    losses: tuple[LossGroup, ...] = ()
    trend: tuple[TrendPoint, ...] = ()
    later: tuple[RunLine, ...] = ()
    """The newest of the runs that came after the last full one, newest first."""
    more_later: int = 0
    unpublished: tuple[UnpublishedRun, ...] = ()
    """The folder's runs that are still running or were killed, newest first."""
    warnings: tuple[str, ...] = ()
    """The files that could not be read, and what is missing here for that reason."""


def overview_of(reports: str, run_id: str | None, entry: CatalogueEntry | None) -> Overview:
    """Describe the run with this id, or else how the catalogue of this entry stands.

    With neither, describe the catalogue that had the latest full run. Raises RunError if the rows to be
    shown cannot be read.
    """
    unpublished = tuple(unpublished_runs(reports))
    published = published_run_ids(reports)
    if run_id in published:
        overview = _of_run(reports, read_run(reports, run_id))
    elif run_id is None and published:
        standing = (each for each in catalogue_entries(reports) if each.full_run)
        entry = entry or max(standing, key=lambda each: each.full_run or "", default=None)
        overview = _of_catalogue(reports, entry, published[0])
    else:
        _check_is_unpublished(reports, run_id, unpublished)
        overview = Overview()
    return replace(overview, unpublished=unpublished)


def _check_is_unpublished(reports: str, run_id: str | None, unpublished: Sequence[UnpublishedRun]) -> None:
    if any(run_id in (None, run.info.run_id) for run in unpublished):
        return
    if run_id:
        raise UsageError(f"{reports} has no run {run_id}; leave out --run for the latest")
    raise UsageError(f"{reports} has no report; give --reports the folder that a run wrote")


def _of_catalogue(reports: str, entry: CatalogueEntry | None, latest_id: str) -> Overview:
    """How a catalogue stands. If no run has seen all of it, as after only dry runs, show its latest run."""
    full_run = entry.full_run if entry else None
    runs = []  # newest first, back to its last full run
    for run in past_runs(reports):
        if entry is None or run.summary.catalogue_id == entry.id:
            runs.append(run)
            if full_run is None or run.summary.run_id <= full_run:
                break
    if entry and not runs:
        raise UsageError(f"{reports} has no report of a run on {entry.path}")
    # If no run can be read, reading the latest once more raises the reason.
    run = runs.pop() if runs else read_run(reports, latest_id)
    if not (entry and full_run):
        return _of_run(reports, run)
    packages = current_file(reports, "packages", entry.id)
    return Overview(
        summary=run.summary,
        started_at=run.started_at,
        standing=standing_in(packages, list(run.summary.opened_by)),
        problems=problems_in(packages),
        notes=notes_in(packages),
        written=written_in(packages),
        domains=_domains_in(current_file(reports, "outcomes", entry.id)),
        losses=frequent_losses(table_file(reports, "losses", run.summary.run_id)),
        trend=_trend(past_runs(reports), entry.id),
        later=tuple(later.line() for later in runs[:LATER_RUNS]),
        more_later=len(runs[LATER_RUNS:]),
    )


def _of_run(reports: str, run: PastRun) -> Overview:
    summary = run.summary
    packages = table_file(reports, "packages", summary.run_id)
    return Overview(
        summary=summary,
        started_at=run.started_at,
        problems=problems_in(packages),
        notes=notes_in(packages),
        written=written_in(packages),
        domains=summary.domains,
        losses=frequent_losses(table_file(reports, "losses", summary.run_id)),
        trend=_trend(past_runs(reports, lambda run_id: run_id <= summary.run_id), summary.catalogue_id),
    )


def _domains_in(file: str) -> tuple[DomainCount, ...]:
    groups = sum_outcomes(file, ["domain", "from_generation", "to_generation", "domain_outcome", "basis"])
    return in_domain_order(
        DomainCount(domain, found, ceiling, Outcome(outcome), Basis(basis), packages, envelopes)
        for domain, found, ceiling, outcome, basis, packages, envelopes in groups
    )


def _trend(runs: Iterable[PastRun], catalogue_id: str | None) -> tuple[TrendPoint, ...]:
    """The last runs that changed how the catalogue stood, oldest first, without those for one upload."""

    def points() -> Iterator[TrendPoint]:
        for run in runs:
            summary = run.summary
            is_whole_upgrade = run.full_scan and summary.mode is Mode.UPGRADE and not summary.is_behind
            counted = summary.standing or (summary if is_whole_upgrade else None)
            if counted and summary.catalogue_id == catalogue_id and not run.options.only:
                yield TrendPoint(
                    summary.run_id, run.started_at, summary.mode, counted.counts, counted.opened_by
                )

    return tuple(islice(points(), TREND_RUNS))[::-1]
