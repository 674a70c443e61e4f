"""The rules that a generation's models and functions must keep. Each error says how to mend the folder."""

from collections import Counter
from collections.abc import Mapping, Sequence

from levelshift.encoding.records import Member, Record, Snapshot, fields_in, lineage, members_of, models_in
from levelshift.encoding.wire import Child, Children, Family, ListOf, Model, Scalar, Wire, fits, records_in
from levelshift.engine.changes import Change, Changes
from levelshift.engine.derivation import Generation
from levelshift.engine.overrides import LENGTH_FIELD
from levelshift.engine.steps import Computation, Step
from levelshift.errors import RegistryError

_SET_AFTER_STEPS = {"LevelMeta": "min_generation", "ProfileManifest": "model_generation"}
_NULL_TAG = 0xFF


def check_declarations(
    generation: Generation, declared: Mapping[str, type[Record]], current: Mapping[str, type[Record]]
) -> None:
    """Before anything is derived. `declared` has each model as last written, and `current` as it is."""
    for name, count in Counter(model.__name__ for model in generation.models).items():
        if count > 1:
            raise RegistryError(f"v{generation.number}/ declares {name} twice")
    for model in generation.models:
        revises = model.__layout__.revises
        newest = declared.get(model.__name__, revises)
        if revises and newest and newest is not revises:
            raise RegistryError(
                f"{model.__name__} in v{generation.number}/ starts from an older shape than the one in "
                f"{_folder(newest)}/, which would undo that generation's change; start from that one"
            )
    seen: dict[object, str] = {}
    for function in generation.functions:
        name = function.result.__name__
        if function.result not in generation.models or name not in declared:
            raise RegistryError(
                f"{function.name} gives {name}, which is no model that v{generation.number}/ changes"
            )
        what = name
        if isinstance(function, Computation):
            what += f".{function.member}"
            _check_computation(function, current[name])
        elif isinstance(function, Step) and function.source is not declared[name]:
            raise RegistryError(
                f"step {function.name} starts from {function.source.__name__} of "
                f"{_folder(function.source)}/; a step goes from a model's previous shape, here "
                f"{name} of {_folder(declared[name])}/"
            )
        if what in seen:
            raise RegistryError(f"two steps to {what}: {seen[what]} and {function.name}")
        seen[what] = function.name


def _check_computation(computation: Computation, old: type[Record]) -> None:
    if computation.member not in members_of(computation.result):
        raise RegistryError(f"{computation.name} computes {computation.member!r}, which {old.__name__} lacks")
    for name in (*computation.arguments, *computation.replaces):
        if name not in members_of(old):
            raise RegistryError(
                f"{computation.name} asks for {name!r}, which is no member of the old {old.__name__} "
                f"({', '.join(members_of(old))})"
            )


def check_snapshot(snapshot: type[Snapshot], before: type[Snapshot] | None) -> None:
    """That both codecs and the census can follow all that it holds."""
    domain = snapshot.__name__
    needed = _SET_AFTER_STEPS.get(domain)
    if needed and needed not in members_of(snapshot):
        raise RegistryError(f"{domain} needs the member {needed}, which an upgrade sets")
    partial = snapshot.__layout__.partial
    if partial and before and not before.__layout__.partial:
        raise RegistryError(f"{domain} can be a blob, so it cannot be partial; start from its old snapshot")
    for model in models_in(snapshot).values():
        for member in model.__layout__.own:
            if fault := _fault(member.wire, is_own=model in lineage(snapshot), partial=partial):
                raise RegistryError(f"{model.__name__}.{member.name}: {fault}")
            base = model.__layout__.base
            if members_of(base).get(member.name, member).wire != member.wire:
                raise RegistryError(
                    f"{model.__name__}.{member.name} has another type than {base.__name__}.{member.name}, "
                    f"which it inherits; declare it again in {model.__name__} with that type, or rename one"
                )


def _fault(wire: Wire, *, is_own: bool, partial: bool) -> str | None:
    match wire:
        case Child() | Children() if not is_own:
            return "an envelope must be a snapshot's own member, or the census would miss it"
        case Scalar.OPAQUE | Model(or_opaque=True) if not partial:
            return "Opaque has no form in a blob; declare the member's type"
        case Model(record) if issubclass(record, Snapshot):
            return f'a domain is held in an envelope: Annotated[Slot, Child("{record.__name__}")]'
        case Family(forms):
            tags = [form.__tag__ for form in forms]
            if len(set(tags)) < len(tags) or not all(tag in range(_NULL_TAG) for tag in tags):
                return f"each form needs a tag of its own from 0 to 254, and they have {tags}"
        case ListOf(_, key) if key and any(key not in members_of(model) for model in records_in(wire)):
            return f"its items have no member {key!r} to be their key"
        case ListOf(item):
            return _fault(item, is_own=False, partial=partial)
    return None


def check_fields(snapshot: type[Snapshot], earlier: Sequence[type[Snapshot]], changes: Changes) -> None:
    """That no override comes to address another member than it did. `earlier` is the domain's chain."""
    taken = {LENGTH_FIELD: "a placement's length"}
    before = fields_in(earlier[-1]) if earlier else {}
    retired = {number for shape in earlier for number in fields_in(shape)} - before.keys()
    for model in models_in(snapshot).values():
        for member in model.__layout__.own:
            if member.field is None:
                continue
            name = f"{model.__name__}.{member.name}"
            if member.field in taken:
                raise RegistryError(f"{name} and {taken[member.field]} both have Field({member.field})")
            taken[member.field] = name
            if member.field in retired or not _keeps_its_meaning(before.get(member.field), member, changes):
                raise RegistryError(
                    f"{name} has Field({member.field}), which old overrides use for another member; give it "
                    "a new number, or say how it follows from that member: Was, a computation or a step"
                )


def _keeps_its_meaning(before: tuple[type[Record], Member] | None, new: Member, changes: Changes) -> bool:
    if before is None or before[0] not in changes.by_model:
        return True
    owner, old = before
    change = changes.by_model[owner]
    arguments = change.computed[new.name].arguments if new.name in change.computed else ()
    return old.name in (change.source_of(new.name), *arguments, *change.stepped)


def check_types(old: type[Record], changes: Changes, seen: set[type]) -> None:
    """That no value passes into a member of another type, in this model or in those it holds."""
    change = changes.by_model.get(old)
    if change is None or old in seen or any(source is old for source, _ in change.steps):
        return  # a step answers for all that its model holds, and what it makes is read back
    seen.add(old)
    for name, member in members_of(change.new).items():
        source = members_of(old).get(change.source_of(name))
        if name in change.renamed and source is None:
            raise RegistryError(f"{old.__name__}.{name} was {change.renamed[name]!r}, which is no old member")
        if source and name not in change.computed and source.name not in change.stepped:
            _check_type(change, source, member)
            for held in records_in(source.wire):
                check_types(held, changes, seen)


def _check_type(change: Change, old: Member, new: Member) -> None:
    if not fits(old.wire, new.wire):
        model = change.old.__name__
        raise RegistryError(
            f'{model}.{new.name} changes its type, so it needs a function: @computes({model}, "{new.name}")'
        )


def _folder(model: type[Record]) -> str:
    return next((part for part in model.__module__.split(".") if part[1:].isdigit()), model.__module__)
