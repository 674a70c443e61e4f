"""Taking one document to the target: its census, then each old envelope, then the reading back."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from levelshift.encoding import JSON, Codec
from levelshift.encoding.json import text as json_text
from levelshift.encoding.json.text import SYNTAX_ERRORS, diagnose
from levelshift.encoding.records import MemberRole, NewEnvelope, Slot, Snapshot, children_of, members_of
from levelshift.encoding.values import Envelope, Item
from levelshift.encoding.wire import Children
from levelshift.engine.census import Census, open_and_count
from levelshift.engine.compiled.shortcuts import shortcuts_for
from levelshift.engine.deep import DeepFindings, check_members
from levelshift.engine.ids.preservation import DocumentVersions, check_ids, may_change_ids
from levelshift.engine.losses import LossLedger, LossOrigin
from levelshift.engine.metadata import read_metadata
from levelshift.engine.read_back import read_back_document
from levelshift.engine.target import Target
from levelshift.engine.walk import Walk, loss_recording_reader
from levelshift.problems import DamagedError, PackageError, Reason
from levelshift.results import Loss


class DocumentUpgrade(Struct, frozen=True):
    """What came of taking one document to the target, in memory."""

    census: Census
    """The census of the document as it was found. It has the problem, if there is one."""
    data: bytes | None = None
    """The verified new bytes. None if there is nothing to change, or a problem."""
    losses: tuple[Loss, ...] = ()
    findings: DeepFindings = DeepFindings()
    """Under `deep`: the media and the flaws of the document as it was found."""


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

    A problem is never raised, but is part of the census.

    `claim` is written into a level's metadata or a profile's manifest, even if nothing there is old. With
    `deep`, every member is checked first.
    """
    try:
        with _no_collections():
            return _upgrade(data, codec, domain, target, claim, deep)
    except MemoryError:
        problem = DamagedError(Reason.OVER_LIMIT, "reading it takes too much memory")
        return DocumentUpgrade(Census(problem=problem))


def _upgrade(
    data: bytes, codec: Codec, domain: str, target: Target, claim: int | None, deep: bool
) -> DocumentUpgrade:
    census, root = open_and_count(data, codec, domain, target)
    if census.problem or root is None:
        return DocumentUpgrade(census)
    findings = DeepFindings()
    try:
        if deep:
            findings = check_members(data, root, codec, target, census)
        if census.problem or not (census.outdated or claim is not None):
            return DocumentUpgrade(census, findings=findings)
        # A migration opens only what it changes, but no new card may be one that the game misreads.
        if domain == "LevelMeta" and (damage := read_metadata(data, codec, target).problem):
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


@contextmanager
def _no_collections() -> Iterator[None]:
    """Pause the garbage collector. A level is millions of objects and no cycle, searched again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def rewrite(
    root: Envelope, codec: Codec, target: Target, claim: int | None
) -> tuple[bytes, tuple[Loss, ...]]:
    """Migrate a document whose census found no problem, and return its verified bytes and its losses."""
    rewriter = _DocumentRewriter(codec, target)
    new = rewriter.envelope(root, "", claim)
    data = read_back_document(new, codec, target.ceilings)
    if codec is JSON:
        json_text.check_depth(data)
    return data, rewriter.ledger.rows()


class _DocumentRewriter:
    """Migrates one document's envelopes from the outside in, and gathers their losses."""

    def __init__(self, codec: Codec, target: Target) -> None:
        self._codec = codec
        self._target = target
        self.ledger = LossLedger()

    def envelope(self, envelope: Envelope, location: str, claim: int | None = None) -> NewEnvelope:
        """Migrate an envelope, and then those inside it."""
        try:
            value = self._steps(self._decode(envelope, location), location)
        except PackageError as problem:
            raise problem.in_envelope(location) from None
        if claim is not None:
            value = replace(value, **{value.__roles__[MemberRole.CLAIM]: claim})
        return NewEnvelope(self._children(value, location), envelope.undeclared)

    def _slot(self, slot: Slot, location: str) -> Slot:
        """Migrate a nested envelope. One with nothing old in it is returned as it is, and keeps its bytes."""
        if isinstance(slot, Snapshot):  # a step created it
            return NewEnvelope(self._children(self._steps(slot, location), location))
        if isinstance(slot, Envelope) and self._is_outdated(slot):
            return self.envelope(slot, location)
        return slot

    def _is_outdated(self, envelope: Envelope) -> bool:
        snapshot = self._target.snapshot_for(envelope)
        if snapshot is not self._target.shapes[envelope.domain]:
            return True
        nested = self._codec.nested(envelope, snapshot) if children_of(snapshot) else ()
        return any(isinstance(child, Envelope) and self._is_outdated(child) for _, child in nested)

    def _decode(self, envelope: Envelope, location: str) -> Any:
        """Read an envelope's members: all of a blob's, and of JSON only the text of each."""
        snapshot = self._target.snapshot_for(envelope)
        if self._codec is not JSON:
            return self._codec.decode(envelope, snapshot)
        ceiling = self._target.ceilings[envelope.domain]
        origin = LossOrigin(envelope.domain, snapshot.__generation__, ceiling, location)
        value = loss_recording_reader(self.ledger, origin).snapshot(envelope, snapshot, whole=False)
        if json_text.is_compact(envelope.payload, envelope.members or {}):
            return value
        # What is written is compact, and the shortcuts take only compact text.
        texts = {name: getattr(value, name) for name in members_of(snapshot)}
        return replace(value, **{name: _compact(raw) for name, raw in texts.items() if type(raw) is Raw})

    def _steps(self, value: Snapshot, location: str) -> Snapshot:
        """Take a value through each hop up to its domain's ceiling."""
        domain = type(value).__name__
        for hop in self._target.hops(domain, value.__generation__):
            origin = LossOrigin(domain, value.__generation__, hop.result.__generation__, location)
            shortcuts = shortcuts_for(hop.changes, binary=self._codec is not JSON)
            value = Walk(hop.changes, self.ledger, origin, hop, shortcuts).record(value, "")
        return value

    def _children(self, value: Snapshot, location: str) -> Snapshot:
        slots: dict[str, Any] = {}
        for name, wire in children_of(type(value)):
            member = getattr(value, name)
            if not isinstance(wire, Children):
                slots[name] = self._slot(member, f"{location}/{name}")
            elif member:
                slots[name] = tuple(
                    Item(item.key, self._slot(item.value, f"{location}/{name}/{index}"))
                    for index, item in enumerate(member)
                )
        return replace(value, **slots)


def _compact(raw: Raw) -> Raw:
    return Raw(msgspec.json.format(memoryview(raw), indent=-1))
