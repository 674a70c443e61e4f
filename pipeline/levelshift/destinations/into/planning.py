"""The second pass: what one item needs, by its content in the source, in the tree and in the record."""

import errno
import os
import time
from collections.abc import Iterable
from tempfile import TemporaryFile

from msgspec import Struct
from msgspec.structs import replace

from levelshift.catalogue.store import is_loose
from levelshift.destinations.into.access import access_of
from levelshift.destinations.into.contents import FOLDER, ListedFile, TreeItem, file_at, parents_of
from levelshift.destinations.into.copying import edits_by_path
from levelshift.destinations.into.record import CopyRecord
from levelshift.destinations.into.tree import ItemFiles, Tree, TreeChangedError, not_followed, stamp_of
from levelshift.destinations.staging import write_edits
from levelshift.disk.access import Access, follows
from levelshift.disk.reading import digest_of_bytes
from levelshift.errors import RunError
from levelshift.results import Outcome, Partition, Result, blank_result
from levelshift.stages.discover import Candidate, discover_package
from levelshift.stages.job import Job
from levelshift.stages.migrate import migrate
from levelshift.stages.plan import Edit, Leave, Plan, Rewrite
from levelshift.stages.preflight import PreflightResult, preflight
from levelshift.stages.rows import as_our_own, merged
from levelshift.summary import Mode

DEEP_ONLY = " deep"
"""The end of `made_for` where only a check in full sees that a package is old."""

_NO_COPY = CopyRecord(b"", None, None, None)
_FINE_TICK = 0.02
_COARSE_TICK = 2.0


class ItemTask(Struct, frozen=True):
    """An item that waits for the second pass."""

    item: TreeItem
    found: Candidate | None
    """None if it is not to be opened."""
    preflighted: Result | None
    gone_packages: frozenset[str] = frozenset()
    """The packages that following the source takes out of the tree."""
    is_gone: bool = False
    is_replaced: bool = False
    """For what has gone: whether the source has something else under its name."""

    @property
    def path(self) -> str:
        """Relative to both."""
        return self.item.path

    @property
    def result(self) -> Result:
        """What stands if no worker reaches it."""
        if self.preflighted is None:
            return replace(blank_result(self.path), is_package=False)
        return until_placed(self.preflighted)


class ItemChanges(Struct, frozen=True):
    """How an item in the tree becomes what the source calls for. Everything goes by `Tree.key`."""

    sides: ItemFiles
    made_for: str
    digests: dict[str, str] = {}
    """Of what the tree has."""
    staying: dict[str, CopyRecord] = {}
    """What it has that is right as it is, perhaps but for its access."""
    accesses: dict[str, Access] = {}
    """The right access of those that have another."""
    unproven: set[str] = set()
    """Hard links that were overwritten, and may have been so from either side."""

    @property
    def arriving(self) -> list[ListedFile]:
        return [file for key, file in self.sides.source.items() if key not in self.staying]

    @property
    def leaving(self) -> dict[str, ListedFile]:
        """What is replaced or removed."""
        return {key: file for key, file in self.sides.tree.items() if key not in self.staying}

    @property
    def moves_anything(self) -> bool:
        return not self.sides.source.keys() == self.sides.tree.keys() == self.staying.keys()

    @property
    def moves_files(self) -> bool:
        """Whether more than empty folders come or go."""
        return any(not file.is_folder for file in (*self.arriving, *self.leaving.values()))


class Place(Plan, frozen=True):
    """Give the tree what the source has of an item. At the least, that refreshes its access or its record."""

    item: TreeItem
    changes: ItemChanges
    rewrite: Rewrite | None = None
    """Set if the package is migrated on its way."""

    def close(self) -> None:
        if self.rewrite:
            self.rewrite.close()


class Remove(Plan, frozen=True):
    """Take an item out of the tree, since the source has it no more."""

    item: TreeItem
    changes: ItemChanges


def plan_item(tree: Tree, task: ItemTask, *, migrates: bool) -> Plan:
    """Plan one item: removed, migrated if it needs that and `migrates` is set, or else copied as it is."""
    plan: Plan = Leave(task.path, task.result)
    try:
        sides = tree.sides(task.item, tree.recorded(task.item), is_gone=task.is_gone)
        if task.is_gone:
            return _plan_removal(tree, task, sides)
        _let_the_clock_tick(sides.source.values())
        plan, partition = _plan_package(tree, task)
        if plan.result.outcome is Outcome.CHANGED or not sides.source:
            plan.close()
            return Leave(task.path, plan.result)
        made_for = tree.made_for + (DEEP_ONLY if tree.job.deep and partition is Partition.CURRENT else "")
        return _plan_copy(tree, task, sides, plan, made_for, migrates)
    except BaseException as error:
        plan.close()
        if isinstance(error, RunError) or not isinstance(error, Exception):
            raise
        return Leave(task.path, not_followed(tree.job, plan.result, error))


