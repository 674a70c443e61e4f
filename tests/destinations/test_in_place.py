import errno
import os
import shutil
import struct

import pytest

from levelshift import RunError
from levelshift.catalogue.tar import Tar
from levelshift.catalogue.zip import Zip
from levelshift.destinations.in_place import writing
from levelshift.disk import operations as disk
from levelshift.disk import swap
from levelshift.disk.swap import Swap
from levelshift.problems import FailedError, Reason
from levelshift.state import journal
from tests.support.files import (
    AUDIO,
    GUID,
    level_files,
    metadata_with,
    packed,
    scaffold_files,
    theme_json,
    unpacked,
    vector,
)
from tests.support.users import NOBODY, as_nobody, needs_root

UPLOAD = metadata_with(tags=["a new upload"])


def before(monkeypatch, owner, name, action, call=1):
    real, calls = getattr(owner, name), iter(range(1, 10**6))

    def wrapper(*arguments):
        if next(calls) == call:
            action()
        return real(*arguments)

    monkeypatch.setattr(owner, name, wrapper)


def like_nfs(monkeypatch):
    monkeypatch.setattr(disk, "exchange", lambda *_: False)
    monkeypatch.setattr(disk, "rename_without_replacing", lambda *_: False)


def rename_in(path, content):
    path.with_name("upload").write_bytes(content)
    path.with_name("upload").rename(path)


def overwrite_keeping_size_and_time(path):
    status = path.stat()
    while path.stat().st_ctime_ns == status.st_ctime_ns:
        path.write_bytes(path.read_bytes().replace(b"Mote", b"Moth"))
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


UPLOADS = {
    "renamed": lambda package: rename_in(package / "metadata.json", UPLOAD),
    "in place": lambda package: (package / "metadata.json").write_bytes(UPLOAD),
    "only ctime shows": lambda package: overwrite_keeping_size_and_time(package / "metadata.json"),
    "the level": lambda package: rename_in(
        package / "level.json", level_files(level="nested-newer.json")["level.json"]
    ),
    "deleted": lambda package: (package / "metadata.json").unlink(),
}


@pytest.mark.parametrize("exchanges", [True, False])
@pytest.mark.parametrize("level", ["scaffold.g0.json", "empty.g1.json"])
@pytest.mark.parametrize("upload", UPLOADS)
def test_an_upload_during_the_migration_survives(catalogue, monkeypatch, upload, level, exchanges):
    package, theirs = catalogue.add("a", level_files("minimal.g1.json", level)), {}
    if not exchanges:
        monkeypatch.setattr(disk, "exchange", lambda *_: False)
    before(
        monkeypatch,
        journal.Segment,
        "append",
        lambda: (UPLOADS[upload](package), theirs.update(catalogue.files("a"))),
    )
    summary = catalogue.upgrade()
    assert (summary.counts, summary.exit_code) == ({"changed": 1}, 0)
    assert catalogue.files("a") == theirs
    assert not any(loss.applied for loss in catalogue.rows("losses", summary))
    assert not catalogue.temporaries()


@pytest.mark.parametrize("name", ["a", "a.zip"])
def test_an_upload_in_the_instant_before_the_rename_survives(catalogue, monkeypatch, name):
    path, theirs = catalogue.add(name, scaffold_files()), scaffold_files() | {"metadata.json": UPLOAD}
    if name == "a":  # by then the level has been replaced, and must go back
        before(monkeypatch, disk, "exchange", lambda: rename_in(path / "metadata.json", UPLOAD), call=2)
    else:
        before(monkeypatch, disk, "exchange", lambda: rename_in(path, packed(name, theirs)))
    assert catalogue.verdicts(catalogue.upgrade()) == {name: "modified"}
    assert catalogue.files(name) == theirs
    assert not catalogue.temporaries()


def test_a_level_that_is_uploaded_between_the_two_renames_gets_no_claim(catalogue, monkeypatch):
    package = catalogue.add("a", scaffold_files())
    before(monkeypatch, disk, "sync_open_folders", lambda: UPLOADS["the level"](package))
    assert catalogue.verdicts(catalogue.upgrade()) == {"a": "modified"}
    assert catalogue.files("a") == level_files("minimal.g1.json", "nested-newer.json")


