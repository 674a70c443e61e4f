import json
import os
import shutil
from datetime import datetime, timedelta

import pytest

import levelshift
from levelshift import UsageError
from levelshift.cli.history_text import history_lines
from levelshift.cli.summary_text import count_lines
from tests.support.files import CONTAINERS, GUID, NEWER, level_files, metadata_with, scaffold_files, vector
from tests.support.users import NOBODY, as_nobody, needs_root


@pytest.fixture
def twice(catalogue):
    """Upgraded 1 → 2 and then 2 → 3: the two runs, and the catalogue before each."""
    for container in CONTAINERS:
        catalogue.add("a" + container, scaffold_files())
    original, first = catalogue.contents(), catalogue.upgrade(to=2)
    between, second = catalogue.contents(), catalogue.upgrade(to=3)
    return first.run_id, second.run_id, original, between


def test_two_upgrades_are_undone_in_turn(catalogue, twice):
    first, second, original, between = twice
    early = catalogue.rollback(run=first)
    assert (early.exit_code, set(catalogue.verdicts(early).values())) == (3, {"later_run"})
    assert second in catalogue.packages(early)["a"].message
    assert catalogue.rollback(run=second).counts == {"restored": 4}
    assert catalogue.contents() == between
    assert catalogue.rollback(run=first).counts == {"restored": 4}
    assert catalogue.contents() == original
    assert [run.status for run in levelshift.history(catalogue.root)] == ["rolled back"] * 2


def test_since_undoes_both_at_once_and_a_second_time_writes_nothing(catalogue, twice):
    first, _, original, _ = twice
    summary = catalogue.rollback(since=first)
    assert (summary.counts, catalogue.contents()) == ({"restored": 4}, original)
    row = catalogue.packages(summary)["a"]
    assert (row.min_generation, row.min_generation_after, row.preflight) == (1, -1, None)
    moves = {(r.domain, r.from_generation, r.to_generation) for r in catalogue.rows("outcomes", summary)}
    assert {("LevelMeta", 3, 1), ("Level", 1, 0)} <= moves and len(moves) == 6
    state, again = catalogue.state(), catalogue.rollback(since=first)
    assert (again.exit_code, again.counts, catalogue.state()) == (0, {"current": 4}, state)


def test_only_and_dry_run(catalogue, twice):
    first, _, original, _ = twice
    state = catalogue.state()
    assert (catalogue.rollback(since=first, dry_run=True).counts, catalogue.state()) == (
        {"pending": 4},
        state,
    )
    assert catalogue.rollback(since=first, only=["typo"]).exit_code == 1
    assert catalogue.verdicts(catalogue.rollback(since=first, only=["*.zip"])) == {"a.zip": "restored"}
    assert [name for name, files in catalogue.contents().items() if files == original[name]] == ["a.zip"]


def test_what_changed_after_the_upgrade_is_never_overwritten(catalogue):
    for name in ("level", "metadata", "gone", "media.zip", "upload.zip"):
        catalogue.add(name, scaffold_files())
    run_id = catalogue.upgrade().run_id
    catalogue.add("level", {"level.json": level_files()["level.json"]})
    catalogue.add("metadata", {"metadata.json": metadata_with(3)})
    shutil.rmtree(catalogue.root / "gone")
    catalogue.add("media.zip", catalogue.files("media.zip") | {"audio.ogg": b"remastered"})
    catalogue.add("upload.zip", level_files())
    before, summary = catalogue.contents(), catalogue.rollback(run=run_id)
    changed = dict.fromkeys(["level", "metadata", "upload.zip"], "modified")
    assert catalogue.verdicts(summary) == changed | {"gone": "removed", "media.zip": "restored"}
    assert catalogue.contents() == before | {"media.zip": scaffold_files() | {"audio.ogg": b"remastered"}}
    assert (summary.exit_code, catalogue.rollback(run=run_id, tolerate=["changed"]).exit_code) == (3, 0)


def test_an_upload_between_two_runs_is_where_a_rollback_stops(catalogue):
    catalogue.add("a")
    first = catalogue.upgrade()
    catalogue.add("a", {"metadata.json": metadata_with(vrs="2.0")})
    catalogue.upgrade()
    row = catalogue.only_row(catalogue.rollback(since=first.run_id))
    assert (row.outcome, row.notes) == ("restored", ["upload_kept"])
    assert catalogue.files("a")["metadata.json"] == metadata_with(vrs="2.0")
    again = catalogue.only_row(catalogue.rollback(since=first.run_id))
    assert (again.outcome, again.notes) == ("current", ["already_restored", "upload_kept"])


