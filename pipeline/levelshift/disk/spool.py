"""What waits in the folder for temporary files, so that memory does not grow with the catalogue."""

import errno
import pickle
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from tempfile import SpooledTemporaryFile, TemporaryFile, gettempdir
from typing import IO, Generic, TypeVar

from levelshift.errors import RunError

T = TypeVar("T")

_SPOOLED_BYTES = 1 << 20


class Spool(Generic[T]):
    """Values that wait in a temporary file."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(_SPOOLED_BYTES)  # noqa: SIM115
        self._count = 0
        self._end = 0

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[T]:
        self._file.seek(0)
        while self._file.tell() < self._end:
            yield from pickle.load(self._file)

    def add(self, values: Sequence[T]) -> None:
        """Append values. None may be added once reading has begun."""
        if values:
            with _naming_the_folder():
                pickle.dump(values, self._file)
                self._file.flush()
            self._count += len(values)
            self._end = self._file.tell()

    def close(self) -> None:
        """Delete the file."""
        with suppress(OSError):  # it tries once more to write what `add` could not
            self._file.close()


@contextmanager
def temporary_file() -> Iterator[IO[bytes]]:
    """A file that has no name."""
    with _naming_the_folder(), TemporaryFile() as file:
        yield file


@contextmanager
def _naming_the_folder() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        where = f"cannot write a temporary file in {gettempdir()}"
        raise RunError(f"{where}: {error.strerror}; free some space there, or set TMPDIR") from error
