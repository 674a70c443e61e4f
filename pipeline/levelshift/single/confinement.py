"""Reading a stranger's package in a worker, which gives it its limits of time and memory."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import islice
from typing import TypeVar

from msgspec.structs import replace

from levelshift.errors import RunError
from levelshift.problems import FailedError
from levelshift.reasons import stopping_on_io_error
from levelshift.run import driver
from levelshift.run.options import Options
from levelshift.single.opening import stopping_on_problem
from levelshift.stages.run_setup import RunSetup, build_of
from levelshift.workers.batches import BatchFeed, LostBatch
from levelshift.workers.limits import usable_workers
from levelshift.workers.pool import Workers
from levelshift.workers.stop import StopRequest

_Item = TypeVar("_Item")
_Value = TypeVar("_Value")


def map_in_workers(
    function: Callable[[RunSetup, _Item], _Value],
    items: Sequence[_Item],
    options: Options,
    when_lost: Callable[[_Item, FailedError], _Value],
) -> Iterator[_Value]:
    """Yield a value for each item, in any order. `when_lost` gives that of one whose worker died or hung."""
    setup = RunSetup(root="/", to=options.to, migrations=options.migrations, deep=True)
    setup = replace(setup, build=build_of(setup.target.registry))
    options = replace(options, workers=min(options.workers or usable_workers(), len(items)))
    stop = StopRequest()
    waiting = iter(items)
    with closing(driver.open_pool(setup, options, stop)) as pool:
        workers = Workers(pool, stop, before_stopping=lambda: None)
        # One item to a batch, so that one which hangs is not tried a second time.
        for arrived in workers.map(partial(_apply, function), lambda: list(islice(waiting, 1))):
            if not isinstance(arrived, LostBatch):
                yield from arrived
            elif arrived.cause:
                yield when_lost(arrived.batch.items[0], arrived.cause)
    if stop.ending:
        raise RunError(stop.ending.error)


def call_in_worker(work: Callable[[], _Value], options: Options, what: str) -> _Value:
    """Call `work` in a worker. Past a limit this raises a RunError, whose message starts with `what`.

    Give `work` only real paths: a name such as /dev/stdin means another file in a worker.
    """

    def give_up(_: object, cause: FailedError) -> _Value:
        raise RunError(f"{what}: {cause}")

    values: list[_Value] = list(map_in_workers(partial(_call, what), [work], options, give_up))
    return values[0]


def _apply(
    function: Callable[[RunSetup, _Item], _Value], setup: RunSetup, items: BatchFeed[_Item]
) -> list[_Value]:
    return items.map(partial(function, setup))


def _call(what: str, _: RunSetup, work: Callable[[], _Value]) -> _Value:
    with stopping_on_io_error(what), stopping_on_problem(what):
        return work()
