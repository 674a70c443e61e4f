"""What `domains` prints."""

from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter

from levelshift.cli.tables import table
from levelshift.engine import DomainInfo, Target, plan_of


def domain_lines(target: Target) -> Iterator[str]:
    """A table of the domains, one of their steps, and the plan of a generation."""
    domains = target.domains()
    yield f"At {target.release}, the required generation is {target.required}."
    yield ""
    yield from table(("Domain", "born", "ceiling", "in a level", "chain"), [_row(each) for each in domains])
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


def _row(domain: DomainInfo) -> tuple[object, ...]:
    chain = " -> ".join(map(str, domain.chain)) or "refused: not born yet"
    return domain.name, domain.born, domain.ceiling, "yes" if domain.in_level else "", chain
