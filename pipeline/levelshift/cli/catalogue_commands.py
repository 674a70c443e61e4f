"""The commands for a whole catalogue. Each calls the API and prints what it returns."""

import sys
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import click
from click.core import ParameterSource

import levelshift
from levelshift.cli import parameters as shared
from levelshift.cli.output import print_message, print_warnings, show

_WHAT_A_WORKER_LOADS = (
    "import levelshift.destinations.in_place.destination, levelshift.destinations.in_place.writing; "
    "levelshift.engine.load_registry()"
)
_WHAT_A_TREES_WORKER_LOADS = (
    "import levelshift.destinations.into.destination; levelshift.engine.load_registry()"
)


class _RunCommand(shared.GroupedCommand):
    """A command that keeps its arguments, from which its summary makes the next command."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["arguments"] = list(args)
        return super().parse_args(ctx, args)


@click.command(
    cls=_RunCommand,
    epilog=shared.examples("preflight /srv/workshop", "preflight /srv/workshop --to 1.3.0 --deep --check"),
)
@shared.catalogue
@shared.scanning
@shared.running
def preflight(**options: Any) -> int | None:
    """Sort packages into refuse, migrate and current.

    Reads only their metadata, unless --deep is given. Changes nothing in the catalogue.
    """
    return _run("preflight", **options)


@click.command(
    cls=_RunCommand,
    epilog=shared.examples(
        "upgrade /srv/workshop --to 1.3.0 --dry-run",
        "upgrade /srv/workshop --to 1.3.0 --limit 50",
        "upgrade /srv/workshop --to 1.3.0 --into /srv/trees/1.3.0",
        "upgrade /srv/workshop --into /srv/trees/1.3.0 --only levels/1234",
        "upgrade upload.zip --to 1.3.0 --into /srv/workshop/new",
        "upgrade --config /etc/levelshift/levelshift.toml --to 1.3.0",
    ),
)
@shared.catalogue
@shared.flag("dry-run", "Migrate in memory, and say whether it is safe to release.")
@click.option("--limit", type=int, metavar="N", help="Commit at most N packages, as a canary.")
@click.option(
    "--into",
    type=shared.PATH,
    metavar="DIR",
    help="Keep an upgraded copy there, and leave the catalogue as it is. CATALOGUE may be one package.",
)
@click.option(
    "--trees", type=shared.PATH, metavar="DIR", help="--into the folder in DIR that is named as --to."
)
@shared.flag("link", "With --into, make hard links to the files that do not change.")
@click.option(
    "--max-removals",
    type=int,
    metavar="N",
    help="With --into, the most packages and stray files to take out of the tree. [default: a tenth]",
)
@shared.wait
@shared.scanning
@shared.running
def upgrade(**options: Any) -> int | None:
    """Migrate the packages that are older than --to.

    Every original is kept, so that 'levelshift rollback' can undo it.
    """
    return _run("upgrade", **options)


@click.command(
    cls=_RunCommand,
    epilog=shared.examples(
        "rollback /srv/workshop --to 1.2.0", "rollback /srv/workshop --run RUN_ID --only 'levels/1234'"
    ),
)
@shared.catalogue
@click.option("--run", metavar="ID", help="Undo this run.")
@click.option("--since", metavar="ID", help="Undo this run and all later ones.")
@click.option("--to", metavar="TARGET", help="Go back to this release.")
@shared.flag("dry-run", "Say what would be restored.")
@shared.wait
@shared.running
def rollback(**options: Any) -> int | None:
    """Restore the documents that an upgrade replaced.

    Each document comes back byte for byte. An archive is rewritten around its documents, so its own bytes
    can differ. A package that changed since is left as it is. Without --to, --run or --since, lists the runs.
    """
    if all(options[name] is None for name in ("to", "run", "since")):
        _show_history(options["catalogue"], options["as_json"])
    return _run("rollback", **options)


@click.command(epilog=shared.examples("status /srv/workshop", "status /srv/trees/1.3.0 --json"))
@click.argument("catalogue", type=shared.PATH, default=".")
@shared.reports
@shared.as_json
@shared.config
def status(catalogue: str, reports: str | None, as_json: bool) -> None:
    """Say how a catalogue or a tree is doing.

    Shows its target, its last run, its open problems, a release that is half done, and what can be undone.
    CATALOGUE may be any folder in it, and is the current folder if it is left out.
    """
    from levelshift.cli.report_text import status_lines

    context = click.get_current_context()
    if context.get_parameter_source("catalogue") is ParameterSource.DEFAULT_MAP:
        # The catalogue came from a config file. If that file builds a tree, the tree is what is meant.
        catalogue = (context.default_map or {}).get("into", catalogue)
    found = levelshift.status(catalogue, reports=reports)
    show(found, status_lines, as_json)
    print_warnings(found.warnings)


@click.command(epilog=shared.examples("history /srv/workshop"))
@shared.catalogue
@shared.as_json
@shared.config
def history(catalogue: str, as_json: bool) -> None:
    """Show the catalogue's target, and list the runs that can be undone."""
    _show_history(catalogue, as_json)


@click.command(epilog=shared.examples("prune /srv/workshop --undo-older-than 180 --reports-older-than 365"))
@shared.catalogue
@click.option(
    "--undo-older-than", type=float, metavar="DAYS", help="These runs can then no longer be undone."
)
@click.option("--reports-older-than", type=float, metavar="DAYS", help="Only its own and its trees' go.")
@shared.reports
@shared.flag("dry-run", "Say what would be deleted.")
@shared.wait
@shared.as_json
@shared.config
def prune(as_json: bool, **options: Any) -> None:
    """Delete old undo data and reports."""
    from levelshift.cli.history_text import pruned_lines

    show(levelshift.prune(**shared.given(options)), pruned_lines, as_json)


