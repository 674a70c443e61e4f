"""The commands for single packages, and for the model by which they are read. None writes anything.

Each imports its work only when it is called, so that a run does not load it.
"""

import os
from typing import TYPE_CHECKING

from levelshift.api.arguments import GameVersion, Path, Paths, command, real, root_of, several
from levelshift.engine import DomainInfo, Target
from levelshift.errors import UsageError
from levelshift.reasons import stopping_on_io_error
from levelshift.run.options import DEFAULT_TIMEOUT, Options
from levelshift.run.targets import choose_target

if TYPE_CHECKING:
    from levelshift.single.check import CheckResults
    from levelshift.single.diff import Comparison
    from levelshift.single.inspect import Inspection

_DEFAULT_DIFFERENCES = 50


@command
def check(
    paths: Paths,
    *,
    to: GameVersion = None,
    catalogue: Path | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    workers: int | None = None,
    migrations: Path | None = None,
) -> "CheckResults":
    """Say of each package whether the game at `to` opens it, in sentences for its author."""
    from levelshift.single.check import check_packages

    named = several(paths)
    if not named:
        raise UsageError("give at least one package to check")
    options = Options(to=to, timeout=timeout, workers=workers, migrations=real(migrations))
    with stopping_on_io_error("cannot check"):
        return check_packages(named, _root(catalogue), options)


@command
def cat(
    path: Path,
    document: str | None = None,
    *,
    before: str | None = None,
    raw: bool = False,
    catalogue: Path | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    migrations: Path | None = None,
) -> bytes:
    """One document as JSON in UTF-8, or with `raw` as it is stored. `before` reads a run's journal."""
    from levelshift.single.cat import cat_document

    options = Options(timeout=timeout, migrations=None if raw else real(migrations))
    with stopping_on_io_error("cannot read the document"):
        return cat_document(os.fspath(path), document, _root(catalogue), options, before=before, raw=raw)


@command
def diff(
    old: Path,
    new: Path,
    *,
    to: GameVersion = None,
    limit: int = _DEFAULT_DIFFERENCES,
    timeout: float = DEFAULT_TIMEOUT,
    migrations: Path | None = None,
) -> "Comparison":
    """Compare two packages or documents by value. With `to`, both are first migrated in memory."""
    from levelshift.single.diff import compare_named

    if limit < 1:
        raise UsageError(f"--limit is {limit}; give 1 or more")
    options = Options(to=to, timeout=timeout, migrations=real(migrations))
    with stopping_on_io_error("cannot compare"):
        return compare_named(os.fspath(old), os.fspath(new), limit, options)


@command
def inspect(
    path: Path,
    *,
    to: GameVersion = None,
    catalogue: Path | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    migrations: Path | None = None,
) -> "Inspection":
    """Explain one package: what an upgrade would do to it, and what past runs did."""
    from levelshift.single.inspect import inspect_package

    options = Options(to=to, timeout=timeout, migrations=real(migrations))
    with stopping_on_io_error("cannot inspect"):
        return inspect_package(os.fspath(path), _root(catalogue), options)


@command
def domains(
    *, to: GameVersion = None, catalogue: Path | None = None, migrations: Path | None = None
) -> list[DomainInfo]:
    """Every domain, with its ceiling and its chain at the target."""
    return target(to, migrations, catalogue).domains()


@command
def target(to: GameVersion = None, migrations: Path | None = None, catalogue: Path | None = None) -> Target:
    """The model as one release of the game sees it: `to`, or else the catalogue's, or else the newest."""
    return choose_target(_root(catalogue), to, real(migrations))


def _root(catalogue: Path | None) -> str | None:
    return root_of(catalogue) if catalogue else None
