"""Why work must stop: an error, or a signal."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec import Struct

from levelshift.errors import LevelshiftError, RunError, StoppedError
from levelshift.spelling import readable

_EXIT_BY_SIGNAL = 128


class RunEnding(Struct, frozen=True):
    """How a run ends."""

    exit_code: int
    error: str | None = None


class StopRequest:
    """A request that work stop. The first one stands: whatever goes wrong after it is a consequence."""

    def __init__(self) -> None:
        self.ending: RunEnding | None = None

    @property
    def requested(self) -> bool:
        """Whether no more work should begin."""
        return self.ending is not None

    def fail(self, error: LevelshiftError) -> None:
        """Stop with exit 1."""
        self.ending = self.ending or RunEnding(RunError.exit_code, readable(str(error)))

    def raise_if_requested(self) -> None:
        """End a wait from which there is nothing to report."""
        if self.ending:
            raise StoppedError(self.ending.error or "stopped", self.ending.exit_code)

    @contextmanager
    def on_signals(self) -> Iterator[None]:
        """Meanwhile SIGINT, SIGTERM and SIGHUP request a stop. Only the main thread can hear them."""
        numbers = []
        if threading.current_thread() is threading.main_thread():
            numbers = [signal.SIGINT, signal.SIGTERM]
            if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as under nohup
                numbers.append(signal.SIGHUP)
        handlers = {number: signal.signal(number, self._hear) for number in numbers}
        try:
            yield
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)

    def _hear(self, number: int, frame: object) -> None:
        ending = RunEnding(_EXIT_BY_SIGNAL + number, f"stopped by {signal.Signals(number).name}")
        self.ending = self.ending or ending
