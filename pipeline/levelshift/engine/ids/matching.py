"""Telling which flaws of a migrated document are those that it had before.

A step may move things or renumber them. So a flaw is the same if it has kept its ids, which are those of what
has it and of what it names, or else its site.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from operator import attrgetter

from msgspec import Struct

from levelshift.engine.ids.flaws import Flaw, FlawKind, Shortfall
from levelshift.engine.ids.inventory import FatalValue, Id, Inventory, Site


class Trace(Struct, frozen=True, gc=False):
    """A flaw or some damage, with the two keys by which it is known again."""

    flaw: Flaw | FatalValue
    by_id: object
    by_site: object


def traces_of(flaws: list[Flaw | FatalValue], inventory: Inventory) -> list[Trace]:
    """Give each of an inventory's flaws its keys."""
    holders = _holders(inventory) if flaws else {}
    return [_trace(flaw, holders) for flaw in flaws]


def _holders(inventory: Inventory) -> dict[Site | None, object]:
    """The id of the object, audio track or resource at each site."""
    holders: dict[Site | None, object] = {}
    for ids in inventory.ids.values():
        holders.update(((origin, position), each) for origin, position, each in ids)
    for scope in inventory.scopes:
        for own, position in scope.positions.items():
            holders[scope.origin, position] = scope.prefab, own
    return holders


def _trace(flaw: Flaw | FatalValue, holders: dict[Site | None, object]) -> Trace:
    if isinstance(flaw, FatalValue):
        # The site of a snapshot's own member is its place among the members, where no holder is.
        is_own = flaw.pointer == f"/{flaw.member}"
        place = flaw.site[0] if is_own else holders.get(flaw.site)
        return Trace(flaw, (flaw.detail, place, flaw.member), (flaw.detail, flaw.site))
    # The noun of a key is a pointer, which a rename changes.
    sort = flaw.kind, None if flaw.kind is FlawKind.DUPLICATE_KEY else flaw.noun
    # These belong to no one object: which of two is blamed for an id depends on their order.
    is_shared = flaw.kind in (FlawKind.DUPLICATE_ID, FlawKind.STALE_COUNTER)
    holder = flaw.prefab_id if is_shared else holders.get(flaw.site)
    return Trace(flaw, (sort, holder, flaw.id), (sort, flaw.site))


def added(old: list[Trace], new: list[Trace]) -> list[Flaw | FatalValue]:
    """The new flaws that no old one accounts for. Each old one accounts for at most one.

    Which of the two keys says more depends on the step, so both orders are tried.
    """
    by_id = attrgetter("by_id")
    by_site = attrgetter("by_site")
    moved = _unmatched(*_unmatched(old, new, by_id), by_site)[1]
    renumbered = _unmatched(*_unmatched(old, new, by_site), by_id)[1]
    return [trace.flaw for trace in min(moved, renumbered, key=len)]


def _unmatched(
    old: list[Trace], new: list[Trace], key: Callable[[Trace], object]
) -> tuple[list[Trace], list[Trace]]:
    """Pair off the flaws that have the same key, and return what is left of each list."""
    return _without(old, Counter(map(key, new)), key), _without(new, Counter(map(key, old)), key)


def _without(traces: list[Trace], taken: Counter[object], key: Callable[[Trace], object]) -> list[Trace]:
    left = []
    for trace in traces:
        taken[key(trace)] -= 1
        if taken[key(trace)] < 0:
            left.append(trace)
    return left


def widened(old: list[Shortfall], new: list[Shortfall]) -> Iterator[Flaw]:
    """The flaw of each placement that lacks a copy which it did not lack before."""
    by_id = {(each.flaw.prefab_id, each.flaw.object_id): each for each in old}
    by_site = {each.flaw.site: each for each in old}
    for after in new:
        flaw = after.flaw
        candidates = (by_id.get((flaw.prefab_id, flaw.object_id)), by_site.get(flaw.site))
        if not any(before and _lacks_no_more(before, after) for before in candidates):
            yield flaw


def _lacks_no_more(before: Shortfall, after: Shortfall) -> bool:
    """Whether a placement has lost no copy, if its originals have kept either their ids or their order."""
    if len(after.ranks) - len(after.copied) > len(before.ranks) - len(before.copied):
        return False
    lacking = after.flaw.id
    return _keeps_by_id(before, after, lacking) or _keeps_by_rank(before, after, after.ranks[lacking])


def _keeps_by_id(before: Shortfall, after: Shortfall, lacking: Id) -> bool:
    lacked = lacking in before.ranks and lacking not in before.copied
    return lacked and not any(each in after.ranks for each in before.copied - after.copied)


def _keeps_by_rank(before: Shortfall, after: Shortfall, lacking: int) -> bool:
    had = {before.ranks[each] for each in before.copied}
    has = {after.ranks[each] for each in after.copied}
    lacked = lacking < len(before.ranks) and lacking not in had
    return lacked and not any(rank < len(after.ranks) for rank in had - has)
