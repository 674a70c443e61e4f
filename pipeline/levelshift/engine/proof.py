"""Trying the generations of `--migrations` on made-up documents, before they meet anyone's level."""

import io
from collections import Counter
from contextlib import redirect_stdout
from functools import cache

from msgspec import Struct

from levelshift.encoding import BLOB, JSON, Codec
from levelshift.encoding.records import Snapshot
from levelshift.encoding.wire import ListOf
from levelshift.engine.changes import GenerationChanges, domains_in, kinds_of_file
from levelshift.engine.comparing import differences
from levelshift.engine.documents import rewrite
from levelshift.engine.fields import FieldPlan, not_item_by_item, override_plan
from levelshift.engine.ids.preservation import DocumentVersions, check_ids, touches_ids
from levelshift.engine.registry import Registry
from levelshift.engine.samples import Samples
from levelshift.engine.target import Target
from levelshift.engine.turns import in_turn
from levelshift.engine.walk import walk_outside_a_document
from levelshift.errors import RegistryError
from levelshift.problems import DamagedError, PackageError
from levelshift.results import Loss


class _Rewritten(Struct, frozen=True):
    data: bytes
    losses: tuple[Loss, ...]


@in_turn
def prove(target: Target) -> None:
    """Raise a `RegistryError` unless each extra generation up to the target works, and in every way alike."""
    for changes in target.registry.extra_history:
        if changes.number <= target.release.mg:
            with redirect_stdout(io.StringIO()):  # a function may print, and that is no part of any result
                prove_generation(changes, target.registry)


@cache
def prove_generation(changes: GenerationChanges, registry: Registry) -> None:
    """Prove one generation on each kind of file that it reaches."""
    target = Target(registry, changes.number)
    built_in_ids = registry.built_in_ids_at(changes.number - 1)
    moving = {model.__name__ for model in changes.by_model}
    files = [name for name in kinds_of_file(changes.before) if domains_in(name, changes.before) & moving]
    for with_nulls in (False, True):
        samples = Samples(changes, built_in_ids, with_nulls=with_nulls)
        for document in (document for domain in files for document in samples.documents(domain)):
            _try(document, changes, target)
        if not samples.could_have_nulls:
            break
    for plan in override_plan(changes).by_field.values():
        _check_item_by_item(plan, changes, Samples(changes, built_in_ids))


def _try(document: Snapshot, changes: GenerationChanges, target: Target) -> None:
    """Migrate a document in every way. A function may call it damaged, but must not fail on it."""
    domain = type(document).__name__
    results: dict[str, _Rewritten | PackageError] = {}
    for codec in [JSON] if document.__declaration__.partial else [JSON, BLOB]:
        old = codec.encode(document)
        quick, general = (_migrated(old, codec, domain, target, way) for way in (True, False))
        if quick != general and _Rewritten in (type(quick), type(general)):
            how = _difference(quick, codec, general, codec, domain, target)
            raise _disagrees(changes, domain, "twice", how or "the texts or the losses differ")
        results[codec.name] = quick
    text, binary = results["json"], results.get("blob", results["json"])
    if isinstance(text, PackageError) and isinstance(binary, PackageError):
        if isinstance(text, DamagedError):
            return
        raise _fails(changes, domain, text)
    if binary is not text and (how := _difference(text, JSON, binary, BLOB, domain, target)):
        raise _disagrees(changes, domain, "as JSON and as a blob", how)
    assert isinstance(text, _Rewritten)
    hops = (hop for each in target.outline(domain) for hop in target.hops(each, 0) if hop.changes is changes)
    try:
        if any(map(touches_ids, hops)):
            versions = DocumentVersions(domain, JSON, JSON.encode(document), text.data)
            check_ids([versions], target, is_whole=domain == "Level")
    except PackageError as problem:
        raise _fails(changes, domain, problem) from None


def _migrated(
    old: bytes, codec: Codec, domain: str, target: Target, with_shortcuts: bool
) -> _Rewritten | PackageError:
    try:
        return _Rewritten(
            *rewrite(codec.open(old, domain), codec, target, None, with_shortcuts=with_shortcuts)
        )
    except PackageError as problem:
        return problem


def _difference(
    one: _Rewritten | PackageError,
    codec: Codec,
    other: _Rewritten | PackageError,
    other_codec: Codec,
    domain: str,
    target: Target,
) -> str | None:
    """The first thing in which two results differ."""
    if isinstance(one, PackageError) or isinstance(other, PackageError):
        return f"only one of them fails: {one if isinstance(one, PackageError) else other}"
    for difference in differences(one.data, codec, other.data, other_codec, domain, target.registry):
        return f"{difference.location} is {difference.old} in one and {difference.new} in the other"
    places = [Counter(loss.envelope + loss.location for loss in each.losses) for each in (one, other)]
    for place in (places[0] - places[1]) + (places[1] - places[0]):
        return f"only one of them has a loss at {place}"
    return None


def _check_item_by_item(plan: FieldPlan, changes: GenerationChanges, samples: Samples) -> None:
    """An override of one item follows a computation of its list only if that treats each item alone."""
    change, computation = plan.change, plan.computation
    if not (change and computation and isinstance(plan.old.wire, ListOf)):
        return
    walk = walk_outside_a_document(changes)
    (source,) = change.arguments_of(computation)
    items = samples.items(plan.old.wire)
    try:
        whole, *parts = (
            walk.computed(change, computation.member, change.old(**{source: each}), "")
            for each in (items, *zip(items))
        )
        is_item_by_item = [(item,) for item in whole or ()] == parts
    except PackageError:
        is_item_by_item = False
    if not is_item_by_item:
        raise RegistryError(f"v{changes.number}/: {not_item_by_item(computation, change)}")


def _fails(changes: GenerationChanges, domain: str, problem: PackageError) -> RegistryError:
    return RegistryError(
        f"v{changes.number}/ cannot migrate a made-up {domain} ({problem.reason}): {problem}"
    )


def _disagrees(changes: GenerationChanges, domain: str, ways: str, how: str) -> RegistryError:
    return RegistryError(
        f"v{changes.number}/ gives two results when a made-up {domain} is migrated {ways}: {how}; a function "
        "must depend on its parameters alone, and a blob needs a value for every member"
    )
