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

from levelshift.run.discovery import Discovery
from levelshift.run.driver import Driver
from levelshift.run.layouts import LayoutEvidence
from levelshift.run.queues import CommitQueue, Spool
from levelshift.summary import Mode
from levelshift.workers.batches import LostBatch

_PROGRESS_NAMES = {Mode.PREFLIGHT: "census", Mode.DRY_RUN: "dry run", Mode.UPGRADE: "upgrade"}


def upgrade(driver: Driver) -> None:
    """Give every package its row, and write those that the destination takes."""
    destination = driver.destination
    if driver.holds_lock:
        destination.prepare(driver.job)
    with closing(Spool[Any]()) as tasks:  # on disk, so that memory stays flat
        _first_pass(driver, tasks)
        _remove(driver)  # first, since something new may need the name of something that has gone
        if driver.holds_lock and not driver.stop.requested:
            destination.before_writing(driver.job, driver.stop)
        if tasks:
            _second_pass(driver, tasks)
    # Only a check in full opens the levels, so what they say of our layouts is known only now.
    driver.check_layouts(driver.report.layouts, "no upgrade to this target must be served")
    if driver.holds_lock:
        destination.after_writing(driver.job, driver.stop)
    if driver.has_upgraded_all:
        # From now on a command without --to takes this release.
        driver.moved_target = destination.move_target(driver.job)


def _first_pass(driver: Driver, tasks: Spool[Any]) -> None:
    discovery = Discovery(driver)
    unreported = LayoutEvidence()
    for survey in driver.workers.map(driver.destination.survey, discovery.next_batch):
        if isinstance(survey, LostBatch):  # its worker died or hung, or the run is stopping
            discovery.note_lost(survey)
            continue
        tasks.add(survey.second_pass)
        unreported.see(task.result for task in survey.second_pass)
        driver.report.add(survey.results)
        driver.destination.note_survey(survey)
        discovery.note(survey)
    discovery.check_enough_packages()
    driver.check_layouts(unreported.joined_with(driver.report.layouts), "nothing was changed")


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
    driver.begin_stage(_PROGRESS_NAMES[driver.job.mode], len(tasks))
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
    driver.commit(partial(driver.destination.plans, migrates=migrates), queue)
