"""The deep check: every member of every envelope, read as the game would read it."""

from collections.abc import Iterator
from itertools import islice

from msgspec import Raw

from levelshift.encoding import JSON, Codec
from levelshift.encoding.json.reader import JsonReader
from levelshift.encoding.json.strict import JsonChecker
from levelshift.encoding.json.text import check_text
from levelshift.encoding.records import (
    MemberRole,
    Record,
    Snapshot,
    children_of,
    in_role,
    members_of,
    per_record,
)
from levelshift.encoding.values import Envelope, Item
from levelshift.encoding.wire import ListOf, records_in
from levelshift.engine.census import Census
from levelshift.engine.target import Target
from levelshift.problems import PackageError
from levelshift.results import readable

MAX_OWN_FILES = 4096
"""The most paths that are returned, which is as many as an archive can have entries."""

_LONGEST_PATH = 4096
_IN_THE_PACKAGE = 1
"""The kind of source whose path is that of a file in the package."""


def check_members(
    data: bytes, root: Envelope, codec: Codec, target: Target, census: Census
) -> tuple[str, ...]:
    """Check every member of a document, and return the paths of the files that it names as its own.

    Damage is not raised, but goes to the census.
    """
    checker = JsonChecker(data) if codec is JSON else None
    files: dict[str, None] = {}
    envelope = root
    location = ""
    try:
        for location, envelope in _envelopes(root, "", codec, target):  # noqa: B007 (the handler needs both)
            snapshot = target.snapshot_for(envelope)
            value = checker.snapshot(envelope, snapshot) if checker else codec.decode(envelope, snapshot)
            files |= dict.fromkeys(_own_files(value))
    except PackageError as problem:
        if codec is JSON:
            check_text(data)  # a fault of the text is the document's, wherever the check first met it
        census.blame(envelope, problem.in_envelope(location), target)
        return ()
    return tuple(islice(files, MAX_OWN_FILES))


def _envelopes(
    envelope: Envelope, location: str, codec: Codec, target: Target
) -> Iterator[tuple[str, Envelope]]:
    """An envelope and all those inside it, each with its location."""
    yield location, envelope
    snapshot = target.snapshot_for(envelope)
    for place, child in codec.nested(envelope, snapshot) if children_of(snapshot) else ():
        assert isinstance(child, Envelope)
        yield from _envelopes(child, location + place, codec, target)


def _own_files(value: Snapshot) -> Iterator[str]:
    """The paths in the package at which one envelope's textures, fonts and sounds say that they are."""
    for name in _file_members(type(value)):
        resources = getattr(value, name)
        if isinstance(resources, Raw):
            resources = JsonReader().value(members_of(type(value))[name].wire, resources, "", whole=True)
        for item in resources or ():
            resource = item.value if isinstance(item, Item) else item
            for source in in_role(resource, MemberRole.SOURCES) or ():
                path = in_role(source, MemberRole.SOURCE_PATH)
                if path and in_role(source, MemberRole.SOURCE_KIND) == _IN_THE_PACKAGE:
                    yield readable(path[:_LONGEST_PATH])


@per_record
def _file_members(snapshot: type[Record]) -> list[str]:
    """The members that are lists of records with sources."""
    return [
        name
        for name, member in members_of(snapshot).items()
        if isinstance(member.wire, ListOf)
        and any(MemberRole.SOURCES in model.__roles__ for model in records_in(member.wire))
    ]
