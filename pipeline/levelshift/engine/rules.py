"""The rules that a generation's declarations must keep. Each error says how to mend the folder."""

from collections import Counter
from collections.abc import Mapping, Sequence

from levelshift.encoding.blob.format import NULL_TAG
from levelshift.encoding.members import After, Field, Member, MemberRole, Was
from levelshift.encoding.records import (
    Record,
    Snapshot,
    children_of,
    fields_in,
    lineage,
    members_of,
    models_in,
    override_member,
    per_record,
    renames_in,
)
from levelshift.encoding.statements import Statement
from levelshift.encoding.wire import Child, Children, Family, Integer, ListOf, Model, Scalar, Wire, records_in
from levelshift.engine.changes import GenerationChanges, ModelChange, domains_in
from levelshift.engine.derivation import Generation
from levelshift.engine.fields import LENGTH_FIELD, fields_of, kinds_among
from levelshift.engine.functions import Step
from levelshift.engine.ids.marks import ID_ROLES, holds_ids
from levelshift.engine.registry import Registry
from levelshift.engine.releases import Release
from levelshift.errors import RegistryError

NO_CROSSING = (
    "a value cannot move between files, such as a level and its metadata, "
    "because the game migrates each file alone"
)
_NO_RENAME = (
    "a domain cannot be renamed, and neither can its file, because the game finds both by their names"
)
_DOMAINS_WITH_A_CLAIM = ("LevelMeta", "ProfileManifest")


def check_folder(generation: Generation, registry: Registry) -> None:
    """Check what a folder declares, before anything is derived from it."""
    _check_domain_names(generation, registry.models)
    _check_counter(generation, registry)
    for name, count in Counter(model.__name__ for model in generation.models).items():
        if count > 1:
            raise RegistryError(
                f"v{generation.number}/ declares {name} twice; put all its changes in one class"
            )
    if generation.number > max(registry.mg, 0) and not generation.releases:
        raise RegistryError(
            f"v{generation.number} names no release; add RELEASES = "
            f"[Release(gv=..., sv=..., mg={generation.number})]"
        )
    releases = list(registry.releases)
    for release in generation.releases:
        if not isinstance(release, Release):
            raise RegistryError(
                f"RELEASES has {release!r}; write Release(gv=..., sv=..., mg={generation.number})"
            )
        if release.mg != generation.number:
            raise RegistryError(f"{release} stands in v{generation.number}/; use mg={generation.number}")
        if any(other.gv == release.gv for other in releases):
            raise RegistryError(f"two releases of gv {release.gv}")
        if any(release < other and release.mg > other.mg for other in releases):
            raise RegistryError(f"{release} is out of order: a later game version cannot have a lower mg")
        releases.append(release)


def check_shapes(generation: Generation, changes: GenerationChanges, registry: Registry) -> None:
    """Check the derived models, before they are added to the registry."""
    _check_holders(generation, changes, registry)
    for domain in generation.moving:
        snapshot = changes.after[domain]
        earlier = list(registry.snapshots.get(domain, {}).values())
        _check_snapshot(snapshot, earlier)
        _check_roles(snapshot)
        _check_fields(snapshot, earlier)
        _check_children(snapshot, changes.after)
        if earlier:
            _check_types(earlier[-1], changes, set())
    for model in generation.models:
        _check_markers(model.__declaration__.statement, changes.after[model.__name__])


def _check_counter(generation: Generation, registry: Registry) -> None:
    """Check that a generation has the number that the game's global counter would give it."""
    mg = registry.mg
    for domain in generation.domains:
        if domain not in registry.snapshots:
            raise RegistryError(f"DOMAINS lists the unknown domain {domain!r}{_suggestion(domain, registry)}")
    changes = generation.functions or any(model.__name__ in registry.models for model in generation.models)
    if changes or generation.domains or generation.override_rules or mg < 0:
        expected = mg + 1
        rule = "a changed domain takes mg + 1"
    else:
        expected = mg
        rule = "a new domain starts at the current mg"
    for snapshot in generation.snapshots:
        if not snapshot.__generation__ == generation.number == expected:
            raise RegistryError(
                f"{snapshot.__name__} at generation {snapshot.__generation__} in v{generation.number}/ does "
                f"not follow the global counter: mg is {mg} and {rule}, so use generation={expected} in a "
                f"folder v{expected}/{_suggestion(snapshot.__name__, registry)}"
            )
    if generation.number == expected:
        return
    if expected == mg:
        raise RegistryError(
            f"v{generation.number}/ changes no domain, so mg stays {mg}; list those that move in DOMAINS"
        )
    raise RegistryError(f"mg is {mg} and {rule}, so name v{generation.number}/ v{expected}/")


