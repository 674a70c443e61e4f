"""An upgrade into a tree, top to bottom.

It has the stages of `upgrade.py`. A tree must also lose what its source has lost, and its folders must
follow the source's.
"""

from contextlib import closing

from levelshift.destinations.into.removals import Removals
from levelshift.run.driver import Driver
from levelshift.run.queues import WaitingTasks
from levelshift.run.upgrade import (
    commit_tasks,
    discover_and_preflight,
    migrate_and_commit,
    report_on_the_whole,
)


def upgrade_tree(driver: Driver) -> None:
    """Give every package its row, and make the tree what a first build from its source would give."""
    tree = driver.tree
    assert tree is not None
    if driver.holds_lock:
        tree.prepare_record(driver.setup)
    with closing(WaitingTasks(driver.setup)) as waiting:
        # However many other packages fail, a package that was taken down must leave the tree.
        with driver.report.sparing_the_budget():
            discover_and_preflight(driver, waiting)
            # Removals also come first because something new may need the name of something that has gone.
            _remove(driver, tree.begin_removals(driver.setup, driver.stop))
        migrate_and_commit(driver, waiting)
    if driver.holds_lock:
        driver.report.add(tree.finish_folders(driver.setup, driver.stop))
    report_on_the_whole(driver)


def _remove(driver: Driver, removals: Removals) -> None:
    """Report the removals that are held back, and make the others."""
    driver.report.gone = removals.held_count
    driver.report.has_held_back = removals.held_count > 0
    driver.report.kept = removals.foreign
    driver.report.add([*removals.problems, *(task.result for task in removals.held)])
    if count := sum(map(len, removals.rounds)):
        driver.begin_stage("remove", count)
    for tasks in removals.rounds:
        commit_tasks(driver, tasks)
    if removals.error:
        driver.stop.fail(removals.error)
