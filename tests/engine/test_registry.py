import pytest

from levelshift.engine.loader import load_registry
from levelshift.engine.releases import Release
from levelshift.engine.target import Target
from levelshift.errors import RegistryError, UsageError
from tests.engine.engine import HEAD, future, target
from tests.engine.shapes import FROZEN, describe

RELEASE = "RELEASES = [Release(gv='1.4.0', sv='1.4.0', mg={0})]\n"
THEME = "class ThemeData(Snapshot, generation={0}): pass\n"
STEP = (
    "@step\ndef {0}(old: v1.ThemeData, losses: Losses) -> ThemeData: return carry(old, ThemeData, losses)\n"
)


def load(tmp_path, folder, source):
    (tmp_path / folder).mkdir()
    (tmp_path / folder / "__init__.py").write_text(HEAD + source)
    return load_registry(str(tmp_path))


@pytest.mark.parametrize("generation", range(load_registry().mg + 1))
def test_a_released_generation_keeps_its_shapes(generation):
    assert describe(load_registry(), generation) == (FROZEN / f"v{generation}.txt").read_text()


def test_all_28_domains_with_the_generations_they_were_born_at_and_are_at():
    domains = {domain.name: (domain.born, domain.ceiling) for domain in target("1.3.0").domains()}
    expected = dict.fromkeys([*target(3).level_domains, "ClipboardData", "PublishProfile"], (1, 1))
    expected |= dict.fromkeys(["UserSettings", "LevelStatistics", "GameStatistics"], (1, 2))
    expected |= dict.fromkeys(["ResourceCollection", "CloudManifest", "AchievementsRecord"], (2, 2))
    expected |= dict.fromkeys(
        ["AvatarSkin", "AvatarSkinSelection", "AvatarSkinPack", "DeviceProfile"], (3, 3)
    )
    assert domains == expected | {"LevelMeta": (1, 3), "ProfileManifest": (2, 3)}
    assert (len(domains), len(target(3).level_domains)) == (28, 14)


@pytest.mark.parametrize(
    ("to", "label", "metadata", "domains"),
    [
        (1, "gv 1.0.0, sv 1.0.0, mg 1", 1, 20),
        ("1.1.0b1", "gv 1.1.0b1, sv 1.1.0, mg 2", 2, 24),
        ("2", "gv 1.2.0, sv 1.2.0, mg 2", 2, 24),
        (None, "gv 1.3.0, sv 1.3.0, mg 3", 3, 28),
    ],
)
def test_targets(to, label, metadata, domains):
    chosen = target(to)
    assert (str(chosen.release), chosen.ceilings["LevelMeta"], len(chosen.ceilings)) == (
        label,
        metadata,
        domains,
    )
    assert chosen.required == 1


@pytest.mark.parametrize("to", [0, -1, 4, "1.3", "1.4.0", "1.4.0b1", "1.3.0rc1", "latest", ""])
def test_an_unknown_target_lists_the_known_ones(to):
    with pytest.raises(UsageError, match=r"1\.0\.0, 1\.1\.0, 1\.2\.0, 1\.3\.0"):
        Target(load_registry(), to)


def test_a_beta_sorts_before_its_release():
    versions = ["1.0.0", "1.1.0b2", "1.1.0b10", "1.1.0", "1.10.0"]
    assert [release.gv for release in sorted(Release(gv, gv, 1) for gv in reversed(versions))] == versions


def test_a_domain_lists_its_steps_and_the_models_that_each_changes():
    domains = {domain.name: domain for domain in target(4).domains()}
    assert domains["Prefab"].chain == (1, 4)
    assert domains["Prefab"].steps == ("hold_constant_keys, double_radius",)
    assert domains["Prefab"].models == (("Keyframe", "RectObject", "Vector2Circle"),)
    assert domains["LevelResources"].models == (("LevelResources",), ())
    assert domains["LevelMeta"].steps == ("add_ai_declarations", "as_declared")
    assert target(4).required == 4
    assert Target(target(4).registry, 3).required == 1
    assert target(4).registry.extra_steps()[:2] == ["hold_constant_keys", "double_radius"]


