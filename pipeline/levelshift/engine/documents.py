"""What the stages ask of one document's bytes. A problem is part of each answer, and is never raised."""

import gc
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from msgspec import Struct

from levelshift.encoding import JSON, Codec
from levelshift.encoding.json.text import SYNTAX_ERRORS, diagnose
from levelshift.engine.card import Card, decode_card, skim_card
from levelshift.engine.census import Census, open_and_count, readable_shape
from levelshift.engine.deep import check_members
from levelshift.engine.losses import bounded
from levelshift.engine.rewrite import rewrite
from levelshift.engine.target import Target
from levelshift.problems import DamagedError, PackageError, Reason
from levelshift.results import Loss


class Metadata(Struct, frozen=True, gc=False):
    """A level's metadata. It has either a card or a problem."""

    generation: int | None
    card: Card | None
    problem: PackageError | None = None


class Upgraded(Struct, frozen=True):
    """One document, taken to the target in memory."""

    census: Census
    """Of the document as it was found. It has the problem, if there is one."""
    data: bytes | None = None
    """The verified new bytes. None if there is nothing to change, or a problem."""
    losses: tuple[Loss, ...] = ()
    own_files: tuple[str, ...] = ()
    """Under `deep`: the paths inside the package that the document names as its own media."""


def read_metadata(data: bytes, codec: Codec, target: Target) -> Metadata:
    """The generation and the card. Every member is checked."""
    if codec is JSON and (skimmed := skim_card(data, target)):
        return Metadata(*skimmed)
    generation = None
    try:
        envelope = codec.open(data, "LevelMeta")
        generation = envelope.generation
        return Metadata(generation, decode_card(data, envelope, codec, target))
    except PackageError as problem:
        return Metadata(generation, None, problem)
    except SYNTAX_ERRORS as error:
        return Metadata(generation, None, diagnose(data, error))


def upgrade_document(
    data: bytes,
    codec: Codec,
    domain: str,
    target: Target,
    *,
    amend: Mapping[str, object] | None = None,
    deep: bool = False,
) -> Upgraded:
    """Take the census, and migrate whatever is old. `amend` sets members of the root after the steps.

    With `deep`, every member is checked first.
    """
    try:
        with _no_collections():
            return _upgrade(data, codec, domain, target, amend or {}, deep)
    except MemoryError:
        problem = DamagedError(Reason.OVER_LIMIT, "its members do not fit in a worker's memory")
        return Upgraded(Census(problem=problem))


def exported_generation(data: bytes, target: Target) -> int:
    """The `model_generation` in a profile's manifest. Unlike the others, this raises its problem."""
    envelope = JSON.open(data, "ProfileManifest")
    try:
        manifest = JSON.decode(envelope, readable_shape(envelope, target, nested=False))
    except SYNTAX_ERRORS as error:
        raise diagnose(data, error) from None
    generation: int = manifest.model_generation
    return generation


def losses_of_package(losses: Iterable[Loss]) -> tuple[Loss, ...]:
    """The losses of all of a package's documents, as rows of the report. Its result can be given again."""
    return bounded(losses)


def _upgrade(
    data: bytes, codec: Codec, domain: str, target: Target, amend: Mapping[str, object], deep: bool
) -> Upgraded:
    census, root = open_and_count(data, codec, domain, target)
    if census.problem or root is None:
        return Upgraded(census)
    try:
        own_files = check_members(data, root, codec, target, census) if deep else ()
        if census.problem or not (census.outdated or amend):
            return Upgraded(census, own_files=own_files)
        # A migration opens only what it changes, but no new card may be one that the game misreads.
        if domain == "LevelMeta" and (damage := read_metadata(data, codec, target).problem):
            raise damage
        return Upgraded(census, *rewrite(root, codec, target, amend), own_files)
    except PackageError as problem:
        census.blame(root, problem, target)
    except SYNTAX_ERRORS as error:
        census.blame(root, diagnose(data, error), target)
    return Upgraded(census)


@contextmanager
def _no_collections() -> Iterator[None]:
    """A level is millions of objects and no cycle, which the collector would search again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
