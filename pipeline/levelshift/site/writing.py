"""Writing the files of `jobs/` into the operator's folder, with their paths and their user."""

import os
import re
import shutil
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from msgspec import Struct

from levelshift.site.settings import (
    CONFIG,
    RECORD,
    SHIPPED_REPORTS,
    SHIPPED_TREES,
    Site,
    WrittenJobs,
    written_jobs,
)
from levelshift.state.folder import replace_state

_NEW = ".new"
_USER = re.compile(r"^(User=|(?:# )?\d+ \d+ \* \* \S )levelshift\b", re.MULTILINE)
"""In a unit, and in a line of the crontab."""
_ONLY_IN_PLACE = re.compile(r"^(?=30 4 )", re.MULTILINE)
"""The start of each line that is commented out for a site with trees."""
_ONLY_WITH_TREES = re.compile(r"^(?=30 5 |trees = )", re.MULTILINE)
"""The start of each line that is commented out for a site that upgrades in place."""


class Installation(Struct, frozen=True):
    """What `init` did. The files' names are relative to the site's folder."""

    site: Site
    written: list[str]
    edited: list[str]
    """The files that differ from what `init` last wrote, and were left as they are."""
    offered: list[str]
    """The new versions of edited files, which were written beside them."""


def write_jobs(site: Site) -> Installation:
    earlier = written_jobs(site.folder).hashes
    done = Installation(site, [], [], [])
    hashes = {}
    for name, text in _shipped_files().items():
        content = _for_site(text, site).encode()
        hashes[name] = sha256(content).hexdigest()
        path = Path(site.folder, name)
        found = _hash_of(path)
        if found == hashes[name]:
            continue
        if found is None or found == earlier.get(name):
            done.written.append(name)
        else:
            done.edited.append(name)
            # Offer a new version only if it differs from the last. The config never needs one, since its
            # paths are where the site's settings came from.
            if hashes[name] == earlier.get(name) or name == CONFIG:
                continue
            path = Path(site.folder, name + _NEW)
            if _hash_of(path) not in (None, earlier.get(name)):  # the operator has edited the offer too
                hashes[name] = earlier.get(name, "")
                continue
            done.offered.append(name + _NEW)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    replace_state(f"{site.folder}/{RECORD}", WrittenJobs(site.user, hashes))
    # A systemd unit cannot start unless these folders exist.
    for folder in filter(None, (site.reports, site.trees)):
        if not os.path.isdir(folder):
            os.makedirs(folder)
            with suppress(PermissionError):  # only root may give a folder to another user
                shutil.chown(folder, site.user)
    return done


def _hash_of(path: Path) -> str | None:
    return sha256(path.read_bytes()).hexdigest() if path.exists() else None


def _shipped_files() -> dict[str, str]:
    """A wheel has `jobs/` beside this module, and a checkout has it at its top."""
    here = Path(__file__).parent
    jobs = here / "jobs" if (here / "jobs").is_dir() else here.parents[2] / "jobs"
    files = sorted(path for path in jobs.rglob("*") if path.is_file())
    return {str(path.relative_to(jobs)): path.read_text(encoding="utf-8") for path in files}


def _for_site(text: str, site: Site) -> str:
    """A shipped file, in which the site's settings stand in place of those that it assumes."""
    text = (_ONLY_IN_PLACE if site.trees else _ONLY_WITH_TREES).sub("# ", text)
    text = text.replace("suspend: false", f"suspend: {str(bool(site.trees)).lower()}")
    text = _USER.sub(lambda found: found[1] + site.user, text)
    places = {
        "/srv/workshop": site.catalogue,
        SHIPPED_TREES: site.trees or SHIPPED_TREES,
        SHIPPED_REPORTS: site.reports,
        "/etc/levelshift": site.folder,
        "/opt/levelshift/bin": site.programs,
    }
    return re.sub("|".join(places), lambda found: places[found[0]], text)
