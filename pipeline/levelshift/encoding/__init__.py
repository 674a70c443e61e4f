"""The wire types, and the JSON and blob codecs. Nothing here knows a domain."""

from collections.abc import Callable, Iterator
from typing import Any

from msgspec import Struct

from levelshift.encoding.blob import reader as blob_reader
from levelshift.encoding.blob import writer as blob_writer
from levelshift.encoding.json import reader as json_reader
from levelshift.encoding.json import writer as json_writer
from levelshift.encoding.records import NewEnvelope, Snapshot
from levelshift.encoding.values import Envelope
from levelshift.problems import DamagedError


class Codec(Struct, frozen=True, eq=False):
    """One of the two encodings of a document."""

    name: str
    open: Callable[[bytes, str], Envelope]
    """A document's outermost envelope, given its domain."""
    nested: Callable[[Envelope, type[Snapshot]], Iterator[tuple[str, Envelope | DamagedError]]]
    """By location, the envelopes directly inside one, or what is wrong in their place."""
    decode: Callable[[Envelope, type[Snapshot]], Any]
    """One envelope's members."""
    encode: Callable[[NewEnvelope | Snapshot], bytes]
    """A whole document."""


JSON = Codec(
    "json", json_reader.open_document, json_reader.nested_envelopes, json_reader.decode, json_writer.encode
)
BLOB = Codec(
    "blob", blob_reader.open_document, blob_reader.nested_envelopes, blob_reader.decode, blob_writer.encode
)
