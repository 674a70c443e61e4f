"""levelshift: upgrade a catalogue of Bullet Hero levels to a game release's model generation.

Every worker imports this module, so most of what it exports is loaded only when it is first used.
"""

import sys
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING

from levelshift.about import __version__
from levelshift.errors import BusyError, LevelshiftError, RunError, StoppedError, UsageError

# A process has one libstdc++. Conda's sqlite3 needs conda's own, and a wheel such as pyarrow would load the
# system's older one, so sqlite3 goes first. If it fails even here, a command that needs none still works.
with suppress(ImportError):
    import_module("sqlite3")

if TYPE_CHECKING:
    from levelshift.api import (
        cat,
        catalogue_target,
        check,
        diff,
        domains,
        history,
        init,
        inspect,
        preflight,
        prune,
        rollback,
        status,
        summarise,
        upgrade,
        write_sample,
    )
    from levelshift.problems import NewerGenerationError
    from levelshift.report.schemas import SCHEMAS
    from levelshift.results import Outcome
    from levelshift.summary import Progress, Summary

__all__ = [
    "SCHEMAS",
    "BusyError",
    "LevelshiftError",
    "NewerGenerationError",
    "Outcome",
    "Progress",
    "RunError",
    "StoppedError",
    "Summary",
    "UsageError",
    "__version__",
    "cat",
    "catalogue_target",
    "check",
    "diff",
    "domains",
    "history",
    "init",
    "inspect",
    "preflight",
    "prune",
    "rollback",
    "status",
    "summarise",
    "upgrade",
    "write_sample",
]


def require_linux() -> None:
    """Raise elsewhere, where most of our modules cannot even be imported."""
    if sys.platform != "linux":
        raise RunError(
            f"this needs Linux, and the system is {sys.platform}; "
            "run it in a Linux container or virtual machine, or on Windows in WSL 2"
        )


def __getattr__(name: str) -> object:
    if name in __all__:
        require_linux()
        for module in ("problems", "results", "summary", "api", "report.schemas"):
            if name in (exports := vars(import_module(f"levelshift.{module}"))):
                return exports[name]
    raise AttributeError(f"module 'levelshift' has no attribute {name!r}")
