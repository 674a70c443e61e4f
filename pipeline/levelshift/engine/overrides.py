"""Migrating a placement's overrides, so that each placed copy becomes what the generation makes of it.

An override whose member no function touches is migrated alone. The others are applied to their object of the
template. That copy is migrated, and its differences from the migrated template are the new overrides.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from msgspec import Raw, Struct
from msgspec.structs import replace

from levelshift.encoding.json import text as json_text
from levelshift.encoding.json.reader import JsonReader
from levelshift.encoding.records import MemberRole, Record, in_role, lineage, members_of, sources_of
from levelshift.encoding.values import Opaque
from levelshift.encoding.wire import ListOf, records_in
from levelshift.engine.changes import GenerationChanges, ModelChange, gains_a_key
from levelshift.engine.conforming import conformed
from levelshift.engine.fields import (
    LENGTH_FIELD,
    ROOT_ID,
    AddressedMember,
    FieldChange,
    dependents,
    field_table,
    fields_of,
)
from levelshift.engine.losses import Losses, LossList
from levelshift.engine.nesting import Around, DomainNode, Surroundings
from levelshift.engine.read_back import read_back_value
from levelshift.engine.templates import (
    StoredOverride,
    Template,
    TemplateObject,
    Templates,
    UnknownTemplateError,
    objects_in,
    overrides_by_target,
    stored_overrides,
    taken_from,
    unwrapped,
    value_member,
)
from levelshift.engine.walk import NewOverride, OverridePlanner, Walk
from levelshift.problems import FailedError, PackageError, Reason
from levelshift.results import Loss


class _MigratedObject(Struct, frozen=True):
    """Some members of an object after the generation, and what was lost on the way."""

    kind: type[Record]
    members: Mapping[str, Any]
    losses: Sequence[Loss]


class _ObjectResult(Struct):
    """What becomes of the overrides that address one object."""

    fields: Mapping[int, AddressedMember]
    """Those that the game applies to the object afterwards."""
    applied: list[StoredOverride] = []
    """The old overrides that took effect. The new ones stand in for them."""
    new: list[NewOverride] = []
    lost: list[StoredOverride] = []
    """The old overrides whose effect no new one can have, in whole or in part."""
    losses: list[Loss] = []
    """What the copy lost and its template did not. The locations are from the placement."""


class _UnknownTemplateSurroundings(Surroundings):
    """What is around an object whose template is not in the document: all but the prefab itself."""

    def value(self, around: Around) -> Any:
        if around.domain in self.changes.template_arounds:
            raise LookupError(
                f"an override needs the {around.member} of its template's {around.domain}, and this file "
                "does not have the template at the same generation"
            )
        return super().value(around)


class DocumentOverrides(OverridePlanner):
    """Plans the overrides of every placement in one document, for one generation."""

    def __init__(self, root: DomainNode, changes: GenerationChanges) -> None:
        self._changes = changes
        self._templates = Templates(root, changes)

    def plan(
        self, walk: Walk, holder: Any, name: str, items: Sequence[Any], losses: Losses
    ) -> list[tuple[Any, NewOverride | None]]:
        return _OverrideListPlanner(self._changes, self._templates, walk, holder, name, losses).plan(items)

    @cached_property
    def has_bare_roots(self) -> bool:
        """Whether no template's root has an item that a placement would need an override for."""
        lists = {name for names in field_table(self._changes).root_lists_at_risk.values() for name in names}
        templates = self._templates.domains_with(MemberRole.TEMPLATE_ROOT) if lists else ()
        roots = (root for each in templates for root in objects_in(each, MemberRole.TEMPLATE_ROOT))
        return all(root.is_empty_in(lists) for root in roots)

    def check_rebuilt(self, surroundings: Surroundings, role: MemberRole, value: Any) -> None:
        """Fail if a function of a prefab, or of a domain around it, has changed an overridden object.

        Such a function cannot be run on a copy, so the override would hide the change or be left out of it.
        """
        template = Template(surroundings)
        for new in map(unwrapped, value) if type(value) in (tuple, list) else [value]:
            is_root = role is MemberRole.TEMPLATE_ROOT
            old = template.root if is_root else template.objects.get(in_role(new, MemberRole.OBJECT_ID))
            if old and new and self._is_changed(old, new) and (old.node, old.location) in self._overridden:
                raise FailedError(
                    Reason.STEP_FAILED,
                    f"a function of a domain changes the object at {old.location}, which a placement "
                    f"overrides; only a function of {old.kind.__name__} itself can migrate its overrides",
                )

    def _is_changed(self, old: TemplateObject, new: Record) -> bool:
        """Whether an object has another value in a member that an override can address."""
        if type(new).__name__ != old.kind.__name__:
            return True
        sources = {} if type(new) is old.kind else sources_of(old.kind, type(new), self._changes.number)
        for field in fields_of(type(new)).values():
            name = field.path[0]
            source = sources.get(name, name)
            has_source = source in members_of(old.kind)
            before = old.member(source) if has_source else members_of(type(new))[name].default
            if getattr(new, name) != before:
                return True
        return False

    @cached_property
    def _overridden(self) -> set[tuple[DomainNode, str]]:
        """Where the objects are that any override in the document addresses."""
        found = []
        for surroundings in self._templates.domains_with(MemberRole.OBJECTS):
            for placement in objects_in(surroundings, MemberRole.OBJECTS):
                for target in overrides_by_target(placement):
                    try:
                        root = self._templates.root_of(placement)
                        found.append(root if target == ROOT_ID else self._templates.target(placement, target))
                    except UnknownTemplateError:
                        continue
        return {(each.node, each.location) for each in found if each}


