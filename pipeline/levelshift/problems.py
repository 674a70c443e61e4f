"""What can be wrong with one package: the reason codes, a problem as data, and the errors that carry one."""

from enum import StrEnum
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from levelshift.errors import LevelshiftError


class Reason(StrEnum):
    """Why a package was left alone. Stable: docs/reference/reasons.md says what to do about each."""

    # refused
    NEWER_GENERATION = "newer_generation"
    NEWER_DOMAIN = "newer_domain"
    NEWER_CODEC = "newer_codec"
    # locked
    ENCRYPTED = "encrypted"
    # damaged
    BAD_JSON = "bad_json"
    BAD_BLOB = "bad_blob"
    BAD_VALUE = "bad_value"
    NO_GENERATION = "no_generation"
    NO_SNAPSHOT = "no_snapshot"
    VALUE_BEFORE_GENERATION = "value_before_generation"
    OVER_LIMIT = "over_limit"
    BAD_ARCHIVE = "bad_archive"
    UNSAFE_ENTRY = "unsafe_entry"
    UNSUPPORTED_ARCHIVE = "unsupported_archive"
    NOT_AN_ARCHIVE = "not_an_archive"
    NO_PACKAGE = "no_package"
    SEVERAL_PACKAGES = "several_packages"
    NO_LEVEL = "no_level"
    AMBIGUOUS_NAME = "ambiguous_name"
    SYMBOLIC_LINK = "symbolic_link"
    NOT_A_FILE = "not_a_file"
    # changed
    MODIFIED = "modified"
    REMOVED = "removed"
    LATER_RUN = "later_run"
    # failed
    PERMISSION_DENIED = "permission_denied"
    ATTRIBUTES_NOT_KEPT = "attributes_not_kept"
    DISK_FULL = "disk_full"
    IO_ERROR = "io_error"
    PARTLY_WRITTEN = "partly_written"
    NESTED_CATALOGUE = "nested_catalogue"
    TOO_MANY_FILES = "too_many_files"
    NAME_CLASH = "name_clash"
    IN_THE_WAY = "in_the_way"
    STEP_FAILED = "step_failed"
    VERIFY_FAILED = "verify_failed"
    OUT_OF_MEMORY = "out_of_memory"
    WORKER_DIED = "worker_died"
    TIMEOUT = "timeout"
    INTERNAL_ERROR = "internal_error"


class Problem(Struct, frozen=True, gc=False):
    """What is wrong with a package, and where. It becomes a sentence only where it is shown or reported."""

    reason: Reason
    detail: str
    """What is wrong. If there is a pointer, this goes on from it: "is null, but the game expects a list"."""
    document: str = ""
    """The file at fault: its name in the package, or the whole path that the operating system named."""
    envelope: str = ""
    """Where the envelope at fault is in that document. Empty for the outermost one."""
    pointer: str = ""
    """Where the value at fault is in that envelope."""

    @property
    def message(self) -> str:
        """The problem in a sentence for an operator, as the report has it."""
        if self.reason is Reason.NEWER_GENERATION:
            return self.detail  # ops match on the SDK's exact line
        what = f"{self.pointer} {self.detail}" if self.pointer else self.detail
        return ": ".join(filter(None, (self.document, self.envelope, what)))


class PackageError(LevelshiftError):
    """One package must be left alone. The subclass decides its outcome."""

    def __init__(self, reason: Reason, detail: str, pointer: str = "") -> None:
        super().__init__(reason, detail)
        self.problem = Problem(reason, detail, pointer=pointer)

    def __str__(self) -> str:
        return self.problem.message

    @property
    def reason(self) -> Reason:
        return self.problem.reason

    def in_document(self, name: str) -> Self:
        """Say which document has the problem, unless that is known already."""
        self.problem = replace(self.problem, document=self.problem.document or name)
        return self

    def in_envelope(self, location: str) -> Self:
        """Say which envelope has the problem, unless one further inside is known to have it."""
        self.problem = replace(self.problem, envelope=self.problem.envelope or location)
        return self


class RefusedError(PackageError):
    """The package is newer than the target."""


class NewerGenerationError(RefusedError):
    """An envelope or a claim is above what the target build reads."""

    def __init__(self, domain: str, file_generation: int, build_generation: int) -> None:
        super().__init__(
            Reason.NEWER_GENERATION,
            f"refused: '{domain}' is at generation {file_generation}, newer than this build's "
            f"{build_generation} (domain {domain}, file {file_generation}, this SDK {build_generation})"
            " - update the SDK",
        )
        self.args = (domain, file_generation, build_generation)
        self.domain = domain
        self.file_generation = file_generation
        self.build_generation = build_generation


class LockedError(PackageError):
    """The package is encrypted."""


class DamagedError(PackageError):
    """The package is at fault."""


class ChangedError(PackageError):
    """Someone else modified, moved or removed the package meanwhile."""


class FailedError(PackageError):
    """We or the machine are at fault."""
