"""A migration may make no id collide and no reference dangle. The check is skipped only where it cannot."""

import json
from itertools import pairwise
from random import Random

import pytest
from msgspec.structs import replace

from levelshift.encoding import BLOB, JSON
from levelshift.encoding.members import MemberRole
from levelshift.encoding.records import members_of, models_in
from levelshift.encoding.values import Item
from levelshift.encoding.wire import Integer, Scalar
from levelshift.engine import documents
from levelshift.engine.documents import upgrade_document
from levelshift.engine.ids import preservation
from levelshift.engine.ids.flaws import FlawKind
from levelshift.engine.ids.marks import holds_ids
from levelshift.engine.ids.preservation import DocumentVersions, may_change_ids, touches_ids
from levelshift.engine.proof import prove
from levelshift.engine.target import Target
from levelshift.errors import RegistryError
from levelshift.versions import v1
from tests.engine.engine import future, in_parts, level, migrate, said, spoilt, target, without_strict_types
from tests.support.levels import BURST, OTHER, RING, group, level_of, linked_level, placement, prefab, texture

both_codecs = pytest.mark.parametrize("codec", [JSON, BLOB], ids=["json", "blob"])
DOMAINS = [*sorted(target(3).level_domains), "ResourceCollection"]
MODELS = {
    name: model for domain in DOMAINS[:-1] for name, model in models_in(target(3).shapes[domain]).items()
}
TYPES = {
    Integer("i"): "I32",
    Integer("B"): "U8",
    Scalar.GUID: "Guid",
    Scalar.FLOAT: "F32",
    Scalar.BOOL: "bool",
}
ELSEWHERE = "dddddddd-0000-4000-8000-000000000004"


def revised(model, body="pass", options=""):
    generation = ", generation=4" if model in DOMAINS else ""
    return f"class {model}(v1.{model}{generation}{options}):\n  {body}\n"


def computed(model, **members):
    """A generation's text in which each member is computed by an expression of itself."""
    text = revised(model)
    for name, expression in members.items():
        text += f"@computes({model}, {name!r}, replaces={name!r})\n"
        text += f"def new_{model}_{name}({name}): return {expression}\n"
    return text


def generation(folder, *parts):
    folder.mkdir(exist_ok=True)
    text = "".join(parts) + "\noverrides_stay()\n"
    return future(folder, f"DOMAINS = {[each for each in DOMAINS if f'class {each}(' not in text]}\n{text}")


