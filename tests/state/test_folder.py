"""Who may use `.levelshift/`."""

import os
import struct

import pytest

import levelshift
from tests.support.files import level_files
from tests.support.users import NOBODY, as_nobody, needs_root

pytestmark = needs_root
ANYONE = 0xFFFFFFFF


def nobody_can_open(path):
    with as_nobody():
        try:
            path.open().close()
        except PermissionError:
            return False
    return True


@pytest.mark.parametrize("loosened", [False, True])
@pytest.mark.parametrize(
    ("mode", "group", "is_open"),
    [
        (0o750, NOBODY, False),
        (0o770, NOBODY, True),
        (0o775, 1234, False),
        (0o1777, 1234, False),
        (0o777, 1234, True),
    ],
)
def test_the_state_is_open_only_to_those_who_may_write_the_catalogue(shared, mode, group, is_open, loosened):
    shared.add("a")
    os.chown(shared.root, 0, group)
    shared.root.chmod(mode)
    shared.upgrade()
    state = shared.root / ".levelshift"
    if loosened:  # as 0.1.0 left it
        for path in (state, *state.rglob("*")):
            path.chmod(mode if path.is_dir() else mode & 0o666)
        assert nobody_can_open(state / "lock")
        shared.upgrade()
    for file in (state / "lock", state / "fence", *state.glob("runs/*/*")):
        assert nobody_can_open(file) == is_open


@pytest.mark.parametrize(("rights", "is_open"), [(5, False), (7, True)])
def test_an_acl_on_the_root_says_who_may_write(shared, rights, is_open):
    shared.add("a")
    os.chown(shared.root, 0, 1234)
    entries = [
        (1, 7, ANYONE),
        (2, 7, 99),
        (2, rights, NOBODY),
        (4, 5, ANYONE),
        (16, 7, ANYONE),
        (32, 5, ANYONE),
    ]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)
    for name in ("access", "default"):
        os.setxattr(shared.root, f"system.posix_acl_{name}", acl)
    shared.upgrade()
    for file in (shared.root / ".levelshift/lock", *shared.root.glob(".levelshift/runs/*/*")):
        assert nobody_can_open(file) == is_open


@pytest.mark.parametrize("has_acl", [False, True])
def test_whoever_may_read_the_catalogue_may_read_its_target_and_its_id_and_nothing_else(shared, has_acl):
    shared.add("a")
    os.chown(shared.root, 0, 1234)
    shared.root.chmod(0o755)
    if has_acl:
        entries = [(1, 7, ANYONE), (2, 5, NOBODY), (4, 0, ANYONE), (16, 5, ANYONE), (32, 0, ANYONE)]
        acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)
        os.setxattr(shared.root, "system.posix_acl_access", acl)
    shared.upgrade(to="1.2.0")
    newer = shared.beside("incoming").add("b", level_files("typical.g3.json"))
    levelshift.check(newer)  # which loads its modules
    with as_nobody():
        assert levelshift.check(newer, catalogue=shared.root).packages[0].verdict == "fails"
    files = [path for path in (shared.root / ".levelshift").rglob("*") if path.is_file()]
    assert sorted(path.name for path in files if nobody_can_open(path)) == ["catalogue.json", "target.json"]


def test_a_target_that_cannot_be_read_never_means_the_newest_release(shared):
    shared.add("a")
    shared.upgrade(to="1.2.0")
    state = shared.root / ".levelshift"
    state.chmod(0o700)  # as 0.2.0 left it
    (state / "target.json").chmod(0o600)
    levelshift.check(shared.root / "a")
    commands = [
        lambda: levelshift.check(shared.root / "a"),
        lambda: levelshift.preflight(shared.root, reports=shared.base / "theirs"),
        lambda: levelshift.upgrade(shared.root / "a", into=shared.base / "out", dry_run=True),
    ]
    for command in commands:
        with as_nobody(), pytest.raises(levelshift.RunError, match="may not read the catalogue's target"):
            command()
    shared.upgrade(to=None)
    with as_nobody():
        assert levelshift.catalogue_target(shared.root).gv == "1.2.0"
