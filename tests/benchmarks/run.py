"""`make bench`: times whole commands side by side, warm cache, and prints medians against the targets."""

import argparse
import compileall
import json
import os
import platform
import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

HERE = Path(__file__).parent
LEVELSHIFT = str(Path(sys.executable).with_name("levelshift"))
REHEARSAL = ["--to", "4", "--migrations", HERE.parent / "rehearsal"]
SECOND_REHEARSAL = ["--to", "5", "--migrations", HERE.parent / "rehearsal"]
ARCHIVES = ["(", "-name", "*.zip", "-o", "-name", "*.tar.gz", ")"]


class Bench:
    def __init__(self, folder, rounds):
        self.folder, self.rounds, self.work = folder, rounds, folder / "work"

    def catalogue(self, name):
        path, done = self.folder / name, self.folder / f"{name}.done"
        if not done.exists():
            print(f"writing {name}", file=sys.stderr)
            for stale in (path, self.folder / f"{name}-originals"):
                shutil.rmtree(stale, ignore_errors=True)
            subprocess.run([sys.executable, HERE / "catalogues.py", name, path], check=True)
            done.touch()
            os.sync()
        return path

    def fresh_copy(self, source, *flags):
        subprocess.run(["rm", "-rf", self.work, self.folder / "copies"], check=True)
        (self.folder / "copies").mkdir()
        subprocess.run(["cp", "-a", *flags, source, self.work], check=True)
        os.sync()

    def levelshift(self, command, catalogue, expected, options=("--to", "3")):
        """The command, and the counts that show that it did the whole job."""
        reports = self.folder / "reports"
        return [LEVELSHIFT, command, catalogue, *options, "--json", "--reports", reports], expected

    def compare(self, commands, prepare=None, rounds=None):
        """Each command's median seconds and largest process in MB. They take turns, after a warm-up."""
        samples = {name: [] for name in commands}
        for turn in range(0 if prepare else -1, rounds or self.rounds):
            for name, (command, expected) in commands.items():
                if prepare:
                    prepare(name)
                sample = measure(command, expected)
                samples[name] += [sample] if turn >= 0 else []
        for name, taken in samples.items():
            print(f"  {name}: " + " ".join(f"{seconds:.3f}" for seconds, _ in taken), file=sys.stderr)
        return [(median(s for s, _ in taken), max(mb for _, mb in taken)) for taken in samples.values()]


def measure(command, expected):
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.PIPE if expected else subprocess.DEVNULL)
    output = process.stdout.read() if expected else None
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    process.returncode = status
    if status or (expected and not expected(json.loads(output))):
        sys.exit(f"{command} ended with status {status}: {output}")
    return seconds, usage.ru_maxrss * 1024 / 1e6


def line(case, measured, target="none", met=None):
    verdict = {True: "yes", False: "NO", None: ""}[met]
    print(f"| {case} | {measured} | {target} | {verdict} |", flush=True)


def against_floor(case, ours, floor, most):
    line(
        case,
        f"{ours:.2f} s, {ours / floor:.2f}× the floor's {floor:.2f} s",
        f"≤ {most}×",
        ours <= most * floor,
    )


def counted(packages):
    return lambda summary: summary["packages"] == packages


def everything(outcome, packages):
    return lambda summary: summary["counts"] == {outcome: packages}


def preflight(bench):
    path = bench.catalogue("folders-100k")
    floor = ["find", path, "-name", "metadata.*", "-exec", "cat", "{}", "+"]
    commands = {"floor": (floor, None), "preflight": bench.levelshift("preflight", path, counted(100_000))}
    (floor, _), (ours, _) = bench.compare(commands)
    against_floor("`preflight`, 100,000 folders", ours, floor, 1.5)


def first_night(bench):
    source, work = bench.catalogue("first-night"), bench.work
    floor = (
        'find "$0" -name "*.json" -exec cat {} + && '
        'find "$0" "$@" -exec cp -t "$0/../copies" {} + && sync -f "$0"'
    )
    commands = {
        "floor": (["sh", "-c", floor, work, *ARCHIVES], None),
        "script": ([sys.executable, HERE / "plain_script.py", work], None),
        "upgrade": bench.levelshift("upgrade", work, everything("migrated", 500)),
    }
    (floor, _), (script, _), (ours, _) = bench.compare(commands, lambda _: bench.fresh_copy(source), rounds=3)
    case = "First night, 500 mixed packages"
    against_floor(case, ours, floor, 3)
    line(case, f"{script / ours:.1f}× faster than the script's {script:.1f} s", "≥ 15×", script >= 15 * ours)
    sizes = [(old.stat().st_size, (work / old.name).stat().st_size) for old in source.glob("*.tar.gz")]
    total = sum(new for _, new in sizes) / sum(old for old, _ in sizes) - 1
    worst = max(new / old for old, new in sizes) - 1
    line("Rewritten tar.gz", f"{total:+.2%} in all, {worst:+.2%} at worst", "< 0.5%", worst < 0.005)


