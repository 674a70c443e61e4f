"""`levelshift` itself: the group of all commands."""

import click

import levelshift
from levelshift.cli import catalogue_commands, package_commands
from levelshift.cli import parameters as shared
from levelshift.cli.output import print_result

_COMMANDS = [
    catalogue_commands.status,
    catalogue_commands.preflight,
    catalogue_commands.upgrade,
    catalogue_commands.rollback,
    catalogue_commands.history,
    catalogue_commands.prune,
    catalogue_commands.report,
    catalogue_commands.init,
    catalogue_commands.sample,
    package_commands.check,
    package_commands.cat,
    package_commands.diff,
    package_commands.inspect,
    package_commands.domains,
]


def _print_version(context: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted:
        from levelshift.api import target

        print_result(f"levelshift {levelshift.__version__} ({target().release})")
        context.exit()


@click.group(
    "levelshift",
    commands=_COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog=shared.examples(
        "sample demo", "upgrade demo --to 1.3.0 --dry-run", "upgrade demo --to 1.3.0", "status demo"
    ),
)
@click.option(
    "--version",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_print_version,
    help="Show the version, and the newest release of the game that it knows.",
)
def group() -> None:
    """Upgrade a catalogue of Bullet Hero levels to a game release's model generation.

    \b
    Exit codes: 0 fine, 1 could not finish, 2 usage error, 3 some package needs a person,
    75 another run holds the catalogue, 129, 130 and 143 stopped by a signal.
    """
