"""`--metrics`: writing the textfile however a run ends."""

import os
import time
from collections.abc import Callable
from contextlib import suppress

from levelshift.disk import operations
from levelshift.errors import BusyError, LevelshiftError, RunError
from levelshift.reasons import stopping_on_io_error
from levelshift.summary import Mode, RunStatus, Summary


def measured(run: Callable[[], Summary], path: str, catalogue: str, mode: Mode, wait: float) -> Summary:
    """Run, and write the metrics. If the catalogue is held, only a run that has waited for it says so."""
    from levelshift.report.writing.metrics import write_locked_out, write_metrics

    started = time.monotonic()

    def write(summary: Summary | None, exit_code: int) -> None:
        write_metrics(
            path,
            catalogue,
            mode,
            counts=summary.counts if summary else {},
            seconds=time.monotonic() - started,
            exit_code=exit_code,
            finished=summary is not None and summary.status is RunStatus.FINISHED,
        )

    try:
        summary = run()
    except BusyError:
        if wait:
            with suppress(OSError):
                write_locked_out(path, catalogue, mode)
        raise
    except Exception as error:
        with suppress(OSError):  # the run's own error says more
            write(None, error.exit_code if isinstance(error, LevelshiftError) else RunError.exit_code)
        raise
    with stopping_on_io_error(f"run {summary.run_id} is reported, but {path} cannot be written"):
        write(summary, summary.exit_code or 0)
    return summary


def note_start(path: str, catalogue: str, mode: Mode) -> None:
    """A run that is killed writes nothing more, so this is all that an alert can go by."""
    from levelshift.report.writing.metrics import write_start

    with suppress(OSError):  # the run's end reports it
        operations.ensure_folder(os.path.dirname(path))  # a first run has not made the reports folder yet
        write_start(path, catalogue, mode)
