"""The three schedulers' files. The crontab's lines are run, and the others must hold the same commands."""

import json
import os
import re
import shlex
import subprocess
import tomllib
import zoneinfo
from datetime import date, datetime, time, timedelta
from string import Template

import pytest
import yaml

import levelshift
from tests.jobs.support import by_hand, needs, night, tree_night
from tests.support.catalogue import REPOSITORY, Catalogue, shell
from tests.support.files import BROKEN, level_files
from tests.support.users import needs_root

JOBS = REPOSITORY / "jobs"
NAMES = ("nightly", "tree", "prune", "weekly")


def crontab(jobs):
    """Each job's schedule and command, even where that is commented out."""
    lines = re.findall(r"^(?:# )?(\d+ \d+ \* \* \S) \S+ (.*)", (jobs / "crontab").read_text(), re.M)
    return dict(zip(NAMES, lines, strict=True))


def variables_of(jobs):
    return dict(re.findall(r"^([A-Z]+)=(.*)", (jobs / "crontab").read_text(), re.M))


def arguments_of(command):
    values = variables_of(JOBS) | {"version": "1.3.0"}
    return shlex.split(Template(re.search(r"levelshift (\w+ --config [^>]+)", command)[1]).substitute(values))


def cronjobs(jobs):
    items = yaml.safe_load((jobs / "kubernetes/cronjob.yaml").read_text())["items"]
    items.append(yaml.safe_load((jobs / "kubernetes/tree.yaml").read_text()))
    return {item["metadata"]["name"].split("-")[1]: item["spec"] for item in items}


def unit(name):
    text = (JOBS / f"systemd/levelshift-{name.replace('tree', 'tree@')}").read_text()
    return dict(re.findall(r"^(\w+)=(.*)", text.replace("%i", "1.3.0"), re.M))


def mail(installed, name):
    """Runs a job's line of the crontab."""
    done = shell(f"set +e; {crontab(installed)[name][1]}", "/", variables_of(installed))
    return done.stdout + done.stderr


def test_the_config_has_no_target_to_edit_waits_for_the_lock_and_tolerates_only_what_is_known():
    config = tomllib.loads((JOBS / "levelshift.toml").read_text())
    assert ("to" in config, config["wait"], config["tolerate"]) == (False, 3600, ["known"])


def test_the_crontab_in_place(catalogue, installed):
    catalogue.add("a")
    night(installed, to="1.2.0")
    catalogue.add("upload", BROKEN)
    assert re.match(
        r"levelshift upgrade: exit 3\n.* upload: damaged \(bad_json\)", mail(installed, "nightly"), re.S
    )
    assert [mail(installed, name) for name in ("tree", "prune", "weekly")] == ["", "", ""]
    assert "Preflight of" in (catalogue.reports / "weekly.log").read_text()


def test_cron_keeps_each_tree_at_its_own_target_and_prunes_their_reports(tmp_path):
    (base := tmp_path / "my site").mkdir()
    catalogue, installed = Catalogue(base), base / "etc"
    levelshift.init(installed, catalogue=catalogue.root, reports=catalogue.reports, trees=base / "trees")
    catalogue.add("a")
    for version in ("1.2.0", "1.3.0"):
        tree_night(installed, version)
    (base / "trees/served").symlink_to("1.2.0")
    catalogue.add("upload")
    catalogue.add("for-the-new-game", level_files("typical.g3.json"))

    assert re.findall("levelshift upgrade of .*", mail(installed, "tree")) == [
        "levelshift upgrade of tree-1.2.0: exit 3"
    ]
    uploads = [catalogue.base / f"trees/{version}/upload/metadata.json" for version in ("1.2.0", "1.3.0")]
    assert [json.loads(path.read_bytes())["g"] for path in uploads] == [2, 3]
    assert len(by_hand(levelshift.prune, installed, reports_older_than=0).reports) == 4


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("code", [0, 75, 1, 2, 3, 137])
def test_cron_mails_only_when_a_person_is_needed(tmp_path, name, code):
    stand_in = tmp_path / "levelshift"
    stand_in.write_text(f"#!/bin/sh\necho progress >&2\nexit {code}\n")
    stand_in.chmod(0o755)
    (tmp_path / "1.3.0/.levelshift").mkdir(parents=True)
    (tmp_path / "1.3.0/.levelshift/target.json").touch()
    command = crontab(JOBS)[name][1]
    assert "%" not in command  # cron would end the command there
    done = shell(
        f"set +e; {command}",
        "/",
        {"PATH": f"{tmp_path}:/usr/bin:/bin", "REPORTS": tmp_path, "TREES": tmp_path},
    )
    job = arguments_of(command)[0] + (" of tree-1.3.0" if name == "tree" else "")
    assert done.stdout + done.stderr == (f"levelshift {job}: exit {code}\nprogress\n" if code else "")


