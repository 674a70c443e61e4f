"""Comparing old values with new ones, so that a generation cannot lose a value by forgetting it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

from levelshift.encoding.json.text import pointer
from levelshift.encoding.members import Member
from levelshift.encoding.records import Record, members_holding_records, members_of, per_record, sources_of
from levelshift.encoding.values import ABSENT, Item, Opaque
from levelshift.encoding.wire import to_f32
from levelshift.engine.changes import ModelChange
from levelshift.engine.losses import Losses
from levelshift.engine.nesting import NestedDomain
from levelshift.results import LossKind


def account(old: Record, new: Record, losses: Losses) -> None:
    """Record whatever of `old` is not in `new`, so that a step cannot lose a value by forgetting it."""
    losses = losses.about(type(old))
    for name, successor_name in _successors(type(old), type(new), losses.to_generation):
        value = getattr(old, name)
        successor = getattr(new, successor_name) if successor_name else ABSENT
        if successor is value:
            continue
        # Equal integers are too common to show that one has moved.
        if not isinstance(value, int) and _has_arrived(value, old, new, losses.to_generation):
            continue
        if id(value) in losses.carried and successor not in (None, (), ABSENT):
            continue  # `carry` rebuilt it, and has accounted for its members
        account_for_member(members_of(losses.model)[name], value, successor, losses)
    if old.undeclared:
        travelled = set(new.undeclared)
        account_for_keys((pair for pair in old.undeclared if pair not in travelled), losses)


@per_record
def _successors(old: type[Record], new: type[Record], generation: int) -> list[tuple[str, str | None]]:
    """The name of each old member, with that of the new one that takes its value, if there is one."""
    successors = {source: name for name, source in sources_of(old, new, generation).items()}
    return [(name, successors.get(name)) for name in members_of(old)]


def _has_arrived(value: object, old: Record, new: Record, generation: int) -> bool:
    """Whether a value has moved to some member of `new`. One that held it before is no sign of that."""
    sources = sources_of(type(old), type(new), generation)
    for name in members_of(type(new)):
        held = getattr(new, name)
        if _is_same_value(value, held):
            held_it_before = name in sources and _is_same_value(getattr(old, sources[name]), held)
            if not held_it_before:
                return True
    return False


def _is_same_value(old: object, new: object) -> bool:
    """Whether one value is the other. Strings go by their text, since a blob's reader shares equal ones."""
    if isinstance(old, NestedDomain) and isinstance(new, NestedDomain):
        return old.domain_node is new.domain_node
    return old is new or (isinstance(old, str) and old == new)


def account_for_computed(
    old: Record, change: ModelChange, results: Mapping[str, Any], losses: Losses
) -> None:
    """Record what the computations of a record have lost. `results` has what each one gave."""
    successors: dict[str, list[str]] = {}
    for name in results:
        for replaced in change.computed[name].replaces:
            successors.setdefault(replaced, []).append(name)
    # Members that pass into the same new ones are counted together.
    for names in dict.fromkeys(map(tuple, successors.values())):
        group = [name for name, each in successors.items() if tuple(each) == names]
        if all(results[name] is None for name in names):  # nothing lives on in a null
            for name in group:
                account_for_member(members_of(change.old)[name], getattr(old, name), ABSENT, losses)
        else:
            olds = {f"/{name}": getattr(old, name) for name in group}
            account_for_lists(olds, [results[name] for name in names], losses)
    substituted = {name: change.sources[name] for name in results.keys() & change.sources}
    for name, source in substituted.items():
        if source not in change.replaced:
            new = to_f32(results[name]) if type(results[name]) is float else results[name]
            account_for_member(members_of(change.old)[source], getattr(old, source), new, losses)
    olds = {f"/{source}": getattr(old, source) for source in (*successors, *substituted.values())}
    account_for_inner_keys(olds, results.values(), losses)


def account_for_lists(olds: Mapping[str, Any], results: Sequence[Any], losses: Losses) -> None:
    """Record what is lost of lists, by their locations, that are said to live on in a function's results.

    That shows only if the results have no list at all, or have fewer items of the same kinds.
    """
    lists = {location: old for location, old in olds.items() if type(old) is tuple}
    new_lists = [result for result in results if type(result) in (tuple, list)]
    kept = tuple(chain.from_iterable(new_lists))
    items = tuple(chain.from_iterable(lists.values()))
    if len(kept) >= len(items) or not {*map(_kind, kept)} <= {*map(_kind, items)}:
        return
    if not new_lists and (len(items) == 1 or any(map(_holds_a_list, results))):
        return
    are_known = new_lists and ({*map(_identity, kept)} <= {*map(_identity, items)} or losses.carried)
    for location, old in lists.items():
        if are_known:
            account_for_items(location, old, kept, losses)
        elif old and not losses.knows(location):
            losses.substituted(location, old, kept if new_lists else results[0])


def _kind(item: object) -> object:
    if type(item) is Item:
        return _kind(item.value)
    return float if isinstance(item, float) else type(item).__name__


def _holds_a_list(value: object) -> bool:
    if isinstance(value, Record):
        return any(_holds_a_list(getattr(value, name)) for name in members_of(type(value)))
    return type(value) in (tuple, list)


