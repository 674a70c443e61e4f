"""The kinds of function in a generation's folder, and the calls that they can make."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, get_args

from msgspec import Struct
from msgspec.structs import replace

from levelshift.encoding.records import Record, generation_of, members_of, renames_in, sources_of
from levelshift.engine.footprint import Footprint, footprint_of
from levelshift.engine.losses import Losses, account, account_for_member
from levelshift.engine.nesting import Around, NestedDomain, Surroundings
from levelshift.errors import RegistryError
from levelshift.problems import DamagedError, Reason

R = TypeVar("R", bound=Record)
T = TypeVar("T")


class MigrationFunction(Struct, frozen=True):
    """A function that takes part in migrating to the model `result`."""

    function: Callable[..., Any]
    result: type[Record]
    parameters: tuple[str | Around | type[Losses], ...]
    """What it is given: an old member by its name, a value from around the record, or the losses."""

    @property
    def name(self) -> str:
        """The name that its author gave it."""
        return self.function.__name__

    @property
    def arounds(self) -> list[Around]:
        """The values that it asks for from around the record."""
        return [parameter for parameter in self.parameters if isinstance(parameter, Around)]

    def given(self, old: Record, losses: Losses, surroundings: Surroundings) -> list[Any]:
        """The values of `parameters`."""
        values = []
        for parameter in self.parameters:
            if isinstance(parameter, str):
                values.append(getattr(old, parameter))
            else:
                values.append(surroundings.value(parameter) if isinstance(parameter, Around) else losses)
        return values


class Step(MigrationFunction, frozen=True):
    """Makes a model's new value from the whole of its old one."""

    source: type[Record]

    @property
    def footprint(self) -> Footprint:
        """The members that it reads and sets."""
        return footprint_of(self.function, carry)

    def run(self, old: Record, losses: Losses, surroundings: Surroundings) -> Record:
        """Call it, and record whatever it left behind."""
        new: Record = self.function(old, *self.given(old, losses, surroundings))
        if type(new) is not self.result:
            raise TypeError(f"it returned {type(new).__name__}")
        account(old, new, losses)
        return new


class Retirement(MigrationFunction, frozen=True):
    """Makes another form of a value whose form leaves its family. `result` is the form that leaves."""

    successors: tuple[type[Record], ...]

    def run(self, old: Record, losses: Losses, surroundings: Surroundings) -> Record | None:
        """Call it. The old value is one loss, unless the function has said what became of it."""
        new: Record | None = self.function(old, *self.given(old, losses, surroundings))
        if new is not None and type(new).__name__ not in [form.__name__ for form in self.successors]:
            raise TypeError(f"it returned {type(new).__name__}")
        if losses.spoke_for(""):
            return new
        if new is None:
            losses.dropped("", old)
        elif losses.knows("") or id(old) in losses.carried:
            account(old, new, losses)
        else:
            losses.substituted("", old, new)
        return new


class Computation(MigrationFunction, frozen=True):
    """Makes one member's new value from some of the old members."""

    member: str
    replaces: tuple[str, ...]
    item_member: str | None = None
    """If `member` is a list: the one member of its items that the function gives, for each item in turn."""

    @property
    def arguments(self) -> tuple[str, ...]:
        """The old members that it needs."""
        named = tuple(parameter for parameter in self.parameters if isinstance(parameter, str))
        return (*self.replaces, *named) if self.item_member else named

    def run(self, old: Record, losses: Losses, surroundings: Surroundings) -> Any:
        """Call it, and return the member's value."""
        given = self.given(old, losses, surroundings)
        if self.item_member is None:
            return self.function(*given)
        name = self.item_member
        items = getattr(old, self.replaces[0])
        return items and tuple(
            [item and replace(item, **{name: self.function(getattr(item, name), *given)}) for item in items]
        )


def step(function: Callable[..., Record]) -> Step:
    """Mark `def name(old: OldModel, losses: Losses) -> NewModel` for the registry to find."""
    source, result = _ends(function)
    if not _is_model(source) or not _is_model(result):
        raise RegistryError(f"step {function.__name__}: annotate its first argument and result with models")
    return Step(function, result, _step_parameters(function), source)


