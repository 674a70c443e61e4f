"""`cat`: one document, from its package or from the journal, as JSON."""

from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial

import msgspec
from msgspec import Struct

from levelshift.catalogue.layout import METADATA_LIMIT, Document, document_named
from levelshift.catalogue.roots import STATE, catalogue_around
from levelshift.catalogue.store import encrypted
from levelshift.encoding import BLOB, JSON
from levelshift.encoding.json.text import check_size
from levelshift.engine import guess_domain, load_registry, to_json, with_controls_escaped
from levelshift.errors import RunError, UsageError
from levelshift.results import Kind
from levelshift.run.options import Options
from levelshift.single.confinement import call_in_worker
from levelshift.single.history import KeptOriginal, originals_in_run, read_original
from levelshift.single.opening import (
    UNNAMED_DOMAIN,
    existing_place,
    open_named,
    possible_places,
    stem_of,
    stopping_on_problem,
)
from levelshift.state.runs import upgrade_folders

_LARGEST_INDENTED = 16 << 20
"""Larger JSON is not indented. That makes it several times as large, and nobody reads it by eye."""
_MOST_NAMES = 30
_DEFAULT_DOCUMENTS = {Kind.LEVEL: "metadata", Kind.COLLECTION: "collection", Kind.PROFILE: "profile"}


class DocumentContent(Struct, frozen=True):
    """A document and its exact bytes."""

    document: Document
    data: bytes


def cat_document(
    path: str, wanted: str | None, catalogue: str | None, options: Options, *, before: str | None, raw: bool
) -> bytes:
    """Read a document as it is now, or as it was `before` a run."""
    if before is None:
        read = partial(_read_current, path, existing_place(path, catalogue), wanted)
    else:
        read = partial(_read_before_run, path, possible_places(path, catalogue), wanted, before)
    return call_in_worker(partial(_output, read, raw, options.migrations), options, f"cannot read {path}")


def _output(read: Callable[[], DocumentContent], raw: bool, migrations: str | None) -> bytes:
    content = read()
    return content.data if raw else _as_json(content, migrations)


def _read_current(path: str, place: str, wanted: str | None) -> DocumentContent:
    """Read the document of that name, or else the one that decides the package's partition."""
    opened = open_named(place)
    with closing(opened.store):
        documents = {document.name: document for document in opened.layout.every_document}
        names = list(documents)
        name = names[0]
        if wanted is not None:
            name = _choose(wanted, names, f"{path} has no document '{wanted}'; it has")
        return DocumentContent(documents[name], opened.store.read(name, documents[name].limit))


def _read_before_run(path: str, places: Sequence[str], wanted: str | None, run_id: str) -> DocumentContent:
    """Read what a run replaced. The package itself is not opened, so it may have changed or gone."""
    try:
        kept = {each.original.name: each for each in _find_originals(path, places, run_id)}
    except PermissionError:
        raise RunError(f"this user may not read the journal in the catalogue's {STATE}/") from None
    names = list(kept)
    first = kept[names[0]]
    if wanted is None and not first.is_named:
        wanted = _DEFAULT_DOCUMENTS.get(first.entry.result.kind)
    name = names[0]
    if wanted is not None:
        name = _choose(wanted, names, f"run {run_id} replaced no '{wanted}' in {path}; it replaced")
    return DocumentContent(document_named(name, UNNAMED_DOMAIN), read_original(kept[name]))


def _as_json(content: DocumentContent, migrations: str | None) -> bytes:
    """Convert a document to strict JSON, in which no character can drive a terminal."""
    document = content.document
    data = content.data
    registry = load_registry(migrations)
    with stopping_on_problem(f"cannot show {document.name}", "; --raw prints its bytes"):
        if document.encrypted:
            raise encrypted()
        domain = document.domain
        if document.codec is JSON and domain != UNNAMED_DOMAIN and document.limit == METADATA_LIMIT:
            check_size(data)
        if document.codec is BLOB and domain == UNNAMED_DOMAIN:
            # If its domain cannot be guessed, any will do: opening the blob then raises the reason.
            domain = guess_domain(data, BLOB, registry) or "Level"
        text = to_json(data, document.codec, domain, registry)
        indent = 2 if len(text) <= _LARGEST_INDENTED else -1
        return with_controls_escaped(msgspec.json.format(text, indent=indent))


def _find_originals(path: str, places: Sequence[str], run_id: str) -> list[KeptOriginal]:
    """Find a package's originals in one run, or raise the likeliest reason why there are none."""
    mistake = f"{path} is in no catalogue that a run has upgraded; give its path there, or --config"
    damage: list[str] = []
    for place in places:
        root = catalogue_around(place)
        if root is None:
            continue
        mistake = f"{root} has no undo data of a run {run_id}; 'levelshift history' lists the runs"
        for folder in upgrade_folders(root):
            if folder.run_id == run_id:
                kept, damage = originals_in_run(folder, place)
                if kept:
                    return kept
                mistake = f"run {run_id} did not change {path}; 'levelshift inspect' lists the runs that did"
    if damage:
        raise RunError(f"the journal of run {run_id} is damaged, and the rest lacks {path}: {damage[0]}")
    raise UsageError(mistake)


def _choose(wanted: str, names: Sequence[str], missing: str) -> str:
    """Pick the one name that `wanted` means. `missing` starts the message if there is none."""
    matching = _names_matching(wanted, names)
    if not matching:
        raise UsageError(f"{missing} {_listed(names)}")
    if len(matching) > 1:
        raise UsageError(f"'{wanted}' can mean several documents; give one of {_listed(matching)}")
    return matching[0]


def _names_matching(wanted: str, names: Sequence[str]) -> list[str]:
    """The documents that a user may mean. The endings and the leading folders can be left out."""
    if wanted in names:
        return [wanted]
    stem = stem_of(wanted)
    whole = [name for name in names if stem_of(name) == stem]
    return whole or [name for name in names if stem_of(name).endswith(f"/{stem}")]


def _listed(names: Sequence[str]) -> str:
    """As many names as a message holds."""
    text = ", ".join(names[:_MOST_NAMES])
    if len(names) > _MOST_NAMES:
        return f"{text} and {len(names) - _MOST_NAMES:,} more, which 'levelshift inspect' lists"
    return text
