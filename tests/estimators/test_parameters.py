"""What each parameter and fitted attribute means."""

import convex
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from tailsvm import KernelQuantileRegressor, RobustSVC, RobustSVR, losses


def median_deviation(y):
    return np.median(np.abs(y - np.median(y)))


def cauchy_example(n_rows):
    rng = np.random.default_rng(0)
    x = rng.uniform(-100, 100, n_rows)
    curve = 50 * np.sin(x / 20) * np.cos(x / 10) + x
    return x[:, None], curve + rng.standard_cauchy(n_rows), curve


@pytest.mark.parametrize(
    ("model", "loss"),
    [
        (RobustSVR(epsilon=0.2), "tube"),
        (RobustSVR("huber", 0.4), "huber"),
        (RobustSVR("logistic", 0.5), "logistic"),
        (RobustSVR(convex.LopsidedTube()), "own_box"),
        (RobustSVR(convex.SoftPinball()), "own_smooth"),
        (KernelQuantileRegressor(0.9), "pinball"),
        (RobustSVC("squared_hinge"), "squared_hinge"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_gap_bounds_the_excess_in_the_callers_problem(model, loss):
    case = convex.CASES[loss]
    X, y, p = convex.sample(70, 2, case.loss.is_margin)
    model = clone(model).set_params(lam=1e-4, width=1.5, standardize=False)
    (function,) = model.fit(X, y, 500 * p).functions_
    least = convex.optimum(case, function.kernel(X), y, p, 1e-4, True).value

    def excess():
        return convex.objective(case, model.functions_[0], X, y, p, 1e-4) - least

    assert model.converged_
    assert excess() - 1e-11 <= model.duality_gap_ <= 1e-5
    model.set_params(tol=0.1).fit(X, y, p)
    assert excess() - 1e-11 <= model.duality_gap_ <= 0.1
    with pytest.warns(ConvergenceWarning, match="reached max_iter with a duality gap of") as caught:
        model.set_params(tol=1e-5, max_iter=1).fit(X, y, p)
    assert caught[0].filename == __file__
    assert (model.converged_, model.n_iter_) == (False, 1)
    assert excess() <= model.duality_gap_


def test_a_time_limit_leaves_a_usable_model():
    X, y, _ = convex.sample(600, 5)
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model = RobustSVR(max_time=1e-9).fit(X, y)
    assert np.isfinite(model.predict(X)).all()


def test_a_lam_below_the_rounding_floor_is_named():
    X, y, _ = convex.sample(100, 1)
    with pytest.warns(ConvergenceWarning, match="λ is 1e-20"):
        RobustSVR("absolute", lam=1e-20).fit(X, y)


def test_functions_are_plain_expansions():
    X, y, _ = convex.sample(900, 1)
    model = KernelQuantileRegressor([0.1, 0.9], gamma=2, C=[1, 4], standardize=False).fit(X, y)
    assert model.lam_ == pytest.approx([1 / 1800, 1 / 7200])
    assert model.width_ == pytest.approx(2**-0.5)
    for f, column in zip(model.functions_, model.predict(X).T, strict=True):
        assert np.exp(-2 * (X - f.centers.T) ** 2) @ f.coef + f.intercept == pytest.approx(column)
        assert np.isin(f.centers, X).all()
    assert np.mean(y[:, None] < model.predict(X), axis=0) == pytest.approx([0.1, 0.9], abs=0.02)
    assert KernelQuantileRegressor([0.5]).fit(X, y).predict(X).shape == (900, 1)


@pytest.mark.parametrize("standardize", [True, False])
def test_linear_coefficients_are_in_the_callers_units(standardize):
    X, y, _ = convex.sample(100, 3)
    X, y = X * [1, 50, 0] + [3, -20, 2], 100 * y + 7
    model = RobustSVR("huber", kernel="linear", width=[1, 2, 3], standardize=standardize).fit(X, y)
    assert X @ model.coef_ + model.intercept_ == pytest.approx(model.predict(X))
    assert not hasattr(model.set_params(feature_transform="asinh").fit(X, y), "coef_")


@pytest.mark.parametrize("loss", ["epsilon_insensitive", "huber", "logistic"])
def test_the_automatic_epsilon_follows_the_noise_not_the_spread(loss):
    X, y, curve = cauchy_example(1000)
    model = RobustSVR(loss).fit(X, y)
    assert 0.1 < model.epsilon_ < 5 < median_deviation(y) / 5
    assert np.abs(model.predict(X) - curve).mean() < 0.5


@pytest.mark.parametrize("noise", [0, 1])
def test_an_automatic_tube_is_at_most_half_the_median_residual(noise):
    X, y, _ = convex.sample(60, 4)
    y = X[:, 0] + noise * y
    model = RobustSVR(lam=1e-5).fit(X, y)
    assert model.epsilon_ <= np.median(np.abs(y - model.predict(X))) / 2


def test_the_consistent_schedule_meets_the_theorem():
    X, y, _ = convex.sample(5, 1)  # Too few to be taken for copies.
    n = np.array([1e5, 1e7, 1e9])
    model = KernelQuantileRegressor(lam="consistent")
    lam = np.array([model.fit(X, y, total / 5).lam_ for total in n])
    assert np.all(np.diff(lam) < 0)
    assert np.all(np.diff(lam**2 * n / np.log(n)) > 0)


def test_transforms_help_on_skewed_data():
    rng = np.random.default_rng(0)
    X = rng.lognormal(0, 2, (600, 1))
    median = 1e3 * X[:, 0]
    y = median * rng.lognormal(0, 0.3, 600)

    def error(**settings):
        model = KernelQuantileRegressor(**settings).fit(X, y)
        return np.abs(model.predict(X) / median - 1).mean()

    both = error(target_transform="asinh", feature_transform="asinh")
    assert both < min(0.2, error())


@pytest.mark.parametrize(
    "model", [RobustSVR("huber"), KernelQuantileRegressor([0.5, 0.9])], ids=repr
)
@pytest.mark.parametrize("n_features", [1, 5])
def test_a_warm_start_saves_work_and_changes_nothing(model, n_features):
    X, y, _ = convex.sample(600, n_features)
    warm = clone(model).set_params(warm_start=True).fit(X, y)
    cold_iterations = warm.n_iter_
    assert warm.fit(X, y).n_iter_ < cold_iterations
    for table in (2 * X[::-1], X[:100], X[:, [0, 0]]):
        response, changes = y[: len(table)], {"kernel": "matern32", "lam": 1e-3}
        cold = clone(model).set_params(**changes).fit(table, response)
        warm.set_params(**changes).fit(table, response)
        # Each is within √(gap / λ) of the optimum in the kernel's norm.
        distance = np.abs(warm.predict(table) - cold.predict(table)).mean()
        assert distance < 2 * np.sqrt(1e-5 / 1e-3) * median_deviation(response)
        assert warm.converged_


def test_progress_goes_to_stderr_in_plain_lines(capsys):
    X, y, _ = convex.sample(50, 1)
    KernelQuantileRegressor([0.5, 0.9], verbose=True).fit(X, y)
    out, err = capsys.readouterr()
    assert out == ""
    assert "Fitting 2 of 2: 100%" in err
    assert not {"\r", "\x1b"} & set(err)


def test_the_callers_arrays_and_loss_are_left_alone():
    X, y, p = convex.sample(50, 2)
    for array in (X, y, p):
        array.flags.writeable = False
    model = RobustSVR(losses.Huber(0.5), standardize=False).fit(X, y, p)
    assert model.loss == losses.Huber(0.5)
    assert not np.shares_memory(model.functions_[0].centers, X)
