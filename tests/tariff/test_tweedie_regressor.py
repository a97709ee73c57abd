"""The fit itself: against statsmodels and a convex solver, and under changes of the data's form."""

import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from portfolios import portfolio
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import d2_tweedie_score
from sklearn.utils.estimator_checks import check_estimator

import tailsvm
from tailsvm import InputError, KernelTweedieRegressor
from tailsvm._estimators.tariff import risks

POWERS = [1, 1.5, 2]
BOOK = portfolio(1500)


def glm_data(power, n=400):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(n, 3)) * [1, 10, 0.1] + [0, 50, 0]
    exposure, offset, weights = (
        rng.uniform(30, 365, n),
        rng.normal(0, 0.3, n),
        rng.integers(1, 4, n),
    )
    mean = exposure * np.exp(X @ [0.3, 0.02, -2] - 6 + offset)
    y = rng.poisson(mean) if power == 1 else rng.gamma(2 if power == 2 else rng.poisson(mean), mean)
    return X, y, weights, exposure, offset


@pytest.mark.parametrize("power", POWERS)
def test_a_linear_kernel_without_penalty_is_the_glm(power):
    X, y, weights, exposure, offset = glm_data(power)
    family = sm.families.Tweedie(sm.families.links.Log(), power)
    glm = sm.GLM(y / exposure, sm.add_constant(X), family, offset, var_weights=weights * exposure)
    with np.errstate(divide="ignore", invalid="ignore"):  # statsmodels takes the log of y = 0.
        expected = glm.fit(tol=1e-12)
    model = KernelTweedieRegressor(power, kernel="linear", lam=1e-11)
    model.fit(X, y, weights, exposure=exposure, offset=offset)
    assert np.allclose([model.intercept_, *model.coef_], expected.params, rtol=1e-5)
    rates = model.predict(X, offset=offset) / model.balance_
    assert np.allclose(rates, expected.fittedvalues, rtol=1e-5)
    lower, upper = model.predict_interval(X, offset=0)
    errors = np.sqrt(np.sum(glm.exog @ expected.normalized_cov_params * glm.exog, axis=1))
    widths = np.log(upper / lower) / 2 / 1.959964
    assert np.allclose(widths, errors * np.sqrt(model.dispersion_), rtol=1e-4)


@pytest.mark.parametrize("power", POWERS)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_gap_is_never_too_small(power):
    X, y, weights, exposure, offset = glm_data(power, 60)
    X, lam = (X - X.mean(0)) / X.std(0), 0.02
    p = weights * exposure / (weights @ exposure)
    K = np.exp(-np.sum((X[:, None] - X) ** 2, axis=2) / 4)
    r, a, b = y / exposure * np.average(exposure, weights=weights), 2 - power, power - 1

    def risk(t, exp):
        return p @ (exp(a * t) / a if a else t) + (p * r) @ (exp(-b * t) / b if b else -t)

    v, root = cp.Variable(61), np.linalg.cholesky(K + 1e-12 * np.eye(60))
    goal = risk(root @ v[:-1] + v[-1] + offset, cp.exp) + lam * cp.sum_squares(v[:-1])
    least = cp.Problem(cp.Minimize(goal)).solve(cp.CLARABEL)
    for max_iter in (1, 2, None):
        model = KernelTweedieRegressor(power, kernel="rbf", width=2.0, lam=lam, standardize=False)
        model.set_params(max_iter=max_iter).fit(X, y, weights, exposure=exposure, offset=offset)
        (f,) = model.functions_
        assert risk(f(X) + offset, np.exp) + lam * f.norm**2 - least <= model.duality_gap_ + 1e-7
    assert model.duality_gap_ < 1e-5


