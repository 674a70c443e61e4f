"""The JSON files in `.levelshift/`."""

import json
import os
from typing import TypeVar

import msgspec

from levelshift.disk import operations
from levelshift.state.folder import open_to_readers

T = TypeVar("T")


def encode_line(value: object) -> bytes:
    """With the standard library, because only its JSON can carry a name that is not UTF-8."""
    return json.dumps(msgspec.to_builtins(value), separators=(",", ":")).encode() + b"\n"


def decode_line(line: bytes, shape: type[T]) -> T:
    """Raises ValueError unless the line is a value of that shape."""
    try:
        return msgspec.convert(json.loads(line), shape)
    except RecursionError as error:
        raise ValueError("it is nested too deeply") from error


def read_state(path: str, shape: type[T]) -> T | None:
    """None if the file is missing, or torn by a crash."""
    try:
        with open(path, "rb") as file:
            return decode_line(file.read(), shape)
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None


def write_state(path: str, value: object, *, durably: bool = False) -> None:
    """For a file whose loss costs little. `durably` syncs its content; its folder is the caller's to sync."""
    operations.remove(path)
    fd = operations.create_like_folder(path)
    try:
        operations.write(fd, encode_line(value))
        if durably:
            operations.sync(fd)
    finally:
        operations.close(fd)


def replace_state(path: str, value: object, *, for_readers: bool = False) -> None:
    """For a file that must be wholly old or wholly new after any crash, and new once this returns."""
    write_state(f"{path}.new", value, durably=True)
    if for_readers:
        open_to_readers(f"{path}.new")
    operations.rename(f"{path}.new", path)
    operations.sync_folders([os.path.dirname(path)])


def portable(path: str) -> str:
    """A path as the state has it: its bytes read as UTF-8, so that it is the same under any locale."""
    return os.fsencode(path).decode(errors="surrogateescape")


def local(path: str) -> str:
    """The reverse: the same bytes, as this process spells them."""
    return os.fsdecode(path.encode(errors="surrogateescape"))
