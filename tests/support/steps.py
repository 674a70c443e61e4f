"""A generation 4 whose step does what a package's title says, to make real workers misbehave."""

from tests.support.files import level_files, metadata_with

_SOURCE = """
import os, signal, time
from pathlib import Path
from levelshift.versions import v3
from levelshift.versions.authoring import Losses, Release, carry, step

RELEASES = [Release(gv="1.4.0", sv="1.4.0", mg=4)]
SIGNALS = Path(__file__).parent.parent


class LevelMeta(v3.LevelMeta, generation=4):
    pass


@step
def obey_the_title(old: v3.LevelMeta, losses: Losses) -> LevelMeta:
    title = getattr(old.name, "v", "")
    if title == "raise":
        raise ZeroDivisionError("as told")
    if title == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    if title == "wait":
        (SIGNALS / "pid").write_text(str(os.getpid()))
        (SIGNALS / "pid").rename(SIGNALS / "waiting")
        while not (SIGNALS / "go").exists():
            time.sleep(0.01)
    if title == "wrong":
        return carry(old, LevelMeta, losses, age_rating=300)
    print("a stray print")
    losses.dropped("/desc", old.desc)
    return carry(old, LevelMeta, losses)
"""


def obedient_migrations(base):
    (base / "obedient/v4").mkdir(parents=True)
    (base / "obedient/v4/__init__.py").write_text(_SOURCE)
    return base / "obedient"


def titled(title):
    return level_files() | {"metadata.json": metadata_with(name=[0, {"v": title}])}
