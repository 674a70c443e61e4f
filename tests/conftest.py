import math
import os
import re
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import levelshift.overlap
import levelshift.run.driver
from tests.support.catalogue import REPOSITORY, Catalogue
from tests.support.inline import InlinePool
from tests.support.share import Share, build_slowfs

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def real(tmp_path):
    """An empty catalogue, whose runs use worker processes."""
    return Catalogue(tmp_path)


@pytest.fixture
def catalogue(real, monkeypatch):
    """The same, with its batches run in this process, item by item: quick, and open to fault injection."""
    monkeypatch.setattr(levelshift.overlap, "_SECONDS_PER_LOOK", math.inf)
    monkeypatch.setattr(levelshift.run.driver, "open_pool", InlinePool)
    return real


@pytest.fixture(scope="session")
def generation4(tmp_path_factory):
    """A --migrations folder with the worked example of the docs."""
    page = (REPOSITORY / "docs/adding-a-generation.md").read_text()
    folder = tmp_path_factory.mktemp("beta")
    (folder / "v4").mkdir()
    (folder / "v4/__init__.py").write_text(re.search(r"<<'EOF'\n(.*?)^EOF", page, re.S | re.M)[1])
    return str(folder)


@pytest.fixture
def shared(catalogue):
    """A catalogue that another user can reach. A first run loads the modules, which they may not read."""
    catalogue.add("a")
    catalogue.rollback(run=catalogue.upgrade(tolerate=["known"]).run_id)
    with tempfile.TemporaryDirectory() as base:
        os.chmod(base, 0o777)
        yield Catalogue(Path(base))


@pytest.fixture(scope="session")
def slowfs(tmp_path_factory):
    return build_slowfs(tmp_path_factory.mktemp("slowfs"))


@pytest.fixture
def share(slowfs, tmp_path):
    share = Share(slowfs, tmp_path)
    share.mount()
    yield share
    share.unmount()