def test_steps_between_two_generations_are_described():
    (step,) = target(3).steps("LevelMeta", 2, 3)
    assert (step.from_generation, step.to_generation) == (2, 3)
    assert step.description == "The level starts unrated and unmeasured."
    assert [step.to_generation for step in target(2).steps("LevelMeta", 1)] == [2]
    assert "A marker loses its description." in target(4).steps("GameEvents", 1)[0].description


def test_the_outline_of_a_level():
    outline = target(3).outline("Level")
    assert list(outline.items())[:4] == [
        ("Level", 0),
        ("LevelSettings", 1),
        ("GameLevel", 1),
        ("GameEvents", 2),
    ]
    assert outline.keys() == target(3).level_domains


EVENTS = "DOMAINS = ['GameEvents']\n"
KEYFRAME = "DOMAINS = 'GameLevel GameEvents AudioLevel CameraEvents PlayerEvents Prefab'.split()\n"
KEYFRAME += "class Keyframe(v1.Keyframe):\n"
OBJECTS = "DOMAINS = ['GameLevel', 'Prefab']\n"
MARKER = EVENTS + "class Marker(v1.Marker):\n  n: I32 = 0\n"


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("class Marker(v1.Marker): pass", "DOMAINS: GameEvents holds Marker$"),
        (
            "DOMAINS = ['GameLevel']\nclass RectObject(v1.RectObject):\n  n: I32 = 0",
            "DOMAINS: Prefab holds RectObject$",
        ),
        ("DOMAINS = ['GameEvent']", "did you mean GameEvents"),
        (EVENTS + "class Markr(v1.Marker): pass", "no domain holds Markr"),
        (EVENTS + "class Marker(v1.Marker, without='dsc'): pass", "'dsc' is none of the model's own members"),
        (EVENTS + "class Marker(v1.Marker):\n  f: F32 = 1.0", r"Marker\.f changes its type"),
        (EVENTS + "class Marker(v1.Marker):\n  f: U8 = 1", r"Marker\.f changes its type"),
        (EVENTS + "class Marker(v1.Marker):\n  n: Annotated[I32, Was('x')] = 0", "was 'x', which is no old"),
        (MARKER + "@computes(Marker, 'n')\ndef a(frame): return 0", "asks for 'frame'"),
        (MARKER + "@computes(Marker, 'm')\ndef a(f): return 0", "computes 'm'"),
        (MARKER + "@computes(v1.Marker, 'f')\ndef a(f): return 0", "no model that v4/ changes"),
        (EVENTS + "class Other(Record, tag=1, joins=v1.ScreenLimit): pass", "a tag of its own"),
        ("class Prefab(v1.Prefab, generation=4, partial=True): pass", "cannot be partial"),
        ("class Prefab(v1.Prefab): pass", "give it its generation"),
        (EVENTS + "class Marker(v1.Marker):\n  n: v1.Marker | None = None", "Marker holds itself"),
        (
            OBJECTS + "class ShapeObject(v1.ShapeObject):\n  glow: Annotated[F32, Field(262)] = 0.0",
            r"ShapeObject\.glow and RectObject\.pos both have Field\(262\)",
        ),
        (
            OBJECTS + "class RectObject(v1.RectObject, without='l'):\n  z: Annotated[F32, Field(260)] = 0.0",
            "must say what becomes of prefab overrides",
        ),
        (EVENTS + "class Marker(v1.Marker):\n  name: Annotated[str, Was('desc')] = ''", "add without='name'"),
        (EVENTS + "class Marker(v1.Marker):\n  n: Annotated[I32, Field(9)] = 0", "no member of an object"),
        (MARKER + "@computes_each(Marker, 'name', 'f')\ndef a(f): return 0", "no plain list of records"),
        ("@retires\ndef a(old: v1.Marker, losses) -> v1.Checkpoint: return 0", "with forms"),
        (
            "@retires\ndef a(old: v1.Vector2Circle, losses) -> v1.FloatValue: return 0",
            "but not the FloatValue",
        ),
        ("@retires\ndef a(old: v1.Vector2Circle, losses) -> None: return 0", "GameLevel holds Vector2Circle"),
        (
            "@retires\ndef a(old: v1.Color4Value, losses) -> v1.Color4Lerp: return v1.Color4Lerp()",
            "can hold nothing else",
        ),
        (
            OBJECTS
            + "class RectObject(v1.RectObject): pass\n@computes(RectObject, 'l')\ndef a(l): return 1 / l",
            "default of Prefab.root cannot be migrated: step a raised ZeroDivisionError",
        ),
        (
            OBJECTS + "class RectObject(v1.RectObject):\n  z: Annotated[I32, Was('l')] = 0\n"
            "class TextObject(v1.TextObject): pass\n@computes(TextObject, 'l')\ndef a(l): return 0",
            "computes 'l', which the new TextObject lacks",
        ),
        (KEYFRAME + "  dir: F32 = 0.0", r"FillmentKey\.dir has another type than Keyframe\.dir"),
        (
            KEYFRAME + "  e: F32 = 0.0\n@computes(Keyframe, 'e')\ndef a(e): return 0",
            r"ShakeKey\.e has another type",
        ),
    ],
)
def test_a_mistake_in_a_generation_is_named(tmp_path, source, complaint):
    with pytest.raises(RegistryError, match=complaint):
        future(tmp_path, source)


