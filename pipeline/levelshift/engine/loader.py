"""Loading generations: every module of every folder named v<generation>, one generation after another."""

import hashlib
import importlib
import itertools
import re
import sys
import traceback
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from msgspec import Struct

from levelshift.encoding.records import Snapshot, models_in
from levelshift.encoding.registration import registered_in
from levelshift.engine.changes import GenerationChanges, Hop
from levelshift.engine.derivation import Generation, derive
from levelshift.engine.function_rules import check_changes, check_functions
from levelshift.engine.functions import BuiltInIds, ModelFunction, OverrideRule
from levelshift.engine.registry import Registry
from levelshift.engine.rules import check_folder, check_shapes
from levelshift.errors import RegistryError

_BUILT_IN = Path(__file__).parent.parent / "versions"
_GENERATION = re.compile(r"v(0|[1-9]\d*)")

_loads = itertools.count()


class _FolderContents(Struct, frozen=True):
    """The modules of the generations in a folder, and a hash of them and their helpers as they are now."""

    path: Path
    files: tuple[Path, ...]
    digest: str


def load_registry(migrations: str | None = None) -> Registry:
    """Load the built-in generations, then those in `migrations`. Nothing else ever loads code."""
    return _with_extra(_scan(Path(migrations).resolve())) if migrations else _built_in()


@cache
def _built_in() -> Registry:
    contents = _scan(_BUILT_IN)
    registry = Registry(contents.digest)
    for files in _by_generation(contents):
        _load(files, "levelshift.versions", registry)
    return registry


@cache
def _with_extra(contents: _FolderContents) -> Registry:
    registry = _built_in().with_room_for_more(contents.digest)
    # Each load has its own name, so that a long-lived process never runs an earlier edit of the folder.
    package = ModuleType(f"levelshift_migrations_{next(_loads)}")
    package.__path__ = [str(contents.path)]
    sys.modules[package.__name__] = package
    importlib.invalidate_caches()
    # Cached bytecode is keyed by size and whole seconds, so it can hide a quick edit.
    wrote_bytecode = sys.dont_write_bytecode
    sys.dont_write_bytecode = True
    try:
        for files in _by_generation(contents):
            _load(files, package.__name__, registry)
    finally:
        sys.dont_write_bytecode = wrote_bytecode
    return registry


def _scan(path: Path) -> _FolderContents:
    found = (file for file in path.glob("v*/[!.]*.py") if _GENERATION.fullmatch(file.parent.name))
    files = sorted(found, key=lambda file: (int(file.parent.name[1:]), file.name))
    if not files:
        raise RegistryError(f"{path} has no generation folder; name the folder that holds v4/__init__.py")
    # A generation can also import the modules and packages that are beside it or inside it.
    packages = {file.parent for file in (*files, *path.glob("*/__init__.py"))}
    helpers = {*path.glob("[!.]*.py"), *(file for folder in packages for file in folder.rglob("[!.]*.py"))}
    digest = hashlib.sha256()
    for file in (*files, *sorted(helpers.difference(files))):
        digest.update(bytes(file.relative_to(path)) + b"\0" + file.read_bytes())
    return _FolderContents(path, tuple(files), digest.hexdigest())


def _by_generation(contents: _FolderContents) -> Iterable[list[Path]]:
    return (list(files) for _, files in itertools.groupby(contents.files, lambda file: file.parent))


def _load(files: Sequence[Path], package: str, registry: Registry) -> None:
    """Import one generation's modules, check what they declare, and add it to the registry."""
    name = f"{package}.{files[0].parent.name}"
    modules = [_import(file, name) for file in files]
    declared = registered_in(name)
    generation = Generation(
        number=int(files[0].parent.name[1:]),
        models=_those(declared, type),
        functions=_those(declared, ModelFunction),
        override_rules=_those(declared, OverrideRule),
        built_in_ids=_those(declared, BuiltInIds),
        domains=tuple(getattr(domain, "__name__", str(domain)) for domain in _listed(modules, "DOMAINS")),
        releases=tuple(_listed(modules, "RELEASES")),
    )
    check_folder(generation, registry)
    check_functions(generation, registry.models)
    if registry.extra_digest:  # the built-in source has the linter and the type checker
        from levelshift.engine.slips import check_source

        check_source(modules, generation, registry.models)
    changes = derive(generation, registry)
    check_shapes(generation, changes, registry)
    check_changes(changes)
    _add(generation, changes, registry)
    _name_the_models(sys.modules[name], modules, changes)


def _import(file: Path, package: str) -> ModuleType:
    try:
        return importlib.import_module(package if file.stem == "__init__" else f"{package}.{file.stem}")
    except Exception as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
        where = f"{file}, line {frames[-1].lineno}," if frames else file
        cause = error if isinstance(error, RegistryError) else f"{type(error).__name__}: {error}"
        raise RegistryError(f"{where} cannot be loaded: {cause}") from error


def _those(declared: Iterable[object], kind: Any) -> tuple[Any, ...]:
    return tuple(each for each in declared if isinstance(each, kind))


def _listed(modules: list[ModuleType], name: str) -> list[Any]:
    """The items of a constant such as `DOMAINS`, from each module that has it. It may be a lone item."""
    lists = [vars(module)[name] for module in modules if name in vars(module)]
    items = (item for each in lists for item in (each if isinstance(each, list | tuple | set) else [each]))
    return list(dict.fromkeys(items))


def _add(generation: Generation, changes: GenerationChanges, registry: Registry) -> None:
    for domain in generation.moving:
        snapshot = changes.after[domain]
        assert issubclass(snapshot, Snapshot)
        chain = registry.snapshots.setdefault(domain, {})
        hops = registry.hops.setdefault(domain, [])
        if chain:
            hops.append(Hop(chain[max(chain)], snapshot, changes))
        chain[generation.number] = snapshot
    registry.models = dict(changes.after)
    for domain in generation.moving:  # the scaffold holds models that only generation 1 declares
        registry.models |= models_in(changes.after[domain])
    registry.history.append(changes)
    registry.built_in_ids += [(generation.number, each) for each in generation.built_in_ids]
    registry.releases = sorted([*registry.releases, *generation.releases])
    registry.mg = max(registry.mg, generation.number)


def _name_the_models(package: ModuleType, modules: list[ModuleType], changes: GenerationChanges) -> None:
    """Make the generation's names stand for the classes that its values have.

    A class statement cannot know what else changes in the generation, such as its base.
    """
    derived = {id(written): changes.after[name] for name, written in changes.declared.items()}
    for names in map(vars, modules):
        names.update({name: derived[id(value)] for name, value in names.items() if id(value) in derived})
    # Properties give `v4.PosKey` to others, even if the folder uses that name for an old class itself.
    models = {name: property(lambda _, model=model: model) for name, model in changes.after.items()}  # type: ignore[misc]
    package.__class__ = type("GenerationPackage", (ModuleType,), models)
