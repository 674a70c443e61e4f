import errno
import gzip
import json
import os
import re
import subprocess
import sys

import pytest
from msgspec.structs import replace

import levelshift
from levelshift.catalogue.store import MIB, ArchiveLimits
from levelshift.catalogue.zip import Zip
from levelshift.engine import upgrade_document
from levelshift.problems import FailedError, Reason
from levelshift.report import for_authors
from tests.support.catalogue import command_line
from tests.support.files import (
    BROKEN,
    GUID,
    NEWER,
    edited,
    level_files,
    metadata_with,
    scaffold_files,
    tarred,
    vector,
    zipped,
)
from tests.support.steps import obedient_migrations, titled
from tests.support.users import as_nobody, needs_root

PASSWORD_MESSAGE = b"\x8c\x0d\x04\x09\x03\x02" + bytes(60)
PUBLIC_KEY_MESSAGE = b"\x85\x01\x0c\x03" + bytes(60)
PROTECTED = {"metadata.json": vector("metadata/typical.g1.json"), "level.json.gpg": PASSWORD_MESSAGE}
COLLECTION = {
    "collection.json": vector("content/collection.g2.json"),
    f"themes/{GUID}.json": vector("content/theme.g1.json"),
}
FOR_OPERATORS = re.compile(r"levelshift|SDK|worker|envelope| --[a-z]|/tmp/")


def wrapped(files):
    return {f"My level/{name}": content for name, content in files.items()}


def with_password(files):
    """Sets the flag of every entry in the directory, which is all that anyone without the password sees."""
    return re.sub(rb"(PK\x01\x02....)\x00", b"\\1\x01", zipped(files), flags=re.S)


def in_two_members(files):
    tar = tarred(files)
    return gzip.compress(tar[:1024]) + gzip.compress(tar[1024:])


def level_with(edit):
    return level_files() | {"level.json": edited(vector("level/small.g1.json"), edit)}


def metadata_saved_as(change):
    return level_files() | {"metadata.json": change(vector("metadata/typical.g1.json"))}


def without(name):
    return {file: content for file, content in level_files().items() if file != name}


PASSING = {
    "old": (scaffold_files("blob"), ""),
    "current.zip": (level_files("typical.g3.json"), ""),
    "old.tar.gz": (level_files(), ""),
    "renamed.dat": (zipped(level_files()), ""),
    "collection.zip": (COLLECTION, ""),
    "notepad": (metadata_saved_as(lambda data: data.replace(b',"', b',\r\n\t"') + b"\r\n"), ""),
    "protected": (PROTECTED, "The level has a password"),
    "password.zip": (with_password(level_files()), "The archive has a password"),
    "password.zip.gpg": (PASSWORD_MESSAGE, "The archive has a password"),
    "no-metadata": (without("metadata.json"), "no title"),
    "both-forms": (level_files() | {"level.blob": b"stale"}, "two forms"),
    "capitals": (
        without("level.json") | {"Level.json": level_files()["level.json"]},
        "Rename it to level.json",
    ),
}
FAILING = {
    "wrapped.zip": (wrapped(level_files()), "in a folder inside the archive"),
    "wrapped-collection.tar.gz": (wrapped(COLLECTION), "in a folder inside the archive"),
    "wrapped-password.zip": (with_password(wrapped(level_files())), "in a folder inside the archive"),
    "wrapped-folder": (wrapped(level_files()), "no level or collection at its top"),
    "capitals.zip": (without("level.json") | {"Level.json": level_files()["level.json"]}, "capital letters"),
    "members.tar.gz": (in_two_members(level_files()), "several pieces"),
    "a.tar.zst": (level_files(), "opens only .zip and .tar.gz"),
    "a.rar": (b"Rar!\x1a\x07\x01\x00" + bytes(30), "a RAR archive"),
    "a.7z": (b"7z\xbc\xaf\x27\x1c" + bytes(30), "a 7z archive"),
    "cut.zip": (zipped(level_files())[:-30], "damaged or incomplete"),
    "empty.zip": (b"", "not a .zip or .tar.gz"),
    "level.json": (vector("level/small.g1.json"), "not a .zip or .tar.gz"),
    "photos-password.zip": (with_password({"a.jpg": b"x"}), "no level or collection"),
    "protected.zip": (PROTECTED, "a password of its own"),
    "key.zip.gpg": (PUBLIC_KEY_MESSAGE, "not locked with a password"),
    "locked-metadata": (
        without("metadata.json") | {"metadata.json.gpg": b"x"},
        "metadata.json.gpg is encrypted",
    ),
    "broken": (BROKEN, "metadata.json is not valid JSON: the text ends too early (line 1, column 2)"),
    "utf-16": (metadata_saved_as(lambda data: data.decode().encode("utf-16")), "saved as UTF-16"),
    "sixty": (
        level_with(lambda level: level["v"]["settings"]["v"].update(fps="sixty")),
        'level.json has a value that the game would misread or reject: /settings/fps is "sixty"',
    ),
    "cut-blob": (
        without("level.json") | {"level.blob": vector("level/small.g1.blob")[:-9]},
        "level.blob is damaged",
    ),
    "no-level": (without("level.json"), "The level itself is missing"),
    "backslash.zip": (level_files() | {"music\\a.ogg": b""}, "'music\\a.ogg'"),
    "two.zip": (wrapped(level_files()) | {"b/level.json": b""}, "more than one level"),
    "newer": (NEWER, "saved by a newer version"),
    "claim": (level_files() | {"metadata.json": metadata_with(min_generation=3)}, '"min_generation": 3'),
}


