"""The additive kernel: its engine against cvxpy on the kernel matrix, and what learning finds."""

from functools import partial

import convex
import numpy as np
import pandas as pd
import pytest

from tailsvm import DataWarning, KernelQuantileRegressor, RobustSVC, RobustSVR
from tailsvm._additive import engine
from tailsvm._additive.axes import Bins
from tailsvm._additive.design import Design
from tailsvm._additive.evidence import CountedRows, Fit, Grids
from tailsvm._additive.families import Location, LogLink
from tailsvm._additive.kernel import Additive
from tailsvm._additive.learning import learn
from tailsvm._runtime.threads import Resources
from tailsvm._solvers.problem import Budget, Objective
from tailsvm._solvers.workspace import Workspace

LEVELS = (0, 0, 3, 12)
TERMS = (
    ((0, "smooth"),),
    ((1, "linear"),),
    ((1, "rough"),),
    ((3, "levels"),),
    ((0, "smooth"), (3, "levels")),
    ((0, "smooth"), (1, "smooth"), (2, "levels")),
    ((3, "outliers 2 7"),),
)


def mixed(n_rows, is_margin=False):
    """Two numbers, one with gaps, and two categories; and a kernel with every kind of part."""
    numbers, y, p = convex.sample(n_rows, 2, is_margin)
    rng = np.random.default_rng(1)
    X = np.column_stack([numbers, rng.integers(3, size=n_rows), rng.integers(12, size=n_rows)])
    X[::7, 0] = np.nan
    return X, y, p, Additive(TERMS, (0.4, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1)).bind(X, p, LEVELS)


def test_the_design_holds_the_features_of_the_kernel_matrix():
    X, y, p, kernel = mixed(50)
    X[0, 3], X[1, 1] = -1, np.nan  # A new category, and a gap where there was none.
    design = Design.of(kernel, X, True, Resources(1))
    size = design.coordinates[-1].stop + 1
    Z, v = design.features(np.arange(size)), np.random.default_rng(0).normal(size=size)
    K = kernel.block(X, X)
    np.testing.assert_allclose(Z[:, :-1] @ Z[:, :-1].T, K, atol=1e-13)
    np.testing.assert_allclose(kernel.diagonal(X), K.diagonal(), atol=1e-13)
    assert K.max() <= kernel.bound**2
    np.testing.assert_allclose(design.values(v), Z @ v, atol=1e-12)
    np.testing.assert_allclose(design.pull(y), y @ Z, atol=1e-11)
    np.testing.assert_allclose(design.diagonal(p), p @ Z**2, atol=1e-13)
    np.testing.assert_allclose(design.variances(v), Z**2 @ v, atol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("has_intercept", [True, False])
@pytest.mark.parametrize("name", ["pinball", "tube", "huber", "logistic", "hinge", "own_box"])
def test_the_gap_bounds_the_distance_to_a_convex_solver(name, has_intercept):
    case, lam = convex.CASES[name], 1e-4
    X, y, p, kernel = mixed(60, case.loss.is_margin)
    least = convex.optimum(case, kernel.block(X, X), y, p, lam, has_intercept).value
    workspace = Workspace(kernel, X, p, Resources(1), partial(engine.rounds, kernel))
    for target, most in ((1e-8, 500), (1e-2, 500), (1e-8, 2)):
        found = workspace.solve(y, Objective(case.loss, lam, has_intercept), target, Budget(most))
        value = convex.risk(case, y, found.function(X), p) + lam * found.function.norm**2
        assert -1e-8 <= value - least <= found.gap + 1e-12
        assert found.gap <= target or most == 2


def grids_of(X, levels):
    return Grids(CountedRows(X, levels, np.ones(len(X)), np.ones(len(X))), Resources(1))


def test_learning_finds_an_interaction_and_drops_noise():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.uniform(-1, 1, (3000, 4)), rng.integers(500, size=3000)])
    truth = np.sin(3 * X[:, 0]) + 2 * X[:, 1] * X[:, 2]
    fit = learn(grids_of(X, (0, 0, 0, 0, 500)), Location(truth + 0.3 * rng.standard_cauchy(3000)))
    assert np.abs(fit.t - truth).mean() < 0.07
    parts = np.abs(fit.function.by_term(X)).mean(axis=0)
    large = {
        tuple(dict(term)) for term, size in zip(fit.weights, parts, strict=True) if size > 0.04
    }
    assert large == {(0,), (1, 2)}


@pytest.mark.slow
def test_a_pair_without_main_effects_is_found_in_a_wide_table():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (2000, 60))
    truth = X[:, :10].sum(axis=1) + 3 * X[:, 57] * X[:, 58]
    fit = learn(grids_of(X, (0,) * 60), Location(truth + rng.normal(size=2000)))
    assert np.std(fit.t - truth) < 0.4  # The pair's deviation is 1.


@pytest.mark.parametrize("n_edges", [0, 1, 2, 7, 8, 1000])
def test_bins_equal_numpys(n_edges):
    rng = np.random.default_rng(n_edges)
    edges, x = (1.0 * rng.integers(2000, size=size) for size in (n_edges, 1500))
    cells = Bins(np.sort(edges)).cells(np.append(x, np.nan), n_edges + 1)
    assert np.array_equal(cells, [*np.searchsorted(np.sort(edges), x), -1])


