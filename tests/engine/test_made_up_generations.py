"""Whatever a generation does, JSON and blob, the shortcuts and the walk, and one hop and two all agree."""

import os
from collections import Counter
from random import Random

import pytest
from msgspec.structs import replace

from levelshift.encoding import BLOB, JSON
from levelshift.engine.target import Target
from tests.engine.engine import by_value, migrate, proven, rewritten
from tests.engine.made_up import CHANGES, generations, made_up_level
from tests.engine.prefabs import as_json

SEED = int(os.environ.get("SEED", "0"))
ROUNDS = int(os.environ.get("GENERATIONS", "12"))


def told(losses):
    """The losses, in any order, and whichever way their numbers are spelt."""
    return Counter(
        repr(replace(loss, old_value=by_value(loss.old_value), new_value=by_value(loss.new_value or "null")))
        for loss in losses
    )


def assert_all_ways_agree(to, level):
    results = []
    for codec in (JSON, BLOB):
        old = codec.encode(level)
        whole = migrate(old, codec, "Level", to)
        assert rewritten(old, codec, "Level", False, to) == (whole.data, whole.losses)
        first = migrate(old, codec, "Level", Target(to.registry, 4))
        second = migrate(first.data, codec, "Level", to)
        assert second.data == whole.data
        assert told(first.losses + second.losses) == told(whole.losses)
        assert migrate(whole.data, codec, "Level", to, deep=True).data is None
        results.append((as_json(whole.data, codec, to), told(whole.losses)))
    assert results[0][0] == results[1][0]
    assert results[0][1] == results[1][1]


@pytest.mark.parametrize("name", CHANGES)
def test_each_kind_of_change_alone(tmp_path, name):
    random = Random(name)
    assert_all_ways_agree(proven(tmp_path, *generations([name], random)), made_up_level(random.random()))


@pytest.mark.parametrize("seed", range(SEED, SEED + ROUNDS))
def test_many_kinds_of_change_together(tmp_path, seed):
    random = Random(seed)
    names = random.sample(list(CHANGES), random.randrange(4, len(CHANGES)))
    assert_all_ways_agree(proven(tmp_path, *generations(names, random)), made_up_level(seed))