@pytest.mark.parametrize("name", PASSING)
def test_what_the_game_opens_passes(catalogue, cli, name):
    files, words = PASSING[name]
    done = cli("check", catalogue.add(name, files))
    assert (done.code, done.err) == (0, "")
    assert done.out.startswith(f'"{name}" passed the check for Bullet Hero 1.3.0.\n')
    assert words in done.out


@pytest.mark.parametrize("name", FAILING)
def test_what_the_game_rejects_fails_in_words_for_the_author(catalogue, cli, name):
    files, words = FAILING[name]
    done = cli("check", catalogue.add(name, files))
    assert (done.code, done.err) == (3, "")
    assert done.out.startswith(f'"{name}" did not pass')
    assert words in done.out
    assert not FOR_OPERATORS.search(done.out)


def test_every_kind_of_damage_has_a_sentence():
    reasons = list(Reason)
    damaged = reasons[reasons.index(Reason.BAD_JSON) : reasons.index(Reason.MODIFIED)]
    assert sorted(for_authors._BY_REASON) == sorted(damaged)


@pytest.mark.parametrize("name", ["coworker.wav", "a.json: b.wav"])
def test_a_file_that_is_too_large_is_named_whatever_its_name(catalogue, monkeypatch, name):
    monkeypatch.setattr("levelshift.catalogue.opening.PACKAGE_LIMITS", ArchiveLimits(4096, MIB, 4 * MIB))
    (package,) = levelshift.check(catalogue.add("a.zip", level_files() | {name: bytes(MIB + 1)})).packages
    assert package.sentences[1].startswith(f"{name} is over a limit: larger than the limit of 1 MiB.")


@pytest.mark.parametrize(
    ("named", "shown"), [("a.zip/level.json", "level.json"), ("a.zip", "It"), ("a.zip2/level.json", "It")]
)
def test_an_error_of_the_system_names_no_path_of_the_server(catalogue, monkeypatch, named, shown):
    def refuse(*_):
        raise OSError(errno.ENAMETOOLONG, "File name too long", f"{catalogue.root}/{named}")

    monkeypatch.setattr(Zip, "read", refuse)
    (package,) = levelshift.check(catalogue.add("a.zip")).packages
    assert package.sentences[1].startswith(f"{shown} is over a limit: File name too long.")


def test_missing_media_is_named(catalogue):
    path = catalogue.add("a", level_files(level="../content/full.g1.json"))
    (package,) = levelshift.check(path).packages
    assert package.verdict == "passes" and "missing_media" in package.notes
    name = re.search(r'such as "(.*?)"', package.sentences[1])[1]
    assert json.dumps(name, ensure_ascii=False).encode() in vector("content/full.g1.json")


def test_several_packages_as_json_from_real_workers_with_nothing_written(real):
    real.add("a.zip")
    real.add("evil\x1b[2J\x9b", BROKEN)
    before = real.state()
    done = command_line("check", "a.zip", "evil\x1b[2J\x9b", "a.zip", "--json", cwd=real.root)
    found = json.loads(done.stdout)
    assert (done.returncode, found["exit_code"]) == (3, 3)
    assert [(each["verdict"], each["reason"], each["oldest_gv"]) for each in found["packages"]] == [
        ("passes", None, "1.0.0"),
        ("fails", "bad_json", None),
        ("passes", None, "1.0.0"),
    ]
    assert not set("\x1b\x9b") & set(done.stdout + "".join(found["packages"][1]["sentences"]))
    assert (real.state(), os.listdir(real.base), len(os.listdir(real.root))) == (before, ["catalogue"], 2)


