"""What a new process has to do before its first answer."""

import subprocess
import sys

import pytest

PROGRAM = """
import sys
import numpy as np
from tailsvm import KernelQuantileRegressor, RobustSVC, RobustSVR

def fit(n_rows, n_columns):
    X = np.random.default_rng(1).uniform(-5, 5, (n_rows, n_columns))
    y = X[:, 0] + np.random.default_rng(2).standard_cauchy(n_rows)
    RobustSVR().fit(X, y).predict(X)
    KernelQuantileRegressor(0.9).fit(X, y).predict(X)
    RobustSVC().fit(X, y > 0).predict(X)
"""


def run(ending):
    command = [sys.executable, "-c", PROGRAM + ending]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


@pytest.mark.slow
def test_small_fits_need_only_the_loops_that_an_install_brings_and_never_numba():
    run(
        "from tailsvm import _precompile; from tailsvm._runtime import loops;"
        "_precompile.run_common_loops(); loops._load = None;"
        "fit(1000, 1); fit(1000, 4); fit(200, 30)"
    )
    imported = run("fit(1000, 4); print(*sys.modules)").split()
    assert not {"numba", "matplotlib", "dask"} & set(imported)
