"""The registry of every domain's snapshots and hops, and the rules that a generation must keep.

Each error says how to mend the generation's folder.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from levelshift.encoding.blob.format import NULL_TAG
from levelshift.encoding.records import (
    Member,
    MemberRole,
    Record,
    Snapshot,
    children_of,
    fields_in,
    generation_of,
    lineage,
    members_of,
    models_in,
    per_record,
)
from levelshift.encoding.wire import (
    Child,
    Children,
    Family,
    Integer,
    ListOf,
    Model,
    Scalar,
    Wire,
    fits,
    records_in,
)
from levelshift.engine.changes import GenerationChanges, Hop, ModelChange, both_set, holds_override
from levelshift.engine.derivation import Derivation, Generation
from levelshift.engine.fields import LENGTH_FIELD, field_table, fields_of, kinds_among
from levelshift.engine.nesting import domains_in
from levelshift.engine.releases import Release, is_game_version
from levelshift.engine.steps import Computation, MigrationFunction, Retirement, Step
from levelshift.errors import RegistryError, UsageError

_DOMAINS_WITH_A_CLAIM = ("LevelMeta", "ProfileManifest")
_NO_RENAME = (
    "a domain cannot be renamed, and neither can its file, because the game finds both by their names"
)
_NO_CROSSING = (
    "a value cannot move between files, such as a level and its metadata, "
    "because the game migrates each file alone"
)


class Registry:
    """Every generation, added oldest first. One that breaks a rule raises a `RegistryError`."""

    def __init__(
        self, generations: Iterable[Generation], digest: str, extra_digest: str | None = None
    ) -> None:
        self.digest = digest
        self.extra_digest = extra_digest
        self.mg = -1
        self.snapshots: dict[str, dict[int, type[Snapshot]]] = {}
        self.hops: dict[str, list[Hop]] = {}
        self.functions: list[MigrationFunction] = []
        self.releases: list[Release] = []
        self._declared: dict[str, type[Record]] = {}
        """Each model as it was last written down."""
        self._models: dict[str, type[Record]] = {}
        """Each model as it is now, with the changes of all that it holds."""
        self._joined: list[type[Record]] = []
        self.history: list[GenerationChanges] = []
        """Each folder's changes, oldest first."""
        for generation in generations:
            self._add(generation)

    def release(self, to: int | str | None) -> Release:
        """What `--to` names: a game version, a beta of one, or a generation's newest release."""
        if to is None:
            return self.releases[-1]
        text = str(to).strip()
        for release in reversed(self.releases):
            if text in (release.gv, str(release.mg)):
                return release
        if is_game_version(text):
            # A beta has the mg of its release, and so has a hotfix: 1.3.1 is 1.3.0 with fewer bugs.
            for release in reversed(self.releases):
                if release.covers(text):
                    return replace(release, gv=text)
        versions = ", ".join(release.gv for release in self.releases)
        raise UsageError(
            f"unknown target {text!r}; give --to a game version ({versions}) or a generation (1 to {self.mg})"
        )

    def extra_steps(self) -> list[str]:
        """The names of the functions that did not come with levelshift."""
        return [
            each.name for each in self.functions if not each.function.__module__.startswith("levelshift.")
        ]

    def _add(self, generation: Generation) -> None:
        """Check a generation, derive its models, and add a snapshot for each domain that moves."""
        _check_domain_names(generation, self._models)
        self._check_counter(generation)
        _check_declarations(generation, self._declared, self._models)
        self._joined += [model for model in generation.models if model.__declaration__.joins]
        derivation = Derivation(generation, self._models, self._joined, self.history)
        moving = [*generation.domains, *(snapshot.__name__ for snapshot in generation.snapshots)]
        models = {name: derivation.model(name) for name in (*self.snapshots, *derivation.changes.declared)}
        _check_computed_members(generation, models)
        _check_inherited_computations(generation, models)
        _check_steps_against_computations(derivation.changes)
        self._check_holders(generation, models, moving)
        for domain in dict.fromkeys(moving):
            snapshot = models[domain]
            assert issubclass(snapshot, Snapshot)
            self._add_snapshot(snapshot, derivation.changes)
        for domain in moving:
            self._check_children(self.snapshots[domain][generation.number])
        for model in models.values():
            self._models |= models_in(model)
        self._declared |= derivation.changes.declared
        for form in derivation.changes.retired:
            del self._models[form.__name__]
        _check_arounds(generation, derivation.changes)
        self.history.append(derivation.changes)
        self.functions += generation.functions
        for release in generation.releases:
            self._add_release(release, generation.number)
        if generation.number > max(self.mg, 0) and not generation.releases:
            raise RegistryError(
                f"v{generation.number} names no release; add RELEASES = "
                f"[Release(gv=..., sv=..., mg={generation.number})]"
            )
        self.mg = max(self.mg, generation.number)

    def _check_counter(self, generation: Generation) -> None:
        """Check that a generation has the number that the game's global counter would give it."""
        for domain in generation.domains:
            if domain not in self.snapshots:
                raise RegistryError(f"DOMAINS lists the unknown domain {domain!r}{self._suggestion(domain)}")
        changes = generation.functions or any(model.__name__ in self._declared for model in generation.models)
        if changes or generation.domains or self.mg < 0:
            expected = self.mg + 1
            rule = "a changed domain takes mg + 1"
        else:
            expected = self.mg
            rule = "a new domain starts at the current mg"
        for snapshot in generation.snapshots:
            if not snapshot.__generation__ == generation.number == expected:
                raise RegistryError(
                    f"{_named(snapshot)} in v{generation.number}/ does not follow the global counter: mg is "
                    f"{self.mg} and {rule}, so use generation={expected} in a folder v{expected}/"
                    + self._suggestion(snapshot.__name__)
                )
        if generation.number == expected:
            return
        if expected == self.mg:
            raise RegistryError(
                f"v{generation.number}/ changes no domain, so mg stays {self.mg}; "
                "list those that move in DOMAINS"
            )
        raise RegistryError(f"mg is {self.mg} and {rule}, so name v{generation.number}/ v{expected}/")

    def _suggestion(self, domain: str) -> str:
        from difflib import get_close_matches

        close = [] if domain in self.snapshots else get_close_matches(domain, self.snapshots, 1, 0.8)
        return "".join(f", or did you mean {name}?" for name in close)

    def _check_holders(
        self, generation: Generation, models: dict[str, type[Record]], moving: list[str]
    ) -> None:
        """Check that every domain that holds a changed model moves, and that some domain holds each."""
        declared = [model.__name__ for model in generation.models]
        unlisted = []
        for domain in self.snapshots:
            if domain not in moving and models[domain] is not self._models[domain]:
                retired = [each.result.__name__ for each in generation.functions if type(each) is Retirement]
                inside = {*models_in(models[domain]), *models_in(self._models[domain])}
                inside |= {wire.domain for _, wire in children_of(models[domain])}
                held = [name for name in (*declared, *retired) if name in inside]
                unlisted.append(f"{domain} holds {', '.join(held)}")
        if unlisted:
            raise RegistryError(
                f"v{generation.number}/ changes models in domains that it does not move; add them to its "
                f"DOMAINS: {'; '.join(unlisted)}"
            )
        held_anywhere = {name for domain in moving for name in models_in(models[domain])}
        for name in declared:
            if name not in held_anywhere:
                raise RegistryError(
                    f"no domain holds {name} of v{generation.number}/; a model's next shape keeps its name, "
                    "and a new form says which family it joins"
                )

    def _add_snapshot(self, snapshot: type[Snapshot], changes: GenerationChanges) -> None:
        chain = self.snapshots.setdefault(snapshot.__name__, {})
        hops = self.hops.setdefault(snapshot.__name__, [])
        before = chain[max(chain)] if chain else None
        _check_snapshot(snapshot, before)
        _check_roles(snapshot)
        _check_fields(snapshot, list(chain.values()), changes)
        if before:
            _check_types(before, changes, set())
            hops.append(Hop(before, snapshot, changes))
        chain[snapshot.__generation__] = snapshot

    def _check_children(self, snapshot: type[Snapshot]) -> None:
        for name, child in children_of(snapshot):
            if child.domain not in self.snapshots:
                raise RegistryError(f"{snapshot.__name__}.{name} holds the unknown domain {child.domain!r}")
            if child.domain in (*_DOMAINS_WITH_A_CLAIM, "Level"):
                raise RegistryError(f"{snapshot.__name__}.{name} holds {child.domain}, but {_NO_CROSSING}")
            held = self.snapshots[child.domain]
            if isinstance(child, Children) and not members_of(held[max(held)]):
                raise RegistryError(
                    f"{child.domain} has no member to be its id in {snapshot.__name__}.{name}"
                )
        if self._holds(snapshot, snapshot.__name__, set()):
            raise RegistryError(f"{_named(snapshot)} holds its own domain, which the census cannot follow")

    def _holds(self, snapshot: type[Snapshot], domain: str, visited: set[str]) -> bool:
        """Whether a snapshot can hold an envelope of this domain, at any depth."""
        children = {child.domain for _, child in children_of(snapshot)} - visited
        visited |= children
        inside = (shape for child in children for shape in self.snapshots.get(child, {}).values())
        return domain in children or any(self._holds(shape, domain, visited) for shape in inside)

    def _add_release(self, release: Release, folder: int) -> None:
        if release.mg != folder:
            raise RegistryError(f"{release} stands in v{folder}/; use mg={folder}")
        if any(other.gv == release.gv for other in self.releases):
            raise RegistryError(f"two releases of gv {release.gv}")
        self.releases = sorted([*self.releases, release])
        if [known.mg for known in self.releases] != sorted(known.mg for known in self.releases):
            raise RegistryError(f"{release} is out of order: a later game version cannot have a lower mg")


