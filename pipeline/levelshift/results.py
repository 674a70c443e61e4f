"""What a run found of each package: outcomes, and the rows that become the report.

Rows are msgspec structs, since a run builds, sends and journals one for every package.
"""

import os
import re
from collections.abc import Collection
from enum import StrEnum
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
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


NEEDS_A_PERSON = frozenset({Outcome.REFUSED, Outcome.LOCKED, Outcome.DAMAGED, Outcome.FAILED})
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
    AWAITING_RELEASE = "awaiting_release"
    CHANGED_IN_TREE = "changed_in_tree"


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


class DomainRow(Struct, frozen=True, gc=False):
    """The envelopes of one domain at one generation, in one package."""

    domain: str
    encoding: str | None
    from_generation: int | None
    to_generation: int | None
    envelopes: int
    domain_outcome: Outcome
    basis: Basis = Basis.READ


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


class Result(Struct, frozen=True, gc=False):
    """One package: its row of `packages`, then its rows of `outcomes`, `losses` and `files`."""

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
    reason: str | None
    message: str | None
    notes: tuple[Note, ...]
    bytes_written: int
    seconds: float
    domains: tuple[DomainRow, ...]
    losses: tuple[Loss, ...] = ()
    files: tuple[FileRow, ...] = ()
    stamp: str | None = None
    """What `--deep-changed` knows it by."""
    needs_a_person: bool = False
    oldest_gv: str | None = None
    is_checked: bool = False
    """Whether this is the verdict of a check in full, which `--deep-changed` may repeat."""
    is_package: bool = True
    """If not, it is some other file that `--into` copied or removed, and has only rows of `files`."""
    untouched_generation: int = 0
    """In a rollback, the highest generation among the envelopes that have no row."""
    later_claim: int | None = None
    """The claim that later releases read in metadata that the target refuses."""
    upload: str | None = None
    """What `--tolerate known` knows a problem by. In the report it takes the place of the stamp."""

    def unwritten(self, outcome: Outcome, reason: str | None = None, message: str | None = None) -> Self:
        """The same package, where the change that this result describes was not made."""
        # Old envelopes in a refused or damaged package are not at fault themselves, and stay pending.
        of_envelopes = outcome if outcome in (Outcome.FAILED, Outcome.CHANGED) else Outcome.PENDING
        # Every package has a row in `outcomes`, even one of which nothing could be read.
        unread = (DomainRow(UNKNOWN_DOMAIN, None, None, None, 0, outcome),)
        return replace(
            self,
            outcome=outcome,
            reason=reason,
            message=message and readable(message),
            min_generation_after=self.min_generation,
            bytes_written=0,
            files=(),
            is_package=self.is_package or reason is not None,
            domains=self._relabelled(WRITTEN | {Outcome.PENDING}, of_envelopes) or unread,
            losses=tuple(replace(loss, applied=False) for loss in self.losses),
        )

    def written(self, outcome: Outcome, claim: int | None) -> Self:
        """The same package, once its pending change is on the disk."""
        return replace(
            self,
            outcome=outcome,
            min_generation_after=claim,
            domains=self._relabelled(frozenset({Outcome.PENDING}), outcome),
            losses=tuple(replace(loss, applied=True) for loss in self.losses),
        )

    def is_alarming(self, outcomes: Collection[Outcome]) -> bool:
        """Whether it needs a person, unless it is tolerated. No later run mends a change in a tree."""
        return self.outcome in outcomes or Note.CHANGED_IN_TREE in self.notes

    def size(self) -> int:
        """Roughly the most bytes that it takes in memory. Other people's text makes nearly all of them."""
        characters = len(self.path) + len(self.title or "") + len(self.message or "")
        characters += sum(map(len, self.authors or ()))
        for loss in self.losses:
            characters += len(loss.location) + len(loss.old_value) + len(loss.new_value or "")
        for file in self.files:
            characters += len(file.file)
        rows = 1 + len(self.domains) + len(self.losses) + len(self.files)
        return _BYTES_PER_CHARACTER * characters + _BYTES_PER_ROW * rows

    def _relabelled(self, old: frozenset[Outcome], new: Outcome) -> tuple[DomainRow, ...]:
        return tuple(
            replace(row, domain_outcome=new) if row.domain_outcome in old else row for row in self.domains
        )


def blank_result(path: str, kind: Kind = Kind.LEVEL, container: Container = Container.OTHER) -> Result:
    """A package of which nothing has been read."""
    text, raw = path_columns(path)
    return Result(
        path=text,
        path_bytes=raw,
        kind=kind,
        container=container,
        level_id=None,
        title=None,
        authors=None,
        level_version=None,
        min_generation=None,
        min_generation_after=None,
        preflight=Partition.UNREADABLE,
        outcome=Outcome.PENDING,
        reason=None,
        message=None,
        notes=(),
        bytes_written=0,
        seconds=0.0,
        domains=(),
    )


def readable(text: str) -> str:
    """Text that Parquet and JSON can hold: a byte that is not UTF-8 becomes `\\xNN`."""
    if text.isascii():
        return text
    try:
        return text.encode(errors="surrogateescape").decode(errors="backslashreplace")
    except UnicodeEncodeError:  # a surrogate that stands for no byte, as from a step's message
        return text.encode(errors="backslashreplace").decode()


def printable(text: str) -> str:
    """Other people's text for display: escape codes and line breaks are shown, not obeyed."""
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), readable(text))


def file_row(package: str | None, file: str, action: Action, size: int, sha256: str | None = None) -> FileRow:
    """A row of `files`, from a path as the file system spells it."""
    return FileRow(package, *path_columns(file), action, size, sha256)


def path_columns(path: str) -> tuple[str, bytes | None]:
    """The report's `path` and `path_bytes`."""
    if path.isascii():
        return path, None
    raw = os.fsencode(path)
    text = raw.decode(errors="backslashreplace")
    if text.encode() == raw:
        return text, None
    return text, raw


def raw_path(text: str, raw: bytes | None) -> bytes:
    """The bytes of the path that `path_columns` gave these two for."""
    return raw or text.encode()


def path_text(path: str) -> str:
    """A path as the reports spell it, which is the same under any locale."""
    return path_columns(path)[0]
