import bz2
import errno
import gzip
import hashlib
import io
import json
import lzma
import os
import shutil
import struct
import subprocess
import tarfile
import tracemalloc
import zipfile
import zlib
from contextlib import closing
from random import Random

import pytest
import zstandard
from msgspec.structs import replace

from levelshift.catalogue import archives, opening, zip_format
from levelshift.catalogue.store import ArchiveLimits
from levelshift.catalogue.tar import Tar, TarScan
from tests.support.catalogue import shell
from tests.support.files import Unseekable, level_files, packed, plain_tar, tarred, zipped

FILES = level_files()
MIB = 1 << 20


def zip_with(files=FILES, *, stream=io.BytesIO, zip64=False, comment=b""):
    with zipfile.ZipFile(out := stream(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.comment = comment
        for name, content in files.items():
            with archive.open(name, "w", force_zip64=zip64) as entry:
                entry.write(content)
    return out.getvalue()


def zip64_everywhere():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(zipfile, "ZIP64_LIMIT", 10)
        return zip_with(zip64=True)


def unflagged(name, encoding):
    raw = name.encode(encoding)
    return zipped(FILES | {"x" * len(raw): b"media"}).replace(b"x" * len(raw), raw)


def raw_entries(data):
    """Each entry's bytes from its header to the next, and its directory record without the offset."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        infos, ends = (
            archive.infolist(),
            [info.header_offset for info in archive.infolist()[1:]] + [archive.start_dir],
        )
        return archive.comment, [
            info.filename
            if info.filename.endswith("metadata.json") and "MACOSX" not in info.filename
            else (
                data[info.header_offset : end],
                info.flag_bits,
                info.external_attr,
                info.date_time,
                info.comment,
            )
            for info, end in zip(infos, ends, strict=True)
        ]


def tar_blocks(data):
    plain = plain_tar(data)
    with tarfile.open(fileobj=io.BytesIO(plain)) as archive:
        return [
            (member.name, member.mtime, member.uname, member.pax_headers)
            if member.name.endswith("metadata.json")
            else plain[member.offset : member.offset_data + member.size]
            for member in archive
        ]


def upgrade_one(catalogue, name, data):
    path = catalogue.add(name, data)
    old, summary = catalogue.files(name), catalogue.upgrade()
    row, new = catalogue.only_row(summary), path.read_bytes()
    assert row.outcome == "migrated", row.message
    (metadata,) = (name for name, content in catalogue.files(name).items() if content != old[name])
    assert json.loads(catalogue.files(name)[metadata])["g"] == 3
    checker = ["unzip", "-tq"] if name.endswith(".zip") else ["tar", "-tf"]
    if shutil.which(checker[0]):
        subprocess.run([*checker, path], check=True, capture_output=True)
    assert catalogue.rollback(run=summary.run_id).counts == {"restored": 1}
    assert catalogue.files(name) == old
    return row, new


WRAPPED = {"My Level/": b"", "__MACOSX/My Level/._metadata.json": b"\0"} | {
    f"My Level/{n}": d for n, d in FILES.items()
}
ZIPS = {
    "stored": lambda: zipped(FILES, zipfile.ZIP_STORED),
    "descriptors": lambda: zip_with(stream=Unseekable),
    "zip64 headers": lambda: zip_with(zip64=True),
    "zip64 descriptors": lambda: zip_with(stream=Unseekable, zip64=True),
    "zip64 directory": zip64_everywhere,
    "comment": lambda: zip_with(comment=b"made by me " * 3000),
    "metadata last": lambda: zipped(dict(reversed(FILES.items()))),
    "dot slash": lambda: zipped({"./": b""} | {f"./{name}": data for name, data in FILES.items()}),
    "wrapped": lambda: zipped(WRAPPED),
    "cp866": lambda: unflagged("песня.ogg", "cp866"),
    "shift jis": lambda: unflagged("表ソ.ogg", "shift_jis"),
    "nested copy": lambda: zipped(FILES | {"backup/level.json": b"{", "empty": b""}),
}


@pytest.mark.parametrize("case", ZIPS)
def test_a_zip_keeps_every_other_entry_as_it_is(catalogue, case):
    old = ZIPS[case]()
    row, new = upgrade_one(catalogue, "a.zip", old)
    assert raw_entries(new) == raw_entries(old)
    assert row.notes == ["wrapped"] * (case == "wrapped")


LONG = FILES | {"звук/" + "😀" * 40 + ".ogg": b"media"}
TARS = {
    "gnu": lambda: gzip.compress(tarred(LONG, tarfile.GNU_FORMAT)),
    "pax": lambda: gzip.compress(
        tarred({f"😀/{name}": data for name, data in LONG.items()}, tarfile.PAX_FORMAT)
    ),
    "ustar prefix": lambda: gzip.compress(
        tarred({f"{'d' * 99}/{name}": data for name, data in FILES.items()})
    ),
    "metadata last": lambda: gzip.compress(tarred(dict(reversed(FILES.items())))),
    "members": lambda: b"".join(gzip.compress(tarred(FILES)[at : at + 700]) for at in range(0, 20480, 700)),
    "padded": lambda: gzip.compress(tarred(FILES)) + bytes(9000),
}


@pytest.mark.parametrize("case", TARS)
def test_a_tar_keeps_its_headers_and_becomes_one_gzip_member(catalogue, case):
    old = TARS[case]()
    _, new = upgrade_one(catalogue, "a.tar.gz", old)
    assert tar_blocks(new) == tar_blocks(old)
    assert zlib.decompressobj(31).decompress(new) == gzip.decompress(new)
    assert len(gzip.decompress(new)) % 10240 == 0


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("a.tar.gz", "tar --format=posix -czf - ."),
        ("a.tar.gz", "tar -cf ../a.tar * && gzip -c ../a.tar"),
        ("a.tar.zst", "tar -cf - . | zstd"),
        ("a.zip", "zip -qr - . | cat"),
        ("a.zip", "zip -qr -fz ../a.zip . && cat ../a.zip"),
    ],
)
def test_archives_from_the_usual_tools(catalogue, tmp_path, name, command):
    if not all(map(shutil.which, ("zip", "zstd"))):
        pytest.skip("needs zip and zstd")
    source = catalogue.add("source", FILES | {"ai/notes.md": b""}).rename(tmp_path / "source")
    upgrade_one(
        catalogue,
        name,
        subprocess.run(command, shell=True, cwd=source, check=True, capture_output=True).stdout,
    )


@pytest.mark.parametrize("effort", [6, 9])
def test_a_tar_gz_does_not_grow(catalogue, effort):
    random = Random(0)
    words = " ".join(str(random.randrange(5000)) for _ in range(40_000)).encode()
    files = FILES | {"a.ogg": random.randbytes(MIB), "b.txt": words, "c.ogg": random.randbytes(MIB // 2)}
    old = gzip.compress(tarred(files), effort)
    assert len(upgrade_one(catalogue, "a.tar.gz", old)[1]) < len(old) * 1.005


@pytest.mark.parametrize("checksum", [True, False])
def test_a_tar_zst_gets_no_checksum_that_it_did_not_have(catalogue, checksum):
    compress, plain = zstandard.ZstdCompressor(write_checksum=checksum).compress, tarred(FILES)
    _, new = upgrade_one(catalogue, "a.tar.zst", compress(plain[:900]) + compress(plain[900:]))
    assert zstandard.get_frame_parameters(new).has_checksum == checksum


@pytest.mark.parametrize("name", ["a.zip", "a.tar.gz", "a.tar.zst"])
def test_a_cut_or_a_flipped_bit_is_never_repacked(catalogue, name):
    whole = packed(name, FILES)
    for cut in (1, 4, 8, 30, 500, len(whole) // 2, len(whole) - 9):
        catalogue.add(f"cut{cut}{name}", whole[:-cut])
    for at in range(100, len(whole) - 300, 397):
        catalogue.add(f"flip{at}{name}", whole[:at] + bytes([whole[at] ^ 0x10]) + whole[at + 1 :])
    before = catalogue.state()
    assert catalogue.upgrade().counts == {"damaged": len(before)}
    assert catalogue.state() == before


def member(name, kind):
    info = tarfile.TarInfo(name)
    info.type, info.linkname = kind, "audio.ogg"
    return info


def test_archives_that_the_game_would_refuse(catalogue):
    link = zipfile.ZipInfo("link")
    link.external_attr = 0o120777 << 16
    cases = {
        f"name{number}{extension}": (packed(extension, FILES | {name: b""}), "unsafe_entry")
        for number, name in enumerate(
            ["../x", "/etc/x", "a/../x", "a//x", "C:x", "a\\x", "a\nx", "./audio.ogg"]
        )
        for extension in (".zip", ".tar.gz")
    }
    plain = tarred(FILES)
    cases |= {
        "link.zip": (zipped(FILES | {link: b"audio.ogg"}), "unsafe_entry"),
        "symlink.tar.gz": (packed(".tar.gz", FILES | {member("x", tarfile.SYMTYPE): b""}), "unsafe_entry"),
        "hardlink.tar.zst": (packed(".tar.zst", FILES | {member("x", tarfile.LNKTYPE): b""}), "unsafe_entry"),
        "bzip2.zip": (zipped(FILES, zipfile.ZIP_BZIP2), "unsupported_archive"),
        "password.zip": (
            zipped(FILES).replace(b"PK\x01\x02\x14\x03\x14\0\0", b"PK\x01\x02\x14\x03\x14\0\1"),
            "encrypted",
        ),
        "no-end.tar.gz": (gzip.compress(plain[: plain.index(b"audio.ogg\0\0")]), "bad_archive"),
        "two-tars.tar.gz": (gzip.compress(plain + plain), "bad_archive"),
        "junk.tar.gz": (gzip.compress(plain) + b"junk", "bad_archive"),
        "header.tar.gz": (gzip.compress(plain.replace(b"audio.ogg\0\0", b"audio.ogx\0\0")), "bad_archive"),
    }
    for name, (data, _) in cases.items():
        catalogue.add(name, data)
    before = catalogue.state()
    assert catalogue.verdicts(catalogue.upgrade()) == {name: reason for name, (_, reason) in cases.items()}
    assert catalogue.state() == before


def declaring(sizes):
    """A zip whose directory declares these sizes for some entries."""
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        for name, content in (FILES | dict.fromkeys(sizes, b"")).items():
            archive.writestr(name, content)
            archive.getinfo(name).file_size = sizes.get(name, len(content))
    return out.getvalue()


def test_limits_hold_in_bounded_memory_whatever_is_declared(catalogue):
    filler = {f"{number}": b"" for number in range(4096 - len(FILES))}
    giant = tarfile.TarInfo("giant")
    giant.size = 512 * MIB + 1
    long_name = member("././@LongLink", tarfile.GNUTYPE_LONGNAME)
    long_name.size = 1 << 32
    bomb = bytearray(zipped({"metadata.json": bytes(100 * MIB), "level.json": b""}))
    for at in (22, bomb.index(b"PK\x01\x02") + 24):
        struct.pack_into("<I", bomb, at, 100)
    cases = {
        "full.zip": (zipped(FILES | filler), "migrated"),
        "full.tar.gz": (packed(".tar.gz", FILES | filler), "migrated"),
        "entries.zip": (zipped(FILES | filler | {"x": b""}), "over_limit"),
        "entries.tar.zst": (packed(".tar.zst", FILES | filler | {"x": b""}), "over_limit"),
        "entry.zip": (declaring({"a": 512 * MIB + 1}), "over_limit"),
        "total.zip": (declaring({"a": 512 * MIB, "b": 512 * MIB}), "over_limit"),
        "metadata.zip": (declaring({"metadata.json": 33 * MIB}), "over_limit"),
        "entry.tar.gz": (gzip.compress(giant.tobuf()), "over_limit"),
        "header.tar.gz": (gzip.compress(long_name.tobuf(tarfile.GNU_FORMAT)), "over_limit"),
        "liar.zip": (bytes(bomb), "bad_archive"),
        "zeros.tar.zst": (packed(".tar.zst", FILES | {"silence.wav": bytes(150 * MIB)}), "migrated"),
    }
    for name, (data, _) in cases.items():
        catalogue.add(name, data)
    tracemalloc.start()
    try:
        summary, peak = catalogue.upgrade(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert catalogue.verdicts(summary) == {name: verdict for name, (_, verdict) in cases.items()}
    assert peak < 140 * MIB


def test_an_offset_that_outgrows_32_bits_moves_to_the_zip64_extra(tmp_path):
    (path := tmp_path / "a.zip").write_bytes(zipped({"a": b"content"}))
    with open(path, "rb") as file:
        directory = zip_format.read_directory(file.fileno(), path.stat().st_size)
    far, (entry,) = 1 << 32, directory.entries
    record = zip_format.patch_central(replace(entry, offset=far))
    with open(tmp_path / "sparse.zip", "wb") as file:
        file.seek(far)
        file.write(path.read_bytes()[: directory.start] + record)
        file.write(zip_format.patch_end(directory, far + directory.start, len(record)))
    with zipfile.ZipFile(tmp_path / "sparse.zip") as archive:
        assert (archive.getinfo("a").header_offset, archive.read("a")) == (far, b"content")


def zstd_with(plain, window_log, level=3):
    """As `tar | zstd --long` packs: in a stream, so that the frame declares the whole window."""
    parameters = zstandard.ZstdCompressionParameters.from_level(level, window_log=window_log, enable_ldm=True)
    frame = zstandard.ZstdCompressor(compression_params=parameters).compressobj()
    return frame.compress(plain) + frame.flush()


@pytest.mark.parametrize("window_log", [23, 27])
def test_a_tar_zst_that_repeats_itself_far_apart_keeps_its_size(catalogue, window_log):
    song = Random(0).randbytes(3 * MIB)
    old = zstd_with(tarred(FILES | {f"{copy}.ogg": song for copy in range(3)}), window_log)
    assert len(upgrade_one(catalogue, "a.tar.zst", old)[1]) < len(old) * 1.03 < 4 * MIB


def test_a_tar_zst_that_was_packed_hard_keeps_its_size(catalogue):
    random = Random(0)
    notes = json.dumps([{"time": n, "x": random.randrange(50)} for n in range(12_000)]).encode()
    plain = tarred(FILES | {"notes.json": notes})
    old = zstandard.compress(plain, 19)
    assert len(upgrade_one(catalogue, "a.tar.zst", old)[1]) < len(old) * 1.05 < len(zstandard.compress(plain))


def test_a_zstd_window_that_takes_too_much_memory_is_over_the_limit(catalogue):
    catalogue.add("declared.tar.zst", zstd_with(tarred(FILES), 30))
    catalogue.add("filled.tar.zst", zstd_with(tarred(FILES | {"silence.wav": bytes(65 * MIB)}), 27))
    for row in catalogue.packages(catalogue.upgrade()).values():
        assert row.reason == "over_limit" and "zstd window" in row.message


def test_skippable_zstd_frames_are_passed_over(catalogue):
    skippable = struct.pack("<II", 0x184D2A5E, 3) + b"abc"
    whole = skippable + packed(".tar.zst", FILES) + skippable
    catalogue.add("whole.tar.zst", whole)
    catalogue.add("cut.tar.zst", whole[:-1])
    assert catalogue.verdicts(catalogue.upgrade()) == {
        "whole.tar.zst": "migrated",
        "cut.tar.zst": "bad_archive",
    }


@pytest.mark.parametrize("options", ["", "-fz"])
def test_every_part_of_a_split_zip_is_unsupported(catalogue, tmp_path, options):
    if not shutil.which("zip"):
        pytest.skip("needs zip")
    source = catalogue.add("source", FILES | {"song.ogg": Random(1).randbytes(150_000)}).rename(
        tmp_path / "source"
    )
    subprocess.run(f"zip -qr {options} -s 64k ../catalogue/a.zip .", shell=True, cwd=source, check=True)
    shutil.copy(catalogue.root / "a.z01", catalogue.root / "renamed.zip")
    parts = ["a.z01", "a.z02", "a.zip", "renamed.zip"]
    assert catalogue.verdicts(catalogue.upgrade()) == dict.fromkeys(parts, "unsupported_archive")


def test_other_archives_that_the_game_does_not_open_are_unsupported(catalogue):
    plain, whole = tarred(FILES), zipped(FILES)
    cases = {"a.zip.001": whole[:2000], "a.zip.002": whole[2000:]}
    cases |= dict.fromkeys(["a.tar.xz", "a.txz", "xz-upload"], lzma.compress(plain, preset=0))
    cases |= dict.fromkeys(["a.tar.bz2", "a.tbz2", "bz2-upload"], bz2.compress(plain))
    for name, data in cases.items():
        catalogue.add(name, data)
    catalogue.add("notes.txt", b"BZh9 is how a bzip2 file starts")
    assert catalogue.verdicts(catalogue.upgrade()) == dict.fromkeys(cases, "unsupported_archive")


def test_a_pax_global_header_may_stand_only_before_a_plain_one(catalogue):
    start = tarfile.TarInfo.create_pax_global_header({"comment": "made by git archive"})
    catalogue.add("plain.tar.gz", gzip.compress(start + tarred(FILES)))
    path = catalogue.add("pax.tar.gz", gzip.compress(start + tarred({"é": b""} | FILES, tarfile.PAX_FORMAT)))
    verdicts = catalogue.verdicts(catalogue.upgrade())
    assert verdicts == {"plain.tar.gz": "migrated", "pax.tar.gz": "unsupported_archive"}
    with closing(archives.open_archive(str(path), TarScan(lambda name: 0, undoing=True))) as archive:
        assert archive.names == ["é", *FILES]


@pytest.mark.parametrize(
    "form", ["--format=gnu", *(f"--format=posix --sparse-version={n}" for n in ("0.0", "0.1", "1.0"))]
)
def test_a_sparse_entry_is_called_one(catalogue, form):
    folder = catalogue.add("../files", FILES | {"silence.wav": b"RIFF"})
    os.truncate(folder / "silence.wav", MIB)
    shell(f"tar --sparse {form} -czf ../catalogue/a.tar.gz .", folder)
    row = catalogue.only_row(catalogue.upgrade())
    assert row.reason == "unsupported_archive"
    assert row.message.startswith("'silence.wav' is stored as a sparse file")


@pytest.mark.parametrize("names", [["é.ogg", *FILES], [*FILES, "é.ogg"]], ids=["first", "last"])
def test_a_signed_checksum_is_not_called_corruption(catalogue, names):
    """GNU tar reads such headers but does not write them, so one of its own is summed again."""
    folder = catalogue.add("../files", FILES | {"é.ogg": b""})
    plain = bytearray(subprocess.check_output(["tar", "--format=ustar", "-cf", "-", *names], cwd=folder))
    at = plain.index("é.ogg\0".encode())
    plain[at + 148 : at + 156] = b" " * 8
    plain[at + 148 : at + 156] = b"%06o\0 " % sum(memoryview(plain)[at : at + 512].cast("b"))
    path = catalogue.add("a.tar.gz", gzip.compress(plain))
    subprocess.run(["tar", "-tf", path], check=True, capture_output=True)
    row = catalogue.only_row(catalogue.upgrade())
    assert (row.reason, "signed checksum" in row.message) == ("unsupported_archive", True)


def test_a_pipe_that_takes_a_files_place_is_not_waited_on(tmp_path, monkeypatch):
    (upload := tmp_path / "upload").write_bytes(zipped(FILES))
    (link := tmp_path / "link").symlink_to(upload)
    assert archives.looks_like_archive(str(link))
    upload.unlink()
    os.mkfifo(upload)
    monkeypatch.setattr(os.path, "isfile", lambda path: True)
    assert not archives.looks_like_archive(str(link))


@pytest.mark.parametrize("name", ["a.zip", "a.tar.gz", "a.tar.zst"])
def test_any_entry_streams_in_bounded_pieces(catalogue, name):
    content = b"0123456789" * MIB
    path = catalogue.add(name, FILES | {"large.json": content})
    with closing(
        archives.open_archive(str(path), TarScan(lambda name: MIB, lambda name, content: False))
    ) as archive:
        digest = hashlib.sha256()
        tracemalloc.start()
        try:
            for _, pieces in archive.stream({"large.json"}):
                for piece in pieces:
                    digest.update(piece)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        assert digest.digest() == hashlib.sha256(content).digest() and peak < 3 * MIB
        assert list(archive.stream({"absent"})) == []


def test_a_message_holds_only_the_start_of_a_long_name(catalogue):
    name = "n" * 60_000
    giant = tarfile.TarInfo(name)
    giant.size = 513 * MIB
    catalogue.add("giant.tar.gz", gzip.compress(giant.tobuf(tarfile.GNU_FORMAT)))
    catalogue.add("giant.zip", declaring({name: 513 * MIB}))
    catalogue.add("wrong-size.zip", declaring({name: 5}))
    for row in catalogue.packages(catalogue.upgrade()).values():
        assert "nnn…" in row.message and len(row.message) < 300


def test_a_zip_is_copied_where_the_kernel_cannot_do_it(catalogue, monkeypatch):
    def sendfile(*_):
        raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(os, "sendfile", sendfile)
    old = zipped(FILES | {"long.ogg": Random(0).randbytes(3 * MIB)})
    assert raw_entries(upgrade_one(catalogue, "a.zip", old)[1]) == raw_entries(old)


@pytest.mark.parametrize("dry_run", [False, True])
@pytest.mark.parametrize("name", ["a.zip", "a.tar.gz"])
def test_an_archive_at_the_limit_is_not_pushed_over_it(catalogue, monkeypatch, name, dry_run):
    files = level_files("minimal.g1.json")
    limits = ArchiveLimits(4096, MIB, sum(map(len, files.values())))
    monkeypatch.setattr(opening, "PACKAGE_LIMITS", limits)
    monkeypatch.setattr(Tar, "limits", limits)
    catalogue.add(name, files)
    assert catalogue.preflight().counts == {"pending": 1}
    assert catalogue.verdicts(catalogue.upgrade(dry_run=dry_run)) == {name: "over_limit"}
    assert catalogue.files(name) == files
