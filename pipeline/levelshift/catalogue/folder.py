"""A package whose documents are files of their own."""

import os
from collections.abc import Collection, Iterator, Sequence

from levelshift.catalogue.store import open_regular, too_large
from levelshift.disk.reading import CHUNK, read_at
from levelshift.results import Container


class Folder:
    """A folder's documents, or with the container `file`, one document that is a package of its own."""

    def __init__(self, path: str, names: Sequence[str], container: Container = Container.FOLDER) -> None:
        self.container = container
        self.path = path
        self.names = names
        self.seen: dict[str, os.stat_result] = {}

    def read(self, name: str, limit: int) -> bytes:
        """Read a whole document, and remember the status of its file."""
        path = f"{self.path}/{name}"
        fd, status = open_regular(path)
        try:
            self.seen.setdefault(path, status)
            if status.st_size > limit:
                raise too_large(limit)
            return read_at(fd, 0, status.st_size)
        finally:
            os.close(fd)

    def stream(self, names: Collection[str]) -> Iterator[tuple[str, Iterator[bytes]]]:
        """Yield some documents' content in bounded pieces."""
        return ((name, _pieces(f"{self.path}/{name}")) for name in self.names if name in names)

    def check(self) -> None:
        """Do nothing, since loose files have no checksums."""

    def close(self) -> None:
        """Do nothing, since no file stays open."""


def _pieces(path: str) -> Iterator[bytes]:
    fd, _ = open_regular(path)
    with open(fd, "rb", buffering=0) as file:
        while piece := file.read(CHUNK):
            yield piece
