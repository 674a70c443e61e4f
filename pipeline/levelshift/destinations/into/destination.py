"""A run on a tree: its two passes, its takedowns, its folders, its target and its recovery.

The first pass finds the items in which the tree may differ from its source. The second removes what has
gone, and puts in place what is new. The folders between the items are looked after here, in the driver.
"""

import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import islice
from operator import attrgetter
from pathlib import Path

from msgspec.structs import asdict

from levelshift import overlap
from levelshift.catalogue.listing import ROOT
from levelshift.destinations.into.access import close_to_readers, follow_access, make_folder, make_folder_like
from levelshift.destinations.into.contents import parents_of
from levelshift.destinations.into.intents import record_run, results_in
from levelshift.destinations.into.planning import ItemTask, plan_item
from levelshift.destinations.into.record import mark_as_tree, read_marker
from levelshift.destinations.into.survey import Survey, TreeCandidate, TreeSearch, search_both, survey_name
from levelshift.destinations.into.tree import Tree
from levelshift.destinations.into.version1 import convert_record
from levelshift.destinations.protocol import Destination, Writer
from levelshift.disk import operations
from levelshift.disk.access import Access
from levelshift.disk.operations import remove_if_empty
from levelshift.errors import RunError
from levelshift.log import log
from levelshift.problems import FailedError
from levelshift.results import Note, Outcome, PackageRow, Result, raw_path
from levelshift.stages.discover import PassedOverName, Search, found_root
from levelshift.stages.job import Job
from levelshift.stages.plan import Plan
from levelshift.state.folder import prepare_state
from levelshift.state.runs import RunFolder
from levelshift.state.target import catalogue_target, set_target
from levelshift.summary import is_alarming_share
from levelshift.workers.batches import BatchFeed
from levelshift.workers.stop import StopRequest

_SHOWN_REMOVALS = 5


