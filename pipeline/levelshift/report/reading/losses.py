"""A run's most frequent losses, found in memory that does not grow with their number."""

import re
import statistics
from collections import Counter
from functools import lru_cache
from typing import TypeAlias

from msgspec import Struct

from levelshift.report.parquet import read_rows

_LossKey: TypeAlias = tuple[str, str, str]
"""Domain, kind and location."""

_SHOWN = 30
_MOST_COUNTED = 10_000
_LONGEST = {"location": 300, "old_value": 80}
_LIST_INDEX = re.compile(r"/[0-9]+(?=/|\Z)")


class LossGroup(Struct, frozen=True):
    """The losses of one kind at one location, in all packages."""

    domain: str
    kind: str
    location: str
    """With `*` for every list index."""
    losses: int
    packages: int
    example: str


class _Total(Struct):
    losses: int = 0
    packages: int = 0
    last_path: str | None = None
    example: str = ""


def frequent_losses(file: str) -> tuple[LossGroup, ...]:
    """The largest groups, largest first. One pass finds them, and a second counts them exactly."""
    totals = {key: _Total() for key in _frequent_keys(file)}
    columns = ["domain", "kind", "location", "count", "path", "old_value"]
    rows = read_rows(file, columns, longest=_LONGEST)
    for domain, kind, location, count, path, old_value in rows:
        total = totals.get((domain, kind, _without_indexes(location)))
        if total is None:
            continue
        total.losses += count
        total.example = total.example or old_value or ""
        if path != total.last_path:  # a package's rows are written together
            total.packages += 1
            total.last_path = path
    groups = [LossGroup(*key, total.losses, total.packages, total.example) for key, total in totals.items()]
    return tuple(sorted(groups, key=lambda group: (-group.losses, group.location)))


def _frequent_keys(file: str) -> list[_LossKey]:
    counts: Counter[_LossKey] = Counter()
    rows = read_rows(file, ["domain", "kind", "location", "count"], longest=_LONGEST)
    for domain, kind, location, count in rows:
        # Authors choose the names of undeclared keys, so there is no end to the locations. As in the
        # Misra-Gries summary, all counts are lowered alike, and the rare ones drop out.
        if len(counts) >= _MOST_COUNTED:
            median = statistics.median_low(counts.values())
            counts = Counter({key: n - median for key, n in counts.items() if n > median})
        counts[domain, kind, _without_indexes(location)] += count
    return sorted(counts, key=lambda key: (-counts[key], key[2]))[:_SHOWN]


@lru_cache(maxsize=4096)
def _without_indexes(location: str) -> str:
    return _LIST_INDEX.sub("/*", location)
