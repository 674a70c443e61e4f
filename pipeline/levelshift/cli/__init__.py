"""The command line. It imports the rest only once a command runs, so that `--help` is quick."""

import atexit
import gc
import io
import os
import sys

import click

from levelshift import require_linux
from levelshift.cli.commands import group
from levelshift.cli.output import occupy_closed_streams, print_message
from levelshift.errors import LevelshiftError


def main() -> None:
    """Run the command, and turn every mistake into one line that says what to type."""
    occupy_closed_streams()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # titles come in every script
    gc.set_threshold(100_000)  # imports and rows make many objects and next to no cycles
    atexit.register(gc.freeze)  # skips the last collection, which only delays the exit
    # Arrow's own allocator keeps what it has freed, which makes a large run's memory grow by a third.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    try:
        require_linux()
        sys.exit(group.main(prog_name="levelshift", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "levelshift"
        _die(f"{error.format_message()} See '{command} --help'.", error.exit_code)
    except LevelshiftError as error:
        _die(str(error), error.exit_code)
    except OSError as error:  # the API raises none, so this is from printing help or loading a module
        _die(f"cannot go on: {error}", 1)
    except click.Abort:
        _die("stopped by SIGINT", 130)


def _die(message: str, exit_code: int) -> None:
    from levelshift.spelling import printable

    print_message(f"levelshift: {printable(message)}")
    sys.exit(exit_code)
