"""A document as a tree of domains, and what a generation's functions can see of that tree."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from operator import is_
from typing import Any

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from levelshift.encoding import JSON, Codec
from levelshift.encoding.json import text as json_text
from levelshift.encoding.json.reader import JsonReader
from levelshift.encoding.members import Member
from levelshift.encoding.records import (
    NewEnvelope,
    Record,
    Snapshot,
    children_of,
    id_member_of,
    members_of,
    per_record,
)
from levelshift.encoding.statements import key_of_name
from levelshift.encoding.values import Envelope, Item, Span
from levelshift.encoding.wire import Child, ListOf, Scalar, Wire, records_in
from levelshift.engine.changes import GenerationChanges, domains_in
from levelshift.engine.functions import Around
from levelshift.engine.target import Target
from levelshift.problems import DamagedError, PackageError

_READER = JsonReader()


class EnvelopeDamageError(DamagedError):
    """Damage that a migration met in one envelope, against which the census then counts it."""

    envelope: Envelope


class DomainNode:
    """One envelope of a document during its migration. It is decoded when a member is first needed.

    A node never changes. Migrating one makes another, so the tree before a generation can still be read.
    """

    def __init__(
        self, codec: Codec, target: Target, location: str, envelope: Envelope | None, value: Any = None
    ) -> None:
        self.codec = codec
        self.target = target
        self.location = location
        self.envelope = envelope
        """What the file has. None for a domain that a function made."""
        self.is_stored = value is None
        """Whether the envelope's bytes can be written back as they are."""
        if value is not None:
            self.value = value
        self.shape: type[Snapshot] = target.snapshot_for(envelope) if envelope and not value else type(value)
        self.is_compact = True
        """Whether its JSON has no white space and no key twice. It is known once the value is."""
        self._members: dict[str, Any] = {}

    def with_value(self, value: Snapshot) -> "DomainNode":
        """The node that takes this one's place."""
        return DomainNode(self.codec, self.target, self.location, self.envelope, value)

    @cached_property
    def value(self) -> Any:
        """Its members, with a node for each envelope: all of a blob's, and of JSON only the text of each."""
        envelope = self.envelope
        assert envelope is not None
        with self.blamed():
            if self.codec is not JSON:
                return with_slots(self.codec.decode(envelope, self.shape), self._node_of)
            value = _READER.snapshot(envelope, self.shape, whole=False)
            self.is_compact = json_text.is_compact(envelope.payload, envelope.members or {})
            return with_slots(value if self.is_compact else _compacted(value), self._node_of)

    def _node_of(self, slot: object, place: str) -> Any:
        if not isinstance(slot, Envelope):
            return slot
        return DomainNode(self.codec, self.target, self.location + place, slot)

    @cached_property
    def is_outdated(self) -> bool:
        """Whether it is still to be written anew, because it or a domain inside it is or was old."""
        return not self.is_stored or self._holds_an_old_domain(self.envelope)

    def _holds_an_old_domain(self, envelope: Any) -> bool:
        snapshot = self.target.snapshot_for(envelope)
        if snapshot is not self.target.shapes[envelope.domain]:
            return True
        nested = self.codec.nested(envelope, snapshot) if children_of(snapshot) else ()
        return any(isinstance(child, Envelope) and self._holds_an_old_domain(child) for _, child in nested)

    @cached_property
    def children(self) -> dict[str, "DomainNode"]:
        """The domains directly inside it, by their locations."""
        slots = slots_of(self.value) if children_of(self.shape) else ()
        return {place: slot for place, slot in slots if isinstance(slot, DomainNode)}

    def member(self, name: str) -> Any:
        """Read one member whole. It is the same object each time."""
        if name not in self._members:
            with self.blamed():
                self._members[name] = read_member(self.value, name, "")
        return self._members[name]

    @property
    def id(self) -> Any:
        """The id by which a dictionary holds this domain."""
        return self.member(id_member_of(self.shape).name)

    def written(self) -> Envelope | NewEnvelope:
        """What a codec writes for it."""
        if self.envelope and self.is_stored:
            return self.envelope
        value = with_slots(self.value, lambda slot, _: slot.written() if type(slot) is DomainNode else slot)
        return NewEnvelope(value, self.envelope.undeclared if self.envelope else ())

    def blamed(self) -> "_Blame":
        """Say of any problem in a `with` block that it is in this envelope, unless it is in another."""
        return _Blame(self)


