"""Ways to call the engine on one document, and seeded documents to call it on."""

import json
import struct
from functools import cache
from pathlib import Path
from random import Random
from uuid import UUID

from msgspec.structs import replace

from levelshift.encoding import BLOB, JSON
from levelshift.encoding.json import at_once, strict
from levelshift.encoding.json import writer as json_writer
from levelshift.encoding.json.text import SYNTAX_ERRORS
from levelshift.encoding.records import Record, fields_in, members_of
from levelshift.encoding.values import Envelope, Item, Opaque, Span, Timestamp
from levelshift.encoding.wire import Child, Children, Family, Integer, ListOf, Model, Scalar, to_f32
from levelshift.engine.census import open_and_count
from levelshift.engine.comparing import differences
from levelshift.engine.documents import rewrite, upgrade_document
from levelshift.engine.loader import load_registry
from levelshift.engine.proof import prove
from levelshift.engine.target import Target
from levelshift.problems import PackageError
from levelshift.versions import v1

REHEARSAL = Path(__file__).parent.parent / "rehearsal"
CODECS = {"json": JSON, "blob": BLOB}
HEAD = "from levelshift.versions import v1, v2, v3\nfrom levelshift.versions.authoring import *\n"


@cache
def target(to=None):
    """A built-in generation, or the rehearsal for 4 and 5."""
    return Target(load_registry(str(REHEARSAL) if to in (4, 5) else None), to)


def future(folder, *sources):
    """The target of a folder with these generations, from 4 on."""
    for number, source in enumerate(sources, 4):
        release = f"RELEASES = [Release(gv='1.{number}.0', sv='1.{number}.0', mg={number})]\n"
        (folder / f"v{number}").mkdir()
        (folder / f"v{number}/__init__.py").write_text(HEAD + release + source)
    return Target(load_registry(str(folder)), None)


def proven(folder, *sources):
    """The same, once it has passed the proof, as a run has it."""
    to = future(folder, *sources)
    prove(to)
    return to


def migrate(data, codec, domain, to, **options):
    """The result, or its problem raised."""
    upgraded = upgrade_document(data, codec, domain, to, **options)
    if upgraded.census.problem:
        raise upgraded.census.problem
    return upgraded


def rewritten(data, codec, domain, shortcuts, to=None):
    """The new bytes and the losses, with the shortcuts or without, or else the problem."""
    to = to or target(4)
    census, root = open_and_count(data, codec, domain, to)
    if census.problem or not census.outdated:
        return said(census.problem)
    try:
        return rewrite(root, codec, to, None, with_shortcuts=shortcuts)
    except PackageError as problem:
        return said(problem)
    except SYNTAX_ERRORS:
        return "not UTF-8"


def compare(old, old_codec, new, new_codec, domain, to):
    found = differences(old, old_codec, new, new_codec, domain, to.registry)
    return [(difference.location, difference.old, difference.new) for difference in found]


def decoded(data, codec, domain, to):
    """With every nested envelope decoded too."""

    def opened(value):
        if isinstance(value, Envelope):
            snapshot = codec.decode(value, to.snapshot_for(value))
            return replace(
                snapshot, **{name: opened(getattr(snapshot, name)) for name in members_of(type(snapshot))}
            )
        if type(value) is tuple and value and isinstance(value[0], Item):
            inside = [opened(item.value) for item in value]
            return tuple(Item(getattr(each, next(iter(members_of(type(each))))), each) for each in inside)
        return value

    return opened(codec.open(data, domain))


def by_value(data):
    return json.loads(data, parse_float=lambda text: to_f32(float(text)))


