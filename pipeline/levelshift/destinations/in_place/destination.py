"""An upgrade in place: its preflight, its plans, its target and its recovery."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from levelshift.destinations.protocol import Attempt, Destination
from levelshift.log import log
from levelshift.results import Outcome, Result
from levelshift.stages.discover import Candidate, PreflightBatch, discover
from levelshift.stages.migrate import migrate
from levelshift.stages.plan import Leave, Permit, Plan, Rewrite
from levelshift.stages.preflight import PreflightResult, preflight
from levelshift.stages.run_setup import RunSetup
from levelshift.state import journal, recovery
from levelshift.state.journal import Damage, Position
from levelshift.state.record import source_of, unmark
from levelshift.state.runs import RunFolder, runs_ahead
from levelshift.state.target import raise_target
from levelshift.summary import Mode
from levelshift.workers.batches import BatchFeed


class InPlace(Destination[PreflightResult]):
    """The catalogue itself. Only the packages that need migrating are written."""

    @staticmethod
    def preflight_batch(setup: RunSetup, names: BatchFeed[Candidate]) -> PreflightBatch[PreflightResult]:
        """Discover and preflight each name."""
        batch = PreflightBatch[PreflightResult]()

        def look_at(name: Candidate) -> PreflightResult | None:
            discovered = discover(setup, name)
            package = None
            if discovered.package and name.remembered and discovered.package.is_remembered:
                batch.remembered.append(name)  # --deep-changed has checked it before
            elif discovered.package:
                package = preflight(setup, discovered.package)
            # This comes last, or it would be added twice when a preflight that needs too much memory
            # is broken off and begun again.
            if discovered.concerns_driver:  # such as a folder that is still to be searched
                batch.others.append(discovered.without_package())
            return package

        for package in filter(None, names.map(look_at, _size_of)):
            is_to_migrate = package.result.outcome is Outcome.PENDING and setup.mode is not Mode.PREFLIGHT
            # Under --deep, or where there is no claim to go by, only a package's content can decide.
            if is_to_migrate or package.must_open:
                batch.tasks.append(package)
            else:
                batch.results.append(package.result)
        return batch

    @staticmethod
    @contextmanager
    def planner(
        setup: RunSetup, attempt: Attempt, *, permit: Permit
    ) -> Iterator[Callable[[PreflightResult], Plan]]:
        yield partial(_plan, setup, permit)

    def is_due_past_limit(self, task: PreflightResult) -> bool:
        """Whether preflight could not decide the package. Past `--limit` nothing else is opened."""
        return task.must_open

    def move_target(self, setup: RunSetup) -> bool:
        release = setup.target.release
        canaries = (
            run for run in runs_ahead(setup.root) if (run.info().target_generation or 0) <= release.mg
        )
        since = next((run.run_id for run in canaries), setup.run_id)
        return raise_target(setup.root, setup.run_id, release, since)

    @staticmethod
    def tidy(runs: Sequence[RunFolder]) -> Sequence[RunFolder]:
        return recovery.tidy(runs)

    @staticmethod
    def recover(run: RunFolder) -> Iterator[Result]:
        """Give each package one result, however many attempts it took."""
        positions: defaultdict[str, list[Position]] = defaultdict(list)
        for item in run.read():
            if isinstance(item, Damage):
                log.warning("the journal is damaged: %s", item.message)
            else:
                positions[item.entry.path].append(item.position)
        for attempts in positions.values():
            yield recovery.recover_package(run.root, [journal.read_entry(position) for position in attempts])


def detach_from_source(root: str) -> None:
    """If a tree is about to be upgraded in place, make it a catalogue of its own."""
    if source := source_of(root):
        unmark(root)
        log.warning("%s is now a catalogue of its own, and follows %s no more", root, source)


def _size_of(package: PreflightResult | None) -> int:
    return package.result.size() if package else 0


def _plan(setup: RunSetup, permit: Permit, package: PreflightResult) -> Plan:
    plan = migrate(setup, package)
    if isinstance(plan, Rewrite) and not permit.allows(plan):
        plan.close()
        return Leave(plan.path, plan.result)
    return plan
