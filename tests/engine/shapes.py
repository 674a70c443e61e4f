"""Each generation's shapes as text. `python -m tests.engine.shapes` freezes the new ones."""

from pathlib import Path

from levelshift.encoding.json import writer as json_writer
from levelshift.encoding.records import json_members_of, members_of, models_in
from levelshift.encoding.values import ABSENT
from levelshift.encoding.wire import Family, Integer, ListOf, Model, Scalar
from levelshift.engine.loader import load_registry

FROZEN = Path(__file__).parent / "frozen"


def describe(registry, generation):
    """Every model that the generation's snapshots hold, once."""
    models = {}
    for chain in registry.snapshots.values():
        if generation in chain:
            models |= models_in(chain[generation])
    return "".join(_model(model) for _, model in sorted(models.items()))


def _model(model):
    declaration = model.__declaration__
    options = {
        "tag": declaration.tag,
        "bare": declaration.bare or None,
        "partial": declaration.partial or None,
    }
    lines = [
        model.__name__ + "".join(f" {key}={value}" for key, value in options.items() if value is not None)
    ]
    for member in members_of(model).values():
        default = "absent" if member.default is ABSENT else json_writer.encode(member.default).decode()
        field = f" (field {member.field})" if member.field else ""
        lines.append(f"  {member.name}: {_wire(member.wire)} = {default}{field}")
    in_json = [member.name for member in json_members_of(model)]
    if in_json != list(members_of(model)):
        lines.append(f"  in JSON: {' '.join(in_json)}")
    return "\n".join(lines) + "\n"


def _wire(wire):
    match wire:
        case Scalar():
            return wire.name.lower()
        case Integer(code):
            return f"integer {code}"
        case ListOf(item, key, null_in_blob):
            kind = f"dictionary by {key}" if key else "list"
            return f"{kind}{'' if null_in_blob else ', never null,'} of {_wire(item)}"
        case Model(record, or_opaque):
            return record.__name__ + (" or opaque" if or_opaque else "")
        case Family(forms):
            return " | ".join(form.__name__ for form in forms)
    return repr(wire)


if __name__ == "__main__":
    built_in = load_registry()
    for number in range(built_in.mg + 1):
        if not (file := FROZEN / f"v{number}.txt").exists():
            file.write_text(describe(built_in, number))
            print(f"wrote {file}")
