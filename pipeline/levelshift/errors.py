"""The exceptions that end a command. Those that concern only one package are in `problems`."""


class LevelshiftError(Exception):
    """The root of every exception here."""

    exit_code = 1


class UsageError(LevelshiftError):
    """A path, target or option is wrong. Nothing was done."""

    exit_code = 2


class RegistryError(UsageError):
    """The snapshots, steps and releases do not form a valid model."""


class BusyError(LevelshiftError):
    """Another run holds the catalogue."""

    exit_code = 75


class StoppedError(LevelshiftError):
    """A signal ended the wait for the lock. Nothing was done."""

    def __init__(self, message: str, exit_code: int) -> None:
        super().__init__(message)
        self.exit_code = exit_code


class RunError(LevelshiftError):
    """The run cannot go on."""
