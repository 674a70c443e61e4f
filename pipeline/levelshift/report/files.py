"""The layout of a reports folder, and the staging in which a run's files wait until they are whole.

    <table>/<run_id>.parquet           published; a run exists once its file in `runs` does
    current/<table>/<id>.parquet       how one catalogue or tree stands
    .catalogues/                       the ids, the known problems, and the lock for changing any of these
    .staging-<run_id>/info.tmp         whose run it is; locked while its writer lives
    .staging-<run_id>/<table>.tmp      still being written

This module imports no pyarrow, so it costs a run nothing to look into the folder.
"""

import errno
import fcntl
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress

import msgspec
from msgspec import Struct

from levelshift.disk import operations
from levelshift.errors import RunError
from levelshift.run_ids import run_time
from levelshift.summary import RunInfo

CURRENT_TABLES = ("outcomes", "packages")

_CONVERTED = "schema-4"
_STAGING = ".staging-"
_INFO = "info.tmp"
_LOCK_WAIT = 2.0
"""Whoever lists or clears a staging holds its lock for an instant. A writer holds it for good."""


class ReportInUseError(RunError):
    """The report of this run id is someone else's to write."""


class UnpublishedRun(Struct, frozen=True):
    """A run that began a report and has not published it."""

    info: RunInfo
    running: bool
    """If not, it was killed."""


class _Owner(Struct, frozen=True):
    """What `info.tmp` holds."""

    run: RunInfo


def table_file(reports: str, table: str, run_id: str) -> str:
    """Where one table of a run is, once it is published."""
    return f"{reports}/{table}/{run_id}.parquet"


def current_file(reports: str, table: str, catalogue_id: str) -> str:
    """Where a catalogue's present rows of a table are."""
    return f"{reports}/current/{table}/{catalogue_id}.parquet"


def own_file(reports: str, name: str) -> str:
    """Where a file is that only levelshift reads, such as a catalogue's entry or the lock."""
    return f"{reports}/.catalogues/{name}"


def is_published(reports: str, run_id: str) -> bool:
    """Whether the run's report is there, whole."""
    return os.path.exists(table_file(reports, "runs", run_id))


def published_run_ids(reports: str) -> list[str]:
    """The runs that have a report, newest first."""
    return _ids_in(f"{reports}/runs", "", ".parquet")


def run_ids(reports: str) -> list[str]:
    """Every run id that the folder knows, published or staged, newest first."""
    # In this order, a run that is published meanwhile is in at least one of the two lists.
    staged = _ids_in(reports, _STAGING, "")
    return sorted({*staged, *published_run_ids(reports)}, reverse=True)


def unconverted_run_ids(reports: str) -> list[str]:
    """The published runs that may have an earlier schema, oldest first. Nearly always there are none."""
    converted = []
    with suppress(FileNotFoundError, NotADirectoryError), open(own_file(reports, _CONVERTED), "rb") as file:
        converted = file.read().decode(errors="replace").split()
    return sorted(set(published_run_ids(reports)).difference(converted))


def note_converted(reports: str, run_ids: Iterable[str]) -> None:
    """List runs as having the newest schema. The caller holds the reports."""
    fd = operations.open_like_folder(own_file(reports, _CONVERTED))
    try:
        os.lseek(fd, 0, os.SEEK_END)
        operations.write(fd, "".join(f"\n{run_id}" for run_id in run_ids).encode())
    finally:
        os.close(fd)


def unpublished_runs(reports: str) -> list[UnpublishedRun]:
    """The runs of every catalogue that are still running or were killed, newest first. Writes nothing."""
    runs = []
    for staging in stagings(reports):
        running = staging.is_held()
        # Read after the lock was tried: a run that ended in between has removed this, so is not "killed".
        info = staging.info()
        if info and not is_published(reports, staging.run_id):
            runs.append(UnpublishedRun(info, running))
    return runs


def stagings(reports: str) -> Iterator["ReportStaging"]:
    """Every staging in the folder, newest first."""
    for run_id in _ids_in(reports, _STAGING, ""):
        yield ReportStaging(reports, run_id)


