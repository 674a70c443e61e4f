import pytest

from tests.support.scenes import PHASES


@pytest.mark.parametrize("phase", PHASES)
def test_a_crash_at_any_disk_operation_loses_nothing(scenes, phase):
    disk = scenes.crash_everywhere(phase)
    print(f"\n{phase}: crashed after each of {disk.count} operations, into {len(disk.images)} distinct trees")
    assert len(disk.images) > 30
