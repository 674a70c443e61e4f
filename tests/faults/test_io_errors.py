import errno
import itertools
import os
import stat

import pytest

from levelshift import RunError
from levelshift.disk import operations as disk
from tests.support.scenes import PHASES
from tests.support.stride import STRIDE


@pytest.mark.parametrize(
    ("phase", "exchanges", "seed"),
    [*itertools.product(PHASES, [True, False], [None]), ("upgrade", True, 4), ("upgrade", False, 5)],
)
def test_failing_any_disk_operation_loses_nothing(scenes, phase, exchanges, seed):
    for number in itertools.count(1, STRIDE):
        catalogue, faulty, run = scenes.prepare(phase, fail_at=number, watch=False)
        with faulty.installed():
            try:
                summary = run()
            except RunError:
                summary = None
        after_power_cut = scenes.from_image(faulty.after_power_cut())
        faulty.release()
        if not faulty.failed:
            break
        try:
            assert summary is None or summary.exit_code == 1 or faulty.is_excused
            if summary and summary.packages:
                assert catalogue.packages(summary).keys() == scenes.packages.keys()
            # A recovery that fails leaves the dead run's temporary files for the next one.
            assert not catalogue.temporaries() or (phase == "recovery" and summary is None)
            scenes.check_as_left(after_power_cut)
            scenes.check_as_left(catalogue)
            scenes.check_recovery(catalogue, phase)
        except Exception as error:
            raise AssertionError(f"operation {number} ({faulty.failed}) failed: {error!r}") from error
    print(f"\n{phase}, {exchanges=}, {seed=}: failed {(number - 1) // STRIDE} disk operations")
    assert number > 50


def test_a_share_that_cannot_sync_folders_gets_one_warning(catalogue, monkeypatch):
    def sync(fd):
        if stat.S_ISDIR(os.fstat(fd).st_mode):
            raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(disk, "sync", sync)
    for name in "abcde":
        catalogue.add(name)
    summary = catalogue.upgrade()
    assert (summary.exit_code, summary.counts) == (0, {"migrated": 5})
    assert ["cannot sync folders" in warning for warning in summary.warnings] == [True]
