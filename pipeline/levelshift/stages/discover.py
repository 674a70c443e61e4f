"""Discovery: telling a package from a folder of packages, and from what is passed over.

The driver searches a folder for the names in it. A worker then looks at each name that was found.
"""

import os
from collections.abc import Callable, Generator
from enum import Enum, auto
from typing import Generic, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from levelshift.catalogue.archives import named_like_archive
from levelshift.catalogue.layout import (
    DOCUMENT_NAMES,
    LIBRARY,
    document_stems,
    is_whole,
    player_domain,
)
from levelshift.catalogue.listing import DEEPEST, ROOT, Listing, is_beneath_game_data, list_folder
from levelshift.catalogue.opening import (
    OpenFailure,
    OpenPackage,
    open_bare_document,
    open_file,
    open_folder,
    open_irregular,
)
from levelshift.catalogue.roots import STATE
from levelshift.catalogue.selection import is_passed_over
from levelshift.catalogue.stamps import PackageStamp, stamp_file, stamp_folder
from levelshift.catalogue.tar import TarScan
from levelshift.disk.swap import is_temporary
from levelshift.problems import DamagedError, FailedError, Reason
from levelshift.results import Container, Result
from levelshift.stages.run_setup import RunSetup

# The game's own folders, in lower case. They hold no live package, whatever is in them.
_OWN_OF_GAME_DATA = frozenset({"backups", "profile-backups", "recordings", "reports", "mcp"})
_OWN_OF_LEVEL = frozenset({"ai"})
_OWN_OF_COLLECTION = frozenset({*LIBRARY, "media"})
_DEEPEST_PLAYER_FILE = 3


class FileType(Enum):
    """What a folder's listing says of a name in it."""

    FOLDER = auto()
    FILE = auto()
    IRREGULAR = auto()
    """A link, pipe, socket or device."""


class Ancestry(Struct, frozen=True, gc=False):
    """What the folders above a path say about it."""

    nested: bool = False
    """Beneath a folder that has a document."""
    media: bool = False
    """Beneath a whole package, where a file that is no package is that package's media."""
    game_data: bool = False
    """Beneath a game data folder."""
    player_prefix: str | None = None
    """With `--player-data`, the path of that folder."""


class Candidate(Struct, frozen=True, gc=False):
    """A name that a search found. Its path is relative to the catalogue."""

    path: str
    file_type: FileType
    ancestry: Ancestry = Ancestry()
    domain: str | None = None
    """Set for a file of a game data folder that is a package of its own."""
    remembered: str | None = None
    """Its stamp when it was last checked in full."""
    is_searched: bool = False
    """Set where a folder is looked at a second time."""


class Search(Struct, frozen=True, gc=False):
    """A folder to search for packages."""

    path: str
    ancestry: Ancestry
    """That of the names in it."""
    own_folders: frozenset[str]
    has_row: bool
    """Whether the folder is a package too."""


class PassedOverName(Struct, frozen=True, gc=False):
    """A name that is not opened, since it is no live package or since `--exclude` matches it."""

    path: str
    is_excluded: bool = False


class Package(Struct, frozen=True, gc=False):
    """What may be a package. A file shows whether it is one only once it is opened."""

    found: Candidate
    listing: Listing | None = None
    """Set for a folder."""
    problem: Exception | None = None
    """Why a folder cannot be entered."""
    stamp: PackageStamp | None = None
    """Taken before anything is read."""

    @property
    def is_remembered(self) -> bool:
        """Whether it is as it was when it was last checked in full."""
        return self.stamp is not None and self.stamp.text == self.found.remembered


class Identification(Struct, frozen=True, gc=False):
    """What one name turned out to be. A folder can be both a package and something to search."""

    package: Package | None = None
    search: Search | None = None
    temporaries: tuple[str, ...] = ()
    """The full paths of our temporary files in it."""
    is_unselected: bool = False
    """A package that `--only` leaves out."""
    passed_over: PassedOverName | None = None

    @property
    def concerns_driver(self) -> bool:
        """Whether there is more to it than a package."""
        return bool(self.search or self.temporaries or self.is_unselected or self.passed_over)

    def without_package(self) -> "Identification":
        """The part that concerns the driver."""
        return replace(self, package=None)


Waiting = TypeVar("Waiting")


