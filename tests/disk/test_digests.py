import hashlib
from random import Random

import pytest

from levelshift.disk.reading import CHUNK, digest_of_bytes, digest_of_file, sha256_and_digest


@pytest.mark.parametrize("size", [0, 1, CHUNK - 1, CHUNK, CHUNK + 1, 3 * CHUNK])
@pytest.mark.parametrize("zeros", [0, 2 * CHUNK])
def test_every_way_of_hashing_a_file_agrees(tmp_path, size, zeros):
    content = bytes(zeros) + Random(size).randbytes(size)
    with open(tmp_path / "file", "w+b", buffering=0) as file:
        file.truncate(zeros)
        file.seek(zeros)
        file.write(content[zeros:])
        digest = digest_of_bytes(content)
        assert digest_of_file(file.fileno()) == digest
        assert sha256_and_digest(file.fileno()) == (hashlib.sha256(content).hexdigest(), digest)
