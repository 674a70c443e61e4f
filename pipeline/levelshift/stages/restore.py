"""Restore: which of one package's originals to put back. Its result is a plan.

Hashes say which documents are as a run left them. A package goes back as a whole or not at all, so it is
left if an upload would keep it too new for the release before.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress

from msgspec import Struct
from msgspec.structs import replace

from levelshift.catalogue.baseline import PackageBaseline, true_cause
from levelshift.catalogue.layout import Document
from levelshift.catalogue.listing import list_folder
from levelshift.catalogue.opening import (
    EVERY_DOCUMENT,
    OpenFailure,
    OpenPackage,
    open_bare_document,
    open_file,
    open_folder,
    open_recorded,
    read_document,
)
from levelshift.catalogue.store import PACKAGE_LIMITS, Store
from levelshift.engine import read_metadata, take_census
from levelshift.problems import ChangedError, FailedError, PackageError, Reason
from levelshift.reasons import left_alone
from levelshift.results import Container, DomainRow, Note, Outcome, Result, blank_result
from levelshift.stages.plan import Edit, Leave, Plan, Rewrite
from levelshift.stages.run_setup import RunSetup
from levelshift.state import journal
from levelshift.state.journal import Entry, Position
from levelshift.state.recovery import Effect, effect_on

_ANY_DOCUMENT = PACKAGE_LIMITS.entry_bytes
_MOVE_IT_BACK = "after the upgrade; if it was moved, move it back and run the rollback again"


class RollbackTask(Struct, frozen=True, gc=False):
    """A package to roll back, as the journal has it."""

    path: str
    positions: tuple[Position, ...]
    """Of its entries in the runs to undo, newest first."""
    generation: int
    """The newest that it may have once it is restored."""
    later: tuple[tuple[str, str], ...] = ()
    """The hashes that later runs, which stay, gave its documents; each with that run's id."""
    was_restored: bool = False
    """Whether an earlier rollback has undone all of those entries already."""
    was_left: bool = False
    """Whether an earlier slip has reported it, so that an upload is a problem only while it is too new."""

    @property
    def result(self) -> Result:
        """Its result while it is not restored."""
        return _undoing([journal.read_entry(position) for position in self.positions])


def restore(setup: RunSetup, package: RollbackTask) -> Plan:
    """Plan one package's rollback."""
    result = replace(blank_result(package.path), partition=None)
    store = None
    with ExitStack() as unless_rewritten:
        try:
            entries = [journal.read_entry(position) for position in package.positions]
            result = _undoing(entries)
            names = {document.name for entry in entries for document in entry.documents}
            store = _open(setup, entries[0], names)
            unless_rewritten.callback(store.close)
            found = {name: store.read(name, _ANY_DOCUMENT) for name in store.names if name in names}
            plan = _plan(setup, package, entries, store, found)
        except Exception as error:
            plan = Leave(package.path, left_alone(result, true_cause(error, store.seen if store else {})))
        if isinstance(plan, Rewrite):
            unless_rewritten.pop_all()
    return plan


def _open(setup: RunSetup, entry: Entry, names: set[str]) -> Store:
    try:
        return open_recorded(setup.root, entry.path, entry.container, names, in_memory=True)
    except (FileNotFoundError, NotADirectoryError):
        raise ChangedError(Reason.REMOVED, f"it was moved or removed {_MOVE_IT_BACK}") from None


