"""Finding and recording what a migration drops or substitutes, within bounds that no package can raise."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Set
from typing import Any

from msgspec import Raw, Struct
from msgspec.structs import replace

from levelshift.encoding.json import writer as json_writer
from levelshift.encoding.json.text import pointer
from levelshift.encoding.records import Member, Record, members_of, per_record, sources_of
from levelshift.encoding.values import ABSENT, Item, Opaque
from levelshift.engine.nesting import NestedDomain, Surroundings, as_plain
from levelshift.results import Loss, LossKind, readable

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


class LossList(LossLedger):
    """A ledger without limits, for the losses of one object that are still to be sorted out."""

    def has_room(self, member: str) -> bool:
        return True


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
    accounted: Set[str] = frozenset()
    """The locations in it for which a function of a domain around it has spoken."""


class Losses:
    """Collects what a step drops or substitutes. Locations are JSON Pointers into the old value."""

    def __init__(self, ledger: LossLedger, origin: LossOrigin, model: type[Record], prefix: str = "") -> None:
        self._ledger = ledger
        self._origin = origin
        self.model = model
        self.prefix = prefix
        """The location of this collector's record in its envelope."""
        self.spoken: set[str] = set()
        """The locations that the step has accounted for."""
        self._known: set[str] = set()
        """The same, and every location above one of them."""
        self._recorded: set[tuple[LossKind, str]] = set()
        self.carried: dict[object, Record] = {}
        """By identity, the records of which `carry` has made new ones."""
        self.bypassed: Set[str] = frozenset()
        """The record's members that go past the step in hand, and so are not its to lose."""
        self.surroundings: Surroundings | None = None
        """Those of the function in hand, for the computations that `carry` runs."""
        self.step_result: type[Record] | None = None
        """The model that the step in hand gives. The walk runs its computations, so `carry` does not."""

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
        nested.bypassed = frozenset() if location else self.bypassed
        return nested

    def for_function(self, surroundings: Surroundings, step_result: type[Record] | None = None) -> "Losses":
        """The same collector, to be handed to one of a generation's functions."""
        same = self.at("")
        same.surroundings = surroundings
        same.step_result = step_result
        return same

    def on_trial(self) -> "Losses":
        """A collector for the same record, whose losses are thrown away."""
        return Losses(LossLedger(), self._origin, self.model, self.prefix)

    def about(self, model: type[Record]) -> "Losses":
        """The same collector, for a value of this model. In a base's step, it stays about the heir."""
        if issubclass(self.model, model):
            return self
        same = self.at("")
        same.model = model
        return same

    def knows(self, location: str) -> bool:
        """Whether the step has said what became of this value, or of anything in it."""
        return self.prefix + location in self._known or self.spoke_for(location)

    def spoke_for(self, location: str) -> bool:
        """Whether the step has said what became of this value as a whole."""
        place = self.prefix + location
        return place in self.spoken or place in self._origin.accounted

    def moved(self, location: str) -> None:
        """Say that a value lives on whole, under another name or in another form."""
        place = self.prefix + location
        self.spoken.add(place)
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

    def copy(self, loss: Loss) -> None:
        """Record a loss that was found elsewhere, at its location from this record."""
        self._ledger.add(replace(loss, location=(self.prefix + loss.location)[:_LONGEST_LOCATION]))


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
    place = readable(location[:_LONGEST_LOCATION])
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


def shortened(text: bytes, limit: int) -> str:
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
    return shortened(text, MAX_VALUE_BYTES) or '""'


