"""Preflight: a package's partition, from its metadata alone. Nothing here reads a level."""

from functools import lru_cache
from time import perf_counter

from msgspec import Struct
from msgspec.structs import replace

from levelshift.catalogue.archives import named_like_archive
from levelshift.catalogue.layout import Document, LevelDocuments, PackageLayout, metadata_limit
from levelshift.catalogue.opening import OpenFailure, OpenPackage, read_document
from levelshift.catalogue.stamps import PackageStamp, digest_of_upload, file_in_upload
from levelshift.catalogue.store import Store
from levelshift.catalogue.tar import Tar, TarScan
from levelshift.disk.swap import being_written, modified
from levelshift.encoding import BLOB
from levelshift.engine import Metadata, Target, read_metadata, take_census
from levelshift.problems import DamagedError, NewerGenerationError, PackageError, Reason, RefusedError
from levelshift.reasons import left_alone
from levelshift.results import (
    NO_GENERATION,
    PACKAGE_AT_FAULT,
    Card,
    Container,
    DomainRow,
    Kind,
    Note,
    Outcome,
    Partition,
    Result,
    Stamps,
    blank_result,
)
from levelshift.spelling import path_columns
from levelshift.stages.discover import (
    Candidate,
    Identification,
    Package,
    Search,
    discover,
    discover_package,
    found_named,
    open_package,
    search_folder,
)
from levelshift.stages.rows import census_rows, declared_row, noting_checksum, problem_row, root_row
from levelshift.stages.run_setup import RunSetup


class PreflightResult(Struct, frozen=True, gc=False):
    """A package, with the result that stands unless it goes on to be migrated."""

    found: Candidate
    result: Result
    must_open: bool
    """Only its content can decide, so even a preflight opens it."""

    @property
    def path(self) -> str:
        """Relative to the catalogue."""
        return self.found.path


class Judgement(Struct, frozen=True, gc=False):
    """What the metadata or manifest alone says."""

    partition: Partition
    rows: tuple[DomainRow, ...] = ()
    problem: PackageError | None = None


def preflight(setup: RunSetup, package: Package) -> PreflightResult | None:
    """Partition one package. None if it turns out to be no package."""
    preflighted = _preflight(setup, package)
    if preflighted and preflighted.result.reason and package.stamp is None:
        # A problem is stored with a stamp of the upload that had it. The stamp must be older than the
        # reading, or it could be that of a later upload. So the package is stamped, and then read again.
        again = discover_package(setup, package.found)
        package = replace(package, stamp=again.stamp) if package.problem else again
        preflighted = _preflight(setup, package)
    if preflighted is None or package.stamp is None:
        return preflighted
    if not preflighted.must_open:
        return replace(preflighted, result=concluded(setup, package, preflighted.result))
    # `migrate` will open it and conclude its result. This result stands only if the run stops before that,
    # and a problem then needs its stamp, or it would pass for a new one.
    if preflighted.result.reason:
        return replace(preflighted, result=with_stamps(preflighted.result, package.stamp, is_checked=False))
    return preflighted


def finds_a_package(setup: RunSetup, search: Search) -> bool:
    """Whether searching a folder finds one. What merely cannot be read is none."""
    for found in search_folder(setup, search):
        discovered = discover(setup, found) if isinstance(found, Candidate) else Identification()
        package = _preflight(setup, discovered.package) if discovered.package else None
        if package and package.result.outcome not in (Outcome.FAILED, Outcome.CHANGED):
            return True
        if discovered.search and finds_a_package(setup, discovered.search):
            return True
    return False


def concluded(setup: RunSetup, package: Package, result: Result) -> Result:
    """A package's result once all is read, with the stamps by which a later run knows the same upload.

    A package that is damaged only because it is half written becomes `changed`.
    """
    path = f"{setup.root}/{package.found.path}"
    stamp = package.stamp
    result = with_stamps(result, stamp, is_checked=setup.deep)
    stamps = result.stamps or Stamps(None)
    if result.outcome is Outcome.DAMAGED:
        if name := file_in_upload(path, package.listing):
            return left_alone(result, being_written(name))
        again = discover_package(setup, package.found).stamp
        if stamp and (again is None or again.extent != stamp.extent):
            return left_alone(result, modified(path))
    # Hashing the content reads whole archives, which a plain preflight must not do.
    if result.outcome in PACKAGE_AT_FAULT and (setup.deep or setup.tolerates_known):
        return replace(result, stamps=replace(stamps, content=digest_of_upload(path, package.listing)))
    return result


