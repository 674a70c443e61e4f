"""JSON syntax: splitting text without decoding it, within limits, and saying what is wrong with it."""

import codecs
import json
import re
from collections.abc import Iterator
from functools import cache
from itertools import count

import msgspec
from msgspec import Raw, Struct

from levelshift.encoding.values import Buffer
from levelshift.encoding.wire import MAX_ITEMS, too_many_items
from levelshift.problems import DamagedError, Reason

MAX_DEPTH = 64
"""The deepest nesting that the game's parser reads."""

MAX_COMMAS = 1_000_000

LONGEST_UNCOUNTED = 4 << 20
"""The longest text that is split without being counted first.

Whatever it holds fits in the smallest worker, and a usual level is spared a second scan.
"""

LONGEST_TRIED_WHOLE = 64 << 10
"""The longest list that a fast path takes at once.

A longer one goes in parts, which needs little memory, and where one odd item slows few others.
"""

SYNTAX_ERRORS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)

split_object = msgspec.json.Decoder(dict[str, Raw]).decode

_skip_value = json.JSONDecoder(parse_int=str).raw_decode
_KEY = re.compile(rb'\s*+[{,]\s*+("(?:[^"\\]|\\.)*+")\s*+:\s*+')
_VALUE_END = re.compile(rb"\s*+[,}]")
_LONGEST_KEY = 200
_QUOTED_BEFORE = 10
_QUOTED_AFTER = 24
_BRACKETS = bytes.maketrans(b"[]{}", b"()()")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_STRING = rb'"(?:[^"\\]++|\\.)*+"'
_ARRAY_OF_ARRAYS = re.compile(rb"\[\s*+\[")
_split_array = msgspec.json.Decoder(list[Raw]).decode


def without_bom(data: bytes) -> memoryview:
    """The text after any byte order mark."""
    return memoryview(data)[3:] if data.startswith(codecs.BOM_UTF8) else memoryview(data)


def pointer(key: str) -> str:
    """A key as one segment of a JSON Pointer. A very long one is cut, since it is only for people to read."""
    if len(key) > _LONGEST_KEY:
        key = key[:_LONGEST_KEY] + "..."
    return "/" + key.replace("~", "~0").replace("/", "~1")


def excerpt(raw: Raw) -> str:
    """The start of a value, for a message."""
    text = bytes(memoryview(raw)[:40]).decode(errors="replace")
    return text + "..." if len(raw) > 40 else text


def compact_length(members: dict[str, Raw]) -> int:
    """The least that an object with these members takes. Only white space, escapes or more keys add to it."""
    punctuation = len('"":,') * len(members) + len("{")
    return max(punctuation + sum(map(len, members)) + sum(map(len, members.values())), len("{}"))


def is_compact(text: Buffer | Raw, members: dict[str, Raw]) -> bool:
    """Whether an object's text is these members and nothing else: no white space, and no key twice."""
    if len(members) > MAX_ITEMS:
        raise too_many_items(MAX_ITEMS)
    return len(text) == compact_length(members)


def shadowed_members(text: Buffer | Raw, members: dict[str, Raw]) -> Iterator[tuple[str, Raw]]:
    """The values that a later member with the same key replaces. The parser drops them silently."""
    if is_compact(text, members):
        return
    data = bytes(text)
    characters = ""
    at = 0
    for _ in range(MAX_ITEMS + 1):
        if not (match := _KEY.match(data, at)):
            return
        key = json.loads(match[1])
        start = match.end()
        at = start + len(members[key])
        if not (data.startswith(members[key], start) and _VALUE_END.match(data, at)):
            characters = characters or data.decode("latin-1")  # one per byte, so that offsets carry over
            at = _skip_value(characters, start)[1]
            yield key, Raw(data[start:at])
    raise too_many_items(MAX_ITEMS)


def check_size(data: bytes) -> None:
    """Refuse a document that is too large to decode whole. Split, `0,` takes some thirty times the room."""
    if len(data) > MAX_COMMAS and data.count(b",") > MAX_COMMAS:
        raise DamagedError(Reason.OVER_LIMIT, f"more than {MAX_COMMAS:,} commas")


def check_text(data: bytes) -> None:
    """Check the encoding and the depth, which the splitter does not notice in the parts that it skips."""
    if not data.isascii():
        try:
            data.decode()
        except UnicodeDecodeError as error:
            raise diagnose(data, error) from None
    check_depth(data)


def check_depth(data: bytes) -> None:
    """Refuse text that is nested too deeply. Its syntax must be sound."""
    brackets = _brackets(data)
    depth = 0
    at = 0
    while at < len(brackets):
        # So many brackets cannot lead past the limit and back, and need only be counted.
        stride = MAX_DEPTH - depth or 1
        opening = brackets.count(b"(", at, at + stride)
        depth += opening - (stride - opening)
        if depth > MAX_DEPTH:
            raise too_deep()
        at += stride


