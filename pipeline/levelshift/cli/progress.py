"""Progress on stderr: a bar on a terminal, and a plain line now and then in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NoReturn

from levelshift.cli.output import print_message
from levelshift.summary import Progress

if TYPE_CHECKING:
    from tqdm import tqdm

_LOG_SECONDS = 10.0


@contextmanager
def showing_progress() -> Iterator[Callable[[Progress], None]]:
    """A progress callback that suits stderr."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield _Log().show
        return
    bar = _Bar()
    try:
        yield bar.show
    finally:
        bar.close()


class _Log:
    def __init__(self) -> None:
        self._shown_at = time.monotonic()

    def show(self, progress: Progress) -> None:
        if time.monotonic() - self._shown_at >= _LOG_SECONDS:
            self._shown_at = time.monotonic()
            of = f" of {progress.total:,}" if progress.total is not None else ""
            print_message(f"{progress.stage}: {progress.done:,}{of} packages")


class _Bar:
    def __init__(self) -> None:
        self._stage = ""
        self._bar: tqdm[NoReturn] | None = None

    def show(self, progress: Progress) -> None:
        if self._bar is None or progress.stage != self._stage:
            from tqdm import tqdm

            self.close()
            self._stage = progress.stage
            self._bar = tqdm(
                desc=progress.stage, total=progress.total, unit=" packages", leave=False, dynamic_ncols=True
            )
        self._bar.update(progress.done - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