def _named(snapshot: type[Snapshot]) -> str:
    return f"{snapshot.__name__} at generation {snapshot.__generation__}"


def _check_declarations(
    generation: Generation, declared: Mapping[str, type[Record]], current: Mapping[str, type[Record]]
) -> None:
    """Check a folder's models and functions, before anything is derived from them.

    `declared` has each model as it was last written, and `current` has it as it is.
    """
    for name, count in Counter(model.__name__ for model in generation.models).items():
        if count > 1:
            raise RegistryError(f"v{generation.number}/ declares {name} twice")
    for model in generation.models:
        revises = model.__declaration__.revises
        newest = declared.get(model.__name__, revises)
        if revises and newest and newest is not revises:
            raise RegistryError(
                f"{model.__name__} in v{generation.number}/ starts from an older shape than the one in "
                f"{_folder(newest)}/, which would undo that generation's change; start from that one"
            )
    seen: dict[object, str] = {}
    for function in generation.functions:
        name = function.result.__name__
        if isinstance(function, Retirement):
            if name not in current or any(map(holds_override, models_in(current[name]).values())):
                raise RegistryError(
                    f"{function.name} retires {name}, which is no old form, or is a placement"
                )
        elif function.result not in generation.models or name not in declared:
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


def _check_domain_names(generation: Generation, current: Mapping[str, type[Record]]) -> None:
    """Refuse the ways of writing that a domain has another name now."""
    pairs = [(each.source, each.result) for each in generation.functions if isinstance(each, Step)]
    held = {wire.domain for model in generation.models for _, wire in children_of(model)}
    for snapshot in generation.snapshots:
        if snapshot.__name__ not in held and snapshot.__name__ not in current:
            pairs.append((snapshot.__declaration__.base, snapshot))
    for old, new in pairs:
        if issubclass(old, Snapshot) and old.__name__ in current and old.__name__ != new.__name__:
            why = _NO_CROSSING if new.__name__ in current else _NO_RENAME
            raise RegistryError(f"v{generation.number}/ makes {new.__name__} of {old.__name__}, but {why}")