def _suggestion(domain: str, registry: Registry) -> str:
    from difflib import get_close_matches

    close = [] if domain in registry.snapshots else get_close_matches(domain, registry.snapshots, 1, 0.8)
    return "".join(f", or did you mean {name}?" for name in close)


def _check_domain_names(generation: Generation, current: Mapping[str, type[Record]]) -> None:
    """Refuse the ways of writing that a domain has another name now."""
    pairs = [(each.source, each.model) for each in generation.functions if isinstance(each, Step)]
    held = {wire.domain for model in generation.models for _, wire in children_of(model)}
    for snapshot in generation.snapshots:
        if snapshot.__name__ not in held and snapshot.__name__ not in current:
            pairs.append((snapshot.__declaration__.base, snapshot))
    for old, new in pairs:
        if issubclass(old, Snapshot) and old.__name__ in current and old.__name__ != new.__name__:
            why = NO_CROSSING if new.__name__ in current else _NO_RENAME
            raise RegistryError(f"v{generation.number}/ makes {new.__name__} of {old.__name__}, but {why}")


def _check_holders(generation: Generation, changes: GenerationChanges, registry: Registry) -> None:
    """Check that every domain that holds a changed model moves, and that some domain holds each."""
    changed = [*changes.declared, *(form.__name__ for form in changes.retired)]
    unlisted = []
    for domain in registry.snapshots:
        old, new = changes.before[domain], changes.after[domain]
        if domain not in generation.moving and new is not old:
            inside = {*models_in(new), *models_in(old), *(wire.domain for _, wire in children_of(new))}
            held = [name for name in changed if name in inside]
            unlisted.append(f"{domain} holds {', '.join(held) or 'prefab overrides'}")
    if unlisted:
        raise RegistryError(
            f"v{generation.number}/ changes models in domains that it does not move; add them to its "
            f"DOMAINS: {'; '.join(unlisted)}"
        )
    held_anywhere = {name for domain in generation.moving for name in models_in(changes.after[domain])}
    for name in changes.declared.keys() - held_anywhere:
        raise RegistryError(
            f"no domain holds {name} of v{generation.number}/; a model's next shape keeps its name, "
            "and a new form says which family it joins"
        )


def _check_children(snapshot: type[Record], models: Mapping[str, type[Record]]) -> None:
    for name, child in children_of(snapshot):
        member = f"{snapshot.__name__}.{name}"
        held = models.get(child.domain, Record)
        if not issubclass(held, Snapshot):
            raise RegistryError(f"{member} holds the unknown domain {child.domain!r}")
        if child.domain in (*_DOMAINS_WITH_A_CLAIM, "Level"):
            raise RegistryError(f"{member} holds {child.domain}, but {NO_CROSSING}")
        if isinstance(child, Children) and not members_of(held):
            raise RegistryError(f"{child.domain} has no member to be its id in {member}")
        if snapshot.__name__ in domains_in(child.domain, models):
            raise RegistryError(f"{member} holds its own domain, which the census cannot follow")


def _check_snapshot(snapshot: type[Record], earlier: Sequence[type[Snapshot]]) -> None:
    """Check that both codecs and the census can follow all that a snapshot holds."""
    partial = snapshot.__declaration__.partial
    if partial and earlier and not earlier[-1].__declaration__.partial:
        raise RegistryError(
            f"{snapshot.__name__} can be a blob, so it cannot be partial; start from its old snapshot"
        )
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
        case Model(record) if override_member(record):
            return "an override is an item of a list"
        case ListOf(Model(record)) if override_member(record):
            return None
        case Family(forms):
            tags = [form.__tag__ for form in forms]
            if len(set(tags)) < len(tags) or not all(tag in range(NULL_TAG) for tag in tags):
                return f"each form needs a tag of its own from 0 to 254, and they have {tags}"
        case ListOf(_, key) if key and any(key not in members_of(model) for model in records_in(wire)):
            return f"its items have no member {key!r} to be their key"
        case ListOf(item):
            return _fault(item, is_own=False, partial=partial)
    return None


