"""Where batches run. This machine is the default; `cluster.py` has the other pool."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Protocol

from levelshift.workers.batches import Batch, BatchReply, Feed, Item, Value, WorkerContext
from levelshift.workers.limits import memory_per_worker, usable_workers
from levelshift.workers.supervisor import Supervisor

_STARTED_AT_ONCE = 4


class Pool(Protocol):
    """Runs batches. None of its calls waits for long, so that a stop is always noticed."""

    name: str
    width: int
    """How many batches run at once."""

    def check(self) -> None:
        """Raise RunError if the pool cannot do this job, or no longer can."""

    def submit(
        self, function: Callable[[Any, Feed[Item]], Value], batch: Batch[Item]
    ) -> Future[BatchReply[Value]]:
        """Queue a batch. The future raises FailedError if the batch's worker dies or hangs."""

    def close(self) -> None:
        """End whatever is still running. It may be called twice."""


class LocalPool:
    """Worker processes on this machine, each with a thread here that waits for it."""

    name = "this machine"

    def __init__(self, context: WorkerContext, timeout: float, workers: int | None) -> None:
        self.width = workers or usable_workers()
        self._supervisor = Supervisor(context, timeout, memory_per_worker(self.width))
        self._supervisor.start(min(self.width, _STARTED_AT_ONCE))
        self._threads = ThreadPoolExecutor(self.width)

    def check(self) -> None:
        """Do nothing, since each worker checks itself as it starts."""

    def submit(
        self, function: Callable[[Any, Feed[Item]], Value], batch: Batch[Item]
    ) -> Future[BatchReply[Value]]:
        """Queue a batch for the next free worker."""
        return self._threads.submit(self._supervisor.run, function, batch)

    def close(self) -> None:
        """Kill the workers."""
        self._supervisor.close()
        self._threads.shutdown(cancel_futures=True)
