"""Migrating a package's documents, in the order of writing, and joining what comes of each."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator
from functools import reduce

from msgspec import Struct
from msgspec.structs import replace

from levelshift.catalogue.layout import LIBRARY, Document, LevelDocuments, PackageLayout
from levelshift.catalogue.opening import OpenPackage, read_document
from levelshift.catalogue.store import too_large
from levelshift.encoding import BLOB
from levelshift.engine import (
    DocumentUpgrade,
    DocumentVersions,
    Metadata,
    check_ids,
    entry_id,
    exported_generation,
    losses_of_package,
    may_change_ids,
    problem_to_report,
    read_metadata,
    take_census,
    upgrade_document,
)
from levelshift.problems import FailedError, NewerGenerationError, PackageError, Problem, Reason
from levelshift.reasons import explain
from levelshift.results import NO_GENERATION, Card, DomainRow, Kind, Loss, Outcome
from levelshift.spelling import readable
from levelshift.stages.content import (
    ContentGaps,
    MisnamedEntry,
    entries_named_otherwise,
    gaps_in_document,
    guid_in_name,
    misnamed,
)
from levelshift.stages.plan import Edit
from levelshift.stages.preflight import (
    judge,
    no_level,
    unsound_metadata,
)
from levelshift.stages.rows import census_rows, declared_row, merged, noting_checksum, problem_row
from levelshift.stages.run_setup import RunSetup

STEP_REASONS = (Reason.STEP_FAILED, Reason.VERIFY_FAILED)
"""The reasons that blame one of our steps, and say nothing against the package."""

_MANIFEST = "ResourceCollection"


class DocumentsResult(Struct, frozen=True):
    """What comes of some of a package's documents."""

    rows: tuple[DomainRow, ...] = ()
    edits: tuple[Edit, ...] = ()
    losses: tuple[Loss, ...] = ()
    problem: PackageError | None = None
    card: Card | None = None
    claim: int | None = None
    """Once the edits are written."""
    rows_once_written: tuple[DomainRow, ...] = ()
    """Under `deep`: the rows that it will then have."""
    gaps: ContentGaps = ContentGaps()
    gaps_once_written: ContentGaps = ContentGaps()
    """Under `deep`: what is missing from it now, and what will be then."""


class Findings(Struct):
    """What a migration learns of a package beyond its plan, for `check` and `inspect`. It fills this in."""

    keeps_contents: bool = False
    """Whether to fill `contents`. If not, a document that needs no edit is freed once it is checked."""
    layout: PackageLayout | None = None
    contents: dict[Document, bytes | Problem] = {}
    """Each document that was read: its bytes, or why they cannot be had."""
    gaps: ContentGaps = ContentGaps()
    game_problem: tuple[Outcome, Problem] | None = None
    """The first problem that the game would have too. The plan has only one, which may be ours."""
    ran_out_of_memory: bool = False
    """Whether that cut the reading short."""

    def note(self, error: Exception) -> None:
        """Take a problem as the game's, unless one came before it or it is the fault of a step."""
        if self.game_problem is None:
            outcome, problem = explain(error)
            if problem.reason not in STEP_REASONS:
                self.game_problem = outcome, problem


