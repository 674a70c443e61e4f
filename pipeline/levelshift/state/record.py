"""The record of a tree: what each item's source was, what we put in the tree, and by which build.

`.levelshift/copies.json` names the source. The rest is in `.levelshift/copies.sqlite`, which never changes
once it has that name. So workers read it without locks, which not every share has.

A run updates it only after its report is out. So whatever differs from the record is still to be reported.
"""

import os
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from xxhash import xxh3_128_hexdigest

from levelshift.catalogue.roots import STATE
from levelshift.disk import operations
from levelshift.errors import RunError
from levelshift.log import log
from levelshift.state.folder import local, portable, read_state, replace_state

VERSION = 3

_ROWS_AT_ONCE = 256
_SMALL_ROW = 4096
_TABLE = """CREATE TABLE IF NOT EXISTS items (
    folded BLOB, path BLOB, is_package INTEGER, staged TEXT, row BLOB, PRIMARY KEY (folded, path)
) WITHOUT ROWID; DROP TABLE IF EXISTS copies"""


class Content(Struct, frozen=True, array_like=True, gc=False):
    """A content that is ours at a path in the tree. Paths are bytes, so that no locale changes them."""

    path: bytes
    digest: str
    original: str | None = None
    """The digest of the source's file, if a run has compared the two."""


class ItemRecord(Struct, frozen=True, array_like=True, gc=False):
    """One item's row. Its contents tell our files from someone else's, and its stamps only save reading."""

    path: bytes
    is_package: bool
    contents: list[Content]
    made_for: str | None = None
    """The target and build that migrated it. None if it was copied as it is."""
    source_stamp: str = ""
    tree_stamp: str = ""
    staged: str | None = None
    """Its name in `staging/`. It makes the row a note, which a worker journals before it moves the item.

    The contents are then both the old and the new, and no report has said which of them the tree has.
    """


class RecordUpdate(Struct, frozen=True, gc=False):
    """A change of the record: the rows of some paths go, and another may come."""

    forgotten: list[bytes]
    item: ItemRecord | None


_decode = msgspec.msgpack.Decoder(ItemRecord).decode


class TreeMarker(Struct):
    """`copies.json`, which makes a folder a tree."""

    version: int
    source: str
    copies: dict[str, list[str | bool | None]]
    """Version 1 had the record here."""


class TreeRecord:
    """The rows of one tree, as they were when the run began. Threads take turns to read them."""

    def __init__(self, database: sqlite3.Connection | None) -> None:
        self._database = database
        self._lock = threading.Lock()

    def small_rows(self, paths: Sequence[str]) -> dict[bytes, ItemRecord]:
        """The rows of these paths, but for the large ones. One query is quicker than one for each."""
        condition = f"folded IN ({', '.join('?' * len(paths))}) AND length(row) < {_SMALL_ROW}"
        return {row.path: row for row in self._items(condition, *map(_folded, map(os.fsencode, paths)))}

    def at(self, path: str) -> Iterator[ItemRecord]:
        """The rows of a path, in any letter case."""
        return self._items("folded = ?", _folded(os.fsencode(path)))

    def beneath(self, path: str) -> Iterator[ItemRecord]:
        """The rows at or beneath a path, in any letter case."""
        start = _folded(os.fsencode(path))
        # No folded name holds the last of these bytes, since it is no UTF-8.
        return self._items("folded >= ? AND folded < ?", start, start + b"\xff")

    def notes(self) -> Iterator[ItemRecord]:
        """The rows of the items that a run was about to move, and never reported."""
        return self._items("staged NOT NULL")

    def every_row(self) -> Iterator[ItemRecord]:
        return self._items("TRUE")

    def packages(self) -> Iterator[str]:
        return (os.fsdecode(path) for (path,) in self.rows("SELECT path FROM items WHERE is_package"))

    def rows(self, query: str, *values: bytes) -> Iterator[tuple[Any, ...]]:
        """The answer to a query, as far as the file can be read. To lack a row is always safe."""
        if self._database is None:  # as in a first build
            return
        with suppress(sqlite3.DatabaseError):
            with self._lock:
                cursor = self._database.execute(query, values)
                rows = cursor.fetchmany(_ROWS_AT_ONCE)
            yield from rows
            while len(rows) == _ROWS_AT_ONCE:
                with self._lock:
                    rows = cursor.fetchmany(_ROWS_AT_ONCE)
                yield from rows

    def close(self) -> None:
        if self._database:
            self._database.close()

    def _items(self, condition: str, *values: bytes) -> Iterator[ItemRecord]:
        for (row,) in self.rows(f"SELECT row FROM items WHERE {condition}", *values):
            try:
                item = _decode(row)
            except (ValueError, TypeError):
                continue
            yield item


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
        return TreeRecord(None)
    os.close(os.open(_rows_path(root), os.O_RDONLY))  # one that we may not read must not pass for a lost one
    uri = f"{Path(_rows_path(root)).as_uri()}?immutable=1"
    return TreeRecord(sqlite3.connect(uri, uri=True, check_same_thread=False))


