"""The options of a run, under the names that the command line and config files use."""

import os
from collections.abc import Sequence
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from levelshift.catalogue.selection import Selection, relative_glob
from levelshift.errors import UsageError
from levelshift.results import KNOWN, NEEDS_A_PERSON, Outcome

DEFAULT_TIMEOUT = 300.0
DEFAULT_MAX_FAILURES = 100

_TOLERABLE = [*sorted(NEEDS_A_PERSON), Outcome.CHANGED, Outcome.PENDING, KNOWN]
_LEAST = {"workers": 1, "limit": 0, "min_packages": 0, "max_failures": 0, "max_removals": 0}
_LONGEST_TIMEOUT = 86_400


class Options(Struct, frozen=True, kw_only=True):
    """docs/reference/commands.md says what each means."""

    to: int | str | None = None
    reports: str = ""
    workers: int | None = None
    deep: bool = False
    only: Sequence[str] = ()
    exclude: Sequence[str] = ()
    limit: int | None = None
    tolerate: Sequence[str] = ()
    check: bool = False
    min_packages: int = 1
    max_failures: int = DEFAULT_MAX_FAILURES
    timeout: float = DEFAULT_TIMEOUT
    player_data: bool = False
    migrations: str | None = None
    metrics: str | None = None
    scheduler: str | None = None
    dry_run: bool = False
    run: str | None = None
    since: str | None = None
    back_to: int | None = None
    """For `rollback --to`, that release's generation."""
    deep_changed: bool = False
    into: str | None = None
    link: bool = False
    max_removals: int | None = None
    wait: float = 0.0
    package_name: str | None = None
    """Set where `into` goes with one package: its name as given, which may be a link's."""

    def __post_init__(self) -> None:
        if unknown := [word for word in self.tolerate if word not in _TOLERABLE]:
            raise UsageError(f"cannot tolerate {unknown[0]!r}; give --tolerate any of {','.join(_TOLERABLE)}")
        for name, least in _LEAST.items():
            value = getattr(self, name)
            if value is not None and value < least:
                raise UsageError(f"--{name.replace('_', '-')} is {value}; give {least} or more")
        if not 0 < self.timeout <= _LONGEST_TIMEOUT:
            raise UsageError(
                f"--timeout is {self.timeout:g}; give a number of seconds, up to {_LONGEST_TIMEOUT}"
            )
        check_wait(self.wait)
        if not self.into and (self.link or self.max_removals is not None):
            raise UsageError("--link and --max-removals go with --into; add --into DIR, or leave them out")
        if self.metrics and not self._can_write(self.metrics):
            raise UsageError(f"cannot write {self.metrics}; give --metrics a file in a folder that exists")

    @property
    def is_one_package(self) -> bool:
        """Whether the run is given a package, and no catalogue. `reports` may then be empty."""
        return self.package_name is not None

    @property
    def is_gate(self) -> bool:
        """Whether a preflight or an upgrade is asked if it is safe to release."""
        return (self.dry_run or self.check) and not self.is_one_package

    def relative_to(self, root: str) -> Self:
        """The same, with `only` and `exclude` relative to the catalogue."""
        return replace(
            self,
            only=[relative_glob(glob, root) for glob in self.only],
            exclude=[relative_glob(glob, root) for glob in self.exclude],
        )

    def selection(self) -> Selection:
        """What `only` and `exclude` choose."""
        return Selection(self.only, self.exclude)

    def _can_write(self, path: str) -> bool:
        folder = os.path.realpath(os.path.dirname(path))
        # The run creates the reports folder, and with it any folder above.
        will_exist = os.path.isdir(folder) or f"{self.reports}/".startswith(f"{folder}/")
        return will_exist and not os.path.isdir(path)


def check_wait(seconds: float) -> None:
    """Raise unless `--wait` is a time that a run can wait for."""
    if not 0 <= seconds <= _LONGEST_TIMEOUT:
        raise UsageError(f"--wait is {seconds:g}; give 0 to {_LONGEST_TIMEOUT} seconds")
