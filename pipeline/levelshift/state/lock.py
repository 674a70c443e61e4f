"""The catalogue lock, and the fence that keeps an earlier run's workers from committing.

On SMB a lock is mandatory: nobody may read a file that another holds, or write one that is shared. So what
is written has other files than what is locked: `holder` goes with `lock`, and `fence` with `commits`.
"""

import fcntl
import os
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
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

    If another program has it, this waits for up to `wait` seconds. `while_waiting` may raise to end that.
    """

    def __init__(
        self, root: str, holder: str, wait: float = 0, while_waiting: Callable[[], None] = lambda: None
    ) -> None:
        prepare_state(root)
        self._state = f"{root}/{STATE}"
        self._files = ExitStack()
        self._holder: int | None = None
        with self._files:
            lock = self._open("lock")
            if not lock_within(lock, wait, while_waiting):
                raise BusyError(f"{root} is held by {self._holder_name()}; try again when it has finished")
            if wait and not _is_at(lock, f"{self._state}/lock"):
                raise BusyError(f"{root} was replaced while this run waited for it; try again")
            self.name_holder(holder)
            self._fence = self._open("fence")
            self.admit(None)
            if not self.wait_for_commits():
                raise BusyError(f"a worker of an earlier run is still committing in {root}; stop it")
            self._files = self._files.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._files.close()

    def name_holder(self, holder: str) -> None:
        """Say who holds the lock, for the message that a second run gives."""
        line = f"{holder} (pid {os.getpid()} on {socket.gethostname()})\n"
        with suppress(OSError):  # a full disk must not keep `prune` out
            fd = self._holder = self._holder or self._open("holder")
            fcntl.flock(fd, fcntl.LOCK_UN)
            os.ftruncate(fd, 0)
            os.pwrite(fd, line.encode(), 0)
            fcntl.flock(fd, fcntl.LOCK_SH | fcntl.LOCK_NB)  # while this is held, the named run is alive

    def admit(self, run_id: str | None) -> None:
        """Let only the workers of this run begin a commit from now on. None closes the fence."""
        if run_id:  # and not before, since `prune` must work where no file can be made
            os.close(operations.open_like_folder(f"{self._state}/commits"))
        os.lseek(self._fence, 0, os.SEEK_SET)
        operations.write(self._fence, (run_id or "").encode().ljust(_FENCE_BYTES))
        # On a network share, other machines see a write only once some descriptor of the file is closed.
        operations.close(os.dup(self._fence))

    def wait_for_commits(self) -> bool:
        """Wait for the workers that passed the fence before it closed. False if one takes too long."""
        with suppress(FileNotFoundError), open(f"{self._state}/commits", "r+b", buffering=0) as commits:
            return lock_within(commits.fileno(), _COMMIT_SECONDS)
        return True

    def _open(self, name: str) -> int:
        fd = operations.open_like_folder(f"{self._state}/{name}")
        self._files.callback(os.close, fd)
        return fd

    def _holder_name(self) -> str:
        with suppress(OSError), open(f"{self._state}/holder", "r+b", buffering=0) as file:
            if not lock_within(file.fileno(), 0) and (name := file.read(1024).strip()):
                return name.decode(errors="replace")
        return "another program, through flock"


def is_admitted(root: str, run_id: str) -> bool:
    """Whether this run's workers may begin a commit at this moment."""
    with suppress(FileNotFoundError), open(f"{root}/{STATE}/fence", "rb", buffering=0) as fence:
        return fence.read(_FENCE_BYTES).strip() == run_id.encode()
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
    with open(f"{root}/{STATE}/commits", "rb", buffering=0) as commits:
        fcntl.flock(commits, fcntl.LOCK_SH)
        check_admitted(root, run_id)
        yield


def _is_at(fd: int, path: str) -> bool:
    return os.path.lexists(path) and os.path.samestat(os.fstat(fd), os.stat(path))


def lock_within(fd: int, seconds: float, while_waiting: Callable[[], None] = lambda: None) -> bool:
    """Take a file's lock, unless someone else has it for so long."""
    deadline = time.monotonic() + seconds
    while True:
        with suppress(BlockingIOError, PermissionError):  # SMB gives the second
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        while_waiting()
        if time.monotonic() >= deadline:
            return False
        time.sleep(0.02)
