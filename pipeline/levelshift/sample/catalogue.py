"""A synthetic catalogue: a showcase of every case, then a mix like a real workshop's."""

import codecs
from enum import Enum, auto
from pathlib import Path
from random import Random

from msgspec import Struct

from levelshift.encoding import BLOB, JSON, Codec
from levelshift.encoding.records import Snapshot
from levelshift.results import Container
from levelshift.sample import content
from levelshift.sample.containers import pack, write_package
from levelshift.sample.metadata import manifest, metadata
from levelshift.sample.specimens import SpecimenFactory

# The start of `gpg --symmetric` output. What follows it here is noise, with no password.
_OPENPGP = b"\x8c\x0d\x04\x09\x03\x08"


class SpecialCase(Enum):
    """What makes a package unusual."""

    SCAFFOLD = auto()
    NULL_RECORD = auto()
    PROTECTED = auto()
    NO_METADATA = auto()
    WRAPPED = auto()
    COLLECTION = auto()
    NEWER_METADATA = auto()
    NEWER_CLAIM = auto()
    NEWER_THEME = auto()
    ENCRYPTED = auto()
    COMMENT = auto()
    TRAILING_COMMA = auto()
    CUT_SHORT = auto()
    NO_LEVEL = auto()


class Recipe(Struct, frozen=True):
    """One package to write. `generation` and `claim` are its metadata's."""

    container: Container = Container.FOLDER
    generation: int = 1
    claim: int = 1
    metadata: Codec = JSON
    level: Codec = JSON
    special_case: SpecialCase | None = None
    objects: int = 4
    audio_bytes: int = 2000
    every_model: bool = True
    title: str | None = None


# A snapshot's class name is its domain, so these two are named as the game's own are.
class ThemeData(Snapshot, generation=4):
    """A theme from a game that is not out yet."""


class LevelMeta(Snapshot, generation=4):
    """Metadata from a game that is not out yet."""


SHOWCASE = {
    "current": Recipe(generation=3),
    "old-json": Recipe(claim=-1, title="Scarlet Circuit"),
    "old-blob": Recipe(generation=2, metadata=BLOB, level=BLOB),
    "old-zip": Recipe(Container.ZIP, level=BLOB),
    "old-tar": Recipe(Container.TAR_GZ, generation=2),
    "cold-storage": Recipe(Container.TAR_ZST, metadata=BLOB),
    "scaffold": Recipe(claim=-1, special_case=SpecialCase.SCAFFOLD),
    "newer-metadata": Recipe(special_case=SpecialCase.NEWER_METADATA),
    "encrypted": Recipe(Container.ZIP, special_case=SpecialCase.ENCRYPTED),
    "comment": Recipe(special_case=SpecialCase.COMMENT),
    "no-claim": Recipe(generation=3, claim=-1),
    "null-record": Recipe(special_case=SpecialCase.NULL_RECORD),
    "scaffold-blob": Recipe(Container.ZIP, claim=-1, level=BLOB, special_case=SpecialCase.SCAFFOLD),
    "protected": Recipe(special_case=SpecialCase.PROTECTED),
    "no-metadata": Recipe(special_case=SpecialCase.NO_METADATA),
    "wrapped": Recipe(Container.ZIP, special_case=SpecialCase.WRAPPED),
    "collection": Recipe(special_case=SpecialCase.COLLECTION),
    "newer-claim": Recipe(generation=3, special_case=SpecialCase.NEWER_CLAIM),
    "newer-theme": Recipe(level=BLOB, special_case=SpecialCase.NEWER_THEME),
    "cut-short": Recipe(Container.TAR_GZ, special_case=SpecialCase.CUT_SHORT),
    "no-level": Recipe(special_case=SpecialCase.NO_LEVEL),
    "trailing-comma": Recipe(special_case=SpecialCase.TRAILING_COMMA),
}


def write_catalogue(folder: str, packages: int, seed: int) -> int:
    """Write the showcase and then a random mix, and return the bytes written.

    Each package has a random stream of its own, so a larger catalogue begins like a smaller one.
    """
    written = 0
    showcase = list(SHOWCASE.items())
    for index in range(packages):
        random = Random(f"{seed}/{index}")
        if index < len(showcase):
            name, recipe = showcase[index]
        else:
            name = f"workshop/{3_400_000_000 + index}"
            recipe = _random_recipe(random)
        written += write_recipe(Path(folder, name), recipe, random)
    return written


