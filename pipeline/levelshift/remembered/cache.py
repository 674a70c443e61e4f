"""What `--deep-changed` remembers: each package's result from when it was last checked in full.

It is only a cache. It lies in the reports folder, since a preflight writes nowhere else. Whatever goes
wrong with it, the packages are simply checked again.
"""

import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any, TypeAlias

import msgspec
from msgspec.structs import astuple, replace
from xxhash import xxh3_64_digest, xxh3_64_hexdigest

from levelshift.disk import operations
from levelshift.log import log
from levelshift.results import Basis, DomainRow, Outcome, Result
from levelshift.spelling import raw_path

_FOLDER = ".remembered"
_KEPT_PER_CATALOGUE = 3
"""So that a rehearsal of the next release does not evict what the night remembers."""
_BUSY_SECONDS = 2.0
_NEVER_REMEMBERED = (Outcome.FAILED, Outcome.CHANGED, Outcome.MIGRATED)

_TABLE = """CREATE TABLE IF NOT EXISTS packages (
    path BLOB PRIMARY KEY, stamp TEXT, is_pending INTEGER, run_id TEXT, checksum BLOB, result BLOB, rows BLOB
)"""

_StoredRow: TypeAlias = tuple[str, str | None, int | None, int | None, int, Outcome, Basis, bool]
"""The fields of a `DomainRow`, without their names."""

_decode_result = msgspec.msgpack.Decoder(Result).decode
_decode_rows = msgspec.msgpack.Decoder(list[_StoredRow]).decode


