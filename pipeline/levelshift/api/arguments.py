"""What the API's functions take, and how each turns a mistake into a LevelshiftError."""

import functools
import os
from collections.abc import Callable, Sequence
from inspect import signature
from typing import ParamSpec, TypeAlias, TypeVar

from levelshift.errors import UsageError
from levelshift.reasons import stopping_on_io_error
from levelshift.run.folders import catalogue_root

Path: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = Path | Sequence[Path]
Globs: TypeAlias = Paths
Outcomes: TypeAlias = str | Sequence[str]
GameVersion: TypeAlias = int | str | None

_ARGUMENTS = {"catalogue", "folder", "new", "old", "path", "paths"}
_PATHS = _ARGUMENTS | {"html", "into", "metrics", "migrations", "reports", "trees"}

_Parameters = ParamSpec("_Parameters")
_Returned = TypeVar("_Returned")


def command(function: Callable[_Parameters, _Returned]) -> Callable[_Parameters, _Returned]:
    """A mistyped option and an I/O error each become a LevelshiftError, as on the command line."""

    @functools.wraps(function)
    def checked(*arguments: _Parameters.args, **options: _Parameters.kwargs) -> _Returned:
        names = signature(function).parameters
        if unknown := sorted(options.keys() - names.keys()):
            raise UsageError(f"no such option {unknown[0]!r}; {function.__name__} takes {', '.join(names)}")
        given = signature(function).bind(*arguments, **options)
        given.arguments.update({name: _as_meant(name, value) for name, value in given.arguments.items()})
        with stopping_on_io_error("cannot go on"):
            return function(*given.args, **given.kwargs)

    return checked


def _as_meant(name: str, value: object) -> object:
    """An argument as a shell would have passed it, had it been typed with care."""
    if isinstance(value, list | tuple):
        return [_as_meant(name, each) for each in value]
    if value == "" and name != "tolerate":  # it must never stand for the current folder, or for the default
        what = "a path" if name in _ARGUMENTS else f"--{name.replace('_', '-')}"
        raise UsageError(f"{what} is empty, as from a variable that is not set; give it a value")
    if name in _PATHS and isinstance(value, str | os.PathLike):
        return os.path.expanduser(value)  # a shell leaves the tilde of --into=~/tree
    return value


def root_of(catalogue: Path) -> str:
    """The real path of a catalogue, which must be one."""
    return catalogue_root(os.fspath(catalogue))


def real(path: Path | None) -> str | None:
    """The real path of an option that may be left out."""
    return os.path.realpath(path) if path else None


def several(value: Paths) -> list[str]:
    """One or many, as a list."""
    if isinstance(value, str | os.PathLike):
        return [os.fspath(value)]
    return [os.fspath(item) for item in value or ()]
