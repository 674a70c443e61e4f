"""Which release a command judges as: `--to`, or else the catalogue's target, or else the newest."""

from levelshift.catalogue.roots import STATE
from levelshift.engine import Registry, Target, load_registry, prove
from levelshift.errors import RunError, UsageError
from levelshift.state.target import TargetMove, catalogue_target, check_target


def choose_target(
    catalogue: str | None,
    to: int | str | None,
    migrations: str | None,
    *,
    writes: bool = False,
    check: bool = False,
) -> Target:
    """The release to judge as, with its generations proven.

    An upgrade that `writes` never takes the newest, and `check` never one below the catalogue's.
    """
    target = _chosen(load_registry(migrations), catalogue, to, writes, check)
    prove(target)
    return target


def _chosen(
    registry: Registry, catalogue: str | None, to: int | str | None, writes: bool, check: bool
) -> Target:
    own = own_target(catalogue, is_needed=to is None or check) if catalogue else None
    if to is not None:
        target = Target(registry, to)
        if check and own and _is_below(target, to, own):
            raise UsageError(
                f"--check at {target.release} proves nothing, since {catalogue} is at {own.release}; "
                "raise --to, or leave it out"
            )
        return target
    if own:
        try:
            return Target(registry, own.gv)
        except UsageError:
            raise UsageError(
                f"{catalogue} is at {own.release}, which this levelshift does not know; "
                "update it, or give the --migrations that the upgrade had"
            ) from None
    if writes:
        # A newer levelshift must never run ahead of the game, so this suggests none of them.
        versions = ", ".join(release.gv for release in registry.releases)
        raise UsageError(
            f"an upgrade needs the game version that is out: add --to ({versions}), or --dry-run"
        )
    return Target(registry, None)


def own_target(catalogue: str, *, is_needed: bool = False) -> TargetMove | None:
    """The catalogue's target, if any. Unless it `is_needed`, one that cannot be read counts as none."""
    try:
        if is_needed:
            check_target(catalogue)
        return catalogue_target(catalogue)
    except PermissionError:
        if is_needed:
            raise RunError(
                f"this user may not read the catalogue's target in {catalogue}/{STATE}; give --to, "
                "or let its owner run an upgrade, which opens the target to all who may read the catalogue"
            ) from None
        return None


def _is_below(target: Target, to: int | str, own: TargetMove) -> bool:
    if str(to).strip().isdigit():  # a generation stands for all of its releases
        return target.release.mg < own.mg
    return target.release < own.release
