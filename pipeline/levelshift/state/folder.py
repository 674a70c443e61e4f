"""The folder `.levelshift/`: its JSON files, and closing it to those who may only read the catalogue.

Its journal has levels that were since taken down, and whoever can open its lock can hold up every run.
Readers may pass through the folder without listing it, since two files in it are theirs too.
"""

import json
import os
import stat
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from levelshift.catalogue.roots import STATE
from levelshift.disk import operations
from levelshift.disk.access import (
    ACCESS_ACL,
    DEFAULT_ACL,
    SEARCH,
    WRITE,
    AclTag,
    effective_entries,
    packed_acl,
)
from levelshift.errors import RunError
from levelshift.log import log

TARGET = "target.json"
IDENTITY = "catalogue.json"

_FOR_READERS = (TARGET, IDENTITY)
_SEARCH_FOR_ALL = stat.S_IXGRP | stat.S_IXOTH


T = TypeVar("T")


def prepare_state(root: str) -> None:
    """Create the folder if need be, and leave it open only to those who may write to the catalogue."""
    state = f"{root}/{STATE}"
    if os.path.islink(state):
        raise RunError(f"{state} is a symbolic link; it must be a folder in the catalogue")
    is_new = not os.path.isdir(state)
    operations.ensure_folder(state)
    try:
        _close_to_readers(root, state, is_new)
    except OSError as error:
        log.warning("cannot close %s to those who only read the catalogue: %s", state, error.strerror)


def open_to_readers(path: str) -> None:
    """Let whoever can reach this file of the state read it."""
    status = os.lstat(path)
    if stat.S_ISREG(status.st_mode) and not status.st_mode & stat.S_IROTH:
        with suppress(OSError):  # most have no ACL
            os.removexattr(path, ACCESS_ACL)
        with suppress(OSError):  # some shares have no modes
            os.chmod(path, 0o644)


def encode_line(value: object) -> bytes:
    """A value as one line of JSON."""
    try:
        return msgspec.json.encode(value) + b"\n"
    except UnicodeEncodeError:  # only the standard library's JSON can carry a name that is not UTF-8
        return json.dumps(msgspec.to_builtins(value), separators=(",", ":")).encode() + b"\n"


def decode_line(line: bytes, shape: type[T]) -> T:
    """Decode such a line. Raises ValueError unless it is a value of that shape."""
    try:
        return msgspec.convert(json.loads(line), shape)
    except RecursionError as error:
        raise ValueError("it is nested too deeply") from error


def read_state(path: str, shape: type[T]) -> T | None:
    """Read a JSON file of the state. None if it is missing, or torn by a crash."""
    try:
        with open(path, "rb") as file:
            return decode_line(file.read(), shape)
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None


def write_state(path: str, value: object, *, durably: bool = False) -> None:
    """Write a file whose loss costs little.

    `durably` syncs its content; its folder is the caller's to sync.
    """
    operations.remove(path)
    fd = operations.create_like_folder(path)
    try:
        operations.write(fd, encode_line(value))
        if durably:
            operations.sync(fd)
    finally:
        operations.close(fd)


def replace_state(path: str, value: object, *, for_readers: bool = False) -> None:
    """Write a file that must be wholly old or wholly new after any crash, and new once this returns."""
    write_state(f"{path}.new", value, durably=True)
    if for_readers:
        open_to_readers(f"{path}.new")
    operations.rename(f"{path}.new", path)
    operations.sync_folders([os.path.dirname(path)])


def portable(path: str) -> str:
    """A path as the state has it: its bytes read as UTF-8, so that it is the same under any locale."""
    return os.fsencode(path).decode(errors="surrogateescape")


def local(path: str) -> str:
    """A path of the state as this process spells it. It is the reverse of `portable`."""
    return os.fsdecode(path.encode(errors="surrogateescape"))


def _close_to_readers(root: str, state: str, is_new: bool) -> None:
    """Close the folder to readers.

    What is in it is closed first, since the folder itself does not shield it.
    """
    own_acl = operations.extended_attributes(state).get(ACCESS_ACL)
    if acl := operations.extended_attributes(root).get(ACCESS_ACL) or own_acl:
        for_writers = _acl_for_writers(acl, others=0)
        passable = _acl_for_writers(acl, others=SEARCH)
        if passable != own_acl:
            for path in _inside(state):
                os.setxattr(path, ACCESS_ACL, for_writers)
            os.setxattr(state, DEFAULT_ACL, for_writers)
            os.setxattr(state, ACCESS_ACL, passable)
    else:
        status = os.stat(state)
        readers = _bits_of_readers(os.stat(root), status, is_new)
        mode = stat.S_IMODE(status.st_mode) & ~readers | _SEARCH_FOR_ALL
        for path in _inside(state):
            _set_mode(path, stat.S_IMODE(path.stat().st_mode) & ~readers)
        _set_mode(Path(state), mode)
    for name in _FOR_READERS:
        if os.path.isfile(f"{state}/{name}"):
            open_to_readers(f"{state}/{name}")


def _bits_of_readers(root: os.stat_result, state: os.stat_result, is_new: bool) -> int:
    """The mode bits of the group and of others, where those may not write."""
    if state.st_gid == root.st_gid:
        group_writes = bool(root.st_mode & state.st_mode & stat.S_IWGRP)
    else:
        # Another group is an administrator's choice, unless we only failed to give it the root's.
        group_writes = bool(state.st_mode & stat.S_IWGRP) and not is_new
    others_write = root.st_mode & stat.S_IWOTH and not root.st_mode & stat.S_ISVTX
    if others_write:
        return 0
    if group_writes:
        return stat.S_IRWXO
    return stat.S_IRWXG | stat.S_IRWXO


def _acl_for_writers(acl: bytes, others: int) -> bytes:
    """The same ACL, with all rights for those who may write, and the rights `others` for the rest."""
    return packed_acl(
        replace(entry, rights=0o7 if entry.tag == AclTag.OWNER or entry.rights & WRITE else others)
        for entry in effective_entries(acl)
    )


def _set_mode(path: Path, mode: int) -> None:
    if stat.S_IMODE(path.stat().st_mode) != mode:  # only its owner may, even where nothing would change
        path.chmod(mode)


def _inside(state: str) -> list[Path]:
    """The names directly in the folder, but for the readers'. A closed one shields all beneath it."""
    paths = Path(state).iterdir()
    return [path for path in paths if not (path.name.startswith(_FOR_READERS) or path.is_symlink())]
