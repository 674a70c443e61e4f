"""`make bench`: the cases, each of which prints its medians against its targets."""

import argparse
import compileall
import os
import platform
import shutil
import subprocess
import sys
from functools import wraps
from pathlib import Path

from timing import HERE, LEVELSHIFT, Bench, drop_caches, line, measure

REHEARSAL = ["--to", "4", "--migrations", HERE.parent / "rehearsal"]
SECOND_REHEARSAL = ["--to", "5", "--migrations", HERE.parent / "rehearsal"]
DEEP_CHANGED = ["--to", "3", "--deep-changed"]
SHIPPED = [*DEEP_CHANGED, "--tolerate", "known"]
LOOK_UP_EACH_NAME = 'cd "$0" && ls -f --zero | xargs -0 -n 100 -P 32 stat'
ARCHIVES = ["(", "-name", "*.zip", "-o", "-name", "*.tar.gz", ")"]


def against_floor(case, ours, floor, most=None):
    measured = f"{ours:.2f} s, {ours / floor:.2f}× the floor's {floor:.2f} s"
    line(case, measured, *([f"≤ {most}×", ours <= most * floor] if most else []))


def against_script(case, ours, script, least=None):
    measured = f"{ours:.2f} s, {script / ours:.1f}× as fast as the script's {script:.1f} s"
    line(case, measured, *([f"≥ {least}×", script >= least * ours] if least else []))


def find_and_cat(path):
    return ["find", path, "-name", "metadata.*", "-exec", "cat", "{}", "+"], None


def needs_root(case):
    """Only root can empty the cache and mount the share."""

    @wraps(case)
    def if_root(bench):
        if os.geteuid() == 0:
            case(bench)
        else:
            line(f"`{case.__name__}`", "skipped, since it needs root")

    return if_root


def counted(packages):
    return lambda summary: summary["packages"] == packages


def two_thirds_migrated(packages):
    def is_right(summary):
        migrated = summary["counts"]["migrated"]
        return summary["counts"]["current"] == packages - migrated and 0.6 < migrated / packages < 0.7

    return is_right


def two_thirds_restored(summary):
    return summary["counts"].keys() == {"restored"} and 6000 < summary["counts"]["restored"] < 7000


def everything(outcome, packages):
    return lambda summary: summary["counts"] == {outcome: packages}


@needs_root
def share_nights(bench):
    for name, layout in (("small-3k-by-author", "by 100 authors"), ("small-3k", "side by side")):
        source = bench.catalogue(name)
        bench.fresh_copy(source)
        measure(*bench.levelshift("upgrade", bench.work, counted(3000)))
        with bench.share() as share:
            work = share / bench.work.name
            commands = {
                "floor": find_and_cat(share / name),
                "names": (["sh", "-c", LOOK_UP_EACH_NAME, share / name], None),
                "preflight": bench.levelshift("preflight", share / name, counted(3000)),
                "night": bench.levelshift("upgrade", work, everything("current", 3000), DEEP_CHANGED),
            }
            measure(*commands["night"])  # the first night checks all of them
            taken = bench.compare(commands, lambda _: drop_caches(), rounds=3)
        floor, names, preflight, night = (seconds for seconds, _ in taken)
        against_script(f"On the share: `preflight`, 3,000 folders {layout}", preflight, floor, 6)
        against_script("The same, a night with `--deep-changed` and nothing new", night, floor, 6)
        line("The same, only looking up the names at the root, 32 at once", f"{names:.2f} s")


@needs_root
def share_upgrade(bench):
    source = bench.catalogue("small-3k")
    with bench.share() as share:
        work = share / bench.work.name
        commands = {
            "script": ([sys.executable, HERE / "plain_script.py", work], None),
            "upgrade": bench.levelshift("upgrade", work, two_thirds_migrated(3000)),
        }
        (script, _), (ours, memory) = bench.compare(commands, cold_copy(bench, source), rounds=3)
    against_script("On the share: `upgrade`, 3,000 folders", ours, script, 2.5)
    line("The same", f"{memory:.0f} MB", "< 250 MB", memory < 250)


@needs_root
def share_into(bench):
    source = bench.catalogue("small-3k")
    with bench.share() as share:
        options = ["--to", "3", "--into", share / "copies/tree"]
        work = share / bench.work.name
        commands = {"first": bench.levelshift("upgrade", work, two_thirds_migrated(3000), options)}
        ((first, _),) = bench.compare(commands, cold_copy(bench, source), rounds=1)
        commands = {"again": bench.levelshift("upgrade", work, everything("current", 3000), options)}
        ((again, _),) = bench.compare(commands, lambda _: drop_caches(), rounds=3)
    line("On the share: a first `--into`, and one with nothing to do", f"{first:.1f} s and {again:.2f} s")


