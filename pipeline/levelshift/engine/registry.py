"""The registry: every domain's snapshots and hops, and the game's releases. `loader` fills it."""

from copy import copy

from msgspec.structs import replace

from levelshift.encoding.records import Record, Snapshot
from levelshift.engine.changes import GenerationChanges, Hop
from levelshift.engine.functions import BuiltInIds
from levelshift.engine.releases import Release, is_game_version
from levelshift.errors import UsageError


class Registry:
    """Every generation, oldest first."""

    def __init__(self, digest: str) -> None:
        self.digest = digest
        self.extra_digest: str | None = None
        self.mg = -1
        self.snapshots: dict[str, dict[int, type[Snapshot]]] = {}
        self.hops: dict[str, list[Hop]] = {}
        self.releases: list[Release] = []
        self.models: dict[str, type[Record]] = {}
        """Each model's newest class."""
        self.history: list[GenerationChanges] = []
        """Each folder's changes."""
        self.built_in_ids: list[tuple[int, BuiltInIds]] = []
        """Each with the generation from which it holds."""
        self._built_in_folders: int | None = None

    def with_room_for_more(self, extra_digest: str) -> "Registry":
        """A copy, to which the generations of `--migrations` can be added."""
        more = copy(self)
        vars(more).update({name: copy(value) for name, value in vars(self).items()})
        more.snapshots = {domain: dict(chain) for domain, chain in self.snapshots.items()}
        more.hops = {domain: list(hops) for domain, hops in self.hops.items()}
        more.extra_digest = extra_digest
        more._built_in_folders = len(self.history)
        return more

    @property
    def extra_history(self) -> list[GenerationChanges]:
        """The changes that did not come with levelshift."""
        return self.history[self._built_in_folders :] if self._built_in_folders else []

    def extra_steps(self) -> list[str]:
        """The names of their functions."""
        rules = [rule for changes in self.extra_history for rule in changes.override_rules]
        names = [function.name for changes in self.extra_history for function in changes.functions]
        return list(dict.fromkeys(names + [rule.function.name for rule in rules if rule.function]))

    def built_in_ids_at(self, generation: int) -> dict[str, BuiltInIds]:
        """By noun, the conventions that have been changed up to a generation."""
        return {each.noun: each for since, each in self.built_in_ids if since <= generation}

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
