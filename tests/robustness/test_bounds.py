"""No bound is broken, whatever the contamination, and `guarantees` says which apply."""

import math

import convex
import cvxpy as cp
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV

from tailsvm import Influence, KernelQuantileRegressor, RobustSVC, RobustSVR, guarantees
from tailsvm.kernels import Gaussian, Matern32

LIPSCHITZ = [name for name, case in convex.CASES.items() if case.loss.lipschitz < math.inf]


def fitted(name, seed=0, n_rows=50, **settings):
    loss = convex.CASES[name].loss
    X, y, p = convex.sample(n_rows, 2, loss.is_margin, seed)
    model = (RobustSVC if loss.is_margin else RobustSVR)(loss, **settings).fit(X, y, n_rows * p)
    return model, X, y, n_rows * p


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("name", LIPSCHITZ)
def test_no_bound_is_broken(name, seed):
    rng = np.random.default_rng([seed, len(name)])
    kernel = [Gaussian(1.0), 3 * Matern32(2.0)][seed % 2]
    settings = {"kernel": kernel, "lam": 10 ** rng.uniform(-5, 1), "fit_intercept": seed % 3 == 0}
    model, *data = fitted(name, seed, **settings)
    influence, account = Influence(model, *data), guarantees(model, *data)
    X_q, weights = rng.normal(0, 2, (1 + seed, 2)), rng.random(1 + seed)
    y_q = rng.choice([-1.0, 1.0], 1 + seed)
    if isinstance(model, RobustSVR):
        y_q *= 10.0 ** np.append(300, rng.uniform(-1, 9, seed))
    for fraction in (0, 1e-4, rng.random(), 1):
        bias = influence.bias(fraction, X_q, y_q, weights, hold_intercept=True).norm
        sharp = influence.bias_bound(fraction, X_q, y_q, weights, hold_intercept=True)
        assert bias <= sharp * (1 + 1e-6)
        assert sharp <= influence.bias_bound(fraction, hold_intercept=True)
    if not model.fit_intercept:
        assert influence.function(X_q, y_q, weights).norm <= sharp * (1 + 1e-9)
        assert (
            influence.gross_error_sensitivity() <= account["influence"].constants["influence_bound"]
        )
    limits = account["norm"].constants
    assert limits["norm"] <= min(limits["norm_bound"], limits["data_bound"])


def test_the_sharp_bound_is_reached_where_no_row_resists():
    model, *data = fitted("pinball", lam=30.0, fit_intercept=False, standardize=False)
    influence, question = Influence(model, *data), (0.01, [[0.0, 0.0]], [1e300])
    assert influence.bias(*question).norm == pytest.approx(influence.bias_bound(*question), 1e-6)


@pytest.mark.parametrize("name", ["tube", "huber", "logistic", "hinge", "logistic_margin"])
def test_a_held_intercept_against_cvxpy(name):
    model, X, y, weights = fitted(name, width=1.0, lam=0.01, standardize=False)
    if name == "hinge":  # An intercept beyond ±1 would change the sign of y − b.
        y = np.where(np.abs(X).max(axis=1) < 1.4, y, 1.0)
        model.set_params(lam=1e-3).fit(X, y, weights)
    function = model.functions_[0]
    change = Influence(model, X, y, weights).bias(0.2, X[:1] / 2, [-1.0], hold_intercept=True)
    X, y, p = np.vstack([X, X[:1] / 2]), np.append(y, -1), np.append(0.8 * weights / 50, 0.2)
    Z = convex.features(function.kernel(X))
    v = cp.Variable(Z.shape[1])
    risk = p @ convex.CASES[name].formula(y, Z @ v + function.intercept)
    convex.solved(cp.Problem(cp.Minimize(risk + model.lam_ * cp.sum_squares(v))))
    assert change(X) == pytest.approx(Z @ v.value + function.intercept - function(X), abs=1e-3)


