"""Seeded mutations of every binary reader's input. `make fuzz` runs many more, with another seed."""

import gzip
import json
import os
import struct
import tarfile
import tracemalloc
import zipfile
from contextlib import closing
from random import Random

import pytest

from levelshift.destinations.staging import Staging, stage_beside
from levelshift.problems import Reason
from levelshift.stages.discover import Candidate, FileType, discover
from levelshift.stages.migrate import migrate
from levelshift.stages.plan import Rewrite
from levelshift.stages.preflight import preflight
from levelshift.stages.run_setup import RunSetup
from levelshift.state import journal
from tests.support.files import Unseekable, blob, level_files, packed, scaffold_files, tarred, vector, zipped

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "300"))
SEED = os.environ.get("FUZZ_SEED", "0")
EDGES = [struct.pack("<i", n) for n in (-2, -1, 0, 1, 4, 2**31 - 1, -(2**31))]
EDGES += [b"null", b"[]", b"{}", b'"', b"1e999", b"\\ud800", b"77777777777", b"PK\x05\x06", b"\xff" * 8]
FILES = level_files("minimal.g1.json", "empty.g1.json") | {"audio.ogg": b"OggS" * 9}
OUR_FAULT = {Reason.INTERNAL_ERROR, Reason.VERIFY_FAILED, Reason.STEP_FAILED, Reason.IO_ERROR}


def mutate(data, random):
    data = bytearray(data)
    for _ in range(random.choice((1, 1, 1, 2, 5))):
        at, edge = random.randrange(len(data) or 1), random.choice(EDGES)
        match random.randrange(12):
            case 0:
                del data[at:]
            case 1:
                del data[at : at + random.randrange(1, 20)]
            case 2:
                data[at:at] = data[random.randrange(at + 1) : at]
            case 3 | 4 | 5:
                data[at : at + len(edge)] = edge
            case _ if data:
                data[at] ^= 1 << random.randrange(8)
    return bytes(data)


def rehashed(name, random):
    """A fresh hash, so that the mutation gets past the header."""
    return blob(mutate(vector(name)[24:], random)) if random.random() < 0.9 else mutate(vector(name), random)


def json_with_another_value(name, random):
    if random.random() < 0.4:
        return mutate(vector(name), random)
    holder = document = json.loads(vector(name))
    while True:
        key = random.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        if not (holder[key] and isinstance(holder[key], dict | list) and random.random() < 0.85):
            holder[key] = random.choice(
                [None, True, 0, -1, 2.5, 10**30, "", "7", [], {}, [0], [1, None], {"g": 0}]
            )
            return json.dumps(document).encode()
        holder = holder[key]


def tar_with_sound_checksums(random):
    plain = tarred(FILES | {"😀" * 30: b"x"}, random.choice((tarfile.GNU_FORMAT, tarfile.PAX_FORMAT)))
    data = bytearray(mutate(plain.rstrip(b"\0"), random) + bytes(1536))
    for at in range(0, len(data) - 511, 512):
        if data[at + 257 : at + 262] == b"ustar":
            data[at + 148 : at + 156] = b" " * 8
            data[at + 148 : at + 156] = b"%06o\0 " % sum(data[at : at + 512])
    return gzip.compress(data)


def streamed_zip64():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(zipfile, "ZIP64_LIMIT", 10)
        with zipfile.ZipFile(out := Unseekable(), "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in FILES.items():
                archive.writestr(zipfile.ZipInfo(name), content)
    return out.getvalue()


METADATA, LEVELS = ("every-form.g1", "born-g3.g3", "nulls.g1"), ("small.g1", "scaffold.g0")
ZIPS = zipped(FILES), streamed_zip64()
READERS = {
    "a/metadata.blob": lambda random: rehashed(f"metadata/{random.choice(METADATA)}.blob", random),
    "a/level.blob": lambda random: rehashed(f"level/{random.choice(LEVELS)}.blob", random),
    "a/metadata.json": lambda random: json_with_another_value(
        f"metadata/{random.choice(METADATA)}.json", random
    ),
    "a/level.json": lambda random: json_with_another_value(f"level/{random.choice(LEVELS)}.json", random),
    "a.zip": lambda random: mutate(random.choice(ZIPS), random),
    "a.tgz": tar_with_sound_checksums,
    "a.tar.gz": lambda random: mutate(packed(".tar.gz", FILES), random),
    "a.tar.zst": lambda random: mutate(packed(".tar.zst", FILES), random),
}


def examine(job, name):
    """Everything that an upgrade does with a package, up to its verified temporary files."""
    found = Candidate(name, FileType.FOLDER if name == "a" else FileType.FILE)
    package = preflight(job, discover(job, found).package)
    if not package.must_open:
        return package.result
    with closing(migrate(job, package)) as plan, closing(Staging()) as staging:
        for swap, _ in stage_beside(staging, job.root, plan) if isinstance(plan, Rewrite) else ():
            os.remove(f"{swap.folder_path(job.root)}/{swap.temporary}")
    return plan.result


@pytest.mark.parametrize("file", READERS)
def test_any_input_ends_in_an_outcome(real, generation4, file):
    name, outcomes = file.partition("/")[0], set()
    jobs = [RunSetup(root=str(real.root), to=to, migrations=generation4, deep=True) for to in (3, 4)]
    if name == "a":
        real.add("a", {n: d for n, d in FILES.items() if n.split(".")[0] not in file})
    for number in range(ROUNDS):
        real.add(file, READERS[file](Random(f"{SEED}/{number}")))
        if number % 8 == 0:  # tracing is slow
            tracemalloc.start()
        try:
            result, peak = examine(jobs[number % 2], name), tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        assert result.reason not in OUR_FAULT, f"seed {SEED}, round {number}: {result.message}"
        assert peak < 100 << 20
        outcomes.add(result.outcome)
    assert {"pending", "damaged"} <= outcomes or (outcomes == {"damaged"} and ".tar." in file)


def test_a_mutated_journal_yields_only_entries_that_were_written(catalogue, monkeypatch):
    monkeypatch.setattr("levelshift.run.queues._BATCHES_PER_WORKER", 1)
    for name in ("a", "b.zip", "c"):
        catalogue.add(name, scaffold_files())
    catalogue.upgrade()
    (segment,) = catalogue.root.glob(".levelshift/runs/*/*.journal")
    whole, path = segment.read_bytes(), str(segment)

    def read():
        items = list(journal.read_segment(path, len(whole)))
        frames = [item for item in items if isinstance(item, journal.Frame)]
        return [(frame.entry, journal.read_originals(frame.position)) for frame in frames], items != frames

    written, _ = read()
    assert len(written) == 3
    for number in range(ROUNDS):
        segment.write_bytes(mutate(whole, Random(f"{SEED}/{number}")))
        found, is_damaged = read()
        assert all(entry in written for entry in found)
        assert is_damaged or all(entry in found for entry in written), f"seed {SEED}, round {number}"
