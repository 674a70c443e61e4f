"""Writing a Python function as text, and compiling it so that a traceback can show its lines."""

import keyword
import linecache
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from levelshift.encoding.wire import Child, Children, Family, Integer, ListOf, Model, Wire

_K = TypeVar("_K")

_INDENT = "    "
_RESERVED = frozenset([*keyword.kwlist, "Exception", "getattr", "len", "range", "tuple", "type"])
"""A member may have any name, and must not hide a builtin that generated code uses."""

_compiled: Counter[str] = Counter()
"""How many functions have had each name. Every generation of a model has its own."""


class FunctionSource:
    """The text of one function, with the values that it names.

    It holds only names from declarations, never text from a document. `variables` are the names that the
    caller uses as they are, without asking `variable` for them.
    """

    def __init__(self, name: str, parameters: Sequence[str], variables: Sequence[str] = ()) -> None:
        self._name = name
        self._lines = [f"def {name}({', '.join(parameters)}):"]
        self._depth = 1
        self._taken = {name, *parameters, *variables, *_RESERVED}
        self._constants: dict[str, object] = {}

    def variable(self, name: str) -> str:
        """Take a name for a local variable: this one, or this one with a number if it is taken."""
        name = re.sub(r"\W+", "_", name)  # it may be made of an expression, or be a lambda's
        free = name
        number = 1
        while free in self._taken:
            number += 1
            free = f"{name}_{number}"
        self._taken.add(free)
        return free

    def constant(self, value: Any, name: str | None = None) -> str:
        """Take a name by which the text can refer to a value. A class or a function has its own."""
        name = name or value.__name__
        if name not in self._constants or self._constants[name] is not value:
            name = self.variable(name)
            self._constants[name] = value
        return name

    def add(self, *statements: str) -> None:
        """Append statements, each of one line or of several."""
        indent = _INDENT * self._depth
        self._lines += [indent + statement.replace("\n", "\n" + indent) for statement in statements]

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        """Append an `if`, a `for` or the like. What is added meanwhile is its body."""
        self.add(header + ":")
        self._depth += 1
        yield
        self._depth -= 1

    def compile(self) -> Callable[..., Any]:
        """Make the function. Tracebacks, debuggers and `inspect.getsource` find its text in `linecache`."""
        text = "\n".join(self._lines) + "\n"
        _compiled[self._name] += 1
        filename = f"<generated {self._name} #{_compiled[self._name]}>"
        # With None for its time, `linecache.checkcache` does not look for the file and drop the entry.
        linecache.cache[filename] = (len(text), None, text.splitlines(keepends=True), filename)
        namespace: dict[str, Any] = dict(self._constants)
        exec(compile(text, filename, "exec"), namespace)
        function: Callable[..., Any] = namespace[self._name]
        return function


class LazyFunctions(dict[_K, Callable[..., Any]]):
    """Functions by key, each made at its first use: a process pays only for the models that it meets."""

    def __init__(self, make: Callable[[_K], Callable[..., Any]]) -> None:
        self._make = make

    def __missing__(self, key: _K) -> Callable[..., Any]:
        self[key] = self._make(key)
        return self[key]


def attribute(value: str, name: str) -> str:
    """The expression for a member of a value. Its name may be one of Python's keywords."""
    return f"getattr({value}, {name!r})" if keyword.iskeyword(name) else f"{value}.{name}"


def listed(items: Sequence[str]) -> str:
    """The text of arguments, or of an assignment's targets, in brackets and with each on its own line."""
    if len(items) == 1 and " " not in items[0]:
        return f"({items[0]},)"  # the comma makes a target a tuple
    return "(" + "".join(f"\n{item},".replace("\n", "\n" + _INDENT) for item in items) + "\n)"


def type_name(wire: Wire) -> str:
    """A wire type as part of an identifier, such as `list_of_PosKey`."""
    match wire:
        case Model(record):
            return record.__name__
        case Family(forms):
            return f"{forms[0].__name__}_family"
        case ListOf(item, key):
            return f"{'dictionary' if key else 'list'}_of_{type_name(item)}"
        case Child(domain):
            return f"{domain}_envelope"
        case Children(domain):
            return f"dictionary_of_{domain}_envelope"
        case Integer():
            return "integer"
    return wire.name.lower()
