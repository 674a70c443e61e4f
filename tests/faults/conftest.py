import os
import shutil
import tempfile
from pathlib import Path

import pytest

from tests.support.scenes import Scenes


@pytest.fixture
def scenes(catalogue, monkeypatch):
    """In memory where it can be: these tests make thousands of trees, and model the disk themselves."""
    base = Path(tempfile.mkdtemp(dir="/dev/shm" if os.access("/dev/shm", os.W_OK) else None))
    yield Scenes(base, monkeypatch)
    shutil.rmtree(base)