def _plan(
    setup: RunSetup, package: RollbackTask, entries: Sequence[Entry], store: Store, found: Mapping[str, bytes]
) -> Plan:
    """Walk back through the entries, for as long as each left the package as the next one found it."""
    hashes = {name: journal.digest(content) for name, content in found.items()}
    later = dict(package.later)
    for name, sha256 in hashes.items():
        # Migrating is repeatable, so these bytes pass the hash test, though they are a later run's work.
        if package.was_restored and sha256 in later:
            raise _changed(name, sha256, later)
    edits: dict[str, Edit] = {}
    undone: list[Entry] = []
    notes: tuple[Note, ...] = ()
    for index, entry in enumerate(entries):
        if changed := _changed_document(entries[index:], hashes):
            if index == 0 and not package.was_left:
                raise _changed(changed, hashes.get(changed), later)
            _check_upload_replaced_all(changed, entries[index:], hashes)
            notes = (Note.UPLOAD_KEPT,)
            entries = entries[: max(index, 1)]
            break
        originals = _applied_originals(entry, package.positions[index], hashes)
        for document, original in originals:
            hashes[document.name] = document.old_sha256
            edits[document.name] = Edit(document.name, found[document.name], original, document.mtime_ns)
        if originals:
            undone.append(entry)
    _check_is_old_enough(setup, package, entries[0], edits)
    if not edits:
        return Leave(package.path, _already_restored(entries[-1].result, notes))
    store.check()
    # The metadata first, so that a claim never vouches for a level that has gone back.
    ordered = sorted(
        edits.values(), key=lambda edit: os.path.basename(edit.name).lower().startswith("level.")
    )
    result = _undoing(undone)
    result = replace(result, notes=(*result.notes, *notes))
    baseline = PackageBaseline.of(store)
    return Rewrite(package.path, result, store, baseline, tuple(ordered), undone[-1].result.claim)


def _changed_document(entries: Sequence[Entry], hashes: Mapping[str, str]) -> str | None:
    """The name of a document of the first entry that someone else has changed."""
    every_document = [document for entry in entries for document in entry.documents]
    # A rollback that was cut short may have taken a document back further than this entry already.
    restored = {
        document.name
        for document in every_document
        if effect_on(document, hashes.get(document.name)) is Effect.NOT_APPLIED
    }
    for document in entries[0].documents:
        if effect_on(document, hashes.get(document.name)) is Effect.CHANGED and document.name not in restored:
            return document.name
    return None


def _check_upload_replaced_all(uploaded: str, entries: Sequence[Entry], hashes: Mapping[str, str]) -> None:
    """Raise if an upload has left anything that these entries wrote.

    They came before the upload, so that would stay upgraded.
    """
    for entry in entries:
        for document in entry.documents:
            if effect_on(document, hashes.get(document.name)) is Effect.APPLIED:
                raise ChangedError(
                    Reason.MODIFIED,
                    f"{uploaded} changed after the upgrade of {document.name}; both stand as they are",
                )


def _check_is_old_enough(
    setup: RunSetup, package: RollbackTask, entry: Entry, edits: Mapping[str, Edit]
) -> None:
    """Raise if the package would still be too new for the release before.

    An upload's documents may be, and the journal does not have them all.
    """
    later = dict(package.later)
    for document, content in _documents_afterwards(setup, entry, edits):
        generation = _generation_needed(setup, document, content)
        if generation <= package.generation:
            continue
        sha256 = journal.digest(content)
        if sha256 in later:
            raise _changed(document.name, sha256, later)
        raise ChangedError(
            Reason.MODIFIED,
            f"{document.name} was uploaded for generation {generation}, "
            f"so no rollback takes the package back to generation {package.generation}",
        )


def _documents_afterwards(
    setup: RunSetup, entry: Entry, edits: Mapping[str, Edit]
) -> Iterator[tuple[Document, bytes]]:
    """The package's documents as the edits would leave them.

    What is damaged or locked is so for every release, and is left out.
    """
    opened = _open_whole(os.path.normpath(f"{setup.root}/{entry.path}"), entry)
    if isinstance(opened, OpenFailure) and isinstance(opened.problem, OSError):
        raise opened.problem
    if not isinstance(opened, OpenPackage):
        return
    with closing(opened.store):
        for document in opened.layout.every_document:
            if document.name in edits:
                yield document, edits[document.name].new
            else:
                with suppress(PackageError):
                    yield document, read_document(opened.store, document)


def _open_whole(path: str, entry: Entry) -> OpenPackage | OpenFailure | None:
    if entry.container is Container.FOLDER:
        return open_folder(path, list_folder(path), with_library=True)
    if entry.container is Container.FILE:
        return open_bare_document(path, entry.result.domains[0].domain)
    return open_file(path, EVERY_DOCUMENT, player_data=True)


