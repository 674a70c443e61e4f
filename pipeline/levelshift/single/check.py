"""`check`, top to bottom: choose each package's target, have workers read it, and word the answer."""

import os
from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from levelshift.engine import Target
from levelshift.errors import RunError
from levelshift.problems import FailedError
from levelshift.reasons import left_alone
from levelshift.report.writing.oldest import GameVersions, rejected_on_import
from levelshift.results import Container, Kind, Note, blank_result, readable
from levelshift.run import driver
from levelshift.run.options import Options
from levelshift.single.confinement import map_in_workers
from levelshift.single.examining import Examined, examine_batch
from levelshift.single.for_authors import Verdict, sentences_for, verdict_on
from levelshift.single.paths import existing, target_at


class Checked(Struct, frozen=True, kw_only=True):
    """The answer for one package."""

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


class Checks(Struct, frozen=True):
    """`check --json` prints exactly this."""

    exit_code: int
    packages: list[Checked]
    """In the order in which they were given."""


def check_packages(paths: Sequence[str], catalogue: str | None, options: Options) -> Checks:
    """Every path must exist, or nothing is checked."""
    places = [existing(path, catalogue) for path in paths]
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
        for examined in map_in_workers(examine_batch, group, replace(options, to=gv), _unchecked):
            found[examined.path] = examined
    releases = GameVersions(next(iter(targets.values())).registry)
    packages = [
        _answer(path, found[place], targets[os.path.dirname(place)], releases)
        for path, place in zip(paths, places, strict=True)
    ]
    return Checks(_exit_code(packages), packages)


def _unchecked(place: str, cause: FailedError) -> Examined:
    return Examined(place, left_alone(blank_result(os.path.basename(place)), cause))


def _answer(path: str, examined: Examined, target: Target, releases: GameVersions) -> Checked:
    result = releases.row_of(examined.result)
    name = os.path.basename(os.path.abspath(path))
    return Checked(
        path=readable(path),
        verdict=verdict_on(examined.result),
        sentences=sentences_for(name, examined, target, result.oldest_gv),
        target_gv=target.release.gv,
        oldest_gv=result.oldest_gv,
        kind=result.kind,
        container=result.container,
        level_id=result.level_id,
        title=result.title,
        reason=result.reason,
        message=result.message,
        rejected_on_import=tuple(rejected_on_import(result)),
        notes=result.notes,
    )


def _exit_code(packages: Sequence[Checked]) -> int:
    verdicts = {package.verdict for package in packages}
    if Verdict.UNCHECKED in verdicts:
        return RunError.exit_code
    if Verdict.FAILS in verdicts:
        return driver.NEEDS_ATTENTION
    return 0
