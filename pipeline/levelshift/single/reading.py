"""Reading the documents at a path that a user names, be it a package or a bare file."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from msgspec.structs import replace

from levelshift.catalogue.folder import Folder
from levelshift.catalogue.layout import DOCUMENT_NAMES, ROOT_DOMAINS, Document, Layout, document_named
from levelshift.catalogue.opening import EVERY_DOCUMENT, Opened, Unopened
from levelshift.catalogue.store import PACKAGE_LIMITS, open_regular
from levelshift.encoding import BLOB
from levelshift.errors import RunError, UsageError
from levelshift.problems import PackageError
from levelshift.reasons import problem_of
from levelshift.results import Container, Kind
from levelshift.stages.discover import FileType, discover_package, open_package
from levelshift.stages.job import Job
from levelshift.stages.named import found_named

UNKNOWN = ""
"""The domain of a bare file whose name does not tell it."""

_BLOB_START = b"BHBO"
_ENDINGS = re.compile(r"\.(?:json|blob)(?:\.gpg)?\Z")
_MOST_NAMES = 30


def job_beside(place: str, to: int | str | None = None, migrations: str | None = None) -> Job:
    """A job that reads all of whatever is at this place."""
    return Job(root=os.path.dirname(place), to=to, migrations=migrations, deep=True, player_data=True)


def open_named(place: str) -> Opened:
    """A bare file opens as a package of the kind `document`. Whoever opens it closes its store."""
    job = job_beside(place)
    os.stat(place)  # or what we may not see would count as no package
    found = found_named(job, os.path.basename(place))
    package = discover_package(job, found)
    if found.file_type is FileType.IRREGULAR or (package.listing and not package.listing.documents):
        raise UsageError(f"{place} is not a package or a document; give a package's folder, or a file")
    opened = open_package(job, package, EVERY_DOCUMENT)
    if isinstance(opened, Unopened):
        raise opened.problem
    return opened or _open_bare(place)


@contextmanager
def stopping_on_problem(what: str, advice: str = "") -> Iterator[None]:
    """With no report to put it in, a package's problem ends the command."""
    try:
        yield
    except (PackageError, MemoryError) as problem:
        raise RunError(f"{what}: {problem_of(problem).message}{advice}") from problem


def stem_of(name: str) -> str:
    """A document's name, whatever its encoding and letter case."""
    return _ENDINGS.sub("", name.lower())


def names_matching(wanted: str, names: Sequence[str]) -> list[str]:
    """The documents that a user may mean. The endings and the leading folders can be left out."""
    if wanted in names:
        return [wanted]
    stem = stem_of(wanted)
    whole = [name for name in names if stem_of(name) == stem]
    return whole or [name for name in names if stem_of(name).endswith(f"/{stem}")]


def listed(names: Sequence[str]) -> str:
    """As many names as a message holds."""
    text = ", ".join(names[:_MOST_NAMES])
    if len(names) > _MOST_NAMES:
        return f"{text} and {len(names) - _MOST_NAMES:,} more, which 'levelshift inspect' lists"
    return text


def _open_bare(place: str) -> Opened:
    folder, name = os.path.split(place)
    layout = Layout(Kind.DOCUMENT, documents=(_bare_document(place, name),))
    return Opened(Folder(folder, [name], Container.FILE), layout)


def _bare_document(place: str, name: str) -> Document:
    """A copy or a backup can have any name, so its first bytes tell its encoding."""
    fd, _ = open_regular(place)
    with open(fd, "rb") as file:
        codec = BLOB if file.read(len(_BLOB_START)) == _BLOB_START else None
    if name.lower() in DOCUMENT_NAMES:
        document = document_named(name, ROOT_DOMAINS[stem_of(name)])
    else:
        document = replace(document_named(name, UNKNOWN), limit=PACKAGE_LIMITS.entry_bytes)
    return replace(document, codec=codec or document.codec)
