"""The domains born at generation 2."""

from levelshift.versions import v1
from levelshift.versions.authoring import ABSENT, I32, Absent, Annotated, Guid, Many, MemberRole, Snapshot
from levelshift.versions.v2.metadata import ResourceMeta


class ResourceCollection(Snapshot, generation=2):
    collection_id: Guid | Absent = ABSENT  # the game's default is a random guid, and we invent no id
    name: v1.Text = v1.StringValue()
    desc: v1.Text = v1.StringValue()
    authors: Many[v1.Author] = ()
    license: v1.License = v1.NoSpecifiedLicense()
    textures: v1.Textures = ()
    fonts: v1.Fonts = ()
    audios: v1.Audios = ()
    resources_meta: Many[ResourceMeta] = ()


class ProfileManifest(Snapshot, generation=2, partial=True):
    model_generation: Annotated[I32, MemberRole.CLAIM] = -1


class CloudManifest(Snapshot, generation=2, partial=True):
    pass


class AchievementsRecord(Snapshot, generation=2, partial=True):
    pass
