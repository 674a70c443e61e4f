"""Finding and opening what a user names: a package, or a bare file.

A `path` is as the user gave it, and is what messages quote. A `place` is the real path that it stands for.
"""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from levelshift.catalogue.layout import DOCUMENT_NAMES, ROOT_DOMAINS, Document, PackageLayout, document_named
from levelshift.catalogue.opening import EVERY_DOCUMENT, OpenFailure, OpenPackage
from levelshift.catalogue.roots import catalogue_around
from levelshift.catalogue.selection import with_raw_bytes
from levelshift.catalogue.store import PACKAGE_LIMITS, FolderStore, open_regular
from levelshift.encoding import BLOB
from levelshift.engine import Target
from levelshift.errors import RunError, UsageError
from levelshift.problems import PackageError
from levelshift.reasons import problem_of
from levelshift.results import Container, Kind
from levelshift.run.targets import choose_target, own_target
from levelshift.stages.discover import FileType, discover_package, found_named, open_package
from levelshift.stages.run_setup import RunSetup

UNNAMED_DOMAIN = ""
"""The domain of a bare file whose name does not tell it."""

_BLOB_START = b"BHBO"
_ENDINGS = re.compile(r"\.(?:json|blob)(?:\.gpg)?\Z")


def possible_places(path: str, catalogue: str | None) -> list[str]:
    """The real paths that a name can mean, the likeliest first. None of them need exist."""
    if not path:
        raise UsageError("the path is empty; give a package's folder or archive")
    places = [path]
    if catalogue and not os.path.isabs(path):
        places.append(os.path.join(catalogue, path))
        places.append(os.path.join(catalogue, with_raw_bytes(path)))
    return [os.path.realpath(place) for place in places]


def existing_place(path: str, catalogue: str | None) -> str:
    """Find a package or document: as it is given, or else as the report's `path` column spells it."""
    for place in possible_places(path, catalogue):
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
    """Choose the target: `to`, or that of the catalogue around a place, or `catalogue`'s, or the newest."""
    around = catalogue_around(place)
    if around and own_target(around, is_needed=to is None):
        return choose_target(around, to, migrations)
    return choose_target(catalogue, to, migrations)


def setup_beside(place: str, to: int | str | None = None, migrations: str | None = None) -> RunSetup:
    """Make a setup that is rooted in the folder above a place, and reads all of what is there."""
    return RunSetup(root=os.path.dirname(place), to=to, migrations=migrations, deep=True, player_data=True)


def open_named(place: str) -> OpenPackage:
    """Open a package, or a bare file as a package of the kind `document`. The caller closes its store."""
    setup = setup_beside(place)
    os.stat(place)  # raises if we may not see it, which would otherwise be taken for no package
    found = found_named(setup, os.path.basename(place))
    package = discover_package(setup, found)
    if found.file_type is FileType.IRREGULAR or (package.listing and not package.listing.documents):
        raise UsageError(f"{place} is not a package or a document; give a package's folder, or a file")
    opened = open_package(setup, package, EVERY_DOCUMENT)
    if isinstance(opened, OpenFailure):
        raise opened.problem
    return opened or _open_bare(place)


@contextmanager
def stopping_on_problem(what: str, advice: str = "") -> Iterator[None]:
    """Turn a package's problem into a RunError, since these commands have no report to put it in."""
    try:
        yield
    except (PackageError, MemoryError) as problem:
        raise RunError(f"{what}: {problem_of(problem).message}{advice}") from problem


def stem_of(name: str) -> str:
    """A document's name in lower case and without its endings, which is the same in every encoding."""
    return _ENDINGS.sub("", name.lower())


def _open_bare(place: str) -> OpenPackage:
    folder, name = os.path.split(place)
    layout = PackageLayout(Kind.DOCUMENT, documents=(_bare_document(place, name),))
    return OpenPackage(FolderStore(folder, [name], Container.FILE), layout)


def _bare_document(place: str, name: str) -> Document:
    """The document that a bare file is. A backup can have any name, so its first bytes tell its encoding."""
    fd, _ = open_regular(place)
    with open(fd, "rb") as file:
        codec = BLOB if file.read(len(_BLOB_START)) == _BLOB_START else None
    if name.lower() in DOCUMENT_NAMES:
        document = document_named(name, ROOT_DOMAINS[stem_of(name)])
    else:
        document = replace(document_named(name, UNNAMED_DOMAIN), limit=PACKAGE_LIMITS.entry_bytes)
    return replace(document, codec=codec or document.codec)
