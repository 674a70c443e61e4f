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
"""The limit for one call of `for_each`. If one of its threads calls it again, that call adds none."""

_SECONDS_PER_LOOK = 0.01
_ITEMS_PER_WAIT = 4
_BUSY_SHARE = 0.75
"""How much of one core the threads should use. The last quarter would take many more of them."""


class _ThisThread(threading.local):
    is_one_of_several = False
    """Whether other threads are working on the same items as this one."""


this_thread = _ThisThread()


def for_each(action: Callable[[T], object], items: Iterable[T]) -> None:
    """Apply an action to each item, on this thread and as many others as make it quicker.

    It returns only once no action is running. After an error no other begins, and the first is raised.
    """
    _Threads(action, items).run()


class _Threads(Generic[T]):
    """The threads of one call of `for_each`. The calling thread decides when there are to be more."""

    def __init__(self, action: Callable[[T], object], items: Iterable[T]) -> None:
        self._action = action
        self._waiting = deque(items)
        self._errors: list[BaseException] = []
        self._others: list[threading.Thread] = []

    def run(self) -> None:
        was_one_of_several = this_thread.is_one_of_several
        self._work(None if was_one_of_several else _TimeSpent())
        this_thread.is_one_of_several = was_one_of_several
        for thread in self._others:
            thread.join()
        if self._errors:
            raise self._errors[0]

    def _work(self, spent: "_TimeSpent | None") -> None:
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
            if spent:
                spent.items += 1
                if time.monotonic() > spent.until:
                    self._grow(spent.threads_wanted(1 + len(self._others)))
                    spent = _TimeSpent()

    def _grow(self, threads: int) -> None:
        for _ in range(min(threads - 1 - len(self._others), len(self._waiting) - 1)):
            thread = threading.Thread(target=self._work_on_new_thread)
            try:
                thread.start()
            except RuntimeError:  # the container's limit on tasks is reached
                return
            self._others.append(thread)
            this_thread.is_one_of_several = True

    def _work_on_new_thread(self) -> None:
        this_thread.is_one_of_several = True
        self._work(None)


class _TimeSpent:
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
