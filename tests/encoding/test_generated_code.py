"""The functions that read and write blobs can be read, in a traceback and by `inspect`."""

import inspect
import linecache
import re
import traceback

import pytest

from levelshift.encoding import BLOB
from levelshift.encoding.source import FunctionSource
from levelshift.versions import v1
from levelshift.versions.authoring import I32, Snapshot, Span
from tests.engine.engine import decoded, level, target


def test_a_traceback_names_the_model_and_shows_the_member():
    with pytest.raises(AttributeError) as raised:
        BLOB.encode(v1.GameEvents(markers=(v1.Marker(desc=5),)))
    linecache.checkcache()
    frames = {frame.name: frame.line for frame in traceback.extract_tb(raised.value.__traceback__)}
    assert frames["write_Marker"] == "_write_text(value.desc, out)"


def test_two_functions_of_one_name_each_have_their_own_text():
    functions = []
    for number in (1, 2):
        source = FunctionSource("read_Twice", ())
        source.add(f"return {source.constant(number, 'number')} + {number}")
        functions.append(source.compile())
    assert [function() for function in functions] == [2, 4]
    assert [inspect.getsource(function) for function in functions] == [
        "def read_Twice():\n    return number + 1\n",
        "def read_Twice():\n    return number + 2\n",
    ]


def test_generated_code_has_short_lines_and_names_that_say_something():
    for seed in range(5):
        decoded(BLOB.encode(level(seed)), BLOB, "Level", target(3))
    files = [name for name in linecache.cache if name.startswith("<generated ")]
    lines = [line for name in files for line in linecache.getlines(name)]
    assert "def read_list_of_PosKey(data, at, count):\n" in lines
    assert [line for line in lines if len(line) > 120 or re.search(r"\b[cv]\d+\b", line)] == []


def test_a_member_can_have_a_name_that_generated_code_uses():
    class Awkward(Snapshot, generation=1):
        sp_length: I32 = 0
        sp: Span = Span()
        data: str | None = ""
        at: I32 = 0
        len: tuple[I32, ...] = ()
        place: str | None = ""
        Awkward: I32 = 0

    value = Awkward(sp_length=1, sp=Span(2, 3), data="d", at=4, len=(5,), place="p", Awkward=6)
    assert BLOB.decode(BLOB.open(BLOB.encode(value), "Awkward"), Awkward) == value
