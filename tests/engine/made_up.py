"""Generations and levels that a seed makes up, from every kind of change in the format's history."""

from msgspec.structs import replace

from levelshift.encoding.records import fields_in, members_of
from levelshift.encoding.values import Item, Span
from levelshift.encoding.wire import Integer, ListOf, Scalar
from levelshift.versions import v1
from tests.engine.engine import Values
from tests.engine.prefabs import LENGTH, ROOT, guid, level_of, override, placed

# A change is the lines that it adds to each model's class, its class keywords, and its functions. In those,
# `Old.X` is the model's class in the generation before. No two changes need the same member,
# so any of them go together, in one generation or in two.
CHANGES = {
    "a computed member on a base": {
        "Keyframe": ["hold: bool = False"],
        "functions": "@computes(Keyframe, 'hold')\ndef hold(e): return e == 1",
    },
    "a member in the middle of the heirs": {"RectObject": ["tags: Many[str] = ()"]},
    "a member inserted": {"Checkpoint": ["revive: Annotated[bool, After('f')] = True"]},
    "a member removed": {"Marker": ["-desc"], "TextObject": ["-amsk"]},
    "a change of meaning": {
        "Vector2Circle": ["-rad", "dia: F32 = 2.0"],
        "functions": "@computes(Vector2Circle, 'dia', replaces='rad')\ndef double(rad): return 2 * rad",
    },
    "keys renamed": {
        "ShapeObject": ["shader: Annotated[U8, Was('sh')] = 0"],
        "FloatMinMax": ["low: Annotated[F32, Was('min')] = 0.0"],
    },
    "keys that trade names": {
        "RectObject": [
            "sz: Annotated[Many[v1.ScaKey], Was('sca')] = ()",
            "sca: Annotated[Many[v1.ScaKey], Was('sz')] = ()",
        ]
    },
    "a key used again": {"BeatSegment": ["beats: Annotated[I32, Was('bpb')] = 4", "bpb: F32 = 0.5"]},
    "a member that moves down": {
        "RectObject": ["-pv"],
        "ShapeObject": ["pv: Annotated[Many[v1.AlignmentKey], Field(268)] = ()"],
    },
    "a member that moves up": {
        "RectObject": ["wraps: Annotated[bool, Was('wrap'), Field(776)] = False"],
        "TextObject": ["-wrap"],
    },
    "a member that moves between domains": {
        "LevelSettings": ["-seed"],
        "GameLevel": ["seed: I32 = 0"],
        "Level": [],
        "functions": """
@step
def move_seed(old: Old.Level, losses: Losses) -> Level:
    losses.moved('/settings/seed')
    return carry(old, Level, losses, game=rebuild(old.game, losses.at('/game'), seed=old.settings.seed))""",
    },
    "a value that needs the frame rate": {
        "EffectData": ["seconds: F32 = 0.0"],
        "functions": """
@computes(EffectData, 'seconds')
def seconds(slf, fps: Annotated[int, Around('LevelSettings', 'fps')] = 60): return slf / (fps or 1)""",
    },
    "a lookup": {
        "ThemeKeyframe": ["title: str | None = None"],
        "functions": """
@computes(ThemeKeyframe, 'title')
def title(themes: Annotated[tuple, Around('LevelResources', 'themes')]):
    return themes[0].value.name if themes else None""",
    },
    "a change that needs two members": {
        "RectObject": [],
        "functions": "@computes_each(RectObject, 'pos', 'f')\ndef shift(f, sp): return f + sp.start - 1\n"
        "overrides_stay(259, 262, 1282)",
    },
    "a scalar that becomes a family": {
        "FillmentKey": ["v: v1.Number = None"],
        "functions": "@computes(FillmentKey, 'v', replaces='v')\ndef wrap(v): return v1.FloatValue(v=v)",
    },
    "a family that becomes a scalar": {
        "AngleKey": ["v: F32 = 0.0"],
        "functions": """
@computes(AngleKey, 'v', replaces='v')
def plain(v, losses):
    if not hasattr(v, 'v'):
        losses.substituted('/v', v, 0.0)
    return getattr(v, 'v', 0)""",
    },
    "ids that change value": {
        "ThemeData": [],
        "ThemeKeyframe": [],
        "functions": """
@computes(ThemeData, 'thid', replaces='thid')
def theme_id(thid): return thid[:-1] + 'f'
@computes(ThemeKeyframe, 'thid', replaces='thid')
def theme_reference(thid): return thid[:-1] + 'f'""",
    },
    "an enum renumbered": {
        "TextObject": [],
        "functions": "@computes(TextObject, 'ha', replaces='ha')\ndef align(ha): return float(ha ^ 1)",
    },
    "a tag renumbered": {"Color4ThemeRef": ["tag=9"]},
    "a list's item replaced": {
        "CompositeShape": ["idxs: Many[v1.ScreenAspect] = ()"],
        "functions": """
@computes(CompositeShape, 'idxs', replaces='idxs')
def corners(idxs): return idxs and [v1.ScreenAspect(w=each) for each in idxs]""",
    },
    "a list that becomes a dictionary": {
        "GameEvents": ["checkpoints: Annotated[Many[v1.Checkpoint], KeyedBy('f')] = ()"],
        "functions": """
@computes(GameEvents, 'checkpoints', replaces='checkpoints')
def by_frame(checkpoints):
    return checkpoints and list({each.f: each for each in checkpoints if each}.values())""",
    },
    "members merged": {
        "RectObject": ["-a", "-l", "depth: Annotated[I64, Field(269)] = 0"],
        "functions": """
@computes(RectObject, 'depth', replaces=['a', 'l'])
def merge(a, l): return 2 * l + a
overrides_dropped(258)
@migrates_overrides(260)
def merged(overrides):
    return [each.replace(field=269, value=merge(True, each.value)) for each in overrides]""",
    },
    "a member split": {
        "TextObject": [
            "-va",
            "up: Annotated[bool, Field(779)] = False",
            "row: Annotated[U8, Field(780)] = 0",
        ],
        "functions": """
@computes(TextObject, 'up', replaces='va')
def up(va): return va % 2
@computes(TextObject, 'row', replaces='va')
def row(va): return va // 2
@migrates_overrides(778)
def split(overrides):
    for each in overrides:
        yield each.replace(field=779, value=up(each.value))
        yield each.replace(field=780, value=row(each.value))""",
    },
    "members nested": {
        "models": """
class Anchors(Record):
    low: Annotated[Many[v1.AlignmentKey], Field(266)] = ()
    high: Annotated[Many[v1.AlignmentKey], Field(267)] = ()""",
        "RectObject": ["-minanc", "-maxanc", "anc: Anchors | None = Anchors()"],
        "functions": """
@computes(RectObject, 'anc', replaces=['minanc', 'maxanc'])
def nest(minanc, maxanc): return Anchors(low=minanc, high=maxanc)
overrides_stay(266, 267)""",
    },
    "a member un-nested": {
        "ScreenLimitFixed": ["-asp", "w: I32 = 16"],
        "functions": "@computes(ScreenLimitFixed, 'w')\ndef width(asp): return asp.w if asp else 16",
    },
    "a track that becomes a scalar": {
        "TextObject": ["-appr", "shown: Annotated[F32, Field(781)] = 0.0"],
        "functions": """
@computes(TextObject, 'shown', replaces='appr')
def first(appr, losses):
    keys = [(index, key) for index, key in enumerate(appr or ()) if key]
    for index, key in keys[1:]:
        losses.dropped(f'/appr/{index}', key)
    return keys[0][1].v if keys else 0.0
overrides_dropped(774)""",
    },
    "a family that gains a form": {"models": "class Vector2Ring(Record, tag=6, joins=v1.Vector2): pass"},
    "a family that loses a form": {
        "functions": """
@retires
def to_box(old: v1.Vector2RectStep, losses: Losses) -> v1.Vector2Rect:
    return carry(old, v1.Vector2Rect, losses)"""
    },
}
_DOMAINS = [
    "GameLevel",
    "GameEvents",
    "CameraEvents",
    "PostProcessingEvents",
    "PlayerEvents",
    "AudioLevel",
    "EffectData",
    "Prefab",
    "ThemeData",
]