def _check_arounds(generation: Generation, changes: GenerationChanges) -> None:
    """Check that some kind of file has both a function's model and each value that the function asks for."""
    before = changes.before
    domains = [name for name, model in before.items() if issubclass(model, Snapshot)]
    for function in generation.functions:
        for around in function.arounds:
            asks = f"{function.name} asks for {around.domain}.{around.member}"
            if around.domain not in domains or around.member not in members_of(before[around.domain]):
                raise RegistryError(f"{asks}, which is no old member of a domain")
            holders = [name for name in domains if around.domain in domains_in(name, before, (Child,))]
            inside = {domain for holder in holders for domain in domains_in(holder, before)}
            if not any(function.result.__name__ in models_in(before[domain]) for domain in inside):
                raise RegistryError(
                    f"{asks}, but no file that holds {function.result.__name__} has exactly one "
                    f"{around.domain} around it; {_NO_CROSSING}"
                )


def _check_computed_members(generation: Generation, models: Mapping[str, type[Record]]) -> None:
    """Check each computed member in its derived model, which alone has what the bases gain and lose."""
    for function in generation.functions:
        name = function.result.__name__
        if isinstance(function, Computation) and function.member not in members_of(models[name]):
            raise RegistryError(f"{function.name} computes {function.member!r}, which the new {name} lacks")


def _check_inherited_computations(generation: Generation, models: Mapping[str, type[Record]]) -> None:
    """Refuse an heir's `computes_each` that would cancel more of a base's computation than it redoes."""
    computations = [each for each in generation.functions if isinstance(each, Computation)]
    for own in (each for each in computations if each.item_member):
        heir = own.result.__name__
        bases = [base.__name__ for base in lineage(models[heir])[1:]]
        for other in computations:
            is_inherited = other.result.__name__ in bases and other.member == own.member
            if is_inherited and other.item_member != own.item_member:
                raise RegistryError(
                    f"{own.name} and {other.name} both compute {heir}.{own.member}, and only one can; "
                    f'in place of {own.name}, write a @computes({heir}, "{own.member}", '
                    f'replaces="{own.replaces[0]}") that does the work of both'
                )