def upload(catalogue, name, files):
    """Some documents of a package, in any container."""
    catalogue.add(name, catalogue.files(name) | files)


def assert_is_left(catalogue, reason="modified", **choice):
    state = catalogue.state()
    for dry_run in (True, False):
        summary = catalogue.rollback(dry_run=dry_run, **choice)
        assert (summary.exit_code, catalogue.only_row(summary).reason) == (3, reason)
    assert catalogue.state() == state


@pytest.mark.parametrize("container", CONTAINERS)
def test_new_metadata_alone_leaves_the_level_upgraded_so_the_package_is_changed(catalogue, container):
    name = "a" + container
    catalogue.add(name, scaffold_files())
    release = catalogue.upgrade().run_id
    upload(catalogue, name, {"metadata.json": metadata_with(vrs="2.0")})
    night = catalogue.upgrade().run_id
    assert_is_left(catalogue, since=release)
    assert [run.restored for run in levelshift.history(catalogue.root)] == [0, 0]
    assert catalogue.rollback(run=night).counts == {"restored": 1}
    assert_is_left(catalogue, since=release)
    assert [run.restored for run in levelshift.history(catalogue.root)] == [0, 1]


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("is_already_restored", [False, True])
def test_a_document_that_no_run_wrote_can_keep_a_package_too_new(catalogue, container, is_already_restored):
    name = "a" + container
    catalogue.add(name, level_files("typical.g2.json"))
    catalogue.upgrade(to="1.2.0")
    release = catalogue.upgrade().run_id
    upload(catalogue, name, {"level.json": NEWER["level.json"]})
    if is_already_restored:
        upload(catalogue, name, {"metadata.json": vector("metadata/typical.g2.json")})
    assert_is_left(catalogue, run=release)


@pytest.mark.parametrize("container", CONTAINERS)
def test_so_can_a_new_entry_of_a_collection(catalogue, generation4, container):
    name = "a" + container
    catalogue.add(name, {"collection.json": vector("content/collection.g2.json")})
    catalogue.upgrade()
    release = catalogue.upgrade(to=4, migrations=generation4).run_id
    upload(catalogue, name, {f"prefabs/{GUID}.json": vector("content/prefab.g4.json")})
    assert_is_left(catalogue, since=release)


@pytest.mark.parametrize("replaces_a_package", [False, True])
@pytest.mark.parametrize("later_target", ["1.2.0", "1.3.0"])
def test_so_can_an_upload_for_the_release_that_slipped(catalogue, replaces_a_package, later_target):
    catalogue.add("a")
    catalogue.upgrade(to="1.0.0")
    if not replaces_a_package:
        catalogue.add("a", level_files("typical.g2.json"))
    release = catalogue.upgrade(to="1.2.0").run_id
    catalogue.add("a", {"metadata.json": metadata_with(2, min_generation=-1)})
    assert catalogue.upgrade(to=later_target).counts == {"migrated": 1}
    assert_is_left(catalogue, since=release)


def test_a_later_run_that_wrote_another_document_is_named(catalogue):
    catalogue.add("a", scaffold_files() | {"metadata.json": metadata_with(2, min_generation=1)})
    of_the_level = catalogue.upgrade(to=2, deep=True).run_id
    catalogue.upgrade(to=3)
    assert_is_left(catalogue, "later_run", run=of_the_level)


def test_a_package_that_was_too_new_before_the_release_gets_its_originals_back(catalogue):
    catalogue.add("a", level_files("typical.g2.json"))
    assert catalogue.upgrade(to="1.0.0").counts == {"refused": 1}
    release = catalogue.upgrade().run_id
    assert catalogue.rollback(since=release).counts == {"restored": 1}
    assert catalogue.files("a") == level_files("typical.g2.json")


def test_undo_data_travels_with_the_catalogue(catalogue):
    catalogue.add("a")
    run_id = catalogue.upgrade().run_id
    catalogue.root = shutil.copytree(catalogue.root, catalogue.base / "moved")
    assert catalogue.rollback(run=run_id).counts == {"restored": 1}


