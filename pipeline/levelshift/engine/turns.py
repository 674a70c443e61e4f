"""Letting one thread at a time into the engine.

It never waits for a disk, so a second thread would gain nothing. With turns, only one document is decoded at
a time, and neither the code that is generated on first use nor a generation's functions need mind threads.
"""

import threading
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

TURN = threading.RLock()


def in_turn(function: Callable[P, T]) -> Callable[P, T]:
    """Mark a function that the stages call with a document."""

    @wraps(function)
    def when_free(*arguments: P.args, **keywords: P.kwargs) -> T:
        with TURN:
            return function(*arguments, **keywords)

    return when_free
