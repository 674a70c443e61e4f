"""How many workers this machine can hold, and how much memory each may take."""

import math
import os
import resource
import sys
from collections.abc import Iterator
from pathlib import Path

from levelshift.errors import RunError

_MOST_MEMORY = 4 << 30
_LEAST_MEMORY = 256 << 20
_USEFUL_MEMORY = 512 << 20
"""What the largest known level needs. Fewer workers with this much beat more with less."""
_DRIVER_MEMORY = 256 << 20

CGROUPS = Path("/sys/fs/cgroup")
OWN_CGROUPS = Path("/proc/self/cgroup")

_VERSION_2 = ""
"""Version 2 of cgroups has one tree, which is listed as a controller with no name."""
_MEMORY_LIMITS = (
    (_VERSION_2, "memory.max"),
    (_VERSION_2, "memory.high"),  # past it the kernel kills nobody, but slows everyone to a crawl
    ("memory", "memory.limit_in_bytes"),
)


def usable_workers() -> int:
    """How many workers to start: one for each usable CPU, as far as the container's memory allows."""
    workers = min([len(os.sched_getaffinity(0)), *_cgroup_cpus()])
    if (memory := _cgroup_memory()) is not None:
        workers = min(workers, (memory - _DRIVER_MEMORY) // _USEFUL_MEMORY)
    return max(workers, 1)


def memory_per_worker(workers: int) -> int:
    """The bytes that each worker may take: its share of the cgroup's limit.

    A greedy package then fails alone. Past the cgroup's limit, the kernel may kill the whole run.
    """
    memory = _cgroup_memory()
    if memory is None:
        return _MOST_MEMORY
    share = (memory - _DRIVER_MEMORY) // workers
    return min(max(share, _LEAST_MEMORY), _MOST_MEMORY)


def task_limit_reached() -> RunError:
    """The error for a run that cannot start even one worker, with the thread that waits for it."""
    texts = [_read(cgroup / "pids.max") for name in (_VERSION_2, "pids") for cgroup in _cgroups(name)]
    limits = [(int(text), "pids.max, or a unit's TasksMax=") for text in texts if text.isdigit()]
    of_user = resource.getrlimit(resource.RLIMIT_NPROC)[0]
    limits.append((sys.maxsize if of_user == resource.RLIM_INFINITY else of_user, "ulimit -u"))
    limit, setting = min(limits)
    return RunError(f"cannot start a worker: the limit of {limit:,} tasks is reached; raise {setting}")


def _cgroup_cpus() -> Iterator[int]:
    """Each quota that holds for this process, in whole CPUs."""
    quotas = [_read(cgroup / "cpu.max") for cgroup in _cgroups(_VERSION_2)]
    for cgroup in _cgroups("cpu"):
        quotas.append(f"{_read(cgroup / 'cpu.cfs_quota_us')} {_read(cgroup / 'cpu.cfs_period_us')}")
    for text in quotas:
        quota, _, period = text.partition(" ")
        if quota.isdigit() and period.isdigit():  # no quota is "max" in version 2, and -1 in version 1
            yield math.ceil(int(quota) / int(period))


def _cgroup_memory() -> int | None:
    """The lowest limit that holds for this process."""
    texts = [_read(cgroup / name) for controller, name in _MEMORY_LIMITS for cgroup in _cgroups(controller)]
    return min((int(text) for text in texts if text.isdigit()), default=None)


def _cgroups(controller: str) -> Iterator[Path]:
    """The folder of this process's cgroup, and those of the cgroups above it."""
    for line in _read(OWN_CGROUPS).splitlines():
        _, controllers, path = line.split(":", 2)
        if controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            for cgroup in (own, *own.parents):
                yield CGROUPS / controller / cgroup


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:  # a container sees only its own part of the tree
        return ""