BREAKING = {
    "two textures have the id -1": computed("TextureResource", txid="max(txid, -1)"),
    "two audio tracks have the id 1": computed("LevelTrack", aid="1"),
    "two objects have the id 4": computed("RectObject", id="4 if id == 6 else id"),
    "two objects have the id 5": computed("IdPair", v="5 if v == 12 else v"),
    f"two prefabs have the id {RING}": computed("Prefab", pfid=repr(RING)),
    "/hints/fontchrs has the key 1 twice": computed("CachedFontText", fnid="1"),
    "both have the id 12": computed("RectObject", id="12 if id == 6 else id"),
    "object 3 has the parent 77, which does not exist": computed(
        "RectObject", pid="77 if pid == 11 else pid"
    ),
    "object 2 has the parent -7,": computed("RectObject", pid="-7 * pid if pid > 0 else pid"),
    "lead in a circle": computed("RectObject", pid="3 if pid == 11 else pid"),
    f"object 5 places the prefab {ELSEWHERE}": computed(
        "PrefabObject", pfid=f"{ELSEWHERE!r} if pfid == {BURST!r} else pfid"
    ),
    f"the prefab {BURST} places itself": computed("PrefabObject", pfid=repr(BURST)),
    "has no id for object 3": computed("IdPair", k="9 if k == 3 else k"),
    "names object 9, which its prefab lacks": computed("ModificationKey", id="9 if id == 1 else id"),
    "the counter of objects is not above the id 13": computed("LevelSettings", idctr="13"),
    f"not above the id 1, in the prefab {RING}": computed("Prefab", idctr="1"),
    "the counter of audio tracks": computed("LevelSettings", aidctr="2"),
    "names the texture -3,": computed("TextureResource", txid="-9 if txid == -3 else txid"),  # an override's
    "names the texture -2,": computed("TextureResource", txid="-9 if txid == -2 else txid"),  # an effect's
    "names the texture -7,": computed("ShapeObject", txid="-abs(txid)"),
    "names the font -1,": computed("FontResource", fnid="-2"),
    "names the font -2,": revised("EffectObjectCore", "txid: Annotated[I32, MemberRole.FONT_REFERENCE] = 0"),
    "has no id for object 2": revised("PrefabObject")
    + "@computes_each(PrefabObject, 'ids', 'k')\ndef shift(k): return 9 if k == 2 else k\n",
    "not above the id 13": revised("Level")
    + "@step\ndef reset(old: v1.Level, losses) -> Level:\n"
    + "  return carry(old, Level, losses, settings=rebuild(old.settings, losses.at('/settings'), idctr=1))\n",
    "object 4 has the parent 60,": "@retires\ndef drop(old: v1.EffectObject, losses) -> v1.ShapeObject:\n"
    + "  return v1.ShapeObject(id=old.id, pid=60)\noverrides_dropped(1025)\n",
    "names the sound -1,": revised("LevelResources", options=", without='audios'"),
    f"names the shape {ELSEWHERE}": computed("ShapeObject", cid=repr(ELSEWHERE)),
    f"names the theme {OTHER}": computed("ThemeData", thid=repr(ELSEWHERE)),
    f"names the effect {OTHER}": computed("EffectData", eid=repr(ELSEWHERE)),
    "/resources/prefabs/1/objs/0/1/minanc is null": computed("RectObject", minanc="minanc or None"),
    "/resources/prefabs/0/objs/0/1/uv/0 is null": computed("ShapeObject", uv="(None,)"),
    "/resources/prefabs/0/objs/0/1/glow is null": revised("ShapeObject", "glow: Many[v1.UVKey] = None"),
    "/settings/tags is null": revised(
        "LevelSettings", "tags: Annotated[Many[str], MemberRole.NEVER_NULL] = None"
    ),
    "names the texture -8,": revised(
        "ShapeObject", "mask: Annotated[I32, MemberRole.TEXTURE_REFERENCE] = -8"
    ),
    "names the font -6,": revised(
        "TextObject", "spare: Annotated[Many[I32], MemberRole.FONT_REFERENCE] = (1, -6)"
    ),
}


@pytest.mark.parametrize("words", BREAKING)
def test_a_migration_that_breaks_an_id_fails_and_names_it(tmp_path, words):
    to = generation(tmp_path, BREAKING[words])
    for codec in (JSON, BLOB):
        for deep in (False, True):
            upgraded = upgrade_document(codec.encode(linked_level()), codec, "Level", to, deep=deep)
            reason, message = said(upgraded.census.problem)
            assert (reason, upgraded.data) == ("step_failed", None)
            assert words in message


@both_codecs
def test_the_keys_of_a_new_dictionary_are_checked_without_any_mark(tmp_path, codec):
    keyed = "markers: Annotated[Many[v1.Marker], KeyedBy('f')] = ()"
    merging = "DOMAINS = ['GameEvents']\n" + computed("Marker", f="1")
    to = future(tmp_path, revised("GameEvents", keyed), merging)
    old = codec.encode(v1.GameEvents(markers=(v1.Marker(f=1), v1.Marker(f=2))))
    keyed_document = migrate(old, codec, "GameEvents", Target(to.registry, 4)).data
    assert "/markers has the key 1 twice" in str(
        upgrade_document(keyed_document, codec, "GameEvents", to).census.problem
    )


