"""The answer of `check`, in words for the player who made the level: what is wrong, where, and what to do.

A problem's `detail` is quoted only for the reasons whose details speak of the package alone.
"""

import os
from collections.abc import Iterator
from enum import StrEnum
from pathlib import PurePath

from msgspec import Struct
from msgspec.structs import replace

from levelshift.engine import Target
from levelshift.problems import Problem, Reason
from levelshift.report.writing.oldest import rejected_on_import
from levelshift.results import Container, Kind, Note, Outcome, Result, printable, readable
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
_EXPORT = "Export it again from the game's editor as a .zip, and send that."
_UNDO_EDIT = (
    "If you edited the file by hand, correct it there. "
    "Otherwise save your work again in the game's editor, and send a new export."
)
_SAVE = "Save your work again in the game's editor, and send a new export."

_BY_REASON = {
    Reason.BAD_JSON: "{file} is {detail}. " + _UNDO_EDIT,
    Reason.BAD_BLOB: "{file} is damaged or incomplete. " + _SAVE,
    Reason.BAD_VALUE: "{file} has a value that the game would misread or reject: {detail}. " + _UNDO_EDIT,
    Reason.NO_GENERATION: (
        'In {file}, a format number, "g", is missing or is not written as a plain whole number: {detail}. '
        + _UNDO_EDIT
    ),
    Reason.NO_SNAPSHOT: '{file} has a format number, "g", that no version of the game writes. ' + _UNDO_EDIT,
    Reason.VALUE_BEFORE_GENERATION: (
        'In {file}, a "v" stands before its "g", so the game would misread that part. A tool that reorders '
        'JSON is the usual cause. Put each "g" first, or send the file as the game saved it.'
    ),
    Reason.OVER_LIMIT: "{file} is over a limit: {detail}. Make it smaller or simpler, and send a new export.",
    Reason.BAD_ARCHIVE: "The archive is damaged or incomplete, perhaps from an interrupted upload. "
    + _EXPORT,
    Reason.UNSAFE_ENTRY: "The archive holds a file that is not allowed: {detail}. " + _EXPORT,
    Reason.UNSUPPORTED_ARCHIVE: "The game does not open this kind of archive: {detail}. " + _EXPORT,
    Reason.NOT_AN_ARCHIVE: "The file is not a .zip or .tar.gz of a level or collection. " + _EXPORT,
    Reason.NO_PACKAGE: (
        "There is no level or collection at its top: no level.json, level.blob or collection.json. " + _EXPORT
    ),
    Reason.SEVERAL_PACKAGES: (
        "It holds more than one level or collection, and the game takes one at a time. "
        "Export each from the game's editor, and send them separately."
    ),
    Reason.NO_LEVEL: "The level itself is missing: there is no level.json or level.blob. " + _EXPORT,
    Reason.AMBIGUOUS_NAME: "The names {detail}. Remove the file that you do not need, and send it again.",
    Reason.SYMBOLIC_LINK: "{file} is a link to something else. Put the real file or folder in its place.",
    Reason.NOT_A_FILE: "{file} is not an ordinary file. " + _EXPORT,
}
_BY_REJECTION: dict[Container | Note, str] = {
    Note.WRAPPED: (
        "The files lie in a folder inside the archive, and the game looks for them only at its top. "
        "Pack the files themselves and not their folder, or export from the game's editor."
    ),
    Note.LETTER_CASE: (
        "The name of a level, metadata or collection file has capital letters, so the game does not find "
        "it. Rename it in small letters, such as level.json or metadata.json, and pack it again."
    ),
    Note.SEVERAL_MEMBERS: (
        "The archive was compressed in several pieces, and the game reads only the first. " + _EXPORT
    ),
    Container.TAR_ZST: "The archive is a .tar.zst, and the game opens only .zip and .tar.gz. " + _EXPORT,
}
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
    if _is_unchecked(result):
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
    sentences = [_HEADLINES[verdict].format(name=name, game=_game(target.release.gv))]
    if verdict is Verdict.UNCHECKED:
        sentences.append(_TRY_LATER)
    elif verdict is Verdict.FAILS:
        sentences += _faults(examination, target, oldest_gv)
    else:
        sentences += _remarks(examination)
    return tuple(map(printable, sentences))


def _is_unchecked(result: Result) -> bool:
    return result.outcome in (Outcome.FAILED, Outcome.CHANGED)


def _faults(examination: Examination, target: Target, oldest_gv: str | None) -> Iterator[str]:
    result = examination.result
    for cause in rejected_on_import(result):
        yield _BY_REJECTION[cause]
    # What else is wrong with a tar.zst may be about zstd, which the author is told to give up anyway.
    if result.problem is None or _is_unchecked(result) or result.container is Container.TAR_ZST:
        return
    if result.outcome is Outcome.REFUSED:
        yield _too_new(result, target, oldest_gv)
    elif result.outcome is Outcome.LOCKED:
        yield _locked(result, _file_of(result.problem, examination.path))
    else:
        yield _damage(result.problem, _file_of(result.problem, examination.path))


def _too_new(result: Result, target: Target, oldest_gv: str | None) -> str:
    game = _game(target.release.gv)
    advice = f"Send a copy that was last saved with {game} or older, or wait until newer ones are accepted."
    if oldest_gv and result.kind is Kind.COLLECTION:
        return f"This collection needs {_game(oldest_gv)} or newer. Send it again once that is accepted."
    if oldest_gv:
        return f"It needs {_game(oldest_gv)} or newer. {advice}"
    claim = result.claim
    if claim is not None and claim > target.required:
        return (
            f'Its metadata has "min_generation": {claim}, and {game} opens only levels with '
            f"{target.required} or less. If you changed that number, change it back. Otherwise the level was "
            f"saved by a newer version of the game. {advice}"
        )
    return f"It was saved by a newer version of the game, perhaps a beta. {advice}"


def _locked(result: Result, file: str) -> str:
    if result.container is Container.OTHER:
        return f"The file is not locked with a password in a way that the game can open. {_EXPORT}"
    if result.container is not Container.FOLDER and Note.LEVEL_UNVERIFIED in result.notes:
        return (
            "The level inside the archive has a password of its own, and the game cannot import that. "
            "Export it from the game's editor, with no password or with one on the whole archive."
        )
    return f"{file or 'One of its files'} is encrypted, and the game cannot read it that way. {_SAVE}"


def _damage(problem: Problem, file: str) -> str:
    if problem.pointer.startswith("/"):
        # To an author the document is one tree, so the two places make one path.
        detail = f"{problem.envelope}{problem.pointer} {problem.detail}"
    elif problem.reason is Reason.NO_GENERATION and problem.envelope:
        detail = f"the one at {problem.envelope}"
    else:
        detail = replace(problem, document="").message
    return _BY_REASON[problem.reason].format(file=file or "It", detail=detail)


def _file_of(problem: Problem, package: str) -> str:
    """The name that the file at fault has in its package. Empty if the fault is not in one file."""
    if not os.path.isabs(problem.document):
        return problem.document
    # The operating system names the whole path, which is the server's business.
    file = PurePath(problem.document)
    folder = PurePath(readable(package))
    return str(file.relative_to(folder)) if folder in file.parents else ""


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


def _game(gv: str) -> str:
    return f"Bullet Hero {gv}"
