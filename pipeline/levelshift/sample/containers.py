"""Packing a synthetic package as the game does, with the standard library's own writers."""

import gzip
import io
import tarfile
import zipfile
from collections.abc import Mapping
from pathlib import Path

import zstandard

from levelshift.results import Container

_GAME_TIME = 315532800
"""The mtime of every tar entry: the start of 1980."""


class _Unseekable(io.BytesIO):
    """Makes zipfile stream, with data descriptors."""

    def seek(self, *_: int) -> int:
        raise io.UnsupportedOperation


def write_package(path: Path, container: Container, files: Mapping[str, bytes]) -> int:
    """Write files as a folder or an archive, and return the bytes written. `path` has no extension yet."""
    if container is not Container.FOLDER:
        path.parent.mkdir(parents=True, exist_ok=True)
        return Path(f"{path}.{container}").write_bytes(pack(container, files))
    for name, content in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(content)
    return sum(map(len, files.values()))


def pack(container: Container, files: Mapping[str, bytes]) -> bytes:
    """An archive of these files, in their order."""
    if container is Container.ZIP:
        stream = _Unseekable()
        with zipfile.ZipFile(stream, "w") as archive:
            for name, content in files.items():
                info = zipfile.ZipInfo(name)
                info.external_attr = 0o100644 << 16
                archive.writestr(info, content, zipfile.ZIP_DEFLATED, 9)
        return stream.getvalue()
    plain = io.BytesIO()
    with tarfile.open(fileobj=plain, mode="w", format=tarfile.USTAR_FORMAT) as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            member.mtime = _GAME_TIME
            tar.addfile(member, io.BytesIO(content))
    if container is Container.TAR_GZ:
        return gzip.compress(plain.getvalue(), 6, mtime=0)
    return zstandard.ZstdCompressor(write_checksum=True).compress(plain.getvalue())
