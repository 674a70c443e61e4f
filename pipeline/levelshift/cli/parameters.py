"""The options that several commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from levelshift.cli.config import load_config

F = TypeVar("F", bound=Callable[..., Any])

PATH = click.Path(readable=False)

_GROUPS = {
    "Main options": ("to", "dry_run", "check", "into", "trees", "run", "since", "config"),
    "Which packages, and how closely": ("only", "exclude", "limit", "deep", "deep_changed", "player_data"),
    "When to exit 3, or to stop": ("tolerate", "min_packages", "max_removals", "max_failures"),
    "Output": ("reports", "metrics", "as_json"),
}


class GroupedCommand(click.Command):
    """A command with so many options that its help has them in groups, those that matter most first."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = (each for each in self.get_params(ctx) if isinstance(each, click.Option))
        records = {each.name: record for each in options if (record := each.get_help_record(ctx))}
        for title, names in _GROUPS.items():
            with formatter.section(title):
                formatter.write_dl([records.pop(name) for name in names if name in records])
        with formatter.section("Other options"):
            formatter.write_dl(list(records.values()))


def _stacked(*decorators: Callable[[F], F]) -> Callable[[F], F]:
    """One decorator that has the effect of these, written one above the other."""

    def decorate(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def flag(name: str, meaning: str) -> Callable[[F], F]:
    """A switch that also has a `--no-` form, so that a flag can turn off what a config file sets."""
    return click.option(f"--{name}/--no-{name}", default=False, help=meaning)


def examples(*lines: str) -> str:
    """The end of a command's help."""
    return "\b\nExamples:\n" + "\n".join(f"  levelshift {line}" for line in lines)


def given(options: dict[str, Any]) -> dict[str, Any]:
    """The options without those that were left out, so that the API's defaults are the only ones."""
    return {name: value for name, value in options.items() if value is not None}


catalogue = click.argument("catalogue", type=PATH)
reports = click.option(
    "--reports",
    type=PATH,
    metavar="DIR",
    help="The Parquet tables' folder. [default: the catalogue's, or else ./reports]",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object instead.")
config = click.option(
    "--config",
    type=PATH,
    metavar="FILE",
    is_eager=True,
    expose_value=False,
    callback=load_config,
    help="TOML with these options' names, and 'catalogue'. Its paths are relative to it. Flags win.",
)
to = click.option(
    "--to",
    metavar="TARGET",
    help="A game version (1.3.0, 1.3.0b1) or a generation (3). [default: the catalogue's]",
)
migrations = click.option(
    "--migrations", type=PATH, metavar="DIR", help="Load more snapshots, steps and releases. Runs DIR's code."
)
workers = click.option(
    "--workers", type=int, metavar="N", help="Worker processes. [default: the usable CPUs]"
)
wait = click.option(
    "--wait", type=float, metavar="SECONDS", help="Wait so long if another program holds the catalogue."
)
timeout = click.option(
    "--timeout", default=300.0, metavar="SECONDS", show_default=True, help="For one package."
)


def catalogue_option(meaning: str) -> Callable[[F], F]:
    """`--catalogue`, for a command that needs no catalogue, but can use that of a config file."""
    return click.option("--catalogue", type=PATH, metavar="DIR", help=meaning)


def running(function: F) -> F:
    """Add the options of every command that runs workers and writes a report."""
    return _stacked(
        reports,
        click.option("--only", multiple=True, metavar="GLOB", help="Only these packages, by relative path."),
        click.option("--exclude", multiple=True, metavar="GLOB", help="Not these. Both may be repeated."),
        click.option(
            "--tolerate",
            multiple=True,
            metavar="LIST",
            help="Outcomes that do not make the exit code 3, such as refused,locked,damaged. "
            "'known' means what a run with this word has reported already.",
        ),
        workers,
        timeout,
        click.option(
            "--max-failures", default=100, metavar="N", show_default=True, help="Stop once more have failed."
        ),
        click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster."),
        as_json,
        config,
    )(function)


def scanning(function: F) -> F:
    """Add the options that preflight and upgrade share."""
    return _stacked(
        to,
        flag("deep", "Open every level and check every archive, whatever the metadata claims."),
        flag("deep-changed", "--deep for what is new or changed since it was last checked in full."),
        flag("check", "Say whether it is safe to release. A pending package then means no."),
        flag("player-data", "Also take in game data folders and profile zips."),
        click.option("--min-packages", default=1, metavar="N", show_default=True, help="Fewer is an error."),
        click.option("--metrics", type=PATH, metavar="FILE", help="Write a Prometheus textfile."),
        migrations,
    )(function)
