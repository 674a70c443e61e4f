"""`diff`: two packages or documents, paired document by document and compared by value."""

import os
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from levelshift.catalogue.layout import Document
from levelshift.catalogue.opening import OpenPackage, read_document
from levelshift.engine import (
    Difference,
    Registry,
    Target,
    differences,
    guess_domain,
    load_registry,
    read_metadata,
    upgrade_document,
)
from levelshift.errors import RunError, UsageError
from levelshift.problems import DamagedError, PackageError, Problem, Reason, RefusedError
from levelshift.results import Kind, Note
from levelshift.run.driver import NEEDS_ATTENTION
from levelshift.run.options import Options
from levelshift.single.confinement import call_in_worker
from levelshift.single.opening import (
    UNNAMED_DOMAIN,
    existing_place,
    open_named,
    setup_beside,
    stem_of,
    stopping_on_problem,
)
from levelshift.spelling import readable
from levelshift.stages.migrate import migrate
from levelshift.stages.plan import Rewrite
from levelshift.stages.preflight import preflight_named

_FIRST_FEW = 10
_LONGEST_VALUE = 60


class DocumentDifferences(Struct, frozen=True):
    """How one document differs."""

    old: str | None
    """Its name in the first package. None if only the second has it."""
    new: str | None
    differences: list[Difference]
    has_more: bool = False
    """Whether the limit left some out."""


class Comparison(Struct, frozen=True):
    """How two packages or documents differ. `diff --json` prints exactly this."""

    is_same: bool
    exit_code: int
    target: str | None
    """The release to which both were migrated first, if any."""
    compared: int
    """How many documents there are on either side."""
    documents: list[DocumentDifferences]
    """Those that differ."""


class _ComparedPackage(Struct, frozen=True):
    """One of the two packages to compare. A bare file is a package of one document."""

    path: str
    place: str
    opened: OpenPackage
    documents: Mapping[str, Document]
    """By a name that is the same in every encoding and container."""

    @property
    def is_bare(self) -> bool:
        return self.opened.layout.kind is Kind.DOCUMENT

    def read(self, document: Document) -> bytes:
        with stopping_on_problem(_cannot_read(self.path, document)):
            if document.encrypted:  # two of these can still be equal byte for byte
                return self.opened.store.read(document.name, document.limit)
            return read_document(self.opened.store, document)


class _ComparedDocument(Struct, frozen=True):
    """One side's document, as it is compared."""

    path: str
    document: Document
    data: bytes


def compare_named(old_path: str, new_path: str, limit: int, options: Options) -> Comparison:
    """Compare what is at two paths. A bare file is compared with the one document that it can stand for."""
    named = [(path, existing_place(path, None)) for path in (old_path, new_path)]
    work = partial(_compare_places, named, options.to, options.migrations, limit)
    return call_in_worker(work, options, f"cannot compare {old_path} with {new_path}")


def _compare_places(
    named: Sequence[tuple[str, str]], to: int | str | None, migrations: str | None, limit: int
) -> Comparison:
    registry = load_registry(migrations)
    target = None if to is None else Target(registry, to)
    with ExitStack() as stores:
        old, new = _aligned(*(_open(path, place, registry, stores) for path, place in named))
        old_edits = _migrated(old, target, migrations) if target else {}
        # If --migrations brings the target, the second package is what the game itself saved. It is there
        # to test the new steps, so they must not run on it.
        tests_new_steps = target and any(each.number <= target.release.mg for each in registry.extra_history)
        new_edits = _migrated(new, target, migrations) if target and not tests_new_steps else {}
        keys = {**old.documents, **new.documents}
        differing = []
        for key in keys:
            first = old.documents.get(key)
            second = new.documents.get(key)
            if first is None or second is None:
                differing.append(DocumentDifferences(_name(first), _name(second), []))
                continue
            before = _ComparedDocument(old.path, first, old_edits.get(first.name) or old.read(first))
            after = _ComparedDocument(new.path, second, new_edits.get(second.name) or new.read(second))
            if found := _compare(before, after, registry, limit):
                differing.append(found)
    exit_code = NEEDS_ATTENTION if differing else 0
    return Comparison(not differing, exit_code, str(target.release) if target else None, len(keys), differing)


def first_differences(document: Document, old: bytes, new: bytes, registry: Registry) -> DocumentDifferences:
    """The first few changes that an upgrade makes to a document, for `inspect`. Raises its problem."""
    codec = document.codec
    found = differences(old, codec, new, codec, document.domain, registry, _LONGEST_VALUE)
    return _first(found, _FIRST_FEW, document, document)


def _open(path: str, place: str, registry: Registry, stores: ExitStack) -> _ComparedPackage:
    with stopping_on_problem(f"cannot read {path}"):
        opened = open_named(place)
    stores.enter_context(closing(opened.store))
    documents = opened.layout.every_document
    wrapping = ""
    if Note.WRAPPED in opened.layout.notes:
        wrapping = posixpath.dirname(documents[0].name) + "/"
    side = _ComparedPackage(
        path, place, opened, {stem_of(each.name.removeprefix(wrapping)): each for each in documents}
    )
    if documents[0].domain != UNNAMED_DOMAIN:
        return side
    domain = guess_domain(side.read(documents[0]), documents[0].codec, registry)
    return _as_domain(side, domain or UNNAMED_DOMAIN)


