"""An upgrade of one package into a folder, top to bottom: preflight, migrate, commit, report."""

import os

from msgspec import Struct

from levelshift.destinations.commit import Committed, Destination, commit
from levelshift.destinations.into.one_package import PackagePlan, files_of
from levelshift.problems import PackageError
from levelshift.reasons import left_alone
from levelshift.results import Outcome, Result, blank_result
from levelshift.run.driver import Driver, attempt_at
from levelshift.run.queues import CommitQueue
from levelshift.stages.job import Job
from levelshift.stages.migrate import migrate
from levelshift.stages.named import preflight_named
from levelshift.stages.plan import Plan
from levelshift.workers.batches import Feed


class Named(Struct, frozen=True):
    """The package, by its name in the job's folder."""

    path: str

    @property
    def result(self) -> Result:
        """What stands if no worker reaches it."""
        return blank_result(self.path).unwritten(Outcome.PENDING)


def upgrade_package(path: str, driver: Driver) -> None:
    """Write the package, unless it cannot be upgraded."""
    queue = CommitQueue([Named(os.path.basename(path))], 1, driver.workers.pool)
    driver.commit(migrate_and_commit, queue, driver.destination)
    driver.report_unreached(queue)


def migrate_and_commit(destination: Destination, job: Job, packages: Feed[Named]) -> Committed:
    """In a worker, which gives a stranger's upload its limits of time and memory."""
    plans = (_plan(job, package.path) for package in packages)
    return commit(job, plans, destination, attempt_at(packages.batch))


def _plan(job: Job, path: str) -> Plan:
    package = preflight_named(job, path)
    if package.result.reason:
        return Plan(path, package.result)
    try:
        files = files_of(job, path)
    except (OSError, PackageError) as problem:
        return Plan(path, left_alone(package.result, problem))
    plan = migrate(job, package)  # whatever its metadata claims
    return PackagePlan(plan.path, plan.result, plan.change, files=files)
