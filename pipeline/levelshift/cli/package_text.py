"""What `check`, `diff`, `inspect` and `domains` print. The caller makes other people's text safe to print."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import attrgetter

from levelshift.cli.history_text import history_lines
from levelshift.cli.problem_text import FROM_A_NEWER_GAME
from levelshift.cli.summary_text import REJECTIONS
from levelshift.cli.tables import count_of, size, table
from levelshift.engine import Difference, DomainInfo, Target, plan_of
from levelshift.report.writing.oldest import rejected_on_import
from levelshift.results import Loss, Outcome, PackageRow
from levelshift.single.check import CheckResults
from levelshift.single.diff import Comparison, DocumentDifferences
from levelshift.single.for_authors import Verdict
from levelshift.single.history import ChangeStanding, PastChange
from levelshift.single.inspect import DocumentInfo, Inspection
from levelshift.spelling import printable

_MOST_DOCUMENTS = 20
_MOST_LOSSES = 50
_LONGEST_VALUE = 60
_VERDICTS = {Outcome.CURRENT: "nothing to do", Outcome.PENDING: "an upgrade would migrate it"}
_STANDINGS = {
    ChangeStanding.STANDS: "this stands",
    ChangeStanding.ROLLED_BACK: "this was rolled back",
    ChangeStanding.NOT_APPLIED: "the originals are in place",
    ChangeStanding.CHANGED_SINCE: "the package has changed since",
}


def check_lines(checks: CheckResults) -> Iterator[str]:
    """What `check` prints on stdout, which can be sent to the author."""
    for package in checks.packages:
        headline, *rest = package.sentences
        yield headline
        for sentence in rest:
            yield f"  {sentence}"


def unchecked_lines(checks: CheckResults) -> Iterator[str]:
    """What `check` prints on stderr: why a package has no answer. These may name the server's paths."""
    for package in checks.packages:
        if package.verdict is Verdict.UNCHECKED:
            yield printable(f"cannot check {package.path}: {package.reason}: {package.message}")


def comparison_lines(comparison: Comparison) -> Iterator[str]:
    """All that `diff` prints."""
    migrated = f", once migrated to {comparison.target}" if comparison.target else ""
    compared = count_of(comparison.compared, "document")
    if comparison.is_same:
        yield f"No difference in {compared}{migrated}."
        return
    yield from _differences(comparison.documents, "raise --limit to see them")
    yield f"Differences in {len(comparison.documents):,} of {compared}{migrated}."


def _differences(documents: Sequence[DocumentDifferences], advice: str) -> Iterator[str]:
    """Each document with its differences. `advice` says how to see those that are left out."""
    for document in documents[:_MOST_DOCUMENTS]:
        yield _names_compared(document)
        for difference in document.differences:
            yield f"  {_difference(difference)}"
        if document.has_more:
            yield f"  and more; {advice}"
    if len(documents) > _MOST_DOCUMENTS:
        yield f"and {count_of(len(documents) - _MOST_DOCUMENTS, 'more document')}; see --json"


def _names_compared(document: DocumentDifferences) -> str:
    if document.new is None:
        return f"{document.old}: only in the first"
    if document.old is None:
        return f"{document.new}: only in the second"
    if document.old == document.new:
        return document.old
    return f"{document.old} -> {document.new}"


def _difference(difference: Difference) -> str:
    if difference.misfit:
        return f"! {difference.location or '/'}: {difference.misfit}"
    if difference.old is None:
        return f"+ {difference.location}: {difference.new}"
    if difference.new is None:
        return f"- {difference.location}: {difference.old}"
    return f"~ {difference.location}: {difference.old} -> {difference.new}"


def inspection_lines(inspection: Inspection) -> Iterator[str]:
    """All that `inspect` prints: the package, its documents, its verdict and its past."""
    package = inspection.package
    yield from _facts(package)
    for document in inspection.documents:
        yield ""
        yield from _document(document)
    yield ""
    yield f"Verdict at {inspection.target}: {package.outcome}"
    yield from _indented(_verdict(inspection))
    yield from _indented(_upgrade(inspection))
    for change in inspection.past:
        yield ""
        yield f"Run {change.run_id} upgraded it to {change.target}; {_STANDINGS[change.standing]}"
        yield from _indented(_past(change))
    if inspection.history:
        yield ""
        yield "Its originals are kept by:"
        yield from history_lines(inspection.history)
    if inspection.history_problem:
        yield ""
        yield f"Its past is not fully known: {inspection.history_problem}"


