"""The Python API: one function for each command. docs/reference/python.md describes them."""

from levelshift.api.packages import cat, check, diff, domains, inspect, target
from levelshift.api.runs import preflight, rollback, upgrade
from levelshift.api.upkeep import catalogue_target, history, init, prune, status, summarise, write_sample

__all__ = [
    "cat",
    "catalogue_target",
    "check",
    "diff",
    "domains",
    "history",
    "init",
    "inspect",
    "preflight",
    "prune",
    "rollback",
    "status",
    "summarise",
    "target",
    "upgrade",
    "write_sample",
]
