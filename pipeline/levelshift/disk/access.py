"""Who may read a file, and giving a copy the same readers as its original, and never more."""

import errno
import os
import pwd
import stat
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import IntEnum
from functools import lru_cache, reduce
from operator import and_
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from levelshift.disk import nfs4_acl, operations
from levelshift.problems import FailedError, Reason

NOT_PERMITTED = (errno.EPERM, errno.EACCES, errno.EOPNOTSUPP, errno.ENOSYS, errno.EINVAL, errno.E2BIG)
ACCESS_ACL = "system.posix_acl_access"
DEFAULT_ACL = "system.posix_acl_default"
_ACLS = (ACCESS_ACL, nfs4_acl.NAME)
"""Those that say who may read the file itself."""
READ = 0o4
WRITE = 0o2
SEARCH = 0o1
# Multiplying rights by 0o11 gives them to both the group and the others.

# A POSIX ACL is a version number, then a tag, rights and an id for each of its entries.
_ACL_HEADER = struct.pack("<I", 2)
_ACL_ENTRY = struct.Struct("<HHI")


class AclTag(IntEnum):
    """Whom an entry of an ACL is about."""

    OWNER = 0x01
    NAMED_USER = 0x02
    GROUP = 0x04
    NAMED_GROUP = 0x08
    MASK = 0x10
    OTHERS = 0x20


class AclEntry(Struct, frozen=True):
    """One entry of an ACL. `who` is the id of a named user or group."""

    tag: int
    rights: int
    who: int


def effective_entries(acl: bytes) -> list[AclEntry]:
    """The entries of an ACL, each with the rights that the mask leaves it."""
    entries = [AclEntry(*entry) for entry in _ACL_ENTRY.iter_unpack(acl[len(_ACL_HEADER) :])]
    mask = next((entry.rights for entry in entries if entry.tag == AclTag.MASK), 0o7)
    return [
        entry if entry.tag in (AclTag.OWNER, AclTag.OTHERS) else replace(entry, rights=entry.rights & mask)
        for entry in entries
    ]


def packed_acl(entries: Iterable[AclEntry]) -> bytes:
    """An ACL as its extended attribute holds it."""
    return _ACL_HEADER + b"".join(_ACL_ENTRY.pack(entry.tag, entry.rights, entry.who) for entry in entries)


