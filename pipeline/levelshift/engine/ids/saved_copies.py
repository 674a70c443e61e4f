"""Telling a scope's real placements from the saved copies of placements, which only look like them.

The game makes a placement's copies when it loads a level, but early editors saved them among the objects
too. Say that object 2 places a prefab which itself has a placement, and that 2 gives its copy of that the
id 6. Such a file also has an object 6, a placement whose parent is 2. The game writes the copy over it. If
we expanded 6 as well, we would report ids that collide in a level that is sound.

So a placement is a saved copy if another one lists its id among its copies. There is one catch. Object 6
still lists the ids that its own copies had inside the prefab, and by chance one of those may be 2. Each
then lists the other, and the parents decide: 6 hangs below 2, so what 6 lists is not believed.
"""

from collections.abc import Iterator, Mapping

from levelshift.encoding.values import ZERO_GUID
from levelshift.engine.ids.inventory import Placement, Scope
from levelshift.engine.ids.marks import Id


def real_placements(scope: Scope, templates: Mapping[Id, Scope]) -> dict[Id, Placement]:
    """The placements that the game expands, by id: not the saved copies, nor those with no prefab yet."""
    placements = {
        own: placement
        for own, placement in scope.placements.items()
        if placement.prefab not in (0, ZERO_GUID)
    }
    listed_by = {own: list(_listed_by(own, placements, templates)) for own in placements}
    not_believed = {
        copy for own, copies in listed_by.items() for copy in copies if _hangs_below(copy, own, scope)
    }
    saved = {copy for own, copies in listed_by.items() if own not in not_believed for copy in copies}
    return {own: placement for own, placement in placements.items() if own not in saved}


def _listed_by(own: Id, placements: Mapping[Id, Placement], templates: Mapping[Id, Scope]) -> Iterator[Id]:
    """The other placements whose ids `own` gives to its copies, unless its template shows otherwise."""
    template = templates.get(placements[own].prefab)
    for original, copy in placements[own].copies.items():
        if copy == own or copy not in placements:
            continue
        if template is None or original not in template.objects:
            # The template is in another file, or the original is a copy in its turn. Nothing can be compared.
            yield copy
        elif (inner := template.placements.get(original)) and inner.prefab == placements[copy].prefab:
            yield copy


def _hangs_below(copy: Id, placer: Id, scope: Scope) -> bool:
    """Whether an object's parent is that placement, or one of that placement's copies."""
    parent = scope.parents.get(copy)
    return parent == placer or parent in scope.placements[placer].copies.values()
