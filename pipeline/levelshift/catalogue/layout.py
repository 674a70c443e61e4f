"""A package's layout: which of its files are documents, and of which domain."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from levelshift.catalogue.store import MIB, PACKAGE_LIMITS
from levelshift.encoding import BLOB, JSON, Codec
from levelshift.problems import DamagedError, Reason
from levelshift.results import Kind, Note

METADATA_LIMIT = 32 * MIB
PROFILE_MANIFEST = "profile.json"
LIBRARY = {"prefabs": "Prefab", "themes": "ThemeData", "shapes": "CompositeShape", "effects": "EffectData"}
"""The folders of a library or collection, and the domain of the files in each."""

ROOT_DOMAINS = {"metadata": "LevelMeta", "level": "Level", "collection": "ResourceCollection"}
"""The documents at a package's root, by their name without its endings."""

_PROBE_ORDER = (".json", ".json.gpg", ".blob", ".blob.gpg")
"""The order in which the game looks for a document. The first that it finds shadows the others."""
DOCUMENT_NAMES = frozenset(stem + ending for stem in ROOT_DOMAINS for ending in _PROBE_ORDER)

# The spellings that .NET parses: with hyphens, without, in braces, and in parentheses.
_HYPHENATED = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_HEXADECIMAL = r"\{(?:0x[0-9a-f]{1,8},){3}\{(?:0x[0-9a-f]{1,2},){7}0x[0-9a-f]{1,2}\}\}"
_GUID = rf"\s*(?:{_HYPHENATED}|[0-9a-f]{{32}}|\{{{_HYPHENATED}\}}|\({_HYPHENATED}\)|{_HEXADECIMAL})\s*"

_LIBRARY_ENTRY = re.compile(rf"({'|'.join(LIBRARY)})/{_GUID}\.(?:json|blob)")
_PLAYER_DOCUMENTS = {
    r"settings\.json": "UserSettings",
    r"device_profile\.json": "DeviceProfile",
    r"cloud\.json": "CloudManifest",
    r"stats/statistics\.json": "GameStatistics",
    r"stats/achievements\.json": "AchievementsRecord",
    rf"stats/{_GUID}\.json": "LevelStatistics",
    r"skins/selection\.json": "AvatarSkinSelection",
    r"skins/(?!\._)[^/]+\.json": "AvatarSkin",
} | {rf"resources/{folder}/{_GUID}\.(?:json|blob)": domain for folder, domain in LIBRARY.items()}
_PROFILE_PACKAGE = re.compile(r"(?:levels|resources/collections)/[^/]+/", re.IGNORECASE)


class Document(Struct, frozen=True):
    """One file of a package that holds a model."""

    name: str
    domain: str
    codec: Codec
    encrypted: bool
    limit: int
    """The most bytes that it may have."""


class LevelDocuments(Struct, frozen=True, eq=False):
    """The two documents of one level, either of which may be missing.

    It is compared by identity, which makes it a cheap key for a cache: equal layouts share one instance.
    """

    metadata: Document | None
    level: Document | None

    @property
    def protected(self) -> bool:
        """Whether the level is behind a password."""
        return self.level is not None and self.level.encrypted


class PackageLayout(Struct, frozen=True):
    """The documents of one package. A profile has several levels, and a collection has none."""

    kind: Kind
    levels: tuple[LevelDocuments, ...] = ()
    manifest: Document | None = None
    documents: tuple[Document, ...] = ()
    """Those that are neither a level's nor the manifest."""
    notes: tuple[Note, ...] = ()

    @property
    def every_document(self) -> list[Document]:
        """All of the package's documents, starting with the one that decides its partition."""
        documents = [self.manifest]
        for level in self.levels:
            documents += [level.metadata, level.level]
        documents += self.documents
        return [document for document in documents if document]


def document_named(name: str, domain: str) -> Document:
    """The document that a file of this name is. Its endings decide the encoding, as in the game."""
    lower = name.lower()
    is_blob = lower.removesuffix(".gpg").endswith(".blob")
    is_content = domain == "Level" or domain in LIBRARY.values()
    return Document(
        name,
        domain,
        codec=BLOB if is_blob else JSON,
        encrypted=lower.endswith(".gpg"),
        limit=PACKAGE_LIMITS.entry_bytes if is_content else METADATA_LIMIT,
    )


@lru_cache(maxsize=256)
def root_layout(names: tuple[str, ...]) -> PackageLayout:
    """The layout of a level or collection with these documents at its root. Few differ, so it is cached."""
    return package_layout(names)


@lru_cache(maxsize=256)
def document_stems(names: tuple[str, ...]) -> frozenset[str]:
    """Which of metadata, level and collection these document names are."""
    return frozenset(name.partition(".")[0].lower() for name in names)


def is_whole(stems: frozenset[str]) -> bool:
    """Whether a folder with these documents is a package beyond doubt, and no stray file."""
    return len(stems) > 1 or "collection" in stems


def is_profile(names: Sequence[str]) -> bool:
    """Whether an archive is a player's profile, and not a package that holds a file of that name."""
    return PROFILE_MANIFEST in names and not any(name.lower() in DOCUMENT_NAMES for name in names)


def archive_layout(names: Sequence[str]) -> PackageLayout:
    """The layout of the one package in an archive, which may lie in a wrapping folder."""
    layout = _archive_layout(names)
    for document in layout.every_document:
        name = document.name.rpartition("/")[2]
        # A file system may ignore letter case, but the game's importer does not.
        if name not in DOCUMENT_NAMES and name.lower() in DOCUMENT_NAMES:
            return replace(layout, notes=(*layout.notes, Note.LETTER_CASE))
    return layout


