"""The record of a tree: its source, and the content of each file that we put there.

`.levelshift/copies.json` names the source. The files are rows of `.levelshift/copies.sqlite`, which never
changes once it has that name. So workers read it without locks, which not every share has.
"""

import os
import sqlite3
import threading
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import starmap
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

from levelshift.catalogue.listing import ROOT
from levelshift.catalogue.roots import STATE
from levelshift.disk import operations
from levelshift.errors import RunError
from levelshift.state.folder import local, portable, read_state, replace_state

VERSION = 2

_ROWS_AT_ONCE = 256

_TABLE = """CREATE TABLE IF NOT EXISTS copies (
    folded BLOB, path BLOB, package BLOB, original TEXT, content TEXT, made_for TEXT,
    source_hint TEXT, tree_hint TEXT, linked_inode TEXT, PRIMARY KEY (folded, path)
) WITHOUT ROWID"""
_COLUMNS = "path, package, original, content, made_for, source_hint, tree_hint, linked_inode"


class CopyRecord(Struct, frozen=True, array_like=True, gc=False):
    """A file or folder of ours in the tree. Names are bytes, so that no locale changes them."""

    path: bytes
    package: bytes | None
    original: str | None
    """The digest of the source's file."""
    content: str | None
    """The digest of ours. Both are None for a file that 0.2.0 put there, until a run has read it."""
    made_for: str | None = None
    """The target and build that migrated it. None if it was copied as it is."""
    source_hint: str = ""
    tree_hint: str = ""
    """The numbers that the two files had. They only save reading them again."""
    linked_inode: str | None = None
    """Set for a hard link to the source's file."""


class RecordUpdate(Struct, frozen=True):
    """A change of the record."""

    forgotten: tuple[bytes, ...] = ()
    copies: tuple[CopyRecord, ...] = ()


class TreeMarker(Struct):
    """`copies.json`, which makes a folder a tree."""

    version: int
    source: str
    copies: dict[str, list[str | bool | None]]
    """Version 1 had the record here."""


class TreeRecord:
    """The rows of one tree, as they were when the run began. Threads take turns to read them."""

    def __init__(self, root: str, database: sqlite3.Connection | None) -> None:
        self._root = root
        self._database = database
        self._lock = threading.Lock()

    def beneath(self, path: str) -> Iterator[CopyRecord]:
        """The rows at or beneath a path, in any letter case."""
        start = b"" if path == ROOT else _folded(os.fsencode(path))
        # No folded name holds the last of these bytes, since it is no UTF-8.
        query = f"SELECT {_COLUMNS} FROM copies WHERE folded >= ? AND folded < ?"
        return starmap(CopyRecord, self._rows(query, start, start + b"\xff"))

    def packages(self) -> Iterator[str]:
        return (os.fsdecode(path) for (path,) in self._rows("SELECT path FROM copies WHERE path = package"))

    def close(self) -> None:
        if self._database:
            self._database.close()

    def _rows(self, query: str, *values: bytes) -> Iterator[tuple[Any, ...]]:
        if self._database is None:  # as in a first build
            return
        try:
            with self._lock:
                cursor = self._database.execute(query, values)
                rows = cursor.fetchmany(_ROWS_AT_ONCE)
            yield from rows
            while len(rows) == _ROWS_AT_ONCE:
                with self._lock:
                    rows = cursor.fetchmany(_ROWS_AT_ONCE)
                yield from rows
        except sqlite3.Error as error:
            raise _damaged(self._root, error) from error


def read_marker(root: str) -> TreeMarker | None:
    """Read `copies.json`. None for a folder that is no tree."""
    path = _marker_path(root)
    marker = read_state(path, TreeMarker)
    if marker is None and os.path.lexists(path):
        raise RunError(f"{path} is damaged; restore it from a backup, or build the tree in a new folder")
    if marker and marker.version > VERSION:
        raise RunError(f"{path} has version {marker.version}, and this levelshift reads {VERSION}; update it")
    return marker


def is_tree(root: str) -> bool:
    """Whether `--into` built this folder. Anyone who may read the folder can tell."""
    return os.path.lexists(_marker_path(root))


def source_of(root: str) -> str | None:
    """The catalogue that a tree follows. None for a folder that is no tree."""
    marker = read_marker(root)
    return local(marker.source) if marker else None


def mark_as_tree(root: str, source: str) -> None:
    """Make a folder a tree of this source. That must be durable before anything is put in it."""
    replace_state(_marker_path(root), TreeMarker(VERSION, portable(source), {}))


def unmark(root: str) -> None:
    """Make a tree a catalogue of its own."""
    operations.remove(_marker_path(root))
    operations.remove(_rows_path(root))


def open_record(root: str) -> TreeRecord:
    """Open the tree's record, which is empty if the tree has none."""
    if not os.path.exists(_rows_path(root)):
        return TreeRecord(root, None)
    with _naming_damage(root):
        uri = f"{Path(_rows_path(root)).as_uri()}?immutable=1"
        return TreeRecord(root, sqlite3.connect(uri, uri=True, check_same_thread=False))


def record_in_memory(root: str, updates: Iterable[RecordUpdate]) -> TreeRecord:
    """A record that has only these updates and is never stored, for a run that may not write."""
    database = sqlite3.connect(":memory:", check_same_thread=False)
    _apply(database, updates)
    return TreeRecord(root, database)


def update_record(root: str, updates: Iterable[RecordUpdate]) -> None:
    """Replace the record by a changed one, durably. Only the holder of the lock may."""
    path = _rows_path(root)
    operations.remove(f"{path}.new")
    fd = operations.create_like_folder(f"{path}.new")
    try:
        if os.path.exists(path):
            with open(path, "rb") as old:
                operations.copy(fd, old.fileno(), 0, os.fstat(old.fileno()).st_size)
        uri = f"{Path(f'{path}.new').as_uri()}?nolock=1"
        with _naming_damage(root), closing(sqlite3.connect(uri, uri=True)) as database:
            database.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
            _apply(database, updates)
        operations.sync(fd)
    finally:
        operations.close(fd)
    operations.rename(f"{path}.new", path)
    operations.sync_folders([os.path.dirname(path)])


def _apply(database: sqlite3.Connection, updates: Iterable[RecordUpdate]) -> None:
    database.execute(_TABLE)
    for update in updates:
        keys = [(_folded(path), path) for path in update.forgotten]
        database.executemany("DELETE FROM copies WHERE folded = ? AND path = ?", keys)
        rows = [(_folded(copy.path), *astuple(copy)) for copy in update.copies]
        database.executemany("REPLACE INTO copies VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
    database.commit()


def _folded(path: bytes) -> bytes:
    """The rows' order. With the slash, all that is at or beneath a path starts alike."""
    return path.decode(errors="replace").casefold().encode() + b"/"


@contextmanager
def _naming_damage(root: str) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise _damaged(root, error) from error


def _damaged(root: str, error: sqlite3.Error) -> RunError:
    return RunError(
        f"cannot use {_rows_path(root)}: {error}; if it is damaged, delete it, "
        "and the next run knows the tree's files by their content"
    )


def _marker_path(root: str) -> str:
    return f"{root}/{STATE}/copies.json"


def _rows_path(root: str) -> str:
    return f"{root}/{STATE}/copies.sqlite"
