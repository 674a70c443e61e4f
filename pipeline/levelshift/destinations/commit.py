"""Commit: writing a batch's plans to a destination."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import closing
from typing import Protocol

from msgspec import Struct

from levelshift.reasons import spends_budget
from levelshift.results import MOST_RESULT_BYTES, Result
from levelshift.stages.job import Job
from levelshift.stages.plan import Plan


class Attempt(Struct, frozen=True):
    """One attempt at a batch of packages."""

    paths: Collection[str]
    number: int
    earlier: tuple[int, ...] = ()
    """The attempts that these packages were in before, which may have written some of them."""
    is_retry: bool = False
    """Whether the worker of the last of those died or hung."""


class Committed(Struct, frozen=True):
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


class Group(Protocol):
    """The packages of one batch, on their way to a destination. They share their syncs."""

    @property
    def is_full(self) -> bool:
        """Whether it should take no more."""

    def add(self, plan: Plan) -> Result:
        """Prepare one package, and say how it stands so far."""

    def finish(self) -> Committed:
        """Write what was prepared."""

    def close(self) -> None:
        """Release what it holds, finished or not."""


class Destination(Protocol):
    """Where plans go: into the catalogue itself, into another folder, or nowhere."""

    def open(self, job: Job, attempt: Attempt) -> Group:
        """Begin a batch, in a worker."""

    def salvage(self, job: Job, attempt: Attempt, unreached: Mapping[str, Result]) -> Committed:
        """The results of a batch whose worker is gone. `unreached` stands for what it had not written."""


def commit(job: Job, plans: Iterable[Plan], destination: Destination, attempt: Attempt) -> Committed:
    """Write plans until they run out or there is cause to report back. The rest are never made."""
    size = 0
    with closing(destination.open(job, attempt)) as group:
        for plan in plans:
            with closing(plan):
                result = group.add(plan)
            size += result.size()
            # A failure goes back at once, so that --max-failures is checked at each.
            if group.is_full or size > MOST_RESULT_BYTES or spends_budget(result):
                break
        return group.finish()
