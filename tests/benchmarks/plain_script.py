"""The script that ops would write without levelshift. It is here to be timed, not to be used."""

import io
import json
import os
import sys
import tarfile
import zipfile


def upgraded(metadata, level):
    json.loads(level)
    document = json.loads(metadata)
    document["g"] = 3
    for record in document["v"]["resources_meta"]:
        record.setdefault("resource_guid", "00000000-0000-0000-0000-000000000000")
        record.setdefault("ai_generated", 0)
    document["v"] = {"ai_generated": 0, "difficulty": 0} | document["v"] | {"min_generation": 1}
    return json.dumps(document).encode()


def replace(path, write):
    with open(path + ".tmp", "wb") as file:
        write(file)
        file.flush()
        os.fsync(file.fileno())
    os.replace(path + ".tmp", path)


def repack_zip(path, file):
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as new:
        files = {name: old.read(name) for name in old.namelist()}
        files["metadata.json"] = upgraded(files["metadata.json"], files["level.json"])
        for name, content in files.items():
            new.writestr(name, content)


def repack_tar(path, file):
    with tarfile.open(path) as old, tarfile.open(fileobj=file, mode="w:gz") as new:
        files = {member.name: (member, old.extractfile(member).read()) for member in old}
        for name, (member, content) in files.items():
            if name == "metadata.json":
                content = upgraded(content, files["level.json"][1])
            member.size = len(content)
            new.addfile(member, io.BytesIO(content))


def upgrade_file(folder, name):
    path = os.path.join(folder, name)
    if name == "metadata.json":
        with open(path, "rb") as metadata, open(os.path.join(folder, "level.json"), "rb") as level:
            content = upgraded(metadata.read(), level.read())
        replace(path, lambda file: file.write(content))
    elif name.endswith(".zip"):
        replace(path, lambda file: repack_zip(path, file))
    elif name.endswith(".tar.gz"):
        replace(path, lambda file: repack_tar(path, file))


if __name__ == "__main__":
    for folder, _, names in os.walk(sys.argv[1]):
        for name in names:
            upgrade_file(folder, name)
