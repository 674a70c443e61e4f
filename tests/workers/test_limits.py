"""The workers follow their cgroup."""

import pytest

from levelshift.workers import limits

GIB = 1 << 30
MIB = 1 << 20


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    def describe(own, files):
        (tmp_path / "own").write_text(own)
        for name, value in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{value}\n")

    monkeypatch.setattr(limits, "CGROUPS", tmp_path)
    monkeypatch.setattr(limits, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr("os.sched_getaffinity", lambda pid: set(range(16)))
    return describe


LAYOUTS = {
    "a pod": ("0::/\n", {"memory.max": 2 * GIB}),
    "a slice above the unit": (
        "0::/ops.slice/a.service\n",
        {"ops.slice/memory.max": 2 * GIB, "ops.slice/a.service/memory.max": "max"},
    ),
    "throttled below its limit": ("0::/\n", {"memory.high": 2 * GIB, "memory.max": 8 * GIB}),
    "killed before it is throttled": ("0::/\n", {"memory.high": 8 * GIB, "memory.max": 2 * GIB}),
    "version 1": ("5:memory:/docker/1\n0::/\n", {"memory/memory.limit_in_bytes": 2 * GIB}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_all_workers_and_the_driver_fit_in_the_memory(cgroups, layout):
    cgroups(*LAYOUTS[layout])
    assert limits.usable_workers() == 3
    assert limits.memory_per_worker(2) == 896 * MIB


def quota_v1(cgroup, quota, period):
    return {f"{cgroup}/cpu.cfs_quota_us": quota, f"{cgroup}/cpu.cfs_period_us": period}


QUOTAS = {
    "version 2": ("0::/\n", {"cpu.max": "150000 100000"}),
    "version 1 in a container": ("4:cpu,cpuacct:/docker/1\n0::/\n", quota_v1("cpu", 150_000, 100_000)),
    "version 1 above the unit": (
        "4:cpu,cpuacct:/ops/a\n3:cpuset:/\n",
        quota_v1("cpu/ops", 20_000, 10_000) | quota_v1("cpu/ops/a", -1, 100_000),
    ),
}


@pytest.mark.parametrize("layout", QUOTAS)
def test_a_cpu_quota_limits_the_workers(cgroups, layout):
    cgroups(*QUOTAS[layout])
    assert limits.usable_workers() == 2


def test_without_limits_there_is_a_worker_for_each_cpu(cgroups):
    version_2 = {"cpu.max": "max 100000", "memory.max": "max", "memory.high": "max"}
    cgroups("1:cpu:/\n0::/\n", version_2 | quota_v1("cpu", -1, 100_000))
    assert (limits.usable_workers(), limits.memory_per_worker(16)) == (16, 4 * GIB)
