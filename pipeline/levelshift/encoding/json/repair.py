"""Making strict JSON of the text that the game reads as it was meant, though no standard parser does.

That is a trailing comma, a raw line break or tab in a string, half of a surrogate pair, a comment where a
model's next key could stand, and anything after a document's last brace.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum

import msgspec
from msgspec import Raw, Struct

from levelshift.encoding.json.text import (
    SYNTAX_ERRORS,
    cause_and_offset,
    check_text,
    diagnose,
    not_json,
    without_bom,
)

_check_syntax = msgspec.json.Decoder(Raw).decode

_COMMENT = rb"//[^\r\n]*+|/\*.*?\*/"
_UP_TO_AN_ODDITY = re.compile(
    rb'(?:[^",/]++|"(?:[^"\\\0-\x1f]++|\\.)*+"|,(?!(?:\s++|%(comment)s)*+[\]}]))*+'
    rb'(?:(?P<comma>,)|(?P<comment>%(comment)s)|(?P<string>"(?:[^"\\]++|\\.)*+"))' % {b"comment": _COMMENT},
    re.DOTALL,
)
_CONTROL = re.compile(rb"[\0-\x1f]")
_NOT_A_LINE_BREAK = re.compile(rb"[^\n]")
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")
# Escaped backslashes and whole pairs are matched too, so that no part of one is taken for a lone surrogate.
_LONE_SURROGATE = re.compile(
    rb"\\\\|\\u(?i:d[89ab][0-9a-f]{2})\\u(?i:d[c-f][0-9a-f]{2})|(\\u(?i:d[89a-f][0-9a-f]{2}))"
)
_BRACKET_OR_STRING = re.compile(rb'([\[{])|([\]}])|"(?:[^"\\]++|\\.)*+"')
_START_OF_A_MODEL = re.compile(rb'\{(?!\s*+"[kK]")')
"""Any object but a pair of a dictionary, which the game reads in another way."""
_COLON = re.compile(rb"\s*+:")


class _OddityKind(StrEnum):
    COMMA = "comma"
    COMMENT = "comment"
    STRING = "string"


class _Oddity(Struct, frozen=True, gc=False):
    """A trailing comma, a comment, or a string with a raw control character."""

    kind: _OddityKind
    start: int
    end: int
    follows: bytes
    """The last character before it that is neither white space nor in a comment."""


class RepairedText(Struct, frozen=True):
    """Strict JSON, and what the game reads past in the text that it was made of."""

    text: bytes
    dropped: Sequence[bytes]


def repair(data: bytes, *, is_document: bool) -> RepairedText:
    """Repair a text that did not parse, or raise its fault. Only a document may have anything after it."""
    text = bytes(without_bom(data))
    oddities = list(_oddities(text))
    # Blanks first, so that a position in a message is the file's own.
    blanked = _without_lone_surrogates(_spliced(text, oddities, (_blank(text, each) for each in oddities)))
    end = _end_of_the_value(blanked, text, oddities, is_document)
    text, tail = text[:end], text[end:].strip()
    oddities = [each for each in oddities if each.start < end]
    comments = [each for each in oddities if each.kind is _OddityKind.COMMENT]
    _check_comments(blanked, text, comments, is_document)
    strict = _without_lone_surrogates(_spliced(text, oddities, (_strict(text, each) for each in oddities)))
    return RepairedText(strict, [text[each.start : each.end] for each in comments] + [tail] * bool(tail))


def strict_text(data: bytes, *, is_document: bool = False) -> bytes:
    """Any JSON value that the game parses, as text that every parser does."""
    text = bytes(without_bom(data))
    try:
        _check_syntax(text)
    except SYNTAX_ERRORS:
        text = repair(data, is_document=is_document).text
    check_text(text)
    return text.strip()


def lone_surrogates(data: bytes) -> Iterator[tuple[Raw, str]]:
    """Each escape of half a character in a text, as a string of its own, and what `repair` makes of it."""
    if b"\\" in data and _SURROGATE.search(data):
        for match in _LONE_SURROGATE.finditer(data):
            if match[1]:
                yield Raw(b'"%s"' % match[1]), "\ufffd"


def _without_lone_surrogates(text: bytes) -> bytes:
    if not _SURROGATE.search(text):
        return text
    return _LONE_SURROGATE.sub(lambda match: rb"\ufffd" if match[1] else match[0], text)


def _oddities(text: bytes) -> Iterator[_Oddity]:
    at = 0
    follows = b""
    while match := _UP_TO_AN_ODDITY.match(text, at):
        kind = _OddityKind(str(match.lastgroup))
        start = match.start(kind)
        follows = text[at:start].rstrip()[-1:] or follows
        at = match.end()
        if kind is not _OddityKind.COMMA or follows not in b"[{,:":  # a comma trails only after a value
            yield _Oddity(kind, start, at, follows)
        if kind is _OddityKind.STRING:
            follows = b'"'


def _spliced(text: bytes, oddities: Sequence[_Oddity], replacements: Iterable[bytes]) -> bytes:
    out = bytearray()
    at = 0
    for oddity, replacement in zip(oddities, replacements, strict=True):
        out += text[at : oddity.start] + replacement
        at = oddity.end
    return bytes(out + text[at:])


def _blank(text: bytes, oddity: _Oddity) -> bytes:
    pattern = _CONTROL if oddity.kind is _OddityKind.STRING else _NOT_A_LINE_BREAK
    return pattern.sub(b" ", text[oddity.start : oddity.end])


def _strict(text: bytes, oddity: _Oddity) -> bytes:
    if oddity.kind is not _OddityKind.STRING:
        return b""
    return _CONTROL.sub(
        lambda match: json.dumps(match[0].decode())[1:-1].encode(), text[oddity.start : oddity.end]
    )


def _end_of_the_value(blanked: bytes, text: bytes, oddities: Sequence[_Oddity], is_document: bool) -> int:
    """Where the text's one value ends. Any fault before that is raised."""
    try:
        _check_syntax(blanked)
    except SYNTAX_ERRORS as error:
        cause, at = cause_and_offset(error) or ("", len(text))
        if cause == "trailing characters" and is_document and blanked.lstrip().startswith(b"{"):
            return len(blanked[: at - 1].rstrip())
        for each in oddities:
            if each.kind is _OddityKind.STRING and each.end <= at <= each.end + 1:
                raise not_json("a string has no closing quote", text, each.start) from None
        raise diagnose(text, error) from None
    return len(blanked.rstrip()) if is_document else len(blanked)


def _check_comments(blanked: bytes, text: bytes, comments: Sequence[_Oddity], is_document: bool) -> None:
    """Refuse a comment that the game trips on: any that is not where a model's next key could stand."""
    enclosing: list[int] = []
    at = 0
    for comment in comments:
        for token in _BRACKET_OR_STRING.finditer(blanked, at, comment.start):
            if token[1]:
                enclosing.append(token.start())
            elif token[2]:
                enclosing.pop()
        at = comment.end
        is_after_a_key = comment.follows == b'"' and _COLON.match(blanked, at)
        is_in_a_model = len(enclosing) > is_document and _START_OF_A_MODEL.match(blanked, enclosing[-1])
        if not is_in_a_model or comment.follows == b":" or is_after_a_key:
            raise not_json("a comment", text, comment.start)
