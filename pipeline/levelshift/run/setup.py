"""Setting a run up: its target, its destination, and what its report and its workers are told of it."""

import json
import os
import socket
from datetime import UTC, datetime
from typing import Any

from msgspec.structs import asdict

from levelshift.about import __version__
from levelshift.catalogue.listing import holds_a_package
from levelshift.catalogue.roots import STATE, catalogue_around, has_state
from levelshift.catalogue.selection import Selection
from levelshift.destinations.dry_run import DryRun
from levelshift.destinations.in_place.destination import InPlace
from levelshift.destinations.in_place.writing import InPlaceWriter
from levelshift.destinations.into.destination import IntoTree, make_tree
from levelshift.destinations.into.one_package import OnePackage, PackageWriter
from levelshift.destinations.into.placing import TreeWriter
from levelshift.destinations.protocol import Destination, Writer
from levelshift.disk.file_systems import mounts_beneath
from levelshift.engine import Target
from levelshift.log import log
from levelshift.report.catalogues import CatalogueEntry
from levelshift.report.files import run_ids
from levelshift.results import KNOWN, Outcome
from levelshift.run.options import Options
from levelshift.run.targets import choose_target, own_target
from levelshift.run_ids import new_run_id
from levelshift.spelling import path_text
from levelshift.stages.run_setup import RunSetup, build_of, landmarks_of
from levelshift.state.runs import run_folders
from levelshift.summary import Mode, RunInfo


def target_of(path: str, mode: Mode, options: Options) -> Target:
    """The release that the run judges as. A rollback goes by hashes, so any will do."""
    if mode is Mode.ROLLBACK:
        return choose_target(None, None, None)
    # A tree never takes its source's target: one that was lost would come back for the wrong game.
    catalogue = options.into or path
    if options.is_one_package:
        around = [folder for folder in map(catalogue_around, (catalogue, path)) if folder]
        catalogue = next((f for f in around if own_target(f, is_needed=options.to is None)), catalogue)
    writes = mode is Mode.UPGRADE
    return choose_target(catalogue, options.to, options.migrations, writes=writes, check=options.check)


def prepare_destination(path: str, mode: Mode, options: Options) -> Destination[Any]:
    """Decide where a run's packages go, and whether they are written. Only this function decides that."""
    writer = _writer(path, mode, options)
    if options.is_one_package:
        return OnePackage(writer, os.path.basename(path))
    if options.into is None:
        return InPlace(writer)
    if writer.needs_lock:
        make_tree(path, options.into)
    return IntoTree(writer, options.only, options.max_removals)


def describe_new_run(
    path: str, mode: Mode, options: Options, target: Target, entry: CatalogueEntry | None, *, holds_lock: bool
) -> RunInfo:
    """What the report and the journal say of a run from its start."""
    now = datetime.now(UTC)
    home = options.into or path
    earlier = run_ids(options.reports) if options.reports else []
    if holds_lock:
        earlier += [folder.run_id for folder in run_folders(home)]
    registry = target.registry
    migrations = {
        "path": options.migrations,
        "sha256": registry.extra_digest,
        "steps": registry.extra_steps(),
    }
    release = None if mode is Mode.ROLLBACK else target.release
    own = own_target(home)
    return RunInfo(
        run_id=new_run_id(now, earlier),
        started_at=now,
        mode=mode,
        host=socket.gethostname(),
        catalogue=path_text(home),
        catalogue_id=entry.id if entry else None,
        target_generation=release.mg if release else None,
        target_gv=release.gv if release else None,
        target_sv=release.sv if release else None,
        deep=options.deep,
        options=json.dumps(asdict(options)),
        migrations=json.dumps(migrations) if options.migrations else None,
        tool_version=__version__,
        deep_changed=options.deep_changed and not options.deep,
        source=path_text(path) if options.into else None,
        is_ahead=release is not None and (own is None or release.mg > own.mg),
    )


def describe_setup(
    path: str,
    info: RunInfo,
    options: Options,
    target: Target,
    entry: CatalogueEntry | None,
    *,
    holds_lock: bool,
) -> RunSetup:
    """What the stages are told."""
    root = os.path.dirname(path) if options.is_one_package else path
    on_other_machines = options.scheduler is not None
    is_fenced = on_other_machines and holds_lock
    needs_landmarks = on_other_machines and (options.into is not None or not is_fenced)
    selection = _selection(options)
    if options.into and not options.is_one_package:
        selection.protect_mounts(mounts_beneath(options.into))
    return RunSetup(
        root=root,
        to=target.release.gv,
        migrations=options.migrations,
        deep=info.deep or info.deep_changed,
        deep_changed=info.deep_changed,
        compares_uploads=entry is not None and entry.has_checked_rows,
        into=options.into,
        player_data=options.player_data,
        tolerates_known=KNOWN in options.tolerate,
        selection=selection,
        reports=os.path.relpath(options.reports, root) if options.reports else "",
        mode=info.mode,
        run_id=info.run_id,
        build=build_of(target.registry),
        is_fenced=is_fenced,
        landmarks=landmarks_of(root) if needs_landmarks else (),
    )


def _writer(path: str, mode: Mode, options: Options) -> Writer:
    if mode is Mode.PREFLIGHT:
        return DryRun(records_losses=False)
    if options.dry_run:
        return DryRun() if options.into else _dry_run(path)
    if mode is Mode.ROLLBACK:
        return InPlaceWriter(Outcome.RESTORED)
    if options.package_name:
        return PackageWriter(options.package_name, options.link)
    if not has_state(options.into or path) and not holds_a_package(path, options.selection()):
        # A folder without packages is a mount point or a typo, and our state would outlive the mistake.
        return DryRun()
    return TreeWriter(options.link) if options.into else InPlaceWriter(Outcome.MIGRATED)


def _selection(options: Options) -> Selection:
    """The paths that the run takes in. Reports and metrics may lie in a tree, and are no part of it."""
    outputs = [os.path.realpath(path) for path in (options.reports, options.metrics) if path]
    inside = [
        path.removeprefix(f"{options.into}/") for path in outputs if path.startswith(f"{options.into}/")
    ]
    return Selection(options.only, [*options.exclude, *inside])


def _dry_run(root: str) -> DryRun:
    # Someone who could not even start the upgrade learns nothing from their own rights.
    could_start = any(os.access(path, os.W_OK, effective_ids=True) for path in (root, f"{root}/{STATE}"))
    if not could_start:
        log.warning("this user cannot write to the catalogue, so permission failures are not predicted")
    return DryRun(predicts_permissions=could_start)
