"""What waits for a worker, and how it is cut into batches. No queue's memory grows with the catalogue."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Generic

from levelshift.destinations.protocol import AnyTask, Task
from levelshift.disk.spool import Spool
from levelshift.reasons import took_effect
from levelshift.results import Partition, Result
from levelshift.stages.run_setup import RunSetup
from levelshift.workers.pool import Pool

_LARGEST_BATCH = 256
_BATCHES_PER_WORKER = 3


class WaitingTasks:
    """The packages that preflight has left for a worker to open. They wait on disk."""

    def __init__(self, setup: RunSetup) -> None:
        self._is_deep = setup.deep
        self.to_check = Spool[Task]()
        """Those whose metadata is current, so that they are opened only to be checked in full."""
        self.to_migrate = Spool[Task]()

    def add(self, tasks: Sequence[Task]) -> None:
        self.to_check.add([task for task in tasks if self._is_only_checked(task)])
        self.to_migrate.add([task for task in tasks if not self._is_only_checked(task)])

    def close(self) -> None:
        self.to_check.close()
        self.to_migrate.close()

    def _is_only_checked(self, task: Task) -> bool:
        return self._is_deep and task.result.partition is Partition.CURRENT


class CommitQueue(Generic[AnyTask]):
    """Packages to migrate or restore, of which at most `limit` are written."""

    def __init__(self, packages: Iterable[AnyTask], count: int, pool: Pool, limit: int | None = None) -> None:
        self._packages = iter(packages)
        self.left = count
        """How many no batch has taken."""
        self.is_paused = False
        self._pool = pool
        self._places = count if limit is None else limit

    def next_batch(self) -> list[AnyTask]:
        """The next tasks. Batches are smaller towards the end, so that the workers finish together."""
        share = self.left // (_BATCHES_PER_WORKER * self._pool.width)
        size = min(max(share, 1), _LARGEST_BATCH, 0 if self.is_paused else self._places)
        packages = list(islice(self._packages, size))
        self.left -= len(packages)
        self._places -= len(packages)
        return packages

    def note(self, results: Iterable[Result]) -> None:
        """Hear what became of a batch. A package that was not written gives its place to the next one."""
        self._places += sum(1 for result in results if not took_effect(result))

    def rest(self) -> Iterator[list[AnyTask]]:
        """The tasks that no batch has taken, a few at a time."""
        while packages := list(islice(self._packages, _LARGEST_BATCH)):
            yield packages
