"""Planning: what one item needs, by its content in the source, in the tree and in the record."""

import errno
import os
import time
from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from levelshift.catalogue.files import ListedFile, file_at
from levelshift.catalogue.stamps import stamp_of_early_copy
from levelshift.catalogue.store import is_loose
from levelshift.destinations.into.access import access_of
from levelshift.destinations.into.copying import StagedFile, edits_by_path
from levelshift.destinations.into.tree import Files, Tree, TreeItem, not_followed
from levelshift.destinations.staging import write_edits
from levelshift.disk.access import follows
from levelshift.disk.reading import digest_of_bytes
from levelshift.disk.spool import temporary_file
from levelshift.errors import RunError
from levelshift.results import Outcome, Partition, Result, blank_result
from levelshift.stages.discover import Candidate, discover_package
from levelshift.stages.migrate import migrate
from levelshift.stages.plan import Edit, Leave, Permit, Plan, Rewrite
from levelshift.stages.preflight import PreflightResult, preflight
from levelshift.stages.rows import merged
from levelshift.state.record import Content, ItemRecord
from levelshift.summary import Mode

DEEP_ONLY = " deep"
"""The end of `made_for` where only a check in full sees that a package is old."""

_FINE_TICK = 0.02
_COARSE_TICK = 2.0


class ItemTask(Struct, frozen=True):
    """An item that waits for a worker to plan and commit it."""

    item: TreeItem
    found: Candidate | None = None
    """None if it is not to be opened."""
    preflighted: Result | None = None
    gone_packages: frozenset[str] = frozenset()
    """The packages that following the source takes out of the tree."""
    foreign: tuple[str, ...] = ()
    """The files of someone else's that it moves to `kept/`."""
    is_gone: bool = False
    is_forced: bool = False
    """For what has gone: whether it goes even if the source has something under its name."""

    @property
    def path(self) -> str:
        """Where it is, relative to the source and to the tree."""
        return self.item.path

    @property
    def result(self) -> Result:
        """What stands if no worker reaches it."""
        if self.preflighted is None:
            return replace(blank_result(self.path), is_package=False)
        return until_placed(self.preflighted)


class Place(Plan, frozen=True):
    """Give the tree what the source has of an item, which may be nothing. All goes by `Tree.key`."""

    item: TreeItem
    source: Files
    tree: Files
    has_others: bool
    """Whether its folder in the tree holds anything else, and so must stay."""
    rows: list[ItemRecord]
    ours: set[tuple[str, str]]
    """The digests that show a file in the tree to be ours, each with its key."""
    digests: dict[str, str]
    """The digest of each file that the tree has."""
    rewrite: Rewrite | None = None
    """Set if the package is migrated on its way."""
    made_for: str | None = None
    right: list[StagedFile] | None = None
    """What the tree has, if that has the right content. Otherwise the item is built again."""
    to_follow: tuple[str, ...] = ()
    """The keys of those among them that are to get another access."""

    @property
    def foreign(self) -> tuple[str, ...]:
        """The files of someone else's."""
        return tuple(file.path for key, file in self.tree.items() if not self.is_ours(key))

    def is_ours(self, key: str) -> bool:
        file = self.tree[key]
        return (
            file.is_folder
            or (key, self.digests.get(key)) in self.ours
            or (key, stamp_of_early_copy(file)) in self.ours
        )

    def close(self) -> None:
        if self.rewrite:
            self.rewrite.close()


