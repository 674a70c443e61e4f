"""A run on a tree, top to bottom: survey, remove, close, migrate, commit, report.

It has the shape of an upgrade in place. The first pass changes nothing, and finds the items in which the
tree may differ from its source. The second removes what has gone, and puts in place what is new.
"""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import chain, islice

from msgspec.structs import asdict

from levelshift.catalogue.listing import ROOT
from levelshift.destinations.commit import Committed, Destination, commit
from levelshift.destinations.into.access import close_to_readers, follow_access, make_folder
from levelshift.destinations.into.contents import parents_of
from levelshift.destinations.into.planning import Task, plan_item
from levelshift.destinations.into.record import mark_as_tree, read_marker
from levelshift.destinations.into.survey import Name, Survey, search_both, survey_name
from levelshift.destinations.into.tree import Tree
from levelshift.destinations.into.version1 import convert_record
from levelshift.disk.trees import remove_if_empty
from levelshift.errors import RunError
from levelshift.log import log
from levelshift.problems import FailedError
from levelshift.results import MOST_RESULT_BYTES
from levelshift.run.discovery import Discovery, lost_results
from levelshift.run.driver import Driver, attempt_at
from levelshift.run.queues import CommitQueue, Spool
from levelshift.run.upgrade import PROGRESS_NAMES
from levelshift.stages.discover import FirstPass, found_root
from levelshift.stages.job import Job
from levelshift.state.folder import prepare_state
from levelshift.state.target import catalogue_target, set_target
from levelshift.summary import is_alarming_share
from levelshift.workers.batches import Feed, Lost

_SHOWN_REMOVALS = 5


def upgrade_into(driver: Driver) -> None:
    """Make the tree what a first build would give, and give every package of the source its row."""
    job = driver.job
    if driver.holds_lock:
        convert_record(job.home)
        if read_marker(job.home) is None:
            mark_as_tree(job.home, job.root)
    with closing(Tree(job)) as tree, closing(Spool[Task]()) as to_copy:
        survey = _first_pass(driver, tree, to_copy)
        # First, since something new may need the name of something that has gone.
        _remove(driver, tree, survey)
        _close_folders(driver, survey.folders)
        _second_pass(driver, to_copy)
        _finish_folders(driver, tree, survey.folders)
    if driver.has_upgraded_all:
        own = catalogue_target(job.home)
        is_rise = own is None or own.release < job.target.release
        if is_rise and (driver.report.tally.changed_in_tree or driver.report.gone):
            log.warning("the tree's target does not rise while it holds what its source does not")
        else:
            driver.moved_target = set_target(job.home, driver.info.run_id, job.target.release)


def survey_batch(job: Job, names: Feed[Name]) -> Survey:
    """The first pass, in a worker."""
    survey = Survey()
    with closing(Tree(job)) as tree:
        for name in names:
            survey_name(tree, name, survey)
            if survey.size > MOST_RESULT_BYTES:
                break  # the names that are left come back in another batch
    return survey


def migrate_and_commit(
    destination: Destination, job: Job, tasks: Feed[Task], *, migrates: bool = True
) -> Committed:
    """The second pass, in a worker. Each plan is made only as commit asks for it."""
    with closing(Tree(job)) as tree:
        plans = (plan_item(tree, task, migrates=migrates) for task in tasks)
        return commit(job, plans, destination, attempt_at(tasks.batch))


def _first_pass(driver: Driver, tree: Tree, to_copy: Spool[Task]) -> Survey:
    root = Name(**asdict(found_root(driver.job.root)))
    discovery: Discovery = Discovery(driver, root, partial(search_both, tree, lambda: discovery.has_enough))
    whole = Survey()
    for survey in driver.workers.map(survey_batch, discovery.next_batch):
        if isinstance(survey, Lost):
            survey = Survey(FirstPass(lost_results(list(survey.batch.items), survey.cause)))
        whole.removals += survey.removals
        whole.folders += survey.folders
        whole.gone_folders += survey.gone_folders
        whole.has_selected |= survey.has_selected
        to_copy.add(survey.batch.second_pass)
        driver.report.add(survey.batch.results)
        discovery.note(survey.batch)
    discovery.check_enough_packages(has_selected=whole.has_selected)
    return whole


def _remove(driver: Driver, tree: Tree, survey: Survey) -> None:
    removals = sorted(survey.removals, key=lambda task: task.path)
    queue = CommitQueue(removals, len(removals), driver.workers.pool)
    if removals and not driver.stop.requested and _may_remove(driver, tree, removals):
        driver.begin_stage("remove", len(removals))
        migrates = driver.limit is None
        driver.commit(partial(migrate_and_commit, migrates=migrates), queue, driver.destination)
    driver.report_unreached(queue)
    if _may_write(driver) and not driver.report.gone:
        for folder in sorted(survey.gone_folders, reverse=True):
            remove_if_empty(f"{driver.job.home}/{folder}")


def _may_remove(driver: Driver, tree: Tree, removals: list[Task]) -> bool:
    """So many packages may have gone that it looks like an accident, unless `--only` names them."""
    job = driver.job
    named = tuple(f"{path}/" for path in driver.options.only if not os.path.lexists(f"{job.root}/{path}"))
    gone = {package for task in removals for package in task.gone_packages}
    count = sum(1 for package in gone if not f"{package}/".startswith(named))
    # Counted only as far as it matters. The record also has those that someone removed from both.
    served = (path for path in tree.record.packages() if os.path.lexists(f"{job.home}/{path}"))
    packages = len(list(islice(served, 10 * count)))
    allowed = driver.options.max_removals
    if is_alarming_share(count, packages) if allowed is None else count > allowed:
        driver.report.gone = count
        log.warning(
            "%s packages have gone from the source, so nothing is removed from %s; "
            "if that is intended, run again with --max-removals %d",
            f"{count:,}",
            job.home,
            count,
        )
        return False
    if gone and not driver.holds_lock:
        names = ", ".join(sorted(gone)[:_SHOWN_REMOVALS])
        log.warning("what has gone from the source would be removed: %s (%s)", f"{len(gone):,}", names)
    return True


def _close_folders(driver: Driver, folders: list[str]) -> None:
    """Before anything new is put in them, the folders between the items lose the readers that they must."""
    for folder in sorted(folders) if _may_write(driver) else ():
        with _changing_a_folder(driver):
            follow_access(driver.job, folder, only_to_close=True)


def _finish_folders(driver: Driver, tree: Tree, folders: list[str]) -> None:
    """Make the empty ones. A folder gains readers only once all that is in it has followed the source."""
    job = driver.job
    behind = [path for path in driver.report.not_followed if os.path.lexists(f"{job.home}/{path}")]
    for path in behind if driver.holds_lock else ():
        close_to_readers(tree, path)
    held = {folder for path in behind for folder in (ROOT, *parents_of(path), path)}
    for folder in sorted(filter(job.selection.wants, folders)) if _may_write(driver) else ():
        with _changing_a_folder(driver):
            make_folder(job, folder)
            if folder not in held and not driver.report.gone:
                follow_access(job, folder)
    if ROOT in folders and _may_write(driver):
        prepare_state(job.home)  # which is open to those who may write to the root


@contextmanager
def _changing_a_folder(driver: Driver) -> Iterator[None]:
    try:
        # A file that stands in a folder's way has a row of its own.
        with suppress(FileExistsError, FileNotFoundError, NotADirectoryError):
            yield
    except FailedError as error:
        driver.stop.fail(RunError(f"cannot write to {driver.job.home}: {error}"))


def _may_write(driver: Driver) -> bool:
    return driver.holds_lock and not driver.stop.requested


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
