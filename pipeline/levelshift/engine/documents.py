"""Taking one document to the target: its census, then each old envelope, then the reading back."""

import gc
from collections.abc import Mapping
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from levelshift.encoding import JSON, Codec
from levelshift.encoding.json import text as json_text
from levelshift.encoding.json.repair import lone_surrogates, repair
from levelshift.encoding.json.text import SYNTAX_ERRORS, diagnose
from levelshift.encoding.members import MemberRole
from levelshift.encoding.records import NewEnvelope, Snapshot, children_of
from levelshift.encoding.values import Envelope, Item
from levelshift.encoding.wire import Children
from levelshift.engine.census import Census, open_and_count
from levelshift.engine.changes import GenerationChanges
from levelshift.engine.compiled.shortcuts import shortcuts_for
from levelshift.engine.conforming import conformed, conformed_record
from levelshift.engine.deep import DeepFindings, check_at_once, check_members
from levelshift.engine.ids.preservation import DocumentVersions, check_ids, may_change_ids
from levelshift.engine.losses import LossLedger, LossOrigin, record_loss
from levelshift.engine.metadata import read_metadata
from levelshift.engine.nesting import DomainNode, NestedDomain, Surroundings
from levelshift.engine.read_back import read_back_document
from levelshift.engine.target import Target
from levelshift.engine.turns import in_turn
from levelshift.engine.walk import Walk, loss_recording_reader
from levelshift.problems import PackageError
from levelshift.results import Loss, LossKind


class DocumentUpgrade(Struct, frozen=True):
    """What came of taking one document to the target, in memory."""

    census: Census
    """The census of the document as it was found. It has the problem, if there is one."""
    data: bytes | None = None
    """The verified new bytes. None if there is nothing to change, or a problem."""
    losses: tuple[Loss, ...] = ()
    findings: DeepFindings = DeepFindings()
    """Under `deep`: the media and the flaws of the document as it was found."""


@in_turn
def upgrade_document(
    data: bytes,
    codec: Codec,
    domain: str,
    target: Target,
    *,
    claim: int | None = None,
    deep: bool = False,
) -> DocumentUpgrade:
    """Take a document's census, and migrate whatever is old.

    A problem of the document is never raised, but is part of the census. A MemoryError is raised.

    `claim` is written into a level's metadata or a profile's manifest, even if nothing there is old. With
    `deep`, every member is checked first.
    """
    # A level is millions of objects and no cycle, which the garbage collector would search again and again.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        return _upgrade(data, codec, domain, target, claim, deep)
    finally:
        if was_collecting:
            gc.enable()


def _upgrade(
    data: bytes, codec: Codec, domain: str, target: Target, claim: int | None, deep: bool
) -> DocumentUpgrade:
    if deep and codec is JSON and claim is None and (checked := check_at_once(data, domain, target)):
        census, findings = checked
        return DocumentUpgrade(census, findings=findings)
    census, root = open_and_count(data, codec, domain, target)
    if census.problem or root is None:
        return DocumentUpgrade(census)
    findings = DeepFindings()
    try:
        if deep:
            findings = check_members(data, root, codec, target, census)
        if census.problem or not (census.outdated or claim is not None):
            return DocumentUpgrade(census, findings=findings)
        # No new card may be one that the game misreads. A migration decodes a blob's envelope whole, but of
        # JSON it opens only what it changes.
        if domain == "LevelMeta" and codec is JSON and (damage := read_metadata(data, codec, target).problem):
            raise damage
        new, losses = rewrite(root, codec, target, claim)
        if may_change_ids(census, target):
            check_ids([DocumentVersions(domain, codec, data, new)], target, is_whole=domain == "Level")
        return DocumentUpgrade(census, new, losses, findings)
    except PackageError as problem:
        census.blame(root, problem, target)
    except SYNTAX_ERRORS as error:
        census.blame(root, diagnose(data, error), target)
    return DocumentUpgrade(census, findings=findings)


def rewrite(
    root: Envelope, codec: Codec, target: Target, claim: int | None, *, with_shortcuts: bool = True
) -> tuple[bytes, tuple[Loss, ...]]:
    """Migrate a document whose census found no problem, and return its verified bytes and its losses."""
    ledger = LossLedger()
    node = DomainNode(codec, target, "", root)
    if root.unrepaired:
        _record_repairs(root.unrepaired, _origin_of_reading(node), ledger)
    node = _opened_for_writing(node, ledger)
    # The whole document goes through one generation before the next, so every function sees the same
    # values around it, whether the upgrade takes one hop or several.
    for changes in target.history_of(root.domain):
        node = _GenerationPass(changes, ledger, with_shortcuts).domain((node,), "", {})
    if claim is not None:
        node = node.with_value(replace(node.value, **{node.shape.__roles__[MemberRole.CLAIM]: claim}))
    written = node.written()
    assert isinstance(written, NewEnvelope)
    data = read_back_document(written, codec, target.ceilings)
    if codec is JSON:
        json_text.check_depth(data)
    return data, ledger.rows()


def _record_repairs(data: bytes, origin: LossOrigin, ledger: LossLedger) -> None:
    """Record what the game reads past in a document's text, or reads as something else."""
    for old, new in lone_surrogates(data):
        record_loss(ledger, origin, LossKind.SUBSTITUTED, "*", "", old, new)
    for text in repair(data, is_document=True).dropped:
        record_loss(ledger, origin, LossKind.DROPPED, "*", "", text.decode(errors="backslashreplace"), None)


