"""Letting the catalogue test our layouts, before a run writes blobs in them.

Our layouts come from the game's SDK, which has extended a generation in place before. A blob whose checksum
holds was written that way on purpose. If ten such blobs do not fit our layout, the fault may well be ours,
and the game would misread whatever we wrote in it. Blobs that fit prove nothing: they may be ours.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable

from levelshift.encoding import BLOB
from levelshift.problems import Reason
from levelshift.results import Outcome, Result

_ENOUGH_MISFITS = 10
_EXAMPLES = 3
_MESSAGE = (
    "at least {count} packages have a blob of {domain} at generation {generation} that does not fit "
    "levelshift's layout, though its checksum holds, such as {examples}. "
    "So the layout is probably wrong, and {consequence}. "
    "Send levelshift's maintainers one of those packages, the version of the game that saved it, "
    "and what 'levelshift --version' prints. If you know that they are damaged, --exclude them"
)


class LayoutEvidence:
    """Collects the packages whose blobs do not fit a layout that the run would write."""

    def __init__(self) -> None:
        self.doubted: frozenset[str] = frozenset()
        """The domains that have enough misfits."""
        self._misfits: defaultdict[tuple[str, int], set[str]] = defaultdict(set)
        self._written: Counter[str] = Counter()

    def see(self, results: Iterable[Result]) -> None:
        """Count what was read of these packages. One that is seen twice counts once."""
        for result in results:
            if result.outcome is Outcome.MIGRATED:
                blobs = (row for row in result.domains if row.encoding == BLOB.name)
                self._written.update({row.domain for row in blobs if row.domain_outcome is Outcome.MIGRATED})
            elif result.problem and result.problem.reason is Reason.BAD_BLOB:
                self._see_damage(result)

    def verdict(self) -> str | None:
        """Why the run must end with exit 1, if it must."""
        for (domain, generation), paths in sorted(self._misfits.items()):
            if len(paths) >= _ENOUGH_MISFITS:
                consequence = "no blob of that domain was written"
                if written := self._written[domain]:
                    consequence = f"the {written:,} packages that got such a blob before must not be served"
                return _MESSAGE.format(
                    count=len(paths),
                    domain=domain,
                    generation=generation,
                    examples=", ".join(sorted(paths)[:_EXAMPLES]),
                    consequence=consequence,
                )
        return None

    def _see_damage(self, result: Result) -> None:
        # A blob whose checksum fails is never opened, so it has no row with a generation.
        for row in result.domains:
            is_misfit = row.has_checksum and row.domain_outcome is Outcome.DAMAGED
            if is_misfit and row.to_generation is not None and row.from_generation == row.to_generation:
                paths = self._misfits[row.domain, row.to_generation]
                if len(paths) < _ENOUGH_MISFITS:
                    paths.add(result.path)
                if len(paths) == _ENOUGH_MISFITS:
                    self.doubted |= {row.domain}
