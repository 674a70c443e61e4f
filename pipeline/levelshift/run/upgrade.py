"""A preflight or an upgrade, top to bottom: discover, preflight, migrate, commit, report.

The catalogue is gone through twice. The first pass discovers and preflights every package, and changes
nothing. The second migrates and commits those that need it. Workers run the stages, a batch at a time,
and the driver reports what they send back.

This one flow serves an upgrade in place, a tree and a single package, and the dry run of each. Whatever
differs between them is in the `Destination`.
"""

from collections.abc import Sequence
from contextlib import closing, nullcontext
from functools import partial
from typing import Any

from levelshift.destinations.protocol import Task
from levelshift.disk.spool import Spool
from levelshift.errors import RunError
from levelshift.results import Partition, Result
from levelshift.run.discovery import Discovery
from levelshift.run.driver import Driver
from levelshift.run.queues import CommitQueue
from levelshift.stages.job import Job
from levelshift.stages.plan import Permit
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
        # Other packages' failures must not keep a takedown from a tree.
        with driver.report.sparing_the_budget() if driver.job.into else nullcontext():
            _first_pass(driver, to_check, to_migrate)
            _remove(driver)  # first, also since something new may need the name of something that has gone
        if to_check or to_migrate:
            driver.begin_stage(_PROGRESS_NAMES[driver.job.mode], len(to_check) + len(to_migrate))
        # The levels that the game saved at the target go first, so that they test our layouts in time.
        for tasks in filter(None, (to_check, to_migrate)):
            _second_pass(driver, tasks)
    if driver.holds_lock:
        driver.report.add(destination.after_writing(driver.job, driver.stop))
    driver.check_catalogue()
    if driver.report.has_lost_many():
        driver.stop.fail(
            RunError(f"much of {driver.job.root} went away during the run; is all of it mounted?")
        )
    if doubt := driver.report.layouts.verdict():
        driver.note_incomplete(doubt)
    elif driver.has_upgraded_all:
        # From now on a command without --to takes this release.
        driver.moved_target = destination.move_target(driver.job)


def _first_pass(driver: Driver, to_check: Spool[Any], to_migrate: Spool[Any]) -> None:
    discovery = Discovery(driver)
    for survey in driver.workers.map(driver.destination.survey, discovery.next_batch):
        if isinstance(survey, LostBatch):  # its worker died or hung, or the run is stopping
            discovery.note_lost(survey)
            continue
        to_check.add([task for task in survey.second_pass if _is_only_checked(driver.job, task)])
        to_migrate.add([task for task in survey.second_pass if not _is_only_checked(driver.job, task)])
        driver.report.layouts.see(task.result for task in survey.second_pass)
        driver.report.add(survey.results)
        driver.destination.note_survey(survey)
        discovery.note(survey)
        driver.check_catalogue()
    driver.check_catalogue()
    discovery.check_enough_packages()


def _is_only_checked(job: Job, task: Task) -> bool:
    """Whether its metadata is current, so that it is opened only to be checked in full."""
    return job.deep and task.result.partition is Partition.CURRENT


def _remove(driver: Driver) -> None:
    removals = driver.destination.removals(driver.job, driver.stop)
    driver.report.gone = removals.count
    driver.report.has_held_back = removals.count > 0
    driver.report.kept = removals.foreign
    driver.report.add([*removals.problems, *(task.result for task in removals.held)])
    if count := sum(map(len, removals.rounds)):
        driver.begin_stage("remove", count)
    for tasks in filter(None, removals.rounds):
        _second_pass(driver, tasks)
    if removals.error:
        driver.stop.fail(removals.error)


def _second_pass(driver: Driver, tasks: Spool[Any] | list[Any]) -> None:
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
    """Commit a queue's tasks. Once a layout comes into doubt, the rest of them go on with a new permit."""
    layouts = driver.report.layouts
    permit = Permit(migrates, layouts.doubted)
    queue.is_paused = False

    def pause_on_new_doubt(results: Sequence[Result]) -> None:
        queue.is_paused = layouts.doubted != permit.doubted

    driver.commit(partial(driver.destination.planner, permit=permit), queue, pause_on_new_doubt)
    if queue.is_paused:
        _commit(driver, queue, migrates=migrates)
