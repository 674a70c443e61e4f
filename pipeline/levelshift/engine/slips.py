"""Refusing the slips that Python itself lets pass in a generation's source.

Nothing here decides what a migration does. It only finds lines that would have no effect, or a wrong one.
"""

import ast
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from levelshift.encoding.records import Record, Snapshot
from levelshift.engine.changes import GenerationChanges
from levelshift.errors import RegistryError


def check_source(modules: Sequence[ModuleType], changes: GenerationChanges) -> None:
    """Check the modules of one generation, which has been loaded."""
    trees = {module: ast.parse(Path(str(module.__file__)).read_bytes()) for module in modules}
    nodes = [node for tree in trees.values() for node in ast.walk(tree)]
    used = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
    used |= {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    used |= {node.name for node in nodes if isinstance(node, ast.alias)}
    for module, tree in trees.items():
        for line, slip in (*_lost_definitions(tree, used), *_stale_names(tree, module, changes)):
            raise RegistryError(f"{module.__file__}, line {line}: {slip}")


def _lost_definitions(tree: ast.Module, used: set[str]) -> Iterator[tuple[int, str]]:
    """The functions that nothing calls, and the names of which only the last meaning would count."""
    meanings: Counter[str] = Counter()
    for node in tree.body:
        names = []
        if isinstance(node, ast.FunctionDef):
            if not node.decorator_list and node.name not in used:
                yield (
                    node.lineno,
                    f"nothing calls {node.name}; mark it with @computes or another decorator, or delete it",
                )
            names = [node.name] if node.name in used else []
        elif isinstance(node, ast.Assign):
            mentioned = {each.id for each in ast.walk(node.value) if isinstance(each, ast.Name)}
            names = [
                each.id for each in node.targets if isinstance(each, ast.Name) and each.id not in mentioned
            ]
        for name in names:
            meanings[name] += 1
            if meanings[name] > 1 and (name in used or name.isupper()):
                yield (
                    node.lineno,
                    f"{name} is defined a second time, and the first would be lost; join them, or rename one",
                )


def _stale_names(
    tree: ast.Module, module: ModuleType, changes: GenerationChanges
) -> Iterator[tuple[int, str]]:
    """The names in functions that stand for a class which no old value has any more."""
    for function in ast.walk(tree):
        if isinstance(function, ast.FunctionDef | ast.Lambda):
            for node in _names_in(function.body):
                for model in _classes_in(_meaning(node, module)):
                    if changes.is_stale(model) and not issubclass(model, Snapshot):
                        right = changes.old_name_of(model)
                        yield (
                            node.lineno,
                            f"{ast.unparse(node)} has {model.__name__} in an earlier shape; "
                            f"write it with {right}",
                        )


def _names_in(node: Any) -> Iterator[ast.Name | ast.Attribute]:
    """The names in some code, except where any class of a model will do, as in `isinstance`."""
    match node:
        case ast.Call(ast.Name("isinstance"), [value, _]) | ast.AnnAssign(value=value):
            yield from _names_in(value)
        case ast.MatchClass(patterns=patterns, kwd_patterns=by_keyword):
            yield from _names_in([*patterns, *by_keyword])
        case ast.Name() | ast.Attribute(ast.Name()):
            yield node
        case ast.AST():
            yield from _names_in(list(ast.iter_child_nodes(node)))
        case list():
            yield from (name for each in node for name in _names_in(each))


def _meaning(node: ast.Name | ast.Attribute, module: ModuleType) -> object:
    """What a global name stands for, or a name in a module that has a global name."""
    if isinstance(node, ast.Name):
        return vars(module).get(node.id)
    assert isinstance(node.value, ast.Name)
    holder = vars(module).get(node.value.id)
    return getattr(holder, node.attr, None) if isinstance(holder, ModuleType) else holder


def _classes_in(value: object) -> Iterator[type[Record]]:
    if isinstance(value, Record):
        yield type(value)
    elif isinstance(value, type) and issubclass(value, Record):
        yield value
    elif isinstance(value, tuple | list | set | frozenset | dict):
        for each in value.items() if isinstance(value, dict) else value:
            yield from _classes_in(each)
