"""The destination of `upgrade PACKAGE --into DIR`: one rename into a folder that has no lock and no state."""

import os
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from msgspec import Struct

from levelshift.catalogue.as_read import true_cause
from levelshift.destinations.commit import Attempt, Committed
from levelshift.destinations.into.contents import File, list_files, moved
from levelshift.destinations.into.copying import Copier, check_unchanged, written_result
from levelshift.destinations.staging import Staging, is_fatal
from levelshift.disk import operations
from levelshift.disk.temporaries import PREFIX, is_temporary
from levelshift.disk.trees import move_without_replacing, remove_tree
from levelshift.errors import UsageError
from levelshift.reasons import explain, left_alone
from levelshift.results import Result
from levelshift.run_ids import run_time
from levelshift.stages.job import Job
from levelshift.stages.plan import Plan

_STAGED = ".part"
_ABANDONED_AFTER = timedelta(days=3)
"""Longer than the longest `--timeout` and its retry."""


class PackagePlan(Plan, frozen=True, kw_only=True):
    """A plan, with the package's files as they were before it was made."""

    files: list[File]


class Export(Struct, frozen=True):
    """Writes a sound package under its own name, which must be free. Any other is not written."""

    name: str
    link: bool

    def open(self, job: Job, attempt: Attempt) -> "_Group":
        """Begin, without what a lost attempt may have staged."""
        remove_tree(_staged(job))
        _clear_abandoned(job.home)
        return _Group(job, self.name, self.link)

    def salvage(self, job: Job, attempt: Attempt, unreached: Mapping[str, Result]) -> Committed:
        """With no journal, nothing shows that the rename was made, so the package counts as unwritten."""
        remove_tree(_staged(job))
        return Committed(list(unreached.values()))


def files_of(job: Job, path: str) -> list[File]:
    """All that is copied of the package."""
    files = list_files(job.root, path, lambda name, _: not is_temporary(os.path.basename(name)))
    return [file for file in files if file.can_be_copied]


def name_is_taken(folder: str, name: str) -> UsageError:
    """The error for a package that is there already."""
    return UsageError(f"{folder}/{name} exists already; remove it, or give --into another folder")


class _Group:
    is_full = False

    def __init__(self, job: Job, name: str, link: bool) -> None:
        self._job = job
        self._name = name
        self._link = link
        self._staging = Staging()
        self._results: list[Result] = []
        self._fatal: str | None = None

    def add(self, plan: Plan) -> Result:
        result = plan.result
        if isinstance(plan, PackagePlan) and result.reason is None:
            try:
                result = self._write(plan)
            except UsageError:
                raise
            except Exception as error:
                if is_fatal(error):
                    self._fatal = f"cannot write to {self._job.home}: {explain(error).message}"
                result = left_alone(result, true_cause(error, plan.change.store.seen if plan.change else {}))
        self._results.append(result)
        return result

    def finish(self) -> Committed:
        return Committed(self._results, fatal=self._fatal)

    def close(self) -> None:
        self._staging.close()
        with suppress(OSError):
            remove_tree(_staged(self._job))

    def _write(self, plan: PackagePlan) -> Result:
        job = self._job
        os.makedirs(job.home, exist_ok=True)
        copier = Copier(self._staging, plan.path, _staged(job))
        copier.make_folders(job.root, plan.files)
        files = copier.stage(job.root, plan.files, plan.change, link=self._link)
        check_unchanged(plan.files, files_of(job, plan.path), plan.change)
        self._staging.sync()
        operations.sync_folders(copier.folders)
        try:
            move_without_replacing(_staged(job), f"{job.home}/{self._name}")
        except FileExistsError:
            raise name_is_taken(job.home, self._name) from None
        operations.sync_folders([job.home, os.path.dirname(job.home)])
        # It may have been given by a link, whose name it takes.
        rows = (file.row(plan.result.path, moved(file.source.path, plan.path, self._name)) for file in files)
        return written_result(plan, rows)


def _clear_abandoned(folder: str) -> None:
    """What killed runs staged. With no lock to ask, only its age shows that no run is still at it."""
    with suppress(OSError):
        for name in os.listdir(folder):
            if name.startswith(PREFIX) and name.endswith(_STAGED):
                started = run_time(name.removeprefix(PREFIX).removesuffix(_STAGED))
                if started and datetime.now(UTC) - started > _ABANDONED_AFTER:
                    remove_tree(f"{folder}/{name}")


def _staged(job: Job) -> str:
    """Not the name of a temporary file, which a night in that folder would clear from under us."""
    return f"{job.home}/{PREFIX}{job.run_id}{_STAGED}"