def with_stamps(result: Result, stamp: PackageStamp | None, *, is_checked: bool) -> Result:
    """The result with this stamp stored in it. Unlike `concluded`, this looks at no file."""
    if stamp is None:
        return replace(result, stamps=Stamps(None, is_checked=is_checked))
    stamps = Stamps(stamp.text, None, is_checked, stamp.extent)
    return replace(result, stamps=stamps, package_size=stamp.size)


@lru_cache(maxsize=256)
def judge(level: LevelDocuments, generation: int | None, claim: int, target: Target) -> Judgement:
    """The partition of a level whose metadata is sound. Nearly all packages get one of a few verdicts."""
    assert level.metadata is not None
    # Nobody can check a protected level, so its claim never calls for a rewrite.
    lacks_claim = claim < target.required and not level.protected
    is_outdated = lacks_claim or generation != target.ceilings["LevelMeta"]
    rows = (
        root_row(level.metadata, generation, Outcome.PENDING if is_outdated else Outcome.CURRENT, target),
        declared_row(level, claim, target),
    )
    if claim > target.required:
        return Judgement(Partition.REFUSE, rows, NewerGenerationError("Level", claim, target.required))
    return Judgement(Partition.MIGRATE if is_outdated else Partition.CURRENT, rows)


def load_metadata(store: Store, document: Document, target: Target) -> tuple[bytes, Metadata]:
    """A level's metadata, with its bytes."""
    try:
        data = read_document(store, document)
    except PackageError as problem:
        return b"", Metadata(None, None, problem)
    return data, read_metadata(data, document.codec, target)


def unsound_metadata(document: Document, metadata: Metadata, target: Target) -> Judgement:
    """The verdict on metadata that has a problem in place of a card."""
    problem = metadata.problem
    assert problem is not None
    rows = (
        () if metadata.generation is None else (problem_row(document, metadata.generation, problem, target),)
    )
    return Judgement(_partition_of(problem), rows, problem.in_document(document.name))


def no_level(metadata: Document) -> DamagedError:
    """The problem of metadata that stands alone."""
    return DamagedError(Reason.NO_LEVEL, f"{metadata.name} has no level.json or level.blob beside it")


def notes_of(layout: PackageLayout, found: Candidate) -> tuple[Note, ...]:
    """What is remarkable about a package's documents and where it lies."""
    if found.ancestry.nested:
        return (*layout.notes, Note.NESTED)
    return layout.notes


def _preflight(setup: RunSetup, package: Package) -> PreflightResult | None:
    started = perf_counter()
    found = package.found
    opened = None
    try:
        opened = open_package(setup, package, _metadata_scan(setup.target))
        if opened is None:
            return None
        if isinstance(opened, OpenPackage):
            return _preflight_opened(setup, found, opened, started)
        unopened = opened
    except Exception as error:
        unopened = OpenFailure(error)
        if isinstance(opened, OpenPackage):
            unopened = OpenFailure(error, opened.store.container, opened.layout)
    finally:
        if isinstance(opened, OpenPackage):
            opened.store.close()
    return _preflight_unopened(setup, package, unopened)


def _preflight_opened(
    setup: RunSetup, found: Candidate, opened: OpenPackage, started: float
) -> PreflightResult:
    store = opened.store
    layout = opened.layout
    card = None
    if layout.kind is Kind.LEVEL:
        card, verdict = _judge_level(store, layout.levels[0], setup.target)
    else:
        verdict = _judge_root(store, layout.every_document[0], setup.target)
    # These have no claim that would speak for the documents inside.
    is_undecided = layout.kind is Kind.PROFILE or (layout.kind is Kind.COLLECTION and setup.reads_library)
    is_pending = is_undecided or verdict.partition is Partition.MIGRATE
    result = Result(
        *path_columns(found.path),
        layout.kind,
        store.container,
        card,
        claim_after=card.claim if card else None,
        partition=verdict.partition,
        outcome=Outcome.PENDING if is_pending else Outcome.CURRENT,
        notes=notes_of(layout, found),
        seconds=perf_counter() - started,
        domains=verdict.rows,
        package_size=store.seen[store.path].st_size if store.path in store.seen else None,
    )
    if verdict.problem:
        return PreflightResult(found, left_alone(result, verdict.problem), setup.deep)
    return PreflightResult(found, result, setup.deep or is_undecided)


