import re
from html.parser import HTMLParser

import pytest

import levelshift
from levelshift import RunError
from levelshift.cli.report_text import overview_lines
from tests.report.support import loss, package, publish
from tests.support.files import BROKEN, level_files, metadata_with, scaffold_files

MARKUP = '<script>alert("x")<\\script>\x1b[31m{{7*7}}'


def page_of(catalogue):
    levelshift.summarise(catalogue.reports, html=catalogue.base / "page.html")
    return (catalogue.base / "page.html").read_text()


def text_of(catalogue):
    return "\n".join(overview_lines(levelshift.summarise(catalogue.reports)))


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


def groups_of(overview):
    return [(g.needs_a_person, g.age, [problem.path for problem in g.examples]) for g in overview.problems]


def test_what_is_new_comes_first_also_where_everything_needs_a_person(catalogue):
    for name in ("a", "b"):
        catalogue.add(name, BROKEN)
    catalogue.upgrade(tolerate="known")
    catalogue.add("c", BROKEN)
    catalogue.upgrade()
    assert groups_of(levelshift.summarise(catalogue.reports)) == [
        (True, "new", ["c"]),
        (True, "known", ["a", "b"]),
    ]


def test_it_shows_how_the_catalogue_stands_and_its_trend_has_the_release_and_the_slip(catalogue):
    for name in "abc":
        catalogue.add(name)
    runs = [catalogue.upgrade(to=2), catalogue.upgrade(limit=1), catalogue.upgrade()]
    catalogue.preflight(only="a")
    runs.append(catalogue.rollback(to="1.2.0"))
    catalogue.upgrade(dry_run=True)
    overview = levelshift.summarise(catalogue.reports)
    assert [(point.run_id, point.opened_by["1.2.0"]) for point in overview.trend] == [
        (run.run_id, opens) for run, opens in zip(runs, (3, 2, 0, 3), strict=True)
    ]
    assert overview.standing.counts == {"restored": 3} and "3 packages: 3 restored" in text_of(catalogue)
    assert {
        (count.to_generation, count.packages) for count in overview.domains if count.domain == "LevelMeta"
    } == {(2, 3)}


def test_after_only_a_dry_run_it_shows_that(catalogue):
    catalogue.add("a")
    assert levelshift.summarise(catalogue.upgrade(dry_run=True).reports).standing is None
    assert "Safe to release 1.3.0" in text_of(catalogue) and "Safe to release" in page_of(catalogue)


@pytest.mark.parametrize("table", ["runs", "packages"])
@pytest.mark.parametrize("damage", [b"", b"PAR1" + bytes(100) + b"PAR1"])
def test_a_report_that_cannot_be_read_is_named_and_stops_no_night(catalogue, table, damage):
    catalogue.add("broken", BROKEN)
    last = catalogue.upgrade(tolerate=["known"])
    (file := catalogue.reports / table / f"{last.run_id}.parquet").write_bytes(damage)
    with pytest.raises(RunError, match=re.escape(f"cannot read {file}")):
        levelshift.summarise(catalogue.reports, run=last.run_id)
    catalogue.add("upload")
    night = catalogue.upgrade(tolerate=["known"])
    assert (night.exit_code, night.counts["migrated"]) == (0, 1)
    assert f"cannot read {file}" in page_of(catalogue) and f"cannot read {file}" in text_of(catalogue)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, {"old", "new"}),
        ({"tolerate": ["damaged"]}, set()),
        ({"tolerate": ["known"]}, {"new"}),
        ({"tolerate": ["damaged"], "check": True}, {"pending"}),
    ],
)
def test_the_report_agrees_with_the_run_about_who_needs_a_person(catalogue, options, expected):
    catalogue.add("pending")
    catalogue.add("old", BROKEN)
    catalogue.preflight(**options)
    catalogue.add("new", BROKEN)
    summary = catalogue.preflight(**options)
    page = catalogue.base / "page.html"
    groups = groups_of(levelshift.summarise(catalogue.reports, run=summary.run_id, html=page))
    assert {path for needs, _, paths in groups if needs for path in paths} == expected
    assert f"need a person: {summary.needs_a_person}<" in page.read_text()


def test_the_latest_full_run_is_shown_and_later_runs_get_a_line(catalogue, monkeypatch):
    monkeypatch.setattr("levelshift.report.reading.overview.LATER_RUNS", 2)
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
    assert overview.summary == nights[-1]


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


def test_frequent_losses_are_counted_exactly_among_countless_rare_ones(catalogue):
    def results():
        for number in range(300):
            losses = [loss(f"/key-{number}-{key}") for key in range(100)]
            yield package(str(number), losses=(*losses, loss("/late", count=number // 150 + 1)))

    publish(catalogue.reports, results())
    first, second, *_ = levelshift.summarise(catalogue.reports).losses
    assert (first.location, first.losses, first.packages, second.losses) == ("/late", 450, 300, 1)
