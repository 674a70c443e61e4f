"""Nobody may read in a tree what they may not read in its source."""

import errno
import itertools
import os
import shutil
import struct
from contextlib import contextmanager
from random import Random

import pytest

from levelshift.disk import operations
from tests.support.files import level_files
from tests.support.trees import picture
from tests.support.users import NOBODY, as_nobody, needs_root

pytestmark = needs_root
ACL = "system.posix_acl_access"
OWNER, NAMED, STRANGER = 1001, 1002, 1003
GROUP, NAMED_GROUP = 2001, 2002


def set_acl(path, owner, users, group, groups, mask, others):
    entries = [(1, owner, -1), *((2, rights, who) for who, rights in sorted(users.items())), (4, group, -1)]
    entries += [*((8, rights, who) for who, rights in groups.items()), (16, mask, -1), (32, others, -1)]
    os.setxattr(path, ACL, struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries))


@contextmanager
def as_user(uid, groups):
    before = os.getgroups()
    os.setgroups(groups)
    os.setegid(9999)
    os.seteuid(uid)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(0)
        os.setgroups(before)


def readings(catalogue):
    """Who reads which file, as the kernel judges it."""
    files = [path for path in catalogue.paths() if path.is_file()]
    found = set()
    for uid, count in itertools.product((NAMED, STRANGER), range(3)):
        for groups in itertools.combinations((GROUP, NAMED_GROUP, NOBODY), count):
            with as_user(uid, groups):
                readable = [path for path in files if os.access(path, os.R_OK, effective_ids=True)]
            found |= {(uid, groups, str(path.relative_to(catalogue.root))) for path in readable}
    return found


def access_of(catalogue):
    return {name: described[1:] for name, described in picture(catalogue.root).items()}


CHANGES = {
    "closed": lambda path: path.chmod(0o700),
    "given away": lambda path: os.chown(path, OWNER, GROUP),
    "an ACL": lambda path: set_acl(path, 7, {NAMED: 0}, 5, {}, 5, 5),
}


@pytest.mark.parametrize("change", CHANGES)
def test_access_follows_the_source_and_back_and_nothing_is_copied_for_it(catalogue, new, build, change):
    catalogue.add("ann/a", level_files() | {"art/cover.png": b"png"})
    catalogue.add("ann/b.zip")
    build()
    before = access_of(catalogue)
    for path in (catalogue.root, *catalogue.paths()):
        CHANGES[change](path)
    summary = build()
    assert (summary.exit_code, summary.files, access_of(new)) == (0, {}, access_of(catalogue))
    for name, (mode, uid, gid, _) in before.items():
        if change == "an ACL":
            os.removexattr(catalogue.root / name, ACL)
        os.chown(catalogue.root / name, uid, gid)
        os.chmod(catalogue.root / name, int(mode, 8))
    assert (build().exit_code, access_of(new)) == (0, before)


def test_a_root_that_was_made_beforehand_is_closed_before_anything_is_put_in_it(catalogue, new, build):
    catalogue.add("a")
    catalogue.root.chmod(0o700)
    new.root.mkdir(0o755)
    modes = set()

    def look(progress):
        if progress.stage == "upgrade":
            modes.add(new.root.stat().st_mode & 0o777)

    build(progress=look)
    assert modes == {0o700}


def test_a_root_that_this_user_cannot_close_gets_nothing(shared):
    shared.add("a")
    os.chown(shared.root, NOBODY, NOBODY)
    shared.root.chmod(0o700)
    new = shared.beside()
    new.root.mkdir()
    new.root.chmod(0o777)
    with as_nobody():
        summary = shared.upgrade(into=new.root)
    assert (summary.exit_code, "cannot close" in summary.error, new.tree()) == (1, True, {})


@pytest.mark.parametrize("closed", ["ann", "ann/a", "ann/a/art", "ann/a/audio.ogg", "ann/b.zip"])
def test_what_is_closed_even_to_the_job_is_closed_in_the_tree(shared, closed):
    shared.add("ann/a", level_files() | {"art/cover.png": b"png"})
    shared.add("ann/b.zip")
    shared.add("steady")
    new = shared.beside()
    with as_nobody():
        shared.upgrade(into=new.root)
    (shared.root / closed).chmod(0o700)
    with as_nobody():
        assert shared.upgrade(into=new.root).exit_code == 3
    assert readings(new) == readings(shared)


def test_a_package_that_max_removals_holds_back_is_closed_all_the_same(catalogue, new, build):
    package = catalogue.add("a")
    build()
    theirs = new.add("a/theirs.txt", b"theirs")
    package.chmod(0o700)
    assert (build(max_removals=0).exit_code, theirs.exists()) == (3, True)
    assert (new.root / "a").stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("mode", [0o000, 0o500, 0o555])
def test_a_folder_that_is_closed_to_its_owner_is_so_in_the_tree(catalogue, new, build, mode):
    package = catalogue.add("a")
    os.chown(package, OWNER, GROUP)
    build()
    package.chmod(mode)
    assert (build().exit_code, access_of(new)) == (0, access_of(catalogue))


