"""Everything that a generation's folder needs. See docs/adding-a-generation.md."""

from typing import Annotated

from levelshift.encoding.records import After, Field, Items, MemberRole, Record, Slot, Snapshot, Was
from levelshift.encoding.values import ABSENT, NEVER, ZERO_GUID, Absent, Item, Opaque, Span, Timestamp
from levelshift.encoding.wire import (
    F32,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    Child,
    Children,
    Guid,
    JsonOnly,
    KeyedBy,
    Many,
    Override,
    Version,
)
from levelshift.engine.losses import Losses
from levelshift.engine.nesting import Around, NestedDomain
from levelshift.engine.releases import Release
from levelshift.engine.steps import carry, computes, computes_each, rebuild, required, retires, step

__all__ = [
    "ABSENT",
    "F32",
    "I8",
    "I16",
    "I32",
    "I64",
    "NEVER",
    "U8",
    "U16",
    "U32",
    "ZERO_GUID",
    "Absent",
    "After",
    "Annotated",
    "Around",
    "Child",
    "Children",
    "Field",
    "Guid",
    "Item",
    "Items",
    "JsonOnly",
    "KeyedBy",
    "Losses",
    "Many",
    "MemberRole",
    "NestedDomain",
    "Opaque",
    "Override",
    "Record",
    "Release",
    "Slot",
    "Snapshot",
    "Span",
    "Timestamp",
    "Version",
    "Was",
    "carry",
    "computes",
    "computes_each",
    "rebuild",
    "required",
    "retires",
    "step",
]
