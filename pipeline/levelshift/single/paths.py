"""The path of a package that a user names, and the catalogue that speaks for it."""

import os

from levelshift.catalogue.roots import catalogue_around
from levelshift.catalogue.selection import with_raw_bytes
from levelshift.engine import Target
from levelshift.errors import UsageError
from levelshift.run.targets import choose_target, own_target


def places_of(path: str, catalogue: str | None) -> list[str]:
    """The real paths that a name can mean, the likeliest first. None of them need exist."""
    if not path:
        raise UsageError("the path is empty; give a package's folder or archive")
    places = [path]
    if catalogue and not os.path.isabs(path):
        places.append(os.path.join(catalogue, path))
        places.append(os.path.join(catalogue, with_raw_bytes(path)))
    return [os.path.realpath(place) for place in places]


def existing(path: str, catalogue: str | None) -> str:
    """The real path of a package or document: as it is given, or else as the report's `path` column."""
    for place in places_of(path, catalogue):
        try:
            os.stat(place)
        except PermissionError:
            return place  # it may well be there, and reading it says what is wrong
        except OSError:
            continue
        return place
    if os.path.exists(path):
        raise UsageError(f"{path} is a pipe; save it as a file, and give that")
    where = f", here or in {catalogue}" if catalogue and not os.path.isabs(path) else ""
    raise UsageError(f"{path} does not exist{where}; give a package's folder or archive")


def target_at(place: str, catalogue: str | None, to: int | str | None, migrations: str | None) -> Target:
    """`to`, or the target of the catalogue around a place, or that of `catalogue`, or the newest."""
    around = catalogue_around(place)
    if around and own_target(around, is_needed=to is None):
        return choose_target(around, to, migrations)
    return choose_target(catalogue, to, migrations)