def _origin_of_reading(node: DomainNode) -> LossOrigin:
    domain = node.shape.__name__
    return LossOrigin(domain, node.shape.__generation__, node.target.ceilings[domain], node.location)


def _opened_for_writing(node: DomainNode, ledger: LossLedger) -> DomainNode:
    """Decode an envelope that is to be written anew, and record the keys that this leaves behind."""
    if not node.is_stored:
        return node
    value = node.value
    if node.envelope and not node.is_compact:
        with node.blamed():
            reader = loss_recording_reader(ledger, _origin_of_reading(node))
            reader.notice_duplicates(node.shape, node.envelope.payload, node.envelope.members or {}, "")
    return node.with_value(value)


class _GenerationPass:
    """Takes a document's domains through one generation, from the outside in."""

    def __init__(self, changes: GenerationChanges, ledger: LossLedger, with_shortcuts: bool) -> None:
        self._changes = changes
        self._with_shortcuts = with_shortcuts
        self._ledger = ledger
        self._accounted: dict[DomainNode, set[str]] = {}
        """The locations in each domain for which a function of an outer one has accounted."""

    def domain(
        self, enclosing: tuple[DomainNode, ...], location: str, given: Mapping[str, Any]
    ) -> DomainNode:
        """Migrate the last domain of `enclosing`, and then those inside it.

        An outer function has set the members in `given`.
        """
        node = enclosing[-1]
        has_hop = node.shape in self._changes.by_model
        # One with nothing old in it stays as it is, and keeps its bytes.
        if not given and not (node.is_outdated and (has_hop or children_of(node.shape))):
            return node
        node = _opened_for_writing(node, self._ledger)
        value = node.value
        with node.blamed():
            if has_hop or given:
                value, accounted = self._walk(enclosing, location).snapshot(value, given)
                if accounted:
                    self._pass_on(enclosing[-1], accounted)
        return node.with_value(
            self._children(value, enclosing, location) if children_of(type(value)) else value
        )

    def _walk(self, enclosing: tuple[DomainNode, ...], location: str) -> Walk:
        shape = enclosing[-1].shape
        accounted = self._accounted.get(enclosing[-1], set())
        origin = LossOrigin(shape.__name__, shape.__generation__, self._changes.number, location, accounted)
        surroundings = Surroundings(self._changes, enclosing)
        if not self._with_shortcuts:
            return Walk(self._ledger, origin, surroundings)
        shortcuts = shortcuts_for(self._changes, binary=enclosing[-1].codec is not JSON)
        return Walk(self._ledger, origin, surroundings, shortcuts)

    def _pass_on(self, node: DomainNode, accounted: set[str]) -> None:
        """Tell the domains inside a node which of their values its functions have accounted for.

        A function of `Level` may move the value at `/game/objs/0/1/name`. That value lies in the envelope
        at `/game`, which is migrated later by a walk of its own. So the location is split at each envelope,
        and that walk is told of `/objs/0/1/name`, which it would otherwise report as lost.
        """
        for location in accounted if node.children else ():
            holder = node
            place = ""
            for segment in location.split("/")[1:]:
                if place in holder.children:
                    holder = holder.children[place]
                    place = ""
                place += f"/{segment}"
            self._accounted.setdefault(holder, set()).add(place)

    def _children(self, value: Snapshot, enclosing: tuple[DomainNode, ...], location: str) -> Snapshot:
        slots: dict[str, Any] = {}
        for name, wire in children_of(type(value)):
            member = getattr(value, name)
            if not isinstance(wire, Children):
                slots[name] = self._slot(member, enclosing, f"{location}/{name}")
            elif type(member) is tuple:
                items = enumerate(member)
                slots[name] = tuple(
                    self._item(item, enclosing, f"{location}/{name}/{n}") for n, item in items
                )
        return replace(value, **slots)

    def _item(self, item: Item, enclosing: tuple[DomainNode, ...], location: str) -> Item:
        """Migrate an envelope of a dictionary. A blob's key follows the id, unless it differed before."""
        old = item.value.domain_node if isinstance(item.value, NestedDomain) else item.value
        new = self._slot(item.value, enclosing, location)
        if new is old or item.key is None or (isinstance(old, DomainNode) and item.key != old.id):
            return Item(item.key, new)
        return Item(new.id, new)

    def _slot(self, slot: object, enclosing: tuple[DomainNode, ...], location: str) -> Any:
        if isinstance(slot, NestedDomain):
            return self.domain((*enclosing, slot.domain_node), location, slot.given_members)
        if isinstance(slot, DomainNode):
            return self.domain((*enclosing, slot), location, {})
        if not isinstance(slot, Snapshot):
            return slot
        # A function made it, or it is a default. One of an earlier generation must catch up.
        holder = enclosing[-1]
        slots = {name: conformed(wire, getattr(slot, name), name) for name, wire in children_of(type(slot))}
        node = DomainNode(holder.codec, holder.target, location, None, replace(slot, **slots))
        for changes in holder.target.history_of(node.shape.__name__):
            if slot.__generation__ < changes.number < self._changes.number:
                earlier = _GenerationPass(changes, self._ledger, self._with_shortcuts)
                node = earlier.domain((*enclosing, node), location, {})
        node = self.domain((*enclosing, node), location, {})
        with node.blamed():
            return node.with_value(conformed_record(node.value))