def _aligned(old: _ComparedPackage, new: _ComparedPackage) -> tuple[_ComparedPackage, _ComparedPackage]:
    """The same two, with the documents that are to be compared under the same keys."""
    if old.is_bare and new.is_bare:
        domains = {_only(old).domain, _only(new).domain} - {UNNAMED_DOMAIN}
        if not domains:
            raise UsageError(f"neither {old.path} nor {new.path} is a document of the game")
        if len(domains) > 1:
            raise _unlike(old, _only(old).domain, new, _only(new).domain)
        (domain,) = domains
        return _as_domain(old, domain), _as_domain(new, domain)
    if old.is_bare:
        return old, _counterpart(new, old)
    if new.is_bare:
        return _counterpart(old, new), new
    if old.opened.layout.kind is not new.opened.layout.kind:
        raise _unlike(old, old.opened.layout.kind, new, new.opened.layout.kind)
    return old, new


def _counterpart(package: _ComparedPackage, bare: _ComparedPackage) -> _ComparedPackage:
    """Narrow a package to the one document that a bare file can be compared with."""
    ((key, wanted),) = bare.documents.items()
    fitting = [document for document in package.documents.values() if document.domain == wanted.domain]
    if len(fitting) > 1:
        fitting = [each for each in fitting if stem_of(posixpath.basename(each.name)) == stem_of(wanted.name)]
    if len(fitting) != 1:
        raise UsageError(
            f"cannot tell which document of {package.path} to compare with {bare.path}; "
            "take it out with 'levelshift cat --raw', and compare the two files"
        )
    return replace(package, documents={key: fitting[0]})


def _only(bare: _ComparedPackage) -> Document:
    (document,) = bare.documents.values()
    return document


def _as_domain(bare: _ComparedPackage, domain: str) -> _ComparedPackage:
    return replace(bare, documents={domain: replace(_only(bare), domain=domain)})


def _unlike(old: _ComparedPackage, old_kind: str, new: _ComparedPackage, new_kind: str) -> UsageError:
    return UsageError(f"{old.path} is a {old_kind} and {new.path} is a {new_kind}; give two of one kind")


def _migrated(side: _ComparedPackage, target: Target, migrations: str | None) -> dict[str, bytes]:
    """By name, the documents that an upgrade would write."""
    cannot = f"cannot migrate {side.path} to {target.release}"
    if side.is_bare:
        with stopping_on_problem(cannot):
            return _migrated_document(_only(side), side.read(_only(side)), target)
    setup = setup_beside(side.place, target.release.gv, migrations)
    with closing(migrate(setup, preflight_named(setup, os.path.basename(side.place)))) as plan:
        if plan.result.problem and not _is_a_misfit(plan.result.problem):
            raise RunError(f"{cannot}: {plan.result.problem.message}")
        edits = plan.edits if isinstance(plan, Rewrite) else ()
        return {edit.name: edit.new for edit in edits}


def _migrated_document(document: Document, data: bytes, target: Target) -> dict[str, bytes]:
    claim = None
    if document.domain == "LevelMeta":
        card = read_metadata(data, document.codec, target).card
        # The upgrade of a whole package raises the claim like this, and so does the game's editor.
        if card and card.claim < target.required:
            claim = target.required
    upgraded = upgrade_document(data, document.codec, document.domain, target, claim=claim, deep=True)
    if upgraded.census.problem and not _is_a_misfit(upgraded.census.problem.problem):
        raise upgraded.census.problem
    return {document.name: upgraded.data or data}


def _is_a_misfit(problem: Problem) -> bool:
    """Whether a blob does not fit levelshift's layout. The comparison shows that as a difference."""
    return problem.reason is Reason.BAD_BLOB


def _compare(
    old: _ComparedDocument, new: _ComparedDocument, registry: Registry, limit: int
) -> DocumentDifferences | None:
    first = old.document
    second = new.document
    if first.encrypted or second.encrypted:
        if old.data == new.data:
            return None
        raise RunError(f"cannot compare {first.name} with {second.name} without the password")
    with stopping_on_problem(f"cannot compare {first.name} with {second.name}"):
        found = differences(old.data, first.codec, new.data, second.codec, first.domain, registry)
        try:
            compared = _first(found, limit, first, second)
        except PackageError:
            _raise_own_problem(old, registry)
            _raise_own_problem(new, registry)
            raise
    return compared if compared.differences else None


def _raise_own_problem(content: _ComparedDocument, registry: Registry) -> None:
    """Read one document alone and raise its problem, since a comparison does not say which side had it."""
    document = content.document
    with stopping_on_problem(_cannot_read(content.path, document)):
        newest = Target(registry, None)
        alone = upgrade_document(content.data, document.codec, document.domain, newest, deep=True)
        if isinstance(alone.census.problem, DamagedError | RefusedError):
            raise alone.census.problem


def _cannot_read(path: str, document: Document) -> str:
    if os.path.basename(path) == document.name:
        return f"cannot read {path}"
    return f"cannot read {document.name} of {path}"


def _first(found: Iterator[Difference], limit: int, old: Document, new: Document) -> DocumentDifferences:
    """Take differences up to the limit. Only one more is looked for, since a level can have a million."""
    taken = list(islice(found, limit))
    return DocumentDifferences(_name(old), _name(new), taken, has_more=next(found, None) is not None)


def _name(document: Document | None) -> str | None:
    return readable(document.name) if document else None
