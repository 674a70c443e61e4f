"""What past runs did to one package, and its originals, as its catalogue's journal has them."""

import os
from collections.abc import Mapping, Sequence
from enum import StrEnum

from msgspec import Struct

from levelshift.catalogue.roots import STATE, catalogue_around
from levelshift.errors import RunError
from levelshift.results import Container, DomainRow, Loss, Outcome
from levelshift.spelling import readable
from levelshift.state.journal import Damage, Entry, Original, Position, digest, read_originals
from levelshift.state.recovery import Effect, effect_on
from levelshift.state.runs import RunFolder, UndoableRun, describe_run, upgrade_folders


class KeptOriginal(Struct, frozen=True):
    """A document as it was before a run, and where the journal keeps its bytes."""

    original: Original
    entry: Entry
    position: Position
    is_named: bool
    """Whether it was asked for by the path of its own file, and not by its package's."""


class ChangeStanding(StrEnum):
    """What has become of a run's change to a package."""

    STANDS = "stands"
    """The package is as the run left it, or later runs have upgraded it further."""
    ROLLED_BACK = "rolled_back"
    NOT_APPLIED = "not_applied"
    """The originals are in place, though no rollback put them there."""
    CHANGED_SINCE = "changed_since"


class PastChange(Struct, frozen=True):
    """What one run did to the package."""

    run_id: str
    target: str | None
    standing: ChangeStanding
    domains: list[DomainRow]
    """The envelopes that it moved."""
    documents: list[str]
    """The documents that it replaced. `cat --before` prints their originals."""
    losses: list[Loss]


class PackageHistory(Struct):
    """The runs that journalled a change to the package, oldest first."""

    runs: list[UndoableRun] = []
    changes: list[PastChange] = []
    problem: str | None = None
    """Why there may be more."""


def history_of(place: str, current: Mapping[str, bytes]) -> PackageHistory:
    """Look a package up in its catalogue's journal. `current` has its documents as they are now, by name."""
    past = PackageHistory()
    root = catalogue_around(place)
    if root is None:
        return past
    hashes = {name: digest(data) for name, data in current.items()}
    try:
        for folder in reversed(upgrade_folders(root)):
            kept, damage = originals_in_run(folder, place)
            if damage:
                past.problem = readable(f"the journal is damaged: {damage[0]}")
            if not kept:
                continue
            for each in kept:
                read_original(each)  # raises if it is damaged, so that we do not say that it is kept
            run = describe_run(folder)
            standing = _standing(folder, kept, hashes)
            if standing is ChangeStanding.STANDS:
                # The loop goes on to earlier runs, which are judged by the package as this one found it.
                hashes |= {each.original.name: each.original.old_sha256 for each in kept}
            past.runs.insert(0, run)
            past.changes.insert(0, _past_change(run, standing, kept))
    except PermissionError:
        past.problem = f"this user may not read the catalogue's {STATE}/"
    except RunError as error:
        past.problem = readable(str(error))
    return past


def _standing(folder: RunFolder, kept: Sequence[KeptOriginal], hashes: Mapping[str, str]) -> ChangeStanding:
    was_restored = folder.was_restored()
    if was_restored(kept[0].entry.result.path):
        return ChangeStanding.ROLLED_BACK
    effects = {effect_on(each.original, hashes.get(each.original.name)) for each in kept}
    if effects == {Effect.APPLIED}:
        return ChangeStanding.STANDS
    if effects == {Effect.NOT_APPLIED}:
        return ChangeStanding.NOT_APPLIED
    return ChangeStanding.CHANGED_SINCE


def _past_change(run: UndoableRun, standing: ChangeStanding, kept: Sequence[KeptOriginal]) -> PastChange:
    rows = [row for each in kept for row in each.entry.result.domains]
    moved = [row for row in dict.fromkeys(rows) if row.domain_outcome is Outcome.MIGRATED]
    documents = []
    losses: list[Loss] = []
    for each in reversed(kept):  # the metadata is written last, and shown first
        name = readable(each.original.name)
        documents.append(name)
        losses += (loss for loss in each.entry.result.losses if loss.document == name)
    return PastChange(run.run_id, run.target, standing, moved, documents, losses)


def originals_in_run(folder: RunFolder, place: str) -> tuple[list[KeptOriginal], list[str]]:
    """Find the originals of the package or file at a real path, and the damage that may hide others."""
    relative = os.path.relpath(place, folder.root)
    kept = {}
    damage = []
    for item in folder.read():
        if isinstance(item, Damage):
            damage.append(item.message)
            continue
        for original in item.entry.documents:
            is_named = _file_of(item.entry, original) == relative
            if is_named or item.entry.path == relative:
                # A batch that was retried has a second entry, which is the one that counts.
                kept[original.name] = KeptOriginal(original, item.entry, item.position, is_named)
    return list(kept.values()), damage


def read_original(kept: KeptOriginal) -> bytes:
    """Read an original's exact bytes, and check them against their hash."""
    data = read_originals(kept.position)[kept.entry.documents.index(kept.original)]
    if digest(data) != kept.original.old_sha256:
        raise RunError(f"the journal's {kept.original.name} fails its hash")
    return data


def _file_of(entry: Entry, original: Original) -> str | None:
    if entry.container is Container.FOLDER:
        return os.path.normpath(f"{entry.path}/{original.name}")
    return None
