"""The engine reads and migrates documents. The rest of levelshift uses only the names here."""

from levelshift.engine.census import Census, problem_to_report, take_census
from levelshift.engine.comparing import Difference, differences
from levelshift.engine.deep import DeepFindings, MediaResource
from levelshift.engine.documents import DocumentUpgrade, upgrade_document
from levelshift.engine.ids.flaws import Flaw, FlawKind
from levelshift.engine.ids.preservation import (
    DocumentVersions,
    check_ids,
    entry_id,
    may_change_ids,
    touches_ids,
)
from levelshift.engine.loader import load_registry
from levelshift.engine.losses import losses_of_package
from levelshift.engine.metadata import Metadata, exported_generation, read_metadata
from levelshift.engine.plan import MemberPlan, plan_of
from levelshift.engine.printing import guess_domain, to_json, with_controls_escaped
from levelshift.engine.proof import prove
from levelshift.engine.registry import Registry
from levelshift.engine.releases import Release, label
from levelshift.engine.target import DomainInfo, StepInfo, Target

__all__ = [
    "Census",
    "DeepFindings",
    "Difference",
    "DocumentUpgrade",
    "DocumentVersions",
    "DomainInfo",
    "Flaw",
    "FlawKind",
    "MediaResource",
    "MemberPlan",
    "Metadata",
    "Registry",
    "Release",
    "StepInfo",
    "Target",
    "check_ids",
    "differences",
    "entry_id",
    "exported_generation",
    "guess_domain",
    "label",
    "load_registry",
    "losses_of_package",
    "may_change_ids",
    "plan_of",
    "problem_to_report",
    "prove",
    "read_metadata",
    "take_census",
    "to_json",
    "touches_ids",
    "upgrade_document",
    "with_controls_escaped",
]
