"""Migrate: open one package, have its documents migrated in memory, and make a plan of that."""

from contextlib import ExitStack
from time import perf_counter

from msgspec.structs import replace

from levelshift.catalogue.baseline import PackageBaseline, true_cause
from levelshift.catalogue.opening import EVERY_DOCUMENT, OpenFailure, OpenPackage
from levelshift.catalogue.store import Store, file_of
from levelshift.catalogue.tar import Tar
from levelshift.catalogue.zip import Zip
from levelshift.engine import problem_to_report, read_metadata
from levelshift.problems import ChangedError, PackageError, Reason, RefusedError
from levelshift.reasons import left_alone
from levelshift.results import (
    UNKNOWN_DOMAIN,
    Card,
    Container,
    Kind,
    Note,
    Outcome,
    Partition,
    Result,
    Stamps,
)
from levelshift.stages.discover import Package, discover_package, open_package
from levelshift.stages.documents import DocumentMigrator, DocumentsResult, Findings
from levelshift.stages.plan import Edit, Leave, Plan, Rewrite
from levelshift.stages.preflight import PreflightResult, concluded, notes_of
from levelshift.stages.run_setup import RunSetup


def migrate(setup: RunSetup, package: PreflightResult, findings: Findings | None = None) -> Plan:
    """Plan one package's upgrade. It is read afresh, since it may have changed since its preflight.

    A caller who wants to know more than the plan passes `findings` to be filled in.
    """
    findings = findings or Findings()
    started = perf_counter()
    discovered = discover_package(setup, package.found)
    opened = None
    with ExitStack() as unless_rewritten:
        try:
            opened = _open_whole(setup, discovered)
            unless_rewritten.callback(opened.store.close)
            findings.layout = opened.layout
            plan = _plan(setup, package, opened, findings)
        except Exception as error:
            findings.note(error)
            findings.ran_out_of_memory = isinstance(error, MemoryError)
            cause = true_cause(error, opened.store.seen if opened else {})
            plan = Leave(package.path, left_alone(_without_unknown_row(package.result), cause))
        if isinstance(plan, Rewrite):
            unless_rewritten.pop_all()
    seconds = package.result.seconds + perf_counter() - started
    return replace(plan, result=concluded(setup, discovered, replace(plan.result, seconds=seconds)))


def _open_whole(setup: RunSetup, package: Package) -> OpenPackage:
    """Open a package for all of its documents, or raise why that cannot be done."""
    opened = None
    if package.listing is None or package.listing.documents:
        opened = open_package(setup, package, EVERY_DOCUMENT)
    if opened is None:
        raise ChangedError(Reason.REMOVED, "it is no longer a package")
    if isinstance(opened, OpenFailure):
        raise opened.problem
    return opened


def _plan(setup: RunSetup, package: PreflightResult, opened: OpenPackage, findings: Findings) -> Plan:
    store = opened.store
    whole = DocumentMigrator(setup, opened, findings).migrate_all()
    result = _result(package, opened, whole)
    findings.gaps = whole.gaps
    problem = whole.problem
    try:
        store.check()
    except PackageError as of_archive:
        findings.note(of_archive)
        problem = problem_to_report(problem, of_archive)
    problem = problem or _lack_of_room(store, whole.edits)
    if problem:
        return Leave(package.path, left_alone(replace(result, losses=()), true_cause(problem, store.seen)))
    if not whole.edits:
        return Leave(package.path, result)
    edits = whole.edits
    if package.found.ancestry.game_data:
        # Between a player's devices the newer file wins whole, so an upgrade must not make one newer.
        edits = tuple(
            replace(edit, mtime_ns=store.seen[file_of(store, edit.name)].st_mtime_ns) for edit in edits
        )
    once_written = _result_once_written(setup, result, opened, whole) if setup.deep else None
    return Rewrite(package.path, result, store, _baseline(setup, opened), edits, whole.claim, once_written)


def _lack_of_room(store: Store, edits: tuple[Edit, ...]) -> PackageError | None:
    """The problem of an archive that the edits would push over the game's limits."""
    if isinstance(store, Zip | Tar):
        total = sum(entry.size for entry in store.fingerprints())
        total += sum(len(edit.new) - len(edit.old) for edit in edits)
        try:
            store.limits.check("", 0, 0, total)
        except PackageError as problem:
            return problem
    return None


def _result(package: PreflightResult, opened: OpenPackage, whole: DocumentsResult) -> Result:
    layout = opened.layout
    result = replace(
        package.result,
        kind=layout.kind,
        container=opened.store.container,
        outcome=Outcome.PENDING if whole.edits else Outcome.CURRENT,
        problem=None,
        notes=(*notes_of(layout, package.found), *whole.gaps.ordered_notes),
        domains=whole.rows,
        losses=whole.losses,
    )
    if whole.card:
        result = _with_card(result, whole.card)
    # With no claim to go by, the census is such a package's preflight.
    if layout.kind is not Kind.LEVEL and isinstance(whole.problem, RefusedError):
        return replace(result, partition=Partition.REFUSE)
    if layout.kind is not Kind.LEVEL and whole.edits:
        return replace(result, partition=Partition.MIGRATE)
    return result


def _with_card(result: Result, card: Card) -> Result:
    return replace(result, card=card, claim_after=card.claim)


def _result_once_written(
    setup: RunSetup, result: Result, opened: OpenPackage, whole: DocumentsResult
) -> Result:
    """The result that the package will have once it is written, so that its upload is checked only once."""
    partition = Partition.CURRENT
    if opened.layout.kind is Kind.LEVEL:
        metadata = opened.layout.levels[0].metadata
        last = whole.edits[-1]
        if metadata is None:
            partition = Partition.MIGRATE
        elif last.name == metadata.name and (
            card := read_metadata(last.new, metadata.codec, setup.target).card
        ):
            result = _with_card(result, card)
    # A rewritten gzip has one member, and the steps may have filled or left a gap.
    notes = [
        note for note in result.notes if note is not Note.SEVERAL_MEMBERS and note not in whole.gaps.notes
    ]
    return replace(
        result,
        outcome=Outcome.CURRENT,
        partition=partition,
        notes=(*notes, *whole.gaps_once_written.ordered_notes),
        domains=whole.rows_once_written,
        losses=(),
        stamps=Stamps(None, is_checked=True),  # its numbers are known only once it is in place
    )


def _baseline(setup: RunSetup, opened: OpenPackage) -> PackageBaseline:
    store = opened.store
    baseline = PackageBaseline.of(store)
    if store.container is not Container.FOLDER:
        return baseline
    with_library = opened.layout.kind is Kind.COLLECTION and setup.reads_library
    return replace(baseline, folder=store.path, documents=frozenset(store.names), with_library=with_library)


def _without_unknown_row(result: Result) -> Result:
    return replace(result, domains=tuple(row for row in result.domains if row.domain != UNKNOWN_DOMAIN))
