"""`init` writes the jobs for the operator's own site, and never overwrites what they have edited."""

import shutil
import subprocess
import tomllib

import pytest
import yaml

import levelshift
from levelshift import UsageError
from levelshift.site import writing
from tests.jobs.guide import move_paths
from tests.jobs.support import needs, run
from tests.support.catalogue import BIN, REPOSITORY
from tests.support.files import BROKEN


def texts(folder):
    return {
        str(path.relative_to(folder)): path.read_text() for path in folder.rglob("[!.]*") if path.is_file()
    }


@needs("systemd-analyze")
@pytest.mark.parametrize("in_place", [False, True])
def test_every_file_has_the_sites_paths_and_user(tmp_path, in_place):
    base = tmp_path / "Steam Library é"
    (base / "4546060").mkdir(parents=True)
    where = {"in_place": True} if in_place else {"trees": base / "trees"}
    levelshift.init(
        base / "etc", catalogue=base / "4546060", reports=base / "reports", user="daemon", **where
    )
    files = texts(base / "etc")
    assert files.keys() == texts(REPOSITORY / "jobs").keys()
    for shipped in (
        "/srv/workshop",
        "/var/lib",
        "/etc/levelshift/",
        "/opt/",
        "User=levelshift",
        "* levelshift ",
    ):
        assert [name for name, text in files.items() if shipped in text] == []
    assert f"PATH={BIN}:" in files["crontab"] and "User=daemon" in files["systemd/levelshift-weekly.service"]
    assert ("\n30 4 * * * daemon " in files["crontab"], "\n30 5 " in files["crontab"]) == (
        in_place,
        not in_place,
    )
    assert yaml.safe_load(files["kubernetes/cronjob.yaml"])["items"][0]["spec"]["suspend"] is not in_place
    assert ("trees" in tomllib.loads(files["levelshift.toml"]), (base / "trees").is_dir()) == (
        not in_place,
    ) * 2
    done = subprocess.run(
        ["systemd-analyze", "verify", *base.glob("etc/systemd/*")], capture_output=True, text=True
    )
    assert (done.returncode, [line for line in done.stderr.splitlines() if "levelshift" in line]) == (0, [])


def test_an_update_keeps_every_edit_and_renews_the_rest(installed, monkeypatch):
    for name in ("levelshift.toml", "crontab", "alerts.yml"):
        (installed / name).write_text((installed / name).read_text() + "# mine\n")
    before = texts(installed)
    newer = writing._shipped_files()
    for name in ("crontab", "queries/views.sql"):
        newer[name] += "\n"
    monkeypatch.setattr(writing, "_shipped_files", lambda: newer)

    done = levelshift.init(installed)
    assert (done.written, done.offered, len(done.edited)) == (["queries/views.sql"], ["crontab.new"], 3)
    assert {name for name, text in texts(installed).items() if text != before.get(name)} == {
        "queries/views.sql",
        "crontab.new",
    }
    (installed / "crontab.new").write_text("half merged")
    newer["crontab"] += "\n"
    assert levelshift.init(installed).written == [] and texts(installed)["crontab.new"] == "half merged"


def test_the_config_decides_the_paths_from_then_on(catalogue, installed):
    (moved := catalogue.base / "moved").mkdir()
    with pytest.raises(UsageError, match="has another 'catalogue'; change it there"):
        levelshift.init(installed, catalogue=moved)
    config = installed / "levelshift.toml"
    config.write_text(config.read_text().replace(str(catalogue.root), "../moved"))
    levelshift.init(installed)
    assert f'ReadWritePaths="{moved}"' in texts(installed)["systemd/levelshift-nightly.service"]


@pytest.mark.parametrize("name", ["100%", "$HOME", 'a"b', "it's", "a\nb", "disk [1]"])
def test_a_path_that_a_scheduler_would_misread_is_refused(tmp_path, name):
    (tmp_path / name).mkdir()
    with pytest.raises(UsageError, match="give a link"):
        levelshift.init(tmp_path / "etc", catalogue=tmp_path / name)
    assert not (tmp_path / "etc").exists()


def test_a_site_with_trees_never_upgrades_in_place_by_mistake(catalogue, with_trees):
    catalogue.add("a")
    with pytest.raises(UsageError, match="add --to"):
        run(levelshift.upgrade, with_trees / "levelshift.toml")
    with pytest.raises(UsageError, match="is one package"):
        run(levelshift.upgrade, with_trees / "levelshift.toml", to=3, catalogue=catalogue.root / "a")
    assert run(levelshift.upgrade, with_trees / "levelshift.toml", to=3).catalogue.endswith("trees/1.3.0")
    assert not (catalogue.root / ".levelshift").exists()


def test_the_configs_of_0_3_0_keep_working_beside_the_new_one(catalogue, places):
    etc = shutil.copytree(REPOSITORY / "tests/storage/stored/0.3.0-jobs", catalogue.base / "etc")
    for config in etc.iterdir():
        config.write_text(move_paths(config.read_text(), places))
    before = texts(etc)
    levelshift.init(etc, catalogue=catalogue.root, reports=catalogue.reports, in_place=True)
    assert before.items() <= texts(etc).items()
    catalogue.add("a")
    catalogue.add("wreck", BROKEN)
    runs = [
        run(levelshift.upgrade, etc / "nightly.toml", to="1.2.0"),
        run(levelshift.upgrade, etc / "tree.toml", to="1.3.0"),
        run(levelshift.preflight, etc / "weekly.toml"),
        run(levelshift.upgrade, etc / "release.toml", to="1.3.0"),
        run(levelshift.rollback, etc / "release.toml", to="1.2.0"),
    ]
    assert [summary.exit_code for summary in runs] == [3, 0, 0, 0, 0]
