"""The commands for single packages, and `domains`. Each calls the API and prints what it returns."""

from typing import Any

import click

import levelshift
from levelshift.cli import parameters as shared
from levelshift.cli.output import print_message, print_result, show, show_bytes, showing_warnings

_LOOK_THERE = "Look there for a relative PATH that does not exist"
_LOOK_THERE_AND_TAKE_TARGET = f"{_LOOK_THERE}, and take its target for a PATH in no catalogue."


@click.command(
    epilog=shared.examples(
        "check upload.zip --to 1.3.0",
        "check incoming/1234 incoming/1235.tar.gz --json",
        "check upload.zip --config /etc/levelshift/levelshift.toml",
    )
)
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=shared.PATH)
@shared.to
@shared.catalogue_option(_LOOK_THERE_AND_TAKE_TARGET)
@shared.timeout
@shared.workers
@shared.migrations
@shared.as_json
@shared.config
def check(as_json: bool, **options: Any) -> int:
    """Say whether the game will open these packages.

    Reads everything and writes nothing. What it prints can be sent to the author as it is.
    Exits 0 if all pass, 3 if one does not, and 1 if one could not be checked.
    """
    from levelshift.cli.package_text import check_lines, unchecked_lines

    with showing_warnings():
        checks = levelshift.check(**options)
    show(checks, check_lines, as_json)
    for line in unchecked_lines(checks):
        print_message(f"levelshift: {line}")
    return checks.exit_code


@click.command(
    epilog=shared.examples(
        "cat upload.zip",
        "cat /srv/workshop/1234 level",
        "cat autosave.blob",
        "cat /srv/workshop/1234 metadata --before RUN_ID --raw",
    )
)
@click.argument("path", type=shared.PATH)
@click.argument("document", required=False)
@click.option("--before", metavar="RUN", help="The original that this run replaced, from its journal.")
@click.option("--raw", is_flag=True, help="The exact bytes, and not JSON.")
@shared.catalogue_option(f"{_LOOK_THERE}.")
@shared.timeout
@shared.migrations
@shared.config
def cat(**options: Any) -> None:
    """Print a document as JSON, a blob too.

    PATH is a package or a bare file. DOCUMENT is 'level', or the name of any other document in the package;
    the default is its metadata or manifest.
    """
    data = levelshift.cat(**options)
    if options["raw"]:
        show_bytes(data)
    else:
        print_result(data, newline=False)
        print_result(b"")


@click.command(
    epilog=shared.examples(
        "diff /srv/workshop/1234 upload.zip",
        "diff old/level.json saved-by-the-beta/level.blob --to 4 --migrations beta",
    )
)
@click.argument("old", metavar="A", type=shared.PATH)
@click.argument("new", metavar="B", type=shared.PATH)
@click.option(
    "--to", metavar="TARGET", help="First migrate both to this, or only A if --migrations brings it."
)
@click.option("--limit", type=int, metavar="N", help="At most N differences for each document. [default: 50]")
@shared.timeout
@shared.migrations
@shared.as_json
def diff(as_json: bool, **options: Any) -> int:
    """Compare two packages or documents by value.

    Encodings and containers play no part, and media is not compared.
    Exits 0 if they are the same, 3 if they differ, and 1 if one cannot be read.
    """
    from levelshift.cli.package_text import comparison_lines

    comparison = levelshift.diff(**shared.given(options))
    show(comparison, comparison_lines, as_json)
    return comparison.exit_code


@click.command(
    epilog=shared.examples(
        "inspect /srv/workshop/1234",
        "inspect upload.zip --to 1.2.0 --json",
        "inspect levels/1234 --config /etc/levelshift/levelshift.toml",
    )
)
@click.argument("path", type=shared.PATH)
@shared.to
@shared.catalogue_option(_LOOK_THERE_AND_TAKE_TARGET)
@shared.timeout
@shared.migrations
@shared.as_json
@shared.config
def inspect(as_json: bool, **options: Any) -> None:
    """Explain one package, and what runs did or would do to it."""
    from levelshift.cli.package_text import inspection_lines

    with showing_warnings():
        inspection = levelshift.inspect(**options)
    show(inspection, inspection_lines, as_json)


@click.command(
    epilog=shared.examples(
        "domains", "domains --to 1.1.0", "domains --config /etc/levelshift/levelshift.toml"
    )
)
@shared.to
@shared.catalogue_option("Take its target, unless --to is given.")
@shared.migrations
@shared.as_json
@shared.config
def domains(as_json: bool, **options: Any) -> None:
    """List the domains, their ceilings and steps, and a generation's plan."""
    from levelshift.api import target
    from levelshift.cli.package_text import domain_lines
    from levelshift.engine import plan_of

    with showing_warnings():
        chosen = target(**options)
    listing = {
        "target": str(chosen.release),
        "required_generation": chosen.required,
        "domains": chosen.domains(),
        "plan": plan_of(chosen),
    }
    show(listing, lambda _: domain_lines(chosen), as_json)
