"""The writer of a preflight or a dry run, which writes nothing."""

import errno
import os
import stat
from collections.abc import Mapping
from typing import ClassVar

from msgspec import Struct
from msgspec.structs import replace

from levelshift.catalogue.store import file_of
from levelshift.destinations.protocol import Attempt, CommitResult
from levelshift.destinations.staging import keeping_attributes
from levelshift.disk import operations
from levelshift.problems import PackageError
from levelshift.reasons import left_alone
from levelshift.results import Result
from levelshift.stages.plan import Plan, Rewrite
from levelshift.stages.run_setup import RunSetup

_ATTRIBUTES_ANYONE_SETS = ("user.", "system.", "security.selinux")


class DryRun(Struct, frozen=True):
    """Writes nothing. Every package stays `pending`, unless writing it would fail for want of rights."""

    needs_lock: ClassVar[bool] = False
    predicts_permissions: bool = False
    records_losses: bool = True

    def open(self, setup: RunSetup, attempt: Attempt) -> "_DryGroup":
        """Begin a batch."""
        return _DryGroup(self)

    def salvage(self, setup: RunSetup, attempt: Attempt, unreached: Mapping[str, Result]) -> CommitResult:
        """Give a lost batch the results that it had, since nothing was written."""
        return CommitResult(list(unreached.values()))


class _DryGroup:
    is_full = False

    def __init__(self, dry_run: DryRun) -> None:
        self._dry_run = dry_run
        self._results: list[Result] = []

    def add(self, plan: Plan) -> Result:
        result = plan.result
        if not self._dry_run.records_losses:
            result = replace(result, losses=())
        try:
            if isinstance(plan, Rewrite) and self._dry_run.predicts_permissions:
                _predict_permissions(plan)
        except (OSError, PackageError) as error:
            result = left_alone(result, error)
        self._results.append(result)
        return result

    def finish(self) -> CommitResult:
        return CommitResult(self._results)

    def close(self) -> None:
        pass


def _predict_permissions(rewrite: Rewrite) -> None:
    """Raise what staging would raise for want of rights."""
    for target in {file_of(rewrite.store, edit.name) for edit in rewrite.edits}:
        folder = os.path.dirname(target)
        old = rewrite.store.seen[target]
        if not os.access(folder, os.W_OK | os.X_OK, effective_ids=True):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), folder)
        with keeping_attributes(target, old):
            attributes = operations.extended_attributes(target)
            if os.geteuid() != 0 and not _can_keep(old, os.stat(folder), attributes):
                raise PermissionError(errno.EPERM, os.strerror(errno.EPERM))


def _can_keep(old: os.stat_result, folder: os.stat_result, attributes: Mapping[str, bytes]) -> bool:
    groups = {os.getegid(), *os.getgroups()}
    if folder.st_mode & stat.S_ISGID:  # a new file gets the folder's group by itself
        groups.add(folder.st_gid)
    are_ordinary = all(name.startswith(_ATTRIBUTES_ANYONE_SETS) for name in attributes)
    return old.st_uid == os.geteuid() and old.st_gid in groups and are_ordinary
