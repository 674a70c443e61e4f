"""What past runs changed and lost in one package, as far as its catalogue's journal still has them."""

import posixpath
from collections.abc import Mapping, Sequence
from contextlib import suppress
from enum import StrEnum

from msgspec import Struct

from levelshift.catalogue.layout import (
    LIBRARY,
    PROFILE_MANIFEST,
    ROOT_DOMAINS,
    Document,
    document_named,
    player_domain,
)
from levelshift.catalogue.roots import STATE, catalogue_around
from levelshift.engine import Registry, Target, upgrade_document
from levelshift.errors import RunError, UsageError
from levelshift.problems import PackageError
from levelshift.results import DomainRow, Kind, Loss, Outcome, readable
from levelshift.single.comparison import DocumentDifferences, shortened_differences
from levelshift.single.originals import Kept, kept_in_run, read_original
from levelshift.single.reading import UNKNOWN, stem_of
from levelshift.state.hashes import Effect, effect_on
from levelshift.state.journal import digest
from levelshift.state.runs import RunFolder, upgrade_folders
from levelshift.state.undo import UndoableRun, describe_run


class Standing(StrEnum):
    """What has become of a run's change to a package."""

    STANDS = "stands"
    """Also if later runs built on it."""
    ROLLED_BACK = "rolled_back"
    NOT_APPLIED = "not_applied"
    """The originals are in place, though no rollback put them there."""
    CHANGED_SINCE = "changed_since"


class PastChange(Struct, frozen=True):
    """What one run did to the package."""

    run_id: str
    target: str | None
    standing: Standing
    domains: list[DomainRow]
    """The envelopes that it moved."""
    differences: list[DocumentDifferences]
    uncompared: list[str]
    """The documents whose new content cannot be read or made again without the run's own steps."""
    losses: list[Loss]


class Past(Struct):
    """The runs that journalled a change to the package, oldest first."""

    runs: list[UndoableRun] = []
    changes: list[PastChange] = []
    problem: str | None = None
    """Why there may be more."""


def past_of(place: str, current: Mapping[str, bytes], registry: Registry) -> Past:
    """`current` has the package's documents as they are now, by name."""
    past = Past()
    root = catalogue_around(place)
    if root is None:
        return past
    hashes = {name: digest(data) for name, data in current.items()}
    # The journal has only a hash of what a run wrote. The bytes are in the package, or a later original.
    contents = {hashes[name]: data for name, data in current.items()}
    try:
        for folder in reversed(upgrade_folders(root)):
            kept, damage = kept_in_run(folder, place)
            if damage:
                past.problem = readable(f"the journal is damaged: {damage[0]}")
            if not kept:
                continue
            contents |= {each.original.old_sha256: read_original(each) for each in kept}
            run = describe_run(folder)
            standing = _standing(folder, kept, hashes)
            if standing is Standing.STANDS:
                hashes |= {each.original.name: each.original.old_sha256 for each in kept}
            past.runs.insert(0, run)
            past.changes.insert(0, _change(folder, run, standing, kept, contents, registry))
    except PermissionError:
        past.problem = f"this user may not read the catalogue's {STATE}/"
    except RunError as error:
        past.problem = readable(str(error))
    return past


def _standing(folder: RunFolder, kept: Sequence[Kept], hashes: Mapping[str, str]) -> Standing:
    was_restored = folder.was_restored()
    if was_restored(kept[0].entry.result.path):
        return Standing.ROLLED_BACK
    effects = {effect_on(each.original, hashes.get(each.original.name)) for each in kept}
    if effects == {Effect.APPLIED}:
        return Standing.STANDS
    if effects == {Effect.NOT_APPLIED}:
        return Standing.NOT_APPLIED
    return Standing.CHANGED_SINCE


def _change(
    folder: RunFolder,
    run: UndoableRun,
    standing: Standing,
    kept: Sequence[Kept],
    contents: Mapping[str, bytes],
    registry: Registry,
) -> PastChange:
    compared = []
    uncompared = []
    for each in reversed(kept):  # the metadata is written last, and shown first
        document = _document(each)
        old = contents[each.original.old_sha256]
        new = contents.get(each.original.new_sha256) or _written_again(folder, each, document, old, registry)
        found = None
        if new is not None:
            with suppress(PackageError):  # such as a generation that only its --migrations know
                found = shortened_differences(document, old, new, registry)
        if found:
            compared.append(found)
        else:
            uncompared.append(readable(document.name))
    rows = [row for each in kept for row in each.entry.result.domains]
    moved = [row for row in dict.fromkeys(rows) if row.domain_outcome is Outcome.MIGRATED]
    losses = [
        loss
        for each in reversed(kept)
        for loss in each.entry.result.losses
        if loss.document == readable(each.original.name)
    ]
    return PastChange(run.run_id, run.target, standing, moved, compared, uncompared, losses)


def _written_again(
    folder: RunFolder, kept: Kept, document: Document, old: bytes, registry: Registry
) -> bytes | None:
    """The same steps on the same original. Only the journal's hash shows that they gave the same bytes."""
    try:
        target = Target(registry, folder.info().target_gv)
    except UsageError:
        return None
    amend = None
    if document.domain == "LevelMeta":
        claim = kept.entry.result.claim_after
        amend = {"min_generation": target.required if claim is None else claim}
    elif document.domain == "ProfileManifest":
        amend = {"model_generation": target.release.mg}
    new = upgrade_document(old, document.codec, document.domain, target, amend=amend).data
    if new is None or digest(new) != kept.original.new_sha256:
        return None
    return new


def _document(kept: Kept) -> Document:
    """The journal names no domain, and the package may no longer have the document."""
    name = kept.original.name
    result = kept.entry.result
    folder, base = posixpath.split(name.lower())
    if result.kind is Kind.DOCUMENT:
        return document_named(name, result.domains[0].domain)
    if name == PROFILE_MANIFEST:
        return document_named(name, "ProfileManifest")
    domain = player_domain(name) or ROOT_DOMAINS.get(stem_of(base)) or LIBRARY.get(posixpath.basename(folder))
    return document_named(name, domain or UNKNOWN)
