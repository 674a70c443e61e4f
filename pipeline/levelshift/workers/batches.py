"""A batch, the function that a worker applies to it, and what can come of that."""

from collections.abc import Callable, Collection
from typing import Any, Generic, Protocol, TypeAlias, TypeVar

from msgspec import Struct

from levelshift import overlap
from levelshift.allowance import ALLOWANCE, OverAllowance, account
from levelshift.log import collecting_warnings
from levelshift.problems import FailedError
from levelshift.results import MOST_RESULT_BYTES

Item = TypeVar("Item")
Value = TypeVar("Value")

_MOST_BROKEN_OFF = 8
"""Once so many items are broken off for their memory, a batch begins no other until it has done those."""


class WorkerContext(Protocol):
    """What every batch of a run needs. Each worker is sent it once."""

    def check(self) -> None:
        """Raise LevelshiftError unless this process can take part."""


class Batch(Struct, Generic[Item], frozen=True):
    """Items that one worker takes."""

    number: int
    items: tuple[Item, ...]
    earlier: tuple[int, ...] = ()
    """The batches that these items were in before, whose workers may have begun on them."""
    is_retry: bool = False


class BatchFeed(Generic[Item]):
    """A batch as the function sees it. The items that it leaves come back in a batch of their own."""

    def __init__(self, batch: Batch[Item], heartbeat: Callable[[], None]) -> None:
        self.batch = batch
        self.done: Collection[int] = ()
        """The indexes of the items that have a value."""
        self._heartbeat = heartbeat
        self._is_stopped = False

    def map(
        self, action: Callable[[Item], Value], size_of: Callable[[Value], int] = lambda _: 0
    ) -> list[Value]:
        """The action's value for each item, in order, until `stop` is called or the batch has had enough.

        Where calls have to wait, several items are in hand at a time, so the action must be safe in
        threads. Each item that is finished starts the time limit anew.
        """
        items = self.batch.items
        values: dict[int, Value] = {}
        too_large: list[int] = []
        size = 0

        def take(index: int) -> None:
            nonlocal size
            if self._is_stopped or size > MOST_RESULT_BYTES or len(too_large) >= _MOST_BROKEN_OFF:
                return
            account.left = ALLOWANCE if overlap.this_thread.is_one_of_several else None
            try:
                value = values[index] = action(items[index])
                added = size_of(value)  # first, since another thread may add its own meanwhile
                size += added
            except OverAllowance:
                too_large.append(index)
            finally:
                account.left = None
            self._heartbeat()

        overlap.for_each(take, range(len(items)))
        # Each of these now has the worker to itself.
        broken_off, too_large = sorted(too_large), []
        for index in broken_off:
            take(index)
        self.done = values.keys()
        return [values[index] for index in sorted(values)]

    def stop(self) -> None:
        """Begin no other item. Those that are in hand are finished."""
        self._is_stopped = True


BatchFunction: TypeAlias = Callable[[Any, BatchFeed[Item]], Value]
"""What a worker applies to a batch. It is also given the run's `WorkerContext`, whose type only it knows."""


class BatchReply(Struct, Generic[Value], frozen=True):
    """What a worker sends back."""

    value: Value
    left: list[int]
    """The indexes of the items that are still to do."""
    warnings: list[str]


class LostBatch(Struct, Generic[Item], frozen=True):
    """A batch that no worker will finish. Any part of its work may have been done."""

    batch: Batch[Item]
    cause: FailedError | None
    """The death or timeout of its worker. None if the batch was merely given up."""


def run_batch(
    function: BatchFunction[Item, Value],
    context: WorkerContext,
    batch: Batch[Item],
    heartbeat: Callable[[], None],
) -> BatchReply[Value]:
    """Apply the function to a batch in this process, and collect its warnings."""
    feed = BatchFeed(batch, heartbeat)
    with collecting_warnings() as warnings:
        value = function(context, feed)
    left = [index for index in range(len(batch.items)) if index not in feed.done]
    return BatchReply(value, left, warnings)