def account_for_retired(old: Record, new: Record | None, losses: Losses) -> None:
    """Record a retired value as one loss, unless its function has said what became of it."""
    if losses.accounts_for(""):
        pass
    elif new is None:
        losses.dropped("", old)
    elif losses.knows("") or id(old) in losses.carried:
        account(old, new, losses)
    else:
        losses.substituted("", old, new)
    account_for_inner_keys({"": old}, [new], losses)


def account_for_member(member: Member, old: Any, new: Any, losses: Losses) -> None:
    """Record what one member lost in becoming `new`, which is ABSENT if it is gone."""
    location = f"/{member.name}"
    if type(old) is tuple and type(new) in (tuple, list):
        account_for_items(location, old, tuple(new), losses)
    elif isinstance(old, NestedDomain) and (_is_same_value(old, new) or losses.accounts_for(location)):
        pass
    elif isinstance(old, NestedDomain) and losses.knows(location):
        # The domain is gone, and the step has accounted for only some of its members.
        node = old.domain_node
        inside = losses.at(location).about(node.shape)
        for name, each in members_of(node.shape).items():
            account_for_member(each, node.member(name), ABSENT, inside)
    elif losses.knows(location) or is_no_loss(member, old, new):
        pass
    elif new is ABSENT:
        losses.dropped(location, old)
    else:
        losses.substituted(location, old, new)


def is_no_loss(member: Member, old: object, new: object = ABSENT) -> bool:
    """Whether `old` says nothing that `new` does not. A member that is gone said nothing by its default."""
    if old is None or old == () or old == new or (old != old and new != new):  # the last are NaNs
        return True
    return new is ABSENT and bool(old == member.default)


def account_for_items(location: str, old: tuple[Any, ...], new: tuple[Any, ...], losses: Losses) -> None:
    """Record the items of a list that are neither in the new one, nor carried, nor accounted for."""
    if losses.accounts_for(location):
        return
    kept = Counter(map(_identity, new))
    for index, item in enumerate(old):
        place = f"{location}/{index}"
        identity = _identity(item)
        if kept[identity]:
            kept[identity] -= 1
        elif identity not in losses.carried and not losses.accounts_for(place):
            losses.dropped(place, item)


def account_for_keys(undeclared: Iterable[tuple[str, bytes]], losses: Losses) -> None:
    """Record undeclared keys that cannot travel on."""
    for key, text in undeclared:
        losses.add(LossKind.UNDECLARED, pointer(key), Opaque(text))


def account_for_inner_keys(
    olds: Mapping[str, Any], results: Iterable[Any], losses: Losses, successor: Record | None = None
) -> None:
    """Record the undeclared keys, at any depth of these old values, that are in none of a function's results.

    `olds` has them by location. `successor` is the record that a step has made of the one old record, which
    spares a look into what both share.
    """
    at_risk = [
        key for location, old in olds.items() for key in _keys_at_risk(location, old, successor, losses)
    ]
    if at_risk:
        kept = {id(pair) for result in results for pair in _keys_in(result)}
        for place, pair in at_risk:
            if id(pair) not in kept:
                losses.add(LossKind.UNDECLARED, place + pointer(pair[0]), Opaque(pair[1]))


def _keys_at_risk(
    location: str, old: object, successor: Record | None, losses: Losses
) -> Iterator[tuple[str, tuple[str, bytes]]]:
    """The undeclared keys in a value that is not itself recorded as lost, each with its record's location."""
    if type(old) is Item:
        old = old.value
    if not isinstance(old, Record | tuple | NestedDomain) or losses.has_lost(location):
        return
    if isinstance(old, tuple):
        for index, item in enumerate(old):
            yield from _keys_at_risk(f"{location}/{index}", item, None, losses)
    elif isinstance(old, NestedDomain):
        # Its other members stay where they are, and its own walk accounts for those.
        for name in members_of(old.domain_node.shape):
            if losses.knows(f"{location}/{name}") and name in vars(old):
                member = getattr(old, name)
                if isinstance(member, NestedDomain) or losses.accounts_for(f"{location}/{name}"):
                    yield from _keys_at_risk(f"{location}/{name}", member, None, losses)
    else:
        location += "/1" if location and old.__tag__ is not None else ""
        if id(old) in losses.carried:  # which has accounted for the record's own keys
            successor = losses.carried[id(old)][1]
        else:
            yield from ((location, pair) for pair in old.undeclared)
        for name in members_holding_records(type(old)):
            value = getattr(old, name)
            if isinstance(value, NestedDomain) or value is not getattr(successor, name, None):
                yield from _keys_at_risk(f"{location}/{name}", value, None, losses)


def _keys_in(value: Any) -> Iterator[tuple[str, bytes]]:
    inside: Iterable[Any] = ()
    if isinstance(value, Record):
        yield from value.undeclared
        inside = [getattr(value, name) for name in members_holding_records(type(value))]
    elif isinstance(value, NestedDomain):
        inside = value.given_members.values()
    elif type(value) is Item:
        inside = [value.value]
    elif type(value) in (tuple, list):
        inside = value
    for each in inside:
        yield from _keys_in(each)


def _identity(item: object) -> object:
    """What tells an item from the others: a scalar's value, or a record's `id`, as equal ones are two."""
    if isinstance(item, (Record, tuple)):
        return id(item)
    if isinstance(item, Item):
        return _identity(item.value)
    if isinstance(item, NestedDomain):
        return id(item.domain_node)
    return (item,)
