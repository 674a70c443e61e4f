"""A preflight or an upgrade, top to bottom: discover, preflight, migrate, commit, report.

Every package is discovered and preflighted before any is changed. Then those that need it are migrated and
committed. Workers run the stages, a batch at a time, and the driver reports each result as it arrives.

This serves a catalogue and a single package, and the dry run of each. The `Destination` has what differs
between them. A tree goes through the same stages, with a few more between them: see `upgrade_tree.py`.
"""

from collections.abc import Sequence
from contextlib import closing
from functools import partial

from levelshift.destinations.in_place.destination import detach_from_source
from levelshift.destinations.protocol import Task
from levelshift.disk.spool import Spool
from levelshift.errors import RunError
from levelshift.results import Result
from levelshift.run.discovery import Discovery
from levelshift.run.driver import Driver
from levelshift.run.queues import CommitQueue, WaitingTasks
from levelshift.stages.plan import Permit
from levelshift.summary import Mode
from levelshift.workers.batches import LostBatch

_PROGRESS_NAMES = {Mode.PREFLIGHT: "census", Mode.DRY_RUN: "dry run", Mode.UPGRADE: "upgrade"}


def upgrade(driver: Driver) -> None:
    """Give every package its row, and write those that need migrating."""
    with closing(WaitingTasks(driver.setup)) as waiting:
        discover_and_preflight(driver, waiting)
        if driver.holds_lock and not driver.stop.requested:
            detach_from_source(driver.setup.root)
        migrate_and_commit(driver, waiting)
    report_on_the_whole(driver)


def discover_and_preflight(driver: Driver, waiting: WaitingTasks) -> None:
    """Report each package that its metadata decides, and add the others to `waiting`. No package changes.

    The two stages go hand in hand, because only a look at a folder shows whether it is a package or must
    be searched for more.
    """
    discovery = Discovery(driver)
    for batch in driver.workers.map(driver.destination.preflight_batch, discovery.next_batch):
        if isinstance(batch, LostBatch):  # its worker died or hung, or the run is stopping
            discovery.note_lost(batch)
            continue
        waiting.add(batch.tasks)
        driver.report.layouts.see(task.result for task in batch.tasks)
        driver.report.add(batch.results)
        if driver.tree:
            driver.tree.note_findings(batch)
        discovery.note(batch)
        driver.check_catalogue()
    driver.check_catalogue()
    discovery.check_enough_packages()


def migrate_and_commit(driver: Driver, waiting: WaitingTasks) -> None:
    """Have the workers open each package that waits, migrate it if it needs that, and write it.

    A preflight or a dry run comes here too, with a writer that writes nothing.
    """
    if count := len(waiting.to_check) + len(waiting.to_migrate):
        driver.begin_stage(_PROGRESS_NAMES[driver.setup.mode], count)
    # Under --deep the current packages are opened too, and they go first. The game saved their blobs at the
    # target, so if those do not fit our layouts, the run knows it before it writes a blob in such a layout.
    commit_tasks(driver, waiting.to_check)
    commit_tasks(driver, waiting.to_migrate)


def report_on_the_whole(driver: Driver) -> None:
    """Judge what no single package's row shows, and move the target if the upgrade ran to its end.

    A package that was left alone does not hold the target back, since every catalogue has a few.
    The driver then publishes the report, as it does however a run ends.
    """
    driver.check_catalogue()
    if driver.report.has_lost_many():
        driver.stop.fail(
            RunError(f"much of {driver.setup.root} went away during the run; is all of it mounted?")
        )
    if doubt := driver.report.layouts.verdict():
        driver.note_incomplete(doubt)
    elif driver.has_upgraded_all:
        # From now on a command without --to takes this release.
        driver.moved_target = driver.destination.move_target(driver.setup)


def commit_tasks(driver: Driver, tasks: Spool[Task] | Sequence[Task]) -> None:
    """Plan and write these tasks, and give each its row. No more are migrated than `--limit` allows."""
    if not tasks:
        return
    queue = CommitQueue(tasks, len(tasks), driver.workers.pool, driver.limit)
    _commit_queue(driver, queue, migrates=True)

    # What is left is past --limit, or the run is stopping.
    is_due = driver.destination.is_due_past_limit
    with closing(Spool[Task]()) as rest:
        for batch in queue.rest():
            driver.report.add([task.result for task in batch if not is_due(task)])
            rest.add(list(filter(is_due, batch)))
        queue = CommitQueue(rest, len(rest), driver.workers.pool)
        _commit_queue(driver, queue, migrates=False)
        driver.report_unreached(queue)


def _commit_queue(driver: Driver, queue: CommitQueue[Task], *, migrates: bool) -> None:
    """Commit a queue's tasks. Once a layout comes into doubt, the rest of them go on with a new permit."""
    layouts = driver.report.layouts
    permit = Permit(migrates, layouts.doubted)
    queue.is_paused = False

    def pause_on_new_doubt(results: Sequence[Result]) -> None:
        queue.is_paused = layouts.doubted != permit.doubted

    driver.commit(partial(driver.destination.planner, permit=permit), queue, pause_on_new_doubt)
    if queue.is_paused:
        _commit_queue(driver, queue, migrates=migrates)