def _facts(package: PackageRow) -> Iterator[str]:
    yield f"{package.path}: {package.kind}, {package.container}"
    facts = [
        ("title", package.title),
        ("authors", ", ".join(package.authors or ())),
        ("id", package.level_id),
        ("version", package.level_version),
        ("claim", package.min_generation is not None and f"min_generation {package.min_generation}"),
        ("oldest_gv", package.oldest_gv or "none, or unknown"),
        ("notes", ", ".join(package.notes)),
    ]
    yield from table(None, [(name, value) for name, value in facts if value])


def _document(document: DocumentInfo) -> Iterator[str]:
    length = "" if document.bytes is None else f", {size(document.bytes)}"
    yield f"{document.name} ({document.encoding}{length})"
    rows = [
        ("  " * node.depth + node.domain, node.generation, node.ceiling, node.envelopes, node.outcome)
        for node in document.tree
    ]
    if rows:
        yield from table(("Domain", "generation", "ceiling", "envelopes", ""), rows)
    # A refusal's own sentence blames the SDK. The verdict names the game version instead.
    if document.problem and all(node.outcome is not Outcome.REFUSED for node in document.tree):
        yield f"  {document.problem}"


def _verdict(inspection: Inspection) -> Iterator[str]:
    package = inspection.package
    if package.reason:
        yield f"{package.reason}: {_cause(package)}"
        if inspection.needs_deep:
            yield "only a run with --deep finds this, since its metadata looks current"
    elif inspection.needs_deep:
        yield "only an upgrade with --deep would migrate it, since its metadata looks current"
    else:
        yield _VERDICTS[package.outcome]
    for cause in rejected_on_import(package):
        yield f"no game version opens a package that is {REJECTIONS[cause]}"


def _cause(package: PackageRow) -> str:
    if package.reason not in FROM_A_NEWER_GAME:
        return package.message or ""
    if package.saved_by:
        return f"saved by game version {package.saved_by} or later"
    return "saved by a game version that is newer than any that levelshift knows"


def _upgrade(inspection: Inspection) -> Iterator[str]:
    package = inspection.package
    for change in inspection.changes:
        move = f"{change.domain} {change.from_generation} -> {change.to_generation}"
        yield f"{move}: {change.description or change.step}"
    if inspection.min_generation_after_upgrade not in (None, package.min_generation):
        yield f"min_generation {package.min_generation} -> {inspection.min_generation_after_upgrade}"
    yield from _differences(inspection.differences, "'upgrade --into' and then 'diff' show them all")
    yield from _losses(package.losses)


def _past(change: PastChange) -> Iterator[str]:
    for row in change.domains:
        yield f"{row.domain} {row.from_generation} -> {row.to_generation}"
    replaced = ", ".join(change.documents[:_MOST_DOCUMENTS])
    if len(change.documents) > _MOST_DOCUMENTS:
        replaced += f" and {len(change.documents) - _MOST_DOCUMENTS:,} more"
    yield f"replaced {replaced}; 'cat --before' prints an original, and 'diff' compares it"
    yield from _losses(change.losses)


def _losses(losses: Sequence[Loss]) -> Iterator[str]:
    for loss in losses[:_MOST_LOSSES]:
        line = f"loss ({loss.kind}) in {loss.domain} at {loss.location}: {loss.old_value[:_LONGEST_VALUE]}"
        if loss.new_value:
            line += f" -> {loss.new_value[:_LONGEST_VALUE]}"
        if loss.count > 1:
            line += f" (stands for {loss.count:,} losses)"
        yield line
    if len(losses) > _MOST_LOSSES:
        yield f"and {len(losses) - _MOST_LOSSES:,} more losses; see --json"


def _indented(lines: Iterable[str]) -> Iterator[str]:
    return (f"  {line}" for line in lines)


def domain_lines(target: Target) -> Iterator[str]:
    """A table of the domains, one of their steps, and the plan of a generation."""
    domains = target.domains()
    yield f"At {target.release}, the required generation is {target.required}."
    yield ""
    header = ("Domain", "born", "ceiling", "in a level", "chain")
    yield from table(header, [_domain_row(each) for each in domains])
    yield ""
    steps = [
        (step.domain, f"{step.from_generation} -> {step.to_generation}", step.step, ", ".join(step.models))
        for domain in domains
        for step in target.steps(domain.name, 0)
    ]
    yield from table(("Domain", "step", "functions", "models that it changes"), steps)
    for generation, plans in groupby(plan_of(target), attrgetter("generation")):
        yield ""
        rows = [(each.model, each.member or "", each.change, each.overrides or "") for each in plans]
        yield from table(("Model", "member", f"in generation {generation}", "its overrides"), rows)


def _domain_row(domain: DomainInfo) -> tuple[object, ...]:
    chain = " -> ".join(map(str, domain.chain)) or "refused: not born yet"
    return domain.name, domain.born, domain.ceiling, "yes" if domain.in_level else "", chain