def _check_steps_against_computations(changes: GenerationChanges) -> None:
    """Refuse a step whose source shows that it sets a computed member. The walk watches any other step."""
    for change in changes.by_model.values():
        for part in change.step_changes if change.steps and change.computed else ():
            if part.contested and part.step.footprint.writes is not None:
                raise RegistryError(both_set(part.step, next(iter(part.contested.values()))))


def _check_computation(computation: Computation, old: type[Record]) -> None:
    for name in (*computation.arguments, *computation.replaces):
        if name not in members_of(old):
            raise RegistryError(
                f"{computation.name} asks for {name!r}, which is no member of the old {old.__name__} "
                f"({', '.join(members_of(old))}); to ask for a member of a domain, use Around"
            )
    if computation.item_member:
        wire = members_of(old)[computation.replaces[0]].wire
        items = records_in(wire) if isinstance(wire, ListOf) and not wire.key else ()
        if not items or any(computation.item_member not in members_of(item) for item in items):
            raise RegistryError(
                f"{computation.name} computes {computation.item_member!r} of each item, but the old "
                f"{old.__name__}.{computation.replaces[0]} is no plain list of records with such a member"
            )


def _check_snapshot(snapshot: type[Snapshot], before: type[Snapshot] | None) -> None:
    """Check that both codecs and the census can follow all that a snapshot holds."""
    domain = snapshot.__name__
    partial = snapshot.__declaration__.partial
    if partial and before and not before.__declaration__.partial:
        raise RegistryError(f"{domain} can be a blob, so it cannot be partial; start from its old snapshot")
    for model in models_in(snapshot).values():
        _check_members(model, is_own=model in lineage(snapshot), partial=partial)


@per_record  # many snapshots hold the same model
def _check_members(model: type[Record], *, is_own: bool, partial: bool) -> None:
    base = model.__declaration__.base
    for member in model.__declaration__.own:
        if fault := _fault(member.wire, is_own=is_own, partial=partial):
            raise RegistryError(f"{model.__name__}.{member.name}: {fault}")
        if members_of(base).get(member.name, member).wire != member.wire:
            raise RegistryError(
                f"{model.__name__}.{member.name} has another type than {base.__name__}.{member.name}, "
                f"which it inherits; declare it again in {model.__name__} with that type, or rename one"
            )


def _fault(wire: Wire, *, is_own: bool, partial: bool) -> str | None:
    """Why a member cannot have this type, or None. `is_own` means that it is a snapshot's own member."""
    match wire:
        case Child() | Children() if not is_own:
            return "an envelope must be a snapshot's own member, or the census would miss it"
        case Scalar.OPAQUE | Model(or_opaque=True) if not partial:
            return "Opaque has no form in a blob; declare the member's type"
        case Model(record) if issubclass(record, Snapshot):
            return f'a domain is held in an envelope: Annotated[Slot, Child("{record.__name__}")]'
        case Family(forms):
            tags = [form.__tag__ for form in forms]
            if len(set(tags)) < len(tags) or not all(tag in range(NULL_TAG) for tag in tags):
                return f"each form needs a tag of its own from 0 to 254, and they have {tags}"
        case ListOf(_, key) if key and any(key not in members_of(model) for model in records_in(wire)):
            return f"its items have no member {key!r} to be their key"
        case ListOf(item):
            return _fault(item, is_own=False, partial=partial)
    return None


def _check_roles(snapshot: type[Snapshot]) -> None:
    """Require the roles without which an upgrade would be wrong. The others only feed the report."""
    if snapshot.__name__ in _DOMAINS_WITH_A_CLAIM:
        _require_role(snapshot, MemberRole.CLAIM, Integer, "an upgrade sets it")
    for model in filter(holds_override, models_in(snapshot).values()):
        why = "it says which member a prefab override addresses"
        (key,) = records_in(_require_role(model, MemberRole.OVERRIDE_KEY, Model, why))
        _require_role(key, MemberRole.OVERRIDE_OBJECT, None, why)
        _require_role(key, MemberRole.OVERRIDE_FIELD, Integer, why)
        _require_role(key, MemberRole.OVERRIDE_INDEX, Integer, why)


