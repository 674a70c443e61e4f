"""The game versions of a package: the oldest that opens it as the run left it, and which one saved it."""

from functools import lru_cache

from levelshift.engine import Registry, Target
from levelshift.problems import Reason
from levelshift.results import (
    NO_GENERATION,
    WRITTEN,
    Basis,
    Container,
    DomainRow,
    Kind,
    Note,
    Outcome,
    PackageRow,
    Partition,
    Result,
)

_UNKNOWN = (Outcome.DAMAGED, Outcome.LOCKED, Outcome.CHANGED)
_UNKNOWN_FOR = (Reason.NEWER_CODEC, Reason.PARTLY_WRITTEN)
_REJECTED_ON_IMPORT = (Note.WRAPPED, Note.LETTER_CASE, Note.SEVERAL_MEMBERS)


def rejected_on_import(result: Result | PackageRow) -> list[Container | Note]:
    """What the game's importer rejects in an archive that levelshift can read, as the run left it."""
    causes: list[Container | Note] = [note for note in result.notes if note in _REJECTED_ON_IMPORT]
    if result.outcome in WRITTEN and Note.SEVERAL_MEMBERS in causes:
        causes.remove(Note.SEVERAL_MEMBERS)  # a rewritten gzip has one member
    if result.container is Container.TAR_ZST:
        causes.append(Container.TAR_ZST)
    return causes


class GameVersions:
    """Says which game versions open a package, by judging it as each release's own build does."""

    def __init__(self, registry: Registry) -> None:
        self._targets = [Target(registry, release.gv) for release in registry.releases]
        # Nearly all packages have one of a few sets of rows.
        self._oldest = lru_cache(maxsize=1024)(self._oldest_for)

    def row_of(self, result: Result) -> PackageRow:
        """The package's row of the report, with `oldest_gv` and `saved_by` filled in."""
        saved_by = self._saved_by(result) if result.outcome is Outcome.REFUSED else None
        return result.row(self._oldest_gv(result), saved_by)

    def _oldest_gv(self, result: Result) -> str | None:
        """The oldest game version that opens the package. None if none does, or if that is unknown."""
        if result.outcome in _UNKNOWN or result.reason in _UNKNOWN_FOR or rejected_on_import(result):
            return None
        claim = result.claim_after
        if result.kind is Kind.LEVEL and result.partition is Partition.REFUSE:
            is_opened = any(row.domain == "Level" for row in result.domains)
            if claim is None or (claim == NO_GENERATION and not is_opened):
                return None
        return self._oldest(result.domains, claim)

    def _saved_by(self, result: Result) -> str | None:
        """The oldest release that writes all that was refused. None if levelshift knows of none."""
        refused = tuple(row for row in result.domains if row.domain_outcome is Outcome.REFUSED)
        # If a refused row is within its ceiling, the cause is not its generation but, for example, its codec.
        if any(row.to_generation and (row.from_generation or 0) <= row.to_generation for row in refused):
            return None
        return self._oldest(refused, result.claim)

    def _oldest_for(self, rows: tuple[DomainRow, ...], claim: int | None) -> str | None:
        generations = []
        for row in rows:
            generation = row.to_generation if row.domain_outcome in WRITTEN else row.from_generation
            # It could not be read, or it is a level that was not opened and has no claim.
            if generation is None or generation == NO_GENERATION:
                return None
            generations.append((row.domain, generation, row.basis))
        for target in self._targets:
            # A level that was not opened stands or falls with its claim.
            read = [
                (domain, generation)
                for domain, generation, basis in generations
                if basis is not Basis.DECLARED
            ]
            reads_all = all(
                generation <= target.ceilings.get(domain, NO_GENERATION) for domain, generation in read
            )
            if rows and reads_all and (claim or 0) <= target.required:
                return target.release.gv
        return None
