"""The last guards before new bytes are handed out."""

import pytest

from levelshift.encoding import BLOB, JSON
from levelshift.encoding.json import writer as json_writer
from levelshift.encoding.json.text import MAX_DEPTH
from levelshift.encoding.records import NewEnvelope
from levelshift.engine.read_back import read_back_document
from levelshift.problems import FailedError, PackageError
from levelshift.versions import v1, v3
from tests.engine.engine import future, migrate, target


@pytest.mark.parametrize("codec", [JSON, BLOB], ids=["json", "blob"])
def test_an_envelope_below_its_ceiling_is_never_written(codec):
    audio = codec.open(codec.encode(v1.AudioLevel()), "AudioLevel")
    level = NewEnvelope(v1.Level(settings=None, game=None, audio=audio, resources=None, hints=None))
    assert read_back_document(level, codec, target(3).ceilings)
    with pytest.raises(FailedError, match="AudioLevel reads back at generation 1"):
        read_back_document(level, codec, target(4).ceilings)


def test_a_wrong_value_deep_in_a_list_is_never_written(monkeypatch):
    meta = NewEnvelope(v3.LevelMeta(authors=(v1.Author(name=v1.StringValue(v="Ada")),)))
    assert read_back_document(meta, JSON, target(3).ceilings)
    monkeypatch.setitem(json_writer._SPELLINGS, str, lambda text: b'"%s"' % text.lower().encode())
    with pytest.raises(FailedError, match=r"StringValue\.v reads back as another value"):
        read_back_document(meta, JSON, target(3).ceilings)


def test_a_migration_never_nests_deeper_than_the_game_reads(tmp_path):
    # A tag puts every marker, with its undeclared keys, into one more array.
    to = future(tmp_path, "DOMAINS = ['GameEvents']\nclass Marker(v1.Marker, tag=0): pass")

    def events(depth):
        return b'{"g":1,"v":{"markers":[{"x":%s}]}}' % (b"[" * (depth - 4) + b"]" * (depth - 4))

    assert migrate(events(MAX_DEPTH - 1), JSON, "GameEvents", to).data
    assert migrate(events(MAX_DEPTH), JSON, "GameEvents", target(3), deep=True).data is None
    with pytest.raises(PackageError, match=str(MAX_DEPTH)):
        migrate(events(MAX_DEPTH), JSON, "GameEvents", to)