def second_night(bench):
    path = bench.catalogue("second-night")
    floor = ["find", path, "-name", "metadata.*", "-exec", "cat", "{}", "+"]
    floor += ["-o", *ARCHIVES, "-exec", "head", "-qc", "8192", "{}", "+"]
    commands = {
        "floor": (floor, None),
        "upgrade": bench.levelshift("upgrade", path, everything("current", 20_000)),
    }
    (floor, _), (ours, _) = bench.compare(commands)
    against_floor("Second night, 20,000 mixed packages", ours, floor, 4)


def deep_changed(bench):
    path = bench.catalogue("second-night")
    originals = bench.folder / "second-night-originals"
    uploads = path / "uploads"
    every_package = everything("current", 20_200)
    commands = {
        "plain": bench.levelshift("upgrade", path, every_package),
        "deep": bench.levelshift("preflight", originals, everything("current", 200), ["--to", "3", "--deep"]),
        "changed": bench.levelshift("upgrade", path, every_package, ["--to", "3", "--deep-changed"]),
    }

    def upload(name):
        if name == "plain":
            shutil.rmtree(uploads, ignore_errors=True)
            shutil.copytree(originals, uploads)
            os.sync()

    try:
        upload("plain")
        measure(*commands["changed"])  # the first night checks all of them
        (plain, _), (deep, _), (ours, memory) = bench.compare(commands, upload, rounds=5)
    finally:
        shutil.rmtree(uploads)
    ratio = ours / (plain + deep)
    measured = f"{ours:.2f} s, {ratio:.2f}× a plain night's {plain:.2f} s plus {deep:.2f} s; {memory:.0f} MB"
    line("`--deep-changed`, 20,000 checked and 200 new", measured, "≤ 1.5×", ratio <= 1.5)


def into(bench):
    source = bench.catalogue("first-night")
    new = bench.folder / "copies/new"
    options = ["--to", "3", "--into", new, "--link"]
    migrated = everything("migrated", 500)
    commands = {
        "in place": bench.levelshift("upgrade", bench.work, migrated),
        "into": bench.levelshift("upgrade", bench.work, migrated, options),
    }
    (in_place, _), (ours, _) = bench.compare(commands, lambda _: bench.fresh_copy(source), rounds=3)
    measured = f"{ours:.2f} s, {ours / in_place:.2f}× an upgrade in place, of {in_place:.2f} s"
    line("First `--into --link`, 500 mixed packages", measured, "≤ 1.5×", ours <= 1.5 * in_place)

    source = bench.catalogue("folders-10k")
    bench.fresh_copy(source)
    measure(*bench.levelshift("upgrade", bench.work, counted(10_000), options))
    commands = {
        "preflight": bench.levelshift("preflight", bench.work, counted(10_000)),
        "rerun": bench.levelshift("upgrade", bench.work, everything("current", 10_000), options),
    }
    (floor, _), (ours, _) = bench.compare(commands)
    line("`--into` with nothing to do, 10,000 folders", f"{ours:.2f} s, {ours / floor:.1f}× a preflight")


def scaling(bench):
    sizes = {bench.catalogue("folders-10k"): 10_000, bench.catalogue("folders-100k"): 100_000}
    for command in ("preflight", "upgrade"):
        writes = command == "upgrade"
        commands = {
            path: bench.levelshift(command, bench.work if writes else path, counted(n))
            for path, n in sizes.items()
        }
        prepare = (lambda path: bench.fresh_copy(path, "--link")) if writes else None
        (small, small_mb), (large, large_mb) = bench.compare(commands, prepare, rounds=3)
        case, growth = f"`{command}`, 10,000 → 100,000 folders", large_mb / small_mb - 1
        line(case, f"{small:.2f} → {large:.2f} s, {large / small:.1f}×", "≤ 11×", large <= 11 * small)
        memory = f"{small_mb:.0f} → {large_mb:.0f} MB, {growth:+.0%}"
        line(case, memory, "< +25%, < 250 MB", growth < 0.25 and large_mb < 250)


def large_media(bench):
    source = bench.catalogue("large-media")
    commands = {"upgrade": bench.levelshift("upgrade", bench.work, everything("migrated", 4))}
    ((_, memory),) = bench.compare(commands, lambda _: bench.fresh_copy(source), rounds=1)
    line("500 MB of media, in each container", f"{memory:.0f} MB", "< 250 MB", memory < 250)