@pytest.mark.parametrize("options", [{}, {"run": "typo"}, {"since": "2026"}, {"run": "a", "since": "a"}])
def test_it_never_guesses_which_run(catalogue, options):
    catalogue.add("a")
    with pytest.raises(UsageError):
        catalogue.rollback(**options)
    assert not (catalogue.root / ".levelshift").exists()


@pytest.fixture
def idle_canary(catalogue):
    """The id of a canary that had nothing to migrate, in a catalogue at 1.2.0."""
    catalogue.add("a")
    catalogue.upgrade(to="1.2.0")
    return catalogue.upgrade(limit=0).run_id


@pytest.mark.parametrize("first", ["canary", "rehearsal"])
def test_since_takes_a_run_that_changed_nothing(catalogue, idle_canary, first):
    before = catalogue.contents()
    since = idle_canary if first == "canary" else catalogue.upgrade(dry_run=True).run_id
    assert (catalogue.rollback(since=since).exit_code, catalogue.contents()) == (0, before)
    catalogue.upgrade()
    summary = catalogue.rollback(since=since)
    assert (summary.exit_code, summary.counts, catalogue.contents()) == (0, {"restored": 1}, before)
    assert levelshift.catalogue_target(catalogue.root).gv == "1.2.0"


def test_since_takes_no_id_that_is_mistyped_or_of_another_folder(catalogue, idle_canary):
    tree = catalogue.beside()
    built = catalogue.upgrade(into=tree.root).run_id
    catalogue.upgrade()
    state = catalogue.state()
    for folder, since in ((catalogue, "1" + idle_canary[1:]), (catalogue, built), (tree, built)):
        with pytest.raises(UsageError, match="no report of it"):
            folder.rollback(since=since)
    assert catalogue.state() == state


@pytest.mark.parametrize("known_by", ["its report", "the target"])
def test_a_run_whose_undo_data_was_pruned_is_named_and_the_rest_is_restored(catalogue, idle_canary, known_by):
    if known_by == "its report":
        pruned = catalogue.upgrade(limit=1).run_id
        catalogue.upgrade()  # which ends the release, so that prune lets its canary go
    else:
        pruned = levelshift.upgrade(catalogue.root, to=3, reports=catalogue.base / "elsewhere").run_id
    levelshift.prune(catalogue.root, undo_older_than=0)
    catalogue.add("b")
    catalogue.upgrade()
    assert catalogue.rollback(since=idle_canary, dry_run=True).exit_code == 1
    summary = catalogue.rollback(since=idle_canary)
    assert (summary.exit_code, catalogue.verdicts(summary)) == (1, {"b": "restored"})
    assert pruned in summary.error


def test_history_lists_only_runs_that_changed_something(catalogue, twice):
    catalogue.upgrade()
    runs = levelshift.history(catalogue.root)
    assert [(run.run_id, run.target[-4:], run.packages) for run in runs] == [
        (twice[0], "mg 2", 4),
        (twice[1], "mg 3", 4),
    ]


def test_history_does_not_say_that_upgrades_stand_which_a_sync_has_undone(catalogue):
    catalogue.add("a")
    catalogue.add("b")
    run_id = catalogue.upgrade().run_id
    catalogue.add("a")
    (run,) = levelshift.history(catalogue.root)
    shown = "\n".join(history_lines([run]))
    assert (run.restored, run.standing) == (0, 2)
    assert "not restored" in shown and "stand" not in shown and "--dry-run" in shown
    assert catalogue.verdicts(catalogue.rollback(since=run_id, dry_run=True)) == {
        "a": "current",
        "b": "pending",
    }


def test_prune_deletes_only_what_is_old_and_asked_for(catalogue, twice, tmp_path):
    first, second, *_ = twice
    opening = catalogue.root / f".levelshift/runs/{first}/run.json"
    description = json.loads(opening.read_bytes())
    description["run"]["started_at"] = "2020-01-01T00:00:00Z"
    opening.write_text(json.dumps(description))
    shutil.copytree(catalogue.root / "a", tmp_path / "other/a")
    other = levelshift.preflight(tmp_path / "other", reports=catalogue.reports).run_id
    state = catalogue.state()

    def prune(**options):
        pruned = levelshift.prune(catalogue.root, reports=catalogue.reports, **options)
        return pruned.undo, pruned.reports

    assert prune(undo_older_than=0, reports_older_than=0, dry_run=True) == ([first, second], [first, second])
    assert prune(undo_older_than=30, reports_older_than=30) == ([first], [])
    assert prune(reports_older_than=0) == ([], [first, second])
    assert [run.run_id for run in levelshift.history(catalogue.root)] == [second]
    assert {path.stem for path in catalogue.reports.glob("*/*.parquet")} == {other}
    assert catalogue.state() == state
    with pytest.raises(UsageError):
        prune()


