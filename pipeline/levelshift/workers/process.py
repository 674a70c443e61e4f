"""A worker process, and its channel. It loads one context, then runs the batches that it is sent."""

import ctypes
import gc
import os
import pickle
import resource
import select
import signal
import socket
import struct
import threading
import time
from typing import Any

from levelshift.errors import LevelshiftError, RunError, UsageError
from levelshift.problems import FailedError, Reason
from levelshift.reasons import problem_of
from levelshift.workers.batches import run_batch

HEARTBEAT = None
READY = True
HEARTBEATS_PER_TIMEOUT = 20

_LENGTH = struct.Struct("<Q")
_PR_SET_PDEATHSIG = 1
_STACK_BYTES = 2 << 20
"""For each thread. A stack counts in full against the worker's memory, however little of it is used."""
_IDLE_SECONDS = 120
"""After this long without a batch a worker ends. On a cluster, nobody tells it that its driver was killed."""
_SEND_SECONDS = 86_400
"""How long to wait until an answer is taken. A driver that was suspended with Ctrl-Z may yet come back."""


class Channel:
    """One end of the socket between a worker and its supervisor, which carries pickled messages.

    It raises TimeoutError when the peer is silent for too long, and EOFError or OSError when it is gone.
    Sending has a deadline too, since a frozen peer reads nothing.
    """

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection

    def send(self, message: object, timeout: float) -> None:
        """Send one message. The timeout is for each piece of it, as it is when receiving."""
        data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        rest = memoryview(_LENGTH.pack(len(data)) + data)
        self._connection.setblocking(False)
        writable = select.poll()
        writable.register(self._connection, select.POLLOUT)
        while rest:
            if not writable.poll(timeout * 1000):
                raise TimeoutError
            rest = rest[os.write(self._connection.fileno(), rest) :]

    def receive(self, timeout: float) -> Any:
        """Wait for the next message."""
        self._connection.settimeout(timeout)
        (length,) = _LENGTH.unpack(self._read(_LENGTH.size))
        return pickle.loads(self._read(length))

    def interrupt(self) -> None:
        """Wake a thread that waits here, even if the peer is stuck in the kernel and cannot die."""
        self._connection.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        """Close our end."""
        self._connection.close()

    def _read(self, size: int) -> bytearray:
        data = bytearray(size)
        rest = memoryview(data)
        while rest:
            count = self._connection.recv_into(rest)
            if not count:
                raise EOFError
            rest = rest[count:]
        return data


def main() -> None:
    """Serve the supervisor, whose socket is our standard input."""
    # The kernel ends us with our parent, even inside a C call. If that is gone already, so is the socket.
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    threading.stack_size(_STACK_BYTES)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))  # so that more files share a sync
    channel = Channel(socket.socket(fileno=os.dup(0)))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # a step that reads its input must not eat a batch
    try:
        _serve(channel)
    except (EOFError, ConnectionError, TimeoutError):
        os._exit(1)


class _Heartbeat:
    """Tells the supervisor that another item is finished, but not more often than it needs to hear."""

    def __init__(self, channel: Channel, timeout: float) -> None:
        self._channel = channel
        self._interval = timeout / HEARTBEATS_PER_TIMEOUT
        self._last = time.monotonic()
        self._lock = threading.Lock()

    def beat(self) -> None:
        now = time.monotonic()
        if now - self._last > self._interval:
            self._last = now
            with self._lock:
                self._channel.send(HEARTBEAT, _SEND_SECONDS)


def _serve(channel: Channel) -> None:
    context, timeout, memory = channel.receive(_IDLE_SECONDS)
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    if soft == resource.RLIM_INFINITY or soft > memory:
        resource.setrlimit(resource.RLIMIT_DATA, (memory, hard))
    try:
        context.check()
    except (LevelshiftError, OSError) as error:
        channel.send(_sendable(error), _SEND_SECONDS)
        return
    channel.send(READY, _SEND_SECONDS)
    gc.freeze()  # it was off during the imports, which make no garbage
    gc.enable()
    while True:
        function, batch = channel.receive(_IDLE_SECONDS)
        answer: object
        try:
            answer = run_batch(function, context, batch, _Heartbeat(channel, timeout).beat)
        except (RunError, UsageError, OSError) as error:
            answer = _sendable(error)
        try:
            channel.send(answer, _SEND_SECONDS)
        except MemoryError:  # a message is made whole before any of it is sent
            problem = FailedError(Reason.INTERNAL_ERROR, "the answer takes more memory than a worker may use")
            channel.send(problem, _SEND_SECONDS)
        del answer  # or it would count against the next batch's memory


def _sendable(error: Exception) -> LevelshiftError:
    """The error as one of ours, which the supervisor raises in the driver."""
    if isinstance(error, LevelshiftError):
        return error
    return RunError(f"cannot go on: {problem_of(error).message}")
