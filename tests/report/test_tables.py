"""The report, read with real DuckDB, pandas and Polars across several runs."""

import os
import re
import shutil
from datetime import UTC, datetime
from types import SimpleNamespace

import duckdb
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest

import levelshift
from levelshift.report.reading.past import past_runs
from levelshift.report.retention import old_reports
from levelshift.report.schemas import RUN_COLUMNS
from tests.report.support import QUERIES, loss, package, publish, queries, query, rows
from tests.support.catalogue import REPOSITORY
from tests.support.files import BROKEN, NEWER, level_files, scaffold_files

NAMES = sorted(path.stem for path in QUERIES.glob("*.sql") if path.stem != "views")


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
    runs.append(catalogue.upgrade(tolerate="known"))
    catalogue.add("fixed", level_files("typical.g3.json"))
    catalogue.add("upload")
    catalogue.add("bad-upload", BROKEN)
    (catalogue.root / "gone.zip").unlink()
    runs += [catalogue.upgrade(), catalogue.preflight(only=["a"]), catalogue.upgrade(min_packages=99)]
    return SimpleNamespace(catalogue=catalogue, ids=[run.run_id for run in runs])


def test_every_run_adds_six_files_that_both_engines_read(week):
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


def test_outcomes_by_domain(week):
    frame = query(week.catalogue, "outcomes_by_domain")
    metadata = rows(frame[frame.domain == "LevelMeta"], "from_generation", "domain_outcome", "packages")
    assert metadata == [(1, "migrated", 1), (1, "pending", 1), (3, "current", 3)]
    assert ("ThemeData", 4, "refused", 1) in rows(
        frame, "domain", "from_generation", "domain_outcome", "envelopes"
    )


def test_new_since_last_night(week):
    assert rows(query(week.catalogue, "new_since_last_night"), "change", "path") == [
        ("gone", "gone.zip"),
        ("new package", "upload"),
        ("new problem", "bad-upload"),
        ("solved", "fixed"),
    ]


def test_standing_problems_and_since_when(week):
    week.catalogue.add("fixed", BROKEN)
    ids = [*week.ids[3:5], week.catalogue.upgrade().run_id]
    assert rows(query(week.catalogue, "standing_problems"), "path", "since") == [
        (path, week.catalogue.rows("runs", run_id)[0].started_at)
        for path, run_id in zip(("newer", "bad-upload", "fixed"), ids, strict=True)
    ]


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
    of_release = query(week.catalogue, "losses_by_kind", release="1.3.0")
    assert of_release[of_release.applied].groupby("undone").losses.sum().to_dict() == {False: 2, True: 2}
    assert query(week.catalogue, "losses_by_kind", release="1.2.0").empty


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


def test_another_catalogue_changes_no_query(week):
    catalogue = week.catalogue
    before = queries(catalogue, NAMES, level="a", run=week.ids[2])
    levelshift.write_sample(catalogue.base / "other", packages=10)
    levelshift.upgrade(catalogue.base / "other", to=3, reports=catalogue.reports)
    for name, after in queries(catalogue, NAMES, level="a", run=week.ids[2]).items():
        own = after[after.catalogue == str(catalogue.root)]
        assert len(own) and rows(own, *own) == rows(before[name], *own), name


def test_the_docs_name_every_column():
    page = (REPOSITORY / "docs/reference/report.md").read_text()
    for table, schema in levelshift.SCHEMAS.items():
        section = re.search(rf"### `{table}`.*?(?=\n##)", page, re.S)[0]
        assert [name for name in schema.names if name not in RUN_COLUMNS and f"`{name}`" not in section] == []


def test_a_row_counts_for_the_losses_that_it_stands_for(catalogue):
    losses = (loss("/grid/0/1"), loss("/grid/7/2", count=41))
    run_id = publish(catalogue.reports, [package("a", losses=losses), package("b", losses=losses[:1])])
    (group,) = levelshift.summarise(catalogue.reports, run=run_id).losses
    assert (group.location, group.losses, group.packages) == ("/grid/*/*", 43, 2)
    assert rows(query(catalogue, "losses_by_kind"), "place", "losses", "packages") == [("/grid/*/*", 43, 2)]


def test_pandas_gets_the_types_that_it_expects(week):
    for folder in ("packages", "current/packages"):
        frame = pd.read_parquet(week.catalogue.reports / folder)
        assert (~frame.is_new).sum() == len(frame[~frame.is_new]) > 0
        assert (str(frame["size"].dtype), str(frame.problem_since.dt.tz)) == ("Int64", "UTC")


