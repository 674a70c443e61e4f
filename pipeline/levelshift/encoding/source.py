"""Writing a Python function as text and compiling it, when it is first needed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

_K = TypeVar("_K")


class FunctionSource:
    """The source of one function. It holds only names from declarations, never text from a document."""

    def __init__(self, name: str, parameters: str) -> None:
        self._name = name
        self._lines = [f"def {name}({parameters}):"]
        self._depth = 1
        self._variables = 0
        self._constants: dict[str, object] = {}

    def constant(self, value: object) -> str:
        """The name by which the source can refer to a value."""
        name = f"c{len(self._constants)}"
        self._constants[name] = value
        return name

    def variable(self) -> str:
        """A name that is not in use."""
        self._variables += 1
        return f"v{self._variables}"

    def add(self, *lines: str) -> None:
        """Append statements."""
        self._lines += ["    " * self._depth + line for line in lines]

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        """Append an `if`, a `for` or the like. What is added meanwhile is its body."""
        self.add(header + ":")
        self._depth += 1
        yield
        self._depth -= 1

    def compile(self) -> Callable[..., Any]:
        """The function itself."""
        namespace: dict[str, Any] = dict(self._constants)
        exec(compile("\n".join(self._lines), f"<generated {self._name}>", "exec"), namespace)
        function: Callable[..., Any] = namespace[self._name]
        return function


class LazyFunctions(dict[_K, Callable[..., Any]]):
    """Functions by key, each made at its first use: a process pays only for the models that it meets."""

    def __init__(self, make: Callable[[_K], Callable[..., Any]]) -> None:
        self._make = make

    def __missing__(self, key: _K) -> Callable[..., Any]:
        self[key] = self._make(key)
        return self[key]
