"""Once ten blobs of a domain do not fit our layout, a run writes no blob of that domain, and exits 1."""

import struct

import pytest

from levelshift.encoding.blob.format import unwrap, wrap
from tests.engine.engine import envelope_bytes
from tests.support.files import level_files, scaffold_files

CURRENT = level_files("typical.g3.blob")


def with_a_member_more(blob, domain="LevelMeta"):
    payload = bytes(unwrap(blob))
    start = 4 + len(domain)
    (generation,) = struct.unpack_from("<i", payload, start)
    return bytes(wrap(envelope_bytes(domain, generation, payload[start + 8 :] + bytes(4))))


def extended(metadata="typical.g3.blob"):
    files = level_files(metadata)
    return files | {"metadata.blob": with_a_member_more(files["metadata.blob"])}


def without_checksum(files):
    blob = files["metadata.blob"]
    return files | {"metadata.blob": blob[:6] + bytes(2) + blob[8:]}


def fill(catalogue, folder, count, files):
    for number in range(count):
        catalogue.add(f"{folder}/{number}{'.zip' if number % 2 else ''}", files)


RUNS = {
    "upgrade": lambda catalogue: catalogue.upgrade(tolerate="damaged"),
    "canary": lambda catalogue: catalogue.upgrade(limit=1),
    "deep": lambda catalogue: catalogue.upgrade(deep=True),
    "dry run": lambda catalogue: catalogue.upgrade(dry_run=True),
    "preflight": lambda catalogue: catalogue.preflight(),
    "tree": lambda catalogue: catalogue.upgrade(into=catalogue.beside().root),
}


@pytest.mark.parametrize("run", RUNS)
def test_every_kind_of_run_exits_1_and_says_what_to_send(catalogue, run):
    fill(catalogue, "old", 3, level_files("typical.g2.blob"))
    fill(catalogue, "saved", 10, extended())
    before = catalogue.state()
    summary = RUNS[run](catalogue)
    assert (summary.exit_code, summary.catalogue_target, summary.doubts_a_layout) == (1, None, True)
    assert summary.error.startswith("at least 10 packages have a blob of LevelMeta at generation 3")
    assert "saved/0, saved/1.zip, saved/2." in summary.error and "levelshift --version" in summary.error
    assert (catalogue.state(), summary.packages) == (before, 13)
    assert catalogue.beside().tree() == (catalogue.tree() if run == "tree" else {})


@pytest.mark.parametrize(
    ("misfits", "others", "stops"),
    [
        ((9, extended()), (5, level_files("typical.g3.json")), False),
        ((10, extended()), (30, CURRENT), True),
        ((10, without_checksum(extended())), (0, None), False),
        ((10, CURRENT | {"metadata.blob": CURRENT["metadata.blob"][:-1] + b"\xff"}), (0, None), False),
        ((10, extended("typical.g2.blob")), (0, None), False),
    ],
    ids=["nine", "ten among many that fit", "unhashed", "wrong checksum", "older generation"],
)
def test_only_ten_checksummed_blobs_at_the_ceiling_count(catalogue, misfits, others, stops):
    fill(catalogue, "misfit", *misfits)
    fill(catalogue, "other", *others)
    summary = catalogue.upgrade()
    assert (summary.exit_code, summary.counts["damaged"]) == (1 if stops else 3, misfits[0])


def test_another_target_or_an_exclusion_overrules_it(catalogue):
    catalogue.add("old")
    fill(catalogue, "saved", 10, extended())
    assert catalogue.upgrade(to=2, tolerate="refused").exit_code == 0
    assert catalogue.upgrade(exclude="saved").counts == {"migrated": 1}


def test_what_a_night_remembers_counts_too(catalogue):
    fill(catalogue, "saved", 9, extended())
    assert catalogue.upgrade(deep_changed=True).exit_code == 3
    catalogue.add("tenth", extended())
    catalogue.add("blob", level_files("typical.g2.blob"))
    catalogue.add("json")
    night = catalogue.upgrade(deep_changed=True, tolerate="known")
    verdicts = catalogue.verdicts(night)
    assert (night.exit_code, verdicts["blob"], verdicts["json"]) == (1, "pending", "migrated")


@pytest.mark.parametrize("options", [{}, {"deep_changed": True}])
def test_a_trees_own_copies_do_not_speak_for_the_layout(catalogue, options):
    fill(catalogue, "old", 12, level_files("typical.g2.blob"))
    tree = catalogue.beside().root
    for _ in range(2):
        assert catalogue.upgrade(into=tree, **options).exit_code == 0
    fill(catalogue, "saved", 10, extended())
    assert catalogue.upgrade(into=tree, **options).exit_code == 1


def test_a_check_in_full_tests_the_levels_too(catalogue):
    files = level_files("typical.g3.json", "small.g1.blob")
    fill(catalogue, "saved", 10, files | {"level.blob": with_a_member_more(files["level.blob"], "Level")})
    fill(catalogue, "a-old", 4, scaffold_files("blob"))
    before = catalogue.state()
    for dry_run in (True, False):
        summary = catalogue.upgrade(deep=True, dry_run=dry_run, tolerate="damaged")
        assert (summary.exit_code, summary.catalogue_target) == (1, None)
        assert "a blob of Level at generation 1" in summary.error
        assert (catalogue.state(), summary.counts["pending"]) == (before, 4)


def test_the_limit_spans_the_packages_that_look_current_and_the_old_ones(catalogue):
    fill(catalogue, "behind-a-claim", 2, level_files("typical.g3.json", "scaffold.g0.json"))
    fill(catalogue, "old", 2, level_files())
    assert catalogue.upgrade(deep=True, limit=3).counts == {"migrated": 3, "pending": 1}


def test_the_screen_does_not_send_the_operator_to_the_authors(real):
    fill(real, "saved", 10, extended())
    screen = real.start("preflight").communicate()[0]
    assert "levelshift is probably at fault" in screen and "Ask its author" not in screen
    status = real.start("status").communicate()[0]
    assert "the layout is probably wrong" in status and "No package needs a person" not in status