@pytest.mark.parametrize("moment", [(journal.Segment, "append"), (Swap, "apply")])
def test_a_level_that_arrives_beside_the_one_that_was_read_gets_no_claim(catalogue, monkeypatch, moment):
    old, level = level_files("minimal.g1.blob", "small.g1.blob"), vector("level/nested-newer.json")
    package = catalogue.add("a", old)
    before(monkeypatch, *moment, lambda: rename_in(package / "level.json", level))
    assert catalogue.verdicts(catalogue.upgrade()) == {"a": "modified"}
    assert catalogue.files("a") == old | {"level.json": level}


def test_an_entry_that_arrives_in_a_collection_is_noticed(catalogue, monkeypatch, generation4):
    old = {"collection.json": b'{"g":2,"v":{}}', f"themes/{GUID}.json": theme_json()}
    package = catalogue.add("a", old)
    arrival = package / f"themes/{GUID.replace('b', 'a')}.json"
    before(monkeypatch, Swap, "apply", lambda: rename_in(arrival, theme_json()))
    assert catalogue.verdicts(catalogue.upgrade(to=4, migrations=generation4)) == {"a": "modified"}
    assert catalogue.files("a").items() > old.items()


@pytest.mark.parametrize("name", ["a", "a.zip"])
def test_an_uploader_that_holds_a_file_open_loses_nothing(catalogue, name):
    path = catalogue.add(name)
    path = path / "metadata.json" if name == "a" else path
    with open(path, "r+b", buffering=0) as upload:
        assert catalogue.verdicts(catalogue.upgrade()) == {name: "modified"}
        upload.write(b"written after the run")
    assert path.read_bytes().startswith(b"written after the run")
    assert not catalogue.temporaries()


@pytest.mark.parametrize("leaves", [False, True])
@pytest.mark.parametrize("exchanges", [True, False])
@pytest.mark.parametrize(
    "moment", [(Swap, "apply", 1), (Swap, "check", 1), (Swap, "apply", 2), (Swap, "check", 3)]
)
def test_a_package_that_is_moved_in_mid_commit_ends_wholly_old(
    catalogue, monkeypatch, moment, exchanges, leaves
):
    package = catalogue.add("a", scaffold_files())
    moved = (catalogue.base if leaves else catalogue.root) / "moved"
    if not exchanges:
        like_nfs(monkeypatch)
    before(monkeypatch, *moment[:2], lambda: package.rename(moved), call=moment[2])
    summary = catalogue.upgrade()
    assert (catalogue.verdicts(summary), summary.losses) == ({"a": "removed"}, 0)
    assert (unpacked(moved), catalogue.temporaries()) == (scaffold_files(), [])


@pytest.mark.parametrize("call", ["rename", "link"])
def test_without_an_exchange_an_upload_at_any_instant_survives(catalogue, monkeypatch, call):
    """Just before the target is moved aside, and while it has no name."""
    package, real = catalogue.add("a"), getattr(disk, call)
    like_nfs(monkeypatch)

    def upload_first(*names):
        if "metadata.json" in names:
            monkeypatch.setattr(disk, call, real)
            rename_in(package / "metadata.json", UPLOAD)
        real(*names)

    monkeypatch.setattr(disk, call, upload_first)
    assert catalogue.verdicts(catalogue.upgrade()) == {"a": "modified"}
    assert (catalogue.files("a")["metadata.json"], catalogue.temporaries()) == (UPLOAD, [])


def test_a_file_system_on_which_no_rename_is_safe_is_not_written(catalogue, monkeypatch):
    def link(*_):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    catalogue.add("a")
    like_nfs(monkeypatch)
    monkeypatch.setattr(disk, "link", link)
    monkeypatch.setattr(swap, "_devices_that_place_safely", set())
    summary = catalogue.upgrade()
    assert (summary.exit_code, "no hard links" in summary.error) == (1, True)
    assert (catalogue.files("a"), catalogue.temporaries()) == (level_files(), [])