@pytest.mark.parametrize("as_weights", [False, True])
def test_copies_of_a_row_count_once(as_weights):
    rng = np.random.default_rng(0)
    X, new = rng.random((2, 500, 4))
    y = X[:, 0] + rng.normal(size=500)
    model = KernelQuantileRegressor(kernel="additive")
    once = np.abs(model.fit(X, y).predict(new) - new[:, 0]).mean()
    model.fit(*((X, y, np.full(500, 4)) if as_weights else (np.tile(X, (4, 1)), np.tile(y, 4))))
    assert np.abs(model.predict(new) - new[:, 0]).mean() < 1.3 * once


def test_a_curve_follows_its_trend_for_twice_the_range():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 1, (2000, 1))
    fit = learn(grids_of(X, (0,)), Location(X[:, 0] + 0.1 * rng.normal(size=2000)))
    at, posterior = np.array([[-5], [-1], [0.5], [2], [3], [50]]), fit.posterior()
    np.testing.assert_allclose(fit.function(at), [-2, -1, 0.5, 2, 3, 3], atol=0.06)
    assert np.all(np.diff(posterior.variance(posterior.design(at[2:5]))) > 0)


def claims(n_rows):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.uniform(18, 80, n_rows), "zone": rng.choice([*"abcd"], n_rows)})
    X.loc[::5, "age"] = np.nan
    centre = X["age"].fillna(200) / 20 + 2 * (X["zone"] == "b")
    return X, centre.to_numpy(), centre.to_numpy() + rng.standard_t(2, n_rows) / 2


def test_a_gap_is_a_signal_and_a_new_value_is_the_average():
    X, centre, y = claims(1500)
    model = KernelQuantileRegressor(kernel="additive").fit(X, y)
    assert np.abs(model.predict(X) - centre).mean() < 0.1
    with pytest.warns(DataWarning, match="zone"):
        unknown = model.predict(pd.DataFrame({"age": [40.0], "zone": ["z"]}))
    assert unknown == pytest.approx(model.predict(X.assign(age=40.0)).mean(), abs=0.02)


@pytest.mark.parametrize("model", [KernelQuantileRegressor([0.5, 0.9]), RobustSVR(), RobustSVC()])
def test_weights_equal_repeats(model):
    X, _, y = claims(200)
    y, repeats = (y > 4 if isinstance(model, RobustSVC) else y), np.arange(200) % 3
    model = model.set_params(kernel="additive")
    weighted, rows = (
        model.fit(X, y, repeats).predict(X.dropna()[5:20]),
        np.repeat(range(200), repeats),
    )
    repeated = model.fit(X.iloc[rows], y[rows]).predict(X.dropna()[5:20])
    np.testing.assert_allclose(weighted * 1.0, repeated * 1.0, atol=1e-8)


def test_a_far_response_may_move_further_without_effect():
    X, _, y = claims(600)
    model = KernelQuantileRegressor([0.5, 0.9], kernel="additive")
    near, far = (model.fit(X, np.append(y[:-1], wild)).predict(X) for wild in (1e6, 1e300))
    np.testing.assert_allclose(near, far, atol=1e-3)


@pytest.mark.parametrize("n_rows", [1, 2, 30])
def test_with_nothing_to_learn_the_fit_is_a_constant(n_rows):
    X = np.column_stack([np.ones(n_rows), np.arange(n_rows)])
    model = KernelQuantileRegressor([0.1, 0.5], kernel="additive").fit(X, np.full(n_rows, 7.0))
    np.testing.assert_allclose(model.predict(X), 7, rtol=1e-6)


def test_a_small_effect_survives_the_first_steps_on_few_cells():
    """At first the large effects count as noise, beside which the small one seems nothing."""
    rng = np.random.default_rng(0)
    X = np.indices((4, 4, 4)).reshape(3, -1).T.astype(float)
    exposure = rng.uniform(50, 400, 64)
    truth = 0.5 * X[:, 0] - 0.5 * X[:, 1] + 0.2 * (X[:, 2] == 3) - 1
    rows = CountedRows(X, (4, 4, 4), exposure, np.ones(64))
    y = rng.poisson(exposure * np.exp(truth)) / exposure
    fit = Fit(Grids(rows, Resources()), LogLink(y, 1))
    fit.reweight({((at, "levels"),): weight for at, weight in enumerate([0.5, 0.5, 0.005])})
    fit.settle(6)
    assert np.std(fit.t - truth) < 0.04  # The small effect's deviation is 0.087.


def test_levels_side_by_side_equal_one_after_another_and_learning_shows_progress(capsys):
    X, _, y = claims(600)
    model = KernelQuantileRegressor([0.1, 0.5, 0.9], kernel="additive")
    alone = model.set_params(n_jobs=1, verbose=True).fit(X, y).predict(X)
    assert "Learning the kernel: 100%" in capsys.readouterr().err
    assert np.array_equal(model.set_params(n_jobs=3, verbose=False).fit(X, y).predict(X), alone)