def test_a_retired_field_number_is_not_given_out_again(tmp_path):
    with pytest.raises(RegistryError, match=r"RectObject\.z has Field\(1025\)"):
        future(
            tmp_path,
            OBJECTS + "class EffectObject(v1.EffectObject, without='eid'): pass",
            OBJECTS + "class RectObject(v1.RectObject):\n  z: Annotated[I32, Field(1025)] = 0",
        )


def test_a_new_domain_does_not_raise_the_counter(tmp_path):
    registry = load(tmp_path, "v3", "class Replay(Snapshot, generation=3): pass")
    assert (registry.mg, list(registry.snapshots["Replay"])) == (3, [3])


@pytest.mark.parametrize(
    ("folder", "source", "complaint"),
    [
        (
            "v4",
            RELEASE.format(4) + THEME.format(4) + STEP.format("a") + STEP.format("b"),
            "two functions give ThemeData, a and b",
        ),
        ("v2", THEME.format(2) + STEP.format("a"), "use generation=4 in a folder v4/"),
        ("v3", THEME.format(3) + STEP.format("a"), "use generation=4"),
        ("v4", RELEASE.format(4) + THEME.format(2) + STEP.format("a"), "use generation=4"),
        ("v5", RELEASE.format(5) + THEME.format(5) + STEP.format("a"), "use generation=4"),
        ("v4", RELEASE.format(4) + "class Replay(Snapshot, generation=4): pass", "use generation=3"),
        ("v4", THEME.format(4) + STEP.format("a"), "names no release"),
        ("v4", RELEASE.format(5) + THEME.format(4) + STEP.format("a"), "use mg=4"),
        ("v3", "class Replay(Snapshot, generation=3):\n  n: int = 0", r"Replay\.n: .* needs its width"),
        (
            "v3",
            "class Replay(Snapshot, generation=3):\n  n: Annotated[Slot, Child('No')] = None",
            "unknown domain",
        ),
        ("v4", "class Themedata(Snapshot, generation=4): pass", "did you mean ThemeData"),
        ("v3", "class A(Snapshot, generation=3):\n  n: Annotated[Slot, Child('A')] = None", "holds its own"),
        ("v3", "class A(Snapshot, generation=3):\n  n: 'Nope' = 1", "'Nope' is not defined"),
        ("v3", "class A(Snapshot, generation=3):\n  n: I32", "give it the default"),
        ("v3", "class A(Snapshot, generation=3):\n  n: Opaque = ABSENT", "no form in a blob"),
        ("v5", RELEASE.format(5) + "DOMAINS = ['Prefab']", "so name v5/ v4/"),
        ("v4", "nope", "line 3, cannot be loaded: NameError"),
        ("v4", "def (", "cannot be loaded: SyntaxError"),
        ("four", "", "has no generation folder"),
    ],
)
def test_the_registry_rejects(tmp_path, folder, source, complaint):
    with pytest.raises(RegistryError, match=complaint):
        load(tmp_path, folder, source)


def test_an_edited_folder_is_loaded_afresh(tmp_path):
    load(tmp_path, "v3", "class One(Snapshot, generation=3): pass")
    (tmp_path / "v3/__init__.py").write_text(HEAD + "class Two(Snapshot, generation=3): pass")
    assert {"One", "Two"} & load_registry(str(tmp_path)).snapshots.keys() == {"Two"}
