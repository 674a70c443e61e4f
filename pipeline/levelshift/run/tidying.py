"""Tidying up after a run, whether it has ended or was killed."""

from collections.abc import Sequence

from levelshift.destinations.into.intents import record_run
from levelshift.destinations.into.version1 import convert_record
from levelshift.state.recovery import tidy
from levelshift.state.runs import RunFolder


def tidy_after(runs: Sequence[RunFolder]) -> list[RunFolder]:
    """Returns the runs that are done with. Only the holder of the lock may call this."""
    on_a_tree = [run for run in runs if run.info().source]
    for run in on_a_tree:
        convert_record(run.root)
        record_run(run)
    return on_a_tree + tidy([run for run in runs if run not in on_a_tree])
