import gzip
import os
import subprocess

import pytest

from levelshift import UsageError
from levelshift.cli.summary_text import count_lines
from tests.support.files import level_files, packed, tarred, vector, zipped

METADATA = {"metadata.json": vector("metadata/typical.g1.json")}
LEVEL = {"level.json": vector("level/empty.g1.json")}
OPENPGP = b"\x8c\x0d\x04\x09\x03\x08" + bytes(range(99))


def test_what_is_a_package(catalogue):
    cases = {
        "a/b/c/deep": (level_files(), "migrated"),
        "wrong.png": (packed(".zip", level_files()), "migrated"),
        "no-extension": (packed(".tar.gz", level_files()), "migrated"),
        "really-zst.zip": (packed(".tar.zst", level_files()), "migrated"),
        "level.zip.gpg": (OPENPGP, "encrypted"),
        "unnamed-gpg": (OPENPGP, "encrypted"),
        "inner-gpg.zip": (METADATA | {"level.json.gpg": OPENPGP}, "encrypted"),
        "hand-encrypted": (LEVEL | {"metadata.json.gpg": OPENPGP, "metadata.blob": b""}, "encrypted"),
        "seven": (b"7z\xbc\xaf\x27\x1c" + bytes(40), "unsupported_archive"),
        "page.zip": (b"<html>404</html>", "not_an_archive"),
        "empty.tar.gz": (b"", "not_an_archive"),
        "plain.tar": (tarred(level_files()), "not_an_archive"),
        "log.gz": (gzip.compress(b"text" * 500), "not_an_archive"),
        "photos.zip": ({"a.png": b""}, "no_package"),
        "nothing.zip": (zipped({}), "no_package"),
        "two.tar.gz": (
            {f"{folder}/{n}": d for folder in "ab" for n, d in level_files().items()},
            "several_packages",
        ),
        "lonely": (METADATA, "no_level"),
        "lonely.zip": (METADATA, "no_level"),
        "lonely.tar.gz": (METADATA, "no_level"),
        "group/inner": (level_files(), "migrated"),
        "group/metadata.csv": (b"a,b", None),
        "notes.txt": (b"PK is a name", None),
        "noise.bin": (b"\xa1" + bytes(20), None),
        "._level.zip": (b"\x00\x05\x16\x07", None),
        "profile.zip": ({"profile.json": b"{}", "levels/a/level.json": b""}, None),
    }
    for name, (files, _) in cases.items():
        catalogue.add(name, files)
    assert catalogue.verdicts(catalogue.upgrade()) == {name: v for name, (_, v) in cases.items() if v}


def test_links_and_pipes_are_never_followed_or_waited_on(catalogue, tmp_path):
    (tmp_path / "outside").mkdir()
    for name, content in (level_files() | {"z": packed(".zip", level_files())}).items():
        (tmp_path / "outside" / name).write_bytes(content)
    root = catalogue.root
    (root / "folder").symlink_to(tmp_path / "outside")
    (root / "archive").symlink_to(tmp_path / "outside/z")
    (root / "song").symlink_to(tmp_path / "outside/audio.ogg")
    (root / "loop.zip").symlink_to("loop.zip")
    (catalogue.add("linked-metadata", LEVEL) / "metadata.json").symlink_to(tmp_path / "outside/metadata.json")
    (catalogue.add("linked-level", METADATA) / "level.json").symlink_to(tmp_path / "outside/level.json")
    os.mkfifo(catalogue.add("pipe", LEVEL) / "metadata.json")
    os.mkfifo(root / "pipe.zip")
    os.mkfifo(root / "control")
    links = dict.fromkeys(
        ["folder", "archive", "loop.zip", "linked-metadata", "linked-level"], "symbolic_link"
    )
    assert catalogue.verdicts(catalogue.upgrade()) == links | {"pipe": "not_a_file", "pipe.zip": "not_a_file"}
    assert (tmp_path / "outside/metadata.json").read_bytes() == METADATA["metadata.json"]


def test_a_stray_document_hides_nothing(catalogue):
    catalogue.add(".", level_files())
    catalogue.add("stray", LEVEL)
    catalogue.add("stray/beneath")
    catalogue.add(
        "whole", level_files() | {"stems.zip": zipped({"a.wav": b""}), "stems.7z": b"7z\xbc\xaf\x27\x1c"}
    )
    catalogue.add("whole/backup")
    assert catalogue.packages(catalogue.preflight()).keys() == {".", "stray", "stray/beneath", "whole"}
    deep = catalogue.packages(catalogue.upgrade(deep=True))
    assert deep.keys() == {".", "stray", "stray/beneath", "whole", "whole/backup"}
    assert (deep["."].outcome, deep["whole/backup"].notes[0]) == ("migrated", "nested")
    assert catalogue.rollback(run=deep["."].run_id).counts == {"restored": 4}


