"""Packages made from the vectors, and packed and unpacked by the standard library."""

import gzip
import io
import json
import struct
import tarfile
import zipfile
from pathlib import Path
from random import Random

import xxhash
import zstandard

VECTORS = Path(__file__).parent.parent / "vectors"
CONTAINERS = ["", ".zip", ".tar.gz", ".tar.zst"]
AUDIO = Random(0).randbytes(3000)
GUID = "bd1296cd-e1b4-4960-b8e7-df9b992149e8"


def vector(name):
    return (VECTORS / name).read_bytes()


def level_files(metadata="typical.g1.json", level="small.g1.json"):
    return {
        "metadata" + Path(metadata).suffix: vector(f"metadata/{metadata}"),
        "level" + Path(level).suffix: vector(f"level/{level}"),
        "audio.ogg": AUDIO,
    }


def scaffold_files(encoding="json"):
    """A package in which both documents change, with two losses."""
    return level_files(f"minimal.g1.{encoding}", f"scaffold.g0.{encoding}")


def edited(data, edit):
    document = json.loads(data)
    edit(document)
    return json.dumps(document).encode()


def metadata_with(generation=1, **members):
    return edited(
        vector(f"metadata/typical.g{generation}.json"), lambda document: document["v"].update(members)
    )


def theme_json():
    return json.dumps(json.loads(vector("level/small.g1.json"))["v"]["resources"]["v"]["themes"][0]).encode()


def theme_blob():
    level = vector("level/small.g1.blob")
    start = level.index(b"\x09\0\0\0ThemeData\x01\0\0\0")
    return blob(level[start : start + 21 + struct.unpack_from("<i", level, start + 17)[0]])


def blob(payload, codec=1, flags=1):
    return (
        b"BHBO"
        + struct.pack("<HHqQ", codec, flags, len(payload), xxhash.xxh64_intdigest(payload, 1))
        + payload
    )


def zipped(files, method=zipfile.ZIP_DEFLATED):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name) if isinstance(name, str) else name, content, method)
    return stream.getvalue()


def tarred(files, form=tarfile.USTAR_FORMAT):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w", format=form) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name) if isinstance(name, str) else name
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return stream.getvalue()


def packed(name, files):
    if name.endswith(".zip"):
        return zipped(files)
    if name.endswith(".tar.gz"):
        return gzip.compress(tarred(files), mtime=0)
    return zstandard.ZstdCompressor(write_checksum=True).compress(tarred(files))


def plain_tar(data):
    if data.startswith(b"\x1f\x8b"):
        return gzip.decompress(data)
    return zstandard.ZstdDecompressor().decompressobj(read_across_frames=True).decompress(data)


def unpacked(path):
    """A package's files, in order."""
    if path.is_dir():
        found = sorted(
            file for file in path.rglob("*") if file.is_file() and not file.name.startswith(".lvs-")
        )
        return {str(file.relative_to(path)): file.read_bytes() for file in found}
    data = path.read_bytes()
    if data.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return {info.filename: archive.read(info) for info in archive.infolist() if not info.is_dir()}
    with tarfile.open(fileobj=io.BytesIO(plain_tar(data))) as archive:
        return {member.name: archive.extractfile(member).read() for member in archive if member.isfile()}


def generation_and_claim(name, data):
    """Of a metadata document that has no `demand`, read without levelshift."""
    if name.lower().endswith(".json"):
        document = json.loads(data)
        return document["g"], document["v"]["min_generation"]
    (generation,) = struct.unpack_from("<i", data, 37)
    return generation, struct.unpack_from("<i", data, len(data) - {1: 4, 2: 5, 3: 10}[generation])[0]


class Unseekable(io.BytesIO):
    """Makes zipfile stream, with data descriptors."""

    def seek(self, *_):
        raise io.UnsupportedOperation


BROKEN = level_files() | {"metadata.json": b"{"}
NEWER = level_files(level="nested-newer.json")
COLLECTION = {
    "collection.json": vector("content/collection.g2.json"),
    f"themes/{GUID}.json": theme_json(),
    "themes/x": b"",
}
