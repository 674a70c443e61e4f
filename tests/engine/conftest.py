import warnings

import pytest


@pytest.fixture(autouse=True)
def a_bug_in_a_shortcut_fails():
    """A run only warns of such a bug. The walk still gives the right result, so no assertion sees it."""
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "a shortcut has a bug")
        yield