def test_any_name_is_upgraded_reported_and_rolled_back(catalogue):
    names = [
        "with space",
        "line\nbreak",
        "уровень 弾幕",
        "-rf",
        "a[1]",
        os.fsdecode(b"caf\xe9"),
        os.fsdecode(b"\xff.zip"),
    ]
    for name in names:
        catalogue.add(name)
    before, summary = catalogue.contents(), catalogue.upgrade()
    rows = catalogue.packages(summary).values()
    assert {row.outcome for row in rows} == {"migrated"}
    assert {row.path_bytes or row.path.encode() for row in rows} == set(map(os.fsencode, names))
    assert sorted(row.path for row in rows if row.path_bytes) == ["\\xff.zip", "caf\\xe9"]
    assert catalogue.preflight(only=[row.path for row in rows]).packages == len(names)
    assert catalogue.rollback(run=summary.run_id).counts == {"restored": len(names)}
    assert catalogue.contents() == before


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"only": ["team"]}, {"team/a", "team/b.zip"}),
        ({"only": ["./team/"], "exclude": ["*.zip"]}, {"team/a"}),
        ({"only": ["*/a", "x[1]"]}, {"team/a", "x[1]"}),
        ({"exclude": ["team"]}, {"teams", "x[1]"}),
    ],
)
def test_only_and_exclude(catalogue, options, expected):
    for name in ("team/a", "team/b.zip", "teams", "x[1]"):
        catalogue.add(name)
    summary = catalogue.upgrade(**options)
    assert catalogue.packages(summary).keys() == expected
    assert not catalogue.rows("runs", summary)[0].full_scan


def test_catalogues_do_not_nest(catalogue):
    catalogue.add("inner/level")
    catalogue.add("outer/level")
    catalogue.add(
        "inner", {f".lvs-{number:016}.tmp": b"" for number in range(20)} | {".levelshift/lock": b""}
    )
    assert catalogue.verdicts(catalogue.upgrade()) == {"inner": "nested_catalogue", "outer/level": "migrated"}
    assert len(catalogue.temporaries()) == 20
    root, catalogue.root = catalogue.root, catalogue.root / "inner"
    assert catalogue.upgrade().counts == {"migrated": 1}
    catalogue.root = root / "outer"
    with pytest.raises(UsageError, match=f"inside the catalogue {root}"):
        catalogue.upgrade()


def test_reports_inside_the_catalogue_are_no_packages(catalogue):
    catalogue.add("a")
    catalogue.add("reports/copy.zip")
    catalogue.reports = catalogue.root / "reports"
    summary = catalogue.upgrade()
    assert catalogue.verdicts(summary) == {"a": "migrated"}
    assert "passed over" in summary.warnings[0]


def test_nothing_that_an_uploader_makes_spends_the_failure_budget(catalogue):
    catalogue.add("file", level_files() | {".levelshift": b""})
    catalogue.add("folder", level_files() | {".levelshift/notes.txt": b""})
    (catalogue.add("link") / ".levelshift").symlink_to("../forged/.levelshift")
    catalogue.add("forged", level_files() | {".levelshift/lock": b""})
    nest(catalogue.root, "x" * 250, 20)
    summary = catalogue.upgrade(max_failures=0)
    verdicts = {path[:6]: verdict for path, verdict in catalogue.verdicts(summary).items()}
    assert verdicts == dict.fromkeys(["file", "folder", "link"], "migrated") | {
        "forged": "nested_catalogue",
        "xxxxxx": "over_limit",
    }
    assert summary.status == "finished"


def nest(folder, name, depth):
    fd = os.open(folder, os.O_RDONLY)
    for _ in range(depth):
        os.mkdir(name, dir_fd=fd)
        parent, fd = fd, os.open(name, os.O_RDONLY, dir_fd=fd)
        os.close(parent)
    os.close(fd)


def test_folders_of_any_depth_get_one_row_and_stop_no_recovery(catalogue):
    catalogue.add("b/" * 99 + "deepest")
    nest(catalogue.root, "a", 1500)
    try:
        first = catalogue.upgrade()
        assert catalogue.verdicts(first) == {
            "a" + "/a" * 100: "over_limit",
            "b/" * 99 + "deepest": "migrated",
        }
        next(catalogue.root.glob(".levelshift/runs/*/closed.json")).unlink()
        assert catalogue.rollback(run=first.run_id).counts == {"restored": 1}
    finally:
        subprocess.run(["rm", "-rf", catalogue.root / "a"], check=True)