class PreflightBatch(Struct, Generic[Waiting]):
    """What a worker makes of one batch of names."""

    results: list[Result] = []
    """Of the packages that preflight has decided."""
    tasks: list[Waiting] = []
    remembered: list[Candidate] = []
    """The packages that have not changed since they were checked in full."""
    others: list[Identification] = []
    """Whatever else the driver must hear of, such as folders to search."""
    other_packages: int = 0
    """How many more packages it found, which the destination has a task for in another list."""
    has_selected: bool = False
    """Whether `--only` names something here that gets no row, as a takedown does."""


_NOTHING = Identification()


def found_root(root: str) -> Candidate:
    """Where discovery begins."""
    return Candidate(ROOT, FileType.FOLDER, Ancestry(game_data=is_beneath_game_data(root)))


def found_named(setup: RunSetup, path: str) -> Candidate:
    """What discovery would have found at a path relative to the run's root. No name is passed over."""
    full = f"{setup.root}/{path}"
    ancestry = Ancestry(game_data=is_beneath_game_data(full))
    if os.path.isdir(full):
        return Candidate(path, FileType.FOLDER, ancestry)
    if not os.path.isfile(full):
        return Candidate(path, FileType.IRREGULAR, ancestry)
    names = full.split("/")
    endings = ("/".join(names[-count:]) for count in range(1, _DEEPEST_PLAYER_FILE + 1))
    domain = next(filter(None, map(player_domain, endings)), None) if setup.player_data else None
    return Candidate(path, FileType.FILE, ancestry, domain)


def search_folder(
    setup: RunSetup, search: Search, has_enough: Callable[[], bool] = lambda: False
) -> Generator[Candidate | PassedOverName, None, None]:
    """Everything directly in a folder that could be or hold a package."""
    prefix = _prefix(search.path)
    with os.scandir(f"{setup.root}/{search.path}") as entries:
        for _, entry in setup.selection.due(((prefix + entry.name, entry) for entry in entries), has_enough):
            if found := found_in(setup, search, entry):
                yield found


def found_in(setup: RunSetup, search: Search, entry: os.DirEntry[str]) -> Candidate | PassedOverName | None:
    """One name of that folder. None for a document, and for what is not even worth a mention."""
    name = entry.name
    path = _prefix(search.path) + name
    ancestry = search.ancestry
    file_type = file_type_of(entry)
    is_folder = file_type is FileType.FOLDER
    if path == setup.reports:
        return None
    if setup.selection.has_excludes and setup.selection.excludes(path):
        is_document = not is_folder and name.lower() in DOCUMENT_NAMES
        return None if is_document or name == STATE else PassedOverName(path, is_excluded=True)
    if is_passed_over(name, is_folder=is_folder) or (is_folder and name.lower() in search.own_folders):
        if name == STATE or is_temporary(name):
            return None
        if not setup.selection.names(path):
            return None if ancestry.media else PassedOverName(path)
    if is_folder:
        return Candidate(path, file_type, ancestry)
    if name.lower() in DOCUMENT_NAMES:
        return None
    if ancestry.player_prefix is None:
        return Candidate(path, file_type, ancestry)
    return Candidate(path, file_type, ancestry, player_domain(path.removeprefix(ancestry.player_prefix)))


def file_type_of(entry: os.DirEntry[str]) -> FileType:
    if entry.is_dir(follow_symlinks=False):
        return FileType.FOLDER
    return FileType.FILE if entry.is_file(follow_symlinks=False) else FileType.IRREGULAR


def discover(setup: RunSetup, found: Candidate) -> Identification:
    """Look at one name. This lists a folder, and opens nothing."""
    if found.is_searched:
        return Identification(discover_package(setup, found))
    is_wanted = setup.selection.wants(found.path)
    if found.file_type is FileType.FOLDER:
        return _discover_folder(setup, found, is_wanted)
    if is_wanted:
        stamp = stamp_file(f"{setup.root}/{found.path}") if setup.takes_stamps else None
        return Identification(Package(found, stamp=stamp))
    # Left unopened, a file counts towards --min-packages by its name alone.
    is_package = found.domain is not None or named_like_archive(found.path)
    return Identification(is_unselected=is_package and not found.ancestry.media)


def discover_unopened(setup: RunSetup, found: Candidate) -> Identification:
    """Look at a name that holds no live package, only to find every file beneath it."""
    if found.file_type is not FileType.FOLDER:
        return _NOTHING
    try:
        _check_depth(found.path)
        if list_folder(f"{setup.root}/{found.path}").is_repository:
            return Identification(passed_over=PassedOverName(found.path))
    except (OSError, DamagedError) as problem:
        return (
            Identification(Package(found, problem=problem)) if setup.selection.wants(found.path) else _NOTHING
        )
    return Identification(search=Search(found.path, found.ancestry, frozenset(), has_row=False))


