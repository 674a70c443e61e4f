"""The rehearsal as a plain script would make it, with no check. It is here to be timed, not to be used.

With `--read` it only parses each level.
"""

import json
import os
import sys

TRACKS = {
    "events": ("screen_limits", "backgrounds", "themes"),
    "camera_events": ("pos", "rot", "zoom", "pv", "shake"),
    "player_events": ("velocity", "velocity_point", "sz", "spd"),
}
VECTOR_TRACKS = ("pos", "sca", "sz", "minanc", "maxanc", "pv")
OTHER_TRACKS = ("rot", "clr", "uv", "fsize", "fill", "appr")
TRACK_FIELDS = {*range(262, 269), 517, 518, *range(771, 775)}


def circle(value):
    if value[0] == 3 and "rad" in value[1] and "z" not in value[1]:
        value[1]["dia"] = 2 * value[1].pop("rad")


def circles(value):
    """Anywhere in a small part of the level."""
    if (
        isinstance(value, list)
        and len(value) == 2
        and isinstance(value[0], int)
        and isinstance(value[1], dict)
    ):
        circle(value)
    if isinstance(value, list | dict):
        for inner in value.values() if isinstance(value, dict) else value:
            circles(inner)


def keyframes(track):
    for key in track:
        members = key[1] if type(key) is list else key
        members["hold"] = members["e"] == 1


def objects(values):
    for _, members in values:
        members["tags"] = []
        for name in VECTOR_TRACKS:
            for key in members[name]:
                key["hold"] = key["e"] == 1
                circle(key["v"])
        for name in OTHER_TRACKS:
            keyframes(members.get(name, ()))
        for override in members.get("mod", ()):
            if override["key"]["f"] in TRACK_FIELDS:
                keyframes(override["v"] if override["key"]["i"] == -1 else [override["v"]])
                circles(override["v"])


def upgrade_level(level):
    game, audio, resources = (level["v"][name] for name in ("game", "audio", "resources"))
    objects(game["v"]["objs"])
    events = [game["v"][name] for name in (*TRACKS, "postprocessing_events")]
    for envelope, names in zip(events, TRACKS.values(), strict=False):
        for name in names:
            keyframes(envelope["v"][name])
    for marker in events[0]["v"]["markers"]:
        del marker["desc"]
    for checkpoint in events[0]["v"]["checkpoints"]:
        checkpoint["revive"] = False
    for track in audio["v"]["tracks"]:
        keyframes(track["eff"]["vlm"] + track["eff"]["stpan"])
    for prefab in resources["v"]["prefabs"]:
        objects([prefab["v"]["root"], *prefab["v"]["objs"]])
    circles([events, resources["v"]["eff"]])
    for envelope in (game, audio, resources, *events, *resources["v"]["eff"], *resources["v"]["prefabs"]):
        envelope["g"] = 4


def raise_claim(metadata):
    metadata["v"]["min_generation"] = 4


def read(path):
    with open(path, encoding="utf-8-sig") as file:
        return json.load(file)


def rewrite(path, change):
    document = read(path)
    change(document)
    with open(path + ".tmp", "w", encoding="utf-8") as file:
        file.write(json.dumps(document, separators=(",", ":")))  # several times quicker than json.dump
        file.flush()
        os.fsync(file.fileno())
    os.replace(path + ".tmp", path)


if __name__ == "__main__":
    for folder, _, names in os.walk(sys.argv[1]):
        if "level.json" in names and "--read" in sys.argv:
            read(os.path.join(folder, "level.json"))
        elif "level.json" in names:
            rewrite(os.path.join(folder, "level.json"), upgrade_level)
            rewrite(os.path.join(folder, "metadata.json"), raise_claim)