def _generation_needed(setup: RunSetup, document: Document, content: bytes) -> int:
    """The newest among a document's envelopes and its claim."""
    if document.domain == "LevelMeta":
        metadata = read_metadata(content, document.codec, setup.target)
        return max(metadata.generation or 0, metadata.card.claim if metadata.card else 0)
    census = take_census(content, document.codec, document.domain, setup.target)
    return max((sighting.generation or 0 for sighting in census.counts), default=0)


def _applied_originals(
    entry: Entry, position: Position, hashes: Mapping[str, str]
) -> list[tuple[journal.Original, bytes]]:
    """The documents that are as this entry left them, with their originals, the last written first."""
    applied = []
    for document, original in zip(entry.documents, journal.read_originals(position), strict=True):
        if effect_on(document, hashes[document.name]) is Effect.APPLIED:
            if journal.digest(original) != document.old_sha256:
                raise FailedError(Reason.VERIFY_FAILED, f"the journal's {document.name} fails its hash")
            applied.append((document, original))
    return applied[::-1]


def _changed(name: str, sha256: str | None, later: Mapping[str, str]) -> ChangedError:
    if sha256 is None:
        return ChangedError(Reason.REMOVED, f"{name} was moved or removed {_MOVE_IT_BACK}")
    if sha256 in later:
        return ChangedError(
            Reason.LATER_RUN, f"run {later[sha256]} upgraded {name} again; roll that back first"
        )
    return ChangedError(Reason.MODIFIED, f"{name} changed after the upgrade; that version stands")


def _undoing(entries: Sequence[Entry]) -> Result:
    """The pending result of undoing these entries, newest first."""
    rows: list[DomainRow] = []
    for entry in entries:
        rows = _further_back(rows, _migrated_rows(entry.result))
    # The envelopes that no upgrade touched. Those that only a later one did have their rows already.
    later = {(row.domain, row.from_generation) for e in entries[:-1] for row in _migrated_rows(e.result)}
    rows += (
        row for row in _untouched_rows(entries[-1].result) if (row.domain, row.from_generation) not in later
    )
    newest = entries[0].result
    return replace(
        newest.with_claim(newest.claim_after),
        outcome=Outcome.PENDING,
        partition=None,
        notes=_lasting_notes(newest),
        seconds=0.0,
        domains=tuple(rows),
        losses=(),
        files=(),
        stamps=None,
        package_size=None,
    )


def _further_back(rows: Sequence[DomainRow], migrated: Sequence[DomainRow]) -> list[DomainRow]:
    """Add an earlier upgrade's rows, reversed. 3 to 2 and then 2 to 1 make one row, 3 to 1."""
    further = list(rows)
    for row in migrated:
        continued = [
            index
            for index, newer in enumerate(rows)
            if (newer.domain, newer.to_generation) == (row.domain, row.to_generation)
        ]
        for index in continued:
            further[index] = replace(rows[index], to_generation=row.from_generation)
        if not continued:
            back = replace(row, from_generation=row.to_generation, to_generation=row.from_generation)
            further.append(replace(back, domain_outcome=Outcome.PENDING))
    return further


def _already_restored(upgrade: Result, notes: Sequence[Note]) -> Result:
    rows = (
        replace(row, to_generation=row.from_generation, domain_outcome=Outcome.CURRENT)
        for row in _migrated_rows(upgrade)
    )
    return replace(
        upgrade.unwritten(Outcome.CURRENT),
        partition=None,
        notes=(*_lasting_notes(upgrade), Note.ALREADY_RESTORED, *notes),
        seconds=0.0,
        domains=(*rows, *_untouched_rows(upgrade)),
        losses=(),
        files=(),
        stamps=None,
        package_size=None,
    )


def _lasting_notes(upgrade: Result) -> tuple[Note, ...]:
    """The notes that still hold after a rollback, since it puts each document back under the same name."""
    return tuple(note for note in upgrade.notes if note in (Note.WRAPPED, Note.LETTER_CASE))


def _migrated_rows(upgrade: Result) -> list[DomainRow]:
    return [row for row in upgrade.domains if row.domain_outcome is Outcome.MIGRATED]


def _untouched_rows(upgrade: Result) -> list[DomainRow]:
    untouched = (row for row in upgrade.domains if row.domain_outcome is not Outcome.MIGRATED)
    return [replace(row, to_generation=row.from_generation) for row in untouched]
