"""Saying, member by member, what a generation will do."""

from collections.abc import Iterator

from msgspec import Struct

from levelshift.encoding import JSON
from levelshift.encoding.members import Member
from levelshift.encoding.records import Record, children_of, members_of
from levelshift.encoding.values import ABSENT
from levelshift.engine.changes import GenerationChanges, ModelChange, domains_in
from levelshift.engine.fields import FieldPlan, fields_of, kinds_among, override_plan
from levelshift.engine.functions import Step
from levelshift.engine.losses import cut_json
from levelshift.engine.target import Target

_LONGEST_DEFAULT = 40


class MemberPlan(Struct, frozen=True):
    """What one generation does to one member of a model, or to a whole form."""

    generation: int
    model: str
    member: str | None
    change: str
    """Such as "carried", "renamed from f", "computed by hold from e", "defaulted to false" or "lost"."""
    overrides: str | None = None
    """What becomes of the overrides that address it, if any can."""


def plan_of(target: Target) -> list[MemberPlan]:
    """The plan of each generation that `--migrations` adds up to the target, or else of the target's own."""
    registry = target.registry
    extra = [changes for changes in registry.extra_history if changes.number <= target.release.mg]
    shown = extra or [changes for changes in registry.history if changes.number == target.release.mg]
    return [row for changes in shown for row in _rows(changes)]


def _rows(changes: GenerationChanges) -> Iterator[MemberPlan]:
    """The models that the folder declares, and any other member that has a say in its overrides."""
    plans = override_plan(changes).by_field
    for name in changes.declared:
        new = changes.after[name]
        change = changes.of(changes.before[name]) if name in changes.before else None
        if change is None or change.old is new:
            yield MemberPlan(changes.number, name, None, "new")
            continue
        for member, what, olds in _members(change, changes):
            fields = [plan for plan in plans.values() if plan.old.path[0] in olds and _has(change.old, plan)]
            yield MemberPlan(changes.number, name, member, what, "; ".join(map(_overrides, fields)) or None)
    for form, retirement in changes.retired.items():
        yield MemberPlan(changes.number, form.__name__, None, f"retired by {retirement.name}")
    shown = {
        number
        for name in changes.declared
        if name in changes.before
        for number in fields_of(changes.before[name])
    }
    for kind in kinds_among(changes.before):
        for number in sorted(fields_of(kind).keys() - shown):
            shown.add(number)
            plan = plans[number]
            if plan.rule or plan.new != plan.old:
                name = plan.old.path[0]
                what = next(what for _, what, olds in _members(changes.of(kind), changes) if name in olds)
                yield MemberPlan(
                    changes.number, kind.__name__, ".".join(plan.old.path), what, _overrides(plan)
                )


def _members(change: ModelChange, changes: GenerationChanges) -> Iterator[tuple[str, str, list[str]]]:
    """Each new member and then each that is gone, with its plan and the old member that it stands for."""
    old = members_of(change.old)
    outer = " or ".join(_functions_around(change.old, changes))
    for name, member in members_of(change.new).items():
        source = change.sources.get(name)
        if change.step:
            what = f"set or carried by the step {change.step.name}"
        elif computation := change.computed.get(name):
            inputs = [
                *change.arguments_of(computation),
                *(f"{a.domain}.{a.member}" for a in computation.arounds),
            ]
            part = f"{computation.item_member} of each item " if computation.item_member else ""
            what = f"{part}computed by {computation.name} from {', '.join(inputs) or 'nothing'}"
            what += (
                f"; the old {source} is lost where it differs"
                if source and source not in change.replaced
                else ""
            )
        elif source:
            what = _carried(old[source], name, changes)
        elif member.default is ABSENT:
            what = "left out"
        else:
            what = f"defaulted to {cut_json(JSON.encode(member.default), _LONGEST_DEFAULT)}"
        yield (
            name,
            what + (f", unless {outer} sets it" if outer and not source else ""),
            [source] if source else [],
        )
    for name in (name for name in old if name not in change.sources.values()):
        successors = [each.member for each in change.computed.values() if name in each.replaces]
        mover = change.step.name if change.step else outer
        lost = f"lost, unless {mover} moves it" if mover else "lost"
        yield name, f"replaced by {', '.join(successors)}" if successors else lost, [name]


def _functions_around(domain: type[Record], changes: GenerationChanges) -> Iterator[str]:
    """The functions of other domains that are given this one, and so can set or move its members."""
    for function in changes.functions:
        for name, wire in children_of(changes.before[function.model.__name__]):
            is_given = isinstance(function, Step) or name in function.members
            if is_given and domain.__name__ in domains_in(wire.domain, changes.before):
                yield function.name
                break


def _carried(old: Member, name: str, changes: GenerationChanges) -> str:
    what = "carried" if name == old.name else f"renamed from {old.name}"
    return f"{what}, and migrated inside" if changes.reaches(old.wire) else what


def _has(model: type[Record], plan: FieldPlan) -> bool:
    return fields_of(model).get(plan.old.number) == plan.old


def _overrides(plan: FieldPlan) -> str:
    number = plan.old.number
    if plan.function:
        return f"{number} by {plan.function.name}"
    if plan.new is None:
        return f"{number} dropped"
    if plan.rule:
        return f"{number} stay"
    moved = f" to {plan.new.number}" if plan.new.number != number else ""
    return f"{number} follow{moved}" + (f" through {plan.computation.name}" if plan.computation else "")
