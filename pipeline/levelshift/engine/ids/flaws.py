"""Finding the flaws in an inventory: ids that collide, and references that lead nowhere.

Nothing here recurses or follows a chain twice, so the time is linear however the objects are nested.
"""

from collections.abc import Iterable, Iterator
from enum import Enum, auto

from msgspec import Struct
from msgspec.structs import replace

from levelshift.encoding.members import MemberRole
from levelshift.encoding.values import ZERO_GUID
from levelshift.engine.ids.inventory import FatalValue, Inventory, Placement, Scope, as_name
from levelshift.engine.ids.marks import OBJECT, SPACES, Id, IdSpace, is_built_in
from levelshift.engine.ids.saved_copies import real_placements
from levelshift.spelling import readable

_LONGEST_NAME = 80
_TEMPLATE_ROOT = -3
_TOPS_IN_A_LEVEL: frozenset[Id] = frozenset([0, ZERO_GUID, -1, -2])
"""The parents that are no objects: none, the camera and the player."""
_TOPS_IN_A_TEMPLATE = _TOPS_IN_A_LEVEL | {_TEMPLATE_ROOT}


class FlawKind(Enum):
    """What is wrong. The game opens the level all the same."""

    MISSING_SECTION = auto()
    DUPLICATE_ID = auto()
    DUPLICATE_KEY = auto()
    """In a dictionary that is not one of ids, such as a placement's overrides."""
    MISSING_PARENT = auto()
    PARENT_CYCLE = auto()
    MISSING_PREFAB = auto()
    MISSING_COPY = auto()
    """A placement has no id for an object of its template."""
    PREFAB_CYCLE = auto()
    STALE_COUNTER = auto()

    # A sound level can have the rest, so they count only if a migration brings them.
    DANGLING_REFERENCE = auto()
    """It may name something that comes with the game."""
    MISSING_ORIGINAL = auto()
    """A placement has an id or an override for an object that its template has lost."""
    OVERWRITTEN_OBJECT = auto()
    """An object has the id of a copy. Early editors saved the copies too."""


class Flaw(Struct, frozen=True, gc=False):
    """One thing that a level lacks or has twice."""

    kind: FlawKind
    noun: str
    """What has the id, such as "texture". For a section or a key, the pointer in the document."""
    id: Id
    """The id that is repeated, missing or too high."""
    object_id: Id | None = None
    """The object that has the flaw, if one has."""
    object_name: str = ""
    prefab_id: Id | None = None
    """The prefab in which the flaw is, if it is in one."""
    prefab_name: str = ""
    is_in_copy: bool = False
    """The object is a placement, and the flaw is that of one of its copies."""
    names_inner_copy: bool = False
    """`id` is not in the placed prefab's list of objects, but is a copy that a placement in there makes."""
    count: int = 1
    """How many there are, of which this names the first."""


