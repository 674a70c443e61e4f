"""What a run finds of each package: the `Result` from a worker, and the `PackageRow` in the report."""

from datetime import datetime
from enum import StrEnum
from functools import lru_cache
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from levelshift.problems import Problem, Reason
from levelshift.spelling import path_columns

_BYTES_PER_CHARACTER = 4
_BYTES_PER_ROW = 300

MOST_RESULT_BYTES = 2 << 20
"""A worker hands in its results once they are this large, which bounds the driver's memory."""


class Partition(StrEnum):
    CURRENT = "current"
    MIGRATE = "migrate"
    REFUSE = "refuse"
    UNREADABLE = "unreadable"


class Outcome(StrEnum):
    CURRENT = "current"
    MIGRATED = "migrated"
    RESTORED = "restored"
    PENDING = "pending"
    CHANGED = "changed"
    REFUSED = "refused"
    LOCKED = "locked"
    DAMAGED = "damaged"
    FAILED = "failed"


PACKAGE_AT_FAULT = frozenset({Outcome.REFUSED, Outcome.LOCKED, Outcome.DAMAGED})
"""These stay the same until the package is uploaded again, so `--tolerate known` can excuse them."""
NEEDS_A_PERSON = PACKAGE_AT_FAULT | {Outcome.FAILED}
"""The outcomes of a package that has a problem."""
KNOWN = "known"
"""What `--tolerate` takes besides outcomes."""
WRITTEN = frozenset({Outcome.MIGRATED, Outcome.RESTORED})


class Kind(StrEnum):
    LEVEL = "level"
    COLLECTION = "collection"
    PROFILE = "profile"
    DOCUMENT = "document"


class Container(StrEnum):
    FOLDER = "folder"
    ZIP = "zip"
    TAR_GZ = "tar.gz"
    TAR_ZST = "tar.zst"
    FILE = "file"
    OTHER = "other"


class Basis(StrEnum):
    READ = "read"
    DECLARED = "declared"
    REMEMBERED = "remembered"


class Note(StrEnum):
    NO_METADATA = "no_metadata"
    LEVEL_UNVERIFIED = "level_unverified"
    WRAPPED = "wrapped"
    SHADOWED_DOCUMENT = "shadowed_document"
    NESTED = "nested"
    ALREADY_RESTORED = "already_restored"
    UPLOAD_KEPT = "upload_kept"
    LETTER_CASE = "letter_case"
    SEVERAL_MEMBERS = "several_members"
    MISSING_MEDIA = "missing_media"
    MISSING_SECTION = "missing_section"
    MISSING_PREFAB = "missing_prefab"
    INCOMPLETE_PLACEMENT = "incomplete_placement"
    MISSING_PARENT = "missing_parent"
    PARENT_CYCLE = "parent_cycle"
    PREFAB_CYCLE = "prefab_cycle"
    DUPLICATE_ID = "duplicate_id"
    STALE_ID_COUNTER = "stale_id_counter"
    MISNAMED_ENTRY = "misnamed_entry"
    AWAITING_RELEASE = "awaiting_release"
    TAKEN_DOWN = "taken_down"


class Action(StrEnum):
    WRITTEN = "written"
    COPIED = "copied"
    REMOVED = "removed"


class LossKind(StrEnum):
    DROPPED = "dropped"
    SUBSTITUTED = "substituted"
    UNDECLARED = "undeclared"
    DUPLICATE = "duplicate"


UNKNOWN_DOMAIN = "unknown"
NO_GENERATION = -1
"""The claim of metadata that makes none, as the game has it."""


class Card(Struct, frozen=True, gc=False):
    """What a list of levels shows of one, and its claim."""

    level_id: str | None = None
    title: str | None = None
    authors: tuple[str, ...] | None = None
    level_version: str | None = None
    claim: int = NO_GENERATION


_NO_CARD = Card()


