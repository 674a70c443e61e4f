"""Check: one upload, read in full. What only keeps levelshift from migrating it is no fault of the upload."""

import os
from collections.abc import Iterable
from contextlib import closing, suppress

from msgspec import Struct
from msgspec.structs import replace

from levelshift.catalogue.archives import open_archive
from levelshift.catalogue.layout import archive_layout
from levelshift.catalogue.listing import list_folder
from levelshift.catalogue.opening import EVERY_DOCUMENT
from levelshift.catalogue.store import PACKAGE_LIMITS, open_regular
from levelshift.catalogue.zip import Zip
from levelshift.problems import DamagedError, LockedError, Reason, RefusedError
from levelshift.reasons import left_alone
from levelshift.results import Container, Note, Outcome, Result, blank_result
from levelshift.stages.documents import STEP_REASONS, Findings
from levelshift.stages.job import Job
from levelshift.stages.migrate import migrate
from levelshift.stages.named import preflight_named

_PERHAPS_OURS = (*STEP_REASONS, Reason.OVER_LIMIT)
"""The reasons that may come of our migration alone, which can also push a package over a limit."""
_PASSWORD_PACKET = b"\x8c\x8d\x8e\x8f\xc3"
"""The first bytes that OpenPGP's packet 3 can have. A message for a public key starts with packet 1."""


class Examined(Struct, frozen=True):
    """What a worker found. The result has no reason unless the game, or the check itself, has a problem."""

    path: str
    result: Result
    needs_password: bool = False
    """The whole archive is encrypted in a way that the game's importer opens."""
    missing_media: tuple[str, ...] = ()
    """The first few files that the level names and the package lacks."""
    capitalised: tuple[str, ...] = ()
    """A folder's documents that only a file system which ignores letter case finds."""


def examine_batch(job: Job, paths: Iterable[str]) -> list[Examined]:
    """In a worker, which gives a stranger's upload its limits of time and memory. The paths are absolute."""
    return [_examine_safely(job, path) for path in paths]


def _examine_safely(job: Job, path: str) -> Examined:
    folder, name = os.path.split(path)
    beside = replace(job, root=folder)
    vars(beside)["target"] = job.target  # with the codecs that it has compiled
    try:
        return _examine(beside, name, path)
    except Exception as error:
        return Examined(path, left_alone(blank_result(name), error))


def _examine(job: Job, name: str, path: str) -> Examined:
    os.stat(path)  # or a package that we may not see would count as no package
    package = preflight_named(job, name)
    result = package.result
    if not package.must_open:
        if result.reason == Reason.ENCRYPTED:
            return _encrypted(job, path, result)
        return Examined(path, result)
    findings = Findings()
    with closing(migrate(job, package, findings)) as plan:
        result = replace(plan.result, losses=())
    if result.reason in _PERHAPS_OURS:
        outcome, problem = findings.game_problem or (Outcome.PENDING, None)
        result = result.unwritten(outcome, problem)
    if result.reason:
        return Examined(path, result)
    names = list_folder(path).documents if result.container is Container.FOLDER else ()
    capitalised = tuple(name for name in sorted(names) if name != name.lower())
    return Examined(path, result, missing_media=findings.missing_media, capitalised=capitalised)


def _encrypted(job: Job, path: str, result: Result) -> Examined:
    """The importer asks for the password of a whole archive, but not for that of a document inside one."""
    if result.container is Container.OTHER and _starts_with_password_packet(path):
        return Examined(path, _unverified(result, ()), needs_password=True)
    if result.container is Container.ZIP and (names := _names_of_encrypted_zip(path)):
        try:
            layout = archive_layout(names)
        except DamagedError as problem:
            return Examined(path, left_alone(result, problem))
        result = replace(result, kind=layout.kind)
        if layout.manifest and layout.manifest.domain not in job.target.ceilings:
            message = f"{job.target.release} has no domain '{layout.manifest.domain}'"
            return Examined(path, left_alone(result, RefusedError(Reason.NEWER_DOMAIN, message)))
        if not any(document.encrypted for document in layout.every_document):
            return Examined(path, _unverified(result, layout.notes), needs_password=True)
    return Examined(path, result)


def _unverified(result: Result, notes: tuple[Note, ...]) -> Result:
    return replace(result, problem=None, notes=(*notes, Note.LEVEL_UNVERIFIED))


def _starts_with_password_packet(path: str) -> bool:
    fd, _ = open_regular(path)
    with open(fd, "rb") as file:
        return file.read(1) in _PASSWORD_PACKET


def _names_of_encrypted_zip(path: str) -> list[str]:
    """A zip's password leaves its names readable. There are none if it has no password."""
    with closing(open_archive(path, EVERY_DOCUMENT)) as archive, suppress(DamagedError):
        try:
            if isinstance(archive, Zip):
                archive.accept(PACKAGE_LIMITS)
        except LockedError:
            return archive.names
    return []
