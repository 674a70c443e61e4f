"""Every exception that levelshift raises, and the reason codes that they carry into the report."""

from enum import StrEnum
from typing import ClassVar, Self


class Reason(StrEnum):
    """Why a package was left alone. Stable: docs/reasons.md says what to do about each."""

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
    STEP_FAILED = "step_failed"
    VERIFY_FAILED = "verify_failed"
    WORKER_DIED = "worker_died"
    TIMEOUT = "timeout"
    INTERNAL_ERROR = "internal_error"


class LevelshiftError(Exception):
    """The root of every exception here."""

    exit_code: ClassVar[int] = 1


class UsageError(LevelshiftError):
    """A path, target or option is wrong. Nothing was done."""

    exit_code = 2


class RegistryError(UsageError):
    """The snapshots, steps and releases do not form a valid model."""


class BusyError(LevelshiftError):
    """Another run holds the catalogue."""

    exit_code = 75


class RunError(LevelshiftError):
    """The run cannot go on."""


class PackageError(LevelshiftError):
    """One package must be left alone. The subclass decides its outcome."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(reason, message)
        self.reason = reason
        self.message = message

    def __str__(self) -> str:
        return self.message

    def within(self, place: str) -> Self:
        """Say in which document or envelope the problem is."""
        self.message = f"{place}: {self.message}"
        return self


class RefusedError(PackageError):
    """Newer than the target."""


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

    def within(self, place: str) -> Self:
        """Ops match on the SDK's exact line, so it gets no prefix."""
        return self


class LockedError(PackageError):
    """Encrypted."""


class DamagedError(PackageError):
    """The package is at fault."""


class ChangedError(PackageError):
    """Someone else modified, moved or removed the package meanwhile."""


class FailedError(PackageError):
    """We or the machine are at fault."""