def account(old: Record, new: Record, losses: Losses) -> None:
    """Record whatever of `old` is not in `new`, so that a step cannot lose a value by forgetting it."""
    losses = losses.about(type(old))
    for name, successor_name in _successors(type(old), type(new), losses.to_generation):
        value = getattr(old, name)
        successor = getattr(new, successor_name) if successor_name else ABSENT
        if successor is value or name in losses.bypassed:
            continue
        # Equal integers are too common to show that one has moved.
        if not isinstance(value, int) and _has_arrived(value, old, new, losses.to_generation):
            continue
        if id(value) in losses.carried and successor not in (None, (), ABSENT):
            continue  # `carry` rebuilt it, and has accounted for its members
        account_for_member(members_of(losses.model)[name], value, successor, losses)
    if old.undeclared:
        travelled = set(new.undeclared)
        account_for_keys((pair for pair in old.undeclared if pair not in travelled), losses)


@per_record
def _successors(old: type[Record], new: type[Record], generation: int) -> list[tuple[str, str | None]]:
    """The name of each old member, with that of the new one that takes its value, if there is one."""
    successors = {source: name for name, source in sources_of(old, new, generation).items()}
    return [(name, successors.get(name)) for name in members_of(old)]


def _has_arrived(value: object, old: Record, new: Record, generation: int) -> bool:
    """Whether a value has moved to some member of `new`. One that held it before is no sign of that."""
    sources = sources_of(type(old), type(new), generation)
    for name in members_of(type(new)):
        held = getattr(new, name)
        if _is_same_value(value, held):
            held_it_before = name in sources and _is_same_value(getattr(old, sources[name]), held)
            if not held_it_before:
                return True
    return False


def _is_same_value(old: object, new: object) -> bool:
    """Whether one value is the other. Strings go by their text, since a blob's reader shares equal ones."""
    if isinstance(old, NestedDomain) and isinstance(new, NestedDomain):
        return old.domain_node is new.domain_node
    return old is new or (isinstance(old, str) and old == new)


def account_for_member(member: Member, old: Any, new: Any, losses: Losses) -> None:
    """Record what one member lost in becoming `new`, which is ABSENT if it is gone."""
    location = f"/{member.name}"
    if type(old) is tuple and type(new) in (tuple, list):
        account_for_items(location, old, tuple(new), losses)
    elif isinstance(old, NestedDomain) and (_is_same_value(old, new) or losses.spoke_for(location)):
        pass
    elif isinstance(old, NestedDomain) and losses.knows(location):
        # The domain is gone, and the step has spoken for only some of its members.
        node = old.domain_node
        inside = losses.at(location).about(node.shape)
        for name, each in members_of(node.shape).items():
            account_for_member(each, node.member(name), ABSENT, inside)
    elif losses.knows(location) or is_no_loss(member, old, new):
        pass
    elif new is ABSENT:
        losses.dropped(location, old)
    else:
        losses.substituted(location, old, new)


def is_no_loss(member: Member, old: Any, new: Any = ABSENT) -> bool:
    """Whether `old` says nothing that `new` does not. A member that is gone said nothing by its default."""
    if old is None or old == () or old == new:
        return True
    return new is ABSENT and bool(old == member.default)


def account_for_items(location: str, old: tuple[Any, ...], new: tuple[Any, ...], losses: Losses) -> None:
    """Record the items of a list that are neither in the new one, nor carried, nor spoken for."""
    if losses.spoke_for(location):
        return
    kept = Counter(map(_identity, new))
    for index, item in enumerate(old):
        place = f"{location}/{index}"
        identity = _identity(item)
        if kept[identity]:
            kept[identity] -= 1
        elif identity not in losses.carried and not losses.spoke_for(place):
            losses.dropped(place, item)


def account_for_keys(undeclared: Iterable[tuple[str, bytes]], losses: Losses) -> None:
    """Record undeclared keys that cannot travel on."""
    for key, text in undeclared:
        losses.add(LossKind.UNDECLARED, pointer(key), Opaque(text))


def _identity(item: object) -> object:
    """What tells an item from the others: a scalar's value, or a record's `id`, as equal ones are two."""
    if isinstance(item, (Record, tuple)):
        return id(item)
    if isinstance(item, Item):
        return _identity(item.value)
    if isinstance(item, NestedDomain):
        return id(item.domain_node)
    return (item,)
