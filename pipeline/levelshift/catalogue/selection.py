"""Which paths a run takes in: `--only`, `--exclude`, and the names that discovery passes over."""

import fnmatch
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import TypeVar

from levelshift.catalogue.roots import STATE
from levelshift.disk.paths import parents_of
from levelshift.disk.swap import is_temporary
from levelshift.errors import UsageError

T = TypeVar("T")

# What file systems and NAS boxes make for themselves, in lower case. Discovery passes over these, and a tree
# neither copies nor removes them.
_SYSTEM_FOLDERS = frozenset(
    {
        "lost+found",
        "#recycle",
        "#snapshot",
        "~snapshot",
        "@eadir",
        "@recycle",
        "@recently-snapshot",
        "$recycle.bin",
        "system volume information",
    }
)
_HIDDEN_SYSTEM_NAMES = re.compile(
    r"\.(?:snapshots?|snap|zfs|recycle|trashes|trash-\d+|@__thumb)"
    # What NFS, FUSE and SMB call a file that was removed while someone has it open.
    r"|\.(?:nfs[0-9a-f]{16,}|fuse_hidden[0-9a-f]+|__smb[0-9a-f]+)"
)
_VERSION_CONTROL = frozenset({".git", ".hg", ".svn", ".bzr", ".jj"})
_UPLOADS = (".part", ".partial", ".filepart", ".crdownload", ".tmp")
_COPIES_AND_UPLOADS = (*_UPLOADS, ".bak", ".orig", ".old")

_WILDCARD = re.compile(r"[*?]")
_ESCAPED_BYTE = re.compile(r"\\x([89a-f][0-9a-f])")


def is_passed_over(name: str, *, is_folder: bool) -> bool:
    """Whether a name marks what is no live package: a snapshot, a backup, an upload in progress."""
    name = name.lower()
    is_hidden = name.startswith(".") and not name.startswith("..")  # "...And Then" is a title
    if is_hidden or name.endswith(_COPIES_AND_UPLOADS) or name in _SYSTEM_FOLDERS:
        return True
    return name == "__macosx" or (name.endswith("~") and not is_folder)


@lru_cache(maxsize=256)  # most packages have the same few names
def belongs_to_storage(name: str) -> bool:
    """Whether a name is a snapshot's, or another that a file system or a NAS box makes for itself."""
    name = name.lower()
    return name in _SYSTEM_FOLDERS or _HIDDEN_SYSTEM_NAMES.fullmatch(name) is not None


@lru_cache(maxsize=256)
def is_left_out(name: str) -> bool:
    """Whether `--into` leaves this name out of its copy. It copies all else, even what is passed over."""
    if name == STATE or is_temporary(name) or belongs_to_storage(name):
        return True
    return name.lower() in _VERSION_CONTROL or name.lower().endswith(_UPLOADS)


class Selection:
    """The paths that `--only` and `--exclude` choose. A glob that matches a folder matches all beneath it."""

    def __init__(self, only: Sequence[str] = (), exclude: Sequence[str] = ()) -> None:
        self._only_globs = [with_raw_bytes(glob) for glob in only]
        self._only = _compile(self._only_globs)
        # A glob without wildcards stands for a path and what is beneath it, and not for longer names.
        self._starts = tuple(_WILDCARD.split(f"{glob}/")[0] for glob in self._only_globs)
        self._above = {folder for start in self._starts for folder in parents_of(start)}
        self._exclude = _compile(list(map(with_raw_bytes, exclude)))
        self._each_exclude = {glob: _compile([with_raw_bytes(glob)]) for glob in exclude}
        self.has_only = bool(only)
        self.has_excludes = bool(exclude)
        self.mounts: list[str] = []

    def protect_mounts(self, mounts: Iterable[str]) -> None:
        """Leave out what is mounted inside a tree. That is not the tree's own, and may even be its source."""
        for path in sorted(mounts):
            names = path.split("/")
            if names[0] != STATE and not any(map(belongs_to_storage, names)) and not self.excludes(path):
                self.mounts.append(path)
                self.has_excludes = True

    def excludes(self, path: str) -> bool:
        """Whether `--exclude` rules out this path, and so everything beneath it."""
        if self.mounts and any(f"{path}/".startswith(f"{mount}/") for mount in self.mounts):
            return True
        return self._exclude is not None and self._exclude.match(path) is not None

    def excluded_by(self, path: str) -> list[str]:
        """The globs of `--exclude` that match a path."""
        return [glob for glob, pattern in self._each_exclude.items() if pattern and pattern.match(path)]

    def wants(self, path: str) -> bool:
        """Whether a package at this path is taken in."""
        if self._only is not None and self._only.match(path) is None:
            return False
        return not (self.has_excludes and self.excludes(path))

    def may_want(self, path: str) -> bool:
        """Whether `--only` could take in this path, or one beneath it."""
        return self._only is None or path.startswith(self._starts) or path in self._above

    def due(
        self, children: Iterable[tuple[str, T]], has_enough: Callable[[], bool]
    ) -> Iterator[tuple[str, T]]:
        """The paths in a folder that a run looks at. The others count only until `--min-packages` is met."""
        rest = iter(children)
        while (self._only is None or not has_enough()) and (child := next(rest, None)):
            yield child
        yield from (child for child in rest if self.may_want(child[0]))

    def names(self, path: str) -> bool:
        """Whether `--only` asks for something that is otherwise passed over.

        `old/.snapshot/a` and `*.bak` do. `old` and `old/*` match such names too, but do not mean them.
        """
        name = os.path.basename(path)
        for glob in self._only_globs:
            parts = glob.split("/")
            for count, part in enumerate(parts, 1):
                is_meant = part == name or is_passed_over(part, is_folder=False)
                if is_meant and re.match(_pattern_of("/".join(parts[:count])), path):
                    return True
        return False


def relative_glob(glob: str, root: str) -> str:
    """Make a glob relative to the catalogue. A full path must lie inside it, by whatever links."""
    relative = os.path.normpath(glob)
    if os.path.isabs(relative):
        relative = _beneath(relative, root)
    if relative.split("/")[0] == "..":
        raise UsageError(
            f"{glob} is outside the catalogue {root}; give --only and --exclude paths or globs inside it"
        )
    return relative


def _beneath(path: str, root: str) -> str:
    """The path relative to `root`, or `..` if it is outside. Links are resolved only as far as the root."""
    parts = path.split("/")
    for count in range(1, len(parts) + 1):
        start = os.path.realpath("/".join(parts[:count]) or "/")
        if os.path.commonpath([start, root]) == root:
            relative = os.path.relpath(os.path.join(start, *parts[count:]), root)
            return "*" if relative == "." else relative
    return ".."


def with_raw_bytes(glob: str) -> str:
    """Turn each `\\xNN` in a glob back into its byte.

    The report shows a byte that is not UTF-8 in that way, and a path copied from it must match.
    """
    if "\\" not in glob:  # which is quicker to see
        return glob
    return _ESCAPED_BYTE.sub(lambda escape: os.fsdecode(bytes.fromhex(escape[1])), glob)


def _compile(globs: Sequence[str]) -> re.Pattern[str] | None:
    patterns = [_pattern_of(each) for glob in globs for each in (glob, f"{glob}/*")]
    return re.compile("|".join(patterns)) if patterns else None


def _pattern_of(glob: str) -> str:
    """Only `*` and `?` are wildcards, since many levels have brackets in their names."""
    return fnmatch.translate(glob.replace("[", "[[]"))
