"""Writing a batch in lots, so that one lot's syncs overlap the work on the next."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, TypeVar

from levelshift.catalogue.store import MIB
from levelshift.destinations.staging import share_of_open_files

Staged = TypeVar("Staged")

_PACKAGES_PER_LOT = 128
_FILES_PER_LOT = 512
_BYTES_PER_LOT = 64 * MIB
_BYTES_PER_BATCH = 256 * MIB


class Lots(Generic[Staged]):
    """Gathers staged packages into lots, whose packages share their syncs. Threads may share it.

    `write` gets one lot at a time, in order. It runs on a thread of its own, except for the last lot and
    where no thread can be had.
    """

    def __init__(self, write: Callable[[list[Staged]], None]) -> None:
        self._write = write
        self._lot: list[Staged] = []
        self._files = 0
        self._bytes = 0
        self._bytes_in_all = 0
        self._most_files = min(_FILES_PER_LOT, share_of_open_files(5))
        self._lock = threading.Lock()
        self._writer = ThreadPoolExecutor(1)
        self._previous: Future[None] | None = None

    @property
    def are_enough(self) -> bool:
        """Whether the batch should report back, since it has staged so much."""
        return self._bytes_in_all > _BYTES_PER_BATCH

    def add(self, staged: Staged, open_files: int, size: int) -> None:
        """Take a package. If that fills a lot, wait for the one before, and begin to write this one."""
        with self._lock:
            self._lot.append(staged)
            self._files += open_files
            self._bytes += size
            self._bytes_in_all += size
            is_large = self._files >= self._most_files or self._bytes >= _BYTES_PER_LOT
            if is_large or len(self._lot) >= _PACKAGES_PER_LOT:
                self._wait()
                self._begin_to_write(self._lot)
                self._lot = []
                self._files = 0
                self._bytes = 0

    def finish(self) -> None:
        """Return once all are written."""
        self._wait()
        if self._lot:
            self._write(self._lot)

    def close(self) -> None:
        """Let a lot that has begun come to its end, finished or not."""
        self._writer.shutdown()

    def _begin_to_write(self, lot: list[Staged]) -> None:
        try:
            # `submit` queues its work before it finds that no thread can start, so it first gets none.
            self._writer.submit(lambda: None)
        except RuntimeError:
            self._write(lot)
        else:
            self._previous = self._writer.submit(self._write, lot)

    def _wait(self) -> None:
        if self._previous:
            self._previous.result()
