"""What becomes of each field number that a prefab override can address, in one hop."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

from levelshift.encoding.records import Member, Record, fields_in, lineage, members_of, models_in
from levelshift.engine.changes import Change, Hop

LENGTH_FIELD = 1282
"""A placement's length. It is no member, but the second half of the span."""
SPAN_FIELD = 259


@dataclass(frozen=True)
class Route:
    """The member that a field number addresses, before a hop and after it."""

    owner: type[Record]
    old: Member
    new: Member | None
    """None where no override can address what became of the member."""
    by_function: bool = False
    heirs: tuple[type[Record], ...] = ()
    """The models that inherit the member, and have a function of their own that could change it."""


@cache
def routes_of(hop: Hop) -> Mapping[int, Route]:
    """By old field number."""
    return {number: _route(hop, number, *place) for number, place in fields_in(hop.source).items()}


def _route(hop: Hop, number: int, owner: type[Record], old: Member) -> Route:
    change = hop.changes.by_model.get(owner)
    after = fields_in(hop.result)
    new = after[number][1] if number in after else _successor(old, change)
    if new is None:
        return Route(owner, old, None)
    functions = _functions(change, old, new)
    heirs = [
        model
        for model in models_in(hop.source).values()
        if owner in lineage(model) and _functions(hop.changes.by_model.get(model), old, new) != functions
    ]
    return Route(owner, old, new, bool(functions), tuple(heirs))


def _successor(old: Member, change: Change | None) -> Member | None:
    """The one member, with another field number, that carries or replaces the old one."""
    if change is None:
        return None
    found = []
    for name, member in members_of(change.new).items():
        replaced = change.computed[name].replaces if name in change.computed else ()
        if member.field is not None and old.name in (change.source_of(name), *replaced):
            found.append(member)
    return found[0] if len(found) == 1 else None


def _functions(change: Change | None, old: Member, new: Member) -> list[object]:
    """Those that have a say in one member's value."""
    if change is None:
        return []
    functions: list[object] = [step for source, step in change.steps if old.name in members_of(source)]
    if new.name in change.computed:
        functions.append(change.computed[new.name])
    return functions
