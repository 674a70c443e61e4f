"""The depth of JSON is measured exactly, whatever its strings hold."""

import json
from random import Random

import pytest

from levelshift.encoding.json.text import MAX_DEPTH, check_depth
from levelshift.problems import DamagedError


def nested(depth, strings, random):
    """A value of exactly this depth, with shallow ones before and after it at some levels."""
    value = random.choice(strings)
    for level in range(depth):
        others = [[], {}, *strings] if level else strings
        items = [*random.choices(others, k=random.randrange(4)), value]
        random.shuffle(items)
        value = items if random.random() < 0.5 else dict(enumerate(items))
    return value


@pytest.mark.parametrize(
    "strings", [["", "a"], ["]]", "[{", "", '"', "\\", '\\"]']], ids=["plain", "brackets"]
)
def test_the_limit_is_exact(strings):
    for seed in range(50):
        check_depth(json.dumps(nested(MAX_DEPTH, strings, Random(seed))).encode())
        with pytest.raises(DamagedError, match=str(MAX_DEPTH)):
            check_depth(json.dumps(nested(MAX_DEPTH + 1, strings, Random(seed))).encode())