# A class, because it is entered for every member that is read, and `contextmanager` is much slower.
class _Blame(Struct, frozen=True):
    node: DomainNode

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, PackageError):
            error.in_envelope(self.node.location)
        if type(error) is DamagedError and self.node.envelope:
            damage = EnvelopeDamageError(error.reason, error.problem.detail)
            damage.problem = error.problem
            damage.envelope = self.node.envelope
            raise damage from None


def read_member(record: Any, name: str, at: str, reader: JsonReader = _READER) -> Any:
    """A record's member as the game reads it, whether it is still text or not."""
    value = getattr(record, name)
    if type(value) is Raw:
        model = type(record)
        return reader.value(members_of(model)[name].wire, value, f"{at}/{name}", True, model, name)
    return _with_clamped_spans(value) if name in _members_with_spans(type(record)) else value


@per_record
def _members_with_spans(model: type[Record]) -> set[str]:
    """The members that are spans, or that can hold one at any depth."""

    def has_a_span(wire: Wire) -> bool:
        if isinstance(wire, ListOf):
            return has_a_span(wire.item)
        return wire is Scalar.SPAN or any(map(_members_with_spans, records_in(wire)))

    return {name for name, member in members_of(model).items() if has_a_span(member.wire)}


def _with_clamped_spans(value: Any) -> Any:
    """A value as the game has it. The blob's reader leaves the numbers of a span as they are."""
    if type(value) is Span:
        return value if value.clamped() == value else value.clamped()
    if type(value) is tuple:
        items = tuple(map(_with_clamped_spans, value))
        return value if all(map(is_, items, value)) else items
    names: Iterable[str] = ["value"] if type(value) is Item else []
    if isinstance(value, Record):
        names = _members_with_spans(type(value))
    inside = {name: _with_clamped_spans(getattr(value, name)) for name in names}
    return (
        value
        if all(new is getattr(value, name) for name, new in inside.items())
        else replace(value, **inside)
    )


def slots_of(value: Snapshot) -> Iterator[tuple[str, Any]]:
    """Whatever stands in each of a snapshot's places for an envelope, with its location."""
    for name, wire in children_of(type(value)):
        if isinstance(wire, Child):
            yield f"/{name}", getattr(value, name)
        elif type(items := getattr(value, name)) is tuple:
            yield from ((f"/{name}/{index}", item.value) for index, item in enumerate(items))


def with_slots(value: Any, convert: Any) -> Any:
    """The same snapshot, with `convert(slot, location)` in each place for an envelope."""
    slots: dict[str, Any] = {}
    for name, wire in children_of(type(value)):
        member = getattr(value, name)
        if isinstance(wire, Child):
            slots[name] = convert(member, f"/{name}")
        elif type(member) is tuple:
            items = enumerate(member)
            slots[name] = tuple(Item(item.key, convert(item.value, f"/{name}/{n}")) for n, item in items)
    return replace(value, **slots) if slots else value


def _compacted(value: Snapshot) -> Snapshot:
    """Take the white space out of each member. What is written is compact, and shortcuts take no other."""
    texts = {name: getattr(value, name) for name in members_of(type(value))}
    raws = {name: memoryview(text) for name, text in texts.items() if type(text) is Raw}
    return replace(value, **{name: Raw(msgspec.json.format(raw, indent=-1)) for name, raw in raws.items()})


