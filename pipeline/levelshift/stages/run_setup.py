"""A run's setup: what every stage is told about the run, and how a worker checks that it can take part."""

import os
import stat
from contextlib import suppress
from functools import cached_property
from itertools import islice

from msgspec import Struct, field
from msgspec.structs import replace

from levelshift.about import __version__
from levelshift.catalogue.layout import LIBRARY
from levelshift.catalogue.selection import Selection
from levelshift.engine import Registry, Target, load_registry, touches_ids
from levelshift.errors import RunError
from levelshift.state.lock import is_admitted
from levelshift.summary import Mode

_LANDMARKS = 16


class RunSetup(Struct, frozen=True, kw_only=True, dict=True):
    """What a run looks at, and as which build of the game.

    Only its fields are sent to a worker, which loads the generations itself.
    """

    root: str
    to: int | str | None = None
    migrations: str | None = None
    deep: bool = False
    """Whether a package that is opened is checked in full."""
    deep_changed: bool = False
    """Whether that is spared the packages that are remembered."""
    compares_uploads: bool = False
    """Whether an earlier check in full has found something, which holds only for the same upload."""
    into: str | None = None
    player_data: bool = False
    tolerates_known: bool = False
    selection: Selection = field(default_factory=Selection)
    reports: str = ""
    """The reports folder, relative to the root. It holds no package."""
    mode: Mode = Mode.DRY_RUN
    run_id: str = ""
    build: str = ""
    """The driver's code, which every worker must have too."""
    is_fenced: bool = False
    """Whether the run has written its id into `home`. A worker on another machine then looks for it there."""
    landmarks: tuple[tuple[str, int], ...] = ()
    """A few names in `root`, with their ctimes on the driver's machine. Set only if `root` has no such id.

    A worker on another machine compares them, to tell the catalogue from a stale copy at the same path.
    """
    made_from: "RunSetup | None" = None
    """Set by `rooted_at`."""

    @cached_property
    def target(self) -> Target:
        """The model as `to` sees it."""
        if self.made_from:  # its target has compiled the codecs already
            return self.made_from.target
        return Target(load_registry(self.migrations), self.to)

    @cached_property
    def reads_library(self) -> bool:
        """Whether a collection's entries are opened. It has no claim that could say if they need a step."""
        if self.deep or any(self.target.ceilings[domain] > 1 for domain in LIBRARY.values()):
            return True
        # The entries name the manifest's textures and fonts by their ids.
        return any(map(touches_ids, self.target.hops("ResourceCollection", 0)))

    @property
    def takes_stamps(self) -> bool:
        """Whether discovery stamps every package, to compare it with what an earlier run stored.

        Otherwise a package is stamped only if it has a problem, or once it is opened.
        """
        return self.deep_changed if self.deep else self.compares_uploads

    @property
    def goes_by_numbers(self) -> bool:
        """Whether a file that has kept its size and times may be taken to have kept its content."""
        return self.deep_changed or not self.deep

    @property
    def home(self) -> str:
        """The folder that has the run's lock and journal."""
        return self.into or self.root

    @cached_property
    def in_copy(self) -> "RunSetup":
        """The same setup, looking at what `--into` has built."""
        return self.rooted_at(self.home)

    def rooted_at(self, root: str) -> "RunSetup":
        """The same setup, looking at another folder."""
        return replace(self, root=root, made_from=self)

    def check(self) -> None:
        """Raise unless this process has the driver's code and the driver's catalogue."""
        build = build_of(self.target.registry)
        if build != self.build:
            raise RunError(f"it has {build}, but the driver has {self.build}")
        if not self._sees_catalogue():
            raise RunError(
                f"it does not see the driver's catalogue at {' and '.join({self.root, self.home})}"
            )

    def _sees_catalogue(self) -> bool:
        if self.is_fenced and not is_admitted(self.home, self.run_id):
            return False
        # A copy has other ctimes throughout, while uploads change only a few. Inode numbers would not do:
        # on some shares each machine makes up its own.
        same = 0
        for name, ctime_ns in self.landmarks:
            with suppress(OSError):
                status = os.lstat(f"{self.root}/{name}")
                is_linked = stat.S_ISREG(status.st_mode) and status.st_nlink > 1  # perhaps by this very run
                same += is_linked or status.st_ctime_ns == ctime_ns
        return not self.landmarks or 2 * same > len(self.landmarks)


def build_of(registry: Registry) -> str:
    """What tells one levelshift, with its `--migrations`, from another."""
    extra = f" and migrations {registry.extra_digest[:12]}" if registry.extra_digest else ""
    return f"levelshift {__version__} with registry {registry.digest[:12]}{extra}"


def landmarks_of(root: str) -> tuple[tuple[str, int], ...]:
    """The catalogue's own folder and the first few names in it, each with its ctime."""
    landmarks = [(".", os.stat(root).st_ctime_ns)]
    with os.scandir(root) as entries:
        for entry in islice(entries, _LANDMARKS):
            with suppress(FileNotFoundError):
                landmarks.append((entry.name, entry.stat(follow_symlinks=False).st_ctime_ns))
    return tuple(landmarks)
