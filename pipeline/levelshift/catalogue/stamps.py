"""Telling one upload of a package from the next.

Its stamp is taken without opening a file, and can only show that nothing has changed: a restore, a remount
or a hard link changes it too. The digest of its upload is read from its content, and outlasts all of those.
"""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest, xxh3_128_hexdigest

from levelshift.catalogue.archives import named_like_archive
from levelshift.catalogue.layout import DOCUMENT_NAMES, document_stems, is_whole
from levelshift.catalogue.listing import DEEPEST, Listing, list_library
from levelshift.catalogue.store import PACKAGE_LIMITS
from levelshift.disk.reading import digest_at, is_open_for_writing


class PackageStamp(Struct, frozen=True, gc=False):
    """What the status of a package's files was, to tell without reading them that nothing has changed."""

    text: str
    """Two hashes: of inode numbers, sizes and mtimes, and of ctimes. `+` joins them if a file has links."""
    extent: str
    """A hash of only the names, sizes and mtimes. Nothing but an upload changes it."""
    may_nest: bool = False
    """Whether a name in the folder suggests another package."""
    size: int | None = None
    """Of a package that is one file."""


def stamp_file(path: str) -> PackageStamp | None:
    """The stamp of an archive, or of whatever else has a row. None if it is gone."""
    with suppress(OSError):
        status = os.lstat(path)
        size = status.st_size if stat.S_ISREG(status.st_mode) else None
        return replace(_stamp([("", status)], 0), size=size)
    return None


def stamp_folder(path: str, listing: Listing) -> PackageStamp:
    """The stamp of a folder: its documents' status, and the names of its media, for `missing_media`."""
    stems = document_stems(listing.documents)
    statuses = [(name, os.lstat(f"{path}/{name}")) for name in _documents(path, listing)]
    names = 0
    may_nest = False
    for name in _other_names(path, listing.entries):
        names ^= xxh3_64_intdigest(os.fsencode(name))  # so that the order of listing plays no part
        may_nest = may_nest or _suggests_a_package(name)
        if may_nest and not is_whole(stems):
            # A stray document can stand above a whole catalogue, and those are not its media.
            names = 0
            break
    return _stamp(statuses, names, may_nest)


def digest_of_upload(path: str, listing: Listing | None) -> str | None:
    """A hash of the content and mtime of an archive, or of a folder's documents. None if unreadable."""
    parts = []
    try:
        for name in _documents(path, listing) if listing else [""]:
            file = os.path.join(path, name) if name else path
            status = os.lstat(file)
            is_read = stat.S_ISREG(status.st_mode) and status.st_size <= PACKAGE_LIMITS.total_bytes
            parts.append((os.fsencode(name), status.st_mtime_ns, is_read and digest_at(file)))
    except OSError:
        return None
    return xxh3_128_hexdigest(ascii(parts).encode())


def file_in_upload(path: str, listing: Listing | None) -> str | None:
    """The name of a file of the package that someone has open for writing, if there is one."""
    files = [path]
    if listing:
        files = []
        with suppress(OSError), os.scandir(path) as entries:
            files += [f"{path}/{name}" for name in _documents(path, listing)]
            files += [entry.path for entry in entries if not named_like_archive(entry.name)]
    # Merely opening a device can set it off.
    written = (file for file in files if os.path.isfile(file) and is_open_for_writing(file))
    return next(map(os.path.basename, written), None)


def _documents(path: str, listing: Listing) -> list[str]:
    documents = sorted(listing.documents)
    if "collection" in document_stems(listing.documents):
        documents += sorted(list_library(path).documents)
    return documents


def _stamp(
    statuses: Iterable[tuple[str, os.stat_result]], names: int, may_nest: bool = False
) -> PackageStamp:
    identity: list[object] = [names]
    extent: list[object] = [names]
    ctimes = []
    is_linked = False
    for name, status in statuses:
        identity += (name, status.st_ino, status.st_size, status.st_mtime_ns)
        extent += (name, status.st_size, status.st_mtime_ns)
        ctimes.append(status.st_ctime_ns)
        is_linked = is_linked or status.st_nlink > 1
    text = f"{_digest(identity)}{'+' if is_linked else '-'}{_digest(ctimes)}"
    return PackageStamp(text, _digest(extent), may_nest)


def _digest(values: list[object] | list[int]) -> str:
    return xxh3_64_hexdigest(ascii(values).encode())


def _other_names(path: str, listed: Iterable[os.DirEntry[str]] | None) -> Iterator[str]:
    """Every file beneath a package's folder, but for its own documents and for dot-files.

    `listed` is what lies directly in it, if that is known.
    """
    folders = [("", _entries(path) if listed is None else listed)]
    while folders:
        prefix, entries = folders.pop()
        for entry in entries:
            if entry.name.startswith("."):
                continue
            if entry.is_dir(follow_symlinks=False) and prefix.count("/") < DEEPEST:
                folders.append((f"{prefix}{entry.name}/", _entries(entry.path)))
            elif prefix or entry.name.lower() not in DOCUMENT_NAMES:
                yield prefix + entry.name


def _entries(path: str) -> Iterator[os.DirEntry[str]]:
    with suppress(OSError), os.scandir(path) as entries:
        yield from entries


def _suggests_a_package(name: str) -> bool:
    """Whether a file beneath a package's folder may be, or belong to, another package."""
    lower = name.lower()
    if lower.startswith("ai/") or lower in DOCUMENT_NAMES:
        return False
    return lower.rpartition("/")[2] in DOCUMENT_NAMES or named_like_archive(name)
