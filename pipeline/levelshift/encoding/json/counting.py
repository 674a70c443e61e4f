"""Counting the items of a long JSON array or object without building them.

A split item takes some thirty times the room of `0,`, so a list must be refused before it is split.
"""

import re
from functools import cache
from itertools import count

import msgspec
from msgspec import Raw, Struct

from levelshift.encoding.json.text import MAX_DEPTH, too_deep
from levelshift.encoding.wire import too_many_items

LONGEST_UNCOUNTED = 4 << 20
"""Whatever such a text holds fits in the smallest worker, and a usual level is spared a second scan."""

_STRING = rb'"(?:[^"\\]++|\\.)*+"'
_ARRAY_OF_ARRAYS = re.compile(rb"\[\s*+\[")
_split_array = msgspec.json.Decoder(list[Raw]).decode


def split_array(text: Raw | bytes, limit: int) -> list[Raw]:
    """Each item's text. More items than the limit are damage."""
    check_count(text, limit)
    items = _split_array(text)
    if len(items) > limit:
        raise too_many_items(limit)
    return items


def check_count(text: Raw | bytes, limit: int) -> None:
    """Raise if a long value has more items or keys than the limit. Its syntax must be sound."""
    if len(text) <= LONGEST_UNCOUNTED:
        return
    try:
        _count_records(text, limit)
    except msgspec.ValidationError:
        _count_any(text, limit)


def _count_records(text: Raw | bytes, limit: int) -> None:
    """For an array of only objects or only `[tag,{...}]`, as a level's are. It is ten times as quick."""
    numbers = count(1)
    are_tagged = _ARRAY_OF_ARRAYS.match(memoryview(text)) is not None

    class Skipped(Struct, array_like=are_tagged, gc=False):
        def __post_init__(self) -> None:
            if next(numbers) > limit:
                raise too_many_items(limit)

    msgspec.json.decode(text, type=list[Skipped])


def _count_any(text: Raw | bytes, limit: int) -> None:
    view = memoryview(text)
    if found := _first_items(limit).match(view):
        following = view[found.end()]
        if following == ord(","):
            raise too_many_items(limit)
        if following in b"[{":
            raise too_deep()


@cache
def _first_items(limit: int) -> re.Pattern[bytes]:
    """Matches up to the closing bracket, the comma after so many items, or a value that is too deep."""
    nested = rb"(?!)"
    for _ in range(MAX_DEPTH):
        nested = rb'[\[{](?:[^"\[\]{}]++|%s|%s)*+[\]}]' % (_STRING, nested)
    item = rb'(?:[^",\[\]{}]++|%s|%s)*+' % (_STRING, nested)
    return re.compile(rb"[\[{]%s(?:,%s){0,%d}+" % (item, item, limit - 1))