def _brackets(data: bytes) -> bytes:
    """The brackets and braces outside a text's strings, each as a parenthesis."""
    unescaped = data.replace(b"\\\\", b"").replace(b'\\"', b"") if b"\\" in data else data
    skeleton = unescaped.translate(_BRACKETS, _NOT_STRUCTURE)
    brackets = skeleton.translate(None, b'"')
    # Usually no string holds a bracket, so that every quote stands next to its partner.
    if len(brackets) + 2 * skeleton.count(b'""') == len(skeleton):
        return brackets
    return b"".join(skeleton.replace(b'""', b"").split(b'"')[::2])


def diagnose(data: bytes, error: Exception) -> DamagedError:
    """Name the cause and the position of one of `SYNTAX_ERRORS`."""
    if isinstance(error, RecursionError):
        return too_deep()
    text = bytes(without_bom(data))
    if not text.strip():
        return not_json("the file is empty", text, 0)
    if text.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in text[:2] != b"\0\0":
        return not_json("saved as UTF-16, and the game reads UTF-8", text, 0)
    if text.startswith(b"BHBO"):
        return not_json("this is a blob under a .json name", text, 0)
    try:
        text.decode()
    except UnicodeDecodeError as bad:
        return not_json(f"byte 0x{text[bad.start]:02X} is not UTF-8", text, bad.start)
    if isinstance(error, msgspec.ValidationError):
        return not_json('expected an object such as {"g":1,"v":{...}}', text, 0)
    cause, at = cause_and_offset(error) or ("", None)
    if at is None:
        return not_json("the text ends too early", text, len(text))
    if re.search(rb"/[/*]", text[max(at - 1, 0) : at + 2]):
        return not_json("a comment", text, at)
    if number := re.match(rb"-?(NaN|Infinity)", text[at : at + 9]):
        return not_json(f"{number[0].decode()} without quotes", text, at)
    return not_json(f"{cause} in `{_text_around(text, at)}`", text, at)


def cause_and_offset(error: Exception) -> tuple[str, int] | None:
    """What msgspec says of a fault of syntax. None if the text only ends too early."""
    found = re.fullmatch(r"JSON is malformed: (.*) \(byte (\d+)\)", str(error))
    return (found[1], int(found[2])) if found else None


def _text_around(text: bytes, at: int) -> str:
    """A little of the line on either side of an offset."""
    at = max(at - 1, 0) if text[at : at + 1] in b"\r\n" else at
    before = text[max(at - _QUOTED_BEFORE, 0) : at].rpartition(b"\n")[2]
    after = text[at : at + _QUOTED_AFTER].partition(b"\n")[0]
    return (before + after).decode(errors="ignore").strip()


def position(text: bytes, at: int) -> str:
    """An offset as an editor shows it."""
    line_start = text.rfind(b"\n", 0, at) + 1
    line = text.count(b"\n", 0, at) + 1
    return f"line {line}, column {len(text[line_start:at].decode(errors='replace')) + 1}"


def not_json(cause: str, text: bytes, at: int) -> DamagedError:
    """The problem of a text with a fault at this offset."""
    return DamagedError(Reason.BAD_JSON, f"not valid JSON: {cause} ({position(text, at)})")


def too_deep() -> DamagedError:
    """The problem of JSON that is nested too deeply."""
    return DamagedError(Reason.OVER_LIMIT, f"nested deeper than the {MAX_DEPTH} levels that the game reads")


def split_array(text: Raw | bytes, limit: int) -> list[Raw]:
    """Split an array into the text of its items. More items than the limit are damage."""
    check_count(text, limit)
    items = _split_array(text)
    if len(items) > limit:
        raise too_many_items(limit)
    return items


def check_count(text: Raw | bytes, limit: int) -> None:
    """Refuse a long value with more items or keys than the limit. Its syntax must be sound.

    It counts without building them, since a split item takes some thirty times the room of `0,`.
    """
    if len(text) <= LONGEST_UNCOUNTED:
        return
    try:
        _count_records(text, limit)
    except msgspec.ValidationError:
        _count_any(text, limit)


def _count_records(text: Raw | bytes, limit: int) -> None:
    """Count an array of only objects or only `[tag,{...}]`, as a level's are. It is ten times as quick."""
    numbers = count(1)
    are_tagged = _ARRAY_OF_ARRAYS.match(memoryview(text)) is not None

    class CountedItem(Struct, array_like=are_tagged, gc=False):
        def __post_init__(self) -> None:
            if next(numbers) > limit:
                raise too_many_items(limit)

    msgspec.json.decode(text, type=list[CountedItem])


def _count_any(text: Raw | bytes, limit: int) -> None:
    """Count any array or object, with a regular expression."""
    view = memoryview(text)
    if found := _first_items(limit).match(view):
        following = view[found.end()]
        if following == ord(","):
            raise too_many_items(limit)
        if following in b"[{":
            raise too_deep()


@cache
def _first_items(limit: int) -> re.Pattern[bytes]:
    """A pattern that ends at the closing bracket, the comma after so many items, or a value too deep."""
    nested = rb"(?!)"
    for _ in range(MAX_DEPTH):
        nested = rb'[\[{](?:[^"\[\]{}]++|%s|%s)*+[\]}]' % (_STRING, nested)
    item = rb'(?:[^",\[\]{}]++|%s|%s)*+' % (_STRING, nested)
    return re.compile(rb"[\[{]%s(?:,%s){0,%d}+" % (item, item, limit - 1))
