"""The values that a member can hold, besides records, tuples and Python's own scalars."""

from enum import Enum, auto
from typing import Any, Final, NamedTuple, TypeAlias  # noqa: TID251 (see Span)

from msgspec import Raw, Struct

Buffer: TypeAlias = bytes | memoryview
Undeclared: TypeAlias = tuple[tuple[str, bytes], ...]

ZERO_GUID: Final = "00000000-0000-0000-0000-000000000000"
LAST_FRAME = 1_000_000


class Absent(Enum):
    """A JSON key that was missing and stays missing, so that the game applies its own default."""

    ABSENT = auto()

    def __bool__(self) -> bool:
        """False, so that one test in a generation's function covers what is null and what is missing."""
        return False


ABSENT: Final = Absent.ABSENT


class Opaque(Struct, frozen=True, gc=False):
    """JSON text that no declaration describes."""

    json: bytes


class Timestamp(Struct, frozen=True, eq=False, gc=False):
    """A moment, in ticks of 100 ns since the year 1. Two are equal if their ticks are."""

    ticks: int
    json: bytes | None = None
    """The text that it was read from, which is written back because it names the time zone."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Timestamp) and self.ticks == other.ticks

    def __ne__(self, other: object) -> bool:  # a struct's own does not ask `__eq__`
        return not self == other

    def __hash__(self) -> int:
        return hash(self.ticks)


NEVER: Final = Timestamp(0, b'"0001-01-01T00:00:00"')


# Not a struct like every other record: the functions in users' generation folders get spans, and may unpack
# them, compare them with tuples, or call `_replace`.
class Span(NamedTuple):
    """A run of frames. In `anchors`, bit 1 is the start and bit 2 is the end."""

    start: int = 1
    length: int = 1
    anchors: int = 0

    def clamped(self) -> "Span":
        """The span that the game makes of these numbers."""
        start = min(max(self.start, 1), LAST_FRAME)
        length = min(max(self.length, 1), LAST_FRAME - start + 1)
        return Span(start, length, self.anchors & 3)


class VerbatimText(str):
    """A string as the game reads it, which is written back to JSON as it was spelt."""

    json: bytes


class VerbatimNumber(float):
    """An f32 as the game reads it, which is written back to JSON with all of its digits."""

    __slots__ = ("json",)
    json: bytes


class VerbatimSpan(Span):
    """A span as the game reads it, which is written back to JSON as it was spelt."""

    json: bytes = b""
    """Empty in a copy that `_replace` has made."""


class Item(Struct, frozen=True, gc=False):
    """One item of a dictionary, with the key that only a blob stores.

    Every envelope in a dictionary is one. A record is one only where its key is not its own id.
    """

    key: Any
    value: Any


class Envelope(Struct, frozen=True, eq=False):
    """A domain's value as it is stored, not yet decoded."""

    domain: str
    generation: int | None
    payload: Buffer
    source: Buffer
    binary: bool = False

    # The rest is for JSON only.
    members: dict[str, Raw] | None = None
    """The payload's keys and values, if it is an object."""
    value_first: bool = False
    undeclared: Undeclared = ()
    """The keys beside `g` and `v`."""
    duplicates: tuple["Envelope", ...] = ()
    """The envelope as each earlier `g` or `v` would make it, where one of those keys stands twice."""
    unrepaired: bytes = b""
    """A whole document as it was, if its text had to be repaired to be read."""
    opened: dict[str, "Envelope"] = {}
    """Nested envelopes by location. Finding one scans all of its text, so that is done once."""

    def __repr__(self) -> str:
        return f"Envelope({self.domain!r}, {self.generation})"
