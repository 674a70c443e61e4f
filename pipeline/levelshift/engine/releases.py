"""Releases of the game."""

import math
import re

from msgspec import Struct

from levelshift.errors import RegistryError

_GAME_VERSION = re.compile(r"(\d{1,9})\.(\d{1,9})\.(\d{1,9})(?:b(\d{1,9}))?", re.ASCII)


class Release(Struct, frozen=True):
    """A game version, its SDK version and its model generation."""

    gv: str
    sv: str
    mg: int

    def __post_init__(self) -> None:
        if not is_game_version(self.gv):
            raise RegistryError(f"gv {self.gv!r} is no game version; write it as 1.4.0 or 1.4.0b1")

    def __str__(self) -> str:
        return str(label(self.gv, self.sv, self.mg))

    def __lt__(self, other: "Release") -> bool:
        return _order(self.gv) < _order(other.gv)

    def covers(self, gv: str) -> bool:
        """Whether that version is this one, a hotfix of it, or a beta of either."""
        major, minor, patch, _ = _order(gv)
        own = _order(self.gv)
        return (major, minor) == own[:2] and patch >= own[2]


def label(gv: str | None, sv: str | None, mg: int | None) -> str | None:
    """A release as reports name it, or None for a run that has no target."""
    return gv and f"gv {gv}, sv {sv}, mg {mg}"


def is_game_version(text: str) -> bool:
    """Whether it has the form of 1.4.0 or 1.4.0b1."""
    return _GAME_VERSION.fullmatch(text) is not None


def _order(gv: str) -> tuple[float, ...]:
    """The key by which versions sort. A beta comes before its release."""
    numbers, _, beta = gv.partition("b")
    return (*map(int, numbers.split(".")), int(beta) if beta else math.inf)
