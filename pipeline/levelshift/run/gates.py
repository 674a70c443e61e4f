"""The verdict of a gate, which is a dry run or a run with `--check`: whether it is safe to release."""

from collections.abc import Iterator

from levelshift.results import KNOWN, Outcome
from levelshift.run.options import Options
from levelshift.summary import Summary, is_alarming_share

_FEW_DAMAGED = 20


def is_wrecked(damaged: int, packages: int, options: Options) -> bool:
    """Whether so much is damaged that having heard of it is no excuse."""
    return is_alarming_share(damaged, packages, _FEW_DAMAGED) and Outcome.DAMAGED not in options.tolerate


def verdict_of(summary: Summary, options: Options, wrecked: int, waiting: int) -> str:
    """`wrecked` counts the damaged packages if they are too many. `waiting` need only another upgrade."""
    if summary.exit_code != 0:
        causes = "; ".join(_causes(summary, options, wrecked, waiting))
        return f"Not safe to release {summary.target_gv}: {causes}{'' if causes.endswith('?') else '.'}"
    limits = []
    if options.only:
        limits.append("only the packages that --only chose were looked at")
    if any(summary.excluded.values()):
        limits.append("what --exclude matched was not looked at")
    if summary.is_behind:
        limits.append("the catalogue has been upgraded past that version")
    if not summary.deep:
        limits.append("the levels were not checked in full, as --deep does")
    but = f", but {', and '.join(limits)}" if limits else ""
    return f"Safe to release {summary.target_gv}{but}."


def _causes(summary: Summary, options: Options, wrecked: int, waiting: int) -> Iterator[str]:
    if wrecked:
        yield (
            f"{wrecked:,} of {summary.packages:,} packages are damaged, so the storage or "
            "levelshift's formats are probably at fault (--tolerate damaged overrules this)"
        )
    if problems := summary.needs_a_person - waiting:
        which = "new problem" if KNOWN in options.tolerate else "problem"
        yield f"{problems:,} {'package has' if problems == 1 else 'packages have'} a {which}"
    if waiting:
        yield f"{waiting:,} {'package is' if waiting == 1 else 'packages are'} not upgraded yet"
    if summary.gone:
        yield "--max-removals holds removals back" if summary.held_back else "too many packages have gone"
    if summary.kept:
        yield "someone else has written files where levelshift writes"
    if summary.error:
        yield summary.error