def against_script(case, ours, script, least):
    measured = f"{ours:.2f} s, {script / ours:.1f}× faster than the script's {script:.1f} s"
    line(case, measured, f"≥ {least}×", script >= least * ours)


def rehearsal(bench):
    text = bench.catalogue("levels-json")
    sources = {"dump": text, "dumps": text, "json": text, "blob": bench.catalogue("levels-blob")}
    script = [sys.executable, HERE / "plain_rehearsal.py", bench.work]
    upgrade = bench.levelshift("upgrade", bench.work, everything("migrated", 200), REHEARSAL)
    commands = {
        "dump": (script, None),
        "dumps": ([*script, "--dumps"], None),
        "json": upgrade,
        "blob": upgrade,
    }
    taken = bench.compare(commands, lambda name: bench.fresh_copy(sources[name]), rounds=3)
    dump, dumps, ours_json, ours_blob = (seconds for seconds, _ in taken)
    for encoding, ours, least in (("JSON", ours_json, 3), ("blob", ours_blob, 1.5)):
        against_script(f"The rehearsal, 200 {encoding} levels", ours, dump, least)
        line(
            "The same, if the script uses `json.dumps`", f"{dumps / ours:.1f}× faster than its {dumps:.1f} s"
        )


def second_rehearsal(bench):
    migrated = everything("migrated", 200)
    commands = {
        "generation 4": bench.levelshift("upgrade", bench.work, migrated, REHEARSAL),
        "generation 5": bench.levelshift("upgrade", bench.work, migrated, SECOND_REHEARSAL),
    }
    for encoding in ("JSON", "blob"):
        source = bench.catalogue(f"levels-{encoding.lower()}")
        (four, _), (five, _) = bench.compare(
            commands, lambda _, source=source: bench.fresh_copy(source), rounds=3
        )
        measured = f"{five:.2f} s, {five / four:.1f}× generation 4's {four:.2f} s"
        line(f"Generation 5, 200 {encoding} levels", measured, "≤ 3×", five <= 3 * four)


def deep(bench):
    path = bench.catalogue("levels-json")
    commands = {
        "script": ([sys.executable, HERE / "plain_rehearsal.py", path, "--read"], None),
        "deep": bench.levelshift("preflight", path, everything("current", 200), ["--to", "3", "--deep"]),
    }
    (script, _), (ours, _) = bench.compare(commands, rounds=3)
    against_script("`preflight --deep`, 200 JSON levels", ours, script, 2)


def large_level(bench):
    upgrade = bench.levelshift("upgrade", bench.work, everything("migrated", 1), REHEARSAL)
    commands = dict.fromkeys([bench.catalogue("objects-20k"), bench.catalogue("objects-200k")], upgrade)
    (small, small_mb), (large, large_mb) = bench.compare(commands, bench.fresh_copy, rounds=3)
    line("The rehearsal, 20,000 objects", f"{small:.2f} s, {small_mb:.0f} MB", "< 400 MB", small_mb < 400)
    measured = f"{large:.2f} s, {large / small:.1f}×, {large_mb:.0f} MB"
    line("The rehearsal, 200,000 objects", measured, "≤ 11×", large <= 11 * small)


def start_up(bench):
    commands = {
        "click": ([sys.executable, "-c", "import click"], None),
        "help": ([LEVELSHIFT, "--help"], None),
    }
    (floor, _), (ours, _) = bench.compare(commands, rounds=21)
    measured = f"{ours * 1000:.0f} ms, {ours / floor:.2f}× `import click`"
    line("`levelshift --help`", measured, "≤ 3×", ours <= 3 * floor)


CASES = {
    case.__name__: case
    for case in (
        preflight,
        first_night,
        second_night,
        deep_changed,
        into,
        rehearsal,
        second_rehearsal,
        deep,
        large_level,
        scaling,
        large_media,
        start_up,
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(CASES)}; all by default")
    parser.add_argument("--folder", type=Path, default=Path("build/bench"), help="needs about 15 GB")
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    # An installed wheel has its bytecode, and a checkout may not.
    compileall.compile_dir(HERE.parent.parent / "pipeline", quiet=1)
    cpus = len(os.sched_getaffinity(0))
    print(
        f"{cpus} CPUs, {platform.machine()}, Linux {platform.release()}, Python {platform.python_version()}\n"
    )
    print("| Case | Measured | Target | Met |\n|---|---|---|---|")
    for name in arguments.cases or CASES:
        CASES[name](Bench(arguments.folder.resolve(), arguments.rounds))
