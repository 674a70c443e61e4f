import pytest
from prometheus_client.parser import text_string_to_metric_families

from levelshift import UsageError
from levelshift.report.writing.metrics import write_locked_out, write_metrics, write_start
from levelshift.summary import Mode
from tests.support.catalogue import command_line
from tests.support.faulty_disk import Killed
from tests.support.files import BROKEN


def samples_of(path):
    return [
        sample for family in text_string_to_metric_families(path.read_text()) for sample in family.samples
    ]


def metrics_of(path):
    return {
        sample.labels.get("outcome", sample.name.removeprefix("levelshift_")): sample.value
        for sample in samples_of(path)
        if sample.labels["mode"] == "upgrade"
    }


def end(path, mode):
    write_metrics(str(path), "/levels", mode, counts={}, seconds=1, exit_code=0, finished=True)


def test_metrics_keep_the_time_of_the_last_finished_run(catalogue):
    catalogue.root = catalogue.root.rename(catalogue.base / 'a"b\\\n')
    catalogue.add("a")
    catalogue.add("b", BROKEN)
    path = catalogue.base / "night.prom"
    catalogue.upgrade(metrics=path)
    first = metrics_of(path)
    assert (first["migrated"], first["damaged"], first["failed"], first["exit_status"]) == (1, 1, 0, 3)
    assert first["duration_seconds"] > 0 and first["last_finished_timestamp_seconds"] > 1e9
    catalogue.upgrade(metrics=path, dry_run=True)
    assert metrics_of(path) == first
    catalogue.upgrade(metrics=path, min_packages=9)
    stopped = metrics_of(path)
    catalogue.root = catalogue.base / "not-mounted"
    with pytest.raises(UsageError):
        catalogue.upgrade(metrics=path)
    for later, exit_status in ((stopped, 1), (metrics_of(path), 2)):
        assert later["exit_status"] == exit_status
        assert later["last_finished_timestamp_seconds"] == first["last_finished_timestamp_seconds"]
        assert later["last_run_timestamp_seconds"] > first["last_run_timestamp_seconds"]


def test_no_two_files_share_a_series(tmp_path):
    series = []
    for name in ("nightly.prom", "weekly.prom"):
        end(tmp_path / name, Mode.UPGRADE)
        end(tmp_path / name, Mode.PREFLIGHT)
        series += [(sample.name, *sorted(sample.labels.items())) for sample in samples_of(tmp_path / name)]
    assert len(set(series)) == len(series) > 40


def test_a_run_that_started_and_never_ended_shows(tmp_path):
    path = tmp_path / "nightly.prom"
    end(path, Mode.UPGRADE)
    before = metrics_of(path)
    write_start(str(path), "/levels", Mode.UPGRADE)
    end(path, Mode.PREFLIGHT)
    killed = metrics_of(path)
    assert killed.pop("last_started_timestamp_seconds") >= before["last_run_timestamp_seconds"]
    assert killed == before | {"run_in_progress": 1}
    end(path, Mode.UPGRADE)
    assert metrics_of(path)["run_in_progress"] == 0


def test_a_run_that_is_locked_out_does_not_hide_the_one_that_hangs(tmp_path):
    path = tmp_path / "nightly.prom"
    write_start(str(path), "/levels", Mode.UPGRADE)
    hanging = metrics_of(path)
    write_locked_out(str(path), "/levels", Mode.UPGRADE)
    assert metrics_of(path).items() >= (hanging | {"exit_status": 75}).items()


def test_a_first_run_that_is_killed_before_it_begins_its_report_shows(catalogue, monkeypatch):
    def die(*_):
        raise Killed

    catalogue.add("a")
    monkeypatch.setattr("levelshift.run.dead_runs.recover_dead_runs", die)
    with pytest.raises(Killed):
        catalogue.upgrade(metrics=catalogue.reports / "nightly.prom")
    assert metrics_of(catalogue.reports / "nightly.prom")["run_in_progress"] == 1


@pytest.mark.parametrize(
    ("text", "finished"),
    [
        (b'levelshift_last_finished_timestamp_seconds{catalogue="/levels",mode="upgrade"} 1.5e+09\n', 1.5e9),
        (b"levelshift_exit_status 3\n", 0),
        (b'levelshift_exit_status{mode="', 0),
        (b"\xff\0", 0),
    ],
)
def test_an_older_or_damaged_file_is_taken_over(tmp_path, text, finished):
    (path := tmp_path / "nightly.prom").write_bytes(text)
    write_start(str(path), "/levels", Mode.UPGRADE)
    assert metrics_of(path)["last_finished_timestamp_seconds"] == finished
    assert {sample.labels["textfile"] for sample in samples_of(path)} == {str(path)}


@pytest.mark.parametrize("flag", ["--only", "--into", "--trees"])
def test_another_run_by_hand_with_the_nights_config_leaves_its_series(real, flag):
    real.add("a")
    config = real.base / "night.toml"
    config.write_text('catalogue = "catalogue"\nreports = "reports"\nmetrics = "night.prom"\nto = 3')
    value = "a" if flag == "--only" else real.base / "trees"
    assert command_line("upgrade", "--config", config, flag, value).returncode == 0
    assert not (real.base / "night.prom").exists()
    assert command_line("upgrade", "--config", config).returncode == 0
    assert metrics_of(real.base / "night.prom")["current" if flag == "--only" else "migrated"] == 1