def test_a_write_through_a_file_that_was_open_across_the_rename(catalogue, monkeypatch):
    package, apply = catalogue.add("a"), Swap.apply
    with open(package / "metadata.json", "ab", buffering=0) as upload:
        monkeypatch.setattr(Swap, "apply", lambda *arguments: (apply(*arguments), upload.write(b"\n")))
        assert catalogue.verdicts(catalogue.upgrade()) == {"a": "modified"}
    assert catalogue.files("a")["metadata.json"] == level_files()["metadata.json"] + b"\n"


def test_a_package_that_is_moved_takes_no_temporary_file_along(catalogue, monkeypatch):
    package = catalogue.add("a")
    before(monkeypatch, journal.Segment, "append", lambda: package.rename(catalogue.root / "b"))
    assert (catalogue.verdicts(catalogue.upgrade()), catalogue.temporaries()) == ({"a": "removed"}, [])


def test_a_package_that_is_removed_stays_removed(catalogue, monkeypatch):
    package = catalogue.add("a")
    before(monkeypatch, disk, "exchange", lambda: shutil.rmtree(package))
    assert catalogue.verdicts(catalogue.upgrade()) == {"a": "removed"}
    assert not package.exists()


def test_a_file_system_without_exchange(catalogue, monkeypatch):
    monkeypatch.setattr(disk, "exchange", lambda *_: False)
    catalogue.add("a", scaffold_files())
    summary = catalogue.upgrade()
    assert (summary.counts, catalogue.rollback(run=summary.run_id).counts) == (
        {"migrated": 1},
        {"restored": 1},
    )
    assert catalogue.files("a") == scaffold_files()


@pytest.mark.parametrize("name", ["a", "a.zip", "a.tar.gz", "a.tar.zst"])
def test_a_write_that_does_not_read_back_is_thrown_away(catalogue, monkeypatch, name):
    catalogue.add(name)
    state, write = catalogue.state(), disk.write

    def lossy_write(fd, data):
        staged = ".lvs-" in os.readlink(f"/proc/self/fd/{fd}") and len(data) > 200
        write(fd, bytes(data[:99]) + bytes([data[99] ^ 1]) + bytes(data[100:]) if staged else data)

    monkeypatch.setattr(disk, "write", lossy_write)
    assert catalogue.verdicts(catalogue.upgrade()) == {name: "verify_failed"}
    assert {p: s for p, s in catalogue.state().items() if s[2]} == {p: s for p, s in state.items() if s[2]}


def test_hard_linked_twins_are_each_upgraded_and_a_backup_keeps_its_bytes(catalogue, tmp_path):
    package = catalogue.add("a")
    for twin in (*(catalogue.root / name for name in "bcdefg"), tmp_path / "backup"):
        shutil.copytree(package, twin, copy_function=os.link)
    assert catalogue.upgrade().counts == {"migrated": 7}
    assert (tmp_path / "backup/metadata.json").read_bytes() == level_files()["metadata.json"]


def test_temporary_files_that_no_journal_accounts_for_are_kept_only_by_a_run_that_writes(catalogue):
    archive = packed(".zip", level_files())
    catalogue.add("a", level_files() | {".lvs-0123456789abcdef.tmp": b""})
    catalogue.add(".lvs-fedcba9876543210.tmp", archive)
    assert (catalogue.upgrade(dry_run=True).packages, len(catalogue.temporaries())) == (1, 2)
    summary = catalogue.upgrade()
    assert (summary.packages, catalogue.temporaries(), catalogue.kept()) == (1, [], [archive])
    assert [".lvs-fedcba9876543210.tmp" in warning for warning in summary.warnings] == [True]


