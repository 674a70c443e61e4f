"""A run on a tree: its preflight, its plans, its takedowns, its folders, its target and its record.

Preflight finds the items in which the tree may differ from its source. The run then closes what has too many
readers, removes what has gone, and puts in place what is new. The folders between the items are looked after
here, in the driver. `run/upgrade_tree.py` has the order of these steps.
"""

import os
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from operator import attrgetter
from pathlib import Path

from msgspec.structs import asdict, replace

from levelshift import overlap
from levelshift.catalogue.listing import ROOT
from levelshift.destinations.into.access import (
    accesses_at,
    close_to_readers,
    lacks_readers,
    make_folder_like,
    make_tree_folder,
    set_access,
)
from levelshift.destinations.into.discovery import TreeCandidate, TreeSearch, search_both
from levelshift.destinations.into.planning import ItemTask, plan_item
from levelshift.destinations.into.preflight import TreeFindings, preflight_name
from levelshift.destinations.into.removals import Removals, guard_removals
from levelshift.destinations.into.tree import Tree, TreeItem, not_followed
from levelshift.destinations.protocol import Attempt, Destination, Writer
from levelshift.disk import operations
from levelshift.disk.access import Access
from levelshift.disk.paths import parents_of
from levelshift.disk.spool import Spool
from levelshift.errors import RunError
from levelshift.log import log
from levelshift.problems import FailedError, Problem, Reason
from levelshift.results import Container, Outcome, PackageRow, Result, blank_result
from levelshift.spelling import raw_path
from levelshift.stages.discover import PassedOverName, PreflightBatch, Search, found_root
from levelshift.stages.plan import Permit, Plan
from levelshift.stages.run_setup import RunSetup
from levelshift.state import journal
from levelshift.state.earlier_records import convert_record
from levelshift.state.folder import prepare_state
from levelshift.state.notes import NotesOfLot, journalled_notes
from levelshift.state.record import (
    RecordUpdate,
    drop_if_damaged,
    mark_as_tree,
    source_of,
    update_record,
)
from levelshift.state.runs import RunFolder
from levelshift.state.target import catalogue_target, set_target
from levelshift.state.tree_staging import clear_staging
from levelshift.workers.batches import BatchFeed
from levelshift.workers.stop import StopRequest

_SHOWN_REMOVALS = 5


