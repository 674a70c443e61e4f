import re
from html.parser import HTMLParser

import pyarrow.parquet as pq
import pytest

import levelshift
from levelshift import RunError
from levelshift.cli.overview_text import overview_lines
from tests.report.support import loss, package, publish
from tests.support.files import BROKEN, level_files, metadata_with, scaffold_files

MARKUP = '<script>alert("x")<\\script>\x1b[31m{{7*7}}'


def page_of(catalogue):
    levelshift.summarise(catalogue.reports, html=catalogue.base / "page.html")
    return (catalogue.base / "page.html").read_text()


def text_of(catalogue):
    return "\n".join(overview_lines(levelshift.summarise(catalogue.reports)))


def test_what_differs_from_the_full_run_before(catalogue):
    for name, files in {"standing": BROKEN, "fixed": BROKEN, "gone.zip": level_files()}.items():
        catalogue.add(name, files)
    first = catalogue.upgrade()
    catalogue.add("fixed")
    catalogue.add("new", BROKEN)
    (catalogue.root / "gone.zip").unlink()
    catalogue.preflight(only=["new"])
    latest = catalogue.upgrade()
    overview = levelshift.summarise(catalogue.reports)
    difference = overview.difference
    assert (overview.summary, difference.previous) == (latest, first)
    assert (difference.added, difference.removed, difference.solved) == (1, 1, 1)
    assert [problem.path for group in difference.new_problems for problem in group.examples] == ["new"]
    assert [night.run_id for night in overview.trend] == [first.run_id, latest.run_id]
    assert "  1 problem solved, 1 new" in list(overview_lines(overview))
    assert levelshift.summarise(catalogue.reports, run=first.run_id).difference is None


def test_the_page_is_self_contained_and_keeps_text_as_text(catalogue):
    catalogue.add(MARKUP, BROKEN)
    catalogue.add("loss", level_files() | {"metadata.json": metadata_with(difficulty=MARKUP)})
    catalogue.add(f"note{MARKUP}", {"level.json": level_files()["level.json"]})
    catalogue.upgrade()
    publish(catalogue.reports, catalogue=MARKUP, full_scan=False)
    page, tags, attributes, text = page_of(catalogue), set(), set(), []

    class Reader(HTMLParser):
        def handle_starttag(self, tag, found):
            tags.add(tag)
            attributes.update(name for name, _ in found)

        handle_data = staticmethod(text.append)

    Reader().feed(page)
    assert not tags & {"script", "link", "img"} and not attributes & {"src", "href"}
    assert not re.search(r"url\(|@import|\x1b", page)
    assert MARKUP.replace("\x1b", "\\x1b") in text
    assert {"bad_json", "/difficulty", "LevelMeta"} <= {piece.strip() for piece in text}


def test_the_page_does_not_grow_with_the_catalogue(catalogue):
    for number in range(400):
        catalogue.add(str(number), {"level.json": b"", "metadata.json": b'{"g":%d}' % (number + 4)})
    catalogue.upgrade()
    page = page_of(catalogue)
    assert len(page) < 20_000 and "And 380 more" in page


@pytest.mark.parametrize("last", ["empty", "rollback", "preflight"])
def test_every_kind_of_run_has_a_page(catalogue, last):
    if last != "empty":
        catalogue.add("a", scaffold_files())
    summary = catalogue.upgrade()
    if last != "empty":
        summary = catalogue.rollback(run=summary.run_id) if last == "rollback" else catalogue.preflight()
    assert summary.run_id in page_of(catalogue)
    assert summary.run_id in "".join(overview_lines(levelshift.summarise(catalogue.reports)))


def test_a_shallow_run_does_not_solve_what_a_deep_one_found(catalogue):
    catalogue.add("hidden", level_files("typical.g3.json", "nested-newer.json"))
    catalogue.preflight(deep=True)
    assert catalogue.upgrade().counts == {"current": 1}
    assert levelshift.summarise(catalogue.reports).difference is None


def groups_of(overview):
    return [(g.needs_a_person, g.age, [problem.path for problem in g.examples]) for g in overview.problems]


def test_the_night_is_compared_with_the_night_before_whatever_ran_between(catalogue):
    nightly = {"deep_changed": True, "tolerate": ["known"]}
    catalogue.add("a-standing", BROKEN)
    first = catalogue.upgrade(**nightly)
    catalogue.add("new", BROKEN)
    catalogue.upgrade(dry_run=True, **nightly)
    catalogue.upgrade(deep_changed=True)
    weekly = catalogue.preflight(deep=True, tolerate=["known"])
    stopped = catalogue.upgrade(min_packages=9, **nightly)
    latest = catalogue.upgrade(**nightly)
    overview = levelshift.summarise(catalogue.reports)
    assert overview.difference.previous == first
    assert groups_of(overview) == [(True, "new", ["new"]), (False, "standing", ["a-standing"])]
    assert [night.run_id for night in overview.trend] == [first.run_id, latest.run_id]
    assert [run.run_id for run in overview.earlier] == [stopped.run_id, weekly.run_id]
    for shown in (text_of(catalogue), page_of(catalogue).partition("<body>")[2]):
        assert shown.index("new") < shown.index(weekly.run_id) < shown.index("a-standing")
        assert shown.index("new") < shown.index("by domain")


