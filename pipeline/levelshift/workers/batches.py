"""A batch, the function that a worker applies to it, and what can come of that."""

from collections.abc import Callable, Iterator
from typing import Any, Generic, Protocol, TypeVar

from msgspec import Struct

from levelshift.log import collecting_warnings
from levelshift.problems import FailedError

Item = TypeVar("Item")
Value = TypeVar("Value")


class WorkerContext(Protocol):
    """What every batch of a run needs. Each worker is sent it once."""

    def check(self) -> None:
        """Raise LevelshiftError unless this process can take part."""


class Batch(Struct, Generic[Item], frozen=True):
    """Items that one worker takes in turn."""

    number: int
    items: tuple[Item, ...]
    earlier: tuple[int, ...] = ()
    """The batches that these items were in before, whose workers may have begun on them."""
    is_retry: bool = False


class BatchFeed(Generic[Item]):
    """A batch as the function sees it. Taking an item starts that item's time limit.

    The function may stop after any item. The rest then come back in a batch of their own.
    """

    def __init__(self, batch: Batch[Item], heartbeat: Callable[[], None]) -> None:
        self.batch = batch
        self.taken = 0
        self._heartbeat = heartbeat

    def __iter__(self) -> Iterator[Item]:
        for item in self.batch.items:
            self._heartbeat()
            self.taken += 1
            yield item
        self._heartbeat()  # whatever is done for the batch as a whole gets a time limit of its own


class BatchReply(Struct, Generic[Value], frozen=True):
    """What a worker sends back."""

    value: Value
    taken: int
    warnings: list[str]


class LostBatch(Struct, Generic[Item], frozen=True):
    """A batch that no worker will finish. Any part of its work may have been done."""

    batch: Batch[Item]
    cause: FailedError | None
    """The death or timeout of its worker. None if the batch was merely given up."""


def run_batch(
    function: Callable[[Any, BatchFeed[Item]], Value],
    context: WorkerContext,
    batch: Batch[Item],
    heartbeat: Callable[[], None],
) -> BatchReply[Value]:
    """Apply the function to a batch in this process, and collect its warnings."""
    feed = BatchFeed(batch, heartbeat)
    with collecting_warnings() as warnings:
        value = function(context, feed)
    return BatchReply(value, feed.taken, warnings)
