"""A run as a whole: what is known of it when it starts, and how it ended."""

from collections.abc import Container
from datetime import datetime
from enum import StrEnum

from msgspec import Struct

from levelshift.results import Action, Basis, Outcome, Partition


class Mode(StrEnum):
    PREFLIGHT = "preflight"
    DRY_RUN = "dry_run"
    UPGRADE = "upgrade"
    ROLLBACK = "rollback"


class RunStatus(StrEnum):
    FINISHED = "finished"
    STOPPED = "stopped"
    INTERRUPTED = "interrupted"


class RunInfo(Struct, frozen=True, kw_only=True):
    """What is known of a run when it starts."""

    run_id: str
    started_at: datetime
    mode: Mode
    host: str | None = None
    catalogue: str
    catalogue_id: str | None = None
    """None for the upgrade of one package."""
    target_generation: int | None = None
    target_gv: str | None = None
    target_sv: str | None = None
    deep: bool = False
    options: str = "{}"
    migrations: str | None = None
    tool_version: str | None = None
    deep_changed: bool = False
    source: str | None = None
    """With `--into`, what was read. `catalogue` is then the folder that was written."""
    is_ahead: bool = False
    """Whether its generation is above the catalogue's target, as a canary's and a release's are."""

    @property
    def is_undoable(self) -> bool:
        """Whether it replaces originals, as only an upgrade in place does."""
        return self.mode is Mode.UPGRADE and self.source is None


class DomainCount(Struct, frozen=True):
    """One line of the table by domain and generation."""

    domain: str
    from_generation: int | None
    to_generation: int | None
    outcome: Outcome
    basis: Basis
    packages: int
    envelopes: int


class ProblemPackage(Struct, frozen=True):
    """A package that needs a person."""

    path: str
    outcome: Outcome
    reason: str | None
    message: str | None
    saved_by: str | None = None
    """For a refused package: the game version that saved it, if levelshift knows that version."""
    problem_since: datetime | None = None


class Standing(Struct, frozen=True):
    """How a catalogue stands: the sums of its rows in `current/`."""

    packages: int
    counts: dict[Outcome, int]
    opened_by: dict[str, int]
    open: int
    """The packages that have a problem."""
    new: int
    """Those among them whose problem was not known when a run last looked at it."""


class Progress(Struct, frozen=True):
    """What a progress callback hears. The total is unknown while discovery goes on."""

    stage: str
    done: int
    total: int | None


class Summary(Struct, frozen=True, kw_only=True):
    """How a run ended. `--json` prints exactly this."""

    run_id: str
    mode: Mode
    status: RunStatus
    exit_code: int | None
    error: str | None
    catalogue: str
    target: str | None
    reports: str
    seconds: float
    packages: int
    counts: dict[Outcome, int]
    partitions: dict[Partition, int]
    domains: tuple[DomainCount, ...]
    losses: int
    locked_out: dict[str, int]
    needs_a_person: int
    tolerated: int
    problems: tuple[ProblemPackage, ...]
    warnings: tuple[str, ...]
    # Summaries that 0.1.0 stored lack the rest.
    dry_run: bool = False
    passed_over: int = 0
    passed_over_examples: tuple[str, ...] = ()
    source: str | None = None
    catalogue_target: str | None = None
    moved_target: bool = False
    gone: int = 0
    kept: int = 0
    """The files of someone else's that were moved to `.levelshift/kept/`, or in a dry run would be."""
    files: dict[Action, int] = {}
    opened_by: dict[str, int] = {}
    opened_by_none: dict[str, int] = {}
    """By cause, the packages that have no problem, and that the game's importer rejects all the same."""
    target_gv: str | None = None
    doubts_a_layout: bool = False
    """Whether ten blobs of some domain do not fit our layout, so that the run wrote none."""
    is_tree: bool = False
    release_since: str | None = None
    """If the run raised the catalogue's target: the release's first run, which may be a canary."""
    catalogue_id: str | None = None
    held_back: bool = False
    """Whether `--max-removals` has kept in a tree what should leave it."""
    deep: bool = False
    """Whether it checked packages in full, with `--deep` or `--deep-changed`."""
    excluded: dict[str, int] = {}
    """For each glob of `--exclude`, how many names it matched."""
    is_behind: bool = False
    """Whether it judged a catalogue by an older generation than the catalogue's target has."""
    standing: Standing | None = None
    """Set if the run changed `current/`."""
    safe_to_release: bool | None = None
    """Set for a gate, unless it has passed only the packages of an `--only`."""
    verdict: str | None = None
    """The same in a sentence, with the causes."""

    @property
    def needs_a_look(self) -> bool:
        """Whether something needs a person, be it a package or not."""
        return bool(
            self.needs_a_person or self.gone or self.kept or self.error or self.safe_to_release is False
        )


def is_about(run: RunInfo | Summary, ids: Container[str], path: str) -> bool:
    """Whether a run was on one of these catalogues. One that has no id is known by the path."""
    return run.catalogue_id in ids if run.catalogue_id else path in (run.catalogue, run.source)


def is_alarming_share(part: int, total: int, at_least: int = 1) -> bool:
    """Whether so many packages are affected at once that it looks like an accident: more than a tenth."""
    return part >= at_least and part * 10 > total
