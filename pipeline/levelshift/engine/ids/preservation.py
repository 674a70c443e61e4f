"""Checking that a migration makes no id collide and no reference dangle that did not before."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import Any

from msgspec import Struct

from levelshift.encoding import JSON, Codec
from levelshift.encoding.json.reader import JsonReader
from levelshift.encoding.records import Member, Record, Snapshot, children_of, members_of
from levelshift.encoding.values import Envelope
from levelshift.encoding.wire import ListOf, Wire, records_in
from levelshift.engine.census import Census
from levelshift.engine.changes import GenerationChanges, Hop
from levelshift.engine.ids.flaws import Flaw, FlawFinder, FlawKind
from levelshift.engine.ids.inventory import Id, Inventory, as_id, envelopes_in
from levelshift.engine.ids.marks import SPACE_OF_ID, key_of, marked_members
from levelshift.engine.ids.reading import marked_value
from levelshift.engine.target import Target
from levelshift.problems import FailedError, PackageError, Reason

_CONSEQUENCES = {
    FlawKind.DUPLICATE_ID: "two {noun}s have the id {id}",
    FlawKind.DUPLICATE_KEY: "{noun} has the key {id} twice",
    FlawKind.MISSING_PARENT: "object {object} has the parent {id}, which does not exist",
    FlawKind.PARENT_CYCLE: "the parents of object {object} lead in a circle, by way of {id}",
    FlawKind.MISSING_PREFAB: "object {object} places the prefab {id}, which does not exist",
    FlawKind.MISSING_COPY: "the placement {object} has no id for object {id} of its prefab",
    FlawKind.PREFAB_CYCLE: "the prefab {id} places itself",
    FlawKind.STALE_COUNTER: "the counter of {noun}s is not above the id {id}",
    FlawKind.DANGLING_REFERENCE: "a reference names the {noun} {id}, which does not exist",
    FlawKind.MISSING_ORIGINAL: "the placement {object} names object {id}, which its prefab lacks",
    FlawKind.OVERWRITTEN_OBJECT: "an object and a copy of the placement {object} both have the id {id}",
}


class DocumentVersions(Struct, frozen=True):
    """One document before its migration and after. The two are the same if it needed none."""

    domain: str
    codec: Codec
    old: bytes
    new: bytes


def may_change_ids(census: Census, target: Target) -> bool:
    """Whether any hop that a document needs can touch an id or a reference."""
    return any(
        touches_ids(hop)
        for kind in census.counts
        if kind.generation is not None
        for hop in target.hops(kind.domain, kind.generation)
    )


@cache
def touches_ids(hop: Hop) -> bool:
    """Whether a hop can change, add or drop an id or a reference. It follows from the declarations alone."""
    return _touches_model(hop.source, hop.changes, None)


def _touches_model(old: type[Record], changes: GenerationChanges, key: str | None) -> bool:
    """Whether any of a model's marked members is not simply carried. `key` keys it in a dictionary."""
    change = changes.by_model.get(old)
    if change is None:
        return False
    before = _watched(old)
    if key:
        before[key] = members_of(old)[key]
    after = _watched(change.new)
    carried = set()
    for name, member in members_of(change.new).items():
        source = change.source_of(name)
        if source not in before and name not in after:
            continue
        if source not in before or name in change.computed or source in change.stepped:
            return True
        if _touches_member(before[source], member, changes):
            return True
        carried.add(source)
    return carried != before.keys()


def _watched(model: type[Record]) -> dict[str, Member]:
    """A model's marked members, and its envelopes, which a function could drop or rebuild."""
    return {**marked_members(model), **{name: members_of(model)[name] for name, _ in children_of(model)}}


def _touches_member(old: Member, new: Member, changes: GenerationChanges) -> bool:
    """Whether a member that is carried means something else afterwards, or holds what does."""
    if (old.role, old.field, _outline(old.wire)) != (new.role, new.field, _outline(new.wire)):
        return True
    return any(_touches_model(held, changes, key_of(old)) for held in records_in(old.wire))


def _outline(wire: Wire) -> object:
    """What a type shares with the same type of another generation: its models are known only by name."""
    if isinstance(wire, ListOf):
        return wire.key, _outline(wire.item)
    return [model.__name__ for model in records_in(wire)] or wire


