"""Preflight for a tree: finding the items in which it may differ from its source.

It reads each package's metadata, as an upgrade in place does. Of all other files it takes only the status.
But where an item's stamp in the tree has changed it reads the item, since the run must know how much there is
someone else's before it moves any of that.
"""

import os
from collections.abc import Iterable
from contextlib import closing, suppress
from typing import Self

from msgspec import field
from msgspec.structs import asdict, replace

from levelshift.catalogue.files import BYTES_PER_FILE, file_at
from levelshift.catalogue.layout import document_stems
from levelshift.catalogue.listing import ROOT
from levelshift.destinations.into.access import access_of, accesses_at
from levelshift.destinations.into.discovery import NameRole, TreeCandidate, TreeSearch
from levelshift.destinations.into.planning import DEEP_ONLY, ItemTask, Place, compared, plan_item
from levelshift.destinations.into.rows import result_of, update_of
from levelshift.destinations.into.tree import (
    Files,
    Tree,
    TreeItem,
    is_named_like_a_document,
    name_clash,
    not_followed,
)
from levelshift.disk.access import follows
from levelshift.disk.paths import parents_of
from levelshift.problems import PackageError
from levelshift.results import Action, Container, Outcome, Result, blank_result, file_row
from levelshift.stages.discover import (
    FileType,
    Identification,
    Package,
    PreflightBatch,
    Search,
    discover,
    discover_unopened,
)
from levelshift.stages.plan import Permit
from levelshift.stages.preflight import finds_a_package, preflight, with_stamps
from levelshift.stages.run_setup import RunSetup
from levelshift.state.record import ItemRecord, RecordUpdate, content_stamp


class TreeFindings(PreflightBatch[ItemTask]):
    """What preflight finds in one name, or in a batch of them."""

    removals: list[ItemTask] = field(default_factory=list)
    """The items that take something out of the tree."""
    folders: list[str] = field(default_factory=list)
    """The folders between the items which the tree lacks, or has with another access."""
    gone_folders: list[str] = field(default_factory=list)
    to_close: list[str] = field(default_factory=list)
    """The items that may have readers in the tree who may not read them in the source."""
    for_record: list[RecordUpdate] = field(default_factory=list)
    """New rows for the items that have the right content, but other stamps than the record says."""
    size: int = 0
    """Roughly the bytes of its results."""

    @classmethod
    def joined(cls, parts: Iterable["TreeFindings"]) -> Self:
        """All that these found."""
        whole = cls()
        for part in parts:
            whole.results += part.results
            whole.tasks += part.tasks
            whole.remembered += part.remembered
            whole.others += part.others
            whole.has_selected |= part.has_selected
            whole.other_packages += part.other_packages
            whole.removals += part.removals
            whole.folders += part.folders
            whole.gone_folders += part.gone_folders
            whole.to_close += part.to_close
            whole.for_record += part.for_record
        return whole

    def add_result(self, result: Result) -> None:
        self.results.append(result)
        self.size += result.size()

    def add_task(self, task: ItemTask) -> None:
        if task.is_gone or task.gone_packages or task.foreign:
            self.removals.append(task)
            self.other_packages += task.result.is_package
        else:
            self.tasks.append(task)
        self.size += task.result.size() + BYTES_PER_FILE * len(task.foreign)


def preflight_name(tree: Tree, name: TreeCandidate) -> TreeFindings:
    """Look at one name, for what it needs."""
    setup = tree.setup
    is_wanted = setup.selection.wants(name.path)
    findings = TreeFindings(has_selected=is_wanted and name.path != ROOT)
    try:
        if name.role is NameRole.CLASH and is_wanted:
            raise name_clash(name.path)
        discovered = _discover(setup, name)
        is_repository = discovered.passed_over is not None  # a tree leaves out a repository, such as Git's
        if name.role is NameRole.GONE or is_repository:
            discovered = replace(discovered, search=_preflight_gone(tree, name, findings))
        elif discovered.package and discovered.package.problem:
            raise discovered.package.problem
        elif name.file_type is FileType.FOLDER:
            discovered = replace(discovered, search=_preflight_folder(tree, name, discovered, findings))
        elif is_wanted:
            _preflight_item(tree, TreeItem(name.path), name, discovered.package, findings)
        if discovered.concerns_driver and not name.is_searched:
            findings.others.append(discovered.without_package())
    except (OSError, PackageError) as error:
        container = Container.FOLDER if name.file_type is FileType.FOLDER else Container.OTHER
        findings.add_result(not_followed(setup, blank_result(name.path, container=container), error))
    return findings


