"""A package's faults, in words for the player who made it: what is wrong, where, and what to do.

`check` prints them, and the column `for_author` has them. A problem's `detail` is quoted only for the
reasons whose details speak of the package alone.
"""

import os
from collections.abc import Iterator
from pathlib import PurePath

from msgspec.structs import replace

from levelshift.engine import Target
from levelshift.problems import Problem, Reason
from levelshift.report.writing.oldest import rejected_on_import
from levelshift.results import PACKAGE_AT_FAULT, Container, Kind, Note, Outcome, Result
from levelshift.spelling import printable, readable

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
_HAS_A_PASSWORD = (
    "It has a password, so it can be neither checked nor upgraded. If you want that, send a copy without one."
)


def for_author(result: Result, root: str, target: Target, oldest_gv: str | None) -> str | None:
    """All that a run has to tell a package's author. None if that is nothing."""
    if result.outcome is Outcome.LOCKED:  # unlike `check`, a run does not find out if the game opens it
        return _HAS_A_PASSWORD
    return printable(" ".join(faults_of(result, f"{root}/{result.path}", target, oldest_gv))) or None


def faults_of(result: Result, path: str, target: Target, oldest_gv: str | None) -> Iterator[str]:
    """A sentence for each fault that is the package's own. `path` is the package's on the server."""
    for cause in rejected_on_import(result):
        yield _BY_REJECTION[cause]
    # What else is wrong with a tar.zst may be about zstd, which the author is told to give up anyway.
    if result.container is Container.TAR_ZST:
        return
    if result.problem is None or result.outcome not in PACKAGE_AT_FAULT:
        return
    if result.outcome is Outcome.REFUSED:
        yield too_new(result.kind, result.claim, target, oldest_gv)
    elif result.outcome is Outcome.LOCKED:
        yield _locked(result, _file_of(result.problem, path))
    else:
        yield _damage(result.problem, _file_of(result.problem, path))


def too_new(kind: Kind, claim: int | None, target: Target, oldest_gv: str | None) -> str:
    game = game_of(target.release.gv)
    advice = f"Send a copy that was last saved with {game} or older, or wait until newer ones are accepted."
    if oldest_gv and kind is Kind.COLLECTION:
        return f"This collection needs {game_of(oldest_gv)} or newer. Send it again once that is accepted."
    if oldest_gv:
        return f"It needs {game_of(oldest_gv)} or newer. {advice}"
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


def game_of(gv: str) -> str:
    return f"Bullet Hero {gv}"
