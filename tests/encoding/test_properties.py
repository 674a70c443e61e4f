import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from levelshift.encoding import BLOB, JSON
from levelshift.encoding.json import writer as json_writer
from levelshift.encoding.json.repair import strict_text
from levelshift.encoding.json.text import check_depth
from levelshift.encoding.records import Snapshot, children_of, models_in
from levelshift.problems import DamagedError
from levelshift.versions.authoring import Many
from tests.engine.engine import Values, decoded, target

WHOLE = [
    snapshot
    for chain in target(3).registry.snapshots.values()
    for snapshot in chain.values()
    if not snapshot.__declaration__.partial
]
MODELS = {
    model for snapshot in WHOLE for model in models_in(snapshot).values() if not issubclass(model, Snapshot)
}


def test_every_model_round_trips_in_both_codecs():
    assert len(MODELS) > 130
    for model in sorted(MODELS, key=repr):

        class Holder(Snapshot, generation=1):
            values: Many[model] = ()

        random = Values(model.__name__)
        holder = Holder(values=tuple(random.record(model) for _ in range(8)))
        for codec in (JSON, BLOB):
            assert codec.decode(codec.open(codec.encode(holder), "Holder"), Holder) == holder, model


@pytest.mark.parametrize("snapshot", WHOLE, ids=lambda shape: f"{shape.__name__}{shape.__generation__}")
def test_every_domain_round_trips_in_both_codecs(snapshot):
    for seed in range(3 if children_of(snapshot) else 10):
        value = Values(seed).record(snapshot)
        for codec in (JSON, BLOB):
            assert decoded(codec.encode(value), codec, snapshot.__name__, target(3)) == value


@given(st.integers(55, 75), st.text('[]{}"\\', max_size=150))
def test_depth_is_counted_outside_strings_only(depth, text):
    string = '"' + re.sub(r'(["\\])', r"\\\1", text) + '"'
    data = ((f"[{string}," * depth) + string + "]" * depth).encode()
    try:
        check_depth(data)
    except DamagedError:
        assert depth > 64
    else:
        assert depth <= 64


@given(st.text(',]} "\\', max_size=12))
def test_trailing_commas_are_removed_outside_strings_only(text):
    string = json_writer.encode(text)
    assert strict_text(b"[%s,{%s:[1,],},]" % (string, string)) == b"[%s,{%s:[1]}]" % (string, string)


@pytest.mark.parametrize("text", [b"[,]", b"[1,,]", b"{,}", b'{"a":,}', b"[[1,],,]", b'[[1,],"\\"\\"\\"'])
def test_other_stray_commas_are_damage(text):
    with pytest.raises(DamagedError, match="not valid JSON"):
        strict_text(text)