def _discover(setup: RunSetup, name: TreeCandidate) -> Identification:
    if name.role in (NameRole.GONE, NameRole.CLASH):
        return Identification()
    if name.role is NameRole.DISCOVERED:
        discovered = discover(setup, replace(name, is_searched=False))
        # A library folder belongs to its collection, so it cannot be a package too.
        is_library = name.file_type is FileType.FOLDER and name.above and name.above.has(name.path, True)
        if not (is_library and discovered.package):
            return discovered
    return discover_unopened(setup, name)


def _preflight_folder(
    tree: Tree, name: TreeCandidate, discovered: Identification, findings: TreeFindings
) -> TreeSearch | None:
    """Look at a folder of the source, and return it if it is to be searched."""
    package = discovered.package
    search = discovered.search
    if discovered.is_unselected and _has_several_items(tree, name.path):
        # `--only` may name a package inside it that has just been taken down.
        search = search or Search(name.path, name.ancestry, frozenset(), has_row=True)
    elif search is None or (search.has_row and name.path != ROOT and not finds_a_package(tree.setup, search)):
        if package:
            _preflight_item(tree, TreeItem(name.path), name, package, findings)
        # A takedown inside it must not wait until the package around it can be built.
        for path in _taken_down_inside(tree, name.path) if findings.tasks or findings.removals else ():
            findings.add_task(_removal(tree, path))
        return None
    above = name.above
    if search.has_row:
        listing = package.listing if package else None
        is_collection = listing is not None and "collection" in document_stems(listing.documents)
        above = TreeItem(name.path, only_documents=True, with_library=is_collection)
        if package:
            _preflight_item(tree, above, name, package, findings)
    if tree.setup.selection.wants(name.path):
        _report_noted_removals(tree, name.path, above if search.has_row else None, findings)
    in_the_way = file_at(tree.setup.home, name.path)
    if in_the_way and not in_the_way.is_folder:  # which must go before the packages inside need the folder
        findings.add_task(_removal(tree, name.path))
    accesses = accesses_at(tree.setup, name.path)
    if accesses is None or not follows(*accesses):
        findings.folders.append(name.path)
    return TreeSearch(**asdict(search), role=name.role, above=above)


def _report_noted_removals(
    tree: Tree, folder: str, documents: TreeItem | None, findings: TreeFindings
) -> None:
    """Report what a killed run removed from a folder that was one item then. No listing has those files."""

    def is_gone(path: str) -> bool:
        files = (file_at(root, path) for root in (tree.setup.root, tree.setup.home))
        is_listed = any(file and file.can_be_copied and not file.is_folder for file in files)
        return not is_listed and not (documents and documents.has(path, False))

    note = tree.row_of(TreeItem(folder))
    if note and note.staged:
        paths = sorted({os.fsdecode(content.path) for content in note.contents})
        rows = tuple(file_row(None, path, Action.REMOVED, 0) for path in filter(is_gone, paths))
        findings.add_result(replace(blank_result(folder), is_package=False, files=rows))
        findings.for_record.append(RecordUpdate([], replace(note, staged=None)))


def _taken_down_inside(tree: Tree, folder: str) -> list[str]:
    """What the source has lost of the packages inside a folder: all of one, or else its documents."""
    paths = set()
    for row in tree.rows_within(TreeItem(folder)):
        if row.is_package and tree.key(os.fsdecode(row.path)) != tree.key(folder):
            files = (os.fsdecode(content.path) for content in row.contents)
            paths |= {os.fsdecode(row.path), *filter(is_named_like_a_document, files)}
    wanted = filter(tree.setup.selection.wants, paths)
    gone = {path for path in wanted if not tree.source_has(path) and file_at(tree.setup.home, path)}
    return [path for path in gone if gone.isdisjoint(parents_of(path))]


def _has_several_items(tree: Tree, folder: str) -> bool:
    items = (os.fsdecode(row.path) for row in tree.rows_within(TreeItem(folder)))
    return any(tree.key(item) != tree.key(folder) for item in items)


def _preflight_gone(tree: Tree, name: TreeCandidate, findings: TreeFindings) -> TreeSearch | None:
    """Look at a name that only the tree has.

    A folder that held several items is returned to be searched, so that each goes or stands alone.
    """
    if name.file_type is FileType.FOLDER and _has_several_items(tree, name.path):
        findings.gone_folders.append(name.path)
        return TreeSearch(name.path, name.ancestry, frozenset(), has_row=False, role=NameRole.GONE)
    if tree.setup.selection.wants(name.path) and file_at(tree.setup.home, name.path):
        findings.add_task(_removal(tree, name.path))
    return None


def _removal(tree: Tree, path: str) -> ItemTask:
    task = ItemTask(TreeItem(path), is_gone=True, is_forced=tree.source_has(path))
    plan = plan_item(tree, Permit(), task)
    if not isinstance(plan, Place):
        return task
    with suppress(OSError):  # whatever cannot be read is kept, and must not hold a takedown up
        plan = compared(tree, plan)
    gone_packages = _gone_packages(tree, task.item, plan.tree, {})
    return replace(task, gone_packages=gone_packages, foreign=plan.foreign)


