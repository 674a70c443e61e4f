"""A list or an object past its limit is refused before it is built."""

import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from levelshift.encoding import JSON
from levelshift.encoding.json import at_once
from levelshift.encoding.json import reader as json_reader
from levelshift.encoding.json import strict as json_strict
from levelshift.encoding.json import text as json_text
from levelshift.engine.documents import upgrade_document
from levelshift.problems import DamagedError
from tests.engine import engine

TEXT = st.text(',"\\[]{}:é\n', max_size=5)
VALUES = st.recursive(
    st.none() | st.integers() | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=6,
)
MEMBERS = st.dictionaries(TEXT, VALUES, min_size=2)
ITEMS = [st.lists(item, min_size=2) for item in (VALUES, MEMBERS, st.lists(VALUES, max_size=2))]
LIMIT = 100
MANY = 10_000


@pytest.fixture(scope="module", autouse=True)
def every_text_is_long():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_text, "LONGEST_UNCOUNTED", 0)
        patch.setattr(json_strict, "LONGEST_UNCOUNTED", 0)
        patch.setattr(json_strict, "_LONGEST_PAYLOAD", 0)
        patch.setattr(at_once, "LONGEST_AT_ONCE", 0)
        yield


@given(st.one_of(MEMBERS, *ITEMS), st.sampled_from([None, 1]))
def test_the_count_is_exact(value, indent):
    text = json.dumps(value, indent=indent).encode()
    json_text.check_count(text, len(value))
    with pytest.raises(DamagedError, match="items in one list or object"):
        json_text.check_count(text, len(value) - 1)


def test_an_item_that_is_too_deep_does_not_hide_the_rest():
    with pytest.raises(DamagedError, match="nested deeper"):
        json_text.check_count(b"[0,%s,0,0]" % (b"[" * 65 + b"]" * 65), 3)


def many(item):
    return b",".join([item] * MANY)


CROWDED = {
    "numbers": b'"objs":[%s]' % many(b"0"),
    "records": b'"objs":[%s]' % many(b"[]"),
    "a list in a member": b'"root":[0,{"pos":[%s]}]' % many(b"{}"),
    "a list in an item": b'"objs":[[0,{"pos":[%s]}]]' % many(b"{}"),
    "a span": b'"root":[0,{"sp":[%s]}]' % many(b"0"),
    "keys": b'"root":[0,{%s}]' % b",".join(b'"%x":0' % number for number in range(MANY)),
}


@pytest.mark.parametrize("case", CROWDED)
def test_too_many_items_are_not_built(monkeypatch, case):
    target = engine.target()
    data = b'{"g":1,"v":{%s}}' % CROWDED[case]
    upgrade_document(data, JSON, "Prefab", target, deep=True)  # makes the decoders
    monkeypatch.setattr("levelshift.encoding.wire.ListOf.limit", LIMIT)
    monkeypatch.setattr("levelshift.encoding.json.scalars.MAX_ITEMS", LIMIT)
    monkeypatch.setattr(json_reader, "MAX_ITEMS", LIMIT)
    json_text.check_count(b"[0]", LIMIT)  # compiles the pattern
    tracemalloc.start()
    problem = upgrade_document(data, JSON, "Prefab", target, deep=True).census.problem
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert f"more than {LIMIT} items" in str(problem)
    assert peak < 4 * len(data)
