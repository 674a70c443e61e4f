"""The first pass: going through the source and the tree together, for the items that may differ.

It discovers packages as an upgrade in place does. It reads their metadata, and of all else only the numbers.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import Enum, auto

from msgspec import Struct
from msgspec.structs import asdict, replace

from levelshift.catalogue.layout import DOCUMENT_NAMES, document_stems
from levelshift.catalogue.listing import ROOT
from levelshift.destinations.into.access import is_followed
from levelshift.destinations.into.contents import Item, children_of, file_at
from levelshift.destinations.into.planning import DEEP_ONLY, Task
from levelshift.destinations.into.tree import Sides, Tree, name_clash, not_followed, stamp_of
from levelshift.errors import PackageError
from levelshift.results import Container, Outcome, Result, blank_result
from levelshift.stages.discover import (
    Discovered,
    FileType,
    Found,
    Package,
    PassedOver,
    Search,
    discover,
    discover_package,
    discover_unopened,
    file_type_of,
    found_in,
)
from levelshift.stages.job import Job
from levelshift.stages.preflight import finds_a_package, preflight


class Role(Enum):
    """Why a name is looked at."""

    DISCOVERED = auto()
    UNOPENED = auto()
    """Discovery passes over it, and the tree has it all the same."""
    GONE = auto()
    """Only the tree has it."""
    CLASH = auto()
    """The tree cannot tell it from another."""


class Name(Found, frozen=True, gc=False):
    """A name in either."""

    role: Role = Role.DISCOVERED
    above: Item | None = None
    """The package in whose folder it lies, if that is searched."""


class Folder(Search, frozen=True, gc=False):
    """A folder to search in both."""

    role: Role = Role.DISCOVERED
    above: Item | None = None


class Survey(Struct):
    """What one name needs."""

    discovered: Discovered = Discovered()
    """Without its package."""
    result: Result | None = None
    """Its row, if the tree is up to date or cannot be."""
    is_remembered: bool = False
    task: Task | None = None
    folder: str | None = None
    """A folder between the items that the tree lacks, or that has another access there."""
    is_selected: bool = False


def search_both(tree: Tree, has_enough: Callable[[], bool], folder: Folder) -> Iterator[Name | PassedOver]:
    """The names in a folder of the source, and then those that only the tree has."""
    job = tree.job
    in_source = set()

    def is_due(path: str, is_folder: bool) -> bool:
        is_document = not is_folder and folder.above is not None and folder.above.has(path, is_folder)
        # What --only leaves out matters only until --min-packages is met.
        return not is_document and (job.selection.may_want(path) or not has_enough())

    for path, entry in children_of(job.root, folder.path) if folder.role is not Role.GONE else ():
        found = found_in(job, folder, entry) if folder.role is Role.DISCOVERED else None
        if isinstance(found, PassedOver):
            yield found
        if not tree.follows(path):
            continue
        name = Name(path, file_type_of(entry), role=Role.UNOPENED, above=folder.above)
        if tree.key(path) in in_source:
            name = replace(name, role=Role.CLASH)
        elif isinstance(found, Found):
            name = Name(**asdict(found), above=folder.above)
        if name.file_type is not FileType.IRREGULAR or entry.is_symlink():
            in_source.add(tree.key(path))
        if is_due(path, name.file_type is FileType.FOLDER):
            yield name
    with suppress(FileNotFoundError, NotADirectoryError):
        for path, entry in children_of(job.home, folder.path):
            file_type = file_type_of(entry)
            is_gone = tree.key(path) not in in_source and not tree.leaves_alone(path)
            if is_gone and is_due(path, file_type is FileType.FOLDER):
                yield Name(path, file_type, role=Role.GONE)


def survey(tree: Tree, name: Name) -> Survey:
    """Look at one name."""
    job = tree.job
    try:
        if name.role is Role.CLASH:
            if job.selection.wants(name.path):
                raise name_clash(name.path)
            return Survey()
        if name.role is Role.GONE:
            return _survey_gone(tree, name)
        found = replace(name, is_searched=False)
        discovered = discover(job, found) if name.role is Role.DISCOVERED else discover_unopened(job, found)
        if discovered.passed_over:  # a repository
            gone = _survey_gone(tree, name)
            return replace(gone, discovered=replace(gone.discovered, passed_over=discovered.passed_over))
        if name.file_type is FileType.FOLDER:
            return _survey_folder(tree, name, discovered)
        surveyed = Survey(discovered.without_package())
        if job.selection.wants(name.path):
            surveyed = _survey_item(tree, Item(name.path), name, discovered.package)
        return surveyed
    except (OSError, PackageError) as error:
        return Survey(result=not_followed(job, blank_result(name.path), error))


def _survey_folder(tree: Tree, name: Name, discovered: Discovered) -> Survey:
    job = tree.job
    package = discovered.package
    search = discovered.search
    if package and package.problem:
        result = not_followed(job, blank_result(name.path, container=Container.FOLDER), package.problem)
        # It may be closed to us because it was made private.
        return Survey(result=result, folder=name.path if file_at(job.home, name.path) else None)
    if search and search.has_row and name.path != ROOT and not finds_a_package(job, search):
        search = None
    if search is None:
        if package is None:
            return Survey(replace(discovered, search=None))
        return _survey_item(tree, Item(name.path), name, package)

    above = name.above
    surveyed = Survey(is_selected=job.selection.wants(name.path) and name.path != ROOT)
    if search.has_row:
        listing = package.listing if package else None
        is_collection = listing is not None and "collection" in document_stems(listing.documents)
        above = Item(name.path, only_documents=True, with_library=is_collection)
        if package:
            surveyed = _survey_item(tree, above, name, package)
    elif (in_the_way := file_at(job.home, name.path)) and not in_the_way.is_folder:
        surveyed.task = _removal(tree, name.path)
    if not name.is_searched:
        folder = Folder(**asdict(search), role=name.role, above=above)
        surveyed.discovered = replace(discovered, package=None, search=folder)
        surveyed.folder = None if is_followed(job, name.path) else name.path
    return surveyed


def _survey_gone(tree: Tree, name: Name) -> Survey:
    """A folder that held several items is searched, so that each goes or stands alone."""
    items = (os.fsdecode(copy.package or copy.path) for copy in tree.copies_of(Item(name.path)))
    if name.file_type is FileType.FOLDER and any(tree.key(item) != tree.key(name.path) for item in items):
        folder = Folder(name.path, name.ancestry, frozenset(), has_row=False, role=Role.GONE)
        return Survey(Discovered(search=folder))
    if not tree.job.selection.wants(name.path) or not file_at(tree.job.home, name.path):
        return Survey()
    return Survey(task=_removal(tree, name.path), is_selected=True)


def _removal(tree: Tree, path: str) -> Task:
    sides = tree.sides(Item(path), is_gone=True)
    source = file_at(tree.job.root, path)
    return Task(
        Item(path), None, None, _gone_packages(sides, None), is_gone=True, is_replaced=source is not None
    )


def _survey_item(tree: Tree, item: Item, name: Name, package: Package | None) -> Survey:
    """`package` is None for what is never opened."""
    try:
        sides = tree.sides(item)
    except (OSError, PackageError):
        sides = Sides({}, {}, {}, has_others=False)  # the second pass meets the same, and gives it its row
    if _is_up_to_date(tree, sides) and (surveyed := _survey_copy(tree.job, item, name, package, sides)):
        return surveyed
    preflighted = preflight(tree.job, package) if package else None
    task = Task(
        item,
        package.found if package else None,
        preflighted.result if preflighted else None,
        _gone_packages(sides, item.path),
    )
    return Survey(task=task, is_selected=True)


def _survey_copy(job: Job, item: Item, name: Name, package: Package | None, sides: Sides) -> Survey | None:
    """The row of an item that has not changed. None if this run would make something else of it."""
    copies = sides.copies.values()
    if package and name.remembered and name.remembered == stamp_of(copies):
        return Survey(is_remembered=True, is_selected=True)
    if package and any(copy.made_for for copy in copies):
        # Its row is that of the copy, as a second night's row is that of the upgraded package.
        preflighted = preflight(job.in_copy, discover_package(job.in_copy, package.found))
    else:
        preflighted = preflight(job, package) if package else None
    if preflighted is None:
        return None if any(copy.package for copy in copies) else Survey(is_selected=True)
    result = preflighted.result
    is_undecided = preflighted.must_open or result.outcome is Outcome.PENDING
    if is_undecided or any(copy.package != os.fsencode(item.path) for copy in copies):
        return None
    return Survey(result=replace(result, stamp=stamp_of(copies)) if job.deep else result, is_selected=True)


def _is_up_to_date(tree: Tree, sides: Sides) -> bool:
    """Whether the numbers show that nothing has changed in either. `--deep` does not go by them."""
    job = tree.job
    if job.deep and not job.deep_changed:
        return False
    if not sides.source or not sides.source.keys() == sides.tree.keys() == sides.copies.keys():
        return False
    made_for = (None, tree.made_for, tree.made_for + DEEP_ONLY if job.deep else None)
    return all(
        (copy.source_hint, copy.tree_hint) == (sides.source[key].hint, sides.tree[key].hint)
        and copy.path == os.fsencode(sides.source[key].path)
        and copy.made_for in made_for
        for key, copy in sides.copies.items()
    )


def _gone_packages(sides: Sides, staying: str | None) -> frozenset[str]:
    """The packages that would lose their archive or a document. `staying` is the one that may."""
    packages = set()
    for key, copy in sides.copies.items():
        is_telling = copy.path == copy.package or os.path.basename(key).lower() in DOCUMENT_NAMES
        if copy.package and is_telling and key in sides.tree and key not in sides.source:
            packages.add(os.fsdecode(copy.package))
    return frozenset(packages - {staying})