class IntoTree(Destination[ItemTask]):
    """A tree, which a run makes what a first build from its source would give."""

    def __init__(self, writer: Writer, only: Sequence[str], max_removals: int | None) -> None:
        super().__init__(writer)
        self._only = only
        self._max_removals = max_removals
        self._removals: list[ItemTask] = []
        self._folders: list[str] = []
        self._gone_folders: list[str] = []
        self._not_followed: list[str] = []
        self._keeps_what_has_gone = False
        self._has_foreign_change = False

    def prepare(self, job: Job) -> None:
        convert_record(job.home)
        if read_marker(job.home) is None:
            mark_as_tree(job.home, job.root)

    def first_name(self, job: Job) -> TreeCandidate:
        return TreeCandidate(**asdict(found_root(job.root)))

    def search(
        self, job: Job, folder: Search, has_enough: Callable[[], bool]
    ) -> Generator[TreeCandidate | PassedOverName, None, None]:
        assert isinstance(folder, TreeSearch)  # since `survey` made it
        with closing(Tree(job)) as tree:
            yield from search_both(tree, has_enough, folder)

    @staticmethod
    def survey(job: Job, names: BatchFeed[TreeCandidate]) -> Survey:
        with closing(Tree(job)) as tree:
            return Survey.joined(names.map(partial(survey_name, tree), attrgetter("size")))

    def note_survey(self, survey: Survey) -> None:
        self._removals += survey.removals
        self._folders += survey.folders
        self._gone_folders += survey.gone_folders

    def note_rows(self, rows: Sequence[PackageRow]) -> None:
        for row in rows:
            if row.outcome in (Outcome.CHANGED, Outcome.FAILED):
                self._not_followed.append(os.fsdecode(raw_path(row.path, row.path_bytes)))
                self._has_foreign_change |= row.needs_a_person and Note.CHANGED_IN_TREE in row.notes

    def removals(self) -> Sequence[ItemTask]:
        return sorted(self._removals, key=lambda task: task.path)

    def too_many_gone(self, job: Job) -> int:
        """Count what has gone, if so much has that it looks like an accident. What `--only` names may go."""
        named = tuple(f"{path}/" for path in self._only if not os.path.lexists(f"{job.root}/{path}"))
        gone = {package for task in self._removals for package in task.gone_packages}
        count = sum(1 for package in gone if not f"{package}/".startswith(named))
        if self._is_too_many(job, count):
            self._keeps_what_has_gone = True
            log.warning(
                "%s packages have gone from the source, so nothing is removed from %s; "
                "if that is intended, run again with --max-removals %d",
                f"{count:,}",
                job.home,
                count,
            )
            return count
        if gone and not self.needs_lock:
            names = ", ".join(sorted(gone)[:_SHOWN_REMOVALS])
            log.warning("what has gone from the source would be removed: %s (%s)", f"{len(gone):,}", names)
        return 0

    def before_writing(self, job: Job, stop: StopRequest) -> None:
        """Remove the folders that have gone, and close the others to the readers that they must lose."""
        if not self._keeps_what_has_gone:
            for folder in sorted(self._gone_folders, reverse=True):
                remove_if_empty(f"{job.home}/{folder}")

        def close(folder: str) -> None:
            with _changing_a_folder(job, stop):
                follow_access(job, folder, only_to_close=True)

        overlap.together(close, sorted(self._folders))

    @staticmethod
    @contextmanager
    def planner(job: Job, *, migrates: bool) -> Iterator[Callable[[ItemTask], Plan]]:
        """Past `--limit` the packages are copied as they are, and stay pending."""
        with closing(Tree(job)) as tree:
            yield partial(plan_item, tree, migrates=migrates)

    def after_writing(self, job: Job, stop: StopRequest) -> None:
        """Make the empty folders, and give a folder new readers once all in it has followed the source."""
        behind = [path for path in self._not_followed if os.path.lexists(f"{job.home}/{path}")]
        with closing(Tree(job)) as tree:
            for path in behind:
                close_to_readers(tree, path)
        if stop.requested:
            return
        held = {folder for path in behind for folder in (ROOT, *parents_of(path), path)}

        def follow(folder: str) -> None:
            with _changing_a_folder(job, stop):
                make_folder(job, folder)
                if folder not in held and not self._keeps_what_has_gone:
                    follow_access(job, folder)

        overlap.together(follow, sorted(filter(job.selection.wants, self._folders)))
        if ROOT in self._folders and not stop.requested:
            prepare_state(job.home)  # which is open to those who may write to the root

    def move_target(self, job: Job) -> bool:
        own = catalogue_target(job.home)
        is_rise = own is None or own.release < job.target.release
        if is_rise and (self._has_foreign_change or self._keeps_what_has_gone):
            log.warning("the tree's target does not rise while it holds what its source does not")
            return False
        return set_target(job.home, job.run_id, job.target.release)

    @staticmethod
    def tidy(runs: Sequence[RunFolder]) -> Sequence[RunFolder]:
        for run in runs:
            convert_record(run.root)
            record_run(run)
        return runs

    @staticmethod
    def recover(run: RunFolder) -> Iterable[Result]:
        # The last attempt at an item stands for all of them.
        return dict(results_in(run.root, run.segments())).values()

    def _is_too_many(self, job: Job, gone: int) -> bool:
        if self._max_removals is not None:
            return gone > self._max_removals
        with closing(Tree(job)) as tree:
            # Counted only as far as it matters. The record also has those that someone removed from both.
            served = (path for path in tree.record.packages() if os.path.lexists(f"{job.home}/{path}"))
            return is_alarming_share(gone, len(list(islice(served, 10 * gone))))


def make_tree(source: str, tree: str) -> None:
    """Make the tree's root like its source's, unless it is there already."""
    new = [folder for folder in map(str, Path(tree).parents) if not os.path.isdir(folder)]
    if not os.path.isdir(tree):
        os.makedirs(os.path.dirname(tree), exist_ok=True)
        try:
            with suppress(FileExistsError):  # a second run, which the lock will turn away
                make_folder_like(tree, Access.of(source, os.stat(source)))
        except FailedError as error:
            raise RunError(f"cannot make {tree}: {error}") from None
    operations.sync_folders([os.path.dirname(folder) for folder in (tree, *new)])


@contextmanager
def _changing_a_folder(job: Job, stop: StopRequest) -> Iterator[None]:
    try:
        # A file that stands in a folder's way has a row of its own.
        with suppress(FileExistsError, FileNotFoundError, NotADirectoryError):
            yield
    except FailedError as error:
        stop.fail(RunError(f"cannot write to {job.home}: {error}"))
