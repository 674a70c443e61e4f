"""The report, read with real DuckDB, pandas and Polars across several runs."""

import os
import re
import shutil
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import levelshift
from levelshift.report.files import table_file
from levelshift.report.retention import old_reports
from levelshift.summary import Mode
from tests.report.support import QUERIES, loss, package, publish, queries, query, rows
from tests.support.catalogue import REPOSITORY, code_blocks
from tests.support.files import BROKEN, NEWER, level_files, scaffold_files

NAMES = sorted(path.stem for path in QUERIES.glob("*.sql") if path.stem != "views")
STORED = REPOSITORY / "tests/storage/stored/0.1.0/reports"


@pytest.fixture
def week(catalogue):
    """Two dry runs, a canary, two nights, and runs that must not count: a partial one and a stopped one."""
    for name, files in {
        "a": scaffold_files(),
        "b.zip": scaffold_files(),
        "newer": NEWER,
        "fixed": BROKEN,
    }.items():
        catalogue.add(name, files)
    catalogue.add("gone.zip", level_files("typical.g3.json"))
    runs = [catalogue.upgrade(dry_run=True), catalogue.upgrade(dry_run=True), catalogue.upgrade(only=["a"])]
    runs.append(catalogue.upgrade())
    catalogue.add("fixed", level_files("typical.g3.json"))
    catalogue.add("upload")
    catalogue.add("bad-upload", BROKEN)
    (catalogue.root / "gone.zip").unlink()
    runs += [catalogue.upgrade(), catalogue.preflight(only=["a"]), catalogue.upgrade(min_packages=99)]
    return SimpleNamespace(catalogue=catalogue, ids=[run.run_id for run in runs])


def test_every_run_adds_five_files_that_both_engines_read(week):
    reports = week.catalogue.reports
    for table, schema in levelshift.SCHEMAS.items():
        assert sorted(os.listdir(reports / table)) == [f"{run_id}.parquet" for run_id in week.ids]
        frame = pd.read_parquet(reports / table)
        assert list(frame.columns) == schema.names
        assert duckdb.sql(f"SELECT count(*) FROM '{reports}/{table}/*.parquet'").fetchall() == [(len(frame),)]
        assert str(frame.started_at.dt.tz) == "UTC"
    packages = pd.read_parquet(reports / "packages")
    assert (str(packages.min_generation.dtype), packages.min_generation.isna().any()) == ("Int32", True)
    runs = pd.read_parquet(reports / "runs").set_index("run_id")
    assert runs.packages.to_dict() == packages.groupby("run_id").size().to_dict()
    assert list(runs.full_scan) == [True, True, False, True, True, False, False]
    assert (
        pq.read_metadata(reports / f"packages/{week.ids[0]}.parquet").row_group(0).column(0).compression
        == "ZSTD"
    )


def test_a_table_can_be_read_while_a_run_writes(week):
    reports, seen = week.catalogue.reports, set()

    def read(_):
        assert week.catalogue.temporaries()
        seen.add(duckdb.sql(f"SELECT count(*) FROM '{reports}/runs/*.parquet'").fetchall()[0][0])
        seen.add(len(pd.read_parquet(reports / "runs")))
        seen.add(len(pl.read_parquet(reports / "runs")))

    week.catalogue.preflight(progress=read)
    assert seen == {7}


def test_outcomes_by_domain_in_sql_and_as_the_docs_show_in_pandas(week, monkeypatch):
    frame = query(week.catalogue, "outcomes_by_domain")
    metadata = rows(frame[frame.domain == "LevelMeta"], "from_generation", "domain_outcome", "packages")
    assert metadata == [(1, "migrated", 1), (1, "pending", 1), (3, "current", 3)]
    assert ("ThemeData", 4, "refused", 1) in rows(
        frame, "domain", "from_generation", "domain_outcome", "envelopes"
    )
    monkeypatch.chdir(week.catalogue.base)
    exec(code_blocks("docs/reference/report.md", "python")[0], scope := {})
    assert set(rows(scope["table"].reset_index(), *frame.columns)) == set(rows(frame, *frame.columns))