def write_recipe(path: Path, recipe: Recipe, random: Random) -> int:
    """Write one package, and return the bytes written. `path` has no extension yet."""
    files = package_files(recipe, random)
    if recipe.special_case is SpecialCase.ENCRYPTED:
        return write_package(
            path.parent, Container.FOLDER, {f"{path.name}.zip.gpg": _OPENPGP + random.randbytes(3000)}
        )
    if recipe.special_case is SpecialCase.CUT_SHORT:
        return write_package(
            path.parent, Container.FOLDER, {f"{path.name}.tar.gz": pack(Container.TAR_GZ, files)[:-500]}
        )
    if recipe.special_case is SpecialCase.WRAPPED:
        files = {f"My Level/{name}": data for name, data in files.items()}
        return write_package(path, Container.ZIP, files)
    return write_package(path, recipe.container, files)


def package_files(recipe: Recipe, random: Random) -> dict[str, bytes]:
    """The content of a package's files by name, in the game's order: metadata, level, media."""
    if recipe.special_case is SpecialCase.COLLECTION:
        return _collection(recipe.level, random)
    files = _metadata_file(recipe, random) | _level_file(recipe, random)
    files[content.AUDIO_FILE] = b"OggS" + random.randbytes(recipe.audio_bytes)
    files[content.IMAGE_FILE] = _image(random)
    return files


def _metadata_file(recipe: Recipe, random: Random) -> dict[str, bytes]:
    claim = 4 if recipe.special_case is SpecialCase.NEWER_CLAIM else recipe.claim
    null_record = recipe.special_case is SpecialCase.NULL_RECORD
    value = metadata(random, recipe.generation, claim, title=recipe.title, null_record=null_record)
    match recipe.special_case:
        case SpecialCase.NO_METADATA:
            return {}
        case SpecialCase.NEWER_METADATA:
            value = LevelMeta()
        case SpecialCase.COMMENT:
            return {"metadata.json": JSON.encode(value).replace(b'"tags":', b'"tags":/* more later */')}
        case SpecialCase.TRAILING_COMMA:
            return {"metadata.json": JSON.encode(value).removesuffix(b"}}") + b",}}"}
    return _document("metadata", recipe.metadata, value)


def _level_file(recipe: Recipe, random: Random) -> dict[str, bytes]:
    theme = None
    match recipe.special_case:
        case SpecialCase.NO_LEVEL:
            return {}
        case SpecialCase.PROTECTED if recipe.container is Container.FOLDER:
            return {"level.json.gpg": _OPENPGP + random.randbytes(2000)}
        case SpecialCase.SCAFFOLD:
            return _document("level", recipe.level, content.scaffold(random, recipe.objects, recipe.level))
        case SpecialCase.NEWER_THEME:
            theme = ThemeData()
    level = content.level(random, recipe.objects, recipe.level, every_model=recipe.every_model, theme=theme)
    return _document("level", recipe.level, level)


def _random_recipe(random: Random) -> Recipe:
    """Draw a package like those of a real workshop. One in 25 is a special case."""
    generation = random.choices((1, 2, 3), (45, 35, 20))[0]
    containers = (Container.FOLDER, Container.ZIP, Container.TAR_GZ, Container.TAR_ZST)
    return Recipe(
        container=random.choices(containers, (70, 18, 9, 3))[0],
        generation=generation,
        claim=-1 if generation == 1 and random.random() < 0.3 else 1,
        metadata=BLOB if random.random() < 0.15 else JSON,
        level=BLOB if random.random() < 0.3 else JSON,
        special_case=random.choice(list(SpecialCase)) if random.random() < 0.04 else None,
        objects=random.randrange(5, 30),
        every_model=random.random() < 0.1,
        audio_bytes=random.randrange(2000, 12_000),
    )


def _collection(codec: Codec, random: Random) -> dict[str, bytes]:
    theme = content.new_theme(random)
    shape = content.new_shape(random)
    effect = content.new_effect(random, SpecimenFactory(random))
    prefab = content.new_prefab(random, codec)
    return (
        _document("collection", codec, manifest(random))
        | _document(f"themes/{theme.thid}", codec, theme)
        | _document(f"shapes/{shape.shid}", codec, shape)
        | _document(f"effects/{effect.eid}", codec, effect)
        | _document(f"prefabs/{prefab.pfid}", codec, prefab)
        | {content.IMAGE_FILE: _image(random)}
    )


def _image(random: Random) -> bytes:
    return b"\x89PNG\r\n\x1a\n" + random.randbytes(300)


def _document(stem: str, codec: Codec, value: Snapshot) -> dict[str, bytes]:
    data = codec.encode(value)
    if codec is JSON:
        data = codecs.BOM_UTF8 + data  # as in the game's packages
    return {f"{stem}.{codec.name}": data}
