"""Warnings: anyone may log one, and a run gathers them for its summary."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from levelshift.spelling import printable

log = logging.getLogger("levelshift")

_MOST_WARNINGS = 100
_MORE = f"there were more than {_MOST_WARNINGS} warnings; the rest are left out"


class _Collector(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.warnings: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        message = printable(record.getMessage())
        if len(self.warnings) >= _MOST_WARNINGS:
            message = _MORE
        if message not in self.warnings:
            self.warnings.append(message)


@contextmanager
def collecting_warnings() -> Iterator[list[str]]:
    """A list that grows by each different warning that is logged meanwhile."""
    collector = _Collector()
    log.addHandler(collector)
    try:
        yield collector.warnings
    finally:
        log.removeHandler(collector)