class Access(Struct, frozen=True):
    """A file's owner, group and mode, with its ACLs and the other attributes that are its own."""

    st_uid: int
    st_gid: int
    st_mode: int
    extended: dict[str, bytes]

    @classmethod
    def of(cls, file: int | str, status: os.stat_result) -> Self:
        """Read the access of the file with this status."""
        try:
            extended = operations.extended_attributes(file)
        except PermissionError:  # a file that is closed to us shows only its ACL
            extended = {name: os.getxattr(file, name) for name in os.listxattr(file) if name in _ACLS}
        own = operations.own_attributes(extended, status.st_mode) if extended else extended
        return cls(status.st_uid, status.st_gid, status.st_mode, own)

    def is_wider_than(self, other: "Access") -> bool:
        """Whether someone might read this who may not read the other. In doubt, yes."""
        if self == other:
            return False
        reading = READ | SEARCH if stat.S_ISDIR(self.st_mode) else READ
        # Root reads everything, and what the job's user has copied, it has read.
        is_copier = self.st_uid == os.geteuid() and self.st_uid != other.st_uid
        if self.st_uid and not is_copier and self.st_mode >> 6 & reading & ~other._rights_of(self.st_uid):
            return True
        allowed = other._under(self.st_uid, self.st_gid)
        if all(allowed.extended.get(name) == self.extended.get(name) for name in _ACLS):
            return bool(self.st_mode & ~allowed.st_mode & reading * 0o11)
        return bool(self._rights_of_any() & reading & ~other._rights_of_all())

    def for_a_copy(self, copy: operations.Ownership) -> Iterator["Access"]:
        """What a copy could be given, from the most faithful to what any file system can hold."""
        is_root = os.geteuid() == 0
        owners = [(self.st_uid, self.st_gid)] if is_root else []
        if is_root or self.st_gid in (os.getegid(), *os.getgroups()):
            owners.append((copy.st_uid, self.st_gid))
        for uid, gid in dict.fromkeys([*owners, (copy.st_uid, copy.st_gid)]):
            access = self._under(uid, gid)
            yield access
            acls = {name: value for name, value in access.extended.items() if not name.startswith("user.")}
            if acls != access.extended:
                yield replace(access, extended=acls)
            if acls.keys() & _ACLS:
                mode = access.st_mode & ~0o77 | self._rights_of_all() * 0o11
                yield replace(access, st_mode=mode, extended={})
            elif acls:  # one that only new files would inherit
                yield replace(access, extended={})

    def _under(self, uid: int, gid: int) -> "Access":
        """This access under another owner or group, with no more rights for anyone else."""
        mode = self.st_mode
        extended = self.extended
        if uid != self.st_uid:
            mode &= ~stat.S_ISUID
        if uid != self.st_uid or os.geteuid() != 0:
            # Only root can fill and empty a folder, and compare a file, without these rights.
            mode |= stat.S_IRWXU if stat.S_ISDIR(mode) else stat.S_IRUSR
        if gid != self.st_gid:
            # Anyone may now be in the group, or outside it.
            common = self._rights_of_all()
            mode = mode & ~stat.S_ISGID & ~0o7 | common
            if ACCESS_ACL not in extended:
                mode = mode & ~0o70 | common << 3
                extended = {name: value for name, value in extended.items() if name != nfs4_acl.NAME}
        if ACCESS_ACL in extended and (mode, gid) != (self.st_mode, self.st_gid):
            rights = {AclTag.OWNER: mode >> 6 & 0o7, AclTag.OTHERS: mode & 0o7}
            if gid != self.st_gid:
                rights[AclTag.GROUP] = mode & 0o7
            entries = effective_entries(extended[ACCESS_ACL])
            acl = packed_acl(
                replace(entry, rights=rights.get(AclTag(entry.tag), entry.rights)) for entry in entries
            )
            extended = extended | {ACCESS_ACL: acl}
        return Access(uid, gid, mode, extended)

    def _rights_of(self, uid: int) -> int:
        """The rights that this user has for certain."""
        if uid == self.st_uid:
            return self.st_mode >> 6 & 0o7
        if self.st_gid in _groups_of(uid) and not self.extended.keys() & _ACLS:
            return self.st_mode >> 3 & 0o7
        return self._rights_of_all()

    def _rights_of_all(self) -> int:
        """The rights that everyone but the owner has, whoever they are."""
        if acl := self.extended.get(nfs4_acl.NAME):
            return nfs4_acl.rights_of_all(acl)
        entries = effective_entries(self.extended.get(ACCESS_ACL, b""))
        rights = (entry.rights for entry in entries if entry.tag != AclTag.OWNER)
        return reduce(and_, rights, self.st_mode >> 3 & self.st_mode & 0o7)

    def _rights_of_any(self) -> int:
        """The rights that someone other than the owner may have."""
        if acl := self.extended.get(nfs4_acl.NAME):
            return nfs4_acl.rights_of_any(acl)
        # The group's bits of a mode are the most that any entry of a POSIX ACL has.
        return (self.st_mode >> 3 | self.st_mode) & 0o7


def follows(copy: Access, original: Access) -> bool:
    """Whether a copy has just the readers of its original, and the rest of its access as far as it can."""
    if copy.is_wider_than(original) or original.is_wider_than(copy):
        return False
    return copy == next(original.for_a_copy(copy))


def give_access(fd: int, original: Access, name: str) -> tuple[os.stat_result, Access]:
    """Give a copy its original's access, as far as this user may. Returns its status and what it got.

    Raises if it would have more readers.
    """
    for access in original.for_a_copy(status := os.fstat(fd)):
        try:
            # Meanwhile its new group must not have the rights of the old, and we must be able to write.
            meanwhile = status.st_mode & (access.st_mode | stat.S_IRWXU) | stat.S_IWUSR
            if meanwhile != status.st_mode:
                with suppress(OSError):
                    os.fchmod(fd, stat.S_IMODE(meanwhile))
            status = operations.set_attributes(fd, access, access.extended)
            break
        except OSError as error:
            if error.errno not in NOT_PERMITTED:
                raise
    else:
        status = os.fstat(fd)
        access = Access.of(fd, status)
    if access.is_wider_than(original):
        raise FailedError(
            Reason.ATTRIBUTES_NOT_KEPT,
            f"{name}: user {os.geteuid()} cannot close its copy to those who may not read the original",
        )
    return status, access


@lru_cache(maxsize=256)
def _groups_of(uid: int) -> list[int]:
    try:
        user = pwd.getpwuid(uid)
    except KeyError:
        return []
    return os.getgrouplist(user.pw_name, user.pw_gid)
