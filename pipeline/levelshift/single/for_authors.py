"""The answer of `check`, in words for the player who made the level."""

from collections.abc import Iterator
from enum import StrEnum
from pathlib import PureWindowsPath

from msgspec import Struct

from levelshift.catalogue.store import short_entry_name
from levelshift.engine import Flaw, FlawKind, MediaResource, Target
from levelshift.report.for_authors import faults_of, game_of
from levelshift.report.writing.oldest import rejected_on_import
from levelshift.results import Kind, Note, Outcome, Result
from levelshift.spelling import printable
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


class Examination(Struct, frozen=True):
    """What `check` found in one package. The result has a problem only if the game or the check has one."""

    path: str
    """Its real path on the server."""
    result: Result
    needs_password: bool = False
    """The whole archive is encrypted in a way that the game's importer opens."""
    gaps: ContentGaps = ContentGaps()
    """What will be missing when the game opens it."""
    names_with_capitals: tuple[str, ...] = ()
    """A folder's documents that only a file system which ignores letter case finds."""


class Verdict(StrEnum):
    """Whether the game will open a package."""

    PASSES = "passes"
    FAILS = "fails"
    UNCHECKED = "unchecked"
    """levelshift or the machine failed, or the package changed meanwhile. That says nothing against it."""


_HEADLINES = {
    Verdict.PASSES: '"{name}" passed the check for {game}.',
    Verdict.FAILS: '"{name}" did not pass the check for {game}.',
    Verdict.UNCHECKED: '"{name}" could not be checked for {game}.',
}
_TRY_LATER = (
    "The check did not finish, which does not mean that your files are at fault. Please try again later."
)
_BY_NOTE = {
    Note.NO_METADATA: (
        "It has no metadata.json, so it will show no title or authors. Saving it in the editor adds one."
    ),
    Note.SHADOWED_DOCUMENT: (
        "One of its files is there in two forms, such as level.json and level.blob. The game reads only "
        "one, and prefers .json, so remove the one that is out of date."
    ),
}


def verdict_on(result: Result) -> Verdict:
    """Judge a package. What the importer rejects fails, even if the rest could not be read."""
    if rejected_on_import(result):
        return Verdict.FAILS
    if result.outcome in (Outcome.FAILED, Outcome.CHANGED):
        return Verdict.UNCHECKED
    if result.reason:
        return Verdict.FAILS
    return Verdict.PASSES


def sentences_for(
    name: str, examination: Examination, target: Target, oldest_gv: str | None
) -> tuple[str, ...]:
    """Word the answer, and then each fault or, for a package that passes, what is worth knowing."""
    result = examination.result
    verdict = verdict_on(result)
    sentences = [_HEADLINES[verdict].format(name=name, game=game_of(target.release.gv))]
    if verdict is Verdict.UNCHECKED:
        sentences.append(_TRY_LATER)
    elif verdict is Verdict.FAILS:
        sentences += faults_of(result, examination.path, target, oldest_gv)
    else:
        sentences += _remarks(examination)
    return tuple(map(printable, sentences))


def _remarks(examination: Examination) -> Iterator[str]:
    notes = examination.result.notes
    if examination.needs_password:
        yield "The archive has a password, so what is in it was not checked. Players need the password."
    elif Note.LEVEL_UNVERIFIED in notes:
        yield "The level has a password, so its content was not checked. Players need the password."
    yield from _gap_sentences(examination.gaps, examination.result.kind)
    for name in examination.names_with_capitals:
        yield f"On some systems the game will not find {name}. Rename it to {name.lower()}."
    for note in notes:
        if note in _BY_NOTE:
            yield _BY_NOTE[note]


def _gap_sentences(gaps: ContentGaps, kind: Kind) -> Iterator[str]:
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
