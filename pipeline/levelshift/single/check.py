"""`check`: whether the game will open a package.

Each package is read in full by a worker. What only keeps levelshift from migrating it is not held against it.
"""

import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing, suppress

from msgspec import Struct
from msgspec.structs import replace

from levelshift.catalogue.archives import open_archive
from levelshift.catalogue.layout import archive_layout
from levelshift.catalogue.listing import list_folder
from levelshift.catalogue.opening import EVERY_DOCUMENT
from levelshift.catalogue.store import PACKAGE_LIMITS, open_regular
from levelshift.catalogue.zip import Zip
from levelshift.engine import Target
from levelshift.errors import RunError
from levelshift.problems import DamagedError, FailedError, LockedError, Reason, RefusedError
from levelshift.reasons import left_alone
from levelshift.report.writing.oldest import GameVersions, rejected_on_import
from levelshift.results import Container, Kind, Note, Outcome, Result, blank_result
from levelshift.run import driver
from levelshift.run.options import Options
from levelshift.single.confinement import map_in_workers
from levelshift.single.for_authors import Examination, Verdict, sentences_for, verdict_on
from levelshift.single.opening import existing_place, target_at
from levelshift.spelling import readable
from levelshift.stages.documents import STEP_REASONS, Findings
from levelshift.stages.migrate import migrate
from levelshift.stages.preflight import preflight_named
from levelshift.stages.run_setup import RunSetup

_PERHAPS_FROM_MIGRATING = (*STEP_REASONS, Reason.OVER_LIMIT)
"""The reasons that may come of our migration alone, which can also push a package over a limit."""
_PASSWORD_PACKET_STARTS = b"\x8c\x8d\x8e\x8f\xc3"
"""The first bytes that OpenPGP's packet 3 can have. A message for a public key starts with packet 1."""


class PackageCheck(Struct, frozen=True, kw_only=True):
    """The answer of `check` for one package."""

    path: str
    """As it was given."""
    verdict: Verdict
    sentences: tuple[str, ...]
    """For the author: the answer, and then what is wrong or worth knowing. They name no path of ours."""
    target_gv: str
    oldest_gv: str | None
    kind: Kind
    container: Container
    level_id: str | None
    title: str | None
    reason: str | None
    message: str | None
    """For the operator, as in the report."""
    rejected_on_import: tuple[str, ...]
    notes: tuple[Note, ...]


class CheckResults(Struct, frozen=True):
    """The answers for all packages. `check --json` prints exactly this."""

    exit_code: int
    packages: list[PackageCheck]
    """In the order in which they were given."""


def check_packages(paths: Sequence[str], catalogue: str | None, options: Options) -> CheckResults:
    """Check each package at its own target. Every path must exist, or nothing is checked."""
    places = [existing_place(path, catalogue) for path in paths]
    # An upload's own folder has no say: its author could have put a catalogue's state into it.
    targets = {
        folder: target_at(folder, catalogue, options.to, options.migrations)
        for folder in {os.path.dirname(place) for place in places}
    }
    by_version = defaultdict(list)
    for place in dict.fromkeys(places):
        by_version[targets[os.path.dirname(place)].release.gv].append(place)
    found = {}
    for gv, group in by_version.items():
        for examination in map_in_workers(_examine_safely, group, replace(options, to=gv), _when_lost):
            found[examination.path] = examination
    versions = GameVersions(next(iter(targets.values())).registry)
    packages = [
        _answer(path, found[place], targets[os.path.dirname(place)], versions)
        for path, place in zip(paths, places, strict=True)
    ]
    return CheckResults(_exit_code(packages), packages)


def _when_lost(place: str, cause: FailedError) -> Examination:
    """The examination of a package whose worker died or hung."""
    return Examination(place, left_alone(blank_result(os.path.basename(place)), cause))


