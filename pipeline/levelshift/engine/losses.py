"""Recording what a migration drops or substitutes, within bounds that no package can raise."""

from collections import defaultdict
from collections.abc import Iterable, Set

from msgspec import Raw, Struct
from msgspec.structs import replace

from levelshift.encoding.json import writer as json_writer
from levelshift.encoding.records import Record, members_of
from levelshift.encoding.values import ABSENT
from levelshift.engine.changes import GenerationChanges
from levelshift.engine.functions import Function
from levelshift.engine.nesting import as_plain
from levelshift.results import Loss, LossKind
from levelshift.spelling import readable

MAX_VALUE_BYTES = 64 << 10
"""The most that a row shows of an old or a new value. The journal has the whole original."""
MAX_ROWS_OF_A_MEMBER = 100
MAX_ROWS = 2000
MAX_TEXT = 1 << 20
"""Characters of values and locations in one package's rows."""

_LONGEST_LOCATION = 1000
_CUT = b"..."
_REST = ""
"""The old value of a row that stands for the rest. No JSON text is empty."""


class LossLedger:
    """A package's rows. Past a limit, a member's further losses are only counted, in one row."""

    def __init__(self) -> None:
        self._rows: list[Loss] = []
        self._listed: defaultdict[str, int] = defaultdict(int)
        self._rest: defaultdict[str, int] = defaultdict(int)
        self._room = MAX_ROWS
        self._text = 0

    def has_room(self, member: str) -> bool:
        """Whether this member's next loss gets a row of its own."""
        if member in self._rest or self._listed[member] >= MAX_ROWS_OF_A_MEMBER:
            return False
        return self._room > 0 and self._text < MAX_TEXT

    def add(self, loss: Loss) -> None:
        """List a loss, or count it with the rest."""
        if loss.old_value != _REST and self.has_room(loss.member):
            self._rows.append(loss)
            self._listed[loss.member] += 1
            self._room -= 1
            self._text += len(loss.location) + len(loss.old_value) + len(loss.new_value or "")
            return
        if loss.member not in self._rest:
            self._rows.append(replace(loss, old_value=_REST, new_value=None))
        self._rest[loss.member] += loss.count

    def rows(self) -> tuple[Loss, ...]:
        """The rows, in the order in which they were added."""
        return tuple(
            replace(row, count=self._rest[row.member]) if row.old_value == _REST else row
            for row in self._rows
        )


def losses_of_package(losses: Iterable[Loss]) -> tuple[Loss, ...]:
    """Join the losses of a package's documents, within one ledger's bounds.

    The result can be joined again.
    """
    ledger = LossLedger()
    for loss in losses:
        ledger.add(loss)
    return ledger.rows()


class LossOrigin(Struct, frozen=True):
    """The envelope that is being migrated."""

    domain: str
    from_generation: int
    to_generation: int
    envelope: str = ""
    accounted_outside: Set[str] = frozenset()
    """The locations in it for which a function of a domain around it has accounted."""
    relocated: tuple[str, str] = ("", "")
    """The start of a location as the walk has it, and as the file has it, if those differ."""


