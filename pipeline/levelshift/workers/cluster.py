"""The same batches on an existing Dask cluster. Each Dask thread supervises a worker process of ours.

Any call to Dask can hang for good, if the scheduler or a worker is frozen. So a thread of its own makes
them, and the run only ever looks at when that thread last heard from the cluster.
"""

import os
import pkgutil
import platform
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from levelshift.about import __version__
from levelshift.errors import LevelshiftError, RunError, UsageError
from levelshift.workers.batches import Batch, BatchFunction, BatchReply, Item, Value, WorkerContext
from levelshift.workers.limits import memory_per_worker
from levelshift.workers.stop import StopRequest
from levelshift.workers.supervisor import Supervisor

_CONNECT_SECONDS = 10.0
_CHECK_SECONDS = 0.5
_CLOSE_SECONDS = 2.0
_LEAST_SILENCE_SECONDS = 3.0
_LEAST_WORKER_SILENCE_SECONDS = 10.0
"""In a large cluster, a Dask worker reports to its scheduler only every five seconds."""

# On a Dask worker: the processes of each run, which outlive one task.
_supervisors: dict[str, Supervisor] = {}
_supervisors_lock = threading.Lock()


class ClusterPool:
    """A Dask client, and the thread that watches its cluster."""

    def __init__(self, context: WorkerContext, timeout: float, address: str, stop: StopRequest) -> None:
        try:
            import distributed  # noqa: F401
        except ImportError:
            raise UsageError("--scheduler needs the dask extra; install levelshift with [dask]") from None
        self.name = f"the Dask cluster at {address}"
        self.width = 1
        self._context = context
        self._timeout = timeout
        self._address = address
        self._stop = stop
        self._key = os.urandom(8).hex()
        self._client: Any = None
        self._executor: Any = None
        self._error: LevelshiftError | None = None
        self._connected = threading.Event()
        self._checked = threading.Event()
        self._closing = threading.Event()
        self._answer_due = time.monotonic() + _CONNECT_SECONDS + _LEAST_SILENCE_SECONDS
        self._had_workers_at = time.monotonic()
        self._last_seen: dict[str, tuple[float, float]] = {}
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()
        try:
            self._wait_for(self._connected)
            if self._error and self._client is None:
                raise self._error
        except LevelshiftError:
            self.close()
            raise

    def check(self) -> None:
        """Raise if the cluster is unfit or silent. The first call waits until each Dask worker is checked."""
        self._wait_for(self._checked)
        if self._error:
            raise self._error
        self._check_deadline()

    def submit(self, function: BatchFunction[Item, Value], batch: Batch[Item]) -> Future[BatchReply[Value]]:
        """Hand a batch to the scheduler, which this does not wait for."""
        reply: Future[BatchReply[Value]] = Future()
        # It may be running anywhere from now on, so it cannot be cancelled.
        reply.set_running_or_notify_cancel()
        try:
            task = self._executor.submit(
                levelshift_batch, self._key, self._context, self._timeout, function, batch
            )
        except Exception as error:
            reply.set_exception(self._lost(error))
        else:
            task.add_done_callback(lambda done: self._pass_on(done, reply))
        return reply

    def close(self) -> None:
        """Tell the cluster to end our processes. One that does not answer is left to itself."""
        if not self._closing.is_set():
            self._closing.set()
            self._watcher.join(_CLOSE_SECONDS)

    def _pass_on(self, task: Future[Any], reply: Future[Any]) -> None:
        try:
            answer = task.result()
        except BaseException as error:  # a task that is cancelled raises no Exception
            answer = self._lost(error)
        if isinstance(answer, Exception):
            reply.set_exception(answer)
        else:
            reply.set_result(answer)

    def _wait_for(self, event: threading.Event) -> None:
        while not event.wait(0.05) and not self._stop.requested:
            self._check_deadline()

    def _check_deadline(self) -> None:
        if time.monotonic() > self._answer_due:
            raise RunError(f"the Dask scheduler at {self._address}, or one of its workers, does not answer")

    def _lost(self, error: BaseException) -> RunError:
        return RunError(f"lost the Dask scheduler at {self._address}: {error!r}")

    def _watch(self) -> None:
        """The watcher thread: connect, check the workers, and count them until the pool is closed."""
        try:
            self._connect()
            self._check_workers()
            while True:
                self._count_workers()
                self._checked.set()
                if self._closing.wait(_CHECK_SECONDS):
                    break
        except LevelshiftError as error:
            self._error = error
        except Exception as error:
            self._error = self._lost(error)
        self._connected.set()
        self._checked.set()
        self._closing.wait()
        self._disconnect()

    def _expect_an_answer(self, least: float) -> None:
        self._answer_due = time.monotonic() + max(self._timeout, least)

    def _connect(self) -> None:
        from distributed import Client

        try:
            self._client = Client(self._address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except ValueError as error:
            raise UsageError(f"{error}; give --scheduler an address such as tcp://host:8786") from None
        except OSError:
            raise RunError(f"no Dask scheduler answers at {self._address}") from None
        self._executor = self._client.get_executor(pure=False)
        self._expect_an_answer(_CONNECT_SECONDS)
        self._connected.set()

    def _check_workers(self) -> None:
        if not self._client.nthreads():
            raise RunError(f"{self.name} has no workers")
        # The standard library's functions are sent by name. Code would crash another version of Python.
        ours = platform.python_version()
        for address, theirs in self._client.run(platform.python_version).items():
            if theirs.split(".")[:2] != ours.split(".")[:2]:
                raise RunError(f"Dask worker {address} has Python {theirs}, but the driver has Python {ours}")
        versions = self._client.run(pkgutil.resolve_name, "levelshift.about:__version__", on_error="return")
        for address, version in versions.items():
            if version != __version__:
                found = f"levelshift {version}" if isinstance(version, str) else "no levelshift, or 0.1.0"
                raise RunError(f"Dask worker {address} has {found}, but the driver has {__version__}")
        self._expect_an_answer(_CONNECT_SECONDS)
        errors = self._client.run(_enrol, self._key, self._context, self._timeout, on_error="return")
        for address, error in errors.items():
            if error is not None:
                raise RunError(f"Dask worker {address}: {error}")

    def _count_workers(self) -> None:
        identity = self._client.sync(self._client.scheduler.identity)
        self._expect_an_answer(_LEAST_SILENCE_SECONDS)
        workers = identity["workers"]
        if workers:
            self.width = sum(worker["nthreads"] for worker in workers.values())
            self._had_workers_at = time.monotonic()
        elif time.monotonic() - self._had_workers_at > self._timeout:
            raise RunError(f"{self.name} has had no workers for {self._timeout:g} s")
        self._check_silence(workers)

    def _check_silence(self, workers: dict[str, dict[str, Any]]) -> None:
        """Raise if a Dask worker has been silent for too long.

        A frozen one keeps its batches, and freezes the supervisor that would time them.
        """
        now = time.monotonic()
        for address, worker in workers.items():
            # The scheduler's clock is not ours, so only a change in its figure counts.
            last_seen, since = self._last_seen.get(address, (None, now))
            if worker["last_seen"] != last_seen:
                self._last_seen[address] = (worker["last_seen"], now)
            elif now - since > max(self._timeout, _LEAST_WORKER_SILENCE_SECONDS):
                raise RunError(f"Dask worker {address} has not answered for {now - since:.0f} s")

    def _disconnect(self) -> None:
        if self._client is None:
            return
        with suppress(Exception):  # a cluster that is gone has nothing left to stop
            self._executor.shutdown(wait=False)
            self._client.run(_dismiss, self._key, on_error="ignore", callback_timeout=_CLOSE_SECONDS)
        with suppress(Exception):
            self._client.close(timeout=_CLOSE_SECONDS)


def levelshift_batch(
    key: str,
    context: WorkerContext,
    timeout: float,
    function: BatchFunction[Item, Value],
    batch: Batch[Item],
) -> BatchReply[Value] | LevelshiftError:
    """Run a batch on a Dask worker. Dask's dashboard shows this name.

    Our errors are returned and not raised, so that Dask counts no failed task.
    """
    from distributed import get_worker

    try:
        return _supervisor_for(key, context, timeout, get_worker().state.nthreads).run(function, batch)
    except LevelshiftError as error:
        return error


def _enrol(key: str, context: WorkerContext, timeout: float, dask_worker: Any) -> None:
    """On a Dask worker: start a run's supervisor, and raise unless it can take part."""
    with _supervisors_lock:
        for spent in [key for key, supervisor in _supervisors.items() if supervisor.is_spent()]:
            _supervisors.pop(spent).close()  # its driver was killed
    _supervisor_for(key, context, timeout, dask_worker.state.nthreads).check()


def _dismiss(key: str) -> None:
    """On a Dask worker: end a run's processes."""
    with _supervisors_lock:
        if supervisor := _supervisors.pop(key, None):
            supervisor.close()


def _supervisor_for(key: str, context: WorkerContext, timeout: float, threads: int) -> Supervisor:
    with _supervisors_lock:
        if key not in _supervisors:
            _supervisors[key] = Supervisor(context, timeout, memory_per_worker(threads))
        return _supervisors[key]
