"""Running the generated functions on the usual value: one spelt as the game spells it, that loses nothing.

A shortcut gives what the walk would give, or gives up. The walk then takes the same value, and if anything
is wrong with it, says what and where.
"""

import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any

import msgspec
from msgspec import Raw

from levelshift.encoding.json.text import LONGEST_TRIED_WHOLE, SYNTAX_ERRORS
from levelshift.encoding.records import Record
from levelshift.encoding.source import LazyFunctions
from levelshift.encoding.wire import ListOf, Wire
from levelshift.engine.changes import GenerationChanges
from levelshift.engine.compiled.compiler import Compiler, JsonCompiler, UnusualValueError, give_up
from levelshift.engine.walk import Shortcuts

_UNUSUAL = (UnusualValueError, *SYNTAX_ERRORS, UnicodeEncodeError, MemoryError)
"""What a document or a generation's function can cause. Any other exception is a bug in a shortcut."""

# The hook is asked about a value that JSON cannot hold, which only a computation can have given.
_encode = msgspec.json.Encoder(enc_hook=give_up).encode


@cache
def shortcuts_for(changes: GenerationChanges, *, binary: bool, bare_roots: bool = False) -> Shortcuts:
    """One generation's shortcuts, for blobs or for JSON. Nothing is compiled before a value needs it.

    `bare_roots` is as `DocumentOverrides.has_bare_roots` says of the document.
    """
    return _BlobShortcuts(changes, bare_roots) if binary else _JsonShortcuts(changes, bare_roots)


class _BlobShortcuts(Shortcuts):
    """Migrates records. They are written and read back later, with their envelope."""

    def __init__(self, changes: GenerationChanges, bare_roots: bool) -> None:
        self._changes = changes
        self._bare_roots = bare_roots
        self._functions = Compiler(changes, bare_roots).by_class

    def record(self, value: Record) -> Any:
        try:
            return self._functions[type(value)](value)
        except Exception as error:
            _warn_of_a_bug(error)
            return None

    def for_json(self) -> Shortcuts:
        return shortcuts_for(self._changes, binary=False, bare_roots=self._bare_roots)


class _JsonShortcuts(Shortcuts):
    """Migrates text: it is decoded, migrated, encoded and read back in one go."""

    def __init__(self, changes: GenerationChanges, bare_roots: bool) -> None:
        self._changes = changes
        self._compiler = JsonCompiler(changes, bare_roots)
        self._transcoders: LazyFunctions[Wire] = LazyFunctions(self._transcoder)

    def text(self, wire: Wire, raw: Raw) -> Raw | None:
        if len(raw) > LONGEST_TRIED_WHOLE and isinstance(wire, ListOf):
            return None
        return self._transcoders[wire](raw)  # type: ignore[no-any-return]

    def items(self, wire: Wire, raws: Sequence[Raw]) -> Iterable[Raw | None]:
        return map(self._transcoders[wire], raws)

    def _transcoder(self, wire: Wire) -> Callable[[Raw], Raw | None]:
        types = self._compiler.types
        decode = msgspec.json.Decoder(types.of_value(wire)).decode
        read_back = msgspec.json.Decoder(types.of_value(self._changes.wire_after(wire))).decode
        migrate = self._compiler.value_function(wire)

        def transcode(raw: Raw) -> Raw | None:
            try:
                old = decode(raw)
                if old is None:  # whether a null is written or left out is for its holder to say
                    return None
                # The decoder drops a repeated key in silence. If the lengths agree, it dropped nothing.
                if len(_encode(old)) != len(raw):
                    return None
                new = migrate(old)
                text = _encode(new)
                return Raw(text) if read_back(text) == new else None
            except Exception as error:
                _warn_of_a_bug(error)
                return None

        return transcode


def _warn_of_a_bug(error: Exception) -> None:
    """Warn, unless the value was to blame. The walk still gives the right result, but the tests fail."""
    if not isinstance(error, _UNUSUAL):
        message = f"a shortcut has a bug, so this run is slower than it should be: {error!r}"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
