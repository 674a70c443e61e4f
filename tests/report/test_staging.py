"""Reports that are not published yet, in a folder that several catalogues share."""

import os
import subprocess
import sys

import duckdb
import pandas as pd
import polars as pl
import pytest

import levelshift
from levelshift.cli.report_text import overview_lines
from levelshift.disk import operations
from levelshift.report.files import ReportInUseError, run_ids, unpublished_runs
from levelshift.report.writing.writer import ReportWriter
from levelshift.run import prune as pruning
from levelshift.summary import Mode
from tests.report.support import describe, finish, package, publish
from tests.support.faulty_disk import FaultyDisk, Killed


@pytest.fixture
def reports(tmp_path):
    return str(tmp_path / "reports")


def listed(reports):
    return {run.info.run_id: run.running for run in unpublished_runs(reports)}


def kill_while_publishing(reports, **described):
    """The run dies with every table in place but `runs`."""
    info = describe(reports, **described)
    writer = ReportWriter(reports, info)
    disk = FaultyDisk(
        reports, kill_when=lambda name, paths: name == "rename" and "/runs/" in paths[1], watch=False
    )
    with disk.installed():
        with pytest.raises(Killed):
            finish(writer, info)
        with pytest.raises(Killed):
            writer.abandon()
    disk.release()
    return info


def prune(reports, catalogue):
    return pruning.prune(catalogue, reports, None, -1, dry_run=False, wait=0).reports


def test_prune_takes_the_killed_runs_of_a_catalogues_trees(reports):
    own = kill_while_publishing(reports, catalogue="/tree", source="/levels")
    foreign = kill_while_publishing(reports, catalogue="/other-tree", source="/other")
    assert prune(reports, "/levels") == [own.run_id]
    assert list(listed(reports)) == [foreign.run_id]


def test_a_run_shows_as_running_and_after_a_real_kill_as_killed(catalogue):
    catalogue.add("a")
    first = catalogue.preflight()
    script = "import levelshift, sys; levelshift.preflight(sys.argv[1], reports=sys.argv[2], progress=input)"
    command = [sys.executable, "-c", script, catalogue.root, catalogue.reports]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as run:
        assert run.stdout.read(1)
        (running,) = levelshift.summarise(catalogue.reports).unpublished
        run.kill()
    (killed,) = levelshift.summarise(catalogue.reports, html=catalogue.base / "page.html").unpublished
    assert (running.running, killed.running, killed.info.catalogue) == (True, False, str(catalogue.root))
    assert "was killed" in (catalogue.base / "page.html").read_text()
    assert run_ids(str(catalogue.reports)) == [killed.info.run_id, first.run_id]
    packages = catalogue.reports / "packages"
    assert len(pl.read_parquet(packages)) == len(pd.read_parquet(packages)) == 1
    assert duckdb.sql(f"SELECT count(*) FROM '{packages}/*.parquet'").fetchall() == [(1,)]
    catalogue.preflight()
    assert not list(catalogue.reports.glob(".staging-*"))


def test_a_killed_run_shows_when_it_is_the_only_one(reports, tmp_path):
    info = kill_while_publishing(reports)
    overview = levelshift.summarise(reports, html=tmp_path / "page.html")
    assert overview.summary is None and overview == levelshift.summarise(reports, run=info.run_id)
    (line,) = overview_lines(overview)
    assert "was killed" in line and info.run_id in line and line in (tmp_path / "page.html").read_text()


def test_a_killed_weekly_check_stays_listed_until_the_next_one(reports):
    weekly = {"mode": Mode.PREFLIGHT, "options": '{"tolerate": ["known"]}'}
    killed = kill_while_publishing(reports, **weekly)
    publish(reports, options=weekly["options"])
    publish(reports, mode=Mode.PREFLIGHT)
    assert listed(reports) == {killed.run_id: False}
    publish(reports, **weekly)
    assert listed(reports) == {}


def test_a_killed_upgrade_stays_listed_until_its_own_catalogue_recovers(reports):
    killed = kill_while_publishing(reports)
    others = [publish(reports, catalogue="/other"), publish(reports, mode=Mode.PREFLIGHT)]
    assert listed(reports) == {killed.run_id: False}
    others.append(publish(reports))
    assert listed(reports) == {}
    assert sorted(os.listdir(f"{reports}/packages")) == [f"{run_id}.parquet" for run_id in others]


def test_a_live_report_is_safe_from_a_copy_of_its_catalogue(reports, monkeypatch):
    monkeypatch.setattr("levelshift.report.files._LOCK_WAIT", 0)
    info = describe(reports)
    writer = ReportWriter(reports, info)
    writer.add([package("a")], [])
    with pytest.raises(ReportInUseError, match="another process"):
        ReportWriter(reports, info)
    publish(reports)
    assert info.run_id not in prune(reports, "/levels")
    finish(writer, info, 1)
    with pytest.raises(ReportInUseError, match="published already"):
        ReportWriter(reports, info)
    assert list(pl.read_parquet(f"{reports}/packages")["path"]) == ["a"]
    assert sorted(os.listdir(reports)) == [".catalogues", *sorted(levelshift.SCHEMAS)]


def test_prune_takes_only_its_own_catalogues_files(reports, monkeypatch):
    own = [publish(reports), kill_while_publishing(reports).run_id]
    foreign = kill_while_publishing(reports, catalogue="/other").run_id
    pruned, rename = [], operations.rename

    def prune_then_rename(source, target):
        if "/runs/" in target:
            pruned.extend(prune(reports, "/levels"))
        rename(source, target)

    monkeypatch.setattr(operations, "rename", prune_then_rename)
    publishing = publish(reports, catalogue="/third")
    assert pruned == own
    assert sorted(os.listdir(f"{reports}/losses")) == [f"{foreign}.parquet", f"{publishing}.parquet"]
    assert listed(reports) == {foreign: False}


def test_a_catalogue_that_has_moved_clears_what_its_killed_run_left(reports, tmp_path):
    kill_while_publishing(reports, catalogue="/old", catalogue_id="0" * 16)
    publish(reports, catalogue="/new", catalogue_id="0" * 16)
    assert not list(tmp_path.rglob("*.tmp"))


def test_looking_into_the_folder_imports_no_pyarrow():
    script = "import sys, levelshift.report.files; sys.exit('pyarrow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
