"""A level's card: the few members of its metadata that preflight and the report need."""

import re
from typing import Any

from msgspec import Struct

from levelshift.encoding import JSON, Codec
from levelshift.encoding.json.scalars import canonical_guid
from levelshift.encoding.json.strict import payload_decoder
from levelshift.encoding.json.text import SYNTAX_ERRORS, check_text, diagnose
from levelshift.encoding.values import ZERO_GUID, Envelope
from levelshift.engine.census import readable_shape
from levelshift.engine.target import Target
from levelshift.problems import PackageError
from levelshift.results import Card

# A card is held for hundreds of packages at once. The game's own limits are no higher than these.
_LONGEST_TEXT = 1024
_MOST_AUTHORS = 64

_LONGEST_QUICK = 256 << 10
"""No object in a shorter text has too many keys, even if it repeats them."""
_USUAL_START = re.compile(
    rb'(?:\xef\xbb\xbf)?_\{_"g"_:_([1-9]\d{0,8})_,_"v"_:'.replace(b"_", rb"[ \t\r\n]*+")
)


class Metadata(Struct, frozen=True, gc=False):
    """A level's metadata. It has either a card or a problem."""

    generation: int | None
    card: Card | None
    problem: PackageError | None = None


def read_metadata(data: bytes, codec: Codec, target: Target) -> Metadata:
    """The generation and the card. Every member is checked."""
    if codec is JSON and (quick := quick_card(data, target)):
        return Metadata(*quick)
    generation = None
    try:
        envelope = codec.open(data, "LevelMeta")
        generation = envelope.generation
        return Metadata(generation, decode_card(data, envelope, codec, target))
    except PackageError as problem:
        return Metadata(generation, None, problem)
    except SYNTAX_ERRORS as error:
        return Metadata(generation, None, diagnose(data, error))


def exported_generation(data: bytes, target: Target) -> int:
    """The `model_generation` in a profile's manifest. Unlike the others, this raises its problem."""
    envelope = JSON.open(data, "ProfileManifest")
    try:
        manifest = JSON.decode(envelope, readable_shape(envelope, target, nested=False))
    except SYNTAX_ERRORS as error:
        raise diagnose(data, error) from None
    generation: int = manifest.model_generation
    return generation


def quick_card(data: bytes, target: Target) -> tuple[int, Card] | None:
    """The generation and card of JSON metadata as the game spells it, every member checked. Else None."""
    start = _USUAL_START.match(data)
    if not start or len(data) > _LONGEST_QUICK:
        return None
    snapshot = target.metadata_shapes.get(int(start[1]))
    end = data.rfind(b"}")
    if snapshot is None or data[end + 1 :].strip(b" \t\r\n"):
        return None
    # The payload is decoded alone, up to the last brace, so that no second "g" or "v" can pass.
    try:
        members = payload_decoder(snapshot)(data[start.end() : end])
    except SYNTAX_ERRORS:
        return None
    return snapshot.__generation__, _card(members)


def decode_card(data: bytes, envelope: Envelope, codec: Codec, target: Target) -> Card:
    """The card of any metadata, every member checked."""
    snapshot = readable_shape(envelope, target, nested=False)
    if codec is JSON:
        check_text(data)
    return _card(codec.decode(envelope, snapshot))


def _card(members: Any) -> Card:
    """From a record, or from the strict type that mirrors it. A later generation may lack any of these."""
    authors = (getattr(members, "authors", None) or ())[:_MOST_AUTHORS]
    names = [name for author in authors if (name := _plain(getattr(author, "name", None)))]
    title = _plain(getattr(members, "name", None))
    level_id = _level_id(getattr(members, "level_id", None))
    version = str(getattr(members, "vrs", None) or "")[:_LONGEST_TEXT]
    return Card(level_id, title, tuple(names), version or None, members.min_generation)


def _level_id(value: object) -> str | None:
    if not isinstance(value, str):
        return None
    return canonical_guid(str(value)) or ZERO_GUID


def _plain(text: Any) -> str | None:
    """Either form of a Text: its English where it has several languages, or else its first."""
    form = getattr(text, "members", text)
    if translations := getattr(form, "strs", None):
        form = min(filter(None, translations), key=_is_not_english, default=None)
    plain: str = (getattr(form, "v", None) or "")[:_LONGEST_TEXT]
    if not plain.isascii():  # a blob's bytes that are not UTF-8 read as U+FFFD
        plain = plain.encode(errors="surrogateescape").decode(errors="replace")
    return plain or None


def _is_not_english(translation: object) -> bool:
    return getattr(translation, "lang", None) != "en"
