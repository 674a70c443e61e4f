"""Checking that a migration adds no id that collides, no reference that dangles, and no damage."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain
from typing import Any

from msgspec import Struct

from levelshift.encoding import JSON, Codec
from levelshift.encoding.json.reader import JsonReader
from levelshift.encoding.members import Member
from levelshift.encoding.records import Record, Snapshot, children_of, fields_in, members_of
from levelshift.encoding.values import Envelope
from levelshift.encoding.wire import ListOf, Wire, records_in
from levelshift.engine.census import Census
from levelshift.engine.changes import GenerationChanges, Hop, ModelChange
from levelshift.engine.ids.flaws import Flaw, FlawFinder, FlawKind
from levelshift.engine.ids.gathering import as_id, envelopes_in, gather, never_null
from levelshift.engine.ids.inventory import FatalValue, Inventory
from levelshift.engine.ids.marks import OBJECT, SPACE_OF_ID, Id, key_of, marked_members
from levelshift.engine.ids.reading import marked_value
from levelshift.engine.target import Target
from levelshift.engine.turns import in_turn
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
"""The kinds of flaw that a migration must not add, each with its sentence. Any other kind may grow."""


class DocumentVersions(Struct, frozen=True):
    """One document before its migration and after. The two are the same if it needed none."""

    domain: str
    codec: Codec
    old: bytes
    new: bytes


def may_change_ids(census: Census, target: Target) -> bool:
    """Whether any hop that a document needs can touch an id or a reference, or bring damage."""
    return any(
        touches_ids(hop)
        for kind in census.counts
        if kind.generation is not None
        for hop in target.hops(kind.domain, kind.generation)
    )


@cache
@in_turn
def touches_ids(hop: Hop) -> bool:
    """Whether a hop can change, add or drop an id or a reference, or put a null where it is damage.

    It follows from the declarations alone.
    """
    rewrites_overrides = any(rule.fields for rule in hop.changes.override_rules) and fields_in(hop.source)
    return bool(rewrites_overrides) or _touches_model(hop.source, hop.changes, None)


def _touches_model(old: type[Record], changes: GenerationChanges, key: str | None) -> bool:
    """Whether any of a model's marked members is not simply carried. `key` keys it in a dictionary."""
    change = changes.by_model.get(old)
    if change is None:
        return False
    if any(_may_become_null(change, name) for name in never_null(change.new)):
        return True
    before = _watched(old)
    if key:
        before[key] = members_of(old)[key]
    after = _watched(change.new)
    carried = set()
    for name, member in members_of(change.new).items():
        source = change.sources.get(name, "")
        if source not in before and name not in after:
            continue
        if source not in before or name in change.computed or change.step:
            return True
        if _touches_member(before[source], member, changes):
            return True
        carried.add(source)
    return carried != before.keys()


def _may_become_null(change: ModelChange, name: str) -> bool:
    """Whether a new list can be null or hold a null, if the old record had no such damage."""
    member = members_of(change.new)[name]
    source = change.sources.get(name, "")
    if name in change.computed or change.step:
        return True
    if member.default is None or (type(member.default) is tuple and None in member.default):
        return True
    old = members_of(change.old).get(source)
    if old is None:
        return False
    # A form that retires from the list's family may become a null.
    return source not in never_null(change.old) or _outline(old.wire) != _outline(member.wire)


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


@in_turn
def check_ids(documents: Sequence[DocumentVersions], target: Target, *, is_whole: bool) -> None:
    """Raise `step_failed` if the new documents have more flaws or damage of any kind than the old ones.

    `is_whole` says that they are a level or all of a collection, so that references lead nowhere else.
    """
    old_inventory = _inventory([(each, each.old) for each in documents], target)
    old = _defects(old_inventory, is_whole)
    new = _defects(_inventory([(each, each.new) for each in documents], target), is_whole)
    if not old_inventory.counters:
        # A level of generation 0 has no counters of ids. The game's own migration starts them at 1, whatever
        # ids are in use, and ours must do the same.
        new.pop((FlawKind.STALE_COUNTER, OBJECT), None)
    for kind, found in new.items():
        if found.total() > old[kind].total():
            example = next(iter(found - old[kind]))
            raise FailedError(Reason.STEP_FAILED, f"after the migration, {_sentence(example)}")


def _sentence(flaw: Flaw | FatalValue) -> str:
    if isinstance(flaw, FatalValue):
        return f"{flaw.location}{flaw.pointer} {flaw.detail}"
    sentence = _CONSEQUENCES[flaw.kind].format(noun=flaw.noun, id=flaw.id, object=flaw.object_id)
    if flaw.prefab_id is not None:
        sentence += f", in the prefab {flaw.prefab_id}"
    if flaw.kind in (FlawKind.DANGLING_REFERENCE, FlawKind.MISSING_PARENT, FlawKind.MISSING_ORIGINAL):
        mark = f'@built_in_ids("{flaw.noun}")'
        sentence += f"; compute every reference as its id is, or tell the game's own ids with {mark}"
    return sentence


@in_turn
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
    inventory = Inventory(target.registry, with_references=True)
    for document, data in documents:
        codec = document.codec
        for location, envelope in envelopes_in(codec.open(data, document.domain), "", codec, target):
            snapshot = target.snapshot_for(envelope)
            try:
                if marked_members(snapshot) or never_null(snapshot):
                    gather(inventory, (location, snapshot, _members(envelope, snapshot, codec)), envelope)
            except PackageError as problem:
                raise problem.in_envelope(location) from None
    return inventory


def _members(envelope: Envelope, snapshot: type[Snapshot], codec: Codec) -> Any:
    """Read an envelope's members: all of a blob's, and of JSON only the text of each."""
    if codec is JSON:
        return JsonReader().snapshot(envelope, snapshot, whole=False)
    return codec.decode(envelope, snapshot)


def _defects(inventory: Inventory, is_whole: bool) -> defaultdict[object, Counter[Flaw | FatalValue]]:
    """What is wrong on one side of a migration, by its kind."""
    finder = FlawFinder(inventory, is_whole=is_whole)
    defects: defaultdict[object, Counter[Flaw | FatalValue]] = defaultdict(Counter)
    for flaw in chain(finder.flaws(), finder.dangling_references()):
        if flaw.kind in _CONSEQUENCES:
            # The noun of a key is a pointer, which a rename changes.
            noun = None if flaw.kind is FlawKind.DUPLICATE_KEY else flaw.noun
            defects[flaw.kind, noun][flaw] += flaw.count
    for damage in chain(inventory.damage, *finder.damage.values()):
        defects[damage.detail][damage] += 1
    return defects
