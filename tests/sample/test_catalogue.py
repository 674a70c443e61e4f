import json
import re
import shutil
import subprocess
from collections import Counter
from itertools import product
from random import Random

import duckdb
import pytest

import levelshift
from levelshift.encoding import BLOB, JSON
from levelshift.encoding.records import Record, lineage, members_of, models_in
from levelshift.encoding.values import Item
from levelshift.results import Container
from levelshift.sample.catalogue import Recipe, SpecialCase, package_files, write_recipe
from tests.engine.engine import compare, decoded, migrate, target
from tests.support.catalogue import REPOSITORY
from tests.support.files import generation_and_claim, unpacked


def version_of(name, data):
    if name.endswith(".json"):
        return json.loads(data)["v"]["vrs"]
    return re.search(rb"logo\.png(\x03\0\0\0...|\xff{4})", data)[1]


def test_the_same_seed_gives_the_same_catalogue(tmp_path):
    for name, seed in {"a": 1, "b": 1, "c": 2}.items():
        levelshift.write_sample(tmp_path / name, packages=40, seed=seed)
    assert unpacked(tmp_path / "a") == unpacked(tmp_path / "b") != unpacked(tmp_path / "c")


def models_of(value):
    if isinstance(value, Record):
        yield from (model.__name__ for model in lineage(type(value)))
        value = tuple(getattr(value, name) for name in members_of(type(value)))
    if isinstance(value, Item):
        yield from models_of(value.value)
    for inner in value if type(value) is tuple else ():
        yield from models_of(inner)


@pytest.mark.parametrize("seed", range(3))
def test_a_level_uses_every_model_and_has_its_files(seed):
    text, binary = (package_files(Recipe(level=codec), Random(seed)) for codec in (JSON, BLOB))
    assert compare(text["level.json"], JSON, binary["level.blob"], BLOB, "Level", target()) == []
    declared = {name for domain in target().level_domains for name in models_in(target().shapes[domain])}
    assert set(models_of(decoded(text["level.json"], JSON, "Level", target()))) == declared
    findings = migrate(text["level.json"], JSON, "Level", target(), deep=True).findings
    assert findings.flaws == ()
    assert {path for each in findings.media for path in each.paths} == {"audio.ogg", "logo.png"} < text.keys()


def test_metadata_is_of_real_size():
    texts = [package_files(Recipe(every_model=False), Random(seed))["metadata.json"] for seed in range(400)]
    assert all(1000 < len(text) < 6000 for text in texts)
    assert 10 <= sum(b'"vrs":null' in text for text in texts) <= 35


def test_sample_data_is_what_the_command_writes(tmp_path):
    levelshift.write_sample(tmp_path / "sample", packages=22)
    written = list((tmp_path / "sample").iterdir())
    names = {path.name for path in (REPOSITORY / "sample_data").iterdir()}
    assert names == {"README.md", *(path.name for path in written)}
    for path in written:
        stored = REPOSITORY / "sample_data" / path.name
        if path.name not in ("encrypted.zip.gpg", "cut-short.tar.gz"):
            assert unpacked(path) == unpacked(stored), path.name


def test_sample_data_is_as_its_page_says(catalogue):
    shutil.copytree(REPOSITORY / "sample_data", catalogue.root, dirs_exist_ok=True)
    page = dict(
        re.findall(r"^\| `(\S+)` \|.*\| `(\w+)` \|$", (catalogue.root / "README.md").read_text(), re.M)
    )
    assert sum(path.stat().st_size for path in catalogue.paths()) < 1_000_000
    assert {path: row.outcome for path, row in catalogue.packages(catalogue.upgrade()).items()} == page


@pytest.fixture(scope="module")
def every_recipe(tmp_path_factory):
    """A sample, and a package for each combination that another seed or a larger size could draw."""
    root = tmp_path_factory.mktemp("every-recipe")
    levelshift.write_sample(root, packages=60, seed=7)
    containers = (Container.FOLDER, Container.ZIP, Container.TAR_GZ, Container.TAR_ZST)
    versions = ((1, -1), (1, 1), (2, 1), (3, 1))
    combinations = product((None, *SpecialCase), containers, versions, (JSON, BLOB), (JSON, BLOB))
    for number, (special_case, container, (generation, claim), metadata, level) in enumerate(combinations):
        recipe = Recipe(
            container, generation, claim, metadata, level, special_case, every_model=number % 7 == 0
        )
        write_recipe(root / "combinations" / str(number), recipe, Random(number))
    return root


@pytest.mark.slow
@pytest.mark.parametrize("deep", [False, True])
@pytest.mark.parametrize("to", ["1.2.0", "1.3.0", "1.4.0b1"])
def test_no_sample_package_is_our_fault(catalogue, every_recipe, generation4, to, deep):
    catalogue.root = every_recipe
    migrations = generation4 if to == "1.4.0b1" else None
    summary = catalogue.upgrade(to=to, deep=deep, dry_run=True, migrations=migrations)
    assert summary.counts.keys() - {"current"} == {"pending", "refused", "locked", "damaged"}


@pytest.mark.slow
def test_five_thousand_packages(real, tmp_path):
    levelshift.write_sample(real.root, packages=5000, seed=3)
    original = shutil.copytree(real.root, tmp_path / "original")
    summary = real.upgrade(to="1.3.0")
    rows, rewritten = real.packages(summary), Counter()
    assert len(rows) == 5000 and summary.counts.keys() == {
        "current",
        "migrated",
        "refused",
        "locked",
        "damaged",
    }
    for path, row in rows.items():
        new, old = real.root / path, original / path
        if row.outcome != "migrated":
            assert unpacked(new) == unpacked(old) if new.is_dir() else new.read_bytes() == old.read_bytes()
            continue
        before, after = unpacked(old), unpacked(new)
        (metadata,) = (name for name in after if "metadata." in name)
        before[metadata] = before[metadata].replace(b",}}", b"}}") if "json" in metadata else before[metadata]
        generation, claim = generation_and_claim(metadata, before[metadata])
        expected = (3, claim if "level_unverified" in row.notes else 1)
        assert generation_and_claim(metadata, after[metadata]) == expected
        assert version_of(metadata, after[metadata]) == version_of(metadata, before[metadata])
        assert list(after) == list(before)
        assert all(after[name] == before[name] for name in after if not name.endswith((".json", ".blob")))
        rewritten[generation, metadata.rpartition(".")[2]] += 1
        checker = {
            "zip": ["unzip", "-tq"],
            "tar.gz": ["tar", "-tzf"],
            "tar.zst": ["tar", "--zstd", "-tf"],
        }.get(row.container)
        if checker and shutil.which("zstd" if row.container == "tar.zst" else checker[0]):
            subprocess.run([*checker, new], check=True, stdout=subprocess.DEVNULL)
    reported = duckdb.sql(
        f"SELECT from_generation, encoding, count(*) FROM '{real.reports}/outcomes/*.parquet'"
        " WHERE domain = 'LevelMeta' AND domain_outcome = 'migrated' GROUP BY ALL"
    ).fetchall()
    assert {(generation, encoding): count for generation, encoding, count in reported} == rewritten
    assert {row.container for row in rows.values() if row.outcome == "migrated"} == {
        "folder",
        "zip",
        "tar.gz",
        "tar.zst",
    }
    state = real.state()
    assert real.upgrade().counts["current"] == summary.counts["current"] + summary.counts["migrated"]
    assert real.state() == state
