"""The commands that run workers over a catalogue, and write a report."""

import os
from functools import partial

from levelshift.api.arguments import GameVersion, Globs, Outcomes, Path, command, real, root_of, several
from levelshift.catalogue.roots import check_not_beneath_a_catalogue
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
from levelshift.run.options import DEFAULT_MAX_FAILURES, DEFAULT_REPORTS, DEFAULT_TIMEOUT, Options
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
    reports: Path = DEFAULT_REPORTS,
    metrics: Path | None = None,
    progress: OnProgress = None,
) -> Summary:
    """Partition every package from its metadata alone. Changes nothing in the catalogue."""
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
        reports=os.path.realpath(reports),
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
    """Preflight, then migrate: in place, or `into` another folder.

    With `into`, `catalogue` may be one package. That is reported only if `reports` is given.
    """
    if into == "":  # as from an unset variable. It must never mean "in place"
        raise UsageError("--into is empty; give it a folder")
    one_package = into is not None and is_one_package(os.fspath(catalogue))
    if reports is None and not one_package:
        reports = DEFAULT_REPORTS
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
        reports="" if reports is None else os.path.realpath(reports),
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
    reports: Path = DEFAULT_REPORTS,
    to: GameVersion = None,
    progress: OnProgress = None,
) -> Summary:
    """Restore what the run `run` replaced, or what `since` and all later runs did.

    It goes by hashes, and ignores `to`, so that it can share a config file with `upgrade`.
    """
    options = Options(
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
        reports=os.path.realpath(reports),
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
        check = partial(check_not_beneath_a_catalogue, root)
        if options.into:
            check = partial(check_into_for_catalogue, root, options.into, options)
        return drive(root, mode, options.relative_to(root), progress, check, upgrading.upgrade)

    if options.metrics:
        return measured(run, options.metrics, options.into or os.path.realpath(catalogue), mode, options.wait)
    return run()


def _words(value: Outcomes) -> list[str]:
    """The words of `--tolerate`. Each text may be a list with commas."""
    words = ",".join(several(value)).split(",")
    return [word.strip() for word in words if word.strip()]
