"""Level metadata as gv 1.0.0 wrote it."""

from typing import TypeAlias

from levelshift.versions.authoring import (
    F32,
    I16,
    I32,
    NEVER,
    U8,
    ZERO_GUID,
    Annotated,
    Guid,
    Many,
    MemberRole,
    Record,
    Snapshot,
    Timestamp,
    Version,
)


class StringLanguage(Record):
    lang: Annotated[str | None, MemberRole.LANGUAGE] = "en"
    v: Annotated[str | None, MemberRole.STRING] = ""


class StringValue(Record, tag=0):
    v: Annotated[str | None, MemberRole.STRING] = ""


class StringLocalized(Record, tag=1):
    strs: Annotated[Many[StringLanguage], MemberRole.TRANSLATIONS] = ()


class NoSpecifiedLicense(Record, tag=0):
    src: U8 = 0


class TypicalLicense(Record, tag=1):
    license_type: I16 = 103


class CustomLicense(Record, tag=2):
    name: str | None = ""
    url: str | None = ""
    text: str | None = ""


Text: TypeAlias = StringValue | StringLocalized | None
License: TypeAlias = NoSpecifiedLicense | TypicalLicense | CustomLicense | None


class ResourceKey(Record):
    uri_type: Annotated[U8, MemberRole.SOURCE_KIND] = 0
    uri: Annotated[str | None, MemberRole.SOURCE_PATH] = ""


class Author(Record):
    name: Annotated[Text, MemberRole.AUTHOR_NAME] = StringValue()
    credit: Text = StringValue()
    url: str | None = ""


class PermissionGrant(Record):
    grantor: Author | None = Author()
    permission_scope: U8 = 0
    granted_at: Timestamp = NEVER
    expires_at: Timestamp = NEVER
    proof_url: str | None = ""
    proof_text: str | None = ""


class ResourceMeta(Record):
    resource_type: U8 = 0
    resource_id: I32 = 0
    title: Text = StringValue()
    desc: Text = StringValue()
    url: str | None = ""
    license: License = NoSpecifiedLicense()
    permissions: Many[PermissionGrant] = ()
    hashes: Many[str] = ()
    src: Many[Text] = ()
    authors: Many[Author] = ()
    featured: bool = False


class LevelMeta(Snapshot, generation=1):
    level_id: Annotated[Guid, MemberRole.LEVEL_ID] = ZERO_GUID
    name: Annotated[Text, MemberRole.TITLE] = StringValue()
    desc: Text = StringValue()
    logo: ResourceKey | None = ResourceKey(uri_type=1, uri="logo.png")
    vrs: Annotated[Version | None, MemberRole.LEVEL_VERSION] = "1.0"
    license: License = TypicalLicense()
    authors: Annotated[Many[Author], MemberRole.AUTHORS] = ()
    resources_meta: Many[ResourceMeta] = ()
    age_rating: U8 = 0
    tags: Many[str] = ()
    duration: F32 = 0.0
    min_generation: Annotated[I32, MemberRole.CLAIM] = -1
