"""The answer of `check`, in words for the player who made the level."""

from collections.abc import Iterator
from enum import StrEnum

from msgspec import Struct

from levelshift.engine import Target
from levelshift.report.for_authors import faults_of, game_of
from levelshift.report.writing.oldest import rejected_on_import
from levelshift.results import Note, Outcome, Result, printable
from levelshift.single.gap_sentences import gap_sentences
from levelshift.stages.content import ContentGaps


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
    yield from gap_sentences(examination.gaps, examination.result.kind)
    for name in examination.names_with_capitals:
        yield f"On some systems the game will not find {name}. Rename it to {name.lower()}."
    for note in notes:
        if note in _BY_NOTE:
            yield _BY_NOTE[note]