class DeepCache:
    """The cache of one catalogue. `holds_for` names all else that its results depend on."""

    def __init__(self, reports: str, catalogue_id: str, holds_for: str, run_id: str) -> None:
        self._holds_for = holds_for.encode()
        self._run_id = run_id
        self._folder = f"{reports}/{_FOLDER}"
        self._prefix = catalogue_id
        self._path = f"{self._folder}/{self._prefix}-{xxh3_64_hexdigest(self._holds_for)}.sqlite"
        self._database = _forgetful_database()
        self._open()
        if not os.path.exists(self._path):
            self._open()  # it was damaged, and has been removed

    def stamps(self, paths: Sequence[str], *, with_pending: bool) -> dict[str, str]:
        """The stamp that each of these packages had when it was checked."""
        with self._transaction() as database:
            rows = _select(database, "stamp, is_pending", paths)
            return {
                path: s
                for path, s, is_pending in rows
                if isinstance(s, str) and (with_pending or not is_pending)
            }
        return {}

    def recall(self, stamps: Mapping[str, str]) -> Iterator[tuple[str, Result]]:
        """The results of these paths at these stamps, as far as they are still there and sound."""
        with self._transaction() as database:
            for path, checksum, result, rows in _select(database, "checksum, result, rows", stamps):
                is_sound = isinstance(result, bytes) and isinstance(rows, bytes)
                if is_sound and checksum == self._checksum(os.fsencode(path), stamps[path], result, rows):
                    yield path, replace(_decode_result(result), domains=_domain_rows(rows))

    def remember(self, results: Iterable[Result]) -> None:
        """Keep the results of the packages that were checked in full.

        One whose check failed is forgotten, so that it is checked again.
        """
        packages = (result for result in results if result.is_package)
        relevant = [
            result for result in packages if _is_checked(result) or result.outcome in _NEVER_REMEMBERED
        ]
        if not relevant:
            return
        with self._transaction("IMMEDIATE") as database:
            for result in relevant:
                key = raw_path(result.path, result.path_bytes)
                stamp = result.stamps.numbers if result.stamps else None
                if result.outcome in _NEVER_REMEMBERED or stamp is None:
                    database.execute("DELETE FROM packages WHERE path = ?", (key,))
                else:
                    database.execute(
                        "REPLACE INTO packages VALUES (?, ?, ?, ?, ?, ?, ?)", self._row(key, stamp, result)
                    )

    def forget_the_rest(self) -> None:
        """Forget the packages that this run did not meet. Call it only if the run has checked every one."""
        with self._transaction("IMMEDIATE") as database:
            database.execute("DELETE FROM packages WHERE run_id < ?", (self._run_id,))

    def close(self) -> None:
        """Stop using it."""
        self._database.close()

    def _open(self) -> None:
        with self._guarded():
            operations.ensure_folder(self._folder)
            os.close(operations.open_like_folder(self._path))
            self._evict_others()
            self._database.close()
            self._database = sqlite3.connect(self._path, timeout=_BUSY_SECONDS, isolation_level=None)
            # A crash may damage it, which the checksums show.
            self._database.executescript(f"PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF; {_TABLE}")

    def _evict_others(self) -> None:
        with suppress(OSError):
            os.utime(self._path)
            own = [entry for entry in os.scandir(self._folder) if entry.name.startswith(self._prefix)]
            own.sort(key=lambda entry: (entry.path == self._path, entry.stat().st_mtime_ns), reverse=True)
            for entry in own[_KEPT_PER_CATALOGUE:]:
                operations.remove(entry.path)

    def _row(self, key: bytes, stamp: str, result: Result) -> tuple[object, ...]:
        # Stored apart, since most packages have the same rows, which are then decoded only once.
        rows = msgspec.msgpack.encode([astuple(row) for row in result.domains])
        bare = replace(result, domains=(), losses=(), files=(), seconds=0.0)
        encoded = msgspec.msgpack.encode(bare)
        checksum = self._checksum(key, stamp, encoded, rows)
        return key, stamp, result.outcome is Outcome.PENDING, self._run_id, checksum, encoded, rows

    def _checksum(self, key: bytes, stamp: str, result: bytes, rows: bytes) -> bytes:
        return xxh3_64_digest(b"\0".join([self._holds_for, key, stamp.encode(), result, rows]))

    @contextmanager
    def _transaction(self, kind: str = "DEFERRED") -> Iterator[sqlite3.Connection]:
        """A transaction. Keep it short, since the night and the weekly check may overlap."""
        with self._guarded():
            self._database.execute(f"BEGIN {kind}")
        with self._guarded():
            yield self._database
            self._database.commit()

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError, UnicodeDecodeError) as error:
            log.warning("cannot use %s, so packages are checked again: %s", self._path, error)
            self._database.close()
            self._database = _forgetful_database()
            if getattr(error, "sqlite_errorcode", None) != sqlite3.SQLITE_BUSY:
                with suppress(OSError):
                    operations.remove(self._path)


def _select(database: sqlite3.Connection, columns: str, paths: Iterable[str]) -> Iterator[tuple[Any, ...]]:
    """A batch's rows, each with its path first. One query is quicker than one for each."""
    by_key = {os.fsencode(path): path for path in paths}
    query = f"SELECT path, {columns} FROM packages WHERE path IN ({', '.join('?' * len(by_key))})"
    return ((by_key[key], *values) for key, *values in database.execute(query, [*by_key]) if key in by_key)


def forget_all(reports: str) -> None:
    operations.remove_or_leave(f"{reports}/{_FOLDER}")


def _is_checked(result: Result) -> bool:
    return result.stamps is not None and result.stamps.is_checked


def _forgetful_database() -> sqlite3.Connection:
    """Stands in for a cache that is out of use. It is empty, and stays so."""
    database = sqlite3.connect(":memory:", isolation_level=None)
    database.executescript(
        f"{_TABLE}; CREATE TRIGGER forget BEFORE INSERT ON packages BEGIN SELECT RAISE(IGNORE); END"
    )
    return database


@lru_cache(maxsize=256)
def _domain_rows(encoded: bytes) -> tuple[DomainRow, ...]:
    return tuple(replace(DomainRow(*row), basis=Basis.REMEMBERED) for row in _decode_rows(encoded))