class _OverrideListPlanner:
    """Plans one list of overrides."""

    def __init__(
        self,
        changes: GenerationChanges,
        templates: Templates,
        walk: Walk,
        holder: Any,
        name: str,
        losses: Losses,
    ) -> None:
        self._changes = changes
        self._table = field_table(changes)
        self._templates = templates
        self._walk = walk.for_overrides(walk.surroundings)
        self._placement = TemplateObject(holder, walk.surroundings, losses.prefix)
        self._name = name
        self._losses = losses
        self._edits: dict[StoredOverride, NewOverride] = {}
        self._removed: set[StoredOverride] = set()
        self._added: list[tuple[Any, NewOverride]] = []
        """Each with the id of its object."""

    def plan(self, items: Sequence[Any]) -> list[tuple[Any, NewOverride | None]]:
        """The old items that stay and those that are added, each with its new address and value."""
        overrides = stored_overrides(items, self._name)
        by_target: dict[Any, list[StoredOverride]] = {}
        if self._is_at_risk_from_root():
            by_target[ROOT_ID] = []
        for override in overrides:
            change = self._table.by_number.get(override.number)
            if change is None:
                self._keep_ignored(override, self._table.after)
            elif change.new and not change.is_lost_by_some:
                self._migrate_alone(override, change)
            else:
                by_target.setdefault(override.target, []).append(override)
        for target, group in by_target.items():
            self._migrate_together(target, group)
        self._clear_addresses(overrides)
        edits = {id(override.item): edit for override, edit in self._edits.items()}
        removed = {id(override.item) for override in self._removed}
        planned = [(item, edits.get(id(item))) for item in items if id(item) not in removed]
        return planned + [(self._new_item(target, new), new) for target, new in self._added]

    def _is_at_risk_from_root(self) -> bool:
        """Whether the placement may need an override of its root although it has none."""
        placement = self._placement
        if lists := self._table.root_lists_at_risk.get(placement.kind):
            return not (self._templates.root_of(placement) or placement).is_empty_in(lists)
        return placement.kind in self._table.root_members_at_risk

    def _migrate_alone(self, override: StoredOverride, change: FieldChange) -> None:
        """Migrate an override of a member that only passes into the new object."""
        assert change.new is not None
        if change.new.number == override.number and change.new.wire == change.old.wire:
            return
        text = override.text_for(change.old)
        if text is None or (override.is_shadowed and change.new.number != override.number):
            self._keep_ignored(override, self._table.after)
            return
        old_wire = change.old.wire_at(override.index)
        new_wire = change.new.wire_at(override.index)
        assert old_wire and new_wire and override.value
        value = override.value
        if self._changes.reaches(old_wire):
            self._note_lone_surrogates(override)
            walk = self._walk
            if self._changes.template_arounds:  # only then is it worth finding the template
                walk = walk.for_overrides(self._surroundings_of(override.target))
            migrated = walk.value(old_wire, text, self._losses.prefix + override.location)
            if migrated is None:
                raise self._inexpressible(change.new)
            value = Opaque(read_back_value(new_wire, migrated))
        if gains_a_key(old_wire, new_wire):
            # The game would ignore it from now on if its list has a null.
            migrated_items = JsonReader().value(
                self._changes.wire_after(old_wire), Raw(json_text.strict_text(value.json)), "", whole=True
            )
            conformed(new_wire, migrated_items, "override")
        self._edits[override] = NewOverride(change.new.number, override.index, value)

    def _surroundings_of(self, target: Any) -> Surroundings:
        """What is around an object of the template. It may be in a prefab that the template places."""
        try:
            found = None if target == ROOT_ID else self._templates.target(self._placement, target)
            return (found or self._templates.of(self._placement)).surroundings
        except UnknownTemplateError:
            return self._unknown_surroundings

    @cached_property
    def _unknown_surroundings(self) -> Surroundings:
        return _UnknownTemplateSurroundings(self._changes, self._walk.surroundings.enclosing)

    def _keep_ignored(self, override: StoredOverride, fields: Mapping[int, AddressedMember]) -> None:
        """Carry an override that the game ignored, unless it would no longer ignore it."""
        if override.text_for(fields.get(override.number)) is not None:
            self._removed.add(override)
            self._lose(override)

    def _migrate_together(self, target: Any, group: list[StoredOverride]) -> None:
        """Migrate the overrides of one object that need to know more of it."""
        try:
            result = self._with_template(target, group)
        except UnknownTemplateError:
            group = self._without_the_plain(group)
            result = self._without_template(group)
        if result is None:
            # The template has no such object, so the game applies none. They are not worth failing for.
            group = self._without_the_plain(group)
            try:
                result = self._without_template(group)
            except FailedError:
                return
        applied = set(result.applied)
        for override in group:
            if override not in applied:
                self._keep_ignored(override, result.fields)
        for override in result.lost:
            self._lose(override)
        for override in result.applied:
            self._note_lone_surrogates(override)
        self._record_losses(result)
        self._replace(target, result)

    def _replace(self, target: Any, result: _ObjectResult) -> None:
        """Put the new overrides in the places of the old ones, so that they keep their order."""
        unused = {(each.number, max(each.index, -1)): each for each in result.applied}
        unplaced = []
        for new in result.new:
            if old := unused.pop((new.number, new.index), None):
                self._edits[old] = new
            else:
                unplaced.append(new)
        self._edits |= zip(unused.values(), unplaced, strict=False)
        self._added += [(target, new) for new in unplaced[len(unused) :]]
        self._removed |= {old for old in result.applied if old not in self._edits}

    def _without_the_plain(self, group: list[StoredOverride]) -> list[StoredOverride]:
        """Migrate those that each kind of object takes as they are or ignores, and return the rest."""
        rest = []
        for override in group:
            change = self._table.by_number[override.number]
            if change.new:
                self._migrate_alone(override, change)
            else:
                rest.append(override)
        return rest

    def _with_template(self, target: Any, group: list[StoredOverride]) -> _ObjectResult | None:
        if self._placement.kind not in self._table.kinds:  # a function made it, or it is no object
            raise UnknownTemplateError
        if target == ROOT_ID:
            return self._of_root(group)
        template = self._templates.target(self._placement, target)
        if template is None:
            return None
        copy, applied = template.with_overrides(group, fields_of(template.kind))
        names = self._affected(template.kind, applied)
        before = self._migrated_template(template, names)
        return self._difference(copy, applied, names, before, fields_of(before.kind))

    def _of_root(self, group: list[StoredOverride]) -> _ObjectResult:
        """Migrate the overrides of the placement itself, which the game first makes a copy of the root."""
        placement = self._placement
        old_fields = self._templates.root_fields(placement.kind)
        copy, applied = self._templates.with_root(placement).with_overrides(group, old_fields)
        copy.surroundings = self._surroundings_of(ROOT_ID)
        names = self._affected(placement.kind, applied)
        names |= self._table.root_members_at_risk.get(placement.kind, frozenset())
        root = self._templates.root_of(placement) or self._presumed_root(old_fields)
        new_root = self._migrated_template(root, names)
        stored = self._migrated_template(placement, names)
        new_fields = fields_of(stored.kind).items()
        fields = {number: field for number, field in new_fields if number in self._table.root_fields_after}
        members = dict(stored.members)
        for field in fields.values():
            name = field.path[0]
            if name in members and name in new_root.members:
                members[name] = field.set_in(members[name], field.value_in(new_root.members[name]))
        return self._difference(copy, applied, names, replace(stored, members=members), fields)

    def _presumed_root(self, fields: Mapping[int, AddressedMember]) -> TemplateObject:
        """The root of a template that is elsewhere. A placement is saved with its root's values in it."""
        group = lineage(self._placement.kind)[-1]
        return taken_from(self._placement, TemplateObject(group(), self._unknown_surroundings), fields)

    def _without_template(self, group: list[StoredOverride]) -> _ObjectResult:
        """Migrate overrides by their own values alone. Every kind of object must agree on the result."""
        results = [self._for_any(kind, group) for kind in self._table.kinds]
        whole = _ObjectResult(self._table.after)
        whole.new = list(dict.fromkeys(new for result in results for new in result.new))
        whole.losses = list(dict.fromkeys(loss for result in results for loss in result.losses))
        for result in results:
            if {new for new in whole.new if new.number in result.fields} != set(result.new):
                raise self._needs_template(group[0], "to know which kind of object it addresses")
        applied = {override for result in results for override in result.applied}
        kept = {override for result in results for override in set(result.applied) - set(result.lost)}
        whole.applied = [override for override in group if override in applied]
        whole.lost = [override for override in whole.applied if override not in kept]
        return whole

    def _for_any(self, kind: type[Record], group: list[StoredOverride]) -> _ObjectResult:
        """Migrate overrides for an object of this kind whose other members are unknown."""
        change = self._table.kinds[kind]
        fields = fields_of(kind)
        fitting = [each for each in group if not each.is_shadowed and each.text_for(fields.get(each.number))]
        if change is None:
            if fitting:
                raise self._needs_template(fitting[0], "to know which kind of object it addresses")
            return _ObjectResult({})
        whole = [fields[each.number] for each in fitting if each.index < 0 and each.number != LENGTH_FIELD]
        known = {field.path[0] for field in whole if len(field.path) == 1}
        addressable = {field.path[0] for field in fields_of(change.new).values()}
        for override in fitting:
            for name in dependents(change, fields[override.number].path[0]) & addressable:
                if unknown := change.inputs[name] - known:
                    raise self._needs_template(override, f"the object's {', '.join(sorted(unknown))}", change)
        copy, _ = TemplateObject(kind(), self._unknown_surroundings).with_overrides(fitting, fields)
        names = self._affected(kind, fitting) & addressable
        return self._difference(copy, fitting, names, None, fields_of(change.new))

    def _affected(self, kind: type[Record], applied: Iterable[StoredOverride]) -> frozenset[str]:
        """The new members on which these overrides can have an effect."""
        change = self._table.kinds[kind]
        names = {fields_of(kind)[override.number].path[0] for override in applied}
        return frozenset().union(*(dependents(change, name) for name in names)) if change else frozenset()

    def _migrated_template(self, template: TemplateObject, names: frozenset[str]) -> _MigratedObject:
        if names not in template.migrated:
            template.migrated[names] = self._migrated(template, names, set())
        return template.migrated[names]  # type: ignore[no-any-return]

    def _migrated(self, old: TemplateObject, names: frozenset[str], overridden: set[str]) -> _MigratedObject:
        """Work out these new members of an object, as it would be migrated in its template."""
        losses = LossList()
        walk = self._walk.for_copy(losses, old.surroundings)
        change = self._table.kinds.get(old.kind)
        if change is None:  # it becomes another kind, so any member may change
            new = walk.retired(old.read(members_of(old.kind)), "")
            if new is None:
                return _MigratedObject(Record, {}, losses.rows())
            members = {name: getattr(new, name) for name in members_of(type(new))}
            return _MigratedObject(type(new), members, losses.rows())
        wanted = [name for name in members_of(change.new) if name in names]
        record = old.read(_needed(change, wanted) | overridden)
        gone = [name for name in change.gone if name in overridden]
        return _MigratedObject(change.new, walk.some_members(record, change, wanted, gone), losses.rows())

    def _difference(
        self,
        copy: TemplateObject,
        applied: list[StoredOverride],
        names: frozenset[str],
        template: _MigratedObject | None,
        fields: Mapping[int, AddressedMember],
    ) -> _ObjectResult:
        """Migrate a copy, and find the overrides that make it of the migrated template, if that is known."""
        change = self._table.kinds[copy.kind]
        old_names = {override: fields_of(copy.kind)[override.number].path[0] for override in applied}
        # An override on which nothing depends is one loss, whatever its value is.
        living = {name for name in old_names.values() if change is None or dependents(change, name)}
        new = self._migrated(copy, names, living)
        if template and new.kind is not template.kind:
            raise FailedError(
                Reason.STEP_FAILED,
                f"the overrides of the placement at {self._losses.prefix} make a {new.kind.__name__} of what "
                f"is otherwise a {template.kind.__name__}, and no override can change an object's kind",
            )
        result = _ObjectResult(fields, applied)
        unexpressed = set(new.members) if template else set()
        if change and not template:
            unexpressed = set(self._affected(copy.kind, applied) - names)
        for name, value in new.members.items():
            reached = template and template.members[name]
            for field in (each for each in fields.values() if each.path[0] == name):
                pins = self._pins(field, change, old_names)
                wanted = field.value_in(value)
                before = field.value_in(reached) if template else _UNKNOWN
                # Only the root has no other way to a length. Elsewhere it is left to the span, unless pinned.
                if field.number == LENGTH_FIELD and not pins and fields is fields_of(new.kind):
                    continue
                result.new += self._overrides_for(field, before, wanted, pins)
                if template:
                    reached = field.set_in(reached, wanted)
                    if field.value_in(reached) != wanted and wanted == wanted:  # a NaN equals nothing
                        raise self._inexpressible(field)
            if reached is value or reached == value:
                unexpressed.discard(name)
        causes = {old for name in unexpressed for old in (change.inputs[name] if change else living)}
        if template and len(causes & living) > 1:
            causes = self._true_causes(copy, new, unexpressed, causes & living)
        result.lost = [each for each in applied if old_names[each] in causes or old_names[each] not in living]
        if applied:
            result.losses = list(_losses_of_overrides(new, template, old_names))
        return result

    def _true_causes(
        self, copy: TemplateObject, new: _MigratedObject, unexpressed: set[str], suspects: set[str]
    ) -> set[str]:
        """The overridden members that do have an effect on new ones for which no override can stand.

        A function may be given more than it uses, so the copy is migrated again without each in turn.
        """
        change = self._table.kinds[copy.kind]
        effects: dict[str, set[str]] = {}
        for suspect in suspects:
            try:
                other = self._migrated(copy.with_original(suspect), frozenset(unexpressed), set()).members
            except PackageError:  # no copy in the level is like that, so the package does not fail
                other = {}
            effects[suspect] = {
                name for name in unexpressed if other.get(name, _UNKNOWN) != new.members[name]
            }
        causes = set()
        for name in unexpressed:
            inputs = suspects & change.inputs[name] if change else suspects
            # If either of two overrides is enough for the effect, neither shows it by its absence.
            causes |= {suspect for suspect in inputs if name in effects[suspect]} or inputs
        return causes

    def _pins(
        self, field: AddressedMember, change: ModelChange | None, old_names: Mapping[StoredOverride, str]
    ) -> list[int]:
        """The indexes of the old overrides that live on in a field.

        They are kept even where they equal the template, since their author chose that they do not follow it.
        """
        if field.number in self._table.before or change is None:
            return [override.index for override in old_names if override.number == field.number]
        inputs = change.inputs[field.path[0]]
        retired = [each for each in old_names if each.number not in self._table.after]
        return [-1 for override in retired if old_names[override] in inputs]

    def _overrides_for(
        self, field: AddressedMember, before: Any, wanted: Any, pins: list[int]
    ) -> Iterator[NewOverride]:
        """The overrides that take one field from the template's value to the copy's."""
        is_same = before is wanted or before == wanted
        if is_same and (not pins or wanted is None):
            return
        if wanted is None:
            raise self._inexpressible(field)
        by_item = pins and min(pins) >= 0 and type(before) is type(wanted) is tuple
        if by_item and isinstance(field.wire, ListOf) and len(before) == len(wanted):
            indexes = {index for index in pins if index < len(wanted)}
            indexes |= {index for index, item in enumerate(wanted) if item != before[index]}
            if all(wanted[index] is not None for index in indexes):
                for index in sorted(indexes):
                    text = read_back_value(field.wire.item, wanted[index])
                    yield NewOverride(field.number, index, Opaque(text))
                return
        yield NewOverride(field.number, -1, Opaque(read_back_value(field.wire, wanted)))

    def _record_losses(self, result: _ObjectResult) -> None:
        lost = {override.location for override in result.lost}
        for loss in result.losses:
            if loss.location not in lost:
                self._losses.copy(loss)

    def _clear_addresses(self, overrides: Iterable[StoredOverride]) -> None:
        """Remove an ignored override whose address a new one takes. The game would keep only one of them."""
        moved = [(old.target, new) for old, new in self._edits.items() if old.number != new.number]
        moved += [(old.target, new) for old, new in self._edits.items() if old.index != new.index]
        taken = {(target, new.number, new.index) for target, new in (*moved, *self._added)}
        for override in overrides if taken else ():
            is_ignored = override not in self._edits and override not in self._removed
            if is_ignored and (override.target, override.number, override.index) in taken:
                self._removed.add(override)
                self._lose(override)

    def _new_item(self, target: Any, new: NewOverride) -> Any:
        """An override of the old shape. The walk migrates it like the others, its object's id too."""
        (model,) = records_in(members_of(self._placement.kind)[self._name].wire)
        model = self._changes.before.get(model.__name__, model)
        key_name = model.__roles__[MemberRole.OVERRIDE_KEY]
        (key,) = records_in(members_of(model)[key_name].wire)
        address = {MemberRole.OVERRIDE_OBJECT: target, MemberRole.OVERRIDE_FIELD: new.number}
        members = {key.__roles__[role]: value for role, value in address.items()}
        values: dict[str, Any] = {key_name: key(**members), value_member(model): Opaque(new.value.json)}
        return model(**values)

    def _lose(self, override: StoredOverride) -> None:
        if override.value and override.value.json != b"null":
            self._losses.dropped(override.location, override.value)

    def _note_lone_surrogates(self, override: StoredOverride) -> None:
        """Record what reading an override has replaced. In a JSON document that was done for the whole."""
        assert override.value is not None
        for old, new in json_text.lone_surrogates(override.value.json):
            self._losses.substituted(override.location, old, new)

    def _needs_template(
        self, override: StoredOverride, what: str, change: ModelChange | None = None
    ) -> FailedError:
        remedy = ""
        for _, step in change.steps if change else ():
            if step.footprint.reads is None:
                remedy = (
                    f"; step {step.name} counts as needing every member, so have it return "
                    "carry(old, ...) with its changes as keywords, and use old only as old.member"
                )
        return FailedError(
            Reason.STEP_FAILED,
            f"migrating the override at {self._losses.prefix}{override.location} needs {what}, which only "
            "its template can tell, and this file does not have the template at the same generation" + remedy,
        )

    def _inexpressible(self, field: AddressedMember) -> FailedError:
        return FailedError(
            Reason.STEP_FAILED,
            f"a copy of the placement at {self._losses.prefix} needs a {'/'.join(field.path)} that no "
            "override can give it, since the game applies none that is null or is inside a null",
        )


