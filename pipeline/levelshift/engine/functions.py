"""The decorators and statements of a generation's folder. Each registers what it marks, as it runs.

A decorator returns its function unchanged, so one function can have several, and others can call it.
"""

import inspect
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias, TypeVar, get_args

from msgspec import Struct
from msgspec.structs import replace

from levelshift.encoding.records import Record
from levelshift.encoding.registration import register
from levelshift.encoding.statements import key_of_name
from levelshift.errors import RegistryError

F = TypeVar("F", bound=Callable[..., Any])

LOSSES = "losses"
"""The name of the parameter that gets the collector of losses."""


class Around(Struct, frozen=True):
    """Marks a function's parameter that takes an old member of a domain in the same document."""

    domain: str
    member: str
    fallback: tuple[Any, ...] = ()
    """The parameter's default, if it has one. It stands in where the file has no place for that domain."""


Parameter: TypeAlias = str | Around
"""What a parameter asks for: an old member by its name, `LOSSES`, or a value from around the record."""


class Function(Struct, frozen=True, eq=False):
    """One of a generation's functions."""

    function: Callable[..., Any]
    parameters: tuple[Parameter, ...]
    """Without the first, if that gets what the function is about, such as a step's old value."""

    @property
    def name(self) -> str:
        """The name that its author gave it."""
        return self.function.__name__

    @property
    def members(self) -> tuple[str, ...]:
        """The old members that its parameters ask for."""
        return tuple(each for each in self.parameters if isinstance(each, str) and each != LOSSES)

    @property
    def arounds(self) -> list[Around]:
        """The values that it asks for from around the record."""
        return [each for each in self.parameters if isinstance(each, Around)]


class Step(Function, frozen=True, eq=False):
    """Makes a model's new value from the whole of its old one."""

    model: type[Record]
    source: type[Record]


class Retirement(Function, frozen=True, eq=False):
    """Makes another form of a value whose form, `model`, leaves its family."""

    model: type[Record]
    successors: tuple[type[Record], ...]
    may_give_null: bool


class Computation(Function, frozen=True, eq=False):
    """Makes one member's new value from some of the old members."""

    model: type[Record]
    member: str
    replaces: tuple[str, ...] = ()
    item_member: str | None = None
    """If `member` is a list: the one member of its items that the function gives, for each item in turn."""


ModelFunction: TypeAlias = Step | Retirement | Computation


class OverrideRule(Struct, frozen=True, eq=False):
    """What a generation says of the overrides that have some field numbers. By default, they stay."""

    fields: tuple[int, ...]
    function: Function | None = None
    are_dropped: bool = False


class BuiltInIds(Function, frozen=True, eq=False):
    """Tells the ids of one kind that name something of the game's own, and nothing in a level."""

    noun: str


def step(function: F) -> F:
    """Mark `def name(old: OldModel, losses: Losses) -> NewModel`."""
    source, result = _ends(function)
    if not is_model(source) or not is_model(result):
        raise RegistryError(f"step {function.__name__}: annotate its first argument and result with models")
    register(Step(function, _after_the_old_value(function), result, source))
    return function


def retires(function: F) -> F:
    """Mark `def name(old: OldForm, losses: Losses) -> OtherForm`, which takes a form out of its family."""
    source, result = _ends(function)
    results = get_args(result) or (result,)
    successors = tuple(form for form in results if form not in (None, type(None)))
    if not all(is_model(form) and form.__tag__ is not None for form in (source, *successors)):
        raise RegistryError(f"{function.__name__}: annotate its first argument and result with forms")
    register(Retirement(function, _after_the_old_value(function), source, successors, successors != results))
    return function


def computes(model: type[Record], member: str, *, replaces: str | Iterable[str] = ()) -> Callable[[F], F]:
    """Mark the function that gives a member its value. Its parameters are named as the old members it needs.

    `replaces` names the old members that live on in the result, and so are no loss.
    """
    _check_names(model, member)
    replaced = tuple(map(key_of_name, [replaces] if isinstance(replaces, str) else replaces))

    def mark(function: F) -> F:
        register(Computation(function, _parameters(function), model, key_of_name(member), replaced))
        return function

    return mark


def computes_each(model: type[Record], member: str, item_member: str) -> Callable[[F], F]:
    """Mark the function that gives one member of every item in a list another value, which is no loss.

    Its first parameter gets the item's old value. The others are those of a computation on `model`.
    """
    _check_names(model, member, item_member)

    def mark(function: F) -> F:
        parameters = _after_the_first(function, item_member)
        register(Computation(function, parameters, model, key_of_name(member), (), key_of_name(item_member)))
        return function

    return mark


