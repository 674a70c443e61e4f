"""Running batches in worker processes, so that an item which kills or hangs one costs only that worker."""

import signal
import socket
import subprocess
import threading
from contextlib import suppress
from typing import Any

from levelshift.errors import RunError
from levelshift.problems import FailedError, Reason
from levelshift.reasons import stopping_on_io_error
from levelshift.workers.batches import Batch, BatchFunction, BatchReply, Item, Value, WorkerContext
from levelshift.workers.launching import launch
from levelshift.workers.limits import task_limit_reached
from levelshift.workers.process import HEARTBEAT, HEARTBEATS_PER_TIMEOUT, READY, Channel

_LEAST_START_SECONDS = 10.0
_START_ATTEMPTS = 5
_REAP_SECONDS = 5.0


class _WorkerProcess:
    """One process. It ends with the thread that started it."""

    def __init__(self) -> None:
        with stopping_on_io_error("cannot start a worker"):
            try:
                self._process, connection = launch()
            except BlockingIOError:
                raise task_limit_reached() from None
        self._channel = Channel(connection)
        self.is_ready = False

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def tell(self, message: object, timeout: float) -> None:
        """Send a message. If the worker is lost, `answer` finds out."""
        with suppress(ConnectionError):
            self._channel.send(message, timeout)

    def answer(self, timeout: float, question: object = None) -> Any:
        """Ask `question`, if given, and wait for an answer. Raises FailedError if the worker is lost."""
        # The latest heartbeat may be that much older than the last item that was finished.
        patience = timeout + timeout / HEARTBEATS_PER_TIMEOUT
        try:
            if question is not None:
                self.tell(question, patience)
            while (message := self._channel.receive(patience)) is HEARTBEAT:
                pass
        except TimeoutError:
            self.end()
            raise FailedError(Reason.TIMEOUT, f"it took longer than {timeout:g} s; see --timeout") from None
        except (EOFError, OSError):
            raise FailedError(Reason.WORKER_DIED, self._cause_of_death()) from None
        return message

    def kill(self) -> None:
        """Kill the process, and wake whoever waits for it. Any thread may call this."""
        self._process.kill()
        with suppress(OSError):
            self._channel.interrupt()

    def end(self) -> None:
        """Kill the process, close its channel and reap it."""
        self.kill()
        self._channel.close()
        with suppress(subprocess.TimeoutExpired):  # one that is stuck in the kernel cannot be reaped
            self._process.wait(_REAP_SECONDS)

    def _cause_of_death(self) -> str:
        with suppress(subprocess.TimeoutExpired):  # it closes its socket a moment before it has exited
            self._process.wait(1.0)
        self.end()
        code = self._process.returncode
        if code is None or code < 0:
            how = f"killed: {signal.strsignal(-code if code else signal.SIGKILL)}"
        else:
            how = f"exit {code}"
        return f"its worker died, also when retried alone ({how})"


class Supervisor:
    """The workers of one run on one machine. Each thread that calls `run` gets one to itself."""

    def __init__(self, context: WorkerContext, timeout: float, memory: int) -> None:
        self._context = context
        self._timeout = timeout
        self._memory = memory
        self._start_seconds = max(timeout, _LEAST_START_SECONDS)
        self._idle: list[_WorkerProcess] = []
        self._busy: set[_WorkerProcess] = set()
        self._lock = threading.Condition()
        self._closed = False

    def start_one(self) -> None:
        """Start a worker now, so that it imports while the driver does."""
        with suppress(RunError):  # the first batch that needs it tries again
            self._idle.insert(0, self._new_worker())  # the last is taken first, and has had most time

    def run(self, function: BatchFunction[Item, Value], batch: Batch[Item]) -> BatchReply[Value]:
        """Run a batch in a worker. Raises FailedError if that dies or hangs, and what the function raises."""
        worker = self._borrow()
        try:
            answer = worker.answer(self._timeout, (function, batch))
        except FailedError:
            self._discard(worker)
            raise
        self._give_back(worker)
        if isinstance(answer, Exception):
            raise answer
        reply: BatchReply[Value] = answer
        return reply

    def check(self) -> None:
        """Raise unless a worker here can take part."""
        worker = self._borrow()
        self._give_back(worker)

    def is_spent(self) -> bool:
        """Whether every worker has ended, as idle ones do."""
        with self._lock:
            return not self._busy and not any(worker.is_alive for worker in self._idle)

    def close(self) -> None:
        """Kill every worker. The threads that wait for the busy ones end them."""
        with self._lock:
            self._closed = True
            idle = self._idle
            self._idle = []
            for worker in (*idle, *self._busy):
                worker.kill()
        for worker in idle:
            worker.end()

    def _new_worker(self) -> _WorkerProcess:
        worker = _WorkerProcess()
        with suppress(TimeoutError):
            worker.tell((self._context, self._timeout, self._memory), self._start_seconds)
        return worker

    def _borrow(self) -> _WorkerProcess:
        """Take a worker that is ready, and replace those that die as they start."""
        for _ in range(_START_ATTEMPTS):
            worker = self._take()
            if worker.is_ready:
                return worker
            try:
                answer = worker.answer(self._start_seconds)
            except FailedError:
                self._discard(worker)
                continue
            if answer is not READY:
                self._discard(worker)
                raise RunError(f"a worker on {socket.gethostname()} cannot take part: {answer}")
            worker.is_ready = True
            return worker
        raise RunError(f"workers on {socket.gethostname()} die or hang as they start")

    def _take(self) -> _WorkerProcess:
        with self._lock:
            self._check_open()
            for worker in list(self._idle):
                if worker.is_ready and not worker.is_alive:
                    self._idle.remove(worker)
                    worker.end()
            while not self._idle:
                try:
                    self._idle.append(self._new_worker())
                except RunError:
                    if not self._busy:
                        raise
                    self._lock.wait()  # so the run goes on with the workers that it has
                    self._check_open()
            worker = self._idle.pop()
            self._busy.add(worker)
            return worker

    def _give_back(self, worker: _WorkerProcess) -> None:
        with self._lock:
            self._busy.discard(worker)
            self._lock.notify_all()
            if not self._closed:
                self._idle.append(worker)
                return
        worker.end()

    def _discard(self, worker: _WorkerProcess) -> None:
        worker.end()
        with self._lock:
            self._busy.discard(worker)
            self._lock.notify_all()
            self._check_open()  # if we killed it, that is no fault of its batch

    def _check_open(self) -> None:
        if self._closed:
            raise RunError("the run is over")
