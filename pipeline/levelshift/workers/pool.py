"""Where batches run, and mapping a function over them: keeping a pool busy, retrying, and stopping.

This machine is the default pool. `cluster.py` has the other.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from itertools import count
from queue import SimpleQueue
from typing import Generic, Protocol

from levelshift.errors import LevelshiftError, RunError, UsageError
from levelshift.log import log
from levelshift.problems import FailedError, Reason
from levelshift.workers.batches import Batch, BatchFunction, BatchReply, Item, LostBatch, Value, WorkerContext
from levelshift.workers.limits import memory_per_worker, task_limit_reached, usable_workers
from levelshift.workers.stop import StopRequest
from levelshift.workers.supervisor import Supervisor

_STARTED_AT_ONCE = 4

_GRACE_SECONDS = 3.0
_POLL_SECONDS = 0.1
_BATCHES_PER_WORKER = 2
"""One that runs, and one that waits, so that a worker is never idle."""


class Pool(Protocol):
    """Runs batches. None of its calls waits for long, so that a stop is always noticed."""

    name: str
    width: int
    """How many batches run at once."""

    def check(self) -> None:
        """Raise RunError if the pool cannot do this job, or no longer can."""

    def submit(self, function: BatchFunction[Item, Value], batch: Batch[Item]) -> Future[BatchReply[Value]]:
        """Queue a batch. The future raises FailedError if the batch's worker dies or hangs."""

    def close(self) -> None:
        """End whatever is still running. It may be called twice."""


class LocalPool:
    """Worker processes on this machine, each with a thread here that waits for it."""

    name = "this machine"

    def __init__(self, context: WorkerContext, timeout: float, workers: int | None) -> None:
        wanted = workers or usable_workers()
        self._supervisor = Supervisor(context, timeout, memory_per_worker(wanted))
        self._waiting: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._threads: list[threading.Thread] = []
        # Each worker before its thread, so that a limit on tasks does not leave only threads.
        with suppress(RuntimeError):
            for number in range(wanted):
                if number < _STARTED_AT_ONCE:
                    self._supervisor.start_one()
                thread = threading.Thread(target=self._serve, daemon=True)
                thread.start()
                self._threads.append(thread)
        self.width = len(self._threads)
        if not self.width:
            self.close()
            raise task_limit_reached()

    def check(self) -> None:
        """Do nothing, since each worker checks itself as it starts."""

    def submit(self, function: BatchFunction[Item, Value], batch: Batch[Item]) -> Future[BatchReply[Value]]:
        """Queue a batch for the next free worker."""
        future: Future[BatchReply[Value]] = Future()

        def run() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(self._supervisor.run(function, batch))
                except Exception as error:
                    future.set_exception(error)

        self._waiting.put(run)
        return future

    def close(self) -> None:
        """Kill the workers. The batches that still wait then fail at once."""
        self._supervisor.close()
        for _ in self._threads:
            self._waiting.put(None)
        while self._threads:
            self._threads.pop().join()

    def _serve(self) -> None:
        while run := self._waiting.get():
            run()


class Workers:
    """A pool's workers, for the length of one run."""

    def __init__(self, pool: Pool, stop: StopRequest, before_stopping: Callable[[], None]) -> None:
        self.pool = pool
        self.stop = stop
        self.before_stopping = before_stopping

    def map(
        self,
        function: BatchFunction[Item, Value],
        next_items: Callable[[], Sequence[Item]],
        numbers: Iterator[int] | None = None,
    ) -> Iterator[Value | LostBatch[Item]]:
        """Yield the function's values as they arrive. Each item that is taken is in one value, or is lost.

        `next_items` gives a batch's worth, or nothing if it has none for now. Whoever reads the values may
        give it more. The map ends once it has none and no batch is running, or soon after a stop.
        `numbers` keeps the batches of several maps apart.
        """
        return _Dispatcher(self, function, next_items, numbers or count(1)).run()


class _Dispatcher(Generic[Item, Value]):
    """One call of `Workers.map`: the batches that are running, requeued or given up."""

    def __init__(
        self,
        workers: Workers,
        function: BatchFunction[Item, Value],
        next_items: Callable[[], Sequence[Item]],
        numbers: Iterator[int],
    ) -> None:
        self._workers = workers
        self._pool = workers.pool
        self._stop = workers.stop
        self._function = function
        self._next_items = next_items
        self._numbers = numbers
        self._running: dict[Future[BatchReply[Value]], Batch[Item]] = {}
        self._requeued: deque[Batch[Item]] = deque()
        self._given_up: list[Batch[Item]] = []

    def run(self) -> Iterator[Value | LostBatch[Item]]:
        while not self._stop.requested:
            self._fill()
            if not self._running:
                break
            yield from self._collect()
        if self._stop.requested:
            yield from self._wind_down()

    def _fill(self) -> None:
        try:
            self._pool.check()
            while len(self._running) < _BATCHES_PER_WORKER * self._pool.width and not self._stop.requested:
                batch = self._next_batch()
                if batch is None:
                    return
                self._running[self._pool.submit(self._function, batch)] = batch
        except RunError as error:
            self._stop.fail(error)

    def _next_batch(self) -> Batch[Item] | None:
        if self._requeued:
            return self._requeued.popleft()
        if items := self._next_items():
            return Batch(next(self._numbers), tuple(items))
        return None

    def _collect(self) -> Iterator[Value | LostBatch[Item]]:
        for future in wait(self._running, _POLL_SECONDS, FIRST_COMPLETED).done:
            batch = self._running.pop(future)
            try:
                reply = future.result()
            except FailedError as cause:
                yield from self._retry(batch, cause)
            except UsageError:
                raise
            except Exception as error:
                self._given_up.append(batch)
                if not isinstance(error, LevelshiftError):
                    error = RunError(f"lost a batch on {self._pool.name}: {error!r}")
                self._stop.fail(error)
            else:
                for warning in reply.warnings:
                    log.warning("%s", warning)
                if rest := tuple(batch.items[index] for index in reply.left):
                    self._requeued.append(self._successor(batch, rest, is_retry=False))
                yield reply.value

    def _retry(self, batch: Batch[Item], cause: FailedError) -> Iterator[LostBatch[Item]]:
        """Requeue each item of a lost batch alone, once, since nobody knows which was to blame."""
        is_alone = len(batch.items) == 1
        # A worker can die through no fault of its item, but a timeout would only happen again.
        if is_alone and (batch.is_retry or cause.reason is Reason.TIMEOUT):
            yield LostBatch(batch, cause)
            return
        for item in batch.items:
            self._requeued.append(self._successor(batch, (item,), is_retry=True))

    def _successor(self, batch: Batch[Item], items: tuple[Item, ...], *, is_retry: bool) -> Batch[Item]:
        return Batch(next(self._numbers), items, (*batch.earlier, batch.number), is_retry)

    def _wind_down(self) -> Iterator[Value | LostBatch[Item]]:
        """Give the running batches a moment to finish, close the pool, and yield the rest as lost."""
        self._workers.before_stopping()
        for future in list(self._running):
            if future.cancel():
                self._given_up.append(self._running.pop(future))
        deadline = time.monotonic() + _GRACE_SECONDS
        while self._running and time.monotonic() < deadline:
            yield from self._collect()
        self._pool.close()
        for batch in (*self._given_up, *self._running.values(), *self._requeued):
            yield LostBatch(batch, None)
