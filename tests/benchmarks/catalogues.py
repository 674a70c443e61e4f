"""The benchmark's catalogues. Run as `catalogues.py NAME FOLDER`, so that its memory is not counted."""

import os
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from random import Random

from levelshift.encoding import BLOB, JSON
from levelshift.results import Container
from levelshift.sample.catalogue import Recipe, package_files
from levelshift.sample.containers import write_package

OBJECT_BYTES = 740
MIX = [Container.FOLDER] * 7 + [Container.ZIP] * 2 + [Container.TAR_GZ]


def mixed_package(folder, index, current):
    random = Random(index)
    # One level in 97 is huge, which gives every container some.
    level_bytes = 15e6 if index % 97 == 2 else random.uniform(0.2e6, 2e6)
    recipe = Recipe(
        container=MIX[index % 10],
        generation=3 if current else random.choice((1, 2)),
        metadata=BLOB if current and random.random() < 0.15 else JSON,
        objects=int(level_bytes / OBJECT_BYTES),
        audio_bytes=int(random.uniform(2e6, 8e6)),
    )
    write_package(folder / str(index), recipe.container, package_files(recipe, random))


def mixed(folder, packages, current):
    with ProcessPoolExecutor() as pool:
        list(pool.map(mixed_package, [folder] * packages, range(packages), [current] * packages))


def level_package(folder, index, codec, objects=None):
    """Current metadata and little media, so that the level is all of the work."""
    random = Random(index)
    level_bytes = 15e6 if index % 67 == 2 else random.uniform(0.2e6, 2e6)
    recipe = Recipe(generation=3, level=codec, objects=objects or int(level_bytes / OBJECT_BYTES))
    write_package(folder / str(index), Container.FOLDER, package_files(recipe, random))


def levels(folder, codec):
    for index in range(200):
        level_package(folder, index, codec)


def multiply(originals, folder, packages):
    """Each copy has its own metadata file. Levels, media and archives are hard links, to fit on a disk."""
    folder.mkdir()
    sources = [
        (path, list(path.iterdir()) if path.is_dir() else None) for path in sorted(originals.iterdir())
    ]
    for index in range(packages):
        source, files = sources[index % len(sources)]
        copy = folder / f"{index}{''.join(source.suffixes)}"
        if files is None:
            os.link(source, copy)
            continue
        copy.mkdir()
        for file in files:
            if file.stem == "metadata":
                (copy / file.name).write_bytes(file.read_bytes())
            else:
                os.link(file, copy / file.name)


def small(folder, packages, authors=0):
    """Two thirds of them need migrating. With `authors`, each of those has a folder for their own."""
    for index in range(packages):
        random = Random(index)
        recipe = Recipe(
            generation=random.choice((1, 2, 3)),
            metadata=BLOB if random.random() < 0.15 else JSON,
            every_model=False,
        )
        parent = folder / f"author {index % authors}" if authors else folder
        write_package(parent / str(index), Container.FOLDER, package_files(recipe, random))


def uploads(folder, codec, generations):
    """10,000 folders, whose documents take 13 kB each as JSON."""
    for index in range(10_000):
        random = Random(index)
        generation = random.choice(generations)
        recipe = Recipe(generation=generation, metadata=codec, level=codec, objects=12, every_model=False)
        write_package(folder / str(index), Container.FOLDER, package_files(recipe, random))


def folders(folder, packages):
    originals = folder.with_name(folder.name + "-originals")
    small(originals, 1000)
    multiply(originals, folder, packages)


def second_night(folder):
    originals = folder.with_name(folder.name + "-originals")
    mixed(originals, 200, current=True)
    multiply(originals, folder, 20_000)


def large_media(folder):
    files = package_files(Recipe(), Random(0)) | {"audio.ogg": os.urandom(500_000_000)}
    for container in (Container.FOLDER, Container.ZIP, Container.TAR_GZ, Container.TAR_ZST):
        write_package(folder / "large", container, files)


BUILDERS = {
    "small-1": lambda folder: small(folder, 1),
    "small-3k": lambda folder: small(folder, 3000),
    "small-3k-by-author": lambda folder: small(folder, 3000, authors=100),
    "small-10k": lambda folder: small(folder, 10_000),
    "small-20k": lambda folder: small(folder, 20_000),
    "current-json": lambda folder: uploads(folder, JSON, [3]),
    "current-blob": lambda folder: uploads(folder, BLOB, [3]),
    "old-json": lambda folder: uploads(folder, JSON, [1, 2, 3]),
    "old-blob": lambda folder: uploads(folder, BLOB, [1, 2, 3]),
    "folders-10k": lambda folder: folders(folder, 10_000),
    "folders-100k": lambda folder: folders(folder, 100_000),
    "first-night": lambda folder: mixed(folder, 500, current=False),
    "second-night": second_night,
    "large-media": large_media,
    "levels-json": lambda folder: levels(folder, JSON),
    "levels-blob": lambda folder: levels(folder, BLOB),
    "objects-20k": lambda folder: level_package(folder, 0, JSON, 20_000),
    "objects-200k": lambda folder: level_package(folder, 0, JSON, 200_000),
}

if __name__ == "__main__":
    BUILDERS[sys.argv[1]](Path(sys.argv[2]))
