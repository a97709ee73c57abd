"""What the tests and the docstrings' examples share."""

import sys

import pytest


@pytest.fixture(autouse=True)
def _closed_figures():
    """pyplot warns once twenty figures are open, and warnings are errors."""
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
