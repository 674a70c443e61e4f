"""What each generation's folder has declared. A class statement or a decorator adds to it as it runs.

So nothing depends on the names that are left in a module afterwards.
"""

import inspect
import re
from collections import defaultdict

_FOLDER = re.compile(r".+\.v(\d+)(?=\.|$)")

_by_package: defaultdict[str, list[object]] = defaultdict(list)


def register(declared: object) -> None:
    """Add something to the generation that is being imported. Outside one, this does nothing."""
    if folder := _folder_being_imported():
        _by_package[folder[0]].append(declared)


def registered_in(package: str) -> list[object]:
    """All that a generation's package has declared, in order."""
    return _by_package[package]


def generation_being_imported() -> int | None:
    """The number in the name of that generation's folder."""
    folder = _folder_being_imported()
    return int(folder[1]) if folder else None


def _folder_being_imported() -> re.Match[str] | None:
    """The innermost generation whose module is running. It may have called a helper, or imported one."""
    frame = inspect.currentframe()
    while frame:
        if frame.f_code.co_name == "<module>" and (
            folder := _FOLDER.match(frame.f_globals.get("__name__", ""))
        ):
            return folder
        frame = frame.f_back
    return None
