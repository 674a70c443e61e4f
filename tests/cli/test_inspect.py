import json
import os

import pytest

import levelshift
from tests.support.catalogue import REPOSITORY
from tests.support.files import GUID, level_files, scaffold_files, vector
from tests.support.users import as_nobody, needs_root

REHEARSAL = REPOSITORY / "tests/rehearsal"


def standings(path):
    return [change.standing for change in levelshift.inspect(path).past]


def test_an_upgrades_changes_are_shown_as_diff_shows_them(catalogue, cli):
    path = catalogue.add("a", level_files("minimal.g1.json"))
    catalogue.upgrade(into=catalogue.base / "new")
    *lines, _ = cli("diff", path, catalogue.base / "new/a").out.splitlines()
    shown = cli("inspect", path).out
    assert "  ~ /g: 1 -> 3" in lines
    assert "\n".join(f"  {line}" for line in lines) in shown
    assert "oldest_gv  1.0.0" in shown


def test_many_changes_are_shortened(catalogue):
    path = catalogue.add("a", level_files(level="../content/full.g1.blob"))
    _, level = levelshift.inspect(path, migrations=REHEARSAL).differences
    assert (level.old, len(level.differences), level.has_more) == ("level.blob", 10, True)


@pytest.mark.parametrize("name", ["a", "a.zip"])
def test_the_past_has_the_foretold_losses_also_after_a_rollback(catalogue, cli, name):
    path = catalogue.add(name, scaffold_files("blob"))
    foretold = levelshift.inspect(path, to=2)
    first = catalogue.upgrade(to=2).run_id
    catalogue.upgrade(to=3)
    assert standings(path) == ["stands", "stands"]
    standing = levelshift.inspect(path).past
    assert standing[0].documents == [document.old for document in foretold.differences]
    assert [loss.location for loss in standing[0].losses] == ["/test_audio", "/test_resources/0"]
    catalogue.rollback(since=first)
    assert standings(path) == ["rolled_back", "rolled_back"]
    assert [each.losses for each in levelshift.inspect(path).past] == [each.losses for each in standing]
    assert (
        f"Run {first} upgraded it to gv 1.2.0, sv 1.2.0, mg 2; this was rolled back"
        in cli("inspect", path).out
    )


def test_cat_before_and_diff_show_what_a_past_run_changed(catalogue):
    path = catalogue.add("a.zip", level_files("minimal.g1.json"))
    (foretold,) = levelshift.inspect(path).differences
    run_id = catalogue.upgrade().run_id
    original = catalogue.base / "original"
    original.write_bytes(levelshift.cat(path, "metadata", before=run_id, raw=True))
    (changed,) = levelshift.diff(original, path).documents
    assert changed.differences == foretold.differences


def test_each_package_has_its_own_standing(catalogue):
    paths = [catalogue.add(name) for name in "abcd"]
    catalogue.rollback(run=catalogue.upgrade().run_id, only="b")
    catalogue.add("c", level_files("minimal.g3.json"))
    catalogue.add("d")
    assert [standings(path) for path in paths] == [
        ["stands"],
        ["rolled_back"],
        ["changed_since"],
        ["not_applied"],
    ]


def test_the_past_of_a_run_with_other_migrations_keeps_its_losses(catalogue, cli):
    path = catalogue.add("a", level_files(level="../content/full.g1.json"))
    catalogue.rollback(run=catalogue.upgrade(to=4, migrations=REHEARSAL).run_id)
    (change,) = levelshift.inspect(path).past
    assert change.documents == ["metadata.json", "level.json"]
    assert change.losses[0].location.endswith("/desc")
    assert "replaced metadata.json, level.json; 'cat --before'" in cli("inspect", path).out


def test_the_past_of_a_library_file_and_of_a_players_file(catalogue):
    prefab = f"prefabs/{GUID}.blob"
    files = {
        "collection.json": vector("content/collection.g2.json"),
        prefab: vector("content/prefab.g1.blob"),
    }
    collection = catalogue.add("levels/a", files)
    settings = catalogue.add("settings.json", vector("documents/UserSettings.g1.json"))
    catalogue.upgrade(to=4, migrations=REHEARSAL, player_data=True)
    for path, names in [(collection, list(files)), (settings, ["settings.json"])]:
        (change,) = levelshift.inspect(path, migrations=REHEARSAL).past
        assert change.documents == names


def test_config_finds_a_path_of_the_report_and_gives_the_target(catalogue, cli, config):
    catalogue.add(os.fsdecode(b"levels/caf\xe9"))
    row = catalogue.only_row(catalogue.upgrade(to="1.1.0"))
    found = json.loads(cli("inspect", row.path, "--config", config, "--json").out)
    assert (found["target"], found["package"]["outcome"]) == ("gv 1.1.0, sv 1.1.0, mg 2", "current")
    assert found["package"]["oldest_gv"] == row.oldest_gv == "1.1.0"
    assert cli("domains", "--config", config).out.startswith("At gv 1.1.0")
    assert f"does not exist, here or in {catalogue.root}" in cli("inspect", "b", "--config", config).err


def test_a_commands_arguments_are_no_keys_of_a_config_file(catalogue, cli, config):
    config.write_text('path = "catalogue"\n')
    assert "unknown key 'path'" in cli("inspect", catalogue.add("a"), "--config", config).err


@needs_root
def test_a_reader_of_the_catalogue_is_told_that_the_past_is_closed(shared, cli):
    path = shared.add("a")
    shared.upgrade(to=2)
    cli("inspect", path)  # loads the modules, which the other user may not read
    with as_nobody():
        done = cli("inspect", path)
    assert (done.code, "Its past is not fully known: this user may not read" in done.out) == (0, True)
    assert ("gv 1.2.0" in done.out, done.err) == (True, "")


def test_domains_shows_the_models_of_each_step(cli):
    lines = [" ".join(line.split()) for line in cli("domains", "--migrations", REHEARSAL).out.splitlines()]
    assert "EffectData 1 -> 4 double_radius Vector2Circle" in lines
    assert "LevelMeta 1 -> 2 add_ai_declarations ResourceMeta, LevelMeta" in lines
