"""A preflight or an upgrade, top to bottom: discover, preflight, migrate, commit, report.

The catalogue is gone through twice. The first pass discovers and preflights every package, and changes
nothing. The second migrates and commits those that need it. Workers run the stages, a batch at a time,
and the driver reports what they send back. A preflight or a dry run differs only in its destination.
"""

from contextlib import closing
from functools import partial

from levelshift.destinations.commit import Committed, Destination, commit
from levelshift.destinations.dry_run import DryRun
from levelshift.destinations.into.record import source_of, unmark
from levelshift.log import log
from levelshift.results import MOST_RESULT_BYTES, Outcome
from levelshift.run.discovery import Discovery, lost_results
from levelshift.run.driver import Driver, attempt_at
from levelshift.run.queues import CommitQueue, Spool
from levelshift.stages.discover import FirstPass, Found, discover, found_root, search_folder
from levelshift.stages.job import Job
from levelshift.stages.migrate import migrate
from levelshift.stages.preflight import Preflighted, preflight
from levelshift.state.target import raise_target
from levelshift.summary import Mode
from levelshift.workers.batches import Feed, Lost

PROGRESS_NAMES = {Mode.PREFLIGHT: "census", Mode.DRY_RUN: "dry run", Mode.UPGRADE: "upgrade"}


def upgrade(driver: Driver) -> None:
    """Give every package of the catalogue its row, and write those that the destination takes."""
    with closing(Spool[Preflighted]()) as migrate_set:  # on disk, so that memory stays flat
        _first_pass(driver, migrate_set)
        if driver.holds_lock and not driver.stop.requested and (source := source_of(driver.job.root)):
            unmark(driver.job.root)
            log.warning("%s is now a catalogue of its own, and follows %s no more", driver.job.root, source)
        if migrate_set:
            _second_pass(driver, migrate_set)
    if driver.has_upgraded_all:
        # From now on a command without --to takes this release.
        driver.moved_target = raise_target(driver.job.root, driver.info.run_id, driver.job.target.release)


def discover_and_preflight(job: Job, names: Feed[Found]) -> FirstPass[Preflighted]:
    """The first pass, in a worker."""
    batch = FirstPass[Preflighted]()
    size = 0
    for name in names:
        discovered = discover(job, name)
        if discovered.concerns_driver:  # such as a folder that is still to be searched
            batch.others.append(discovered.without_package())
        if discovered.package is None:
            continue
        if discovered.package.is_remembered:  # --deep-changed has checked it before
            batch.remembered.append(name)
            continue
        package = preflight(job, discovered.package)
        if package is None:  # a file that is no archive
            continue
        is_to_migrate = package.result.outcome is Outcome.PENDING and job.mode is not Mode.PREFLIGHT
        # Under --deep, or where there is no claim to go by, only a package's content can decide.
        if is_to_migrate or package.must_open:
            batch.second_pass.append(package)
        else:
            batch.results.append(package.result)
        size += package.result.size()
        if size > MOST_RESULT_BYTES:
            break  # the names that are left come back in another batch
    return batch


def migrate_and_commit(destination: Destination, job: Job, packages: Feed[Preflighted]) -> Committed:
    """The second pass, in a worker. Each plan is made only as commit asks for it."""
    plans = (migrate(job, package) for package in packages)
    return commit(job, plans, destination, attempt_at(packages.batch))


def _first_pass(driver: Driver, migrate_set: Spool[Preflighted]) -> None:
    discovery = Discovery(driver, found_root(driver.job.root), partial(search_folder, driver.job))
    for batch in driver.workers.map(discover_and_preflight, discovery.next_batch):
        if isinstance(batch, Lost):  # its worker died or hung, or the run is stopping
            batch = FirstPass(lost_results(list(batch.batch.items), batch.cause))
        migrate_set.add(batch.second_pass)
        driver.report.add(batch.results)
        discovery.note(batch)
    discovery.check_enough_packages()


def _second_pass(driver: Driver, migrate_set: Spool[Preflighted]) -> None:
    driver.begin_stage(PROGRESS_NAMES[driver.job.mode], len(migrate_set))
    queue = CommitQueue(migrate_set, len(migrate_set), driver.workers.pool, driver.limit)
    driver.commit(migrate_and_commit, queue, driver.destination)

    # Past --limit nothing is written, but a package that preflight could not decide is still opened.
    with closing(Spool[Preflighted]()) as undecided:
        for packages in queue.rest():
            driver.report.add([package.result for package in packages if not package.must_open])
            undecided.add([package for package in packages if package.must_open])
        queue = CommitQueue(undecided, len(undecided), driver.workers.pool)
        driver.commit(migrate_and_commit, queue, DryRun())
        driver.report_unreached(queue)