def _check_roles(snapshot: type[Record]) -> None:
    """Require the roles without which an upgrade would be wrong. The others only feed the report."""
    if snapshot.__name__ in _DOMAINS_WITH_A_CLAIM:
        _require_role(snapshot, MemberRole.CLAIM, Integer, "an upgrade sets it")
    for model in filter(override_member, models_in(snapshot).values()):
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


def _check_markers(statement: Statement, model: type[Record]) -> None:
    """Refuse a marker that would have no effect on its member."""
    base = model.__declaration__.base
    for name, stated in statement.members.items():
        member = f"{model.__name__}.{name}"
        role = stated.markers.get(MemberRole)
        if role in ID_ROLES and name in members_of(model) and not holds_ids(members_of(model)[name]):
            raise RegistryError(f"{member} is no integer or guid, so it cannot have {role}")
        renamed = stated.markers.get(Was, Was(None)).member
        is_placed = name in members_of(base) and stated.markers.keys() & {After, Field}
        if is_placed or (renamed in members_of(base) and name not in members_of(base)):
            raise RegistryError(
                f"{member} is inherited from {base.__name__}, and an heir can only give it another default; "
                f"change it in {base.__name__}, or drop it there and declare it in each heir"
            )


def _check_fields(snapshot: type[Record], earlier: Sequence[type[Snapshot]]) -> None:
    """Check that each field number addresses one member, and never one that old overrides do not mean."""
    taken: dict[int, tuple[str, Member | None]] = {LENGTH_FIELD: ("a placement's length", None)}
    addressable = {number for kind in kinds_among(models_in(snapshot)) for number in fields_of(kind)}
    retired = {number for shape in earlier for number in fields_in(shape).keys() - fields_in(earlier[-1])}
    for model in models_in(snapshot).values():
        for member in model.__declaration__.own:
            if member.field is None:
                continue
            name = f"{model.__name__}.{member.name}"
            other_name, other = taken.setdefault(member.field, (name, member))
            if other != member:  # one member may have moved down to several heirs
                raise RegistryError(
                    f"{name} and {other_name} both have Field({member.field}); give one a new number"
                )
            if member.field not in addressable:
                raise RegistryError(
                    f"{name} has a Field, but is no member of an object or of a record in one"
                )
            if member.field in retired:
                raise RegistryError(
                    f"{name} has Field({member.field}), which an earlier member had; use a new number"
                )


def _check_types(old: type[Record], changes: GenerationChanges, seen: set[type]) -> None:
    """Check that no value passes into a member of another type, in this model or in those it holds."""
    change = changes.by_model.get(old)
    if change is None or old in seen or change.step:
        return  # a step answers for all that its model holds, and what it makes is read back
    seen.add(old)
    model = old.__name__
    written = changes.declared.get(model)
    if written and not written.__declaration__.is_revision and change.gone:
        raise RegistryError(
            f"{model} does not start from its old shape, and so would lose {', '.join(change.gone)}; write "
            f"class {model}({changes.old_name_of(old)}), and name in without= whatever it is to lose"
        )
    for name, was in renames_in(change.new, changes.number).items():
        if members_of(change.new)[name].was and not _is_known(was, name, change, changes):
            raise RegistryError(
                f"{model}.{name} was {was!r}, which is no old member of that model, its bases "
                f"or its heirs; a step can move a value between a file's domains, but {NO_CROSSING}"
            )
    for name, source in change.sources.items():
        if name not in change.computed or change.computed[name].item_member:
            _check_type(change, members_of(old)[source], members_of(change.new)[name], changes)
    still_held = models_in(change.new)
    for member in members_of(old).values():
        for held in records_in(member.wire):
            if held.__name__ in still_held:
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
    if not changes.fits(old.wire, new.wire):
        model = change.old.__name__
        raise RegistryError(
            f'{model}.{new.name} changes its type, so it needs a function: @computes({model}, "{new.name}")'
        )