def temporary_record(updates: Iterable[RecordUpdate]) -> TreeRecord:
    """A record that has only these updates and is never stored, for a run that may not write."""
    database = sqlite3.connect("", check_same_thread=False)
    _apply(database, updates)
    return TreeRecord(database)


def drop_if_damaged(root: str) -> None:
    """Remove a record that SQLite finds fault with. Only the holder of the lock may."""
    with closing(open_record(root)) as record:
        is_sound = list(record.rows("PRAGMA quick_check")) == [("ok",)]
    if not is_sound and os.path.exists(_rows_path(root)):
        log.warning("%s is damaged, so the tree's files are compared with the source again", _rows_path(root))
        operations.remove(_rows_path(root))


def update_record(root: str, updates: Iterable[RecordUpdate]) -> None:
    """Replace the record by a changed one, durably. Only the holder of the lock may."""
    rest = iter(updates)
    first = next(rest, None)
    if first is None:
        return
    path = _rows_path(root)
    operations.remove(f"{path}.new")
    fd = operations.create_like_folder(f"{path}.new")
    try:
        if os.path.exists(path):
            with open(path, "rb") as old:
                operations.copy(fd, old.fileno(), 0, os.fstat(old.fileno()).st_size)
        with closing(sqlite3.connect(f"{Path(f'{path}.new').as_uri()}?nolock=1", uri=True)) as database:
            _apply(database, chain([first], rest))
        operations.sync(fd)
    except sqlite3.Error as error:
        raise RunError(f"cannot write {path}.new: {error}") from error
    finally:
        operations.close(fd)
    operations.rename(f"{path}.new", path)
    operations.sync_folders([os.path.dirname(path)])


def _apply(database: sqlite3.Connection, updates: Iterable[RecordUpdate]) -> None:
    database.executescript(f"PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; {_TABLE}")
    for update in updates:
        for path in update.forgotten:
            database.execute("DELETE FROM items WHERE folded = ? AND path = ?", (_folded(path), path))
        if item := update.item:
            row = (_folded(item.path), item.path, item.is_package, item.staged, msgspec.msgpack.encode(item))
            database.execute("REPLACE INTO items VALUES (?, ?, ?, ?, ?)", row)
    database.commit()


def _folded(path: bytes) -> bytes:
    """The rows' order. With the slash, all that is at or beneath a path starts alike."""
    return path.decode(errors="replace").casefold().encode() + b"/"


def _marker_path(root: str) -> str:
    return f"{root}/{STATE}/copies.json"


def _rows_path(root: str) -> str:
    return f"{root}/{STATE}/copies.sqlite"


def content_stamp(contents: Iterable[Content]) -> str:
    """What `--deep-changed` knows an item by: its content in the source and in the tree."""
    compared = sorted(
        (content.path, content.original, content.digest) for content in contents if content.original
    )
    return xxh3_128_hexdigest(ascii(compared).encode())