def _require_role(
    model: type[Record], role: MemberRole, kind: type[Integer | Model] | None, why: str
) -> Wire:
    """The type of a model's member in this role, which must be of this kind if one is given."""
    name = model.__roles__.get(role)
    if name is None:
        raise RegistryError(
            f"{model.__name__} has no member in the role {role.name}, which levelshift needs: {why}; keep "
            f"that member, rename it with Was, or mark the one that takes its place: Annotated[..., {role}]"
        )
    wire = members_of(model)[name].wire
    if kind and not isinstance(wire, kind):
        raise RegistryError(
            f"{model.__name__}.{name} has the role {role.name}, so it must be "
            f"{'an integer' if kind is Integer else 'one model'}; give it such a type, or mark another "
            f"member: Annotated[..., {role}]"
        )
    return wire


def _check_fields(
    snapshot: type[Snapshot], earlier: Sequence[type[Snapshot]], changes: GenerationChanges
) -> None:
    """Check that no override comes to address another member. `earlier` has the domain's snapshots."""
    taken = {LENGTH_FIELD: "a placement's length"}
    before = fields_in(earlier[-1]) if earlier else {}
    addressable = {number for kind in kinds_among(models_in(snapshot)) for number in fields_of(kind)}
    retired = {number for shape in earlier for number in fields_in(shape)} - before.keys()
    for model in models_in(snapshot).values():
        for member in model.__declaration__.own:
            if member.field is None:
                continue
            name = f"{model.__name__}.{member.name}"
            if member.field in taken:
                raise RegistryError(f"{name} and {taken[member.field]} both have Field({member.field})")
            taken[member.field] = name
    for number, (model, member) in fields_in(snapshot).items():
        name = f"{model.__name__}.{member.name}"
        if number not in addressable:
            raise RegistryError(f"{name} has a Field, but is no member of an object or of a record in one")
        if number in retired or (number in before and not _keeps_its_meaning(number, changes)):
            raise RegistryError(
                f"{name} has Field({number}), which old overrides use for another member; give it "
                "a new number, or say how it follows from that member: Was, a computation or a step"
            )


def _keeps_its_meaning(number: int, changes: GenerationChanges) -> bool:
    """Whether the member that has a field number follows from the one that had it."""
    for kind, change in field_table(changes).kinds.items():
        if change and number in fields_of(kind) and number in fields_of(change.new):
            old = fields_of(kind)[number].path[0]
            new = fields_of(change.new)[number].path[0]
            if old not in {change.source_of(new), *change.inputs[new], *change.stepped}:
                return False
    return True


def _check_types(old: type[Record], changes: GenerationChanges, seen: set[type]) -> None:
    """Check that no value passes into a member of another type, in this model or in those it holds."""
    change = changes.by_model.get(old)
    if change is None or old in seen or any(source is old for source, _ in change.steps):
        return  # a step answers for all that its model holds, and what it makes is read back
    seen.add(old)
    for name, member in members_of(change.new).items():
        source = members_of(old).get(change.source_of(name))
        if name in change.renamed and member.was and not _is_known(member.was, name, change, changes):
            raise RegistryError(
                f"{old.__name__}.{name} was {member.was!r}, which is no old member of that model, its bases "
                f"or its heirs; a step can move a value between a file's domains, but {_NO_CROSSING}"
            )
        if source and name not in change.computed and source.name not in change.stepped:
            _check_type(change, source, member, changes)
            for held in records_in(source.wire):
                _check_types(held, changes, seen)


def _is_known(was: str, name: str, change: ModelChange, changes: GenerationChanges) -> bool:
    """Whether a member's old key is that of a member of its model, or of an heir from which it moves up."""
    owner = [model.__name__ for model in lineage(change.new) if name in members_of(model)][-1]
    heirs = [m for m in changes.before.values() if owner in [base.__name__ for base in lineage(m)]]
    return any(was in members_of(model) for model in (change.old, *heirs))


def _check_type(change: ModelChange, old: Member, new: Member, changes: GenerationChanges) -> None:
    slots = [wire.domain for wire in (old.wire, new.wire) if isinstance(wire, Child | Children)]
    if len(set(slots)) == 2:
        raise RegistryError(f"{change.old.__name__}.{new.name} held {slots[0]}, not {slots[1]}; {_NO_RENAME}")
    if not fits(changes.wire_after(old.wire), new.wire):
        model = change.old.__name__
        raise RegistryError(
            f'{model}.{new.name} changes its type, so it needs a function: @computes({model}, "{new.name}")'
        )


def _folder(model: type[Record]) -> str:
    number = generation_of(model)
    return model.__module__ if number is None else f"v{number}"
