"""The driver's share of discovery: searching folders, repeating what is remembered, and counting."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, suppress
from itertools import islice

from msgspec.structs import replace

from levelshift import overlap
from levelshift.catalogue.listing import holds_a_package
from levelshift.catalogue.selection import Selection
from levelshift.destinations.protocol import Task
from levelshift.errors import RunError
from levelshift.log import log
from levelshift.reasons import left_alone, stopping_on_io_error
from levelshift.results import MOST_RESULT_BYTES, Container, blank_result
from levelshift.run.driver import Driver
from levelshift.stages.discover import Candidate, PassedOverName, PreflightBatch, Search
from levelshift.state.leftovers import clear_stray
from levelshift.summary import Mode
from levelshift.workers.batches import LostBatch

_FEW_TO_COUNT = 1000
_FIRST_BATCH = 8
_LARGEST_BATCH = 512
_FOLDERS_AT_ONCE = 64
_MOST_NAMES_AHEAD = 256


class Discovery:
    """The names that wait for a worker. A folder is searched only as far as the next batch needs."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        # A stack, so that few folders are open at once.
        self._searches: list[Iterator[Candidate]] = [iter([driver.destination.first_name(driver.setup)])]
        self._unlisted: list[Search] = []
        self._listed: deque[Candidate] = deque()
        self._forgotten: list[Candidate] = []
        self._size = _FIRST_BATCH
        self._selected = 0
        self._unselected = 0
        self._has_selected = False
        self._estimated = 0
        memory = driver.report.memory
        if memory and driver.options.only and driver.options.min_packages > _FEW_TO_COUNT:
            self._estimated = memory.current.packages_still_in(driver.setup.root)

    @property
    def has_enough(self) -> bool:
        """Whether `--min-packages` is met."""
        return max(self._selected + self._unselected, self._estimated) >= self._driver.options.min_packages

    def next_batch(self) -> list[Candidate]:
        """The next names to look at: few at first, so that a small catalogue uses every worker."""
        if self._forgotten:
            return [self._forgotten.pop() for _ in range(min(self._size, len(self._forgotten)))]
        names: list[Candidate] = []
        while (self._listed or self._unlisted or self._searches) and len(names) < self._size:
            if self._listed:
                names.append(self._listed.popleft())
            elif self._unlisted:
                self._list_ahead()
            else:
                names += islice(self._searches[-1], self._size - len(names))
                if len(names) < self._size:
                    self._searches.pop()
        if len(names) == self._size:
            self._size = min(2 * self._size, _LARGEST_BATCH)
        return self._with_stamps(names)

    def note(self, batch: PreflightBatch[Task]) -> None:
        """Count a batch's packages, repeat those that are remembered, and queue its folders to search."""
        for discovered in batch.others:
            if discovered.search:
                self._unlisted.append(discovered.search)
            if discovered.passed_over:
                self._driver.report.tally.pass_over(discovered.passed_over.path)
            if discovered.is_unselected:
                self._unselected += 1
            self._clear(discovered.temporaries)
        if batch.remembered:
            self._repeat(batch.remembered)
        self._has_selected |= batch.has_selected
        results = (*batch.results, *(task.result for task in batch.tasks))
        self._selected += batch.other_packages + sum(1 for result in results if result.is_package)
        self._driver.tell("preflight", self._selected, None)

    def note_lost(self, lost: LostBatch[Candidate]) -> None:
        """Report a name that killed or hung its worker. One that was never looked at may be no package."""
        if lost.cause:
            results = [left_alone(blank_result(name.path), lost.cause) for name in lost.batch.items]
            self._driver.report.add(results)
            self._selected += len(results)

    def check_enough_packages(self) -> None:
        """Stop the run, before any change, if the catalogue looks unmounted or the selection mistyped."""
        driver = self._driver
        if driver.stop.requested:
            return
        options = driver.options
        root = driver.setup.root
        found = self._selected + self._unselected
        if not self.has_enough:
            if found:
                count = f"{found:,} packages, fewer than --min-packages {options.min_packages:,}"
            elif options.exclude:
                count = "no packages that --exclude leaves in"
            else:
                count = "no packages"
            driver.stop.fail(RunError(f"{root} holds {count}; is it the right folder, and is it mounted?"))
        elif options.min_packages and not (self._selected or self._has_selected):
            driver.stop.fail(
                RunError(
                    f"--only and --exclude leave no package: {root} has none at such a path, relative to it"
                )
            )
        if options.reports.startswith(f"{root}/") and holds_a_package(options.reports, Selection()):
            log.warning("the packages in %s are passed over: it is the --reports folder", options.reports)

    def _list_ahead(self) -> None:
        """List several folders at once, since a catalogue may have one for each author or each archive.

        A folder that is large, or gives an error, is listed again when its turn comes. So none stays open.
        """
        folders = self._unlisted[-_FOLDERS_AT_ONCE:]
        del self._unlisted[-_FOLDERS_AT_ONCE:]
        listed: dict[Search, list[Candidate | PassedOverName]] = {}

        def list_if_small(folder: Search) -> None:
            with suppress(OSError), closing(self._names_in(folder)) as search:
                names = list(islice(search, _MOST_NAMES_AHEAD))
                if len(names) < _MOST_NAMES_AHEAD:
                    listed[folder] = names

        if len(folders) > 1:
            overlap.for_each(list_if_small, folders)
        for folder in folders:
            if folder in listed:
                self._listed += self._search(folder, listed[folder])
            else:
                self._searches.append(self._search(folder, self._names_in(folder)))

    def _names_in(self, folder: Search) -> Generator[Candidate | PassedOverName, None, None]:
        driver = self._driver
        return driver.destination.search(driver.setup, folder, lambda: self.has_enough)

    def _search(self, folder: Search, names: Iterable[Candidate | PassedOverName]) -> Iterator[Candidate]:
        driver = self._driver
        try:
            for name in names:
                if isinstance(name, Candidate):
                    yield name
                elif name.is_excluded:
                    driver.report.tally.excluded.update(driver.setup.selection.excluded_by(name.path))
                else:
                    driver.report.tally.pass_over(name.path)
        except OSError as error:
            if not folder.has_row:
                driver.report.add([left_alone(blank_result(folder.path, container=Container.FOLDER), error)])

    def _with_stamps(self, names: list[Candidate]) -> list[Candidate]:
        """The names with their remembered stamps. A worker opens only those whose stamp now differs."""
        setup = self._driver.setup
        remembered = self._driver.report.remembered
        if not (setup.deep_changed and remembered):
            return names
        # Any other run would migrate a package that is pending, or at least record its losses.
        with_pending = setup.mode is Mode.PREFLIGHT
        stamps = remembered.stamps([found.path for found in names], with_pending=with_pending)
        return [replace(found, remembered=stamps.get(found.path)) for found in names]

    def _repeat(self, packages: list[Candidate]) -> None:
        report = self._driver.report
        assert report.remembered is not None
        waiting = {found.path: found for found in packages}
        results = []
        size = 0
        for path, result in report.remembered.recall({f.path: f.remembered or "" for f in packages}):
            del waiting[path]
            results.append(result)
            size += result.size()
            if size > MOST_RESULT_BYTES:
                report.repeat(results)
                results = []
                size = 0
        report.repeat(results)
        self._selected += len(packages) - len(waiting)
        # The cache has lost these since their stamps were read, so they are checked after all.
        self._forgotten += [replace(found, remembered=None, is_searched=True) for found in waiting.values()]

    def _clear(self, temporaries: tuple[str, ...]) -> None:
        """Clear stray temporary files. No entry names them: recovery is over, and nothing is staged yet."""
        if temporaries and self._driver.holds_lock and not self._driver.setup.into:
            with stopping_on_io_error("cannot remove temporary files"):
                for path in temporaries:
                    clear_stray(self._driver.setup.root, path, journal_is_whole=False)
