"""Player data at generation 3."""

from levelshift.versions import v2
from levelshift.versions.authoring import I32, Annotated, Losses, MemberRole, Snapshot, carry, step


class ProfileManifest(Snapshot, generation=3, partial=True):
    model_generation: Annotated[I32, MemberRole.CLAIM] = -1


class AvatarSkin(Snapshot, generation=3, partial=True):
    pass


class AvatarSkinSelection(Snapshot, generation=3, partial=True):
    pass


class AvatarSkinPack(Snapshot, generation=3, partial=True):
    pass


class DeviceProfile(Snapshot, generation=3, partial=True):
    pass


@step
def allow_skins(old: v2.ProfileManifest, losses: Losses) -> ProfileManifest:
    """`categories` gained a bit for skins, which an older profile does not have."""
    return carry(old, ProfileManifest, losses)
