"""The one place where an exception becomes an outcome and a reason, and what follows from a reason."""

import errno
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from msgspec.structs import replace

from levelshift.errors import RunError
from levelshift.problems import ChangedError, DamagedError, LockedError, PackageError, Reason, RefusedError
from levelshift.results import WRITTEN, Container, Outcome, Result, readable

_LONGEST_MESSAGE = 2000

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
# An uploader chooses a file's owner, mode and name, and must not be able to stop a run with them.
_OUTSIDE_THE_BUDGET = (
    Reason.PERMISSION_DENIED,
    Reason.ATTRIBUTES_NOT_KEPT,
    Reason.NESTED_CATALOGUE,
    Reason.TOO_MANY_FILES,
    Reason.NAME_CLASH,
    Reason.OVER_LIMIT,
)


class Explanation(NamedTuple):
    """The three columns that say why a package was left alone."""

    outcome: Outcome
    reason: Reason
    message: str


def explain(error: Exception) -> Explanation:
    """What an exception means for the package that caused it."""
    if isinstance(error, PackageError):
        return Explanation(_outcome_of(error), error.reason, _shortened(str(error)))
    if isinstance(error, OSError):
        outcome, reason = _BY_ERRNO.get(error.errno or 0, (Outcome.FAILED, Reason.IO_ERROR))
        return Explanation(outcome, reason, _shortened(_describe(error)))
    if isinstance(error, MemoryError):
        message = "decoding it takes more memory than a worker may use"
        return Explanation(Outcome.DAMAGED, Reason.OVER_LIMIT, message)
    return Explanation(Outcome.FAILED, Reason.INTERNAL_ERROR, _shortened(f"{type(error).__name__}: {error}"))


def left_alone(result: Result, error: Exception) -> Result:
    """The same package, which `error` kept from being changed."""
    return result.unwritten(*explain(error))


def partly_written(result: Result, cause: str, written: Collection[str]) -> Result:
    """A change that is on the disk in part, or is not known to be durable. `written` names its documents."""
    message = f"partly written ({cause}); run it again, or roll this run back"
    failed = result.unwritten(Outcome.FAILED, Reason.PARTLY_WRITTEN, message)
    names = {readable(name) for name in written}
    files = result.files
    if result.container is Container.FOLDER:
        files = tuple(row for row in files if row.file.removeprefix(f"{result.path}/") in names)
    losses = tuple(replace(loss, applied=loss.document in names) for loss in result.losses)
    return replace(failed, losses=losses, files=files)


def took_effect(result: Result) -> bool:
    """Whether anything of the package was written."""
    return result.outcome in WRITTEN or result.reason == Reason.PARTLY_WRITTEN


def spends_budget(result: Result) -> bool:
    """Whether the package counts towards `--max-failures`."""
    return result.outcome is Outcome.FAILED and result.reason not in _OUTSIDE_THE_BUDGET


@contextmanager
def stopping_on_io_error(what: str, advice: str = "") -> Iterator[None]:
    """For an I/O error that is no package's own: it becomes a RunError that names its cause."""
    try:
        yield
    except OSError as error:
        raise RunError(f"{what}: {explain(error).message}{advice}") from error


def _outcome_of(error: PackageError) -> Outcome:
    for kind, outcome in _BY_CLASS.items():
        if isinstance(error, kind):
            return outcome
    return Outcome.FAILED


def _describe(error: OSError) -> str:
    cause = error.strerror or str(error)
    if isinstance(error.filename, str):
        return f"{os.path.normpath(error.filename)}: {cause}"
    return cause


def _shortened(message: str) -> str:
    """Messages quote other people's names. The start says where and the end says why, so both stay."""
    if len(message) > _LONGEST_MESSAGE:
        half = _LONGEST_MESSAGE // 2
        message = f"{message[:half]}...{message[-half:]}"
    return readable(message)