def _judge_level(store: Store, level: LevelDocuments, target: Target) -> tuple[Card | None, Judgement]:
    if level.metadata is None:
        partition = Partition.CURRENT if level.protected else Partition.MIGRATE
        return Card(), Judgement(partition, (declared_row(level, NO_GENERATION, target),))
    data, metadata = load_metadata(store, level.metadata, target)
    if metadata.card is None:
        verdict = unsound_metadata(level.metadata, metadata, target)
        card = None
        if verdict.partition is Partition.REFUSE:  # a later release can say whose it is
            card = read_metadata(data, level.metadata.codec, target.newest).card
        return card, replace(verdict, rows=noting_checksum(verdict.rows, level.metadata, data))
    verdict = judge(level, metadata.generation, metadata.card.claim, target)
    # A tar is read only as far as its metadata, so its level may yet come.
    if level.level is None and not (isinstance(store, Tar) and not store.complete):
        verdict = Judgement(verdict.partition, verdict.rows[:1], verdict.problem or no_level(level.metadata))
    if level.metadata.codec is BLOB:
        verdict = replace(verdict, rows=noting_checksum(verdict.rows, level.metadata, data))
    return metadata.card, verdict


def _judge_root(store: Store, document: Document, target: Target) -> Judgement:
    """Judge a package by the census of its manifest, or of the one document that it is."""
    try:
        data = read_document(store, document)
    except PackageError as problem:
        rows = (problem_row(document, None, problem, target),)
        return Judgement(Partition.UNREADABLE, rows, problem.in_document(document.name))
    census = take_census(data, document.codec, document.domain, target)
    found = noting_checksum(census_rows(document, census, target), document, data)
    if census.problem:
        return Judgement(_partition_of(census.problem), found, census.problem.in_document(document.name))
    return Judgement(Partition.MIGRATE if census.outdated else Partition.CURRENT, found)


def _partition_of(problem: PackageError) -> Partition:
    return Partition.REFUSE if isinstance(problem, RefusedError) else Partition.UNREADABLE


def _preflight_unopened(setup: RunSetup, package: Package, unopened: OpenFailure) -> PreflightResult | None:
    found = package.found
    if not _deserves_row(package, unopened):
        return None
    result = blank_result(found.path, container=unopened.container)
    if layout := unopened.layout:
        result = replace(result, kind=layout.kind, notes=notes_of(layout, found))
    return PreflightResult(found, left_alone(result, unopened.problem), must_open=False)


def _deserves_row(package: Package, unopened: OpenFailure) -> bool:
    """Whether a file that cannot be opened gets a row. It may never have been meant as a package."""
    if unopened.layout or package.problem:
        return True
    if isinstance(unopened.problem, FileNotFoundError):
        return named_like_archive(package.found.path)  # otherwise most likely an uploader's temporary file
    return not (package.found.ancestry.media and isinstance(unopened.problem, PackageError))


@lru_cache(maxsize=4)
def _metadata_scan(target: Target) -> TarScan:
    """Read a tar only as far as the document that decides."""

    def decides(name: str, content: bytes) -> bool:
        if name.lower() != "metadata.blob":
            return name.lower() in ("metadata.json", "collection.json")
        # A metadata.json further on would win, which matters only if there is something to do.
        metadata = read_metadata(content, BLOB, target)
        is_claimed = metadata.card is not None and metadata.card.claim == target.required
        return is_claimed and metadata.generation == target.ceilings["LevelMeta"]

    return TarScan(metadata_limit, decides)


def preflight_named(setup: RunSetup, path: str) -> PreflightResult:
    """Preflight a package that a user names. What is no package gets a row too, which says so."""
    found = found_named(setup, path)
    package = discover_package(setup, found)
    if package.listing and not package.listing.documents:
        result = blank_result(path, container=Container.FOLDER)
        problem = DamagedError(Reason.NO_PACKAGE, "the folder has no metadata, level or collection document")
    elif preflighted := preflight(setup, package):
        return preflighted
    else:
        result = blank_result(path)
        problem = DamagedError(Reason.NOT_AN_ARCHIVE, "it is not the archive of a level or collection")
    return PreflightResult(found, left_alone(result, problem), must_open=False)
