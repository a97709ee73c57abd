"""What a new process has to do before its first answer."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

PROGRAM = """
import numpy as np
from tailsvm._runtime import simd

@simd.inlined
def clipped(x):
    return max(x, 1.0)

@simd.compiled
def total(x):
    return clipped(simd.total(simd.load(x, 0)) / simd.lanes(x))

print(total(np.full(simd.PADDING, 3.0)))
"""


def run(program, **environment):
    command = [sys.executable, "-W", "error", "-c", program]
    finished = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert finished.returncode == 0, finished.stderr
    return finished


def test_only_the_first_run_says_that_it_compiles(tmp_path):
    first, second = (run(PROGRAM, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2))
    assert first.stdout == second.stdout == "3.0\n"
    assert "compiling" in first.stderr
    assert str(tmp_path) in first.stderr
    assert second.stderr == ""


def test_numbas_settings_for_debugging_change_no_result(tmp_path):
    settings = {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_DISABLE_JIT": "1", "NUMBA_OPT": "0"}
    assert run(PROGRAM, **settings).stdout == "3.0\n"


def test_an_estimator_is_imported_without_numba_matplotlib_or_dask():
    imported = run("import sys; from tailsvm import RobustSVR; print(*sys.modules)").stdout.split()
    assert not {"numba", "matplotlib", "dask"} & set(imported)
