"""`cat`: one document, from its package or from the journal, as JSON."""

from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from typing import NamedTuple

import msgspec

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
from levelshift.single.originals import Kept, kept_in_run, read_original
from levelshift.single.paths import existing, places_of
from levelshift.single.reading import UNKNOWN, listed, names_matching, open_named, stopping_on_problem
from levelshift.state.runs import upgrade_folders

_LARGEST_INDENTED = 16 << 20
"""Indenting makes a level several times as large, and nobody reads one of this size by eye."""
_DEFAULTS = {Kind.LEVEL: "metadata", Kind.COLLECTION: "collection", Kind.PROFILE: "profile"}


class Stored(NamedTuple):
    """A document and its exact bytes."""

    document: Document
    data: bytes


def cat_document(
    path: str, wanted: str | None, catalogue: str | None, options: Options, *, before: str | None, raw: bool
) -> bytes:
    """The document as it is now, or as it was `before` a run."""
    if before is None:
        read = partial(_current, path, existing(path, catalogue), wanted)
    else:
        read = partial(_original, path, places_of(path, catalogue), wanted, before)
    return call_in_worker(partial(_shown, read, raw, options.migrations), options, f"cannot read {path}")


def _shown(read: Callable[[], Stored], raw: bool, migrations: str | None) -> bytes:
    stored = read()
    return stored.data if raw else _as_json(stored, migrations)


def _current(path: str, place: str, wanted: str | None) -> Stored:
    """The document of that name, or else the one that decides the package's partition."""
    opened = open_named(place)
    with closing(opened.store):
        documents = {document.name: document for document in opened.layout.every_document}
        names = list(documents)
        name = names[0]
        if wanted is not None:
            name = _choose(wanted, names, f"{path} has no document '{wanted}'; it has")
        return Stored(documents[name], opened.store.read(name, documents[name].limit))


def _original(path: str, places: Sequence[str], wanted: str | None, run_id: str) -> Stored:
    """What a run replaced. The package itself is not opened, so it may have changed or gone."""
    try:
        kept = {each.original.name: each for each in _kept(path, places, run_id)}
    except PermissionError:
        raise RunError(f"this user may not read the journal in the catalogue's {STATE}/") from None
    names = list(kept)
    first = kept[names[0]]
    if wanted is None and not first.is_named:
        wanted = _DEFAULTS.get(first.entry.result.kind)
    name = names[0]
    if wanted is not None:
        name = _choose(wanted, names, f"run {run_id} replaced no '{wanted}' in {path}; it replaced")
    return Stored(document_named(name, UNKNOWN), read_original(kept[name]))


def _as_json(stored: Stored, migrations: str | None) -> bytes:
    """Strict JSON, in which no character can drive a terminal."""
    document, data = stored
    registry = load_registry(migrations)
    with stopping_on_problem(f"cannot show {document.name}", "; --raw prints its bytes"):
        if document.encrypted:
            raise encrypted()
        domain = document.domain
        if document.codec is JSON and domain != UNKNOWN and document.limit == METADATA_LIMIT:
            check_size(data)
        if document.codec is BLOB and domain == UNKNOWN:
            # If it names no domain that we know, opening it as any says why.
            domain = guess_domain(data, BLOB, registry) or "Level"
        text = to_json(data, document.codec, domain, registry)
        indent = 2 if len(text) <= _LARGEST_INDENTED else -1
        return with_controls_escaped(msgspec.json.format(text, indent=indent))


def _kept(path: str, places: Sequence[str], run_id: str) -> list[Kept]:
    mistake = f"{path} is in no catalogue that a run has upgraded; give its path there, or --config"
    damage: list[str] = []
    for place in places:
        root = catalogue_around(place)
        if root is None:
            continue
        mistake = f"{root} has no undo data of a run {run_id}; 'levelshift history' lists the runs"
        for folder in upgrade_folders(root):
            if folder.run_id == run_id:
                kept, damage = kept_in_run(folder, place)
                if kept:
                    return kept
                mistake = f"run {run_id} did not change {path}; 'levelshift inspect' lists the runs that did"
    if damage:
        raise RunError(f"the journal of run {run_id} is damaged, and the rest lacks {path}: {damage[0]}")
    raise UsageError(mistake)


def _choose(wanted: str, names: Sequence[str], missing: str) -> str:
    matching = names_matching(wanted, names)
    if not matching:
        raise UsageError(f"{missing} {listed(names)}")
    if len(matching) > 1:
        raise UsageError(f"'{wanted}' can mean several documents; give one of {listed(matching)}")
    return matching[0]
