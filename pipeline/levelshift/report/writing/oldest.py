"""`packages.oldest_gv`: the oldest game version that opens a package as the run left it."""

from functools import lru_cache

from msgspec.structs import replace

from levelshift.engine import NO_GENERATION, Registry, Target
from levelshift.problems import Reason
from levelshift.results import WRITTEN, Basis, Container, DomainRow, Kind, Note, Outcome, Partition, Result

_UNKNOWN = (Outcome.DAMAGED, Outcome.LOCKED, Outcome.CHANGED)
_UNKNOWN_FOR = (Reason.NEWER_CODEC, Reason.PARTLY_WRITTEN)
_REJECTED_ON_IMPORT = (Note.WRAPPED, Note.LETTER_CASE, Note.SEVERAL_MEMBERS)


def rejected_on_import(result: Result) -> list[Container | Note]:
    """What the game's importer rejects in an archive that levelshift can read, as the run left it."""
    causes: list[Container | Note] = [note for note in result.notes if note in _REJECTED_ON_IMPORT]
    if result.outcome in WRITTEN and Note.SEVERAL_MEMBERS in causes:
        causes.remove(Note.SEVERAL_MEMBERS)  # a rewritten gzip has one member
    if result.container is Container.TAR_ZST:
        causes.append(Container.TAR_ZST)
    return causes


class Releases:
    """Every release that levelshift knows, each judging as its own build does."""

    def __init__(self, registry: Registry) -> None:
        self._targets = [Target(registry, release.gv) for release in registry.releases]
        # Nearly all packages have one of a few sets of rows.
        self._oldest = lru_cache(maxsize=1024)(self._oldest_for)

    def with_oldest_gv(self, result: Result) -> Result:
        """The result with that column filled in, unless no release opens the package or that is unknown."""
        if result.oldest_gv:  # it was remembered
            return result
        if result.outcome in _UNKNOWN or result.reason in _UNKNOWN_FOR or rejected_on_import(result):
            return result
        claim = result.min_generation_after
        if claim is None and result.kind is Kind.LEVEL and result.preflight is Partition.REFUSE:
            claim = result.later_claim
            if claim in (None, NO_GENERATION):
                return result
        oldest = self._oldest(result.domains, claim, result.untouched_generation)
        return replace(result, oldest_gv=oldest)

    def _oldest_for(self, rows: tuple[DomainRow, ...], claim: int | None, untouched: int) -> str | None:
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
            if rows and reads_all and (claim or 0) <= target.required and untouched <= target.release.mg:
                return target.release.gv
        return None
