"""Printing what the API returns, so that other people's text cannot drive a terminal."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from levelshift.cli.streams import print_message, print_result
from levelshift.errors import UsageError


def show(value: Any, lines: Callable[[Any], Iterable[str]], as_json: bool) -> None:
    """A result, as its lines or as one JSON object."""
    import msgspec
    import orjson

    from levelshift.results import printable

    if as_json:
        from levelshift.engine import with_controls_escaped

        print_result(with_controls_escaped(orjson.dumps(msgspec.to_builtins(value))))
    else:
        print_result("\n".join(printable(line).rstrip() for line in lines(value)))


def show_bytes(data: bytes) -> None:
    """Exactly these bytes. A terminal gets them only if they are plain text."""
    from levelshift.results import printable

    if sys.stdout and sys.stdout.isatty():
        text = data.replace(b"\r\n", b"\n").decode(errors="surrogateescape")
        characters = "".join(set(text) - {"\n", "\t"})  # each once, since there can be millions
        if printable(characters) != characters:
            raise UsageError("these bytes could drive the terminal; send them to a file, or leave out --raw")
    print_result(data, newline=False)


@contextmanager
def showing_warnings() -> Iterator[None]:
    """For a command that has no summary to hold its warnings."""
    from levelshift.log import collecting_warnings

    with collecting_warnings() as warnings:
        try:
            yield
        finally:
            for warning in warnings:
                print_message(f"levelshift: warning: {warning}")
