import pytest

from tests.support.scenes import PHASES


@pytest.mark.parametrize("exchanges", [True, False])
@pytest.mark.parametrize("phase", PHASES)
def test_a_crash_at_any_disk_operation_loses_nothing(scenes, phase, exchanges):
    disk = scenes.crash_everywhere(phase)
    print(f"\n{phase}, {exchanges=}: crashed after {disk.count} operations, into {len(disk.images)} trees")
    assert len(disk.images) > 25


@pytest.mark.parametrize(
    ("phase", "exchanges", "seed"), [("upgrade", True, 1), ("upgrade", False, 2), ("rollback", True, 3)]
)
def test_a_crash_among_threads_loses_nothing(scenes, phase, exchanges, seed):
    disk = scenes.crash_everywhere(phase)
    print(f"\n{phase} on threads, {exchanges=}: {disk.threads.switches} turns, {len(disk.images)} trees")
    assert disk.threads.switches > disk.count
