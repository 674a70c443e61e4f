"""Everything that a generation's folder needs. See docs/adding-a-generation.md."""

from typing import Annotated

from msgspec.structs import replace

from levelshift.encoding.members import After, Field, MemberRole, Was
from levelshift.encoding.records import Items, Record, Slot, Snapshot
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
from levelshift.engine.carrying import carry, rebuild, required
from levelshift.engine.functions import (
    Around,
    built_in_ids,
    computes,
    computes_each,
    migrates_overrides,
    overrides_dropped,
    overrides_stay,
    retires,
    step,
)
from levelshift.engine.losses import Losses
from levelshift.engine.nesting import NestedDomain
from levelshift.engine.overrides import PrefabOverride
from levelshift.engine.releases import Release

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
    "PrefabOverride",
    "Record",
    "Release",
    "Slot",
    "Snapshot",
    "Span",
    "Timestamp",
    "Version",
    "Was",
    "built_in_ids",
    "carry",
    "computes",
    "computes_each",
    "migrates_overrides",
    "overrides_dropped",
    "overrides_stay",
    "rebuild",
    "replace",
    "required",
    "retires",
    "step",
]
