"""Recognising an archive by its first bytes, and opening it."""

import os
import re
from collections.abc import Callable

from levelshift.catalogue import zip_format
from levelshift.catalogue.store import encrypted, open_regular
from levelshift.catalogue.tar import Tar, TarScan
from levelshift.catalogue.zip import Zip
from levelshift.disk.reading import read_at
from levelshift.problems import DamagedError, Reason
from levelshift.results import Container

_ARCHIVE_SUFFIXES = (
    *(".zip", ".tar.gz", ".tgz", ".tar.zst", ".tzst"),
    *(".tar", ".tar.xz", ".txz", ".tar.bz2", ".tbz2", ".tbz", ".7z", ".rar", ".gpg"),
)
# zip and WinZip name the parts .z01, .z02 and last .zip. 7-Zip cuts a whole zip into .zip.001, .zip.002.
_ZIP_PART_NAME = re.compile(r"\.(?:z[0-9]{2,3}|zip\.[0-9]{3})\Z", re.IGNORECASE)
_FIRST_ZIP_PART = b"PK\x07\x08"

_START_BYTES = 10
_MAGIC = re.compile(
    rb"(?P<TAR_GZ>\x1f\x8b)|(?P<ZIP>PK(?:\x03\x04|\x05\x06|\x07\x08|00))"
    rb"|(?P<TAR_ZST>\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)"
)
_UNSUPPORTED = {
    "a 7z archive": re.compile(rb"7z\xbc\xaf\x27\x1c"),
    "a RAR archive": re.compile(rb"Rar!\x1a\x07"),
    "compressed with xz": re.compile(rb"\xfd7zXZ\x00"),
    "compressed with bzip2": re.compile(rb"BZh[1-9]1AY&SY"),
}
# The game's test, which one random file in ten passes; and the start of what `gpg --symmetric` writes.
_ANY_OPENPGP = re.compile(rb"[\x84-\x87\x8c-\x8f\xa0-\xa3\xa8-\xaf\xc1\xc3\xc8\xca\xcb\xd2]")
_SYMMETRIC_OPENPGP = re.compile(rb"[\x8c\xc3][\x04-\x7f][\x04\x05][\x01-\x0d][\x00-\x04]")


class NotAPackageError(Exception):
    """The file is neither an archive nor named like one, so it gets no row in the report."""


def named_like_archive(name: str) -> bool:
    """Whether the name promises an archive, so that the file gets a row whatever it holds."""
    base = os.path.basename(name)
    if base.startswith("._"):  # macOS's sidecar files
        return False
    return base.lower().endswith(_ARCHIVE_SUFFIXES) or _ZIP_PART_NAME.search(base) is not None


def looks_like_archive(path: str) -> bool:
    """Whether a path has an archive's name, or leads to a file that starts as one. It follows links."""
    if named_like_archive(path):
        return True
    if not os.path.isfile(path):  # merely opening a device can set it off
        return False
    try:
        # This does not wait, even if a pipe has taken the file's place by now.
        fd, _ = open_regular(os.path.realpath(path))
        try:
            return _MAGIC.match(read_at(fd, 0, _START_BYTES)) is not None
        finally:
            os.close(fd)
    except (OSError, DamagedError):
        return False


def open_archive(
    path: str, scan: TarScan, identified: Callable[[Container], None] = lambda _: None
) -> Zip | Tar:
    """Open a zip or a compressed tar. `identified` is told which it is, before anything in it can fail."""
    fd, status = open_regular(path)
    try:
        start = read_at(fd, 0, _START_BYTES)
        magic = _MAGIC.match(start)
        if not magic:
            raise _unopenable(path, fd, status.st_size, start)
        container = Container[str(magic.lastgroup)]
        identified(container)
        if container is Container.ZIP:
            return _open_zip(path, fd, status, start)
        return Tar(path, fd, status, container, scan)
    except BaseException:
        os.close(fd)
        raise


def _open_zip(path: str, fd: int, status: os.stat_result, start: bytes) -> Zip:
    try:
        return Zip(path, fd, status)
    except DamagedError as error:
        # A first part has no directory. But a zip that fitted into one part has, and opens like any other.
        is_part = start.startswith(_FIRST_ZIP_PART) or _ZIP_PART_NAME.search(path)
        if is_part and error.reason is Reason.BAD_ARCHIVE:
            raise zip_format.split_zip() from None
        raise


def _unopenable(path: str, fd: int, size: int, start: bytes) -> Exception:
    """The error for a file that starts like no archive that we read."""
    for what, magic in _UNSUPPORTED.items():
        if magic.match(start):
            return DamagedError(Reason.UNSUPPORTED_ARCHIVE, f"{what}, which the game does not open")
    if _SYMMETRIC_OPENPGP.match(start) or (path.lower().endswith(".gpg") and _ANY_OPENPGP.match(start)):
        return encrypted()
    if not named_like_archive(path):
        return NotAPackageError()
    if not start:
        return DamagedError(Reason.NOT_AN_ARCHIVE, "named like an archive, but the file is empty")
    if _ZIP_PART_NAME.search(path) or zip_format.is_last_part(fd, size):
        return zip_format.split_zip()
    message = "named like an archive, but it does not start as a zip, tar.gz or tar.zst does"
    return DamagedError(Reason.NOT_AN_ARCHIVE, message)
