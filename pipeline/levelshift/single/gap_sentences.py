"""What will be missing when the game opens a package, in words for its author."""

from collections.abc import Iterator
from pathlib import PureWindowsPath

from levelshift.catalogue.store import short_entry_name
from levelshift.engine import Flaw, FlawKind, MediaResource
from levelshift.results import Kind
from levelshift.stages.content import ContentGaps, MisnamedEntry

_BY_FLAW = {
    FlawKind.MISSING_SECTION: (
        "{noun} is null or missing, so the game opens that part empty or with its default settings. "
        "If you edited the file by hand, put it back. Otherwise send an earlier save."
    ),
    FlawKind.DUPLICATE_ID: (
        "two {noun}s have the id {id}, so the game keeps only one of them. Give one another id, or remove it."
    ),
    FlawKind.DUPLICATE_KEY: (
        "{noun} has two entries for {id}, so the game keeps only one of them. Remove the other."
    ),
    FlawKind.MISSING_PARENT: (
        "the parent of {object} is object {id}, which does not exist. Give it another parent, or none."
    ),
    FlawKind.PARENT_CYCLE: (
        "{object} is its own parent, directly or through others. Give it another parent, or none."
    ),
    FlawKind.MISSING_PREFAB: (
        "{object} places the prefab {id}, which is not in the level, so the game leaves that content out. "
        "Add the prefab, or remove the placement."
    ),
    FlawKind.MISSING_COPY: (
        "{object} places a prefab, but has no id for that prefab's object {id}, so the game leaves it out. "
        "Place the prefab again."
    ),
    FlawKind.PREFAB_CYCLE: (
        "{object} places the prefab {id}, which thereby comes to hold itself. Remove that placement."
    ),
    FlawKind.STALE_COUNTER: (
        "the counter for new objects is not above the id {id}, which is in use, so a new object could get "
        "the id of another. Set the counter to {next_id} or more."
    ),
}
_MISSING_INNER_COPY = (
    "{object} places a prefab, but has no id for the copy {id} that a placement inside that prefab makes, "
    "so the game leaves it out. Place the prefab again."
)


def gap_sentences(gaps: ContentGaps, kind: Kind) -> Iterator[str]:
    """A sentence for each example of what is missing, which names the thing and says what to do."""
    yield from _media_sentences(gaps.media, "collection" if kind is Kind.COLLECTION else "level")
    for document, flaw in gaps.flaws:
        yield _flaw_sentence(document, flaw)
    yield from map(_entry_sentence, gaps.entries)


def _media_sentences(media: tuple[MediaResource, ...], package: str) -> Iterator[str]:
    if names := [f'"{short_entry_name(each.paths[0])}"' for each in media if each.paths]:
        listed = ", ".join(dict.fromkeys(names))
        advice = "Add them, and export it again."
        yield f"The {package} uses files that are not included, such as {listed}. {advice}"
    for each in media:
        if each.paths:
            continue
        if each.path_elsewhere:
            # Windows' rules split at either kind of slash. The folders are nobody else's business.
            name = short_entry_name(PureWindowsPath(each.path_elsewhere).name)
            yield (
                f'The {each.noun} "{name}" is a file on your computer, so other players will not have it. '
                f"Export the {package} from the game's editor with that file included."
            )
        else:
            yield f"The {each.noun} with the id {each.id} names no file. Give it one, or remove it."


def _flaw_sentence(document: str, flaw: Flaw) -> str:
    where = short_entry_name(document)
    if flaw.prefab_id is not None:
        where = f"the {_named('prefab', flaw.prefab_id, flaw.prefab_name)} of {where}"
    subject = _named("object", flaw.object_id, flaw.object_name)
    if flaw.is_in_copy:
        subject = f"a copy that is placed by {subject}"
    wording = _MISSING_INNER_COPY if flaw.names_inner_copy else _BY_FLAW[flaw.kind]
    what = wording.format(
        noun=flaw.noun,
        id=flaw.id,
        next_id=flaw.id + 1 if isinstance(flaw.id, int) else "",
        object=subject,
    )
    return f"In {where}, {what}"


def _named(noun: str, number: object, name: str) -> str:
    return f'{noun} {number} ("{name}")' if name else f"{noun} {number}"


def _entry_sentence(entry: MisnamedEntry) -> str:
    skipped = f"The game skips {short_entry_name(entry.name)}, because its name is not the id inside it."
    if entry.id is None:
        return f"{skipped} Name it after that id, or remove it."
    return f"{skipped} Rename it to {entry.id}{PureWindowsPath(entry.name).suffix}."
