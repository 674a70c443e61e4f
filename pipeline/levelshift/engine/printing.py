"""Showing a document on its own, outside any run: its domain, and its value as JSON. Problems are raised."""

import re
from typing import Any

import msgspec
from msgspec.structs import replace

from levelshift.encoding import BLOB, JSON, Codec
from levelshift.encoding.blob import reader as blob_reader
from levelshift.encoding.json.repair import strict_text
from levelshift.encoding.records import Record, Snapshot, members_of, models_in, override_member, per_record
from levelshift.encoding.values import Envelope, Item, Opaque
from levelshift.encoding.wire import Child, Children, Scalar, records_in
from levelshift.engine.registry import Registry
from levelshift.engine.target import Target
from levelshift.problems import DamagedError, PackageError

# In UTF-8: the C1 controls, the line and paragraph separators, and what reorders text.
_CONTROLS = re.compile(rb"\xc2[\x80-\x9f]|\xe2\x80[\xa8-\xae]|\xe2\x81[\xa6-\xa9]")


def to_json(data: bytes, codec: Codec, domain: str, registry: Registry) -> bytes:
    """Turn a document into strict JSON with no byte order mark.

    JSON keeps its own text, at any generation. A blob's envelopes must be at generations that the registry
    has.
    """
    if codec is JSON:
        return strict_text(data, is_document=True)
    return JSON.encode(as_json_value(BLOB.open(data, domain), Target(registry, None)))


def with_controls_escaped(text: bytes) -> bytes:
    """The same JSON value, safe for a terminal. JSON itself has only the first 32 controls escaped."""
    text = text.replace(b"\x7f", rb"\u007f")
    if text.isascii():  # as a level nearly always is, and far quicker to see
        return text
    # One pass for each kind of control, since a call for each of millions would take minutes.
    at = 0
    while found := _CONTROLS.search(text, at):
        at = found.start()
        text = text.replace(found[0], b"\\u%04x" % ord(found[0].decode()))
    return text


def guess_domain(data: bytes, codec: Codec, registry: Registry) -> str | None:
    """Find a document's domain, or None. A blob names it, and for JSON it is the one whose keys fit best."""
    try:
        if codec is BLOB:
            name = blob_reader.domain_of(data)
            return name if name in registry.snapshots else None
        keys = set(JSON.open(data, "").members or ())
    except (PackageError, RecursionError):
        return None
    fits = {
        domain: max(_fit(keys, snapshot) for snapshot in chain.values())
        for domain, chain in registry.snapshots.items()
    }
    best, second = sorted(fits.values(), reverse=True)[:2]
    if best == second:
        return None
    return max(fits, key=fits.__getitem__)


def _fit(keys: set[str], snapshot: type[Snapshot]) -> int:
    """How many keys it declares, if that is most of the document's, or most of a partial snapshot's own."""
    members = members_of(snapshot)
    shared = len(keys & members.keys())
    whole = len(members) if snapshot.__declaration__.partial else len(keys)
    return shared if 2 * shared > whole else 0


def as_json_value(value: object, target: Target) -> Any:
    """A blob's value with every envelope decoded, and every override fit to stand inside JSON."""
    if isinstance(value, Envelope) and value.binary:
        return as_json_value(BLOB.decode(value, target.snapshot_for(value)), target)
    if isinstance(value, Item):
        return as_json_value(value.value, target)
    if isinstance(value, Opaque):
        return override_json(value)
    if type(value) is tuple:
        return tuple([as_json_value(item, target) for item in value])
    if isinstance(value, Record) and (names := _members_to_convert(type(value))):
        return replace(value, **{name: as_json_value(getattr(value, name), target) for name in names})
    return value


def override_json(override: Opaque) -> Opaque:
    """An override as strict JSON. A blob can hold any text there, so other text is shown as a string."""
    try:
        return Opaque(strict_text(override.json))
    except DamagedError:
        return Opaque(msgspec.json.encode(override.json.decode(errors="replace")))


@per_record
def _members_to_convert(record: type[Record]) -> list[str]:
    """The members in which `as_json_value` has work to do: those that can hold an envelope or an override."""
    names = []
    for name, member in members_of(record).items():
        held = [model for form in records_in(member.wire) for model in models_in(form).values()]
        is_stored = isinstance(member.wire, Child | Children) or member.wire is Scalar.OVERRIDE
        if is_stored or any(map(override_member, held)):
            names.append(name)
    return names