def _answer(path: str, examination: Examination, target: Target, versions: GameVersions) -> PackageCheck:
    row = versions.row_of(examination.result)
    name = os.path.basename(os.path.abspath(path))
    return PackageCheck(
        path=readable(path),
        verdict=verdict_on(examination.result),
        sentences=sentences_for(name, examination, target, row.oldest_gv),
        target_gv=target.release.gv,
        oldest_gv=row.oldest_gv,
        kind=row.kind,
        container=row.container,
        level_id=row.level_id,
        title=row.title,
        reason=row.reason,
        message=row.message,
        rejected_on_import=tuple(rejected_on_import(row)),
        notes=row.notes,
    )


def _exit_code(packages: Sequence[PackageCheck]) -> int:
    verdicts = {package.verdict for package in packages}
    if Verdict.UNCHECKED in verdicts:
        return RunError.exit_code
    if Verdict.FAILS in verdicts:
        return driver.NEEDS_ATTENTION
    return 0


def _examine_safely(setup: RunSetup, path: str) -> Examination:
    """Examine the package at this absolute path. This runs in a worker."""
    folder, name = os.path.split(path)
    try:
        return _examine(setup.rooted_at(folder), name, path)
    except Exception as error:
        return Examination(path, left_alone(blank_result(name), error))


def _examine(setup: RunSetup, name: str, path: str) -> Examination:
    os.stat(path)  # raises if we may not see it, which would otherwise be taken for no package
    package = preflight_named(setup, name)
    result = package.result
    if not package.must_open:
        if result.reason == Reason.ENCRYPTED:
            return _examine_encrypted(setup, path, result)
        return Examination(path, result)
    findings = Findings()
    with closing(migrate(setup, package, findings)) as plan:
        result = replace(plan.result, losses=())
    if result.reason in _PERHAPS_FROM_MIGRATING:
        outcome, problem = findings.game_problem or (Outcome.PENDING, None)
        result = result.unwritten(outcome, problem)
    if result.reason:
        return Examination(path, result)
    names = list_folder(path).documents if result.container is Container.FOLDER else ()
    names_with_capitals = tuple(name for name in sorted(names) if name != name.lower())
    return Examination(path, result, gaps=findings.gaps, names_with_capitals=names_with_capitals)


def _examine_encrypted(setup: RunSetup, path: str, result: Result) -> Examination:
    """Judge a package that a run calls `locked`, and the game may yet open.

    The importer asks for the password of a whole archive, but not for that of a document inside one.
    """
    if result.container is Container.OTHER and _starts_with_password_packet(path):
        return Examination(path, _unverified(result, ()), needs_password=True)
    if result.container is Container.ZIP and (names := _names_of_encrypted_zip(path)):
        try:
            layout = archive_layout(names)
        except DamagedError as problem:
            return Examination(path, left_alone(result, problem))
        result = replace(result, kind=layout.kind)
        if layout.manifest and layout.manifest.domain not in setup.target.ceilings:
            message = f"{setup.target.release} has no domain '{layout.manifest.domain}'"
            return Examination(path, left_alone(result, RefusedError(Reason.NEWER_DOMAIN, message)))
        if not any(document.encrypted for document in layout.every_document):
            return Examination(path, _unverified(result, layout.notes), needs_password=True)
    return Examination(path, result)


def _unverified(result: Result, notes: tuple[Note, ...]) -> Result:
    return replace(result, problem=None, notes=(*notes, Note.LEVEL_UNVERIFIED))


def _starts_with_password_packet(path: str) -> bool:
    fd, _ = open_regular(path)
    with open(fd, "rb") as file:
        return file.read(1) in _PASSWORD_PACKET_STARTS


def _names_of_encrypted_zip(path: str) -> list[str]:
    """The names in a zip with a password, which leaves them readable. Empty for any other archive."""
    with closing(open_archive(path, EVERY_DOCUMENT)) as archive, suppress(DamagedError):
        try:
            if isinstance(archive, Zip):
                archive.accept(PACKAGE_LIMITS)
        except LockedError:
            return archive.names
    return []
