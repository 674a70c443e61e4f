"""The two kinds of function in a generation's folder, and the calls that a step can make."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from msgspec import Struct

from levelshift.encoding.records import Record, members_of
from levelshift.engine.losses import Losses, account, old_name_of
from levelshift.errors import RegistryError
from levelshift.problems import DamagedError, Reason

R = TypeVar("R", bound=Record)
T = TypeVar("T")


class MigrationFunction(Struct, frozen=True):
    """A function that takes part in migrating to the model `result`."""

    function: Callable[..., Any]
    result: type[Record]

    @property
    def name(self) -> str:
        """The name that its author gave it."""
        return self.function.__name__


class Step(MigrationFunction, frozen=True):
    """Makes a model's new value from the whole of its old one."""

    source: type[Record]

    def run(self, old: Record, losses: Losses) -> Record:
        """Call it, and record whatever it left behind."""
        new: Record = self.function(old, losses)
        if type(new) is not self.result:
            raise TypeError(f"it returned {type(new).__name__}")
        account(old, new, losses)
        return new


class Computation(MigrationFunction, frozen=True):
    """Makes one member's new value from some of the old members."""

    member: str
    arguments: tuple[str, ...]
    replaces: tuple[str, ...]


def step(function: Callable[[Any, Losses], Record]) -> Step:
    """Mark `def name(old: OldModel, losses: Losses) -> NewModel` for the registry to find."""
    signature = inspect.signature(function, eval_str=True)
    ends = [parameter.annotation for parameter in signature.parameters.values()][:1]
    ends.append(signature.return_annotation)
    if len(ends) != 2 or not all(isinstance(end, type) and issubclass(end, Record) for end in ends):
        raise RegistryError(f"step {function.__name__}: annotate its first argument and result with models")
    source, result = ends
    return Step(function, result, source)


def computes(
    model: type[Record], member: str, *, replaces: str | Iterable[str] = ()
) -> Callable[[Callable[..., Any]], Computation]:
    """Mark the function that gives a member its value. Its parameters are named as the old members it needs.

    `replaces` names the old members that live on in the result, and so are no loss.
    """
    replaced = (replaces,) if isinstance(replaces, str) else tuple(replaces)

    def mark(function: Callable[..., Any]) -> Computation:
        return Computation(function, model, member, tuple(inspect.signature(function).parameters), replaced)

    return mark


def carry(old: Record, new: type[R], losses: Losses, /, **changes: Any) -> R:
    """Build `new` from `changes` and from the members of `old` that have the same name."""
    had = members_of(type(old))
    members = members_of(new)
    values = {}
    for name, member in members.items():
        source = old_name_of(member, had)
        if source in had:
            values[name] = getattr(old, source)
    # The game never saw an undeclared key, so it must not become a member now. The scaffold keeps none.
    travelling = [pair for pair in old.undeclared if pair[0] not in members and losses.from_generation != 0]
    value = new(undeclared=tuple(travelling), **values | changes)
    account(old, value, losses)
    losses.carried[id(old)] = old
    return value


def required(value: T | None, location: str) -> T:
    """Return a value, or make the package damaged if it is null, where the game's own migration fails."""
    if value is None:
        raise DamagedError(Reason.BAD_VALUE, "is null, which the game cannot migrate", location)
    return value
