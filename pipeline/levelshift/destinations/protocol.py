"""What every destination provides, so that one flow serves them all: `run/upgrade.py`.

A `Destination` is where a run's packages go: the catalogue itself, a tree, or a folder for one package. The
driver has it. Its `Writer` goes to the workers, which commit each batch of plans as one `Group`. A run that
must write nothing has the same destination, with `DryRun` as its writer.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Generator, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, closing
from typing import Any, ClassVar, Generic, Protocol, Self, TypeAlias, TypeVar

from msgspec import Struct

from levelshift.reasons import spends_budget
from levelshift.results import Result
from levelshift.stages.discover import (
    Candidate,
    PassedOverName,
    PreflightBatch,
    Search,
    found_root,
    search_folder,
)
from levelshift.stages.plan import Permit, Plan
from levelshift.stages.run_setup import RunSetup
from levelshift.state.record import RecordUpdate
from levelshift.state.runs import RunFolder
from levelshift.workers.batches import Batch, BatchFeed

_SECONDS_PER_BATCH = 5.0
"""After this long a batch begins no other package, so that progress shows and a stop loses little."""


class Task(Protocol):
    """A package that waits for a worker to plan and commit it."""

    @property
    def path(self) -> str:
        """Where it is, relative to the catalogue."""

    @property
    def result(self) -> Result:
        """The result that stands if no worker reaches it."""


AnyTask = TypeVar("AnyTask", bound=Task)
Planner: TypeAlias = Callable[[RunSetup, "Attempt"], AbstractContextManager[Callable[[AnyTask], Plan]]]
"""Gives a function that makes a plan of a task, for the length of one batch."""


class Attempt(Struct, frozen=True):
    """One attempt at a batch of packages."""

    paths: Collection[str]
    number: int
    earlier: tuple[int, ...] = ()
    """The attempts that these packages were in before, which may have written some of them."""
    is_retry: bool = False
    """Whether the worker of the last of those died or hung."""

    @classmethod
    def at(cls, batch: Batch[AnyTask]) -> Self:
        """The attempt that a worker makes when it is given this batch."""
        return cls({task.path for task in batch.items}, batch.number, batch.earlier, batch.is_retry)


class CommitResult(Struct, frozen=True):
    """What became of a batch: one result for each plan."""

    results: list[Result]
    unwritten: tuple[str, ...] = ()
    """The packages, by their path in the report, that were journalled and then left as they were."""
    fatal: str | None = None
    """Why the run must stop."""
    untidy: bool = False
    """Whether temporary files may be left."""
    to_remember: tuple[Result, ...] = ()
    """What a check in full would now say of the packages that were checked and then written."""
    for_record: Sequence[RecordUpdate] = ()
    """What a tree's record must say once the results are reported."""


class Group(Protocol):
    """The packages of one batch, on their way to a destination. They share their syncs."""

    @property
    def is_full(self) -> bool:
        """Whether it should take no more."""

    def add(self, plan: Plan) -> Result:
        """Prepare one package, and say how it stands so far. Several threads may call it at once."""

    def finish(self) -> CommitResult:
        """Write what was prepared."""

    def close(self) -> None:
        """Release what it holds, finished or not."""


class Writer(Protocol):
    """Writes plans to a destination. It is sent to the workers with each batch."""

    needs_lock: ClassVar[bool]
    """Whether it changes a folder that has a lock and a journal."""

    def open(self, setup: RunSetup, attempt: Attempt) -> Group:
        """Begin a batch, in a worker."""

    def salvage(self, setup: RunSetup, attempt: Attempt, unreached: Mapping[str, Result]) -> CommitResult:
        """The results of a batch whose worker is gone. `unreached` stands for what it had not written."""


class Destination(ABC, Generic[AnyTask]):
    """Where a run's packages go. The methods are in the order of a run, and those of recovery come last.

    The static ones run in a worker, or after a run has died. What only a tree needs is in `IntoTree`.
    """

    def __init__(self, writer: Writer) -> None:
        self.writer = writer

    def first_name(self, setup: RunSetup) -> Candidate:
        """Where discovery begins."""
        return found_root(setup.root)

    def search(
        self, setup: RunSetup, folder: Search, has_enough: Callable[[], bool]
    ) -> Generator[Candidate | PassedOverName, None, None]:
        """List the names in a folder that preflight must look at."""
        return search_folder(setup, folder, has_enough)

    @staticmethod
    @abstractmethod
    def preflight_batch(setup: RunSetup, names: BatchFeed[Any]) -> PreflightBatch[AnyTask]:
        """Give each name its result, or a task for `planner`. It changes nothing.

        The names are of whichever kind of `Candidate` this destination's `first_name` and `search` give.
        """

    @staticmethod
    @abstractmethod
    def planner(
        setup: RunSetup, attempt: Attempt, *, permit: Permit
    ) -> AbstractContextManager[Callable[[AnyTask], Plan]]:
        """Give the function that migrates a task's package in memory, and returns the plan for it."""

    def is_due_past_limit(self, task: AnyTask) -> bool:
        """Whether a task needs a worker even if it is not to be migrated."""
        return True

    def move_target(self, setup: RunSetup) -> bool:
        """Give the destination the run's target, now that all of it is upgraded. False if nothing moves."""
        return False

    @staticmethod
    def tidy(runs: Sequence[RunFolder]) -> Sequence[RunFolder]:
        """Clear what these runs left, whether they ended or died. Returns those that are done with."""
        return runs

    @staticmethod
    def recover(run: RunFolder) -> Iterable[Result]:
        """Find out from a dead run's journal what became of each package that it began to write."""
        return ()


def commit(
    planner: Planner[AnyTask], writer: Writer, setup: RunSetup, tasks: BatchFeed[AnyTask]
) -> CommitResult:
    """Plan and write a batch's tasks in a worker, until they run out or there is cause to report back."""
    report_at = time.monotonic() + _SECONDS_PER_BATCH
    attempt = Attempt.at(tasks.batch)
    with closing(writer.open(setup, attempt)) as group, planner(setup, attempt) as plan_of:

        def prepare(task: AnyTask) -> Result:
            with closing(plan_of(task)) as plan:
                result = group.add(plan)
            # A failure goes back at once, so that --max-failures is checked at each.
            if group.is_full or spends_budget(result) or time.monotonic() > report_at:
                tasks.stop()
            return result

        tasks.map(prepare, Result.size)
        return group.finish()