NO_LIVE_PACKAGES = [
    ".git/lfs/objects/ab/cd/abcd.zip",
    ".snapshot/hourly.0/a",
    "team/.1002.zip.aB3xYz",
    "LOST+FOUND/a",
    *(f"team/{name}/a" for name in ("#recycle", "#snapshot", "~snapshot", "@eaDir", "@Recycle", "__MACOSX")),
    *(f"{name}/a" for name in ("@Recently-Snapshot", "$RECYCLE.BIN", "System Volume Information")),
    *(
        f"1003.zip.{end}"
        for end in ("part", "partial", "filepart", "crdownload", "TMP", "bak", "orig", "old")
    ),
    "1004.old/a",
    "1005.zip~",
]


@pytest.mark.parametrize("deep", [False, True])
def test_what_is_no_live_package_is_passed_over_unopened(catalogue, monkeypatch, deep):
    for name in NO_LIVE_PACKAGES:
        catalogue.add(name, None if name.endswith("/a") else zipped(level_files()))
    catalogue.add("bare.git", {"HEAD": b"", "refs/x": b"", "objects/x": b"", "lfs/ab": zipped(level_files())})
    before = {path: state for path, state in catalogue.state().items() if state[2]}
    live = ["old", "a.oldschool", "folder~", "team/recycle", "1006.part2.zip"]
    for name in live:
        catalogue.add(name)
    summary = catalogue.upgrade(deep=deep)
    assert catalogue.verdicts(summary) == dict.fromkeys(live, "migrated")
    assert catalogue.state().items() > before.items()
    assert summary.passed_over == len(NO_LIVE_PACKAGES) + 1
    assert summary.passed_over_examples[:3] == ("$RECYCLE.BIN", ".git", ".snapshot")
    assert f"{summary.passed_over} ($RECYCLE.BIN, .git" in "\n".join(count_lines(summary))


def test_a_mount_point_with_only_snapshots_gets_no_state(catalogue):
    catalogue.add(".snapshot/a")
    catalogue.add("a.zip.part", zipped(level_files()))
    assert (catalogue.upgrade().exit_code, (catalogue.root / ".levelshift").exists()) == (1, False)


@pytest.mark.parametrize(
    ("only", "expected"),
    [
        ("team/.drafts", {"team/.drafts/a"}),
        ("*/.drafts/*", {"team/.drafts/a"}),
        ("team/.drafts/a.old", {"team/.drafts/a.old"}),
        ("*.bak", {"team/b.zip.bak"}),
        ("team", {"team/c"}),
        ("team/*", {"team/c"}),
        ("*", {"team/c"}),
    ],
)
def test_an_only_that_names_what_is_passed_over_takes_it_in(catalogue, only, expected):
    for name in ("team/.drafts/a", "team/.drafts/a.old", "team/c"):
        catalogue.add(name)
    catalogue.add("team/b.zip.bak", zipped(level_files()))
    assert catalogue.verdicts(catalogue.upgrade(only=only)) == dict.fromkeys(expected, "migrated")


def test_a_full_path_inside_the_catalogue_selects_and_one_outside_is_a_mistake(catalogue):
    for name in ("incoming/a", "b", "c"):
        catalogue.add(name)
    (link := catalogue.base / "current").symlink_to(catalogue.root)
    assert catalogue.packages(catalogue.preflight(exclude=catalogue.root / "incoming")).keys() == {"b", "c"}
    run = catalogue.upgrade(only=[f"{link}/inc*/", f"{catalogue.root}//b"])
    assert catalogue.packages(run).keys() == {"incoming/a", "b"}
    assert catalogue.verdicts(catalogue.rollback(run=run.run_id, only=link / "b")) == {"b": "restored"}
    for outside in (f"{catalogue.root}2/b", "../b", catalogue.base):
        with pytest.raises(UsageError, match="outside the catalogue"):
            catalogue.upgrade(exclude=outside)


@pytest.mark.parametrize("container", [".zip", ".tar.gz"])
def test_a_level_that_also_holds_a_profile_json_is_a_level(catalogue, container):
    catalogue.add("before" + container, {"profile.json": b"{}"} | level_files())
    catalogue.add("after" + container, level_files() | {"profile.json": b"{}"})
    assert catalogue.upgrade().counts == {"migrated": 2}
    assert catalogue.upgrade(player_data=True).counts == {"current": 2}


def test_a_name_that_begins_with_two_dots_is_a_title(catalogue):
    for name in ("...And Then", ".hidden"):
        catalogue.add(name)
    catalogue.add("kite.rar", b"Rar!\x1a\x07\x00" + bytes(40))
    summary = catalogue.preflight()
    assert catalogue.verdicts(summary) == {"...And Then": "pending", "kite.rar": "unsupported_archive"}
