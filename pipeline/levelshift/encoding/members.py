"""A member of a model, and the markers that its annotation can have."""

from enum import Enum, auto
from typing import Any

from msgspec import Struct

from levelshift.encoding.wire import Child, Family, Model, Wire


class Field(Struct, frozen=True):
    """Gives a member the number by which a prefab override addresses it."""

    number: int


class After(Struct, frozen=True):
    """Puts a new member behind the one of this name, or first for None, rather than last."""

    member: str | None


class Was(Struct, frozen=True):
    """Gives a member's key in the generation before. It keeps that member's value and place.

    With None the member is new, although an old one had its key.
    """

    member: str | None


class MemberRole(Enum):
    """Marks a member that levelshift itself reads or sets, so that it is found under any name.

    A role stays with its member in later generations. A model has each role at most once, unless the role
    `is_repeatable`.
    """

    CLAIM = auto()
    """In a level's metadata or a profile's manifest: the generation that a game needs to open the package."""

    # A level's card.
    LEVEL_ID = auto()
    LEVEL_VERSION = auto()
    TITLE = auto()
    AUTHORS = auto()
    AUTHOR_NAME = auto()

    # A text on the card: either one string, or translations that each have a language and a string.
    STRING = auto()
    TRANSLATIONS = auto()
    LANGUAGE = auto()

    # A texture, font or sound: the places that its file can come from, each with a kind and a path.
    SOURCES = auto()
    SOURCE_KIND = auto()
    SOURCE_PATH = auto()

    # A prefab override: its key, which has the template's object, the field number and the index of an item.
    OVERRIDE_KEY = auto()
    OVERRIDE_OBJECT = auto()
    OVERRIDE_FIELD = auto()
    OVERRIDE_INDEX = auto()

    # The objects of a level or of a prefab. Their ids, and so their parents, are local to it.
    OBJECTS = auto()
    OBJECT_ID = auto()
    OBJECT_NAME = auto()
    OBJECT_SPAN = auto()
    PARENT = auto()
    OBJECT_COUNTER = auto()
    TEMPLATE_ROOT = auto()

    # A placement: its overrides, and the pairs that give the copy of each of the template's objects an id.
    OVERRIDES = auto()
    COPIES = auto()
    ORIGINAL_ID = auto()
    COPY_ID = auto()

    # The ids that hold throughout a level or a collection.
    TRACK_ID = auto()
    TRACK_COUNTER = auto()
    TEXTURE_ID = auto()
    FONT_ID = auto()
    AUDIO_ID = auto()
    SHAPE_ID = auto()
    THEME_ID = auto()
    EFFECT_ID = auto()
    PREFAB_ID = auto()

    # The members that name one of those ids.
    TRACK_REFERENCE = auto()
    TEXTURE_REFERENCE = auto()
    FONT_REFERENCE = auto()
    AUDIO_REFERENCE = auto()
    SHAPE_REFERENCE = auto()
    THEME_REFERENCE = auto()
    EFFECT_REFERENCE = auto()
    PREFAB_REFERENCE = auto()

    ESSENTIAL = auto()
    """A section of a level, without which the game opens an empty level or takes default settings."""
    NEVER_NULL = auto()
    """A snapshot's list on which the game's importer fails if it is null."""

    UNANCHORED_SPAN = auto()
    """A span whose anchors the game drops as it reads it, so that `diff` must ignore them."""

    __hash__ = object.__hash__  # Enum's own is written in Python, and each override looks up several roles

    @property
    def is_repeatable(self) -> bool:
        """Whether several members of one model can have this role, as a shape and its collider do."""
        return self.name.endswith("_REFERENCE") or self in (MemberRole.ESSENTIAL, MemberRole.NEVER_NULL)


class Member(Struct, frozen=True):
    """One member of a model. Its name is its JSON key, and its default is what a missing key stands for."""

    name: str
    wire: Wire
    default: Any
    field: int | None = None
    was: str | None = None
    role: MemberRole | None = None
    is_fresh: bool = False
    """Whether it is new, and takes nothing from the old member that had its key."""

    @property
    def is_section(self) -> bool:
        """Whether a level gets the note `missing_section` if this member is null or missing."""
        return self.role in (MemberRole.ESSENTIAL, MemberRole.OBJECTS)

    @property
    def omitted_if_null(self) -> bool:
        """Whether a null is left out of JSON.

        The game leaves out every null model, but reads a missing one as its default. So the key can go only
        where that default is null.
        """
        return self.default is None and isinstance(self.wire, Model | Family | Child)
