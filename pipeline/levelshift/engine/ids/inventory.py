"""The inventory of a document: its ids, references and placements. `gathering.py` fills it."""

from collections import Counter, defaultdict
from contextlib import suppress
from typing import Any

from msgspec import Raw, Struct

from levelshift.encoding.json.reader import JsonReader
from levelshift.encoding.members import MemberRole
from levelshift.encoding.wire import Scalar
from levelshift.engine.functions import BuiltInIds
from levelshift.engine.ids.marks import Id, IdSpace
from levelshift.engine.registry import Registry
from levelshift.problems import DamagedError, Reason


class Placement(Struct, frozen=True):
    """An object that places a prefab."""

    prefab: Id
    copies: dict[Id, Id]
    """The id of each copy, by that of its original in the template."""
    overridden: list[Id]
    """The objects of the template that its overrides address."""
    parents: dict[Id, Id]
    """The parents that its overrides give, by the id of the original."""


class Scope(Struct, eq=False):
    """The objects of a level or of one prefab. Of several with one id, the last stands, as in the game."""

    built_in_ids: BuiltInIds | None
    """Which objects are the game's own, if a generation has changed that."""
    prefab: Id | None = None
    name: Any = None
    counter: Id | None = None
    objects: dict[Id, None] = {}
    """Their ids, in order."""
    parents: dict[Id, Id] = {}
    """Only of the objects that have one."""
    placements: dict[Id, Placement] = {}
    names: dict[Id, Any] = {}
    """Only of the objects that a flaw can be about. They may still be JSON."""
    repeated: list[Id] = []
    """The id of each object that has the id of an earlier one."""
    null_tracks: dict[Id, list["FatalValue"]] = {}
    """In a prefab: an object's tracks that are null or have a null keyframe. They count once it is copied."""


class FatalValue(Struct, frozen=True, gc=False):
    """A value on which the game's importer fails."""

    detail: str
    location: str
    pointer: str

    def error(self) -> DamagedError:
        """The problem of a document that has it."""
        return DamagedError(Reason.BAD_VALUE, self.detail, self.pointer).in_envelope(self.location)


class RepeatedKey(Struct, frozen=True):
    """An entry of a dictionary whose key an earlier entry has."""

    pointer: str
    """Of the dictionary, in the whole document."""
    key: str


class Inventory:
    """The ids and references of a level, of a library file, or of all the documents of a collection."""

    def __init__(self, registry: Registry, *, with_references: bool) -> None:
        self.registry = registry
        self.with_references = with_references
        """Whether `references` and `damage` are to be complete. Only the check of a migration needs that."""
        self.scopes: list[Scope] = []
        self.ids: defaultdict[MemberRole, list[Id]] = defaultdict(list)
        """By the role of the id."""
        self.references: Counter[tuple[IdSpace, Id]] = Counter()
        """How many name each id that is not the game's own."""
        self.counters: dict[MemberRole, Id] = {}
        """The level's own. A prefab's is in its scope."""
        self.repeated_keys: list[RepeatedKey] = []
        self.missing_sections: list[str] = []
        self.damage: list[FatalValue] = []


def as_name(value: object) -> str:
    """The text of a name that may still be JSON. Empty if it is no text."""
    if type(value) is Raw:
        with suppress(DamagedError):
            value = JsonReader().value(Scalar.TEXT, value, "", whole=True)
    return value if isinstance(value, str) else ""
