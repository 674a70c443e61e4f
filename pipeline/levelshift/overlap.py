"""Keeping many calls in flight, on threads.

On a share, a call spends nearly all its time waiting, and so does a sync on any disk. Threads fill that time
with other packages' work. But they hand the interpreter to each other at every call, which on a quick disk
costs more than it gains. So work begins on one thread, and gets more only while the core stands idle.
"""

import resource
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

T = TypeVar("T")

MOST_THREADS = 16
"""For one call of `together`. A call from among those threads gets no more."""

_SECONDS_PER_LOOK = 0.01
_ITEMS_PER_WAIT = 4
_BUSY_SHARE = 0.75
"""How much of one core the threads should use. The last quarter would take many more of them."""


class _Company(threading.local):
    is_present = False
    """Whether other threads are working on the same items as this one."""


company = _Company()


def together(action: Callable[[T], object], items: Iterable[T]) -> None:
    """Apply an action to each item, on this thread and as many others as pay.

    It returns only once no action is running. After an error no other begins, and the first is raised.
    """
    _Crew(action, items).run()


class _Crew(Generic[T]):
    """The threads of one call of `together`. The caller's own decides when there are to be more."""

    def __init__(self, action: Callable[[T], object], items: Iterable[T]) -> None:
        self._action = action
        self._waiting = deque(items)
        self._errors: list[BaseException] = []
        self._others: list[threading.Thread] = []

    def run(self) -> None:
        was_in_company = company.is_present
        self._work(None if was_in_company else _Gauge())
        company.is_present = was_in_company
        for thread in self._others:
            thread.join()
        if self._errors:
            raise self._errors[0]

    def _work(self, gauge: "_Gauge | None") -> None:
        while True:
            try:
                item = self._waiting.popleft()
            except IndexError:
                return
            try:
                self._action(item)
            except BaseException as error:
                self._errors.append(error)
                self._waiting.clear()
            if gauge:
                gauge.items += 1
                if time.monotonic() > gauge.until:
                    self._grow(gauge.threads_wanted(1 + len(self._others)))
                    gauge = _Gauge()

    def _grow(self, threads: int) -> None:
        for _ in range(min(threads - 1 - len(self._others), len(self._waiting) - 1)):
            thread = threading.Thread(target=self._help)
            try:
                thread.start()
            except RuntimeError:  # the container's limit on tasks is reached
                return
            self._others.append(thread)
            company.is_present = True

    def _help(self) -> None:
        company.is_present = True
        self._work(None)


class _Gauge:
    """How the time has been spent since this was made."""

    def __init__(self) -> None:
        self._since = time.monotonic()
        self.until = self._since + _SECONDS_PER_LOOK
        self.items = 0
        self._worked = time.process_time()
        self._waits = _times_waited()

    def threads_wanted(self, threads: int) -> int:
        """How many threads would keep the core busy, if `threads` were at work."""
        busy = (time.process_time() - self._worked) / (time.monotonic() - self._since)
        # If hardly an item waited, then the rest of the time was another program's turn.
        if busy > _BUSY_SHARE or (_times_waited() - self._waits) * _ITEMS_PER_WAIT < self.items:
            return threads
        if busy * MOST_THREADS <= threads * _BUSY_SHARE:
            return MOST_THREADS
        return max(2, int(threads * _BUSY_SHARE / busy))


def _times_waited() -> int:
    """How often this thread has gone to sleep."""
    return resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
