"""Migrating a package's documents, in the order of writing, and joining what comes of each."""

import os
import posixpath
from collections.abc import Iterator, Mapping
from functools import reduce

from msgspec import Struct
from msgspec.structs import replace

from levelshift.catalogue.layout import Document, LevelDocuments
from levelshift.catalogue.opening import Opened, read_document
from levelshift.catalogue.store import Store, too_large
from levelshift.engine import exported_generation, graver, losses_of_package, take_census, upgrade_document
from levelshift.problems import NewerGenerationError, PackageError
from levelshift.results import (
    NO_GENERATION,
    Card,
    Container,
    DomainRow,
    Kind,
    Loss,
    Outcome,
    readable,
)
from levelshift.stages.job import Job
from levelshift.stages.plan import Edit
from levelshift.stages.preflight import (
    judge,
    load_metadata,
    no_level,
    unsound_metadata,
)
from levelshift.stages.rows import census_rows, declared_row, merged, problem_row


class DocumentsResult(Struct, frozen=True):
    """What comes of some of a package's documents."""

    rows: tuple[DomainRow, ...] = ()
    edits: tuple[Edit, ...] = ()
    losses: tuple[Loss, ...] = ()
    problem: PackageError | None = None
    card: Card | None = None
    claim: int | None = None
    """Once the edits are written."""
    rows_afterwards: tuple[DomainRow, ...] = ()
    """Under `deep`: the rows that it will then have."""
    lacks_media: bool = False


def migrate_documents(job: Job, opened: Opened) -> DocumentsResult:
    """A problem in one document does not end this, so that the census is whole and no refusal is hidden."""
    store = opened.store
    layout = opened.layout
    whole = reduce(_joined, _contents(job, opened), DocumentsResult())
    # The manifest decides the partition, so it is written last.
    if layout.manifest and layout.kind is Kind.PROFILE:
        return _joined(whole, _profile_manifest(job, store, layout.manifest, bool(whole.edits)))
    if layout.manifest:
        return _joined(whole, _document(job, store, layout.manifest))
    return whole


def _contents(job: Job, opened: Opened) -> Iterator[DocumentsResult]:
    layout = opened.layout
    for level in layout.levels:
        part = _level(job, opened.store, level)
        # A profile's levels each have a card, and none of them is the profile's.
        yield part if layout.kind is Kind.LEVEL else replace(part, card=None, claim=None)
    if layout.kind is not Kind.COLLECTION or job.reads_library:
        for document in layout.documents:
            yield _document(job, opened.store, document)


def _level(job: Job, store: Store, level: LevelDocuments) -> DocumentsResult:
    target = job.target
    if level.metadata is None:
        return replace(_level_content(job, store, level, NO_GENERATION), card=Card(), claim=NO_GENERATION)
    data, metadata = load_metadata(store, level.metadata, target)
    card = metadata.card
    if card is None:
        verdict = unsound_metadata(level.metadata, metadata, target)
        return _joined(
            DocumentsResult(verdict.rows, problem=verdict.problem),
            _level_content(job, store, level, NO_GENERATION),
        )
    verdict = judge(level, metadata.generation, card.claim, target)
    metadata_row = verdict.rows[0]
    # Nobody checked a protected level, so it keeps its claim.
    claim = card.claim if level.protected else target.required
    of_metadata = DocumentsResult((metadata_row,), problem=verdict.problem, card=card, claim=claim)
    content = _level_content(job, store, level, card.claim)
    if metadata_row.domain_outcome is Outcome.CURRENT or verdict.problem or content.problem:
        return _joined(replace(of_metadata, rows_afterwards=of_metadata.rows), content)
    upgraded = _upgrade(job, store, level.metadata, data, {"min_generation": claim})
    if upgraded.problem:
        return _joined(replace(upgraded, card=card), content)
    # The metadata goes last, so that its claim never vouches for a level that is still old.
    return _joined(_joined(of_metadata, content), replace(upgraded, rows=()))