class FlawFinder:
    """Finds an inventory's flaws. Unless it `is_whole`, references may lead to other files."""

    def __init__(self, inventory: Inventory, *, is_whole: bool) -> None:
        self._inventory = inventory
        self._is_whole = is_whole
        self._templates = {scope.prefab: scope for scope in inventory.scopes if scope.prefab is not None}
        self._expanded: dict[Scope, dict[Id, Id]] = {}
        """Of each scope that is done: the parent of every object, the placed copies included. 0 is none."""
        self.damage: dict[tuple[Scope, Id], list[FatalValue]] = {}
        """Filled by `flaws`: the null tracks of each object that a placement copies, by template and id."""

    def flaws(self) -> Iterator[Flaw]:
        """Every flaw but the dangling references to resources."""
        for pointer in self._inventory.missing_sections:
            yield Flaw(FlawKind.MISSING_SECTION, pointer, "")
        for each in self._inventory.repeated_keys:
            yield Flaw(FlawKind.DUPLICATE_KEY, each.pointer, each.key)
        for space in SPACES:
            yield from self._in_space(space)
        for scope in self._inventory.scopes:
            yield from self._innermost_first(scope)

    def dangling_references(self) -> Iterator[Flaw]:
        """The references to a resource that the inventory does not have."""
        ids = {space: set(self._inventory.ids[space.id]) for space in SPACES}
        for (space, named), count in self._inventory.references.items() if self._is_whole else ():
            if named not in ids[space]:
                yield Flaw(FlawKind.DANGLING_REFERENCE, space.noun, named, count=count)

    def _in_space(self, space: IdSpace) -> Iterator[Flaw]:
        seen: set[Id] = set()
        for each in self._inventory.ids[space.id]:
            if each in seen:
                yield Flaw(FlawKind.DUPLICATE_ID, space.noun, each)
            seen.add(each)
        counter = self._inventory.counters.get(space.counter) if space.counter else None
        if (highest := _reached_by(counter, seen)) is not None:
            yield Flaw(FlawKind.STALE_COUNTER, space.noun, highest)

    def _innermost_first(self, start: Scope) -> Iterator[Flaw]:
        """Check a scope after the templates that it places, whose own copies are copied with them."""
        if start in self._expanded:
            return
        unfinished = {start: self._begun(start)}
        while unfinished:
            scope = next(reversed(unfinished))
            placements, unvisited = unfinished[scope]
            for own, placement in unvisited:
                template = self._templates.get(placement.prefab)
                if template in unfinished:
                    yield _flaw(FlawKind.PREFAB_CYCLE, "prefab", placement.prefab, scope, own)
                elif template and template not in self._expanded:
                    unfinished[template] = self._begun(template)
                    break
            else:
                unfinished.popitem()
                yield from self._in_scope(scope, placements)

    def _begun(self, scope: Scope) -> tuple[dict[Id, Placement], Iterator[tuple[Id, Placement]]]:
        """A scope's placements, and those of them whose templates are still to be visited."""
        placements = real_placements(scope, self._templates)
        return placements, iter(placements.items())

    def _in_scope(self, scope: Scope, placements: dict[Id, Placement]) -> Iterator[Flaw]:
        for own in scope.repeated:
            yield _flaw(FlawKind.DUPLICATE_ID, OBJECT, own, scope, own)
        parents: dict[Id, Id] = {**dict.fromkeys(scope.objects, 0), **scope.parents}
        placers: dict[Id, Id] = {}
        for own, placement in placements.items():
            yield from self._in_placement(scope, own, placement)
            for copy, parent in self._copies(scope, own, placement):
                if copy in placements:
                    yield _flaw(FlawKind.DUPLICATE_ID, OBJECT, copy, scope, own)
                    continue
                if copy in placers:
                    yield _flaw(FlawKind.DUPLICATE_ID, OBJECT, copy, scope, own)
                elif copy in scope.objects:
                    yield _flaw(FlawKind.OVERWRITTEN_OBJECT, OBJECT, copy, scope, own)
                placers[copy] = own
                parents[copy] = parent
        tops = _TOPS_IN_A_LEVEL if scope.prefab is None else _TOPS_IN_A_TEMPLATE
        if scope.built_in_ids:
            tops = frozenset(each for each in set(parents.values()) if not _names_an_object(each, scope))
        for kind, child in _broken_chains(parents, tops):
            # A copy is not in the file, so its placement stands for it.
            flaw = _flaw(kind, OBJECT, parents[child], scope, placers.get(child, child))
            yield replace(flaw, is_in_copy=child in placers)
        counter = scope.counter
        if scope.prefab is None:
            counter = self._inventory.counters.get(MemberRole.OBJECT_COUNTER)
        if (highest := _reached_by(counter, parents)) is not None:
            yield _flaw(FlawKind.STALE_COUNTER, OBJECT, highest, scope, None)
        self._expanded[scope] = parents

    def _originals(self, placement: Placement) -> dict[Id, Id] | None:
        """The parent of each object that a placement copies. None for a missing template, or a cycle."""
        template = self._templates.get(placement.prefab)
        return self._expanded.get(template) if template else None

    def _in_placement(self, scope: Scope, own: Id, placement: Placement) -> Iterator[Flaw]:
        originals = self._originals(placement)
        if originals is None:
            if self._is_whole and placement.prefab not in self._templates:
                yield _flaw(FlawKind.MISSING_PREFAB, "prefab", placement.prefab, scope, own)
            return
        template = self._templates[placement.prefab]
        # Only the first is looked for, so that many placements of a large template take no longer than
        # reading them did.
        missing = next((each for each in originals if each not in placement.copies), None)
        if missing is not None:
            flaw = _flaw(FlawKind.MISSING_COPY, OBJECT, missing, scope, own)
            count = len(originals) - sum(each in originals for each in placement.copies)
            yield replace(flaw, names_inner_copy=missing not in template.objects, count=count)
        for original in dict.fromkeys([*placement.copies, *placement.overridden]):
            if original not in originals and _names_an_object(original, scope):
                yield _flaw(FlawKind.MISSING_ORIGINAL, OBJECT, original, scope, own)
        for original in placement.copies if template.null_tracks else ():
            if original in template.null_tracks:
                self.damage[template, original] = template.null_tracks[original]

    def _copies(self, scope: Scope, own: Id, placement: Placement) -> Iterator[tuple[Id, Id]]:
        """The id and the parent of each copy that a placement makes."""
        originals = self._originals(placement)
        for original, copy in placement.copies.items():
            if originals is None:
                yield copy, 0  # so that one missing prefab does not also leave objects without a parent
            elif original in placement.parents and original in originals:
                # The game applies an override last and as it is. So its id is one of this scope already,
                # while the template's own parent, below, is an id in the template.
                parent = placement.parents[original]
                yield copy, own if parent == _TEMPLATE_ROOT else parent
            elif original in originals:
                parent = originals[original]
                # A parent without a copy is the flaw of the template, or of the placement's ids.
                yield copy, placement.copies.get(parent, 0) if _names_an_object(parent, scope) else own


