"""A real mount of `slowfs.c`: a share that cannot exchange names, and makes its inode numbers up."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest


class Share:
    def __init__(self, program, base):
        self.back, self.path = base / "back", base / "share"
        self._program = program
        self.hides = False
        """Whether, from the next mount on, a removed file stays under a hidden name while it is open."""
        self.back.mkdir()
        self.path.mkdir()

    def mount(self, delay_us=0):
        settings = {
            "BACK": str(self.back),
            "DELAY_US": str(delay_us),
            "INODES": "0",
            "HIDES": str(int(self.hides)),
        }
        # On several threads, a removal can overtake the close before it, and leave a hidden file for good.
        threads = ["-s"] if self.hides else ["-o", "max_threads=100"]
        subprocess.run([self._program, self.path, *threads], env=os.environ | settings, check=True)

    def unmount(self):
        subprocess.run(["umount", "--lazy", self.path], check=True)

    def remount(self, delay_us=0):
        self.unmount()
        self.mount(delay_us)


def build_slowfs(folder):
    if os.geteuid() != 0 or not os.path.exists("/dev/fuse") or not shutil.which("pkg-config"):
        pytest.skip("mounting a share takes root, /dev/fuse and pkg-config")
    flags = subprocess.run(["pkg-config", "--cflags", "--libs", "fuse3"], capture_output=True, text=True)
    if flags.returncode:
        pytest.skip("mounting a share takes libfuse3-dev")
    source = Path(__file__).with_name("slowfs.c")
    subprocess.run(["cc", source, "-o", folder / "slowfs", *flags.stdout.split()], check=True)
    return folder / "slowfs"
