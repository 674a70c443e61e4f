"""The reports of earlier releases are converted once, and lose nothing."""

import contextlib
import fcntl
import itertools
import os
import shutil

import duckdb
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest

import levelshift
from tests.report.support import QUERIES, queries
from tests.support.catalogue import REPOSITORY, Catalogue
from tests.support.faulty_disk import FaultyDisk, Killed
from tests.support.files import BROKEN
from tests.support.stride import STRIDE
from tests.support.users import as_nobody, needs_root

STORED = REPOSITORY / "tests/storage/stored"
RELEASES = ["0.1.0", "0.2.0", "0.3.0", "0.3.0-nights"]
NIGHTLY = {"to": None, "deep_changed": True, "tolerate": "known"}


def restore(catalogue, name):
    shutil.copytree(STORED / name, catalogue.base, dirs_exist_ok=True)
    for file in catalogue.root.glob("[!.]*/*"):
        os.utime(file, ns=(10**18, 10**18))  # as they were, which git does not keep


def assert_is_whole(reports, names):
    for name in names:
        for old in (STORED / name / "reports").glob("*/*.parquet"):
            before = pq.read_table(old)
            columns = [column for column in before.column_names if column != "schema_version"]
            after = pq.read_table(reports / old.parent.name / old.name)
            assert after.select(columns).to_pylist() == before.select(columns).to_pylist()
    run_ids = sorted(os.listdir(reports / "runs"))
    for table, schema in levelshift.SCHEMAS.items():
        assert sorted(os.listdir(reports / table)) == run_ids
        assert all(pq.read_schema(file).equals(schema) for file in (reports / table).iterdir())


def test_every_release_side_by_side_keeps_every_value_and_gets_one_schema(catalogue):
    for name in RELEASES:
        shutil.copytree(STORED / name / "reports", catalogue.reports, dirs_exist_ok=True)
    assert levelshift.summarise(catalogue.reports, html=catalogue.base / "page.html").warnings == ()
    assert_is_whole(catalogue.reports, RELEASES)
    for table in levelshift.SCHEMAS:
        frame = pd.read_parquet(catalogue.reports / table)
        assert frame.catalogue.notna().all() and frame.catalogue_id.notna().all()
        assert len(frame) == len(pl.read_parquet(catalogue.reports / table)) > 0
        assert duckdb.sql(f"FROM '{catalogue.reports}/{table}/*.parquet'").shape == frame.shape
    assert pd.read_parquet(catalogue.reports / "losses")["count"].min() == 1
    names = [path.stem for path in QUERIES.glob("*.sql") if path.stem != "views"]
    frames = queries(catalogue, names, level="a")
    assert all(len(frames[name]) for name in ("opened_by_version", "generations_by_day", "losses_by_kind"))

    times = {file: file.stat().st_mtime_ns for file in catalogue.reports.rglob("*")}
    levelshift.summarise(catalogue.reports)
    assert times == {file: file.stat().st_mtime_ns for file in catalogue.reports.rglob("*")}


@pytest.mark.parametrize("name", ["0.3.0-nights", "0.4.0-nights"])
def test_open_problems_keep_their_dates_and_do_not_page_again(catalogue, monkeypatch, name):
    restore(catalogue, name)
    # As if the old path were a link, since only the package itself can show that it is the same upload.
    monkeypatch.setattr(
        "levelshift.remembered.converting.with_raw_bytes",
        lambda path: path.replace("/srv/stored", str(catalogue.base)),
    )
    first, second = (catalogue.rows("runs", run_id)[0].started_at for run_id in catalogue.run_ids()[:2])
    dates = {"hidden": first, "old-wreck": first, "new-wreck": second}
    status = levelshift.status(catalogue.root, reports=catalogue.reports)
    assert (status.standing.packages, status.warnings) == (5, [])
    assert {problem.path: problem.problem_since for problem in status.problems} == dates

    catalogue.preflight()
    assert catalogue.open_problems().keys() == dates.keys()
    assert catalogue.upgrade(**NIGHTLY).exit_code == 0
    assert {path: row.problem_since for path, row in catalogue.standing().items() if row.reason} == dates
    assert len(list(catalogue.reports.glob("current/packages/*"))) == 2, "the catalogue and its tree"
    catalogue.add("old-wreck", BROKEN)
    assert catalogue.upgrade(**NIGHTLY).needs_a_person == 1


def test_a_conversion_that_is_killed_anywhere_goes_on(catalogue):
    for number in itertools.count(1, STRIDE):
        (base := catalogue.base / str(number)).mkdir()
        site = Catalogue(base)
        restore(site, "0.3.0-nights")
        disk = FaultyDisk(base, watch=False)
        disk.kill_when = lambda *_, disk=disk, number=number: disk.count == number
        with disk.installed(), contextlib.suppress(Killed):
            levelshift.summarise(site.reports)
        disk.release()
        status = levelshift.status(site.root, reports=site.reports)
        assert (status.standing.packages, status.standing.open, len(status.trees)) == (5, 2, 1)
        assert_is_whole(site.reports, ["0.3.0-nights"])
        assert site.upgrade(**NIGHTLY).exit_code == 0
        if not disk.dead:
            break
    assert number > 100


def test_what_0_1_0_staged_among_the_tables_goes_unless_its_writer_lives(catalogue):
    restore(catalogue, "0.1.0")
    dead, alive = (
        catalogue.reports / f"runs/.20260101T000000000000Z-{name}.tmp" for name in ("dead", "a11e")
    )
    dead.write_bytes(b"PAR1")
    with open(alive, "wb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        catalogue.preflight()
    assert (dead.exists(), alive.exists()) == (False, True)


def test_a_damaged_old_report_is_named_and_stops_no_run(catalogue):
    restore(catalogue, "0.3.0-nights")
    file = catalogue.reports / f"outcomes/{catalogue.run_ids()[0]}.parquet"
    file.write_bytes(b"PAR1")
    night = catalogue.upgrade(**NIGHTLY)
    assert (night.exit_code, next(str(file) in warning for warning in night.warnings)) == (0, True)


@needs_root
def test_a_reader_who_cannot_convert_is_told_who_can(shared):
    restore(shared, "0.3.0")
    levelshift.summarise(shutil.copytree(shared.reports, shared.base / "copy"))  # which loads its modules
    with as_nobody(), pytest.raises(levelshift.RunError, match="as the folder's owner, or on a copy"):
        levelshift.summarise(shared.reports)
