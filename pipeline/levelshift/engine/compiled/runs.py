"""Cutting the JSON of a long list into runs of items, without scanning it."""

import re
from collections.abc import Iterator
from functools import cache

from msgspec import Raw

from levelshift.encoding.records import Record, json_members_of
from levelshift.encoding.wire import ListOf, records_in

RUN_BYTES = 8 << 10
"""A run has about a dozen objects. Longer ones are hardly quicker, and more often hold an odd item."""


def guessed_runs(wire: ListOf, raw: Raw) -> Iterator[bytes]:
    """Cut a list where an item seems to start, and give each run as a list. A short list gives none.

    A cut may fall inside an item. The run before it then leaves a bracket or a string open, and is no JSON.
    So the caller must parse every run, and trust them only if all are sound.
    """
    text = memoryview(raw)
    if len(text) <= RUN_BYTES or text[0] != ord("["):
        return
    comma = _comma_before_an_item(wire)
    start = len("[")
    while start < len(text):
        found = comma.search(text, start + RUN_BYTES)
        end = found.start() if found else len(text) - len("]")
        yield b"[" + text[start:end] + b"]"
        start = end + len(",")


@cache
def _comma_before_an_item(wire: ListOf) -> re.Pattern[bytes]:
    """A pattern for a comma between the end of any record and the start of one that this list holds."""
    starts = "|".join(re.escape(_start_of(model)) for model in records_in(wire))
    return re.compile(rf",(?<=[\]}}],)(?={starts})".encode())


def _start_of(model: type[Record]) -> str:
    """A record's text up to its first value, as the game writes it."""
    tag = "" if model.__tag__ is None else f"[{model.__tag__},"
    key = "".join(f'"{member.name}":' for member in json_members_of(model)[:1])
    return f"{tag}{{{key}"
