"""The names of our temporary files, which lie beside their targets."""

import os
import re

PREFIX = ".lvs-"

_STAGED = ".tmp"
_ASIDE = ".old"
_TEMPORARY = re.compile(r"\.lvs-[0-9a-f]{16}\.(?:tmp|old)")


def new_temporary() -> str:
    """A name under which to stage a file."""
    return f"{PREFIX}{os.urandom(8).hex()}{_STAGED}"


def is_temporary(name: str) -> bool:
    """Whether a name has exactly the form that we generate."""
    return _TEMPORARY.fullmatch(name) is not None


def aside_of(temporary: str) -> str:
    """The name under which a target waits, where the file system cannot exchange it with the staged file."""
    return temporary.removesuffix(_STAGED) + _ASIDE


def is_aside(name: str) -> bool:
    """Whether a temporary file is a target that was moved aside, and so is not of our making."""
    return name.endswith(_ASIDE)
