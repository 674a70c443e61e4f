"""Recognising a catalogue's root, by the folder in which runs keep its state."""

import os
from pathlib import Path

from levelshift.errors import UsageError

STATE = ".levelshift"


def has_state(folder: str) -> bool:
    """Whether a run has made this folder a catalogue. An upload's file or folder of that name has not."""
    state = f"{folder}/{STATE}"
    if os.path.islink(state) or not os.path.isdir(state):
        return False
    if not os.access(state, os.X_OK, effective_ids=True):
        return True  # closed to us, as 0.2.0 left another user's state
    return os.path.isfile(f"{state}/lock") or os.path.isdir(f"{state}/runs")


def catalogue_around(path: str) -> str | None:
    """The nearest folder with state, from `path` upwards."""
    for folder in (Path(path), *Path(path).parents):
        if has_state(str(folder)):
            return str(folder)
    return None


def check_not_beneath_a_catalogue(root: str) -> None:
    """Raise if `root` is inside a catalogue, which must not get a second lock and a second journal."""
    around = catalogue_around(root)
    if around not in (None, root):
        relative = os.path.relpath(root, around)
        raise UsageError(f"{root} is inside the catalogue {around}; run on {around} with --only '{relative}'")


class WatchedRoot:
    """A run's root, held open. That also keeps an automounter from taking it away."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._fd = os.open(path, os.O_PATH | os.O_DIRECTORY)

    def has_gone(self) -> bool:
        """Whether its path now leads to another folder, or to none."""
        try:
            # This call asks a share's server, whereas a status may come from the client's cache.
            os.statvfs(self.path)
            return not os.path.samestat(os.fstat(self._fd), os.stat(self.path))
        except OSError:
            return True

    def close(self) -> None:
        os.close(self._fd)