class ReportStaging:
    """The folder of one run's unpublished files. Only the holder of its lock changes it."""

    def __init__(self, reports: str, run_id: str) -> None:
        self.reports = reports
        self.run_id = run_id
        self.folder = f"{reports}/{_STAGING}{run_id}"
        self._info_file = f"{self.folder}/{_INFO}"
        self._lock: int | None = None

    def file(self, table: str) -> str:
        """Where a table is written before it is published."""
        return f"{self.folder}/{table}.tmp"

    def info(self) -> RunInfo | None:
        """What the run said of itself. None if it died before it had."""
        owner = self._owner()
        return owner.run if owner else None

    def is_foreign(self, other: RunInfo) -> bool:
        """Whether it belongs to another catalogue than this run does."""
        info = self.info()
        if info and info.catalogue_id and other.catalogue_id:
            return info.catalogue_id != other.catalogue_id
        return info is not None and info.catalogue != other.catalogue

    def is_held(self) -> bool:
        """Whether its writer is alive."""
        try:
            with open(self._info_file, "rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            pass
        return False

    def claim(self, info: RunInfo) -> None:
        """Take the staging for this run, emptied of what a killed writer of the same run left."""
        deadline = time.monotonic() + _LOCK_WAIT
        while not self.try_lock():
            if time.monotonic() > deadline:
                raise self._in_use("another process is writing it")
            time.sleep(0.01)
        if self.is_foreign(info):
            self.release()
            raise self._in_use("it belongs to another catalogue")
        if is_published(self.reports, self.run_id):
            self.remove()
            raise self._in_use("it is published already")
        self._remove_tables()
        if self._owner() is None:
            assert self._lock is not None
            operations.truncate(self._lock, 0)
            operations.write(self._lock, msgspec.json.encode(_Owner(info)))

    def try_lock(self) -> bool:
        """Become the holder, unless there is one. Never waits."""
        operations.ensure_folder(self.folder)
        try:
            fd = operations.open_like_folder(self._info_file)
        except FileNotFoundError:
            return False  # another run took the folder, still empty, for a leftover
        try:
            # SMB reports a lock that someone else holds as a PermissionError.
            with suppress(BlockingIOError, PermissionError, FileNotFoundError):
                fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
                # The last holder may have removed the file between our opening and our locking it.
                if os.path.samestat(os.fstat(fd), os.stat(self._info_file)):
                    self._lock = fd
        finally:
            if self._lock is None:
                os.close(fd)
        return self._lock is not None

    def remove(self) -> None:
        """Remove the staging that we hold. If we could not even lock it, only an empty folder goes."""
        if self._lock is not None:
            self._remove_tables()
            operations.remove(self._info_file)
        # Close the file first. NFS keeps a removed file in its folder for as long as the file is open.
        self.release()
        try:
            operations.remove_folder(self.folder)
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ENOTEMPTY):
                raise

    def release(self) -> None:
        """Give up the lock, if we hold it."""
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

    def _remove_tables(self) -> None:
        for name in os.listdir(self.folder):
            if name.endswith(".tmp") and name != _INFO:
                operations.remove(f"{self.folder}/{name}")

    def _owner(self) -> _Owner | None:
        try:
            with open(self._info_file, "rb") as file:
                return msgspec.json.decode(file.read(), type=_Owner)
        except (FileNotFoundError, NotADirectoryError, PermissionError, ValueError, msgspec.DecodeError):
            return None

    def _in_use(self, cause: str) -> ReportInUseError:
        return ReportInUseError(f"cannot write the report of run {self.run_id} in {self.reports}: {cause}")


def _ids_in(folder: str, prefix: str, suffix: str) -> list[str]:
    try:
        names = os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []
    matching = (name for name in names if name.startswith(prefix) and name.endswith(suffix))
    stems = (name.removeprefix(prefix).removesuffix(suffix) for name in matching)
    return sorted(filter(run_time, stems), reverse=True)
