"""Comparing a tree with a first build."""

import os
import shutil
import stat
import tempfile
from pathlib import Path

import levelshift


def picture(root):
    """Every name, with its content and with all that says who may read it."""
    seen = {}
    for folder, folders, files in os.walk(root):
        if ".levelshift" in folders:
            folders.remove(".levelshift")
        links = [name for name in folders if os.path.islink(f"{folder}/{name}")]
        for path in (Path(folder), *(Path(folder, name) for name in files + links)):
            seen[os.path.relpath(path, root)] = path.readlink() if path.is_symlink() else _described(path)
    return seen


def first_build(source, beside, **options):
    """The picture of a tree that is built from nothing."""
    base = Path(tempfile.mkdtemp(dir=beside))
    try:
        summary = levelshift.upgrade(source, into=base / "tree", reports=base / "reports", **options)
        assert summary.status == "finished", summary.error
        return picture(base / "tree")
    finally:
        shutil.rmtree(base)


def upload(catalogue, name, files):
    """As an uploader does it: new files in place of the old."""
    path = catalogue.root / name
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink()
    return catalogue.add(name, files)


def differences(first, second):
    return sorted(name for name in first | second if first.get(name) != second.get(name))


def _described(path):
    status = path.stat()
    try:
        acl = os.getxattr(path, "system.posix_acl_access")
    except OSError:
        acl = None
    content = path.read_bytes() if stat.S_ISREG(status.st_mode) else None
    return content, oct(status.st_mode), status.st_uid, status.st_gid, acl
