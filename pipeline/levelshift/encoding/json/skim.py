"""The census of an up-to-date JSON document, in one pass that builds nothing but its envelopes."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Raw

from levelshift.encoding.json.text import SYNTAX_ERRORS, without_bom
from levelshift.encoding.records import Snapshot, children_of, members_of
from levelshift.encoding.wire import MAX_ITEMS, Children

_LONGEST_PROBE = 256


class _Shape:
    """One domain, as the skimmer sees it: the envelopes in it, and text for all else."""

    def __init__(self, domain: str, shapes: Mapping[str, type[Snapshot]]) -> None:
        snapshot = shapes[domain]
        self.domain = domain
        self.children = [
            (name, isinstance(wire, Children), _Shape(wire.domain, shapes))
            for name, wire in children_of(snapshot)
        ]
        self.keys = list(members_of(snapshot))
        self.texts = [key for key in self.keys if key not in dict(children_of(snapshot))]
        self.frame = len(f'{{"g":{snapshot.__generation__},"v":}}')
        generation: Any = Literal[snapshot.__generation__]
        self.type: Any = msgspec.defstruct("Envelope", [("g", generation), ("v", self._payload_type())])

    def _payload_type(self) -> Any:
        if not self.children:
            return dict[str, Raw]
        fields: list[Any] = [(name, Raw) for name in self.texts]
        for name, is_list, child in self.children:
            many = Annotated[list[child.type], Meta(max_length=MAX_ITEMS)]  # type: ignore[name-defined]
            fields.append((name, many if is_list else child.type))
        return msgspec.defstruct(self.domain, fields)


class _Tally:
    """What a skim saw. The decoder drops a repeated key without a word, so every byte is accounted for."""

    def __init__(self) -> None:
        self.counts: dict[str, int] = {}
        self.texts: list[Raw] = []
        self.keys: list[str] = []
        self.punctuation = 0
        """The bytes of compact JSON that belong to no key and no text."""

    def add(self, shape: _Shape, payload: Any) -> None:
        self.counts[shape.domain] = self.counts.get(shape.domain, 0) + 1
        keys = shape.keys if shape.children else payload
        self.keys += keys
        self.punctuation += shape.frame + _brackets_and_commas(len(keys))
        if not shape.children:
            self.texts += payload.values()
            return
        for name in shape.texts:
            self.texts.append(getattr(payload, name))
        for name, is_list, child in shape.children:
            found = getattr(payload, name)
            if not is_list:
                self.add(child, found.v)
                continue
            self.punctuation += _brackets_and_commas(len(found))
            for envelope in found:
                self.add(child, envelope.v)

    def covers(self, data: bytes, size: int) -> bool:
        """Whether the document has no key that the skim did not see."""
        key_bytes = sum(map(len, self.keys)) + len('"":') * len(self.keys)
        if size == self.punctuation + key_bytes + sum(map(len, self.texts)):
            return True
        if not self.texts:
            return False
        # There is white space, or there are more keys. Only keys have quotes. The longest text, which
        # is most of a level, has as many in the document as in the skim, so it is left out of both.
        *others, longest = sorted(self.texts, key=len)
        start = data.find(memoryview(longest)[:_LONGEST_PROBE])
        if not data.startswith(longest, start):
            return False
        quotes = data.count(b'"', 0, start) + data.count(b'"', start + len(longest))
        keys = len(self.keys) + 2 * sum(self.counts.values())  # with each envelope's "g" and "v"
        return quotes == 2 * keys + b"".join(others).count(b'"')


def _brackets_and_commas(items: int) -> int:
    return items + 1 if items else 2


class Skimmer:
    """Reads documents of one domain in which every envelope has the shape given for its domain."""

    def __init__(self, domain: str, shapes: Mapping[str, type[Snapshot]]) -> None:
        self._shape = _Shape(domain, shapes)
        self._decode = msgspec.json.Decoder(self._shape.type).decode

    def count(self, data: bytes) -> dict[str, int] | None:
        """Envelopes per domain, or None where anything is older, newer or odd."""
        text = without_bom(data)
        try:
            root = self._decode(text)
        except SYNTAX_ERRORS:
            return None
        tally = _Tally()
        tally.add(self._shape, root.v)
        if tally.covers(data, len(text)):
            return tally.counts
        return None
