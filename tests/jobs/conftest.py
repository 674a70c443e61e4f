import shutil

import pytest

from tests.jobs.guide import Reader, move_paths
from tests.support.catalogue import BIN, REPOSITORY


@pytest.fixture
def places(catalogue):
    """For each folder that jobs/ and the guide assume, its stand-in in the test's folder."""
    return {
        "/srv/workshop": catalogue.root,
        "/srv/trees": catalogue.base / "trees",
        "/srv/mirror": catalogue.base / "mirror",
        "/var/lib/levelshift": catalogue.base,
        "/etc/levelshift": catalogue.base / "etc",
        "/opt/levelshift/bin": BIN,
        "/tmp/try": catalogue.base / "try",
    }


@pytest.fixture
def installed(places):
    """A copy of jobs/, with the paths that it assumes moved into the test's folder."""
    jobs = shutil.copytree(REPOSITORY / "jobs", places["/etc/levelshift"])
    for file in (path for path in jobs.rglob("*") if path.is_file()):
        file.write_text(move_paths(file.read_text(), places))
    return jobs


@pytest.fixture
def reader(catalogue, places, installed):
    """Someone who follows the guide, on a machine where root has installed the jobs."""
    places["/srv/trees"].mkdir()
    return Reader(places, catalogue.base)