class DomainRow(Struct, frozen=True, gc=False, cache_hash=True):
    """The envelopes of one domain at one generation, in one package."""

    domain: str
    encoding: str | None
    from_generation: int | None
    to_generation: int | None
    envelopes: int
    domain_outcome: Outcome
    basis: Basis = Basis.READ
    has_checksum: bool = False
    """Whether they are in a blob that has a checksum. It is no column."""


class Loss(Struct, frozen=True, gc=False):
    """One value that a migration drops or substitutes."""

    domain: str
    from_generation: int
    to_generation: int
    kind: LossKind
    location: str
    old_value: str
    new_value: str | None
    applied: bool = False
    document: str = ""
    envelope: str = ""
    count: int = 1
    """How many losses the row stands for."""
    member: str = ""
    """The model and its member, by which a package's rows are limited. It is no column."""


class FileRow(Struct, frozen=True, gc=False):
    """One file that a run wrote or removed."""

    path: str | None
    """Its package, if it has one."""
    file: str
    file_bytes: bytes | None
    action: Action
    size: int
    sha256: str | None = None


class Stamps(Struct, frozen=True, gc=False):
    """What tells one upload of a package from the next."""

    numbers: str | None
    """A hash of its files' sizes and times, or in a tree of their content. `--deep-changed` goes by it."""
    content: str | None = None
    """A hash of what was uploaded, which outlasts a restore. Only a package with a problem gets one."""
    is_checked: bool = False
    """Whether this upload was checked in full, by this run or by one whose result it repeats."""
    extent: str | None = None
    """A hash of only its files' names, sizes and mtimes. It is the report's `stamp`."""


class PackageRow(Struct, frozen=True, gc=False):
    """One package as the report has it: its row of `packages`, and its rows of the other tables.

    The journal stores these too, so a field that is added needs a default.
    """

    path: str
    path_bytes: bytes | None
    kind: Kind
    container: Container
    level_id: str | None
    title: str | None
    authors: tuple[str, ...] | None
    level_version: str | None
    min_generation: int | None
    min_generation_after: int | None
    preflight: Partition | None
    outcome: Outcome
    reason: Reason | None
    message: str | None
    notes: tuple[Note, ...]
    bytes_written: int
    seconds: float
    domains: tuple[DomainRow, ...]
    losses: tuple[Loss, ...] = ()
    files: tuple[FileRow, ...] = ()
    stamp: str | None = None
    oldest_gv: str | None = None
    saved_by: str | None = None
    needs_a_person: bool = False
    is_new: bool | None = None
    problem_since: datetime | None = None
    for_author: str | None = None
    size: int | None = None
    checked_in_full: bool = False


