"""What a run takes out of a tree, and how much of that `--max-removals` holds back."""

import os
from collections.abc import Sequence
from itertools import islice

from msgspec import Struct

from levelshift.catalogue.archives import named_like_archive
from levelshift.destinations.into.planning import ItemTask
from levelshift.destinations.into.tree import Tree, is_named_like_a_document
from levelshift.errors import RunError
from levelshift.log import log
from levelshift.results import Result
from levelshift.summary import is_alarming_share


class Removals(Struct, frozen=True):
    """The tasks that take something out of the tree. They come before all others."""

    rounds: list[list[ItemTask]] = []
    """Each ends before the next begins, since a task may be inside the folder of another round's."""
    held: list[ItemTask] = []
    """Those that `--max-removals` holds back."""
    held_count: int = 0
    """The `--max-removals` that would let those through. 0 if none are held back."""
    problems: list[Result] = []
    """What needs a person, and has no task."""
    error: RunError | None = None
    """Why the run cannot go on after them."""
    foreign: int = 0
    """In a dry run, how many files of someone else's would be kept."""


def guard_removals(
    tree: Tree, tasks: Sequence[ItemTask], only: Sequence[str], most: int | None
) -> tuple[list[ItemTask], int]:
    """The tasks to hold back, if they are so many that it looks like an accident, and their count.

    What `--only` names may go. What is someone else's counts too, but never holds back a takedown.
    """
    setup = tree.setup
    named = tuple(f"{path}/" for path in only if not os.path.lexists(f"{setup.root}/{path}"))
    counted = [task for task in tasks if not f"{task.path}/".startswith(named)]
    gone = len({path for task in counted for path in task.gone_packages if not f"{path}/".startswith(named)})
    strays = [task for task in counted if task.foreign and not task.gone_packages]
    count = gone + sum(map(_packages_among_foreign, strays))
    if not _is_too_many(tree, count, most):
        return [], 0
    held = counted if _is_too_many(tree, gone, most) else strays
    log.warning(
        "%s packages have gone from the source, and %s packages or files in %s are someone else's, so %s; "
        "if that is intended, run again with --max-removals %d",
        f"{gone:,}",
        f"{count - gone:,}",
        setup.home,
        "nothing is removed" if held is counted else "those stay",
        count,
    )
    return held, count


def _packages_among_foreign(task: ItemTask) -> int:
    """An item counts once, unless it is a folder of several packages that we do not know."""
    folders = {os.path.dirname(path) for path in task.foreign if is_named_like_a_document(path)}
    return max(1, len(folders) + sum(map(named_like_archive, task.foreign)))


def _is_too_many(tree: Tree, count: int, most: int | None) -> bool:
    if most is not None:
        return count > most
    # Counted only as far as it matters. The record also has those that someone removed from both.
    served = (path for path in tree.record.packages() if os.path.lexists(f"{tree.setup.home}/{path}"))
    return is_alarming_share(count, len(list(islice(served, 10 * count))))
