"""Running the generated functions on the usual value: one spelt as the game spells it, that loses nothing.

A shortcut gives what the walk would give, or gives up. The walk then takes the same value, and if anything
is wrong with it, says what and where.
"""

import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import msgspec
from msgspec import Raw, Struct

from levelshift.encoding.json.reader import NULL
from levelshift.encoding.json.text import LONGEST_TRIED_WHOLE, SYNTAX_ERRORS, split_array
from levelshift.encoding.records import Record
from levelshift.encoding.source import LazyFunctions
from levelshift.encoding.wire import ListOf, Wire
from levelshift.engine.changes import GenerationChanges
from levelshift.engine.compiled.compiler import Compiler, JsonCompiler, UnusualValueError, give_up
from levelshift.engine.compiled.runs import guessed_runs
from levelshift.engine.walk import ListPart, Shortcuts
from levelshift.problems import DamagedError

_UNUSUAL = (UnusualValueError, *SYNTAX_ERRORS, UnicodeEncodeError, MemoryError)
"""What a document or a generation's function can cause. Any other exception is a bug in a shortcut."""

# The hook is asked about a value that JSON cannot hold, which only a computation can have given.
_encode = msgspec.json.Encoder(enc_hook=give_up).encode


@cache
def shortcuts_for(changes: GenerationChanges, *, binary: bool) -> Shortcuts:
    """One generation's shortcuts, for blobs or for JSON. Nothing is compiled before a value needs it."""
    return _BlobShortcuts(changes) if binary else _JsonShortcuts(changes)


class _BlobShortcuts(Shortcuts):
    """Migrates records. They are written and read back later, with their envelope."""

    def __init__(self, changes: GenerationChanges) -> None:
        self._changes = changes
        self._functions = Compiler(changes).by_class

    def record(self, value: Record) -> Any:
        try:
            return self._functions[type(value)](value)
        except Exception as error:
            _warn_of_a_bug(error)
            return None

    def for_json(self) -> Shortcuts:
        return shortcuts_for(self._changes, binary=False)


class _Migrated(Struct, frozen=True, gc=False):
    """A new value, and its JSON, which reads back as that value."""

    value: Any
    text: bytes


class _JsonShortcuts(Shortcuts):
    """Migrates text: it is decoded, migrated, encoded and read back in one go."""

    def __init__(self, changes: GenerationChanges) -> None:
        self._changes = changes
        self._compiler = JsonCompiler(changes)
        self._transcoders: LazyFunctions[Wire] = LazyFunctions(self._transcoder)

    def text(self, wire: Wire, raw: Raw) -> Raw | None:
        migrated = self._transcoders[wire](raw)
        return migrated and Raw(migrated.text)

    def items(self, wire: ListOf, raw: Raw) -> list[ListPart] | None:
        transcode = self._transcoders[wire]
        parts: list[ListPart] = []
        count = 0
        for run in guessed_runs(wire, raw):
            if migrated := transcode(run):
                _append(parts, memoryview(migrated.text)[1:-1])
                count += len(migrated.value)
            else:
                try:
                    items = split_array(run, wire.limit)
                except (*SYNTAX_ERRORS, DamagedError):  # the guess was wrong, or the list is damaged
                    return None
                if wire.key and NULL in items:
                    return None
                parts += enumerate(items, count)
                count += len(items)
            if count > wire.limit:
                return None
        return parts or None

    def _transcoder(self, wire: Wire) -> Callable[[Raw | bytes], _Migrated | None]:
        types = self._compiler.types
        decode = msgspec.json.Decoder(types.of_value(wire)).decode
        read_back = msgspec.json.Decoder(types.of_value(self._changes.wire_after(wire))).decode
        migrate = self._compiler.value_function(wire)
        is_list = isinstance(wire, ListOf)

        def transcode(raw: Raw | bytes) -> _Migrated | None:
            if is_list and len(raw) > LONGEST_TRIED_WHOLE:
                return None
            try:
                old = decode(raw)
                if old is None:  # whether a null is written or left out is for its holder to say
                    return None
                # The decoder drops a repeated key in silence. If the lengths agree, it dropped nothing.
                if len(_encode(old)) != len(raw):
                    return None
                new = migrate(old)
                text = _encode(new)
                return _Migrated(new, text) if read_back(text) == new else None
            except Exception as error:
                _warn_of_a_bug(error)
                return None

        return transcode


def _append(parts: list[ListPart], text: memoryview) -> None:
    """Add migrated items. Kept apart, thousands of small texts would leave their memory in pieces."""
    if parts and isinstance(last := parts[-1], bytearray):
        last += b","
        last += text
    else:
        parts.append(bytearray(text))


def _warn_of_a_bug(error: Exception) -> None:
    """Warn, unless the value was to blame. The walk still gives the right result, but the tests fail."""
    if not isinstance(error, _UNUSUAL):
        message = f"a shortcut has a bug, so this run is slower than it should be: {error!r}"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
