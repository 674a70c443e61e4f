"""Whether something has changed since an earlier run. That run stored a hash, which is taken again.

There is one hash for each question. They are all stored, so what goes into one must never change.

- May `--deep-changed` skip this package? `PackageStamp.text` covers the status of its documents, and the
  names of its media. No file is opened. A restore, a remount or a hard link changes it too, which only costs
  another check.
- Is this the upload whose problem was reported? `PackageStamp.extent` leaves out inode numbers and ctimes, so
  that it outlasts those events. `digest_of_upload` asks the same of the content, which it has to read.
- May an item of a tree differ from what the record says? `stamp_item` covers every file, media included,
  with its mode and owner, since a tree must follow those too. Where it has changed, `ListedFile.digest`
  decides by the content.
- May `--deep-changed` skip an item of a tree? `content_stamp`, in `state/record.py`, covers the digests that
  the record has of it.
- Did levelshift 0.2.0 put this file in a tree? That release kept no digests, so `stamp_of_early_copy` stands
  in for one.

`baseline.py` tells whether a file has changed during one run.
"""

import marshal
import os
import stat
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest, xxh3_128_hexdigest

from levelshift.catalogue.archives import named_like_archive
from levelshift.catalogue.files import ListedFile
from levelshift.catalogue.layout import DOCUMENT_NAMES, document_stems, is_whole
from levelshift.catalogue.listing import DEEPEST, Listing, list_library
from levelshift.catalogue.store import PACKAGE_LIMITS
from levelshift.disk.reading import digest_at, is_open_for_writing


class PackageStamp(Struct, frozen=True, gc=False):
    """What the status of a package's files was, to tell without reading them that nothing has changed."""

    text: str
    """Two hashes: of inode numbers, sizes and mtimes, and of ctimes. `+` joins them if a file has links."""
    extent: str
    """A hash of only the names, sizes and mtimes. It changes only when a file is written."""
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


def stamp_item(files: Iterable[ListedFile], *, with_folders: bool) -> str:
    """A hash of the names and status of a tree's item. While that stays, so do its content and its access."""
    numbers: list[tuple[object, ...]] = []
    for file in files:
        status = file.status
        access = (status.st_ctime_ns, status.st_mode, status.st_uid, status.st_gid)
        if not stat.S_ISDIR(status.st_mode):
            numbers.append((file.path, access, status.st_ino, status.st_size, status.st_mtime_ns))
        elif with_folders:
            numbers.append((file.path, access))
    # Marshal's version 2 gives equal values equal bytes, and is several times as quick as `repr`.
    return xxh3_128_hexdigest(marshal.dumps(sorted(numbers), 2))


def stamp_of_early_copy(file: ListedFile) -> str:
    """What a tree's record has in place of a digest, for a file that levelshift 0.2.0 put there."""
    status = file.status
    return xxh3_64_hexdigest(struct.pack("<2Qq", status.st_ino, status.st_size, status.st_mtime_ns))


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
