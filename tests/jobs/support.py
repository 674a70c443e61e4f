"""Running the shipped configs in this process, and asking promtool who would be paged."""

import inspect
import re
import shutil
import subprocess
import tomllib

import pytest
import yaml

import levelshift

_SAMPLES_AN_HOUR = 12


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


def run(command, config, **flags):
    """As `--config` does, it passes over the keys that only other commands have."""
    options = {key.replace("-", "_"): value for key, value in tomllib.loads(config.read_text()).items()}
    taken = inspect.signature(command).parameters
    return command(**{key: value for key, value in options.items() if key in taken} | flags)


def by_hand(command, installed, **flags):
    return run(command, installed / "levelshift.toml", **flags)


def job(command, installed, name, **flags):
    """With the metrics' file that the schedulers give it."""
    reports = tomllib.loads((installed / "levelshift.toml").read_text())["reports"]
    return by_hand(command, installed, metrics=f"{reports}/{name}.prom", **flags)


def night(installed, **flags):
    return job(levelshift.upgrade, installed, "nightly", **flags)


def tree_night(installed, version, **flags):
    return job(levelshift.upgrade, installed, f"tree-{version}", to=version, **flags)


def week(installed):
    return job(levelshift.preflight, installed, "weekly", deep=True)


class Prometheus:
    """Scrapes the real textfiles, on a clock of its own that starts at hour 0."""

    def __init__(self, installed, reports):
        self._installed = installed
        self._reports = reports
        self._scrapes = {}
        self._first_seen = {0.0: 0}
        self._expected = {}
        self._summaries = []

    def scrape(self, hour):
        """Whatever has run since the last scrape ran at this hour."""
        values = {}
        for file in self._reports.glob("*.prom"):
            for series, text in re.findall(r"^(levelshift\S+) (\S+)$", file.read_text(), re.M):
                assert series not in values
                values[series] = float(text)
                if "_timestamp_seconds{" in series:
                    values[series] = self._first_seen.setdefault(float(text), hour * 3600)
        self._scrapes[hour] = values

    def expect(self, hour, *alerts):
        """Exactly these fire then."""
        self._expected[hour] = alerts

    def expect_summaries(self, hour, alert, summaries):
        """This alert fires then with exactly these texts, each by its labels."""
        alerts = [
            {"exp_labels": labels | {"severity": "warning"}, "exp_annotations": {"summary": summary}}
            for labels, summary in summaries
        ]
        self._summaries.append(
            {"eval_time": f"{hour}h", "alertname": f"Levelshift{alert}", "exp_alerts": alerts}
        )

    def check(self):
        checks = [
            {
                "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
                "eval_time": f"{hour}h",
                "exp_samples": [{"labels": f'{{alertname="Levelshift{a}"}}', "value": 1} for a in alerts],
            }
            for hour, alerts in self._expected.items()
        ]
        names = sorted({name for values in self._scrapes.values() for name in values})
        series = [{"series": name, "values": self._values(name)} for name in names]
        test = {
            "interval": "5m",
            "input_series": series,
            "promql_expr_test": checks,
            "alert_rule_test": self._summaries,
        }
        suite = {"rule_files": ["alerts.yml"], "evaluation_interval": "30m", "tests": [test]}
        (self._installed / "test.yml").write_text(yaml.safe_dump(suite))
        command = ["promtool", "test", "rules", "test.yml"]
        done = subprocess.run(command, cwd=self._installed, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    def _values(self, name):
        samples = []
        values = {}
        for hour in range(max(self._expected) + 1):
            values = self._scrapes.get(hour, values)
            samples += [str(values.get(name, "_"))] * _SAMPLES_AN_HOUR
        return " ".join(samples)
