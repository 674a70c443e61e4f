"""`upgrade PACKAGE --into DIR`."""

import os
import subprocess
from datetime import UTC, datetime

import pytest

import levelshift
from levelshift import UsageError
from levelshift.disk import operations
from levelshift.run_ids import new_run_id
from tests.support.catalogue import BIN
from tests.support.files import CONTAINERS, level_files, metadata_with, scaffold_files, unpacked, zipped


@pytest.fixture
def out(catalogue, monkeypatch):
    monkeypatch.chdir(catalogue.base)
    return catalogue.base / "out"


@pytest.mark.parametrize("container", CONTAINERS)
def test_the_package_is_written_under_its_own_name_and_nothing_else_is(catalogue, out, container):
    package = catalogue.add(f"a{container}", scaffold_files() | {"song.ogg": b"la"})
    before = catalogue.state()
    summary = levelshift.upgrade(package, to=3, into=out)
    assert (summary.exit_code, summary.counts) == (0, {"migrated": 1})
    assert catalogue.state() == before
    assert sorted(os.listdir(catalogue.base)) == ["catalogue", "out"]
    assert os.listdir(out) == os.listdir(catalogue.root) == [package.name]
    catalogue.upgrade()
    assert unpacked(out / package.name) == unpacked(package)


def test_a_current_package_is_copied_and_reported_if_asked(catalogue, out):
    package = catalogue.add("a.zip", level_files("typical.g3.json"))
    summary = levelshift.upgrade(package, to=3, into=out, reports=catalogue.reports)
    assert (out / "a.zip").read_bytes() == package.read_bytes()
    assert catalogue.verdicts(summary) == {"a.zip": "current"}
    assert [(row.file, row.action) for row in catalogue.rows("files", summary)] == [("a.zip", "copied")]


CANNOT = {
    "refused": level_files() | {"metadata.json": metadata_with(3, min_generation=4)},
    "old and cut": level_files() | {"level.json": b'{"g":1,"v":{'},
    "current and cut": level_files("typical.g3.json") | {"level.json": b'{"g":1,"v":{'},
    "no archive": b"plain text",
}


@pytest.mark.parametrize("case", CANNOT)
def test_a_package_that_cannot_be_upgraded_is_not_written(catalogue, out, case):
    out.mkdir()
    summary = levelshift.upgrade(catalogue.add("a.zip", CANNOT[case]), to=3, into=out)
    assert (summary.exit_code, os.listdir(out)) == (3, [])


def test_a_name_that_exists_stands_also_if_it_appears_meanwhile(catalogue, out, monkeypatch):
    package = catalogue.add("a.zip")
    rename = operations.rename_without_replacing

    def lose_the_race(*names):
        (out / "a.zip").write_bytes(b"theirs")
        return rename(*names)

    monkeypatch.setattr(operations, "rename_without_replacing", lose_the_race)
    for _ in ("meanwhile", "from the start"):
        with pytest.raises(UsageError, match="exists already"):
            levelshift.upgrade(package, to=3, into=out)
        assert os.listdir(out) == ["a.zip"]
        assert (out / "a.zip").read_bytes() == b"theirs"


def test_an_upload_into_a_catalogue_takes_its_target(catalogue, tmp_path):
    catalogue.add("a")
    catalogue.upgrade(to=2)
    package = catalogue.beside("incoming").add("b")
    assert levelshift.upgrade(package, into=catalogue.root / "new").target.endswith("mg 2")
    assert catalogue.upgrade(to=None).counts == {"current": 2}


def test_an_archive_among_its_media_does_not_make_it_a_catalogue(catalogue, out):
    package = catalogue.add("a", level_files() | {"stems.zip": zipped({"drums.wav": b"boom"})})
    assert levelshift.upgrade(package, to=3, into=out).counts == {"migrated": 1}
    assert os.listdir(out) == ["a"]


def test_a_link_gives_the_package_its_name(catalogue, out):
    link = catalogue.root / "1234"
    link.symlink_to(catalogue.add("blob-9f3"))
    summary = levelshift.upgrade(link, to=3, into=out, reports=catalogue.reports)
    assert os.listdir(out) == ["1234"]
    assert {row.file for row in catalogue.rows("files", summary)} == {
        f"1234/{name}" for name in level_files()
    }


def test_only_what_was_staged_days_ago_is_cleared(catalogue, out):
    out.mkdir()
    running = f".lvs-{new_run_id(datetime.now(UTC))}.part"
    for name in (".lvs-20200101T000000000000Z-abcd.part", running, ".lvs-notes.part"):
        (out / name).write_bytes(b"half")
    levelshift.upgrade(catalogue.add("a"), to=3, into=out)
    assert sorted(os.listdir(out)) == [running, ".lvs-notes.part", "a"]


def test_many_run_at_once(real):
    packages = [real.add(f"{number}.zip") for number in range(3)]
    out = real.base / "out"
    command = [BIN / "levelshift", "upgrade", "--to", "3", "--into", out]
    runs = [
        subprocess.Popen([*command, path], stdout=subprocess.DEVNULL) for path in [*packages, packages[0]]
    ]
    assert sorted(run.wait() for run in runs) == [0, 0, 0, 2]
    assert sorted(os.listdir(out)) == ["0.zip", "1.zip", "2.zip"]
