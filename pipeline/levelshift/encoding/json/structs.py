"""Deriving msgspec types from the declarations, so that usual JSON is decoded without running Python."""

from collections.abc import Callable, Mapping
from functools import reduce
from operator import or_
from typing import Annotated, Any, Final, TypeAlias

import msgspec
from msgspec import Meta, Raw

from levelshift.encoding.records import Record
from levelshift.encoding.wire import Family, Integer, ListOf, Model, Scalar, Wire, records_in

StructFields: TypeAlias = list[tuple[str, Any] | tuple[str, Any, Any]]
"""As `msgspec.defstruct` takes them: each a name, a type and perhaps a default."""

UNUSUAL: Final = object()
"""Stands for the value of a text that only the general reader can read."""

NO_DATE = Annotated[str, Meta(pattern=r"^(?!\d{4}-\d\d-\d\dT|/Date\()")]
"""A string that does not start as a date does. One that is just a date fails the game's read."""


class StructTypes:
    """The msgspec type of any wire type. It accepts only the game's own spelling, and no undeclared key.

    Whoever uses it says how much is decoded. `scalars` has the type of each scalar. `fields_of` gives the
    fields of a model's struct, or None for a model whose members are not to be opened.
    """

    def __init__(
        self,
        scalars: Mapping[Scalar, Any],
        fields_of: Callable[[type[Record]], StructFields | None],
    ) -> None:
        self._scalars = scalars
        self._fields_of = fields_of
        # Structs are equal only if their classes are the same, so each is made once.
        self._values: dict[Wire, Any] = {}
        self._models: dict[type[Record], Any] = {}
        self._members: dict[type[Record], Any] = {}

    def of_value(self, wire: Wire) -> Any:
        """The type of a member or an item."""
        if wire not in self._values:
            self._values[wire] = self._derive(wire)
        return self._values[wire]

    def of_model(self, record: type[Record]) -> Any:
        """The type of a record. That of a form is `[tag,{...}]`, with the object in its field `members`."""
        if record.__tag__ is None:
            return self.of_members(record)
        if record not in self._models:
            self._models[record] = msgspec.defstruct(
                f"Tagged{record.__name__}",
                [("members", self.of_members(record))],
                tag=record.__tag__,
                array_like=True,
                forbid_unknown_fields=True,
                gc=False,
            )
        return self._models[record]

    def of_members(self, record: type[Record]) -> Any:
        """The type of the JSON object that holds a record's members."""
        if record not in self._members:
            self._members[record] = self._struct(record)
        return self._members[record]

    def model_of(self, struct: type) -> type[Record] | None:
        """The reverse of `of_model`."""
        made = self._members | self._models
        return next((record for record, held in made.items() if held is struct), None)

    def _derive(self, wire: Wire) -> Any:
        match wire:
            case Scalar():
                return self._scalars[wire]
            case Integer():
                return Annotated[int, Meta(ge=wire.bounds[0], le=wire.bounds[-1])]
            case ListOf(item, key):
                # A dictionary's items hold their own keys, so none of them can be null.
                items: Any = self._any_form(item) if key else self.of_value(item)
                return Annotated[tuple[items, ...], Meta(max_length=wire.limit)] | None
            case Model() | Family():
                return self._any_form(wire) | None
        raise TypeError("an envelope has a generation of its own, and so no one type")

    def _any_form(self, wire: Wire) -> Any:
        return reduce(or_, map(self.of_model, records_in(wire)))

    def _struct(self, record: type[Record]) -> Any:
        fields = self._fields_of(record)
        if fields is None and record.__tag__ is not None:
            return Raw
        # Without a tag it stays a struct, of no fields, because `Raw` cannot be part of a union with null.
        return msgspec.defstruct(
            record.__name__,
            fields or (),
            namespace={"__roles__": record.__roles__},  # so that `in_role` takes it for the record
            forbid_unknown_fields=True,
            omit_defaults=True,
            gc=False,
        )
