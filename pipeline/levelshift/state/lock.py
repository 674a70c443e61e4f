"""The catalogue lock, and the fence that keeps an earlier run's workers from committing."""

import fcntl
import os
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from io import FileIO
from typing import Self

from levelshift.catalogue.roots import STATE
from levelshift.disk import operations
from levelshift.errors import BusyError, RunError
from levelshift.state.folder import prepare_state

_FENCE_BYTES = 64
_SECONDS_PER_LOOK = 0.05
_COMMIT_SECONDS = 15.0
"""How long a worker that has passed the fence may take to finish its renames."""


class FencedError(RunError):
    """This worker's run is over, or is stopping."""


class CatalogueLock:
    """The right to change a catalogue. It ends with the process, however that ends.

    If another program has it, this waits for up to `wait` seconds, or until `is_stopping` says so.
    """

    def __init__(
        self, root: str, holder: str, wait: float = 0, is_stopping: Callable[[], bool] = lambda: False
    ) -> None:
        prepare_state(root)
        with ExitStack() as files:
            self._lock = operations.open_like_folder(f"{root}/{STATE}/lock")
            files.callback(os.close, self._lock)
            if not _lock_within(self._lock, wait, is_stopping):
                raise BusyError(f"{root} is held by {self._holder()}; try again when it has finished")
            self.name_holder(holder)
            self._fence = operations.open_like_folder(f"{root}/{STATE}/fence")
            files.callback(os.close, self._fence)
            self.admit(None)
            if not self.wait_for_commits():
                raise BusyError(f"a worker of an earlier run is still committing in {root}; stop it")
            self._files = files.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):
            os.ftruncate(self._lock, 0)
        self._files.close()

    def name_holder(self, holder: str) -> None:
        """Say who holds the lock, for the message that a second run gives."""
        line = f"{holder} (pid {os.getpid()} on {socket.gethostname()})\n"
        with suppress(OSError):  # a full disk must not keep `prune` out
            os.ftruncate(self._lock, 0)
            os.pwrite(self._lock, line.encode(), 0)

    def admit(self, run_id: str | None) -> None:
        """Let only the workers of this run begin a commit from now on. None closes the fence."""
        os.lseek(self._fence, 0, os.SEEK_SET)
        operations.write(self._fence, (run_id or "").encode().ljust(_FENCE_BYTES))
        # On a network share, other machines see a write only once some descriptor of the file is closed.
        operations.close(os.dup(self._fence))

    def wait_for_commits(self) -> bool:
        """Wait for the workers that passed the fence before it closed. False if one takes too long."""
        if not _lock_within(self._fence, _COMMIT_SECONDS):
            return False
        fcntl.flock(self._fence, fcntl.LOCK_UN)
        return True

    def _holder(self) -> str:
        name = os.pread(self._lock, 1024, 0).decode(errors="replace").strip()
        return name or "another program, through flock"


def is_admitted(root: str, run_id: str) -> bool:
    """Whether this run's workers may begin a commit at this moment."""
    with suppress(FileNotFoundError), open(f"{root}/{STATE}/fence", "rb", buffering=0) as fence:
        return _admits(fence, run_id)
    return False


class FenceWatch:
    """Tells a batch soon enough that its run is stopping. Only `past_the_fence` lets it commit."""

    def __init__(self, root: str, run_id: str) -> None:
        self._root = root
        self._run_id = run_id
        self._looked_at = time.monotonic()
        self._is_closed = False

    def is_closed(self) -> bool:
        """Look again only now and then, since on a share each look costs three calls."""
        if not self._is_closed and time.monotonic() > self._looked_at + _SECONDS_PER_LOOK:
            self._looked_at = time.monotonic()
            self._is_closed |= not is_admitted(self._root, self._run_id)
        return self._is_closed


def check_admitted(root: str, run_id: str) -> None:
    """Raise FencedError unless this run's workers may begin a commit at this moment."""
    if not is_admitted(root, run_id):
        raise FencedError(f"run {run_id} no longer holds {root}")


@contextmanager
def past_the_fence(root: str, run_id: str) -> Iterator[None]:
    """Let a worker commit. No other run begins until it has ended, and `--timeout` ends its wait."""
    with open(f"{root}/{STATE}/fence", "rb", buffering=0) as fence:
        fcntl.flock(fence, fcntl.LOCK_SH)
        if not _admits(fence, run_id):
            raise FencedError(f"run {run_id} no longer holds {root}")
        yield


def _admits(fence: FileIO, run_id: str) -> bool:
    return fence.read(_FENCE_BYTES).strip() == run_id.encode()


def _lock_within(fd: int, seconds: float, is_stopping: Callable[[], bool] = lambda: False) -> bool:
    deadline = time.monotonic() + seconds
    while True:
        with suppress(BlockingIOError):
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        if time.monotonic() >= deadline or is_stopping():
            return False
        time.sleep(0.02)
