"""What a run takes from the earlier runs on its catalogue, and what it leaves for the later ones."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from msgspec.structs import replace

from levelshift.engine import Target
from levelshift.errors import UsageError
from levelshift.problems import Reason
from levelshift.remembered.cache import DeepCache
from levelshift.remembered.gone import GonePackages
from levelshift.remembered.known import KnownProblems
from levelshift.remembered.standing import CurrentRows
from levelshift.report.catalogues import (
    CatalogueEntry,
    catalogue_entries,
    holding_reports,
    read_catalogue_entry,
    write_catalogue_entry,
)
from levelshift.report.current import GenerationCount, generations_in, standing_in
from levelshift.report.files import current_file, is_published
from levelshift.report.revision import Coverage, Revision, Slip, Takes
from levelshift.results import KNOWN, PackageRow
from levelshift.run.options import Options
from levelshift.run.targets import own_target
from levelshift.spelling import path_text
from levelshift.stages.discover import discover_package, found_named
from levelshift.stages.run_setup import RunSetup
from levelshift.state.target import TargetMove
from levelshift.summary import Mode, RunInfo, RunStatus, Standing, Summary


class Memory:
    """The known problems, the rows of `current/`, the count of packages, and the cache of checks in full."""

    def __init__(self, setup: RunSetup, info: RunInfo, entry: CatalogueEntry, options: Options) -> None:
        self._setup = setup
        self._info = info
        self._entry = entry
        self._options = options
        self._is_rollback = info.mode is Mode.ROLLBACK
        reports = options.reports
        coverage = Coverage(options.selection(), setup.deep, options.player_data)
        self.known = KnownProblems(reports, entry.known_id)
        self.current = CurrentRows(reports, entry, info, Revision(setup.home, coverage), self._stamp_of)
        self._gone_packages = None
        if counted_run := self._run_to_count_from():
            self._gone_packages = GonePackages(reports, counted_run, coverage)
        self.cache = None
        if setup.deep:
            holds_for = f"{setup.target.release}; {setup.build}; {setup.player_data}; {setup.into is None}"
            self.cache = DeepCache(reports, entry.id, holds_for, info.run_id)

    def see(self, rows: Sequence[PackageRow]) -> None:
        self.current.see(rows)
        if self._gone_packages:
            self._gone_packages.see(rows)

    def count_if_alarming(self) -> int:
        """How many packages have gone, if they are so many that a person must look."""
        return self._gone_packages.count_if_alarming() if self._gone_packages else 0

    def renew_current(self, summary: Summary, run_files: dict[str, str], written: int) -> Standing | None:
        """Bring `current/` up to date, and say how the catalogue stands. None if the run changes nothing."""
        own = own_target(self._setup.home)
        registry = self._setup.target.registry
        revision = self.current.revision
        generation = own.mg if own else self._entry.generation
        if self._is_at_target(own):
            generation = self._info.target_generation
            revision.takes = Takes.ALL if summary.status is RunStatus.FINISHED else Takes.PROBLEMS
        if summary.dry_run or (revision.takes is Takes.WRITTEN and not (written or self._is_rollback)):
            return None
        revision.has_held_back = summary.held_back
        if own and self._is_rollback:
            with suppress(UsageError):  # a release that only --migrations knows
                target = Target(registry, own.gv)
                revision.slip = Slip(target, summary.moved_target, self._info.started_at, self._refused_since)
        is_full = revision.takes is Takes.ALL and not self._options.only
        self.current.renew(run_files, is_full=is_full, generation=generation)
        return standing_in(self._current_file("packages"), [release.gv for release in registry.releases])

    def generations(self) -> list[GenerationCount]:
        """The sums of `current/outcomes/`. A run with `--only` has none, since it must be quick."""
        return [] if self._options.only else generations_in(self._current_file("outcomes"))

    def remember_problems(self, summary: Summary, *, is_told: bool) -> None:
        """Keep their dates. If the exit code `is_told` of them, `--tolerate known` also makes them known."""
        if self._options.dry_run or self._is_rollback:
            return
        reports = self._options.reports
        are_reported = is_told and KNOWN in self._options.tolerate
        with holding_reports(reports):
            self.known.save(are_reported=are_reported)
            entry = read_catalogue_entry(reports, self._entry.id)
            if entry and are_reported and not (self._options.only or summary.held_back):
                write_catalogue_entry(reports, replace(entry, counted_run=self._info.run_id))

    def close(self) -> None:
        if self.cache:
            self.cache.close()

    def _run_to_count_from(self) -> str | None:
        """The earlier run with whose packages this one compares its own, to notice that many have gone."""
        options = self._options
        if KNOWN not in options.tolerate or options.only or self._is_rollback:
            return None
        own_run = self._entry.counted_run
        if options.into:
            # A tree that exists is its own list of what was there, and --max-removals guards its nights.
            # A first build has no such list. A gate goes by the newest count, whichever job made it.
            return None if own_run and not options.is_gate else self._last_count_of_the_source()
        if own_run is None and options.is_gate:
            # A site that serves trees may have run no job on the catalogue itself.
            return self._last_count_of_the_source()
        return own_run

    def _last_count_of_the_source(self) -> str | None:
        """The last run that counted the catalogue's packages, whether it ran on it or on one of its trees."""
        reports = self._options.reports
        related = (each for each in catalogue_entries(reports) if each.known_id == self._entry.known_id)
        runs = filter(None, (each.counted_run for each in related))
        return max((run_id for run_id in runs if is_published(reports, run_id)), default=None)

    def _stamp_of(self, path: str) -> str | None:
        stamp = discover_package(self._setup, found_named(self._setup, path)).stamp
        return stamp.extent if stamp else None

    def _refused_since(self, path: str) -> datetime | None:
        return self.known.known_since(path_text(path), Reason.NEWER_GENERATION, self._stamp_of(path) or "")

    def _current_file(self, table: str) -> str:
        return current_file(self._options.reports, table, self._entry.id)

    def _is_at_target(self, own: TargetMove | None) -> bool:
        """Whether the run has judged as the catalogue's own target does."""
        generation = self._info.target_generation
        if generation is None or own:
            return own is not None and own.mg == generation
        # Without a target, the newest release counts, or whichever one the rows were judged by so far.
        is_default = self._options.to is None and not self._options.migrations
        return is_default or self._entry.generation in (None, generation)
