"""Telling from a step's source which members it reads and which it sets.

An override without its template can be migrated only if the step does not mix its member with others. Where
the source leaves any doubt, the answer is "all of them".
"""

import ast
import inspect
import textwrap
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any

from msgspec import Struct


class Footprint(Struct, frozen=True):
    """The members that a step touches. None stands for all of them."""

    reads: frozenset[str] | None = None
    writes: frozenset[str] | None = None
    """The new members that it may set. It carries the others."""
    always_writes: frozenset[str] = frozenset()

    def may_write(self, name: str) -> bool:
        """Whether the step may set this new member."""
        return self.writes is None or name in self.writes


@cache
def footprint_of(function: Callable[..., Any], carry: object) -> Footprint:
    """Read a step that always returns the result of a `carry(old, ...)` whose changes are keywords."""
    try:
        definition = ast.parse(textwrap.dedent(inspect.getsource(function.__code__))).body[0]
    except (AttributeError, OSError, SyntaxError):
        return Footprint()
    if not isinstance(definition, ast.FunctionDef) or not function.__code__.co_argcount:
        return Footprint()
    old = function.__code__.co_varnames[0]
    nodes = list(ast.walk(definition))
    uses = {node for node in nodes if isinstance(node, ast.Name) and node.id == old}
    if any(not isinstance(use.ctx, ast.Load) for use in uses):
        return Footprint()
    changes = []
    returned = [branch for value in _returned(definition) for branch in _branches(value)]
    variables = {value.id for value in returned if isinstance(value, ast.Name)}
    mentions = {node for node in nodes if isinstance(node, ast.Name) and node.id in variables}
    assigned = {name: value for name, value in _assignments(nodes) if name in mentions}
    stores = {node for node in mentions if not isinstance(node.ctx, ast.Load)}
    parameters = {node.arg for node in nodes if isinstance(node, ast.arg)}
    # A variable is followed only if plain assignments give it every value that it can have.
    if stores != assigned.keys() or variables != {name.id for name in assigned} or variables & parameters:
        return Footprint()
    calls = [value for value in returned if not isinstance(value, ast.Name)]
    calls += [branch for value in assigned.values() for branch in _branches(value)]
    for call in calls:
        match call:
            case ast.Call(ast.Name(name), [ast.Name() as first, *_], keywords) if first in uses:
                if function.__globals__.get(name) is not carry or not all(each.arg for each in keywords):
                    return Footprint()
                changes.append(frozenset(str(each.arg) for each in keywords))
                uses.remove(first)
            case _:
                return Footprint()
    if not changes:
        return Footprint()
    reads = [node for node in nodes if isinstance(node, ast.Attribute) and node.value in uses]
    # Any other use hands the whole record to code that is not seen here.
    names = frozenset(node.attr for node in reads) if len(reads) == len(uses) else None
    if mentions - stores - set(returned):  # the old members can be read from the new record too
        names = None
    return Footprint(names, frozenset.union(*changes), frozenset.intersection(*changes))


def _branches(value: ast.expr | None) -> list[ast.expr | None]:
    """The expressions between which a conditional expression chooses, or else the expression itself."""
    return [*_branches(value.body), *_branches(value.orelse)] if isinstance(value, ast.IfExp) else [value]


def _assignments(nodes: Iterable[ast.AST]) -> Iterator[tuple[ast.Name, ast.expr | None]]:
    """The statements that assign to one variable, each as that variable and its value."""
    for node in nodes:
        match node:
            case ast.Assign([ast.Name() as name], value) | ast.AnnAssign(ast.Name() as name, _, value):
                yield name, value


def _returned(node: ast.AST) -> Iterator[ast.expr | None]:
    """What a function's own `return` statements give, without those of the functions inside it."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Return):
            yield child.value
        elif not isinstance(child, ast.FunctionDef):
            yield from _returned(child)
