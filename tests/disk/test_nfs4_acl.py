"""NFSv4's ACLs, as a Linux server makes them of a mode or of a POSIX ACL."""

import struct

import pytest

from levelshift.disk import nfs4_acl
from levelshift.disk.access import Access
from levelshift.disk.operations import own_attributes

ALLOW, DENY = 0, 1
READ, ATTRIBUTES = 0x120081, 0x120080


def acl(*entries):
    packed = (
        struct.pack(">4I", kind, 0, mask, len(who)) + who + bytes(-len(who) % 4)
        for kind, who, mask in entries
    )
    return struct.pack(">I", len(entries)) + b"".join(packed)


OF_644 = acl((ALLOW, b"OWNER@", 0x160187), (ALLOW, b"GROUP@", READ), (ALLOW, b"EVERYONE@", READ))
# Its mode is 640, since the group's bits show the mask.
ONE_READER = acl(
    (ALLOW, b"OWNER@", 0x160187),
    (ALLOW, b"33", READ),
    (ALLOW, b"GROUP@", ATTRIBUTES),
    (ALLOW, b"EVERYONE@", ATTRIBUTES),
)
ALL_BUT_ONE = acl((ALLOW, b"OWNER@", 0x160187), (DENY, b"33", 0x1), (ALLOW, b"EVERYONE@", READ))


def test_the_acl_that_only_repeats_the_mode_is_the_file_systems_own():
    assert own_attributes({nfs4_acl.NAME: OF_644}, 0o644) == {}
    assert own_attributes({nfs4_acl.NAME: ONE_READER}, 0o640) == {nfs4_acl.NAME: ONE_READER}


@pytest.mark.parametrize(("value", "mode"), [(ONE_READER, 0o100640), (ALL_BUT_ONE, 0o100644)])
def test_a_copy_that_cannot_hold_the_acl_does_not_get_the_mode_either(value, mode):
    original = Access(0, 0, mode, {nfs4_acl.NAME: value})
    assert Access(0, 0, mode, {}).is_wider_than(original)
    *_, plain = original.for_a_copy(original)
    assert (plain.st_mode, plain.extended, plain.is_wider_than(original)) == (0o100600, {}, False)


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o604, 0o755, 0o705, 0o750])
def test_an_acl_that_is_made_of_a_mode_has_its_readers(mode):
    assert nfs4_acl.is_only_mode(nfs4_acl.of_mode(mode), mode)
    assert not nfs4_acl.is_only_mode(nfs4_acl.of_mode(mode), mode ^ 0o4)
