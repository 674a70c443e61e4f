"""`inspect`: one package's documents, its verdict, what an upgrade would do to it, and what past runs did."""

import os
from collections.abc import Iterable
from contextlib import closing, suppress
from functools import partial
from itertools import chain

from msgspec import Struct
from msgspec.structs import replace

from levelshift.catalogue.archives import named_like_archive
from levelshift.catalogue.layout import DOCUMENT_NAMES, Document
from levelshift.catalogue.store import encrypted
from levelshift.engine import StepInfo, Target, take_census
from levelshift.errors import UsageError
from levelshift.problems import PackageError, Problem, Reason
from levelshift.report.writing.oldest import GameVersions
from levelshift.results import Basis, Container, Outcome, PackageRow, Result
from levelshift.run.options import Options
from levelshift.single.confinement import call_in_worker
from levelshift.single.diff import DocumentDifferences, first_differences
from levelshift.single.history import PastChange, history_of
from levelshift.single.opening import existing_place, setup_beside, target_at
from levelshift.spelling import readable
from levelshift.stages.documents import Findings
from levelshift.stages.migrate import migrate
from levelshift.stages.plan import Rewrite
from levelshift.stages.preflight import PreflightResult, preflight_named
from levelshift.stages.run_setup import RunSetup
from levelshift.state.runs import UndoableRun


class EnvelopeGroup(Struct, frozen=True):
    """The envelopes of one domain at one generation in a document."""

    domain: str
    depth: int
    generation: int | None
    ceiling: int | None
    envelopes: int
    outcome: Outcome


class DocumentInfo(Struct, frozen=True):
    """One document, and the envelopes in it."""

    name: str
    encoding: str
    bytes: int | None
    problem: str | None
    tree: list[EnvelopeGroup]


class Inspection(Struct, frozen=True):
    """One package explained. `inspect --json` prints exactly this."""

    target: str
    package: PackageRow
    documents: list[DocumentInfo]
    changes: list[StepInfo]
    min_generation_after_upgrade: int | None
    history: list[UndoableRun]
    """The runs that journalled a change to it and still have their undo data."""
    needs_deep: bool
    """Its metadata looks current, so only a run with `--deep` comes to this verdict."""
    differences: list[DocumentDifferences]
    """The first few changes that an upgrade would make to each document."""
    past: list[PastChange]
    """What each run of `history` did to it."""
    history_problem: str | None
    """Why `history` may lack runs."""


def inspect_package(path: str, catalogue: str | None, options: Options) -> Inspection:
    """Put one package through preflight and migrate, as `--deep` would, and look it up in the journal."""
    place = existing_place(path, catalogue)
    if os.path.basename(place).lower() in DOCUMENT_NAMES and not os.path.isdir(place):
        place = os.path.dirname(place)
    os.stat(place)  # raises if we may not see it, which would otherwise be taken for no package
    target = target_at(place, catalogue, options.to, options.migrations)
    setup = setup_beside(place, target.release.gv, options.migrations)
    return call_in_worker(partial(_inspect, setup, path, place), options, f"cannot inspect {path}")


def _inspect(setup: RunSetup, path: str, place: str) -> Inspection:
    target = setup.target
    package = preflight_named(setup, os.path.basename(place))
    if _is_no_package(package):
        raise UsageError(
            f"{path} is not a package; give one package, or run 'levelshift preflight' on a catalogue"
        )
    result = package.result
    rewrite = None
    findings = Findings(keeps_contents=True)
    if package.must_open:
        with closing(migrate(setup, package, findings)) as plan:
            result = plan.result
            rewrite = plan if isinstance(plan, Rewrite) else None
    if findings.ran_out_of_memory:
        raise MemoryError  # half of its documents would be a misleading answer
    documents = _contents_in_order(findings)
    current = {document.name: data for document, data in documents.items() if isinstance(data, bytes)}
    past = history_of(place, current)
    # What a run without --deep would say, which reads only the metadata.
    shallow = preflight_named(replace(setup, deep=False), package.path).result
    return Inspection(
        target=str(target.release),
        package=GameVersions(target.registry).row_of(result),
        documents=[_describe(document, data, target) for document, data in documents.items()],
        changes=_pending_steps(result, target),
        min_generation_after_upgrade=rewrite.claim if rewrite else None,
        history=past.runs,
        needs_deep=shallow.outcome is Outcome.CURRENT and result.outcome is not Outcome.CURRENT,
        differences=_pending_differences(rewrite, documents, target) if rewrite else [],
        past=past.changes,
        history_problem=past.problem,
    )


def _is_no_package(package: PreflightResult) -> bool:
    """Whether a run would give it no row."""
    result = package.result
    if result.reason == Reason.NO_PACKAGE:
        return result.container is Container.FOLDER
    is_plain_file = result.reason == Reason.NOT_AN_ARCHIVE and result.container is Container.OTHER
    return is_plain_file and not named_like_archive(package.path)


def _contents_in_order(findings: Findings) -> dict[Document, bytes | Problem]:
    """Each document's bytes, or why it cannot be read. The verdict says why a whole package cannot."""
    contents: dict[Document, bytes | Problem] = {}
    for document in findings.layout.every_document if findings.layout else ():
        if document in findings.contents:
            contents[document] = findings.contents[document]
        elif document.encrypted:  # a migration does not try to read a protected level
            contents[document] = encrypted().problem
    return contents


def _describe(document: Document, data: bytes | Problem, target: Target) -> DocumentInfo:
    if isinstance(data, Problem):
        return DocumentInfo(readable(document.name), document.codec.name, None, readable(data.message), [])
    census = take_census(data, document.codec, document.domain, target)
    tree = [
        EnvelopeGroup(domain, depth, seen.generation, target.ceilings.get(domain), count, seen.outcome)
        for domain, depth in target.outline(document.domain).items()
        for seen, count in census.counts.items()
        if seen.domain == domain
    ]
    problem_text = readable(str(census.problem)) if census.problem else None
    return DocumentInfo(readable(document.name), document.codec.name, len(data), problem_text, tree)


def _pending_steps(result: Result, target: Target) -> list[StepInfo]:
    if result.outcome is not Outcome.PENDING:
        return []
    read = (row for row in result.domains if row.basis is Basis.READ)
    steps = (target.steps(row.domain, row.from_generation or 0, row.to_generation or 0) for row in read)
    return list(dict.fromkeys(chain.from_iterable(steps)))


def _pending_differences(
    rewrite: Rewrite, documents: Iterable[Document], target: Target
) -> list[DocumentDifferences]:
    edits = {edit.name: edit for edit in rewrite.edits}
    found = []
    for document in documents:
        if edit := edits.get(document.name):
            with suppress(PackageError):  # the verdict and the steps stand without them
                found.append(first_differences(document, edit.old, edit.new, target.registry))
    return found
