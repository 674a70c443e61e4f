"""Reading a whole document in one pass, nested envelopes and all, by the strict types.

It takes only a document in which every envelope has the generation that the caller expects.
"""

from collections.abc import Iterator, Mapping
from itertools import count
from typing import Annotated, Any, TypeAlias

import msgspec
from msgspec import Meta

from levelshift.encoding.json.strict import may_hold_a_date, strict_types
from levelshift.encoding.json.structs import StructFields
from levelshift.encoding.json.text import SYNTAX_ERRORS, without_bom
from levelshift.encoding.members import Member
from levelshift.encoding.records import Snapshot, children_of, members_of
from levelshift.encoding.wire import MAX_ITEMS, Child, Children

LONGEST_AT_ONCE = 2 << 20
"""A longer document is read in parts, since its structs take several times the room of its text."""

Payload: TypeAlias = tuple[str, type[Snapshot], Any]
"""An envelope's location, its snapshot, and the strict struct of its value."""

_payloads_decoded = count()
"""Goes up with every envelope's value, since msgspec does not tell of one that a repeated key replaces."""


class DocumentReader:
    """Reads the documents whose envelopes all have these shapes, given by domain."""

    def __init__(self, shapes: Mapping[str, type[Snapshot]]) -> None:
        self._shapes = shapes
        self._decoders: dict[tuple[str, bool], msgspec.json.Decoder[Any]] = {}

    def read(self, data: bytes, domain: str) -> list[Payload] | None:
        """Every envelope's value, outermost first. None if the general reader must decide."""
        if len(data) > LONGEST_AT_ONCE or domain not in self._shapes:
            return None
        key = (domain, may_hold_a_date(data))
        if key not in self._decoders:
            self._decoders[key] = msgspec.json.Decoder(self._envelope_type(*key))
        before = next(_payloads_decoded)
        try:
            root = self._decoders[key].decode(without_bom(data))
        except SYNTAX_ERRORS:
            return None
        decoded = next(_payloads_decoded) - before - 1
        payloads = list(self._payloads(root, domain, ""))
        # If more values were decoded than are left, a key stood twice, and only the general reader sees
        # both. Threads take turns in the engine, so no other document adds to the count meanwhile.
        return payloads if decoded == len(payloads) else None

    def _payloads(self, envelope: Any, domain: str, location: str) -> Iterator[Payload]:
        snapshot = self._shapes[domain]
        yield location, snapshot, envelope.v
        for name, wire in children_of(snapshot):
            held = getattr(envelope.v, name)
            if held is None or held is members_of(snapshot)[name].default:
                continue
            if isinstance(wire, Child):
                yield from self._payloads(held, wire.domain, f"{location}/{name}")
                continue
            for index, item in enumerate(held):
                yield from self._payloads(item, wire.domain, f"{location}/{name}/{index}")

    def _envelope_type(self, domain: str, dates: bool) -> Any:
        snapshot = self._shapes[domain]
        fields: StructFields = [self._field(member, dates) for member in members_of(snapshot).values()]
        payload = msgspec.defstruct(
            domain,
            fields,
            namespace={"__post_init__": _count_payload},
            kw_only=True,
            forbid_unknown_fields=True,
            gc=False,
        )
        generation = Annotated[int, Meta(ge=snapshot.__generation__, le=snapshot.__generation__)]
        keys: StructFields = [("g", generation), ("v", payload)]
        return msgspec.defstruct(f"{domain}Envelope", keys, forbid_unknown_fields=True, gc=False)

    def _field(self, member: Member, dates: bool) -> tuple[str, Any] | tuple[str, Any, Any]:
        match member.wire:
            case Child(domain):
                held = self._envelope_type(domain, dates) | None
            case Children(domain):
                items: Any = self._envelope_type(domain, dates)
                held = Annotated[tuple[items, ...], Meta(max_length=MAX_ITEMS)] | None
            case wire:
                held = strict_types(dates).of_value(wire)
        # A default would hide that a section is missing.
        return (member.name, held) if member.is_section else (member.name, held, member.default)


def _count_payload(payload: object) -> None:
    next(_payloads_decoded)