@pytest.mark.parametrize("is_removed", [False, True])
def test_prune_takes_a_trees_reports_by_its_own_path_or_with_its_sources(catalogue, is_removed):
    def prune(path):
        return levelshift.prune(path, reports=catalogue.reports, reports_older_than=0).reports

    catalogue.add("a")
    one, other = catalogue.base / "one", catalogue.base / "other"
    ids = [run.run_id for run in (catalogue.upgrade(into=one), catalogue.upgrade(into=other))]
    ids.append(catalogue.preflight().run_id)
    if is_removed:
        shutil.rmtree(one)
        shutil.rmtree(other)
    with pytest.raises(UsageError, match="not a folder"):
        prune(catalogue.base / "typo")
    assert (prune(one), prune(catalogue.root)) == (ids[:1], ids[1:])
    assert (catalogue.run_ids(), one.exists()) == ([], not is_removed)


def test_prune_keeps_the_undo_data_of_a_run_that_is_not_recovered(catalogue, twice):
    first, second, _, between = twice
    (catalogue.root / f".levelshift/runs/{second}/closed.json").unlink()
    pruned = levelshift.prune(catalogue.root, undo_older_than=0)
    assert (pruned.undo, pruned.kept) == ([first], [second])
    assert (catalogue.rollback(run=second).counts, catalogue.contents()) == ({"restored": 4}, between)


def test_runs_keep_their_order_when_the_clock_is_set_back(catalogue, monkeypatch):
    class Yesterday(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.now(zone) - timedelta(days=1)

    catalogue.add("a")
    first, between = catalogue.upgrade(to=2).run_id, catalogue.contents()
    monkeypatch.setattr("levelshift.run.setup.datetime", Yesterday)
    looked = catalogue.preflight().run_id
    assert levelshift.summarise(catalogue.reports).summary.run_id == looked
    catalogue.reports = catalogue.base / "other-reports"
    second = catalogue.upgrade(to=3).run_id
    earlier, later = levelshift.history(catalogue.root)
    assert (earlier.run_id, later.run_id, later.started_at < earlier.started_at) == (first, second, True)
    pruned = levelshift.prune(catalogue.root, undo_older_than=0.5)
    assert (pruned.undo, pruned.kept) == ([], [second]), "it came after a run that is kept"
    assert (catalogue.rollback(since=second).exit_code, catalogue.contents()) == (0, between)


@pytest.mark.parametrize("name", ["a", "a.zip"])
def test_a_package_that_was_renamed_stands_until_it_is_moved_back(catalogue, name):
    def history():
        (run,) = levelshift.history(catalogue.root)
        return run.status, run.restored, run.standing

    path = catalogue.add(name)
    catalogue.add("b")
    run_id = catalogue.upgrade().run_id
    assert history() == ("finished", 0, 2)
    moved = path.rename(catalogue.root / "moved")
    row = catalogue.packages(catalogue.rollback(run=run_id))[name]
    assert (row.reason, "move it back and run the rollback again" in row.message) == ("removed", True)
    assert history() == ("partly rolled back", 1, 1)
    rehearsal = catalogue.rollback(run=run_id, only=name, dry_run=True)
    assert (rehearsal.counts, next(count_lines(rehearsal))[:10]) == ({"changed": 1}, "Dry run of")
    moved.rename(path)
    assert catalogue.rollback(run=run_id, only=name).counts == {"restored": 1}
    assert history() == ("rolled back", 2, 0)


@needs_root
def test_a_package_that_may_not_be_entered_is_not_called_removed(shared):
    shared.add("a")
    for path in (shared.root, *shared.paths()):
        os.chown(path, NOBODY, NOBODY)
    with as_nobody():
        run_id = shared.upgrade().run_id
        (shared.root / "a").chmod(0o000)
        assert shared.verdicts(shared.rollback(run=run_id)) == {"a": "permission_denied"}
