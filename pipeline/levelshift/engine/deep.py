"""The deep check: every member of every envelope, read as the game would read it, and then the whole."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from msgspec import Raw, Struct

from levelshift.encoding import JSON, Codec
from levelshift.encoding.json.at_once import Payload
from levelshift.encoding.json.reader import JsonReader, text_of
from levelshift.encoding.json.strict import JsonChecker
from levelshift.encoding.json.text import check_text
from levelshift.encoding.members import Member, MemberRole
from levelshift.encoding.records import Record, in_role, members_of, per_record
from levelshift.encoding.values import Envelope
from levelshift.encoding.wire import ListOf, records_in
from levelshift.engine.census import Census, current_census
from levelshift.engine.ids.flaws import Flaw, FlawFinder, FlawKind
from levelshift.engine.ids.gathering import as_id, envelopes_in, gather, object_lists
from levelshift.engine.ids.inventory import Inventory
from levelshift.engine.ids.marks import SPACES, Id
from levelshift.engine.ids.reading import model_and_members
from levelshift.engine.target import Target
from levelshift.problems import PackageError
from levelshift.spelling import readable

MAX_OWN_FILES = 4096
"""The most paths that are looked for, which is as many as an archive can have entries."""
MOST_FLAWS_OF_A_KIND = 3

_LONGEST_PATH = 4096
# The kinds of source that can fail. A URL, or a file that comes with the game, is taken to be there.
_UNDEFINED = 0
_IN_THE_PACKAGE = 1
_ON_THE_AUTHORS_DISK = 2


class MediaResource(Struct, frozen=True):
    """A texture, font or sound that a player has only if one of its `paths` is in the package."""

    noun: str
    id: Id
    paths: tuple[str, ...]
    path_elsewhere: str = ""
    """Where its author has it, if a source says so."""


class DeepFindings(Struct, frozen=True):
    """What the deep check finds in a document that the game opens."""

    media: tuple[MediaResource, ...] = ()
    flaws: tuple[Flaw, ...] = ()
    """The first few of each kind."""


def check_at_once(data: bytes, domain: str, target: Target) -> tuple[Census, DeepFindings] | None:
    """The census and the findings of a JSON document, from one reading.

    That needs a document that is sound, current and spelt as the game spells it. For any other it returns
    None, and `open_and_count` and `check_members` decide.
    """
    payloads = target.current_reader.read(data, domain)
    if payloads is None:
        return None
    whole = _WholeDocument(domain, target)
    try:
        for payload in payloads:
            whole.add(payload)
        findings = whole.findings()
    except PackageError:
        return None
    return current_census(snapshot for _, snapshot, _ in payloads), findings


def check_members(data: bytes, root: Envelope, codec: Codec, target: Target, census: Census) -> DeepFindings:
    """Check every member of a document, and then its ids and references.

    Damage is not raised, but goes to the census.
    """
    data = text_of(data, root)
    checker = JsonChecker(data) if codec is JSON else None
    whole = _WholeDocument(root.domain, target)
    envelopes = {}
    try:
        for location, envelope in envelopes_in(root, "", codec, target):
            envelopes[location] = envelope
            whole.location = location
            snapshot = target.snapshot_for(envelope)
            if checker:
                value = checker.snapshot(envelope, snapshot, postponed=object_lists(snapshot))
            else:
                value = codec.decode(envelope, snapshot)
            whole.add((location, snapshot, value), envelope, checker)
        return whole.findings()
    except PackageError as problem:
        if codec is JSON:
            check_text(data)  # a fault of the text is the document's, wherever the check first met it
        census.blame(envelopes[whole.location], problem.in_envelope(whole.location), target)
        return DeepFindings()


class _WholeDocument:
    """Gathers the media and the ids of one envelope after another. Damage is raised."""

    def __init__(self, domain: str, target: Target) -> None:
        self._domain = domain
        self._inventory = Inventory(target.registry, with_references=False)
        self._media: list[MediaResource] = []
        self.location = ""
        """Of the envelope that is to blame for any damage."""

    def add(
        self, payload: Payload, envelope: Envelope | None = None, checker: JsonChecker | None = None
    ) -> None:
        gather(self._inventory, payload, envelope, checker)
        if self._inventory.damage:
            raise self._inventory.damage[0].error()
        _, snapshot, value = payload
        for member in _lists_of_media(snapshot):
            self._media += _media(member, getattr(value, member.name))

    def findings(self) -> DeepFindings:
        finder = FlawFinder(self._inventory, is_whole=self._domain == "Level")
        flaws = tuple(_first_few(finder.flaws()))
        if finder.damage:
            damage = next(iter(finder.damage.values()))[0]
            self.location = damage.location
            raise damage.error()
        return DeepFindings(tuple(_within_the_limit(self._media)), flaws)


def _first_few(flaws: Iterator[Flaw]) -> Iterator[Flaw]:
    counts: Counter[FlawKind] = Counter()
    for flaw in flaws:
        counts[flaw.kind] += 1
        if counts[flaw.kind] <= MOST_FLAWS_OF_A_KIND:
            yield flaw


def _within_the_limit(media: list[MediaResource]) -> Iterator[MediaResource]:
    """The resources whose paths can all be looked for. One that is left out is not called missing."""
    room = MAX_OWN_FILES
    for resource in media:
        needed = len(resource.paths) or 1
        if needed <= room:
            room -= needed
            yield resource


def _media(member: Member, resources: Any) -> Iterator[MediaResource]:
    """The textures, fonts or sounds in one list, except those that can be had without the package."""
    if isinstance(resources, Raw):
        resources = JsonReader().value(member.wire, resources, "", whole=True)
    for _, resource in map(model_and_members, resources or ()):
        if MemberRole.SOURCES in getattr(resource, "__roles__", ()) and (found := _media_resource(resource)):
            yield found


def _media_resource(resource: Record) -> MediaResource | None:
    paths: dict[str, None] = {}
    elsewhere = ""
    for _, source in map(model_and_members, filter(None, in_role(resource, MemberRole.SOURCES) or ())):
        if not {MemberRole.SOURCE_KIND, MemberRole.SOURCE_PATH} <= source.__roles__.keys():
            return None  # a generation has dropped the roles, so nothing is known of this source
        kind = in_role(source, MemberRole.SOURCE_KIND)
        path = in_role(source, MemberRole.SOURCE_PATH)
        if not path or kind == _UNDEFINED:
            continue
        if kind == _IN_THE_PACKAGE:
            paths[readable(path[:_LONGEST_PATH])] = None
        elif kind == _ON_THE_AUTHORS_DISK:
            elsewhere = elsewhere or readable(path[:_LONGEST_PATH])
        else:
            return None
    for space in SPACES:
        if space.id in resource.__roles__:
            return MediaResource(space.noun, as_id(in_role(resource, space.id)), tuple(paths), elsewhere)
    return MediaResource("resource", "", tuple(paths), elsewhere)


@per_record
def _lists_of_media(snapshot: type[Record]) -> list[Member]:
    """The members that are lists of records with sources."""
    return [
        member
        for member in members_of(snapshot).values()
        if isinstance(member.wire, ListOf)
        and any(MemberRole.SOURCES in model.__roles__ for model in records_in(member.wire))
    ]
