"""Values made from the declarations alone, so that a sample level leaves out no model."""

from collections.abc import Iterator
from itertools import cycle
from random import Random
from typing import Any, TypeVar

from levelshift.encoding.members import Member
from levelshift.encoding.records import Record, members_of
from levelshift.encoding.wire import Family, ListOf, Model, Scalar, Wire, to_f32

R = TypeVar("R", bound=Record)


class SpecimenFactory:
    """Makes records in which every member that can hold a model does. Each family's forms take turns."""

    def __init__(self, random: Random) -> None:
        self._random = random
        self._turns: dict[Family, Iterator[type[Record]]] = {}

    def make(self, record: type[R], **given: Any) -> R:
        """Make one record. Ids, enums and other members that need their meaning keep their defaults."""
        members = members_of(record).values()
        made = {member.name: self._member(member) for member in members if member.name not in given}
        return record(**made, **given)

    def _member(self, member: Member) -> Any:
        if member.wire is Scalar.FLOAT:
            return member.default or to_f32(self._random.randrange(20) / 20)
        return self._models(member.wire) or member.default

    def _models(self, wire: Wire) -> Any:
        match wire:
            case Model(record):
                return self.make(record)
            case Family(forms):
                return self.make(next(self._turns.setdefault(wire, cycle(forms))))
            case ListOf(Family(forms)):
                return tuple(self.make(form) for form in forms)
            case ListOf(Model(record)):
                return (self.make(record),)
        return None
