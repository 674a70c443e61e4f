"""What a generation's functions can call to build their results."""

from typing import Any, TypeVar, cast

from levelshift.encoding.records import Record, members_of, sources_of
from levelshift.encoding.statements import key_of_name
from levelshift.engine.accounting import account, account_for_member
from levelshift.engine.functions import Step
from levelshift.engine.losses import Losses
from levelshift.engine.nesting import NestedDomain
from levelshift.problems import DamagedError, FailedError, Reason

R = TypeVar("R", bound=Record)
T = TypeVar("T")


def carry(old: Record, new: type[R], losses: Losses, /, **changes: Any) -> R:
    """Build `new` from `changes` and from the members of `old` that have the same name."""
    changes = {key_of_name(name): value for name, value in changes.items()}
    if losses.changes.is_new(new):
        new = cast(type[R], losses.changes.after[new.__name__])
        if type(old) is not new:
            _check_that_no_function_is_skipped(new, changes, losses)
    members = members_of(new)
    sources = sources_of(type(old), new, losses.to_generation)
    values = {name: getattr(old, source) for name, source in sources.items()}
    # The game never saw an undeclared key, so it must not become a member now. The scaffold keeps none.
    travelling = [pair for pair in old.undeclared if pair[0] not in members and losses.from_generation != 0]
    value = new(undeclared=tuple(travelling), **values | changes)
    account(old, value, losses)
    losses.carried[id(old)] = old, value
    return value


def _check_that_no_function_is_skipped(new: type[Record], given: dict[str, Any], losses: Losses) -> None:
    """No function runs on a value of a new class, which is easily overlooked in a `carry`."""
    for function in losses.changes.functions_of(new):
        if function is not losses.function and (isinstance(function, Step) or function.member not in given):
            raise FailedError(
                Reason.STEP_FAILED,
                f"a carry into the new {new.__name__} would skip {function.name}; carry into "
                f"{losses.changes.old_name_of(new)}, which levelshift then migrates, "
                "or give every computed member",
            )


def rebuild(domain: NestedDomain, losses: Losses, /, **changes: Any) -> NestedDomain:
    """Give some members of a nested domain new values. The others are migrated as usual."""
    if not isinstance(domain, NestedDomain):
        raise TypeError(f"rebuild takes a nested domain, and got {type(domain).__name__}")
    changes = {key_of_name(name): value for name, value in changes.items()}
    for name, value in changes.items():
        if replaced := domain.replaced_by(name):
            model, member, old = replaced
            account_for_member(member, old, value, losses.about(model))
    return domain.with_members(changes)


def required(value: T | None, location: str) -> T:
    """Return a value, or make the package damaged if it is null, where the game's own migration fails."""
    if value is None:
        raise DamagedError(Reason.BAD_VALUE, "is null, which the game cannot migrate", location)
    return value
