"""A run on a tree, top to bottom: survey, remove, close, migrate, commit, report.

It has the shape of an upgrade in place. The first pass changes nothing, and finds the items in which the
tree may differ from its source. The second removes what has gone, and puts in place what is new.
"""

import os
from contextlib import closing, suppress
from functools import partial
from itertools import chain

from msgspec import Struct
from msgspec.structs import asdict

from levelshift.catalogue.listing import ROOT
from levelshift.destinations.into.access import follow_access, make_folder
from levelshift.destinations.into.planning import Task, plan_item
from levelshift.destinations.into.record import mark_as_tree, read_marker
from levelshift.destinations.into.survey import Folder, Name, Role, search_both, survey
from levelshift.destinations.into.tree import Tree
from levelshift.destinations.into.version1 import convert_record
from levelshift.disk.trees import remove_if_empty
from levelshift.errors import FailedError, RunError
from levelshift.log import log
from levelshift.results import MOST_RESULT_BYTES
from levelshift.run.discovery import Discovery, FirstPass, lost_results
from levelshift.run.driver import Driver, attempt_at
from levelshift.run.queues import CommitQueue, Spool
from levelshift.run.upgrade import PROGRESS_NAMES
from levelshift.stages.commit import Committed, Destination, commit
from levelshift.stages.discover import found_root
from levelshift.stages.job import Job
from levelshift.summary import is_alarming_share
from levelshift.undo.target import catalogue_target, set_target
from levelshift.workers.batches import Feed, Lost

_SHOWN_REMOVALS = 5


class Surveyed(Struct):
    """What the first pass finds, besides rows and the items to copy."""

    removals: list[Task] = []
    """The items that take something out of the tree."""
    folders: list[str] = []
    """Those between the items that the tree lacks, or has with another access."""
    gone_folders: list[str] = []
    has_selected: bool = False


def upgrade_into(driver: Driver) -> None:
    """Make the tree what a first build would give, and give every package of the source its row."""
    job = driver.job
    if driver.holds_lock:
        convert_record(job.home)
        if read_marker(job.home) is None:
            mark_as_tree(job.home, job.root)
    with closing(Tree(job)) as tree, closing(Spool[Task]()) as to_copy:
        surveyed = _first_pass(driver, tree, to_copy)
        # First, since something new may need the name of something that has gone.
        _remove(driver, tree, surveyed)
        _change_folders(driver, surveyed.folders, only_to_close=True)
        _second_pass(driver, to_copy)
        # Only now are they opened further, since until now they held what the source no longer shows.
        _change_folders(driver, surveyed.folders, only_to_close=False)
    if driver.has_upgraded_all:
        own = catalogue_target(job.home)
        is_rise = own is None or own.release < job.target.release
        if is_rise and (driver.report.tally.changed_in_tree or driver.report.gone):
            log.warning("the tree's target does not rise while it holds what its source does not")
        else:
            driver.moved_target = set_target(job.home, driver.info.run_id, job.target.release)


def survey_batch(job: Job, names: Feed[Name]) -> tuple[FirstPass[Task], Surveyed]:
    """The first pass, in a worker."""
    batch = FirstPass[Task]()
    surveyed = Surveyed()
    size = 0
    with closing(Tree(job)) as tree:
        for name in names:
            found = survey(tree, name)
            surveyed.has_selected |= found.is_selected
            if found.discovered.concerns_driver:
                batch.others.append(found.discovered)
            if isinstance(folder := found.discovered.search, Folder) and folder.role is Role.GONE:
                surveyed.gone_folders.append(folder.path)
            if found.folder:
                surveyed.folders.append(found.folder)
            if found.is_remembered:
                batch.remembered.append(name)
            if found.result:
                batch.results.append(found.result)
                size += found.result.size()
            if task := found.task:
                (surveyed.removals if task.is_gone or task.gone_packages else batch.second_pass).append(task)
                size += task.result.size()
            if size > MOST_RESULT_BYTES:
                break  # the names that are left come back in another batch
    return batch, surveyed


def migrate_and_commit(
    destination: Destination, job: Job, tasks: Feed[Task], *, migrates: bool = True
) -> Committed:
    """The second pass, in a worker. Each plan is made only as commit asks for it."""
    with closing(Tree(job)) as tree:
        plans = (plan_item(tree, task, migrates=migrates) for task in tasks)
        return commit(job, plans, destination, attempt_at(tasks.batch))


