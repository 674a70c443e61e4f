"""The census: the generation of every envelope in a document, found by structure."""

from collections import Counter
from collections.abc import Iterable

from msgspec import Struct, field
from msgspec.structs import replace

from levelshift.encoding import Codec
from levelshift.encoding.json.reader import shadowed_envelopes
from levelshift.encoding.json.text import SYNTAX_ERRORS, diagnose
from levelshift.encoding.records import Snapshot, children_of, per_record
from levelshift.encoding.values import Envelope
from levelshift.engine.nesting import EnvelopeDamageError
from levelshift.engine.target import Target
from levelshift.engine.turns import in_turn
from levelshift.problems import DamagedError, PackageError, Reason, RefusedError
from levelshift.results import Outcome

MAX_UNKNOWN_GENERATIONS = 16
"""How many unknown generations a census tells apart. Any further one counts as generation None."""


class EnvelopeKind(Struct, frozen=True):
    """A kind of envelope that a document holds."""

    domain: str
    generation: int | None
    outcome: Outcome
    """`pending` where the envelope is older than its ceiling."""


class Census(Struct):
    """How many envelopes of each kind a document holds, and its gravest problem."""

    counts: Counter[EnvelopeKind] = field(default_factory=Counter)
    problem: PackageError | None = None

    @property
    def outdated(self) -> bool:
        """Whether any envelope is older than its ceiling."""
        return any(kind.outcome is Outcome.PENDING for kind in self.counts)

    def blame(self, envelope: Envelope, problem: PackageError, target: Target) -> None:
        """Take a problem that showed only when an envelope was opened. Damage marks that envelope."""
        self.problem = problem
        if isinstance(problem, EnvelopeDamageError):
            envelope = problem.envelope
        if isinstance(problem, DamagedError):
            kind = EnvelopeKind(envelope.domain, envelope.generation, _outcome(envelope, target))
            self.counts -= Counter([kind])
            self.counts[replace(kind, outcome=Outcome.DAMAGED)] += 1


def problem_to_report(first: PackageError | None, second: PackageError) -> PackageError:
    """Choose the problem to report: the first, unless the second is a refusal and the first is not.

    A newer file may well look damaged.
    """
    if first is None:
        return second
    if isinstance(second, RefusedError) and not isinstance(first, RefusedError):
        return second
    return first


@in_turn
def take_census(data: bytes, codec: Codec, domain: str, target: Target) -> Census:
    """Count a document's envelopes. Nothing is decoded or migrated."""
    return open_and_count(data, codec, domain, target)[0]


def open_and_count(data: bytes, codec: Codec, domain: str, target: Target) -> tuple[Census, Envelope | None]:
    """Take the census of a document, and return it with the outermost envelope if there is one."""
    taker = _CensusTaker(codec, target)
    root = None
    try:
        root = codec.open(data, domain)
        taker.visit(root, "")
    except PackageError as problem:
        taker.note(problem)
    except SYNTAX_ERRORS as error:
        taker.note(diagnose(data, error))
    return taker.census, root


def current_census(snapshots: Iterable[type[Snapshot]]) -> Census:
    """The census of a sound document whose envelopes have these shapes, which are all current."""
    return Census(Counter(map(_current_kind, snapshots)))


@per_record
def _current_kind(snapshot: type[Snapshot]) -> EnvelopeKind:
    return EnvelopeKind(snapshot.__name__, snapshot.__generation__, Outcome.CURRENT)


def readable_shape(envelope: Envelope, target: Target, *, nested: bool) -> type[Snapshot]:
    """The snapshot by which an envelope is read. Whatever is wrong with the envelope itself is raised."""
    ceiling = target.ceilings.get(envelope.domain, -1)
    for duplicate in envelope.duplicates:
        if duplicate.generation is not None and duplicate.generation > ceiling:
            target.snapshot_for(duplicate)  # which refuses it
    snapshot = target.snapshot_for(envelope)
    if envelope.duplicates:
        raise DamagedError(Reason.BAD_VALUE, f"a key stands twice in the envelope of {envelope.domain}")
    if not envelope.binary and envelope.members is None and not (nested and envelope.payload == b"null"):
        raise DamagedError(Reason.BAD_VALUE, f'the envelope of {envelope.domain} has no object as its "v"')
    if nested and envelope.value_first and snapshot is not target.shapes[envelope.domain]:
        raise DamagedError(
            Reason.VALUE_BEFORE_GENERATION,
            f'the old envelope of {envelope.domain} has "v" before "g", so the game does not migrate it',
        )
    return snapshot


def _outcome(envelope: Envelope, target: Target) -> Outcome:
    if envelope.generation == target.ceilings[envelope.domain]:
        return Outcome.CURRENT
    return Outcome.PENDING


class _CensusTaker:
    """Visits a document's envelopes. It goes on past a problem, so that damage hides no refusal."""

    def __init__(self, codec: Codec, target: Target) -> None:
        self._codec = codec
        self._target = target
        self._unknown: set[tuple[str, int | None]] = set()
        self.census = Census()

    def note(self, problem: PackageError, location: str = "") -> None:
        self.census.problem = problem_to_report(self.census.problem, problem.in_envelope(location))

    def visit(self, envelope: Envelope, location: str) -> None:
        children: list[tuple[str, Envelope | DamagedError]] = []
        try:
            snapshot = readable_shape(envelope, self._target, nested=bool(location))
            outcome = _outcome(envelope, self._target)
            if children_of(snapshot):
                children = list(self._codec.nested(envelope, snapshot))
                self._look_behind_duplicates(envelope, snapshot)
        except PackageError as problem:
            self.note(problem, location)
            outcome = Outcome.REFUSED if isinstance(problem, RefusedError) else Outcome.DAMAGED
            if envelope.duplicates and outcome is Outcome.DAMAGED:
                self._look_for_newer(envelope)
        for _, child in children:
            if isinstance(child, DamagedError):
                outcome = Outcome.DAMAGED
        self._count(envelope, outcome)
        for place, child in children:
            if isinstance(child, DamagedError):
                self.note(child, location)
            else:
                self.visit(child, location + place)

    def _look_behind_duplicates(self, envelope: Envelope, snapshot: type[Snapshot]) -> None:
        """Look for newer envelopes in the members that a later one with the same key replaces."""
        if not envelope.binary and envelope.members:
            for hidden in shadowed_envelopes(envelope, snapshot):
                self._look_for_newer(hidden)

    def _look_for_newer(self, envelope: Envelope) -> None:
        """Note a refusal in an envelope that the game reads and then drops. Nothing else there matters."""
        for duplicate in envelope.duplicates:
            self._look_for_newer(duplicate)
        try:
            snapshot = self._target.snapshot_for(envelope)
            for _, child in self._codec.nested(envelope, snapshot):
                if isinstance(child, Envelope):
                    self._look_for_newer(child)
            self._look_behind_duplicates(envelope, snapshot)
        except RefusedError as problem:
            self.note(problem)
            self._count(envelope, Outcome.REFUSED)
        except DamagedError:
            pass

    def _count(self, envelope: Envelope, outcome: Outcome) -> None:
        """Count an envelope. Strangers choose the generations, so only a few unknown ones are told apart."""
        generation = envelope.generation
        if generation not in self._target.registry.snapshots[envelope.domain]:
            if len(self._unknown) < MAX_UNKNOWN_GENERATIONS:
                self._unknown.add((envelope.domain, generation))
            if (envelope.domain, generation) not in self._unknown:
                generation = None
        self.census.counts[EnvelopeKind(envelope.domain, generation, outcome)] += 1
