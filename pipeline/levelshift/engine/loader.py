"""Finding models, functions and releases: every module of every folder named v<generation>."""

import hashlib
import importlib
import re
import sys
import traceback
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from msgspec import Struct

from levelshift.encoding.records import Record
from levelshift.engine.derivation import Generation
from levelshift.engine.registry import Registry
from levelshift.engine.releases import Release
from levelshift.engine.steps import MigrationFunction
from levelshift.errors import RegistryError

_T = TypeVar("_T")
_BUILT_IN = Path(__file__).parent.parent / "versions"


class _FolderContents(Struct, frozen=True):
    """The Python files in a folder of generations, and a hash of them as they are now."""

    path: Path
    files: tuple[Path, ...]
    digest: str


def load_registry(migrations: str | None = None) -> Registry:
    """Load the built-in generations, then those in `migrations`. Nothing else ever loads code."""
    return _registry(_scan(Path(migrations).resolve()) if migrations else None)


@cache
def _registry(extra: _FolderContents | None) -> Registry:
    own = _scan(_BUILT_IN)
    generations = list(_import(own, "levelshift.versions"))
    if extra is None:
        return Registry(generations, own.digest)
    # Named by content, so that a long-lived process never runs an earlier edit of the folder.
    package = ModuleType(f"levelshift_migrations_{extra.digest[:16]}")
    package.__path__ = [str(extra.path)]
    sys.modules[package.__name__] = package
    importlib.invalidate_caches()
    # Cached bytecode is keyed by size and whole seconds, so it can hide a quick edit.
    wrote_bytecode = sys.dont_write_bytecode
    sys.dont_write_bytecode = True
    try:
        generations += _import(extra, package.__name__)
    finally:
        sys.dont_write_bytecode = wrote_bytecode
    return Registry(generations, own.digest, extra.digest)


def _scan(path: Path) -> _FolderContents:
    found = (file for file in path.glob("v*/[!.]*.py") if re.fullmatch(r"v(0|[1-9]\d*)", file.parent.name))
    files = sorted(found, key=lambda file: (int(file.parent.name[1:]), file.name))
    if not files:
        raise RegistryError(f"{path} has no generation folder; name the folder that holds v4/__init__.py")
    digest = hashlib.sha256()
    for file in files:
        digest.update(f"{file.parent.name}/{file.name}\0".encode() + file.read_bytes())
    return _FolderContents(path, tuple(files), digest.hexdigest())


def _import(source: _FolderContents, package: str) -> Iterator[Generation]:
    """Import each generation's modules, and gather what they declare."""
    for folder in dict.fromkeys(file.parent for file in source.files):
        name = f"{package}.{folder.name}"
        modules = [vars(_import_file(file, name)) for file in source.files if file.parent == folder]
        found = [value for module in modules for key, value in module.items() if not key.startswith("__")]
        found += _listed(modules, "RELEASES")
        models = [value for value in found if isinstance(value, type) and issubclass(value, Record)]
        functions = [value for value in found if isinstance(value, MigrationFunction)]
        yield Generation(
            number=int(folder.name[1:]),
            models=_distinct(model for model in models if _own(model, name)),
            functions=_distinct(function for function in functions if _own(function.function, name)),
            domains=_distinct(
                getattr(domain, "__name__", str(domain)) for domain in _listed(modules, "DOMAINS")
            ),
            releases=_distinct(value for value in found if isinstance(value, Release)),
        )


def _import_file(file: Path, package: str) -> ModuleType:
    try:
        return importlib.import_module(package if file.stem == "__init__" else f"{package}.{file.stem}")
    except Exception as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
        where = f"{file}, line {frames[-1].lineno}," if frames else file
        raise RegistryError(f"{where} cannot be loaded: {type(error).__name__}: {error}") from error


def _listed(modules: list[dict[str, Any]], name: str) -> list[Any]:
    """The items of a constant such as `DOMAINS`, from each module that has it. It may be a lone item."""
    lists = [module[name] for module in modules if name in module]
    return [item for items in lists for item in (items if isinstance(items, list | tuple | set) else [items])]


def _distinct(values: Iterable[_T]) -> tuple[_T, ...]:
    return tuple(dict.fromkeys(values))


def _own(definition: object, package: str) -> bool:
    """Whether a model or a function was defined in this generation, and not only imported."""
    return f"{definition.__module__}.".startswith(f"{package}.")
