"""A package that a user names, where there is no catalogue to discover it in."""

import os

from levelshift.catalogue.layout import player_domain
from levelshift.catalogue.listing import is_beneath_game_data
from levelshift.problems import DamagedError, Reason
from levelshift.reasons import left_alone
from levelshift.results import Container, blank_result
from levelshift.stages.discover import Ancestry, Candidate, FileType, discover_package
from levelshift.stages.job import Job
from levelshift.stages.preflight import PreflightResult, preflight

_DEEPEST_PLAYER_FILE = 3


def found_named(job: Job, path: str) -> Candidate:
    """What discovery would have found at a path relative to the job's folder. No name is passed over."""
    full = f"{job.root}/{path}"
    ancestry = Ancestry(game_data=is_beneath_game_data(full))
    if os.path.isdir(full):
        return Candidate(path, FileType.FOLDER, ancestry)
    if not os.path.isfile(full):
        return Candidate(path, FileType.IRREGULAR, ancestry)
    names = full.split("/")
    endings = ("/".join(names[-count:]) for count in range(1, _DEEPEST_PLAYER_FILE + 1))
    domain = next(filter(None, map(player_domain, endings)), None) if job.player_data else None
    return Candidate(path, FileType.FILE, ancestry, domain)


def preflight_named(job: Job, path: str) -> PreflightResult:
    """Preflight it. What is no package gets a row too, which says so."""
    found = found_named(job, path)
    package = discover_package(job, found)
    if package.listing and not package.listing.documents:
        result = blank_result(path, container=Container.FOLDER)
        problem = DamagedError(Reason.NO_PACKAGE, "the folder has no metadata, level or collection document")
    elif preflighted := preflight(job, package):
        return preflighted
    else:
        result = blank_result(path)
        problem = DamagedError(Reason.NOT_AN_ARCHIVE, "it is not the archive of a level or collection")
    return PreflightResult(found, left_alone(result, problem), must_open=False)
