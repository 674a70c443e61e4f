"""Preflight: a package's partition, from its metadata alone. Nothing here reads a level."""

from typing import NamedTuple

from pipeline.encoding import BLOB, JSON
from pipeline.errors import DamagedError, NewerGenerationError, PackageError, Reason, RefusedError
from pipeline.packages import PROFILE_MANIFEST, Document, Layout, LevelFiles, worth_keeping
from pipeline.results import Basis, DomainRow, Kind, Note, Outcome, Partition
from pipeline.stages.findings import Findings, explain
from pipeline.stages.opening import read
from pipeline.storage.store import Store
from pipeline.storage.tar import Scan, Tar
from pipeline.versions.card import Card, decode_card, skim_card
from pipeline.versions.census import Census, take_census
from pipeline.versions.target import NO_GENERATION, Target

NO_CARD = Card(claim=NO_GENERATION)


class Metadata(NamedTuple):
    data: bytes
    generation: int
    card: Card


def metadata_scan(target: Target) -> Scan:
    """Read a tar only as far as the document that decides."""

    def enough(name: str, content: bytes) -> bool:
        if name.lower() != "metadata.blob":
            return name == PROFILE_MANIFEST or name.lower() in ("metadata.json", "collection.json")
        try:  # a metadata.json further on would win, which matters only if there is something to do
            envelope = BLOB.open(content, "LevelMeta")
            claim = decode_card(content, envelope, BLOB, target).claim
        except PackageError:
            return False
        return (envelope.generation, claim) == (target.ceilings["LevelMeta"], target.required)

    return Scan(lambda name: worth_keeping(name, content=False), enough)


def preflight(store: Store, layout: Layout, target: Target, findings: Findings) -> None:
    """Set the partition and the rows. Raises for `refuse` and `unreadable`."""
    try:
        if layout.kind is Kind.LEVEL:
            _preflight_level(store, layout.levels[0], target, findings)
        else:
            root = layout.manifest or layout.documents[0]
            outdated = count_envelopes(store, root, target, findings)[1].outdated
            findings.partition = Partition.MIGRATE if outdated else Partition.CURRENT
    except RefusedError:
        findings.partition = Partition.REFUSE
        raise


def read_metadata(
    store: Store, document: Document, target: Target, findings: Findings, *, every_member: bool
) -> Metadata:
    """Adds a row only where it raises: otherwise the claim has a say in the row's outcome."""
    envelope = None
    try:
        data = read(store, document)
        if document.codec is JSON and not every_member and (skimmed := skim_card(data, target)):
            return Metadata(data, *skimmed)
        envelope = document.codec.open(data, document.domain)
        card = decode_card(data, envelope, document.codec, target)
        assert envelope.generation is not None
        return Metadata(data, envelope.generation, card)
    except PackageError as problem:
        if envelope is not None:
            findings.rows.append(row(document, target, envelope.generation, explain(problem)[0]))
        raise problem.within(document.name) from None


def judge_claim(files: LevelFiles, metadata: Metadata, target: Target, findings: Findings) -> bool:
    """Whether the metadata needs rewriting. Adds its row, and refuses a claim that is too high."""
    assert files.metadata is not None and metadata.card.claim is not None
    protected = files.level is not None and files.level.encrypted
    claim, required = metadata.card.claim, target.required
    outdated = metadata.generation < target.ceilings["LevelMeta"] or (claim < required and not protected)
    outcome = Outcome.PENDING if outdated else Outcome.CURRENT
    findings.rows.append(row(files.metadata, target, metadata.generation, outcome))
    if claim > required:
        raise NewerGenerationError("Level", claim, required)
    return outdated


def declare_level(level: Document | None, claim: int, target: Target, findings: Findings) -> None:
    """The row of a level that is not opened: its claim stands in for its generation."""
    required = target.required
    if claim > required:
        outcome = Outcome.REFUSED
    elif level and level.encrypted:
        outcome = Outcome.LOCKED
        findings.note(Note.LEVEL_UNVERIFIED)
    else:
        outcome = Outcome.CURRENT if claim == required else Outcome.PENDING
    encoding = level.codec.name if level else None
    findings.rows.append(DomainRow("Level", encoding, claim, required, 1, outcome, Basis.DECLARED))


def count_envelopes(
    store: Store, document: Document, target: Target, findings: Findings
) -> tuple[bytes, Census]:
    """Take a document's census and add its rows. Raises its gravest problem."""
    try:
        data = read(store, document)
    except PackageError as problem:
        data, census = b"", Census(problem=problem)
    else:
        census = take_census(data, document.codec, document.domain, target)
    for (domain, generation, outcome), count in census.counts.items():
        ceiling = target.ceilings.get(domain)
        findings.rows.append(DomainRow(domain, document.codec.name, generation, ceiling, count, outcome))
    if census.problem:
        if not census.counts:
            findings.rows.append(row(document, target, None, explain(census.problem)[0]))
        raise census.problem.within(document.name)
    return data, census


def row(document: Document, target: Target, generation: int | None, outcome: Outcome) -> DomainRow:
    domain = document.domain
    return DomainRow(domain, document.codec.name, generation, target.ceilings.get(domain), 1, outcome)


def no_level(metadata: Document) -> DamagedError:
    return DamagedError(Reason.NO_LEVEL, f"{metadata.name} has no level.json or level.blob beside it")


def _preflight_level(store: Store, files: LevelFiles, target: Target, findings: Findings) -> None:
    if files.metadata is None:
        findings.card = NO_CARD
        findings.note(Note.NO_METADATA)
        findings.partition = Partition.CURRENT if files.level and files.level.encrypted else Partition.MIGRATE
        declare_level(files.level, NO_GENERATION, target, findings)
        return
    metadata = read_metadata(store, files.metadata, target, findings, every_member=False)
    findings.card = card = metadata.card
    has_level = files.level is not None or (isinstance(store, Tar) and not store.complete)
    try:
        outdated = judge_claim(files, metadata, target, findings)
    finally:
        if has_level and card.claim is not None:
            declare_level(files.level, card.claim, target, findings)
    findings.partition = Partition.MIGRATE if outdated else Partition.CURRENT
    if not has_level:
        raise no_level(files.metadata)
