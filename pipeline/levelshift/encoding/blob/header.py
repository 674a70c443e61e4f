"""The 24 bytes before a blob's payload."""

import struct

from xxhash import xxh64_intdigest

from levelshift.problems import DamagedError, Reason, RefusedError

_HEADER = struct.Struct("<4sHHqQ")
_MAGIC = b"BHBO"
_CODEC = 1
_HASHED = 1


def wrap(payload: bytes | bytearray) -> bytes:
    """A whole document, from its payload."""
    return _HEADER.pack(_MAGIC, _CODEC, _HASHED, len(payload), xxh64_intdigest(payload, _CODEC)) + payload


def unwrap(data: bytes) -> memoryview:
    """The payload, after the game's checks in the game's order."""
    if len(data) < _HEADER.size:
        raise bad_blob(f"{len(data)} bytes are too few for a header" if data else "the file is empty")
    magic, codec, flags, length, digest = _HEADER.unpack_from(data)
    if magic != _MAGIC:
        raise bad_blob("it does not start with BHBO")
    if codec > _CODEC:
        raise _newer(f"its codec generation is {codec}, newer than this build's {_CODEC}")
    if codec < _CODEC:
        raise bad_blob(f"its codec generation is {codec}")
    if flags & ~_HASHED:
        raise _newer(f"its header has flags 0x{flags:04X}, and this build knows only 0x0001")
    payload = memoryview(data)[_HEADER.size :]
    if length != len(payload):
        raise bad_blob(f"the header declares a length of {length} bytes, but {len(payload)} follow")
    if flags and digest != xxh64_intdigest(payload, _CODEC):
        raise bad_blob("the content does not match the hash in its header")
    return payload


def bad_blob(cause: str) -> DamagedError:
    """The problem of bytes that the game would refuse or misread."""
    return DamagedError(Reason.BAD_BLOB, f"not a valid blob: {cause}")


def _newer(cause: str) -> RefusedError:
    return RefusedError(Reason.NEWER_CODEC, f"a blob from a newer codec: {cause}")
