"""The kinds of function in a generation's folder, and the calls that they can make."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar, cast, get_args

from msgspec import Struct
from msgspec.structs import replace

from levelshift.encoding.records import Record, generation_of, lineage, members_of, renames_in, sources_of
from levelshift.encoding.wire import Scalar, to_f32
from levelshift.engine.footprint import Footprint, footprint_of
from levelshift.engine.losses import Losses, account, account_for_items, account_for_member
from levelshift.engine.nesting import Around, NestedDomain, Surroundings
from levelshift.errors import RegistryError
from levelshift.problems import DamagedError, FailedError, Reason

if TYPE_CHECKING:
    from levelshift.engine.changes import GenerationChanges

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
            elif isinstance(parameter, Around):
                values.append(surroundings.value(parameter))
            else:
                values.append(losses.for_function(surroundings, self.result if type(self) is Step else None))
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
    """Build `new` from `changes` and from the members of `old` that have the same name.

    If that takes a record other than the step's own into a new shape, the shape's computations are run too.
    """
    surroundings = losses.surroundings
    crossing = None
    if surroundings and new is not losses.step_result:
        crossing = _crossing(type(old), new, surroundings.changes)
    if crossing:
        new = cast(type[R], crossing.shape)
        changes = crossing.under_new_names(changes)
    members = members_of(new)
    sources = sources_of(type(old), new, losses.to_generation)
    values = {name: getattr(old, source) for name, source in sources.items()}
    if crossing and surroundings:
        crossing.check_steps(old, values, changes, losses, surroundings)
        values |= crossing.computed(old, changes, losses.about(type(old)), surroundings)
    # The game never saw an undeclared key, so it must not become a member now. The scaffold keeps none.
    travelling = [pair for pair in old.undeclared if pair[0] not in members and losses.from_generation != 0]
    value = new(undeclared=tuple(travelling), **values | changes)
    account(old, value, losses)
    losses.carried[id(old)] = old
    return value


class _Crossing(Struct, frozen=True):
    """How `carry` takes an old record into a new shape, on which the walk runs no function."""

    shape: type[Record]
    """The class to build. Unlike the one that its author wrote, it has the changes of its bases."""
    sources: Mapping[str, str]
    """The old name of each member of `shape`."""
    written_sources: Mapping[str, str]
    """The same for the class that its author wrote."""
    computations: Mapping[str, Computation]
    steps: tuple[Step, ...]

    def under_new_names(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Rename the keywords of a `carry` as the model's bases rename their members."""
        names = {source: name for name, source in self.sources.items()}
        return {names.get(self.written_sources.get(key, ""), key): value for key, value in given.items()}

    def computed(
        self, old: Record, given: Mapping[str, Any], losses: Losses, surroundings: Surroundings
    ) -> dict[str, Any]:
        """Compute the members that `carry` was not given."""
        had = members_of(type(old))
        given_sources = {self.sources.get(name) for name in given}
        values = {}
        for name, computation in self.computations.items():
            if name in given:
                if computation.item_member:  # the given items may have their new values already, or not
                    raise self._skips(computation, name)
                continue
            expected = members_of(surroundings.changes.before[computation.result.__name__])
            needed = set(computation.arguments)
            found = {each for each in needed & had.keys() if had[each].wire == expected[each].wire}
            if found != needed:
                if needed & (had.keys() | given_sources):
                    raise self._skips(computation, name)
                continue  # a record of another model has nothing to compute it from, so the default stands
            value = computation.run(old, losses, surroundings)
            values[name] = to_f32(value) if members_of(self.shape)[name].wire is Scalar.FLOAT else value
            for replaced in computation.replaces:
                before = getattr(old, replaced, None)
                if type(before) is tuple and type(value) in (tuple, list) and len(value) < len(before):
                    account_for_items(f"/{replaced}", before, tuple(value), losses)
                losses.moved(f"/{replaced}")
        return values

    def check_steps(
        self,
        old: Record,
        carried: Mapping[str, Any],
        given: Mapping[str, Any],
        losses: Losses,
        surroundings: Surroundings,
    ) -> None:
        """Fail if a step of the model would have set a member that `carry` only passes on."""
        changes = surroundings.changes
        bases = {model.__name__: model for model in lineage(type(old))}
        names = {source: name for name, source in self.sources.items()}
        for each in self.steps:
            source = bases[each.result.__name__]
            seen = source(**{name: getattr(old, name) for name in members_of(source)})
            result = each.run(seen, losses.on_trial(), surroundings)
            for member, old_name in _old_names(each.result, changes.number).items():
                name = names.get(old_name)
                if name is None or name in given or name in self.computations:
                    continue
                value = getattr(result, member)
                kept = carried.get(name, members_of(each.result)[member].default)
                if value is not kept and value != kept:
                    raise self._skips(each, name)

    def _skips(self, function: MigrationFunction, member: str) -> FailedError:
        model = self.shape.__name__
        return FailedError(
            Reason.STEP_FAILED,
            f"a carry into the new {model} cannot take its {member} through {function.name}; carry into the "
            f"old {model}, which levelshift then migrates, and write a function of {model} for the rest",
        )


@cache
def _crossing(old: type[Record], new: type[Record], changes: "GenerationChanges") -> _Crossing | None:
    """What a `carry` between two classes must do besides copying, or None if that is all."""
    if _is_new_shape(old, changes) or not _is_new_shape(new, changes):
        return None
    derived = changes.after.get(new.__name__, new)
    shape = (
        derived if _is_new_shape(derived, changes) else new
    )  # a default may be migrated before that is made
    models = [model.__name__ for model in lineage(shape)]
    functions = [each for name in models for each in changes.functions if each.result.__name__ == name]
    # The bases go in first, so that an heir's computation takes the place of theirs.
    computations = {each.member: each for each in reversed(functions) if isinstance(each, Computation)}
    old_models = {model.__name__ for model in lineage(old)}
    steps = tuple(each for each in functions if isinstance(each, Step) and each.result.__name__ in old_models)
    if not functions and renames_in(shape, changes.number) == renames_in(new, changes.number):
        return None
    sources = _old_names(shape, changes.number)
    return _Crossing(shape, sources, _old_names(new, changes.number), computations, steps)


def _is_new_shape(model: type[Record], changes: "GenerationChanges") -> bool:
    """Whether a class is one that this generation declares or derives."""
    name = model.__name__
    return model is not changes.before.get(name) and model in (
        changes.declared.get(name),
        changes.after.get(name),
    )


def _old_names(model: type[Record], generation: int) -> dict[str, str]:
    """The name that each member had before a generation, or would have had."""
    renames = renames_in(model, generation)
    return {name: renames.get(name, name) for name in members_of(model)}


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