RENUMBERING = (
    computed("RectObject", id="id * 2 if id > 0 else id", pid="pid * 2 if pid > 0 else pid")
    + computed("IdPair", k="k * 2", v="v * 2")
    + computed("ModificationKey", id="id * 2 if id > 0 else id")
    + computed("TextureResource", txid="txid * 2")
    + computed("ShapeObject", txid="txid * 2")
    + computed("EffectObjectCore", txid="txid * 2")
)


@both_codecs
def test_ids_may_change_together_with_their_references(tmp_path, codec):
    to = generation(tmp_path, RENUMBERING)
    new = migrate(codec.encode(linked_level()), codec, "Level", to).data
    assert new and migrate(new, codec, "Level", to, deep=True).findings.flaws == ()


SIGN_TURNED = "".join(
    computed(model, txid="-txid") for model in ("TextureResource", "ShapeObject", "EffectObjectCore")
)
GUID_OF = "def guid(n): return f'{n % 2**32:08x}' + ZERO_GUID[8:]\n"
GUIDS = GUID_OF + "".join(
    revised(model, "\n  ".join(f"{name}: Guid = {default}" for name, default in members.items()))
    + "".join(f"@computes({model}, {n!r}, replaces={n!r})\ndef new({n}): return guid({n})\n" for n in members)
    for model, members in {
        "RectObject": {"id": "ZERO_GUID", "pid": "ZERO_GUID"},
        "IdPair": {"k": "ABSENT", "v": "ABSENT"},
        "ModificationKey": {"id": "ZERO_GUID"},
    }.items()
)
CONVENTIONS = {
    "texture": (SIGN_TURNED, "id < 0", computed("ShapeObject", txid="abs(txid)")),
    "object": (GUIDS, "id.startswith('ffffff')", computed("RectObject", pid="pid.replace('1', 'e')")),
}


@pytest.mark.parametrize("noun", CONVENTIONS)
def test_a_generation_can_change_which_ids_are_the_games_own(tmp_path, noun):
    change, test, breaking = CONVENTIONS[noun]
    with pytest.raises(RegistryError, match=rf'@built_in_ids\("{noun}"\)'):
        prove(generation(tmp_path / "silent", change))
    told = f"DOMAINS = {DOMAINS}\n{change}@built_in_ids({noun!r})\ndef is_the_games(id): return {test}"
    to = future(tmp_path, told, f"DOMAINS = {DOMAINS}\n{breaking}")
    at_four = Target(to.registry, 4)
    for codec in (JSON, BLOB):
        new = migrate(codec.encode(linked_level()), codec, "Level", at_four).data
        assert migrate(new, codec, "Level", at_four, deep=True).findings.flaws == ()
    # The next generation is judged by the new convention.
    with pytest.raises(RegistryError, match=r"v5/ cannot migrate .* which does not exist"):
        prove(to)


def flawed_level():
    shapes = [v1.ShapeObject(id=number, txid=named) for number, named in ((4, -5), (5, -10), (6, -1))]
    objects = (group(9), group(1, 20), group(2, 40), group(2, 40), placement(3, BURST, {}), *shapes)
    return level_of(
        *objects,
        placement(7, RING, {1: 8, 2: 10}),
        textures=(texture(-1), texture(-1)),
        prefabs=(prefab(RING, group(1), group(2), group(3)),),
        counter=3,
    )


@both_codecs
@pytest.mark.parametrize(
    "change",
    [RENUMBERING, computed("GameLevel", objs="objs[1:]"), computed("Prefab", objs="objs[::-1]")],
    ids=["ids", "places", "originals"],
)
def test_a_flaw_that_was_there_is_not_held_against_the_migration(tmp_path, codec, change):
    assert migrate(codec.encode(flawed_level()), codec, "Level", generation(tmp_path, change)).data


BEHIND_AN_OLD_FLAW = {
    "one more": ("names the texture -5", computed("ShapeObject", txid="-5")),
    "one more copy": ("7 has no id for object 1", computed("PrefabObject", ids="ids[1:]")),
}


