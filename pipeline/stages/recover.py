"""Finding out what became of journal entries whose writer is gone, and tidying up after it."""

import os
from collections.abc import Iterable
from contextlib import closing

from pipeline.errors import PackageError
from pipeline.results import WRITTEN, Outcome, Result
from pipeline.stages.commit import partly_written
from pipeline.stages.discover import find_temporaries
from pipeline.stages.findings import explain
from pipeline.stages.restore import open_recorded, read_documents
from pipeline.storage import disk, journal
from pipeline.storage.swap import modified
from pipeline.storage.undo import RunFolder


def settle(root: str, entries: Iterable[journal.Entry]) -> dict[str, Result]:
    """Each package's result, by path. What is reported as written is durable when this returns."""
    results: dict[str, Result] = {}
    folders = []
    for entry in entries:
        _clear(root, entry)
        # Of several attempts, the first that took effect knows all of the package's losses.
        if entry.path not in results or results[entry.path].outcome not in WRITTEN:
            results[entry.path] = _judge(root, entry)
            folders += [os.path.dirname(swap.paths(root)[0]) for swap in entry.files]
    disk.sync_folders(folders)
    return results


def tidy(run: RunFolder) -> None:
    """Put back any upload that this run displaced, then sweep the whole catalogue. For the holder only."""
    for _, reading in run.readings():
        for _, entry in reading.entries:
            _clear(run.root, entry)
    sweep(find_temporaries(run.root))


def sweep(temporaries: Iterable[str]) -> None:
    for path in temporaries:
        try:
            disk.remove(path)
        except PermissionError:
            disk.log.warning("cannot remove the temporary file %s", path)


def _clear(root: str, entry: journal.Entry) -> None:
    for swap in entry.files:
        folder = os.path.dirname(swap.paths(root)[0])
        if os.path.realpath(folder) == folder:
            swap.clear(root)


def _judge(root: str, entry: journal.Entry) -> Result:
    """The old hash means not applied, the new one applied, and any other changed."""
    names = {document.name for document in entry.documents}
    try:
        with closing(open_recorded(root, entry, names)) as store:
            hashes = {name: journal.digest(data) for name, data in read_documents(store, names).items()}
        for document in entry.documents:
            if hashes.get(document.name) not in (document.old_sha256, document.new_sha256):
                raise modified(document.name)
    except (OSError, PackageError) as error:
        return entry.result.unwritten(*explain(error))
    written = [document.name for document in entry.documents if hashes[document.name] == document.new_sha256]
    if len(written) == len(entry.documents):
        return entry.result
    if written:
        return partly_written(entry.result, "its writer was stopped between two documents", written)
    return entry.result.unwritten(Outcome.PENDING)
