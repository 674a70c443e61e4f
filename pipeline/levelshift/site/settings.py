"""What differs between sites. It comes from the site's config, or at first from options and defaults."""

import os
import pwd
import re
import shutil
import sysconfig
import tomllib
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from levelshift.errors import UsageError
from levelshift.run.folders import catalogue_root
from levelshift.state.folder import read_state
from levelshift.state.identity import reports_of

CONFIG = "levelshift.toml"
RECORD = ".written.json"

SHIPPED_TREES = "/srv/trees"
SHIPPED_REPORTS = "/var/lib/levelshift/reports"

# Each of these means something inside quotes to TOML, YAML, systemd, cron, the shell or DuckDB.
_UNQUOTABLE = re.compile(r"""["'\\$%`*?\[\x00-\x1f\x7f\udc80-\udcff]""")


class WrittenJobs(Struct, frozen=True):
    """What the last `init` wrote into a folder."""

    user: str | None = None
    hashes: dict[str, str] = {}


class Site(Struct, frozen=True, kw_only=True):
    folder: str
    catalogue: str
    trees: str | None
    """None where the catalogue is upgraded in place."""
    reports: str
    user: str
    programs: str
    """The folder that has the command `levelshift`."""


def site_settings(folder: str, given: Mapping[str, str], user: str | None, *, in_place: bool) -> Site:
    """Work out a site's settings. `given` has the paths that are options, by their keys in the config."""
    if in_place and "trees" in given:
        raise UsageError("give either --trees or --in-place")
    config = f"{folder}/{CONFIG}"
    paths = _paths_in(config)
    if paths is None:
        paths = ({} if in_place else {"trees": SHIPPED_TREES}) | dict(given)
    else:
        # The config is the operator's. The other files must agree with it, and it is never overwritten.
        if "reports" not in paths:
            raise UsageError(f"{config} has no 'reports'; add the folder to which the jobs are to report")
        differing = [key for key, path in given.items() if paths.get(key) != path]
        if key := next(iter(differing), "trees" if in_place and "trees" in paths else None):
            raise UsageError(f"{config} has another '{key}'; change it there, and run this with no options")
    if "catalogue" not in paths:
        raise UsageError("say which catalogue the jobs are for: add --catalogue DIR")
    root = catalogue_root(paths["catalogue"])
    site = Site(
        folder=folder,
        catalogue=paths["catalogue"],
        trees=paths.get("trees"),
        reports=paths.get("reports") or reports_of(root) or SHIPPED_REPORTS,
        user=user or written_jobs(folder).user or _owner_of(root),
        programs=_programs(),
    )
    _check(site)
    return site


def written_jobs(folder: str) -> WrittenJobs:
    return read_state(f"{folder}/{RECORD}", WrittenJobs) or WrittenJobs()


def _paths_in(config: str) -> dict[str, str] | None:
    try:
        values = tomllib.loads(Path(config).read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        return None
    except ValueError as error:
        raise UsageError(f"{config} is not valid TOML in UTF-8: {error}") from None
    paths = {
        key: os.path.expanduser(str(values[key]))
        for key in ("catalogue", "trees", "reports")
        if key in values
    }
    return {key: os.path.normpath(os.path.join(os.path.dirname(config), path)) for key, path in paths.items()}


def _owner_of(root: str) -> str:
    """The jobs must run as the packages' owner, since every file that they write keeps its owner."""
    try:
        return pwd.getpwuid(os.stat(root).st_uid).pw_name
    except KeyError:
        raise UsageError(f"the owner of {root} has no name on this machine; give --user") from None


def _programs() -> str:
    own = shutil.which("levelshift", path=sysconfig.get_path("scripts"))
    return os.path.dirname(os.path.abspath(own or shutil.which("levelshift") or "/usr/local/bin/levelshift"))


def _check(site: Site) -> None:
    for path in filter(None, (site.folder, site.catalogue, site.trees, site.reports, site.programs)):
        if found := _UNQUOTABLE.search(path):
            raise UsageError(f"the jobs would misread the {found[0]!r} in {path}; give a link to that folder")
    try:
        pwd.getpwnam(site.user)
    except KeyError:
        raise UsageError(f"there is no user {site.user!r}; create it, or give --user another") from None
    for path in filter(None, (site.trees, site.reports)):
        if site.trees and os.path.commonpath([path, site.catalogue]) == site.catalogue:
            raise UsageError(
                f"{path} is inside the catalogue, to which a tree's job never writes; give another"
            )
