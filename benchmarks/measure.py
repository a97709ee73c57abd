"""Time and peak memory of one fit, in a process of its own, and its objective without tailsvm."""

import multiprocessing
import resource
import sys
import time
import warnings
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np
from scipy.sparse import issparse
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import linear_kernel, rbf_kernel


@dataclass(frozen=True)
class Fit:
    """The best of a few runs. `peak` is the whole process's, and `growth` the fit's part, in MB.

    `function` holds the centres, their coefficients and the intercept.
    """

    seconds: float
    peak: float
    growth: float
    function: tuple
    gap: float | None


def best_time(work, seconds=4.0, most=20):
    """The shortest of up to `most` runs; they stop once `seconds` have gone by."""
    times = []
    while len(times) < most and sum(times) < seconds:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def megabytes(field):
    """From Linux's table, where the high-water mark is this process's own and not its parent's."""
    try:
        with open("/proc/self/status") as table:
            return next(int(line.split()[1]) for line in table if line.startswith(field)) / 1e3
    except FileNotFoundError:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def _child(pipe, make, X, y, seconds):
    warnings.simplefilter("error")
    warnings.filterwarnings("ignore", "Liblinear", ConvergenceWarning)  # Its objective shows that.
    make().fit(X[:500], y[:500])  # Loads libraries and compiled code.
    models, before = [], megabytes("VmRSS")

    def work():
        models[:] = [make()]  # Frees the last model first.
        models[0].fit(X, y)

    with suppress(OSError):  # Linux then forgets the peak of receiving X.
        Path("/proc/self/clear_refs").write_text("5")
    pipe.send("ready")
    seconds = best_time(work, seconds)
    peak, (model,) = megabytes("VmHWM"), models
    gap = getattr(model, "duality_gap_", None)
    pipe.send(Fit(seconds, peak, peak - before, expansion(model), gap))


def fit(make, X, y, patience=None, source=None, seconds=4.0):
    """Fit `make()` in a new process. Returns None if that takes more than `patience` seconds.

    `source` is a folder from which that process imports in preference, such as another version's.
    """
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_child, args=(theirs, make, X, y, seconds))
    with mock.patch.object(sys, "path", [str(source), *sys.path] if source else sys.path):
        process.start()
    theirs.close()
    try:
        ours.recv()
        return ours.recv() if ours.poll(patience) else None
    finally:
        process.kill()
        process.join()


def expansion(model):
    if hasattr(model, "functions_"):
        (f,) = model.functions_
        return getattr(f.centers, "scipy", f.centers), f.coef, f.intercept
    intercept = np.ravel(model.intercept_)[0]
    if not hasattr(model, "dual_coef_"):
        return np.atleast_2d(model.coef_), np.ones(1), intercept
    coef = model.dual_coef_.toarray() if issparse(model.dual_coef_) else model.dual_coef_
    return model.support_vectors_, np.ravel(coef), intercept


def objective(function, X, y, gamma, C, epsilon):
    """Mean loss + λ‖f‖². The kernel is linear if `gamma` is None, and the loss the hinge if
    `epsilon` is."""
    centres, coef, intercept = function
    if issparse(centres):  # Intelex leaves out the last columns if they are empty.
        centres.resize(len(coef), X.shape[1])

    def values(points):
        step = 10**7 // len(coef) + 1
        parts = (points[start : start + step] for start in range(0, points.shape[0], step))
        return np.concatenate([kernel(part) @ coef for part in parts])

    def kernel(points):
        if gamma is None:
            return linear_kernel(points, centres)
        if points.shape[1] < 4:
            return np.exp(-gamma * cdist(points, centres, "sqeuclidean"))
        return rbf_kernel(points, centres, gamma)

    t = values(X) + intercept
    losses = np.maximum(1 - y * t if epsilon is None else np.abs(y - t) - epsilon, 0)
    return losses.mean() + coef @ values(centres) / (2 * C * len(y))
