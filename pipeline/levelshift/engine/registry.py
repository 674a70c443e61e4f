"""The registry: every domain's chain of snapshots and steps, checked against the global counter."""

from collections.abc import Iterable
from dataclasses import replace

from levelshift.encoding.records import Record, Snapshot, children_of, models_in
from levelshift.engine import rules
from levelshift.engine.changes import Changes, Hop
from levelshift.engine.derivation import Derivation, Generation
from levelshift.engine.releases import Release, is_game_version
from levelshift.engine.steps import Function
from levelshift.errors import RegistryError, UsageError


class Registry:
    """All generations, oldest first."""

    def __init__(
        self, generations: Iterable[Generation], digest: str, extra_digest: str | None = None
    ) -> None:
        self.digest = digest
        self.extra_digest = extra_digest
        self.mg = -1
        self.snapshots: dict[str, dict[int, type[Snapshot]]] = {}
        self.hops: dict[str, list[Hop]] = {}
        self.functions: list[Function] = []
        self.releases: list[Release] = []
        self._declared: dict[str, type[Record]] = {}
        """Each model as it was last written down."""
        self._models: dict[str, type[Record]] = {}
        """Each model as it is now, with the changes of all that it holds."""
        self._joined: list[type[Record]] = []
        self._history: list[Changes] = []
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
        self._check_counter(generation)
        rules.check_declarations(generation, self._declared, self._models)
        self._joined += [model for model in generation.models if model.__layout__.joins]
        derivation = Derivation(generation, self._models, self._joined, self._history)
        moving = [*generation.domains, *(snapshot.__name__ for snapshot in generation.snapshots)]
        models = {name: derivation.model(name) for name in (*self.snapshots, *derivation.changes.declared)}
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
        self._history.append(derivation.changes)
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
        for domain in generation.domains:
            if domain not in self.snapshots:
                raise RegistryError(f"DOMAINS lists the unknown domain {domain!r}{self._suggestion(domain)}")
        changes = any(model.__name__ in self._declared for model in generation.models)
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
        """A change must move every domain that holds it, and some domain must."""
        declared = [model.__name__ for model in generation.models]
        unlisted = []
        for domain in self.snapshots:
            if domain not in moving and models[domain] is not self._models[domain]:
                held = [name for name in declared if name in models_in(models[domain])]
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

    def _add_snapshot(self, snapshot: type[Snapshot], changes: Changes) -> None:
        chain = self.snapshots.setdefault(snapshot.__name__, {})
        hops = self.hops.setdefault(snapshot.__name__, [])
        before = chain[max(chain)] if chain else None
        rules.check_snapshot(snapshot, before)
        rules.check_fields(snapshot, list(chain.values()), changes)
        if before:
            rules.check_types(before, changes, set())
            hops.append(Hop(before, snapshot, changes))
        chain[snapshot.__generation__] = snapshot

    def _check_children(self, snapshot: type[Snapshot]) -> None:
        for name, child in children_of(snapshot):
            if child.domain not in self.snapshots:
                raise RegistryError(f"{snapshot.__name__}.{name} holds the unknown domain {child.domain!r}")
        if self._holds(snapshot, snapshot.__name__, set()):
            raise RegistryError(f"{_named(snapshot)} holds its own domain, which the census cannot follow")

    def _holds(self, snapshot: type[Snapshot], domain: str, visited: set[str]) -> bool:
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