@pytest.mark.parametrize("case", BEHIND_AN_OLD_FLAW)
def test_an_old_flaw_excuses_no_further_one(tmp_path, case):
    words, source = BEHIND_AN_OLD_FLAW[case]
    to = generation(tmp_path, source)
    for codec in (JSON, BLOB):
        assert words in str(upgrade_document(codec.encode(flawed_level()), codec, "Level", to).census.problem)


def damaged_level():
    template = prefab(BURST, group(1, pos=None), group(2))
    placed = placement(3, BURST, {1: 4, 2: 5})
    return level_of(replace(placed, ids=(*placed.ids, None)), prefabs=(template,), audios=None)


BESIDE_OLD_DAMAGE = {
    "renumbered": (
        "",
        computed("RectObject", id="id * 2 if id > 0 else id") + computed("IdPair", k="k * 2", v="v * 2"),
    ),
    "moved": ("", computed("Prefab", objs="objs[::-1]")),
    "renamed": ("", revised("RectObject", "path: Annotated[Many[v1.PosKey], Was('pos')] = ()")),
    "another track": ("/objs/0/1/rot is null", computed("RectObject", rot="None")),
    "another pair": ("/ids/3 is null", computed("PrefabObject", ids="(*ids, None)")),
    "another list": ("/resources/fonts is null", computed("LevelResources", fonts="None")),
}


@pytest.mark.parametrize("case", BESIDE_OLD_DAMAGE)
def test_only_new_damage_is_held_against_the_migration(tmp_path, case):
    words, source = BESIDE_OLD_DAMAGE[case]
    to = generation(tmp_path, source)
    upgraded = upgrade_document(JSON.encode(damaged_level()), JSON, "Level", to)
    assert bool(upgraded.data) != bool(words)
    assert words in str(upgraded.census.problem)


def test_a_new_track_that_starts_empty_skips_the_check(tmp_path):
    to = generation(tmp_path, revised("ShapeObject", "glow: Many[v1.UVKey] = ()"))
    assert not any(touches_ids(hop) for domain in DOMAINS for hop in to.hops(domain, 1))


@both_codecs
def test_the_marks_follow_a_rename_and_a_computed_member(tmp_path, codec):
    renames = (
        revised("RectObject", "up: Annotated[I32, Was('pid')] = 0\n  number: Annotated[I32, Was('id')] = 0")
        + revised("ShapeObject", "collider: Annotated[Guid, Field(514)] = ZERO_GUID", ", without='cid'")
        + "@computes(ShapeObject, 'collider', replaces='cid')\ndef collider(cid): return cid\n"
    )
    to = generation(tmp_path, renames)
    shape = members_of(models_in(to.shapes["GameLevel"])["ShapeObject"])
    assert shape["collider"].role is shape["shid"].role is MemberRole.SHAPE_REFERENCE
    new = migrate(codec.encode(level_of(group(1, 20))), codec, "Level", to).data
    (flaw,) = migrate(new, codec, "Level", to, deep=True).findings.flaws
    assert (flaw.kind, flaw.object_id, flaw.id) == (FlawKind.MISSING_PARENT, 1, 20)


MOVES = {
    "down": (
        revised("RectObject", options=", without='pid'")
        + revised("ShapeObject", "pid: Annotated[I32, Field(261)] = 0"),
        ("ShapeObject", "pid", MemberRole.PARENT),
    ),
    "up": (
        revised("RectObject", "image: Annotated[I32, Was('txid'), Field(516)] = 0")
        + revised("ShapeObject", options=", without='txid'"),
        ("TextObject", "image", MemberRole.TEXTURE_REFERENCE),
    ),
    "another default": (revised("TextObject", "pid: I32 = -1"), ("TextObject", "pid", MemberRole.PARENT)),
}


@pytest.mark.parametrize("move", MOVES)
def test_the_marks_follow_a_member_between_a_base_and_an_heir(tmp_path, move):
    source, (model, name, role) = MOVES[move]
    to = generation(tmp_path, source)
    assert members_of(models_in(to.shapes["GameLevel"])[model])[name].role is role
    assert migrate(JSON.encode(linked_level()), JSON, "Level", to).data