def test_what_is_new_comes_first_also_where_everything_needs_a_person(catalogue):
    for name in ("a", "b"):
        catalogue.add(name, BROKEN)
    catalogue.upgrade()
    catalogue.add("c", BROKEN)
    catalogue.upgrade()
    assert groups_of(levelshift.summarise(catalogue.reports)) == [
        (True, "new", ["c"]),
        (True, "standing", ["a", "b"]),
    ]


@pytest.mark.parametrize("schema", [1, 2])
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, {"old", "new"}),
        ({"tolerate": ["damaged"]}, set()),
        ({"tolerate": ["known"]}, {"new"}),
        ({"tolerate": ["damaged"], "check": True}, {"pending"}),
    ],
)
def test_the_report_agrees_with_the_run_about_who_needs_a_person(catalogue, schema, options, expected):
    catalogue.add("pending")
    catalogue.add("old", BROKEN)
    catalogue.preflight(**options)
    catalogue.add("new", BROKEN)
    summary = catalogue.preflight(**options)
    if schema == 1:
        for file in catalogue.reports.glob("packages/*"):
            pq.write_table(pq.read_table(file).drop_columns(["needs_a_person", "oldest_gv", "stamp"]), file)
    groups = groups_of(levelshift.summarise(catalogue.reports))
    assert {path for needs, _, paths in groups if needs for path in paths} == expected
    assert f"need a person: {summary.needs_a_person}<" in page_of(catalogue)


def test_the_latest_full_run_is_shown_and_later_runs_get_a_line(catalogue, monkeypatch):
    monkeypatch.setattr("levelshift.report.reading.overview.OTHER_RUNS", 2)
    catalogue.add("a")
    full = catalogue.upgrade()
    catalogue.preflight(only=["a"])
    later = [catalogue.rollback(run=full.run_id), catalogue.upgrade(min_packages=9)]
    overview = levelshift.summarise(catalogue.reports)
    assert (overview.summary, overview.more_later) == (full, 1)
    assert [run.run_id for run in overview.later] == [run.run_id for run in reversed(later)]
    for shown in (text_of(catalogue), page_of(catalogue)):
        assert "rollback: exit 0; 1 restored" in shown and "upgrade: exit 1" in shown and "1 more" in shown


def test_a_job_that_always_excludes_a_folder_is_shown_as_a_full_run(catalogue):
    catalogue.add("a")
    catalogue.upgrade()
    nights = [catalogue.upgrade(exclude=["drafts-\udcff"], tolerate=["known"]) for _ in range(2)]
    overview = levelshift.summarise(catalogue.reports)
    assert [overview.difference.previous, overview.summary] == nights


def test_notes_are_summarised(catalogue):
    for name in "abcd":
        catalogue.add(name, {"level.json": level_files()["level.json"]})
    catalogue.preflight()
    (group,) = levelshift.summarise(catalogue.reports).notes
    assert (group.note, group.packages, group.examples) == ("no_metadata", 4, ("a", "b", "c"))
    assert "no_metadata" in text_of(catalogue) and "no_metadata" in page_of(catalogue)


def test_the_page_shows_what_each_game_version_can_open_over_time(catalogue):
    for name in "abc":
        catalogue.add(name)
    catalogue.upgrade(limit=1)
    catalogue.upgrade()
    table = re.search(r'<table class="versions">.*?</table>', page_of(catalogue), re.S)[0]
    rows = [re.findall(r'title="\S+ (\d+)"', row) for row in table.split("<tr>")[2:]]
    assert rows[-2:] == [["2", "0"], ["3", "3"]]


def test_the_report_names_tolerated_problems_and_a_canarys_packages(catalogue):
    catalogue.add("the-canary")
    catalogue.add("the-broken-one", BROKEN)
    catalogue.upgrade(tolerate=["damaged"])
    text = "\n".join(overview_lines(levelshift.summarise(catalogue.reports)))
    assert "the-canary" in text and "the-broken-one" in text


@pytest.mark.parametrize("table", ["runs", "packages"])
@pytest.mark.parametrize("damage", [b"", b"PAR1" + bytes(100) + b"PAR1"])
def test_a_night_knows_nothing_if_the_last_report_cannot_be_read(catalogue, table, damage):
    catalogue.add("broken", BROKEN)
    catalogue.upgrade(tolerate=["known"])
    last = catalogue.upgrade(tolerate=["known"])
    (file := catalogue.reports / table / f"{last.run_id}.parquet").write_bytes(damage)
    with pytest.raises(RunError, match=re.escape(f"cannot read {file}")):
        levelshift.summarise(catalogue.reports, run=last.run_id)
    catalogue.add("upload")
    night = catalogue.upgrade(tolerate=["known"])
    assert (last.exit_code, night.exit_code, night.counts["migrated"]) == (0, 3, 1)
    assert [str(file) in warning for warning in night.warnings] == [True]
    assert f"cannot read {file}" in page_of(catalogue)
    assert f"cannot read {file}" in text_of(catalogue)
    assert catalogue.upgrade(tolerate=["known"]).exit_code == 0


def test_frequent_losses_are_counted_exactly_among_countless_rare_ones(catalogue):
    def results():
        for number in range(300):
            losses = [loss(f"/key-{number}-{key}") for key in range(100)]
            yield package(str(number), losses=(*losses, loss("/late", count=number // 150 + 1)))

    publish(catalogue.reports, results())
    first, second, *_ = levelshift.summarise(catalogue.reports).losses
    assert (first.location, first.losses, first.packages, second.losses) == ("/late", 450, 300, 1)
