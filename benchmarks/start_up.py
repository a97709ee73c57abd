"""Import and fit 1,000 rows in a new process, beside scikit-learn.

Each run has an empty cache, so it stands for the first after an install: all its compiled loops
must have come with the package.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time

import numpy as np

RUNS = 7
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


def clocks():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return np.array([time.perf_counter(), usage.ru_utime + usage.ru_stime])


def seconds(program):
    """The wall time and the CPU time of one process."""
    with tempfile.TemporaryDirectory() as cache:
        start, environment = clocks(), os.environ | {"NUMBA_CACHE_DIR": cache}
        subprocess.run([sys.executable, "-c", DATA + program], env=environment, check=True)
        if os.listdir(cache):
            sys.exit("A loop had to be compiled. Install tailsvm again, and repeat.")
        return clocks() - start


def main():
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Both sides get bytecode, as from pip.
    print(f"| Median of {RUNS} runs | tailsvm | scikit-learn | More | More CPU time |")
    print("|---|---|---|---|---|")
    for name, programs in CASES.items():
        ours, theirs = np.median([[*map(seconds, programs)] for _ in range(RUNS)], axis=0)
        wall, cpu = ours - theirs
        print(f"| `{name}` | {ours[0]:.2f} s | {theirs[0]:.2f} s | {wall:+.2f} s | {cpu:+.2f} s |")


if __name__ == "__main__":
    main()