class Result(Struct, frozen=True, gc=False):
    """What the stages have found of one package, and done to it. A worker sends it to the driver."""

    path: str
    """As the report spells it."""
    path_bytes: bytes | None
    kind: Kind
    container: Container
    card: Card | None = None
    """None unless a level's metadata could be read."""
    claim_after: int | None = None
    """The claim that the run leaves it with."""
    partition: Partition | None = Partition.UNREADABLE
    """None in a rollback."""
    outcome: Outcome = Outcome.PENDING
    problem: Problem | None = None
    notes: tuple[Note, ...] = ()
    seconds: float = 0.0
    domains: tuple[DomainRow, ...] = ()
    losses: tuple[Loss, ...] = ()
    files: tuple[FileRow, ...] = ()
    stamps: Stamps | None = None
    is_package: bool = True
    """If not, it is some other file that `--into` copied or removed, and has only rows of `files`."""
    package_size: int | None = None
    """Its bytes, where the run came by them anyway."""

    @property
    def reason(self) -> Reason | None:
        return self.problem.reason if self.problem else None

    @property
    def claim(self) -> int | None:
        """The claim that the run found."""
        return self.card.claim if self.card else None

    @property
    def bytes_written(self) -> int:
        if self.outcome not in WRITTEN:
            return 0
        return sum(row.size for row in self.files if row.action is Action.WRITTEN)

    def unwritten(self, outcome: Outcome, problem: Problem | None = None) -> Self:
        """The same package, where the change that this result describes was not made."""
        # Old envelopes in a refused or damaged package are not at fault themselves, and stay pending.
        of_envelopes = outcome if outcome in (Outcome.FAILED, Outcome.CHANGED) else Outcome.PENDING
        # Every package has a row in `outcomes`, even one of which nothing could be read.
        unread = (DomainRow(UNKNOWN_DOMAIN, None, None, None, 0, outcome),)
        return replace(
            self,
            outcome=outcome,
            problem=problem,
            claim_after=self.claim,
            files=(),
            is_package=self.is_package or problem is not None,
            domains=_relabelled(self.domains, WRITTEN | {Outcome.PENDING}, of_envelopes) or unread,
            losses=tuple(replace(loss, applied=False) for loss in self.losses),
        )

    def written(self, outcome: Outcome, claim: int | None) -> Self:
        """The same package, once its pending change is on the disk."""
        return replace(
            self,
            outcome=outcome,
            claim_after=claim,
            domains=_relabelled(self.domains, frozenset({Outcome.PENDING}), outcome),
            losses=tuple(replace(loss, applied=True) for loss in self.losses),
        )

    def with_claim(self, claim: int | None) -> Self:
        """The same result, for a package that was found with this claim. Only a level has one."""
        if self.card is None or claim is None:
            return self
        return replace(self, card=replace(self.card, claim=claim))

    def with_stamp(self, numbers: str | None) -> Self:
        """The same result, for files that have these numbers."""
        return replace(self, stamps=replace(self.stamps or Stamps(None), numbers=numbers))

    def row(self, oldest_gv: str | None = None, saved_by: str | None = None) -> PackageRow:
        """Its row of the report, which is yet to be judged for whether it needs a person."""
        card = self.card or _NO_CARD
        stamps = self.stamps
        written = self.bytes_written
        return PackageRow(
            self.path,
            self.path_bytes,
            self.kind,
            self.container,
            card.level_id,
            card.title,
            card.authors,
            card.level_version,
            self.claim,
            self.claim_after,
            self.partition,
            self.outcome,
            self.reason,
            self.problem.message if self.problem else None,
            self.notes,
            written,
            self.seconds,
            self.domains,
            self.losses,
            self.files,
            stamps.extent if stamps else None,
            oldest_gv,
            saved_by,
            size=self.package_size if self.container is Container.FOLDER else written or self.package_size,
            checked_in_full=stamps is not None and stamps.is_checked,
        )

    def size(self) -> int:
        """Roughly the most bytes that it takes in memory. Other people's text makes nearly all of them."""
        characters = len(self.path)
        if self.card:
            characters += len(self.card.title or "") + sum(map(len, self.card.authors or ()))
        if self.problem:
            characters += len(self.problem.message)
        for loss in self.losses:
            characters += len(loss.location) + len(loss.old_value) + len(loss.new_value or "")
        for file in self.files:
            characters += len(file.file)
        rows = 1 + len(self.domains) + len(self.losses) + len(self.files)
        return _BYTES_PER_CHARACTER * characters + _BYTES_PER_ROW * rows


@lru_cache(maxsize=256)  # nearly all packages have one of a few sets of rows
def _relabelled(rows: tuple[DomainRow, ...], old: frozenset[Outcome], new: Outcome) -> tuple[DomainRow, ...]:
    return tuple(replace(row, domain_outcome=new) if row.domain_outcome in old else row for row in rows)


def blank_result(path: str, kind: Kind = Kind.LEVEL, container: Container = Container.OTHER) -> Result:
    """The result of a package of which nothing has been read."""
    return Result(*path_columns(path), kind, container)


def file_row(package: str | None, file: str, action: Action, size: int, sha256: str | None = None) -> FileRow:
    """A row of `files`, from a path as the file system spells it."""
    return FileRow(package, *path_columns(file), action, size, sha256)
