"""A tree's journal. A worker notes an item's old and new hashes before it moves the item.

After a kill the notes become rows of the record, so that none of those files is taken for someone else's.
"""

from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from functools import lru_cache
from itertools import chain

from msgspec import Struct

from levelshift.state import journal, record
from levelshift.state.earlier_records import converted_rows, notes_of_earlier_run
from levelshift.state.record import ItemRecord, RecordUpdate, TreeRecord
from levelshift.state.runs import RunFolder, run_folders


class NotesOfLot(Struct, frozen=True):
    """One frame of a run's journal."""

    notes: list[ItemRecord]


def journalled_notes(runs: Iterable[RunFolder]) -> Iterator[ItemRecord]:
    for run in runs:
        yield from notes_of_earlier_run(run)
        for segment in run.segments():
            for lot in journal.entries_in(segment, NotesOfLot):
                yield from lot.notes


@lru_cache(maxsize=1)
def foreseen_record(root: str, run_id: str) -> TreeRecord | None:
    """For the length of a dry run, the record as a real run would first make it. None if that is as it is."""
    marker = record.read_marker(root)
    dead = [run for run in run_folders(root) if run.closing() is None] if marker else []
    if marker is None or not (dead or marker.version < record.VERSION):
        return None
    notes = []
    with suppress(PermissionError):  # on SMB, the journal of a run that is still alive
        notes += [RecordUpdate([], note) for note in journalled_notes(dead)]
    with closing(record.open_record(root)) as stored:
        rows = (RecordUpdate([], row) for row in stored.every_row())
        return record.temporary_record(chain(rows, converted_rows(root, marker), notes))
