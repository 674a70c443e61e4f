import pytest

import levelshift
from tests.jobs.guide import Reader
from tests.support.catalogue import BIN


@pytest.fixture
def places(catalogue):
    """For each folder that the guide assumes, its stand-in in the test's folder."""
    return {
        "/srv/workshop": catalogue.root,
        "/srv/trees": catalogue.base / "trees",
        "/srv/mirror": catalogue.base / "mirror",
        "/mnt/new": catalogue.base / "new",
        "/var/lib/levelshift": catalogue.base,
        "/etc/levelshift": catalogue.base / "etc",
        "/opt/levelshift/bin": BIN,
        "/tmp/try": catalogue.base / "try",
    }


@pytest.fixture
def installed(catalogue):
    """The jobs of a site that upgrades in place."""
    levelshift.init(
        catalogue.base / "etc", catalogue=catalogue.root, reports=catalogue.reports, in_place=True
    )
    return catalogue.base / "etc"


@pytest.fixture
def with_trees(catalogue):
    """The jobs of a site that has trees."""
    trees = catalogue.base / "trees"
    levelshift.init(catalogue.base / "etc", catalogue=catalogue.root, reports=catalogue.reports, trees=trees)
    return catalogue.base / "etc"


@pytest.fixture
def reader(catalogue, places):
    """Someone who follows the guide."""
    return Reader(places, catalogue.base)