@pytest.mark.slow
@pytest.mark.parametrize("power", [1, 2])
def test_every_estimator_check_passes(power, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # Or one check is skipped.
    results = check_estimator(KernelTweedieRegressor(power), on_skip=None, on_fail=None)
    assert len(results) > 50
    assert {r["check_name"]: r["exception"] for r in results if r["status"] != "passed"} == {}


@pytest.mark.parametrize("power", POWERS)
@pytest.mark.parametrize("cap", [None, "auto"])
def test_totals_agree_in_any_unit(power, cap):
    y, _, _ = BOOK.response(power)
    weights, offset = np.arange(1500) % 3, np.sin(np.arange(1500)) / 4
    model = KernelTweedieRegressor(power, cap=cap)
    years = model.fit(BOOK.X, y, weights, exposure=BOOK.exposure, offset=offset)
    means = years.predict(BOOK.X, BOOK.exposure, offset)
    assert weights @ means == pytest.approx(weights @ y, rel=1e-12)
    days = clone(model).fit(BOOK.X, 100 * y, weights, exposure=365 * BOOK.exposure, offset=offset)
    assert np.allclose(days.predict(BOOK.X, 365 * BOOK.exposure, offset), 100 * means, rtol=1e-6)


@pytest.mark.parametrize("columns", [["age", "region", "power"], ["region"]])
def test_weights_are_repeats(columns):
    X, y, weights = BOOK.X[columns], BOOK.costs, np.arange(1500) % 3
    rows = np.random.default_rng(0).permutation(np.repeat(np.arange(1500), weights))
    model = KernelTweedieRegressor(1.5, cap="auto")
    weighted = clone(model).fit(X, y, weights, exposure=BOOK.exposure)
    repeated = model.fit(X.iloc[rows], y[rows], exposure=BOOK.exposure[rows])
    assert np.allclose(weighted.predict_interval(X), repeated.predict_interval(X), rtol=1e-9)


@pytest.mark.parametrize("power", [1, 1.5])
@pytest.mark.parametrize("is_proportional", [True, False])
def test_splitting_rows_by_exposure_changes_nothing(power, is_proportional):
    y, exposure, _ = BOOK.response(power)
    rng = np.random.default_rng(0)
    share = rng.uniform(0.1, 0.9, len(y))
    first = y * (share if is_proportional else rng.random(len(y)) < share)
    whole = KernelTweedieRegressor(power).fit(BOOK.X, y, exposure=exposure)
    pieces = np.append(share * exposure, (1 - share) * exposure)
    split = clone(whole).fit(pd.concat([BOOK.X] * 2), np.append(first, y - first), exposure=pieces)
    assert np.allclose(split.predict_interval(BOOK.X), whole.predict_interval(BOOK.X), rtol=5e-3)


def test_rates_with_weights_are_totals_with_exposure():
    totals = KernelTweedieRegressor().fit(BOOK.X, BOOK.counts, exposure=BOOK.exposure)
    rates = KernelTweedieRegressor().fit(BOOK.X, BOOK.counts / BOOK.exposure, BOOK.exposure)
    assert np.allclose(rates.predict_interval(BOOK.X), totals.predict_interval(BOOK.X), rtol=1e-3)
    assert totals.dispersion_ == pytest.approx(1, abs=0.1)


def test_learning_from_a_sample_gives_about_the_same_fit(monkeypatch):
    book = portfolio(12_000, frequency=0.15)
    whole = KernelTweedieRegressor().fit(book.X, book.counts, exposure=book.exposure)
    monkeypatch.setattr(risks, "_MOST_RISKS", 5000)
    sampled = clone(whole).fit(book.X, book.counts, exposure=book.exposure)
    assert sampled.lam_ != whole.lam_
    assert sampled.importances_["interactions"] < 0.02
    assert np.std(np.log(sampled.predict(book.X) / whole.predict(book.X))) < 0.04
    assert sampled.dispersion_ == pytest.approx(whole.dispersion_, rel=0.01)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_another_kernel_gets_a_penalty_near_the_best(kernel):
    X, test = BOOK.X[:500], portfolio(2000, seed=1)
    model = KernelTweedieRegressor(kernel=kernel).fit(
        X, BOOK.counts[:500], exposure=BOOK.exposure[:500]
    )
    others = [clone(model).set_params(lam=model.lam_ * factor) for factor in (1 / 30, 30)]
    others = [each.fit(X, BOOK.counts[:500], exposure=BOOK.exposure[:500]) for each in others]
    best, *rest = (each.score(test.X, test.rate, exposure=1) for each in (model, *others))
    assert best > max(rest) - 0.03
    assert best > min(rest) + 0.1


@pytest.mark.parametrize("power", POWERS)
def test_the_score_is_the_share_of_deviance_explained(power):
    y, test = BOOK.response(power)[0], portfolio(500, seed=1)
    model = KernelTweedieRegressor(power).fit(BOOK.X, y, exposure=BOOK.exposure)
    y, weights = test.response(power)[0], np.arange(500) % 3
    rates = y / test.exposure, model.predict(test.X)
    expected = d2_tweedie_score(*rates, sample_weight=weights * test.exposure, power=power)
    assert model.score(test.X, y, weights, exposure=test.exposure) == pytest.approx(expected)


@pytest.mark.parametrize("kernel", ["additive", "linear", "matern32"])
def test_a_saved_model_gives_all_the_same(kernel, tmp_path):
    X = BOOK.X[:300].assign(age=lambda X: X.age.where(X.index > 9))
    model = KernelTweedieRegressor(1.5, kernel=kernel, cap="auto")
    model.fit(X, BOOK.costs[:300], exposure=BOOK.exposure[:300])
    tailsvm.save(model, tmp_path / "model.tsvm")
    for other in (tailsvm.load(tmp_path / "model.tsvm"), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(other.predict_interval(X), model.predict_interval(X))
        np.testing.assert_equal(other.relativities("age"), model.relativities("age"))
        assert (other.cap_, other.loading_) == (model.cap_, model.loading_)


@pytest.mark.parametrize(
    ("settings", "change", "words"),
    [
        ({}, {"y": -2.5}, "negative, but row 7 has -2.5"),
        ({"power": 2}, {"y": 0}, "positive with power=2, but row 7 has 0"),
        ({}, {"exposure": 0}, "where the exposure is 0, but row 7 has 3"),
        ({}, {"exposure": -1}, "exposure must not be negative, but row 7 has -1"),
        ({}, {"exposure": np.nan}, "exposure contains NaN.*row 7"),
        ({}, {"offset": 365}, "row 7 has 365. It is a logarithm"),
        ({"power": 2.5}, {}, "power must lie from 1.*got 2.5"),
        ({"power": 0}, {}, "power must lie from 1.*got 0"),
        ({"cap": -1}, {}, "cap must be.*got -1"),
        ({"interactions": "no"}, {}, "interactions must be"),
        ({"interactions": False, "kernel": "rbf"}, {}, "interactions=False needs"),
        ({"kernel": "precomputed"}, {}, "cannot be precomputed"),
    ],
)
def test_refusals_name_the_row_or_value(settings, change, words):
    data = {"y": np.full(20, 3.0), "exposure": np.ones(20), "offset": np.zeros(20)}
    for name, value in change.items():
        data[name][7] = value
    with pytest.raises(InputError, match=words):
        KernelTweedieRegressor(**settings).fit(BOOK.X[:20], **data)


def test_a_table_without_claims_is_refused():
    with pytest.raises(InputError, match="Every y is 0"):
        KernelTweedieRegressor().fit(BOOK.X, np.zeros(1500))


def test_rows_without_exposure_are_left_out():
    X = BOOK.X.assign(region=BOOK.X.region.where(BOOK.X.index >= 5, "lapsed"))
    is_kept = X.index >= 5
    model = KernelTweedieRegressor(2).fit(X, BOOK.sizes * is_kept, exposure=is_kept)
    without = KernelTweedieRegressor(2).fit(X[5:], BOOK.sizes[5:])
    np.testing.assert_equal(model.relativities("region"), without.relativities("region"))


@pytest.mark.parametrize("power", [1, 1.5])
@pytest.mark.parametrize("kernel", ["additive", "linear"])
def test_a_level_without_claims_and_extreme_exposures_converge(power, kernel):
    rng = np.random.default_rng(0)
    exposure, is_north = 10 ** rng.uniform(-6, 6, 1500), BOOK.X.region == "north"
    y = rng.poisson(exposure * BOOK.rate) * ~is_north.to_numpy()
    model = KernelTweedieRegressor(power, kernel=kernel).fit(BOOK.X, y, exposure=exposure)
    table = pd.DataFrame(model.relativities("region")).set_index("value")
    assert model.converged_
    assert np.isfinite(table.to_numpy()).all()
    assert 0 < table.relativity["north"] < table.relativity["south"] / 10
    assert model.predict(BOOK.X, exposure).sum() == pytest.approx(y.sum())


def test_a_fit_that_stops_early_says_so():
    model = KernelTweedieRegressor(kernel="linear", lam=1e-9, max_iter=1)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model.fit(BOOK.X, BOOK.counts)
    assert not model.converged_


@pytest.mark.slow
def test_the_order_of_a_frames_columns_does_not_change_the_tariff():
    book = portfolio(8000, interaction=0.5)
    first, second = (
        KernelTweedieRegressor().fit(X, book.counts, exposure=book.exposure).predict(X)
        for X in (book.X, book.X.iloc[:, ::-1])
    )
    np.testing.assert_allclose(first, second, rtol=5e-4)