@needs_root
def cold_first_night(bench):
    prepare = cold_copy(bench, bench.catalogue("first-night"))
    migrated = everything("migrated", 500)
    with bench.share() as share:
        commands = {
            "local": bench.levelshift("upgrade", bench.work, migrated),
            "share": bench.levelshift("upgrade", share / bench.work.name, migrated),
        }
        (local, _), (shared, memory) = bench.compare(commands, prepare, rounds=3)
    line("First night, 500 mixed packages, cold", f"{local:.2f} s")
    line("The same on the share", f"{shared:.2f} s, {memory:.0f} MB", "< 250 MB", memory < 250)


@needs_root
def cold_preflight(bench):
    path = bench.catalogue("small-20k")
    commands = {
        "floor": find_and_cat(path),
        "preflight": bench.levelshift("preflight", path, counted(20_000)),
    }
    (floor, _), (ours, _) = bench.compare(commands, lambda _: drop_caches())
    against_floor("Cold: `preflight`, 20,000 folders", ours, floor, 1.5)


def cold_copy(bench, source):
    def prepare(_):
        bench.fresh_copy(source)
        drop_caches()

    return prepare


def small_packages(bench):
    source, copies = bench.catalogue("small-10k"), bench.folder / "copies"
    into = ["--to", "3", "--into", copies / "tree"]
    commands = {
        "cp": (["sh", "-c", 'cp -a "$0" "$1" && sync', bench.work, copies / "copy"], None),
        "upgrade": bench.levelshift("upgrade", bench.work, two_thirds_migrated(10_000)),
        "into": bench.levelshift("upgrade", bench.work, two_thirds_migrated(10_000), into),
    }
    (floor, _), (upgrade, _), (first, _) = bench.compare(
        commands, lambda _: bench.fresh_copy(source), rounds=5
    )
    against_floor("`upgrade`, 10,000 folders", upgrade, floor, 5)
    against_floor("First `--into`, 10,000 folders", first, floor, 6)

    rsync = ["rsync", "-a", "--delete", f"{bench.work}/", copies / "copy"]
    subprocess.run(rsync, check=True)
    os.sync()
    commands = {
        "rsync": (rsync, None),
        "into": bench.levelshift("upgrade", bench.work, everything("current", 10_000), into),
    }
    (floor, _), (ours, _) = bench.compare(commands)
    against_floor("`--into` with nothing to do, 10,000 folders", ours, floor, 3)


def small_in_full(bench):
    paths = {encoding: bench.catalogue(f"current-{encoding.lower()}") for encoding in ("JSON", "blob")}
    options = ["--to", "3", "--deep"]
    commands = {"script": ([sys.executable, HERE / "plain_reading.py", paths["JSON"]], None)}
    for encoding, path in paths.items():
        commands[encoding] = bench.levelshift("preflight", path, everything("current", 10_000), options)
    commands["check"] = ([LEVELSHIFT, "check", paths["JSON"] / "0", "--to", "3"], None)
    (script, _), (of_json, memory), (of_blobs, _), (check, _) = bench.compare(commands, rounds=5)
    against_floor("`preflight --deep`, 10,000 folders of JSON", of_json, script, 1)
    line("The same", f"{memory:.0f} MB")
    against_floor("`preflight --deep`, 10,000 folders of blobs", of_blobs, script)
    line("`check` of one of those folders", f"{check:.2f} s")


def shipped_first_night(bench):
    for encoding, most in (("JSON", 7), ("blob", None)):
        source = bench.catalogue(f"old-{encoding.lower()}")
        into = [*SHIPPED, "--into", bench.folder / "copies/tree"]
        commands = {
            "cp": (["sh", "-c", 'cp -a "$0" "$1" && sync', bench.work, bench.folder / "copies/copy"], None),
            "tree": bench.levelshift("upgrade", bench.work, two_thirds_migrated(10_000), into),
            "upgrade": bench.levelshift("upgrade", bench.work, two_thirds_migrated(10_000), SHIPPED),
            "rollback": bench.levelshift("rollback", bench.work, two_thirds_restored, ["--to", "1"]),
        }

        def prepare(name, source=source):
            if name != "rollback":  # which undoes the upgrade before it
                bench.fresh_copy(source)

        (floor, _), (tree, _), (upgrade, _), (rollback, _) = bench.compare(commands, prepare, rounds=3)
        against_floor(f"`upgrade` as shipped, 10,000 folders, {encoding}", upgrade, floor, most)
        against_floor("`rollback` of that", rollback, floor)
        against_floor("A first tree of those, as shipped", tree, floor)


