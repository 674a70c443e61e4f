"""Remembering which of a million paths were seen, however long they are."""

from collections import defaultdict
from collections.abc import Iterable
from typing import TypeAlias

from xxhash import xxh3_128_digest

Key: TypeAlias = str | tuple[str | None, ...]


class DigestSet:
    """A set that keeps eight bytes of each key. It takes an absent key for a member about once in 10^17."""

    def __init__(self) -> None:
        self._buckets: defaultdict[bytes, bytearray] = defaultdict(bytearray)

    def add(self, key: Key) -> None:
        """Remember the key."""
        digest = _digest(key)
        self._buckets[digest[:2]] += digest[8:]

    def update(self, keys: Iterable[Key]) -> None:
        for key in keys:
            self.add(key)

    def __bool__(self) -> bool:
        return bool(self._buckets)

    def __contains__(self, key: object) -> bool:
        digest = _digest(key)
        return digest[8:] in self._buckets.get(digest[:2], b"")


def _digest(key: object) -> bytes:
    if isinstance(key, tuple):
        key = "\0".join(map(str, key))  # no path holds a NUL
    return xxh3_128_digest(str(key).encode(errors="surrogatepass"))
