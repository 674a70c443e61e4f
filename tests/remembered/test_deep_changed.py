"""`--deep-changed`: every upload is checked once, and the report stays complete."""

import os
import random
import shutil

import pytest

import levelshift
from levelshift.stages import preflight
from tests.support.files import CONTAINERS, level_files, metadata_with
from tests.support.steps import obedient_migrations, titled

CURRENT = level_files("typical.g3.json")
CUT = CURRENT | {"level.json": CURRENT["level.json"][:-9]}
OWN_FILES = ["texture.png", "спрайт.png", "font.ttf"]


@pytest.fixture
def opened(monkeypatch):
    """The packages that runs have opened."""
    paths = set()
    real = preflight.open_package

    def open_package(job, package, scan):
        paths.add(package.found.path)
        return real(job, package, scan)

    monkeypatch.setattr(preflight, "open_package", open_package)
    return paths


def night(catalogue, **options):
    return catalogue.upgrade(deep_changed=True, **options)


def bases(catalogue, run):
    return {row.path: row.basis for row in catalogue.rows("outcomes", run)}


def comparable(rows):
    columns = ("run_id", "started_at", "seconds", "basis", "is_new")
    return sorted(str({k: v for k, v in vars(row).items() if k not in columns}) for row in rows)


@pytest.mark.parametrize("command", ["preflight", "upgrade"])
def test_a_remembered_night_reports_what_a_deep_run_does(catalogue, opened, command):
    levelshift.write_sample(catalogue.root, packages=60)
    run = getattr(catalogue, command)
    run(deep_changed=True)
    opened.clear()
    remembered = run(deep_changed=True)
    assert opened.isdisjoint(catalogue.packages(remembered))
    deep = run(deep=True)
    assert opened.issuperset(catalogue.packages(deep))
    assert set(bases(catalogue, remembered).values()) == {"remembered"}
    assert "remembered" not in bases(catalogue, deep).values()
    for table in ("packages", "outcomes"):
        expected = comparable(catalogue.rows(table, deep))
        assert comparable(catalogue.rows(table, remembered)) == expected


@pytest.mark.parametrize("container", CONTAINERS)
def test_an_upload_is_checked_once(catalogue, opened, container):
    catalogue.add("steady", CURRENT)
    catalogue.add(f"a{container}", CURRENT)
    night(catalogue)
    catalogue.add(f"a{container}", CUT)
    for expected in ({f"a{container}"}, set()):
        opened.clear()
        summary = night(catalogue)
        assert (summary.exit_code, summary.counts) == (3, {"current": 1, "damaged": 1})
        assert opened == expected


def test_an_overwrite_with_the_same_size_and_mtime_counts_as_changed(catalogue):
    level = catalogue.add("a", CURRENT) / "level.json"
    night(catalogue)
    status = level.stat()
    level.write_bytes(b"\0" * status.st_size)
    os.utime(level, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert night(catalogue).counts == {"damaged": 1}


def test_a_package_that_appears_inside_a_checked_one_is_found(catalogue):
    catalogue.add("a", CURRENT)
    night(catalogue)
    catalogue.add("a/extras/b.zip")
    assert catalogue.verdicts(night(catalogue)) == {"a": "current", "a/extras/b.zip": "migrated"}


def test_missing_media_follows_the_folder(catalogue):
    package = catalogue.add("a", CURRENT)
    assert catalogue.only_row(night(catalogue)).notes == ["missing_media"]
    for name in OWN_FILES:
        (package / name).write_bytes(b"media")
    assert catalogue.only_row(night(catalogue)).notes == []


def test_a_pending_package_that_a_preflight_checked_is_still_migrated(catalogue):
    catalogue.add("a")
    assert catalogue.preflight(to=3, deep_changed=True).counts == {"pending": 1}
    assert night(catalogue).counts == {"migrated": 1}


def test_a_rollback_counts_as_a_change(catalogue):
    catalogue.add("a")
    catalogue.rollback(run=night(catalogue).run_id)
    assert night(catalogue).counts == {"migrated": 1}


def test_it_holds_for_one_target_and_one_build(catalogue, monkeypatch):
    catalogue.add("a", CURRENT)
    night(catalogue)
    assert catalogue.preflight(to=2, deep_changed=True).counts == {"refused": 1}
    assert bases(catalogue, night(catalogue)) == {"a": "remembered"}
    monkeypatch.setattr("levelshift.stages.run_setup.__version__", "99")
    assert bases(catalogue, night(catalogue)) == {"a": "read"}


def test_the_weekly_check_finds_what_changes_no_time_and_the_night_repeats_it(catalogue, monkeypatch):
    level = catalogue.add("a", CURRENT) / "level.json"
    monkeypatch.setattr("levelshift.catalogue.stamps._digest", lambda values: "the same")
    night(catalogue)
    level.write_bytes(b"rot")
    assert night(catalogue).counts == {"current": 1}
    assert catalogue.preflight(deep=True).counts == {"damaged": 1}
    assert night(catalogue).counts == {"damaged": 1}


def test_failed_is_never_remembered(catalogue, opened):
    migrations = obedient_migrations(catalogue.base)
    catalogue.add("a", titled("raise"))
    for _ in range(2):
        opened.clear()
        assert night(catalogue, to=4, migrations=migrations).counts == {"failed": 1}
        assert opened == {"a"}


def flip_bytes(path, seed):
    data = bytearray(path.read_bytes())
    chooser = random.Random(seed)
    for _ in range(200):
        data[chooser.randrange(len(data))] ^= 1 << chooser.randrange(8)
    path.write_bytes(data)


DAMAGE = {
    "lost": lambda path: shutil.rmtree(path.parent),
    "emptied": lambda path: path.write_bytes(b""),
    "cut": lambda path: os.truncate(path, 5000),
    "another file": lambda path: path.write_bytes(b"not a database" * 99),
    "a folder": lambda path: (path.unlink(), path.mkdir()),
    **{f"flipped {seed}": lambda path, seed=seed: flip_bytes(path, seed) for seed in range(8)},
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_cache_costs_only_time(catalogue, damage):
    for number in range(12):
        catalogue.add(str(number), CURRENT | {"metadata.json": metadata_with(3, tags=[str(number)])})
    catalogue.add("cut", CUT)
    first = night(catalogue)
    (cache,) = (catalogue.reports / ".remembered").iterdir()
    DAMAGE[damage](cache)
    for _ in range(2):
        later = night(catalogue)
        assert later.exit_code == 3
        for table in ("packages", "outcomes"):
            expected = comparable(catalogue.rows(table, first))
            assert comparable(catalogue.rows(table, later)) == expected


def test_a_plain_run_keeps_no_cache(catalogue):
    catalogue.add("a")
    catalogue.upgrade()
    assert not (catalogue.reports / ".remembered").exists()
