"""Timing whole commands side by side: with a warm cache, with a cold one, and on a modelled share."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median

HERE = Path(__file__).parent
LEVELSHIFT = str(Path(sys.executable).with_name("levelshift"))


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
        subprocess.run(["rm", "-rf", self.work, self.folder / "copies", self.folder / "reports"], check=True)
        (self.folder / "copies").mkdir()
        subprocess.run(["cp", "-a", *flags, source, self.work], check=True)
        os.sync()

    @contextmanager
    def share(self):
        """Yield where the benchmark's folder shows on a share that takes 1 ms for each call."""
        program, mount = self.folder / "slowfs", self.folder.with_name(self.folder.name + "-share")
        flags = subprocess.check_output(["pkg-config", "--cflags", "--libs", "fuse3"], text=True).split()
        subprocess.run(["cc", "-O2", HERE.parent / "support/slowfs.c", "-o", program, *flags], check=True)
        mount.mkdir(exist_ok=True)
        settings = os.environ | {"BACK": str(self.folder), "DELAY_US": "1000"}
        subprocess.run([program, mount, "-o", "max_threads=200"], env=settings, check=True)
        try:
            yield mount
        finally:
            subprocess.run(["umount", "--lazy", mount], check=True)
            mount.rmdir()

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


def drop_caches():
    """Of the catalogue and of the programs too, as after a day of other work."""
    os.sync()
    Path("/proc/sys/vm/drop_caches").write_text("3")
