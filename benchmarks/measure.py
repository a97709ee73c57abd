"""Time and peak memory of one fit, in a process of its own, and its objective in plain NumPy."""

import multiprocessing
import resource
import sys
import time
import warnings
from dataclasses import dataclass
from unittest import mock

import numpy as np
from scipy.spatial.distance import cdist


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


def _child(pipe, make, X, y):
    warnings.simplefilter("error")
    make().fit(X[:500], y[:500])  # Loads libraries and compiled code.
    model, before = make(), megabytes("VmRSS")
    pipe.send("ready")
    seconds = best_time(lambda: model.fit(X, y))
    peak = megabytes("VmHWM")
    gap = getattr(model, "duality_gap_", None)
    pipe.send(Fit(seconds, peak, peak - before, expansion(model), gap))


def fit(make, X, y, patience=None, source=None):
    """Fit `make()` in a new process. Returns None if that takes more than `patience` seconds.

    `source` is a folder from which that process imports in preference, such as another version's.
    """
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_child, args=(theirs, make, X, y))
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
        return f.centers, f.coef, f.intercept
    return model.support_vectors_, np.ravel(model.dual_coef_), np.ravel(model.intercept_)[0]


def objective(function, X, y, gamma, C, epsilon):
    """Mean loss + λ‖f‖², with the hinge loss if `epsilon` is None."""
    centres, coef, intercept = function

    def values(points):
        parts = np.array_split(points, len(points) * len(centres) // 10**6 + 1)
        return np.concatenate([np.exp(-gamma * distances(part)) @ coef for part in parts])

    def distances(points):
        if points.shape[1] < 4:
            return cdist(points, centres, "sqeuclidean")
        return (points**2).sum(axis=1)[:, None] + norms - 2 * points @ centres.T

    norms = (centres**2).sum(axis=1)
    t = values(X) + intercept
    losses = np.maximum(1 - y * t if epsilon is None else np.abs(y - t) - epsilon, 0)
    return losses.mean() + coef @ values(centres) / (2 * C * len(y))
