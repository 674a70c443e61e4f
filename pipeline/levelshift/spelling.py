"""Spelling other people's text and paths, so that a report can hold them and a terminal can show them."""

import os
import re

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def readable(text: str) -> str:
    """Text that Parquet and JSON can hold: a byte that is not UTF-8 becomes `\\xNN`."""
    if text.isascii():
        return text
    try:
        return text.encode(errors="surrogateescape").decode(errors="backslashreplace")
    except UnicodeEncodeError:  # a surrogate that stands for no byte, as from a step's message
        return text.encode(errors="backslashreplace").decode()


def printable(text: str) -> str:
    """Other people's text for display: escape codes and line breaks are shown, not obeyed."""
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), readable(text))


def path_columns(path: str) -> tuple[str, bytes | None]:
    """The report's `path` and `path_bytes`."""
    if path.isascii():
        return path, None
    raw = os.fsencode(path)
    text = raw.decode(errors="backslashreplace")
    if text.encode() == raw:
        return text, None
    return text, raw


def raw_path(text: str, raw: bytes | None) -> bytes:
    """The bytes of the path that `path_columns` gave these two for."""
    return raw or text.encode()


def path_text(path: str) -> str:
    """A path as the reports spell it, which is the same under any locale."""
    return path_columns(path)[0]