def package_layout(names: Iterable[str], prefix: str = "", notes: tuple[Note, ...] = ()) -> PackageLayout:
    """The layout of a level or collection, from the names beneath `prefix`."""
    spellings = _spellings(names, prefix)
    chosen: dict[str, Document] = {}
    for stem, domain in ROOT_DOMAINS.items():
        present = [spellings[stem + ending] for ending in _PROBE_ORDER if stem + ending in spellings]
        if present:
            chosen[stem] = document_named(prefix + present[0], domain)
        if len(present) > 1 and Note.SHADOWED_DOCUMENT not in notes:
            notes += (Note.SHADOWED_DOCUMENT,)
    if "collection" not in chosen:
        return _level_layout(LevelDocuments(chosen.get("metadata"), chosen.get("level")), notes)
    if len(chosen) > 1:
        message = f"{chosen['collection'].name} stands beside a level's documents"
        raise DamagedError(Reason.SEVERAL_PACKAGES, message)
    entries = tuple(
        document_named(prefix + name, LIBRARY[match[1]])
        for lower, name in sorted(spellings.items())
        if (match := _LIBRARY_ENTRY.fullmatch(lower))
    )
    return PackageLayout(Kind.COLLECTION, manifest=chosen["collection"], documents=entries, notes=notes)


def is_library_entry(name: str) -> bool:
    """Whether a name inside a collection is that of a prefab, theme, shape or effect."""
    return _LIBRARY_ENTRY.fullmatch(name.lower()) is not None


def player_domain(name: str) -> str | None:
    """The domain of a file that stands alone in a game data folder or profile."""
    for pattern, domain in _PLAYER_DOCUMENTS.items():
        if re.fullmatch(pattern, name.lower()):
            return domain
    return None


def metadata_limit(name: str) -> int:
    """How many bytes of a tar entry could be metadata or a manifest: 0 for anything else."""
    base = name.rpartition("/")[2].lower()
    if base in DOCUMENT_NAMES and not base.startswith("level"):
        return METADATA_LIMIT
    return 0


def document_limit(name: str) -> int:
    """How many bytes of a tar entry could be any document: 0 for media."""
    last_two = name.split("/")[-2:]
    if last_two[-1].lower() in DOCUMENT_NAMES or is_library_entry("/".join(last_two)):
        return metadata_limit(name) or PACKAGE_LIMITS.entry_bytes
    return 0


def _archive_layout(names: Sequence[str]) -> PackageLayout:
    at_root = tuple([name for name in names if name.lower() in DOCUMENT_NAMES])
    if at_root and "collection" not in document_stems(at_root):
        return root_layout(at_root)
    if is_profile(names):
        return _profile_layout(names)
    folders = {name[: name.rfind("/") + 1] for name in names if _is_document(name)}
    outermost = min(folders, key=len, default=None)
    if outermost is None:
        raise DamagedError(Reason.NO_PACKAGE, "the archive has no metadata, level or collection document")
    if others := sorted(folder for folder in folders if not folder.startswith(outermost)):
        message = f"the archive holds several packages, such as '{outermost}' and '{others[0]}'"
        raise DamagedError(Reason.SEVERAL_PACKAGES, message)
    inside = [name.removeprefix(outermost) for name in names if name.startswith(outermost)]
    return package_layout(inside, outermost, (Note.WRAPPED,) if outermost else ())


def _is_document(name: str) -> bool:
    return name.rpartition("/")[2].lower() in DOCUMENT_NAMES and not name.startswith("__MACOSX/")


def _spellings(names: Iterable[str], prefix: str) -> dict[str, str]:
    """Each document's name as it is spelt, by its name in lower case."""
    spellings: dict[str, str] = {}
    for name in names:
        lower = name.lower()
        if lower not in DOCUMENT_NAMES and not is_library_entry(name):
            continue
        if spellings.setdefault(lower, name) != name:
            first, second = sorted((spellings[lower], name))
            message = f"{prefix}{first} and {second} differ only in letter case"
            raise DamagedError(Reason.AMBIGUOUS_NAME, message)
    return spellings


def _level_layout(level: LevelDocuments, notes: tuple[Note, ...]) -> PackageLayout:
    if level.metadata is None:
        notes += (Note.NO_METADATA,)
    if level.protected:
        notes += (Note.LEVEL_UNVERIFIED,)
    return PackageLayout(Kind.LEVEL, (level,), notes=notes)


def _profile_layout(names: Sequence[str]) -> PackageLayout:
    documents = [document_named(name, domain) for name in names if (domain := player_domain(name))]
    packages: defaultdict[str, list[str]] = defaultdict(list)
    for name in names:
        if folder := _PROFILE_PACKAGE.match(name):
            packages[folder[0]].append(name[folder.end() :])
    levels: list[LevelDocuments] = []
    notes: set[Note] = set()
    for prefix, inside in packages.items():
        if any(name.lower() in DOCUMENT_NAMES for name in inside):
            layout = package_layout(inside, prefix)
            levels += layout.levels
            documents += filter(None, [layout.manifest, *layout.documents])
            notes.update(layout.notes)
    manifest = document_named(PROFILE_MANIFEST, "ProfileManifest")
    return PackageLayout(Kind.PROFILE, tuple(levels), manifest, tuple(documents), tuple(sorted(notes)))
