"""Printing results and messages.

Other people's text cannot drive a terminal, and a stream that is closed costs only what would have been
printed on it.
"""

import errno
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import click

from levelshift.errors import RunError, UsageError

_Value = TypeVar("_Value")

_NOBODY_IS_READING = (errno.EPIPE, errno.EBADF, errno.EIO)
"""A closed pipe, a closed descriptor, and a terminal that has hung up."""


def show(value: _Value, lines: Callable[[_Value], Iterable[str]], as_json: bool) -> None:
    """Print a result, as its lines or as one JSON object."""
    import msgspec
    import orjson

    from levelshift.spelling import printable

    if as_json:
        from levelshift.engine import with_controls_escaped

        print_result(with_controls_escaped(orjson.dumps(msgspec.to_builtins(value))))
    else:
        print_result("\n".join(printable(line).rstrip() for line in lines(value)))


def show_bytes(data: bytes) -> None:
    """Print exactly these bytes. A terminal gets them only if they are plain text."""
    from levelshift.spelling import printable

    if sys.stdout and sys.stdout.isatty():
        text = data.replace(b"\r\n", b"\n").decode(errors="surrogateescape")
        characters = "".join(set(text) - {"\n", "\t"})  # each once, since there can be millions
        if printable(characters) != characters:
            raise UsageError("these bytes could drive the terminal; send them to a file, or leave out --raw")
    print_result(data, newline=False)


@contextmanager
def showing_warnings() -> Iterator[None]:
    """Print the warnings of a command that has no summary to hold them."""
    from levelshift.log import collecting_warnings

    with collecting_warnings() as warnings:
        try:
            yield
        finally:
            print_warnings(warnings)


def print_warnings(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print_message(f"levelshift: warning: {warning}")


def occupy_closed_streams() -> None:
    """Open /dev/null as each standard stream that is closed.

    Otherwise the next file that we open would get its number, and a worker's output with it.
    """
    for number in (0, 1, 2):
        try:
            os.fstat(number)
        except OSError:
            os.set_inheritable(os.open(os.devnull, os.O_RDWR), True)


def print_result(text: str | bytes, *, newline: bool = True) -> None:
    """Print to stdout.

    A full disk is an error, since whoever reads the file would take a part for the whole.
    """
    try:
        click.echo(text, nl=newline)
    except OSError as error:
        _silence(1)
        if error.errno not in _NOBODY_IS_READING:
            raise RunError(f"cannot print the result: {error.strerror}") from None


def print_message(text: str) -> None:
    """Print to stderr."""
    try:
        if sys.stderr:
            click.echo(text, err=True)
    except OSError:
        _silence(2)


def _silence(number: int) -> None:
    """Point a broken stream at /dev/null.

    Python flushes its streams again as it exits, and would then change the exit code to 120.
    """
    os.dup2(os.open(os.devnull, os.O_WRONLY), number)
