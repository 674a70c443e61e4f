"""How much memory a package may take while its worker has others in hand.

Whatever is about to hold memory in proportion to a package says so here. A package that needs more than its
allowance is dropped, and done again once it has the worker to itself. So threads add little to a worker's
peak, and no package's outcome depends on what was beside it.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

ALLOWANCE = 2 << 20


class OverAllowance(BaseException):
    """Breaks a package off, which must then leave nothing behind.

    It is no Exception, since those become the package's problem.
    """


class _Account(threading.local):
    left: int | None = None
    """What the package on this thread may still take. None if it is alone."""


account = _Account()


def reserve_memory(size: int) -> None:
    """Call this before holding so many more bytes."""
    if account.left is not None and size > 0:
        account.left -= size
        if account.left < 0:
            raise OverAllowance


@contextmanager
def already_reserved() -> Iterator[None]:
    """Count nothing meanwhile. It is for reading back what was written, when breaking off would cost most."""
    left, account.left = account.left, None
    try:
        yield
    finally:
        account.left = left


def insist_on_being_alone() -> None:
    """Call this before blaming a package for a MemoryError, which may be the doing of another."""
    reserve_memory(ALLOWANCE + 1)