def compact(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()


class Values:
    """Random values of any declared type. `nulls` is how often one that can be null is."""

    def __init__(self, seed, nulls=0.1, to=None):
        self.random = Random(seed)
        self.nulls = nulls
        self.shapes = (to or target(3)).shapes

    def record(self, model: type[Record]):
        if model is v1.Modification:
            return self.override()
        return model(**{name: self.value(m.wire, m.default) for name, m in members_of(model).items()})

    def override(self):
        number, (_, member) = self.random.choice(list(fields_in(v1.GameLevel).items()))
        is_item = isinstance(member.wire, ListOf) and self.random.random() < 0.3
        value = self.value(member.wire.item if is_item else member.wire)
        key = v1.ModificationKey(id=self.random.randrange(99), f=number, i=0 if is_item else -1)
        return v1.Modification(key=key, v=Opaque(json_writer.encode(value)))

    def value(self, wire, default=None):
        random = self.random
        nullable = isinstance(wire, ListOf | Model | Family) or wire in (Scalar.TEXT, Scalar.VERSION)
        if isinstance(wire, Model) and wire.record.__declaration__.bare:
            nullable = False
        if nullable and random.random() < self.nulls and getattr(wire, "null_in_blob", True):
            return None
        match wire:
            case Integer():
                return random.choice((0, 1, 1, random.choice(wire.bounds)))
            case Model(record):
                return self.record(record)
            case Family(forms):
                return self.record(random.choice(forms))
            case ListOf(item, key):
                items = [self.value(item) for _ in range(random.randrange(3))]
                return tuple(each for each in items if each is not None or not key)
            case Child(domain):
                return self.record(self.shapes[domain])
            case Children(domain):
                values = [self.record(self.shapes[domain]) for _ in range(random.randrange(2))]
                return tuple(Item(getattr(each, next(iter(members_of(type(each))))), each) for each in values)
        return self.scalar(wire, default)

    def scalar(self, wire, default):
        random = self.random
        match wire:
            case Scalar.BOOL:
                return random.random() < 0.5
            case Scalar.FLOAT:
                return to_f32(random.uniform(-1, 1) * 10 ** random.randrange(-9, 12))
            case Scalar.TEXT:
                return "".join(random.choices('ab "\\\n,]}é弾😀', k=random.randrange(5)))
            case Scalar.GUID:
                return str(UUID(int=random.getrandbits(128)))
            case Scalar.VERSION:
                return ".".join(str(random.randrange(10**9)) for _ in range(random.randrange(2, 5)))
            case Scalar.TIMESTAMP:
                return Timestamp(random.randrange(3155378975999999999))
            case Scalar.SPAN:
                return Span(random.randrange(1, 9999), random.randrange(1, 9999), random.randrange(4))
        return default


class Pairs(list):
    """A JSON object in which a key can stand twice."""


class Text(str):
    """JSON text that is written as it is."""


ODDITIES = [
    *("null", "5", "-0", "2.5", "1e999", "1E-05", "256", "99999999999", "true", '"12"', '"sixty"', '"NaN"'),
    *("[]", "{}", "[1]", "[0,null]", "[9,{}]", "[0,{},1]", '["stringvalue",{}]', '[0,{"v":5}]', "[3,{}]"),
    *('"2026-03-01T12:00:00"', '"2026-03-01\\u005412:00:00"', '"\\/Date(0)\\/"', '"01.020"', '"1.0\\n"'),
    *('"B7A69584736241508F9EADBCCBDAE9F8"', "[" * 70 + "]" * 70, '{"g":9,"v":{}}', '"\udcff"'),
]


def spoilt(data, random):
    """The same JSON with one to three oddities, such as a person or another tool might leave."""
    root = json.loads(data, object_pairs_hook=Pairs, parse_float=Text)
    for _ in range(random.randrange(1, 4)):
        # Half of the time near the top, where the envelopes are.
        holders = list(_holders(root, random.choice((4, 99))))
        holder = random.choice(holders)
        index = random.randrange(len(holder))
        odd = Text(random.choice(ODDITIES))
        if not isinstance(holder, Pairs):
            holder[index] = odd
            continue
        key, value = holder[index]
        edits = [
            [(key, odd)],
            [(key, odd), (key, value)],
            [(key, value), (key, odd)],
            [(key, value), (random.choice(("extra", "hold", "tags", "dia", "\udcff")), odd)],
            [(key, value), (key, value)],
            [] if len(holder) > 1 else [(key, odd)],
        ]
        holder[index : index + 1] = random.choice(edits)
    return _text(root, random.choice((",", ",", ",", ", "))).encode(errors="surrogateescape")


def _holders(value, depth):
    if isinstance(value, list) and value and depth:
        yield value
        for inner in value:
            yield from _holders(inner[1] if isinstance(value, Pairs) else inner, depth - 1)


def _text(value, comma):
    if isinstance(value, Text):
        return value
    if isinstance(value, Pairs):
        return "{" + comma.join(f'"{key}":{_text(inner, comma)}' for key, inner in value) + "}"
    if isinstance(value, list):
        return "[" + comma.join(_text(inner, comma) for inner in value) + "]"
    return json.dumps(value, ensure_ascii=False)


def envelope_bytes(domain, generation, content):
    return (
        struct.pack("<i", len(domain))
        + domain.encode()
        + struct.pack("<ii", generation, len(content))
        + content
    )


def level(seed, nulls=0.05):
    return Values(seed, nulls).record(v1.Level)


def said(problem):
    return problem and (problem.reason, str(problem))


def in_parts(monkeypatch):
    """From now on, no document and no envelope is short enough to be decoded at once."""
    monkeypatch.setattr(at_once, "LONGEST_AT_ONCE", 0)
    monkeypatch.setattr(strict, "_LONGEST_PAYLOAD", 0)


def without_strict_types(monkeypatch):
    """From now on, the general reader does all the checking."""
    in_parts(monkeypatch)
    monkeypatch.setattr(strict, "LONGEST_TRIED_WHOLE", 0)
    monkeypatch.setattr(strict, "LONGEST_UNCOUNTED", 0)