def until_placed(result: Result) -> Result:
    """The result while the tree lacks the package's copy. Even a current package is `pending` then."""
    return result if result.reason else result.unwritten(Outcome.PENDING)


def _plan_removal(tree: Tree, task: ItemTask, sides: ItemFiles) -> Plan:
    plan = Leave(task.path, task.result)
    if not task.is_replaced and file_at(tree.job.root, task.path):  # it was uploaded again
        return plan
    changes = _compare(tree, task, sides, plan, tree.made_for)
    _check_before_writing(tree, task.item, changes)
    return Remove(task.path, plan.result, task.item, changes)


def _plan_copy(
    tree: Tree, task: ItemTask, sides: ItemFiles, plan: Plan, made_for: str, migrates: bool
) -> Place:
    """`plan` is what an upgrade in place would do to the package."""
    changes = _compare(tree, task, sides, plan, made_for)
    if isinstance(plan, Rewrite) and changes.moves_files and not migrates:
        plan.close()
        plan = Leave(plan.path, plan.result)
        changes = _compare(tree, task, sides, plan, made_for)
    if changes.moves_anything:
        _check_before_writing(tree, task.item, changes)
    if not changes.moves_files:
        plan.close()
        return Place(task.path, _up_to_date(tree, plan, changes), task.item, changes)
    return Place(task.path, plan.result, task.item, changes, plan if isinstance(plan, Rewrite) else None)


def _let_the_clock_tick(files: Iterable[ListedFile]) -> None:
    """Wait out the file system's tick, since a second write within it leaves a file's times as they are."""
    newest = max((file.status.st_ctime_ns for file in files), default=0)
    tick = _FINE_TICK if newest % 10**9 else _COARSE_TICK
    age = (time.time_ns() - newest) / 1e9
    if 0 <= age < tick:
        time.sleep(tick - age)


def _plan_package(tree: Tree, task: ItemTask) -> tuple[Plan, Partition | None]:
    """Judge it afresh, so that the record never has numbers newer than its verdict."""
    first = task.preflighted
    if task.found and first and first.outcome is Outcome.PENDING and not tree.job.deep:
        return migrate(tree.job, PreflightResult(task.found, first, must_open=False)), None  # which reads all
    package = preflight(tree.job, discover_package(tree.job, task.found)) if task.found else None
    if package is None:
        return Leave(task.path, replace(blank_result(task.path), is_package=False)), None
    if package.must_open or package.result.outcome is Outcome.PENDING:
        return migrate(tree.job, package), package.result.partition
    return Leave(task.path, package.result), package.result.partition


def _compare(tree: Tree, task: ItemTask, sides: ItemFiles, plan: Plan, made_for: str) -> ItemChanges:
    """Find out what in the tree can stay. Raises TreeChangedError if the rest is not ours to replace."""
    job = tree.job
    rewrite = plan if isinstance(plan, Rewrite) else None
    edits = edits_by_path(job.root, rewrite)
    package = os.fsencode(task.path) if plan.result.is_package else None
    changes = ItemChanges(sides, made_for)
    for key, file in sides.tree.items():
        copy = sides.copies.get(key, _NO_COPY)
        source = sides.source.get(key)
        if copy is _NO_COPY and source is None and not file.is_folder:
            raise TreeChangedError(file.path, "is not ours")
        content = changes.digests[key] = _digest(job, job.home, file, copy.tree_hint, copy.content)
        original = _digest(job, job.root, source, copy.source_hint, copy.original) if source else None
        wanted = original
        if rewrite and source and source.path in edits:
            wanted = _migrated_digest(tree, rewrite, edits[source.path], copy, original, content)

        is_from_version_1 = copy.content is None and copy.tree_hint == file.identity
        if content not in (copy.content, original, wanted, FOLDER) and not is_from_version_1:
            if not _is_linked(copy, file):
                raise TreeChangedError(file.path, "is not ours" if copy is _NO_COPY else "has changed")
            changes.unproven.add(key)
        if source is None or content != wanted or _must_be_placed_again(copy, source, file, content):
            continue

        # The folder of a package with others inside gets its access as those between the items do.
        if file.is_regular or (file.is_folder and not task.item.only_documents):
            access = access_of(job.root, source)
            if not follows(access_of(job.home, file), access):
                if _is_linked(copy, file) or file.has_other_link:
                    continue  # its other hard link may be a file of the source, which must not change
                changes.accesses[key] = access
        # A file that the record does not know may be a link to any file of the source.
        may_be_linked = _is_linked(copy, file) or copy is _NO_COPY or source.identity == file.identity
        changes.staying[key] = CopyRecord(
            os.fsencode(source.path),
            package,
            original,
            content,
            made_for if source.path in edits else None,
            source.hint,
            file.hint,
            str(file.status.st_ino) if file.has_other_link and may_be_linked else None,
        )
    _check_none_taken(sides, package)
    return changes