@pytest.mark.parametrize("after_a_kill", [False, True])
def test_an_authors_file_is_never_taken_for_a_temporary_one(catalogue, after_a_kill):
    own = {
        ".lvs-notes.tmp": b"mine",
        ".lvs-0123456789ABCDEF.tmp": b"mine",
        ".lvs-0123456789abcdef.tmp/x": b"mine",
    }
    package = catalogue.add("a", level_files() | own)
    (package / ".lvs-00000000000000aa.tmp").symlink_to("audio.ogg")
    names = sorted(os.listdir(package))
    catalogue.upgrade()
    if after_a_kill:
        next(catalogue.root.glob(".levelshift/runs/*/closed.json")).unlink()
    summary = catalogue.upgrade()
    assert (summary.exit_code, summary.warnings, sorted(os.listdir(package))) == (0, (), names)


@needs_root
def test_owner_mode_and_attributes_are_kept_under_any_umask(catalogue):
    files = [catalogue.add("a") / "metadata.json", catalogue.add("b.zip")]
    for path in (catalogue.base, catalogue.root, *files):
        os.chown(path, 1234, 5678)
        path.chmod(0o444 if path in files else 0o2775)
    for path in files:
        os.setxattr(path, "user.origin", b"upload")
    # A default ACL, which a new file would inherit and these never had.
    acl = struct.pack("<I" + "HHi" * 5, 2, 1, 7, -1, 2, 7, 99, 4, 5, -1, 16, 7, -1, 32, 5, -1)
    os.setxattr(files[0].parent, "system.posix_acl_default", acl)
    mask = os.umask(0o077)
    try:
        assert catalogue.upgrade().counts == {"migrated": 2}
    finally:
        os.umask(mask)
    for path in files:
        assert (path.stat().st_uid, path.stat().st_gid, path.stat().st_mode) == (1234, 5678, 0o100444)
        assert {name: os.getxattr(path, name) for name in os.listxattr(path)} == {"user.origin": b"upload"}
    for path in (*catalogue.root.glob(".levelshift/**/*"), *catalogue.reports.rglob("*")):
        mode = 0o2775 if path.is_dir() else 0o664
        if ".levelshift" in path.parts:
            mode = 0o644 if path.name in ("target.json", "catalogue.json") else mode & ~0o007
        assert (path.stat().st_uid, path.stat().st_gid, path.stat().st_mode & 0o7777) == (1234, 5678, mode)


@needs_root
def test_a_dry_run_predicts_what_an_unprivileged_user_cannot_do(shared):
    for name in ("own", "foreign", "read-only", "closed"):
        shared.add(name)
    for path in (shared.root, *shared.paths()):
        os.chown(path, NOBODY, NOBODY)
    os.chown(shared.root / "foreign/metadata.json", 0, 0)
    (shared.root / "read-only").chmod(0o555)
    (shared.root / "closed").chmod(0o000)
    failures = {
        "foreign": "attributes_not_kept",
        "read-only": "permission_denied",
        "closed": "permission_denied",
    }
    with as_nobody():
        rehearsal, summary = shared.upgrade(dry_run=True), shared.upgrade(max_failures=0)
    assert shared.verdicts(rehearsal) == failures | {"own": "pending"}
    assert shared.verdicts(summary) == failures | {"own": "migrated"}
    assert (summary.status, summary.exit_code, shared.temporaries()) == ("finished", 3, [])


@needs_root
def test_a_read_only_catalogue_can_be_looked_at_but_not_upgraded(shared):
    shared.add("a")
    with as_nobody():
        assert shared.preflight(deep=True).counts == shared.upgrade(dry_run=True).counts == {"pending": 1}
        with pytest.raises(RunError, match="Permission denied"):
            shared.upgrade()


@needs_root
def test_a_folder_that_cannot_be_written_is_named_and_not_our_temporary_file(shared):
    package = shared.add("theirs")
    os.chown(shared.root, NOBODY, NOBODY)
    with as_nobody():
        messages = [shared.only_row(shared.upgrade(dry_run=dry_run)).message for dry_run in (True, False)]
    assert messages == [f"{package}: Permission denied"] * 2