def test_new_since_last_night(week):
    assert rows(query(week.catalogue, "new_since_last_night"), "change", "path") == [
        ("gone", "gone.zip"),
        ("new package", "upload"),
        ("new problem", "bad-upload"),
        ("solved", "fixed"),
    ]


def test_standing_problems_and_since_when(week):
    week.catalogue.preflight()  # sees `newer` as pending, which must not end its streak
    week.catalogue.add("fixed", BROKEN)
    week.catalogue.upgrade()
    frame = query(week.catalogue, "standing_problems")
    assert rows(frame, "path", "reason", "runs") == [
        ("newer", "newer_generation", 5),
        ("bad-upload", "bad_json", 3),
        ("fixed", "bad_json", 1),
    ]
    assert frame.since[0] == week.catalogue.rows("runs", week.ids[0])[0].started_at


def test_a_night_that_excludes_a_folder_is_a_night(catalogue):
    catalogue.add("a", BROKEN)
    catalogue.upgrade(tolerate="known", exclude="incoming")
    assert rows(query(catalogue, "standing_problems"), "path") == [("a",)]


def test_losses_count_neither_dry_runs_twice_nor_what_was_rolled_back(week):
    def losses():
        return rows(query(week.catalogue, "losses_by_kind"), "applied", "place", "losses")

    assert losses() == [(True, "/test_audio", 2), (True, "/test_resources/*", 2)]
    week.catalogue.rollback(run=week.ids[2])
    week.catalogue.upgrade(dry_run=True)
    week.catalogue.upgrade(dry_run=True)
    assert losses() == [
        (applied, place, 1) for applied in (True, False) for place in ("/test_audio", "/test_resources/*")
    ]


def test_one_levels_history(week):
    week.catalogue.rollback(run=week.ids[2])
    history = [
        ("dry_run", "pending"),
        ("upgrade", "migrated"),
        ("upgrade", "current"),
        ("rollback", "restored"),
    ]
    assert rows(query(week.catalogue, "level_history", level="a"), "mode", "outcome") == history
    by_id = query(week.catalogue, "level_history", level="00112233-4455-4677-8899-aabbccddeeff")
    assert set(by_id.path) == {"a", "b.zip"}


def test_a_later_column_and_another_catalogue_break_no_query(week):
    catalogue = week.catalogue
    before = queries(catalogue, NAMES, level="a", run=week.ids[2])
    for table in levelshift.SCHEMAS:
        file = catalogue.reports / table / f"{week.ids[0]}.parquet"
        old = pq.read_table(file)
        pq.write_table(old.append_column("later", pa.nulls(len(old), pa.string())), file)
    levelshift.write_sample(catalogue.base / "other", packages=10)
    levelshift.upgrade(catalogue.base / "other", to=3, reports=catalogue.reports)
    for name, after in queries(catalogue, NAMES, level="a", run=week.ids[2]).items():
        own = after[after.catalogue == str(catalogue.root)]
        assert len(own) and rows(own, *own) == rows(before[name], *own), name


def test_the_docs_name_every_column():
    page = (REPOSITORY / "docs/reference/report.md").read_text()
    for table, schema in levelshift.SCHEMAS.items():
        section = re.search(rf"### `{table}`.*?(?=\n##)", page, re.S)[0]
        assert [name for name in schema.names[3:] if f"`{name}`" not in section] == []


def test_a_folder_of_only_old_reports_opens_whole(catalogue):
    shutil.copytree(STORED, catalogue.reports)
    overview = levelshift.summarise(catalogue.reports, html=catalogue.base / "page.html")
    stored = len(pd.read_parquet(STORED / "losses"))
    assert sum(group.losses for group in overview.losses) == stored > 0
    assert not (catalogue.reports / "files").exists()
    frames = queries(catalogue, NAMES, level="a")
    assert frames["changed_files"].empty and frames["opened_by_version"].empty
    assert frames["losses_by_kind"].losses.sum() == stored