@pytest.mark.parametrize("name", NAMES)
def test_all_schedulers_run_the_same_command_at_the_same_time(name):
    schedule, command = crontab(JOBS)[name]
    cronjob = cronjobs(JOBS)[name]
    (container,) = cronjob["jobTemplate"]["spec"]["template"]["spec"]["containers"]
    assert (
        container["args"]
        == shlex.split(unit(f"{name}.service")["ExecStart"].partition('/levelshift" ')[2])
        == arguments_of(command)
    )
    assert cronjob["schedule"] == schedule
    if name != "prune":
        minute, hour, *_, weekday = schedule.split()
        day = "Sun " if weekday == "0" else ""
        assert unit(f"{name}.timer")["OnCalendar"] == f"{day}*-*-* {hour:0>2}:{minute}"


def test_each_time_comes_exactly_once_a_day_in_every_time_zone():
    times = [time(int(line.split()[1]), int(line.split()[0])) for line, _ in crontab(JOBS).values()]
    days = [date(2026, 1, 1) + timedelta(number) for number in range(365)]
    zones = [zoneinfo.ZoneInfo(name) for name in zoneinfo.available_timezones()]
    assert len(zones) > 300

    def zones_that_skip_or_repeat(moment):
        moments = [
            (datetime.combine(day, moment), datetime.combine(day, moment).replace(fold=1)) for day in days
        ]
        return [zone for zone in zones if any(zone.utcoffset(a) != zone.utcoffset(b) for a, b in moments)]

    assert zones_that_skip_or_repeat(time(2, 30))
    assert [zones_that_skip_or_repeat(moment) for moment in times] == [[]] * len(NAMES)


def test_the_units_outlive_a_killed_worker_and_a_prune_that_fails():
    nightly, tree, _, weekly = units = [unit(f"{name}.service") for name in NAMES]
    assert {(job["OOMPolicy"], job["KillMode"]) for job in (nightly, tree, weekly)} == {("continue", "mixed")}
    assert not any("SuccessExitStatus" in job for job in units)
    assert not any("StateDirectory" in job for job in units), "it would reopen a closed reports folder"
    assert weekly["Wants"] == "levelshift-prune.service" and "Requires" not in weekly
    assert {(job["User"], job["ProtectSystem"]) for job in units} == {("levelshift", "strict")}


def test_a_trees_job_can_write_its_tree_and_only_read_the_catalogue():
    source, tree = "/srv/workshop", "/srv/trees/1.3.0"
    service = unit("tree.service")
    assert (service["ReadOnlyPaths"], service["ReadWritePaths"]) == (f'"{source}"', f'"{tree}"')
    (container,) = cronjobs(JOBS)["tree"]["jobTemplate"]["spec"]["template"]["spec"]["containers"]
    is_read_only = {mount["mountPath"]: mount.get("readOnly", False) for mount in container["volumeMounts"]}
    assert (is_read_only[source], is_read_only[os.path.dirname(tree)]) == (True, False)


@needs("systemd-analyze")
def test_systemd_accepts_the_units(installed):
    command = ["systemd-analyze", "verify", *installed.glob("systemd/*")]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, [line for line in done.stderr.splitlines() if "levelshift" in line]) == (0, [])


@pytest.mark.parametrize("name", NAMES)
def test_the_kubernetes_policies(name):
    cronjob = cronjobs(JOBS)[name]
    job = cronjob["jobTemplate"]["spec"]
    pod = job["template"]["spec"]
    assert (cronjob["concurrencyPolicy"], pod["restartPolicy"]) == ("Forbid", "Never")
    (rule,) = job["podFailurePolicy"]["rules"]
    assert rule["action"] == "FailJob" and 3 in rule["onExitCodes"]["values"]
    assert pod["terminationGracePeriodSeconds"] >= 60
    assert "fsGroup" not in pod["securityContext"]
    for as_root in pod.get("initContainers", []):
        assert [mount["name"] for mount in as_root["volumeMounts"]] == ["reports"]
    mounted = {mount["name"] for mount in pod["containers"][0]["volumeMounts"]}
    assert mounted == {volume["name"] for volume in pod["volumes"]}


@needs_root
def test_the_init_container_gives_a_fresh_reports_volume_to_the_pods_user(catalogue, installed):
    pod = cronjobs(installed)["nightly"]["jobTemplate"]["spec"]["template"]["spec"]
    (catalogue.reports / "lost+found").mkdir(parents=True)
    subprocess.run(pod["initContainers"][0]["command"], check=True)
    owners = [
        os.stat(path).st_uid for path in (catalogue.reports, catalogue.reports / "lost+found", catalogue.root)
    ]
    assert owners == [pod["securityContext"]["runAsUser"], 0, 0]
