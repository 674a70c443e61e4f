"""What `check` prints: the author's part, and the operator's."""

from collections.abc import Iterator

from levelshift.results import printable
from levelshift.single.check import Checks
from levelshift.single.for_authors import Verdict


def check_lines(checks: Checks) -> Iterator[str]:
    """For stdout, which can be sent to the author. The caller makes other people's text safe to print."""
    for package in checks.packages:
        headline, *rest = package.sentences
        yield headline
        for sentence in rest:
            yield f"  {sentence}"


def unchecked_lines(checks: Checks) -> Iterator[str]:
    """For stderr: why a package has no answer. These may name the server's paths."""
    for package in checks.packages:
        if package.verdict is Verdict.UNCHECKED:
            yield printable(f"cannot check {package.path}: {package.reason}: {package.message}")
