"""A Prometheus textfile, for node_exporter's textfile collector.

Every series has the labels `textfile`, `catalogue` and `mode`. node_exporter merges its files, so the first
keeps two of them from sharing a series. A run replaces only the series of its own mode, so that a preflight
or a dry run by hand leaves those of the nightly upgrade as they are.
"""

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec import Struct
from prometheus_client import CollectorRegistry, Gauge, generate_latest
from prometheus_client.parser import text_string_to_metric_families

from levelshift.disk import operations
from levelshift.errors import BusyError
from levelshift.results import Outcome
from levelshift.spelling import printable
from levelshift.state.lock import lock_within
from levelshift.summary import Mode

_PACKAGES = "levelshift_packages"
_DURATION = "levelshift_duration_seconds"
_EXIT_STATUS = "levelshift_exit_status"
_IN_PROGRESS = "levelshift_run_in_progress"
_STARTED = "levelshift_last_started_timestamp_seconds"
_ENDED = "levelshift_last_run_timestamp_seconds"
_FINISHED = "levelshift_last_finished_timestamp_seconds"
_MEANINGS = {
    _PACKAGES: "Packages in the last run.",
    _DURATION: "How long the last run took.",
    _EXIT_STATUS: "The last run's exit status.",
    _IN_PROGRESS: "1 from a run's start to its end, so it stays 1 if the run is killed.",
    _STARTED: "When the last run started.",
    _ENDED: "When the last run ended, finished or not.",
    _FINISHED: "When a run last finished; 0 if none has.",
}
_LOCK_WAIT = 2.0


class _Series(Struct, frozen=True):
    name: str
    mode: str
    outcome: str | None = None


class _Value(Struct, frozen=True):
    catalogue: str
    number: float


def write_start(path: str, catalogue: str, mode: Mode) -> None:
    """Say that a run has started. Call it only for a run that will end with `write_metrics`."""
    _update(path, catalogue, mode, {_Series(_IN_PROGRESS, mode): 1, _Series(_STARTED, mode): time.time()})


def write_locked_out(path: str, catalogue: str, mode: Mode) -> None:
    """Say that a run waited for the lock in vain. The other series may be those of the run that holds it."""
    numbers = {_Series(_EXIT_STATUS, mode): BusyError.exit_code, _Series(_ENDED, mode): time.time()}
    _update(path, catalogue, mode, numbers)


def write_metrics(
    path: str,
    catalogue: str,
    mode: Mode,
    *,
    counts: Mapping[Outcome, int],
    seconds: float,
    exit_code: int,
    finished: bool,
) -> None:
    """Say how a run ended."""
    now = time.time()
    numbers: dict[_Series, float] = {
        _Series(_DURATION, mode): seconds,
        _Series(_EXIT_STATUS, mode): exit_code,
        _Series(_IN_PROGRESS, mode): 0,
        _Series(_ENDED, mode): now,
    }
    for outcome in Outcome:
        numbers[_Series(_PACKAGES, mode, outcome)] = counts.get(outcome, 0)
    if finished:
        numbers[_Series(_FINISHED, mode)] = now
    _update(path, catalogue, mode, numbers)


def _update(path: str, catalogue: str, mode: Mode, numbers: Mapping[_Series, float]) -> None:
    file = os.path.realpath(path)
    with _taking_turns(os.path.dirname(file)):
        values = _read(file) if os.path.isfile(file) else {}
        own = {_Series(_FINISHED, mode): 0.0}
        own |= {series: value.number for series, value in values.items() if series.mode == mode}
        own |= numbers
        for series, number in own.items():
            values[series] = _Value(printable(catalogue), number)
        text = _as_text(values, printable(os.path.abspath(path)))
        can_be_replaced = os.path.isfile(file) and os.access(
            os.path.dirname(file), os.W_OK, effective_ids=True
        )
        if can_be_replaced or not os.path.exists(path):
            _replace(file, text)
        else:  # a device, a pipe, or a file that was made for us in someone else's folder
            Path(path).write_bytes(text)


def _read(path: str) -> dict[_Series, _Value]:
    """The file's series, as far as it can be read."""
    values = {}
    with suppress(OSError, ValueError, LookupError):
        for family in text_string_to_metric_families(Path(path).read_text(encoding="utf-8")):
            for sample in family.samples:
                if sample.name in _MEANINGS:
                    outcome = sample.labels["outcome"] if sample.name == _PACKAGES else None
                    series = _Series(sample.name, sample.labels["mode"], outcome)
                    values[series] = _Value(sample.labels["catalogue"], float(sample.value))
    return values


def _as_text(values: Mapping[_Series, _Value], textfile: str) -> bytes:
    registry = CollectorRegistry()
    gauges: dict[str, Gauge] = {}
    for series, value in values.items():
        labels = {"textfile": textfile, "catalogue": value.catalogue, "mode": series.mode}
        if series.outcome is not None:
            labels["outcome"] = series.outcome
        if series.name not in gauges:
            gauges[series.name] = Gauge(series.name, _MEANINGS[series.name], list(labels), registry=registry)
        gauges[series.name].labels(**labels).set(value.number)
    return generate_latest(registry)


def _replace(path: str, text: bytes) -> None:
    temporary = f"{path}.{os.urandom(4).hex()}.tmp"  # node_exporter reads only *.prom
    fd = operations.create(temporary, 0o666)
    try:
        try:
            operations.write(fd, text)
        finally:
            operations.close(fd)
        operations.rename(temporary, path)
    except OSError:
        operations.remove(temporary)
        raise


@contextmanager
def _taking_turns(folder: str) -> Iterator[None]:
    """Keep two runs that end together from undoing each other's update. Without the lock, go on anyway."""
    fd = None
    with suppress(OSError):  # NFS cannot lock a folder
        fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        lock_within(fd, _LOCK_WAIT)
    try:
        yield
    finally:
        if fd is not None:
            os.close(fd)
