"""A preflight or an upgrade, top to bottom: discover, preflight, migrate, commit, report.

The catalogue is gone through twice. The first pass discovers and preflights every package, and changes
nothing. The second migrates and commits those that need it. Workers run the stages, a batch at a time,
and the driver reports what they send back.

This one flow serves an upgrade in place, a tree and a single package, and the dry run of each. Whatever
differs between them is in the `Destination`.
"""

from contextlib import closing
from functools import partial
from typing import Any

from levelshift.destinations.protocol import Task
from levelshift.results import Partition
from levelshift.run.discovery import Discovery
from levelshift.run.driver import Driver
from levelshift.run.layouts import LayoutEvidence
from levelshift.run.queues import CommitQueue, Spool
from levelshift.stages.job import Job
from levelshift.summary import Mode
from levelshift.workers.batches import LostBatch

_PROGRESS_NAMES = {Mode.PREFLIGHT: "census", Mode.DRY_RUN: "dry run", Mode.UPGRADE: "upgrade"}


def upgrade(driver: Driver) -> None:
    """Give every package its row, and write those that the destination takes."""
    destination = driver.destination
    if driver.holds_lock:
        destination.prepare(driver.job)
    # The tasks wait on disk, so that memory stays flat.
    with closing(Spool[Any]()) as to_check, closing(Spool[Any]()) as to_migrate:
        _first_pass(driver, to_check, to_migrate)
        _remove(driver)  # first, since something new may need the name of something that has gone
        if driver.holds_lock and not driver.stop.requested:
            destination.before_writing(driver.job, driver.stop)
        if to_check or to_migrate:
            driver.begin_stage(_PROGRESS_NAMES[driver.job.mode], len(to_check) + len(to_migrate))
        # The levels that the game saved at the target go first, so that they test our layouts in time.
        for tasks in filter(None, (to_check, to_migrate)):
            _second_pass(driver, tasks)
            driver.check_layouts(driver.report.layouts)
    if driver.holds_lock:
        destination.after_writing(driver.job, driver.stop)
    if driver.has_upgraded_all:
        # From now on a command without --to takes this release.
        driver.moved_target = destination.move_target(driver.job)


def _first_pass(driver: Driver, to_check: Spool[Any], to_migrate: Spool[Any]) -> None:
    discovery = Discovery(driver)
    unreported = LayoutEvidence()
    for survey in driver.workers.map(driver.destination.survey, discovery.next_batch):
        if isinstance(survey, LostBatch):  # its worker died or hung, or the run is stopping
            discovery.note_lost(survey)
            continue
        to_check.add([task for task in survey.second_pass if _is_only_checked(driver.job, task)])
        to_migrate.add([task for task in survey.second_pass if not _is_only_checked(driver.job, task)])
        unreported.see(task.result for task in survey.second_pass)
        driver.report.add(survey.results)
        driver.destination.note_survey(survey)
        discovery.note(survey)
    discovery.check_enough_packages()
    driver.check_layouts(unreported.joined_with(driver.report.layouts))


def _is_only_checked(job: Job, task: Task) -> bool:
    """Whether its metadata is current, so that it is opened only to be checked in full."""
    return job.deep and task.result.partition is Partition.CURRENT


def _remove(driver: Driver) -> None:
    removals = driver.destination.removals()
    queue = CommitQueue(removals, len(removals), driver.workers.pool)
    if removals and not driver.stop.requested:
        driver.report.gone = driver.destination.too_many_gone(driver.job)
        if not driver.report.gone:
            driver.begin_stage("remove", len(removals))
            _commit(driver, queue, migrates=driver.limit is None)
    driver.report_unreached(queue)


def _second_pass(driver: Driver, tasks: Spool[Any]) -> None:
    queue = CommitQueue(tasks, len(tasks), driver.workers.pool, driver.limit)
    _commit(driver, queue, migrates=True)

    # What is left is past --limit, or the run is stopping.
    is_due = driver.destination.is_due_past_limit
    with closing(Spool[Any]()) as rest:
        for batch in queue.rest():
            driver.report.add([task.result for task in batch if not is_due(task)])
            rest.add(list(filter(is_due, batch)))
        queue = CommitQueue(rest, len(rest), driver.workers.pool)
        _commit(driver, queue, migrates=False)
        driver.report_unreached(queue)


def _commit(driver: Driver, queue: CommitQueue[Any], *, migrates: bool) -> None:
    driver.commit(partial(driver.destination.planner, migrates=migrates), queue)