class NestedDomain:
    """A domain inside another, as a function sees it. Its attributes are its members before the generation.

    A member is read only when it is asked for.
    """

    def __init__(
        self, node: DomainNode, changes: GenerationChanges, given: Mapping[str, Any] | None = None
    ) -> None:
        # These names are long so that they hide no member.
        self.domain_node = node
        self.given_members = given or {}
        """The new members that `rebuild` has set."""
        self._changes = changes

    def __getattr__(self, name: str) -> Any:
        node = self.domain_node
        name = key_of_name(name)
        before = self._changes.before.get(node.shape.__name__, node.shape)
        if name not in members_of(before):
            raise AttributeError(f"the old {before.__name__} has no member {name!r}")
        value = as_seen(node.member(self._stored_name(before, name)), self._changes)
        setattr(self, name, value)  # a value is known by its identity, so it is made once
        return value

    def _stored_name(self, before: type[Record], name: str) -> str:
        """A member's key in a domain that may be newer than the rest of its file."""
        node = self.domain_node
        generation = node.shape.__generation__
        for hop in node.target.hops(before.__name__, getattr(before, "__generation__", 0), generation):
            change = hop.changes.by_model[hop.source]
            successor = None if change.step else change.carrier_of(name)
            if not successor or members_of(change.new)[successor].wire != members_of(change.old)[name].wire:
                raise LookupError(f"{before.__name__} is at generation {generation}, without the old {name}")
            name = successor
        return name

    def replaced_by(self, name: str) -> tuple[type[Record], Member, Any] | None:
        """The model, member and value that setting a new member would replace, if there is one."""
        node = self.domain_node
        new = self._changes.after[node.shape.__name__]
        if node.shape.__generation__ > self._changes.number:
            raise LookupError(f"{new.__name__} is at generation {node.shape.__generation__} already")
        if name not in members_of(new):
            raise TypeError(f"the new {new.__name__} has no member {name!r}")
        if computation := self._changes.of(node.shape).computed.get(name):
            raise TypeError(f"it rebuilds {new.__name__}.{name}, which {computation.name} computes; keep one")
        if node.shape is not new:
            name = self._changes.by_model[node.shape].sources.get(name, "")
        if name not in members_of(node.shape):
            return None
        is_old = node.shape is self._changes.before.get(new.__name__)
        return node.shape, members_of(node.shape)[name], getattr(self, name) if is_old else node.member(name)

    def with_members(self, members: Mapping[str, Any]) -> "NestedDomain":
        """The same domain, with these new members set."""
        return NestedDomain(self.domain_node, self._changes, {**self.given_members, **members})


def as_seen(value: object, changes: GenerationChanges) -> Any:
    """A member's value for a function: each node is a `NestedDomain`, and each has its key, as in a blob."""
    if type(value) is DomainNode:
        return NestedDomain(value, changes)
    if type(value) is not tuple or not any(type(getattr(item, "value", 0)) is DomainNode for item in value):
        return value
    return tuple(
        Item(item.value.id if item.key is None else item.key, as_seen(item.value, changes)) for item in value
    )


def as_plain(value: object) -> Any:
    """A value with each domain in it decoded, so that it can be shown as JSON."""
    if type(value) is NestedDomain:
        value = value.domain_node
    if type(value) is DomainNode:
        value = value.value
    if isinstance(value, Snapshot):
        return with_slots(value, lambda slot, _: as_plain(slot))
    if type(value) is Item:
        return as_plain(value.value)
    return tuple(map(as_plain, value)) if type(value) is tuple else value


class Surroundings:
    """Finds the values around one envelope, as they were before the generation.

    `enclosing` has the envelope and those that hold it, the outermost first. A default has none of them.
    """

    def __init__(self, changes: GenerationChanges, enclosing: tuple[DomainNode, ...] = ()) -> None:
        self.changes = changes
        self.enclosing = enclosing
        self._values: dict[tuple[str, str], Any] = {}

    def value(self, around: Around) -> Any:
        """The member that a parameter asks for. A domain that is null or missing has its defaults."""
        key = (around.domain, around.member)
        if key in self._values:
            return self._values[key]
        holders = [node for node in self.enclosing if self._leads_to(node.shape.__name__, around.domain)]
        if self.enclosing and not holders and around.fallback:
            return around.fallback[0]
        if node := self._find(holders[-1], around.domain) if holders else None:
            self._values[key] = getattr(NestedDomain(node, self.changes), around.member)
        else:
            self._values[key] = members_of(self.changes.before[around.domain])[around.member].default
        return self._values[key]

    def _leads_to(self, holder: str, domain: str) -> bool:
        """Whether a holder is the domain, or has exactly one of it. One in a dictionary is one of many."""
        return domain in domains_in(holder, self.changes.before, (Child,))

    def _find(self, node: DomainNode, domain: str) -> DomainNode | None:
        if node.shape.__name__ == domain:
            return node
        for name, wire in children_of(node.shape):
            if isinstance(wire, Child) and self._leads_to(wire.domain, domain):
                child = node.children.get(f"/{name}")
                return child and self._find(child, domain)
        return None