def generations(names, random):
    """The sources of generations 4 and 5, which share these changes between them."""
    halves = ([], [])
    for name in names:
        random.choice(halves).append(CHANGES[name])
    return [_source(number, changes) for number, changes in enumerate(halves, 4)]


def _source(number, changes):
    models = {}
    for change in changes:
        for model in change.keys() - {"functions", "models"}:
            models.setdefault(model, []).extend(change[model])
    parts = ["from .. import v4 as Old" if number == 5 else "Old = v3", f"DOMAINS = {_DOMAINS}"]
    parts += [change.get("models", "") for change in changes]
    for model, lines in sorted(models.items()):
        keywords = [f"Old.{model}", f"without={[line[1:] for line in lines if line[0] == '-']}"]
        keywords += [line for line in lines if line.startswith("tag=")]
        keywords += [f"generation={number}"] * hasattr(getattr(v1, model), "__generation__")
        body = [line for line in lines if ":" in line] or ["pass"]
        parts.append(f"class {model}({', '.join(keywords)}):\n    " + "\n    ".join(body))
    return "\n".join(parts + [change.get("functions", "") for change in changes]) + "\n"


class _SoundValues(Values):
    """Random values whose numbers are small, whose references name nothing, and whose lists are not null."""

    def value(self, wire, default=None):
        if isinstance(wire, Integer):
            return self.random.randrange(4)
        value = super().value(wire, default)
        return () if value is None and isinstance(wire, ListOf) else value

    def scalar(self, wire, default):
        return guid(7) if wire is Scalar.GUID else super().scalar(wire, default)

    def object(self, number):
        kind = self.random.choice((v1.RectObject, v1.ShapeObject, v1.EffectObject, v1.TextObject))
        return replace(self.record(kind), id=number, pid=0)

    def prefab(self, number, *placements):
        root = replace(self.record(v1.RectObject), id=ROOT, pid=0, sp=Span(1, 99))
        objects = (*map(self.object, (1, 2)), *placements)
        return v1.Prefab(pfid=guid(number), root=root, objs=objects, idctr=999)

    def placement(self, prefab, number, targets):
        members = {"sp": self.value(Scalar.SPAN), "l": self.random.randrange(9)}
        return placed(prefab, *(self.overriding(targets) for _ in range(12)), id=number, **members)

    def overriding(self, targets):
        target = self.random.choice((ROOT, *targets))
        fields = {
            number: member for number, (_, member) in fields_in(v1.GameLevel).items() if member.name != "pid"
        }
        # The members that every kind has are the ones that most changes are about.
        shared = [number for number, member in fields.items() if member.name in members_of(v1.RectObject)]
        number = self.random.choice([*fields, *shared, *shared, LENGTH])
        if number == LENGTH:
            return override(target, number, self.random.randrange(1, 99))
        wire = fields[number].wire
        if isinstance(wire, ListOf) and self.random.random() < 0.3:
            return override(target, number, self.value(wire.item), self.random.randrange(2))
        return override(target, number, self.value(wire))


def made_up_level(seed):
    """A level with events, resources, a prefab inside a prefab, and placements that override both."""
    values = _SoundValues(seed, nulls=0)  # the game cannot place a prefab that has a null keyframe
    inner = values.prefab(1)
    outer = values.prefab(2, values.placement(inner, 3, (1, 2)))
    values.nulls = values.random.choice((0, 0.05))
    placements = [values.placement(inner, 10, (1, 2)), values.placement(outer, 20, (1, 3, 31, 32))]
    objects = [*map(values.object, (1, 2, 3)), *placements, placed(inner, id=30, sp=Span(7, 7))]
    settings = replace(values.record(v1.LevelSettings), idctr=999)
    level = level_of(objects, [outer, inner], settings=settings, events=values.record(v1.GameEvents))
    resources = {
        name: (Item(guid(7), values.record(domain)),)
        for name, domain in (("shapes", v1.CompositeShape), ("themes", v1.ThemeData), ("eff", v1.EffectData))
    }
    return replace(level, resources=replace(level.resources, **resources))
