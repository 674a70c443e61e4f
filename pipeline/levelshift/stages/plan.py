"""A plan: what would change in one package. Migrate and restore make plans, and commit writes them."""

from functools import cached_property

from msgspec import Struct

from levelshift.catalogue.as_read import AsRead
from levelshift.catalogue.store import Store
from levelshift.results import Result
from levelshift.stages.discover import Found
from levelshift.state.journal import digest


class Edit(Struct, frozen=True, dict=True):
    """One document's new content."""

    name: str
    old: bytes
    new: bytes
    mtime_ns: int | None = None
    """The time to give its file, where that must not be now."""

    @cached_property
    def new_sha256(self) -> str:
        """For the journal and for the report."""
        return digest(self.new)


class Change(Struct, frozen=True):
    """The edits to one package."""

    store: Store
    """Still open, since an archive's other entries are copied from it."""
    as_read: AsRead
    edits: tuple[Edit, ...]
    """In the order of writing."""
    claim: int | None
    """The package's claim once they are written."""
    afterwards: Result | None = None
    """After a check in full: what another would say once they are written, so that it can be remembered."""
    found: Found | None = None


class Plan(Struct, frozen=True):
    """Whoever takes a plan closes it."""

    path: str
    result: Result
    """As it stands while nothing is written."""
    change: Change | None = None

    def close(self) -> None:
        """Close the package."""
        if self.change:
            self.change.store.close()
