"""Starting a worker's process. It imports little, so that the command line can start one before all else."""

import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TypeAlias

Launched: TypeAlias = tuple[subprocess.Popen[bytes], socket.socket]
"""A process, and our end of the socket that is its standard input."""

# A new interpreter, not a fork, so that no worker holds the catalogue lock. It gets our import path.
# A service manager signals every process, but stopping cleanly is the driver's business.
_BOOT = (
    "import gc, signal, sys; gc.disable(); "
    "signal.signal(signal.SIGTERM, signal.SIG_IGN); signal.signal(signal.SIGHUP, signal.SIG_IGN); "
    "sys.path[:] = sys.argv[1:]; {preparation}; "
    "from levelshift.workers.process import main; main()"
)
# Or glibc gives each thread a heap of its own, and keeps the stacks of threads that have ended. A package
# that has the worker to itself could use neither.
_ENVIRONMENT = {"MALLOC_ARENA_MAX": "1", "GLIBC_TUNABLES": "glibc.pthread.stack_cache_size=0"}
_STDERR = 2

_ahead: list[Launched] = []


def launch() -> Launched:
    """A process that waits for its context. It ends with the thread that started it."""
    return _ahead.pop() if _ahead else _start("pass")


@contextmanager
def launching_ahead(preparation: str) -> Iterator[None]:
    """Start the process that `launch` will give first, and have it run these statements until then."""
    with suppress(OSError):  # `launch` meets the same, and the run reports it
        _ahead.append(_start(preparation))
    try:
        yield
    finally:
        while _ahead:
            process, connection = _ahead.pop()
            process.kill()
            connection.close()
            process.wait()


def _start(preparation: str) -> Launched:
    # A step's stray print must not end up in --json. If stderr is closed, its number may be any file's.
    output = _STDERR if sys.__stderr__ else subprocess.DEVNULL
    ours, theirs = socket.socketpair()
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", _BOOT.format(preparation=preparation), *sys.path],
            stdin=theirs.fileno(),
            stdout=output,
            stderr=output,
            env=_ENVIRONMENT | os.environ,
            start_new_session=True,
        )
    return process, ours