def test_a_check_does_not_load_pyarrow(real):
    script = (
        "import levelshift, sys; print(levelshift.check(sys.argv[1]).exit_code, 'pyarrow' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, real.add("a")]) == b"0 False\n"


def test_a_path_that_does_not_exist_is_a_usage_error(catalogue, cli):
    done = cli("check", catalogue.add("a"), catalogue.root / "nowhere")
    assert (done.code, done.out) == (2, "")
    assert "nowhere does not exist" in done.err


def test_the_target_is_that_of_the_catalogue(catalogue, cli, config):
    catalogue.add("a")
    catalogue.upgrade(to="1.1.0")
    inside = catalogue.add("new.zip", level_files("typical.g3.json"))
    outside = catalogue.base / "upload.zip"
    outside.write_bytes(inside.read_bytes())
    assert [each.target_gv for each in levelshift.check([inside, outside]).packages] == ["1.1.0", "1.3.0"]
    assert "It needs Bullet Hero 1.3.0 or newer" in cli("check", outside, "--config", config).out
    assert cli("check", "new.zip", "--config", config).code == 3
    assert cli("check", inside, "--to", "1.3.0").code == 0


@pytest.mark.parametrize("pack", [zipped, with_password])
def test_a_collection_fails_for_a_game_that_had_none(catalogue, pack):
    path = catalogue.add("a.zip", pack(COLLECTION))
    assert [levelshift.check(path, to=to).exit_code for to in ("1.0.0", "1.1.0")] == [3, 0]


def test_a_link_to_an_upload_is_followed_but_none_inside_it(catalogue, cli):
    path = catalogue.add("a", without("level.json"))
    (path / "level.json").symlink_to(catalogue.add("b") / "level.json")
    (catalogue.root / "link").symlink_to("b")
    assert cli("check", catalogue.root / "link").code == 0
    assert "level.json is a link to something else" in cli("check", path).out


def test_an_upload_cannot_bring_its_own_target(catalogue):
    state = {
        ".levelshift/lock": b"",
        ".levelshift/target.json": b'[{"run_id":"x","gv":"9.0.0","sv":"9.0.0","mg":9}]',
    }
    (package,) = levelshift.check(catalogue.add("a", level_files() | state)).packages
    assert (package.verdict, package.target_gv) == ("passes", "1.3.0")


def test_a_failing_step_is_not_held_against_the_package_and_hides_no_damage(catalogue):
    flipped = bytearray(zipped(titled("raise"), method=0))
    flipped[flipped.index(level_files()["audio.ogg"])] ^= 1
    paths = [catalogue.add("a", titled("raise")), catalogue.add("b", titled("wrong"))]
    paths.append(catalogue.add("c.zip", bytes(flipped)))
    checks = levelshift.check(paths, to=4, migrations=obedient_migrations(catalogue.base))
    assert [(each.verdict, each.reason) for each in checks.packages] == [
        ("passes", None),
        ("passes", None),
        ("fails", "bad_archive"),
    ]


def test_a_step_that_fails_on_the_level_hides_no_damage_of_the_metadata(catalogue, monkeypatch):
    def failing_on_levels(data, codec, domain, target, **options):
        upgraded = upgrade_document(data, codec, domain, target, **options)
        if domain != "Level":
            return upgraded
        problem = FailedError(Reason.STEP_FAILED, "as told")
        return replace(upgraded, census=replace(upgraded.census, problem=problem))

    monkeypatch.setattr("levelshift.stages.documents.upgrade_document", failing_on_levels)
    damaged = level_files() | {"metadata.json": metadata_with(resources_meta=None)}
    checks = levelshift.check([catalogue.add("a"), catalogue.add("b", damaged)])
    assert [each.reason for each in checks.packages] == [None, "bad_value"]


def test_a_package_that_hangs_its_worker_is_unchecked_and_the_rest_get_their_answer(real):
    paths = [real.add("a", titled("wait")), real.add("b.tar.zst", NEWER)]
    done = command_line("check", *paths, "--migrations", obedient_migrations(real.base), "--timeout", 1.5)
    assert done.returncode == 1
    assert '"a" could not be checked' in done.stdout
    assert '"b.tar.zst" did not pass' in done.stdout
    assert not FOR_OPERATORS.search(done.stdout)
    assert f"cannot check {paths[0]}: timeout" in done.stderr


@needs_root
def test_what_we_may_not_read_is_unchecked(shared):
    path = shared.add("closed/a.zip")
    levelshift.check(path)  # loads the modules, which the other user may not read
    path.parent.chmod(0o700)
    with as_nobody():
        checks = levelshift.check(path)
    assert (checks.exit_code, checks.packages[0].reason) == (1, "permission_denied")


def test_a_gzip_of_several_members_has_no_oldest_gv_until_it_is_rewritten(catalogue):
    catalogue.add("a.tar.gz", in_two_members(level_files()))
    found = catalogue.only_row(catalogue.preflight(deep=True))
    assert (found.oldest_gv, "several_members" in found.notes) == (None, True)
    assert catalogue.only_row(catalogue.upgrade(deep_changed=True)).oldest_gv == "1.3.0"
    assert catalogue.only_row(catalogue.preflight(deep_changed=True)).oldest_gv == "1.3.0"
    assert levelshift.check(catalogue.root / "a.tar.gz").exit_code == 0


@pytest.mark.parametrize("command", [levelshift.check, levelshift.inspect])
@pytest.mark.parametrize(
    "files", [titled("raise"), level_files(level="../content/full.g1.json")], ids=["failing-step", "no-media"]
)
def test_a_level_is_read_once(catalogue, monkeypatch, command, files):
    names = []
    read = Zip.read

    def counting_read(archive, name, limit):
        names.append(name)
        return read(archive, name, limit)

    monkeypatch.setattr(Zip, "read", counting_read)
    command(catalogue.add("a.zip", files), to=4, migrations=obedient_migrations(catalogue.base))
    assert names.count("level.json") == 1
