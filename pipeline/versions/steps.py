"""What a step is made of: the decorator, the record of its losses, and carrying members over."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from pipeline.encoding import json_writer
from pipeline.encoding.json_text import pointer
from pipeline.encoding.records import ABSENT, Opaque, Record, Snapshot
from pipeline.encoding.wire import members_of
from pipeline.errors import DamagedError, Reason, RegistryError
from pipeline.results import Loss, LossKind, readable

R = TypeVar("R", bound=Record)
T = TypeVar("T")


@dataclass(frozen=True)
class Losses:
    """Collects what one step drops or substitutes. Locations are JSON Pointers into the old payload."""

    domain: str
    from_generation: int
    to_generation: int
    envelope: str = ""
    prefix: str = ""
    found: dict[tuple[LossKind, str, str], Loss] = field(default_factory=dict)

    def at(self, location: str) -> "Losses":
        """The same collector, for a record nested at `location`."""
        place = self.prefix + location
        return Losses(self.domain, self.from_generation, self.to_generation, self.envelope, place, self.found)

    def dropped(self, location: str, old: object) -> None:
        self.add(LossKind.DROPPED, location, old)

    def substituted(self, location: str, old: object, new: object) -> None:
        self.add(LossKind.SUBSTITUTED, location, old, new)

    def add(self, kind: LossKind, location: str, old: object, new: object = None) -> None:
        if old is ABSENT:
            return
        place, old_text = self.prefix + location, _describe(old)
        new_text = _describe(new) if kind is LossKind.SUBSTITUTED else None
        self.found[kind, place, old_text] = Loss(
            self.domain,
            self.from_generation,
            self.to_generation,
            kind,
            place,
            old_text,
            new_text,
            envelope=self.envelope,
        )


@dataclass(frozen=True)
class Step:
    """A migration from one snapshot to its domain's next."""

    function: Callable[[Any, Losses], Snapshot]
    source: type[Snapshot]
    result: type[Snapshot]

    @property
    def name(self) -> str:
        return self.function.__name__


def step(function: Callable[[Any, Losses], Snapshot]) -> Step:
    """Mark `def name(old: OldSnapshot, losses: Losses) -> NewSnapshot` for the registry to find."""
    signature = inspect.signature(function, eval_str=True)
    ends = [parameter.annotation for parameter in signature.parameters.values()][:1]
    ends.append(signature.return_annotation)
    if len(ends) != 2 or not all(isinstance(end, type) and issubclass(end, Snapshot) for end in ends):
        raise RegistryError(
            f"step {function.__name__}: annotate its first argument and result with snapshots"
        )
    return Step(function, *ends)


def carry(old: Record, new: type[R], losses: Losses, /, **changes: object) -> R:
    """Build `new` from `changes` and from the members of `old` that have the same name.

    Whatever stays behind is recorded, so a step cannot drop a value by forgetting it.
    """
    declared = {member.name for member in members_of(new)}
    values = dict(changes)
    for member in members_of(type(old)):
        value = getattr(old, member.name)
        if member.name in declared:
            values.setdefault(member.name, value)
        elif value is not None and not any(value is moved for moved in changes.values()):
            losses.dropped("/" + member.name, value)
    travelling = []
    for key, text in old.undeclared:
        # The game never saw this key, so it must not become a member now. The scaffold keeps none.
        if key in declared or losses.from_generation == 0:
            losses.add(LossKind.UNDECLARED, pointer(key), Opaque(json=text))
        else:
            travelling.append((key, text))
    return new(undeclared=tuple(travelling), **values)


def required(value: T | None, location: str) -> T:
    """A member on which the game's own migration fails where it is null. Such a file is left alone."""
    if value is None:
        raise DamagedError(Reason.BAD_VALUE, f"{location} is null, which the game cannot migrate")
    return value


def _describe(value: object) -> str:
    """JSON text, or hex for bytes of a blob that nothing opens."""
    if isinstance(value, Opaque) and value.json is None:
        return (value.blob or b"").hex()
    try:
        return readable(json_writer.encode(value).decode(errors="surrogateescape"))
    except TypeError:  # a record that holds opaque blob bytes
        return repr(value)
