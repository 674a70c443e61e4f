"""A plan: what would change in one package. Migrate and restore make plans, and commit writes them."""

from functools import cached_property

from msgspec import Struct

from levelshift.catalogue.baseline import PackageBaseline
from levelshift.catalogue.store import Store
from levelshift.results import Result
from levelshift.state.journal import digest


class Edit(Struct, frozen=True, dict=True):
    """One document's new content."""

    name: str
    old: bytes
    new: bytes
    mtime_ns: int | None = None
    """The time to give its file, where that must not be now."""
    blob_domains: frozenset[str] = frozenset()
    """The domains in whose layouts it is written, if it is a blob."""

    @cached_property
    def new_sha256(self) -> str:
        """The hash of the new content, for the journal and for the report."""
        return digest(self.new)


class Plan(Struct, frozen=True):
    """What is to be done with one package: `Leave`, `Rewrite`, or a plan of `--into`.

    Whoever takes a plan closes it.
    """

    path: str
    result: Result
    """As it stands while nothing is written."""

    def close(self) -> None:
        """Close the package, if the plan holds it open."""


class Leave(Plan, frozen=True):
    """Write nothing. The result says why: the package is current, or it has a problem."""


class Rewrite(Plan, frozen=True):
    """Replace some of the package's documents."""

    store: Store
    """Still open, since an archive's other entries are copied from it."""
    baseline: PackageBaseline
    edits: tuple[Edit, ...]
    """In the order of writing."""
    claim: int | None
    """The package's claim once they are written."""
    once_written: Result | None = None
    """After a check in full: what another would say once they are written, so that it can be remembered."""

    def close(self) -> None:
        self.store.close()


class Permit(Struct, frozen=True):
    """Which packages a pass may migrate. The others stay pending."""

    migrates: bool = True
    """False past `--limit`."""
    doubted: frozenset[str] = frozenset()
    """The domains whose blobs in the catalogue do not fit our layout."""

    def allows(self, rewrite: Rewrite) -> bool:
        return self.migrates and all(self.doubted.isdisjoint(edit.blob_domains) for edit in rewrite.edits)
