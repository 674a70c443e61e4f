"""Letting the catalogue test our layouts, before a run writes blobs in them.

Our layouts come from the game's SDK, which has extended a generation in place before. A blob whose checksum
holds was written that way on purpose. If most such blobs do not fit our layout, the fault is ours, and the
game would misread whatever we wrote in it.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import Self, TypeAlias

from levelshift.errors import RunError
from levelshift.problems import Reason
from levelshift.results import DomainRow, Outcome, Result

_Layout: TypeAlias = tuple[str, int | None]
"""A domain and its generation."""

_FEWEST_BLOBS = 10
_EXAMPLES = 3
_MESSAGE = (
    "{misfits:,} of the {blobs:,} packages that have a blob of {domain} at generation {generation} "
    "do not fit levelshift's layout, though their checksums hold, such as {examples}. "
    "So the layout is probably wrong, and {consequence}. "
    "Send levelshift's maintainers one of those packages, the version of the game that saved it, "
    "and what 'levelshift --version' prints. If you know that they are damaged, --exclude them"
)


class LayoutEvidence:
    """Counts the packages whose blobs fit each layout that the run would write, and those that do not."""

    def __init__(self) -> None:
        self._blobs: Counter[_Layout] = Counter()
        self._misfits: Counter[_Layout] = Counter()
        self._examples: defaultdict[_Layout, list[str]] = defaultdict(list)

    def see(self, results: Iterable[Result]) -> None:
        """Count what was read of these packages."""
        for result in results:
            layouts, damaged = _layouts_in(result.domains)
            for layout in layouts:
                self._blobs[layout] += 1
            # A blob whose checksum fails is never opened, so it has no row with a generation.
            if damaged and result.reason is Reason.BAD_BLOB:
                for layout in damaged:
                    self._misfits[layout] += 1
                    self._add_examples(layout, [result.path])

    def joined_with(self, other: "LayoutEvidence") -> Self:
        """Add what another has counted to this one."""
        self._blobs += other._blobs
        self._misfits += other._misfits
        for layout, paths in other._examples.items():
            self._add_examples(layout, paths)
        return self

    def verdict(self, migrated: int) -> RunError | None:
        """The error that must stop the run, if any. `migrated` is how many packages it has written."""
        consequence = "what this run migrated must not be served" if migrated else "nothing was migrated"
        for layout, misfits in self._misfits.most_common():
            blobs = self._blobs[layout]
            if blobs >= _FEWEST_BLOBS and 2 * misfits > blobs:
                return RunError(
                    _MESSAGE.format(
                        misfits=misfits,
                        blobs=blobs,
                        domain=layout[0],
                        generation=layout[1],
                        examples=", ".join(self._examples[layout]),
                        consequence=consequence,
                    )
                )
        return None

    def _add_examples(self, layout: _Layout, paths: list[str]) -> None:
        self._examples[layout] = sorted([*self._examples[layout], *paths])[:_EXAMPLES]


@lru_cache(maxsize=1024)  # nearly all packages have one of a few sets of rows
def _layouts_in(rows: tuple[DomainRow, ...]) -> tuple[set[_Layout], set[_Layout]]:
    """The layouts that a package's blobs have and the run would write, and those that have damage."""
    layouts: set[_Layout] = set()
    damaged: set[_Layout] = set()
    for row in rows:
        is_at_ceiling = row.from_generation is not None and row.from_generation == row.to_generation
        if row.has_checksum and is_at_ceiling:
            layouts.add((row.domain, row.from_generation))
            if row.domain_outcome is Outcome.DAMAGED:
                damaged.add((row.domain, row.from_generation))
    return layouts, damaged
