"""The one place where an exception becomes an outcome and a reason, and what follows from a reason."""

import errno
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from levelshift.allowance import insist_on_being_alone
from levelshift.errors import RunError
from levelshift.problems import (
    ChangedError,
    DamagedError,
    LockedError,
    PackageError,
    Problem,
    Reason,
    RefusedError,
)
from levelshift.results import WRITTEN, Container, Outcome, PackageRow, Result
from levelshift.spelling import readable

_LONGEST_PART = 1000
"""The most characters that are kept of each part of a problem."""

_BY_CLASS: dict[type[PackageError], Outcome] = {
    RefusedError: Outcome.REFUSED,
    LockedError: Outcome.LOCKED,
    DamagedError: Outcome.DAMAGED,
    ChangedError: Outcome.CHANGED,
}
_BY_ERRNO = {
    errno.ENOENT: (Outcome.CHANGED, Reason.REMOVED),
    errno.ENOTDIR: (Outcome.CHANGED, Reason.REMOVED),
    errno.ESTALE: (Outcome.CHANGED, Reason.REMOVED),
    errno.ENAMETOOLONG: (Outcome.DAMAGED, Reason.OVER_LIMIT),
    errno.ELOOP: (Outcome.DAMAGED, Reason.SYMBOLIC_LINK),
    errno.EACCES: (Outcome.FAILED, Reason.PERMISSION_DENIED),
    errno.EPERM: (Outcome.FAILED, Reason.PERMISSION_DENIED),
    errno.EROFS: (Outcome.FAILED, Reason.PERMISSION_DENIED),
    errno.ENOSPC: (Outcome.FAILED, Reason.DISK_FULL),
    errno.EDQUOT: (Outcome.FAILED, Reason.DISK_FULL),
    errno.EFBIG: (Outcome.FAILED, Reason.DISK_FULL),
}
# An uploader chooses a file's owner, mode, name and size, and must not be able to stop a run with them.
_OUTSIDE_THE_BUDGET = (
    Reason.PERMISSION_DENIED,
    Reason.ATTRIBUTES_NOT_KEPT,
    Reason.NESTED_CATALOGUE,
    Reason.TOO_MANY_FILES,
    Reason.NAME_CLASH,
    Reason.IN_THE_WAY,
    Reason.OVER_LIMIT,
    Reason.OUT_OF_MEMORY,
)


def explain(error: Exception) -> tuple[Outcome, Problem]:
    """What an exception means for the package that caused it."""
    outcome, problem = _explained(error)
    return outcome, replace(
        problem,
        detail=_shortened(problem.detail),
        document=_shortened(problem.document),
        envelope=_shortened(problem.envelope),
        pointer=_shortened(problem.pointer),
    )


def problem_of(error: Exception) -> Problem:
    """The problem that an exception stands for, where its outcome plays no part."""
    return explain(error)[1]


def left_alone(result: Result, error: Exception) -> Result:
    """The same package, which `error` kept from being changed."""
    return result.unwritten(*explain(error))


def partly_written(result: Result, cause: str, written: Collection[str]) -> Result:
    """The result of a change that is on the disk in part, or is not known to be durable.

    `written` names the documents that are in place.
    """
    message = f"partly written ({cause}); run it again, or roll this run back"
    failed = result.unwritten(Outcome.FAILED, Problem(Reason.PARTLY_WRITTEN, readable(message)))
    names = {readable(name) for name in written}
    files = result.files
    if result.container is Container.FOLDER:
        files = tuple(row for row in files if row.file.removeprefix(f"{result.path}/") in names)
    losses = tuple(replace(loss, applied=loss.document in names) for loss in result.losses)
    return replace(failed, losses=losses, files=files)


def took_effect(result: Result | PackageRow) -> bool:
    """Whether anything of the package was written."""
    return result.outcome in WRITTEN or result.reason == Reason.PARTLY_WRITTEN


def spends_budget(result: Result | PackageRow) -> bool:
    """Whether the package counts towards `--max-failures`."""
    return result.outcome is Outcome.FAILED and result.reason not in _OUTSIDE_THE_BUDGET


@contextmanager
def stopping_on_io_error(what: str, advice: str = "") -> Iterator[None]:
    """Turn an I/O error that is no package's own into a RunError that names its cause."""
    try:
        yield
    except OSError as error:
        raise RunError(f"{what}: {problem_of(error).message}{advice}") from error


def _explained(error: Exception) -> tuple[Outcome, Problem]:
    if isinstance(error, PackageError):
        outcomes = (outcome for kind, outcome in _BY_CLASS.items() if isinstance(error, kind))
        return next(outcomes, Outcome.FAILED), error.problem
    if isinstance(error, OSError):
        outcome, reason = _BY_ERRNO.get(error.errno or 0, (Outcome.FAILED, Reason.IO_ERROR))
        path = os.path.normpath(error.filename) if isinstance(error.filename, str) else ""
        return outcome, Problem(reason, error.strerror or str(error), path)
    if isinstance(error, MemoryError):
        insist_on_being_alone()
        # The same package may fit on another machine, so this says nothing against it.
        return Outcome.FAILED, Problem(Reason.OUT_OF_MEMORY, "it takes more memory than a worker may use")
    return Outcome.FAILED, Problem(Reason.INTERNAL_ERROR, f"{type(error).__name__}: {error}")


def _shortened(text: str) -> str:
    """Problems quote other people's names. The start says where and the end says why, so both stay."""
    if len(text) > _LONGEST_PART:
        half = _LONGEST_PART // 2
        text = f"{text[:half]}...{text[-half:]}"
    return readable(text)