def test_every_query_works_after_only_a_dry_run(catalogue):
    catalogue.add("a")
    catalogue.upgrade(dry_run=True)
    frames = queries(catalogue, NAMES, level="a")
    assert {name for name, frame in frames.items() if len(frame)} == {"level_history", "safe_to_release"}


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
    for day, old in ((10, []), (21, ids)):
        assert old_reports(past_runs(str(catalogue.reports)), datetime(2020, 1, day, tzinfo=UTC)) == old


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
    assert list(standing.path) == ["hidden", "again", "new"]
    assert standing.since[0] == catalogue.rows("runs", first)[0].started_at


@pytest.mark.parametrize("options", [{}, {"tolerate": ["known"]}, NIGHTLY])
def test_the_run_the_report_and_the_query_agree_on_what_is_new(catalogue, options):
    for name in ("standing", "backed-up", "uploaded-again"):
        catalogue.add(name, BROKEN)
    catalogue.upgrade(**NIGHTLY)
    shutil.copytree(catalogue.root / "backed-up", catalogue.base / "backup", copy_function=os.link)
    for name in ("uploaded-again", "first-upload"):
        catalogue.add(name, BROKEN)
    summary = catalogue.upgrade(**options)

    new = ["first-upload", "uploaded-again"]
    assert sorted(path for path, row in catalogue.packages(summary).items() if row.is_new) == new
    assert summary.needs_a_person == (2 if options else 4)
    groups = [group for group in levelshift.summarise(catalogue.reports).problems if group.age == "new"]
    assert sorted(problem.path for group in groups for problem in group.examples) == new
    assert rows(query(catalogue, "new_since_last_night"), "path", "change") == [
        (path, "new problem") for path in new
    ]


def test_what_is_remembered_shares_a_line_with_what_was_read(catalogue):
    for name in "ab":
        catalogue.add(name, level_files("typical.g3.json"))
        night = catalogue.upgrade(**NIGHTLY)
    assert {row.basis for row in catalogue.rows("outcomes", night)} == {"read", "remembered"}
    assert set(rows(query(catalogue, "outcomes_by_domain"), "basis", "packages")) == {("read", 2)}


def test_whom_to_write_to_and_what_to_say(catalogue):
    catalogue.add("unreadable-now")
    catalogue.add("sound")
    catalogue.upgrade(to=2)
    catalogue.add("unreadable-now", BROKEN)
    catalogue.add("from-the-beta", level_files("typical.g3.json"))
    catalogue.add("sound-but-unopenable.tar.zst")
    catalogue.add("anonymous", BROKEN)
    for _ in range(2):
        catalogue.upgrade(to=2)
        frame = query(catalogue, "problems_by_author").drop_duplicates("path").set_index("path")
        assert (
            frame.author.notna().to_dict()
            == frame.title.notna().to_dict()
            == {
                "from-the-beta": True,
                "sound-but-unopenable.tar.zst": True,
                "unreadable-now": True,
                "anonymous": False,
            }
        )
    for path, sentences in frame.for_author.items():
        assert sentences == " ".join(levelshift.check(catalogue.root / path).packages[0].sentences[1:])


def test_a_size_wherever_the_run_has_seen_it(catalogue):
    def size_of(path):
        return sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file())

    for name, files in {"a": None, "b.zip": None, "cut.zip": b"PK\3\4"}.items():
        catalogue.add(name, files)
    tree = catalogue.beside()
    for options in ({}, {}, NIGHTLY, NIGHTLY):
        catalogue.upgrade(into=tree.root, **options)
        assert all(row.size == size_of(tree.root / path) for path, row in tree.standing().items())
    for options in (NIGHTLY, NIGHTLY, {}):
        sizes = {path: row.size for path, row in catalogue.packages(catalogue.upgrade(**options)).items()}
        assert sizes == {"a": None, "b.zip": size_of(catalogue.root / "b.zip"), "cut.zip": 4}


def test_what_each_game_version_can_open_over_time(catalogue):
    for name in "abc":
        catalogue.add(name)
    catalogue.add("broken", BROKEN)
    runs = [catalogue.upgrade(limit=1), catalogue.upgrade()]
    frame = query(catalogue, "opened_by_version")
    assert rows(frame[frame.gv == "1.2.0"], "run_id", "opens") == [(runs[0].run_id, 2), (runs[1].run_id, 0)]
    assert rows(frame.tail(1), "gv", "opens", "packages") == [("1.3.0", 3, 4)]