def test_the_usual_generations_skip_the_check(monkeypatch):
    monkeypatch.setattr(documents, "check_ids", None)
    assert migrate(JSON.encode(linked_level()), JSON, "Level", target(4)).data
    hops = [hop for domain in target(4).shapes for hop in target(4).hops(domain, 0)]
    assert {hop.source.__generation__ for hop in hops if touches_ids(hop)} == {0}


def ids_in(data, codec, to):
    """All that the check would look at."""
    inventory = preservation._inventory([(DocumentVersions("Level", codec, data, data), data)], to)
    scopes = [
        (each.prefab, each.counter, each.objects, each.parents, each.placements, each.repeated)
        for each in inventory.scopes
    ]
    keys = [each.key for each in inventory.repeated_keys]
    return scopes, dict(inventory.ids), inventory.references, inventory.counters, keys


def one_change(random):
    """A generation that changes one member of a model that has ids or holds some."""
    names = [name for name, model in MODELS.items() if any(m.role for m in model.__declaration__.own)]
    model = random.choice(
        [
            *sorted(set(names) - {"ResourceKey", "StringValue", "StringLanguage", "StringLocalized"}),
            "Keyframe",
        ]
    )
    member = random.choice(MODELS[model].__declaration__.own)
    name = member.name
    kind = TYPES.get(member.wire)
    if kind is None:
        return computed(model, **{name: f"{name}[1:] if type({name}) is tuple else {name}"})
    value = {"Guid": repr(ELSEWHERE), "bool": "True", "F32": "1.0"}.get(kind, "1")
    carry = f"carry(old, {model}, losses, {name}={value})"
    return random.choice(
        [
            computed(model, **{name: value}),
            revised(model, f"renamed: Annotated[{kind}, Was({name!r})] = {value}"),
            revised(model, f"{name}: {kind} = {value}"),
            revised(model, f"added: {kind} = {value}"),
            revised(model) + f"@step\ndef change(old: v1.{model}, losses) -> {model}: return {carry}\n",
        ]
    )


@pytest.mark.slow
def test_a_hop_that_skips_the_check_leaves_every_id_as_it_was(tmp_path, monkeypatch):
    monkeypatch.setattr(documents, "check_ids", lambda *_, **__: None)
    outcomes = set()
    for seed in range(200):
        source = one_change(Random(seed))
        try:
            to = generation(tmp_path / str(seed), source)
        except RegistryError:  # it must say what becomes of overrides, or cannot have a step
            continue
        codec = (JSON, BLOB)[seed % 2]
        # Without their keys, members take the defaults that a generation may have changed.
        sparse = json.dumps(without_zeros(json.loads(JSON.encode(linked_level())))).encode()
        for old, encoding in ((codec.encode(linked_level()), codec), (sparse, JSON)):
            upgraded = upgrade_document(old, encoding, "Level", to)
            if upgraded.data:
                is_checked = may_change_ids(upgraded.census, to)
                is_same = ids_in(old, encoding, to) == ids_in(upgraded.data, encoding, to)
                assert is_checked or is_same, source
                outcomes.add((is_checked, is_same))
    assert {(True, False), (False, True)} <= outcomes


def without_zeros(value):
    if isinstance(value, dict):
        return {key: without_zeros(inner) for key, inner in value.items() if inner != 0}
    return [without_zeros(inner) for inner in value] if isinstance(value, list) else value


def test_computing_any_id_or_reference_is_checked(tmp_path):
    marked = [
        (name, m.name) for name, model in MODELS.items() for m in model.__declaration__.own if holds_ids(m)
    ]
    marked = [each for each in marked if each not in (("ModificationKey", "f"), ("ModificationKey", "i"))]
    assert len(marked) > 25
    for model, name in marked:
        to = generation(tmp_path / f"{model}-{name}", computed(model, **{name: name}))
        assert any(touches_ids(hop) for domain in DOMAINS for hop in to.hops(domain, 1)), (model, name)