@needs_root
def test_one_closed_folder_does_not_block_recovery(shared):
    for name in "ab":
        shared.add(name)
    for path in (shared.root, *shared.paths()):
        os.chown(path, NOBODY, NOBODY)
    with as_nobody():
        shared.upgrade()
        (closing,) = shared.root.glob(".levelshift/runs/*/closed.json")
        closing.unlink()
        (shared.root / "a").chmod(0o000)
        assert shared.verdicts(shared.upgrade()) == {"a": "permission_denied", "b": "current"}
        (shared.root / "a").chmod(0o755)
        assert (closing.exists(), shared.upgrade().exit_code, closing.exists()) == (False, 0, True)


def test_what_a_dead_worker_staged_is_cleared_though_its_retry_succeeds(catalogue, monkeypatch):
    append = journal.Segment.append

    def die_once(*_):
        monkeypatch.setattr(journal.Segment, "append", append)
        raise FailedError(Reason.WORKER_DIED, "before it journalled anything")

    catalogue.add("a")
    monkeypatch.setattr(journal.Segment, "append", die_once)
    assert catalogue.upgrade().counts == {"migrated": 1}
    assert catalogue.temporaries() == []


def test_a_second_upload_while_the_first_is_put_back_survives(catalogue, monkeypatch):
    metadata = catalogue.add("a") / "metadata.json"
    second = metadata_with(tags=["the second upload"])
    before(monkeypatch, disk, "exchange", lambda: rename_in(metadata, UPLOAD))
    before(monkeypatch, disk, "exchange", lambda: rename_in(metadata, second), call=2)
    assert catalogue.upgrade().counts == {"changed": 1}
    assert metadata.read_bytes() == second


@pytest.mark.parametrize("store", [Zip, Tar])
@pytest.mark.parametrize("fault", ["lost", "other"])
def test_an_archive_whose_other_entries_came_out_wrong_is_thrown_away(catalogue, monkeypatch, store, fault):
    name = "a.zip" if store is Zip else "a.tar.gz"
    original = catalogue.add(name).read_bytes()

    def rewrite(archive, documents, fd):
        files = level_files() | documents | {"audio.ogg": bytes(len(AUDIO))}
        if fault == "lost":
            del files["audio.ogg"]
        disk.write(fd, packed(name, files))

    monkeypatch.setattr(store, "rewrite", rewrite)
    assert catalogue.verdicts(catalogue.upgrade()) == {name: "verify_failed"}
    assert (catalogue.root / name).read_bytes() == original


RIGHTS = {
    "a mode": lambda path: path.chmod(0o600),
    "an attribute": lambda path: os.setxattr(path, "user.state", b"private"),
}


@pytest.mark.parametrize("file", ["a/metadata.json", "a.zip"])
@pytest.mark.parametrize(
    ("change", "moment"),
    [
        ("a mode", (journal.Segment, "append")),
        ("a mode", (Swap, "apply")),
        ("an attribute", (journal.Segment, "append")),
    ],
)
def test_a_change_of_rights_is_a_change_though_a_backup_has_a_link(
    catalogue, monkeypatch, file, change, moment
):
    catalogue.add(file.partition("/")[0])
    path = catalogue.root / file
    os.link(path, catalogue.base / "backup")
    before(monkeypatch, *moment, lambda: RIGHTS[change](path))
    assert catalogue.upgrade().counts == {"changed": 1}
    assert path.samefile(catalogue.base / "backup")


@pytest.mark.parametrize("file", ["a/metadata.json", "a.zip", "a.tar.zst"])
@pytest.mark.parametrize("moment", [(writing, "stage_beside"), (journal.Segment, "append")])
def test_where_only_times_differ_content_decides(catalogue, monkeypatch, file, moment):
    """As on SMB, whose client first gives a file's times from its cache."""
    catalogue.add(file.partition("/")[0])
    summaries = []
    for run in (catalogue.upgrade, lambda: catalogue.rollback(run=summaries[0].run_id)):
        with monkeypatch.context() as patch:
            before(patch, *moment, (catalogue.root / file).touch)
            summaries.append(run())
    assert [summary.counts for summary in summaries] == [{"migrated": 1}, {"restored": 1}]
