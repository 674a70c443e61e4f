"""The two kinds of function in a generation's folder, and accounting for what they leave behind."""

import inspect
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from levelshift.encoding.json.text import pointer
from levelshift.encoding.records import Member, Record, members_of
from levelshift.encoding.values import ABSENT, Envelope, Item, Opaque
from levelshift.engine.losses import Losses
from levelshift.errors import RegistryError
from levelshift.problems import DamagedError, Reason
from levelshift.results import LossKind

R = TypeVar("R", bound=Record)
T = TypeVar("T")


@dataclass(frozen=True)
class Function:
    """A function that takes part in migrating to the model `result`."""

    function: Callable[..., Any]
    result: type[Record]

    @property
    def name(self) -> str:
        """As its author wrote it."""
        return self.function.__name__


@dataclass(frozen=True)
class Step(Function):
    """Makes a model's new value from the whole of its old one."""

    source: type[Record]

    def run(self, old: Record, losses: Losses) -> Record:
        """Call it, and record whatever it left behind."""
        new: Record = self.function(old, losses)
        if type(new) is not self.result:
            raise TypeError(f"it returned {type(new).__name__}")
        account(old, new, losses)
        return new


@dataclass(frozen=True)
class Computation(Function):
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
        source = _source(member, had)
        if source in had:
            values[name] = getattr(old, source)
    # The game never saw an undeclared key, so it must not become a member now. The scaffold keeps none.
    travelling = [pair for pair in old.undeclared if pair[0] not in members and losses.from_generation != 0]
    value = new(undeclared=tuple(travelling), **values | changes)
    account(old, value, losses)
    losses.carried[id(old)] = old
    return value


def required(value: T | None, location: str) -> T:
    """A member on which the game's own migration fails where it is null. Such a file is left alone."""
    if value is None:
        raise DamagedError(Reason.BAD_VALUE, "is null, which the game cannot migrate", location)
    return value


def account(old: Record, new: Record, losses: Losses) -> None:
    """Record whatever of `old` is not in `new`, so that a step cannot lose a value by forgetting it."""
    losses = losses.about(type(old))
    had = members_of(type(old))
    kept = {_source(m, had): getattr(new, name) for name, m in members_of(type(new)).items()}
    for name in had:
        value = getattr(old, name)
        successor = kept.get(name, ABSENT)
        # Equal small numbers are one object, so their identity does not show that they moved.
        if successor is value or (not isinstance(value, int) and any(value is v for v in kept.values())):
            continue
        if id(value) in losses.carried and successor not in (None, (), ABSENT):
            continue  # `carry` rebuilt it, and has accounted for its members
        account_for_member(members_of(losses.model)[name], value, successor, losses)
    if old.undeclared:
        travelled = set(new.undeclared)
        account_for_keys((pair for pair in old.undeclared if pair not in travelled), losses)


def account_for_member(member: Member, old: Any, new: Any, losses: Losses) -> None:
    """Record what one member lost in becoming `new`, which is ABSENT if it is gone."""
    location = f"/{member.name}"
    if type(old) is tuple and type(new) is tuple:
        account_for_items(location, old, new, losses)
    elif losses.knows(location) or is_no_loss(member, old, new):
        pass
    elif new is ABSENT:
        losses.dropped(location, old)
    else:
        losses.substituted(location, old, new)


def is_no_loss(member: Member, old: Any, new: Any = ABSENT) -> bool:
    """Whether `old` says nothing that `new` does not. A member that is gone said nothing by its default."""
    if old is None or old == () or old == new:
        return True
    return new is ABSENT and bool(old == member.default)


def account_for_items(location: str, old: tuple[Any, ...], new: tuple[Any, ...], losses: Losses) -> None:
    """Record the items of a list that are neither in the new one, nor carried, nor spoken for."""
    if losses.spoke_for(location):
        return
    kept = Counter(map(_identity, new))
    for index, item in enumerate(old):
        place = f"{location}/{index}"
        identity = _identity(item)
        if kept[identity]:
            kept[identity] -= 1
        elif identity not in losses.carried and not losses.spoke_for(place):
            losses.dropped(place, item)


def account_for_keys(undeclared: Iterable[tuple[str, bytes]], losses: Losses) -> None:
    """Record undeclared keys that cannot travel on."""
    for key, text in undeclared:
        losses.add(LossKind.UNDECLARED, pointer(key), Opaque(text))


def _source(member: Member, had: Mapping[str, Member]) -> str:
    """The name that a new member has among the old ones."""
    return member.was if member.was and member.was in had else member.name


def _identity(item: object) -> object:
    """Records are told apart as objects, since two equal ones are still two. Scalars go by value."""
    if isinstance(item, Item):
        return _identity(item.value)
    if isinstance(item, Record | Envelope):
        return id(item)
    return (item,)