def migrates_overrides(*fields: int) -> Callable[[F], F]:
    """Mark the function that gets one placement's overrides of these fields, and returns their successors.

    Its first parameter is `overrides`. The others are those of a computation on the placement.
    """
    _check_numbers("@migrates_overrides", fields)

    def mark(function: F) -> F:
        register(OverrideRule(fields, Function(function, _after_the_first(function, "overrides"))))
        return function

    return mark


def overrides_stay(*fields: int) -> None:
    """Say that the overrides of these fields keep their values.

    With no fields, say that no override must change for a function that is given whole objects.
    """
    if fields:
        _check_numbers("overrides_stay", fields)
    register(OverrideRule(fields))


def overrides_dropped(*fields: int) -> None:
    """Say that the overrides of these fields are removed. Each is a loss."""
    _check_numbers("overrides_dropped", fields)
    register(OverrideRule(fields, are_dropped=True))


def built_in_ids(noun: str) -> Callable[[F], F]:
    """Mark `def name(id) -> bool`, which tells from this generation on which ids are the game's own."""

    def mark(function: F) -> F:
        if _after_the_first(function, "id"):
            raise RegistryError(f"{function.__name__} gets one id and nothing else; write it as (id)")
        register(BuiltInIds(function, (), noun))
        return function

    return mark


def _check_names(model: object, *members: object) -> None:
    if not is_model(model) or not all(isinstance(member, str) for member in members):
        raise RegistryError('a computation names a class and then one member: @computes(Marker, "f")')


def _check_numbers(name: str, fields: tuple[int, ...]) -> None:
    if not fields or any(type(field) is not int for field in fields):
        raise RegistryError(f"give it one or more field numbers, as in {name}(259, 262)")


def is_model(annotation: object) -> bool:
    """Whether it is a model's class."""
    return isinstance(annotation, type) and issubclass(annotation, Record)


def _ends(function: Callable[..., Any]) -> tuple[Any, Any]:
    """The annotations of a function's first parameter and of its result."""
    if not inspect.isfunction(function):
        raise RegistryError(
            "write @step and @retires without brackets; the function's annotations name the models"
        )
    signature = inspect.signature(function, eval_str=True)
    first = next((parameter.annotation for parameter in signature.parameters.values()), None)
    return first, signature.return_annotation


def _after_the_old_value(function: Callable[..., Any]) -> tuple[Parameter, ...]:
    rest = _parameters(function)[1:]
    for parameter in rest:
        if isinstance(parameter, str) and parameter != LOSSES:
            raise RegistryError(
                f"{function.__name__} has the parameter {parameter}, but after the old value it can only get "
                f"`losses` and values that are marked with Around; read a member as old.{parameter}"
            )
    return rest


def _after_the_first(function: Callable[..., Any], first: str) -> tuple[Parameter, ...]:
    parameters = _parameters(function)
    if parameters[:1] != (key_of_name(first),):
        raise RegistryError(f"name the first parameter of {function.__name__} `{first}`, since it gets that")
    return parameters[1:]


def _parameters(function: Callable[..., Any]) -> tuple[Parameter, ...]:
    if not inspect.isfunction(function):
        raise RegistryError(f"{function!r} is no plain function; call it from one")
    return tuple(_asked_for(function, each) for each in inspect.signature(function).parameters.values())


def _asked_for(function: Callable[..., Any], parameter: inspect.Parameter) -> Parameter:
    annotation = parameter.annotation
    # Any other annotation is only for the reader, and need not even be defined.
    if isinstance(annotation, str) and Around.__name__ in annotation:
        annotation = eval(annotation, function.__globals__)
    arounds = [each for each in getattr(annotation, "__metadata__", [annotation]) if isinstance(each, Around)]
    has_default = parameter.default is not parameter.empty
    if parameter.kind not in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
        raise RegistryError(
            f"{function.__name__} has `*` among its parameters; name each, and leave that out"
        )
    if arounds:
        return replace(arounds[0], fallback=(parameter.default,) if has_default else ())
    if has_default:
        raise RegistryError(
            f"the default of {parameter.name} in {function.__name__} would never be used; leave it out, or "
            f'mark the parameter: {parameter.name}: Annotated[int, Around("LevelSettings", "fps")] = 60'
        )
    return key_of_name(parameter.name)