def test_a_row_counts_for_the_losses_that_it_stands_for_beside_old_reports(catalogue, monkeypatch):
    shutil.copytree(STORED, catalogue.reports)
    stored = len(pd.read_parquet(STORED / "losses"))
    losses = (loss("/grid/0/1"), loss("/grid/7/2", count=41))
    run_id = publish(catalogue.reports, [package("a", losses=losses), package("b", losses=losses[:1])])
    (group,) = levelshift.summarise(catalogue.reports, run=run_id).losses
    assert (group.location, group.losses, group.packages) == ("/grid/*/*", 43, 2)
    frame = query(catalogue, "losses_by_kind")
    assert ("/grid/*/*", 43, 2) in rows(frame, "place", "losses", "packages")
    assert frame.losses.sum() == stored + 43
    monkeypatch.chdir(catalogue.base)
    exec(code_blocks("docs/reference/report.md", "python")[1], scope := {})
    assert scope["total"] == stored + 43


def test_a_table_that_a_report_lacks_is_empty(catalogue):
    run_id = publish(catalogue.reports, [package("a", losses=(loss("/x"),))])
    os.remove(table_file(catalogue.reports, "losses", run_id))
    assert levelshift.summarise(catalogue.reports).losses == ()


def test_a_folders_name_is_no_column(catalogue):
    catalogue.reports = catalogue.base / "host=nas1/catalogue=other/reports"
    publish(catalogue.reports, [package("a")], host="driver")
    with duckdb.connect() as database:
        database.execute("SET VARIABLE reports = ?", [str(catalogue.reports)])
        database.execute((QUERIES / "views.sql").read_text())
        assert database.sql("SELECT host, catalogue FROM runs").fetchall() == [("driver", "/levels")]


def test_runs_keep_their_order_and_their_own_time_after_the_clock_is_set_back(catalogue):
    days = [datetime(2020, 1, day, tzinfo=UTC) for day in (20, 3, 2)]
    states = [package("a"), package("a", "bad_json"), package("a", "bad_json")]
    ids = [publish(catalogue.reports, [a], started_at=day) for day, a in zip(days, states, strict=True)]
    overview = levelshift.summarise(catalogue.reports)
    assert (overview.summary.run_id, overview.started_at) == (ids[-1], days[-1])
    assert [night.started_at for night in overview.trend] == days
    assert rows(query(catalogue, "standing_problems"), "since", "runs") == [(days[1], 2)]
    for day, old in ((10, []), (21, ids)):
        assert old_reports(str(catalogue.reports), "/levels", datetime(2020, 1, day, tzinfo=UTC)) == old


NIGHTLY = {"deep_changed": True, "tolerate": ["known"]}


def test_the_nights_queries_pass_over_other_runs_and_a_canary(catalogue):
    catalogue.add("canary")
    catalogue.add("hidden", level_files("typical.g2.json", "nested-newer.json"))
    catalogue.add("again", BROKEN)
    first = catalogue.upgrade(to=2, **NIGHTLY)
    catalogue.add("again", BROKEN)
    catalogue.add("new", BROKEN)
    assert catalogue.verdicts(catalogue.preflight())["hidden"] == "current"
    catalogue.upgrade(only=["canary"])
    catalogue.upgrade(to=2, dry_run=True, **NIGHTLY)
    assert catalogue.verdicts(catalogue.upgrade(to=2, **NIGHTLY))["canary"] == "newer_generation"
    catalogue.preflight()
    assert rows(query(catalogue, "new_since_last_night"), "change", "path", "needs_a_person") == [
        ("new problem", "again", True),
        ("new problem", "new", True),
    ]
    standing = query(catalogue, "standing_problems")
    assert list(standing.path) == ["again", "hidden", "new"]
    assert standing.since[1] == catalogue.rows("runs", first)[0].started_at


@pytest.mark.parametrize(
    "options", [{}, {"tolerate": ["known"]}, {"tolerate": ["known"], "deep_changed": True}]
)
def test_the_run_the_report_and_the_query_agree_on_what_is_new(catalogue, options):
    for name in ("standing", "backed-up", "uploaded-again"):
        catalogue.add(name, BROKEN)
    catalogue.upgrade(**options)
    shutil.copytree(catalogue.root / "backed-up", catalogue.base / "backup", copy_function=os.link)
    for name in ("uploaded-again", "first-upload"):
        catalogue.add(name, BROKEN)
    summary = catalogue.upgrade(**options)

    new = ["first-upload", "uploaded-again"]
    assert {path: row.is_new for path, row in catalogue.packages(summary).items()} == {
        "standing": False,
        "backed-up": False,
    } | dict.fromkeys(new, True)
    assert summary.needs_a_person == (2 if options else 4)
    groups = levelshift.summarise(catalogue.reports).difference.new_problems
    assert sorted(problem.path for group in groups for problem in group.examples) == new
    assert rows(query(catalogue, "new_since_last_night"), "path", "change") == [
        (path, "new problem") for path in new
    ]


