"""Listing folders: what the names in one say about it, and a walk over a whole catalogue."""

import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from levelshift.catalogue.archives import looks_like_archive
from levelshift.catalogue.layout import DOCUMENT_NAMES, LIBRARY, is_library_entry
from levelshift.catalogue.roots import STATE, has_state
from levelshift.catalogue.selection import Selection, is_passed_over
from levelshift.disk.swap import PREFIX, is_temporary

ROOT = "."
"""The catalogue's own path, relative to itself."""

DEEPEST = 100
"""How many folders deep discovery goes."""

_BESIDE_LEVELS = frozenset(
    {"settings.json", "device_profile.json", "stats/", "skins/", "resources/", "profile-backups/"}
)
"""Any of these beside `levels/` marks a game data folder, in which the game keeps a player's files."""
_BARE_REPOSITORY = frozenset({"HEAD", "objects/", "refs/"})
_MARKER_NAMES = frozenset(name.rstrip("/") for name in {"levels", STATE, *_BESIDE_LEVELS, *_BARE_REPOSITORY})
_FEW_NAMES = 64
_MOST_TEMPORARIES = 16
"""How many leftover temporary files a run takes from one folder. An uploader could make any number."""


class Listing(Struct, frozen=True, gc=False):
    """What matters among the names in one folder."""

    documents: tuple[str, ...]
    irregular: tuple[str, ...] = ()
    """The documents that are links, pipes or devices."""
    temporaries: tuple[str, ...] = ()
    entries: list[os.DirEntry[str]] | None = None
    """All of it, if that was asked for and is little. It spares a stamp or a tree a second listing."""
    is_catalogue: bool = False
    is_game_data: bool = False
    is_repository: bool = False


def list_folder(path: str, *, keeps_entries: bool = False) -> Listing:
    """List a folder's documents, and what else its names tell. It opens no file."""
    documents = []
    irregular = []
    temporaries: list[str] = []
    markers = set()
    with os.scandir(path) as entries:
        first = list(islice(entries, _FEW_NAMES)) if keeps_entries else []
        for entry in chain(first, entries) if first else entries:
            name = entry.name
            if name.lower() in DOCUMENT_NAMES:
                if entry.is_file(follow_symlinks=False):
                    documents.append(name)
                elif not entry.is_dir(follow_symlinks=False):
                    documents.append(name)
                    irregular.append(name)
            elif name in _MARKER_NAMES:
                markers.add(name + "/" if entry.is_dir() else name)
            elif name.startswith(PREFIX) and is_ours(entry) and len(temporaries) < _MOST_TEMPORARIES:
                temporaries.append(name)
    kept = first if keeps_entries and len(first) < _FEW_NAMES else None
    listing = Listing(tuple(documents), tuple(irregular), tuple(temporaries), kept)
    if not markers:  # as in nearly every folder
        return listing
    return replace(
        listing,
        is_catalogue=f"{STATE}/" in markers and has_state(path),
        is_game_data="levels/" in markers and not markers.isdisjoint(_BESIDE_LEVELS),
        is_repository=markers >= _BARE_REPOSITORY and not documents,
    )


def list_library(path: str) -> Listing:
    """List the entries in a collection's four folders, by relative name.

    A folder that is a symbolic link is not entered, and is itself listed as irregular.
    """
    documents = []
    irregular = []
    with os.scandir(path) as children:
        folders = [child for child in children if child.name.lower() in LIBRARY]
    for folder in folders:
        if folder.is_symlink():
            irregular.append(folder.name)
        elif folder.is_dir():
            with os.scandir(folder) as entries:
                for entry in entries:
                    name = f"{folder.name}/{entry.name}"
                    if is_library_entry(name) and not entry.is_dir(follow_symlinks=False):
                        documents.append(name)
                        if not entry.is_file(follow_symlinks=False):
                            irregular.append(name)
    return Listing(tuple(documents), tuple(irregular))


def is_ours(entry: os.DirEntry[str]) -> bool:
    """Whether this is one of our temporary files, and no author's file or folder with a similar name."""
    return is_temporary(entry.name) and entry.is_file(follow_symlinks=False)


def is_beneath_game_data(path: str) -> bool:
    """Whether any folder above this one is a game data folder."""
    for parent in Path(path).parents:
        if os.path.isdir(parent / "levels") and any(
            os.path.exists(f"{parent}/{name}") for name in _BESIDE_LEVELS
        ):
            return True
    return False


def walk(root: str, selection: Selection) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Every file and link in the folders that a run may enter, with its relative path."""
    prefixes = [""]
    while prefixes:
        prefix = prefixes.pop()
        # Asked only now, since it costs a call, and most walks end at their first package.
        if prefix and has_state(f"{root}/{prefix[:-1]}"):
            continue
        # Discovery gives a folder that cannot be read its row.
        with suppress(OSError), os.scandir(f"{root}/{prefix}") as entries:
            for entry in entries:
                path = prefix + entry.name
                if not entry.is_dir(follow_symlinks=False):
                    yield path, entry
                elif _may_enter(path, entry, selection):
                    prefixes.append(path + "/")


def holds_a_package(root: str, selection: Selection) -> bool:
    """Whether a folder has anything in it that may be a package. It stops at the first."""
    for path, entry in walk(root, selection):
        if is_passed_over(entry.name, is_folder=False) and not selection.names(path):
            continue
        if entry.name.lower() in DOCUMENT_NAMES or looks_like_archive(entry.path):
            return True
        if entry.name.endswith((".json", ".blob")) and is_beneath_game_data(entry.path):
            return True
    return False


def _may_enter(path: str, folder: os.DirEntry[str], selection: Selection) -> bool:
    # One more than discovery, for the library folders of the deepest collection.
    if path.count("/") > DEEPEST or folder.name == STATE or selection.excludes(path):
        return False
    return not is_passed_over(folder.name, is_folder=True) or selection.names(path)
