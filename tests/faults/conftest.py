import os
import shutil
import tempfile
from pathlib import Path

import pytest

from tests.support.scenes import Scenes


@pytest.fixture
def memory_folder():
    """In memory where it can be: these tests make thousands of trees, and model the disk themselves."""
    base = Path(tempfile.mkdtemp(dir="/dev/shm" if os.access("/dev/shm", os.W_OK) else None))
    yield base
    shutil.rmtree(base)


@pytest.fixture
def exchanges():
    """Whether the file system can exchange two names. A test's parameter of this name overrides it."""
    return True


@pytest.fixture
def seed():
    """Of the order in which threads take turns. With none there are no threads."""
    return


@pytest.fixture
def scenes(catalogue, memory_folder, monkeypatch, exchanges, seed):
    return Scenes(memory_folder, monkeypatch, exchanges, seed)