def plan_item(tree: Tree, permit: Permit, task: ItemTask) -> Plan:
    """Plan one item: removed, migrated if it needs that and has the permit, or else copied as it is."""
    plan: Plan = Leave(task.path, task.result)
    try:
        if task.is_gone:
            is_back = not task.is_forced and tree.source_has(task.path)
            # Nothing of it is read before it is out of the tree, so that nothing can hold a takedown up.
            return plan if is_back else _listed(tree, task.item, plan.result, {})
        source = tree.source_files(task.item)
        _let_the_clock_tick(source.values())
        plan, partition = _plan_package(tree, task)
        if plan.result.outcome is Outcome.CHANGED or not source:
            plan.close()
            return Leave(task.path, plan.result)
        place = _listed(tree, task.item, plan.result, source)
        if isinstance(plan, Rewrite):
            made_for = tree.made_for + (
                DEEP_ONLY if tree.setup.deep and partition is Partition.CURRENT else ""
            )
            migrated = compared(tree, replace(place, rewrite=plan, made_for=made_for))
            if migrated.right or permit.allows(plan):
                return _as_foreseen(tree, migrated)
            plan.close()
        return _as_foreseen(tree, compared(tree, place))
    except BaseException as error:
        plan.close()
        if isinstance(error, RunError) or not isinstance(error, Exception):
            raise
        return Leave(task.path, not_followed(tree.setup, plan.result, error))


def compared(tree: Tree, place: Place) -> Place:
    """Read enough of the source and the tree to know if the item is right, and which files are ours."""
    if not place.tree:
        return place
    setup = tree.setup
    row = tree.row_of(place.item)
    last = dict(tree.contents_of(place.item, row)) if row and not row.staged else {}
    # Where the source or the tree still has the stamp that the record has, the record's digests still hold
    # for it. `--deep` trusts no stamp, and reads the files anyway.
    stamps = (row.source_stamp, row.tree_stamp) if row and setup.goes_by_numbers else ()
    of_source = last if place.item.stamp(place.source.values()) in stamps[:1] else {}
    of_tree = last if tree.tree_stamp(place.item, place.tree) in stamps[1:] else {}
    for key, file in place.tree.items():
        place.digests[key] = of_tree[key].digest if key in of_tree else _digest_in_tree(setup.home, file)

    may_be_right = place.source.keys() == place.tree.keys() and not is_respelt(tree, place)
    is_same_build = row is not None and (row.made_for or "").removesuffix(DEEP_ONLY) == tree.made_for
    edits = edits_by_path(setup.root, place.rewrite)
    files = []
    for key, source in place.source.items():
        if key in place.tree and (may_be_right or not place.is_ours(key)):
            original = (key in of_source and of_source[key].original) or source.digest(setup.root)
            wanted = StagedFile(source, place.tree[key].status, original, original)
            if place.rewrite and source.path in edits:
                made = last.get(key) if place.is_ours(key) else None
                wanted = _migrated(wanted, place.rewrite, edits[source.path], made, is_same_build)
            place.ours.update([(key, original), (key, wanted.content)])
            may_be_right &= wanted.content == place.digests[key]
            files.append(wanted)
    if not may_be_right:
        return place
    to_follow = tuple(key for key in place.tree if _has_other_access(tree, place, key))
    # Another hard link may be a file of the source, whose access must not change.
    if any(place.tree[key].has_other_link for key in to_follow):
        return place
    return replace(place, right=files, to_follow=to_follow)


def is_respelt(tree: Tree, place: Place) -> bool:
    """Whether a name has another letter case in the source than it had, in a tree that cannot show that."""
    if not tree.ignores_case:
        return False
    contents = (pair for row in place.rows for pair in tree.contents_of(place.item, row))
    return any(key in place.source and os.fsencode(place.source[key].path) != c.path for key, c in contents)


def until_placed(result: Result) -> Result:
    """The result while the tree lacks the package's copy. Even a current package is `pending` then."""
    return result if result.reason or result.outcome is Outcome.PENDING else result.unwritten(Outcome.PENDING)


def _listed(tree: Tree, item: TreeItem, result: Result, source: Files) -> Place:
    try:
        in_tree, has_others = tree.tree_files(item)
    except PermissionError:  # someone has closed a folder in it to us, which must not keep it served
        top = file_at(tree.setup.home, item.path)
        in_tree = {tree.key(item.path): top} if top else {}
        has_others = item.only_documents
    rows = list(tree.rows_within(item))
    around = [*rows, *tree.rows_above(item)] if in_tree else rows
    ours = {(key, content.digest) for row in around for key, content in tree.contents_of(item, row)}
    return Place(item.path, result, item, source, in_tree, has_others, rows, ours, {})