def _first_pass(driver: Driver, tree: Tree, to_copy: Spool[Task]) -> Surveyed:
    root = Name(**asdict(found_root(driver.job.root)))
    discovery: Discovery = Discovery(driver, root, partial(search_both, tree, lambda: discovery.has_enough))
    whole = Surveyed()
    for arrived in driver.workers.map(survey_batch, discovery.next_batch):
        if isinstance(arrived, Lost):
            arrived = FirstPass(lost_results(list(arrived.batch.items), arrived.cause)), Surveyed()
        batch, surveyed = arrived
        whole.removals += surveyed.removals
        whole.folders += surveyed.folders
        whole.gone_folders += surveyed.gone_folders
        whole.has_selected |= surveyed.has_selected
        to_copy.add(batch.second_pass)
        driver.report.add(batch.results)
        discovery.note(batch)
    discovery.check_enough_packages(has_selected=whole.has_selected)
    return whole


def _remove(driver: Driver, tree: Tree, surveyed: Surveyed) -> None:
    removals = sorted(surveyed.removals, key=lambda task: task.path)
    queue = CommitQueue(removals, len(removals), driver.workers.pool)
    if removals and not driver.stop.requested and _may_remove(driver, tree, removals):
        driver.begin_stage("remove", len(removals))
        migrates = driver.limit is None
        driver.commit(partial(migrate_and_commit, migrates=migrates), queue, driver.destination)
    driver.report_unreached(queue)
    if driver.holds_lock and not driver.stop.requested and not driver.report.gone:
        for folder in sorted(surveyed.gone_folders, reverse=True):
            remove_if_empty(f"{driver.job.home}/{folder}")


def _may_remove(driver: Driver, tree: Tree, removals: list[Task]) -> bool:
    """So many packages may have gone that it looks like an accident, unless `--only` names them."""
    job = driver.job
    named = tuple(f"{path}/" for path in driver.options.only if not os.path.lexists(f"{job.root}/{path}"))
    gone = {package for task in removals for package in task.gone_packages}
    count = sum(1 for package in gone if not f"{package}/".startswith(named))
    packages = tree.record.count_packages() if count else 0
    allowed = driver.options.max_removals
    if is_alarming_share(count, packages) if allowed is None else count > allowed:
        driver.report.gone = count
        log.warning(
            "%s of %s packages have gone from the source, so nothing is removed from %s; "
            "if that is intended, run again with --max-removals %d",
            f"{count:,}",
            f"{packages:,}",
            job.home,
            count,
        )
        return False
    if gone and not driver.holds_lock:
        names = ", ".join(sorted(gone)[:_SHOWN_REMOVALS])
        log.warning("what has gone from the source would be removed: %s (%s)", f"{len(gone):,}", names)
    return True


def _change_folders(driver: Driver, folders: list[str], *, only_to_close: bool) -> None:
    """Give the folders between the items their access. Those that no item needed are made now."""
    job = driver.job
    for folder in sorted(folders) if driver.holds_lock and not driver.stop.requested else ():
        # A file that stands in a folder's way has a row of its own.
        with suppress(FileExistsError, FileNotFoundError, NotADirectoryError):
            try:
                if folder != ROOT and not only_to_close and job.selection.wants(folder):
                    make_folder(job, folder)
                if only_to_close or not driver.report.gone:
                    follow_access(job, folder, only_to_close=only_to_close)
            except FailedError as error:
                driver.stop.fail(RunError(f"cannot write to {job.home}: {error}"))


def _second_pass(driver: Driver, to_copy: Spool[Task]) -> None:
    if not to_copy:
        return
    driver.begin_stage(PROGRESS_NAMES[driver.job.mode], len(to_copy))
    queue = CommitQueue(to_copy, len(to_copy), driver.workers.pool, driver.limit)
    driver.commit(migrate_and_commit, queue, driver.destination)

    # Past --limit the packages are copied as they are, and stay pending.
    rest = CommitQueue(chain.from_iterable(queue.rest()), queue.left, driver.workers.pool)
    driver.commit(partial(migrate_and_commit, migrates=False), rest, driver.destination)
    driver.report_unreached(rest)