def check_ids(documents: Sequence[DocumentVersions], target: Target, *, is_whole: bool) -> None:
    """Raise `step_failed` if the new documents have a flaw that the old ones did not.

    `is_whole` says that they are a level or all of a collection, so that references lead nowhere else.
    """
    before = _inventory([(each, each.old) for each in documents], target)
    old = list(_flaws(before, is_whole))
    # The scaffold has no counters, and the game's own migration starts them at 1 whatever ids are in use.
    had_counters = bool(before.counters)
    del before
    new = list(_flaws(_inventory([(each, each.new) for each in documents], target), is_whole))
    for flaw in _added(old, new):
        if had_counters or flaw.kind is not FlawKind.STALE_COUNTER or flaw.prefab_id is not None:
            what = _CONSEQUENCES[flaw.kind].format(noun=flaw.noun, id=flaw.id, object=flaw.object_id)
            where = "" if flaw.prefab_id is None else f", in the prefab {flaw.prefab_id}"
            raise FailedError(Reason.STEP_FAILED, f"after the migration, {what}{where}")


def entry_id(data: bytes, codec: Codec, domain: str, target: Target) -> Id | None:
    """The id inside a library file, which is what the file must be named. None if its domain has no id."""
    envelope = codec.open(data, domain)
    snapshot = target.snapshot_for(envelope)
    for name, member in marked_members(snapshot).items():
        if member.role in SPACE_OF_ID:
            value = getattr(_members(envelope, snapshot, codec), name)
            return as_id(marked_value(member.wire, value, f"/{name}"))
    return None


def _inventory(documents: Iterable[tuple[DocumentVersions, bytes]], target: Target) -> Inventory:
    inventory = Inventory(with_references=True)
    for document, data in documents:
        codec = document.codec
        for location, envelope in envelopes_in(codec.open(data, document.domain), "", codec, target):
            snapshot = target.snapshot_for(envelope)
            try:
                if marked_members(snapshot):
                    inventory.add(envelope, _members(envelope, snapshot, codec), location)
            except PackageError as problem:
                raise problem.in_envelope(location) from None
    return inventory


def _members(envelope: Envelope, snapshot: type[Snapshot], codec: Codec) -> Any:
    """Read an envelope's members: all of a blob's, and of JSON only the text of each."""
    if codec is JSON:
        return JsonReader().snapshot(envelope, snapshot, whole=False)
    return codec.decode(envelope, snapshot)


def _flaws(inventory: Inventory, is_whole: bool) -> Iterator[Flaw]:
    finder = FlawFinder(inventory, is_whole=is_whole)
    yield from (flaw for flaw in finder.flaws() if flaw.kind in _CONSEQUENCES)
    yield from finder.dangling_references()


def _added(old: list[Flaw], new: list[Flaw]) -> list[Flaw]:
    """The new flaws that no old one accounts for. Each old one accounts for at most one.

    A step may move things or renumber them, so a flaw is the same if it has kept its id or its site. Which
    of the two says more depends on the step, so both orders are tried.
    """
    moved = _unmatched(*_unmatched(old, new, _by_id), _by_site)[1]
    renumbered = _unmatched(*_unmatched(old, new, _by_site), _by_id)[1]
    return min(moved, renumbered, key=len)


def _unmatched(
    old: list[Flaw], new: list[Flaw], key: Callable[[Flaw], object]
) -> tuple[list[Flaw], list[Flaw]]:
    """Pair off the flaws that have the same key, and return what is left of each list."""
    return _without(old, Counter(map(key, new)), key), _without(new, Counter(map(key, old)), key)


def _without(flaws: list[Flaw], taken: Counter[object], key: Callable[[Flaw], object]) -> list[Flaw]:
    left = []
    for flaw in flaws:
        taken[key(flaw)] -= 1
        if taken[key(flaw)] < 0:
            left.append(flaw)
    return left


def _by_id(flaw: Flaw) -> object:
    return _sort_of(flaw), flaw.id


def _by_site(flaw: Flaw) -> object:
    return _sort_of(flaw), flaw.site


def _sort_of(flaw: Flaw) -> object:
    # The noun of a key is a pointer, which a rename changes.
    return flaw.kind, None if flaw.kind is FlawKind.DUPLICATE_KEY else flaw.noun
