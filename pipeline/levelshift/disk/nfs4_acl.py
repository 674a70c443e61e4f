"""The ACL that an NFSv4 client shows for every file, as RFC 7530 describes it in section 6.2.1.

Where it names a user or a group, the file's mode no longer says who may read. Rights are given here as
the three bits of a mode.
"""

import struct
from collections.abc import Iterator
from contextlib import suppress

from msgspec import Struct

NAME = "system.nfs4_acl"

_OWNER = b"OWNER@"
_GROUP = b"GROUP@"
_EVERYONE = b"EVERYONE@"
_ALLOW = 0
_DENY = 1
_INHERIT_ONLY = 0x8
_READING = 0o5
# Each bit of a mode, and the rights that stand for it: to read, to write, append and delete, and to search.
_MASKS = {0o4: 0x1, 0o2: 0x46, 0o1: 0x20}
_READ_ATTRIBUTES = 0x120080
_WRITE_ATTRIBUTES = 0x40100

_COUNT = struct.Struct(">I")
_ENTRY = struct.Struct(">4I")
"""An entry's type, flags and mask, and the length of the name that follows, padded to four bytes."""


class Nfs4Entry(Struct, frozen=True):
    """An entry that allows or denies something on the file itself."""

    allows: bool
    rights: int
    who: bytes


def names_anyone(acl: bytes) -> bool:
    """Whether it has an entry for a particular user or group."""
    return any(entry.who not in (_OWNER, _GROUP, _EVERYONE) for entry in _entries(acl))


def is_only_mode(acl: bytes, mode: int) -> bool:
    """Whether it has the readers that the mode alone would give."""
    rights = _rights_of(acl, _GROUP) << 3 | _rights_of(acl, _EVERYONE)
    return not names_anyone(acl) and not (rights ^ mode) & _READING * 0o11


def rights_of_all(acl: bytes) -> int:
    """The rights that everyone but the owner has, whoever they are."""
    rights = _rights_of(acl, _EVERYONE)
    for entry in _entries(acl):
        if entry.who != _OWNER:
            rights &= _rights_of(acl, entry.who)
    return rights


def rights_of_any(acl: bytes) -> int:
    """The rights that someone other than the owner may have."""
    rights = 0
    for entry in _entries(acl):
        if entry.allows and entry.who != _OWNER:
            rights |= entry.rights
    return rights


def of_mode(mode: int) -> bytes:
    """An ACL that gives no more than this mode."""
    owner, group, others = mode >> 6 & 0o7, mode >> 3 & 0o7, mode & 0o7
    entries = [
        (_ALLOW, _mask(owner) | _READ_ATTRIBUTES | _WRITE_ATTRIBUTES, _OWNER),
        (_DENY, _mask(others & ~group), _GROUP),
        (_ALLOW, _mask(group) | _READ_ATTRIBUTES, _GROUP),
        (_ALLOW, _mask(others) | _READ_ATTRIBUTES, _EVERYONE),
    ]
    packed = [
        _ENTRY.pack(kind, 0, mask, len(who)) + who.ljust(_padded(len(who)), b"\0")
        for kind, mask, who in entries
        if mask
    ]
    return _COUNT.pack(len(packed)) + b"".join(packed)


def _rights_of(acl: bytes, who: bytes) -> int:
    """For each right, the first entry that is about it decides."""
    allowed = 0
    denied = 0
    for entry in _entries(acl):
        if entry.who in (who, _EVERYONE):
            if entry.allows:
                allowed |= entry.rights & ~denied
            else:
                denied |= entry.rights
    return allowed


def _entries(acl: bytes) -> Iterator[Nfs4Entry]:
    at = _COUNT.size
    with suppress(struct.error):  # at the end
        while True:
            kind, flags, mask, length = _ENTRY.unpack_from(acl, at)
            at += _ENTRY.size
            if kind in (_ALLOW, _DENY) and not flags & _INHERIT_ONLY:
                rights = sum(bit for bit, bits in _MASKS.items() if mask & bits)
                yield Nfs4Entry(kind == _ALLOW, rights, acl[at : at + length])
            at += _padded(length)


def _mask(rights: int) -> int:
    return sum(bits for bit, bits in _MASKS.items() if rights & bit)


def _padded(length: int) -> int:
    return length + -length % 4
