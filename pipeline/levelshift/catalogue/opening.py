"""Opening a package: its container, and the layout of its documents."""

import os
from collections.abc import Collection

from msgspec import Struct
from msgspec.structs import replace

from levelshift.catalogue.archives import NotAPackageError, looks_like_archive, open_archive
from levelshift.catalogue.layout import (
    LIBRARY,
    METADATA_LIMIT,
    Document,
    PackageLayout,
    archive_layout,
    document_limit,
    document_named,
    is_profile,
    package_layout,
    root_layout,
)
from levelshift.catalogue.listing import Listing, list_library
from levelshift.catalogue.store import (
    PACKAGE_LIMITS,
    PROFILE_LIMITS,
    FolderStore,
    Store,
    encrypted,
    is_loose,
    not_regular,
)
from levelshift.catalogue.tar import Tar, TarScan
from levelshift.catalogue.zip import Zip
from levelshift.disk.swap import status_of
from levelshift.encoding import JSON
from levelshift.encoding.json.text import check_size
from levelshift.problems import ChangedError, DamagedError, LockedError, PackageError, Reason
from levelshift.results import Container, Kind, Note

# A tar is read front to back, so it must be told what to keep in memory on the way.
EVERY_DOCUMENT = TarScan(document_limit)


class OpenPackage(Struct, frozen=True, gc=False):
    """A package that can be read. Whoever opened it closes its store."""

    store: Store
    layout: PackageLayout


class OpenFailure(Struct, frozen=True, gc=False):
    """What was learnt of something before a problem kept it from being opened."""

    problem: Exception
    container: Container = Container.OTHER
    layout: PackageLayout | None = None
    """Set if it is a package for certain."""


def open_folder(path: str, listing: Listing, *, with_library: bool) -> OpenPackage | OpenFailure:
    """Open a folder as a level or collection.

    `with_library` takes in a collection's entries, and not only its manifest.
    """
    names = listing.documents
    irregular = listing.irregular
    layout = None
    try:
        layout = root_layout(names)
        if with_library and layout.kind is Kind.COLLECTION:
            library = list_library(path)
            names += library.documents
            irregular += library.irregular
            layout = package_layout(names)
        for name in irregular:
            # A document that another shadows may be anything, since nobody opens it.
            if name.lower() in LIBRARY or any(name == chosen.name for chosen in layout.every_document):
                raise not_regular(link=os.path.islink(f"{path}/{name}")).in_document(name)
    except (PackageError, OSError) as problem:
        return OpenFailure(problem, Container.FOLDER, layout or PackageLayout(Kind.LEVEL))
    return OpenPackage(FolderStore(path, names), layout)


def open_bare_document(path: str, domain: str) -> OpenPackage:
    """Open a file of a game data folder as a package of its own."""
    folder, name = os.path.split(path)
    layout = PackageLayout(Kind.DOCUMENT, documents=(document_named(name, domain),))
    return OpenPackage(FolderStore(folder, [name], Container.FILE), layout)


def open_file(path: str, scan: TarScan, *, player_data: bool) -> OpenPackage | OpenFailure | None:
    """Open a file as an archive. Returns None for one that is no package, and so gets no row."""
    containers = [Container.OTHER]  # the row of an archive that fails to open still says which kind it is
    try:
        archive = open_archive(path, scan, containers.append)
    except NotAPackageError:
        return None
    except (PackageError, OSError) as problem:
        return OpenFailure(problem, containers[-1])
    opened = _accept(archive, player_data)
    if not isinstance(opened, OpenPackage):
        archive.close()
    return opened


def open_irregular(path: str) -> OpenFailure | None:
    """Give a link, pipe or device its problem, or return None unless it stands in for a package."""
    if os.path.isdir(path) or looks_like_archive(path):
        return OpenFailure(not_regular(link=os.path.islink(path)))
    return None


def open_recorded(
    root: str, path: str, container: Container, names: Collection[str], *, in_memory: bool
) -> Store:
    """Open the package that a journal entry names, for some of its documents, without judging it.

    Unless they are wanted `in_memory`, a tar's documents can only be streamed.
    """
    files = [path]
    if container is Container.FOLDER:
        files = [f"{path}/{name}" for name in names]
    if any(passes_a_link(root, os.path.dirname(file)) for file in files):
        raise ChangedError(Reason.MODIFIED, "a symbolic link has taken its place")
    full = os.path.normpath(f"{root}/{path}")
    if is_loose(container):
        folder = full if container is Container.FOLDER else os.path.dirname(full)
        return FolderStore(folder, [name for name in names if status_of(f"{folder}/{name}")], container)
    kept = names if in_memory else ()
    scan = TarScan(lambda name: PACKAGE_LIMITS.entry_bytes if name in kept else 0, undoing=True)
    try:
        archive = open_archive(full, scan)
    except NotAPackageError:
        raise ChangedError(Reason.MODIFIED, "it is no longer an archive") from None
    try:
        if isinstance(archive, Zip):
            archive.accept(PROFILE_LIMITS)  # the wider ones, since the package may be a profile
    except PackageError:
        archive.close()
        raise
    return archive


def read_document(store: Store, document: Document) -> bytes:
    """Read a document's bytes. Raises if it is encrypted or over a limit."""
    if document.encrypted:
        raise encrypted()
    data = store.read(document.name, document.limit)
    if document.codec is JSON and document.limit == METADATA_LIMIT:
        check_size(data)
    return data


def passes_a_link(root: str, relative: str) -> bool:
    """Whether any folder on the way from the root is a symbolic link, which could lead out of it."""
    path = root
    for name in relative.split("/"):
        path = os.path.join(path, name)
        if os.path.islink(path):
            return True
    return False


def _accept(archive: Zip | Tar, player_data: bool) -> OpenPackage | OpenFailure | None:
    """Find an archive's layout, and check that the game would open it, as far as its directory tells."""
    profile = is_profile(archive.names)
    if profile and not player_data:
        return None
    layout = PackageLayout(Kind.PROFILE) if profile else None
    try:
        if isinstance(archive, Zip):
            archive.accept(PROFILE_LIMITS if profile else PACKAGE_LIMITS)
        elif profile:
            raise DamagedError(Reason.UNSUPPORTED_ARCHIVE, "the game opens a profile only as a zip")
        layout = archive_layout(archive.names)
        if isinstance(archive, Tar) and archive.has_several_members:
            layout = replace(layout, notes=(*layout.notes, Note.SEVERAL_MEMBERS))
        if layout.kind is Kind.LEVEL and layout.levels[0].protected:
            raise LockedError(Reason.ENCRYPTED, "its level is encrypted, so the game cannot import it")
    except PackageError as problem:
        return OpenFailure(problem, archive.container, layout)
    return OpenPackage(archive, layout)
