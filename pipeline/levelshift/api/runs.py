"""The commands that run workers over a catalogue, and write a report."""

import os
from functools import partial

from levelshift.api.arguments import GameVersion, Globs, Outcomes, Path, command, real, root_of, several
from levelshift.catalogue.roots import check_not_beneath_a_catalogue
from levelshift.engine import load_registry
from levelshift.errors import UsageError
from levelshift.reasons import stopping_on_io_error
from levelshift.run import rollback as rolling_back
from levelshift.run import upgrade as upgrading
from levelshift.run.driver import OnProgress, drive
from levelshift.run.folders import (
    check_into_for_catalogue,
    check_into_for_package,
    is_one_package,
)
from levelshift.run.measuring import measured
from levelshift.run.options import DEFAULT_MAX_FAILURES, DEFAULT_TIMEOUT, Options
from levelshift.run.reports_folder import reports_folder
from levelshift.run.upgrade_tree import upgrade_tree
from levelshift.state.record import is_tree
from levelshift.summary import Mode, Summary


@command
def preflight(
    catalogue: Path,
    *,
    to: GameVersion = None,
    deep: bool = False,
    deep_changed: bool = False,
    check: bool = False,
    only: Globs = (),
    exclude: Globs = (),
    tolerate: Outcomes = (),
    player_data: bool = False,
    min_packages: int = 1,
    max_failures: int = DEFAULT_MAX_FAILURES,
    timeout: float = DEFAULT_TIMEOUT,
    workers: int | None = None,
    scheduler: str | None = None,
    migrations: Path | None = None,
    reports: Path | None = None,
    metrics: Path | None = None,
    progress: OnProgress = None,
) -> Summary:
    """Partition every package from its metadata, and with `deep` check it in full. Changes no package."""
    options = Options(
        to=to,
        deep=deep,
        deep_changed=deep_changed,
        check=check,
        only=several(only),
        exclude=several(exclude),
        tolerate=_words(tolerate),
        player_data=player_data,
        min_packages=min_packages,
        max_failures=max_failures,
        timeout=timeout,
        workers=workers,
        scheduler=scheduler,
        migrations=real(migrations),
        reports=reports_folder(real(reports), real(catalogue), must_write=True),
        metrics=os.path.abspath(metrics) if metrics else None,
    )
    return _scan(catalogue, Mode.PREFLIGHT, options, progress)


@command
def upgrade(
    catalogue: Path,
    *,
    to: GameVersion = None,
    dry_run: bool = False,
    limit: int | None = None,
    into: Path | None = None,
    trees: Path | None = None,
    link: bool = False,
    max_removals: int | None = None,
    wait: float = 0,
    deep: bool = False,
    deep_changed: bool = False,
    check: bool = False,
    only: Globs = (),
    exclude: Globs = (),
    tolerate: Outcomes = (),
    player_data: bool = False,
    min_packages: int = 1,
    max_failures: int = DEFAULT_MAX_FAILURES,
    timeout: float = DEFAULT_TIMEOUT,
    workers: int | None = None,
    scheduler: str | None = None,
    migrations: Path | None = None,
    reports: Path | None = None,
    metrics: Path | None = None,
    progress: OnProgress = None,
) -> Summary:
    """Preflight, then migrate: in place, `into` another folder, or into the tree for `to` among `trees`.

    With `into`, `catalogue` may be one package. That is reported only if `reports` is given.
    """
    # Finding out takes a listing, which --only must be spared.
    is_catalogue = into is None or (only and is_tree(os.fspath(into)))
    one_package = not is_catalogue and is_one_package(os.fspath(catalogue))
    if trees and not into:
        if not only and is_one_package(os.fspath(catalogue)):
            raise UsageError(f"{catalogue} is one package, and a tree follows a whole catalogue; use --only")
        into = _tree_in(trees, to, real(migrations))
    if not one_package:
        reports = reports_folder(real(reports), real(into), real(catalogue), must_write=dry_run)
    options = Options(
        to=to,
        dry_run=dry_run,
        limit=limit,
        into=real(into),
        link=link,
        max_removals=max_removals,
        wait=wait,
        package_name=os.path.basename(os.path.abspath(catalogue)) if one_package else None,
        deep=deep,
        deep_changed=deep_changed,
        check=check,
        only=several(only),
        exclude=several(exclude),
        tolerate=_words(tolerate),
        player_data=player_data,
        min_packages=1 if one_package else min_packages,  # a config file's is meant for its catalogue
        max_failures=max_failures,
        timeout=timeout,
        workers=workers,
        scheduler=scheduler,
        migrations=real(migrations),
        reports=real(reports) or "",
        metrics=os.path.abspath(metrics) if metrics else None,
    )
    return _scan(catalogue, Mode.DRY_RUN if dry_run else Mode.UPGRADE, options, progress)


@command
def rollback(
    catalogue: Path,
    *,
    run: str | None = None,
    since: str | None = None,
    dry_run: bool = False,
    wait: float = 0,
    only: Globs = (),
    exclude: Globs = (),
    tolerate: Outcomes = (),
    max_failures: int = DEFAULT_MAX_FAILURES,
    timeout: float = DEFAULT_TIMEOUT,
    workers: int | None = None,
    scheduler: str | None = None,
    reports: Path | None = None,
    to: GameVersion = None,
    progress: OnProgress = None,
) -> Summary:
    """Go back to the release `to`, or undo the run `run`, or undo `since` and all later runs."""
    options = Options(
        to=to,
        back_to=None if to is None else load_registry().release(to).mg,
        run=run,
        since=since,
        wait=wait,
        dry_run=dry_run,
        only=several(only),
        exclude=several(exclude),
        tolerate=_words(tolerate),
        max_failures=max_failures,
        timeout=timeout,
        workers=workers,
        scheduler=scheduler,
        reports=reports_folder(real(reports), real(catalogue), must_write=dry_run),
    )
    root = root_of(catalogue)

    def check() -> None:
        with stopping_on_io_error("cannot read the undo data"):
            rolling_back.check_choice(root, options)

    return drive(root, Mode.ROLLBACK, options.relative_to(root), progress, check, rolling_back.rollback)


def _scan(catalogue: Path, mode: Mode, options: Options, progress: OnProgress) -> Summary:
    def run() -> Summary:
        if options.into and options.is_one_package:
            path = os.path.realpath(catalogue)
            check = partial(check_into_for_package, path, options.into, options)
            return drive(path, mode, options, progress, check, upgrading.upgrade)
        root = root_of(catalogue)
        if options.into:
            check = partial(check_into_for_catalogue, root, options.into, options)
            return drive(root, mode, options.relative_to(root), progress, check, upgrade_tree)
        check = partial(check_not_beneath_a_catalogue, root)
        return drive(root, mode, options.relative_to(root), progress, check, upgrading.upgrade)

    if options.metrics:
        return measured(run, options.metrics, options.into or os.path.realpath(catalogue), mode, options.wait)
    return run()


def _tree_in(trees: Path, to: GameVersion, migrations: str | None) -> str:
    if to is None:
        raise UsageError(f"say which tree in {trees} to upgrade into: add --to with its game version")
    return os.path.join(trees, load_registry(migrations).release(to).gv)


def _words(value: Outcomes) -> list[str]:
    """The words of `--tolerate`. Each text may be a list with commas."""
    words = ",".join(several(value)).split(",")
    return [word.strip() for word in words if word.strip()]
