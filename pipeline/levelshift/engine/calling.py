"""Calling one of a generation's functions, and turning its error into `step_failed`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from levelshift.encoding.records import Record
from levelshift.engine.functions import LOSSES, Around, Function
from levelshift.engine.losses import Losses
from levelshift.engine.nesting import Surroundings
from levelshift.problems import FailedError, PackageError, Reason

_LONGEST_MESSAGE = 500


def call(function: Function, old: Record, losses: Losses, surroundings: Surroundings, *first: Any) -> Any:
    """Call it with `first`, and then with what its other parameters ask of the record `old`."""
    with blaming(function):
        given = []
        for parameter in function.parameters:
            if isinstance(parameter, Around):
                given.append(surroundings.value(parameter))
            else:
                given.append(
                    losses.for_function(function) if parameter == LOSSES else getattr(old, parameter)
                )
        return function.function(*first, *given)


@contextmanager
def blaming(function: Function) -> Iterator[None]:
    """Fail the package for any error in a function, or in looking at a result that is not yet conformed."""
    try:
        yield
    except (PackageError, MemoryError):
        raise
    except Exception as error:
        message = f"step {function.name} raised {type(error).__name__}: {str(error)[:_LONGEST_MESSAGE]}"
        raise FailedError(Reason.STEP_FAILED, message) from error