def _digest(job: Job, root: str, file: ListedFile, hint: str, recorded: str | None) -> str:
    """A file's digest. The recorded one serves while its numbers are the same, except under `--deep`."""
    return recorded if recorded and job.goes_by_numbers and hint == file.hint else file.digest(root)


def _is_linked(copy: CopyRecord, file: ListedFile) -> bool:
    return copy.linked_inode == str(file.status.st_ino)


def _must_be_placed_again(copy: CopyRecord, source: ListedFile, file: ListedFile, content: str) -> bool:
    """Whether a file with the right content has another letter case, or an overwrite for `files` to list."""
    is_respelt = copy is not _NO_COPY and copy.path != os.fsencode(source.path)
    return is_respelt or (_is_linked(copy, file) and copy.content not in (None, content))


def _migrated_digest(
    tree: Tree, rewrite: Rewrite, edits: list[Edit], copy: CopyRecord, original: str | None, content: str
) -> str | None:
    """The digest that a file has once it is migrated. None where the tree cannot have that already."""
    if is_loose(rewrite.store.container):
        return digest_of_bytes(edits[0].new)
    if copy.original == original and (copy.made_for or "").removesuffix(DEEP_ONLY) == tree.made_for:
        return copy.content
    if content == original or (content == copy.content and copy.original != original):
        return None
    with TemporaryFile() as archive:  # not in the tree, which a dry run may not write
        return write_edits(archive.fileno(), rewrite.store, edits)[1]


def _check_none_taken(sides: ItemFiles, package: bytes | None) -> None:
    """Raise if someone took a file out of a package. One that was removed as a whole is copied again."""
    if package is None or all(file.is_folder for file in sides.tree.values()):
        return
    for key, copy in sides.copies.items():
        is_due = copy.package == package and copy.content != FOLDER and key in sides.source
        if is_due and key not in sides.tree:
            raise TreeChangedError(os.fsdecode(package), f"has lost {os.path.basename(key)}")


def _check_before_writing(tree: Tree, item: TreeItem, changes: ItemChanges) -> None:
    """Raise what would keep it from being put in place, so that a dry run says the same."""
    job = tree.job
    # A real run finds this out as it opens them.
    for file in changes.arriving if job.mode is not Mode.UPGRADE else ():
        path = f"{job.root}/{file.path}"
        if file.is_regular and not os.access(path, os.R_OK, effective_ids=True):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)
    for key, file in changes.sides.tree.items():
        if changes.sides.has_a_writer(key, f"{job.home}/{file.path}"):
            raise TreeChangedError(file.path, "is open for writing")
    for folder in parents_of(item.path) if not changes.sides.tree else ():
        in_the_way = file_at(job.home, folder)
        if in_the_way and not in_the_way.is_folder and not tree.is_ours(in_the_way):
            raise TreeChangedError(folder, "is not ours")


def _up_to_date(tree: Tree, plan: Plan, changes: ItemChanges) -> Result:
    """The result of an item that needs nothing. That of a migrated package is its copy's."""
    result = plan.result
    if isinstance(plan, Rewrite):
        rows = (
            replace(row, from_generation=row.to_generation) if row.domain_outcome is Outcome.PENDING else row
            for row in result.domains
        )
        result = replace(
            result, domains=merged(as_our_own(tuple(rows))), losses=(), partition=Partition.CURRENT
        )
        result = plan.afterwards or result.with_claim(plan.claim).written(Outcome.CURRENT, plan.claim)
    return result.with_stamp(stamp_of(changes.staying.values())) if tree.job.deep else result
