"""The catalogues and trees that a reports folder knows. Each has an id, and an entry under that id.

A catalogue that levelshift has written to has its id in its state. Any other is known by its path, or else,
once it has moved, by its packages. Only that last case imports pyarrow.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from msgspec import Struct
from msgspec.structs import replace

from levelshift.disk import operations
from levelshift.errors import RunError
from levelshift.report.files import CURRENT_TABLES, current_file, own_file
from levelshift.spelling import raw_path
from levelshift.state.folder import local, portable, read_state, replace_state
from levelshift.state.identity import (
    CatalogueId,
    came_along,
    has_moved,
    id_in,
    identity_of,
    is_elsewhere,
    new_catalogue_id,
)
from levelshift.state.lock import lock_within

_ENTRY = ".json"
_LOCK_WAIT = 1800.0
"""A run holds the lock for a moment. Converting years of reports takes minutes."""


class CatalogueEntry(Struct, frozen=True):
    """What the reports folder keeps of one catalogue or tree, besides its tables."""

    id: CatalogueId
    path: str
    reports: str
    """The path that the reports folder had when the catalogue was last seen at `path`."""
    source_id: CatalogueId | None = None
    """Set for a tree."""
    full_run: str | None = None
    """The last run that renewed all of its rows in `current/`."""
    generation: int | None = None
    """The generation by which those rows were judged."""
    has_checked_rows: bool = False
    """Whether any of them comes from a check in full."""
    counted_run: str | None = None
    """Its last full run with `--tolerate known`. The next compares with it, to notice packages that go."""

    @property
    def known_id(self) -> str:
        """The id under which its known problems are filed. A tree shares those of its source."""
        return self.source_id or self.id


@contextmanager
def holding_reports(reports: str) -> Iterator[None]:
    """Take turns with other runs to change the entries, the known problems or `current/`."""
    path = own_file(reports, "lock")
    if not os.path.exists(path):
        operations.ensure_folder(os.path.dirname(path))
        operations.sync_folders([reports, os.path.dirname(reports)])
    fd = operations.open_like_folder(path)
    try:
        if not lock_within(fd, _LOCK_WAIT):
            raise RunError(f"another program has held {path} for half an hour; stop it")
        yield
    finally:
        os.close(fd)


def catalogue_entries(reports: str) -> list[CatalogueEntry]:
    try:
        names = sorted(os.listdir(own_file(reports, "")))
    except (FileNotFoundError, NotADirectoryError):
        return []
    entries = (
        read_catalogue_entry(reports, name.removesuffix(_ENTRY)) for name in names if name.endswith(_ENTRY)
    )
    return list(filter(None, entries))


def read_catalogue_entry(reports: str, catalogue_id: str) -> CatalogueEntry | None:
    return read_state(own_file(reports, catalogue_id + _ENTRY), CatalogueEntry)


def write_catalogue_entry(reports: str, entry: CatalogueEntry) -> None:
    if entry != read_catalogue_entry(reports, entry.id):
        replace_state(own_file(reports, entry.id + _ENTRY), entry)


def find_entry(reports: str, root: str, *, is_tree: bool) -> CatalogueEntry | None:
    """The entry of the catalogue that is now at this path. Writes nothing."""
    entries = catalogue_entries(reports)
    for entry in entries:
        moved_with_reports = came_along(local(entry.path), local(entry.reports), reports) == root
        if moved_with_reports and id_in(root) in (None, entry.id):
            return entry
    if identity := identity_of(root):
        entry = read_catalogue_entry(reports, identity.id) or CatalogueEntry(
            identity.id, portable(root), portable(reports)
        )
        if not is_elsewhere(entry.id, local(entry.path), root):
            return entry
    if here := [entry for entry in entries if is_at(entry, root)]:
        return max(here, key=lambda entry: entry.full_run or "")
    # A tree has the same packages as its source, and must not be taken for it.
    alike = [entry for entry in entries if bool(entry.source_id) == is_tree]
    alike.sort(key=lambda entry: max(entry.full_run or "", entry.counted_run or ""), reverse=True)
    return next((e for e in alike if has_moved(local(e.path), root, _packages(reports, e, entries))), None)


def is_at(entry: CatalogueEntry, root: str) -> bool:
    """Whether the path at which it was last seen leads to this folder."""
    return root in (local(entry.path), os.path.realpath(local(entry.path)))


def register_catalogue(reports: str, root: str, source: str | None, *, is_tree: bool) -> CatalogueEntry:
    """Find a catalogue's entry or make one, and note where it is now. The caller holds the reports."""
    entry = find_entry(reports, root, is_tree=is_tree) or CatalogueEntry(new_catalogue_id(), "", "")
    source_id = entry.source_id if is_tree else None
    if source:
        source_id = register_catalogue(reports, source, None, is_tree=False).id
    entry = replace(entry, path=portable(root), reports=portable(reports), source_id=source_id)
    # Any other catalogue that was last seen at this path has gone from it. Its rows must leave `current/`,
    # or two catalogues would have the same value in the column `catalogue`.
    for other in catalogue_entries(reports):
        if other.id != entry.id and other.path == entry.path:
            forget_standing(reports, other)
    write_catalogue_entry(reports, entry)
    return entry


def forget_standing(reports: str, entry: CatalogueEntry) -> CatalogueEntry:
    """Take a catalogue out of `current/`. The caller holds the reports."""
    entry = CatalogueEntry(entry.id, entry.path, entry.reports, entry.source_id)
    write_catalogue_entry(reports, entry)
    for table in CURRENT_TABLES:
        operations.remove(current_file(reports, table, entry.id))
    return entry


def _packages(reports: str, entry: CatalogueEntry, entries: list[CatalogueEntry]) -> Iterator[str]:
    """The paths of a catalogue's packages, and then of its trees', since a source may have no rows itself."""
    from levelshift.report.parquet import read_rows

    for each in (entry, *(tree for tree in entries if tree.source_id == entry.id)):
        with suppress(RunError):
            for row in read_rows(current_file(reports, "packages", each.id), ["path", "path_bytes"]):
                yield os.fsdecode(raw_path(*row))
