"""What a package that the game opens may still lack: media, parts of a level, or entries of a collection."""

import os
import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from uuid import UUID

from msgspec import Struct

from levelshift.catalogue.layout import LIBRARY, Document, is_library_entry
from levelshift.catalogue.store import Store
from levelshift.engine import DeepFindings, Flaw, FlawKind, MediaResource
from levelshift.results import Container, Note
from levelshift.spelling import readable

_MOST_NAMED = 5
_MOST_FLAWS = 30

# The other kinds of flaw are none of a level's faults.
NOTE_OF_FLAW = {
    FlawKind.MISSING_SECTION: Note.MISSING_SECTION,
    FlawKind.MISSING_PREFAB: Note.MISSING_PREFAB,
    FlawKind.MISSING_COPY: Note.INCOMPLETE_PLACEMENT,
    FlawKind.MISSING_PARENT: Note.MISSING_PARENT,
    FlawKind.PARENT_CYCLE: Note.PARENT_CYCLE,
    FlawKind.PREFAB_CYCLE: Note.PREFAB_CYCLE,
    FlawKind.DUPLICATE_ID: Note.DUPLICATE_ID,
    FlawKind.DUPLICATE_KEY: Note.DUPLICATE_ID,
    FlawKind.STALE_COUNTER: Note.STALE_ID_COUNTER,
}
_ANY_ENTRY = re.compile(rf"(?:{'|'.join(LIBRARY)})/[^/.][^/]*\.(?:json|blob)", re.IGNORECASE)
_WIDTHS = (8, 4, 4, *[2] * 8)
"""The digits in each part of a guid that is spelt as `{0x…,0x…,0x…,{0x…,…}}`."""


class MisnamedEntry(Struct, frozen=True):
    """A file of a collection that the game skips, because its name is not the id inside it."""

    name: str
    id: str | None = None
    """None if the name is no guid at all, so that the file was not read."""


class ContentGaps(Struct, frozen=True):
    """What a check in full found to be missing or wrong. It has every note, and the first few examples."""

    notes: frozenset[Note] = frozenset()
    media: tuple[MediaResource, ...] = ()
    flaws: tuple[tuple[str, Flaw], ...] = ()
    """Each with the name of its document."""
    entries: tuple[MisnamedEntry, ...] = ()

    def joined(self, other: "ContentGaps") -> "ContentGaps":
        """The gaps of both."""
        if not other.notes:
            return self
        return ContentGaps(
            self.notes | other.notes,
            (self.media + other.media)[:_MOST_NAMED],
            (self.flaws + other.flaws)[:_MOST_FLAWS],
            (self.entries + other.entries)[:_MOST_NAMED],
        )

    @property
    def ordered_notes(self) -> tuple[Note, ...]:
        """The notes in one order, whichever document gave them."""
        return tuple(note for note in Note if note in self.notes) if self.notes else ()


def gaps_in_document(store: Store, document: Document, findings: DeepFindings) -> ContentGaps:
    """Look for a document's media, and keep those of its flaws that are worth a note."""
    missing = (
        resource
        for resource in findings.media
        if not any(_has_file(store, document, path) for path in resource.paths)
    )
    media = tuple(islice(missing, _MOST_NAMED))
    flaws = [flaw for flaw in findings.flaws if _is_noted(flaw)]
    notes = {NOTE_OF_FLAW[flaw.kind] for flaw in flaws}
    if media:
        notes.add(Note.MISSING_MEDIA)
    return ContentGaps(frozenset(notes), media, tuple((readable(document.name), flaw) for flaw in flaws))


def _is_noted(flaw: Flaw) -> bool:
    # The game's own check of a level looks at no other counter than that of the objects.
    if flaw.kind is FlawKind.STALE_COUNTER:
        return flaw.noun == "object"
    return flaw.kind in NOTE_OF_FLAW


def misnamed(*entries: MisnamedEntry) -> ContentGaps:
    """The gaps that these entries leave in their collection."""
    if not entries:
        return ContentGaps()
    return ContentGaps(frozenset([Note.MISNAMED_ENTRY]), entries=entries[:_MOST_NAMED])


def entries_named_otherwise(store: Store, manifest: Document) -> ContentGaps:
    """The files among a collection's entries whose names are no guids."""
    names = sorted(
        name
        for name in _names_beside(store, manifest)
        if _ANY_ENTRY.fullmatch(name) and not is_library_entry(name)
    )
    return misnamed(*(MisnamedEntry(readable(name)) for name in names[:_MOST_NAMED]))


def _names_beside(store: Store, manifest: Document) -> Iterator[str]:
    """The names in a collection, from its manifest's folder on. Of a folder, only those among its entries."""
    if store.container is not Container.FOLDER:
        prefix = manifest.name[: manifest.name.rfind("/") + 1]
        yield from (name.removeprefix(prefix) for name in store.names if name.startswith(prefix))
        return
    for folder in LIBRARY:
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(f"{store.path}/{folder}") as entries:
            yield from (f"{folder}/{entry.name}" for entry in entries if not entry.is_dir())


def guid_in_name(entry: Document) -> str:
    """The guid that a library file's name spells, in any of the ways that the game reads."""
    stem = posixpath.splitext(posixpath.basename(entry.name))[0].lower()
    if parts := re.findall(r"0x([0-9a-f]+)", stem):
        stem = "".join(part.zfill(width) for part, width in zip(parts, _WIDTHS, strict=True))
    return str(UUID(re.sub(r"[^0-9a-f]", "", stem)))


def _has_file(store: Store, document: Document, name: str) -> bool:
    """Whether the package has a file that a document names.

    A link to a file counts as that file. A name that leads out of the package is not looked for.
    """
    relative = posixpath.normpath(name)
    if relative.startswith(("/", "../")) or "\0" in relative:
        return False
    inside = posixpath.join(posixpath.dirname(document.name), relative)
    if store.container is Container.FOLDER:
        return os.path.isfile(f"{store.path}/{inside}")
    return inside in store.names
