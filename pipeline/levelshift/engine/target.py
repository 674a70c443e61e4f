"""The model as one release of the game sees it."""

import inspect
from functools import cached_property

from msgspec import Struct

from levelshift.encoding.json.at_once import DocumentReader
from levelshift.encoding.records import Snapshot, children_of, models_in
from levelshift.encoding.values import Envelope
from levelshift.engine.changes import GenerationChanges, Hop, domains_in
from levelshift.engine.registry import Registry
from levelshift.problems import DamagedError, NewerGenerationError, Reason, RefusedError


class StepInfo(Struct, frozen=True):
    """One domain's step from a generation to its next."""

    domain: str
    from_generation: int
    to_generation: int
    step: str
    """The names of its functions, or `as_declared` if it needs none."""
    description: str
    """The first line of each docstring, of its models and of its functions."""
    models: tuple[str, ...]
    """The domain's models that the generation reshapes or adds to a family. There may be none."""


class DomainInfo(Struct, frozen=True):
    """One line of `levelshift domains`."""

    name: str
    born: int
    ceiling: int | None
    in_level: bool
    chain: tuple[int, ...]
    steps: tuple[str, ...]
    models: tuple[tuple[str, ...], ...]
    """For each of `steps`, the models that it changes."""


class Target:
    """A release, and the shape in which it reads each domain."""

    def __init__(self, registry: Registry, to: int | str | None) -> None:
        self.registry = registry
        self.release = registry.release(to)
        self.shapes: dict[str, type[Snapshot]] = {}
        """Each domain's snapshot at its ceiling. A domain born after the target has none."""
        for domain in registry.snapshots:
            if known := self._chain(domain):
                self.shapes[domain] = known[max(known)]
        self.ceilings = {domain: shape.__generation__ for domain, shape in self.shapes.items()}
        self.metadata_shapes = {g: s for g, s in self._chain("LevelMeta").items() if not children_of(s)}
        """By generation, the snapshots of the metadata that one strict decoder can read."""
        self.level_domains = frozenset(domains_in("Level", self.shapes))
        self.current_reader = DocumentReader(self.shapes)
        self._histories: dict[str, list[GenerationChanges]] = {}
        self.required = max(self.ceilings[domain] for domain in self.level_domains)

    @cached_property
    def newest(self) -> "Target":
        """The last release that the registry knows."""
        return Target(self.registry, None)

    def snapshot_for(self, envelope: Envelope) -> type[Snapshot]:
        """The shape in which this build reads an envelope, or why it does not."""
        domain = envelope.domain
        generation = envelope.generation
        if generation is None:
            raise DamagedError(Reason.NO_GENERATION, f'the envelope of {domain} has no integer "g"')
        if domain not in self.ceilings:
            raise RefusedError(
                Reason.NEWER_DOMAIN,
                f"'{domain}' is at generation {generation}, and {self.release} has no such domain",
            )
        if generation > self.ceilings[domain]:
            raise NewerGenerationError(domain, generation, self.ceilings[domain])
        if generation not in self.registry.snapshots[domain]:
            raise DamagedError(Reason.NO_SNAPSHOT, f"{domain} never had a generation {generation}")
        return self.registry.snapshots[domain][generation]

    def hops(self, domain: str, start: int, end: int | None = None) -> list[Hop]:
        """A domain's way from one generation up to another, or up to its ceiling."""
        last = self.release.mg if end is None else end
        return [
            hop
            for hop in self.registry.hops[domain]
            if start <= hop.source.__generation__ and hop.result.__generation__ <= last
        ]

    def history_of(self, domain: str) -> list[GenerationChanges]:
        """The generations in which a domain, or one that it can hold, has a hop."""
        if domain not in self._histories:
            changes = {hop.changes for each in self.outline(domain) for hop in self.hops(each, 0)}
            self._histories[domain] = sorted(changes, key=lambda each: each.number)
        return self._histories[domain]

    def steps(self, domain: str, start: int, end: int | None = None) -> list[StepInfo]:
        """Describe a domain's hops for people."""
        return [self._describe(hop) for hop in self.hops(domain, start, end)]

    def outline(self, domain: str, depth: int = 0) -> dict[str, int]:
        """A domain and all that any generation of it can hold, in file order, with their depths."""
        outline = {domain: depth}
        for snapshot in reversed(self.registry.snapshots[domain].values()):
            for _, child in children_of(snapshot):
                if child.domain not in outline:
                    outline |= self.outline(child.domain, depth + 1)
        return outline

    def domains(self) -> list[DomainInfo]:
        """Every domain that the registry knows, those of a level first."""
        infos = []
        for name, snapshots in self.registry.snapshots.items():
            steps = self.steps(name, 0)
            info = DomainInfo(
                name=name,
                born=min(generation for generation in snapshots if generation > 0),
                ceiling=self.ceilings.get(name),
                in_level=name in self.level_domains,
                chain=tuple(self._chain(name)),
                steps=tuple(each.step for each in steps),
                models=tuple(each.models for each in steps),
            )
            infos.append(info)
        return sorted(infos, key=lambda info: (not info.in_level, info.born, info.name))

    def _chain(self, domain: str) -> dict[int, type[Snapshot]]:
        """A domain's snapshots up to this release, by generation."""
        snapshots = self.registry.snapshots[domain].items()
        return {generation: snapshot for generation, snapshot in snapshots if generation <= self.release.mg}

    def _describe(self, hop: Hop) -> StepInfo:
        before = models_in(hop.source)
        after = models_in(hop.result)
        models = []
        for name, model in hop.changes.declared.items():
            is_reshaped = name in before and before[name] is not after.get(name)
            if name in after and (is_reshaped or model.__declaration__.joins):
                models.append(model)
        functions = [function for function in hop.changes.functions if function.model in models]
        functions += [each for form, each in hop.changes.retired.items() if form.__name__ in before]
        # A function's docstring says more about its model than the model's own.
        documented = [model.__doc__ for model in models if all(f.model is not model for f in functions)]
        documented += [function.function.__doc__ for function in functions]
        lines = [inspect.cleandoc(text).partition("\n")[0] for text in documented if text]
        return StepInfo(
            domain=hop.source.__name__,
            from_generation=hop.source.__generation__,
            to_generation=hop.result.__generation__,
            step=", ".join(dict.fromkeys(function.name for function in functions)) or "as_declared",
            description=" ".join(dict.fromkeys(lines)),
            models=tuple(model.__name__ for model in models),
        )
