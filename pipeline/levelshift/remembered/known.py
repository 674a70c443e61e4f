"""Known problems: those that a run with `--tolerate known` has reported, for that upload of the package.

Only this module decides whether a problem is new. A catalogue and its trees share one file, which has an
entry for each problem that was ever seen. So a refusal is still known if it comes back because a release
slipped and was rolled back.
"""

from datetime import datetime
from functools import cached_property

from msgspec import Struct
from xxhash import xxh3_64_hexdigest

from levelshift.report.files import own_file
from levelshift.results import Stamps
from levelshift.state.folder import read_state, replace_state


class Sighting(Struct, frozen=True, array_like=True, gc=False):
    """When one problem of one upload was first seen, and whether it is known."""

    since: datetime
    is_known: bool


class KnownProblems:
    """The file as it was when the run first read it. If it is lost, every problem is new once more."""

    def __init__(self, reports: str, catalogue_id: str) -> None:
        self._path = own_file(reports, f"{catalogue_id}.known")
        self._seen: dict[str, datetime] = {}

    def see(self, path: str, reason: str, stamps: Stamps, since: datetime) -> Sighting:
        """Note a problem of this run. It dates from `since`, unless it was seen earlier."""
        # Not every run reads the content, so a problem is also filed under its sizes and times.
        keys = [_key(path, reason, upload) for upload in (stamps.content, stamps.extent) if upload]
        earlier = [self._stored.get(key) for key in keys]
        since = min([since, *(each.since for each in earlier if each)])
        self._seen |= dict.fromkeys(keys, since)
        return Sighting(since, bool(earlier and earlier[0] and earlier[0].is_known))

    def known_since(self, path: str, reason: str, extent: str) -> datetime | None:
        """The date of a problem, if it is known."""
        earlier = self._stored.get(_key(path, reason, extent))
        return earlier.since if earlier and earlier.is_known else None

    def save(self, *, are_reported: bool) -> None:
        """Add this run's problems to the file. Those that `are_reported` become known.

        The caller holds the reports.
        """
        stored = self._read() if self._seen else {}  # again, since another run may have added to it
        merged = dict(stored)
        for key, since in self._seen.items():
            earlier = stored.get(key, Sighting(since, is_known=False))
            merged[key] = Sighting(min(since, earlier.since), earlier.is_known or are_reported)
        if merged != stored:
            replace_state(self._path, merged)

    @cached_property
    def _stored(self) -> dict[str, Sighting]:
        return self._read()

    def _read(self) -> dict[str, Sighting]:
        return read_state(self._path, dict[str, Sighting]) or {}


def _key(path: str, reason: str, upload: str) -> str:
    return xxh3_64_hexdigest(f"{path}\0{reason}\0{upload}".encode())