@pytest.mark.parametrize("name", ["tube", "pinball", "huber", "logistic", "squared"])
def test_as_an_outlier_moves_away(name):
    influence, at = Influence(*fitted(name, n_rows=51)), [[0.2, 0.1]]
    rates = [influence.function(at, [far]).norm for far in (1e3, 1e6, 1e300)]
    biases = [influence.bias(0.01, at, [far]).norm for far in (1e3, 1e6)]
    if name == "squared":
        assert rates[1] / rates[0] == pytest.approx(1e3, rel=0.01)
        assert biases[1] / biases[0] == pytest.approx(1e3, rel=0.01)
        assert 1e100 < rates[2] < influence.gross_error_sensitivity() == math.inf
        assert influence.largest_bias([0, 0.1])["bias"].tolist() == [0, math.inf]
    else:
        assert rates[0] == rates[1] == rates[2] > 0
        assert influence.bias(0.01, at, [1e300]).norm == pytest.approx(biases[0], rel=1e-6)
        below = influence.function(at, [-1e6]).norm
        assert influence.gross_error_sensitivity(at) == pytest.approx(max(rates[0], below))


def test_the_largest_bias_grows_within_its_bound_and_a_free_intercept_breaks_down():
    model, *data = fitted("pinball")
    influence, fractions = Influence(model, *data), [0.01, 0.05, 0.3]
    held = influence.largest_bias(fractions, hold_intercept=True)
    assert np.all(np.diff(held["bias"]) > 0)
    assert np.all(held["bias"] <= held["bound"])
    assert np.isfinite(held["change"]).all()
    assert held["bias"][0] >= influence.bias(0.01, [[0, 0]], [1e9], hold_intercept=True).norm
    free = influence.largest_bias(fractions)
    assert np.isinf(free["bound"]).all()
    assert np.isinf(free["change"]).tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        ("squared", {"fit_intercept": False}, "not Lipschitz"),
        ("squared_hinge", {"fit_intercept": False}, "not Lipschitz"),
        ("huber", {"fit_intercept": False, "kernel": "poly"}, "unbounded"),
        ("huber", {}, "intercept is free"),
    ],
)
def test_a_bound_that_does_not_apply(name, settings, cause):
    model, *data = fitted(name, **settings)
    for question in ((), ([[0.0, 0.0]], [1.0])):
        with pytest.raises(ValueError, match=cause):
            Influence(model, *data).bias_bound(0.01, *question)
    account = guarantees(model)
    for theorem in ("bias", "influence", "consistency", "finite_sample"):
        assert not account[theorem].holds
        assert cause in account[theorem].text
    assert "does not apply" in str(account)


def test_a_fit_that_every_theorem_covers():
    X, y, _ = convex.sample(100, 1)
    model = KernelQuantileRegressor([0.5, 0.9], width=1.0, lam="consistent", fit_intercept=False)
    account = guarantees(model.fit(X, y), quantile=0.9)
    assert all(theorem.holds for theorem in account.values())
    assert account["bias"].constants["bias_per_fraction"] == pytest.approx(0.9 / model.lam_[1])
    assert "true quantile" in str(account)
    assert "width" in guarantees(model.set_params(width="auto").fit(X, y))["consistency"].text
    with pytest.raises(NotFittedError):
        guarantees(clone(model))


def test_a_tuned_lam_and_a_small_one():
    X, y, _ = convex.sample(60, 1)
    huber = RobustSVR("huber", fit_intercept=False)
    account = guarantees(GridSearchCV(huber, {"lam": [1e-3, 1e-2]}, cv=2).fit(X, y))
    assert "tuned" in account["finite_sample"].failures[0]
    assert account["bias"].holds
    assert "0.5" in account["influence"].failures[0]
    assert guarantees(huber.set_params(lam=0.6).fit(X, y))["influence"].holds


def test_the_finite_sample_bound_holds_in_a_known_population():
    X, y, p = convex.sample(30, 1)
    model = RobustSVR("absolute", width=1.0, lam=0.5, fit_intercept=False, standardize=False)
    population = Influence(clone(model).fit(X, y, p), X, y, p)
    samples = np.random.default_rng(0).multinomial(400, p, size=20)
    distances = [population.bias(1, X, y, counts).norm for counts in samples]
    limit = guarantees(model.fit(X, y, samples[0]))["finite_sample"].constants["distance"]
    assert limit / 20 < max(distances) < limit