def _level_content(job: Job, store: Store, level: LevelDocuments, claim: int) -> DocumentsResult:
    if level.protected:
        rows = (declared_row(level, claim, job.target),)
        return DocumentsResult(rows, rows_afterwards=rows)
    if level.level:
        return _document(job, store, level.level)
    assert level.metadata is not None
    return DocumentsResult(problem=no_level(level.metadata))


def _profile_manifest(job: Job, store: Store, document: Document, has_edits: bool) -> DocumentsResult:
    """`model_generation` says which build a profile needs, so it rises with anything inside."""
    mg = job.target.release.mg
    part = _document(job, store, document)
    if part.problem:
        return part
    data = read_document(store, document)
    try:
        exported_at = exported_generation(data, job.target)
    except PackageError as problem:
        return DocumentsResult(
            _marked(part.rows, Outcome.DAMAGED), problem=problem.in_document(document.name)
        )
    if exported_at > mg:
        return DocumentsResult(
            _marked(part.rows, Outcome.REFUSED),
            problem=NewerGenerationError(document.domain, exported_at, mg),
        )
    if has_edits and exported_at != mg:
        amended = _upgrade(job, store, document, data, {"model_generation": mg})
        return replace(amended, rows=_marked(amended.rows, Outcome.PENDING))
    return part


def _document(job: Job, store: Store, document: Document) -> DocumentsResult:
    try:
        data = read_document(store, document)
    except PackageError as problem:
        return DocumentsResult(
            (problem_row(document, None, problem, job.target),), problem=problem.in_document(document.name)
        )
    return _upgrade(job, store, document, data, None)


def _upgrade(
    job: Job, store: Store, document: Document, data: bytes, amend: Mapping[str, object] | None
) -> DocumentsResult:
    upgraded = upgrade_document(data, document.codec, document.domain, job.target, amend=amend, deep=job.deep)
    rows = census_rows(document, upgraded.census, job.target)
    if problem := upgraded.census.problem:
        return DocumentsResult(rows, problem=problem.in_document(document.name))
    lacks_media = document.domain == "Level" and not all(
        has_file(store, document, name) for name in upgraded.own_files
    )
    if upgraded.data is None:
        return DocumentsResult(rows, rows_afterwards=rows, lacks_media=lacks_media)
    if len(upgraded.data) > document.limit:
        return DocumentsResult(
            rows, problem=too_large(document.limit, once_migrated=True).in_document(document.name)
        )
    losses = tuple(replace(loss, document=readable(document.name)) for loss in upgraded.losses)
    rows_afterwards: tuple[DomainRow, ...] = ()
    if job.deep:
        census = take_census(upgraded.data, document.codec, document.domain, job.target)
        rows_afterwards = census_rows(document, census, job.target)
    edit = Edit(document.name, data, upgraded.data)
    return DocumentsResult(rows, (edit,), losses, rows_afterwards=rows_afterwards, lacks_media=lacks_media)


def has_file(store: Store, level: Document, name: str) -> bool:
    """Whether the package has a file that a level names. Nothing outside the package is looked at."""
    relative = posixpath.normpath(name)
    if relative.startswith(("/", "../")) or "\0" in relative:
        return False
    inside = posixpath.join(posixpath.dirname(level.name), relative)
    if store.container is Container.FOLDER:
        return os.path.lexists(f"{store.path}/{inside}")
    return inside in store.names


def _joined(first: DocumentsResult, second: DocumentsResult) -> DocumentsResult:
    problem = graver(first.problem, second.problem) if second.problem else first.problem
    losses = first.losses
    if second.losses:
        losses = losses_of_package(losses + second.losses)
    return DocumentsResult(
        merged(first.rows + second.rows) if first.rows else second.rows,
        first.edits + second.edits,
        losses,
        problem,
        first.card or second.card,
        second.claim if first.claim is None else first.claim,
        merged(first.rows_afterwards + second.rows_afterwards),
        first.lacks_media or second.lacks_media,
    )


def _marked(rows: tuple[DomainRow, ...], outcome: Outcome) -> tuple[DomainRow, ...]:
    return tuple(replace(row, domain_outcome=outcome) for row in rows)