@click.command(
    epilog=shared.examples(
        "report /srv/workshop", "report --reports /var/lib/levelshift/reports --html night.html"
    )
)
# A config file would fill in an argument named `catalogue`. A site with trees would then always be shown
# their source, so this one has another name.
@click.argument("path", metavar="[CATALOGUE]", type=shared.PATH, required=False)
@shared.reports
@click.option("--run", metavar="ID", help="Show this run instead.")
@click.option("--html", type=shared.PATH, metavar="FILE", help="Write one self-contained page.")
@shared.as_json
@shared.config
def report(path: str | None, as_json: bool, **options: Any) -> None:
    """Show in detail how a catalogue or a tree stands, or one run.

    It has the problems by reason, the losses, and the packages by domain and generation.
    """
    from levelshift.cli.report_text import overview_lines

    written = [f"Wrote {options['html']}"]
    show(
        levelshift.summarise(catalogue=path, **shared.given(options)),
        (lambda _: written) if options["html"] else overview_lines,
        as_json,
    )


@click.command(
    epilog=shared.examples("init /etc/levelshift --catalogue /srv/workshop", "init /etc/levelshift")
)
@click.argument("folder", metavar="DIR", type=shared.PATH)
@shared.catalogue_option("The catalogue that the jobs are for.")
@click.option("--trees", type=shared.PATH, metavar="DIR", help="The trees' folder. [default: /srv/trees]")
@click.option("--in-place", is_flag=True, help="Upgrade the catalogue itself, and have no trees.")
@click.option(
    "--reports",
    type=shared.PATH,
    metavar="DIR",
    help="[default: the catalogue's, or /var/lib/levelshift/reports]",
)
@click.option("--user", metavar="NAME", help="Who runs the jobs. [default: the catalogue's owner]")
def init(**options: Any) -> None:
    """Write the config, the schedulers' files, the alerts and the queries into DIR.

    A file that you have edited is never overwritten. Once DIR has a config, the paths come from that.
    """
    from levelshift.cli.history_text import installation_lines

    show(levelshift.init(**options), installation_lines, False)


@click.command(epilog=shared.examples("sample demo --packages 5000 --seed 7"))
@click.argument("folder", metavar="DIR", type=shared.PATH)
@click.option("--packages", type=click.IntRange(1), default=200, metavar="N", show_default=True)
@click.option(
    "--seed", default=0, metavar="S", show_default=True, help="The same seed gives the same packages."
)
def sample(folder: str, packages: int, seed: int) -> None:
    """Write a synthetic catalogue into a new folder.

    A few of its packages are refused, locked or damaged on purpose.
    """
    from levelshift.cli.tables import size

    written = levelshift.write_sample(folder, packages=packages, seed=seed)
    show(None, lambda _: [f"Wrote {packages:,} packages ({size(written)}) to {folder}"], False)


def _run(name: str, **options: Any) -> int | None:
    from levelshift.workers.launching import launching_ahead

    # Importing takes most of a small run's time, so the first worker starts now and imports alongside us.
    loads = (
        _WHAT_A_TREES_WORKER_LOADS if options.get("into") or options.get("trees") else _WHAT_A_WORKER_LOADS
    )
    with nullcontext() if options["scheduler"] else launching_ahead(loads):
        return _run_and_print(getattr(levelshift, name), **options)


def _run_and_print(command: Callable[..., "levelshift.Summary"], as_json: bool, **options: Any) -> int | None:
    from levelshift.cli.progress import showing_progress
    from levelshift.cli.summary_text import summary_lines
    from levelshift.spelling import printable

    if options["scheduler"]:
        import logging

        for name in ("distributed.client", "tornado.application", "asyncio"):
            logging.getLogger(name).disabled = True  # they log tracebacks for what the run reports itself
    elif not options.get("migrations") and "pyarrow" not in sys.modules:
        # pyarrow needs neither, but imports them if it can, which takes longer than a small run.
        for name in ("numpy", "pandas"):
            sys.modules.setdefault(name, None)  # type: ignore[arg-type]
    if _is_part_of_a_job():
        # In the job's textfile, this run's numbers would be taken for the whole job's, and clear its alerts.
        options.pop("metrics", None)
    with showing_progress() as progress:
        summary = command(progress=progress, **shared.given(options))
    if summary.error:  # first, since it is what most needs a person
        print_message(f"levelshift: {printable(summary.error)}")
    arguments = click.get_current_context().meta["arguments"]
    show(summary, lambda _: summary_lines(summary, arguments), as_json)
    print_warnings(summary.warnings)
    return summary.exit_code


def _is_part_of_a_job() -> bool:
    """Whether `--metrics` comes from a config file, while flags make this run differ from that file's job."""
    source = click.get_current_context().get_parameter_source
    flags = (source(name) for name in ("only", "exclude", "limit", "into", "trees"))
    return source("metrics") is ParameterSource.DEFAULT_MAP and ParameterSource.COMMANDLINE in flags


def _show_history(catalogue: str, as_json: bool) -> None:
    from levelshift.cli.history_text import history_lines, target_line

    runs = levelshift.history(catalogue)
    target = levelshift.catalogue_target(catalogue)
    show({"target": target, "runs": runs}, lambda _: [target_line(target), "", *history_lines(runs)], as_json)
