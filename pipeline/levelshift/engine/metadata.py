"""Reading what levelshift needs from a level's metadata and from a profile's manifest."""

import re
from collections.abc import Callable
from operator import attrgetter
from typing import Any

from msgspec import Struct

from levelshift.encoding import JSON, Codec
from levelshift.encoding.json.reader import text_of
from levelshift.encoding.json.scalars import canonical_guid
from levelshift.encoding.json.strict import strict_payload
from levelshift.encoding.json.text import SYNTAX_ERRORS, check_text, diagnose
from levelshift.encoding.members import MemberRole
from levelshift.encoding.records import in_role
from levelshift.encoding.source import LazyFunctions
from levelshift.encoding.values import ZERO_GUID, Envelope
from levelshift.engine.census import readable_shape
from levelshift.engine.target import Target
from levelshift.engine.turns import TURN, in_turn
from levelshift.problems import PackageError
from levelshift.results import Card

# A card is held for hundreds of packages at once. The game's own limits are no higher than these.
_LONGEST_TEXT = 1024
_MOST_AUTHORS = 64

_USUAL_START = re.compile(
    rb'(?:\xef\xbb\xbf)?_\{_"g"_:_([1-9]\d{0,8})_,_"v"_:'.replace(b"_", rb"[ \t\r\n]*+")
)


class Metadata(Struct, frozen=True, gc=False):
    """What came of reading a level's metadata: either a card or a problem."""

    generation: int | None
    card: Card | None
    problem: PackageError | None = None


def read_metadata(data: bytes, codec: Codec, target: Target) -> Metadata:
    """Read a level's generation and card, and check every member. A problem is returned, not raised."""
    with TURN:  # as `in_turn` does, but a preflight would notice its call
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


@in_turn
def exported_generation(data: bytes, target: Target) -> int:
    """Read the claim in a profile's manifest. A problem is raised."""
    envelope = JSON.open(data, "ProfileManifest")
    try:
        manifest = JSON.decode(envelope, readable_shape(envelope, target, nested=False))
    except SYNTAX_ERRORS as error:
        raise diagnose(data, error) from None
    generation: int = in_role(manifest, MemberRole.CLAIM)
    return generation


def quick_card(data: bytes, target: Target) -> tuple[int, Card] | None:
    """Read the generation and card in one pass, if the JSON is sound and as the game spells it.

    For anything else it returns None, and `decode_card` decides.
    """
    start = _USUAL_START.match(data)
    if not start:
        return None
    snapshot = target.metadata_shapes.get(int(start[1]))
    end = data.rfind(b"}")
    if snapshot is None or data[end + 1 :].strip(b" \t\r\n"):
        return None
    # The payload is decoded alone, up to the last brace, so that no second "g" or "v" can pass.
    members = strict_payload(snapshot, data[start.end() : end])
    return None if members is None else (snapshot.__generation__, _card(members))


def decode_card(data: bytes, envelope: Envelope, codec: Codec, target: Target) -> Card:
    """Read the card of any metadata, and check every member."""
    snapshot = readable_shape(envelope, target, nested=False)
    if codec is JSON:
        check_text(text_of(data, envelope))
    return _card(codec.decode(envelope, snapshot))


def _card(metadata: object) -> Card:
    """Make the card from a record, or from the struct that mirrors one."""
    level_id, title, authors, version, claim = _CARD_MEMBERS[type(metadata)](metadata)
    authors = authors[:_MOST_AUTHORS] if type(authors) is tuple else ()
    names = [name for author in authors if (name := _plain(_AUTHOR_NAME[type(author)](author)))]
    version = str(version or "")[:_LONGEST_TEXT]
    return Card(_level_id(level_id), _plain(title), tuple(names), version or None, claim)


def _level_id(value: object) -> str | None:
    if not isinstance(value, str):
        return None
    return canonical_guid(str(value)) or ZERO_GUID  # as the game reads one that is no guid


def _plain(text: object) -> str | None:
    """One string for a text: its English where it has several languages, or else its first."""
    form = getattr(text, "members", text)  # the struct of `[tag,{...}]` is around that of the members
    string = _STRING[type(form)](form)
    if string is None and (translations := _TRANSLATIONS[type(form)](form)):
        translation = min(filter(None, translations), key=_is_not_english, default=None)
        string = _STRING[type(translation)](translation)
    plain = string or text  # a later generation may make the whole text a plain string
    if not isinstance(plain, str):
        return None
    plain = plain[:_LONGEST_TEXT]
    if not plain.isascii():  # a blob's bytes that are not UTF-8 read as U+FFFD
        plain = plain.encode(errors="surrogateescape").decode(errors="replace")
    return plain or None


def _is_not_english(translation: object) -> bool:
    return bool(_LANGUAGE[type(translation)](translation) != "en")


def _getters(*roles: MemberRole) -> LazyFunctions[type]:
    """By class, a function that gives what `in_role` gives for one role, or a tuple for several.

    Preflight reads a card for every package, and `attrgetter` does so without running any Python.
    """

    def getter(held: type) -> Callable[[Any], Any]:
        names: list[Any] = [getattr(held, "__roles__", {}).get(role) for role in roles]
        if all(names):
            return attrgetter(*names)
        if len(roles) == 1:
            return lambda value: None
        return lambda value: tuple(in_role(value, role) for role in roles)

    return LazyFunctions(getter)


_CARD_MEMBERS = _getters(
    MemberRole.LEVEL_ID, MemberRole.TITLE, MemberRole.AUTHORS, MemberRole.LEVEL_VERSION, MemberRole.CLAIM
)
_AUTHOR_NAME = _getters(MemberRole.AUTHOR_NAME)
_STRING = _getters(MemberRole.STRING)
_TRANSLATIONS = _getters(MemberRole.TRANSLATIONS)
_LANGUAGE = _getters(MemberRole.LANGUAGE)