def _as_foreseen(tree: Tree, place: Place) -> Place:
    """In a dry run, the plan with the result that a real run would have, as far as that can be known."""
    setup = tree.setup
    if setup.mode is Mode.UPGRADE:
        return place
    if place.right:
        return replace(place, result=unchanged_result(place))
    for file in place.source.values():
        path = f"{setup.root}/{file.path}"
        if file.is_regular and not os.access(path, os.R_OK, effective_ids=True):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)
    return place


def unchanged_result(place: Place) -> Result:
    """The result of an item that needs nothing. That of a migrated package is its copy's."""
    rewrite = place.rewrite
    if rewrite is None:
        return place.result
    if rewrite.once_written:
        return replace(rewrite.once_written, stamps=place.result.stamps)
    rows = (
        replace(row, from_generation=row.to_generation) if row.domain_outcome is Outcome.PENDING else row
        for row in place.result.domains
    )
    result = replace(place.result, domains=merged(tuple(rows)), losses=(), partition=Partition.CURRENT)
    return result.with_claim(rewrite.claim).written(Outcome.CURRENT, rewrite.claim)


def _let_the_clock_tick(files: Iterable[ListedFile]) -> None:
    """Wait out the file system's tick, since a second write within it leaves a file's times as they are."""
    newest = max((file.status.st_ctime_ns for file in files), default=0)
    tick = _FINE_TICK if newest % 10**9 else _COARSE_TICK
    age = (time.time_ns() - newest) / 1e9
    if 0 <= age < tick:
        time.sleep(tick - age)


def _plan_package(tree: Tree, task: ItemTask) -> tuple[Plan, Partition | None]:
    """Judge the package again, or an upload since its preflight would be recorded with the old verdict."""
    first = task.preflighted
    if task.found and first and first.outcome is Outcome.PENDING and not tree.setup.deep:
        # It needs no second preflight, since `migrate` reads all of the package again, metadata included.
        return migrate(tree.setup, PreflightResult(task.found, first, must_open=False)), None
    package = preflight(tree.setup, discover_package(tree.setup, task.found)) if task.found else None
    if package is None:
        return Leave(task.path, replace(blank_result(task.path), is_package=False)), None
    if package.must_open or package.result.outcome is Outcome.PENDING:
        return migrate(tree.setup, package), package.result.partition
    return Leave(task.path, package.result), package.result.partition


def _digest_in_tree(root: str, file: ListedFile) -> str:
    try:
        return file.digest(root)
    except PermissionError:  # so it is not ours, since we can read all that we put there
        return "unreadable"


def _migrated(
    file: StagedFile, rewrite: Rewrite, edits: list[Edit], made: Content | None, is_same_build: bool
) -> StagedFile:
    """A file as it would be once it is migrated. `made` is what the record says of its copy."""
    if is_loose(rewrite.store.container):
        return replace(file, content=digest_of_bytes(edits[0].new), sha256=edits[0].new_sha256)
    # An archive takes long to write, which is spared wherever the record has the answer.
    if made and made.original not in (None, file.original):
        return replace(file, content="another")
    if made and is_same_build:
        return replace(file, content=made.digest)
    with temporary_file() as archive:  # not in the tree, which a dry run may not write
        sha256, digest = write_edits(archive.fileno(), rewrite.store, edits)
    return replace(file, content=digest, sha256=sha256)


def _has_other_access(tree: Tree, place: Place, key: str) -> bool:
    file = place.tree[key]
    # The folder of a package with others inside gets its access as those between the items do.
    if file.is_regular or (file.is_folder and not place.item.only_documents):
        return not follows(access_of(tree.setup.home, file), access_of(tree.setup.root, place.source[key]))
    return False
