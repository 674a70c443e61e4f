"""Synthetic level metadata of 1 to 6 kB, and a collection's manifest. Every name in them is made up."""

from collections.abc import Callable
from random import Random
from typing import Any, TypeVar

from levelshift.encoding.records import Record, Snapshot
from levelshift.encoding.values import Timestamp
from levelshift.sample.content import guid, texture
from levelshift.versions import v1, v2, v3

_Resource = TypeVar("_Resource")

_FIRST = ("Amber", "Brittle", "Cobalt", "Hollow", "Iron", "Lunar", "Quiet", "Scarlet", "Tidal", "Wild")
_SECOND = ("Cascade", "Circuit", "Furnace", "Garden", "Harbour", "Lattice", "Parade", "Signal", "Spiral")
_TAGS = ("boss", "short", "lasers", "synthwave", "hard", "弾幕")
_SENTENCES = (
    "Stay near the centre until the drums come in.",
    "The second half is faster, and has no checkpoint.",
    "Made for a weekend jam and polished since.",
    "Contains flashing lights.",
    "Thanks to everyone who tested the last wave.",
)
_TERMS = "Free to use in levels that are given away. Credit the author, and link to the page of the work. "
_TEXTURE = 2
_AUDIO = 3
_FONT = 4
_YEAR_2026 = 639_028_224_000_000_000


def metadata(
    random: Random, generation: int, claim: int, *, title: str | None = None, null_record: bool = False
) -> Snapshot:
    """A level's metadata, of about 3 kB as JSON. One in twenty has no version."""
    record: type[Record] = v1.ResourceMeta if generation == 1 else v2.ResourceMeta
    kinds = [_AUDIO, *random.choices((_TEXTURE, _FONT), (4, 1), k=random.randrange(1, 9))]
    records: list[Record | None] = [_resource(random, record, kind, -1 - n) for n, kind in enumerate(kinds)]
    if null_record:
        records.append(None)
    version = f"{random.randrange(1, 3)}.{random.randrange(10)}"
    members: dict[str, Any] = {
        "level_id": guid(random),
        "name": _name(random, title or _title(random)),
        "desc": v1.StringValue(v=" ".join(random.sample(_SENTENCES, random.randrange(1, 5)))),
        "vrs": None if random.random() < 0.05 else version,
        "license": _licence(random),
        "authors": (_author(random, "level design"),),
        "resources_meta": tuple(records),
        "age_rating": random.choice((0, 3, 6, 12)),
        "tags": tuple(random.sample(_TAGS, random.randrange(4))),
        "duration": random.randrange(90, 480) / 2,
        "min_generation": claim,
    }
    if generation == 1:
        return v1.LevelMeta(**members)
    if generation == 2:
        return v2.LevelMeta(**members)
    return v3.LevelMeta(**members, difficulty=random.randrange(11))


def manifest(random: Random) -> v2.ResourceCollection:
    """The manifest of a collection with one texture of its own."""
    return v2.ResourceCollection(
        collection_id=guid(random),
        name=v1.StringValue(v="Starter kit"),
        authors=(_author(random, "art"),),
        license=_licence(random),
        textures=(texture(),),
        resources_meta=(_resource(random, v2.ResourceMeta, _TEXTURE, -1),),
    )


def _resource(random: Random, record: Callable[..., _Resource], kind: int, number: int) -> _Resource:
    url = f"https://example.org/works/{random.randrange(10**6)}"
    return record(
        resource_type=kind,
        resource_id=number,
        title=v1.StringValue(v=_title(random)),
        desc=v1.StringValue(v=random.choice(("", None, "Cut and recoloured for this level."))),
        url=None if random.random() < 0.1 else url,
        license=_licence(random),
        permissions=(_permission(random),) if random.random() < 0.05 else (),
        hashes=(f"sha256:{random.getrandbits(256):064x}",),
        src=random.choice(((), (), None, (v1.StringValue(v="From the author's own page"),))),
        authors=(_author(random, "music" if kind == _AUDIO else "art"),),
        featured=kind == _AUDIO,
    )


def _permission(random: Random) -> v1.PermissionGrant:
    return v1.PermissionGrant(
        grantor=_author(random, ""),
        permission_scope=1,
        granted_at=Timestamp(_YEAR_2026 + random.randrange(10**7) * 10**7),
        proof_text="Asked by mail, and the author agreed.",
    )


def _licence(random: Random) -> v1.License:
    draw = random.random()
    if draw < 0.1:
        return v1.CustomLicense(name="The author's terms", url=None, text=_TERMS)
    if draw < 0.2:
        return v1.NoSpecifiedLicense(src=random.randrange(4))
    return v1.TypicalLicense(license_type=random.choice((100, 101, 103)))


def _name(random: Random, title: str) -> v1.Text:
    if random.random() < 0.85:
        return v1.StringValue(v=title)
    return v1.StringLocalized(strs=(v1.StringLanguage(lang="ja", v="弾幕の庭"), v1.StringLanguage(v=title)))


def _title(random: Random) -> str:
    return f"{random.choice(_FIRST)} {random.choice(_SECOND)}"


def _author(random: Random, credit: str) -> v1.Author:
    name = v1.StringValue(v=f"sample_author_{random.randrange(400)}")
    return v1.Author(name=name, credit=v1.StringValue(v=credit))
