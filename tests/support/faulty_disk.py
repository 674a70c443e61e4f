"""A stand-in for `disk.operations` that fails the Nth operation, and knows what a power cut would keep.

Operations reach the real file system. After each one the tree is scanned; a file's content or a folder's
names count as durable only once that file or folder has been synced.
"""

import errno
import os
import re
import stat
import sys
import traceback
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from levelshift import overlap
from levelshift.destinations import lots
from levelshift.disk import operations as disk
from tests.support.interleaving import Interleaving

OPERATIONS = (
    "create",
    "write",
    "copy",
    "truncate",
    "close",
    "sync",
    "sync_file_system",
    "rename",
    "exchange",
    "rename_without_replacing",
    "link",
    "symlink",
    "clone",
    "remove",
    "make_folder",
    "remove_folder",
    "set_attributes",
    "set_mtime",
)


class Killed(BaseException):
    pass


def one_by_one(action, items):
    for item in items:
        action(item)


class FaultyDisk:
    """Without `exchanges` it is like NFS, which has no renameat2 at all.

    Packages are written one by one. With a `seed` they are all in hand at once, in lots of two.
    """

    def __init__(
        self, base, *, fail_at=None, kill_when=None, without_sync=None, watch=True, exchanges=True, seed=None
    ):
        self.seed, self.threads = seed, None
        self.exchanges = exchanges
        self.base, self.fail_at, self.kill_when, self.without_sync, self.watch = (
            base,
            fail_at,
            kill_when,
            without_sync,
            watch,
        )
        self.count, self.failed, self.dead = 0, None, False
        self.is_excused = False
        """Whether the operation that failed is one that need not stop a run."""
        self.sync_sites = set()
        self.images = {}
        """Each distinct tree that a crash could leave, with the operation after which it first could."""
        self._pins, self._poisoned, self._pending = {}, set(), []
        self._names, self._contents = self._scan()
        self._durable_names, self._durable_contents = dict(self._names), dict(self._contents)

    @contextmanager
    def installed(self):
        with pytest.MonkeyPatch.context() as patch:
            for name in OPERATIONS:
                patch.setattr(disk, name, self._wrap(name, getattr(disk, name)))
            if not self.exchanges:
                patch.setattr(disk, "exchange", lambda *_: False)
                patch.setattr(disk, "rename_without_replacing", lambda *_: False)
            patch.setattr(overlap, "for_each", one_by_one)
            if self.seed is not None:
                self.threads = Interleaving(self.seed)
                patch.setattr(overlap, "for_each", self.threads.for_each)
                patch.setattr(lots, "ThreadPoolExecutor", self.threads.executor)
                patch.setattr(lots, "threading", SimpleNamespace(Lock=self.threads.lock))
                patch.setattr(lots, "_PACKAGES_PER_LOT", 2)
            yield self

    def release(self):
        while self._pins:
            os.close(self._pins.popitem()[1])

    def after_power_cut(self):
        """The tree with nothing in it that was not synced."""
        self._observe()
        return self._image([], lambda durable, live: durable)

    def _wrap(self, name, real):
        def operation(*arguments):
            if self.threads:
                self.threads.pause()
            self.dead = self.dead or bool(self.kill_when and self.kill_when(name, arguments))
            if self.dead:
                if name == "close":
                    real(*arguments)
                raise Killed
            self.count += 1
            if self.count == self.fail_at:
                self._fail(name, real, arguments)
            result = self._sync(arguments[0], name != "sync") if name.startswith("sync") else real(*arguments)
            if self.watch:
                self._observe()
                self._keep_images(f"operation {self.count} ({name})")
            return result

        return operation

    def _fail(self, name, real, arguments):
        self.failed = name
        callers = {frame.f_code.co_name for frame, _ in traceback.walk_stack(None)}
        is_scratch = name in ("write", "copy") and os.fstat(arguments[0]).st_nlink == 0
        is_leftover = name in ("remove", "remove_folder") and {"remove_or_leave", "clear_staging"} & callers
        # A comparison is made again, a leftover waits for a later run, and the holder's name is a courtesy.
        self.is_excused = bool(is_scratch or is_leftover or "name_holder" in callers)
        if name == "write":
            real(arguments[0], bytes(arguments[1])[: len(arguments[1]) // 2])
        elif name == "close":
            real(*arguments)
        elif name == "sync" and stat.S_ISREG(os.fstat(arguments[0]).st_mode):
            self._poisoned.add(os.fstat(arguments[0]).st_ino)  # as in Linux, a second sync would lie
        code = errno.ENOSPC if self.count % 2 else errno.EIO
        raise OSError(code, os.strerror(code))

    def _sync(self, fd, is_of_everything):
        site = _site(fd, self.base)
        self.sync_sites.add(site)
        inode = os.fstat(fd).st_ino
        if site == self.without_sync or inode in self._poisoned:
            return
        self._observe()
        if is_of_everything:
            self._durable_names, self._durable_contents = dict(self._names), dict(self._contents)
            self._pending = []
        elif inode in self._names:
            self._durable_names[inode] = self._names[inode]
            self._pending = [change for change in self._pending if change[0] != inode]
        elif inode in self._contents:
            self._durable_contents[inode] = self._contents[inode]

    def _scan(self):
        names, contents, folders = {}, {}, [str(self.base)]
        while folders:
            folder = folders.pop()
            listing = names[os.stat(folder).st_ino] = {}
            for entry in os.scandir(folder):
                inode = listing[entry.name] = entry.inode()
                if inode not in self._pins:  # so that its number is never used again
                    self._pins[inode] = os.open(entry.path, os.O_RDONLY)
                if entry.is_dir():
                    folders.append(entry.path)
                else:
                    contents[inode] = os.pread(self._pins[inode], 1 << 20, 0), entry.stat().st_mtime_ns
        return names, contents

    def _observe(self):
        names, contents = self._scan()
        for folder, now in names.items():
            before = self._names.get(folder, {})
            if change := {name: now.get(name) for name in before | now if before.get(name) != now.get(name)}:
                self._pending.append((folder, change))
        self._names |= names
        self._contents |= contents

    def _keep_images(self, when):
        pending = self._pending
        crashes = {
            "nothing lost": (pending, lambda durable, live: live),
            "all unsynced lost": ([], lambda durable, live: durable),
            "unsynced data lost": (pending, lambda durable, live: durable),
            "unsynced data torn": (pending, _torn),
            "only the last rename kept": (pending[-1:], lambda durable, live: live),
            "the last rename but one lost": (pending[:-2] + pending[-1:], lambda durable, live: live),
        }
        by_folder = {folder: [change for change in pending if change[0] == folder] for folder, _ in pending}
        overtaken = [changes[-2] for changes in by_folder.values() if len(changes) > 1]
        others = [change for change in pending if not any(change is lost for lost in overtaken)]
        crashes["the last change but one lost in each folder"] = (others, lambda durable, live: live)
        for what, crash in crashes.items():
            image = self._image(*crash)
            self.images.setdefault(_essence(image), (f"{when}, {what}", image))

    def _image(self, changes, content_of):
        names = {folder: dict(listing) for folder, listing in self._durable_names.items()}
        for folder, change in changes:
            names.setdefault(folder, {}).update(change)
        image, folders = {}, [("", os.stat(self.base).st_ino)]
        while folders:
            prefix, folder = folders.pop()
            for name, inode in names.get(folder, {}).items():
                if inode in self._contents:
                    live = self._contents[inode]
                    durable = self._durable_contents.get(inode, (b"", live[1]))
                    image[prefix + name] = (*content_of(durable, live), inode)
                elif inode is not None:
                    image[prefix + name] = None
                    folders.append((f"{prefix}{name}/", inode))
        return image


def materialise(image, base):
    """Returns, by each new file's inode, the one that it had."""
    base.mkdir()
    inodes = {}
    for name, file in sorted(image.items()):
        if file is None:
            (base / name).mkdir()
        else:
            (base / name).write_bytes(file[0])
            os.utime(base / name, ns=(file[1], file[1]))
            inodes[(base / name).stat().st_ino] = file[2]
    return inodes


def _torn(durable, live):
    return live if durable[0] == live[0] else (live[0][: (len(durable[0]) + len(live[0])) // 2], live[1])


def _essence(image):
    """An image without what no later run reads: the holder's name, and what is in a staged report."""
    return frozenset(
        (name, None if file is None or name.endswith("/lock") else file[0])
        for name, file in image.items()
        if not (name.startswith("reports/") and name.endswith((".tmp", ".new", "/schema-4")))
    )


def _site(fd, base):
    """Which of the protocol's syncs this is: the line that asks for it, and the kind of thing synced."""
    frame = sys._getframe()
    while frame.f_code.co_filename in (__file__, disk.__file__) or frame.f_code.co_name == "_sync":
        frame = frame.f_back
    path = os.path.relpath(os.readlink(f"/proc/self/fd/{fd}"), base)
    what = "a package's file" if path.endswith(".tmp") and path.startswith("catalogue") else path
    what = re.sub(r"\d{8}T\d+Z-\w{4}|[0-9a-f]{16}|\d{6}", "*", what)
    if frame.f_code.co_filename.endswith(("swapping.py", "recovery.py", "swap.py")):
        what = "a package's folder"
    elif "/staging/" in what:
        what = "something staged"
    elif what.startswith("trees/tree") and "/into/" in frame.f_code.co_filename and ".levelshift" not in what:
        what = "a folder of the tree"
    return f"{frame.f_code.co_qualname}:{frame.f_lineno} ({what})"