def test_a_copy_with_fewer_readers_is_served_and_needs_a_person(shared):
    song = shared.add("a") / "audio.ogg"
    os.chown(song, OWNER, GROUP)
    set_acl(song, 6, {NOBODY: 4}, 4, {}, 4, 0)
    new = shared.beside()
    for _ in range(2):
        with as_nobody():
            summary = shared.upgrade(into=new.root)
        assert (summary.exit_code, shared.verdicts(summary)) == (3, {"a": "attributes_not_kept"})
    assert new.tree().keys() == shared.tree().keys()
    assert readings(new) < readings(shared)


def test_an_attribute_that_the_file_system_keeps_itself_is_left_to_it(catalogue, new, monkeypatch):
    """As SELinux gives every file a label, and refuses to remove it."""
    catalogue.add("a")
    label = {"security.selinux": b"a label"}
    attributes = operations.extended_attributes
    monkeypatch.setattr(operations, "extended_attributes", lambda file: attributes(file) | label)
    removexattr = os.removexattr

    def refusing(file, name):
        if name in label:
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
        removexattr(file, name)

    monkeypatch.setattr(os, "removexattr", refusing)
    assert (catalogue.upgrade(into=new.root).exit_code, access_of(new)) == (0, access_of(catalogue))


@pytest.mark.parametrize("into", [True, False])
def test_an_acl_outlasts_a_server_on_which_a_change_of_mode_erases_it(catalogue, new, monkeypatch, into):
    """As ZFS does with `aclmode=discard`."""
    set_acl(catalogue.add("a") / "metadata.json", 6, {NAMED: 0}, 4, {}, 4, 4)
    before = access_of(catalogue)
    fchmod = os.fchmod

    def discarding(fd, mode):
        if ACL in os.listxattr(fd):
            os.removexattr(fd, ACL)
        fchmod(fd, mode)

    monkeypatch.setattr(os, "fchmod", discarding)
    assert catalogue.upgrade(into=new.root if into else None).counts == {"migrated": 1}
    assert access_of(new if into else catalogue) == before


def test_following_a_mode_never_reaches_the_source_through_a_link(catalogue, new):
    song = catalogue.add("a") / "audio.ogg"
    catalogue.upgrade(into=new.root, link=True)
    moved = song.rename(catalogue.root / "moved.ogg")
    song.write_bytes(moved.read_bytes())
    song.chmod(0o600)
    before = access_of(catalogue)
    catalogue.upgrade(into=new.root, link=True)
    assert access_of(catalogue) == access_of(new) == before


@pytest.mark.parametrize("has_acls", [True, False], ids=["ACLs", "no ACLs in the tree"])
@pytest.mark.parametrize("groups", [[], [GROUP]], ids=["outside the group", "in the group"])
def test_a_copy_under_another_owner_has_no_more_readers(shared, monkeypatch, groups, has_acls):
    random = Random(0)
    shared.add("steady")
    for number in range(80):
        file = shared.add(f"{number}/file", b"text")
        for path in (file, file.parent):
            os.chown(path, OWNER, GROUP)
            rights = [random.choice([0, 5, 5]) for _ in range(4)]
            set_acl(path, 7, {NAMED: rights[0], NOBODY: 5}, rights[1], {NAMED_GROUP: rights[2]}, 5, rights[3])
            if random.random() < 0.3 and (rights[1] if groups else rights[3]):
                os.removexattr(path, ACL)
                path.chmod(0o700 | rights[1] << 3 | rights[3])
    if not has_acls:

        def unsupported(*_):
            raise OSError(errno.EOPNOTSUPP, os.strerror(errno.EOPNOTSUPP))

        monkeypatch.setattr(os, "setxattr", unsupported)
    new = shared.beside()
    with as_user(NOBODY, groups):
        exit_code = shared.upgrade(into=new.root).exit_code
        assert not shared.upgrade(into=new.root, deep=True).files
    assert new.tree().keys() == shared.tree().keys()
    in_tree, in_source = readings(new), readings(shared)
    assert in_tree <= in_source and len(in_tree) > len(in_source) / 10
    assert in_tree == in_source or not (groups and has_acls)
    assert in_tree == in_source or exit_code == 3


def test_a_file_system_without_modes_gets_no_private_package(catalogue, new, monkeypatch):
    catalogue.add("public")
    (catalogue.add("private") / "audio.ogg").chmod(0o600)
    catalogue.add("unreleased/a").parent.chmod(0o700)

    def open_to_all(fd, *_):
        os.fchmod(fd, 0o777)
        raise OSError(errno.EPERM, "the file system did not keep them")

    monkeypatch.setattr(operations, "set_attributes", open_to_all)
    summary = catalogue.upgrade(into=new.root)
    assert summary.exit_code != 0
    assert catalogue.verdicts(summary)["private"] == "attributes_not_kept"
    assert list(new.contents()) == ["public"]