def discover_package(setup: RunSetup, found: Candidate) -> Package:
    """Look at what is known or said to be a package, and take its stamp."""
    path = f"{setup.root}/{found.path}"
    if found.file_type is not FileType.FOLDER:
        return Package(found, stamp=stamp_file(path))
    try:
        listing = list_folder(path, keeps_entries=True)
        return Package(found, listing, stamp=stamp_folder(path, listing))
    except OSError as problem:
        return Package(found, problem=problem, stamp=stamp_file(path))


def open_package(setup: RunSetup, package: Package, scan: TarScan) -> OpenPackage | OpenFailure | None:
    """Open what was discovered. None if it turns out to be no package."""
    found = package.found
    path = f"{setup.root}/{found.path}"
    if package.listing is not None:
        return open_folder(path, package.listing, with_library=setup.reads_library)
    if package.problem is not None:
        return OpenFailure(package.problem, Container.FOLDER)
    if found.domain is not None:
        return open_bare_document(path, found.domain)
    if found.file_type is FileType.FILE:
        return open_file(path, scan, player_data=setup.player_data)
    return open_irregular(path)


def _discover_folder(setup: RunSetup, found: Candidate, is_wanted: bool) -> Identification:
    is_root = found.path == ROOT
    stamp = None
    try:
        listing = _list(setup, found.path)
        if listing.documents and setup.takes_stamps:
            stamp = stamp_folder(f"{setup.root}/{found.path}", listing)
    except (OSError, DamagedError, FailedError) as problem:
        return Identification(Package(found, problem=problem)) if is_wanted or is_root else _NOTHING
    if listing.is_repository and not is_root:
        return Identification(passed_over=PassedOverName(found.path))
    stems = document_stems(listing.documents)
    package = Package(found, listing, None, stamp) if stems and is_wanted else None
    search = None
    if is_root or not stems or _searches_inside(setup, stems, stamp):
        search = _search_inside(setup, found, listing, stems)
    temporaries = listing.temporaries and tuple(f"{setup.root}/{found.path}/{n}" for n in listing.temporaries)
    return Identification(package, search, temporaries, bool(stems) and not is_wanted)


def _searches_inside(setup: RunSetup, stems: frozenset[str], stamp: PackageStamp | None) -> bool:
    """Whether a folder that has a document is searched for more packages."""
    may_nest = stamp is not None and stamp.may_nest
    if setup.deep_changed and is_whole(stems):
        return may_nest  # or every night would open every package's media
    # A stray document must not hide the packages beneath it, so only a whole level ends the search.
    return setup.deep or len(stems) < 2


def _check_depth(path: str) -> None:
    if path.count("/") >= DEEPEST:
        raise DamagedError(Reason.OVER_LIMIT, f"more than {DEEPEST} folders deep, so it is not searched")


def _list(setup: RunSetup, path: str) -> Listing:
    _check_depth(path)
    listing = list_folder(f"{setup.root}/{path}", keeps_entries=setup.takes_stamps or setup.into is not None)
    if listing.is_catalogue and path != ROOT:
        message = f"a catalogue of its own, with its own {STATE}/; run on it separately"
        raise FailedError(Reason.NESTED_CATALOGUE, message)
    return listing


def _search_inside(setup: RunSetup, folder: Candidate, listing: Listing, stems: frozenset[str]) -> Search:
    ancestry = folder.ancestry
    own_folders: frozenset[str] = frozenset()
    is_root = folder.path == ROOT
    if stems and not is_root:
        ancestry = replace(ancestry, nested=True, media=ancestry.media or is_whole(stems))
    if is_whole(stems) or (stems and not is_root):
        own_folders |= _OWN_OF_LEVEL
    if "collection" in stems and not setup.deep:
        own_folders |= _OWN_OF_COLLECTION
    if listing.is_game_data:
        player_prefix = _prefix(folder.path) if setup.player_data else None
        ancestry = replace(ancestry, game_data=True, player_prefix=player_prefix)
        own_folders |= _OWN_OF_GAME_DATA
    return Search(folder.path, ancestry, own_folders, has_row=bool(stems))


def _prefix(folder: str) -> str:
    return "" if folder == ROOT else folder + "/"