def retires(function: Callable[..., Record | None]) -> Retirement:
    """Mark `def name(old: OldForm, losses: Losses) -> OtherForm`, which takes a form out of its family."""
    source, result = _ends(function)
    successors = tuple(form for form in get_args(result) or [result] if form not in (None, type(None)))
    if not all(_is_model(form) and form.__tag__ is not None for form in (source, *successors)):
        raise RegistryError(f"{function.__name__}: annotate its first argument and result with forms")
    return Retirement(function, source, _step_parameters(function), successors)


def computes(
    model: type[Record], member: str, *, replaces: str | Iterable[str] = ()
) -> Callable[[Callable[..., Any]], Computation]:
    """Mark the function that gives a member its value. Its parameters are named as the old members it needs.

    `replaces` names the old members that live on in the result, and so are no loss.
    """
    replaced = (replaces,) if isinstance(replaces, str) else tuple(replaces)

    def mark(function: Callable[..., Any]) -> Computation:
        return Computation(function, model, _parameters(function), member, replaced)

    return mark


def computes_each(
    model: type[Record], member: str, item_member: str
) -> Callable[[Callable[..., Any]], Computation]:
    """Mark the function that gives one member of every item in a list another value, which is no loss.

    Its first parameter gets the item's old value. The others are those of a computation on `model`.
    """
    source = renames_in(model, generation_of(model) or 0).get(member, member)

    def mark(function: Callable[..., Any]) -> Computation:
        parameters = _parameters(function)[1:]
        return Computation(function, model, parameters, member, (source,), item_member)

    return mark


def _ends(function: Callable[..., Any]) -> tuple[Any, Any]:
    """The annotations of a function's first parameter and of its result."""
    signature = inspect.signature(function, eval_str=True)
    first = next((parameter.annotation for parameter in signature.parameters.values()), None)
    return first, signature.return_annotation


def _is_model(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, Record)


def _step_parameters(function: Callable[..., Any]) -> tuple[Around | type[Losses], ...]:
    """What a step is given after the old value."""
    return (Losses, *(each for each in _parameters(function)[2:] if isinstance(each, Around)))


def _parameters(function: Callable[..., Any]) -> tuple[str | Around | type[Losses], ...]:
    """Read what each of a function's parameters asks for."""
    found: list[str | Around | type[Losses]] = []
    for name, parameter in inspect.signature(function).parameters.items():
        annotation = parameter.annotation
        # Any other annotation is only for the reader, and need not even be defined.
        if isinstance(annotation, str) and Around.__name__ in annotation:
            annotation = eval(annotation, function.__globals__)
        arounds = [each for each in getattr(annotation, "__metadata__", ()) if isinstance(each, Around)]
        if not arounds:
            found.append(Losses if name == "losses" else name)
        elif parameter.default is parameter.empty:
            found.append(arounds[0])
        else:
            found.append(replace(arounds[0], fallback=(parameter.default,)))
    return tuple(found)


def carry(old: Record, new: type[R], losses: Losses, /, **changes: Any) -> R:
    """Build `new` from `changes` and from the members of `old` that have the same name."""
    members = members_of(new)
    sources = sources_of(type(old), new, losses.to_generation)
    values = {name: getattr(old, source) for name, source in sources.items()}
    # The game never saw an undeclared key, so it must not become a member now. The scaffold keeps none.
    travelling = [pair for pair in old.undeclared if pair[0] not in members and losses.from_generation != 0]
    value = new(undeclared=tuple(travelling), **values | changes)
    account(old, value, losses)
    losses.carried[id(old)] = old
    return value


def rebuild(domain: NestedDomain, losses: Losses, /, **changes: Any) -> NestedDomain:
    """Give some members of a nested domain new values. The others are migrated as usual."""
    if not isinstance(domain, NestedDomain):
        raise TypeError(f"rebuild takes a nested domain, and got {type(domain).__name__}")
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