def _preflight_item(
    tree: Tree, item: TreeItem, name: TreeCandidate, package: Package | None, findings: TreeFindings
) -> None:
    """Give an item its row, or a task if it may differ. `package` is None for what is never opened."""
    setup = tree.setup
    record = tree.row_of(item) if setup.goes_by_numbers else None
    task = ItemTask(item, package.found if package else None)
    is_as_we_left_it = False
    try:
        in_tree, _ = tree.tree_files(item)
        top = in_tree.get(tree.key(item.path))
        # A file in the way of a folder that has other items inside has a task of its own.
        if top is None or (item.only_documents and not top.is_folder):
            is_as_we_left_it = True
        else:
            is_as_we_left_it = record is not None and record.tree_stamp == tree.tree_stamp(item, in_tree)
            source = tree.source_files(item, package.listing.entries if package and package.listing else None)
            is_same = record and is_as_we_left_it and record.source_stamp == item.stamp(source.values())
            if record and is_same and _preflight_copy(tree, name, package, record, in_tree, findings):
                return
            if not is_same and _has_more_readers(setup, in_tree, source):
                # What cannot be closed is removed, which must not take the items inside this one along.
                documents = (file.path for file in in_tree.values() if not file.is_folder)
                findings.to_close += documents if item.only_documents else [item.path]
            task = replace(task, gone_packages=_gone_packages(tree, item, in_tree, source) - {item.path})
    except (OSError, PackageError):  # planning meets the same error, and gives the item its row
        findings.to_close.append(item.path)
    if preflighted := preflight(setup, package) if package else None:
        task = replace(task, preflighted=preflighted.result)
    if is_as_we_left_it:
        findings.add_task(task)
    else:
        _preflight_content(tree, task, findings)


def _preflight_content(tree: Tree, task: ItemTask, findings: TreeFindings) -> None:
    """Read an item whose numbers in the tree have moved, as after an edit, a restore or a remount."""
    with closing(plan_item(tree, Permit(), task)) as plan:
        if not isinstance(plan, Place):
            findings.add_task(task)
        elif plan.right and not plan.to_follow and not (result := result_of(tree, plan, plan.right)).files:
            findings.for_record.append(update_of(tree, plan, plan.right))
            findings.size += BYTES_PER_FILE * len(plan.right)
            if result.is_package:
                findings.add_result(result)
        else:
            findings.add_task(replace(task, foreign=plan.foreign))


def _preflight_copy(
    tree: Tree,
    name: TreeCandidate,
    package: Package | None,
    record: ItemRecord,
    in_tree: Files,
    findings: TreeFindings,
) -> bool:
    """Give an item that has not changed its row. False if this run would make something else of it."""
    setup = tree.setup
    if record.made_for not in (None, tree.made_for, tree.made_for + DEEP_ONLY if setup.deep else None):
        return False
    if package and name.remembered and name.remembered == content_stamp(record.contents):
        findings.remembered.append(name)
        return True
    if package and record.made_for:
        # Its row is that of the copy, as a second night's row is that of the upgraded package.
        # The two have the same names, so the copy needs no listing of its own.
        preflighted = preflight(setup.in_copy, Package(package.found, package.listing))
    else:
        preflighted = preflight(setup, package) if package else None
    if preflighted is None:
        return not record.is_package
    size = sum(file.status.st_size for file in in_tree.values() if not file.is_folder)
    result = preflighted.result
    if package and not result.stamps:
        result = with_stamps(result, package.stamp, is_checked=False)
    result = replace(result, package_size=size)
    if preflighted.must_open or result.outcome is Outcome.PENDING or not record.is_package:
        return False
    findings.add_result(result.with_stamp(content_stamp(record.contents)) if setup.deep else result)
    return True


def _has_more_readers(setup: RunSetup, in_tree: Files, source: Files) -> bool:
    pairs = ((file, source[key]) for key, file in in_tree.items() if key in source)
    return any(
        access_of(setup.home, copy).is_wider_than(access_of(setup.root, original))
        for copy, original in pairs
        if copy.is_regular or copy.is_folder
    )


def _gone_packages(tree: Tree, item: TreeItem, in_tree: Files, source: Files) -> frozenset[str]:
    """The packages that would lose their archive or a document."""
    packages = set()
    for row in (*tree.rows_within(item), *tree.rows_above(item)):
        for key, content in tree.contents_of(item, row) if row.is_package else ():
            is_telling = content.path == row.path or is_named_like_a_document(key)
            if is_telling and key in in_tree and key not in source:
                packages.add(os.fsdecode(row.path))
    return frozenset(packages)