class IntoTree(Destination[ItemTask]):
    """A tree, which a run makes what a first build from its source would give."""

    def __init__(self, writer: Writer, only: Sequence[str], max_removals: int | None) -> None:
        super().__init__(writer)
        self._only = only
        self._max_removals = max_removals
        self._findings = TreeFindings()
        self._updates = Spool[RecordUpdate]()
        self._not_followed: list[str] = []
        self._still_open: list[str] = []
        self._is_holding_back = False

    def prepare_record(self, setup: RunSetup) -> None:
        """Bring the record to this release's version, and have it name the source. This needs the lock."""
        # A run with --only must be quick, so it does not test the record, and reads whatever it can of it.
        if not self._only:
            drop_if_damaged(setup.home)
        convert_record(setup.home)
        if source_of(setup.home) != setup.root:
            mark_as_tree(setup.home, setup.root)

    def first_name(self, setup: RunSetup) -> TreeCandidate:
        return TreeCandidate(**asdict(found_root(setup.root)))

    def search(
        self, setup: RunSetup, folder: Search, has_enough: Callable[[], bool]
    ) -> Generator[TreeCandidate | PassedOverName, None, None]:
        assert isinstance(folder, TreeSearch)  # since `preflight_batch` made it
        with closing(Tree(setup)) as tree:
            yield from search_both(tree, has_enough, folder)

    @staticmethod
    def preflight_batch(setup: RunSetup, names: BatchFeed[TreeCandidate]) -> TreeFindings:
        with closing(Tree(setup)) as tree:
            tree.read_rows_ahead([name.path for name in names.batch.items])
            return TreeFindings.joined(names.map(partial(preflight_name, tree), attrgetter("size")))

    def note_findings(self, findings: PreflightBatch[ItemTask]) -> None:
        """Keep what a batch's preflight found for the later steps: removals, folders and record updates."""
        assert isinstance(findings, TreeFindings)  # since `preflight_batch` made it
        self._findings.removals += findings.removals
        self._findings.folders += findings.folders
        self._findings.gone_folders += findings.gone_folders
        self._findings.to_close += findings.to_close
        self.note_for_record(findings.for_record)

    def note_for_record(self, updates: Sequence[RecordUpdate]) -> None:
        """Keep these until `finish_record` stores them."""
        self._updates.add(updates)

    def note_rows(self, rows: Sequence[PackageRow]) -> None:
        """Hear of packages as they are reported, to know which of them the tree could not follow."""
        for row in rows:
            if row.outcome in (Outcome.CHANGED, Outcome.FAILED):
                self._not_followed.append(os.fsdecode(raw_path(row.path, row.path_bytes)))

    def begin_removals(self, setup: RunSetup, stop: StopRequest) -> Removals:
        """Close the tree to the readers that it must lose, and say what must be taken out of it.

        That is what has gone from the source, what is someone else's, and what could not be closed.
        """
        tasks = sorted(self._findings.removals, key=attrgetter("path"))
        if stop.requested:  # the source may not be there
            self._is_holding_back = True
            return Removals(held=tasks)
        with closing(Tree(setup)) as tree:
            held, count = guard_removals(tree, tasks, self._only, self._max_removals)
            held_paths = {task.path for task in held}
            allowed = [task for task in tasks if task.path not in held_paths]
            allowed += _removed_and_unreported(tree)
        self._is_holding_back = bool(held)
        rounds = [[task for task in allowed if task.is_gone], [task for task in allowed if not task.is_gone]]
        mounts = filter(setup.selection.may_want, setup.selection.mounts)
        removals = Removals(rounds, held, count, [_mounted(path) for path in mounts])
        if not self.writer.needs_lock:
            _tell_of_removals(allowed)
            return replace(removals, foreign=len({path for task in allowed for path in task.foreign}))
        self._still_open = self._close_to_lost_readers(setup)
        if ROOT in self._still_open:
            cause = f"user {os.geteuid()} cannot close it to those who may not read {setup.root}"
            removals = replace(removals, error=RunError(f"cannot write to {setup.home}: {cause}"))
        forced = (path for path in self._still_open if path != ROOT)
        rounds.insert(0, [ItemTask(TreeItem(path), is_gone=True, is_forced=True) for path in forced])
        return removals

    @staticmethod
    @contextmanager
    def planner(setup: RunSetup, attempt: Attempt, *, permit: Permit) -> Iterator[Callable[[ItemTask], Plan]]:
        """A package that has no permit is copied as it is, and stays pending."""
        segments = map(RunFolder(setup.home, setup.run_id).segment, (*attempt.earlier, attempt.number))
        lots = (lot for segment in segments for lot in journal.kept_entries_in(segment, NotesOfLot))
        notes = [note for lot in lots for note in lot.notes if os.fsdecode(note.path) in attempt.paths]
        with closing(Tree(setup, notes)) as tree:
            yield partial(plan_item, tree, permit)

    def finish_folders(self, setup: RunSetup, stop: StopRequest) -> list[Result]:
        """Remove and make the empty folders, and give a folder new readers once all in it has followed.

        Returns the results of the folders that need a person.
        """
        if not self._is_holding_back:
            for folder in sorted(self._findings.gone_folders, reverse=True):
                with suppress(PermissionError):  # it is empty, so the next run may try again
                    operations.remove_if_empty(f"{setup.home}/{folder}")
        if stop.requested:
            return []
        behind = [path for path in self._not_followed if os.path.lexists(f"{setup.home}/{path}")]
        held = {folder for path in behind for folder in (ROOT, *parents_of(path), path)}
        problems = []

        def follow(folder: str) -> None:
            result = blank_result(folder, container=Container.FOLDER)
            try:
                if folder in self._still_open:  # so it was removed, with items that had needed nothing
                    message = "it could not be closed, so it was removed; the next run builds it again"
                    raise FailedError(Reason.ATTRIBUTES_NOT_KEPT, message)
                make_tree_folder(setup, folder)
                accesses = accesses_at(setup, folder)
                if accesses and folder not in held and not self._is_holding_back:
                    _, access = set_access(setup.home, folder, accesses[1])
                    if accesses[1].is_wider_than(access):
                        problems.append(result.unwritten(Outcome.FAILED, lacks_readers(folder)))
            except (FileExistsError, FileNotFoundError, NotADirectoryError):
                pass  # it has gone from the source, or --max-removals holds back a file that is in its way
            except (FailedError, PermissionError) as error:
                problems.append(not_followed(setup, result, error))

        overlap.for_each(follow, sorted(filter(setup.selection.wants, self._findings.folders)))
        if ROOT in self._findings.folders:
            # The root's access has changed, and `.levelshift/` is open to those who may write to the root.
            prepare_state(setup.home)
        return problems

    def move_target(self, setup: RunSetup) -> bool:
        own = catalogue_target(setup.home)
        if self._is_holding_back and (own is None or own.release < setup.target.release):
            log.warning("the tree's target does not rise while it holds what its source does not")
            return False
        return set_target(setup.home, setup.run_id, setup.target.release)

    def finish_record(self, setup: RunSetup) -> None:
        """Record what the report now has, and try again to remove what readers have held so far."""
        update_record(setup.home, self._updates)
        clear_staging(setup.home, ())

    def close(self) -> None:
        self._updates.close()

    @staticmethod
    def tidy(runs: Sequence[RunFolder]) -> Sequence[RunFolder]:
        """Record what these runs were about to change, so that the next look at it reports what it finds."""
        if runs:
            root = runs[0].root
            # This comes first, since on a full disk the record needs the room.
            clear_staging(root, journalled_notes(runs))
            drop_if_damaged(root)
            convert_record(root)
            update_record(root, (RecordUpdate([], note) for note in journalled_notes(runs)))
        return runs

    def _close_to_lost_readers(self, setup: RunSetup) -> list[str]:
        """Close the tree to whoever may not read the source. Returns the paths that could not be closed."""
        still_open = []

        def close(path: str, *, with_contents: bool) -> None:
            if not close_to_readers(setup, path, with_contents=with_contents):
                still_open.append(path)

        folders = [*self._findings.folders, *self._findings.gone_folders]
        overlap.for_each(partial(close, with_contents=False), folders)
        overlap.for_each(partial(close, with_contents=True), {*self._findings.to_close, *self._not_followed})
        return sorted(set(still_open))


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


def _removed_and_unreported(tree: Tree) -> Iterator[ItemTask]:
    """What a killed run has removed, so that no listing has it, and no report either."""
    for path in (os.fsdecode(note.path) for note in tree.record.notes()):
        is_in_either = tree.source_has(path) or os.path.lexists(f"{tree.setup.home}/{path}")
        if tree.setup.selection.wants(path) and not is_in_either:
            yield ItemTask(TreeItem(path), is_gone=True)


def _mounted(path: str) -> Result:
    problem = Problem(Reason.IN_THE_WAY, "something is mounted there in the tree, so it is left as it is")
    return blank_result(path).unwritten(Outcome.FAILED, problem)


def _tell_of_removals(tasks: Sequence[ItemTask]) -> None:
    """Say what a dry run would take out of the tree."""
    gone = sorted({package for task in tasks for package in task.gone_packages})
    foreign = sorted({path for task in tasks for path in task.foreign})
    for paths, what in (
        (gone, "what has gone from the source would be removed"),
        (foreign, "what someone else put in the tree would be moved to kept/"),
    ):
        if paths:
            log.warning("%s: %s (%s)", what, f"{len(paths):,}", ", ".join(paths[:_SHOWN_REMOVALS]))