def _flaw(kind: FlawKind, noun: str, named: Id, scope: Scope, own: Id | None) -> Flaw:
    """The flaw of one object of a scope, or of the whole scope if `own` is None."""
    name = as_name(None if own is None else scope.names.get(own))
    return Flaw(
        kind,
        noun,
        named,
        own,
        readable(name[:_LONGEST_NAME]),
        scope.prefab,
        readable(as_name(scope.name)[:_LONGEST_NAME]),
    )


def _broken_chains(parents: dict[Id, Id], tops: frozenset[Id]) -> Iterator[tuple[FlawKind, Id]]:
    """Each object whose parent does not exist, and one object of each cycle. Chains end at `tops`."""
    reached_from: dict[Id, Id] = {}
    for start, parent in parents.items():
        if not parent or start in reached_from:
            continue
        child = start
        while child not in reached_from:
            reached_from[child] = start
            above = parents[child]
            if above in tops:
                break
            if above not in parents:
                yield FlawKind.MISSING_PARENT, child
                break
            child = above
        else:
            if reached_from[child] == start:  # it came round, and did not join an earlier chain
                yield FlawKind.PARENT_CYCLE, child


def _reached_by(counter: Id | None, ids: Iterable[Id]) -> int | None:
    """The highest id, if a counter would hand it out again. Only integers are counted."""
    if not isinstance(counter, int):
        return None
    highest = max((each for each in ids if type(each) is int), default=None)
    return highest if highest is not None and counter <= highest else None


def _names_an_object(named: Id, scope: Scope) -> bool:
    """Whether an id is that of an object, and not none, the camera, the player or a template's root."""
    return not is_built_in(named, OBJECT, scope.built_in_ids)
