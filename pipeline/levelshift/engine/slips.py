"""Refusing the slips that Python itself lets pass in a generation's source.

Nothing here decides what a migration does. It only finds lines that would have no effect, or a wrong one.
"""

import ast
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from levelshift.encoding.records import Record, Snapshot
from levelshift.engine.derivation import Generation
from levelshift.engine.functions import built_in_ids, computes, computes_each, is_model, migrates_overrides
from levelshift.errors import RegistryError

_DECORATORS = (computes, computes_each, migrates_overrides, built_in_ids)


def check_source(
    modules: Sequence[ModuleType], generation: Generation, before: Mapping[str, type[Record]]
) -> None:
    """Check the modules of one generation, which have been imported."""
    trees = {module: _parsed(module) for module in modules}
    nodes = [node for tree in trees.values() for node in ast.walk(tree)]
    used = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
    used |= {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    used |= {node.name for node in nodes if isinstance(node, ast.alias)}
    for module, tree in trees.items():
        source = _ModuleSource(module, generation, before, set())
        source.check_definitions(tree, used)
        for node in ast.walk(tree):
            source.check(node)


class _ModuleSource:
    def __init__(
        self,
        module: ModuleType,
        generation: Generation,
        before: Mapping[str, type[Record]],
        helpers_seen: set[FunctionType],
    ) -> None:
        self._module = module
        self._generation = generation
        self._before = before
        self._helpers_seen = helpers_seen

    def check_definitions(self, tree: ast.Module, used: set[str]) -> None:
        """Refuse what nothing uses, and a name of which only the last meaning would count."""
        defined = set()
        for node in tree.body:
            match node:
                case ast.FunctionDef(name, decorator_list=[]) if name not in used:
                    raise self._slip(
                        node, f"nothing calls {name}; give it a decorator such as @computes, or delete it"
                    )
                case ast.AnnAssign(ast.Name(name)) if name not in used and not name.isupper():
                    raise self._slip(
                        node, f"nothing uses {name}; if it is a member, indent it into its class"
                    )
                case ast.FunctionDef(name) | ast.Assign([ast.Name(name)]) if name in used or name.isupper():
                    mentions = [each.id for each in ast.walk(node) if isinstance(each, ast.Name)]
                    if name in defined and mentions.count(name) < 2:  # or else it builds on the first
                        raise self._slip(
                            node, f"{name} is defined a second time; join the two, or rename one"
                        )
                    defined.add(name)

    def check(self, node: ast.AST) -> None:
        match node:
            case ast.Expr(ast.Call(called)) if any(self._meaning(called) is each for each in _DECORATORS):
                raise self._slip(node, "this marks no function; put @ before it")
            case ast.Call(called, [_, *_]) if is_model(self._meaning(called)):
                raise self._slip(
                    node, f"give {ast.unparse(called)} its members by name, as in v1.FloatValue(v=1.0)"
                )
            case ast.FunctionDef(name, body=body, decorator_list=decorators):
                exits = (
                    each
                    for each in ast.walk(node)
                    if isinstance(each, ast.Return | ast.Yield | ast.YieldFrom)
                )
                if decorators and not any(each.value for each in exits):
                    raise self._slip(node, f"{name} gives no result; end it with `return` and the new value")
                self._check_old_classes(body)
            case ast.Lambda(body=body):
                self._check_old_classes(body)
            case ast.Compare():
                for named, model in self._classes_named_in(node):
                    if model in self._generation.models and model.__name__ in self._before:
                        raise self._slip(
                            named, f"no old value equals a new one; compare with {self._old(model)}"
                        )

    def _check_old_classes(self, code: object) -> None:
        """Refuse a class that no old value has any more. A snapshot of any generation is migrated."""
        for named, model in self._classes_named_in(code):
            is_stale = (
                self._before.get(model.__name__, model) is not model and model not in self._generation.models
            )
            if is_stale and not issubclass(model, Snapshot):
                slip = f"{ast.unparse(named)} has {model.__name__} in an earlier shape"
                raise self._slip(named, f"{slip}; write it with {self._old(model)}")
        for name in _names_in(code):
            self._check_helper(self._meaning(name))

    def _check_helper(self, helper: object) -> None:
        """A function from elsewhere in the folder gets this generation's values, so its names count too."""
        if not isinstance(helper, FunctionType) or helper in self._helpers_seen:
            return
        self._helpers_seen.add(helper)
        if helper.__module__.partition(".")[0] == self._module.__name__.partition(".")[0]:
            module = sys.modules[helper.__module__]
            source = _ModuleSource(module, self._generation, self._before, self._helpers_seen)
            for node in _parsed(module).body:
                if isinstance(node, ast.FunctionDef) and node.name == helper.__name__:
                    source._check_old_classes(node.body)

    def _classes_named_in(self, code: object) -> Iterator[tuple[ast.expr, type[Record]]]:
        return ((name, model) for name in _names_in(code) for model in _classes_in(self._meaning(name)))

    def _meaning(self, node: ast.expr) -> object:
        """What a global name stands for, or a name in a module that has a global name."""
        match node:
            case ast.Name(name):
                return vars(self._module).get(name)
            case ast.Attribute(ast.Name(name), attribute):
                holder = vars(self._module).get(name)
                return getattr(holder, attribute, None) if isinstance(holder, ModuleType) else None
        return None

    def _old(self, model: type[Record]) -> str:
        return f"v{self._generation.number - 1}.{model.__name__}"

    def _slip(self, node: ast.stmt | ast.expr, text: str) -> RegistryError:
        return RegistryError(f"{self._module.__file__}, line {node.lineno}: {text}")


def _parsed(module: ModuleType) -> ast.Module:
    return ast.parse(Path(str(module.__file__)).read_bytes())


def _names_in(node: object) -> Iterator[ast.expr]:
    """The names in some code, except where any class of a model will do: in `isinstance` and annotations."""
    match node:
        case (
            ast.Call(ast.Name("isinstance"), [inside, _])
            | ast.AnnAssign(value=inside)
            | ast.FunctionDef(body=inside)
        ):
            yield from _names_in(inside)
        case ast.MatchClass(patterns=patterns, kwd_patterns=by_keyword):
            yield from _names_in([*patterns, *by_keyword])
        case ast.Name() | ast.Attribute(ast.Name()):
            yield node
        case ast.AST():
            yield from _names_in(list(ast.iter_child_nodes(node)))
        case list():
            yield from (name for each in node for name in _names_in(each))


def _classes_in(value: Any) -> Iterator[type[Record]]:
    if isinstance(value, Record):
        yield type(value)
    elif is_model(value):
        yield value
    elif isinstance(value, tuple | list | set | frozenset | dict):
        for each in value.items() if isinstance(value, dict) else value:
            yield from _classes_in(each)
