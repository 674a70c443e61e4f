"""The destination of `upgrade PACKAGE --into DIR`: one rename into a folder that has no lock and no state."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from typing import ClassVar

from msgspec import Struct

from levelshift.catalogue.baseline import true_cause
from levelshift.catalogue.files import ListedFile, list_files, moved
from levelshift.catalogue.selection import belongs_to_storage
from levelshift.destinations.into.copying import Copier, check_unchanged, placed_row, written_result
from levelshift.destinations.protocol import Attempt, CommitResult, Destination, Writer
from levelshift.destinations.staging import Staging, is_fatal, sync_staged
from levelshift.disk import operations
from levelshift.disk.operations import move_without_replacing, remove_or_leave
from levelshift.disk.swap import PREFIX, is_temporary
from levelshift.errors import UsageError
from levelshift.problems import PackageError
from levelshift.reasons import left_alone, problem_of
from levelshift.results import Outcome, Result, blank_result
from levelshift.run_ids import run_time
from levelshift.stages.discover import Candidate, PreflightBatch, found_named
from levelshift.stages.migrate import migrate
from levelshift.stages.plan import Leave, Permit, Plan, Rewrite
from levelshift.stages.preflight import preflight_named
from levelshift.stages.run_setup import RunSetup
from levelshift.workers.batches import BatchFeed

_STAGED = ".part"
_ABANDONED_AFTER = timedelta(days=3)
"""Longer than the longest `--timeout` and its retry."""


class NamedPackage(Struct, frozen=True):
    """The package, by its name in the run's root folder."""

    path: str

    @property
    def result(self) -> Result:
        """The result that stands if no worker reaches it."""
        return blank_result(self.path).unwritten(Outcome.PENDING)


class PackageCopy(Plan, frozen=True):
    """Write these files of the package, with the edits of `rewrite` made."""

    files: list[ListedFile]
    rewrite: Rewrite | None

    def close(self) -> None:
        if self.rewrite:
            self.rewrite.close()


class OnePackage(Destination[NamedPackage]):
    """A folder that gets one package. Nothing is journalled, so there is nothing to recover."""

    def __init__(self, writer: Writer, name: str) -> None:
        super().__init__(writer)
        self._name = name

    def first_name(self, setup: RunSetup) -> Candidate:
        return found_named(setup, self._name)

    @staticmethod
    def preflight_batch(setup: RunSetup, names: BatchFeed[Candidate]) -> PreflightBatch[NamedPackage]:
        """Pass the package on unread, since it is migrated whatever its metadata claims."""
        return PreflightBatch(tasks=names.map(lambda name: NamedPackage(name.path)))

    @staticmethod
    @contextmanager
    def planner(
        setup: RunSetup, attempt: Attempt, *, permit: Permit
    ) -> Iterator[Callable[[NamedPackage], Plan]]:
        yield lambda package: _plan(setup, package.path)


class PackageWriter(Struct, frozen=True):
    """Writes a sound package under its own name, which must be free. Any other is not written."""

    needs_lock: ClassVar[bool] = False
    name: str
    link: bool

    def open(self, setup: RunSetup, attempt: Attempt) -> "_PackageGroup":
        """Begin, without what a lost attempt may have staged."""
        remove_or_leave(_staged(setup))
        _clear_abandoned(setup.home)
        return _PackageGroup(setup, self.name, self.link)

    def salvage(self, setup: RunSetup, attempt: Attempt, unreached: Mapping[str, Result]) -> CommitResult:
        """Count the package as unwritten, since with no journal nothing shows that the rename was made."""
        remove_or_leave(_staged(setup))
        return CommitResult(list(unreached.values()))


def name_is_taken(folder: str, name: str) -> UsageError:
    """The error for a package that is there already."""
    return UsageError(f"{folder}/{name} exists already; remove it, or give --into another folder")


def _plan(setup: RunSetup, path: str) -> Plan:
    package = preflight_named(setup, path)
    if package.result.problem:
        return Leave(path, package.result)
    try:
        files = _files_of(setup, path)
    except (OSError, PackageError) as error:
        return Leave(path, left_alone(package.result, error))
    plan = migrate(setup, package)
    if plan.result.problem:
        return plan
    return PackageCopy(path, plan.result, files, plan if isinstance(plan, Rewrite) else None)


def _files_of(setup: RunSetup, path: str) -> list[ListedFile]:
    """All that is copied of the package."""

    def takes(child: str, entry: os.DirEntry[str]) -> bool:
        return not is_temporary(entry.name) and not belongs_to_storage(entry.name)

    return [file for file in list_files(setup.root, path, takes, is_limited=True) if file.can_be_copied]


class _PackageGroup:
    is_full = False

    def __init__(self, setup: RunSetup, name: str, link: bool) -> None:
        self._setup = setup
        self._name = name
        self._link = link
        self._results: list[Result] = []
        self._fatal: str | None = None

    def add(self, plan: Plan) -> Result:
        result = plan.result
        if isinstance(plan, PackageCopy):
            try:
                result = self._write(plan)
            except UsageError:
                raise
            except Exception as error:
                if is_fatal(error):
                    self._fatal = f"cannot write to {self._setup.home}: {problem_of(error).message}"
                result = left_alone(
                    result, true_cause(error, plan.rewrite.store.seen if plan.rewrite else {})
                )
        self._results.append(result)
        return result

    def finish(self) -> CommitResult:
        return CommitResult(self._results, fatal=self._fatal)

    def close(self) -> None:
        remove_or_leave(_staged(self._setup))

    def _write(self, plan: PackageCopy) -> Result:
        setup = self._setup
        os.makedirs(setup.home, exist_ok=True)
        with closing(Staging()) as staging:
            copier = Copier(staging, plan.path, _staged(setup))
            files = copier.stage(setup.root, plan.files, plan.rewrite, link=self._link)
            check_unchanged(setup.root, plan.files, _files_of(setup, plan.path), files, plan.rewrite)
            sync_staged([staging])
        try:
            move_without_replacing(_staged(setup), f"{setup.home}/{self._name}")
        except FileExistsError:
            raise name_is_taken(setup.home, self._name) from None
        operations.sync_folders([setup.home, os.path.dirname(setup.home)])
        # It may have been given by a link, whose name it takes.
        rows = (
            placed_row(
                plan.result.path, moved(f.source.path, plan.path, self._name), f.status.st_size, f.sha256
            )
            for f in files
            if not f.source.is_folder
        )
        return written_result(plan.result, plan.rewrite, rows)


def _clear_abandoned(folder: str) -> None:
    """Remove what killed runs staged. With no lock to ask, only its age shows that no run is still at it."""
    with suppress(OSError):
        for name in os.listdir(folder):
            if name.startswith(PREFIX) and name.endswith(_STAGED):
                started = run_time(name.removeprefix(PREFIX).removesuffix(_STAGED))
                if started and datetime.now(UTC) - started > _ABANDONED_AFTER:
                    remove_or_leave(f"{folder}/{name}")


def _staged(setup: RunSetup) -> str:
    """Where the package is built. A temporary file's name would be cleared by a night in that folder."""
    return f"{setup.home}/{PREFIX}{setup.run_id}{_STAGED}"