class Losses:
    """Collects what a step drops or substitutes. Locations are JSON Pointers into the old value."""

    def __init__(
        self,
        ledger: LossLedger,
        origin: LossOrigin,
        changes: GenerationChanges,
        model: type[Record],
        prefix: str,
    ) -> None:
        self._ledger = ledger
        self._origin = origin
        self.changes = changes
        self.model = model
        self.prefix = prefix
        """The location of this collector's record in its envelope."""
        self.accounted: set[str] = set()
        """The locations that the step has accounted for."""
        self._known: set[str] = set()
        """The same, and every location above one of them."""
        self._recorded: set[tuple[LossKind, str]] = set()
        self.carried: dict[object, tuple[Record, Record]] = {}
        """By its identity, each record of which `carry` has made a new one, with that one."""
        self.function: Function | None = None
        """The function that has been handed this collector."""

    @property
    def from_generation(self) -> int:
        """The generation that the envelope is being migrated from."""
        return self._origin.from_generation

    @property
    def to_generation(self) -> int:
        """The generation that the envelope is being migrated to."""
        return self._origin.to_generation

    def at(self, location: str) -> "Losses":
        """The same collector, for a record nested at `location`."""
        # A shallow copy, so that both share their sets.
        nested = object.__new__(Losses)
        vars(nested).update(vars(self))
        nested.prefix += location
        return nested

    def for_function(self, function: Function) -> "Losses":
        """The same collector, to be handed to one of a generation's functions."""
        same = self.at("")
        same.function = function
        return same

    def about(self, model: type[Record]) -> "Losses":
        """The same collector, for a value of this model."""
        if self.model is model:
            return self
        same = self.at("")
        same.model = model
        return same

    def knows(self, location: str) -> bool:
        """Whether the step has said what became of this value, or of anything in it."""
        return self.prefix + location in self._known or self.accounts_for(location)

    def accounts_for(self, location: str) -> bool:
        """Whether the step has said what became of this value as a whole."""
        place = self.prefix + location
        return place in self.accounted or place in self._origin.accounted_outside

    def has_lost(self, location: str) -> bool:
        """Whether this value is recorded as a loss."""
        place = self.prefix + location
        return (LossKind.DROPPED, place) in self._recorded or (LossKind.SUBSTITUTED, place) in self._recorded

    def moved(self, location: str) -> None:
        """Say that a value lives on whole, under another name or in another form."""
        place = self.prefix + location
        self.accounted.add(place)
        while place and place not in self._known:
            self._known.add(place)
            place = place.rpartition("/")[0]

    def dropped(self, location: str, old: object) -> None:
        """Record that a value is gone."""
        self.add(LossKind.DROPPED, location, old)

    def substituted(self, location: str, old: object, new: object) -> None:
        """Record that a value has made way for another."""
        self.add(LossKind.SUBSTITUTED, location, old, new)

    def add(self, kind: LossKind, location: str, old: object, new: object = None) -> None:
        """Record a loss of any kind, once."""
        place = self.prefix + location
        if old is ABSENT or (kind, place) in self._recorded:
            return
        self._recorded.add((kind, place))
        self.moved(location)
        key = location.removeprefix("/").partition("/")[0]
        record_loss(self._ledger, self._origin, kind, member_name(self.model, key), place, old, new)


def member_name(model: type[Record] | None, key: str) -> str:
    """The name by which losses are grouped. Strangers choose undeclared keys, so those share one."""
    if model is None:
        return "*"
    return f"{model.__name__}.{key if key in members_of(model) else '*'}"


def record_loss(
    ledger: LossLedger,
    origin: LossOrigin,
    kind: LossKind,
    member: str,
    location: str,
    old: object,
    new: object,
) -> None:
    """Add one loss. Its values are spelt out only if it gets a row of its own."""
    old_text = _REST
    new_text = None
    if ledger.has_room(member):
        old_text = _describe(old)
        if kind is LossKind.SUBSTITUTED:
            new_text = _describe(new)
    place = readable(location.replace(*origin.relocated, 1)[:_LONGEST_LOCATION])
    loss = Loss(
        origin.domain,
        origin.from_generation,
        origin.to_generation,
        kind,
        place,
        old_text,
        new_text,
        envelope=origin.envelope,
        member=member,
    )
    ledger.add(loss)


def cut_json(text: bytes, limit: int) -> str:
    """Other people's JSON in at most `limit` bytes, with dots where it was cut."""
    # Bytes that are not UTF-8 grow when they are spelt out, so that comes first.
    data = text[: limit + 4].decode(errors="backslashreplace").encode()
    if len(data) > limit:
        data = data[: limit - len(_CUT)] + _CUT
    return data.decode(errors="ignore")


def _describe(value: object) -> str:
    """A value as JSON text, whichever encoding it came from."""
    if isinstance(value, Raw):  # it may be most of the document, so it is cut before it is copied
        value = Raw(memoryview(value)[: 2 * MAX_VALUE_BYTES])
    text = json_writer.encode(as_plain(value))
    return cut_json(text, MAX_VALUE_BYTES) or '""'