_UNKNOWN = object()
"""Stands for a member of a template that is not in the document. It equals no value."""


def _needed(change: ModelChange, names: Sequence[str]) -> set[str]:
    """The old members that must be read to work out these new ones, and to account for them."""
    needed = {old for name in names for old in (*change.inputs[name], change.source_of(name))}
    needed |= {old for name in names if name in change.computed for old in change.computed[name].replaces}
    if change.by_step.intersection(names):
        needed |= change.stepped
    return needed & members_of(change.old).keys()


def _losses_of_overrides(
    copy: _MigratedObject, template: _MigratedObject | None, old_names: Mapping[StoredOverride, str]
) -> Iterator[Loss]:
    """A copy's losses, each located in the override that brought the value. The template has its own."""
    places = {
        f"/{name}" if override.index < 0 else f"/{name}/{override.index}": override.location
        for override, name in old_names.items()
    }
    shared = set(template.losses) if template else set()
    for loss in copy.losses:
        segments = loss.location.split("/")
        starts = [start for start in ("/".join(segments[:3]), "/".join(segments[:2])) if start in places]
        if starts:
            yield replace(loss, location=places[starts[0]] + loss.location.removeprefix(starts[0]))
        elif template and loss not in shared:  # it is lost because of an override of another member
            yield replace(loss, location=next(iter(places.values())))