class DocumentMigrator:
    """Reads each document of an open package once, and migrates it in memory."""

    def __init__(self, setup: RunSetup, opened: OpenPackage, findings: Findings) -> None:
        self._setup = setup
        self._target = setup.target
        self._store = opened.store
        self._layout = opened.layout
        self._findings = findings
        self._with_changed_ids: set[str] = set()
        """The names of the documents whose migration may have changed ids or references, or added damage."""

    def migrate_all(self) -> DocumentsResult:
        """Migrate every document. A problem in one does not end this, so that no refusal is hidden."""
        manifest = self._layout.manifest
        whole = reduce(_joined, self._contents(), DocumentsResult())
        # The manifest decides the partition, so it is written last.
        if manifest and self._layout.kind is Kind.PROFILE:
            whole = _joined(whole, self._profile_manifest(manifest, bool(whole.edits)))
        elif manifest:
            whole = _joined(whole, self._document(manifest))
        if self._with_changed_ids and not whole.problem:
            return _joined(whole, self._check_collections(whole.edits))
        return whole

    def _check_collections(self, edits: tuple[Edit, ...]) -> DocumentsResult:
        """Check the references from one file of a collection to another, which no one document shows."""
        by_name = {edit.name: edit for edit in edits}
        collections = defaultdict(list)
        for document in self._layout.every_document:
            if document.domain == _MANIFEST:
                collections[posixpath.dirname(document.name)].append(document)
            elif document.domain in LIBRARY.values():
                collections[posixpath.dirname(posixpath.dirname(document.name))].append(document)
        for documents in collections.values():
            has_manifest = any(document.domain == _MANIFEST for document in documents)
            if has_manifest and any(document.name in self._with_changed_ids for document in documents):
                try:
                    versions = [self._versions(each, by_name.get(each.name)) for each in documents]
                    check_ids(versions, self._target, is_whole=True)
                except PackageError as problem:
                    return self._with_problem((), problem)
        return DocumentsResult()

    def _versions(self, document: Document, edit: Edit | None) -> DocumentVersions:
        if edit:
            return DocumentVersions(document.domain, document.codec, edit.old, edit.new)
        data = self._read(document)
        return DocumentVersions(document.domain, document.codec, data, data)

    def _contents(self) -> Iterator[DocumentsResult]:
        layout = self._layout
        for level in layout.levels:
            part = self._level(level)
            # A profile's levels each have a card, and none of them is the profile's.
            yield part if layout.kind is Kind.LEVEL else replace(part, card=None, claim=None)
        if layout.kind is not Kind.COLLECTION or self._setup.reads_library:
            for document in layout.documents:
                yield self._document(document)

    def _level(self, level: LevelDocuments) -> DocumentsResult:
        if level.metadata is None:
            return replace(self._level_content(level, NO_GENERATION), card=Card(), claim=NO_GENERATION)
        try:
            data = self._read(level.metadata)
        except PackageError as problem:
            return self._level_without_card(level, level.metadata, b"", Metadata(None, None, problem))
        metadata = read_metadata(data, level.metadata.codec, self._target)
        card = metadata.card
        if card is None:
            return self._level_without_card(level, level.metadata, data, metadata)
        verdict = judge(level, metadata.generation, card.claim, self._target)
        metadata_row = noting_checksum(verdict.rows, level.metadata, data)[0]
        # Nobody checked a protected level, so it keeps its claim.
        claim = card.claim if level.protected else self._target.required
        of_metadata = DocumentsResult((metadata_row,), problem=verdict.problem, card=card, claim=claim)
        content = self._level_content(level, card.claim)
        if self._setup.deep and content.problem and self._findings.game_problem is None:
            # One of our steps has failed on the level, so nothing will be written. But `check` must still
            # say whether the game can migrate the metadata, and this puts any such problem into `findings`.
            self._upgrade(level.metadata, data)
        if metadata_row.domain_outcome is Outcome.CURRENT or verdict.problem or content.problem:
            return _joined(replace(of_metadata, rows_once_written=of_metadata.rows), content)
        upgraded = self._upgrade(level.metadata, data, claim)
        if upgraded.problem:
            return _joined(replace(upgraded, card=card), content)
        # The metadata goes last, so that its claim never vouches for a level that is still old.
        return _joined(_joined(of_metadata, content), replace(upgraded, rows=()))

    def _level_without_card(
        self, level: LevelDocuments, document: Document, data: bytes, metadata: Metadata
    ) -> DocumentsResult:
        verdict = unsound_metadata(document, metadata, self._target)
        assert verdict.problem is not None
        of_metadata = self._with_problem(noting_checksum(verdict.rows, document, data), verdict.problem)
        return _joined(of_metadata, self._level_content(level, NO_GENERATION))

    def _level_content(self, level: LevelDocuments, claim: int) -> DocumentsResult:
        if level.protected:
            rows = (declared_row(level, claim, self._target),)
            return DocumentsResult(rows, rows_once_written=rows)
        if level.level:
            return self._document(level.level)
        assert level.metadata is not None
        return self._with_problem((), no_level(level.metadata))

    def _profile_manifest(self, document: Document, has_edits: bool) -> DocumentsResult:
        """Migrate a profile's manifest, whose `model_generation` rises with anything inside the profile."""
        mg = self._target.release.mg
        try:
            data = self._read(document)
        except PackageError as problem:
            return self._unread(document, problem)
        part = self._upgrade(document, data)
        if part.problem:
            return part
        try:
            exported_at = exported_generation(data, self._target)
        except PackageError as problem:
            return self._with_problem(_marked(part.rows, Outcome.DAMAGED), problem.in_document(document.name))
        if exported_at > mg:
            refusal = NewerGenerationError(document.domain, exported_at, mg)
            return self._with_problem(_marked(part.rows, Outcome.REFUSED), refusal)
        if has_edits and exported_at != mg:
            amended = self._upgrade(document, data, mg)
            return replace(amended, rows=_marked(amended.rows, Outcome.PENDING))
        return part

    def _document(self, document: Document) -> DocumentsResult:
        try:
            data = self._read(document)
        except PackageError as problem:
            return self._unread(document, problem)
        return self._upgrade(document, data)

    def _upgrade(self, document: Document, data: bytes, claim: int | None = None) -> DocumentsResult:
        target = self._target
        deep = self._setup.deep
        upgraded = upgrade_document(data, document.codec, document.domain, target, claim=claim, deep=deep)
        rows = noting_checksum(census_rows(document, upgraded.census, target), document, data)
        if problem := upgraded.census.problem:
            gaps = gaps_in_document(self._store, document, upgraded.findings)
            return replace(self._with_problem(rows, problem.in_document(document.name)), gaps=gaps)
        gaps = self._gaps(document, data, upgraded)
        if upgraded.data is None:
            return DocumentsResult(rows, rows_once_written=rows, gaps=gaps, gaps_once_written=gaps)
        if len(upgraded.data) > document.limit:
            # This is no problem of the game's, which reads the document as it is.
            outgrown = too_large(document.limit, once_migrated=True)
            return DocumentsResult(rows, problem=outgrown.in_document(document.name), gaps=gaps)
        if may_change_ids(upgraded.census, target):
            self._with_changed_ids.add(document.name)
            if problem := self._lost_name(document, data, upgraded.data):
                return DocumentsResult(rows, problem=problem.in_document(document.name), gaps=gaps)
        losses = tuple(replace(loss, document=readable(document.name)) for loss in upgraded.losses)
        blob_domains = frozenset(row.domain for row in rows if document.codec is BLOB)
        edit = Edit(document.name, data, upgraded.data, blob_domains=blob_domains)
        result = DocumentsResult(rows, (edit,), losses, gaps=gaps)
        return self._with_check_once_written(result, document, upgraded.data) if deep else result

    def _with_check_once_written(
        self, result: DocumentsResult, document: Document, new: bytes
    ) -> DocumentsResult:
        """Add what a check in full will say of a document once it is written."""
        target = self._target
        if result.gaps.notes or document.name in self._with_changed_ids:
            again = upgrade_document(new, document.codec, document.domain, target, deep=True)
            census = again.census
            gaps = ContentGaps() if census.problem else self._gaps(document, new, again)
        else:
            census = take_census(new, document.codec, document.domain, target)
            gaps = result.gaps
        return replace(
            result, rows_once_written=census_rows(document, census, target), gaps_once_written=gaps
        )

    def _gaps(self, document: Document, data: bytes, upgraded: DocumentUpgrade) -> ContentGaps:
        """What is missing from a document that the game opens. Only a check in full looks."""
        if not self._setup.deep:
            return ContentGaps()
        gaps = gaps_in_document(self._store, document, upgraded.findings)
        if self._layout.kind is not Kind.COLLECTION:
            return gaps
        if document.domain == _MANIFEST:
            return gaps.joined(entries_named_otherwise(self._store, document))
        inside = entry_id(data, document.codec, document.domain, self._target)
        if inside in (None, guid_in_name(document)):
            return gaps
        return gaps.joined(misnamed(MisnamedEntry(readable(document.name), str(inside))))

    def _lost_name(self, document: Document, old: bytes, new: bytes) -> PackageError | None:
        """The problem of a library file whose id was its name, and would no longer be."""
        if document.domain not in LIBRARY.values():
            return None
        before, after = (entry_id(data, document.codec, document.domain, self._target) for data in (old, new))
        if before != guid_in_name(document) or after in (None, before):
            return None
        detail = f"after the migration, its id is {after}, and the game skips a file that has another name"
        return FailedError(Reason.STEP_FAILED, detail)

    def _read(self, document: Document) -> bytes:
        try:
            data = read_document(self._store, document)
        except PackageError as error:
            self._keep(document, error.problem)
            raise
        self._keep(document, data)
        return data

    def _keep(self, document: Document, content: bytes | Problem) -> None:
        if self._findings.keeps_contents:
            self._findings.contents[document] = content

    def _unread(self, document: Document, problem: PackageError) -> DocumentsResult:
        row = problem_row(document, None, problem, self._target)
        return self._with_problem((row,), problem.in_document(document.name))

    def _with_problem(self, rows: tuple[DomainRow, ...], problem: PackageError) -> DocumentsResult:
        self._findings.note(problem)
        return DocumentsResult(rows, problem=problem)


def _joined(first: DocumentsResult, second: DocumentsResult) -> DocumentsResult:
    problem = problem_to_report(first.problem, second.problem) if second.problem else first.problem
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
        merged(first.rows_once_written + second.rows_once_written),
        first.gaps.joined(second.gaps),
        first.gaps_once_written.joined(second.gaps_once_written),
    )


def _marked(rows: tuple[DomainRow, ...], outcome: Outcome) -> tuple[DomainRow, ...]:
    return tuple(replace(row, domain_outcome=outcome) for row in rows)