def tangled_level(random):
    """A level in which ids are drawn from so few that every kind of flaw is likely."""

    def objects():
        for _ in range(random.randrange(6)):
            number, parent = random.randrange(1, 12), random.choice((0, 0, -1, random.randrange(12)))
            copies = [(random.randrange(1, 12), random.randrange(8, 20)) for _ in range(random.randrange(4))]
            overrides = [(random.randrange(3), 261, b"3") for _ in range(random.randrange(3))]
            placed = placement(number, random.choice((BURST, RING, OTHER)), copies, *overrides, pid=parent)
            yield random.choice((placed, v1.ShapeObject(id=number, pid=parent, name="é", txid=-parent)))

    prefabs = tuple(prefab(guid, *objects(), counter=15) for guid in random.choices((BURST, RING), k=2))
    return level_of(*objects(), counter=15, prefabs=prefabs, textures=(texture(-1),))


def test_the_quick_decoder_the_general_reader_and_a_blob_agree(monkeypatch):
    levels = [tangled_level(Random(seed)) for seed in range(60)] + [linked_level(), level(1), level(2)]
    clean = [JSON.encode(each) for each in levels]
    texts = clean + [spoilt(clean[seed % len(clean)], Random(seed)) for seed in range(300)]

    def answers(documents, codec):
        for data in documents:
            found = upgrade_document(data, codec, "Level", target(3), deep=True)
            yield said(found.census.problem) or (found.findings, ids_in(data, codec, target(3)))

    quick = list(answers(texts, JSON))
    kinds = {flaw.kind for answer in quick[:60] for flaw in answer[0].flaws}
    assert kinds == set(FlawKind) - {FlawKind.MISSING_SECTION, FlawKind.DANGLING_REFERENCE}
    assert list(answers(map(BLOB.encode, levels), BLOB)) == quick[: len(levels)]
    for slow_down in (in_parts, without_strict_types):
        slow_down(monkeypatch)
        assert list(answers(texts, JSON)) == quick


def flaws_of(value):
    return migrate(BLOB.encode(value), BLOB, "Level", target(3), deep=True).findings.flaws


def test_a_long_chain_of_parents_is_followed_once():
    count = 50_000  # following it anew from each object would take hours
    chain = [group(number, number + 1) for number in range(1, count)]
    assert flaws_of(level_of(*chain, group(count), counter=count + 1)) == ()
    (flaw,) = flaws_of(level_of(*chain, group(count, 1), counter=count + 1))
    assert flaw.kind is FlawKind.PARENT_CYCLE


def test_prefabs_may_be_nested_deeper_than_python_recurses():
    guids = [f"{number:08x}{BURST[8:]}" for number in range(1, 3000)]
    prefabs = [prefab(guid, placement(1, inner, {})) for guid, inner in pairwise([*guids, guids[0]])]
    assert FlawKind.PREFAB_CYCLE in {flaw.kind for flaw in flaws_of(level_of(prefabs=tuple(prefabs)))}


def test_an_object_of_a_blob_counts_by_its_own_id_and_a_null_one_not_at_all():
    value = level_of(Item(7, group(1)), Item(8, None), group(2, 1))
    assert flaws_of(value) == ()
    assert flaws_of(replace(value, settings=v1.LevelSettings(idctr=2)))[0].id == 2


def test_a_library_prefab_is_saved_with_the_copies_of_placements_that_are_three_deep():
    # The copy 3 keeps the ids that it had in the prefab RING, where its own copy was the object 2.
    objects = (group(1), placement(2, RING, {1: 3, 2: 4}), placement(3, BURST, {1: 2}, pid=2), group(4, 3))
    saved = JSON.encode(prefab(OTHER, *objects, counter=5))
    flaws = migrate(saved, JSON, "Prefab", target(3), deep=True).findings.flaws
    assert {flaw.kind for flaw in flaws} == {
        FlawKind.OVERWRITTEN_OBJECT
    }  # as any saved copy is, with no note