@pytest.mark.parametrize("trouble", ["none", "an intruder", "a lost record", "an adopted link"])
def test_closing_a_package_never_reaches_a_file_that_the_source_has_renamed(catalogue, new, trouble):
    package = catalogue.add("a")
    catalogue.upgrade(into=new.root, link=True)
    package.rename(catalogue.root / "a-v1")
    song = catalogue.add("a") / "audio.ogg"
    if trouble in ("a lost record", "an adopted link"):
        (new.root / ".levelshift/copies.sqlite").unlink()
    if trouble == "an adopted link":
        catalogue.upgrade(into=new.root, link=True)
    if trouble in ("an intruder", "an adopted link"):
        new.add("a/theirs.txt", b"theirs")
    song.chmod(0o600)
    before = access_of(catalogue)
    catalogue.upgrade(into=new.root, link=True)
    assert access_of(catalogue) == before


@pytest.mark.parametrize("stray", [[], ["metadata.json"]], ids=["plain", "with a stray document"])
@pytest.mark.parametrize("left", ["by --only", "by --max-removals"])
def test_a_folder_is_not_opened_while_it_holds_what_the_source_has_not(catalogue, new, build, left, stray):
    catalogue.add("drafts", {name: level_files()[name] for name in stray})
    secret = catalogue.add("drafts/secret")
    secret.parent.chmod(0o700)
    build()
    shutil.rmtree(secret)
    catalogue.add("drafts/new").parent.chmod(0o755)
    build(max_removals=0, only=["drafts/new"] if left == "by --only" else [])
    assert (new.root / "drafts/secret").exists() and (new.root / "drafts/new").exists()
    assert (new.root / "drafts").stat().st_mode & 0o777 == 0o700


def test_what_is_beneath_a_folder_that_cannot_be_searched_is_closed_too(catalogue, new, build):
    catalogue.add("steady")
    package = catalogue.add("ann/a")
    build()
    catalogue.add("ann/.levelshift/lock", b"")
    package.chmod(0o700)
    assert catalogue.verdicts(build())["ann"] == "nested_catalogue"
    assert (new.root / "ann/a").stat().st_mode & 0o777 == 0o700


def test_a_read_only_file_follows_too(shared):
    song = shared.add("a") / "audio.ogg"
    for path in (shared.root, *shared.paths()):
        os.chown(path, NOBODY, NOBODY)
    new = shared.beside()
    for value, mode in ((b"1", 0o444), (b"2", 0o400)):
        os.setxattr(song, "user.origin", value)
        song.chmod(mode)
        with as_nobody():
            assert shared.upgrade(into=new.root).exit_code == 0
        assert access_of(new) == access_of(shared)


def test_what_waits_in_the_state_is_closed_even_to_those_who_may_write_to_the_root(catalogue, new):
    song = catalogue.add("a") / "audio.ogg"
    catalogue.root.chmod(0o775)
    catalogue.upgrade(into=new.root, link=True)
    song.write_bytes(b"overwritten")
    song.unlink()
    state = new.root / ".levelshift"
    modes = {}

    def look(_):
        modes.update({path.name: path.stat().st_mode & 0o777 for path in state.glob("[ks]*")})

    catalogue.upgrade(into=new.root, link=True, max_removals=1, progress=look)
    assert modes == {"kept": 0o700, "staging": 0o700}
    catalogue.root.chmod(0o755)
    catalogue.upgrade(into=new.root)
    assert state.stat().st_mode & 0o777 == 0o711


def test_an_intruders_file_that_the_job_may_not_read_is_kept(shared):
    shared.add("a")
    new = shared.beside()
    with as_nobody():
        shared.upgrade(into=new.root)
    new.add("a/theirs.txt", b"theirs").chmod(0o600)
    with as_nobody():
        summary = shared.upgrade(into=new.root, max_removals=1)
    assert (summary.exit_code, new.kept()) == (3, [b"theirs"])


def test_a_folder_that_cannot_be_closed_is_removed_and_the_run_says_so(shared):
    new = shared.beside()
    shared.add("ann/a")
    for path in (shared.root, *shared.paths()):
        os.chown(path, NOBODY, NOBODY)
    with as_nobody():
        shared.upgrade(into=new.root)
    os.chown(new.root / "ann", STRANGER, GROUP)
    (new.root / "ann").chmod(0o777)
    (shared.root / "ann").chmod(0o700)
    with as_nobody():
        assert (shared.upgrade(into=new.root).exit_code, new.tree()) == (3, {})
        assert shared.upgrade(into=new.root).exit_code == 0
    assert access_of(new) == access_of(shared)


def test_a_document_that_cannot_be_closed_takes_no_package_inside_its_own_along(catalogue, new):
    outer = catalogue.add("outer")
    catalogue.add("outer/inner")
    catalogue.upgrade(into=new.root, deep_changed=True)
    os.link(new.root / "outer/level.json", catalogue.base / "backup")
    (outer / "level.json").chmod(0o600)
    assert catalogue.upgrade(into=new.root, deep_changed=True).exit_code == 0
    assert access_of(new) == access_of(catalogue)