@pytest.mark.parametrize("tolerate", [["known"], []])
def test_a_run_of_schema_2_still_says_what_was_new(catalogue, tolerate):
    for name in ("standing", "new"):
        catalogue.add(name, BROKEN)
        catalogue.upgrade(tolerate=tolerate)
    for file in catalogue.reports.glob("packages/*"):
        pq.write_table(pq.read_table(file).drop_columns(["is_new", "saved_by"]), file)
    groups = levelshift.summarise(catalogue.reports).problems
    assert [(group.age, group.examples[0].path) for group in groups] == [
        ("new", "new"),
        ("standing", "standing"),
    ]
    assert rows(query(catalogue, "new_since_last_night"), "path", "change") == [("new", "new problem")]


def test_a_tree_that_no_job_has_run_on_for_a_month_is_not_among_the_latest(catalogue):
    def run(folder, days_ago, **described):
        started_at = datetime.now(UTC) - timedelta(days_ago)
        results = [package("a", "bad_json")]
        publish(catalogue.reports, results, catalogue=folder, started_at=started_at, **described)

    for tree in ("/retired", "/served", "/own-catalogue"):
        run(tree, 90, source="/in-place")
    run("/in-place", 80)
    run("/own-catalogue", 70)
    run("/only-rehearsed", 60, source="/in-place", mode=Mode.DRY_RUN)
    run("/retired", 31, mode=Mode.PREFLIGHT)
    run("/served", 29, source="/in-place")
    live = {"/in-place", "/own-catalogue", "/served"}
    with duckdb.connect() as database:
        database.execute("SET VARIABLE reports = ?", [str(catalogue.reports)])
        database.execute((QUERIES / "views.sql").read_text())
        for view in ("latest_runs", "latest_packages", "last_nights", "standing_packages"):
            assert set(database.table(view).df().catalogue) == live, view
        assert set(database.table("full_runs").df().catalogue) == live | {"/retired", "/only-rehearsed"}


def test_what_is_remembered_shares_a_line_with_what_was_read(catalogue):
    for name in "ab":
        catalogue.add(name, level_files("typical.g3.json"))
        night = catalogue.upgrade(**NIGHTLY)
    assert {row.basis for row in catalogue.rows("outcomes", night)} == {"read", "remembered"}
    assert set(rows(query(catalogue, "outcomes_by_domain"), "basis", "packages")) == {("read", 2)}


def test_problems_by_author(catalogue):
    publish(catalogue.reports, [package("unreadable-now", authors=("Ada",))])
    results = [
        package("unreadable-now", "bad_json"),
        package("shared", "bad_json", authors=("Bo", "Ada", "Bo")),
        package("anonymous", "bad_json", authors=()),
        package("sound", authors=("Bo",)),
    ]
    publish(catalogue.reports, results)
    assert rows(query(catalogue, "problems_by_author"), "author", "problems", "path") == [
        ("Ada", 2, "shared"),
        ("Ada", 2, "unreadable-now"),
        ("Bo", 1, "shared"),
        (None, 1, "anonymous"),
    ]


def test_what_each_game_version_can_open_over_time(catalogue):
    for name in "abc":
        catalogue.add(name)
    catalogue.add("broken", BROKEN)
    runs = [catalogue.upgrade(limit=1), catalogue.upgrade()]
    frame = query(catalogue, "opened_by_version")
    assert rows(frame[frame.gv == "1.2.0"], "run_id", "opens") == [(runs[0].run_id, 2), (runs[1].run_id, 0)]
    assert rows(frame.tail(1), "gv", "opens", "packages") == [("1.3.0", 3, 4)]
