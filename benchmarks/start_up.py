"""Import and fit 1,000 rows in a new process, beside scikit-learn.

The first run has an empty cache, as after an install, and compiles. The others load from it.
"""

import os
import subprocess
import sys
import tempfile
import time

import numpy as np

RUNS = 5
DATA = (
    "import numpy as np; rng = np.random.default_rng(0); X = rng.normal(size=(1000, 3)); "
    "y = X[:, 0] + rng.standard_cauchy(1000); "
)
SVR = "from sklearn.svm import SVR; SVR().fit(X, y)"
CASES = {
    "RobustSVR": ("from tailsvm import RobustSVR; RobustSVR().fit(X, y)", SVR),
    "KernelQuantileRegressor": (
        "from tailsvm import KernelQuantileRegressor as Model; Model(0.9).fit(X, y)",
        SVR,
    ),
    "RobustSVC": (
        "from tailsvm import RobustSVC; RobustSVC().fit(X, y > 0)",
        "from sklearn.svm import SVC; SVC().fit(X, y > 0)",
    ),
}


def seconds(program, cache):
    """The wall time of one process."""
    start, environment = time.perf_counter(), os.environ | {"NUMBA_CACHE_DIR": cache}
    command = [sys.executable, "-c", DATA + program]
    subprocess.run(command, env=environment, check=True, capture_output=True)
    return time.perf_counter() - start


def main():
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Both sides get bytecode, as from pip.
    print(f"| Estimator | First run | Later runs (median of {RUNS}) | scikit-learn |")
    print("|---|---|---|---|")
    for name, programs in CASES.items():
        with tempfile.TemporaryDirectory() as cache:
            first = seconds(programs[0], cache)
            runs = [[seconds(program, cache) for program in programs] for _ in range(RUNS)]
        ours, theirs = np.median(runs, axis=0)
        print(f"| `{name}` | {first:.1f} s | {ours:.2f} s | {theirs:.2f} s |")


if __name__ == "__main__":
    main()
