"""Memory limits, Ctrl-C, threads, forked workers and a read-only install."""

import multiprocessing
import os
import re
import signal
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import convex
import numpy as np
import polars as pl
import pytest
from sklearn.base import clone
from threadpoolctl import threadpool_info

from tailsvm import KernelQuantileRegressor, RobustSVC, RobustSVR
from tailsvm._estimators.fitted import training_problem
from tailsvm._estimators.protocol import describe, spec_of
from tailsvm.kernels import Gaussian, Kernel, Matern32


def peak_memory(work):
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def least_memory(model, X, y):
    with pytest.raises(ValueError, match="max_memory of at least") as refusal:
        clone(model).set_params(max_memory=1e5).fit(X, y)
    return int(re.search(r"(\d+) bytes", str(refusal.value))[1])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "shape"),
    [
        (RobustSVR(), (3000, 6)),
        (RobustSVR("logistic"), (3000, 6)),
        (RobustSVR("huber", lam=1e-5), (1500, 4)),
        (RobustSVR("logistic", width=0.3), (20_000, 1)),
        (KernelQuantileRegressor([0.5, 0.9], width=0.3), (20_000, 1)),
        (RobustSVC(kernel=Gaussian(8.0) * Matern32(9.0)), (1500, 40)),
    ],
    ids=["blocks", "gradients", "stiff", "smooth factor", "factor", "product"],
)
def test_a_fit_keeps_to_the_memory_that_its_refusal_asks_for(model, shape):
    X, y, _ = convex.sample(*shape, is_margin=isinstance(model, RobustSVC))
    free, limit = clone(model).fit(X, y), least_memory(model, X, y)
    limited, peak = peak_memory(lambda: clone(model).set_params(max_memory=limit).fit(X, y))
    assert peak <= limit < 8 * len(X) ** 2
    # No gap may be smaller than its fit's excess over the other fit.
    problem = training_problem(spec_of(free), describe(free).fitted, X, y)[0]
    rows = problem.rows
    for j, goal in enumerate(problem.objectives):
        reached = []
        for fit in (free, limited):
            t, squared_norm = convex.values_and_norm(fit.functions_[j], rows.X)
            risk = rows.p @ goal.loss.value(problem.responses(j), t)
            reached.append(risk + goal.lam * squared_norm)
        assert -free.duality_gap_ <= reached[1] - reached[0] <= limited.duality_gap_


@pytest.mark.slow
def test_many_levels_count_towards_the_memory_needed():
    X, y, _ = convex.sample(20_000, 1)
    model = KernelQuantileRegressor(np.linspace(0.05, 0.95, 30), width=3.0, lam=1e-3, tol=0.01)
    clone(model).set_params(quantile=0.5).fit(X, y)  # Loading compiled code takes memory too.
    limit = least_memory(model, X, y)
    assert peak_memory(lambda: model.set_params(max_memory=limit).fit(X, y))[1] <= limit


def test_one_row_or_a_million():
    X, y, _ = convex.sample(200, 2)
    model = RobustSVR(max_memory=2e7).fit(X, y)
    many = np.tile(X, (5000, 1))
    predictions, peak = peak_memory(lambda: model.predict(many))
    assert peak - predictions.nbytes <= 2e7
    alone = [model.predict(row[None])[0] for row in X]
    np.testing.assert_allclose(predictions, np.tile(alone, 5000), rtol=0, atol=1e-12)


class Interrupting(Kernel):
    """Presses Ctrl-C at its hundredth block, and counts the blocks."""

    calls = 0

    def block(self, X, Y):
        self.calls += 1
        if self.calls == 100:
            signal.raise_signal(signal.SIGINT)
        return Matern32().block(X, Y)


def test_ctrl_c_ends_a_fit_and_leaves_the_estimator_as_it_was():
    X, y, _ = convex.sample(3000, 5)
    model = KernelQuantileRegressor().fit(X[:50, :2], y[:50])
    before, kernel = model.predict(X[:, :2]), Interrupting()
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            model.set_params(kernel=kernel, n_jobs=1).fit(X, y)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert kernel.calls == 100
    assert np.array_equal(model.predict(X[:, :2]), before)


def predictions(seed):
    """Large enough to use the pool of threads, on either engine."""
    X, y, _ = convex.sample(*[(2000, 5), (8000, 1)][seed % 2], seed=seed)
    return RobustSVR(["absolute", "logistic"][seed // 2], n_jobs=2).fit(X, y).predict(X)


@pytest.fixture(scope="module")
def one_at_a_time():
    return np.concatenate([predictions(seed) for seed in range(4)])


def test_fits_in_several_threads_at_once(one_at_a_time):
    blas_threads = [library["num_threads"] for library in threadpool_info()]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(predictions, range(4)))
    assert np.array_equal(np.concatenate(together), one_at_a_time)
    assert [library["num_threads"] for library in threadpool_info()] == blas_threads


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_fits_in_workers_forked_after_a_fit(one_at_a_time):
    context = multiprocessing.get_context("fork")
    results = context.Queue()

    def work():
        results.put(np.concatenate([predictions(seed) for seed in range(4)]))

    worker = context.Process(target=work, daemon=True)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*fork")  # Python and polars warn of any fork.
        worker.start()
    assert np.array_equal(results.get(timeout=300), one_at_a_time)
    worker.join()


@pytest.mark.slow
def test_centres_fit_a_wide_table_in_its_share_of_the_default_memory():
    """A fortieth of a million rows of 42 columns, one of 1,000 values, in a fortieth of 2 GB."""
    rng, n_rows, limit = np.random.default_rng(0), 25_000, 5e7
    X = pl.DataFrame(rng.normal(size=(n_rows, 41))).with_columns(
        postcode=rng.integers(0, 1000, n_rows).astype(str)
    )
    y = X[:, 0].to_numpy() + 0.3 * rng.standard_t(3, n_rows)
    model = KernelQuantileRegressor(tol=1e-3, max_memory=limit, n_centers=100)
    clone(model).fit(X[:2000], y[:2000])  # Loading compiled code takes memory too.
    assert peak_memory(lambda: model.fit(X, y))[1] <= limit
    assert model.converged_
    assert np.corrcoef(model.predict(X), y)[0, 1] > 0.7


@pytest.mark.slow
def test_the_additive_kernel_stays_within_the_memory_that_it_asks_for():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(10_000, 14))
    y = X[:, 0] * X[:, 1] + X[:, 2] + rng.standard_t(3, len(X))
    model = KernelQuantileRegressor([0.5, 0.9], kernel="additive", max_memory=2e7)
    with pytest.raises(ValueError, match="max_memory of at least") as refusal:
        model.fit(X, y)
    limit = int(re.search(r"at least (\d+) bytes", str(refusal.value))[1])
    clone(model.set_params(max_memory=limit)).fit(X[:500], y[:500])
    assert limit / 3 < peak_memory(lambda: model.fit(X, y))[1] <= limit


@pytest.mark.slow
def test_the_full_problem_takes_a_thousand_values_of_a_category_as_one_column():
    rng, n_rows = np.random.default_rng(0), 50_000
    codes, effects = rng.integers(0, 1000, n_rows), rng.normal(size=1000)
    X, y = pl.DataFrame({"postcode": codes.astype(str)}), effects[codes] + rng.normal(size=n_rows)
    model = RobustSVR("huber", 1.0, tol=1e-3).fit(X, y)
    assert model.n_centers_ is None
    assert np.corrcoef(model.predict(X[:2000]), effects[codes[:2000]])[0, 1] > 0.95