def one_package(bench):
    source = bench.catalogue("small-1")
    # As in a plain install. Where numpy is there pyarrow imports it, which would flatter us.
    floor = [sys.executable, "-c", "import sys; sys.modules['numpy'] = None; import pyarrow.parquet"]
    commands = {
        "floor": (floor, None),
        "upgrade": bench.levelshift("upgrade", bench.work, everything("migrated", 1)),
    }
    (floor, _), (ours, _) = bench.compare(commands, lambda _: bench.fresh_copy(source), rounds=21)
    against_floor("`upgrade` of one package", ours, floor, 3)


def preflight(bench):
    path = bench.catalogue("folders-100k")
    commands = {
        "floor": find_and_cat(path),
        "preflight": bench.levelshift("preflight", path, counted(100_000)),
    }
    (floor, _), (ours, _) = bench.compare(commands)
    against_floor("`preflight`, 100,000 folders", ours, floor)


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
        "shipped": bench.levelshift("upgrade", work, everything("migrated", 500), SHIPPED),
    }
    taken = bench.compare(commands, lambda _: bench.fresh_copy(source), rounds=3)
    floor, script, ours, shipped = (seconds for seconds, _ in taken)
    case = "First night, 500 mixed packages"
    against_floor(case, ours, floor)
    against_script(case, ours, script, 15)
    against_script("The same with the shipped options", shipped, script)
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
    against_floor("Second night, 20,000 mixed packages", ours, floor)


def deep_changed(bench):
    path = bench.catalogue("second-night")
    originals = bench.folder / "second-night-originals"
    uploads = path / "uploads"
    every_package = everything("current", 20_200)
    commands = {
        "plain": bench.levelshift("upgrade", path, every_package),
        "deep": bench.levelshift("preflight", originals, everything("current", 200), ["--to", "3", "--deep"]),
        "changed": bench.levelshift("upgrade", path, every_package, DEEP_CHANGED),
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


def large_tree(bench):
    source = bench.catalogue("folders-100k")
    subprocess.run(["rm", "-rf", bench.folder / "copies", bench.folder / "reports"], check=True)
    options = [
        *DEEP_CHANGED,
        "--tolerate",
        "known",
        "--min-packages",
        "90000",
        "--into",
        bench.folder / "copies/tree",
    ]
    measure(*bench.levelshift("upgrade", source, counted(100_000), options))
    night = {"night": bench.levelshift("upgrade", source, everything("current", 100_000), options)}
    ((seconds, memory),) = bench.compare(night, rounds=3)
    line("A tree's quiet night, 100,000 folders", f"{seconds:.2f} s; {memory:.0f} MB")
    only = {"only": bench.levelshift("upgrade", source, counted(1), [*options, "--only", "54321"])}
    upload = source / "54321/notes.txt"
    try:
        ((seconds, memory),) = bench.compare(only, lambda _: upload.write_bytes(os.urandom(8)))
    finally:
        upload.unlink()
    line("`--only` one upload into that tree", f"{seconds:.2f} s; {memory:.0f} MB", "< 1 s", seconds < 1)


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
        line(case, memory, "< +10%, < 250 MB", growth < 0.1 and large_mb < 250)


def large_media(bench):
    source = bench.catalogue("large-media")
    commands = {"upgrade": bench.levelshift("upgrade", bench.work, everything("migrated", 4))}
    ((_, memory),) = bench.compare(commands, lambda _: bench.fresh_copy(source), rounds=1)
    line("500 MB of media, in each container", f"{memory:.0f} MB", "< 250 MB", memory < 250)


def rehearsal(bench):
    text = bench.catalogue("levels-json")
    sources = {"script": text, "json": text, "blob": bench.catalogue("levels-blob")}
    upgrade = bench.levelshift("upgrade", bench.work, everything("migrated", 200), REHEARSAL)
    commands = {
        "script": ([sys.executable, HERE / "plain_rehearsal.py", bench.work], None),
        "json": upgrade,
        "blob": upgrade,
    }
    taken = bench.compare(commands, lambda name: bench.fresh_copy(sources[name]), rounds=3)
    script, of_json, of_blobs = (seconds for seconds, _ in taken)
    against_script("Generation 4, 200 JSON levels", of_json, script, 3)
    against_script("Generation 4, 200 blob levels", of_blobs, script)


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
    against_script("`preflight --deep`, 200 JSON levels", ours, script, 3)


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
        share_nights,
        share_upgrade,
        share_into,
        cold_preflight,
        cold_first_night,
        small_packages,
        small_in_full,
        shipped_first_night,
        one_package,
        preflight,
        first_night,
        second_night,
        deep_changed,
        into,
        large_tree,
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
